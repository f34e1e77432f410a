use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::{Call, Value, sys};

/// A service that requests depend on.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Downstream {
    pub(crate) index: u16,
    pub(crate) name: &'static str,
}

impl Downstream {
    /// Its name in the scenario.
    pub fn name(&self) -> &str {
        self.name
    }
}

impl fmt::Display for Downstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Debug for Downstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Downstream").field(&self.name).finish()
    }
}

/// The answer to a request, from [`Request::digest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(pub(crate) u64);

pub(crate) struct Class {
    pub name: String,
    pub requires: Vec<Downstream>,
}

pub(crate) struct Details {
    pub id: u64,
    pub ticket: u64,
    /// On `CLOCK_MONOTONIC`, as this process sees it.
    pub deadline: u64,
    pub class: &'static Class,
}

/// One request to serve. Cheap to clone.
#[derive(Clone)]
pub struct Request(pub(crate) Arc<Details>);

impl Request {
    /// Counts from zero, in the order in which requests are sent.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The name of the request's class.
    pub fn class(&self) -> &str {
        &self.0.class.name
    }

    /// The downstreams from which the answer needs a value.
    pub fn required(&self) -> &[Downstream] {
        &self.0.class.requires
    }

    /// Time left until the deadline, stopping at zero. The handler is not aborted there.
    pub fn remaining(&self) -> Duration {
        Duration::from_nanos(self.0.deadline.saturating_sub(sys::monotonic_ns()))
    }

    /// A new attempt at `downstream`, with a fresh latency. It is sent when first polled.
    pub fn call(&self, downstream: &Downstream) -> Call {
        Call::new(self.0.id, self.0.ticket, downstream.index)
    }

    /// Combines a value from each required downstream into the answer.
    ///
    /// Order does not matter, nor do repeats, nor values from downstreams that are not required.
    pub fn digest(&self, values: &[Value]) -> Digest {
        let mut sum = 0_u64;
        for (i, value) in values.iter().enumerate() {
            let repeat = values[..i].iter().any(|seen| seen.token == value.token);
            if !repeat && self.required().iter().any(|d| d.index == value.downstream) {
                sum = sum.wrapping_add(value.token);
            }
        }
        Digest(sum)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("id", &self.id())
            .field("class", &self.class())
            .field("required", &self.required())
            .finish_non_exhaustive()
    }
}
