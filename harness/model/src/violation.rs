use serde::{Deserialize, Serialize};

/// Something that no honest program sends. It ends the replay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Violation {
    #[error("it made a call for request {0} without that request's ticket")]
    CallWithoutTicket(u64),
    #[error("it made a call for request {0}, which has not been sent")]
    CallForUnsent(u64),
    #[error("it called downstream number {0}, which does not exist")]
    UnknownDownstream(u16),
    #[error("it answered request {0}, which has not been sent")]
    UnknownRequest(u64),
    #[error("it answered request {0} twice")]
    AnsweredTwice(u64),
    #[error("it sent calls without end: {calls} for the first {requests} request(s)")]
    CallFlood { calls: u64, requests: u64 },
}
