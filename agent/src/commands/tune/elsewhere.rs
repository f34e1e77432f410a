//! A policy's setting in the worlds that it was not tuned for.

use tailbench_frontend::Problem;
use tailbench_ladder::judge::Figures;
use tailbench_ladder::measure::Program;
use tailbench_ladder::plan::{Level, Pair};
use tailbench_model::Seed;
use tailbench_studies::tune::{Care, Params, Veto, spelled};
use tailbench_studies::worlds::{Change, Stress, Tolerance, Trouble, World};

use super::Recoveries;
use super::measure::measure_one;
use super::recovery::Troubles;
use super::subject::Subject;
use crate::compile::Binary;
use crate::project::Context;

/// How many seeds each world has: while the search goes on, at its end, and for the table that confirms it.
const BRIEF_SEEDS: u32 = 4;
const THOROUGH_SEEDS: u32 = 16;
const FRESH_SEEDS: u32 = 8;

/// A setting that costs this many times more on a world's first seeds gets no others.
const HOPELESS: f64 = 2.0;
const FIRST_SEEDS: u32 = 2;

/// The slowdowns at which the load is looked at, and the extra load that counts as doubling it.
const SLOWDOWNS: [f64; 10] = [1.1, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0];
const DOUBLED: f64 = 0.9;

/// One world, with the figures that have been measured there.
struct Site {
    world: World,
    level: Level,
    /// With no hedging, by seed.
    plain: Vec<Figures>,
    last_tried: Program,
    /// With the setting that was last tried, by seed.
    hedged: Vec<Figures>,
}

/// The worlds of a tune's levels, on one seed.
pub struct Elsewhere<'a> {
    subject: &'a Subject,
    /// No hedging, and the policy.
    programs: Pair<Program>,
    seed: Seed,
    sites: Vec<Site>,
    /// By level.
    troubles: Vec<Troubles<'a>>,
    /// Those from which some setting did not recover.
    lost: Vec<Trouble>,
    /// How many replays of settings it has run.
    pub replays: usize,
}

/// What the best setting does on fresh seeds.
pub struct Findings {
    /// The worst case of each kind of change.
    pub stress: Vec<Stress>,
    pub recoveries: Vec<Recoveries>,
    /// The world that rules it out, if one does.
    pub harms_if: Option<String>,
    /// The slowdown from which it doubles the load, if there is one.
    pub doubles_load_at: Option<f64>,
}

/// `world` as a level. It has the name of the `level` that it was made from, and so its seeds.
fn as_level(world: &World, level: &Level) -> Level {
    Level {
        name: level.name.clone(),
        scenario: world.scenario.clone(),
    }
}

/// As the words of a world in which a setting fails.
fn no_recovery(trouble: &Trouble) -> String {
    format!("{}, from which it does not recover", trouble.words)
}

impl<'a> Elsewhere<'a> {
    /// `binaries` are those of no hedging and of the policy.
    pub fn new(subject: &'a Subject, binaries: &'a Pair<Binary>, seed: Seed) -> Self {
        let mut sites = Vec::new();
        for level in &subject.levels {
            for mut world in World::all(&level.scenario) {
                if subject.levels.len() > 1 {
                    world.words += &format!(" on {}", level.name);
                }
                sites.push(Site {
                    level: as_level(&world, level),
                    world,
                    plain: Vec::new(),
                    last_tried: Program::default(),
                    hedged: Vec::new(),
                });
            }
        }
        // Most settings that fail do so there.
        sites.sort_by_key(|site| site.world.change != Change::Slowdown);
        Self {
            subject,
            programs: binaries.map(Binary::program),
            seed,
            sites,
            troubles: Vec::from_iter(
                subject
                    .levels
                    .iter()
                    .map(|level| Troubles::new(level, seed)),
            ),
            lost: Vec::new(),
            replays: 0,
        }
    }

    /// `params` beside no hedging, on the first `seeds` of the site at `position`.
    fn stress(
        &mut self,
        position: usize,
        params: &Params,
        seeds: u32,
        is_strict: bool,
        context: &Context<'_>,
    ) -> Result<Stress, Problem> {
        let program = self.programs.candidate.with_params(spelled(params, ","));
        let site = &mut self.sites[position];
        if site.last_tried != program {
            site.last_tried = program;
            site.hedged.clear();
        }
        self.replays += (seeds as usize).saturating_sub(site.hedged.len());
        let level = std::slice::from_ref(&site.level);
        for (program, figures) in [
            (&self.programs.baseline, &mut site.plain),
            (&site.last_tried, &mut site.hedged),
        ] {
            let missing = figures.len() as u32..seeds;
            if !missing.is_empty() {
                let more = measure_one(program, "the policy", level, self.seed, missing, context)?;
                figures.extend(more.concat());
            }
        }
        let pairs = Figures::paired(&site.plain[..seeds as usize], &site.hedged);
        let tolerance = Tolerance {
            max_extra_load: self.subject.rules.limits(&site.level.name).extra_load(),
            min_effect: self.subject.rules.min_effect,
            max_mean_rise: self.subject.rules.max_mean_rise,
            is_strict,
        };
        Ok(Stress::of(&site.world, &pairs, tolerance))
    }

    /// The first world that rules `params` out.
    pub fn veto(
        &mut self,
        params: &Params,
        care: Care,
        context: &Context<'_>,
    ) -> Result<Option<Veto>, Problem> {
        let Some((_, deployment)) = &self.subject.policy else {
            return Ok(None);
        };
        let seeds = match care {
            Care::Brief => BRIEF_SEEDS,
            Care::Thorough => THOROUGH_SEEDS,
        };
        for position in 0..self.sites.len() {
            let world = &self.sites[position].world;
            // The search itself measures the unchanged one.
            if world.change == Change::None || world.says_nothing() || !deployment.hedges(params) {
                continue;
            }
            let first = self.stress(position, params, FIRST_SEEDS, true, context)?;
            if first.cost > HOPELESS * first.plain_cost
                || self
                    .stress(position, params, seeds, true, context)?
                    .rules_out(&self.sites[position].world)
            {
                // The next setting is likely to fail there too.
                self.sites[..=position].rotate_right(1);
                let world = &self.sites[0].world;
                return Ok(Some(Veto {
                    world: world.words.clone(),
                    instead: deployment.more_cautious(params, &world.slowed),
                }));
            }
        }
        // While the search goes on, only a trouble that has caught a setting before is worth its time.
        let program = self.programs.candidate.with_params(spelled(params, ","));
        let is_wanted = |trouble: &Trouble| care == Care::Thorough || self.lost.contains(trouble);
        let is_worth_it =
            deployment.hedges(params) && (care == Care::Thorough || !self.lost.is_empty());
        for troubles in self.troubles.iter_mut().filter(|_| is_worth_it) {
            if let Some(trouble) =
                troubles.lost([&self.programs.baseline, &program], is_wanted, context)?
            {
                let veto = Veto {
                    world: no_recovery(&trouble),
                    instead: deployment.more_cautious(params, &trouble.downstreams),
                };
                self.lost.push(trouble);
                return Ok(Some(veto));
            }
        }
        Ok(None)
    }

    /// Tries `params` in every world.
    pub fn findings(mut self, params: &Params, context: &Context<'_>) -> Result<Findings, Problem> {
        let mut cases = Vec::new();
        let mut harms_if = None;
        for position in 0..self.sites.len() {
            let Site { world, level, .. } = &self.sites[position];
            let doing = format!("trying it with {}", world.words);
            context.tell_progress("stress", doing, &level.name, None);
            let stress = self.stress(position, params, FRESH_SEEDS, false, context)?;
            let world = &self.sites[position].world;
            if stress.rules_out(world) {
                harms_if.get_or_insert(world.words.clone());
            }
            cases.push((world.change, stress));
        }
        let program = self.programs.candidate.with_params(spelled(params, ","));
        let mut recoveries = Vec::new();
        for (troubles, level) in self.troubles.iter_mut().zip(&self.subject.levels) {
            context.tell_progress(
                "storm",
                "seeing whether it recovers".into(),
                &level.name,
                None,
            );
            let (lost, mut rows) =
                troubles.findings([&self.programs.baseline, &program], context)?;
            harms_if = harms_if.or(lost.as_ref().map(no_recovery));
            if self.subject.levels.len() > 1 {
                rows.iter_mut()
                    .for_each(|row| row.from += &format!(" on {}", level.name));
            }
            recoveries.extend(rows);
        }
        cases.sort_by_key(|(change, _)| *change);
        let worst = |same: &[(Change, Stress)]| {
            Stress::worst(same.iter().map(|(_, case)| case.clone()).collect())
        };
        Ok(Findings {
            stress: cases
                .chunk_by(|a, b| a.0 == b.0)
                .filter_map(worst)
                .collect(),
            recoveries,
            harms_if,
            doubles_load_at: self.doubles_load_at(params, context)?,
        })
    }

    /// The least slowdown of all that it hedges at which some downstream gets about twice the calls.
    fn doubles_load_at(
        &self,
        params: &Params,
        context: &Context<'_>,
    ) -> Result<Option<f64>, Problem> {
        let policy = self.subject.policy.iter();
        let ids = Vec::from_iter(policy.flat_map(|(_, deployment)| deployment.hedged_ids()));
        let program = self.programs.candidate.with_params(spelled(params, ","));
        for factor in SLOWDOWNS {
            let slowed = |level: &Level| {
                let scenario = level.scenario.drawn(level.scenario.seed);
                as_level(&World::slowed(&scenario, "all", &ids, factor), level)
            };
            let levels = Vec::from_iter(self.subject.levels.iter().map(slowed));
            let figures = measure_one(&program, "the policy", &levels, self.seed, 0..2, context)?;
            let load = |level: &Vec<Figures>| Figures::mean(level).extra_load.unwrap_or(0.0);
            if figures.iter().any(|level| load(level) >= DOUBLED) {
                return Ok(Some(factor));
            }
        }
        Ok(None)
    }
}
