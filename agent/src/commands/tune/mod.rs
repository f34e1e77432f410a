//! A tune: the best values for a program's parameters, or a production policy's, under a limit on load.

mod advice;
mod confirm;
mod effects;
mod elsewhere;
mod measure;
mod ranking;
mod recovery;
mod request;
mod result;
mod searching;
mod shards;
mod subject;
mod verify;
mod view;

use std::time::Instant;

use tailbench_frontend::{Code, Problem};
use tailbench_studies::production::Policy;
use tailbench_studies::worlds::ADVISED_EXTRA_LOAD;

use self::confirm::{best_source, confirm};
pub use self::effects::Effect;
use self::effects::effects;
pub use self::request::{Policies, TuneRequest};
pub use self::result::{Ranked, Recoveries, Tuned};
pub use self::shards::merge;
use self::subject::Subject;
pub(super) use self::view::view;
use crate::eval::measuring::fresh_seed;
use crate::project::Context;
use crate::project::tally::Waiting;
use crate::store::storable::{Storable, write_scenarios};
use crate::store::stored::Stored;
use crate::store::verdict::{rounded, tenths};

/// Searches, confirms the best and stores it all. A tune that is stopped keeps its best so far, with an `error`.
pub fn tune(request: &TuneRequest, context: &Context<'_>) -> Result<Tuned, Problem> {
    let _waiting = Waiting::begin(&context.folder);
    let mut request = request.clone();
    if let Some(envoy) = &mut request.verify {
        if request.policy != Some(Policies::Envoy) {
            return Err(Code::InvalidCli.problem(
                "only Envoy's config can be verified",
                "Give --policy envoy.",
            ));
        }
        *envoy = verify::find(envoy, context)?;
    }
    if request.policy.is_some()
        && Subject::of(&request, Some(Policy::Envoy), context)?.is_unlimited()
    {
        request.load.max_extra_load = Some(ADVISED_EXTRA_LOAD);
    }
    let (request, context) = (&request, &context.remembering());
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
    let mut policies = Vec::new();
    for policy in Policy::ALL {
        let deployed = Subject::of(request, Some(policy), context)?.policy;
        policies.extend(deployed.filter(|one| one.1.has_targets()).map(|_| policy));
    }
    if policies.is_empty() {
        // It can hedge any protocol, so what it says holds for all.
        return tune_one(request, Some(Policy::Finagle), context).map(|(tuned, _)| tuned);
    }
    // On common seeds, the replays with no policy serve them all.
    let each = TuneRequest {
        seed: Some(request.seed.map_or_else(fresh_seed, Ok)?),
        seed_of_the_last_check: Some(fresh_seed()?),
        seconds: request.seconds.map(|all| all / policies.len() as u32),
        ..request.clone()
    };
    let mut tunes = Vec::new();
    let mut subjects = Vec::new();
    for policy in policies {
        context.tell("tune", format!("tuning {policy}"));
        let (tuned, subject) = tune_one(&each, Some(policy), context)?;
        if tuned.error.is_some() && tuned.refusal().is_none() {
            return Ok(tuned);
        }
        tunes.push((tuned, subject.source.clone()));
        subjects.push(subject);
    }
    let ranking = ranking::rank(&tunes, request, &context.counted())?;
    let winner = ranking.iter().filter(|row| !row.refused).find_map(|row| {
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
    if tuned.error.is_none() && tuned.shard.is_none() {
        tuned.error = match &subject.policy {
            Some(policy) => advice::advise(subject, policy, request, &mut tuned, context),
            None => confirm(subject, request, &mut tuned, context),
        }
        .err();
    }
    if tuned.error.is_none() && tuned.shard.is_none() {
        match effects(subject, &tuned, context) {
            Ok(effects) => tuned.effects = effects,
            Err(why) => tuned
                .warnings
                .push(format!("Which parameters mattered is not known: {why}.")),
        }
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
    let now = jiff::Timestamp::now();
    tuned.store(now, request.out.given(), context, |tuned, folder| {
        folder.write("main.rs", &subject.source.bytes);
        folder.write("best.rs", best_source(subject, tuned).bytes);
        write_scenarios(folder, &subject.levels);
        folder.write_json(Stored::Tune.file(), &rounded(tuned));
    });
}
