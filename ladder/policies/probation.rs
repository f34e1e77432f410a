//! Takes a replica out of use once a call to it is overdue, and probes it until it is quick again.
//!
//! A probe is an extra call, so no request waits for one.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::{select_ok, try_join_all};
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::time::{Instant, timeout};

/// A call is overdue at this many times the usual latency.
const OVERDUE: f64 = 2.0;

#[derive(Clone, Default)]
struct Replica {
    in_flight: usize,
    on_probation: bool,
}

struct Known {
    replicas: Vec<Replica>,
    /// A running median of latencies.
    usual: Option<Duration>,
}

static KNOWN: Mutex<BTreeMap<Downstream, Known>> = Mutex::new(BTreeMap::new());

fn known<T>(to: &Downstream, read: impl FnOnce(&mut Known) -> T) -> T {
    let new = || Known {
        replicas: vec![Replica::default(); to.replicas()],
        usual: None,
    };
    read(
        KNOWN
            .lock()
            .unwrap()
            .entry(to.service())
            .or_insert_with(new),
    )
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
    if to.replicas() == 1 || to.shards() > 0 {
        return request.call(to).await;
    }
    let (replica, overdue) = known(to, |known| (known.best(), known.overdue()));
    let mut first = attempt(request, to, replica);
    if let Some(idle) = known(to, Known::unprobed) {
        drop(attempt(request, to, idle));
    }
    if let Ok(result) = timeout(overdue.unwrap_or(request.remaining()), &mut first).await {
        return result;
    }
    let other = known(to, |known| {
        known.replicas[replica].on_probation = true;
        known.best()
    });
    Ok(select_ok([first, attempt(request, to, other)]).await?.0)
}

/// Watched to its end by a task of its own, even if the result is dropped.
fn attempt(
    request: &Request,
    to: &Downstream,
    replica: usize,
) -> impl Future<Output = Result<Value, Error>> + Unpin + use<> {
    known(to, |known| known.replicas[replica].in_flight += 1);
    let (call, to, start) = (request.call(to).on(replica), to.clone(), Instant::now());
    let task = tokio::spawn(async move {
        let result = call.await;
        known(&to, |known| known.ended(replica, start.elapsed(), &result));
        result
    });
    Box::pin(async { task.await.map_err(Error::other)? })
}

impl Known {
    fn overdue(&self) -> Option<Duration> {
        self.usual.map(|usual| usual.mul_f64(OVERDUE))
    }

    fn best(&self) -> usize {
        let ranked = self
            .replicas
            .iter()
            .enumerate()
            .min_by_key(|(_, replica)| (replica.on_probation, replica.in_flight));
        ranked.map_or(0, |(index, _)| index)
    }

    fn unprobed(&mut self) -> Option<usize> {
        self.replicas
            .iter()
            .position(|replica| replica.on_probation && replica.in_flight == 0)
    }

    fn ended(&mut self, replica: usize, took: Duration, result: &Result<Value, Error>) {
        let usual = self.usual.get_or_insert(took);
        *usual = usual.mul_f64(if took > *usual { 1.02 } else { 1.0 / 1.02 });
        let is_quick = result
            .as_ref()
            .is_ok_and(|value| Some(value.service_time()) <= self.overdue());
        self.replicas[replica].in_flight -= 1;
        self.replicas[replica].on_probation = !is_quick;
    }
}
