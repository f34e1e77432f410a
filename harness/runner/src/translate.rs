//! Between the model's terms and the wire's, for both clocks.

use tailbench_model::{Call, Dispatch, Nanos, Reply, Scenario};
use tailbench_wire::{self as wire, ToProgram};

/// All that a program is told of the scenario: names, and what each class requires.
pub fn introduction(scenario: &Scenario) -> impl Iterator<Item = ToProgram> {
    let downstreams = scenario
        .downstreams
        .iter()
        .map(|downstream| ToProgram::Downstream(downstream.id.clone()));
    let classes = scenario.classes.iter().map(|class| ToProgram::Class {
        name: class.name.clone(),
        requires: class.requires.clone(),
    });
    downstreams.chain(classes)
}

/// `epoch` is the start of the replay on the program's clock.
pub fn request(
    Dispatch {
        id,
        class,
        ticket,
        deadline,
    }: Dispatch,
    epoch: Nanos,
) -> ToProgram {
    ToProgram::Request(wire::Request {
        id,
        class,
        ticket,
        deadline: (epoch + deadline).0,
    })
}

pub fn call(
    wire::Call {
        tag,
        request,
        ticket,
        downstream,
    }: wire::Call,
) -> Call {
    Call {
        tag,
        request,
        ticket,
        downstream,
    }
}

pub fn reply(reply: Reply) -> ToProgram {
    let served = reply.token.map(|token| wire::Served {
        token,
        service: reply.service.0,
    });
    ToProgram::Reply(wire::Reply {
        tag: reply.tag,
        queue_wait: reply.queue_wait.0,
        served,
    })
}
