//! The slowest requests, attempt by attempt.

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_model::{CallOutcome, Outcome};

use super::trace::{Attempt, Branch, Trace, Traced};

/// So many attempts of a request are shown.
const MOST_ATTEMPTS: usize = 12;

/// A request of the tail.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SlowRequest {
    /// Its number in its replay.
    pub id: u64,
    /// How it was judged.
    pub outcome: Outcome,
    /// Its real latency, with no penalty.
    pub ms: f64,
    /// Up to twelve, in order of arrival. Of calls that were made side by side, only the slowest and those with further attempts.
    pub attempts: Vec<SlowAttempt>,
    /// How many followed those twelve.
    pub later_attempts: usize,
}

/// One of its attempts.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SlowAttempt {
    /// Its downstream, and after a slash its replica if there are several.
    pub to: String,
    /// When it was sent, from when the request was due.
    pub at_ms: f64,
    /// How long it waited for a place.
    pub queued_ms: f64,
    /// How long it held one.
    pub served_ms: f64,
    /// How it ended.
    pub outcome: CallOutcome,
}

impl SlowRequest {
    pub(super) fn of(trace: &Trace, request: &Traced) -> Self {
        let branches = Vec::from_iter(request.branches());
        let end = |branch: Branch<'_>| branch.winner().map_or(request.end(), |winner| winner.ended);
        let mut attempts = Vec::from_iter(request.others.iter().map(|(attempt, _)| attempt));
        for stage in branches.chunk_by(|a, b| a.first().stage == b.first().stage) {
            let slowest = stage
                .iter()
                .map(|&branch| end(branch).min(request.end()))
                .max();
            let matters =
                |branch: &&Branch<'_>| branch.0.len() > 1 || Some(end(**branch)) >= slowest;
            attempts.extend(stage.iter().filter(matters).flat_map(|branch| branch.0));
        }
        attempts.sort_by_key(|attempt| attempt.arrived);
        let shown = |attempt: &Attempt| {
            let spec = trace.spec(attempt);
            SlowAttempt {
                to: match spec.replicas {
                    1 => spec.id.clone(),
                    _ => format!("{}/{}", spec.id, attempt.replica),
                },
                at_ms: (attempt.arrived - request.due).ms(),
                queued_ms: attempt.wait().ms(),
                served_ms: attempt.service().ms(),
                outcome: attempt.outcome,
            }
        };
        Self {
            id: request.id,
            outcome: request.outcome,
            ms: request.elapsed().ms(),
            later_attempts: attempts.len().saturating_sub(MOST_ATTEMPTS),
            attempts: attempts
                .into_iter()
                .take(MOST_ATTEMPTS)
                .map(shown)
                .collect(),
        }
    }
}
