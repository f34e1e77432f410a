//! Sends each call to the least loaded replica. If that one is busy, it ties the call to the next least
//! loaded, so that whichever has a place first serves it.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;

use futures::future::try_join_all;
use tailbench_abi::{Digest, Downstream, Error, Request, Value};

/// Calls in flight, by downstream and replica.
static LOADS: Mutex<BTreeMap<Downstream, Vec<i64>>> = Mutex::new(BTreeMap::new());

fn loads<T>(to: &Downstream, read: impl FnOnce(&mut [i64]) -> T) -> T {
    read(
        LOADS
            .lock()
            .unwrap()
            .entry(to.service())
            .or_insert_with(|| vec![0; to.replicas()]),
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
    if to.shards() > 0 {
        return request.call(to).await;
    }
    let chosen = loads(to, |loads| {
        let mut replicas: Vec<usize> = (0..loads.len()).collect();
        replicas.sort_by_key(|&replica| loads[replica]);
        replicas.truncate(if loads[replicas[0]] > 0 && to.ties() {
            2
        } else {
            1
        });
        replicas
    });
    let count = |change| {
        loads(to, |loads| {
            chosen.iter().for_each(|&replica| loads[replica] += change)
        })
    };
    let call = match chosen[..] {
        [first, second] => request.call(to).tied(first, second),
        _ => request.call(to).on(chosen[0]),
    };
    count(1);
    let result = call.await;
    count(-1);
    result
}
