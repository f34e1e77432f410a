// A model wrote this from an `init` folder alone, before any eval. It is a measurement: leave it as it is.

//! One program for three roles, told apart by what a request requires.
//!
//! - In front of tiers, it infers the stores' congestion, delays requests that have slack, and sheds costly ones.
//! - In front of one queue, it keeps calls from starting just before their timeout, and retries.
//! - In front of replicas, it avoids the slow ones and hedges.
//!
//! Times are milliseconds, unless a comment gives another unit.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::process::ExitCode;
use std::task::Poll;
use std::time::Duration;

use tailbench_abi::{Call, Digest, Downstream, Error, Request, Value};
use tokio::time::{Instant, sleep, timeout};

const LONG_AGO: f64 = -1e9;
/// The fleet's usual requests per millisecond.
const USUAL_RATE: f64 = 0.3;

thread_local! {
    static START: Instant = Instant::now();
    static FRONT: RefCell<Front> = RefCell::new(Front::new());
    static STORES: RefCell<BTreeMap<Downstream, Store>> = const { RefCell::new(BTreeMap::new()) };
}

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let required = request.required();
    if !required.is_empty() && required.iter().all(Downstream::is_tier) {
        return through_tiers(&request).await;
    }
    let allowed = left(&request);
    let mut values = Vec::with_capacity(required.len());
    for (step, downstream) in required.iter().enumerate() {
        request.ready(downstream).await?;
        STORES.with_borrow_mut(|stores| {
            let store = stores
                .entry(downstream.service())
                .or_insert_with(|| Store::new(downstream, allowed));
            store.longest_allowed = store.longest_allowed.max(allowed);
        });
        values.push(if downstream.replicas() > 1 {
            from_replicas(&request, downstream, required.len() - step - 1).await?
        } else {
            from_queue(&request, downstream, step).await?
        });
    }
    Ok(request.digest(&values))
}

fn now() -> f64 {
    START.with(|start| ms(start.elapsed()))
}

fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn span(ms: f64) -> Duration {
    Duration::from_secs_f64(ms.max(0.0).min(1e7) / 1e3)
}

fn left(request: &Request) -> f64 {
    ms(request.remaining())
}

/// A number in `0..1` that is fixed by `key`.
fn dither(key: u64) -> f64 {
    let key = (key ^ 0x5851_f42d).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let key = (key ^ (key >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (key >> 11) as f64 / (1_u64 << 53) as f64
}

fn remember(window: &mut VecDeque<f64>, sample: f64) {
    if window.len() == 200 {
        window.pop_front();
    }
    window.push_back(sample);
}

/// The window must not be empty.
fn quantile(window: &VecDeque<f64>, q: f64) -> f64 {
    let mut samples: Vec<f64> = window.iter().copied().collect();
    let index = ((samples.len() as f64 * q) as usize).min(samples.len() - 1);
    *samples.select_nth_unstable_by(index, f64::total_cmp).1
}

// In front of tiers. A *level* is a store's latency per call, in quarters of a request's allowed time.

/// How many calls each kind of tier makes to each of the two stores.
const KINDS: [[f64; 2]; 3] = [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]];
/// The time constant of the arrival rate's estimate.
const RATE_WINDOW: f64 = 90.0;

/// One guess at the kind of each tier, with a Kalman filter of the levels under that guess.
#[derive(Clone, Copy)]
struct Layout {
    kinds: [u8; 9],
    level: [f64; 2],
    variance: [f64; 2],
    covariance: f64,
    log_likelihood: f64,
}

impl Layout {
    /// Every way to split the tiers equally between the kinds, up to a swap of the stores.
    fn all(tiers: usize) -> Vec<Self> {
        let mut layouts = Vec::new();
        for mut code in 0..3_usize.pow(tiers as u32) {
            let mut kinds = [2_u8; 9];
            let mut counts = [0; 3];
            for kind in &mut kinds[..tiers] {
                *kind = (code % 3) as u8;
                counts[code % 3] += 1;
                code /= 3;
            }
            if counts == [tiers / 3; 3] && kinds.iter().find(|&&kind| kind != 2) == Some(&0) {
                layouts.push(Self {
                    kinds,
                    level: [0.25; 2],
                    variance: [0.02; 2],
                    covariance: 0.005,
                    log_likelihood: 0.0,
                });
            }
        }
        layouts
    }

    fn calls(&self, tier: usize) -> [f64; 2] {
        KINDS[self.kinds.get(tier).map_or(2, |&kind| kind.into())]
    }
}

enum Verdict {
    Go,
    /// The request has slack, and others need the store more.
    Hold,
    /// The request is not to be started at these levels.
    Block,
    GiveUp,
}

struct Front {
    tiers: Vec<Downstream>,
    layouts: Vec<Layout>,
    best: Layout,
    observations: usize,
    observed_at: f64,
    smoothed: [f64; 2],
    /// The tier and the sending time of each call in flight, by trace and attempt.
    pending: BTreeMap<(u64, usize), (usize, f64)>,
    quarter: f64,
    first_arrival: Option<(u64, f64)>,
    last_arrival: (u64, f64),
    rate: f64,
    mean_rate: f64,
    surged_at: f64,
}

impl Front {
    fn new() -> Self {
        let layouts = Layout::all(3);
        Self {
            tiers: Vec::new(),
            best: layouts[0],
            layouts,
            observations: 0,
            observed_at: 0.0,
            smoothed: [0.3; 2],
            pending: BTreeMap::new(),
            quarter: 1.0,
            first_arrival: None,
            last_arrival: (0, 0.0),
            rate: USUAL_RATE,
            mean_rate: USUAL_RATE,
            surged_at: LONG_AGO,
        }
    }

    /// Systems with many tiers run nearly full. Those with three are short of capacity only in surges.
    fn nearly_full(&self) -> bool {
        self.tiers.len() > 3
    }

    fn congestible(&self) -> bool {
        self.observations >= 20 && (self.nearly_full() || now() - self.surged_at < 500.0)
    }

    /// Reads the fleet's arrival rate from the trace, and gives the number of each required tier.
    fn arrive(&mut self, request: &Request) -> Vec<usize> {
        let (trace, at) = (request.trace(), now());
        self.quarter = self.quarter.max(left(request) / 4.0);
        if request.attempt() == 0 {
            if let Some((first, since)) = self.first_arrival {
                let gap = (at - self.last_arrival.1).max(1e-3);
                let keep = (-gap / RATE_WINDOW).exp();
                let count = trace.saturating_sub(self.last_arrival.0) as f64;
                self.rate = self.rate * keep + (1.0 - keep) * count / gap;
                self.mean_rate =
                    (trace.saturating_sub(first) as f64 + 4e3 * USUAL_RATE) / (at - since + 4e3);
                if self.rate > 1.55 * self.mean_rate.min(1.05 * USUAL_RATE) {
                    self.surged_at = at;
                }
            } else {
                self.first_arrival = Some((trace, at));
            }
            self.last_arrival = (trace.max(self.last_arrival.0), at);
        }
        request.required().iter().map(|tier| self.number(tier.service())).collect()
    }

    fn number(&mut self, tier: Downstream) -> usize {
        if let Some(number) = self.tiers.iter().position(|known| *known == tier) {
            return number;
        }
        self.tiers.push(tier);
        if self.tiers.len() == 4 {
            self.layouts = Layout::all(9);
            self.best = self.layouts[0];
            self.observations = 0;
        }
        self.tiers.len() - 1
    }

    /// The level towards which an estimate fades, and how much of the estimate is left by now.
    fn fade(&self) -> (f64, f64) {
        let keep = (-(now() - self.observed_at) / (6.0 * self.quarter)).exp();
        let usual = if self.nearly_full() {
            0.42
        } else if now() - self.surged_at < 80.0 {
            0.7
        } else {
            0.28
        };
        (usual, keep)
    }

    fn observe(&mut self, tier: usize, took: f64, succeeded: bool) {
        let took = took / self.quarter;
        let [a, b] = self.best.calls(tier);
        if !succeeded && took < a * self.best.level[0] + b * self.best.level[1] {
            return;
        }
        let (usual, keep) = self.fade();
        let full = self.nearly_full();
        let drift = (1.0 - keep * keep) * if full { 0.07 } else { 0.09 };
        for layout in &mut self.layouts {
            let [a, b] = layout.calls(tier);
            let calls = a + b;
            let [x, y] = layout.level.map(|level| usual + (level - usual) * keep);
            let [vx, vy] = layout.variance.map(|variance| variance * keep * keep + drift);
            let vxy = layout.covariance * keep * keep + 0.35 * drift;
            let expected = a * x + b * y;
            // A tier that makes two calls may make both to one store.
            let noise = a * b * 0.4 * (x - y).powi(2)
                + if full {
                    0.005 * calls + 0.02 * expected * expected
                } else {
                    0.015 * calls + 0.16 * expected * expected / calls
                };
            let (gx, gy) = (a * vx + b * vxy, a * vxy + b * vy);
            let total = a * gx + b * gy + noise;
            let error = took - expected;
            // Student's t, so that one retried call does not rule a layout out.
            let surprise = total * (1.0 + error * error / (5.0 * total)).powi(6);
            layout.log_likelihood = 0.998 * layout.log_likelihood - 0.5 * surprise.ln();
            let error = error.min(if full { 1.1 * calls - expected } else { 0.9 * calls });
            layout.level = [x + gx / total * error, y + gy / total * error].map(|x| x.max(0.05));
            layout.variance = [vx - gx * gx / total, vy - gy * gy / total];
            layout.covariance = vxy - gx * gy / total;
        }
        let likeliest = |a: &&Layout, b: &&Layout| a.log_likelihood.total_cmp(&b.log_likelihood);
        if let Some(best) = self.layouts.iter().max_by(likeliest) {
            self.best = *best;
        }
        self.observations += 1;
        if full && self.observations % 32 == 0 {
            let floor = self.best.log_likelihood - 35.0;
            self.layouts.retain(|layout| layout.log_likelihood >= floor);
        }
        for (smoothed, level) in self.smoothed.iter_mut().zip(self.best.level) {
            *smoothed = level + (*smoothed - level) * keep * keep;
        }
        self.observed_at = now();
    }

    /// The filter's levels, corrected for overdue calls and for arrivals that have yet to show in them.
    fn levels(&self) -> [f64; 2] {
        let at = now();
        let (usual, keep) = self.fade();
        let full = self.nearly_full();
        let mut levels = self.best.level.map(|level| usual + (level - usual) * keep);
        for &(tier, sent) in self.pending.values() {
            let calls = self.best.calls(tier);
            let count = calls[0] + calls[1];
            let age = ((at - sent) / self.quarter).min(count * if full { 1.0 } else { 1.5 });
            let overdue = age + 0.05 - calls[0] * levels[0] - calls[1] * levels[1];
            if overdue > 0.0 {
                let gain = if full { 0.6 } else { 0.25 } / (count * count);
                levels[0] += gain * overdue * calls[0];
                levels[1] += gain * overdue * calls[1];
            }
        }
        let lead = if full {
            let fresh = (-(at - self.last_arrival.1) / RATE_WINDOW).exp();
            let excess = (self.rate / self.mean_rate - 1.0) * RATE_WINDOW / self.quarter;
            (0.35 * excess * fresh).clamp(-0.15, 0.15)
        } else if at - self.surged_at < 50.0 {
            0.04
        } else {
            0.0
        };
        levels.map(|level| (level + lead).max(0.08))
    }

    fn calls(&self, tiers: &[usize]) -> [f64; 2] {
        let calls = tiers.iter().map(|&tier| self.best.calls(tier));
        calls.fold([0.0; 2], |sum, calls| [sum[0] + calls[0], sum[1] + calls[1]])
    }

    /// The time to set aside for these later tiers.
    fn reserve(&self, tiers: &[usize]) -> f64 {
        if !self.congestible() {
            return 0.05 * self.quarter * tiers.len() as f64;
        }
        let ([a, b], [x, y]) = (self.calls(tiers), self.levels());
        0.45 * (a * x.min(0.7) + b * y.min(0.7)) * self.quarter
    }

    /// Whether to call the first of `rest`, the tiers that the request still needs.
    fn judge(&self, request: &Request, rest: &[usize], waited: f64, blocked: bool) -> Verdict {
        let time = left(request) / self.quarter;
        if time <= 0.0 {
            return Verdict::GiveUp;
        }
        if !self.congestible() {
            return Verdict::Go;
        }
        let full = self.nearly_full();
        let [x, y] = self.levels().map(|level| level.min(if full { 1.0 } else { 2.5 }));
        let [a, b] = self.calls(rest);
        let (calls, need) = (a + b, a * x + b * y);
        if time < 0.45 * need {
            return Verdict::GiveUp;
        }

        let [next_a, next_b] = self.best.calls(rest[0]);
        let pressure = (((next_a * x).max(next_b * y) - 0.42) / 0.25).clamp(0.0, 1.0);
        let slack = time - need - 0.12 * calls - if full { 1.0 } else { 1.3 };
        let waited = waited / self.quarter;
        if slack > 0.0 && waited < pressure * (slack + waited) {
            return Verdict::Hold;
        }
        if rest.len() < request.required().len() || calls < 1.5 {
            return Verdict::Go;
        }

        let luck = dither(request.trace());
        let refuse = if full {
            // A price is the number of other requests that one more call is expected to cost.
            let price = |level: f64, smoothed: f64| {
                (1.75 * (0.8 * level + 0.2 * smoothed - 0.53)).max(0.0)
            };
            let cost = a * price(x, self.smoothed[0]) + b * price(y, self.smoothed[1]);
            let wanted = if blocked && x.max(y) > 0.33 { 1.2 * need + 0.2 } else { need };
            cost > 0.85 + 0.3 * luck || wanted > time
        } else {
            // A first attempt that expires unstarted comes back later, so it gives way to retries.
            let margin = match request.attempt() {
                0 => 1.05 + 0.3 * luck,
                1 => 0.95 + 0.2 * luck,
                _ => 0.85,
            };
            margin * need + 0.15 > time
        };
        if refuse { Verdict::Block } else { Verdict::Go }
    }
}

async fn through_tiers(request: &Request) -> Result<Digest, Error> {
    let tiers = FRONT.with_borrow_mut(|front| front.arrive(request));
    let mut values = Vec::with_capacity(tiers.len());
    for (step, downstream) in request.required().iter().enumerate() {
        request.ready(downstream).await?;
        match from_tier(request, downstream, &tiers[step..]).await {
            Some(value) => values.push(value),
            None => {
                // The later a caller retries, the more of the surge has passed.
                if FRONT.with_borrow(|front| !front.nearly_full() && now() - front.surged_at < 80.0) {
                    sleep(request.remaining()).await;
                }
                return Err(Error::other("not enough time left"));
            }
        }
    }
    Ok(request.digest(&values))
}

async fn from_tier(request: &Request, downstream: &Downstream, rest: &[usize]) -> Option<Value> {
    let since = now();
    let mut blocked = false;
    loop {
        match FRONT.with_borrow(|front| front.judge(request, rest, now() - since, blocked)) {
            Verdict::Go => break,
            Verdict::GiveUp => return None,
            Verdict::Block => blocked = true,
            Verdict::Hold => {}
        }
        sleep(span(3.0)).await;
    }
    let key = (request.trace(), request.attempt());
    for _ in 0..12 {
        let allowed = left(request) - FRONT.with_borrow(|front| front.reserve(&rest[1..]));
        if allowed < 1.0 {
            break;
        }
        // Tiers never fill up, and one replica that sees all the traffic knows the stores best.
        let mut call = request.call(downstream).on(0);
        // The first calls carry no deadline, so that the tier learns its own timeout.
        if request.id() >= 10 {
            call = call.with_deadline(span(allowed + 1.0));
        }
        let sent = now();
        FRONT.with_borrow_mut(|front| front.pending.insert(key, (rest[0], sent)));
        let result = call.await;
        FRONT.with_borrow_mut(|front| {
            front.pending.remove(&key);
            if !matches!(result, Err(Error::Refused)) {
                front.observe(rest[0], now() - sent, result.is_ok());
            }
        });
        match result {
            Ok(value) => return Some(value),
            Err(Error::TurnedAway) => break,
            Err(Error::Refused) => sleep(span(2.0)).await,
            Err(_) => {}
        }
    }
    None
}

// In front of stores. Waits, costs and ages are in *units*: the mean service time of a healthy replica.

/// The share of replicas that are slow at any time.
const SLOW_SHARE: f64 = 0.15;

#[derive(Clone)]
struct Replica {
    /// The chance that it was slow at `seen_at`.
    slow: f64,
    slowdown: f64,
    /// The wait that other instances' calls made up at `seen_at`.
    backlog: f64,
    seen_at: f64,
    served_at: f64,
    /// The id and the sending time of each call in flight, oldest first.
    pending: Vec<(u64, f64)>,
}

struct Store {
    replicas: Vec<Replica>,
    /// Whether it has many replicas and many clients, each of which sees little of it.
    wide: bool,
    extra: f64,
    hedge_share: f64,
    services: VecDeque<f64>,
    latencies: VecDeque<f64>,
    served: u64,
    unit: f64,
    median: f64,
    sigma: f64,
    /// The recent wait at healthy replicas.
    wait: f64,
    usual_cost: f64,
    /// How often two calls were seen in service at one replica at once.
    overlaps: u32,
    tie_credit: f64,
    refused_at: f64,
    next_id: u64,
    longest_allowed: f64,
    timeout: Option<f64>,
    /// The latest queue wait in milliseconds, and when it was seen.
    last_wait: (f64, f64),
}

fn store<T>(downstream: &Downstream, f: impl FnOnce(&mut Store) -> T) -> T {
    STORES.with_borrow_mut(|stores| {
        f(stores.get_mut(&downstream.service()).expect("handle adds the store"))
    })
}

impl Store {
    fn new(downstream: &Downstream, allowed: f64) -> Self {
        let wide = downstream.replicas() > 5;
        let unit = if wide { (allowed / 32.0).max(0.1) } else { 8.0 };
        let extra = downstream.quota().map_or(0.3, |quota| quota.extra);
        let cap = match (downstream.cancels_running(), downstream.cancels_queued()) {
            (true, _) => 0.16,
            (_, true) => 0.125,
            _ => 0.085,
        };
        let replica = Replica {
            slow: SLOW_SHARE,
            slowdown: 3.3,
            backlog: 0.0,
            seen_at: LONG_AGO,
            served_at: LONG_AGO,
            pending: Vec::new(),
        };
        Self {
            replicas: vec![replica; downstream.replicas().max(1)],
            wide,
            extra,
            hedge_share: (0.7 * extra).min(cap),
            services: VecDeque::new(),
            latencies: VecDeque::new(),
            served: 0,
            unit,
            median: unit / 1.08,
            sigma: 0.43,
            wait: 0.5,
            usual_cost: 2.5,
            overlaps: 0,
            tie_credit: 0.0,
            refused_at: LONG_AGO,
            next_id: 0,
            longest_allowed: allowed,
            timeout: None,
            last_wait: (0.0, LONG_AGO),
        }
    }

    fn learn_service(&mut self, service: f64) {
        if self.wide && self.services.is_empty() {
            self.services.extend([0.85, 1.0, 1.0, 1.15].map(|ratio| ratio * self.median));
        }
        remember(&mut self.services, service.max(0.01));
        self.served += 1;
        if self.served < 32 || self.served % 8 == 0 {
            // A little under the middle, because slow replicas add to the upper half.
            self.median = quantile(&self.services, 0.46);
            let sigma = (self.median / quantile(&self.services, 0.14)).ln();
            let count = self.services.len() as f64;
            self.sigma = ((sigma * count + 0.43 * 15.0) / (count + 15.0)).clamp(0.25, 0.62);
            self.unit = self.median * (self.sigma * self.sigma / 2.0).exp();
        }
    }

    fn places(&self) -> f64 {
        let two = if self.wide {
            self.unit * USUAL_RATE / (0.74 * self.replicas.len() as f64) > 1.45
        } else {
            self.overlaps >= 4
        };
        if two { 2.0 } else { 1.0 }
    }

    /// The chance that a replica is slow, from the calls that have ended.
    fn slow(&self, replica: &Replica, at: f64) -> f64 {
        let age = (at - replica.seen_at).max(0.0) / if self.wide { 850.0 } else { 500.0 };
        SLOW_SHARE + (replica.slow - SLOW_SHARE) * (-age * age.sqrt().sqrt()).exp()
    }

    /// Updates that chance for a call that is still unanswered at `age`.
    fn suspect(&self, slow: f64, age: f64) -> f64 {
        let usual = 0.7 + 0.5 * self.wait;
        if age <= usual {
            return slow;
        }
        let healthy = -(age - usual) / (0.2 + self.sigma + 0.7 * self.wait);
        let troubled = -(age - usual - 1.3).max(0.0) / (6.0 + self.wait);
        let slow = slow.clamp(0.04, 0.98);
        slow / (slow + (1.0 - slow) * (healthy - troubled).exp())
    }

    /// The expected latency of a new call, with a slow replica's weighed by `caution`.
    fn cost(&self, index: usize, at: f64, caution: f64) -> f64 {
        let replica = &self.replicas[index];
        let since = (at - replica.seen_at) / self.unit;
        let (usual, memory) = if self.wide { (self.wait, 7.0) } else { (0.55 * self.wait, 4.0) };
        let backlog = usual + (replica.backlog - usual) * (-since / memory).exp();
        let own = replica.pending.len() as f64 / self.places();
        let age = replica.pending.first().map_or(0.0, |&(_, sent)| (at - sent) / self.unit);
        let slow = self.suspect(self.slow(replica, at), age);
        let (healthy, troubled) = if self.wide {
            let backlog = backlog.max(0.75 * (age - 0.5));
            (1.0 + backlog + 0.8 * own, replica.slowdown * (1.0 + own) + 3.0 + 1.2 * backlog)
        } else {
            let backlog = backlog.max(0.4 * (age - 1.0));
            (1.0 + backlog + own, replica.slowdown * (1.0 + own) + backlog + 0.3 * age)
        };
        (1.0 - slow) * healthy + slow * troubled * caution
    }

    /// The cheapest replica that is not in `used`, and its cost.
    fn pick(&self, trace: u64, used: &[usize], caution: f64) -> Option<(usize, f64)> {
        let at = now();
        let count = self.replicas.len() as u64;
        // The trace gives the whole fleet one round robin, and a second that spreads what a replica is spared.
        let turn = trace % count;
        let spare = (turn + 1 + trace / count % (count - 1)) % count;
        let bonus = |index: u64| {
            if !self.wide {
                0.0
            } else if index == turn && used.is_empty() {
                0.7 + 1.0 / self.places() + 0.25 * self.wait.min(3.0)
            } else if index == spare {
                0.25
            } else {
                // Those whose turn is near have had the longest to drain.
                0.2 * (1.0 - ((index + count - turn) % count) as f64 / count as f64)
            }
        };
        (0..count)
            .filter(|&index| !used.contains(&(index as usize)))
            .map(|index| {
                let cost = self.cost(index as usize, at, caution);
                let rank = cost - bonus(index) + 0.05 * dither(trace.wrapping_mul(31) ^ index);
                (index as usize, cost, rank)
            })
            .min_by(|a, b| a.2.total_cmp(&b.2))
            .map(|(index, cost, _)| (index, cost))
    }

    /// The age at which a call is hedged, if the store is no busier than usual.
    fn usual_patience(&self) -> f64 {
        if !self.wide {
            return 3.0;
        }
        let prior = 2.6 + 0.1 / self.hedge_share.max(0.02);
        let count = self.latencies.len() as f64;
        if count == 0.0 {
            return prior;
        }
        let seen = (quantile(&self.latencies, 1.0 - self.hedge_share) / self.unit).min(8.0);
        (seen * count + prior * 30.0) / (count + 30.0)
    }

    /// Whether to spend a spare token on tying a first attempt of this cost.
    fn should_tie(&mut self, cost: f64) -> bool {
        self.usual_cost += 0.05 * (cost - self.usual_cost);
        let spare = (self.extra - self.hedge_share - 0.02).max(0.0);
        self.tie_credit = (self.tie_credit + 0.8 * spare).min(3.0);
        let wanted = cost > 1.08 * self.usual_cost && self.tie_credit >= 1.0;
        let tie = wanted && now() - self.refused_at > 400.0;
        if tie {
            self.tie_credit -= 1.0;
        }
        tie
    }

    fn settle(&mut self, attempt: &Attempt, result: &Result<Value, Error>) {
        let at = now();
        for replica in &mut self.replicas {
            replica.pending.retain(|&(id, _)| id != attempt.id);
        }
        match result {
            Ok(value) => self.learn_value(value, at),
            Err(Error::Refused) => self.refused_at = at,
            Err(_) => {
                let age = (at - attempt.sent) / self.unit;
                if age > 1.5 + self.wait {
                    let slow = self.suspect(self.slow(&self.replicas[attempt.replica], at), age);
                    let replica = &mut self.replicas[attempt.replica];
                    replica.slow = slow.min(0.9);
                    replica.backlog = age * if self.wide { 0.8 } else { 0.45 };
                    replica.seen_at = at;
                    self.wait += 0.04 * (1.0 - slow) * (age.min(2.0 * self.wait + 3.0) - self.wait);
                }
            }
        }
    }

    fn learn_value(&mut self, value: &Value, at: f64) {
        let service = ms(value.service_time()).max(0.01);
        self.learn_service(service);
        let Some(replica) = self.replicas.get(value.replica()) else {
            return;
        };
        let prior = self.slow(replica, at).clamp(0.03, 0.92);
        let excess = (service / self.median).ln();
        let evidence = |factor: f64| {
            let shift = factor.ln();
            (shift * (excess - shift / 2.0) / (self.sigma * self.sigma)).min(20.0).exp()
        };
        let ratio = [2.2, 3.0, 3.8, 4.6].map(evidence).iter().sum::<f64>() / 4.0;
        let slow = (prior * ratio / (prior * ratio + 1.0 - prior)).clamp(0.015, 0.97);
        let (wait, work) = (ms(value.queue_wait()) / self.unit, service / self.unit);
        let gain = if self.wide { 0.1 } else { 0.07 };
        self.wait += gain * (1.0 - slow) * (wait.min(2.0 * self.wait + 2.0) - self.wait);
        let places = self.places();
        let replica = &mut self.replicas[value.replica()];
        if at - service < replica.served_at - 1.0 {
            self.overlaps = self.overlaps.saturating_add(1);
        }
        replica.slowdown += 0.35 * slow * (work.clamp(2.0, 6.0) - replica.slowdown);
        replica.slow = slow;
        replica.backlog = if self.wide {
            (0.85 * wait + (0.75 * work - 0.5) / places).max(0.0)
        } else {
            0.45 * wait + 0.15 * work / places
        };
        replica.seen_at = at;
        replica.served_at = at;
    }
}

struct Attempt {
    call: Call,
    id: u64,
    replica: usize,
    sent: f64,
}

impl Attempt {
    fn new(call: Call, downstream: &Downstream, replica: usize, twin: Option<usize>) -> Self {
        let sent = now();
        let id = store(downstream, |store| {
            store.next_id += 1;
            for index in twin.into_iter().chain([replica]) {
                store.replicas[index].pending.push((store.next_id, sent));
            }
            store.next_id
        });
        let call = match twin {
            Some(twin) => call.tied(replica, twin),
            None => call.on(replica),
        };
        Self { call, id, replica, sent }
    }
}

/// Waits for one of the attempts to end, and removes it.
async fn first_to_end(live: &mut Vec<Attempt>) -> (Attempt, Result<Value, Error>) {
    poll_fn(|cx| {
        for index in 0..live.len() {
            if let Poll::Ready(result) = Pin::new(&mut live[index].call).poll(cx) {
                return Poll::Ready((live.remove(index), result));
            }
        }
        Poll::Pending
    })
    .await
}

/// Gets a value from a replicated store, for a request that needs `later` calls after this one.
async fn from_replicas(request: &Request, downstream: &Downstream, later: usize) -> Result<Value, Error> {
    let (trace, began) = (request.trace(), now());
    let (unit, wide, patience) = store(downstream, |s| (s.unit, s.wide, s.usual_patience()));
    let usable = || left(request) - 0.6 * unit * later as f64;
    if usable() < 0.3 * unit {
        return Err(Error::TurnedAway);
    }
    let (replica, twin, trim) = store(downstream, |store| {
        let (replica, cost) = store.pick(trace, &[], 1.0).unwrap_or((0, 1.0));
        let tie = downstream.ties() && store.should_tie(cost);
        let twin = tie.then(|| store.pick(trace, &[replica], 1.0)).flatten();
        // Where cancelling does nothing, a deadline takes a hedged call out of the queue.
        let trim = wide
            && !downstream.cancels_queued()
            && store.extra >= 0.1
            && began - store.refused_at > 1e3;
        let limit = (patience.max(2.0 + 1.5 * store.wait) + 3.5) * unit;
        (replica, twin.map(|(twin, _)| twin), if trim { limit } else { f64::MAX })
    });
    let call = |limit: f64| {
        request.call(downstream).with_deadline(span(limit.min(usable() - 0.3 * unit)))
    };
    let mut live = vec![Attempt::new(call(trim), downstream, replica, twin)];
    let (mut accepted, mut refusals, mut not_before) = (1, 0, began);
    let tick = span((unit / 6.0).max(1.0));

    let outcome = loop {
        if let Ok((attempt, result)) = timeout(tick, first_to_end(&mut live)).await {
            store(downstream, |store| store.settle(&attempt, &result));
            match result {
                Ok(value) => break Ok(value),
                Err(Error::Refused) => {
                    accepted -= 1;
                    refusals += 1;
                    // Older calls ask again sooner, and so get more of the scarce tokens.
                    let age = (now() - began) / unit;
                    not_before = now() + unit * (4.0 / (1.0 + age)).clamp(0.2, 1.0);
                }
                Err(_) => {}
            }
        }
        if usable() <= 0.0 || (live.is_empty() && (usable() < 0.5 * unit || accepted + refusals > 40)) {
            break Err(Error::TurnedAway);
        }
        let at = now();
        if !live.is_empty() && (at < not_before || accepted >= 4 || refusals > 24) {
            continue;
        }
        let target = store(downstream, |store| {
            let Some(newest) = live.last() else {
                return store.pick(trace, &[replica], 1.5);
            };
            let age = (at - newest.sent) / unit;
            let mut limit = if wide {
                patience.max(1.9 + 1.4 * store.wait)
            } else {
                patience + 1.7 * store.wait
            };
            if live.len() > 1 {
                limit = (0.7 * limit).max(2.0 + 1.2 * store.wait);
            } else if at - store.refused_at < 250.0 {
                limit *= 1.2;
            } else if wide && store.slow(&store.replicas[newest.replica], at) > 0.75 {
                limit *= 0.65;
            }
            if age < limit {
                return None;
            }
            let used: Vec<usize> = live.iter().map(|attempt| attempt.replica).collect();
            store.pick(trace, &used, 1.5).filter(|&(_, cost)| {
                cost < 1.0 + 0.8 * (at - began) / unit && 0.6 * cost * unit < usable()
            })
        });
        if let Some((replica, _)) = target {
            live.push(Attempt::new(call(f64::MAX), downstream, replica, None));
            accepted += 1;
        }
    };

    store(downstream, |store| remember(&mut store.latencies, now() - began));
    for mut attempt in live {
        attempt.call.cancel();
        let downstream = downstream.clone();
        tokio::spawn(async move {
            let result = (&mut attempt.call).await;
            store(&downstream, |store| store.settle(&attempt, &result));
        });
    }
    outcome
}

/// Gets a value from a store with one queue, which times out running calls too and so wastes their work.
async fn from_queue(request: &Request, downstream: &Downstream, step: usize) -> Result<Value, Error> {
    let calls = (request.required().len() - step) as f64;
    for _ in 0..16 {
        // A tier's timeout is 1.5 budgets, and the store's a quarter of one.
        let (unit, limit) = store(downstream, |store| {
            let guess = (store.longest_allowed / 6.0).max(4.0 * store.unit);
            (store.unit, store.timeout.unwrap_or(guess))
        });
        let since = now();
        while now() - since < 0.6 * limit && left(request) > (calls + 0.6) * limit {
            let (wait, seen_at) = store(downstream, |store| store.last_wait);
            if wait < limit - 1.9 * unit || now() - seen_at > 0.4 * limit {
                break;
            }
            sleep(span(2.0)).await;
        }
        let usable = left(request) - (calls - 0.6) * unit;
        if usable <= 0.0 {
            return Err(Error::TurnedAway);
        }
        let start_by = (limit - 1.45 * unit).max(0.6 * limit).min(usable);
        let sent = now();
        let mut call = request.call(downstream).with_deadline(span(start_by));
        // A cancel that could end a running call is kept for when the answer is of no use.
        let cancel_at = if downstream.cancels_running() { left(request) } else { start_by };
        let result = match timeout(span(cancel_at), &mut call).await {
            Ok(result) => result,
            Err(_) => {
                call.cancel();
                call.await
            }
        };
        let at = now();
        store(downstream, |store| match &result {
            Ok(value) => {
                store.learn_service(ms(value.service_time()));
                store.last_wait = (ms(value.queue_wait()), at);
            }
            Err(Error::Timeout { queue_wait }) => {
                store.timeout = Some(at - sent);
                store.last_wait = (ms(*queue_wait), at);
            }
            Err(Error::Dropped | Error::Canceled) if at - sent > store.last_wait.0 => {
                store.last_wait = ((at - sent).min(limit), at);
            }
            Err(_) => {}
        });
        match result {
            Ok(value) => return Ok(value),
            // With no work to lose, the caller may as well retry under the tier's quota.
            Err(Error::Refused) if step == 0 => return Err(Error::Failed),
            Err(Error::Refused) => sleep(span(2.0)).await,
            Err(_) => {}
        }
    }
    Err(Error::Failed)
}
