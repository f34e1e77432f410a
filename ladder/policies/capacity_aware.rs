//! Spends spare places, and only spare places, on the tail.
//!
//! It learns two things of each downstream from its own calls: how long one usually takes, and how
//! many places there are. Where places are plentiful it races copies from the start. Everywhere, it
//! sends another attempt each time the usual latency passes, unless that attempt would only queue.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;

const COPIES: usize = 3;

/// Copies may fill one part in this many of the places. The rest are for first calls and hedges.
const COPY_SHARE: usize = 2;

/// What is known of one downstream.
#[derive(Default)]
struct Known {
    in_flight: usize,
    /// The fewest calls in flight that have ever made the next one queue.
    places: Option<usize>,
    /// A running median of its service times.
    usual: Option<Duration>,
}

static KNOWN: Mutex<BTreeMap<Downstream, Known>> = Mutex::new(BTreeMap::new());

fn known<T>(to: &Downstream, read: impl FnOnce(&mut Known) -> T) -> T {
    read(KNOWN.lock().unwrap().entry(to.service()).or_default())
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
    for _ in 0..known(to, Known::copies) {
        attempt(request, to, winner.clone());
    }
    while !request.remaining().is_zero() {
        let patience = known(to, |known| known.usual).unwrap_or(request.remaining() / 4);
        if let Ok(Some(value)) = timeout(patience, winners.recv()).await {
            return Ok(value);
        }
        if known(to, Known::has_free_place) {
            attempt(request, to, winner.clone());
        }
    }
    Err(Error::other("out of time"))
}

/// Watches the call to its end even if it loses, since it holds a place until then.
fn attempt(request: &Request, to: &Downstream, winner: UnboundedSender<Value>) {
    let ahead = known(to, Known::sent);
    let (call, to) = (request.call(to), to.clone());
    tokio::spawn(async move {
        let result = call.await;
        known(&to, |known| known.ended(ahead, &result));
        result.map(|value| winner.send(value))
    });
}

impl Known {
    fn has_free_place(&mut self) -> bool {
        self.places.is_none_or(|places| self.in_flight < places)
    }

    fn copies(&mut self) -> usize {
        let Some(places) = self.places else {
            return COPIES;
        };
        (places / COPY_SHARE)
            .saturating_sub(self.in_flight + COPIES)
            .clamp(1, COPIES)
    }

    /// Returns how many calls were already in flight.
    fn sent(&mut self) -> usize {
        self.in_flight += 1;
        self.in_flight - 1
    }

    fn ended(&mut self, ahead: usize, result: &Result<Value, Error>) {
        self.in_flight -= 1;
        let queue_wait = match result {
            Ok(value) => value.queue_wait(),
            Err(Error::Timeout { queue_wait }) => *queue_wait,
            Err(_) => return,
        };
        if !queue_wait.is_zero() {
            self.places = Some(self.places.unwrap_or(ahead).min(ahead));
        }
        if let Ok(value) = result {
            let usual = self.usual.get_or_insert(value.service_time());
            *usual = usual.mul_f64(if value.service_time() >= *usual {
                1.02
            } else {
                1.0 / 1.02
            });
        }
    }
}
