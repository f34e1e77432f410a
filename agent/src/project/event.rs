use schemars::JsonSchema;
use serde::Serialize;

/// How much an event matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Progress.
    Info,
    /// A warning, which the verdict holds too.
    Warn,
    /// The command failed.
    Error,
}

/// A line of `--events` and of `events.jsonl`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// The format and its version.
    pub schema: &'static str,
    /// RFC 3339, in UTC.
    pub time: String,
    /// How much it matters. This is not a level of the ladder.
    pub level: Severity,
    /// Such as `guard`, `build`, `wait`, `parity`, `virtual`, `wall` or `verdict`.
    pub step: &'static str,
    /// For people.
    pub msg: String,
    /// The level of the ladder that is being replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    /// An estimate for the whole command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
}

impl Event {
    pub(crate) fn new(step: &'static str, message: impl Into<String>) -> Self {
        Self {
            schema: "tailbench.event.v1",
            time: format!("{:.3}", jiff::Timestamp::now()),
            level: Severity::Info,
            step,
            msg: message.into(),
            scenario: None,
            seconds_left: None,
        }
    }

    /// As one line of JSON.
    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("events serialise")
    }
}
