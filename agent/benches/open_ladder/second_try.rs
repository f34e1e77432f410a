// A model wrote this from an `init` folder alone, before any eval. It is a measurement: leave it as it is.

//! Three policies, chosen by what a downstream looks like. All times are milliseconds.
//!
//! - A tier: every instance calls its first replica, which so sees all the traffic, and passes the deadline on.
//! - A store with few replicas: a window keeps the store's queue short. The backlog waits here instead, least slack
//!   first, and the costliest requests are the first to be given up.
//! - A store with many replicas: round robin over the whole fleet, bent by beliefs about each replica, with hedges.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::process::ExitCode;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tailbench_abi::{Call, Digest, Downstream, Error, Request, Value};
use tokio::sync::oneshot;

/// From this many replicas on, a store is balanced and not gated.
const WIDE: usize = 6;
/// The share of a wide store's replicas that are slow.
const SLOW: f64 = 1.0 / 6.0;

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

// ---------------------------------------------------------------- state

thread_local! {
    static ORIGIN: Instant = Instant::now();
    static STATE: RefCell<State> = RefCell::new(State::default());
}

fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn span(ms: f64) -> Duration {
    Duration::from_secs_f64(ms.max(0.0).min(1e7) / 1e3)
}

fn clock() -> f64 {
    ORIGIN.with(|origin| ms(origin.elapsed()))
}

fn with<T>(f: impl FnOnce(&mut State) -> T) -> T {
    STATE.with_borrow_mut(f)
}

fn unit(x: f64) -> f64 {
    x.max(0.0).min(1.0)
}

#[derive(Default)]
struct State {
    services: Vec<Service>,
    /// The longest that any request had left on arrival.
    patience: f64,
    first_trace: Option<u64>,
    last_trace: u64,
    requests: f64,
    hints: f64,
    /// Requests given up lately, and when that was last brought up to date.
    drops: f64,
    drops_at: f64,
    ids: u64,
}

#[derive(Clone, Default)]
struct Replica {
    seen: f64,
    /// Gated: the log of its slowdown. Wide: the chance that it is slow.
    slow: f64,
    backlog: f64,
    /// When its last few calls ran.
    runs: Vec<(f64, f64)>,
}

/// An attempt in flight.
#[derive(Clone, Copy)]
struct Flight {
    id: u64,
    replica: usize,
    sent: f64,
    /// How many were in flight, with this one.
    among: f64,
    expected: f64,
    /// It may be only a refusal on its way.
    doubtful: bool,
}

struct Waiter {
    id: u64,
    since: f64,
    job: Job,
    demoted: bool,
    grant: oneshot::Sender<Flight>,
}

struct Service {
    key: Downstream,
    replicas: Vec<Replica>,
    flights: Vec<Flight>,
    samples: Vec<f64>,
    count: usize,
    /// A call's mean time when nothing is wrong.
    base: f64,
    median: f64,
    sigma: f64,
    places: f64,
    /// Recent means.
    wait: f64,
    service: f64,
    among: f64,
    updated: f64,
    replied: f64,
    calls: f64,
    waiters: Vec<Waiter>,
    pressure: f64,
    /// A tier that ran out of places.
    spread: bool,
    /// Wide: a factor on the hedge delay, this instance's share of the quota, and the last refusal.
    delay: f64,
    tokens: f64,
    refused: f64,
}

/// What a request still has to do, from one call's point of view. Work is unloaded time.
#[derive(Clone, Copy)]
struct Job {
    deadline: f64,
    /// Calls to this service, with this one.
    here: f64,
    /// This instance's work at other services.
    elsewhere: f64,
    /// The caller's work after this instance has answered.
    after: f64,
    done: f64,
    attempt: usize,
    position: usize,
    turn: u64,
    /// Whether a caller would lose nothing by making this call again.
    restartable: bool,
}

impl State {
    fn id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    fn index(&mut self, downstream: &Downstream) -> usize {
        let key = downstream.service();
        if let Some(index) = self.services.iter().position(|s| s.key == key) {
            return index;
        }
        let wide = is_wide(downstream);
        let base = (self.patience / if key.is_tier() { 25.0 } else { 32.0 }).max(0.1);
        let replica = Replica {
            slow: if wide { SLOW } else { 0.0 },
            seen: -1e5,
            ..Replica::default()
        };
        self.services.push(Service {
            replicas: vec![replica; key.replicas().max(1)],
            key,
            flights: Vec::new(),
            samples: if wide {
                [0.6, 0.8, 0.92, 1.05, 1.35].map(|x| x * base).to_vec()
            } else {
                Vec::new()
            },
            count: 0,
            base,
            median: base * 0.92,
            sigma: 0.43,
            places: 1.0,
            wait: if wide { 0.6 * base } else { 0.0 },
            service: base,
            among: 2.0,
            updated: 0.0,
            replied: 0.0,
            calls: 0.0,
            waiters: Vec::new(),
            pressure: 0.0,
            spread: false,
            delay: 1.0,
            tokens: 1.5,
            refused: -1e5,
        });
        self.services.len() - 1
    }

    fn count_drops(&mut self, now: f64, more: f64) {
        self.drops = self.drops * ((self.drops_at - now) / 800.0).exp() + more;
        self.drops_at = now;
    }

    fn traces(&self) -> f64 {
        self.last_trace.saturating_sub(self.first_trace.unwrap_or(0)) as f64
    }
}

fn is_wide(downstream: &Downstream) -> bool {
    !downstream.is_tier() && downstream.replicas() >= WIDE
}

impl Service {
    fn sample(&mut self, time: f64) {
        const KEPT: usize = 1024;
        let time = time.max(0.01);
        if self.samples.len() < KEPT {
            self.samples.push(time);
        } else {
            self.samples[self.count % KEPT] = time;
        }
        self.count += 1;
        if self.count > 32 && self.count % (if self.count > 256 { 64 } else { 8 }) != 0 {
            return;
        }
        let mut all = self.samples.clone();
        let n = all.len() as f64;
        let mut quantile = |q: f64| *all.select_nth_unstable_by((q * n) as usize, f64::total_cmp).1;
        if self.key.is_tier() {
            self.base = quantile(0.2) * 1.25;
        } else if is_wide(&self.key) {
            self.median = quantile(0.47);
            let sigma = (self.median / quantile(0.15)).ln();
            self.sigma = ((sigma * n + 0.43 * 30.0) / (n + 30.0)).clamp(0.25, 0.62);
            self.base = self.median * (self.sigma * self.sigma / 2.0).exp();
        } else {
            self.median = quantile(0.45);
            self.base = self.median * 1.1;
        }
    }

    fn launch(&mut self, id: u64, replica: usize, now: f64, doubtful: bool) -> Flight {
        let flight = Flight {
            id,
            replica,
            sent: now,
            among: self.in_flight(now) + 1.0,
            expected: self.sojourn(),
            doubtful,
        };
        self.flights.push(flight);
        flight
    }

    fn land(&mut self, flight: &Flight, result: &Result<Value, Error>, now: f64) {
        self.flights.retain(|other| other.id != flight.id);
        if matches!(result, Err(Error::Refused)) {
            self.refused = now;
        } else if is_wide(&self.key) {
            self.learn_wide(flight, result, now);
        } else {
            self.learn_gated(flight, result, now);
        }
    }

    fn on(&self, replica: usize) -> impl Iterator<Item = &Flight> {
        self.flights.iter().filter(move |f| f.replica == replica && !f.doubtful)
    }
}

// ---------------------------------------------------------------- requests

/// What a tier is told of the request behind a call. It rides in the deadline's last millisecond, with a check.
/// A tier that cannot read it, as on the wall clock, goes by the deadline alone.
#[derive(Clone, Copy)]
struct Hint {
    after: f64,
    position: usize,
    attempt: usize,
}

impl Hint {
    const MASK: u64 = (1 << 20) - 1;

    fn check(bits: u64, trace: u64) -> u64 {
        (bits + 1 + (trace << 13)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57
    }

    fn write(self, left: Duration, trace: u64) -> Duration {
        let bits = ((self.after * 4.0).ceil() as u64).min(511)
            | (self.position.min(3) as u64) << 9
            | (self.attempt.min(3) as u64) << 11;
        let code = bits << 7 | Self::check(bits, trace);
        match (left.as_nanos() as u64).checked_sub(code) {
            Some(rest) => Duration::from_nanos(rest & !Self::MASK | code),
            None => left,
        }
    }

    fn read(left: Duration, trace: u64) -> Option<Self> {
        let code = left.as_nanos() as u64 & Self::MASK;
        let bits = code >> 7;
        (code & 127 == Self::check(bits, trace)).then_some(Self {
            after: (bits & 511) as f64 / 4.0,
            position: (bits >> 9 & 3) as usize,
            attempt: (bits >> 11) as usize,
        })
    }
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let left = request.remaining();
    let now = clock();
    let required = request.required();
    let is_front = required.iter().any(|d| d.is_tier() || is_wide(d));
    let hint = Hint::read(left + request.queue_wait(), request.trace()).filter(|_| !is_front);
    // A plain deadline passes the check now and then by chance, so hints count only where most requests carry one.
    let hint = hint.filter(|_| {
        with(|state| {
            state.hints += 1.0;
            state.hints >= 3.0 && state.hints > 0.4 * state.requests
        })
    });
    let deadline = now + ms(left) + if hint.is_some() { 0.5 } else { 0.0 };
    let indices: Vec<usize> = with(|state| {
        state.patience = state.patience.max(ms(left)).max(1.0);
        state.first_trace.get_or_insert(request.trace());
        state.last_trace = state.last_trace.max(request.trace());
        state.requests += 1.0;
        required.iter().map(|d| state.index(d)).collect()
    });

    let job_at = |at: usize| {
        with(|state| {
            let work = |&index: &usize| state.services[index].base;
            let rest = &indices[at..];
            let before = hint.map_or(0, |hint| hint.position);
            Job {
                deadline,
                here: rest.iter().filter(|&&i| i == indices[at]).count() as f64,
                elsewhere: rest.iter().filter(|&&i| i != indices[at]).map(work).sum(),
                after: hint.map_or(0.0, |hint| hint.after),
                done: indices[..at].iter().map(work).sum::<f64>()
                    + before as f64 * indices.iter().map(work).sum::<f64>(),
                attempt: hint.map_or(request.attempt(), |hint| hint.attempt),
                position: at,
                turn: request.trace() + (at + before) as u64,
                restartable: hint.is_some() && at == 0 && request.attempt() == 0,
            }
        })
    };

    let mut values = Vec::with_capacity(required.len());
    let mut failure = None;
    let stages: Vec<usize> = request.stages().map(<[_]>::len).collect();
    for size in stages {
        let mut calls = Vec::with_capacity(size);
        for at in values.len()..values.len() + size {
            calls.push(fetch(&request, &required[at], indices[at], job_at(at)));
        }
        match try_join_all(calls).await {
            Ok(more) => values.extend(more),
            Err(error) => {
                failure = Some(error);
                break;
            }
        }
    }
    // Between calls, the next call's arrival does this, so that it can take the place that the last one freed.
    pump();
    match failure {
        None => Ok(request.digest(&values)),
        Some(error) if hint.is_some() => Err(error),
        Some(Error::TurnedAway) => {
            // A caller's retries are scarce, so each should come as late as it can.
            tokio::time::sleep(request.remaining()).await;
            Err(Error::other("overloaded"))
        }
        Some(error) => Err(error),
    }
}

async fn fetch(request: &Request, downstream: &Downstream, index: usize, job: Job) -> Result<Value, Error> {
    if downstream.is_tier() {
        fetch_tier(request, downstream, index, job).await
    } else if is_wide(downstream) {
        fetch_wide(request, downstream, index, job).await
    } else {
        fetch_gated(request, downstream, index, job).await
    }
}

type Live = Vec<(Flight, Call)>;

/// The next attempt to end, unless `until` comes first.
async fn next(live: &mut Live, index: usize, until: f64) -> Option<(Flight, Result<Value, Error>)> {
    let mut timer = pin!(tokio::time::sleep(span((until - clock()).max(0.02))));
    let (flight, result) = poll_fn(|cx| {
        for i in 0..live.len() {
            if let Poll::Ready(result) = Pin::new(&mut live[i].1).poll(cx) {
                return Poll::Ready(Some((live.remove(i).0, result)));
            }
        }
        timer.as_mut().poll(cx).map(|()| None)
    })
    .await?;
    with(|state| state.services[index].land(&flight, &result, clock()));
    Some((flight, result))
}

/// Cancels attempts that are no longer wanted, and still learns from how they end.
fn retire(live: Live, index: usize) {
    for (flight, mut call) in live {
        call.cancel();
        tokio::spawn(async move {
            let result = call.await;
            with(|state| state.services[index].land(&flight, &result, clock()));
            pump();
        });
    }
}

fn aim(request: &Request, downstream: &Downstream, replica: usize) -> Call {
    let call = request.call(downstream);
    if downstream.shards() > 0 { call } else { call.on(replica) }
}

// ---------------------------------------------------------------- tiers

async fn fetch_tier(request: &Request, tier: &Downstream, index: usize, job: Job) -> Result<Value, Error> {
    for _ in 0..16 {
        let (base, spread) = with(|state| (state.services[index].base, state.services[index].spread));
        let after = job.elsewhere + (job.here - 1.0) * base;
        let left = request.remaining();
        if ms(left) <= (0.3 * (after + base)).min(10.0) {
            break;
        }
        let hint = Hint {
            after,
            position: job.position,
            attempt: job.attempt,
        };
        let replica = if spread { job.turn as usize % tier.replicas().max(1) } else { 0 };
        match aim(request, tier, replica).with_deadline(hint.write(left, request.trace())).await {
            Ok(value) => {
                with(|state| {
                    let service = &mut state.services[index];
                    service.sample(ms(value.service_time()));
                    service.spread |= ms(value.queue_wait()) > 2.0;
                });
                return Ok(value);
            }
            Err(Error::TurnedAway) => return Err(Error::TurnedAway),
            Err(Error::Dropped) => {
                with(|state| state.services[index].spread |= ms(left) > 5.0);
                break;
            }
            Err(Error::Refused) => tokio::time::sleep(span(3.0)).await,
            Err(_) => {}
        }
    }
    Err(Error::Failed)
}

// ---------------------------------------------------------------- gated stores

fn pump() {
    let now = clock();
    with(|state| {
        for index in 0..state.services.len() {
            if !state.services[index].waiters.is_empty() {
                state.release(index, now);
            }
        }
    });
}

impl State {
    /// Lets waiting calls go while the window has room.
    fn release(&mut self, index: usize, now: f64) {
        self.count_drops(now, 0.0);
        self.services[index].relax(now);
        let patience = self.patience;
        let fleet = (self.traces() / self.requests).max(1.0);
        let other = (0..self.services.len())
            .find(|&i| i != index && self.services[i].count > 0)
            .map(|i| (self.services[i].stretch(), self.services[i].base));
        let drops = self.drops;
        let s = &mut self.services[index];

        let (base, sojourn, stretch) = (s.base, s.sojourn(), s.stretch());
        let (other_stretch, other_base) = other.unwrap_or((stretch.min(2.0), base));
        let later_stretch = 0.6 * stretch + 0.4 * other_stretch;
        let typical = (base + other_base) / 2.0;
        let queued = s.wait / sojourn;
        // This instance's usual load, in places.
        let load = s.calls / (now + 100.0) * base;
        let share = load
            * match s.replicas.len() {
                1 => 1.0,
                2 => 1.35,
                _ => 1.8,
            };
        // What this instance has in service, and some room to grow while the store has no queue.
        let floor = s.among * (1.0 - queued)
            + 0.2
            + (0.5 + 0.5 * load) * (1.0 - queued).powi(4)
            + if s.count < 8 { 5.0 } else { 0.0 };
        let held = s.waiters.iter().filter(|w| !w.demoted).map(|w| now - w.since).fold(0.0, f64::max);
        let pressure = unit(held / (0.5 * patience));
        s.pressure = pressure;
        // Serving retries first shortens the tail, but makes more of them. That pays only while callers can afford it.
        let calm = 1.0 - unit((fleet * (drops + 0.5 * s.waiters.len() as f64) - 25.0) / 25.0);

        while !s.waiters.is_empty() {
            let flying = s.in_flight(now);
            if s.is_stalled(now) {
                return;
            }
            let mut best: Option<(usize, f64)> = None;
            let mut spare: Option<(usize, f64)> = None;
            let mut any_sound = false;
            for (i, waiter) in s.waiters.iter_mut().enumerate() {
                let job = &waiter.job;
                let left = job.deadline - now;
                let work = job.here * base + job.elsewhere + job.after;
                let need = job.here * sojourn + job.elsewhere * other_stretch + job.after * later_stretch;
                let ahead = work / (work + job.done);
                let calls = (work / typical).clamp(1.0, 9.0);
                let margin = 0.7 * need / calls.sqrt() + 0.8 * (calls - 1.0) * typical;
                let (strict, favour) = match job.attempt {
                    0 => (1.0, 0.0),
                    1 => (0.8, 0.1 + 0.8 * calm),
                    _ => (0.6, 0.9),
                };
                if left < 0.6 * need + strict * pressure * ahead * ahead * (0.4 * need + margin) {
                    waiter.demoted = true;
                }
                if waiter.demoted {
                    let odds = left / need;
                    if (odds > 0.9 || queued < 0.25 && odds > 0.5) && spare.is_none_or(|(_, o)| odds > o) {
                        spare = Some((i, odds));
                    }
                    continue;
                }
                any_sound = true;
                let slack = left - need - 0.6 * job.done * later_stretch - favour * patience;
                let urgency = unit((0.75 - slack / patience) / 0.62).powi(2);
                let limit = floor + share * (0.5 + 0.6 * urgency) + (1.0 - ahead) * (1.0 + 2.0 * urgency);
                if flying < limit && best.is_none_or(|(_, least)| slack < least) {
                    best = Some((i, slack));
                }
            }
            if !any_sound && flying < floor + 0.3 * share {
                best = spare;
            }
            let Some((i, _)) = best else { return };
            let waiter = s.waiters.remove(i);
            let bonus = if load < 0.6 && s.replicas.len() == 2 { 0.5 } else { 0.05 };
            let (replica, _) = s.quickest(now, waiter.job.turn, bonus, &[]);
            let flight = s.launch(waiter.id, replica, now, false);
            if waiter.grant.send(flight).is_err() {
                s.flights.pop();
            }
        }
    }
}

impl Service {
    fn sojourn(&self) -> f64 {
        (self.wait + self.service).max(0.01)
    }

    fn stretch(&self) -> f64 {
        (self.sojourn() / self.base).max(1.0)
    }

    /// Calls that are stuck at one replica of several do not use up the window.
    fn in_flight(&self, now: f64) -> f64 {
        let stuck = if self.replicas.len() >= 3 { 3.0 * self.sojourn() } else { f64::MAX };
        self.flights.iter().filter(|f| !f.doubtful && now - f.sent < stuck).count() as f64
    }

    /// Whether the whole store seems to have paused.
    fn is_stalled(&self, now: f64) -> bool {
        let long = 3.0 * self.sojourn() + 2.0 * self.base;
        self.replicas.len() <= 2
            && self.count >= 8
            && now - self.replied > long
            && self.flights.iter().filter(|f| !f.doubtful).count() >= self.replicas.len()
            && self.flights.iter().any(|f| !f.doubtful && now - f.sent > long)
    }

    /// Forgets congestion while there is no news of it.
    fn relax(&mut self, now: f64) {
        if self.flights.is_empty() {
            let kept = ((self.updated - now) / (8.0 * self.base + 2.0 * self.sojourn())).exp();
            self.wait *= kept;
            self.service = self.base + (self.service - self.base) * kept;
        }
        self.updated = now;
    }

    /// The replica that should answer soonest, and how soon.
    fn quickest(&self, now: f64, turn: u64, bonus: f64, except: &[usize]) -> (usize, f64) {
        let n = self.replicas.len();
        let mut best = (0, f64::MAX);
        for step in 0..n {
            let r = (turn as usize + step) % n;
            if except.contains(&r) {
                continue;
            }
            let replica = &self.replicas[r];
            let quiet = now - replica.seen;
            let noise = if n >= 3 { 0.15 } else { 0.4 };
            let slow = replica.slow * (-quiet / 300.0).exp();
            let each = self.base * ((slow - noise).max(0.0) * 1.15).exp();
            let (own, oldest) = self.on(r).fold((0.0, 0.0_f64), |(n, age), f| (n + 1.0, age.max(now - f.sent)));
            let overdue = (oldest.min(quiet) - 1.2 * each).max(0.0);
            let backlog = replica.backlog * (-quiet / (3.0 * self.base + replica.backlog)).exp();
            let mut time = each * (1.0 + 0.9 * own / self.places) + 0.6 * backlog + 1.5 * overdue;
            if step == 0 {
                time -= bonus * self.base;
            }
            if time < best.1 {
                best = (r, time);
            }
        }
        best
    }

    fn learn_gated(&mut self, flight: &Flight, result: &Result<Value, Error>, now: f64) {
        let age = now - flight.sent;
        let value = match result {
            Ok(value) => value,
            Err(Error::Failed) => {
                self.replied = now;
                return;
            }
            Err(_) => {
                if self.replicas.len() >= 3 && age > 2.0 * flight.expected && !flight.doubtful {
                    let replica = &mut self.replicas[flight.replica];
                    let slow = replica.slow * ((replica.seen - now) / 300.0).exp();
                    replica.slow = slow.max(0.5 * slow + 0.5 * (age / self.base).ln().min(1.8));
                    replica.backlog = age.min(8.0 * self.base);
                    replica.seen = now;
                }
                return;
            }
        };
        let (wait, service) = (ms(value.queue_wait()), ms(value.service_time()).max(0.01));
        self.sample(service);
        if self.count <= 4 {
            self.service = self.base;
        }
        let base = self.base;

        // A call that sat through a pause says little about the next.
        let mut weight = (1.0 - ((self.replied - now) / (5.0 * base)).exp()).clamp(0.09, 0.45);
        let most = 3.5 * flight.expected + 2.0 * base;
        let mut scale = 1.0;
        if wait + service > most {
            weight *= 0.25;
            scale = most / (wait + service);
        }
        self.wait += weight * ((wait * scale).min(12.0 * base) - self.wait);
        self.service += 0.7 * weight * ((service * scale).min(5.0 * base) - self.service);
        self.among += weight * (flight.among - self.among);
        self.replied = now;
        self.updated = now;

        let Some(replica) = self.replicas.get_mut(value.replica()) else { return };
        let quiet = now - replica.seen;
        let slow = replica.slow * (-quiet / 300.0).exp();
        let weight = (0.25 + quiet / 150.0).min(0.65);
        replica.slow = slow + weight * ((service / self.median).ln().clamp(-0.7, 1.9) - slow);
        let kept = 0.5 * (-quiet / (3.0 * base)).exp();
        replica.backlog = kept * replica.backlog + (1.0 - kept) * wait.min(10.0 * base);
        replica.seen = now;

        // A replica has at least as many places as the calls that it ran at once.
        if replica.runs.len() >= 8 {
            replica.runs.remove(0);
        }
        replica.runs.push((now - service, now));
        let at = now - service + 0.3;
        let together = replica.runs.iter().filter(|run| run.0 <= at && at < run.1).count();
        self.places = self.places.max(together as f64);
    }
}

async fn fetch_gated(request: &Request, store: &Downstream, index: usize, job: Job) -> Result<Value, Error> {
    let (grant, granted) = oneshot::channel();
    let since = clock();
    let (id, base, patience) = with(|state| {
        let id = state.id();
        let s = &mut state.services[index];
        s.calls += 1.0;
        s.waiters.push(Waiter {
            id,
            since,
            job,
            demoted: false,
            grant,
        });
        (id, s.base, state.patience)
    });
    pump();

    let later = (job.here - 1.0) * base + job.elsewhere + job.after;
    let last_end = job.deadline - 0.5 * later;
    let last_start = last_end - 0.4 * base;
    let give_up = || {
        with(|state| state.count_drops(clock(), 1.0));
        Err(Error::TurnedAway)
    };
    let Ok(Ok(first)) = tokio::time::timeout(span(last_start - since), granted).await else {
        with(|state| state.services[index].waiters.retain(|waiter| waiter.id != id));
        return give_up();
    };

    let send = |flight: Flight| {
        let call = aim(request, store, flight.replica).with_deadline(span((last_start - flight.sent).max(0.1)));
        (flight, call)
    };
    let may_hedge = store.replicas() >= 3 && store.is_idempotent();
    let thrift = if store.quota().is_some_and(|quota| quota.extra < 0.1) { 1.25 } else { 1.0 };
    let delay = (2.7 * base).max(1.9 * first.expected) * thrift;
    let mut live = vec![send(first)];
    let mut look = if may_hedge { first.sent + delay } else { f64::MAX };
    let mut refusals = 0;
    loop {
        match next(&mut live, index, look.min(last_end)).await {
            Some((_, Ok(value))) => {
                retire(live, index);
                return Ok(value);
            }
            Some((_, Err(Error::Refused))) => {
                refusals += 1;
                if live.is_empty() {
                    if job.restartable && refusals == 3 {
                        return Err(Error::Failed);
                    }
                    pump();
                }
                look = clock() + 0.7 * base;
                continue;
            }
            Some((_, Err(Error::Dropped))) if live.is_empty() => return give_up(),
            Some(_) if !live.is_empty() => continue,
            _ => {}
        }
        let now = clock();
        if now >= last_end || live.is_empty() && now >= last_start {
            retire(live, index);
            return give_up();
        }
        if !live.is_empty() && (!may_hedge || live.len() >= 3 || now >= last_start) {
            look = f64::MAX;
            continue;
        }
        let busy: Vec<usize> = live.iter().map(|(flight, _)| flight.replica).collect();
        let age = live.last().map(|(flight, _)| now - flight.sent);
        let flight = with(|state| {
            let id = state.id();
            let s = &mut state.services[index];
            let (replica, time) = s.quickest(now, job.turn + 1, 0.0, &busy);
            if let Some(age) = age {
                let slack = job.deadline - now - (later + base) * s.stretch();
                let at_risk = slack < 0.6 * patience || job.attempt > 0;
                let crowded = s.pressure > 0.3 && !s.waiters.is_empty();
                let due = delay * if at_risk && !crowded { 1.0 } else { 1.7 };
                if age < due || time > 0.85 * age {
                    return None;
                }
            }
            Some(s.launch(id, replica, now, refusals >= 2))
        });
        look = match flight {
            Some(flight) => {
                live.push(send(flight));
                if may_hedge { now + delay } else { f64::MAX }
            }
            None => now + 0.3 * base,
        };
    }
}

// ---------------------------------------------------------------- wide stores

fn bayes(p: f64, ratio: f64) -> f64 {
    let p = p.clamp(0.01, 0.97);
    p * ratio / (p * ratio + 1.0 - p)
}

impl Service {
    /// The chance that a replica is slow, and its backlog, from the calls that have ended.
    fn remembered(&self, r: usize, now: f64) -> (f64, f64) {
        let replica = &self.replicas[r];
        let quiet = (now - replica.seen).max(0.0);
        let kept = if replica.slow > SLOW {
            (-(quiet / 880.0).powf(1.7)).exp()
        } else {
            (-quiet / 1000.0).exp()
        };
        let fresh = (-quiet / (4.0 * self.base + 1.5 * replica.backlog)).exp();
        (
            SLOW + (replica.slow - SLOW) * kept,
            self.wait + (replica.backlog - self.wait) * fresh,
        )
    }

    /// How much likelier a slow replica is than a sound one to leave a call unanswered for `age`.
    fn silence(&self, age: f64) -> f64 {
        let sound = (age - 0.8 * self.base).max(0.0) / (0.6 * self.base + self.wait);
        let slow = (age - 2.0 * self.base).max(0.0) / (5.0 * self.base);
        (sound - slow).clamp(0.0, 4.0).exp()
    }

    /// As `remembered`, with the calls in flight too.
    fn belief(&self, r: usize, now: f64) -> (f64, f64) {
        let (mut slow, mut backlog) = self.remembered(r, now);
        let (own, oldest) = self.on(r).fold((0.0, 0.0_f64), |(n, age), f| (n + 1.0, age.max(now - f.sent)));
        if own > 0.0 {
            slow = bayes(slow, self.silence(oldest));
            backlog = backlog.max(0.7 * oldest) + 0.8 * own * self.base / self.places;
        }
        (slow, backlog)
    }

    fn cost(&self, r: usize, now: f64, fear: f64) -> f64 {
        let (slow, backlog) = self.belief(r, now);
        backlog + slow * fear * self.base
    }

    fn cheapest(&self, now: f64, turn: u64, fear: f64, except: &[usize]) -> Option<(usize, f64)> {
        let n = self.replicas.len();
        // Ties are broken differently in each round, so that what one replica sheds is spread evenly.
        let start = turn as usize + 1 + turn as usize / n % (n - 1);
        (0..n)
            .map(|step| ((start + step) % n, step))
            .filter(|(r, _)| !except.contains(r))
            .map(|(r, step)| (r, self.cost(r, now, fear) + 0.15 * self.base * step as f64 / n as f64))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn learn_wide(&mut self, flight: &Flight, result: &Result<Value, Error>, now: f64) {
        let age = now - flight.sent;
        let (r, slow, backlog) = match result {
            Ok(value) => {
                let r = value.replica().min(self.replicas.len() - 1);
                let (wait, service) = (ms(value.queue_wait()), ms(value.service_time()).max(0.01));
                let x = (service / self.median).ln().clamp(-0.5, 2.0);
                let wider = (self.sigma * self.sigma + 0.08).sqrt();
                let by_service =
                    self.sigma / wider * (0.5 * ((x / self.sigma).powi(2) - ((x - 1.18) / wider).powi(2))).exp();
                let by_wait = (0.5 * (0.6 * wait / (0.5 * self.base + self.wait)).min(5.0).exp()).min(4.0);
                let slow = bayes(self.remembered(r, now).0, (by_service * by_wait).clamp(0.004, 300.0));
                if slow < 0.5 {
                    self.wait += 0.08 * (wait.min(3.0 * self.wait + 2.0 * self.base) - self.wait);
                }
                self.sample(service);
                (r, slow, (0.75 * (wait + service) - 0.5 * self.base).max(0.0))
            }
            // A hedge that lost early says nothing.
            Err(_) if age < 2.0 * self.base || flight.doubtful => return,
            Err(_) => {
                let slow = bayes(self.remembered(flight.replica, now).0, self.silence(age));
                (flight.replica, slow, 0.8 * age)
            }
        };
        let replica = &mut self.replicas[r];
        replica.slow = slow;
        replica.backlog = backlog.min(10.0 * self.base);
        replica.seen = now;
    }
}

async fn fetch_wide(request: &Request, store: &Downstream, index: usize, job: Job) -> Result<Value, Error> {
    let start = clock();
    let extra = store.quota().map_or(0.3, |quota| quota.extra);
    // The share of calls to hedge: less where the loser goes on using a place.
    let affordable: f64 = if store.cancels_running() {
        0.17
    } else if store.cancels_queued() {
        0.13
    } else if store.honours_deadlines() {
        0.09
    } else {
        0.075
    };
    let target = affordable.min(0.62 * extra).max(0.01);
    let ties = store.ties() && store.shards() == 0;

    let (first, partner, base, delay, longest_wait) = with(|state| {
        let id = state.id();
        let rate = (state.traces() + 150.0) / (start + 500.0);
        let s = &mut state.services[index];
        let n = s.replicas.len();
        s.places = (rate * s.base / n as f64 / 0.74).round().max(1.0);
        s.tokens = (s.tokens + 0.7 * extra).min(4.0);

        let home = job.turn as usize % n;
        let loyalty = (0.55 + 1.5 / s.places.sqrt()) * s.base;
        let replica = match s.cheapest(start, job.turn, 6.0, &[home]) {
            Some((other, cost)) if cost + loyalty < s.cost(home, start, 6.0) => other,
            _ => home,
        };
        let (slow, backlog) = s.belief(replica, start);
        let mut partner = None;
        if ties && s.tokens > 3.2 && start - s.refused > 700.0 && (slow > 0.12 || backlog > 1.5 * s.base) {
            partner = s.cheapest(start, job.turn, 6.0, &[replica]).map(|(r, _)| r);
            s.tokens -= 1.0;
        }
        let slope = 0.65 + 0.7 / s.places;
        let usual = ((1.2 - slope * target.ln()) * s.delay).clamp(2.2, 10.0);
        let delay = usual * (1.05 - 0.5 * slow) * s.base;
        // Where nothing can be cancelled, a deadline clears a call that has been hedged out of the queue.
        let longest_wait = if !store.cancels_queued() && extra >= 0.14 && start - s.refused > 1500.0 {
            1.3 * delay + s.base + 2.0 * s.wait
        } else {
            f64::MAX
        };
        (s.launch(id, replica, start, false), partner, s.base, delay, longest_wait)
    });

    let send = |flight: Flight, partner: Option<usize>, longest_wait: f64| {
        let call = match partner {
            Some(second) => request.call(store).tied(flight.replica, second),
            None => aim(request, store, flight.replica),
        };
        let left = (job.deadline - flight.sent - 0.3 * base).min(longest_wait);
        (flight, call.with_deadline(span(left.max(0.1))))
    };
    let again = if store.cancels_queued() {
        (0.7 * delay).clamp(2.3 * base, 3.8 * base)
    } else {
        (0.75 * delay).clamp(2.8 * base, 5.0 * base)
    };
    let mut live = vec![send(first, partner, longest_wait)];
    let mut tried = vec![first.replica];
    let mut hedge_at = start + delay;
    // Once a hedge is known to be accepted, the first attempt leaves the queue, if it is still there.
    let mut withdraw_at = f64::MAX;
    let mut refusals = 0;
    let outcome = loop {
        match next(&mut live, index, hedge_at.min(withdraw_at).min(job.deadline)).await {
            Some((_, Ok(value))) => break Ok(value),
            Some((flight, Err(Error::Refused))) => {
                refusals += 1;
                tried.retain(|&r| r != flight.replica);
                withdraw_at = f64::MAX;
                hedge_at = clock() + if live.is_empty() { 0.2 } else { 0.45 } * base;
                with(|state| state.services[index].tokens += 0.7);
                continue;
            }
            Some(_) if live.is_empty() => hedge_at = 0.0,
            _ => {}
        }
        let now = clock();
        if now >= job.deadline {
            break Err(Error::Failed);
        }
        if now >= withdraw_at {
            withdraw_at = f64::MAX;
            if live.len() > 1 && live[0].0.id == first.id {
                live[0].1.cancel();
            }
        }
        if now < hedge_at {
            continue;
        }
        let age = live.last().map(|(flight, _)| now - flight.sent);
        if age.is_none() && tried.len() >= 4 {
            tried.clear();
        }
        let hedge = with(|state| {
            let id = state.id();
            let s = &mut state.services[index];
            let (replica, _) = s.cheapest(now, job.turn, 7.0, &tried)?;
            if let Some(age) = age {
                // When every replica is busy, a hedge only adds to the load.
                let in_debt = s.tokens < -2.0 && now - start < 1.5 * delay;
                if tried.len() >= 5 || in_debt || age < 1.5 * (s.base + s.belief(replica, now).1) {
                    return None;
                }
            }
            s.tokens = (s.tokens - 1.0).max(-4.0);
            let mut partner = None;
            if ties && s.tokens > 1.0 && refusals == 0 && now - s.refused > 400.0 {
                let except = [tried.as_slice(), &[replica]].concat();
                partner = s.cheapest(now, job.turn, 7.0, &except).map(|(r, _)| r);
                s.tokens -= 1.0;
            }
            Some((s.launch(id, replica, now, refusals >= 5), partner))
        });
        match hedge {
            Some((flight, partner)) => {
                tried.push(flight.replica);
                live.push(send(flight, partner, f64::MAX));
                hedge_at = now + again;
                if store.cancels_queued() && !store.cancels_running() {
                    withdraw_at = now + 2.0_f64.powi(refusals);
                }
            }
            None => hedge_at = now + 0.3 * base,
        }
    };
    retire(live, index);
    let late = f64::from(u8::from(clock() - start > delay));
    with(|state| {
        let s = &mut state.services[index];
        let step = 0.055 * (late - target) + if refusals > 0 { 0.02 } else { 0.0 };
        s.delay = (s.delay * step.exp()).clamp(0.55, 1.8);
    });
    outcome
}
