//! One program for any system. It learns each downstream as it runs, and spends its quota where that helps most.
//!
//! While a call is out, it asks now and then: is a further attempt likely to decide a request that is headed for the
//! tail, or would a little patience save the token? The price of a token rises as they run out.
//!
//! Each mechanism has a parameter that turns it off, so that a sweep can show what it is worth.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::process::ExitCode;
use std::sync::{LazyLock, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tailbench_abi::{Call, Digest, Downstream, Error, Request, Value, param, param_int};
use tokio::time::{Instant, timeout};

/// How many outcomes of a further attempt are weighed.
const OUTCOMES: usize = 12;
/// With fewer latencies than this, nothing is known.
const LEAST_KNOWN: usize = 16;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static SERVICES: Mutex<BTreeMap<Downstream, Service>> = Mutex::new(BTreeMap::new());
/// Of whole requests.
static LATENCIES: Mutex<Recent> = Mutex::new(Recent::new());

/// In milliseconds, as all times here are.
fn now() -> f64 {
    START.elapsed().as_secs_f64() * 1e3
}

fn known<T>(to: &Downstream, read: impl FnOnce(&mut Service) -> T) -> T {
    let mut all = SERVICES.lock().unwrap();
    read(all.entry(to.service()).or_insert_with(|| Service::new(to)))
}

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let start = now();
    let tail = LATENCIES
        .lock()
        .unwrap()
        .quantile(param("tail", 0.97, 0.5..=0.995));
    let stages = Vec::from_iter(request.stages());
    let usual = |stage: &&[Downstream]| {
        let each = stage
            .iter()
            .map(|to| known(to, |service| service.times.quantile(0.7)));
        each.fold(0.0, f64::max)
    };
    let spare =
        (request.required().len() - request.quorum()) * param_int("quorum", 1, 0..=1) as usize;

    let mut values = Vec::new();
    for (number, stage) in stages.iter().enumerate() {
        request.stage(number).await?;
        // Any later than this, and the request is likely to end in the tail.
        let due = start + tail - stages[number + 1..].iter().map(usual).sum::<f64>();
        let mut fetches =
            FuturesUnordered::from_iter(stage.iter().map(|to| fetch(&request, to, due)));
        let needed = values.len() + stage.len() - spare;
        while values.len() < needed {
            values.extend(fetches.next().await.ok_or(Error::Failed)?.ok());
        }
    }
    LATENCIES.lock().unwrap().add(now() - start, 512);
    Ok(request.digest(&values))
}

async fn fetch(request: &Request, to: &Downstream, due: f64) -> Result<Value, Error> {
    let mut race = Race {
        to,
        out: Vec::new(),
    };
    known(to, Service::earn);
    race.send(request);
    let mut pause = known(to, |service| service.times.quantile(0.5));
    loop {
        // Tokio rounds a timer up to a whole millisecond.
        let waited = Duration::from_secs_f64(pause.max(1.0) / 1e3 - 0.0005);
        match timeout(waited, race.next()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if race.out.is_empty() => {
                if param_int("retry", 1, 0..=1) == 0 || !known(to, Service::spend) {
                    return Err(error);
                }
                race.send(request);
            }
            _ if request.remaining().is_zero() => return Err(Error::other("out of time")),
            _ => {}
        }
        while known(to, |service| {
            service.is_worth_a_token(&race.out, due) && service.spend()
        }) {
            race.send(request);
        }
        pause = known(to, |service| service.times.quantile(0.5)) * param("step", 0.3, 0.05..=1.0);
    }
}

/// One attempt that is out.
struct Attempt {
    call: Call,
    replica: usize,
    sent: f64,
    /// When it is thought to have left the queue.
    served_from: f64,
}

/// The attempts at one value.
struct Race<'a> {
    to: &'a Downstream,
    out: Vec<Attempt>,
}

impl Race<'_> {
    fn send(&mut self, request: &Request) {
        let (replica, wait) = known(self.to, |service| {
            let replica = service.best_replica(&self.out);
            service.replicas[replica].out += 1.0;
            (replica, service.replicas[replica].wait.get())
        });
        let mut call = request.call(self.to);
        if self.to.shards() == 0 && param_int("balance", 1, 0..=1) == 1 {
            call = call.on(replica);
        }
        self.out.push(Attempt {
            call,
            replica,
            sent: now(),
            served_from: now() + wait,
        });
    }

    /// The next attempt to end.
    async fn next(&mut self) -> Result<Value, Error> {
        poll_fn(|context| {
            for position in 0..self.out.len() {
                if let Poll::Ready(result) = self.out[position].call.poll_unpin(context) {
                    let attempt = self.out.remove(position);
                    known(self.to, |service| service.learn(&attempt, &result));
                    return Poll::Ready(result);
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// The losers give up their places where they can, and are watched to their ends, since they are the slow ones.
impl Drop for Race<'_> {
    fn drop(&mut self) {
        for mut attempt in self.out.drain(..) {
            if param_int("cancel", 1, 0..=1) == 1 {
                attempt.call.cancel();
            }
            let to = self.to.clone();
            tokio::spawn(async move {
                let result = (&mut attempt.call).await;
                known(&to, |service| service.learn(&attempt, &result));
            });
        }
    }
}

/// What is known of one downstream.
struct Service {
    /// Of service alone, with no waiting.
    times: Recent,
    replicas: Vec<Replica>,
    /// Never more than the downstream counts.
    tokens: f64,
    extra: f64,
    burst: f64,
}

#[derive(Clone, Default)]
struct Replica {
    out: f64,
    /// How long its latest calls queued.
    wait: Fading,
    /// How much longer than usual its latest calls were served.
    excess: Fading,
}

impl Service {
    fn new(to: &Downstream) -> Self {
        // With no quota, it keeps to this share by itself.
        let most = param("extra_load", 0.3, 0.0..=1.0);
        let (extra, burst) = to
            .quota()
            .map_or((most, 20.0), |quota| (quota.extra.min(most), quota.burst));
        let burst = burst.min(70.0 * most).max(1.0);
        let is_usable = to.is_idempotent() && extra > 0.0;
        Self {
            times: Recent::new(),
            replicas: vec![Replica::default(); if to.shards() == 0 { to.replicas() } else { 1 }],
            tokens: if is_usable { burst } else { 0.0 },
            extra: if is_usable { extra } else { 0.0 },
            burst,
        }
    }

    fn earn(&mut self) {
        self.tokens = (self.tokens + self.extra).min(self.burst);
    }

    /// It rises as the bucket empties, which keeps the last tokens for the worst stragglers.
    fn price(&self) -> f64 {
        let spent = 1.0 - self.tokens / self.burst;
        param("price", 0.02, 0.001..=10.0) * (param("thrift", 6.0, 0.0..=12.0) * spent).exp()
    }

    fn spend(&mut self) -> bool {
        let has_one = self.tokens >= 1.0;
        self.tokens -= f64::from(has_one);
        has_one
    }

    /// The one that should answer soonest, of those that `out` has not tried.
    fn best_replica(&self, out: &[Attempt]) -> usize {
        let usual = self.times.quantile(0.5).max(0.1);
        let lateness = |position: usize| {
            let replica = &self.replicas[position];
            let is_tried = out.iter().any(|attempt| attempt.replica == position);
            let queued =
                replica.out * param("crowding", 0.8, 0.01..=5.0) + f64::from(is_tried) * 10.0;
            queued * usual
                + replica.wait.get() * param("queues", 1.0, 0.0..=5.0)
                + replica.excess.get() * param("health", 1.0, 0.0..=5.0)
        };
        (0..self.replicas.len())
            .min_by(|&a, &b| lateness(a).total_cmp(&lateness(b)))
            .unwrap_or(0)
    }

    /// The chance that none of `out` ends within `ms`.
    fn all_outlast(&self, out: &[Attempt], at: f64, ms: f64) -> f64 {
        let outlasts = |attempt: &Attempt| {
            let age = at - attempt.served_from;
            self.times.share_over(age + ms) / self.times.share_over(age)
        };
        out.iter().map(outlasts).product()
    }

    fn is_worth_a_token(&self, out: &[Attempt], due: f64) -> bool {
        if self.tokens < 1.0
            || self.times.sorted.len() < LEAST_KNOWN
            || out.len() as i64 >= param_int("attempts", 4, 1..=8)
        {
            return false;
        }
        let at = now();
        let usual = self.times.quantile(0.5).max(0.001);
        let wait = self.replicas[self.best_replica(out)].wait.get();

        // The chance that it would win, and so late that sooner is better.
        let decides = |outcome: usize| {
            let takes = wait
                + self
                    .times
                    .quantile((outcome as f64 + 0.5) / OUTCOMES as f64);
            let lateness = (at + takes - due) / usual;
            self.all_outlast(out, at, takes)
                / (1.0 + (-param("urgency", 3.0, 0.0..=10.0) * lateness).exp())
        };
        let gain = (0..OUTCOMES).map(decides).sum::<f64>() / OUTCOMES as f64;

        // The best chance of needing no token, for each usual time of waiting.
        let saves = |part: f64| (1.0 - self.all_outlast(out, at, part * usual)) / part;
        let saving = [0.25, 0.5, 1.0, 2.0]
            .map(saves)
            .into_iter()
            .fold(0.0, f64::max)
            + param("doubt", 0.01, 0.001..=1.0);

        gain > self.price() * saving
    }

    fn learn(&mut self, attempt: &Attempt, result: &Result<Value, Error>) {
        let usual = self.times.quantile(0.5).max(0.1);
        let took = now() - attempt.sent;
        let replica = &mut self.replicas[attempt.replica];
        replica.out -= 1.0;
        let served = match result {
            Ok(value) => {
                let wait = value.queue_wait().as_secs_f64() * 1e3;
                replica.wait.add(wait, usual);
                took - wait
            }
            // It would have taken longer, by a guess. One that had hardly begun says nothing.
            Err(Error::Canceled) if now() - attempt.served_from > 1.5 * usual => 3.0 * took,
            Err(Error::Canceled | Error::Refused) => return,
            Err(_) => took.max(10.0 * usual),
        };
        replica
            .excess
            .add((served - usual).clamp(0.0, 10.0 * usual), usual);
        self.times
            .add(served, param_int("memory", 512, 32..=100_000) as usize);
    }
}

/// A running mean that fades to zero with no news, so that a replica which is shunned is tried again.
#[derive(Clone, Copy, Default)]
struct Fading {
    value: f64,
    at: f64,
    life: f64,
}

impl Fading {
    fn get(self) -> f64 {
        if self.life > 0.0 {
            self.value * ((self.at - now()) / self.life).exp()
        } else {
            0.0
        }
    }

    fn add(&mut self, news: f64, usual: f64) {
        let value = self.get().midpoint(news);
        *self = Self {
            value,
            at: now(),
            life: usual * param("grudge", 10.0, 1.0..=100.0),
        };
    }
}

/// The latest times, by age and by size.
struct Recent {
    by_age: VecDeque<f64>,
    sorted: Vec<f64>,
}

impl Recent {
    const fn new() -> Self {
        Self {
            by_age: VecDeque::new(),
            sorted: Vec::new(),
        }
    }

    fn rank(&self, ms: f64) -> usize {
        self.sorted.partition_point(|&other| other < ms)
    }

    fn add(&mut self, ms: f64, keep: usize) {
        self.by_age.push_back(ms);
        self.sorted.insert(self.rank(ms), ms);
        if self.by_age.len() > keep
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.sorted.remove(self.rank(oldest));
        }
    }

    /// Zero while there are none.
    fn quantile(&self, share: f64) -> f64 {
        self.sorted
            .get((share * self.sorted.len() as f64) as usize)
            .copied()
            .unwrap_or(0.0)
    }

    /// Never zero, since the next may be the slowest yet.
    fn share_over(&self, ms: f64) -> f64 {
        let count = self.sorted.len() as f64;
        (count - self.rank(ms) as f64 + 0.5) / (count + 0.5)
    }
}
