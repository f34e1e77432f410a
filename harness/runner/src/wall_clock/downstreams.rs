//! The downstreams' role.

use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use tailbench_model::{Downstreams, Draws, Nanos};
use tailbench_wire::FromProgram;

use super::control::{Account, Brief, Control, Order};
use super::link::Link;
use super::pacer::Pacer;
use crate::{Error, Fault, Stop, kernel, translate};

const PRIORITY: i32 = 1;

/// Serves the replay that `brief` describes, and gives the load generator its account of it.
pub fn serve(
    brief: &Brief,
    program: &UnixStream,
    loadgen: &mut Control,
    stop: &Stop,
) -> Result<(), Error> {
    let scenario = brief.scenario()?;
    let mut downstreams = Downstreams::new(&scenario, &Draws::new(brief.seed), true);
    let before = kernel::own_usage();
    let mut worst_lateness = Nanos::ZERO;
    if let Order::Start(epoch) = loadgen.receive(stop)? {
        let served = serve_calls(
            &mut downstreams,
            Pacer::new(epoch, PRIORITY)?,
            Link::new(program),
            loadgen,
            stop,
            &mut worst_lateness,
        );
        match served {
            // The load generator finds a lost program for itself.
            Err(Error::Program(failure)) if failure.fault != Fault::Disconnected => {
                loadgen.send(&Err::<Account, _>(Error::Program(failure)))?;
                return loadgen.receive::<Order>(stop).map(drop);
            }
            Ok(()) | Err(Error::Program(_)) => loadgen.receive::<Order>(stop)?,
            Err(error) => return Err(error),
        };
    }
    let usage = kernel::own_usage().since(&before);
    loadgen.send(&Ok::<_, Error>(Account {
        pages: downstreams.finish().into_pages(),
        worst_lateness,
        usage,
    }))
}

/// Returns when the load generator has something to say.
fn serve_calls(
    downstreams: &mut Downstreams<'_>,
    mut pacer: Pacer,
    mut link: Link<'_>,
    loadgen: &Control,
    stop: &Stop,
    worst_lateness: &mut Nanos,
) -> Result<(), Error> {
    loop {
        stop.check()?;
        let due = downstreams.next_due().unwrap_or(Nanos::NEVER);
        let [calls, order] =
            pacer.wait(due, [link.interest(), PollFd::new(loadgen, PollFlags::IN)])?;
        if calls {
            link.fill()?;
        }
        let now = pacer.now();
        *worst_lateness = (now - due).max(*worst_lateness);
        // Replies first, so that their places are free for the new calls.
        while let Some(reply) = downstreams.pop_due(now) {
            link.queue(&translate::reply(reply));
        }
        link.flush();
        while let Some(message) = link.next()? {
            let FromProgram::Call(call) = message else {
                return Err(
                    Fault::Garbage("the downstreams something other than a call".into()).into(),
                );
            };
            downstreams
                .call(now, translate::call(call))
                .map_err(Fault::Violation)?;
        }
        if order {
            return Ok(());
        }
    }
}
