//! The two programs of an eval.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One of the two programs of an eval.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// What the change is compared with.
    Baseline,
    /// The program under test.
    Candidate,
}

impl Side {
    /// In the order of their numbers.
    pub const BOTH: [Self; 2] = [Self::Baseline, Self::Candidate];

    /// The opposite one.
    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

serde_plain::derive_display_from_serialize!(Side);

/// One thing for each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pair<T> {
    /// The baseline's.
    pub baseline: T,
    /// The candidate's.
    pub candidate: T,
}

impl<T> Pair<T> {
    /// From a function of the side, baseline first.
    pub fn from_fn(mut of: impl FnMut(Side) -> T) -> Self {
        Self {
            baseline: of(Side::Baseline),
            candidate: of(Side::Candidate),
        }
    }

    /// Applies `f` to each.
    pub fn map<'a, U>(&'a self, mut f: impl FnMut(&'a T) -> U) -> Pair<U> {
        Pair::from_fn(|side| f(&self[side]))
    }
}

impl<T> Pair<Option<T>> {
    /// Both, or nothing.
    pub fn both(self) -> Option<Pair<T>> {
        Some(Pair {
            baseline: self.baseline?,
            candidate: self.candidate?,
        })
    }
}

impl Pair<f64> {
    /// Candidate minus baseline.
    pub fn difference(self) -> f64 {
        self.candidate - self.baseline
    }
}

impl<T> std::ops::Index<Side> for Pair<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Baseline => &self.baseline,
            Side::Candidate => &self.candidate,
        }
    }
}

impl<T> std::ops::IndexMut<Side> for Pair<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Baseline => &mut self.baseline,
            Side::Candidate => &mut self.candidate,
        }
    }
}
