//! One hedge at most, as a stand-in for a program.

use tailbench_model::{Nanos, Scenario};
use tailbench_runner::Error;
use tailbench_runner::virtual_clock::Turn;
use tailbench_wire::{Answer, Call, FromProgram, Order, Reply, ToProgram};

struct Request {
    arrived: Nanos,
    ticket: u64,
    /// Where its branches are.
    branches: std::ops::Range<usize>,
    /// How many more values it needs. Zero once it is answered.
    needs: usize,
    /// How many more branches may fail.
    spare: usize,
    digest: u64,
}

/// Its first call's tag is twice its position, and its hedge's is one more.
struct Branch {
    request: usize,
    downstream: u16,
    out: [bool; 2],
    served: bool,
}

pub struct Hedger<'a> {
    scenario: &'a Scenario,
    delay: Nanos,
    cancels: bool,
    requests: Vec<Request>,
    branches: Vec<Branch>,
    /// The first request whose delay has not passed.
    next_to_hedge: usize,
    outbox: Vec<FromProgram>,
}

impl<'a> Hedger<'a> {
    pub fn new(scenario: &'a Scenario, delay: Option<Nanos>, cancels: bool) -> Self {
        Self {
            scenario,
            delay: delay.unwrap_or(Nanos::NEVER),
            cancels,
            requests: Vec::new(),
            branches: Vec::new(),
            next_to_hedge: 0,
            outbox: Vec::new(),
        }
    }

    fn call(&mut self, position: usize, attempt: usize) {
        let branch = &mut self.branches[position];
        branch.out[attempt] = true;
        let tag = (2 * position + attempt) as u32;
        let ticket = self.requests[branch.request].ticket;
        self.outbox.push(FromProgram::Call(Call {
            tag,
            request: branch.request as u64,
            ticket,
            downstream: branch.downstream,
            order: Order::Any,
            deadline: None,
        }));
    }

    fn start(&mut self, arrived: Nanos, request: tailbench_wire::Request) {
        let class = &self.scenario.classes[usize::from(request.class)];
        let branches = self.branches.len()..self.branches.len() + class.requires.len();
        let needs = usize::from(class.quorum);
        self.branches
            .extend(class.requires.iter().map(|&downstream| Branch {
                request: self.requests.len(),
                downstream,
                out: [false; 2],
                served: false,
            }));
        self.requests.push(Request {
            arrived,
            ticket: request.ticket,
            branches: branches.clone(),
            needs,
            spare: branches.len() - needs,
            digest: 0,
        });
        branches.for_each(|position| self.call(position, 0));
    }

    fn take(&mut self, reply: Reply) {
        let branch = &mut self.branches[reply.tag as usize / 2];
        branch.out[reply.tag as usize % 2] = false;
        let id = branch.request;
        let rival_is_out = branch.out.contains(&true);
        let request = &mut self.requests[id];
        let digest = match reply.served {
            _ if branch.served || request.needs == 0 => return,
            Ok(served) => {
                branch.served = true;
                request.needs -= 1;
                request.digest = request.digest.wrapping_add(served.token);
                self.outbox.extend(
                    (self.cancels && rival_is_out).then_some(FromProgram::Cancel(reply.tag ^ 1)),
                );
                Some(request.digest)
            }
            Err(_) if rival_is_out => return,
            Err(_) => {
                match request.spare {
                    0 => request.needs = 0,
                    _ => request.spare -= 1,
                }
                None
            }
        };
        if request.needs == 0 {
            let mut omitted = [0; 2];
            for (position, branch) in self.branches[request.branches.clone()]
                .iter()
                .enumerate()
                .take(128)
            {
                omitted[position / 64] |= u64::from(!branch.served) << (position % 64);
            }
            self.outbox.push(FromProgram::Answer(Answer {
                request: id as u64,
                digest,
                omitted,
            }));
        }
    }
}

impl Turn for Hedger<'_> {
    fn begin(&mut self, now: Nanos, inbox: &[ToProgram]) {
        for message in inbox {
            match *message {
                ToProgram::Request(request) => self.start(now, request),
                ToProgram::Reply(reply) => self.take(reply),
                _ => {}
            }
        }
        while let Some(request) = self
            .requests
            .get(self.next_to_hedge)
            .filter(|request| request.needs == 0 || request.arrived + self.delay <= now)
        {
            let pending = if request.needs > 0 {
                request.branches.clone()
            } else {
                0..0
            };
            for position in pending {
                if self.branches[position].out[0] {
                    self.call(position, 1);
                }
            }
            self.next_to_hedge += 1;
        }
    }

    fn end(&mut self, outbox: &mut Vec<FromProgram>) -> Result<Nanos, Error> {
        outbox.append(&mut self.outbox);
        Ok(self
            .requests
            .get(self.next_to_hedge)
            .map_or(Nanos::NEVER, |request| request.arrived + self.delay))
    }
}
