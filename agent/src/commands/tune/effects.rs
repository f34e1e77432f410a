//! Which parameters mattered: each one of the best setting is put back to its default, on the search's seeds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailbench_frontend::Problem;
use tailbench_ladder::judge::Figures;
use tailbench_ladder::judge::ranking::Ratio;
use tailbench_runner::Access;
use tailbench_studies::tune::spelled;

use super::Tuned;
use super::measure::measure;
use super::subject::Subject;
use crate::project::Context;

/// A change in extra load matters from this much.
const LEAST_LOAD: f64 = 0.01;

/// The best setting, with one parameter back at its default.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Effect {
    /// The parameter's.
    pub name: String,
    /// Whether the program then fails, its cost moves by more than noise and `min_effect`, or its extra load by a point.
    pub mattered: bool,
    /// Whether it may have mattered all the same: the cost moved by `min_effect`, but within noise.
    #[serde(default, skip_serializing_if = "tailbench_model::is_default")]
    pub unclear: bool,
    /// The cost then, over the best's. `None` if the program fails.
    pub cost: Option<Ratio>,
    /// The extra load then, on the level where it is highest.
    pub extra_load: Option<f64>,
}

fn extra_load(levels: &[Vec<Figures>]) -> Option<f64> {
    let loads = levels
        .iter()
        .filter_map(|seeds| Figures::mean(seeds).extra_load);
    loads.reduce(f64::max)
}

fn slices(levels: &[Vec<Figures>]) -> Vec<&[Figures]> {
    levels.iter().map(Vec::as_slice).collect()
}

/// One for each parameter that the best setting moved.
pub fn effects(
    subject: &Subject,
    tuned: &Tuned,
    context: &Context<'_>,
) -> Result<Vec<Effect>, Problem> {
    let best = &tuned.best.params;
    let mut moved = subject.declared.parameters.clone();
    moved.retain(|one| {
        best.get(&one.name)
            .is_some_and(|value| *value != one.default)
    });
    if moved.is_empty() {
        return Ok(Vec::new());
    }
    let mut settings = vec![best.clone(); moved.len() + 1];
    for (setting, one) in settings[1..].iter_mut().zip(&moved) {
        setting[&one.name] = one.default.clone();
    }
    let binaries = subject.build(context)?;
    let program = binaries.candidate.program();
    let programs = settings
        .iter()
        .map(|params| program.with_params(spelled(params, ",")));
    let _turn = context.turn(Access::Measure)?;
    let mut measured = measure(
        programs,
        &subject.levels,
        tuned.seed,
        0..tuned.seeds,
        context,
    )?;
    let Ok(best) = measured.remove(0) else {
        return Ok(Vec::new());
    };
    let mut effects = Vec::new();
    for (parameter, figures) in moved.into_iter().zip(measured) {
        let figures = figures.ok();
        let cost = figures
            .as_ref()
            .map(|own| Ratio::of(&slices(own), &slices(&best)));
        let load = figures.as_deref().and_then(extra_load);
        let is_large = |cost: Ratio| (cost.ratio - 1.0).abs() >= subject.rules.min_effect;
        let moves_cost =
            |cost: Ratio| is_large(cost) && (cost.interval[0] > 1.0 || cost.interval[1] < 1.0);
        let moves_load = |(own, best): (f64, f64)| (own - best).abs() >= LEAST_LOAD;
        let mattered =
            cost.is_none_or(moves_cost) || load.zip(extra_load(&best)).is_some_and(moves_load);
        effects.push(Effect {
            name: parameter.name,
            mattered,
            unclear: !mattered && cost.is_some_and(is_large),
            cost,
            extra_load: load,
        });
    }
    Ok(effects)
}
