//! What to simulate, and for how long.

use tailbench_ladder::judge::stats::tidy;
use tailbench_model::{Cancellation, Nanos, Scenario};
use tailbench_runner::Stop;

use super::system::within;

/// The most requests that a simulation keeps at once, so that none is forgotten while it is still served.
const MOST_REQUESTS: f64 = 120_000.0;
const MOST_FIRST_CALLS: f64 = 2e6;
const MOST_SEEDS: f64 = 200.0;
const SHORTEST_S: f64 = 0.001;
const WARM_UP_SHARE: f64 = 0.05;

/// One simulation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Its seed alone decides the workload, so changing the delay redraws nothing. Its budget is the timeout.
    pub scenario: Scenario,
    /// A call that is still out this long after it was made is sent once more. `None` for no hedge.
    pub hedge_ms: Option<f64>,
    /// Which losers are canceled at every downstream. By default a loser keeps its worker. With `None`, the
    /// scenario's own `cancellation` holds.
    pub cancellation: Option<Cancellation>,
    /// About how many requests to simulate, in place of the scenario's duration. The first 5% warm it up.
    /// A scenario with an episode that happens only once keeps its own duration, and gets more seeds.
    pub requests: u32,
    /// Ends a simulation early, with an error.
    pub stop: Stop,
    /// A delay for each downstream, in place of `hedge_ms`. Empty if that holds for all.
    pub(super) own_delays_ms: Vec<f64>,
}

impl Config {
    /// With no hedge, and 100,000 requests.
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            hedge_ms: None,
            cancellation: Some(Cancellation::None),
            requests: 100_000,
            stop: Stop::default(),
            own_delays_ms: Vec::new(),
        }
    }

    /// Which losers are canceled at every downstream. `None` if the scenario's own `cancellation` holds.
    pub fn forced_cancellation(&self) -> Option<Cancellation> {
        self.cancellation
    }

    /// Sets the [`forced_cancellation`](Self::forced_cancellation).
    pub fn force_cancellation(&mut self, forced: Option<Cancellation>) {
        self.cancellation = forced;
    }

    /// Takes a downstream whose id names a write for one that is not safe to call twice, as `tune --policy` does.
    pub fn withhold_writes(&mut self) {
        for downstream in &mut self.scenario.downstreams {
            downstream.idempotent = crate::production::is_safe(downstream);
        }
    }

    /// With this chance at every downstream that a hedge takes as long as the first call.
    pub fn correlated(&self, chance: f64) -> Result<Self, String> {
        within("the retry correlation", chance, 0.0, 1.0)?;
        let mut changed = self.clone();
        for downstream in &mut changed.scenario.downstreams {
            downstream.retry_correlation = chance;
        }
        Ok(changed)
    }

    pub(super) fn hedged(&self, hedge_ms: Option<f64>) -> Self {
        Self {
            hedge_ms,
            ..self.clone()
        }
    }

    /// At the rate that would keep the busiest downstream this busy with no hedge. `None` if its calls are so short
    /// that no run could hold that rate.
    pub(super) fn at_load(&self, utilisation: f64) -> Option<Self> {
        let mut changed = self.clone();
        let factor = utilisation / self.scenario.utilisation();
        changed.scenario.rate_rps *= factor;
        for downstream in &mut changed.scenario.downstreams {
            downstream.background_rps *= factor;
        }
        changed.replays().is_ok().then_some(changed)
    }

    /// When each downstream's calls are hedged.
    pub(super) fn delays(&self) -> Vec<Option<Nanos>> {
        let delay = |index| self.own_delays_ms.get(index).copied().or(self.hedge_ms);
        (0..self.scenario.downstreams.len())
            .map(|index| delay(index).map(Nanos::from_ms))
            .collect()
    }

    pub(super) fn mean_width(&self) -> f64 {
        self.scenario
            .classes
            .iter()
            .map(|class| class.weight * class.slots.len() as f64)
            .sum()
    }

    /// How many requests one run can hold. A wide scenario gets fewer, and the calls of other tenants count too.
    fn most_requests(&self) -> f64 {
        let downstreams = self.scenario.downstreams.iter();
        let background_rps: f64 = downstreams.map(|one| one.background_rps).sum();
        let calls_per_request = self.mean_width() + background_rps / self.scenario.rate_rps;
        MOST_REQUESTS.min(MOST_FIRST_CALLS / calls_per_request)
    }

    /// How many requests it simulates.
    fn length(&self) -> f64 {
        f64::from(self.requests).min(self.most_requests()).floor()
    }

    /// The most that any downstream lets a program cancel.
    pub fn cancels(&self) -> Cancellation {
        let own = self.scenario.downstreams.iter().map(|one| one.cancellation);
        let most = own.max_by_key(|&which| which as u8);
        self.cancellation.or(most).unwrap_or(Cancellation::None)
    }

    /// The system as a file, with enough requests for a tune.
    pub fn to_file(&self) -> Result<String, String> {
        let (scenario, _) = Self {
            requests: 20_000,
            ..self.clone()
        }
        .replays()?;
        Ok(tailbench_formats::scenario::from_json(&scenario.to_json())
            .map_err(|invalid| invalid.message)?
            .text)
    }

    /// Whether some episode happens only once. In a longer run it would count for less, or fall in the warm-up.
    fn keeps_its_window(&self) -> bool {
        let episodes = self
            .scenario
            .downstreams
            .iter()
            .flat_map(|one| &one.episodes);
        let surges = self.scenario.surges.iter().map(|surge| surge.when);
        episodes
            .map(|own| own.when)
            .chain(surges)
            .any(|when| when.every_s.is_none())
    }

    /// The share of such a scenario that one run has room for.
    fn share_that_fits(&self) -> f64 {
        (self.most_requests().floor() / self.scenario.expected_requests()).min(1.0)
    }

    /// What a reader should know, if the end of the scenario is left out.
    pub fn caveat(&self) -> Option<String> {
        let seconds = self.scenario.window.duration.secs() * self.share_that_fits();
        (self.keeps_its_window() && self.share_that_fits() < 1.0).then(|| {
            format!("only the first {seconds:.0} s of the scenario fit in a run, so later episodes are left out; `tailbench tune` replays it all")
        })
    }

    /// What to replay, and on how many seeds.
    pub(super) fn replays(&self) -> Result<(Scenario, u64), String> {
        let mut scenario = self.to_run()?;
        if !self.keeps_its_window() {
            return Ok((scenario, 1));
        }
        let duration_s = self.scenario.window.duration.secs() * self.share_that_fits();
        scenario.window = self
            .scenario
            .with_window(Some(duration_s.max(SHORTEST_S)), None)?
            .window;
        scenario.check_affordable()?;
        let seeds = self.length() / scenario.expected_requests();
        Ok((scenario, seeds.round().clamp(1.0, MOST_SEEDS) as u64))
    }

    /// About how many requests a simulation has.
    pub(super) fn simulated(&self) -> Result<u32, String> {
        let (scenario, seeds) = self.replays()?;
        Ok(tidy(scenario.expected_requests() * seeds as f64) as u32)
    }

    /// The scenario, for as long as it takes to send the requests.
    pub(super) fn to_run(&self) -> Result<Scenario, String> {
        self.hedge_ms
            .map_or(Ok(()), |ms| within("the hedge delay", ms, 0.0, 3.6e6))?;
        let surges = self
            .scenario
            .surges
            .iter()
            .map(|surge| surge.factor.max(1.0))
            .product::<f64>();
        let peak_rps = self.scenario.rate_rps * surges;
        // A run cannot be made shorter than this, and it keeps every request in memory.
        if !(..=self.most_requests()).contains(&(peak_rps * SHORTEST_S)) {
            return Err(format!(
                "{peak_rps:.0} requests a second are more than the lab can hold; lower the rate"
            ));
        }
        let duration_s = (self.length() / peak_rps).clamp(SHORTEST_S, 604_800.0);
        let mut scenario = self
            .scenario
            .with_window(Some(duration_s), Some(duration_s * WARM_UP_SHARE))?;
        scenario.check_affordable()?;
        if let Some(forced) = self.cancellation {
            for downstream in &mut scenario.downstreams {
                downstream.cancellation = forced;
            }
        }
        Ok(scenario)
    }
}
