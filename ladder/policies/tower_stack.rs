//! tower's own `Hedge`, under its `TpsBudget`: one further attempt, at a quantile of the last period's latencies.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tailbench_abi::tower::{Client, Stack, Stacks};
use tailbench_abi::{Digest, Downstream, Error, Request, param, param_int};
use tower::ServiceBuilder;
use tower::hedge::{Hedge, Policy};
use tower::retry::budget::{Budget, TpsBudget};

struct Settings {
    /// It hedges this share of calls: the slowest.
    hedged_share: f64,
    /// Hedges may be at most this share of the calls of the last 10 s.
    budget: f64,
    period_s: i64,
}

fn settings(_: &Downstream) -> Settings {
    Settings {
        hedged_share: param("hedged_share", 0.05, 0.001..=0.9),
        budget: param("budget", 0.2, 0.01..=1.0),
        period_s: param_int("period_s", 1, 1..=60),
    }
}

/// Allows a hedge while the budget has a token.
#[derive(Clone)]
struct Budgeted(Arc<TpsBudget>);

impl<R: Clone> Policy<R> for Budgeted {
    fn clone_request(&self, request: &R) -> Option<R> {
        self.0.deposit();
        Some(request.clone())
    }

    fn can_retry(&self, _: &R) -> bool {
        self.0.withdraw()
    }
}

static STACKS: Stacks = Stacks::new(stack);

fn stack(to: &Downstream) -> Stack {
    if !to.is_idempotent() {
        return Stack::new(Client::any());
    }
    let Settings {
        hedged_share,
        budget,
        period_s,
    } = settings(to);
    let budget = Budgeted(Arc::new(TpsBudget::new(
        Duration::from_secs(10),
        0,
        budget as f32,
    )));
    let period = Duration::from_secs(period_s as u64);
    let hedge = |inner| {
        Hedge::new(
            inner,
            budget.clone(),
            10,
            (1.0 - hedged_share) as f32,
            period,
        )
    };
    // `Hedge` takes whichever attempt ends first, so one that a quota refuses must not end.
    let outwait = async |result| match result {
        Err(Error::Refused) => std::future::pending().await,
        other => other,
    };
    Stack::new(
        ServiceBuilder::new()
            .layer_fn(hedge)
            .then(outwait)
            .service(Client::any()),
    )
}

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request
        .required()
        .iter()
        .map(|to| STACKS.fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}
