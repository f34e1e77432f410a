//! What the downstreams take and give.

use crate::record::{CallKind, CallOutcome};
use crate::time::Nanos;

/// One call, as the program asks for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Call {
    /// Echoed in the reply.
    pub tag: u32,
    pub request: u64,
    pub ticket: u64,
    pub downstream: u16,
    pub order: Order,
    /// How long after its arrival it is no longer wanted.
    pub deadline: Option<Nanos>,
}

/// What a call asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Order {
    /// A value, from a random replica of those that can serve it.
    #[default]
    Any,
    /// A value from this replica.
    On(u16),
    /// A value from either of these. It is two attempts, with one reply.
    Tied(u16, u16),
    Move {
        shard: u32,
        to: u16,
    },
    Copy {
        shard: u32,
        to: u16,
    },
}

impl Order {
    pub(super) fn kind(self) -> CallKind {
        match self {
            Self::Any | Self::On(_) => CallKind::Plain,
            Self::Tied(..) => CallKind::Tied,
            Self::Move { .. } => CallKind::Move,
            Self::Copy { .. } => CallKind::Copy,
        }
    }
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Reply {
    pub tag: u32,
    pub replica: u16,
    pub queue_wait: Nanos,
    /// Cut short by a timeout or a cancellation.
    pub service: Nanos,
    pub outcome: CallOutcome,
    /// The value, if one was asked for and served.
    pub token: Option<u64>,
}
