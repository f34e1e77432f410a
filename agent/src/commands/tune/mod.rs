//! A tune: the best values for a program's parameters, or a production policy's, under a limit on load.

mod confirm;
mod ranking;
mod request;
mod result;
mod searching;
mod shards;
mod subject;

use std::time::Instant;

use tailbench_ladder::engine::production::Policy;
use tailbench_runner::{Code, Folder, Problem, project};

use self::confirm::{best_source, confirm};
pub use self::request::{Policies, Terms, TuneRequest};
pub use self::result::{Ranked, Tuned};
pub use self::shards::merge;
use self::subject::Subject;
use crate::project::Context;
use crate::project::tally::Waiting;
use crate::results::stored::Stored;
use crate::results::verdict::{rounded, tenths};

/// Searches, confirms the best and stores it all. A tune that is stopped keeps its best so far, with an `error`.
pub fn tune(request: &TuneRequest, context: &Context<'_>) -> Result<Tuned, Problem> {
    let _waiting = Waiting::begin(&context.folder);
    match request.policy {
        Some(Policies::All) => tune_every_policy(request, context),
        policy => {
            tune_one(request, policy.and_then(Policies::one), context).map(|(tuned, _)| tuned)
        }
    }
}

fn tune_one(
    request: &TuneRequest,
    policy: Option<Policy>,
    context: &Context<'_>,
) -> Result<(Tuned, Subject), Problem> {
    let clock = Instant::now();
    context.count_an_eval()?;
    let context = &context.counted();
    let subject = Subject::of(request, policy, context)?;
    let tuned = searching::search(&subject, request, context)?;
    Ok((finish(&subject, request, tuned, clock, context), subject))
}

fn tune_every_policy(request: &TuneRequest, context: &Context<'_>) -> Result<Tuned, Problem> {
    if request.shard.is_some() {
        return Err(Code::InvalidCli.problem(
            "--policy all cannot be sharded",
            "Give each host one policy, or shard each policy's tune.",
        ));
    }
    let clock = Instant::now();
    let each = TuneRequest {
        seconds: request.seconds.map(|all| all / Policy::ALL.len() as u32),
        ..request.clone()
    };
    let mut tunes = Vec::new();
    let mut subjects = Vec::new();
    for policy in Policy::ALL {
        context.tell("tune", format!("tuning {policy}"));
        let (tuned, subject) = tune_one(&each, Some(policy), context)?;
        if tuned.error.is_some() {
            return Ok(tuned);
        }
        let best = best_source(&subject, &tuned);
        tunes.push((tuned, best));
        subjects.push(subject);
    }
    let ranking = ranking::rank(&tunes, request, &context.counted())?;
    let winner = ranking.iter().find_map(|row| {
        tunes
            .iter()
            .position(|(tuned, _)| row.run_id.as_ref() == Some(&tuned.run_id))
    });
    let winner = winner.unwrap_or(0);
    let mut all = Tuned {
        ranking,
        elapsed_s: tenths(clock.elapsed()),
        ..tunes.swap_remove(winner).0
    };
    store(&subjects[winner], request, &mut all, context);
    Ok(all)
}

/// Confirms what the search found, unless that was stopped or is a shard, and stores it.
fn finish(
    subject: &Subject,
    request: &TuneRequest,
    mut tuned: Tuned,
    clock: Instant,
    context: &Context<'_>,
) -> Tuned {
    if let Some((policy, deployment)) = &subject.policy {
        tuned.config = Some(deployment.config(&tuned.best.params));
        tuned.budget = Some(policy.budget().into());
    }
    if tuned.error.is_none() && tuned.shard.is_none() {
        tuned.error = confirm(subject, request, &mut tuned, context).err();
    }
    if let Some(problem) = tuned
        .error
        .as_mut()
        .filter(|problem| problem.code == Code::Canceled)
    {
        problem.hint = "The best so far is kept, as best.rs in the result folder. Check it with `tailbench eval --file`.".into();
    }
    tuned.elapsed_s += tenths(clock.elapsed());
    store(subject, request, &mut tuned, context);
    tuned
}

fn store(subject: &Subject, request: &TuneRequest, tuned: &mut Tuned, context: &Context<'_>) {
    let label = match (tuned.shard, tuned.policy) {
        (Some(shard), _) => format!("shard-{}-of-{}-tune", shard.index, shard.count),
        _ if !tuned.ranking.is_empty() => "tune-all".into(),
        (None, Some(policy)) => format!("tune-{policy}"),
        (None, None) => "tune".into(),
    };
    let mut folder = Folder::create(
        &context.results(request.out.as_deref()),
        jiff::Timestamp::now(),
        &label,
    );
    tuned.run_id.clone_from(&folder.run_id);
    tuned.artifacts = Some(project::shown(&context.folder, &folder.path()));
    folder.write("main.rs", &subject.source.bytes);
    folder.write("best.rs", best_source(subject, tuned).bytes);
    for level in &subject.levels {
        folder.write(
            &format!("scenarios/{}.toml", level.name),
            &level.scenario.text,
        );
    }
    folder.write_json(Stored::Tune.file(), &rounded(tuned));
    if let Err(problem) = folder.finish() {
        tuned.artifacts = None;
        tuned.error.get_or_insert(problem);
    }
}
