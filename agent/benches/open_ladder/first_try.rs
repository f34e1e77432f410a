// A model wrote this from an `init` folder alone, before any eval. It is a measurement: leave it as it is.

//! One program for the front, the tiers and every kind of store.
//!
//! - A tier is called on one replica, so that few instances see all of a store's load.
//! - A store of few replicas is *gated*: calls wait here, in order of least slack, and a window keeps the store's own
//!   queue short. Under overload the largest requests give way first.
//! - A store of many replicas is *spread*: round robin over the fleet by trace, around replicas that seem slow, with
//!   hedges and ties paced to the quota.
//!
//! Times are seconds since the instance's first request.

use std::process::ExitCode;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use futures::future::{Either, select, try_join_all};
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static WAKE: Notify = Notify::const_new();
static WORLD: Mutex<World> = Mutex::new(World { services: Vec::new(), wait: 1e-3, trust: 0, started: false });

struct World {
    services: Vec<Service>,
    /// The longest time that any request came with.
    wait: f64,
    /// Positive while deadlines carry hints, which is so only in a tier.
    trust: i32,
    started: bool,
}

impl World {
    fn index(&mut self, downstream: &Downstream, now: f64) -> usize {
        let key = downstream.service();
        self.services.iter().position(|s| s.key == key).unwrap_or_else(|| {
            let index = self.services.len();
            self.services.push(Service::new(key, index, self.wait, now));
            index
        })
    }
}

fn world() -> MutexGuard<'static, World> {
    WORLD.lock().unwrap_or_else(|e| e.into_inner())
}

fn clock() -> f64 {
    let start = *START;
    start.elapsed().as_secs_f64()
}

fn span(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.max(0.0).min(3600.0))
}

fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

fn bayes(p: f64, ratio: f64) -> f64 {
    (p * ratio / (p * ratio + 1.0 - p)).clamp(0.015, 0.97)
}

/// What the front tells a tier about the whole request, in the last 0.2 ms of the call's deadline.
#[derive(Clone, Copy, Default)]
struct Hint {
    done: usize,
    left: usize,
    attempt: usize,
    /// What the later stages take unloaded.
    later: f64,
}

impl Hint {
    const RANGE: u64 = 4 * 4 * 3 * 64 * 64;

    fn pack(self, left: f64, trace: u64) -> Duration {
        let nanos = span(left).as_nanos() as u64;
        let later = (((1.0 + self.later * 1e3).ln() * 10.0).round() as u64).min(63);
        let small = (self.done.min(3) * 4 + self.left.min(3)) * 3 + self.attempt.min(2);
        let code = (small as u64 * 64 + later) * 64 + mix(trace) % 64;
        Duration::from_nanos(nanos.checked_sub(code).map_or(nanos, |n| n / Self::RANGE * Self::RANGE + code))
    }

    fn unpack(left: Duration, trace: u64) -> Option<Self> {
        let code = left.as_nanos() as u64 % Self::RANGE;
        let small = (code / 4096) as usize;
        (code % 64 == mix(trace) % 64).then(|| Self {
            done: small / 12,
            left: small / 3 % 4,
            attempt: small % 3,
            later: (((code / 64 % 64) as f64 / 10.0).exp() - 1.0) / 1e3,
        })
    }
}

/// One required call, and where it stands in its request.
#[derive(Clone)]
struct Job {
    request: Request,
    downstream: Downstream,
    service: usize,
    deadline: f64,
    in_tier: bool,
    /// Counts the stages of the whole request; `later` leaves out this instance's calls to the same service.
    hint: Hint,
    /// This instance's calls still to make to this service, with this one.
    same: f64,
}

enum Event {
    Launched(Attempt),
    Done(u64, Result<Value, Error>),
    Shed,
}

type Events = mpsc::UnboundedSender<Event>;

/// Dropping it gives the attempt up.
struct Attempt {
    id: u64,
    route: Route,
    _keep: oneshot::Sender<()>,
}

#[derive(Clone, Copy)]
struct Route(usize, Option<usize>);

impl Route {
    fn has(self, replica: usize) -> bool {
        self.0 == replica || self.1 == Some(replica)
    }
}

struct Flight {
    id: u64,
    route: Route,
    sent: f64,
    /// Our own calls at that replica when it was sent.
    ahead: f64,
    /// False if it may well be a refusal on its way.
    counted: bool,
}

struct Waiter {
    job: Job,
    since: f64,
    events: Events,
}

/// How a waiting call stands.
#[derive(Clone, Copy)]
struct Standing {
    at: usize,
    /// The least goes first.
    slack: f64,
    /// Time until it is no longer likely to finish.
    spare: f64,
    /// Time left over time needed.
    cover: f64,
    hopeless: bool,
    critical: bool,
}

#[derive(Clone)]
struct Replica {
    /// The chance that it was slow at `slow_at`.
    slow: f64,
    slow_at: f64,
    /// Spread: its queue wait, in calls' time. Gated: others' calls there.
    queue: f64,
    queue_at: f64,
    usual: f64,
}

const BINS: usize = 160;
const BIN: f64 = 0.08;
const LEAST: f64 = 1e-4;
const SLOW_SHARE: f64 = 0.15;
/// What a slow replica costs a call, in calls' time.
const SLOW_COST: f64 = 6.0;

struct Service {
    key: Downstream,
    index: usize,
    spread: bool,
    born: f64,
    serial: u64,
    random: u64,
    bins: [u32; BINS],
    samples: u32,
    median: f64,
    sigma: f64,
    /// A call's mean time when nothing is wrong.
    base: f64,
    places: f64,
    replicas: Vec<Replica>,
    flights: Vec<Flight>,
    extra: f64,
    /// Our share of the quota.
    credit: f64,
    // Tiers.
    crowded: bool,
    // Gated stores.
    waiters: Vec<Waiter>,
    window: f64,
    urgency: f64,
    recent_service: f64,
    recent_queue: f64,
    heard_at: f64,
    newest_answered: f64,
    // Spread stores, in calls' time.
    mean_queue: f64,
    hedge_after: f64,
    hedge_share: f64,
    refused_at: f64,
}

impl Service {
    fn new(key: Downstream, index: usize, wait: f64, now: f64) -> Self {
        let count = key.replicas().max(1);
        let spread = !key.is_tier() && count >= 6;
        let base = wait / if spread { 30.0 } else { 35.0 };
        let extra = key.quota().map_or(0.3, |q| q.extra);
        let bearable = match (key.cancels_running(), key.cancels_queued() || key.honours_deadlines()) {
            (true, _) => 0.16,
            (_, true) => 0.12,
            _ => 0.08,
        };
        let hedge_share = (0.65 * extra).clamp(0.01, bearable);
        let replica = Replica { slow: SLOW_SHARE, slow_at: now, queue: 0.4, queue_at: -10.0, usual: 0.4 };
        Self {
            index,
            spread,
            born: now,
            serial: 0,
            random: index as u64,
            bins: [0; BINS],
            samples: 0,
            median: base * 0.92,
            sigma: 0.42,
            base,
            places: if count <= 2 { (4 / count) as f64 } else { 1.0 },
            replicas: vec![replica; count],
            flights: Vec::new(),
            extra,
            credit: 1.0,
            crowded: false,
            waiters: Vec::new(),
            window: 5.0,
            urgency: 0.0,
            recent_service: base,
            recent_queue: 0.0,
            heard_at: now,
            newest_answered: -1.0,
            mean_queue: 0.7,
            hedge_after: 2.1 + 0.22 / hedge_share,
            hedge_share,
            refused_at: -10.0,
            key,
        }
    }

    fn uniform(&mut self) -> f64 {
        self.random = mix(self.random);
        (self.random >> 11) as f64 / (1_u64 << 53) as f64
    }

    // ---- What is known ----

    fn quantile(&self, share: f64) -> f64 {
        let mut rest = share * f64::from(self.samples);
        for (i, &count) in self.bins.iter().enumerate() {
            let count = f64::from(count);
            if count > 0.0 && rest <= count {
                return LEAST * ((i as f64 + rest / count) * BIN).exp();
            }
            rest -= count;
        }
        self.median
    }

    fn record(&mut self, service: f64) {
        self.bins[(((service / LEAST).max(1.0).ln() / BIN) as usize).min(BINS - 1)] += 1;
        self.samples += 1;
        let n = f64::from(self.samples);
        if self.samples > 64 && self.samples % 8 != 0 {
            return;
        }
        if self.key.is_tier() {
            self.base = 1.3 * self.quantile(0.3);
            return;
        }
        let median = self.quantile(0.46);
        let sigma = (median / self.quantile(0.14)).ln();
        self.sigma = ((sigma * n + 0.42 * 15.0) / (n + 15.0)).clamp(0.22, 0.65);
        // The budget says much about a spread store's calls, so the first samples count for less there.
        let weight = if self.spread { (0.1 + n / 20.0).min(1.0) } else { 1.0 };
        self.median += weight * (median - self.median);
        self.base = self.median * (self.sigma * self.sigma / 2.0).exp();
        if self.samples < 8 {
            self.recent_service = self.base;
        }
    }

    fn slow(&self, replica: usize, now: f64) -> f64 {
        let r = &self.replicas[replica];
        let age = (now - r.slow_at).max(0.0);
        let kept = if r.slow > SLOW_SHARE { -(age / 0.8).powi(2) } else { -age / 1.1 };
        SLOW_SHARE + (r.slow - SLOW_SHARE) * kept.exp()
    }

    fn believe(&mut self, replica: usize, ratio: f64, now: f64) {
        self.replicas[replica].slow = bayes(self.slow(replica, now), ratio);
        self.replicas[replica].slow_at = now;
    }

    /// How much likelier this service time is at a slow replica. `None` if it looks like a pause.
    fn slow_ratio(&self, service: f64) -> Option<f64> {
        let x = (service / self.median).max(0.05).ln();
        let variance = self.sigma * self.sigma + 0.02;
        let density = |mean: f64| (-(x - mean).powi(2) / (2.0 * variance)).exp() + 1e-6;
        let slow = (density(0.85) + density(1.2) + density(1.5)) / 3.0;
        (x < 1.6 + 1.5 * self.sigma).then(|| (slow / density(0.0)).clamp(0.02, 60.0))
    }

    /// The number of our calls at a replica, and the age of the oldest.
    fn own(&self, replica: usize, now: f64) -> (f64, f64) {
        let there = self.flights.iter().filter(|f| f.counted && f.route.has(replica));
        there.fold((0.0, 0.0), |(count, age), f| {
            (count + if f.route.1.is_some() { 0.5 } else { 1.0 }, f64::max(age, now - f.sent))
        })
    }

    /// The replica with the least score, leaving out those that `skip` names.
    fn best(&mut self, now: f64, skip: impl Fn(usize) -> bool) -> Option<(usize, f64)> {
        let mut best: Option<(usize, f64)> = None;
        for replica in (0..self.replicas.len()).filter(|&r| !skip(r)) {
            let score = if self.spread {
                self.spread_score(replica, now) + 0.35 * self.uniform()
            } else {
                self.gated_score(replica, now) + 0.03 * self.base * self.uniform()
            };
            if best.is_none_or(|(_, least)| score < least) {
                best = Some((replica, score));
            }
        }
        best
    }

    // ---- Attempts ----

    fn launch(&mut self, job: &Job, route: Route, left: Duration, counted: bool, events: &Events, now: f64) -> Attempt {
        self.serial += 1;
        self.random ^= job.request.trace();
        let (id, index) = (self.serial, self.index);
        let ahead = self.own(route.0, now).0;
        self.flights.push(Flight { id, route, sent: now, ahead, counted });
        let call = job.request.call(&job.downstream).with_deadline(left);
        let mut call = match route {
            _ if self.key.shards() > 0 => call,
            Route(first, Some(second)) => call.tied(first, second),
            Route(first, None) => call.on(first),
        };
        let (keep, given_up) = oneshot::channel::<()>();
        let events = events.clone();
        tokio::spawn(async move {
            let early = match select(&mut call, given_up).await {
                Either::Left((result, _)) => Some(result),
                Either::Right(_) => None,
            };
            let result = match early {
                Some(result) => result,
                None => {
                    if world().services[index].should_cancel(id) {
                        call.cancel();
                    }
                    call.await
                }
            };
            let waiting = {
                let service = &mut world().services[index];
                service.finish(id, &result, clock());
                !service.waiters.is_empty()
            };
            // In this order, so that the request's next call is in line before the place is given away.
            let _ = events.send(Event::Done(id, result));
            if waiting {
                WAKE.notify_one();
            }
        });
        Attempt { id, route, _keep: keep }
    }

    /// At a gated store of several replicas, the oldest call stays, to tell when its replica is well again.
    fn should_cancel(&self, id: u64) -> bool {
        if self.key.is_tier() || !(self.key.cancels_queued() || self.key.cancels_running()) {
            return false;
        }
        let Some(flight) = self.flights.iter().find(|f| f.id == id) else {
            return false;
        };
        let oldest = !self.flights.iter().any(|f| f.id < id && f.route.has(flight.route.0));
        let overtaken = self.newest_answered > flight.sent + self.base;
        self.spread || self.replicas.len() < 3 || !(oldest && overtaken)
    }

    fn finish(&mut self, id: u64, result: &Result<Value, Error>, now: f64) {
        let Some(at) = self.flights.iter().position(|f| f.id == id) else {
            return;
        };
        let flight = self.flights.remove(at);
        match result {
            Ok(value) => {
                let (queue, service) = (value.queue_wait().as_secs_f64(), value.service_time().as_secs_f64());
                self.record(service);
                if self.key.is_tier() {
                    self.crowded |= queue > 0.002;
                    return;
                }
                let replica = value.replica().min(self.replicas.len() - 1);
                // The queue is served in order, so earlier calls that are still out have places too.
                let beside = |f: &&Flight| f.id < id && f.counted && f.route.1.is_none() && f.route.0 == replica;
                let places = (self.flights.iter().filter(beside).count() + 1) as f64;
                self.places = self.places.max(places.min(if self.replicas.len() > 2 { 2.0 } else { 6.0 }));
                if self.spread {
                    self.learn_spread(&flight, replica, queue, service, now);
                } else {
                    self.learn_gated(&flight, replica, queue, service, now);
                }
            }
            Err(Error::Refused) => self.refused_at = now,
            Err(Error::Dropped) if self.key.is_tier() => self.crowded |= now - flight.sent > 0.002,
            Err(Error::Canceled | Error::Dropped | Error::Timeout { .. }) if self.spread => {
                let age = (now - flight.sent) / self.base;
                for replica in [Some(flight.route.0), flight.route.1].into_iter().flatten() {
                    if age > 1.5 {
                        self.believe(replica, self.silence_ratio(age), now);
                        self.waits_at_least(replica, age - 0.7, (now + flight.sent) / 2.0, now);
                    }
                }
            }
            Err(Error::Failed) => self.heard_at = now,
            Err(_) => {}
        }
    }

    // ---- Spread stores ----

    /// How much likelier it is at a slow replica that a call is still out at this age.
    fn silence_ratio(&self, age: f64) -> f64 {
        let well = (age - 1.0).max(0.0) / (0.55 + 0.8 * self.mean_queue);
        (well - (age - 1.5).max(0.0) / 7.0).clamp(0.0, 3.0).exp()
    }

    fn queue_now(&self, replica: usize, now: f64) -> f64 {
        let r = &self.replicas[replica];
        let age = (now - r.queue_at).max(0.0) / self.base;
        self.mean_queue + (r.queue - self.mean_queue) * (-age / (7.0 + 0.3 * r.queue)).exp()
    }

    fn waits_at_least(&mut self, replica: usize, queue: f64, at: f64, now: f64) {
        if queue > self.queue_now(replica, now) {
            self.replicas[replica].queue = queue.min(15.0);
            self.replicas[replica].queue_at = at;
        }
    }

    fn learn_spread(&mut self, flight: &Flight, replica: usize, queue: f64, service: f64, now: f64) {
        let queue = queue / self.base;
        if flight.sent >= self.replicas[replica].queue_at || queue > self.replicas[replica].queue {
            // A long service holds up those behind it.
            let behind = 0.5 * (service / self.base - 1.0).min(3.0) / self.places;
            self.replicas[replica].queue = (queue + behind).clamp(0.0, 15.0);
            self.replicas[replica].queue_at = flight.sent;
        }
        let by_queue = match queue {
            q if q < 0.2 => 0.6,
            q if q > 2.0 + 2.0 * self.mean_queue => 2.0,
            _ => 1.0,
        };
        match self.slow_ratio(service) {
            Some(ratio) => self.believe(replica, ratio * by_queue, now),
            None => {
                self.believe(replica, 3.0, now);
                self.waits_at_least(replica, 0.5 * service / self.base, now, now);
            }
        }
        if let Route(first, Some(second)) = flight.route {
            let other = if replica == first { second } else { first };
            self.waits_at_least(other, queue + 0.7, flight.sent, now);
        }
        self.mean_queue += 0.05 * (queue.min(3.0 + 1.5 * self.mean_queue) - self.mean_queue);
    }

    /// The delay to expect, in calls' time.
    fn spread_score(&self, replica: usize, now: f64) -> f64 {
        let (count, age) = self.own(replica, now);
        let age = age / self.base;
        let slow = bayes(self.slow(replica, now), self.silence_ratio(age));
        self.queue_now(replica, now).max(0.8 * (age - 1.0)) + 0.7 * count / self.places + SLOW_COST * slow
    }

    fn first_route(&mut self, turn: u64, now: f64) -> Route {
        self.credit = (self.credit + 0.8 * self.extra).min(3.0);
        let turn = (turn % self.replicas.len() as u64) as usize;
        let score = self.spread_score(turn, now);
        let Some((other, least)) = self.best(now, |r| r == turn) else {
            return Route(turn, None);
        };
        let excess = score - (self.mean_queue + SLOW_COST * SLOW_SHARE);
        let avoid = excess > 1.1 && score > least + 1.3;
        let may_tie = self.key.ties() && self.key.is_idempotent() && now - self.refused_at > 0.3;
        let price = if excess > 0.4 { 1.4 } else if excess > -0.2 { 2.4 } else { 2.95 };
        if may_tie && self.credit >= price {
            self.credit -= 1.0;
            return match avoid {
                false => Route(turn, Some(other)),
                true if excess < 2.5 => Route(other, Some(turn)),
                true => Route(other, self.best(now, |r| r == turn || r == other).map(|b| b.0)),
            };
        }
        Route(if avoid { other } else { turn }, None)
    }

    fn hedge_delay(&self) -> f64 {
        self.base * self.hedge_after.max(1.3 + 1.6 * self.sigma + 1.4 * self.mean_queue)
    }

    // ---- Gated stores ----

    /// A call's service time and queue wait at present.
    fn present(&self, now: f64) -> (f64, f64) {
        let age = (now - self.heard_at).max(0.0);
        let service = (self.base + (self.recent_service - self.base) * (-age / 0.3).exp()).max(0.9 * self.base);
        let calm = 0.2 * service;
        (service, calm + (self.recent_queue - calm) * (-age / (20.0 * service)).exp())
    }

    /// How many places this instance keeps busy on average.
    fn share(&self, now: f64) -> f64 {
        f64::from(self.samples) * self.base / (now - self.born + 0.02)
    }

    fn others(&self, replica: usize, now: f64) -> f64 {
        let r = &self.replicas[replica];
        0.4 + (r.usual - 0.4) * (-(now - r.queue_at).max(0.0) / 0.5).exp()
    }

    fn pace(&self, replica: usize, now: f64) -> f64 {
        self.base * (1.0 + 2.3 * self.slow(replica, now))
    }

    fn learn_gated(&mut self, flight: &Flight, replica: usize, queue: f64, service: f64, now: f64) {
        if let Some(ratio) = self.slow_ratio(service) {
            self.believe(replica, ratio, now);
        }
        let (usual_service, usual_queue) = self.present(now);
        // What a pause held up says little about the time after it.
        let paused = queue + service > 9.0 * usual_service + 2.0 * usual_queue;
        let (queue, service) = match paused {
            true => (queue.min(2.5 * usual_service), usual_service),
            false => (queue, service.min(3.5 * usual_service)),
        };
        let share = self.share(now);
        let sparse = share < 0.5;
        let capped = if self.replicas.len() > 2 { queue.min(2.0 * (usual_service + usual_queue)) } else { queue };
        self.recent_service = usual_service + 0.09 * (service - usual_service);
        self.recent_queue = usual_queue + if sparse { 0.4 } else { 0.18 } * (capped - usual_queue);
        self.heard_at = now;
        self.newest_answered = self.newest_answered.max(flight.sent);

        // Instances with more urgent calls aim at a longer queue, and so take a greater share.
        let target = if self.replicas.len() > 2 { 0.85 } else { 0.65 } + 0.85 * self.urgency;
        let step = (target - queue / usual_service).max(-1.7) * if sparse { 0.28 } else { 0.15 };
        let most = (3.0 * share + 2.2).max(if self.samples < 12 { 5.0 } else { 0.0 });
        self.window = (self.window + step).clamp(1.0, most);

        let others = match queue > 0.0 {
            true => self.places * (1.0 + queue / self.pace(replica, now)) - 0.4 - flight.ahead,
            false => 0.3 * (self.places - 1.0 - flight.ahead),
        };
        let others = others.clamp(0.0, 4.0 * self.places);
        let usual = self.others(replica, now);
        let r = &mut self.replicas[replica];
        r.usual = usual + 0.08 * (others - usual);
        if flight.sent >= r.queue_at {
            r.queue = others;
            r.queue_at = flight.sent;
        }
    }

    /// The time to expect.
    fn gated_score(&self, replica: usize, now: f64) -> f64 {
        let r = &self.replicas[replica];
        let pace = self.pace(replica, now);
        let (count, age) = self.own(replica, now);
        let usual = self.others(replica, now);
        let others = usual + 0.85 * (r.queue - usual) * (-(now - r.queue_at).max(0.0) / (3.5 * pace)).exp();
        let over = count + others + 1.0 - self.places;
        let ahead = (over + (over * over + 0.3).sqrt()) / 2.0;
        let stuck = (age - 1.6 * pace - self.recent_queue).max(0.0);
        pace * (1.0 + 0.85 * ahead / self.places) + 2.0 * stuck
    }

    /// The time that the whole request still needs, if a call here takes `latency`.
    fn need(&self, job: &Job, latency: f64) -> f64 {
        let strain = (latency / (1.2 * self.base) - 1.0).max(0.0);
        job.same * latency + job.hint.later * (1.0 + 0.55 * strain)
    }

    /// The time after which it is of no use to get this call's value.
    fn cutoff(&self, job: &Job) -> f64 {
        job.deadline - 0.45 * ((job.same - 1.0) * self.base + 0.8 * job.hint.later)
    }

    fn launch_gated(&mut self, job: &Job, replica: usize, counted: bool, events: &Events, now: f64) -> Attempt {
        let left = span((self.cutoff(job) - now - 0.4 * self.base).max(1e-4));
        self.launch(job, Route(replica, None), left, counted, events, now)
    }

    fn standing(&self, at: usize, latency: f64, wait: f64, now: f64) -> Standing {
        let Waiter { job, since, .. } = &self.waiters[at];
        let (left, need) = (job.deadline - now, self.need(job, latency));
        // One that has come far is finished if at all possible. One that waited mostly here is as good as new.
        let before = wait - (job.deadline - since);
        let committed = job.hint.done > 0 && now - since < 0.5 * before + latency;
        let safety = 0.85 * (need * latency).sqrt();
        let enough = if committed {
            0.75 * need
        } else if job.hint.attempt > 0 {
            need
        } else {
            need * (1.03 + 0.2 * (1.0 - 1.5 * need / wait).max(0.0)) + safety
        };
        let progress = if committed { latency * (0.4 + 0.6 * job.hint.done as f64) } else { 0.0 };
        Standing {
            at,
            slack: left - 0.8 * need - progress - 0.15 * wait * job.hint.attempt as f64,
            spare: left - enough,
            cover: left / need,
            hopeless: left < need * if committed || job.hint.attempt > 1 { 0.5 } else { 0.8 },
            critical: committed && left < 1.1 * need + 1.5 * safety,
        }
    }

    /// A caller's retry is late already, so it goes first if that makes nobody else miss.
    fn retry_first(&self, likely: &mut [Standing], latency: f64) -> Option<usize> {
        let job = |s: &Standing| &self.waiters[s.at].job;
        let retries = likely.iter().filter(|s| job(s).hint.attempt > 0);
        let retry = *retries.min_by_key(|s| job(s).request.trace())?;
        likely.sort_by(|a, b| a.slack.total_cmp(&b.slack));
        let time = |s: &Standing| job(s).same * (1.0 + 0.4 * job(s).hint.left as f64) * latency / (self.window + 0.5);
        let mut delay = time(&retry);
        for other in likely.iter().take_while(|s| s.at != retry.at) {
            if other.spare < delay {
                return None;
            }
            delay += time(other);
        }
        Some(retry.at)
    }

    /// Sends what the window allows, and sheds what cannot finish.
    fn pump(&mut self, wait: f64, now: f64) {
        self.waiters.retain(|w| !w.events.is_closed());
        self.urgency = 0.1;
        let (service, queue) = self.present(now);
        let latency = service + queue;
        let share = self.share(now);
        let overdue = 3.5 * service + 2.0 * queue;
        let stalled = self.replicas.len() <= 2
            && now - self.heard_at > overdue
            && self.flights.iter().any(|f| f.counted && now - f.sent > overdue);
        let mut congested = stalled;
        while !self.waiters.is_empty() {
            let all = (0..self.waiters.len()).map(|at| self.standing(at, latency, wait, now));
            let (mut likely, doubtful): (Vec<_>, Vec<_>) = all.partition(|s| s.spare >= 0.0 && !s.hopeless);
            let head = likely.iter().min_by(|a, b| a.slack.total_cmp(&b.slack)).copied();
            let chance = || doubtful.iter().filter(|s| !s.hopeless).max_by(|a, b| a.cover.total_cmp(&b.cover)).copied();
            let Some(next) = head.or_else(chance) else {
                break;
            };
            let mut urgency = if head.is_some() { (1.0 - next.slack / wait).clamp(0.0, 1.0) } else { 0.6 };
            if likely.iter().any(|s| self.waiters[s.at].job.hint.attempt > 0) {
                urgency = urgency.max(0.65);
            }
            let mut limit = self.window + (1.2 + share.min(1.2)) * ((urgency - 0.35) / 0.5).clamp(0.0, 1.0).powi(2);
            let critical = likely.iter().filter(|s| s.critical).min_by(|a, b| a.cover.total_cmp(&b.cover)).copied();
            if critical.is_some() {
                limit += 1.5;
            }
            if stalled {
                limit = limit.min(1.0 + 2.0 * share);
            }
            // A call that is stuck at one replica does not keep the others idle.
            let stuck = |f: &Flight| {
                self.replicas.len() > 1 && now - f.sent > overdue && self.newest_answered > f.sent + service
            };
            let out = self.flights.iter().filter(|f| f.counted && !stuck(f)).count();
            if (out + 1) as f64 > limit {
                self.urgency = urgency;
                congested |= head.is_some() && urgency > 0.55;
                break;
            }
            let at = critical.map(|s| s.at).or_else(|| self.retry_first(&mut likely, latency)).unwrap_or(next.at);
            let waiter = self.waiters.swap_remove(at);
            let replica = self.best(now, |_| false).map_or(0, |b| b.0);
            self.credit = (self.credit + 0.6 * self.extra).min(2.5);
            let attempt = self.launch_gated(&waiter.job, replica, true, &waiter.events, now);
            let _ = waiter.events.send(Event::Launched(attempt));
        }
        // In a crowd the hopeless wait on, since their caller's retry would only join it sooner.
        if !congested {
            for at in (0..self.waiters.len()).rev() {
                if self.standing(at, latency, wait, now).hopeless {
                    let _ = self.waiters.swap_remove(at).events.send(Event::Shed);
                }
            }
        }
    }
}

async fn pump_forever() {
    loop {
        let waiting = {
            let (mut world, now) = (world(), clock());
            let wait = world.wait;
            for service in world.services.iter_mut().filter(|s| !s.waiters.is_empty()) {
                service.pump(wait, now);
            }
            world.services.iter().any(|s| !s.waiters.is_empty())
        };
        if waiting {
            let _ = timeout(Duration::from_millis(2), WAKE.notified()).await;
        } else {
            WAKE.notified().await;
        }
    }
}

/// A tier tells the front not to try again. The front leaves its callers free to.
fn give_up(job: &Job) -> Error {
    if job.in_tier { Error::TurnedAway } else { Error::other("out of time") }
}

async fn next_event(inbox: &mut mpsc::UnboundedReceiver<Event>, within: f64) -> Option<Event> {
    timeout(span(within.max(2e-4)), inbox.recv()).await.ok().flatten()
}

async fn fetch_tier(job: Job) -> Result<Value, Error> {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let trace = job.request.trace();
    let (mut failures, mut turned_away) = (0, false);
    loop {
        let now = clock();
        let (_attempt, base) = {
            let tier = &mut world().services[job.service];
            let count = tier.replicas.len();
            let replica = if tier.crowded { mix(trace) as usize % count } else { 0 };
            let hint = Hint { later: job.hint.later + (job.same - 1.0) * tier.base, ..job.hint };
            let left = hint.pack(job.deadline - now, trace);
            let route = Route((replica + usize::from(turned_away)) % count, None);
            (tier.launch(&job, route, left, true, &events, now), tier.base)
        };
        match next_event(&mut inbox, job.deadline - now + 1e-3).await {
            Some(Event::Done(_, Ok(value))) => return Ok(value),
            // So early, it can only be that the replica's queue is full.
            Some(Event::Done(_, Err(Error::TurnedAway))) => {
                let wait = world().wait;
                if turned_away || job.deadline - clock() < 0.9 * wait || clock() - now > 1e-3 {
                    return Err(give_up(&job));
                }
                turned_away = true;
            }
            Some(Event::Done(_, Err(Error::Refused))) => sleep(span(0.4 * base)).await,
            Some(Event::Done(..)) => failures += 1,
            _ => return Err(give_up(&job)),
        }
        if failures > 6 || job.deadline - clock() < 0.6 * (job.same * base + job.hint.later) {
            return Err(give_up(&job));
        }
    }
}

async fn fetch_gated(job: Job) -> Result<Value, Error> {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let mut now = clock();
    let (cutoff, may_hedge) = {
        let store = &mut world().services[job.service];
        store.waiters.push(Waiter { job: job.clone(), since: now, events: events.clone() });
        (store.cutoff(&job) + 3e-4, store.replicas.len() > 1 && store.key.is_idempotent())
    };
    WAKE.notify_one();
    let mut live: Vec<Attempt> = Vec::new();
    let (mut sent, mut check, mut refusals, mut hedges) = (now, f64::INFINITY, 0, 0);
    loop {
        let event = next_event(&mut inbox, check.min(cutoff) - now).await;
        now = clock();
        let mut world = world();
        let wait = world.wait;
        let store = &mut world.services[job.service];
        let (service, queue) = store.present(now);
        match event {
            Some(Event::Done(_, Ok(value))) => return Ok(value),
            Some(Event::Shed) => return Err(give_up(&job)),
            Some(Event::Launched(attempt)) => {
                live.push(attempt);
                sent = now;
                check = if may_hedge { now + 1.8 * service } else { f64::INFINITY };
            }
            Some(Event::Done(id, Err(error))) => {
                live.retain(|a| a.id != id);
                let refused = error == Error::Refused;
                if refused {
                    refusals += 1;
                    hedges = (hedges - 1).max(0);
                    sent = sent.min(now - 3.0 * service);
                    store.credit = store.credit.min(0.0);
                }
                if live.is_empty() {
                    if error == Error::Dropped || !store.key.is_idempotent() {
                        return Err(give_up(&job));
                    }
                    // The front has a quota of its own to try again with.
                    if job.in_tier && refusals >= 3 {
                        return Err(Error::Failed);
                    }
                }
                check = if refused || error == Error::TurnedAway { now + service } else { now };
            }
            None => {}
        }
        if now >= cutoff {
            return Err(give_up(&job));
        }
        if now < check {
            continue;
        }
        if live.is_empty() {
            let replica = store.best(now, |_| false).map_or(0, |b| b.0);
            live.push(store.launch_gated(&job, replica, refusals < 2, &events, now));
            sent = now;
            check = if may_hedge { now + 3.0 * service } else { f64::INFINITY };
            continue;
        }
        check = if may_hedge && hedges < 2 { now + 0.3 * service } else { f64::INFINITY };
        if check.is_infinite() {
            continue;
        }
        let age = now - sent;
        let due = if store.replicas.len() <= 2 {
            age > 5.0 * service + 3.0 * queue && store.newest_answered > sent + 2.0 * service
        } else {
            let expected = wait - (job.deadline - now) + store.need(&job, service + queue);
            let in_tail = expected > 0.36 * wait || job.hint.attempt > 0;
            let calm = store.waiters.is_empty() && queue < 0.8 * service;
            let early = in_tail && calm && store.credit >= 1.0;
            age > if early { (1.3 + 1.5 * store.sigma) * service + queue } else { 3.8 * service + 2.0 * queue }
        };
        if due {
            let other = store.best(now, |r| live.iter().any(|a| a.route.has(r)));
            if let Some((replica, _)) = other.filter(|&(_, time)| time < age && now + 0.6 * time < cutoff) {
                store.credit = (store.credit - 1.0).max(-2.0);
                live.push(store.launch_gated(&job, replica, refusals < 2, &events, now));
                hedges += 1;
                sent = now;
            }
        }
    }
}

async fn fetch_spread(job: Job) -> Result<Value, Error> {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let start = clock();
    let mut now = start;
    let mut live = Vec::new();
    let delay = {
        let store = &mut world().services[job.service];
        let offset = job.hint.done * (store.replicas.len() / 2 + 1);
        let route = store.first_route(job.request.trace().wrapping_add(offset as u64), now);
        let delay = store.hedge_delay();
        // Where a call cannot be canceled, a deadline withdraws it once its hedge has most likely won.
        let withdraw = !store.key.cancels_queued()
            && store.key.is_idempotent()
            && store.extra >= 0.1
            && now - store.refused_at > 1.0;
        let left = (job.deadline - now).min(if withdraw { delay + 2.5 * store.base } else { f64::INFINITY });
        live.push(store.launch(&job, route, span(left), true, &events, now));
        store.hedge_after = (store.hedge_after * (-0.05 * store.hedge_share).exp()).max(2.3);
        delay
    };
    let (mut check, mut refusals, mut hedged) = (start + delay, 0, false);
    loop {
        let event = next_event(&mut inbox, check.min(job.deadline) - now).await;
        now = clock();
        let store = &mut world().services[job.service];
        match event {
            Some(Event::Done(_, Ok(value))) => return Ok(value),
            Some(Event::Done(id, Err(error))) => {
                let tied = live.iter().any(|a: &Attempt| a.id == id && a.route.1.is_some());
                live.retain(|a| a.id != id);
                if error == Error::Refused {
                    refusals += 1;
                    store.credit = (store.credit + if tied { 2.0 } else { 1.0 }).min(0.0);
                    if refusals == 1 {
                        store.hedge_after = (store.hedge_after * 1.03).min(14.0);
                    }
                    // The older a request, the more often it asks for a token.
                    let pause = (1.2 * (delay / (now - start).max(1e-6)).powi(2)).clamp(0.25, 1.2);
                    check = now + store.base * if live.is_empty() { 0.2 } else { pause };
                } else if live.is_empty() {
                    check = now;
                }
            }
            _ => {}
        }
        if now >= job.deadline || (live.is_empty() && !store.key.is_idempotent()) {
            return Err(give_up(&job));
        }
        if now < check {
            continue;
        }
        if !hedged {
            hedged = true;
            store.hedge_after = (store.hedge_after * 1.05).min(14.0);
        }
        let again = if store.extra > 0.12 { 1.7 + 1.5 * store.sigma } else { 3.0 + 1.5 * store.sigma };
        check = now + store.base * (again + store.mean_queue);
        if live.len() >= 4 || !store.key.is_idempotent() {
            continue;
        }
        let used = |r| live.iter().any(|a| a.route.has(r));
        if let Some((first, _)) = store.best(now, used) {
            store.credit = (store.credit - 1.0).max(-3.0);
            let mut second = None;
            if store.key.ties() && store.credit >= 0.0 && now - store.refused_at > 0.3 {
                store.credit -= 1.0;
                second = store.best(now, |r| r == first || used(r)).map(|b| b.0);
            }
            let left = span(job.deadline - now);
            live.push(store.launch(&job, Route(first, second), left, true, &events, now));
        }
    }
}

async fn fetch(job: Job) -> Result<Value, Error> {
    let spread = world().services[job.service].spread;
    if job.downstream.is_tier() {
        fetch_tier(job).await
    } else if spread {
        fetch_spread(job).await
    } else {
        fetch_gated(job).await
    }
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let left = request.remaining();
    let now = clock();
    let deadline = now + left.as_secs_f64();
    let (hint, services) = {
        let mut world = world();
        if !std::mem::replace(&mut world.started, true) {
            tokio::spawn(pump_forever());
        }
        world.wait = world.wait.max(left.as_secs_f64());
        let hint = Hint::unpack(left + request.queue_wait(), request.trace());
        world.trust = (world.trust + if hint.is_some() { 1 } else { -1 }).clamp(-8, 8);
        let services: Vec<usize> = request.required().iter().map(|d| world.index(d, now)).collect();
        (hint.filter(|_| world.trust > 1), services)
    };
    let outer = hint.unwrap_or(Hint { attempt: request.attempt().min(2), ..Hint::default() });
    let stages: Vec<&[Downstream]> = request.stages().collect();
    let mut values = Vec::with_capacity(services.len());
    for (number, stage) in stages.iter().enumerate() {
        let first = values.len();
        let rest = &services[first + stage.len()..];
        let job = |(i, downstream): (usize, &Downstream)| {
            let service = services[first + i];
            let world = world();
            let elsewhere = rest.iter().filter(|&&s| s != service).map(|&s| world.services[s].base);
            let hint = Hint {
                done: outer.done + number,
                left: outer.left + if downstream.is_tier() { stages.len() - number - 1 } else { 0 },
                attempt: outer.attempt,
                later: outer.later + elsewhere.sum::<f64>(),
            };
            Job {
                request: request.clone(),
                downstream: downstream.clone(),
                service,
                deadline,
                in_tier: world.trust > 2,
                hint,
                same: (1 + rest.iter().filter(|&&s| s == service).count()) as f64,
            }
        };
        let jobs: Vec<Job> = stage.iter().enumerate().map(job).collect();
        values.extend(try_join_all(jobs.into_iter().map(fetch)).await?);
    }
    Ok(request.digest(&values))
}
