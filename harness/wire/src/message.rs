//! What the two sides say to each other. Times are nanoseconds.

use serde::{Deserialize, Serialize};

/// A message from the harness.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToProgram {
    /// Serve this request.
    Request(Request),
    /// A call has ended.
    Reply(Reply),
    /// Names the next downstream, counting from zero. Sent before any class.
    Downstream(String, Abilities),
    /// Describes the next request class, counting from zero. Sent before any request.
    Class {
        /// The class's name.
        name: String,
        /// The downstreams that its requests need.
        requires: Vec<u16>,
        /// How many of them are enough.
        quorum: u16,
    },
    /// The replay is over.
    End,
}

/// A message from the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromProgram {
    /// Make one attempt at a downstream.
    Call(Call),
    /// A request is finished.
    Answer(Answer),
    /// The program's runtime is up. Its first message to the load generator.
    Ready,
    /// Asks the downstream to give up the call with this tag.
    Cancel(u32),
}

/// What a client knows of a downstream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Abilities {
    /// How many replicas it has, each with its own queue.
    pub replicas: u16,
    /// Zero if every replica can serve every key.
    pub shards: u32,
    /// Whether a call that is waiting for a place can be canceled.
    pub cancels_queued: bool,
    /// Whether a call in service can be canceled too.
    pub cancels_running: bool,
    /// Whether the first half of a tied call to start cancels the other.
    pub ties: bool,
    /// Whether it drops a call that is still waiting at its deadline.
    pub honours_deadlines: bool,
}

/// A request for the program to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// Counts from zero in dispatch order.
    pub id: u64,
    /// The index of its class.
    pub class: u16,
    /// What it is about, which decides its shard.
    pub key: u32,
    /// Proves, in a call, that the request has been sent.
    #[serde(with = "postcard::fixint::le")]
    pub ticket: u64,
    /// `CLOCK_MONOTONIC` on the wall clock; time since the replay began on the virtual one.
    pub deadline: u64,
}

/// One attempt at a downstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// Chosen by the program, and echoed in the reply.
    pub tag: u32,
    /// The request that the call is for.
    pub request: u64,
    /// That request's ticket.
    #[serde(with = "postcard::fixint::le")]
    pub ticket: u64,
    /// The index of the downstream.
    pub downstream: u16,
    /// What is asked of it.
    pub order: Order,
    /// How long after its arrival it is no longer wanted.
    pub deadline: Option<u64>,
}

/// What a call asks for. Numbers are replicas, apart from the shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// A value, from a random replica of those that can serve it.
    Any,
    /// A value from this replica.
    On(u16),
    /// A value from either of these. It is two attempts, with one reply.
    Tied(u16, u16),
    /// Moves a shard to another replica.
    Move {
        /// The shard's number, from zero.
        shard: u32,
        /// The replica that receives it.
        to: u16,
    },
    /// Gives another replica a copy of a shard.
    Copy {
        /// The shard's number, from zero.
        shard: u32,
        /// The replica that receives it.
        to: u16,
    },
}

/// Why a call gave no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// Waiting and service reached the downstream's timeout.
    Timeout,
    /// It was served, and answered with an error.
    Error,
    /// By the program, or by the other half of a tied call.
    Canceled,
    /// It was still waiting at the deadline that it carried.
    Dropped,
    /// It named a replica or a shard that it could not have.
    Refused,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// The call's tag.
    pub tag: u32,
    /// Time spent waiting for a place.
    pub queue_wait: u64,
    /// Where it ended.
    pub replica: u16,
    /// What it gave.
    pub served: Result<Served, Failure>,
}

/// The result of a call that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Served {
    /// The same for every attempt of one request at one downstream.
    #[serde(with = "postcard::fixint::le")]
    pub token: u64,
    /// Time spent in service.
    pub service: u64,
}

/// The program's answer to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The request answered.
    pub request: u64,
    /// The wrapping sum of the required downstreams' tokens, or `None` for an error.
    #[serde(with = "fixed")]
    pub digest: Option<u64>,
    /// A bit for each required downstream, in order, that a quorum left out of the digest.
    pub omitted: [u64; 2],
}

/// A digest is random, so as a varint it would be longer and slower.
mod fixed {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        digest: &Option<u64>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        digest.map(u64::to_le_bytes).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<u64>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(u64::from_le_bytes))
    }
}
