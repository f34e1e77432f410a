//! What the lab's page shows for one setting of its controls.

use maud::{Markup, html};
use tailbench_formats::samples::Samples;
use tailbench_frontend::shell_word;
use tailbench_model::{Cancellation, Scenario};
use tailbench_studies::lab::{ASSUMPTIONS, Counsel, Effect, IfSafe, Row, Survey};

use crate::chart::{Chart, Scale};
use crate::elements::{facts, number, percent, short_number, tile, time, warnings};

/// What the page says of the system, beside its figures.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub max_extra_load: f64,
    pub notes: Vec<String>,
    /// The user's own file that is this very system, if there is one.
    pub file: Option<String>,
    facts: Vec<String>,
    /// What a file of latencies gave.
    read: Option<String>,
}

impl About {
    /// Adds the numbers of a system that the sliders do not show.
    pub fn describe(&mut self, scenario: &Scenario) {
        self.facts = vec![
            format!("{} requests a second", number(scenario.rate_rps)),
            format!("{} downstream(s)", scenario.downstreams.len()),
            format!("a deadline of {}", time(scenario.budget.ms())),
        ];
        if scenario.is_family() {
            self.facts
                .push(format!("the family's draw for the seed {}", scenario.seed));
        }
    }

    /// Adds what was taken from the file `name`, so that a wrong column or unit can be seen.
    pub fn describe_samples(&mut self, name: &str, samples: &Samples) {
        let ms = &samples.ms;
        let first = Vec::from_iter(ms.iter().take(3).map(|&one| time(one))).join(", ");
        let source = match &samples.column {
            Some(column) => format!("The column {column} of {name}"),
            None => name.into(),
        };
        let what = match samples.are_spread {
            true => "a summary of latencies".into(),
            false => format!("{} latencies, starting with {first}", ms.len()),
        };
        let mut all = ms.to_vec();
        let mut at = |share: f64| {
            let rank = ((all.len() as f64 * share).ceil() as usize).saturating_sub(1);
            time(*all.select_nth_unstable_by(rank, f64::total_cmp).1)
        };
        self.read = (!ms.is_empty()).then(|| {
            format!(
                "{source} gave {what}. Their median is {}, their p99 {} and the slowest {}.",
                at(0.5),
                at(0.99),
                at(1.0)
            )
        });
    }

    fn allows(&self, row: &Row) -> bool {
        row.extra_load <= self.max_extra_load
    }
}

/// The headline, the charts and where to go next.
pub fn answer(survey: &Survey, about: &About) -> String {
    let Survey { plain, chosen, .. } = survey;
    let compared = |name, show: fn(&Row) -> String| {
        let beside = format!("{} with no hedge", show(plain));
        tile(name, &show(chosen), &beside)
    };
    let against_delay = |title: &str, unit, scale, figure: fn(&Row) -> f64| {
        let point = |row: &Row| Some((row.hedge_ms?, figure(row)));
        let points = survey.curve.iter().filter_map(point).collect();
        Chart::new(title, ("hedge delay, ms", Scale::Log), (unit, scale))
            .line("hedged", points)
            .level("no hedge", figure(&survey.curve_plain))
            .moment("your delay", chosen.hedge_ms)
    };
    let depth = Chart::new(
        "Queue depth over time",
        ("seconds", Scale::Linear),
        ("calls waiting", Scale::Linear),
    );
    let figures = html! {
        (outcome(survey, about))
        @if !about.facts.is_empty() { (facts(&about.facts)) }
        @if let Some(read) = &about.read { p.finding #read { (read) } }
        (warnings(&about.notes))
        .tiles {
            (compared("median", |row| time(row.p50)))
            (compared("p99", |row| tail_time(row.p99, row)))
            (compared("cvar_99", |row| tail_time(row.cvar_99, row)))
            (compared("timeouts", |row| percent(row.timeout_rate)))
            (compared("cost", |row| time(row.cost)))
            (compared("extra load", |row| percent(row.extra_load)))
            (compared("queue wait", |row| time(row.queue_wait)))
        }
        @if plain.timeout_rate.max(chosen.timeout_rate) > 0.01 {
            p.note { "* Over 1% of requests fail or time out, so this is the time of a failure, and sooner is no better. Go by the cost and the timeouts." }
        }
        (cancellation(survey))
        @if survey.withholds_gains { p.note { "At this load a short run can show a gain that a long one does not, so the curves leave gains out until they are refined." } }
        @if !survey.map.is_empty() {
            .grid.small.rough[!survey.is_refined] {
                (map(survey))
                (front(survey, about))
                (against_delay("Cost", "ms", Scale::Log, |row| row.cost))
                (against_delay("p99", "ms", Scale::Log, |row| row.p99))
                (against_delay("cvar_99, the mean of the worst 1%", "ms", Scale::Log, |row| row.cvar_99))
                (against_delay("Timeouts", "% of requests", Scale::Linear, |row| row.timeout_rate * 100.0))
                (against_delay("Traffic", "multiple", Scale::Linear, |row| row.traffic))
                (against_delay("Mean queue wait", "ms", Scale::Linear, |row| row.queue_wait))
                (depth.line("hedged", chosen.queue_depth.points()).line("no hedge", plain.queue_depth.points()))
            }
        }
        (next_step(survey, about))
        p.note {
            "Cost is what an eval judges by: cvar_99, with a penalty for each request that fails or times out. "
            "The other times have no penalty. In overload they grow for as long as a run lasts. Your setting has about "
            (survey.full_requests) " requests, as " code { "tailbench lab compare" } " gives it."
            @if survey.requests < survey.full_requests { " Each point of a chart has " (survey.requests) ", and so has its line for no hedge." }
        }
        h3 { "The model assumes" }
        ul.note #assumptions { @for assumption in ASSUMPTIONS { li { (assumption) } } }
    };
    figures.into_string()
}

fn tail_time(ms: f64, row: &Row) -> String {
    let mark = if row.timeout_rate > 0.01 { "*" } else { "" };
    time(ms) + mark
}

fn outcome(survey: &Survey, about: &About) -> Markup {
    let ratio = survey.chosen.ratio(&survey.plain);
    let effect = Effect::of(ratio);
    let class = match effect {
        Effect::Helps => "improved",
        Effect::Harms => "regressed",
        _ => "unchanged",
    };
    html! {
        p #outcome data-ratio=(ratio) {
            span class={ "badge " (class) } { "This hedge " (effect.words()) } " "
            @if !about.allows(&survey.chosen) { span.badge.regressed { "over your limit" } " " }
            "Cost is " (number(ratio)) " times what it was, for " (percent(survey.chosen.extra_load)) " more load. "
            @if let Some((name, factor)) = survey.chosen.drawback(&survey.plain) {
                b #drawback { "But " (name) " is " (number(factor)) " times as long" }
                ": the worst requests gain, and others wait for the hedges. "
            }
            "With no hedge the workers are " (percent(survey.load)) " busy."
            @if survey.load >= 1.0 { " " b { "That is overload, whatever you hedge: add workers first." } }
        }
    }
}

fn cancellation(survey: &Survey) -> Markup {
    let Survey { plain, chosen, .. } = survey;
    let ratio = survey.otherwise.ratio(plain);
    html! {
        p #canceling {
            @if survey.cancellation == Cancellation::None { "If every loser were canceled" } @else { "If no loser were canceled" }
            ", the cost would be " (number(ratio)) " times that of no hedge, which " (Effect::of(ratio).words())
            ", and calls would wait " (time(survey.otherwise.queue_wait)) " in place of " (time(chosen.queue_wait)) "."
            @if survey.can_tip(survey.load) && Effect::of(chosen.ratio(plain)) != Effect::Harms {
                " Take care: once a backlog outlasts the delay, every call is hedged, and the workers would be "
                (percent(2.0 * survey.load)) " busy."
            }
        }
    }
}

/// The settings that nothing beats on both cost and load, by rising load.
fn best_rows(survey: &Survey) -> Vec<&Row> {
    let mut rows = Vec::from_iter([&survey.curve_plain].into_iter().chain(&survey.curve));
    rows.sort_by(|a, b| a.extra_load.total_cmp(&b.extra_load));
    let mut least = f64::INFINITY;
    rows.retain(|row| {
        let is_better = row.cost < 0.99 * least;
        least = if is_better { row.cost } else { least };
        is_better
    });
    rows
}

fn front(survey: &Survey, about: &About) -> Chart {
    let point = |row: &Row| (row.extra_load * 100.0, row.cost);
    let is_own = |row: &&Row| row.hedge_ms == survey.chosen.hedge_ms;
    let best = best_rows(survey).into_iter().map(point).collect();
    Chart::new(
        "The front: what extra load buys",
        ("extra load, %", Scale::Linear),
        ("cost, ms", Scale::Log),
    )
    .line("the best delays", best)
    .dots(
        "your setting",
        Vec::from_iter(survey.curve.iter().find(is_own).map(point)),
    )
    .moment("your limit", Some(about.max_extra_load * 100.0))
}

fn counsel(
    Counsel {
        advice,
        why_not_own,
        passed_over,
        if_safe,
    }: &Counsel,
) -> Markup {
    html! {
        p #best data-delay=[advice.hedge_ms] {
            "Within your limit, and at a retry correlation of " (advice.retry_correlation) ", "
            @match advice.hedge_ms {
                Some(delay) => {
                    "the advice is to hedge at " b { (number(delay)) " ms" } ": that costs " (time(advice.cost)) ", for " (percent(advice.extra_load)) " more load. "
                    @if let Some(rate) = advice.stops_helping_rps { "It stops helping at " (number(rate)) " requests a second. " }
                }
                None if passed_over.is_empty() => "no delay of those tried helps. ",
                None => "no delay of those tried helps and is safe. ",
            }
            @if let Some(why) = why_not_own { span #own { "Your own delay costs less, but " (why) ". " } }
            @for passed in passed_over { (number(passed.hedge_ms)) " ms " (passed.why) ". " }
        }
        @if let Some(words) = IfSafe::words(if_safe) { p.text #if-safe { (words) } }
    }
}

fn next_step(survey: &Survey, about: &About) -> Markup {
    let file = shell_word(about.file.as_deref().unwrap_or("lab.toml"));
    let limit = (about.max_extra_load * 1e8).round() / 1e6;
    html! {
        h2 { "From here" }
        @if let Some(own) = &survey.counsel { (counsel(own)) }
        p #next {
            "To tune the policies that clients and proxies offer, and get a config to paste, "
            @if about.file.is_none() { "first " button type="button" #save { "Save this system as lab.toml" } " and then " }
            "run this in the folder that has the file:"
        }
        pre #command { "tailbench tune --policy all --scenario=" (file) " --max-extra-load " (limit) "%" }
    }
}

fn map(survey: &Survey) -> Markup {
    let Survey { delays, map, .. } = survey;
    // No deeper, so that the figure on it stays easy to read.
    let shade = |ratio: f64| {
        let colour = if ratio < 1.0 { "--s0" } else { "--s1" };
        format!(
            "background:color-mix(in srgb, var({colour}) {:.0}%, transparent)",
            (ratio.ln().abs() * 25.0).min(40.0)
        )
    };
    let short = |ratio: f64| match ratio {
        ..0.995 => format!("{ratio:.2}"),
        ..9.95 => format!("{ratio:.1}"),
        ..999.5 => format!("{ratio:.0}"),
        _ => "999+".into(),
    };
    html! {
        figure.wide {
            figcaption { "Where help turns to harm: cost over that with no hedge" }
            table.map {
                tr { th { "busy" } @for &delay in delays { th { (short_number(delay)) } } }
                @for (load, ratios) in map.iter().rev() {
                    tr {
                        th { (format!("{:.0}%", load * 100.0)) }
                        @for (&ratio, &delay) in ratios.iter().zip(delays) {
                            @if survey.is_unsure(*load, delay, ratio) {
                                td.unsure { (short(ratio)) "?" }
                            } @else {
                                td.chosen[survey.is_chosen(*load, delay)] style=(shade(ratio)) { (short(ratio)) }
                            }
                        }
                    }
                }
            }
            .legend {
                span { "Columns: delay, ms" }
                span { i.s0 {} "helps" }
                span { i.s1 {} "harms" }
                span { i.chosen {} "your setting" }
                @if survey.requests < survey.full_requests { span { "? too short a run to be sure" } }
            }
        }
    }
}
