//! One program, four roles, each recognised from what a request requires. Times are seconds.
//!
//! - `front`: calls tiers, and gives each call its share of the time left as its deadline.
//! - `tier`: turns away what will not fit that share, and picks the store's best replica.
//! - `balanced`: many replicas. Fleet-wide round robin, avoidance of slow ones, and hedges.
//! - `gated`: one small store. Keeps its queue short, and holds the backlog here by deadline.

use std::future::poll_fn;
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::{Mutex, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tailbench_abi::{Call, Digest, Downstream, Error, Request, Value};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

/// The share of replicas that is slow at any time.
const SLOW_SHARE: f64 = 0.16;
/// How far one hedge moves the logarithm of the hedging delay.
const HEDGE_GAIN: f64 = 0.04;

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

fn now() -> f64 {
    static START: OnceLock<Instant> = OnceLock::new();
    START.get_or_init(Instant::now).elapsed().as_secs_f64()
}

fn span(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.max(0.0002).min(600.0))
}

fn left(request: &Request) -> f64 {
    request.remaining().as_secs_f64()
}

fn unit(x: f64) -> f64 {
    x.clamp(0.0, 1.0)
}

/// An error that callers retry.
fn later() -> Error {
    Error::other("try again")
}

/// A repeatable number in [0, 1).
fn noise(a: u64, b: u64) -> f64 {
    let mut x = (a ^ (b << 32)).wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((x ^ (x >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}

fn least(costs: impl Iterator<Item = f64>) -> (usize, f64) {
    let lower = |best: (usize, f64), next: (usize, f64)| if next.1 < best.1 { next } else { best };
    costs.enumerate().fold((0, f64::INFINITY), lower)
}

// ---------------------------------------------------------------- state

struct State {
    traffic: Traffic,
    stores: Vec<Store>,
    tiers: Vec<Tier>,
}

static STATE: Mutex<State> = Mutex::new(State {
    traffic: Traffic {
        seen: 0.0,
        full_time: 0.0,
        in_order: 0.0,
        longest: 0.0,
        trace: 0,
        at: 0.0,
        rate: 300.0,
        usual: 300.0,
        gap: 6.0,
        surged_at: -100.0,
        multi_stage: false,
    },
    stores: Vec::new(),
    tiers: Vec::new(),
});

fn with<T>(f: impl FnOnce(&mut State) -> T) -> T {
    f(&mut STATE.lock().unwrap_or_else(|e| e.into_inner()))
}

/// What arrivals show. Traces count up across the fleet, so they give its whole rate.
#[derive(Clone, Copy)]
struct Traffic {
    seen: f64,
    /// How many requests came with about the longest time seen.
    full_time: f64,
    in_order: f64,
    longest: f64,
    trace: u64,
    at: f64,
    rate: f64,
    usual: f64,
    /// The fleet's requests for each of ours.
    gap: f64,
    surged_at: f64,
    multi_stage: bool,
}

impl Traffic {
    fn arrive(&mut self, request: &Request, t: f64) {
        let time = left(request) + request.queue_wait().as_secs_f64();
        let trace = request.trace();
        self.seen += 1.0;
        self.longest = self.longest.max(time);
        self.full_time += f64::from(time > 0.92 * self.longest);
        self.multi_stage |= request.required().len() > 1;
        if self.seen == 1.0 {
            (self.trace, self.at) = (trace, t);
        } else if trace > self.trace {
            let count = (trace - self.trace).min(1000) as f64;
            let dt = (t - self.at).max(1e-6);
            self.in_order += f64::from(count == 1.0);
            self.gap += (count - self.gap) * (1.0 / self.seen).max(0.03);
            self.rate += (count / dt - self.rate) * (1.0 - (-dt / 0.06).exp());
            let trust = if self.rate > 1.5 * self.usual { 0.2 } else { 1.0 };
            let weight = unit(dt / (t + 0.5).min(3.0)) * trust;
            self.usual += (self.rate.min(1.35 * self.usual) - self.usual) * weight;
            self.usual = self.usual.max(1.0);
            (self.trace, self.at) = (trace, t);
            if self.surge() > 0.6 {
                self.surged_at = t;
            }
        }
    }

    /// From 0 to 1: how sure it is that a surge is on.
    fn surge(&self) -> f64 {
        unit((self.rate / self.usual - 1.3) / 0.4)
    }

    /// Whether requests are all alike, and so their deadlines are whole ones and not shares.
    fn uniform(&self) -> bool {
        self.full_time > 0.65 * self.seen || self.in_order > 0.85 * self.seen
    }
}

#[derive(Clone)]
struct Replica {
    /// The chance that it was slow at `slow_at`, and by how much it is when it is.
    slow: f64,
    slow_at: f64,
    factor: f64,
    /// The latest queue wait, when that call was sent, and when any call last ended.
    wait: f64,
    sent: f64,
    ended: f64,
    /// Other instances' calls there.
    others: f64,
}

struct Flight {
    id: u64,
    replica: usize,
    sent: f64,
    /// Our own calls that were there before it.
    ahead: usize,
    /// It may hold no place: it is canceled, or may be refused.
    doubtful: bool,
}

struct Waiter {
    deadline: f64,
    order: f64,
    trace: u64,
    doubtful: bool,
    go: oneshot::Sender<(usize, u64)>,
}

struct Store {
    key: Downstream,
    wide: bool,
    replicas: Vec<Replica>,
    flights: Vec<Flight>,
    next_id: u64,
    /// The logarithm of a healthy service time: mean, variance and weight of evidence.
    mu: f64,
    var: f64,
    weight: f64,
    places: usize,
    mean_wait: f64,
    ended: f64,
    long_waits: u32,
    paused: bool,
    /// The logarithm of the hedging delay in service times, and the share of calls to hedge.
    delay: f64,
    hedge_share: f64,
    queue: Vec<Waiter>,
    ticking: bool,
}

/// How much likelier a slow replica is to keep a call for this many service times.
fn lateness(age: f64) -> f64 {
    (1.0 + 0.9 * age.max(0.0).powf(2.3)).min(60.0)
}

fn bayes(p: f64, ratio: f64) -> f64 {
    (p * ratio / (p * ratio + 1.0 - p)).clamp(0.01, 0.98)
}

fn extra(downstream: &Downstream) -> f64 {
    downstream.quota().map_or(0.3, |quota| quota.extra)
}

impl State {
    fn store(&mut self, downstream: &Downstream) -> usize {
        let key = downstream.service();
        self.stores.iter().position(|s| s.key == key).unwrap_or_else(|| {
            self.stores.push(Store::new(key, self.traffic.longest.max(0.001)));
            self.stores.len() - 1
        })
    }

    fn tier(&mut self, downstream: &Downstream) -> usize {
        let key = downstream.service();
        self.tiers.iter().position(|s| s.key == key).unwrap_or_else(|| {
            self.tiers.push(Tier { key, count: 0.0, base: 0.0, recent: 0.0, at: 0.0, spread_until: -1.0 });
            self.tiers.len() - 1
        })
    }
}

impl Store {
    fn new(key: Downstream, time: f64) -> Self {
        let count = key.replicas().max(1);
        let wide = count >= 6;
        let affordable = if key.cancels_running() {
            0.2
        } else if key.cancels_queued() || key.honours_deadlines() {
            0.155
        } else {
            0.11
        };
        let hedge_share = (0.8 * extra(&key)).clamp(0.01, affordable);
        let replica = Replica {
            slow: if wide { SLOW_SHARE } else { 0.05 },
            slow_at: 0.0,
            factor: 2.8,
            wait: 0.0,
            sent: -100.0,
            ended: -100.0,
            others: 0.0,
        };
        Self {
            key,
            wide,
            replicas: vec![replica; count],
            flights: Vec::new(),
            next_id: 0,
            mu: (time / if wide { 34.0 } else { 12.0 }).ln(),
            var: 0.18,
            weight: if wide { 4.0 } else { 0.0 },
            places: (4 / count).max(1),
            mean_wait: 0.0,
            ended: 0.0,
            long_waits: 0,
            paused: false,
            delay: (0.95 * hedge_share.powf(-0.53)).ln(),
            hedge_share,
            queue: Vec::new(),
            ticking: false,
        }
    }

    /// The mean healthy service time.
    fn service(&self) -> f64 {
        (self.mu + self.var / 2.0).exp()
    }

    fn at(&self, replica: usize) -> impl Iterator<Item = &Flight> {
        self.flights.iter().filter(move |f| f.replica == replica)
    }

    fn slow(&self, replica: usize, t: f64) -> f64 {
        let r = &self.replicas[replica];
        let age = (t - r.slow_at).max(0.0);
        if !self.wide {
            return 0.06 + (r.slow - 0.06) * (-age / 0.3).exp();
        }
        let x = age / 1.1;
        let faded = if r.slow > SLOW_SHARE { 0.4 * x + 0.6 * x * x } else { x };
        SLOW_SHARE + (r.slow - SLOW_SHARE) * (-faded).exp()
    }

    fn speed(&self, replica: usize, t: f64) -> f64 {
        1.0 + unit((self.slow(replica, t) - 0.06) / 0.85) * (self.replicas[replica].factor - 1.0)
    }

    fn width(&self) -> f64 {
        (self.places as f64).max(if self.replicas.len() == 1 { 4.5 } else { 1.0 })
    }

    fn others(&self, replica: usize, t: f64) -> f64 {
        let (r, s) = (&self.replicas[replica], self.service());
        let usual = 0.3 * self.width();
        let age = (t - r.ended - 2.0 * s).max(0.0);
        usual + (r.others - usual) * (-age / (3.0 * s + 1.5 * r.wait.min(4.0 * s))).exp()
    }

    fn launch(&mut self, replica: usize, t: f64, doubtful: bool) -> u64 {
        let ahead = self.at(replica).filter(|f| !f.doubtful).count();
        self.next_id += 1;
        self.flights.push(Flight { id: self.next_id, replica, sent: t, ahead, doubtful });
        self.next_id
    }

    fn doubt(&mut self, id: u64) {
        if let Some(flight) = self.flights.iter_mut().find(|f| f.id == id) {
            flight.doubtful = true;
        }
    }

    fn finish(&mut self, id: u64, result: &Result<Value, Error>, t: f64) {
        let Some(position) = self.flights.iter().position(|f| f.id == id) else {
            return;
        };
        let flight = self.flights.remove(position);
        let s = self.service();
        match result {
            Ok(value) => {
                let replica = value.replica().min(self.replicas.len() - 1);
                let wait = value.queue_wait().as_secs_f64();
                if wait == 0.0 && replica == flight.replica {
                    self.places = self.places.max(flight.ahead + 1).min(6);
                }
                self.learn_service(replica, value.service_time().as_secs_f64().max(1e-6), wait, t);
                self.learn_wait(replica, &flight, wait, t);
                self.long_waits = if wait > 2.5 * s { self.long_waits + 1 } else { 0 };
                self.paused = false;
            }
            Err(error @ (Error::Canceled | Error::Dropped | Error::Timeout { .. })) => {
                let age = t - flight.sent + if *error == Error::Dropped { s } else { 0.0 };
                let mut ratio = lateness(age / s);
                if !self.wide {
                    ratio = lateness((age - self.mean_wait) / s).min(8.0);
                }
                let slow = bayes(self.slow(flight.replica, t), ratio);
                let r = &mut self.replicas[flight.replica];
                (r.slow, r.slow_at) = (slow, t);
                if age > 2.5 * s {
                    self.learn_wait(flight.replica, &flight, age - s, t);
                }
                self.paused |= age > 7.0 * s;
            }
            Err(Error::Failed) => self.paused = false,
            Err(_) => {}
        }
    }

    fn learn_service(&mut self, replica: usize, service: f64, wait: f64, t: f64) {
        let s = self.service();
        let mut z = service.ln() - self.mu;
        let mut healthy = 1.0;
        if self.wide || self.weight >= 10.0 {
            let shift = if self.replicas.len() == 1 { 0.85 } else { 1.17 };
            let (v0, v1) = (self.var + 0.01, self.var + 0.09);
            let log = z * z / (2.0 * v0) - (z - shift).powi(2) / (2.0 * v1) + 0.5 * (v0 / v1).ln();
            let bound = if self.wide { 3.3 } else { 2.5 };
            let mut ratio = if z < -1.0 { -bound } else { log.clamp(-bound, bound) }.exp();
            if self.wide {
                ratio *= (0.42 * (0.86 * wait / s).min(5.0).exp()).clamp(0.6, 6.0);
            }
            let when = if self.wide { t - service / 2.0 } else { t };
            let slow = bayes(self.slow(replica, when), ratio);
            let r = &mut self.replicas[replica];
            (r.slow, r.slow_at) = (slow, when.max(r.slow_at));
            if slow > 0.5 {
                r.factor = (r.factor + 0.15 * ((service / s).min(7.0) - r.factor)).max(1.3);
            }
            healthy = 1.0 - slow;
            z = z.min(2.6 * self.var.sqrt());
        }
        self.weight = (self.weight + healthy).min(500.0);
        self.mu += z * healthy / self.weight;
        if self.weight >= 4.0 {
            self.var = (self.var + (z * z - self.var) * healthy / (self.weight + 4.0)).clamp(0.04, 0.42);
        }
    }

    fn learn_wait(&mut self, replica: usize, flight: &Flight, wait: f64, t: f64) {
        let (s, places) = (self.service(), self.width());
        let before = self.others(replica, t);
        let free = places - 1.0 - flight.ahead as f64;
        let most = if self.replicas.len() == 1 { 12.0 } else { 6.0 };
        let sample = if wait > 0.0 {
            free + 0.3 + places * (wait / (s * self.speed(replica, t))).min(most)
        } else {
            before.min(free)
        };
        let r = &mut self.replicas[replica];
        let newest = flight.sent >= r.sent;
        r.others = (before + (sample - before) * if newest { 0.55 } else { 0.2 }).max(0.0);
        if newest {
            (r.wait, r.sent) = (wait, flight.sent);
        }
        r.ended = t;
        let weight = (1.0 - (-(t - self.ended) / (10.0 * s)).exp()).min(0.4);
        let mean = self.lasting_wait(t);
        self.mean_wait = mean + (wait.min(most * s) - mean) * weight;
        self.ended = t;
    }

    fn lasting_wait(&self, t: f64) -> f64 {
        let s = self.service();
        self.mean_wait * (-(t - self.ended - 4.0 * s).max(0.0) / (12.0 * s)).exp()
    }

    /// The wait and the service that a call to this replica can expect, and how full it is.
    fn expect(&self, replica: usize, t: f64) -> (f64, f64, f64) {
        let service = self.service() * self.speed(replica, t);
        let places = self.width();
        let count = self.at(replica).count() as f64 + self.others(replica, t);
        let mut wait = (count + 0.7 - places).max(0.0) * service / places;
        if let Some(oldest) = self.at(replica).next() {
            let stall = t - oldest.sent.max(self.replicas[replica].ended) - 1.3 * service;
            wait = wait.max(stall * if self.replicas.len() > 1 { 1.5 } else { 0.8 });
        }
        (wait, service, count / places)
    }

    /// The replica that should answer soonest, and how soon.
    fn soonest(&self, t: f64, salt: u64, tried: &[usize]) -> (usize, f64) {
        let s = self.service();
        least((0..self.replicas.len()).map(|r| {
            let (wait, service, full) = self.expect(r, t);
            let again = if tried.contains(&r) { 50.0 } else { 0.0 };
            wait + service + s * (0.25 * full.min(1.5) + 0.05 * noise(salt, r as u64) + again)
        }))
    }

    /// Among many replicas: the one whose turn it is, unless there is reason to think ill of it.
    fn safest(&self, traffic: &Traffic, t: f64, trace: u64, tried: &[usize]) -> usize {
        let (count, s) = (self.replicas.len(), self.service());
        let n = count as f64;
        let places = if s * traffic.usual / n > 0.88 { 2.0 } else { 1.0 };
        let home = (trace % count as u64) as usize;
        let since = (t - traffic.at) * traffic.usual;
        let turn = (traffic.trace % count as u64) as f64 + since;
        let loyalty = if places > 1.0 { 0.85 } else { 1.1 };
        let cost = |r: usize| {
            let mut slow = self.slow(r, t);
            if let Some(oldest) = self.at(r).next() {
                slow = bayes(slow, lateness((t - oldest.sent) / s));
            }
            let known = &self.replicas[r];
            let backlog = (known.wait.min(8.0 * s) - 0.35 * (t - known.sent)).max(0.0) / s;
            let cost = 5.0 * slow + 0.7 * self.at(r).count() as f64 / places + 0.7 * backlog;
            let jitter = 0.12 * noise(trace, (r + 64 * tried.len()) as u64);
            if tried.contains(&r) {
                cost + 50.0
            } else if !tried.is_empty() {
                // The replicas whose turn comes next have rested longest.
                let phase = (r as f64 - turn - 0.5 - 0.7 * since.sqrt()).rem_euclid(n) / n;
                cost + jitter + 0.7 * phase / places * (-5.0 * since / (n * n)).exp()
            } else if r == home {
                cost
            } else {
                let phase = ((r + count - home) % count) as f64 / n;
                cost + loyalty + jitter + 0.8 * (phase - 0.45).max(0.0) / places
            }
        };
        least((0..count).map(cost)).0
    }
}

// ---------------------------------------------------------------- dispatch

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Front,
    Tier,
    Balanced,
    Gated,
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let start = now();
    let time = left(&request);
    let required = request.required();
    let role = with(|state| {
        state.traffic.arrive(&request, start);
        if required.is_empty() || required.iter().any(Downstream::is_tier) {
            return Role::Front;
        }
        let index = state.store(&required[0]);
        let store = &state.stores[index];
        let tight = store.weight < 20.0 || state.traffic.longest < 24.0 * store.service();
        let whole = required.len() == 1 || state.traffic.longest > 9.0 * store.service();
        if store.wide {
            Role::Balanced
        } else if store.replicas.len() <= 2 && state.traffic.uniform() && tight && whole {
            Role::Gated
        } else {
            Role::Tier
        }
    });

    let mut values = Vec::with_capacity(required.len());
    let mut invested = false;
    let stages: Vec<&[Downstream]> = request.stages().collect();
    for (number, stage) in stages.into_iter().enumerate() {
        request.stage(number).await?;
        if role == Role::Tier && !admit(&required[values.len()..], time, now() - start, number == 0) {
            return Err(Error::TurnedAway);
        }
        let rest = &required[values.len() + stage.len()..];
        let request = &request;
        let mut calls = Vec::with_capacity(stage.len());
        for downstream in stage {
            calls.push(async move {
                let plain = |value| (value, false);
                match role {
                    Role::Front => front(request, downstream, rest, invested, time).await,
                    Role::Gated => gated(request, downstream, rest.len()).await.map(plain),
                    Role::Balanced => hedged(request, downstream, start + time).await.map(plain),
                    Role::Tier => hedged(request, downstream, start + 3.5 * time).await.map(plain),
                }
            });
        }
        for result in join_all(calls).await {
            match result {
                Ok((value, congested)) => {
                    values.push(value);
                    invested |= congested;
                }
                Err(_) => {
                    // In a surge, a caller's retry is worth most when it comes late.
                    while role == Role::Front
                        && left(request) > 0.002
                        && now() - with(|state| state.traffic.surged_at) < 0.4 * time + 0.03
                    {
                        sleep(span((left(request) - 0.002).min(0.1 * time))).await;
                    }
                    return Err(later());
                }
            }
        }
    }
    Ok(request.digest(&values))
}

// ---------------------------------------------------------------- calling tiers

struct Tier {
    key: Downstream,
    count: f64,
    /// Its usual latency, and its latency at `at`.
    base: f64,
    recent: f64,
    at: f64,
    spread_until: f64,
}

impl Tier {
    fn current(&self, t: f64) -> f64 {
        self.base + (self.recent - self.base) * (-(t - self.at) / 0.25).exp()
    }

    fn learn(&mut self, latency: f64, t: f64, surge: f64) {
        self.count += 1.0;
        if self.count == 1.0 {
            (self.base, self.recent) = (latency, latency);
        } else {
            let step = (1.2 / self.count.powf(0.8)).max(0.03) * (1.0 - 0.8 * surge);
            self.base *= (step * if latency > self.base { 0.42 } else { -0.58 }).exp();
            let current = self.current(t);
            self.recent = current + 0.35 * (latency.min(10.0 * self.base) - current);
        }
        self.at = t;
    }
}

/// One call to a tier. Also says whether it met congestion.
async fn front(
    request: &Request,
    downstream: &Downstream,
    rest: &[Downstream],
    invested: bool,
    time: f64,
) -> Result<(Value, bool), Error> {
    let mut turned_away = false;
    for tries in 0..7u64 {
        let (t, remaining) = (now(), left(request));
        let (index, share, base, unloaded, spread, traffic) = with(|state| {
            let index = state.tier(downstream);
            let power = 0.8 - 0.3 * state.traffic.surge();
            let (mut own, mut total, mut unloaded) = (0.0, 0.0, 0.0);
            for (position, call) in std::iter::once(downstream).chain(rest).enumerate() {
                let which = state.tier(call);
                let tier = &state.tiers[which];
                // With little evidence, lean on the rule of thumb that a call takes a fourteenth of the time.
                let trust = tier.count / (tier.count + 1.5);
                let base = trust * tier.base.min(time / 4.0) + (1.0 - trust) * time / 14.0;
                let swollen = if tier.count > 2.0 { (tier.current(t) / tier.base).max(1.0) } else { 1.0 };
                let weight = (base * swollen.powf(power)).max(1e-6);
                if position == 0 {
                    own = weight;
                }
                total += weight;
                unloaded += base;
            }
            let tier = &state.tiers[index];
            let base = if tier.count > 3.0 { tier.base } else { time / 8.0 };
            (index, own / total, base, unloaded, t < tier.spread_until, state.traffic)
        });
        let hopeless = if tries > 0 { 0.85 } else if rest.is_empty() { 0.35 } else { 0.6 };
        if remaining < hopeless * unloaded && remaining < 0.5 * time {
            break;
        }

        // Long requests must fit with room to spare, unless scarce work is already sunk in them.
        let allowed = if traffic.multi_stage {
            let margin = match (invested, rest.len()) {
                (false, 0) => 0.9 + 0.4 * noise(request.trace(), tries),
                (false, 1) => 0.84,
                (false, _) => 0.77,
                (true, 0) => 1.35,
                (true, 1) => 1.18,
                (true, _) => 1.08,
            };
            let seniority = if rest.is_empty() { 1.0 } else { 1.0 + 0.13 * request.attempt().min(2) as f64 };
            (remaining * share * margin * seniority).max((1.25 * base).min(remaining))
        } else {
            remaining
        };
        // While it has places, one replica takes every call, and so knows most about the stores.
        let replicas = downstream.replicas().max(1) as u64;
        let replica = if spread { (request.trace() + tries) % replicas } else { 0 };
        let result = request.call(downstream).on(replica as usize).with_deadline(span(allowed)).await;

        let end = now();
        match result {
            Ok(value) => {
                let queued = value.queue_wait().as_secs_f64();
                let served = value.service_time().as_secs_f64();
                with(|state| {
                    let tier = &mut state.tiers[index];
                    tier.learn((end - t).max(1e-5), end, traffic.surge());
                    if queued > if traffic.multi_stage { 0.15 * base } else { served } {
                        tier.spread_until = end + 4.0;
                    }
                });
                return Ok((value, end - t > 1.8 * base));
            }
            Err(Error::TurnedAway) => {
                turned_away = true;
                with(|state| {
                    let tier = &mut state.tiers[index];
                    let current = tier.current(end);
                    if tier.count > 2.0 && 1.15 * allowed > current {
                        let seen = (1.15 * allowed).min(10.0 * tier.base);
                        (tier.recent, tier.at) = (current + 0.4 * (seen - current), end);
                    }
                });
            }
            Err(Error::Dropped | Error::Timeout { .. }) => {
                with(|state| state.tiers[index].spread_until = end + 4.0);
            }
            Err(Error::Refused) if !turned_away => sleep(span(0.1 * time)).await,
            Err(_) => {}
        }
        if turned_away {
            // The overload may end while there is still time.
            let spare = left(request) - unloaded * if rest.is_empty() { 1.0 } else { 1.35 };
            if spare < 0.04 * time {
                break;
            }
            let part = 0.3 + 0.2 * traffic.surge();
            sleep(span((part * spare).max(0.04 * time))).await;
        }
    }
    Err(later())
}

// ---------------------------------------------------------------- in a tier

/// Whether these calls are likely to fit in the time allowed.
fn admit(calls: &[Downstream], allowed: f64, spent: f64, first: bool) -> bool {
    let t = now();
    with(|state| {
        let surge = state.traffic.surge();
        let (mut total, mut idle) = (spent, true);
        for call in calls {
            let index = state.store(call);
            let store = &state.stores[index];
            let s = store.service();
            if store.weight < 12.0 || (store.flights.is_empty() && t - store.ended > 15.0 * s) {
                return true;
            }
            let single = store.replicas.len() == 1;
            let replica = if single { 0 } else { store.soonest(t, 0, &[]).0 };
            let (wait, service, _) = store.expect(replica, t);
            let lasting = store.lasting_wait(t);
            // Without an overload, a queue soon goes by itself.
            let slow = if single { store.slow(0, t) } else { 0.0 };
            let overload = surge.max(slow).max(unit((lasting / s - 0.9) / 0.9));
            let expected = (0.68 * wait + 0.32 * lasting) * (0.55 + 0.45 * overload);
            total += (expected + service) * if single { 1.0 } else { 0.93 };
            idle &= wait < 0.2 * service && lasting < service;
        }
        match (first, idle) {
            (true, false) => total <= allowed,
            (true, true) => total <= 1.5 * allowed,
            (false, _) => idle || total <= 2.0 * allowed,
        }
    })
}

// ---------------------------------------------------------------- hedged calls

async fn first_done(live: &mut Vec<(u64, Call)>) -> (u64, Result<Value, Error>) {
    poll_fn(|cx| {
        for i in 0..live.len() {
            if let Poll::Ready(result) = Pin::new(&mut live[i].1).poll(cx) {
                let id = live[i].0;
                drop(live.remove(i));
                return Poll::Ready((id, result));
            }
        }
        Poll::Pending
    })
    .await
}

/// One value from a store, with further attempts at other replicas when the first is late.
async fn hedged(request: &Request, downstream: &Downstream, give_up: f64) -> Result<Value, Error> {
    let (index, s, wide) = with(|state| {
        let index = state.store(downstream);
        (index, state.stores[index].service(), state.stores[index].wide)
    });
    let start = now();
    let give_up = if wide { give_up } else { give_up.max(start + (14.0 * s).max(0.06)) };
    let trace = request.trace();
    let mut live: Vec<(u64, Call)> = Vec::new();
    let mut tried: Vec<usize> = Vec::new();
    let (mut next, mut last_sent, mut promised) = (start, start, 0.0);
    let (mut refusals, mut launches) = (0u32, 0u32);
    let mut repeat = false;

    let outcome = loop {
        let t = now();
        if launches > 0 && (t >= give_up || (live.is_empty() && launches >= 24)) {
            break Err(later());
        }
        if t + 1e-6 >= next {
            let alone = live.is_empty();
            if !alone && (live.len() >= 4.min(downstream.replicas()) || launches >= 24) {
                next = give_up;
            } else {
                with(|state| {
                    let traffic = state.traffic;
                    let store = &mut state.stores[index];
                    let mut call = request.call(downstream);
                    let mut start_by = give_up - t;
                    let replica;
                    if wide {
                        replica = store.safest(&traffic, t, trace, &tried);
                        let quota = extra(downstream);
                        if launches == 0 {
                            store.delay -= HEDGE_GAIN * store.hedge_share;
                        } else if !repeat {
                            store.delay += HEDGE_GAIN;
                        }
                        store.delay = store.delay.clamp(0.5, 2.2);
                        let delay = s * store.delay.exp() * (1.08 - 0.55 * store.slow(replica, t));
                        next = t + if launches == 0 { delay } else { (0.75 * delay).max(1.9 * s) };
                        // A call that is dropped needs a token to be made again.
                        if quota >= 0.12 && refusals == 0 && launches < 3 {
                            start_by = start_by.min((0.85 * delay).max(2.0 * s));
                        }
                        let spare = (0.75 * quota - store.hedge_share) / store.hedge_share;
                        if launches > 0 && refusals == 0 && downstream.ties() && noise(trace, 999) < spare {
                            let mut both = tried.clone();
                            both.push(replica);
                            let second = store.safest(&traffic, t, trace, &both);
                            call = if second == replica { call.on(replica) } else { call.tied(replica, second) };
                        } else {
                            call = call.on(replica);
                        }
                    } else {
                        let (best, cost) = store.soonest(t, trace, &tried);
                        let age = t - last_sent;
                        let patience = (1.3 + 0.6 * traffic.surge()) * (s + cost);
                        if !alone && !repeat && (age < patience || age < promised + s) {
                            next = t + 0.5 * s;
                            return;
                        }
                        (replica, promised) = (best, cost.min(8.0 * s));
                        next = if downstream.replicas() > 1 { t + 2.8 * s } else { give_up };
                        call = call.on(replica);
                    }
                    live.push((store.launch(replica, t, repeat), call.with_deadline(span(start_by))));
                    tried.push(replica);
                    (last_sent, repeat) = (t, false);
                    launches += 1;
                });
            }
        }
        let Ok((id, result)) = timeout(span(next.min(give_up) - t), first_done(&mut live)).await else {
            continue;
        };
        let t = now();
        with(|state| state.stores[index].finish(id, &result, t));
        match result {
            Ok(value) => break Ok(value),
            Err(Error::Refused) => {
                if refusals == 0 {
                    with(|state| state.stores[index].delay += 0.04);
                }
                refusals += 1;
                repeat = true;
                tried.pop();
                next = t + s * if live.is_empty() { 0.3 } else { 0.45 };
            }
            Err(Error::TurnedAway) => next = t + s,
            Err(_) if live.is_empty() || id == live.iter().map(|l| l.0).fold(id, u64::max) => next = t,
            Err(_) => {}
        }
    };

    // The losers still have something to teach.
    for (id, mut call) in live {
        if downstream.cancels_queued() || downstream.cancels_running() {
            call.cancel();
            with(|state| state.stores[index].doubt(id));
        }
        tokio::spawn(async move {
            let result = call.await;
            let t = now();
            with(|state| state.stores[index].finish(id, &result, t));
        });
    }
    outcome
}

// ---------------------------------------------------------------- gated calls

impl Store {
    /// The median service time, kept plausible while there is little evidence.
    fn median(&self, traffic: &Traffic) -> f64 {
        self.mu.exp().min(traffic.longest / 9.0).max(1e-5)
    }

    /// Sends on as many waiting calls as the store should have, the most urgent first.
    fn pump(&mut self, traffic: &Traffic, t: f64) {
        let m = self.median(traffic);
        let s = m * (self.var / 2.0).exp();
        let safe = m * (1.9 * self.var.sqrt()).exp();
        let count = self.replicas.len();
        self.queue.retain(|w| w.deadline - t > 0.45 * m);
        while let Some(head) = self.queue.first() {
            let waiting = self.queue.len();
            let places = self.places as f64;
            let (replica, wait, interval);
            if traffic.gap < 1.6 {
                // Every call passes through here, so the store's queue is ours to know.
                let load = |r: usize| self.at(r).count() as f64 + 0.5 * noise(head.trace, r as u64);
                replica = least((0..count).map(load)).0;
                let there = self.at(replica).count();
                let shared = self.long_waits > 12;
                if there > self.places + if shared { waiting / 4 } else { 0 } {
                    return;
                }
                let own = (there as f64 + 0.8 - places).max(0.0) * s / places;
                wait = if shared { own.max(self.replicas[replica].wait.min(5.0 * s)) } else { own };
                interval = s / (places * count as f64);
            } else {
                let seen = |r: usize| {
                    let known = &self.replicas[r];
                    // A very long wait was a pause, which leaves only a short queue.
                    let wait = if known.wait > 7.5 * s { 2.2 * s } else { known.wait.min(5.0 * s) };
                    (wait - 0.4 * (t - known.ended)).max(0.0)
                };
                let home = (head.trace % count as u64) as usize;
                let cost = |r: usize| {
                    seen(r) + s * (0.8 * self.at(r).count() as f64 + if r == home { 0.0 } else { 0.7 })
                };
                replica = least((0..count).map(cost)).0;
                wait = seen(replica) + 0.4 * s * traffic.surge();
                let mut window = ((13.0 / traffic.gap + 0.2).round() as usize).max(1);
                let stalled = self.flights.first().is_some_and(|f| t - f.sent > wait + 3.5 * s);
                if !stalled {
                    let urgent = head.deadline - t < 2.0 * wait + safe + 2.0 * s;
                    window += waiting / 5 + usize::from(urgent && wait < 3.0 * s);
                } else if (self.key.honours_deadlines() || self.key.cancels_queued()) && traffic.surge() < 0.5 {
                    // Calls can be taken back, so they may as well queue through a pause.
                    window += 4;
                }
                if self.flights.len() >= window {
                    return;
                }
                interval = (wait + s) / window as f64;
            }

            // Take a call that is short of time only if those behind it can afford that.
            let low = 0.85 * m + 1.1 * wait;
            let high = safe + 1.25 * wait + if self.paused { 1.2 * s } else { 0.0 };
            let mut chosen = None;
            let mut room = f64::INFINITY;
            for (i, waiter) in self.queue.iter().enumerate().rev() {
                let slack = waiter.deadline - t;
                if slack < low {
                    continue;
                }
                room = (room - interval).min(slack);
                if slack >= high || chosen.is_none() || (room >= low && !self.paused) {
                    chosen = Some(i);
                }
            }
            let Some(chosen) = chosen else {
                return;
            };
            let waiter = self.queue.remove(chosen);
            let id = self.launch(replica, t, waiter.doubtful);
            if waiter.go.send((replica, id)).is_err() {
                self.flights.pop();
            }
        }
    }
}

async fn tick(index: usize) {
    loop {
        sleep(Duration::from_millis(1)).await;
        let t = now();
        let busy = with(|state| {
            let store = &mut state.stores[index];
            store.pump(&state.traffic, t);
            store.ticking = !store.queue.is_empty();
            store.ticking
        });
        if !busy {
            return;
        }
    }
}

/// One value from a store that must not be given a long queue. `after` more calls follow it.
async fn gated(request: &Request, downstream: &Downstream, after: usize) -> Result<Value, Error> {
    let mut refusals = 0;
    for _ in 0..12 {
        let (go, turn) = oneshot::channel();
        let t = now();
        let (index, m, deadline, central, start_ticking) = with(|state| {
            let index = state.store(downstream);
            let store = &mut state.stores[index];
            let m = store.median(&state.traffic);
            let deadline = t + left(request) - 1.2 * m * after as f64;
            let order = deadline - 1.3 * m * request.attempt().min(2) as f64;
            let place = store.queue.partition_point(|w| w.order <= order);
            let waiter = Waiter { deadline, order, trace: request.trace(), doubtful: refusals > 0, go };
            store.queue.insert(place, waiter);
            store.pump(&state.traffic, t);
            let start_ticking = !store.ticking && !store.queue.is_empty();
            store.ticking |= start_ticking;
            (index, m, deadline, state.traffic.gap < 1.6, start_ticking)
        });
        if start_ticking {
            tokio::spawn(tick(index));
        }
        let Ok((replica, id)) = turn.await else {
            break;
        };

        let remaining = deadline - now();
        let mut call = request.call(downstream).on(replica).with_deadline(span(remaining - 0.65 * m));
        let patience = if downstream.cancels_running() { remaining } else { remaining - 0.7 * m };
        let result = match timeout(span(patience), &mut call).await {
            Ok(result) => result,
            Err(_) => {
                call.cancel();
                with(|state| state.stores[index].doubt(id));
                call.await
            }
        };
        let t = now();
        with(|state| {
            let store = &mut state.stores[index];
            store.finish(id, &result, t);
            store.pump(&state.traffic, t);
        });
        match result {
            Ok(value) => return Ok(value),
            Err(Error::Failed) => {}
            Err(Error::Refused | Error::TurnedAway) => {
                // A caller's retries are scarce too, so wait a little for a token.
                refusals += 1;
                if refusals > if central { 1 } else { 4 } || deadline - t < 3.0 * m {
                    break;
                }
                sleep(span(1.3 * m)).await;
            }
            Err(_) => break,
        }
    }
    Err(later())
}
