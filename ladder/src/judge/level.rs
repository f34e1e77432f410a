//! A level's entry in a verdict. Times are milliseconds, and a negative delta is better.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::judge::{Ceiling, Figures};

/// How a candidate compares with the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Better beyond noise.
    Improved,
    /// Worse beyond noise.
    Regressed,
    /// Within noise.
    Unchanged,
    /// Evidence is missing.
    Inconclusive,
}

serde_plain::derive_display_from_serialize!(Outcome);

/// The rule that decided a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Better over the virtual seeds, and the wall clock agrees.
    LowerTail,
    /// Better in the wall replays, by using less CPU time.
    SavesRealTime,
    /// Worse over the virtual seeds.
    HigherTail,
    /// Worse in the wall replays, by using more CPU time.
    CostsRealTime,
    /// No change that counts.
    WithinNoise,
    /// Better over the virtual seeds, but the wall clock does not agree.
    NotConfirmed,
    /// A program computes too much for the virtual clock.
    TooSlow,
    /// The host disturbed the wall replays.
    Disturbed,
    /// The mean moved by over a tenth, and the seeds are too few to tell that from noise.
    TooFewSeeds,
    /// `--fail-fast` ended the eval before this level had all its replays.
    CutShort,
    /// The mean latency is worse by more than the rules allow.
    HigherMean,
    /// Better once the requests that both programs failed are left out.
    LowerTailOfRest,
    /// Worse once they are left out.
    HigherTailOfRest,
    /// The candidate computes more as it ages, later than the wall replays reach.
    SlowsWithAge,
}

impl Reason {
    /// The level's verdict.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::LowerTail | Self::SavesRealTime | Self::LowerTailOfRest => Outcome::Improved,
            Self::HigherTail | Self::CostsRealTime | Self::HigherMean | Self::HigherTailOfRest => {
                Outcome::Regressed
            }
            Self::WithinNoise => Outcome::Unchanged,
            Self::NotConfirmed
            | Self::TooSlow
            | Self::Disturbed
            | Self::TooFewSeeds
            | Self::SlowsWithAge
            | Self::CutShort => Outcome::Inconclusive,
        }
    }
}

/// The flag that would settle a level.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Settle {
    /// `--seeds`: enough to find, 9 times in 10, the change that was seen or the smallest that counts.
    Seeds(u32),
    /// `--repeat`.
    Repeat(u32),
}

/// One level of a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LevelVerdict {
    /// The level's name.
    pub level: String,
    /// How the candidate compares with the baseline.
    pub verdict: Outcome,
    /// The rule that decided it.
    pub reason: Reason,
    /// Either side fails over 1% of requests, so its `cvar_99` is stuck at the penalty.
    pub saturated: bool,
    /// Means over the virtual replays, or over the wall ones for a program too slow for that. `None`
    /// with neither.
    pub baseline: Option<Figures>,
    /// The candidate's means, over the same replays.
    pub candidate: Option<Figures>,
    /// `None` with no wall replays.
    pub wall: Option<Wall>,
    /// `None` with no figures.
    pub delta: Option<Delta>,
    /// Left out unless both programs failed some request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rest: Option<RestOfLevel>,
    /// Left out unless the level is a family.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Ceiling>,
    /// What the change was measured against.
    pub noise: Noise,
    /// `None` when the level is settled.
    pub settle: Option<Settle>,
    /// Where the candidate's tail comes from, in one line. `None` if the rules withhold hints.
    pub diagnosis: Option<String>,
}

impl LevelVerdict {
    /// The candidate's highest extra load on any of `levels`, and the level that has it.
    pub fn most_extra_load(levels: &[Self]) -> Option<(f64, &str)> {
        let levels = levels.iter();
        let loads = levels.filter_map(|level| Some((level.candidate?.extra_load?, &*level.level)));
        loads.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// What the wall replays gave.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wall {
    /// The baseline's mean.
    pub baseline_cvar_99: f64,
    /// The candidate's mean.
    pub candidate_cvar_99: f64,
    /// The median of what the real machine added to the candidate's cost, beyond what it added to the
    /// baseline's. `None` without twins.
    pub overhead: Option<f64>,
    /// The same for `cvar_99`.
    pub overhead_cvar_99: Option<f64>,
}

/// Candidate minus baseline, overhead included. The intervals hold at 95% over all levels together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delta {
    /// The change in `cvar_99`.
    pub cvar_99: f64,
    /// Its interval.
    pub cvar_99_interval: [f64; 2],
    /// The change in cost.
    pub cost: f64,
    /// Its interval.
    pub cost_interval: [f64; 2],
    /// That change, as a percentage of the baseline's cost.
    pub cost_pct: f64,
    /// The change in mean latency as a percentage, without the requests that both programs failed. `None` in a
    /// result of an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_pct: Option<f64>,
}

/// A level without the requests that both programs failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestOfLevel {
    /// The share of requests that both failed.
    pub left_out: f64,
    /// The baseline's cost on the others.
    pub baseline_cost: f64,
    /// The change in that, as a percentage, overhead included.
    pub cost_pct: f64,
}

/// What a change was measured against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Noise {
    /// The standard deviation of what the real machine added to the baseline's cost.
    pub replay_sd: Option<f64>,
    /// The standard deviation of the paired differences in cost, over the virtual seeds.
    pub seed_sd: Option<f64>,
    /// The smallest mean change that would have counted, as a percentage of the baseline's cost.
    pub detectable_pct: Option<f64>,
    /// Pairs of virtual replays.
    pub seeds: u32,
    /// Pairs of wall replays.
    pub repeats: u32,
}
