//! A tune's front, its best and what to paste.

use tailbench_frontend::Problem;
use tailbench_pages::{Chart, Part, Scale};
use tailbench_studies::lab::IfSafe;
use tailbench_studies::production::Policy;
use tailbench_studies::tune::{Point, spelled};
use tailbench_studies::worlds::Stress;

use super::{Effect, Ranked, Recoveries, Tuned};
use crate::commands::view::{Presented, View, how_soon, with_note};
use crate::store::formats::table;

impl Presented for Tuned {
    fn parts(&self) -> Vec<Part> {
        parts(self)
    }

    fn artifacts(&self) -> Option<&str> {
        self.artifacts.as_deref()
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    fn error(&self) -> Option<&Problem> {
        self.error.as_ref()
    }
}

pub fn view(tuned: &Tuned) -> View {
    let outcome = match &tuned.verdict {
        _ if tuned.refusal().is_some() => format!(
            "do not {}",
            tuned.policy.map_or("hedge", |policy| policy.words()[0])
        ),
        Some(verdict) => format!("{}, with a score of {:.2}", verdict.verdict, verdict.score),
        None => "not confirmed".into(),
    };
    let mut parts = parts(tuned);
    let others = tuned.ranking.iter().filter_map(|row| row.run_id.clone());
    let confirming = tuned
        .verdict
        .iter()
        .filter(|verdict| verdict.artifacts.is_some());
    parts.push(Part::Links(
        confirming
            .map(|verdict| verdict.run_id.clone())
            .chain(others)
            .collect(),
    ));
    let view = View {
        program: tuned.program.program_variant.clone(),
        ladder: tuned.levels.join(", "),
        outcome,
        warnings: tuned.warnings.clone(),
        parts,
    };
    view.warning(tuned.error.as_ref().filter(|_| tuned.refusal().is_none()))
}

fn chart(tuned: &Tuned) -> Chart {
    let place = |point: &Point| (point.extra_load * 100.0, point.cost);
    let is_wide = tuned.front.last().is_some_and(|last| last.extra_load > 0.5);
    // A log scale has no place for no load, which the baseline's line stands for.
    let loaded = tuned
        .front
        .iter()
        .filter(|point| point.harms_if.is_none())
        .filter(|point| !is_wide || point.extra_load > 0.0);
    Chart::new(
        "The front: what extra load buys",
        (
            "extra load, %",
            if is_wide { Scale::Log } else { Scale::Linear },
        ),
        ("cost, ms", Scale::Log),
    )
    .line("the front", loaded.map(place).collect())
    .dots("the best within the limit", vec![place(&tuned.best)])
    .level("baseline", tuned.baseline.cost)
    .moment("the limit", tuned.max_extra_load.map(|most| most * 100.0))
}

fn front(tuned: &Tuned) -> [Part; 3] {
    let row = |name: &str, point: &Point| {
        // Cost passes `cvar_99` only once failures fill the worst 1%.
        let mark = if point.cost > point.cvar_99 * 1.001 {
            "*"
        } else {
            ""
        };
        let figures = [point.cost, point.p99].map(|ms| format!("{ms:.1}{mark}"));
        let harm = point
            .harms_if
            .iter()
            .map(|world| format!(" (fails with {world})"));
        let hidden = (point.hidden_tail > 0.0)
            .then(|| format!(" (the ok requests' tail is {:.1} ms)", point.hidden_tail));
        let setting = spelled(&point.params, " ") + &String::from_iter(harm.chain(hidden));
        [name.into(), table::extra_load(Some(point.extra_load))]
            .into_iter()
            .chain(figures)
            .chain([setting])
            .collect()
    };
    let mut rows = vec![row("baseline", &tuned.baseline)];
    rows.extend(tuned.start.iter().map(|start| row("defaults", start)));
    let name = |point: &Point| match point.harms_if {
        Some(_) => "unsafe",
        None if *point == tuned.best => "best",
        None => "",
    };
    rows.extend(tuned.front.iter().map(|point| row(name(point), point)));
    let limit = match tuned.max_extra_load {
        Some(most) => format!("The limit is {}%.", table::extra_load(Some(most))),
        None => "No limit was set.".into(),
    };
    let lowest = [0.02, 0.1, 1.0].map(|load| {
        let cost = tuned
            .within(load)
            .map_or("not known".into(), |point| format!("{:.1} ms", point.cost));
        format!("{cost} within {}% extra load", load * 100.0)
    });
    let title = format!(
        "The front of tail against extra load, from {} settings on up to {} seeds (--seed {} repeats it):",
        tuned.trials, tuned.seeds, tuned.seed
    );
    [
        Part::Charts(vec![chart(tuned)]),
        Part::table(
            title,
            &["", "extra load %", "cost ms", "p99 ms", "setting"],
            rows,
            5,
        )
        .noted(["Cost counts a request that fails as its penalty.".into()]),
        Part::Text(format!("The lowest cost is {}. {limit}", lowest.join("; "))),
    ]
}

fn effect(one: &Effect, most_load: Option<f64>) -> Vec<String> {
    let percent = |ratio: f64| (ratio - 1.0) * 100.0;
    let cost = one.cost.map_or("it fails".into(), |cost| {
        let [low, high] = cost.interval.map(percent);
        format!("{:+.1} ({low:+.1} to {high:+.1})", percent(cost.ratio))
    });
    let mattered = match (one.mattered, one.unclear) {
        (true, _) => "yes",
        (false, true) => "unclear",
        (false, false) => "no",
    };
    let mut load = table::extra_load(one.extra_load);
    if most_load.is_some() && one.extra_load > most_load {
        load += ", over the limit";
    }
    vec![one.name.clone(), mattered.into(), cost, load]
}

fn stress(case: &Stress) -> Vec<String> {
    let ok_rates = case.ok_rates.map_or([None; 2], |rates| rates.map(Some));
    let cost = |ms: f64, ok_rate: Option<f64>| match ok_rate.filter(|&ok| ok < 1.0) {
        Some(ok) => format!("{ms:.1}, with {:.2}% failed*", (1.0 - ok) * 100.0),
        None => format!("{ms:.1}"),
    };
    vec![
        case.change.clone(),
        cost(case.plain_cost, ok_rates[0]),
        cost(case.cost, ok_rates[1]),
        table::extra_load(Some(case.extra_load)),
        case.remark().into(),
    ]
}

fn recoveries(row: &Recoveries) -> Vec<String> {
    vec![
        row.from.clone(),
        how_soon(row.plain_recovery_s),
        how_soon(row.recovery_s),
        format!("{:.1}x", row.load_multiple),
    ]
}

fn ranked(row: &Ranked) -> Vec<String> {
    let rank = format!(
        "{}{}",
        row.rank,
        match (row.refused, row.over_limit) {
            (true, _) => " do not use",
            (_, true) => " over limit",
            _ => "",
        }
    );
    vec![
        rank,
        row.name.clone(),
        format!("{:.2}x", row.gain),
        table::extra_load(row.extra_load),
        row.run_id.clone().unwrap_or_default(),
    ]
}

fn parts(tuned: &Tuned) -> Vec<Part> {
    if let Some(shard) = tuned.shard {
        return vec![Part::Text(format!(
            "Shard {shard} is done. Give the folders of all {} to `tailbench merge`.",
            shard.count
        ))];
    }
    let opening = match tuned.refusal() {
        Some(refusal) => Some(refusal.message.replacen("do not", "Do not", 1) + "."),
        None => tuned.audience.clone(),
    };
    let mut parts = Vec::from_iter(opening.map(Part::Text));
    if tuned.parameters.is_empty() {
        parts.extend(IfSafe::words(&tuned.if_safe).map(Part::Text));
        return parts;
    }
    if !tuned.ranking.is_empty() {
        let header = [
            "rank",
            "policy",
            "gain",
            "extra load %",
            "`tailbench show` has its config",
        ];
        parts.push(Part::table(
            "",
            &header,
            tuned.ranking.iter().map(ranked),
            5,
        ));
        let name = &tuned.program.program_variant;
        parts.push(Part::Text(match tuned.refusal() {
            Some(_) => format!("No policy can be advised. What follows is of {name}."),
            None => format!("The best policy is {name}."),
        }));
    }
    parts.extend(front(tuned));
    if tuned.refusal().is_none() || tuned.verdict.is_some() {
        parts.push(Part::Text(format!(
            "Best: {}",
            spelled(&tuned.best.params, " ")
        )));
        if !tuned.effects.is_empty() {
            let title = "With each parameter that moved put back to its default (cost is a geometric mean over the seeds):";
            let header = ["parameter", "mattered", "change in cost %", "extra load %"];
            parts.push(Part::table(
                title,
                &header,
                tuned
                    .effects
                    .iter()
                    .map(|one| effect(one, tuned.max_extra_load)),
                2,
            ));
        }
        if tuned.verdict.is_none() {
            parts.push(Part::Text(
                "It has not been confirmed on a fresh seed.".into(),
            ));
        }
        for (title, verdict) in [
            (
                "On a fresh seed, which is the figure to quote:",
                &tuned.verdict,
            ),
            (
                "In your Envoy, before each downstream alone:",
                &tuned.verified,
            ),
        ] {
            if let Some(verdict) = verdict {
                parts.push(Part::Text(title.into()));
                parts.extend(table::verdict_parts(verdict));
            }
        }
    }
    if !tuned.stress.is_empty() {
        let header = [
            "if the world is otherwise",
            if tuned.policy.is_some_and(Policy::retries) {
                "no retries: cost ms"
            } else {
                "no hedging: cost ms"
            },
            "this setting",
            "extra load %",
            "",
        ];
        let is_unmarked = tuned.stress.iter().any(|case| case.ok_rates.is_none());
        let note = is_unmarked.then(|| {
            "Where requests fail, a cost includes their penalty, and is not a real time.".into()
        });
        parts.push(Part::table("", &header, tuned.stress.iter().map(stress), 5).noted(note));
    }
    if !tuned.recoveries.is_empty() {
        let header = [
            "after",
            "with no policy it recovers",
            "with this setting",
            "load meanwhile",
        ];
        parts.push(Part::table(
            "",
            &header,
            tuned.recoveries.iter().map(recoveries),
            3,
        ));
    }
    parts.extend(tuned.budget.clone().map(Part::Text));
    parts.extend(IfSafe::words(&tuned.if_safe).map(Part::Text));
    match (&tuned.config, &tuned.audience) {
        (Some(config), Some(_)) => {
            parts.extend(tuned.before_pasting.clone().map(Part::Text));
            parts.push(Part::Text(
                "To paste, with your own names for the services:".into(),
            ));
            parts.push(Part::Code(config.trim_end().into()));
        }
        (Some(_), None) => parts.push(Part::Text(
            "This tune is from a release whose configs could send a write twice, and collapse a slow downstream. Its own is in tune.json. Tune again for one to paste.".into(),
        )),
        (None, _) => {}
    }
    parts.extend(
        tuned
            .written
            .iter()
            .map(|file| Part::Text(format!("Wrote the new defaults to {file}."))),
    );
    with_note(parts)
}
