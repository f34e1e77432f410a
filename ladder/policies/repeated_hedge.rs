//! Sends another attempt each time a delay passes, while few enough calls are in flight to that downstream.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;

const DELAY_MS: u64 = 4;
const ATTEMPTS: u64 = 16;
const IN_FLIGHT: u64 = 8;

static SENT: Mutex<BTreeMap<Downstream, u64>> = Mutex::new(BTreeMap::new());

fn in_flight<T>(to: &Downstream, read: impl FnOnce(&mut u64) -> T) -> T {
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
    let (winner, mut winners) = unbounded_channel();
    let mut attempts = 0;
    while !request.remaining().is_zero() {
        if attempts == 0 || (attempts < ATTEMPTS && in_flight(to, |calls| *calls < IN_FLIGHT)) {
            attempt(request, to, winner.clone());
            attempts += 1;
        }
        if let Ok(Some(value)) = timeout(Duration::from_millis(DELAY_MS), winners.recv()).await {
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
