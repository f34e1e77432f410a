//! The reference programs, each a drop-in `program/src/main.rs`.

macro_rules! policy {
    ($name:literal) => {
        (
            $name,
            include_str!(concat!("../../policies/", $name, ".rs")),
        )
    };
}

/// The baseline that ships with the tool.
pub const BASELINE: &str = policy!("concurrent").1;

/// The one that a sweep measures every program's distance from.
pub const REFERENCE: (&str, &str) = policy!("capacity_aware");

/// The one whose constants the agent that needs no model searches.
pub const TUNABLE: (&str, &str) = policy!("repeated_hedge");

/// Each one's name and source.
pub const POLICIES: [(&str, &str); 9] = [
    policy!("serial"),
    policy!("concurrent"),
    policy!("timeout_and_retry"),
    policy!("fixed_hedge"),
    policy!("copies"),
    policy!("learned_hedge"),
    policy!("budgeted_hedge"),
    TUNABLE,
    REFERENCE,
];

/// Those for levels 6 to 10, in that order.
pub const ADVANCED_POLICIES: [(&str, &str); 5] = [
    policy!("late_hedge"),
    policy!("tied_calls"),
    policy!("probation"),
    policy!("retry_budget"),
    policy!("selective_replication"),
];

/// The one for every family of the open ladder.
pub const GENERALIST: (&str, &str) = policy!("generalist");

/// Those that follow what people run in production: gRPC's, Envoy's, tower's and Finagle's.
pub const PRODUCTION: [(&str, &str); 4] = [
    policy!("grpc_hedging"),
    policy!("envoy_hedge"),
    policy!("tower_stack"),
    policy!("finagle_backup"),
];

/// The name and source of the program that does best on a shipped level, leaving aside [`REFERENCE`].
pub fn best_on(level: &str) -> Option<(&'static str, &'static str)> {
    if ["chain", "fanout", "replicas", "drift", "overload"].contains(&level) {
        return Some(GENERALIST);
    }
    let number: usize = level.strip_prefix("level")?.parse().ok()?;
    match number {
        1..=4 => Some(policy!("copies")),
        5 => Some(TUNABLE),
        _ => ADVANCED_POLICIES.get(number.checked_sub(6)?).copied(),
    }
}

/// Overwrites the text of every program but the baseline with spaces, in a copy of the tool's own binary.
pub fn withhold(binary: &mut [u8]) {
    let all = POLICIES
        .iter()
        .chain(&ADVANCED_POLICIES)
        .chain(&PRODUCTION)
        .chain([&GENERALIST]);
    let answers = Vec::from_iter(
        all.map(|(_, text)| text.as_bytes())
            .filter(|text| *text != BASELINE.as_bytes()),
    );
    for start in 0..binary.len() {
        // Each starts with a comment.
        if binary[start] == b'/'
            && let Some(answer) = answers
                .iter()
                .find(|answer| binary[start..].starts_with(answer))
        {
            binary[start..start + answer.len()].fill(b' ');
        }
    }
}

/// Whether this binary is such a copy.
pub fn are_withheld() -> bool {
    std::hint::black_box(GENERALIST.1).trim().is_empty()
}
