//! The scenario of an observed service, and its table of recorded requests.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_model::toml_file::suggest;

use super::arrivals::Arrivals;
use super::requests::{Callee, Observed, Request};
use super::shapes::{self, ClassFound, Shape};
use super::text::{self, quoted};
use crate::judge::stats::tidy;

/// A replay has about this many requests.
const REQUESTS: f64 = 6000.0;

/// The table has at most about this many times, since every result stores them.
const MOST_TIMES: usize = 100_000;

/// Below this, the worst 1% is under ten requests.
const ENOUGH_REQUESTS: usize = 1000;

/// A value for every downstream, or for one: `32`, or `db=32`.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    downstream: Option<String>,
    value: f64,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (downstream, value) = text
            .rsplit_once('=')
            .map_or((None, text), |(name, value)| (Some(name.into()), value));
        let value = value
            .trim()
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite() && *value > 0.0);
        Ok(Self {
            downstream,
            value: value.ok_or("write a number above 0, or DOWNSTREAM=NUMBER")?,
        })
    }
}

/// What traces do not show. Whatever is left out is guessed.
#[derive(Clone, Debug, Default)]
pub struct Assumptions {
    /// How many calls a downstream serves at once.
    pub capacity: Vec<Setting>,
    /// When a downstream gives up on a call.
    pub timeout_ms: Vec<Setting>,
    /// When a request is no longer wanted.
    pub deadline_ms: Option<f64>,
    /// The share of requests that were traced.
    pub sample_rate: Option<f64>,
    /// In place of the rate that the traces give.
    pub rate_rps: Option<f64>,
    /// The chance that a further attempt is as slow as the first.
    pub retry_correlation: Option<f64>,
    /// The downstreams that are not safe to call twice.
    pub not_idempotent: Vec<String>,
}

/// Something that was assumed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Guess {
    /// The flag that would settle it.
    pub flag: &'static str,
    /// What was assumed.
    pub assumed: String,
}

/// A scenario, as its two files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Draft {
    /// The text of the scenario.
    pub scenario: String,
    /// The text of the table that it names.
    pub rows: String,
    /// Commonest first.
    pub classes: Vec<ClassFound>,
    /// What the traces could not show.
    pub guesses: Vec<Guess>,
    /// What a reader should know.
    pub warnings: Vec<String>,
    /// The latencies of the requests that it stands for, in milliseconds, sorted.
    pub observed_ms: Vec<f64>,
    /// The share of the traced requests that failed, and are not among those.
    pub failure_rate: f64,
}

/// What the traces show of one callee.
#[derive(Default)]
struct Called {
    id: String,
    calls: usize,
    /// Those whose request failed too.
    failures: usize,
    busy_s: f64,
}

struct Writer<'a> {
    observed: &'a Observed,
    assumptions: &'a Assumptions,
    called: BTreeMap<Callee, Called>,
    draft: Draft,
}

impl Draft {
    /// The scenario that its two texts make.
    pub fn parse(&self) -> Result<tailbench_model::Scenario, tailbench_model::Invalid> {
        tailbench_model::Scenario::parse_with(self.scenario.as_bytes(), &|_| {
            Ok(self.rows.clone().into())
        })
    }

    /// `rows_file` is the name under which the table will lie beside the scenario.
    pub fn of(
        observed: &Observed,
        assumptions: &Assumptions,
        rows_file: &str,
    ) -> Result<Self, String> {
        let mut warnings = observed.warnings();
        // A request that failed may have stopped short, so it says little of the usual shape.
        let mut usable: Vec<&Request> = observed
            .requests
            .iter()
            .filter(|request| !request.failed)
            .collect();
        let failed = observed.requests.len() - usable.len();
        let all_failed = usable.is_empty();
        if all_failed {
            usable = observed.requests.iter().collect();
            warnings.push(format!("all {failed} request(s) failed, so their times are taken as they are, with no errors"));
        } else if failed > 0 {
            warnings.push(format!("{failed} request(s) failed. Their times are left out, and any call that failed in them counts towards an error rate"));
        }
        if usable.len() < ENOUGH_REQUESTS {
            warnings.push(format!("{} request(s) are too few for a tail: give {ENOUGH_REQUESTS} or more, so that the worst 1% is ten", usable.len()));
        }
        let mut observed_ms: Vec<f64> = usable
            .iter()
            .map(|request| request.duration as f64 / 1e6)
            .collect();
        observed_ms.sort_by(f64::total_cmp);
        let shapes = shapes::classes(&usable);
        let draft = Self {
            scenario: String::new(),
            rows: String::new(),
            classes: Vec::new(),
            guesses: Vec::new(),
            warnings,
            observed_ms,
            failure_rate: 1.0 - usable.len() as f64 / observed.requests.len() as f64,
        };
        let mut writer = Writer {
            observed,
            assumptions,
            called: called(observed, &shapes, !all_failed),
            draft,
        };
        writer.check_names()?;
        let (rate_rps, burstiness) = writer.load();
        let deadline_ms = writer.deadline();
        writer.classes(&shapes, rows_file);
        writer.downstreams(rate_rps * burstiness.max(1.0), deadline_ms);
        Ok(writer.draft)
    }
}

/// The callees of `shapes`. Each goes by its service's name, with its operation's if that service has several.
fn called(
    observed: &Observed,
    shapes: &[Shape<'_>],
    counts_failures: bool,
) -> BTreeMap<Callee, Called> {
    let callees: BTreeSet<Callee> = shapes
        .iter()
        .flat_map(|shape| &shape.places)
        .map(|&(callee, _)| callee)
        .collect();
    let mut taken = BTreeSet::new();
    let mut all = BTreeMap::new();
    for &callee in &callees {
        let [service, operation] = [callee.0, callee.1].map(|name| observed.names.name(name));
        let is_alone =
            !service.is_empty() && callees.iter().filter(|other| other.0 == callee.0).count() == 1;
        let id = text::name(
            &if is_alone {
                service.into()
            } else {
                format!("{service} {operation}")
            },
            &mut taken,
        );
        all.insert(
            callee,
            Called {
                id,
                ..Called::default()
            },
        );
    }
    for request in &observed.requests {
        for call in &request.calls {
            if let Some(called) = all.get_mut(&call.callee) {
                called.calls += 1;
                called.failures += usize::from(counts_failures && request.failed && call.failed);
                called.busy_s += call.duration as f64 / 1e9;
            }
        }
    }
    all
}

impl Writer<'_> {
    fn line(&mut self, text: impl AsRef<str>) {
        self.draft.scenario += text.as_ref();
        self.draft.scenario.push('\n');
    }

    /// Notes a guess, and returns the comment that marks it.
    fn guess(&mut self, flag: &'static str, assumed: &str) -> String {
        if self.draft.guesses.iter().all(|guess| guess.flag != flag) {
            self.draft.guesses.push(Guess {
                flag,
                assumed: assumed.into(),
            });
        }
        format!("  # A guess ({flag}): {assumed}")
    }

    fn check_names(&self) -> Result<(), String> {
        let ids: Vec<&str> = self.called.values().map(|called| &*called.id).collect();
        let settings = self
            .assumptions
            .capacity
            .iter()
            .chain(&self.assumptions.timeout_ms);
        let mut named = settings
            .filter_map(|setting| setting.downstream.as_ref())
            .chain(&self.assumptions.not_idempotent);
        match named.find(|name| !ids.contains(&name.as_str())) {
            Some(name) => Err(format!(
                "there is no downstream `{name}`; {}",
                suggest(name, &ids)
            )),
            None => Ok(()),
        }
    }

    /// Writes the head and the load, and returns the rate and the burstiness.
    fn load(&mut self) -> (f64, f64) {
        let arrivals = Arrivals::of(&self.observed.requests);
        let given = self.assumptions;
        let (rate_rps, remark) = match (given.rate_rps, arrivals.rate_rps, given.sample_rate) {
            (Some(rate), ..) => (rate, String::new()),
            (None, Some(traced), Some(share)) => (
                tidy(traced / share),
                format!("  # {} a second were traced", tidy(traced)),
            ),
            (None, Some(traced), None) => (
                tidy(traced),
                self.guess("--sample-rate", "every request was traced"),
            ),
            (None, None, _) => (
                10.0,
                self.guess(
                    "--rps",
                    "10 requests a second, since one instant gives no rate",
                ),
            ),
        };
        // Fewer would leave a week's replay with hardly a request.
        let rate_rps = rate_rps.clamp(0.001, 1e6);
        let share = given
            .sample_rate
            .or(arrivals.rate_rps.map(|traced| (traced / rate_rps).min(1.0)));
        let burstiness = arrivals.burstiness(share.unwrap_or(1.0));
        if arrivals.pauses > 0 {
            self.draft.warnings.push(format!("{} long pause(s) between requests are taken for gaps in the capture, and left out of the rate", arrivals.pauses));
        }
        let duration_s = tidy(REQUESTS / rate_rps).min(600_000.0);
        let id = text::name(&self.observed.service, &mut BTreeSet::new());
        self.line(format!(
            "# From {} traced request(s), by `tailbench import`. Check each guess.\n",
            self.observed.requests.len()
        ));
        self.line(format!(
            "[scenario]\nid = {}\nseed = 1\nduration_s = {duration_s:?}\nwarmup_s = {:?}\n\n[load]",
            quoted(&id),
            tidy(duration_s / 20.0)
        ));
        self.line(match burstiness {
            ..0.3 => "arrival = \"constant\"".into(),
            1.2.. => format!(
                "arrival = \"bursty\"\nburstiness_cv = {:?}",
                tidy(burstiness)
            ),
            _ => "arrival = \"poisson\"".into(),
        });
        self.line(format!("rate_rps = {rate_rps:?}{remark}"));
        (rate_rps, burstiness)
    }

    fn deadline(&mut self) -> f64 {
        let slowest = self.draft.observed_ms.last().copied().unwrap_or(0.0);
        let (ms, remark) = match self.assumptions.deadline_ms {
            Some(ms) => (ms, String::new()),
            None => (
                tidy(2.0 * slowest).clamp(1.0, 3.6e6),
                self.guess("--deadline-ms", "twice the slowest request"),
            ),
        };
        self.line(format!("\n[slo]\nbudget_ms = {ms:?}{remark}"));
        ms
    }

    fn classes(&mut self, shapes: &[Shape<'_>], rows_file: &str) {
        let total = self.draft.observed_ms.len();
        let width = |shape: &Shape<'_>| shape.places.len() + shape.stages.len() + 1;
        let widest = shapes.iter().map(width).max().unwrap_or(0);
        let times: usize = shapes
            .iter()
            .map(|shape| width(shape) * shape.requests.len())
            .sum();
        let kept_share = (MOST_TIMES as f64 / times as f64).min(1.0);
        self.draft.rows = (1..=widest).fold("class".into(), |header, number| {
            format!("{header},time_{number}_ms")
        }) + "\n";
        self.line("\n# Each request takes its times from one row of the table: for each stage the service's own time before it\n# and then each call's, and last the own time at the end. Further attempts draw from all of a downstream's times.");
        let mut taken = BTreeSet::from(["class".into()]);
        let mut staggered = 0.0;
        let mut weight_left = 1_000_000;
        for (index, shape) in shapes.iter().enumerate() {
            let name = text::name(self.observed.names.name(shape.operation), &mut taken);
            let mut own_ns = 0.0;
            for row in shape.requests.iter().map(|request| shape.row(request)) {
                own_ns += row.own_ns as f64;
                staggered += row.staggered_ns as f64 / 1e6;
            }
            for request in spread(&shape.requests, kept_share) {
                self.draft.rows += &name;
                let ms = shape.row(request).ms;
                ms.iter()
                    .for_each(|ms| _ = write!(self.draft.rows, ",{}", (ms * 1e4).round() / 1e4));
                self.draft.rows += &(",".repeat(widest - ms.len()) + "\n");
            }
            let id = |&(callee, _): &shapes::Place| self.called[&callee].id.clone();
            let stages: Vec<Vec<String>> = shape
                .stages
                .iter()
                .map(|stage| shape.places[stage.clone()].iter().map(id).collect())
                .collect();
            let weight = if index + 1 == shapes.len() {
                weight_left
            } else {
                shape.requests.len() * 1_000_000 / total
            };
            weight_left -= weight;
            let whole_ns: f64 = shape
                .requests
                .iter()
                .map(|request| request.duration as f64)
                .sum();
            let own_share = own_ns / whole_ns.max(1.0);
            self.line(format!("\n# {} request(s), {} of them of rarer shapes. {:.0}% of their time is the service's own.", shape.requests.len(), shape.folded, own_share * 100.0));
            self.line(format!(
                "[[request_class]]\nname = {}\nweight = {:?}",
                quoted(&name),
                weight as f64 / 1e6
            ));
            self.line(format!(
                "stages = {}\nrecorded_file = {}",
                toml::Value::from(stages.clone()),
                quoted(rows_file)
            ));
            self.draft.classes.push(ClassFound {
                name,
                requests: shape.requests.len(),
                folded: shape.folded,
                stages,
                own_share,
            });
        }
        self.warn_of_shapes(
            shapes,
            staggered / self.draft.observed_ms.iter().sum::<f64>().max(1e-9),
            kept_share,
        );
    }

    fn warn_of_shapes(&mut self, shapes: &[Shape<'_>], staggered: f64, kept_share: f64) {
        let requests = || shapes.iter().flat_map(|shape| &shape.requests);
        let folded: usize = shapes.iter().map(|shape| shape.folded).sum();
        let surplus: usize = requests().map(|request| shapes::surplus(request)).sum();
        let tolerated = requests()
            .filter(|request| !request.failed)
            .flat_map(|request| &request.calls)
            .filter(|call| call.failed)
            .count();
        let lost = shapes
            .iter()
            .find_map(Shape::lost_order)
            .map(|places| places.map(|(callee, _)| &self.called[&callee].id));
        self.draft.warnings.extend(lost.map(|[first, second]| format!("`{second}` seems to wait for `{first}`, but other calls overlap both, so they share a stage and may run at once")));
        let warnings = [
            (
                folded > 0,
                format!(
                    "{folded} request(s) of rare shapes are folded into the nearest class. Calls that it lacks count as own time"
                ),
            ),
            (
                surplus > 0,
                format!("{surplus} call(s) are more than a class may hold, and count as own time"),
            ),
            (
                tolerated > 0,
                format!(
                    "{tolerated} call(s) failed without failing their request, and count as ordinary calls"
                ),
            ),
            (
                staggered > 0.1,
                format!(
                    "calls that share a stage overlap only in part. The difference, {:.0}% of all time, counts as own time",
                    staggered * 100.0
                ),
            ),
            (
                kept_share < 1.0,
                format!(
                    "the table keeps {:.1}% of the requests, evenly from the fastest to the slowest",
                    kept_share * 100.0
                ),
            ),
        ];
        self.draft.warnings.extend(
            warnings
                .into_iter()
                .filter_map(|(applies, words)| applies.then_some(words)),
        );
    }

    fn downstreams(&mut self, peak_rps: f64, deadline_ms: f64) {
        let given = self.assumptions;
        for called in std::mem::take(&mut self.called).into_values() {
            let setting = |all: &[Setting]| {
                let with = |name: Option<&String>| {
                    all.iter()
                        .rfind(|setting| setting.downstream.as_ref() == name)
                };
                with(Some(&called.id))
                    .or(with(None))
                    .map(|setting| (setting.value, String::new()))
            };
            // Recorded times hold whatever queueing there was, so the scenario must add none of its own.
            let busy = peak_rps * called.busy_s / self.observed.requests.len() as f64;
            let widest = self
                .draft
                .classes
                .iter()
                .flat_map(|class| &class.stages)
                .map(|stage| stage.iter().filter(|id| **id == called.id).count());
            let ample = (4.0 * busy + 16.0 * widest.max().unwrap_or(1) as f64)
                .ceil()
                .min(1e9);
            let (capacity, capacity_remark) = setting(&given.capacity).unwrap_or_else(|| {
                (
                    ample,
                    self.guess("--capacity", "ample, so that nothing queues"),
                )
            });
            let (timeout_ms, timeout_remark) = setting(&given.timeout_ms)
                .unwrap_or_else(|| (deadline_ms, self.guess("--timeout-ms", "the deadline")));
            let (correlation, correlation_remark) = match given.retry_correlation {
                Some(chance) => (chance, String::new()),
                None => (
                    0.0,
                    self.guess(
                        "--retry-correlation",
                        "a slow call is no likelier to be slow again",
                    ),
                ),
            };
            self.line(format!(
                "\n[[downstream]]\nid = {}\ndistribution = {{ kind = \"recorded\" }}",
                quoted(&called.id)
            ));
            self.line(format!("capacity = {capacity}{capacity_remark}\ntimeout_ms = {timeout_ms:?}{timeout_remark}"));
            self.line(format!(
                "retry_correlation = {correlation:?}{correlation_remark}"
            ));
            let is_safe = !given.not_idempotent.contains(&called.id);
            let remark = if given.not_idempotent.is_empty() {
                self.guess("--not-idempotent", "it is safe to call twice")
            } else {
                String::new()
            };
            self.line(format!("idempotent = {is_safe}{remark}"));
            if called.failures > 0 {
                let rate = tidy(called.failures as f64 / called.calls as f64);
                self.line(format!("episode = [{{ kind = \"errors\", error_rate = {rate:?}, start_s = 0, duration_s = 604800 }}]"));
            }
        }
    }
}

/// The share `kept` of `requests`, at even steps through their latencies, so that no luck can move the tail.
fn spread<'a>(requests: &[&'a Request], kept: f64) -> Vec<&'a Request> {
    let mut sorted = requests.to_vec();
    if kept >= 1.0 {
        return sorted;
    }
    sorted.sort_by_key(|request| request.duration);
    let count = (requests.len() as f64 * kept).ceil() as usize;
    (0..count)
        .map(|step| sorted[(2 * step + 1) * sorted.len() / (2 * count)])
        .collect()
}
