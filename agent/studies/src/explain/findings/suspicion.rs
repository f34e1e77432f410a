//! What a test saw, and whether that is enough to name, in one system or over a family's draws.

use tailbench_model::Seed;

use super::{Fault, Finding};
use crate::explain::share;

/// Fewer cases than this could be chance.
const LEAST_CASES: usize = 3;

/// A fault that a family has only in some draws is named if it is in one of this many.
const ONE_DRAW_IN: usize = 5;

/// Stands in a message for the share that shows the fault. No name can hold it.
const PERCENT: &str = "\0";

/// The cases that were looked at, and those that showed the fault.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cases {
    pub count: usize,
    pub of: usize,
    pub example: Option<u64>,
}

impl FromIterator<(u64, bool)> for Cases {
    fn from_iter<T: IntoIterator<Item = (u64, bool)>>(cases: T) -> Self {
        let mut all = Self::default();
        for (request, shows) in cases {
            all.count += usize::from(shows);
            all.of += 1;
            all.example = all.example.or(shows.then_some(request));
        }
        all
    }
}

impl Cases {
    /// To be named if at least the share `least` show it. `message` is given that share as a percentage.
    pub fn suspect(
        self,
        code: Fault,
        least: f64,
        message: impl FnOnce(&str) -> String,
    ) -> Option<Suspicion> {
        Some(Suspicion {
            code,
            cases: self,
            least,
            message: message(PERCENT),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Suspicion {
    code: Fault,
    cases: Cases,
    least: f64,
    message: String,
}

impl Suspicion {
    /// `None` if too few cases show it.
    pub fn finding(&self) -> Option<Finding> {
        let Cases { count, of, example } = self.cases;
        let seen = share(count as f64, of as f64);
        let percent = format!("{:.*}%", usize::from(seen < 0.1), seen * 100.0);
        (count >= LEAST_CASES && seen >= self.least).then(|| Finding {
            code: self.code,
            message: self.message.replace(PERCENT, &percent),
            count,
            of,
            example_request: example,
            draw: None,
        })
    }
}

/// One test's finding over all the cases of `draws`, in the words of the draw that has the most.
fn together(draws: &[(Seed, &Suspicion)]) -> Option<Finding> {
    let &(seed, clearest) = draws.iter().max_by_key(|(_, one)| one.cases.count)?;
    let mut all = clearest.clone();
    all.cases.count = draws.iter().map(|(_, one)| one.cases.count).sum();
    all.cases.of = draws.iter().map(|(_, one)| one.cases.of).sum();
    Some(Finding {
        draw: Some(seed),
        ..all.finding()?
    })
}

/// One test's finding, from what it saw in each draw: over them all, or else over those that have the fault.
pub fn pooled(draws: &[(Seed, Option<&Suspicion>)]) -> Option<Finding> {
    let mut tested = Vec::from_iter(draws.iter().filter_map(|&(seed, one)| Some((seed, one?))));
    if tested.len() == draws.len()
        && let Some(finding) = together(&tested)
    {
        return Some(finding);
    }
    tested.retain(|(_, one)| one.finding().is_some());
    let mut finding = together(&tested).filter(|_| tested.len() * ONE_DRAW_IN >= draws.len())?;
    let some = format!("In {} of {} draws: ", tested.len(), draws.len());
    finding.message.insert_str(0, &some);
    Some(finding)
}
