//! An explanation, for people.

use tailbench_pages::Part;
use tailbench_studies::explain::{DownstreamUse, Explanation, Share, SlowRequest, Tail};

use super::{Explained, LevelExplained, Loss};
use crate::commands::view::Presented;

/// The rest are in the JSON.
const SHOWN: usize = 8;
const SHOWN_REQUESTS: usize = 3;

fn shares(all: &[Share]) -> String {
    let words: Vec<String> = all
        .iter()
        .take(SHOWN)
        .map(|part| {
            format!(
                "{} {:.*}%",
                part.name,
                usize::from(part.share < 0.1) * 2,
                part.share * 100.0
            )
        })
        .collect();
    words.join(", ") + if all.len() > SHOWN { ", ..." } else { "" }
}

fn level(
    LevelExplained {
        level,
        clock,
        draw,
        lost_most,
        explanation,
    }: &LevelExplained,
    hints: bool,
) -> Vec<Part> {
    let Explanation {
        requests,
        replays,
        cvar_99,
        outcomes,
        tail,
        fan_out,
        downstreams,
        findings,
        slowest,
        ..
    } = explanation;
    let Tail {
        mean_ms,
        failed,
        queueing,
        service,
        own_delay,
        slowest_branch,
        ..
    } = tail;
    let [failed, queueing, service, own_delay, slowest_branch] =
        [failed, queueing, service, own_delay, slowest_branch].map(|share| share * 100.0);
    let outcomes: Vec<String> = outcomes
        .iter()
        .map(|part| {
            let name = if part.name == "partial" {
                "ok with only a quorum"
            } else {
                &part.name
            };
            format!("{name} {:.2}%", part.share * 100.0)
        })
        .collect();
    let fixed = String::from_iter(
        tail.rarer_times()
            .map(|(share, what)| format!(", {what} {:.0}%", share * 100.0)),
    );
    let cut = if explanation.truncated {
        ", cut short to bound memory"
    } else {
        ""
    };
    let of_one = draw
        .map(|seed| format!("\nClasses, downstreams and requests are those of the draw where it did worst, --seed {seed}."))
        .unwrap_or_default();
    let head = format!(
        "{level}: cvar_99 {cvar_99:.1} ms over {requests} requests of {replays} {clock} replay(s){cut}\n\
         outcomes    {}\n\
         the tail    {} requests, {failed:.0}% of them failed; they took {mean_ms:.1} ms on average\n\
         class       {}\n\
         downstream  {}\n\
         time        queueing {queueing:.0}%, service {service:.0}%{fixed}, the program's own delay {own_delay:.0}%; waiting on the slowest branch alone {slowest_branch:.0}%\n\
         fan-out     {:.2} downstreams a request, {:.2} in the tail, at most {}{of_one}",
        outcomes.join(", "),
        tail.requests,
        shares(&tail.by_class),
        shares(&tail.by_downstream),
        fan_out.mean,
        fan_out.mean_in_tail,
        fan_out.max
    );
    let shown = || downstreams.iter().take(SHOWN);
    let more = downstreams.len().saturating_sub(SHOWN);
    let rows = Part::table(
        "",
        &DownstreamUse::HEADER,
        shown().map(DownstreamUse::cells),
        1,
    )
    .noted(shown().filter_map(DownstreamUse::remarks))
    .noted((more > 0).then(|| format!("and {more} more downstreams, which --json has")));
    let lines = findings.iter().map(|finding| {
        let from = finding
            .draw
            .map(|seed| format!(" (Names and times: --seed {seed}.)"));
        format!("- {}{}", finding.message, from.unwrap_or_default())
    });
    let findings = match Vec::from_iter(lines).join("\n") {
        lines if !lines.is_empty() => lines,
        _ if hints => "No known fault.".into(),
        _ => "Findings are withheld: ladder.toml has hints = false.".into(),
    };
    let mut parts = vec![Part::Code(head), rows, attempts(slowest)];
    parts.extend((!lost_most.is_empty()).then(|| losses(lost_most)));
    // A level ends with an empty line of its own.
    parts.push(Part::Text(findings + "\n"));
    parts
}

fn attempts(slowest: &[SlowRequest]) -> Part {
    let mut rows = Vec::new();
    for request in slowest.iter().take(SHOWN_REQUESTS) {
        let mut name = format!(
            "{}: {} after {:.1} ms",
            request.id, request.outcome, request.ms
        );
        for attempt in &request.attempts {
            let mut row = vec![
                std::mem::take(&mut name),
                attempt.to.clone(),
                attempt.outcome.to_string(),
            ];
            row.extend(
                [attempt.at_ms, attempt.queued_ms, attempt.served_ms].map(|ms| format!("{ms:.1}")),
            );
            rows.push(row);
        }
        let later = request.later_attempts;
        rows.extend((later > 0).then(|| vec![String::new(), format!("and {later} more")]));
        rows.extend((!name.is_empty()).then(|| vec![name, "no call".into()]));
    }
    let header = [
        "slowest requests",
        "attempt at",
        "ended",
        "sent at ms",
        "queued ms",
        "served ms",
    ];
    Part::table("", &header, rows, 3)
}

fn losses(lost_most: &[Loss]) -> Part {
    let row = |loss: &Loss| {
        let costs = [loss.cost, loss.other_cost].map(|ms| format!("{ms:.1}"));
        [loss.seed.to_string()].into_iter().chain(costs).collect()
    };
    let header = ["its worst seeds", "cost ms", "the other program's"];
    Part::table("", &header, lost_most.iter().map(row), 1)
}

impl Presented for Explained {
    fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::from_iter(self.levels.iter().flat_map(|one| level(one, self.hints)));
        parts.push(Part::Text(DownstreamUse::LEGEND.into()));
        parts
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}
