//! A drawn system, and the scenario file that it makes.

use super::dice::{Dice, tidy};
use crate::scenario::file::{ClassTable, DownstreamTable, Head, Load, ScenarioFile, Slo};
use crate::scenario::{
    ArrivalProcess, Cancellation, ClassFields, Distribution, DownstreamFields, Episodes,
    LoadFields, Mishap, Quota, Recurrence, Surge,
};
use crate::time::Nanos;

/// A failure costs only a little more than the deadline, so that a score measures the tail.
pub const PENALTY: f64 = 1.25;

/// One downstream.
pub struct Service {
    pub typical_ms: f64,
    pub distribution: Distribution,
    /// A time that almost every call stays within, episodes and queues included.
    pub reach_ms: f64,
    pub replicas: usize,
    /// Each replica's places. Without it, there are as many as it could need.
    pub capacity: Option<f64>,
    pub cancellation: Cancellation,
    pub ties: bool,
    pub retry_correlation: f64,
    pub background_rps: f64,
    pub episodes: Vec<Episodes>,
}

impl Service {
    pub fn new(dice: &mut Dice, typical_ms: f64, distribution: Distribution) -> Self {
        Self {
            typical_ms,
            reach_ms: distribution.sample([0.9997, 1.0]).ms(),
            distribution,
            replicas: 1,
            capacity: None,
            cancellation: [
                Cancellation::None,
                Cancellation::Queued,
                Cancellation::Running,
            ][dice.whole(0, 2)],
            ties: false,
            retry_correlation: 0.0,
            background_rps: 0.0,
            episodes: Vec::new(),
        }
    }

    /// With hardly any tail.
    pub fn calm(dice: &mut Dice, typical_ms: f64) -> Self {
        let median_ms = tidy(typical_ms);
        let sigma = dice.between(0.15, 0.4);
        Self::new(
            dice,
            median_ms,
            Distribution::Lognormal { median_ms, sigma },
        )
    }

    /// With a slow mode, a wide lognormal or a power law.
    pub fn heavy(dice: &mut Dice, typical_ms: f64) -> Self {
        let median_ms = tidy(typical_ms);
        let distribution = match dice.whole(0, 2) {
            0 => Distribution::Bimodal {
                fast_ms: median_ms,
                slow_ms: tidy(median_ms * dice.between(8.0, 25.0)),
                p_slow: dice.between(0.01, 0.08),
                jitter: dice.between(0.2, 0.6),
            },
            1 => Distribution::Lognormal {
                median_ms,
                sigma: dice.between(0.9, 1.3),
            },
            _ => Distribution::Pareto {
                scale_ms: tidy(0.65 * median_ms),
                alpha: dice.between(1.5, 2.2),
            },
        };
        Self::new(dice, median_ms, distribution)
    }

    pub fn suffer(&mut self, mishap: Mishap, replica: Option<usize>, when: Recurrence) {
        self.episodes.push(Episodes {
            every_replica: false,
            mishap,
            when,
            replica: replica.map(|replica| replica as u16),
        });
    }

    /// How many places each replica has in use, on average, at this rate.
    pub fn load(&self, rate_rps: f64) -> f64 {
        rate_rps * self.distribution.mean_ms(Nanos::from_ms(self.reach_ms))
            / 1e3
            / self.replicas as f64
    }

    pub fn table(
        &self,
        id: String,
        rate_rps: f64,
        budget_ms: f64,
        dice: &mut Dice,
    ) -> DownstreamTable {
        let ample = (rate_rps * self.typical_ms / 1e3 + 1.0) * dice.between(10.0, 30.0);
        let capacity = self.capacity.unwrap_or(ample.ceil());
        let tie_delay = Nanos::from_ms(tidy(0.05 * self.typical_ms));
        let fields = DownstreamFields {
            quota: Some(Quota {
                extra: dice.between(0.05, 0.3),
                burst: dice.whole(5, 20) as u16,
            }),
            replicas: self.replicas as u16,
            cancellation: self.cancellation,
            tie_delay: self.ties.then_some(tie_delay),
            retry_correlation: self.retry_correlation,
            background_rps: tidy(self.background_rps),
            episodes: self.episodes.clone(),
            ..DownstreamFields::new(capacity as u32, budget_ms)
        };
        DownstreamTable::new(id, self.distribution.clone(), fields)
    }
}

/// One class of request, and all that it calls.
#[derive(Default)]
pub struct System {
    pub rate_rps: f64,
    /// Without it, arrivals are Poisson.
    pub burstiness_cv: Option<f64>,
    pub surges: Vec<Surge>,
    pub stages: Vec<Vec<Service>>,
    /// Only a system with one stage may have one.
    pub quorum: Option<usize>,
}

impl System {
    /// With `head` for its `[scenario]`. Neither a name nor a position tells one downstream from another.
    pub fn file(mut self, head: Head, dice: &mut Dice) -> ScenarioFile {
        let slowest = |stage: &[Service], time: fn(&Service) -> f64| {
            stage.iter().map(time).fold(0.0, f64::max)
        };
        let usual: f64 = self
            .stages
            .iter()
            .map(|stage| 2.0 * slowest(stage, |one| one.typical_ms))
            .sum();
        let reach = self
            .stages
            .iter()
            .map(|stage| slowest(stage, |one| one.reach_ms))
            .fold(0.0, f64::max);
        let budget_ms = tidy((usual + reach) * dice.between(1.05, 1.5));

        let mut tables = Vec::new();
        let mut names: Vec<Vec<String>> = Vec::new();
        for stage in &mut self.stages {
            dice.shuffle(stage);
            let mut own = Vec::new();
            for service in stage {
                let id = format!("{}{}", dice.letters(), tables.len());
                tables.push(service.table(id.clone(), self.rate_rps, budget_ms, dice));
                own.push(id);
            }
            names.push(own);
        }

        let mut class = ClassTable {
            fields: ClassFields {
                name: dice.letters(),
                weight: 1.0,
                ..Default::default()
            },
            quorum: self.quorum.map(|quorum| quorum as u16),
            ..ClassTable::default()
        };
        match &names[..] {
            [only] => class.requires = only.clone(),
            _ => class.stages = Some(names),
        }
        let bursty = self.burstiness_cv.map(|cv| ArrivalProcess::Bursty { cv });
        let load = LoadFields {
            rate_rps: self.rate_rps,
            surges: self.surges,
            ..LoadFields::default()
        };
        ScenarioFile {
            fleet: Default::default(),
            scenario: head,
            load: Load::new(bursty.unwrap_or(ArrivalProcess::Poisson), load),
            slo: Slo {
                budget_ms,
                penalty_ms: Some(tidy(PENALTY * budget_ms)),
            },
            request_class: vec![class],
            downstream: tables,
        }
    }
}
