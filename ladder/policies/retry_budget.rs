//! Retries a failed call only out of a budget that successes refill, and tells the downstream how late a
//! call may start and still be of use.

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use tailbench_abi::{Digest, Downstream, Error, Request, Value};

/// Each success earns this much of a retry, up to a limit.
const EARNED: f64 = 0.1;
const MOST_SAVED: f64 = 10.0;

/// A call is given this many times the usual service time to finish in.
const MARGIN: f64 = 1.8;

struct Known {
    retries: f64,
    /// A running mean of service times.
    usual: Duration,
}

static KNOWN: Mutex<Known> = Mutex::new(Known {
    retries: MOST_SAVED,
    usual: Duration::ZERO,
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
    loop {
        let latest_start = request
            .remaining()
            .saturating_sub(known(|known| known.usual.mul_f64(MARGIN)));
        match request.call(to).with_deadline(latest_start).await {
            Ok(value) => {
                known(|known| known.succeeded(value.service_time()));
                return Ok(value);
            }
            Err(Error::Failed) if known(Known::may_retry) => {}
            Err(error) => return Err(error),
        }
    }
}

impl Known {
    fn succeeded(&mut self, took: Duration) {
        self.retries = (self.retries + EARNED).min(MOST_SAVED);
        self.usual = self.usual.mul_f64(0.95) + took.mul_f64(0.05);
    }

    fn may_retry(&mut self) -> bool {
        let allowed = self.retries >= 1.0;
        self.retries -= f64::from(allowed);
        allowed
    }
}
