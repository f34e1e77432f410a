//! A sweep: any set of programs across the levels, on common seeds of the virtual clock.

mod entrants;
mod measurements;
mod request;
mod result;
mod screen;
mod shards;
mod variants;
mod view;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tailbench_frontend::{Code, Problem};
use tailbench_ladder::judge::Figures;
use tailbench_ladder::measure::{OnFault, Phase, Piece};
use tailbench_ladder::plan::{Class, MAX_MEAN_RISE, Shard};
use tailbench_runner::Access;
use tailbench_studies::tune::spelled;

use self::entrants::Entrant;
pub(crate) use self::measurements::Measurements as ShardFile;
use self::measurements::{Measurements, Setting, SweptReplay};
pub use self::request::SweepRequest;
pub use self::result::{OverallRow, Program, Row, Sweep, Table};
use self::screen::{FIRST_SEEDS, floods};
pub use self::shards::merge;
use self::variants::{Variant, variants};
pub(super) use self::view::view;
use crate::compile::{Binary, Builder, NotBuilt};
use crate::eval::measuring::{explain, fresh_seed, progress_events};
use crate::project::base::check_comparable;
use crate::project::tally::Waiting;
use crate::project::{Context, Need, Project};
use crate::store::Warning;
use crate::store::storable::scenario_file;
use crate::store::verdict::tenths;

/// Runs a sweep. A program that fails on a level is reported and left unranked there, and the rest go on.
pub fn sweep(request: &SweepRequest, context: &Context<'_>) -> Result<Sweep, Problem> {
    let _waiting = Waiting::begin(&context.folder);
    context.count_an_eval()?;
    let started = jiff::Timestamp::now();
    let clock = Instant::now();
    let need = if request.branches.is_empty() {
        Need::Base
    } else {
        Need::Repository
    };
    let project = Project::open(&context.folder, request.base.as_deref(), need)?;
    let mut warnings = Vec::from_iter(project.notice.clone().map(Warning::from));
    let mut rules = project.rules.clone();
    rules.limit_extra_load(request.load.max_extra_load);
    let levels = project.levels(&request.selection)?;
    let guesses = levels.iter().filter_map(|level| level.scenario.rests_on());
    warnings.extend(guesses.map(Warning::RestsOnGuess));
    let variants = variants(&levels, &request.vary, &mut warnings)?;
    for variant in &variants {
        check_comparable(&variant.level)?;
    }
    let (mut entrants, mut reference) =
        entrants::gather(request, context, &project, &levels, &mut warnings)?;

    let builder = Builder::new(context)?.loadable();
    let build = |entrant: &Entrant| match builder.build(&entrant.source, &entrant.name) {
        Err(NotBuilt::Other(problem)) => Err(problem),
        built => Ok(built.map_err(Problem::from)),
    };
    let mut binaries: Vec<Result<Binary, Problem>> =
        entrants.iter().map(build).collect::<Result<_, _>>()?;
    let seed = request.seed.map_or_else(fresh_seed, Ok)?;
    let seeds = request
        .seeds
        .unwrap_or(rules.workload(Class::Quick).max_seeds);
    let shard = request.shard.unwrap_or(Shard::WHOLE);
    let piece = |(position, index): (usize, u32)| Piece {
        level: &variants[position].level,
        position,
        index,
        seed: variants[position].of.seed(seed, "virtual", index),
        window: None,
    };
    let pieces = Vec::from_iter(shard.pieces(variants.len(), seeds).into_iter().map(piece));
    let context = &context.remembering();
    if !request.tuned.is_empty() {
        let first = Vec::from_iter(
            pieces
                .iter()
                .copied()
                .filter(|piece| piece.index < FIRST_SEEDS),
        );
        let seen = measure(&entrants, &mut binaries, &first, context)?;
        let most_load = |setting: usize| rules.limits(&variants[setting].of.name).extra_load();
        for position in (1..entrants.len()).rev() {
            if entrants[position].is_shipped() && floods(&seen, position, most_load) {
                entrants.remove(position);
                drop(binaries.remove(position));
                reference = if position == reference { 0 } else { reference };
            }
        }
    }
    let figures = measure(&entrants, &mut binaries, &pieces, context)?;
    let sandbox = context.host().sandbox;
    warnings.extend(sandbox.gap().map(|_| Warning::WeakSandbox(sandbox)));

    let program = |(entrant, binary): (&Entrant, Result<_, _>)| Program {
        name: entrant.name.clone(),
        provenance: entrant.source.provenance.clone(),
        params: entrant.params.clone(),
        error: binary.err(),
    };
    let setting = |variant: Variant<'_>| Setting {
        limits: rules.limits(&variant.of.name).by_key(),
        level: variant.of.name.clone(),
        title: variant.level.name,
        vary: variant.values,
        scenario_hash: variant.level.scenario.hash,
    };
    let measurements = Measurements {
        schema: "tailbench.sweep-shard.v1".into(),
        shard: request.shard,
        version: env!("CARGO_PKG_VERSION").into(),
        seed,
        seeds,
        min_effect: rules.min_effect,
        max_mean_rise: Some(rules.max_mean_rise).filter(|&rise| rise != MAX_MEAN_RISE),
        reference,
        shipped: (0..entrants.len())
            .filter(|&position| entrants[position].is_shipped())
            .collect(),
        programs: entrants.iter().zip(binaries).map(program).collect(),
        settings: variants.into_iter().map(setting).collect(),
        figures,
        warnings: warnings.into_iter().map(Into::into).collect(),
        elapsed_s: tenths(clock.elapsed()),
    };
    let mut files = Vec::new();
    // An agent can read results, so the answers are not stored among them.
    for Entrant { source, .. } in entrants.into_iter().filter(|one| !one.is_shipped()) {
        let hash = source.provenance.program_sha256.unwrap_or_default();
        files.push((format!("programs/{hash}.rs"), source.bytes));
    }
    for level in &levels {
        files.push((
            scenario_file(&level.name),
            level.scenario.text.clone().into(),
        ));
    }
    Ok(measurements.store(files, started, request.out.given(), context))
}

/// Replays each program that was built on every piece. A failure costs it that level, but a wrong answer puts the
/// problem in place of its binary.
fn measure(
    entrants: &[Entrant],
    binaries: &mut [Result<Binary, Problem>],
    pieces: &[Piece<'_>],
    context: &Context<'_>,
) -> Result<Vec<SweptReplay>, Problem> {
    let _turn = context.turn(Access::Measure)?;
    let built = |position: usize| {
        let program = binaries[position].as_ref().ok()?.program();
        let params = spelled(&entrants[position].params, ",");
        Some((position, program.with_params(params)))
    };
    let (positions, programs): (Vec<_>, Vec<_>) = (0..entrants.len()).filter_map(built).unzip();
    let progress = progress_events(context, Duration::ZERO);
    let grid = context
        .bench(programs, &progress)
        .grid(Phase::Virtual, pieces, OnFault::EndLevel, |replay| {
            Figures::from(&replay.report)
        })
        .map_err(|stopped| explain(&stopped, "it"))?;
    let mut all = Vec::new();
    for (program, row) in positions.into_iter().zip(grid.cells()) {
        let mut met = BTreeMap::new();
        for (piece, cell) in row {
            met.insert(
                (piece.position, piece.index),
                cell.map_err(|stopped| explain(&stopped, "it")),
            );
        }
        let mut failures = met.values().filter_map(|cell| cell.as_ref().err());
        if let Some(wrong) = failures.find(|problem| problem.code == Code::ParityFail) {
            binaries[program] = Err(wrong.clone());
            continue;
        }
        all.extend(pieces.iter().map(|piece| {
            let cell = met
                .remove(&(piece.position, piece.index))
                .unwrap_or(Ok(None));
            SweptReplay {
                program,
                setting: piece.position,
                index: piece.index,
                figures: cell.as_ref().ok().copied().flatten(),
                failure: cell.err(),
            }
        }));
    }
    Ok(all)
}
