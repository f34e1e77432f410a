//! A drawn system with many instances of the program, and the scenario file that it makes.

use super::dice::{Dice, tidy};
use super::service::{PENALTY, Service};
use crate::scenario::file::{ClassTable, Head, Load, ScenarioFile, Slo};
use crate::scenario::{
    ArrivalProcess, Callers, ClassFields, Contention, Distribution, Fleet, LoadFields, Surge,
};
use crate::time::Nanos;

/// Calls one after another, each a position among a system's parts.
pub type Steps = Vec<usize>;

/// With a timeout of this many budgets, a downstream finishes work that nobody waits for any longer.
const PATIENT: f64 = 1.5;

/// One downstream.
pub struct Part {
    pub service: Service,
    pub contention: Option<Contention>,
    pub honours_deadlines: bool,
    /// In budgets.
    pub timeout: f64,
    /// If it is a tier: what it calls, all of which comes before it among the parts.
    pub steps: Steps,
}

impl Part {
    /// With `places` at each of `replicas`, which calls at `rate_rps` keep `busy`.
    pub fn store(
        dice: &mut Dice,
        replicas: usize,
        places: usize,
        rate_rps: f64,
        busy: f64,
    ) -> Self {
        let mean_ms = busy * (replicas * places) as f64 * 1e3 / rate_rps;
        let sigma = dice.between(0.25, 0.6);
        let median_ms = tidy(mean_ms / libm::exp(sigma * sigma / 2.0));
        let distribution = Distribution::Lognormal { median_ms, sigma };
        let service = Service {
            replicas,
            capacity: Some(places as f64),
            ..Service::new(dice, mean_ms, distribution)
        };
        Self {
            service,
            contention: None,
            honours_deadlines: dice.chance(0.3),
            timeout: PATIENT,
            steps: Steps::new(),
        }
    }

    /// With places to spare, and work of its own that takes about `typical_ms`.
    pub fn tier(dice: &mut Dice, typical_ms: f64, steps: Steps) -> Self {
        let service = Service {
            replicas: dice.whole(2, 4),
            capacity: Some(10_000.0),
            ..Service::calm(dice, typical_ms)
        };
        Self {
            service,
            contention: None,
            honours_deadlines: false,
            timeout: PATIENT,
            steps,
        }
    }
}

/// Classes of request, all that they call, and those who send them.
#[derive(Default)]
pub struct FleetSystem {
    pub rate_rps: f64,
    pub size: usize,
    pub budget_ms: f64,
    pub surges: Vec<Surge>,
    pub callers: Option<Callers>,
    pub parts: Vec<Part>,
    /// Each with its share of the requests.
    pub classes: Vec<(f64, Steps)>,
}

impl FleetSystem {
    /// How long `steps` take on average if no call waits.
    pub fn unloaded_ms(&self, steps: &[usize]) -> f64 {
        let one = |&step: &usize| {
            let part = &self.parts[step];
            part.service.typical_ms + self.unloaded_ms(&part.steps)
        };
        steps.iter().map(one).sum()
    }

    /// With `head` for its `[scenario]`.
    pub fn file(self, head: Head, dice: &mut Dice) -> ScenarioFile {
        let budget_ms = tidy(self.budget_ms);
        let ids = (0..self.parts.len()).map(|position| format!("{}{position}", dice.letters()));
        let ids = Vec::from_iter(ids);
        let stages = |steps: &Steps| steps.iter().map(|&step| vec![ids[step].clone()]).collect();

        let mut tables = Vec::new();
        for (part, id) in self.parts.iter().zip(&ids) {
            let mut table = part
                .service
                .table(id.clone(), self.rate_rps, budget_ms, dice);
            table.fields.contention = part.contention;
            table.fields.honours_deadlines = part.honours_deadlines;
            table.fields.timeout = Nanos::from_ms(tidy(part.timeout * budget_ms));
            table.stages = (!part.steps.is_empty()).then(|| stages(&part.steps));
            tables.push(table);
        }
        let class = |(weight, steps): &(f64, Steps)| ClassTable {
            fields: ClassFields {
                name: dice.letters(),
                weight: *weight,
                ..Default::default()
            },
            stages: Some(stages(steps)),
            ..ClassTable::default()
        };
        let mut classes = Vec::from_iter(self.classes.iter().map(class));
        dice.shuffle(&mut classes);
        let load = LoadFields {
            rate_rps: self.rate_rps,
            surges: self.surges,
            callers: self.callers,
            ..LoadFields::default()
        };
        ScenarioFile {
            fleet: Fleet {
                size: self.size as u16,
            },
            scenario: head,
            load: Load::new(ArrivalProcess::Poisson, load),
            slo: Slo {
                budget_ms,
                penalty_ms: Some(tidy(PENALTY * budget_ms)),
            },
            request_class: classes,
            downstream: tables,
        }
    }
}
