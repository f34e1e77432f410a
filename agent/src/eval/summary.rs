//! The verdict in two sentences: what happened, and what to do next.

use tailbench_ladder::{LevelVerdict, Outcome, Reason, Settle};

use crate::results::{Gate, Gates};

/// The levels that came out as `outcome`.
pub fn names(levels: &[LevelVerdict], outcome: Outcome) -> String {
    having(levels, outcome)
        .map(|level| &*level.level)
        .collect::<Vec<_>>()
        .join(", ")
}

fn having(levels: &[LevelVerdict], outcome: Outcome) -> impl Iterator<Item = &LevelVerdict> {
    levels.iter().filter(move |level| level.verdict == outcome)
}

fn change(level: &LevelVerdict) -> f64 {
    level.delta.map_or(0.0, |delta| delta.cost_pct)
}

fn with_changes(levels: &[LevelVerdict], outcome: Outcome) -> String {
    let each =
        having(levels, outcome).map(|level| format!("{} ({:+.1}%)", level.level, change(level)));
    each.collect::<Vec<_>>().join(", ")
}

pub fn write(
    outcome: Outcome,
    levels: &[LevelVerdict],
    used_wall_clock: bool,
    gates: Gates,
) -> String {
    let (what, next) = match outcome {
        Outcome::Improved => improved(levels, used_wall_clock),
        Outcome::Regressed => regressed(levels),
        Outcome::Inconclusive => inconclusive(levels),
        Outcome::Unchanged => unchanged(levels, used_wall_clock),
    };
    let next = match outcome {
        Outcome::Improved if gates.limits == Gate::Fail => {
            "It breaks a limit of ladder.toml, so fix that before you keep it"
        }
        Outcome::Improved if gates.holdout == Gate::Fail => {
            "The gain does not carry over to unseen levels, so make the program learn what it now assumes"
        }
        _ => &next,
    };
    format!("{what}. {next}.")
}

fn improved(levels: &[LevelVerdict], used_wall_clock: bool) -> (String, String) {
    let next = if used_wall_clock {
        "Keep this change"
    } else {
        "Confirm it in the default class, which also sees CPU time"
    };
    (
        format!(
            "Improved: cost fell on {}, and no level regressed",
            with_changes(levels, Outcome::Improved)
        ),
        next.into(),
    )
}

fn regressed(levels: &[LevelVerdict]) -> (String, String) {
    let mut what = format!(
        "Regressed: cost rose on {}",
        with_changes(levels, Outcome::Regressed)
    );
    let gains = names(levels, Outcome::Improved);
    if !gains.is_empty() {
        what += &format!(", which the gains on {gains} do not make up for");
    }
    let worst = having(levels, Outcome::Regressed).max_by(|a, b| change(a).total_cmp(&change(b)));
    let next = match worst.and_then(|worst| Some((worst, worst.baseline?, worst.candidate?))) {
        Some((worst, ..)) if worst.reason == Reason::CostsRealTime => "The loss shows on the wall clock, so compute less for each request, or discard this change".into(),
        Some((worst, before, after)) if after.ok_rate < before.ok_rate - 0.001 => {
            format!("Find out why `ok` fell from {:.1}% to {:.1}% on {}, or discard this change", before.ok_rate * 100.0, after.ok_rate * 100.0, worst.level)
        }
        _ => "Discard this change, or fix what it does there".into(),
    };
    (what, next)
}

fn inconclusive(levels: &[LevelVerdict]) -> (String, String) {
    let first = |reason| levels.iter().find(|level| level.reason == reason);
    let repeat = |level: &LevelVerdict| match level.settle {
        Some(Settle::Repeat(repeats)) => format!(" with --repeat {repeats}"),
        _ => String::new(),
    };
    let (why, next) = if let Some(level) = first(Reason::TooSlow) {
        let more = match level.settle {
            Some(_) => format!("a run{} would show whether it regressed", repeat(level)),
            None => "no --seeds or --repeat can make this an improvement".into(),
        };
        (
            "a program is too slow for the virtual clock",
            format!("Make it compute less; {more}"),
        )
    } else if let Some(level) = first(Reason::Disturbed) {
        (
            "the host disturbed the wall replays",
            format!("Run again on a quieter host, or{}", repeat(level)),
        )
    } else {
        let again = first(Reason::NotConfirmed).map(repeat).unwrap_or_default();
        (
            "the wall clock did not confirm the virtual gain",
            format!("Compute less for each request, or run again{again} to settle it"),
        )
    };
    (
        format!(
            "Inconclusive on {}: {why}",
            names(levels, Outcome::Inconclusive)
        ),
        next,
    )
}

fn unchanged(levels: &[LevelVerdict], used_wall_clock: bool) -> (String, String) {
    let widest = levels
        .iter()
        .filter_map(|level| level.noise.detectable_pct)
        .fold(0.0, f64::max);
    let what = format!(
        "Unchanged: no level's cost moved by more than its noise and the smallest change that counts (at most {widest:.1}%)"
    );
    let open = levels.iter().filter_map(|level| match level.settle? {
        Settle::Seeds(seeds) => Some((seeds, &level.level)),
        Settle::Repeat(_) => None,
    });
    let next = match open.max() {
        Some((seeds, level)) => format!("Try a larger change, or settle this one with --seeds {seeds}, which {level} needs"),
        None if used_wall_clock => "More --seeds or --repeat would not alter that, so try another change".into(),
        None => "More --seeds would not alter that, so try another change, or add --repeat 5 if this one was about CPU time".into(),
    };
    (what, next)
}
