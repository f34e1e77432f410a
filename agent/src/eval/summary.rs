//! The verdict in words: what happened, any heavy load, and what to do next.

use std::collections::BTreeMap;

use tailbench_frontend::Provenance;
use tailbench_ladder::judge::{LevelVerdict, Outcome, Reason, Settle, USUAL_EXTRA_LOAD};

use super::conclude::Conclusion;
use crate::store::{Gate, Warning, history};

/// The figure that decided a level, if that is not its cost, and the change in it as a percentage.
fn decider(level: &LevelVerdict) -> (Option<&'static str>, f64) {
    const REST: Option<&str> = Some("cost without the failures that both share");
    let cost_pct = level.delta.map_or(0.0, |delta| delta.cost_pct);
    let mean_pct = level.delta.and_then(|delta| delta.mean_pct);
    match (level.reason, level.rest) {
        (Reason::HigherMean, _) => (Some("mean latency"), mean_pct.unwrap_or(0.0)),
        (Reason::LowerTailOfRest | Reason::HigherTailOfRest, Some(rest)) => (REST, rest.cost_pct),
        (Reason::CostsRealTime, Some(rest)) if level.saturated && rest.cost_pct > cost_pct => {
            (REST, rest.cost_pct)
        }
        _ => (None, cost_pct),
    }
}

fn change(level: &LevelVerdict) -> f64 {
    decider(level).1
}

/// Such as "cost rose on a (+3.0%), b (+4.0%), and mean latency rose on c (+90.0%)".
fn with_changes(conclusion: &Conclusion, outcome: Outcome) -> String {
    let mut by_figure = BTreeMap::<_, Vec<String>>::new();
    for level in conclusion.having(outcome) {
        let (figure, percent) = decider(level);
        let phrase = format!("{} ({percent:+.1}%)", level.level);
        by_figure.entry(figure).or_default().push(phrase);
    }
    let moved = if outcome == Outcome::Improved {
        "fell"
    } else {
        "rose"
    };
    let clauses = by_figure.into_iter().map(|(figure, levels)| {
        format!(
            "{} {moved} on {}",
            figure.unwrap_or("cost"),
            levels.join(", ")
        )
    });
    Vec::from_iter(clauses).join(", and ")
}

/// An opening sentence, if the `baseline` is the best so far.
pub fn step(conclusion: &Conclusion, baseline: Option<&Provenance>) -> String {
    let name = baseline.and_then(|one| one.program_variant.strip_prefix(history::BEST_PREFIX));
    let [low, high] = conclusion.score_interval;
    let [step, low, high] = [conclusion.score, low, high].map(|score| (score - 1.0) * 100.0);
    String::from_iter(name.map(|name| {
        format!("The step from the best so far ({name}) is {step:+.1}% in score, with a 95% interval of {low:+.1}% to {high:+.1}%. ")
    }))
}

pub fn write(conclusion: &Conclusion) -> String {
    let &Conclusion { outcome, gates, .. } = conclusion;
    let levels = &conclusion.levels;
    let used_wall_clock = conclusion.saw_cpu_time;
    let (mut what, mut next) = match outcome {
        Outcome::Improved => improved(conclusion, used_wall_clock),
        Outcome::Regressed => regressed(conclusion),
        Outcome::Inconclusive => inconclusive(conclusion),
        Outcome::Unchanged if conclusion.having(Outcome::Improved).next().is_some() => {
            let gains = with_changes(conclusion, Outcome::Improved);
            let what = format!("Unchanged: {gains}, but small rises elsewhere take that back");
            let next = "Try a change that costs the other levels nothing";
            (what, next.into())
        }
        Outcome::Unchanged => unchanged(levels, used_wall_clock),
    };
    let heavy =
        LevelVerdict::most_extra_load(levels).filter(|(extra, _)| *extra > USUAL_EXTRA_LOAD);
    let mut warnings = conclusion.warnings.iter();
    let grows = warnings.any(|warning| matches!(warning, Warning::CpuGrowth { .. }));
    if gates.limits == Gate::Fail && outcome != Outcome::Regressed {
        next = "It breaks a limit, so it is not one to keep until you fix that".into();
    } else if outcome == Outcome::Improved && gates.holdout == Gate::Fail {
        next = "The gain does not carry over to unseen levels, so make the program learn what it now assumes".into();
    } else if outcome == Outcome::Improved && conclusion.is_holdout_undecided {
        next = "The unseen levels could not show that the gain carries over, so run it with more --seeds".into();
    } else if outcome == Outcome::Improved && grows {
        next = "Its CPU time grows with its history, so bound its state before you keep it".into();
    } else if outcome == Outcome::Improved
        && used_wall_clock
        && heavy.is_some()
        && gates.limits == Gate::Skip
    {
        next += ", if the downstreams can take that load";
    }
    let load = heavy.map(|(extra, level)| {
        format!(
            " It adds {:.0}% to a downstream's load on {level}.",
            extra * 100.0
        )
    });
    if !conclusion.cut_short.is_empty() {
        what += &format!(
            ". That ended the eval, without {}",
            conclusion.cut_short.join(" or ")
        );
    }
    format!("{what}.{} {next}.", load.unwrap_or_default())
}

fn improved(conclusion: &Conclusion, used_wall_clock: bool) -> (String, String) {
    let next = if used_wall_clock {
        "Keep this change"
    } else {
        "Confirm it in the default class, which also sees CPU time"
    };
    let gains = with_changes(conclusion, Outcome::Improved);
    let what = format!("Improved: {gains}, and no level regressed");
    (what, next.into())
}

fn regressed(conclusion: &Conclusion) -> (String, String) {
    let mut what = format!(
        "Regressed: {}",
        with_changes(conclusion, Outcome::Regressed)
    );
    let gains = conclusion.names(Outcome::Improved);
    if !gains.is_empty() {
        what += &format!(", which the gains on {gains} do not make up for");
    }
    let worst = conclusion
        .having(Outcome::Regressed)
        .max_by(|a, b| change(a).total_cmp(&change(b)));
    let next = match worst.and_then(|worst| Some((worst, worst.baseline?, worst.candidate?))) {
        Some((worst, ..)) if worst.reason == Reason::CostsRealTime => "The loss shows on the wall clock, so compute less for each request, or discard this change".into(),
        Some((worst, before, after)) if after.ok_rate < before.ok_rate - 0.001 => {
            format!("Find out why `ok` fell from {:.1}% to {:.1}% on {}, or discard this change", before.ok_rate * 100.0, after.ok_rate * 100.0, worst.level)
        }
        Some((worst, before, after)) if worst.reason == Reason::HigherMean => {
            format!("A lower tail must not cost the usual request that much, and p50 went from {:.1} to {:.1} ms on {}. Fix that, or discard this change", before.p50, after.p50, worst.level)
        }
        _ => "Discard this change, or fix what it does there".into(),
    };
    (what, next)
}

fn inconclusive(conclusion: &Conclusion) -> (String, String) {
    let levels = &conclusion.levels;
    let first = |reason| levels.iter().find(|level| level.reason == reason);
    let repeat = |level: &LevelVerdict| match level.settle {
        Some(Settle::Repeat(repeats)) => format!(" with --repeat {repeats}"),
        _ => String::new(),
    };
    let because = |why: &str| {
        let names = conclusion.names(Outcome::Inconclusive);
        format!("Inconclusive on {names}: {why}")
    };
    if let Some(level) = first(Reason::TooSlow) {
        let what = because("a program is too slow for the virtual clock");
        let more = match level.settle {
            Some(_) => format!("a run{} would show whether it regressed", repeat(level)),
            None => "no --seeds or --repeat can make this an improvement".into(),
        };
        (what, format!("Make it compute less; {more}"))
    } else if first(Reason::SlowsWithAge).is_some() {
        let why = "the candidate slows down as it ages, later than this eval's wall replays reach";
        let next =
            "Bound its state and the work that it does at once, or measure that with --class full";
        (because(why), next.into())
    } else if let Some(level) = first(Reason::Disturbed) {
        let or = if level.settle.is_some() { ", or" } else { "" };
        let next = format!("Run again on a quieter host{or}{}", repeat(level));
        (because("the host disturbed the wall replays"), next)
    } else if let Some((position, (figure, percent))) = conclusion.looks_worse
        && levels[position].reason == Reason::TooFewSeeds
    {
        let (name, seeds) = (&levels[position].level, more_seeds(levels));
        let what = format!(
            "Inconclusive: {name} looks {percent:.0}% worse in {figure}, on too few seeds to be sure, and no gain counts meanwhile"
        );
        let next = format!("Look for what goes wrong there on some seeds, or settle it{seeds}");
        (what, next)
    } else if let Some(level) = first(Reason::NotConfirmed) {
        let what = because("the wall clock did not confirm the virtual gain");
        let again = repeat(level);
        let next = format!("Compute less for each request, or run again{again} to settle it");
        (what, next)
    } else {
        let what = because("the mean moved by over a tenth, on too few seeds to be sure");
        (what, format!("Settle it{}", more_seeds(levels)))
    }
}

fn more_seeds(levels: &[LevelVerdict]) -> String {
    let open = levels
        .iter()
        .filter(|level| level.reason == Reason::TooFewSeeds);
    match open.filter_map(|level| level.settle).max() {
        Some(Settle::Seeds(seeds)) => format!(" with --seeds {seeds}"),
        _ => String::new(),
    }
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
