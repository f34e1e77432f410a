//! The virtual clock: the harness owns time, and it and the program take turns.

#[allow(unsafe_code)]
mod inside;
mod long_turns;
mod mailboxes;
mod meter;
mod process;
mod stalls;

use tailbench_model::{
    Downstreams, Draws, Nanos, Report, Requests, Scenario, Scorer, Seed, introduction,
};
use tailbench_wire::shm::CAPACITY;
use tailbench_wire::{FromProgram, MAX_FRAME, ToProgram, id};

pub use self::inside::{LIBRARY, replay_inside};
pub use self::mailboxes::Mailboxes;
pub use self::meter::{MAX_CPU_SHARE, TURN_ALLOWANCE};
pub use self::process::{replay, replay_apart};
use crate::error::{Error, Fault};
use crate::replay::Keep;
use crate::tags::Tags;

/// The most messages in one turn, so that any of them fit.
const BATCH: usize = CAPACITY / MAX_FRAME;

/// Requests older than this many are scored and forgotten, once past their deadlines.
const KEPT_REQUESTS: usize = 1 << 17;

/// The program's side of the virtual clock: a process, or a policy that stands in for one.
pub trait Turn {
    /// It is `now`, and `inbox` has happened. The program may start on that while the harness works.
    fn begin(&mut self, now: Nanos, inbox: &[ToProgram]);

    /// Waits until the program is idle, adds its calls and answers to `outbox`, and returns the time of
    /// its next timer, or [`Nanos::NEVER`].
    fn end(&mut self, outbox: &mut Vec<FromProgram>) -> Result<Nanos, Error>;
}

/// Every instance of a replay's program. Each takes its turns as a [`Turn`] does.
pub trait Instances {
    fn begin(&mut self, instance: usize, now: Nanos, inbox: &[ToProgram]);

    fn end(&mut self, instance: usize, outbox: &mut Vec<FromProgram>) -> Result<Nanos, Error>;
}

impl<T: Turn> Instances for [T] {
    #[inline]
    fn begin(&mut self, instance: usize, now: Nanos, inbox: &[ToProgram]) {
        self[instance].begin(now, inbox);
    }

    #[inline]
    fn end(&mut self, instance: usize, outbox: &mut Vec<FromProgram>) -> Result<Nanos, Error> {
        self[instance].end(outbox)
    }
}

/// One instance's messages and timer.
struct Node {
    /// What it has yet to be told of the scenario. Time stands still until it has heard it all.
    introduction: std::vec::IntoIter<ToProgram>,
    inbox: Vec<ToProgram>,
    outbox: Vec<FromProgram>,
    timer: Nanos,
}

/// What the programs of a replay meet.
struct World<'a, P: ?Sized> {
    programs: &'a mut P,
    requests: Requests<'a>,
    downstreams: Downstreams<'a>,
    tags: Tags,
}

/// Replays `scenario` against `programs`, of which there is one for each of its [instances](Scenario::instances).
pub fn drive(
    scenario: &Scenario,
    seed: Seed,
    programs: &mut (impl Instances + ?Sized),
    mut keep: Keep<'_>,
) -> Result<Report, Error> {
    let draws = Draws::new(seed);
    let mut world = World {
        requests: Requests::new(scenario, &draws),
        downstreams: Downstreams::new(scenario, &draws, keep.is_some()),
        tags: Tags::of(scenario.instances()),
        programs,
    };
    let node = |_| Node {
        introduction: introduction(scenario).into_iter(),
        inbox: Vec::new(),
        outbox: Vec::new(),
        timer: Nanos::ZERO,
    };
    let mut nodes = Vec::from_iter((0..scenario.instances()).map(node));
    let mut scorer = Scorer::new(scenario);
    let mut keep = |record| keep.iter_mut().for_each(|keep| keep(&record));
    let mut now = Nanos::ZERO;
    loop {
        let next = match &mut nodes[..] {
            [node] if scenario.callers.is_none() => world.step_alone(now, node)?,
            nodes => world.step(now, nodes)?,
        };
        while let Some(sent) = world.requests.retire(now, KEPT_REQUESTS) {
            keep(scorer.judge(&sent, world.downstreams.retire()));
        }
        now = next;
        let end = world.requests.end();
        if end.is_some_and(|end| end == Nanos::ZERO || now > end) {
            return Ok(scorer.finish(&world.requests.finish(), world.downstreams.finish(), keep));
        }
    }
}

impl<P: Instances + ?Sized> World<'_, P> {
    #[inline]
    fn next_due(&self) -> Nanos {
        let next_request = self.requests.next_due().unwrap_or(Nanos::NEVER);
        next_request.min(self.downstreams.next_due().unwrap_or(Nanos::NEVER))
    }

    /// Lets what is due by `now` happen, gives a turn to each node that this concerns, and returns the next time to do so.
    fn step(&mut self, now: Nanos, nodes: &mut [Node]) -> Result<Nanos, Error> {
        for node in nodes.iter_mut().filter(|node| node.introduction.len() > 0) {
            node.inbox.extend(&mut node.introduction);
        }
        while let Some(reply) = self.downstreams.pop_due(now) {
            let (instance, reply) = self.tags.routed(reply);
            nodes[instance].inbox.push(ToProgram::Reply(reply));
        }
        while let Some(request) = self.requests.pop_due(now) {
            let instance = usize::from(self.requests.instance(request.id));
            nodes[instance].inbox.push(ToProgram::Request(request));
        }
        while let Some((instance, request)) = self.downstreams.pop_request() {
            nodes[instance].inbox.push(ToProgram::Request(request));
        }
        let mut next = Nanos::NEVER;
        for (instance, node) in nodes.iter_mut().enumerate() {
            while !node.inbox.is_empty() || node.timer <= now {
                let batch = node.inbox.len().min(BATCH);
                self.programs.begin(instance, now, &node.inbox[..batch]);
                node.inbox.drain(..batch);
                self.end_turn(now, instance, node)?;
            }
            next = next.min(node.timer);
        }
        Ok(match self.downstreams.has_requests() {
            true => now,
            false => next.min(self.next_due()),
        })
    }

    /// As [`step`](Self::step), where there is one node and no caller. It keeps the books while the program runs.
    #[inline]
    fn step_alone(&mut self, now: Nanos, node: &mut Node) -> Result<Nanos, Error> {
        if self.begin_turn(now, node) {
            self.end_turn(now, 0, node)?;
        }
        Ok(match node.introduction.len() {
            0 => node.timer.min(self.next_due()),
            _ => now,
        })
    }

    /// Lets what is due by `now` happen, and says whether that has given `node` a turn.
    #[inline]
    fn begin_turn(&mut self, now: Nanos, node: &mut Node) -> bool {
        let Self {
            requests,
            downstreams,
            programs,
            ..
        } = self;
        let only_replies =
            node.introduction.len() == 0 && requests.next_due().is_none_or(|due| due > now);
        if only_replies && let Some(reply) = downstreams.sole_reply(now) {
            // Most turns are of this kind. The books are kept while the program runs.
            programs.begin(0, now, &[ToProgram::Reply(reply)]);
            let ended = downstreams.pop_due(now);
            debug_assert_eq!((ended, downstreams.pop_due(now)), (Some(reply), None));
            if let Some(next) = requests.upcoming() {
                downstreams.foresee_a_little(next.id, next.class);
            }
            return true;
        }
        let inbox = &mut node.inbox;
        inbox.clear();
        inbox.extend(node.introduction.by_ref().take(BATCH));
        while inbox.len() < BATCH
            && let Some(reply) = downstreams.pop_due(now)
        {
            inbox.push(ToProgram::Reply(reply));
        }
        while inbox.len() < BATCH
            && let Some(request) = requests.pop_due(now)
        {
            inbox.push(ToProgram::Request(request));
        }
        if inbox.is_empty() && now < node.timer && downstreams.acts_unseen() {
            return false;
        }
        programs.begin(0, now, inbox);
        if let Some(ToProgram::Request(request)) = inbox.last() {
            downstreams.foresee(request.id, request.class);
            requests.foresee();
        }
        true
    }

    /// Waits until `node` is idle, and takes what it has sent.
    #[inline]
    fn end_turn(&mut self, now: Nanos, instance: usize, node: &mut Node) -> Result<(), Error> {
        node.timer = self.programs.end(instance, &mut node.outbox)?;
        if node.timer < now {
            return Err(Fault::Garbage("a time in the past".into()).into());
        }
        let sent = self.requests.sent();
        for message in node.outbox.drain(..) {
            match self.tags.marked(instance, message)? {
                FromProgram::Call(call) => self.downstreams.call(now, sent, call)?,
                FromProgram::Wait(wait) => self.downstreams.wait(now, sent, wait)?,
                FromProgram::Cancel(tag) => self.downstreams.cancel(now, tag),
                FromProgram::Answer(answer) if id::is_of_a_tier(answer.request) => {
                    self.downstreams.answer(now, answer)?
                }
                FromProgram::Answer(answer) => self.requests.answer(now, answer)?,
                FromProgram::Ready => return Err(Fault::Garbage("a second greeting".into()).into()),
            }
        }
        Ok(())
    }
}
