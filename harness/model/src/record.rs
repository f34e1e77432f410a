//! A line of `requests.jsonl`.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Nanos;

/// The `schema` of a [`Record`].
pub const RECORD_SCHEMA: &str = "tailbench.request.v1";

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// On time, with the right digest, after a successful call to everything required.
    Ok,
    /// Answered after its deadline, right or not.
    Expired,
    /// On time and wrong.
    Incorrect,
    /// On time, with an error.
    Error,
    /// Not answered.
    NeverServed,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum CallOutcome {
    Ok,
    Timeout,
}

/// One call, from the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Span<'a> {
    pub downstream_id: Cow<'a, str>,
    /// Counts from zero, for each request and downstream.
    pub attempt: u32,
    /// When the call reached the downstream.
    pub start_ns: Nanos,
    pub queue_wait_ns: Nanos,
    pub service_ns: Nanos,
    pub outcome: CallOutcome,
}

/// One scheduled request. Times count from the start of the replay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Record<'a> {
    pub schema: Cow<'a, str>,
    pub request_id: u64,
    pub class: Cow<'a, str>,
    pub intended_dispatch_ns: Nanos,
    pub actual_dispatch_ns: Nanos,
    pub deadline_ns: Nanos,
    pub completion_ns: Option<Nanos>,
    pub outcome: Outcome,
    pub spans: Vec<Span<'a>>,
}
