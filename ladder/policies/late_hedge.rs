//! Hedges only a call that has outlasted nearly all others, and again each time that long passes.
//! The first answer cancels the rest.
//!
//! In a wide fan-out some call is slow in most requests, yet few calls are, so this adds little load.

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use tailbench_abi::{Call, Digest, Downstream, Error, Request, Value};
use tokio::time::timeout;

/// It waits until all but this share of calls would be done.
const LATE: f64 = 0.01;

/// Each call earns this much of a hedge, up to a limit, so that queueing cannot set off a flood of them.
const EARNED: f64 = 0.04;
const MOST_SAVED: f64 = 50.0;

struct Known {
    /// A running quantile of service times, over all downstreams.
    late: Option<Duration>,
    hedges: f64,
}

static KNOWN: Mutex<Known> = Mutex::new(Known {
    late: None,
    hedges: MOST_SAVED,
});

fn known<T>(read: impl FnOnce(&mut Known) -> T) -> T {
    read(&mut KNOWN.lock().unwrap())
}

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request.required().iter().map(|to| fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    request.ready(to).await?;
    let mut attempts = FuturesUnordered::new();
    while !request.remaining().is_zero() {
        if attempts.is_empty() || known(Known::may_hedge) {
            attempts.push(request.call(to));
        }
        let patience = known(|known| known.late).unwrap_or(request.remaining() / 20);
        if let Ok(Some(Ok(value))) = timeout(patience, attempts.next()).await {
            known(|known| known.served(value.service_time()));
            attempts.iter_mut().for_each(Call::cancel);
            return Ok(value);
        }
    }
    Err(Error::other("out of time"))
}

impl Known {
    fn may_hedge(&mut self) -> bool {
        let allowed = self.hedges >= 1.0;
        self.hedges -= f64::from(allowed);
        allowed
    }

    /// Steps up and down in such proportion that it settles where [`LATE`] of calls take longer.
    fn served(&mut self, took: Duration) {
        let late = self.late.get_or_insert(took * 2);
        *late = late.mul_f64(1.0 + 0.02 * (f64::from(took > *late) - LATE));
        self.hedges = (self.hedges + EARNED).min(MOST_SAVED);
    }
}
