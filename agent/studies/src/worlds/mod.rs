//! The ways in which a scenario may be wrong, and the troubles that may befall it. A policy is advised only if it harms in
//! none of these worlds, and `storm` tries the troubles on any program.

mod course;
mod storm;
mod stress;
mod troubles;

use tailbench_ladder::judge::stats::tidy;
use tailbench_model::{Downstream, Guessed, Scenario, sha256_hex};

pub use self::course::{Course, Layer, Served, Stretch};
pub use self::storm::{Case, Rate, Storms};
pub use self::stress::{Stress, Tolerance};
pub use self::troubles::{Timing, Trouble, TroubleKind};

/// The limit on extra load that advice keeps to, unless the user gives another.
pub const ADVISED_EXTRA_LOAD: f64 = 0.1;

/// How many times slower a downstream is made, and how many times the load is.
pub const SLOWDOWN: f64 = 3.0;
const MORE_LOAD: f64 = 2.0;

/// So many downstreams are slowed one at a time. Any others are slowed together.
const MOST_SLOWED: usize = 8;

/// How busy a downstream is left where its capacity is a guess. It copes, but could not with twice the calls.
const NEARLY_FULL: f64 = 0.75;

/// From here a downstream may be lost whatever its callers do, and then a hedge cannot be seen to harm it.
const FULL: f64 = 0.9;

/// What is different in a [`World`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// Nothing.
    None,
    /// More requests come.
    Load,
    /// A downstream is much slower.
    Slowdown,
    /// Every call is a little slower, as it is through a real client and network.
    Overhead,
    /// A call that was slow tends to be slow again.
    Correlation,
    /// Something goes wrong for a while.
    Trouble,
}

/// A scenario, after one change.
#[derive(Clone, Debug)]
pub struct World {
    /// The kind of change.
    pub change: Change,
    /// The change, in words.
    pub words: String,
    /// The ids of the downstreams that it slows, if it singles any out.
    pub slowed: Vec<String>,
    /// Whether it loads a downstream whose capacity is a guess. That is ample, so the real one may do far worse.
    pub has_ample_guess: bool,
    /// The changed scenario.
    pub scenario: Scenario,
}

impl World {
    /// The worlds of `scenario`, the unchanged one first. A family stands for its draw on its own seed.
    pub fn all(scenario: &Scenario) -> Vec<Self> {
        let scenario = &*scenario.drawn(scenario.seed);
        let mut all = vec![Self::of(scenario, Change::None, "as tuned", |_| {})];
        let busiest = scenario.utilisation();
        for factor in with_the_most_it_bears(MORE_LOAD, busiest) {
            let words = match factor {
                2.0 => "twice the load".into(),
                _ => format!("{factor} times the load"),
            };
            all.push(Self::of(scenario, Change::Load, words, |changed| {
                changed.rate_rps *= factor
            }));
        }
        for (name, ids) in groups(scenario, |one| one.idempotent) {
            let members = (0..).zip(&scenario.downstreams);
            let busiest = members
                .filter(|(_, one)| {
                    ids.contains(&one.id) && !scenario.is_guessed(one, Guessed::Capacity)
                })
                .map(|(index, _)| scenario.utilisation_of(index))
                .fold(0.0, f64::max);
            for factor in with_the_most_it_bears(SLOWDOWN, busiest) {
                all.push(Self::slowed(scenario, &name, &ids, factor));
            }
        }
        let words = "every call a tenth slower";
        all.push(Self::of(scenario, Change::Overhead, words, |changed| {
            for one in &mut changed.downstreams {
                one.time_factor *= 1.1;
            }
        }));
        let words = "3 in 4 slow calls are slow again";
        all.push(Self::of(scenario, Change::Correlation, words, |changed| {
            for one in &mut changed.downstreams {
                one.retry_correlation = one.retry_correlation.max(0.75);
            }
        }));
        all
    }

    /// With the downstreams of these `ids`, which go by `name`, slower by `factor`.
    ///
    /// A capacity that `import` guessed is ample, and would absorb any hedge. It becomes just enough.
    pub fn slowed(scenario: &Scenario, name: &str, ids: &[String], factor: f64) -> Self {
        let words = format!("{name} {factor} times slower");
        let world = Self::of(scenario, Change::Slowdown, words, |changed| {
            for (index, one) in (0..).zip(&scenario.downstreams) {
                if !ids.contains(&one.id) {
                    continue;
                }
                changed.downstreams[usize::from(index)].time_factor *= factor;
                tighten_a_guess(changed, index);
            }
        });
        Self {
            slowed: ids.into(),
            ..world
        }
    }

    fn of(
        scenario: &Scenario,
        change: Change,
        words: impl Into<String>,
        make: impl FnOnce(&mut Scenario),
    ) -> Self {
        let words = words.into();
        let has_ample_guess = change == Change::Load && scenario.has_guessed_capacity();
        let mut scenario = scenario.clone();
        make(&mut scenario);
        // Replays are remembered by it.
        scenario.hash = sha256_hex(format!("{} {words}", scenario.hash));
        Self {
            change,
            words,
            slowed: Vec::new(),
            has_ample_guess,
            scenario,
        }
    }

    /// Whether ample guesses absorb its change at every downstream.
    pub fn says_nothing(&self) -> bool {
        let mut all = self.scenario.downstreams.iter();
        self.has_ample_guess && all.all(|one| self.scenario.is_guessed(one, Guessed::Capacity))
    }

    /// Whether the limit on extra load must hold here too. A delay at the very edge of a fast mode keeps to it only in
    /// a model. In the other worlds a policy with no budget cannot keep to it, and must merely do no harm.
    pub fn holds_the_limit(&self) -> bool {
        self.change == Change::Overhead
    }
}

/// If the capacity of the downstream at `index` is a guess, lowers it until that is nearly full.
fn tighten_a_guess(scenario: &mut Scenario, index: u16) {
    let one = &scenario.downstreams[usize::from(index)];
    if scenario.is_guessed(one, Guessed::Capacity) {
        let share = (scenario.utilisation_of(index) / NEARLY_FULL).min(1.0);
        let enough = (share * f64::from(one.capacity)).ceil().max(1.0);
        scenario.downstreams[usize::from(index)].capacity = enough as u32;
    }
}

/// `factor`; and if that would fill a downstream that is now this `busy`, also the factor that leaves it nearly full.
fn with_the_most_it_bears(factor: f64, busy: f64) -> Vec<f64> {
    let borne = tidy(NEARLY_FULL / busy);
    let is_needed = factor * busy > FULL && borne > 1.1;
    Vec::from_iter([factor].into_iter().chain(is_needed.then_some(borne)))
}

/// The name and the ids of each downstream that `is_wanted`. Instances count as one.
fn groups(
    scenario: &Scenario,
    is_wanted: impl Fn(&Downstream) -> bool,
) -> Vec<(String, Vec<String>)> {
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for (one, name) in scenario.downstreams.iter().zip(scenario.group_names()) {
        let known = groups.iter().position(|(known, _)| known == name);
        let position = known.unwrap_or(groups.len()).min(MOST_SLOWED);
        if is_wanted(one) && position == groups.len() {
            let name = if position < MOST_SLOWED {
                name
            } else {
                "the other downstreams"
            };
            groups.push((name.into(), Vec::new()));
        }
        if is_wanted(one) {
            groups[position].1.push(one.id.clone());
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 200 calls a second of 10 ms each, which keep two places busy.
    pub fn worlds(capacity: u32, more: &str) -> Vec<World> {
        let text = format!(
            "scenario = {{ id = 's', seed = 1, duration_s = 9, warmup_s = 1 }}
            load = {{ arrival = 'poisson', rate_rps = 200 }}
            slo = {{ budget_ms = 1000 }}
            request_class = [{{ name = 'only', weight = 1, requires = ['db'] }}]
            [[downstream]]
            id = 'db'
            distribution = {{ kind = 'constant', ms = 10 }}
            capacity = {capacity}
            timeout_ms = 1000
            {more}"
        );
        World::all(&tailbench_formats::scenario::parse(text.as_bytes()).unwrap())
    }

    fn slowdowns(worlds: &[World]) -> Vec<(f64, u32)> {
        let slowed = worlds.iter().filter(|one| one.change == Change::Slowdown);
        slowed
            .map(|world| &world.scenario.downstreams[0])
            .map(|one| (one.time_factor, one.capacity))
            .collect()
    }

    #[test]
    fn a_guessed_capacity_leaves_the_slowed_downstream_three_quarters_busy() {
        assert_eq!(slowdowns(&worlds(64, "guessed = ['capacity']")), [(3.0, 8)]);
        assert_eq!(slowdowns(&worlds(64, "")), [(3.0, 64)]);
        assert_eq!(slowdowns(&worlds(64, "idempotent = false")), []);
    }

    #[test]
    fn a_downstream_that_the_slowdown_would_overload_is_also_slowed_as_far_as_it_bears() {
        let all = worlds(4, "");
        assert_eq!(slowdowns(&all), [(3.0, 4), (1.5, 4)]);
        assert!(all.iter().any(|one| one.words == "1.5 times the load"));
    }
}
