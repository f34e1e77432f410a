//! Hedges only a call that has outlasted nearly all others, and again each time that long passes.
//!
//! In a wide fan-out some call is slow in most requests, yet few calls are, so this adds little load.

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::time::timeout;

/// The share of calls that may be hedged without being stalled.
const HEDGED: f64 = 0.02;

/// A running quantile of service times, over all downstreams.
static LATE: Mutex<Option<Duration>> = Mutex::new(None);

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request.required().iter().map(|to| fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    let mut attempts = FuturesUnordered::new();
    while !request.remaining().is_zero() {
        attempts.push(request.call(to));
        let patience = LATE.lock().unwrap().unwrap_or(request.remaining() / 20);
        if let Ok(Some(Ok(value))) = timeout(patience, attempts.next()).await {
            learn(value.service_time());
            return Ok(value);
        }
    }
    Err(Error::other("out of time"))
}

/// Steps up and down in such proportion that it settles where [`HEDGED`] of calls take longer.
fn learn(took: Duration) {
    let mut late = LATE.lock().unwrap();
    let late = late.get_or_insert(took * 2);
    *late = late.mul_f64(1.0 + 0.02 * if took > *late { 1.0 - HEDGED } else { -HEDGED });
}
