//! Which delay to hedge at, and up to what load.

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_ladder::judge::stats::tidy;

use super::{Config, Effect, Row, candidate_delays, plain_and_hedged, simulate_each};
use crate::worlds::{Change, World};

/// Of the delays whose cost is within this factor of the best, the one with the least traffic is chosen.
const NEARLY_BEST: f64 = 1.1;

/// A user's own delay is worth a word if it costs less than this share of the one that is advised.
const NOTABLY_LESS: f64 = 0.995;

/// How many requests a delay meets in each of the other worlds.
const REQUESTS_ELSEWHERE: u32 = 40_000;

const HIGHEST_LOAD: f64 = 0.99;
const BISECTIONS: u32 = 6;

/// What the advice takes for granted.
pub const ASSUMPTIONS: [&str; 4] = [
    "Each call takes a time from the given distribution, whatever the load. Samples should be service times from a quiet period, with no queueing in them.",
    "Calls wait in order of arrival for a fixed number of workers, which nothing else uses. With samples, arrivals are Poisson.",
    "A hedge takes exactly as long as the first call with a chance of the retry correlation, and is otherwise independent of it, but for any labels and spells that the warnings name.",
    "There is one hedge at most, and its timer is exact. Only calls that are safe to make twice may be hedged: never a write, unless it is idempotent.",
];

/// What to do, if a slow call is slow again with a chance of `retry_correlation`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Advice {
    /// The chance that a slow call is slow again.
    pub retry_correlation: f64,
    /// `None` if no delay lowers the cost by a tenth, keeps within the limit and survives the other worlds.
    pub hedge_ms: Option<f64>,
    /// The 99th percentile of latency with that hedge, or with none.
    pub p99: f64,
    /// The mean of the worst 1% of latencies, in milliseconds.
    pub cvar_99: f64,
    /// That mean, with the penalty for a request that fails. The advice goes by this.
    pub cost: f64,
    /// The share of calls that it adds, at the downstream where that is highest.
    pub extra_load: f64,
    /// The rate from which that delay no longer lowers the cost by a tenth. `None` with no hedge, or if it
    /// still does at 99% utilisation.
    pub stops_helping_rps: Option<f64>,
    /// The utilisation with no hedge at that rate.
    pub stops_helping_load: Option<f64>,
    /// Whether a capacity is a guess. Those two are then not known, and are `None`.
    pub has_guessed_capacity: bool,
}

fn helps(row: &Row, plain: &Row) -> bool {
    Effect::of(row.ratio(plain)) == Effect::Helps
}

/// A delay that would have been advised, but for a world in which the scenario is wrong.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Passed {
    /// The delay.
    pub hedge_ms: f64,
    /// What it does, and in which world.
    pub why: String,
}

/// Chooses among delays: one that helps, keeps within a limit, and harms in none of the other [`World`]s.
pub struct Adviser {
    max_extra_load: f64,
    /// Each with its system, and once it is needed, that system's row with no hedge.
    worlds: Vec<(World, Config, Option<Row>)>,
    survivors: Vec<f64>,
    /// The delays that did not survive, in the order in which they were tried.
    pub passed_over: Vec<Passed>,
}

impl Adviser {
    /// For the system of `config`.
    pub fn new(config: &Config, max_extra_load: f64) -> Self {
        let with_system = |world: World| {
            let system = Config {
                scenario: world.scenario.clone(),
                requests: config.requests.min(REQUESTS_ELSEWHERE),
                ..config.hedged(None)
            };
            (world, system, None)
        };
        let mut worlds = World::all(&config.scenario);
        worlds.retain(|world| world.change != Change::None);
        // Most delays that fail do so there.
        worlds.sort_by_key(|world| world.change != Change::Slowdown);
        Self {
            max_extra_load,
            worlds: worlds.into_iter().map(with_system).collect(),
            survivors: Vec::new(),
            passed_over: Vec::new(),
        }
    }

    fn has_failed(&self, row: &Row) -> bool {
        let mut failed = self.passed_over.iter();
        failed.any(|passed| Some(passed.hedge_ms) == row.hedge_ms)
    }

    /// Tries `hedge_ms` in each world until one rules it out, and notes what came of it.
    fn try_elsewhere(&mut self, hedge_ms: f64) -> Result<(), String> {
        for (world, system, plain) in &mut self.worlds {
            let delays = [Some(hedge_ms), None];
            let count = if plain.is_some() { 1 } else { 2 };
            let mut rows = simulate_each(count, |index| system.hedged(delays[index]))?;
            let plain = plain.get_or_insert_with(|| rows.remove(1));
            let fault = if Effect::of(rows[0].ratio(plain)) == Effect::Harms {
                "harms"
            } else if world.holds_the_limit() && rows[0].extra_load > self.max_extra_load {
                "is over the limit"
            } else {
                continue;
            };
            let why = format!("{fault} with {}", world.words);
            self.passed_over.push(Passed { hedge_ms, why });
            return Ok(());
        }
        self.survivors.push(hedge_ms);
        Ok(())
    }

    /// The row to advise among `hedged`, if any.
    fn choose<'a>(&mut self, plain: &Row, hedged: &'a [Row]) -> Result<Option<&'a Row>, String> {
        loop {
            let fit = hedged.iter().filter(|row| {
                helps(row, plain) && row.extra_load <= self.max_extra_load && !self.has_failed(row)
            });
            let least = fit
                .clone()
                .map(|row| row.cost)
                .fold(f64::INFINITY, f64::min);
            let best = fit
                .filter(|row| row.cost <= NEARLY_BEST * least)
                .min_by(|a, b| a.traffic.total_cmp(&b.traffic));
            match best.and_then(|row| row.hedge_ms) {
                Some(delay) if !self.survivors.contains(&delay) => self.try_elsewhere(delay)?,
                _ => return Ok(best),
            }
        }
    }

    /// Why `own` is not what `advice` gives, if it costs less than that.
    pub fn why_not(&mut self, own: &Row, advice: &Advice) -> Result<Option<String>, String> {
        let Some(delay) = own
            .hedge_ms
            .filter(|_| own.cost < NOTABLY_LESS * advice.cost)
        else {
            return Ok(None);
        };
        if own.extra_load > self.max_extra_load {
            return Ok(Some("it is over your limit".into()));
        }
        if !self.survivors.contains(&delay) && !self.has_failed(own) {
            self.try_elsewhere(delay)?;
        }
        // This says why, so it is taken from the list.
        let failed = self
            .passed_over
            .iter()
            .position(|passed| passed.hedge_ms == delay);
        Ok(Some(match failed {
            Some(position) => format!("it {}", self.passed_over.remove(position).why),
            None if advice.hedge_ms.is_none() && own.cost * NEARLY_BEST >= advice.cost => {
                "a gain of under a tenth is not worth a hedge".into()
            }
            None if own.cost * NEARLY_BEST >= advice.cost && own.extra_load > advice.extra_load => {
                "among delays within a tenth of the best cost, the one with least load is advised"
                    .into()
            }
            None => {
                "it was not among the delays that were tried. It passes the same checks, so keep it"
                    .into()
            }
        }))
    }

    /// The best of `delays`, or if there are none of the [`candidate_delays`], with every downstream's `retry_correlation`
    /// set as given. The page and the command both advise by this.
    pub fn advise(
        &mut self,
        config: &Config,
        delays: &[f64],
        retry_correlation: f64,
    ) -> Result<Advice, String> {
        let config = config.correlated(retry_correlation)?;
        let usual = candidate_delays(&config);
        let delays = if delays.is_empty() { &usual } else { delays };
        let rows = plain_and_hedged(&config, delays)?;
        let best = self.choose(&rows[0], &rows[1..])?.unwrap_or(&rows[0]);
        let has_guessed_capacity = config.scenario.has_guessed_capacity();
        let limit = match best.hedge_ms.filter(|_| !has_guessed_capacity) {
            Some(delay) => stops_helping(&config, delay)?,
            None => None,
        };
        let now = config.scenario.utilisation();
        Ok(Advice {
            retry_correlation,
            hedge_ms: best.hedge_ms,
            p99: best.p99,
            cvar_99: best.cvar_99,
            cost: best.cost,
            extra_load: best.extra_load,
            stops_helping_rps: limit.map(|load| tidy(config.scenario.rate_rps * load / now)),
            stops_helping_load: limit.map(tidy),
            has_guessed_capacity,
        })
    }
}

/// The utilisation from which a hedge at `delay` no longer helps, if there is one.
fn stops_helping(config: &Config, delay: f64) -> Result<Option<f64>, String> {
    let helps_at = |load| {
        let Some(loaded) = config.at_load(load) else {
            return Ok(true);
        };
        let rows = plain_and_hedged(&loaded, &[delay])?;
        Ok::<_, String>(helps(&rows[1], &rows[0]))
    };
    let mut low = config.scenario.utilisation();
    let mut high = HIGHEST_LOAD;
    if low >= high || helps_at(high)? {
        return Ok(None);
    }
    for _ in 0..BISECTIONS {
        let middle = f64::midpoint(low, high);
        if helps_at(middle)? {
            low = middle;
        } else {
            high = middle;
        }
    }
    Ok(Some(high))
}
