use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tailbench_wire as wire;

use crate::{Error, replay};

/// What a successful call returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    pub(crate) token: u64,
    pub(crate) downstream: u16,
    queue_wait: u64,
    service: u64,
}

impl Value {
    /// How long the call waited for a place. Exactly zero when one was free.
    pub fn queue_wait(&self) -> Duration {
        Duration::from_nanos(self.queue_wait)
    }

    /// How long the downstream worked on the call.
    pub fn service_time(&self) -> Duration {
        Duration::from_nanos(self.service)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value")
            .field("queue_wait", &self.queue_wait())
            .field("service_time", &self.service_time())
            .finish_non_exhaustive()
    }
}

/// One attempt at a downstream, sent when first polled.
///
/// It resolves even after its request was answered or expired. Dropping it does not free the downstream.
#[must_use = "a call is not sent until it is polled"]
pub struct Call {
    request: u64,
    ticket: u64,
    downstream: u16,
    state: State,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Unsent,
    Sent { tag: u32 },
    Resolved,
}

impl Call {
    pub(crate) fn new(request: u64, ticket: u64, downstream: u16) -> Self {
        Self {
            request,
            ticket,
            downstream,
            state: State::Unsent,
        }
    }
}

impl Future for Call {
    type Output = Result<Value, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.state {
            State::Unsent => {
                let tag = replay::expect_reply(cx.waker());
                self.state = State::Sent { tag };
                replay::send(wire::FromProgram::Call(wire::Call {
                    tag,
                    request: self.request,
                    ticket: self.ticket,
                    downstream: self.downstream,
                }));
                Poll::Pending
            }
            State::Sent { tag } => {
                let reply = ready!(replay::poll_reply(tag, cx.waker()));
                self.state = State::Resolved;
                Poll::Ready(match reply.served {
                    Some(served) => Ok(Value {
                        token: served.token,
                        downstream: self.downstream,
                        queue_wait: reply.queue_wait,
                        service: served.service,
                    }),
                    None => Err(Error::Timeout {
                        queue_wait: Duration::from_nanos(reply.queue_wait),
                    }),
                })
            }
            State::Resolved => panic!("a Call was polled again after it resolved"),
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let State::Sent { tag } = self.state {
            replay::abandon(tag);
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("request", &self.request)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
