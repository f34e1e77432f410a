use schemars::JsonSchema;
use serde::Serialize;

/// How much an event matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Severity {
    Info,
    Warn,
    Error,
}

/// A line of `--events` and of `events.jsonl`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Event {
    pub schema: &'static str,
    /// RFC 3339, in UTC.
    pub time: String,
    pub level: Severity,
    /// Such as `guard`, `build`, `wait`, `parity`, `virtual`, `wall` or `verdict`.
    pub step: &'static str,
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
