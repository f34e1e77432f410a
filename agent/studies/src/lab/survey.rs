//! All that the lab's page draws. The chosen setting always has the full run that `lab compare` gives it. The curves
//! and the map come first from runs short enough to follow a slider, and can then be refined.

use tailbench_ladder::judge::stats::tidy;
use tailbench_model::Cancellation;

use super::delays::service_quantile;
use super::{
    Advice, Adviser, Config, Effect, IfSafe, Passed, Row, if_safe, plain_and_hedged, simulate_each,
};

const CURVE_DELAYS: usize = 9;
const MAP_DELAYS: usize = 6;
const LOADS: [f64; 6] = [0.3, 0.5, 0.7, 0.8, 0.9, 0.95];

/// How long the runs of the curves and the map are.
struct Effort {
    /// First calls in each run...
    calls: f64,
    /// ...unless that would be fewer requests than this.
    least_requests: f64,
}

const QUICK: Effort = Effort {
    calls: 5000.0,
    least_requests: 1000.0,
};
const REFINED: Effort = Effort {
    calls: 300_000.0,
    least_requests: 3000.0,
};

/// A quick survey leaves out its curves and its map if each run would have more first calls than this.
const MOST_QUICK_CALLS: f64 = 20_000.0;

/// A hedge at one delay, beside no hedge, other delays and other loads.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The busiest downstream's utilisation with no hedge.
    pub load: f64,
    /// How many requests each point of a curve or the map has.
    pub requests: u32,
    /// How many `plain`, `chosen` and `otherwise` have.
    pub full_requests: u32,
    /// Whether the runs are as long as they get.
    pub is_refined: bool,
    /// With no hedge.
    pub plain: Row,
    /// At the config's own delay.
    pub chosen: Row,
    /// What `chosen` could cancel.
    pub cancellation: Cancellation,
    /// As `chosen`, but canceling nothing; or if that cancels nothing, canceling every loser.
    pub otherwise: Row,
    /// By delay, the chosen one included. Only `curve_plain` compares with these, since it is as long a run as they are.
    pub curve: Vec<Row>,
    /// With no hedge.
    pub curve_plain: Row,
    /// Whether the curve leaves out delays that seem to help, because its runs are too short to see a backlog feed itself.
    pub withholds_gains: bool,
    /// The map's columns, the chosen delay included.
    pub delays: Vec<f64>,
    /// For each load, `load` included, and each of those delays: the cost over that with no hedge.
    pub map: Vec<(f64, Vec<f64>)>,
    /// Once it is refined.
    pub counsel: Option<Counsel>,
}

/// What `lab compare` would advise, and how the user's own delay stands to that.
#[derive(Clone, Debug)]
pub struct Counsel {
    pub advice: Advice,
    /// Why the user's own delay is not advised, if it costs less.
    pub why_not_own: Option<String>,
    /// The delays that would have been better, had they survived the other worlds.
    pub passed_over: Vec<Passed>,
    /// What marking a downstream as safe would gain.
    pub if_safe: Vec<IfSafe>,
}

/// `values` in order, with `own` in place of any that is within the ratio `near` of it.
fn with_own(mut values: Vec<f64>, own: Option<f64>, near: f64) -> Vec<f64> {
    values.retain(|&value| own.is_none_or(|own| value.max(own) > near * value.min(own)));
    values.extend(own);
    values.sort_by(f64::total_cmp);
    values.dedup();
    values
}

impl Survey {
    /// A quick survey of `config`.
    pub fn of(config: &Config) -> Result<Self, String> {
        let mut survey = Self::headline(config)?;
        if QUICK.least_requests * config.mean_width() <= MOST_QUICK_CALLS {
            survey.explore(config, &QUICK)?;
        }
        Ok(survey)
    }

    /// A survey of `config` with runs long enough to meet a slow overload, and with advice. `described` is the same
    /// before any retry correlation was chosen for it, and the other worlds start from that.
    pub fn refined(
        config: &Config,
        described: &Config,
        max_extra_load: f64,
    ) -> Result<Self, String> {
        let mut survey = Self::headline(config)?;
        survey.is_refined = true;
        survey.explore(config, &REFINED)?;
        let downstreams = config.scenario.downstreams.iter();
        let correlation = downstreams
            .map(|one| one.retry_correlation)
            .fold(0.0, f64::max);
        let mut adviser = Adviser::new(described, max_extra_load);
        let advice = adviser.advise(described, &[], correlation)?;
        survey.counsel = Some(Counsel {
            why_not_own: adviser.why_not(&survey.chosen, &advice)?,
            advice,
            passed_over: adviser.passed_over,
            if_safe: if_safe(described, max_extra_load)?,
        });
        Ok(survey)
    }

    fn headline(config: &Config) -> Result<Self, String> {
        let cancellation = config.cancels();
        let other = if cancellation == Cancellation::None {
            Cancellation::Running
        } else {
            Cancellation::None
        };
        let mut configs = [config.hedged(None), config.clone(), config.clone()];
        configs[2].cancellation = Some(other);
        let rows = simulate_each(configs.len(), |index| configs[index].clone())?;
        let [plain, chosen, otherwise] = rows.try_into().expect("there is a row for each config");
        Ok(Self {
            load: config.scenario.utilisation(),
            requests: config.simulated()?,
            full_requests: config.simulated()?,
            is_refined: false,
            curve: Vec::new(),
            curve_plain: plain.clone(),
            withholds_gains: false,
            plain,
            chosen,
            cancellation,
            otherwise,
            delays: Vec::new(),
            map: Vec::new(),
            counsel: None,
        })
    }

    fn explore(&mut self, config: &Config, effort: &Effort) -> Result<(), String> {
        let requests = (effort.calls / config.mean_width()).max(effort.least_requests) as u32;
        let short = Config {
            requests: requests.min(config.requests),
            ..config.clone()
        };
        self.requests = short.simulated()?;

        let median = service_quantile(&config.scenario, 0.5);
        let low = median / 2.0;
        let high = service_quantile(&config.scenario, 0.995)
            .max(4.0 * median)
            .min(3e6);
        let spread = |count: usize| {
            let at = |step| tidy(low * (high / low).powf(step as f64 / (count - 1) as f64));
            with_own((0..count).map(at).collect(), config.hedge_ms, 1.15)
        };

        self.curve = plain_and_hedged(&short, &spread(CURVE_DELAYS))?;
        self.curve_plain = self.curve.remove(0);
        if self.requests < self.full_requests && !self.is_refined && self.can_tip(self.load) {
            let all = self.curve.len();
            self.curve.retain(|row| row.ratio(&self.curve_plain) >= 1.0);
            self.withholds_gains = self.curve.len() < all;
        }

        self.delays = spread(MAP_DELAYS);
        for load in with_own(LOADS.into(), Some(self.load), 1.03) {
            let loaded = if load == self.load {
                Some(short.clone())
            } else {
                short.at_load(load)
            };
            let Some(loaded) = loaded else {
                continue;
            };
            let rows = plain_and_hedged(&loaded, &self.delays)?;
            let ratio = |row: &Row| match row.hedge_ms {
                Some(delay) if self.is_chosen(load, delay) => self.chosen.ratio(&self.plain),
                _ => row.ratio(&rows[0]),
            };
            let ratios = rows[1..].iter().map(ratio).collect();
            self.map.push((load, ratios));
        }
        Ok(())
    }

    /// Whether this cell of the map is the config's own.
    pub fn is_chosen(&self, load: f64, delay: f64) -> bool {
        load == self.load && Some(delay) == self.chosen.hedge_ms
    }

    /// Whether a backlog could feed itself at this load: once calls wait longer than the delay, every one is hedged.
    pub fn can_tip(&self, load: f64) -> bool {
        self.cancellation == Cancellation::None && 2.0 * load > 0.95
    }

    /// Whether a full run could put this cell of the map on another side.
    pub fn is_unsure(&self, load: f64, delay: f64, ratio: f64) -> bool {
        let is_short = self.requests < self.full_requests && !self.is_chosen(load, delay);
        is_short
            && ((0.6..1.6).contains(&ratio) || (load > 0.45 && Effect::of(ratio) != Effect::Harms))
    }
}
