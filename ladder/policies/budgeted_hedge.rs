//! A fixed hedge that may add only a set share to each downstream's load.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::{select_ok, try_join_all};
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::time::timeout;

const DELAY: Duration = Duration::from_millis(6);

/// Each first call earns this much of a hedge...
const EARNED: f64 = 0.2;
/// ...and at most this many hedges can be saved up.
const MOST_SAVED: f64 = 20.0;

/// Hedges saved up, by downstream.
static SAVED: Mutex<BTreeMap<Downstream, f64>> = Mutex::new(BTreeMap::new());

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request.required().iter().map(|to| fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    request.ready(to).await?;
    settle(to, EARNED);
    let mut first = request.call(to);
    match timeout(DELAY, &mut first).await {
        Ok(result) => result,
        Err(_) if settle(to, -1.0) => Ok(select_ok([first, request.call(to)]).await?.0),
        Err(_) => first.await,
    }
}

/// Adds `change` to the savings, unless that would overdraw them.
fn settle(to: &Downstream, change: f64) -> bool {
    let mut all = SAVED.lock().unwrap();
    let saved = all.entry(to.service()).or_insert(MOST_SAVED);
    let affordable = *saved + change >= 0.0;
    if affordable {
        *saved = (*saved + change).min(MOST_SAVED);
    }
    affordable
}
