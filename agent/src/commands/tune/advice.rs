//! What a policy's tune ends in: a config that was confirmed, or the advice not to use it.

use tailbench_frontend::{Code, Problem};
use tailbench_runner::Access;
use tailbench_studies::lab::{Config, if_safe};
use tailbench_studies::production::{Deployment, Policy};

use super::confirm::confirm;
use super::elsewhere::Elsewhere;
use super::subject::Subject;
use super::verify::verify;
use super::{TuneRequest, Tuned};
use crate::eval::measuring::fresh_seed;
use crate::project::Context;

const MAKE_ROOM: &str = "There is nothing to paste. If the downstream has more capacity than the scenario gives it, or cancels abandoned calls, say so there and tune again.";

/// Gives `tuned` its config, unless its best setting fails a check on fresh seeds.
pub fn advise(
    subject: &Subject,
    (policy, deployment): &(Policy, Deployment),
    request: &TuneRequest,
    tuned: &mut Tuned,
    context: &Context<'_>,
) -> Result<(), Problem> {
    let [verb, ..] = policy.words();
    let refusal =
        |why: String, hint: &str| Code::GateFail.problem(format!("do not {verb}: {why}"), hint);
    if let ([level], false) = (&subject.levels[..], policy.retries()) {
        let mut config = Config::new(level.scenario.drawn(level.scenario.seed).into_owned());
        config.force_cancellation(None);
        config.withhold_writes();
        config.stop = context.stop.clone();
        // A scenario that is too large for the lab goes without.
        tuned.if_safe = if_safe(&config, subject.most_load().unwrap_or(1.0)).unwrap_or_default();
        context.stop.check()?;
    }
    if !deployment.has_targets() {
        return Err(refusal(
            format!("no downstream that {policy} can {verb} is known to be safe to call twice"),
            "If one is safe, import again with --idempotent NAME, or set `idempotent = true`.",
        ));
    } else if let Some(world) = &tuned.best.harms_if {
        let loads = subject.levels.iter().map(|one| one.scenario.utilisation());
        let why = format!(
            "the busiest downstream is {:.0}% busy, and no setting survives being wrong: the best fails with {world}",
            100.0 * loads.fold(0.0, f64::max)
        );
        return Err(refusal(why, MAKE_ROOM));
    } else if !deployment.hedges(&tuned.best.params) || !tuned.best.gains_on(&tuned.baseline) {
        let why = match harm_of_the_better(tuned) {
            Some(world) => {
                format!("each setting that helps fails with {world}, or in another world")
            }
            None if *policy == Policy::GrpcRetry => "it retries only calls that fail, and no setting lowers the cost within the limit on load".into(),
            None => "no setting lowers the cost within the limit on load".into(),
        };
        let could_gain = tuned.front.iter().any(|one| one.gains_on(&tuned.baseline));
        return Err(refusal(
            why,
            if could_gain {
                MAKE_ROOM
            } else {
                "There is nothing to paste."
            },
        ));
    }
    confirm(subject, request, tuned, context)?;
    if let Some(verdict) = tuned.verdict.as_ref().filter(|one| !one.is_keepable()) {
        let mut why = match verdict.is_valid() {
            true => format!("on fresh seeds the best setting is `{}`", verdict.verdict),
            false => "on fresh seeds the best setting breaks a limit".into(),
        };
        if let Some(world) = harm_of_the_better(tuned) {
            why += &format!(", and a better one fails with {world}");
        }
        return Err(refusal(why, MAKE_ROOM));
    }

    let binaries = subject.build(context)?;
    let turn = context.turn(Access::Measure)?;
    let params = &tuned.best.params;
    let seed = request.seed_of_the_last_check.map_or_else(fresh_seed, Ok)?;
    let found = Elsewhere::new(subject, &binaries, seed).findings(params, context)?;
    tuned.stress = found.stress;
    tuned.doubles_load_at = found.doubles_load_at;
    tuned.recoveries = found.recoveries;
    if let Some(world) = found.harms_if {
        let why = format!("on fresh seeds the best setting fails with {world}");
        return Err(refusal(why, MAKE_ROOM));
    }
    let doubling = match found.doubles_load_at {
        Some(factor) => {
            format!("would double a downstream's load if that were {factor} times slower")
        }
        None => "does not double a downstream's load, even if that is 10 times slower".into(),
    };
    tuned.budget = Some(format!("{} This setting {doubling}.", policy.budget()));
    tuned.before_pasting = deployment.before_pasting(params);
    tuned.config = Some(deployment.config(params));
    drop(turn);
    match &request.verify {
        Some(envoy) => verify(
            envoy,
            subject,
            &deployment.ids_hedged_by(params),
            request,
            tuned,
            context,
        ),
        None => Ok(()),
    }
}

/// The world that ruled out a setting which would have cost less than the best, if one did.
fn harm_of_the_better(tuned: &Tuned) -> Option<&String> {
    let mut better = tuned.front.iter().filter(|one| one.cost < tuned.best.cost);
    better.find_map(|point| point.harms_if.as_ref())
}
