// A model wrote this from an `init` folder alone, before any eval. It is a measurement: leave it as it is.

//! Balances, hedges, holds back and sheds calls. What a request requires decides the role:
//!
//! - Before tiers, it sends every call to the tier's first replica, so that one instance sees all that tier's
//!   traffic. The deadline that it passes on also says how many calls the request has still to make.
//! - Before a store of few replicas, it keeps the store's queue short by holding back calls that have time to
//!   spare. Once that is not enough, it sheds the requests with the most work left.
//! - Before a store of many replicas, it takes turns by trace, avoids replicas that look slow, and hedges.
//!
//! Times are in seconds. A *unit* is the mean service time of a healthy replica.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::process::ExitCode;
use std::sync::{LazyLock, Mutex};
use std::task::Poll;
use std::time::Duration;

use tailbench_abi::{Call, Digest, Downstream, Error, Request, Value};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

/// A tier's deadline in milliseconds, modulo this, is the number of calls that follow.
const CODES: u64 = 4;
/// The mean number of store calls behind a call to a tier.
const CALLS_PER_TIER: f64 = 1.33;
/// The share of replicas that are slow at any time.
const SLOW_SHARE: f64 = 0.16;
/// How many times slower they typically are.
const SLOW_FACTOR: f64 = 3.3;
/// The longest hold, as a share of the time that a request is given.
const MAX_HOLD: f64 = 0.68;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static STORES: Mutex<BTreeMap<Downstream, Store>> = Mutex::new(BTreeMap::new());

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

fn now() -> f64 {
    START.elapsed().as_secs_f64()
}

fn span(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(3600.0)).unwrap_or_default()
}

fn with<T>(downstream: &Downstream, act: impl FnOnce(&mut Store) -> T) -> T {
    let mut stores = STORES.lock().unwrap();
    let store = stores.entry(downstream.service());
    act(store.or_insert_with(|| Store::new(downstream)))
}

/// Bayes' rule, for evidence with this likelihood ratio.
fn posterior(prior: f64, ratio: f64) -> f64 {
    prior * ratio / (prior * ratio + 1.0 - prior)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let values = if request.required().iter().any(Downstream::is_tier) {
        call_tiers(&request).await?
    } else {
        call_stores(&request).await?
    };
    Ok(request.digest(&values))
}

async fn call_tiers(request: &Request) -> Result<Vec<Value>, Error> {
    let required = request.required();
    let mut values = Vec::with_capacity(required.len());
    for (index, tier) in required.iter().enumerate() {
        request.ready(tier).await?;
        let later = ((required.len() - index - 1) as u64).min(CODES - 1);
        let mut failures = 0;
        values.push(loop {
            let left = request.remaining();
            if left.is_zero() || failures > 12 {
                return Err(Error::other("out of time"));
            }
            let least = left.as_millis() as u64 + 2;
            let coded = Duration::from_millis(least + (later + CODES - least % CODES) % CODES);
            match request.call(tier).on(0).with_deadline(coded).await {
                Ok(value) => break value,
                Err(Error::TurnedAway) => {
                    // A caller who retries should come back as late as possible, when the overload may be over.
                    sleep(request.remaining().saturating_sub(Duration::from_millis(3))).await;
                    return Err(Error::other("deferred"));
                }
                Err(_) => failures += 1,
            }
        });
    }
    Ok(values)
}

async fn call_stores(request: &Request) -> Result<Vec<Value>, Error> {
    let required = request.required();
    let given = request.remaining().as_secs_f64();
    let in_tier = required.iter().all(|store| Kind::of(store) != Kind::Wide);
    let (left, later) = if in_tier {
        // Rounding up undoes the rounding of the deadline, and the coding added 3 ms on average.
        let millis = (request.remaining().as_nanos() as u64).div_ceil(1_000_000);
        ((millis as f64 - 3.0) / 1e3, (millis % CODES) as f64)
    } else {
        (given, 0.0)
    };
    let mut job = Job {
        deadline: now() + left,
        cutoff: now() + given,
        own: 0.0,
        later,
        lag: 0.0,
    };
    for downstream in required {
        job.lag = with(downstream, |store| store.meet(request, left));
    }
    let mut values = Vec::with_capacity(required.len());
    for (index, downstream) in required.iter().enumerate() {
        request.ready(downstream).await?;
        job.own = (required.len() - index) as f64;
        values.push(if in_tier {
            let _place = admit(downstream, job).await?;
            if Kind::of(downstream) == Kind::Single {
                retry(request, downstream, job, index == 0).await?
            } else {
                race(request, downstream, job).await?
            }
        } else {
            race(request, downstream, job).await?
        });
    }
    Ok(values)
}

/// What is known of the request behind a store call.
#[derive(Clone, Copy)]
struct Job {
    /// The best estimate of the whole request's deadline.
    deadline: f64,
    /// When an answer is surely of no use.
    cutoff: f64,
    /// Store calls that this handler has still to make, this one included.
    own: f64,
    /// Calls to tiers that follow this handler's answer.
    later: f64,
    /// About how many attempts its caller has given up.
    lag: f64,
}

/// A place in a store's window, which is given back on drop.
struct Place<'a>(&'a Downstream);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        with(self.0, |store| {
            store.busy -= 1.0;
            store.release();
        });
    }
}

/// Sheds the call, or waits until it is its turn or it has no time to spare.
async fn admit(downstream: &Downstream, job: Job) -> Result<Place<'_>, Error> {
    let (go, mut turn) = oneshot::channel();
    let (latest, tick) = with(downstream, |store| {
        store.steer();
        if store.sheds(job) {
            return Err(Error::TurnedAway);
        }
        let latest = if job.lag > 0.0 {
            0.0
        } else {
            job.deadline - store.reserve(job)
        };
        store.calls += 1.0;
        store.held.push(Held {
            deadline: job.deadline,
            latest,
            go,
        });
        store.release();
        Ok((latest, 2.0 * store.unit))
    })?;
    while timeout(span((latest - now()).min(tick).max(2e-4)), &mut turn)
        .await
        .is_err()
    {
        with(downstream, Store::release);
    }
    Ok(Place(downstream))
}

/// Calls a store of one replica until it answers, or another attempt is not worth its load.
async fn retry(
    request: &Request,
    downstream: &Downstream,
    job: Job,
    first: bool,
) -> Result<Value, Error> {
    let mut refusals = 0;
    for _ in 0..24 {
        let sent = now();
        let (id, patience) = with(downstream, |store| {
            // A call that starts later would probably hold a place only to time out.
            let useful = (store.horizon / 4.0 - 0.75 * store.unit).max(2.0 * store.unit);
            (store.depart(0), useful.min(job.cutoff - sent))
        });
        let result = request.call(downstream).with_deadline(span(patience)).await;
        let sheds = with(downstream, |store| {
            store.land(0, id);
            let took = now() - sent;
            match &result {
                Ok(value) => {
                    store.note_wait(value.queue_wait().as_secs_f64());
                    store.samples += 1.0;
                    let error = value.service_time().as_secs_f64() - store.unit;
                    store.unit = (store.unit + error * (1.0 / store.samples).max(0.015)).max(1e-4);
                    return false;
                }
                Err(Error::Timeout { queue_wait }) => {
                    store.horizon = store.horizon.max(4.0 * took);
                    store.note_wait(queue_wait.as_secs_f64());
                }
                Err(Error::Dropped) => store.note_wait(took),
                Err(_) => {}
            }
            store.steer();
            store.sheds(job)
        });
        match result {
            Ok(value) => return Ok(value),
            Err(_) if sheds => break,
            Err(Error::Refused) => {
                refusals += 1;
                // With no work to lose, leave the retry to the caller.
                if first && refusals >= 3 {
                    return Err(Error::Refused);
                }
                sleep(Duration::from_millis(2)).await;
            }
            Err(_) => {}
        }
    }
    Err(Error::TurnedAway)
}

struct Attempt {
    call: Call,
    id: u64,
    replica: usize,
    sent: f64,
}

/// Calls the best replica, and others as well while the answer is overdue.
async fn race(request: &Request, downstream: &Downstream, job: Job) -> Result<Value, Error> {
    let mut live: Vec<Attempt> = Vec::new();
    let mut sent = 0;
    let mut refusals = 0;
    let mut next = 0.0;
    let outcome = loop {
        let time = now();
        if time >= job.cutoff {
            break Err(Error::TurnedAway);
        }
        if time >= next {
            next = with(downstream, |store| {
                let too_late = !live.is_empty() && job.deadline - time < 0.8 * store.unit;
                if too_late || live.len() >= 4 || sent >= 40 {
                    return time + store.unit;
                }
                let (attempt, delay) = store.send(request, downstream, job, &live, sent == 0);
                live.push(attempt);
                sent += 1;
                time + delay
            });
        }
        let mut timer = pin!(sleep(span((next.min(job.cutoff) - time).max(2e-4))));
        let ended = poll_fn(|cx| {
            for (index, attempt) in live.iter_mut().enumerate() {
                if let Poll::Ready(result) = Pin::new(&mut attempt.call).poll(cx) {
                    return Poll::Ready(Some((index, result)));
                }
            }
            timer.as_mut().poll(cx).map(|()| None)
        })
        .await;
        let Some((index, result)) = ended else {
            continue;
        };
        let attempt = live.remove(index);
        let unit = with(downstream, |store| {
            store.observe(&attempt, &result);
            if result == Err(Error::Refused) {
                refusals += 1;
                store.refused_at = now();
                store.credit += if refusals == 1 { 0.6 } else { 1.0 };
            }
            store.unit
        });
        match result {
            Ok(value) => break Ok(value),
            Err(Error::Refused) => next = now() + unit * if live.is_empty() { 0.3 } else { 0.6 },
            Err(_) if live.is_empty() => next = 0.0,
            Err(_) => {}
        }
    };
    for mut attempt in live {
        attempt.call.cancel();
        let downstream = downstream.clone();
        // A loser still says how its replica is doing.
        tokio::spawn(async move {
            let result = (&mut attempt.call).await;
            with(&downstream, |store| store.observe(&attempt, &result));
        });
    }
    outcome
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// One replica behind tiers, which times calls out after a quarter of the budget.
    Single,
    /// A few replicas behind tiers. This instance sees much of their traffic.
    Narrow,
    /// Many replicas, called by the whole fleet. This instance sees little of their traffic.
    Wide,
}

impl Kind {
    fn of(downstream: &Downstream) -> Self {
        match downstream.replicas() {
            0..=1 => Self::Single,
            2..=6 => Self::Narrow,
            _ => Self::Wide,
        }
    }
}

#[derive(Clone, Default)]
struct Replica {
    /// The chance that it was slow at `slow_at`, less `SLOW_SHARE`.
    suspicion: f64,
    slow_at: f64,
    /// Its queue wait as last seen, and when.
    wait: Option<(f64, f64)>,
    /// When it last finished one of this instance's calls.
    done_at: f64,
    /// The id and start of each call under way, oldest first.
    flights: Vec<(u64, f64)>,
}

struct Held {
    deadline: f64,
    /// When it must go, whatever the queue.
    latest: f64,
    go: oneshot::Sender<()>,
}

struct Store {
    kind: Kind,
    replicas: Vec<Replica>,
    places: f64,
    /// The most time that a request has had left: about the budget, or a caller's wait.
    horizon: f64,
    unit: f64,
    /// The mean and variance of the logarithm of healthy service times, and the weight behind them.
    log_mean: f64,
    log_variance: f64,
    samples: f64,
    /// The recent queue wait over all replicas, and when it was last sampled.
    wait: f64,
    wait_at: f64,
    /// This instance's guess at its unspent share of the quota.
    credit: f64,
    refused_at: f64,
    last_id: u64,
    /// The age that a request must reach before its call goes, when the window is just full.
    hold: f64,
    steered_at: f64,
    held: Vec<Held>,
    /// Calls that were released and have not ended.
    busy: f64,
    /// Calls admitted since `born`.
    calls: f64,
    born: f64,
    /// Rising traces, with the time at which each began. A trace far behind its time is a retry.
    origins: VecDeque<(u64, f64)>,
}

impl Store {
    fn new(downstream: &Downstream) -> Self {
        Self {
            kind: Kind::of(downstream),
            replicas: vec![Replica::default(); downstream.replicas().max(1)],
            places: 1.0,
            horizon: 0.0,
            unit: 0.0,
            log_mean: 0.0,
            log_variance: 0.18,
            samples: 2.0,
            wait: 0.0,
            wait_at: now(),
            credit: 0.0,
            refused_at: f64::NEG_INFINITY,
            last_id: 0,
            hold: -1.0,
            steered_at: now(),
            held: Vec::new(),
            busy: 0.0,
            calls: 0.0,
            born: now(),
            origins: VecDeque::new(),
        }
    }

    /// Learns from a new request, and gives its `Job::lag`.
    fn meet(&mut self, request: &Request, left: f64) -> f64 {
        self.horizon = self.horizon.max(left).max(0.01);
        if self.unit == 0.0 {
            self.guess_unit(request.required().len());
        }
        if self.kind != Kind::Narrow {
            return 0.0;
        }
        let began = now() + left - self.horizon;
        let trace = request.trace();
        let index = self.origins.partition_point(|&(seen, _)| seen < trace);
        if let Some(&(_, origin)) = self.origins.get(index) {
            let lag = (began - origin) / self.horizon;
            return if lag > 0.5 { lag.min(2.2) } else { 0.0 };
        }
        self.origins.push_back((trace, began));
        if self.origins.len() > 1024 {
            self.origins.pop_front();
        }
        0.0
    }

    /// Makes a first guess at the service time from the budget.
    fn guess_unit(&mut self, calls: usize) {
        self.unit = self.horizon
            / if self.kind == Kind::Narrow {
                20.0
            } else {
                31.0
            };
        if self.kind == Kind::Wide {
            // The service time at which replicas of one place would be three quarters busy.
            let one_place = 0.74 * self.replicas.len() as f64 / (300.0 * calls as f64);
            self.places = if self.unit > 1.42 * one_place {
                2.0
            } else {
                1.0
            };
            let by_load = one_place * self.places;
            self.samples = 5.0;
            if (by_load / self.unit).ln().abs() < 0.35 {
                self.unit = by_load.powf(0.7) * self.unit.powf(0.3);
                self.samples = 15.0;
            }
            self.wait = self.unit / self.places.sqrt();
        }
        self.log_mean = self.unit.ln() - self.log_variance / 2.0;
    }

    fn depart(&mut self, replica: usize) -> u64 {
        self.last_id += 1;
        self.replicas[replica].flights.push((self.last_id, now()));
        self.last_id
    }

    fn land(&mut self, replica: usize, id: u64) {
        self.replicas[replica]
            .flights
            .retain(|flight| flight.0 != id);
    }

    fn note_wait(&mut self, wait: f64) {
        let time = now();
        let (gain, most) = match self.kind {
            Kind::Single => (
                1.0 - 0.7 * ((self.wait_at - time) / (3.0 * self.unit)).exp(),
                wait,
            ),
            Kind::Narrow => (
                1.0 - 0.9 * ((self.wait_at - time) / (4.0 * self.unit)).exp(),
                5.0 * self.unit,
            ),
            Kind::Wide => (0.03, 4.0 * self.unit),
        };
        self.wait += gain * (wait.min(most) - self.wait);
        self.wait_at = time;
    }

    /// The queue wait that a call should expect now.
    fn queue(&self) -> f64 {
        let time = now();
        let stale = (time - self.wait_at - 4.0 * self.unit).max(0.0);
        let seen = self.wait * (-stale / (12.0 * self.unit)).exp();
        match self.replicas[0].flights.first() {
            Some(&(_, sent)) if self.kind == Kind::Single => {
                seen.max(time - sent - 2.2 * self.unit)
            }
            _ => seen,
        }
    }

    /// The queue wait at which calls start to fail.
    fn room(&self) -> f64 {
        if self.kind == Kind::Single {
            (self.horizon / 4.0 - 2.0 * self.unit).max(2.0 * self.unit)
        } else {
            (0.15 * self.horizon).clamp(2.2 * self.unit, 3.6 * self.unit)
        }
    }

    /// How much of the longest hold is in use.
    fn fullness(&self) -> f64 {
        (self.hold / (MAX_HOLD * self.horizon)).max(0.0)
    }

    /// The queue wait to aim for. It rises with the backlog, which keeps the holds of different tiers alike.
    fn target(&self) -> f64 {
        self.room() * (0.40 + 0.22 * self.fullness())
    }

    /// The number of calls under way that suits the target, and the extra hold for each call beyond it.
    fn window(&self) -> (f64, f64) {
        let usual_load = if self.kind == Kind::Single {
            0.95
        } else {
            0.58
        };
        let rate = (self.calls + 10.0) / (now() - self.born + 0.1) / usual_load;
        (
            rate * (self.target() + self.unit),
            (2.5 / rate).min(5.0 * self.unit),
        )
    }

    /// Lengthens the hold while the queue is above its target, and shortens it while below.
    fn steer(&mut self) {
        let time = now();
        let step = (time - self.steered_at).min(20.0 * self.unit);
        self.steered_at = time;
        let gain = if self.kind == Kind::Single {
            0.42
        } else {
            0.65
        };
        let speed = (gain * (self.queue() - self.target()) / self.unit).clamp(-1.0, 1.2);
        let (window, stiffness) = self.window();
        let least = -(stiffness * (0.5 + window.sqrt())).min(5.0 * self.unit);
        self.hold = (self.hold + speed * step)
            .max(least)
            .min(MAX_HOLD * self.horizon);
    }

    /// Lets go the calls that cannot wait, and then those of the oldest requests while the window allows.
    fn release(&mut self) {
        self.steer();
        let time = now();
        let (window, stiffness) = self.window();
        self.held.sort_by(|a, b| a.deadline.total_cmp(&b.deadline));
        while let Some(oldest) = self.held.first() {
            let age = self.horizon - (oldest.deadline - time);
            let due = age >= self.hold + stiffness * (self.busy + 0.5 - window);
            let urgent = self.held.iter().position(|held| held.latest <= time + 1e-3);
            let Some(index) = urgent.or(due.then_some(0)) else {
                break;
            };
            if self.held.remove(index).go.send(()).is_ok() {
                self.busy += 1.0;
            }
        }
    }

    /// The time that a request should keep for its remaining calls.
    fn reserve(&self, job: Job) -> f64 {
        let each = self.queue().max(0.62 * self.room()) + 1.15 * self.unit;
        let calls = job.own + CALLS_PER_TIER * job.later + 0.5 * job.later.sqrt();
        let margin = match self.kind {
            Kind::Single => 0.11 * self.horizon + 2.0 * self.unit,
            _ => 3.5 * self.unit,
        };
        calls * each + margin
    }

    /// Whether the work that a request has left is worth more to others than its own chance of success.
    fn sheds(&self, job: Job) -> bool {
        let left = job.deadline - now();
        let (queue, room) = (self.queue(), self.room());
        let later = CALLS_PER_TIER * job.later;
        let work = job.own + later;
        let each_later = 0.85 * queue.min(0.7 * room) + 1.1 * self.unit;
        let need = job.own * (queue + self.unit) + later * each_later;
        let variance =
            work * (0.6 * self.unit + 0.3 * queue).powi(2) + 0.22 * job.later * each_later.powi(2);
        let chance = 1.0 / (1.0 + (1.7 * (need - left) / variance.sqrt()).exp());
        let pressure = self.fullness() + 1.5 * (queue / room - 0.62);
        let worth = chance * (1.0 + 0.3 * job.lag) / work;
        let base = if self.kind == Kind::Single {
            0.36
        } else {
            0.28
        };
        now() >= job.cutoff || chance < 0.02 || pressure > base + 3.2 * worth
    }

    /// The chance that a replica is slow, from the calls that have ended.
    fn slow(&self, replica: usize) -> f64 {
        let replica = &self.replicas[replica];
        let memory = if self.kind == Kind::Wide { 1.15 } else { 0.5 };
        SLOW_SHARE + replica.suspicion * ((replica.slow_at - now()) / memory).exp()
    }

    /// Weighs evidence that a replica is slow, and gives the new chance.
    fn suspect(&mut self, replica: usize, ratio: f64) -> f64 {
        let slow = posterior(self.slow(replica), ratio).clamp(0.01, 0.97);
        self.replicas[replica].suspicion = slow - SLOW_SHARE;
        self.replicas[replica].slow_at = now();
        slow
    }

    /// How much likelier a slow replica is than a healthy one to leave a call unanswered for `age` units.
    fn overdue(&self, age: f64) -> f64 {
        let healthy = (age - 1.0).max(0.0) / (self.wait / self.unit + 0.55);
        (healthy - (age - 2.0).max(0.0) / 9.0).min(3.6).exp()
    }

    /// A replica's queue wait in units: the last one seen, fading to the usual.
    fn backlog(&self, replica: usize) -> f64 {
        let memory = self.unit * if self.kind == Kind::Wide { 8.0 } else { 3.0 };
        let seen = self.replicas[replica].wait;
        let excess = seen.map_or(0.0, |(wait, at)| {
            (wait - self.wait) * ((at - now()) / memory).exp()
        });
        (self.wait + excess) / self.unit
    }

    /// The expected latency of a call to a replica, in units. `haste` weighs the call's own service time.
    fn cost(&self, index: usize, haste: f64) -> f64 {
        let replica = &self.replicas[index];
        let flights = replica.flights.len() as f64;
        let oldest = replica.flights.first().map_or(now(), |flight| flight.1);
        if self.kind == Kind::Wide {
            let age = (now() - oldest) / self.unit;
            let slow = posterior(self.slow(index), self.overdue(age));
            let queue = self.backlog(index).max(0.6 * (age - 1.0));
            return 1.0 + queue + slow * (SLOW_FACTOR + 4.0) + 0.8 * flights / self.places;
        }
        let stall = (now() - oldest.max(replica.done_at)) / self.unit;
        let slow = posterior(self.slow(index), self.overdue(stall));
        let pace = 1.0 + slow * (SLOW_FACTOR - 1.0);
        let ahead = (flights - 0.6 * (self.places - 1.0)).max(0.0) / self.places;
        pace * (haste + 1.15 * ahead) + 0.45 * self.backlog(index) + (stall - 2.5).max(0.0)
    }

    /// How many units to wait before a hedge: longer where tokens are few or a loser cannot be canceled.
    fn patience(&self, downstream: &Downstream, extra: f64) -> f64 {
        let thrift = (-0.07 * self.credit).exp();
        let waste = if downstream.cancels_running() {
            0.0
        } else if downstream.cancels_queued() {
            0.5
        } else {
            1.0
        };
        let spread = self.log_variance.sqrt();
        if self.kind == Kind::Wide {
            let affordable = 1.45 * extra.max(0.02).powf(-0.6) * self.places.powf(-0.2) * thrift;
            let useful =
                1.1 + 1.4 * spread + 0.7 * waste + (1.1 + 0.9 * waste) * self.wait / self.unit;
            affordable.max(useful).min(13.0)
        } else {
            (2.0 + 2.5 * spread + 0.8 * waste + 1.5 * self.queue() / self.unit) * thrift.max(1.0)
        }
    }

    /// Makes an attempt at the best replica, and says how long to wait before the next.
    fn send(
        &mut self,
        request: &Request,
        downstream: &Downstream,
        job: Job,
        live: &[Attempt],
        first: bool,
    ) -> (Attempt, f64) {
        let time = now();
        let count = self.replicas.len();
        let extra = downstream.quota().map_or(0.3, |quota| quota.extra);
        let wide = self.kind == Kind::Wide;
        let home = (request.trace() % count as u64) as usize;
        // Under overload, slow replicas are put to use by the calls that can afford them.
        let relaxed =
            !wide && self.hold > 0.0 && job.deadline - time > self.reserve(job) + 2.0 * self.unit;
        let mut ranks: Vec<(f64, usize)> = (0..count)
            .map(|step| {
                let replica = (home + step) % count;
                let mut cost = self.cost(replica, if relaxed { 0.4 } else { 1.0 });
                // Those whose turn is next have gone longest without a call.
                cost += step as f64 / count as f64 * if wide { 0.4 / self.places } else { 0.02 };
                if wide && first && step == 0 {
                    // Turns spread the fleet's calls evenly, which is worth more than a small private gain.
                    cost -= 1.2 + 0.7 * self.wait / self.unit;
                }
                if live.iter().any(|attempt| attempt.replica == replica) {
                    cost += 100.0;
                }
                (cost, replica)
            })
            .collect();
        ranks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (replica, other) = (ranks[0].1, ranks[1.min(count - 1)].1);

        self.credit = (self.credit + if first { 0.8 * extra } else { -1.0 }).clamp(-10.0, 3.5);
        let doubtful = if wide {
            self.cost(replica, 1.0) > 2.0 + self.wait / self.unit
        } else {
            self.replicas[replica].flights.len() as f64 >= self.places
        };
        let spare = self.credit > 2.0 && time - self.refused_at > 0.7;
        let mut call = request.call(downstream);
        call = if first && downstream.ties() && spare && doubtful && other != replica {
            self.credit -= 1.0;
            call.tied(replica, other)
        } else {
            call.on(replica)
        };

        let patience = self.patience(downstream, extra);
        let mut useful = job.cutoff - time;
        if wide
            && first
            && extra > 0.09
            && !downstream.cancels_queued()
            && time - self.refused_at > 0.3
        {
            // The deadline stands in for canceling a call that a hedge has replaced.
            useful = useful.min((patience + 1.5) * self.unit);
        }
        let attempt = Attempt {
            call: call.with_deadline(span(useful)),
            id: self.depart(replica),
            replica,
            sent: time,
        };
        let delay = if first || !wide {
            patience
        } else {
            (0.75 * patience).clamp(2.6, 6.5)
        };
        (attempt, delay * self.unit)
    }

    /// Learns from the end of an attempt.
    fn observe(&mut self, attempt: &Attempt, result: &Result<Value, Error>) {
        let time = now();
        self.land(attempt.replica, attempt.id);
        match result {
            Ok(value) => self.observe_value(value),
            Err(Error::Refused) => {}
            Err(_) => {
                let age = (time - attempt.sent) / self.unit;
                if age > 1.5 {
                    self.suspect(attempt.replica, self.overdue(age));
                    let wait = self.backlog(attempt.replica).max(age - 1.2) * self.unit;
                    self.replicas[attempt.replica].wait = Some((wait, time));
                }
            }
        }
    }

    fn observe_value(&mut self, value: &Value) {
        let time = now();
        let index = value.replica().min(self.replicas.len() - 1);
        let wait = value.queue_wait().as_secs_f64();
        let service = value.service_time().as_secs_f64().max(1e-5);

        let error = service.ln() - self.log_mean;
        let slow_variance = self.log_variance + 0.08;
        let slow_error = (error - SLOW_FACTOR.ln()).powi(2) / slow_variance;
        let evidence = (error.powi(2) / self.log_variance - slow_error) / 2.0;
        let slow = self.suspect(index, 0.85 * evidence.clamp(-4.0, 5.0).exp());

        // The first guess may be far off, so early samples count even if they look slow.
        let weight = (1.0 - slow).max(if self.samples < 15.0 { 0.5 } else { 0.03 });
        let error = error.clamp(-1.5, 1.5);
        self.samples = (self.samples + weight).min(400.0);
        self.log_mean += weight * error / self.samples;
        let step = weight * (error * error - self.log_variance) / (self.samples + 10.0);
        self.log_variance = (self.log_variance + step).clamp(0.06, 0.38);
        self.unit = (self.log_mean + self.log_variance / 2.0).exp();

        if self.kind == Kind::Narrow || slow < 0.5 {
            self.note_wait(wait);
        }
        let replica = &mut self.replicas[index];
        // It was already running when another call ended there.
        if replica.done_at - (time - service) > 0.3 * self.unit {
            self.places = 2.0;
        }
        replica.wait = Some((wait, time - service));
        replica.done_at = time;
    }
}
