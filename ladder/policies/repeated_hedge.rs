//! Sends another attempt each time a delay passes, while few enough calls are in flight to that downstream.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use tailbench_abi::{Digest, Downstream, Error, Request, Value, param_int};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;

static SENT: Mutex<BTreeMap<Downstream, i64>> = Mutex::new(BTreeMap::new());

fn in_flight<T>(to: &Downstream, read: impl FnOnce(&mut i64) -> T) -> T {
    read(SENT.lock().unwrap().entry(to.service()).or_default())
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
    let delay = Duration::from_millis(param_int("delay_ms", 4, 1..=256) as u64);
    let most_attempts = param_int("attempts", 16, 1..=256);
    let most_in_flight = param_int("in_flight", 8, 1..=256);
    let (winner, mut winners) = unbounded_channel();
    let mut attempts = 0;
    while !request.remaining().is_zero() {
        if attempts == 0
            || (attempts < most_attempts && in_flight(to, |calls| *calls < most_in_flight))
        {
            attempt(request, to, winner.clone());
            attempts += 1;
        }
        if let Ok(Some(value)) = timeout(delay, winners.recv()).await {
            return Ok(value);
        }
    }
    Err(Error::other("out of time"))
}

/// Watches the call to its end even if it loses, since it holds a place until then.
fn attempt(request: &Request, to: &Downstream, winner: UnboundedSender<Value>) {
    in_flight(to, |calls| *calls += 1);
    let (call, to) = (request.call(to), to.clone());
    tokio::spawn(async move {
        let result = call.await;
        in_flight(&to, |calls| *calls -= 1);
        result.map(|value| winner.send(value))
    });
}
