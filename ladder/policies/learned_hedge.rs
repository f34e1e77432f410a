//! Hedges once, when a call has outlasted 85% of its downstream's recent calls.

use std::collections::{BTreeMap, VecDeque};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{select_ok, try_join_all};
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::time::timeout;

const PERCENTILE: usize = 85;
const REMEMBERED: usize = 128;

/// Recent latencies, by downstream.
static HISTORY: Mutex<BTreeMap<Downstream, VecDeque<Duration>>> = Mutex::new(BTreeMap::new());

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request.required().iter().map(|to| fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    request.ready(to).await?;
    let mut first = tokio::spawn(timed_call(request.clone(), to.clone())).map(Result::unwrap);
    match timeout(delay(to).unwrap_or(request.remaining() / 4), &mut first).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(_)) => request.call(to).await,
        Err(_) => Ok(
            select_ok([first.left_future(), request.call(to).right_future()])
                .await?
                .0,
        ),
    }
}

/// Runs as a task of its own, so that it is timed even when it loses. Learning from winners alone
/// would shorten the delay, which would make for still faster winners.
async fn timed_call(request: Request, to: Downstream) -> Result<Value, Error> {
    let start = Instant::now();
    let result = request.call(&to).await;
    let mut history = HISTORY.lock().unwrap();
    let recent = history.entry(to.service()).or_default();
    recent.push_front(start.elapsed());
    recent.truncate(REMEMBERED);
    result
}

fn delay(to: &Downstream) -> Option<Duration> {
    let mut recent = Vec::from(HISTORY.lock().unwrap().get(&to.service())?.clone());
    let rank = recent.len() * PERCENTILE / 100;
    Some(*recent.select_nth_unstable(rank).1)
}
