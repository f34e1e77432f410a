//! One program's replay.

use maud::{Markup, html};
use tailbench_model::{CallKind, Nanos, Report};
use tailbench_studies::explain::series::{
    QueueDepth, latency_over_time, tail_curve, tokens_over_time,
};
use tailbench_studies::explain::{Attempt, DownstreamUse, Explanation, Share, Trace, Traced};

use crate::chart::{Chart, Scale};
use crate::elements::{bars, document, facts, number, percent, table, tile, warnings};

const WATERFALLS: usize = 8;
const MOST_BARS: usize = 8;
const MOST_QUEUES: usize = 5;

pub fn run(
    run_id: &str,
    about: &[String],
    report: &Report,
    trace: &Trace,
    explanation: &Explanation,
) -> String {
    let slowest = trace.counted().map(Traced::elapsed).max();
    let has_failures = report.ok_rate < 1.0;
    let ms = |name, value: f64| {
        let beside = match has_failures {
            true if value >= trace.scenario.penalty.ms() => format!(
                "the penalty for a failure, not a time: the slowest request took {} ms",
                number(slowest.unwrap_or_default().ms())
            ),
            true if name == "cvar_99" => "with the penalty for each failure".into(),
            _ => String::new(),
        };
        tile(name, &format!("{} ms", number(value)), &beside)
    };
    let body = html! {
        h1 { (run_id) }
        (facts(about))
        (warnings(report.failure_reason.as_slice()))
        .tiles {
            (ms("cvar_99", report.cvar_99)) (ms("p99", report.p99)) (ms("p50", report.p50))
            (tile("ok", &format!("{:.2}%", report.ok_rate * 100.0), ""))
            (tile("calls a request", &number(report.calls_per_request), ""))
        }
        @for finding in &explanation.findings { p.finding { (finding.message) } }
        (details(tail_chart("The tail, with the penalty for a failure", trace).line("latency", tail_curve(trace)), trace, explanation))
    };
    document(run_id, body)
}

pub(crate) fn tail_chart(title: impl Into<String>, trace: &Trace) -> Chart {
    let chart = Chart::new(title, ("percentile", Scale::Percentile), ("ms", Scale::Log))
        .level("budget", trace.scenario.budget.ms());
    let penalty = trace.scenario.penalty;
    if trace.counted().any(|request| request.latency == penalty) {
        chart.level("penalty", penalty.ms())
    } else {
        chart
    }
}

/// The charts, the downstreams and the slowest requests. `first` leads the charts.
pub(crate) fn details(
    first: impl maud::Render,
    trace: &Trace,
    explanation: &Explanation,
) -> Markup {
    let Explanation { tail, fan_out, .. } = explanation;
    let downstreams = &explanation.downstreams;
    let [median, worst] = latency_over_time(trace);
    let over_time =
        |title, unit, scale| Chart::new(title, ("seconds", Scale::Linear), (unit, scale));
    let mut queued: Vec<&DownstreamUse> = downstreams.iter().collect();
    queued.sort_by(|a, b| b.mean_queue_wait_ms.total_cmp(&a.mean_queue_wait_ms));
    let depth = |chart: Chart, used: &&DownstreamUse| {
        chart.line(&used.id, QueueDepth::of(trace, &used.id).points())
    };
    let rationed = || downstreams.iter().filter(|used| !used.tokens.is_empty());
    let tokens =
        |chart: Chart, used: &DownstreamUse| chart.line(&used.id, tokens_over_time(trace, used));
    let shares = |title, all: &[Share]| {
        let largest = all.iter().take(MOST_BARS);
        bars(title, largest.map(|part| (&*part.name, part.share)))
    };
    html! {
        @if explanation.truncated { p.warning { "Later requests are left out, to bound memory." } }
        .grid {
            (first)
            (over_time("Real latency over time", "ms", Scale::Log).line("median", median).line("worst", worst).level("budget", trace.scenario.budget.ms()))
            (queued.iter().take(MOST_QUEUES).fold(over_time("Queue depth over time", "calls waiting", Scale::Linear), depth))
            @if rationed().next().is_some() { (rationed().take(MOST_QUEUES).fold(over_time("Quota over time", "fewest tokens", Scale::Linear), tokens)) }
        }
        .grid.small {
            (shares("Outcomes", &explanation.outcomes))
            (shares("The tail, by class", &tail.by_class))
            (shares("The tail, by what it waited for last", &tail.by_downstream))
            (bars("The tail's time", [("queueing", tail.queueing), ("service", tail.service), ("own delay", tail.own_delay)].into_iter().chain((tail.own_time > 0.0).then_some(("own time", tail.own_time)))))
        }
        p.note {
            "The tail is the worst " (tail.requests) " of " (explanation.requests) " requests. For " (percent(tail.slowest_branch))
            " of its time, only the slowest branch was left. It calls " (number(fan_out.mean_in_tail)) " downstreams a request, against " (number(fan_out.mean)) " overall."
        }
        h3 { "Downstreams" }
        (table(&DownstreamUse::HEADER, downstreams.iter().map(DownstreamUse::cells), 1))
        p.note { (DownstreamUse::LEGEND) @for remark in downstreams.iter().filter_map(DownstreamUse::remarks) { br; (remark) } }
        h3 { "The slowest requests" }
        .legend { span { i.waiting {} "queued" } span { i.ok {} "served" } span { i.failed {} "failed" } span { i.canceled {} "canceled" } span { i.deadline {} "deadline" } span { i.answer {} "answer" } }
        @for (rank, request) in trace.tail().into_iter().take(WATERFALLS).enumerate() { (waterfall(trace, request, rank < 3)) }
    }
}

/// Such as `store/2 #1 tied`, after the number of its stage if there are any.
pub(crate) fn label(trace: &Trace, attempt: &Attempt) -> String {
    let downstream = trace.spec(attempt);
    let mut place = downstream.id.clone();
    if trace.scenario.has_stages() {
        place = format!("{}. {place}", attempt.stage + 1);
    }
    if downstream.replicas > 1 {
        place = format!("{place}/{}", attempt.replica);
    }
    let kind = match attempt.kind {
        CallKind::Tied => " tied",
        CallKind::Move => " move",
        CallKind::Copy => " copy",
        _ => "",
    };
    format!("{place} #{}{kind}", attempt.number)
}

fn waterfall(trace: &Trace, request: &Traced, open: bool) -> Markup {
    let ends = request.attempts.iter().map(|attempt| attempt.ended);
    let mut last = ends.fold(request.end(), Nanos::max);
    // A deadline far beyond the request would squeeze its bars.
    let budget = request.deadline - request.due;
    let shows_deadline = budget.0 / 4 <= (last - request.due).0;
    if shows_deadline {
        last = last.max(request.deadline + Nanos(budget.0 / 50));
    }
    let length_ms = (last - request.due).ms().max(1e-6);
    let power = 10_f64.powf((length_ms / 3.0).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|times| times * power)
        .into_iter()
        .find(|step| 4.0 * step >= length_ms)
        .unwrap_or(length_ms);
    let ticks = (0..)
        .map(|count| f64::from(count) * step)
        .take_while(|&ms| ms < 0.85 * length_ms);
    let part = |time: Nanos| format!("{:.2}%", 100.0 * time.ms() / length_ms);
    let span = |from: Nanos, until: Nanos| {
        let left = part(from - request.due);
        format!("left:{left};width:{}", part(until - from))
    };
    let marks = html! {
        @if shows_deadline { b.deadline style={ "left:" (part(request.deadline - request.due)) } {} }
        @if let Some(answered) = request.answered { b.answer style={ "left:" (part(answered - request.due)) } {} }
    };
    html! {
        details open[open && request.attempts.len() <= 24] {
            summary {
                "Request " (request.id) " (" (trace.scenario.classes[request.class].name) "): " (request.outcome) @if request.partial { ", partial," }
                " after " (number(request.elapsed().ms())) " ms, with " (request.attempts.len()) " attempt(s). The deadline is at " (number(budget.ms())) " ms" @if !shows_deadline { ", beyond the right edge" } "."
            }
            .waterfall { @for attempt in &request.attempts {
                span title=(label(trace, attempt)) { (label(trace, attempt)) }
                .track {
                    i.waiting style=(span(attempt.arrived, attempt.started)) {}
                    i class={ "served " (attempt.outcome) } style=(span(attempt.started, attempt.ended)) {}
                    (marks)
                }
                span { (number((attempt.ended - attempt.arrived).ms())) " ms " (attempt.outcome) }
            }
                span {}
                .axis { @for ms in ticks { span style={ "left:" (part(Nanos::from_ms(ms))) } { (number(ms)) } } }
                span.note { "ms after it was due" } }
        }
    }
}
