//! Copies the shards that get more than their share to quiet replicas, sends each call to the least
//! loaded holder, and answers as soon as a quorum has.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tailbench_abi::{Digest, Downstream, Error, Request, Value};

/// A shard is copied once each of its holders has served this many of its calls...
const EVIDENCE: f64 = 12.0;
/// ...and that is this much of a replica's fair share of all calls.
const HOT: f64 = 0.45;

struct Shard {
    calls: f64,
    holders: Vec<usize>,
    /// A copy is on its way, or was refused.
    settled: bool,
}

struct Known {
    shards: Vec<Shard>,
    in_flight: Vec<usize>,
    calls: f64,
}

static KNOWN: Mutex<BTreeMap<Downstream, Known>> = Mutex::new(BTreeMap::new());

fn known<T>(to: &Downstream, read: impl FnOnce(&mut Known) -> T) -> T {
    let shard = |shard| Shard {
        calls: 0.0,
        holders: vec![shard % to.replicas()],
        settled: false,
    };
    let new = || Known {
        shards: (0..to.shards()).map(shard).collect(),
        in_flight: vec![0; to.replicas()],
        calls: 0.0,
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
    let mut fetches: FuturesUnordered<_> = request
        .required()
        .iter()
        .map(|to| fetch(&request, to))
        .collect();
    let mut values = Vec::new();
    while values.len() < request.quorum() {
        values.extend(fetches.next().await.ok_or(Error::other("no quorum"))?);
    }
    Ok(request.digest(&values))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    request.ready(to).await?;
    let Some(shard) = request.shard(to) else {
        return request.call(to).await;
    };
    if let Some(target) = known(to, |known| known.wants_copy(shard)) {
        let (copy, to) = (request.copy_shard(to, shard, target), to.clone());
        tokio::spawn(async move {
            if copy.await.is_ok() {
                known(&to, |known| known.copied(shard, target));
            }
        });
    }
    let sent = Sent(to, known(to, |known| known.send(shard)));
    request.call(to).on(sent.1).await
}

/// A call that counts as in flight at a replica.
struct Sent<'a>(&'a Downstream, usize);

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        known(self.0, |known| known.in_flight[self.1] -= 1);
    }
}

impl Known {
    fn send(&mut self, shard: usize) -> usize {
        self.calls += 1.0;
        self.shards[shard].calls += 1.0;
        let holders = self.shards[shard].holders.iter().copied();
        let replica = holders
            .min_by_key(|&replica| self.in_flight[replica])
            .unwrap_or(0);
        self.in_flight[replica] += 1;
        replica
    }

    /// The calls that a replica would have had, were each shard's spread evenly over its holders.
    fn load(&self, replica: usize) -> f64 {
        let held = self
            .shards
            .iter()
            .filter(|shard| shard.holders.contains(&replica));
        held.map(|shard| shard.calls / shard.holders.len() as f64)
            .sum()
    }

    /// The quietest other replica, if `shard` is hot.
    fn wants_copy(&mut self, shard: usize) -> Option<usize> {
        let Shard {
            calls,
            holders,
            settled,
        } = &self.shards[shard];
        let (each, replicas) = (calls / holders.len() as f64, self.in_flight.len());
        if *settled || each < EVIDENCE.max(HOT * self.calls / replicas as f64) {
            return None;
        }
        let target = (0..replicas)
            .filter(|replica| !holders.contains(replica))
            .min_by(|&a, &b| self.load(a).total_cmp(&self.load(b)));
        self.shards[shard].settled = true;
        target
    }

    fn copied(&mut self, shard: usize, replica: usize) {
        self.shards[shard].holders.push(replica);
        self.shards[shard].settled = false;
    }
}
