//! The tuned policies side by side, with no hedging and the best shipped program.

use tailbench_frontend::Problem;
use tailbench_ladder::judge::ranks_with_ties;

use super::result::Ranked;
use super::{TuneRequest, Tuned};
use crate::commands::sweep::{SweepRequest, sweep};
use crate::project::{Context, Source};

/// The shipped program that makes no further attempt.
const PLAIN: &str = "concurrent";

/// Ranks each policy's tune, which comes with its program.
pub fn rank(
    tunes: &[(Tuned, Source)],
    request: &TuneRequest,
    context: &Context<'_>,
) -> Result<Vec<Ranked>, Problem> {
    let name = |tuned: &Tuned| tuned.program.program_variant.clone();
    let best = |(tuned, source): &(Tuned, Source)| (source.clone(), tuned.best.params.clone());
    let request = SweepRequest {
        tuned: tunes.iter().map(best).collect(),
        policies: true,
        selection: request.selection.clone(),
        load: request.load,
        out: request.out.clone(),
        ..SweepRequest::default()
    };
    let swept = sweep(&request, context)?;
    let plain = swept
        .overall
        .iter()
        .find(|row| row.program == PLAIN)
        .map_or(1.0, |row| row.overall.gain);
    let mut has_shipped = false;
    let mut ranking = Vec::new();
    for row in &swept.overall {
        let mut all = tunes.iter().map(|(tuned, _)| tuned);
        let tune = all.find(|tuned| name(tuned) == row.program);
        let name = match (tune, &*row.program) {
            (Some(_), program) => program.into(),
            (None, PLAIN) => "no hedging".into(),
            (None, "baseline") => continue,
            (None, _) if std::mem::replace(&mut has_shipped, true) => continue,
            (None, program) => format!("{program} (the best shipped program)"),
        };
        ranking.push(Ranked {
            rank: row.overall.rank,
            name,
            gain: row.overall.gain / plain,
            extra_load: row.overall.extra_load,
            over_limit: row.overall.over_limit,
            run_id: tune.map(|tuned| tuned.run_id.clone()),
            refused: tune.is_some_and(|tuned| tuned.refusal().is_some()),
        });
    }
    // The programs that were left out leave no gaps.
    let ranks = ranks_with_ties(&ranking, |leader, row| leader.rank != row.rank);
    for (row, (rank, _)) in ranking.iter_mut().zip(ranks) {
        row.rank = rank;
    }
    Ok(ranking)
}
