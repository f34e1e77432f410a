//! One program for any fleet. Its instances never talk, but cooperate through traces, deadlines and queue waits.
//!
//! - All calls to a tier go to its first replica. That *hub* sees enough of a store's traffic to know its queue.
//! - The deadline that a hub gets is a signal, not the real one. It lies in one of five wide *bands*. The band tells how
//!   much work the request still needs, and the place in the band tells how much time it has.
//! - Calls wait in the hubs, which keep a store's own queue short. A more urgent call accepts a longer queue, so hubs
//!   that share a store yield to whichever is furthest behind, and that queue tells each how large the backlog is.
//! - The costliest requests are shed first, and sooner while the traces show a surge. They wait while there is hope.
//! - A request that is shed keeps its caller waiting, since a later retry is likelier to find the trouble over.
//! - Among many replicas, an instance keeps to the few where it queues least, so that it knows them well. Slow ones are
//!   passed over. Late calls are hedged, but later under load, when hedges would only lengthen the queues.
//! - Where a hedge cannot be cancelled, a call leaves a bad queue by its deadline, which doubles no work.
//!
//! Each main mechanism has a parameter that turns it off, so that a sweep can show what it is worth.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{LazyLock, Mutex};
use std::{mem::replace, process::ExitCode, time::Duration};

use tailbench_abi::{Digest, Downstream, Error, Request, Value, param, param_int};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

/// The least time that is divided by.
const TINY: f64 = 0.01;
/// The least wait before a call that was refused asks for a token again.
const POLL: Duration = Duration::from_millis(1);
/// What a replica's `queued` is with no news. It is worse than any news, so an instance keeps to those that it knows.
const UNKNOWN_QUEUE: f64 = 1.9;
/// How many bands a tier's deadline can fall in, and the share of the patience that each has.
const BANDS: f64 = 5.0;
const BAND: f64 = 0.185;
/// The milliseconds that are unused at either end of a band, as deadlines are rounded and messages take time.
const GUARD: f64 = 0.75;

type Outcome = Result<Value, Error>;
type Report = mpsc::UnboundedSender<Outcome>;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static TRAFFIC: LazyLock<Mutex<Traffic>> = LazyLock::new(Mutex::default);
static SERVICES: Mutex<BTreeMap<Downstream, Service>> = Mutex::new(BTreeMap::new());

/// In milliseconds, as all times here are.
fn now() -> f64 {
    ms(START.elapsed())
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn duration(ms: f64) -> Duration {
    Duration::from_secs_f64(ms.clamp(0.0, 1e9) / 1e3)
}

fn known<T>(to: &Downstream, read: impl FnOnce(&mut Service) -> T) -> T {
    let mut all = SERVICES.lock().unwrap();
    read(all.entry(to.service()).or_insert_with(|| Service::new(to)))
}

/// Whether to wait for a token after a refusal. One comes sooner than a caller's retry, which repeats every call.
fn polls(to: &Downstream) -> bool {
    to.is_idempotent() && param_int("poll", 1, 0..=1) == 1
}

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let job = TRAFFIC.lock().unwrap().note(&request);
    let mut values = Vec::new();
    for stage in request.stages() {
        let rest = &request.required()[values.len() + stage.len()..];
        let fetch = async |to: &Downstream| match to.is_tier() {
            true => ask_tier(&request, to, job, rest).await,
            false => ask_store(&request, to, job, rest).await,
        };
        for outcome in futures::future::join_all(stage.iter().map(fetch)).await {
            match outcome {
                Ok(value) => values.push(value),
                Err(Error::Failed | Error::Refused) => return Err(Error::Failed),
                // It was shed. The front must not try a tier again, but its caller may.
                Err(_) if job.in_hub => return Err(Error::TurnedAway),
                Err(_) => {
                    sleep(request.remaining().mul_f64(param("hold", 1.0, 0.0..=1.0))).await;
                    return Err(Error::Failed);
                }
            }
        }
    }
    Ok(request.digest(&values))
}

/// The deadline that tells a hub both the time that is `left` and the `later` work. More work means an earlier band,
/// and the time left sets the place within that band.
fn to_band(left: f64, later: f64, patience: f64) -> f64 {
    let width = BAND * patience;
    let within = (left / patience).clamp(0.0, 1.0) * (width - 2.0 * GUARD).max(0.0);
    // The half makes up for the rounding down of a deadline to a whole millisecond.
    (BANDS - 1.0 - later.round().min(BANDS - 1.0)) * width + GUARD + within + 0.5
}

/// The time left and the later work, from a deadline that `to_band` gave.
fn from_band(allowed: f64, patience: f64) -> (f64, f64) {
    let width = BAND * patience;
    let band = (allowed / width).floor().min(BANDS - 1.0);
    let share = (allowed - band * width - GUARD) / (width - 2.0 * GUARD).max(TINY);
    (share.clamp(0.0, 1.0) * patience, BANDS - 1.0 - band)
}

/// The work that `rest` is, where a call to a typical tier is between one and two.
fn work(rest: &[Downstream], after: &Downstream) -> f64 {
    let all = SERVICES.lock().unwrap();
    let timed = || all.values().filter(|one| one.answers > 0.0);
    let typical = timed().map(|one| one.usual).sum::<f64>() / timed().count() as f64;
    let size = |next: &Downstream| {
        let known = all.get(&next.service()).filter(|one| one.answers > 0.0);
        let size = known.map_or(1.0, |one| (one.usual / typical).powf(0.598));
        // The same tier is sure to use the store that is in trouble.
        size * (1.45 + 0.409 * f64::from(next.service() == after.service()))
    };
    let work: f64 = rest.iter().map(size).sum();
    work.max(f64::from(!rest.is_empty()))
}

/// Calls a tier's hub, and tells it how much time and work the request has left.
async fn ask_tier(request: &Request, to: &Downstream, job: Job, rest: &[Downstream]) -> Outcome {
    let later = (job.later + work(rest, to)) * param("tell", 1.0, 0.0..=1.0);
    let spread = 1 - param_int("hub", 1, 0..=1) as usize;
    let replica = job.trace as usize % to.replicas() * spread;
    loop {
        let (is_known, usual) = known(to, |tier| (replace(&mut tier.is_met, true), tier.usual));
        // An instance's first call shows the hub the whole patience, by which it measures the bands.
        let allowed = match is_known {
            true => to_band(job.deadline - now(), later, job.patience),
            false => job.patience,
        };
        let call = request.call(to).on(replica);
        match call.with_deadline(duration(allowed)).await {
            Ok(value) => {
                known(to, |tier| tier.add_least(ms(value.service_time())));
                return Ok(value);
            }
            Err(Error::Failed) if job.deadline - now() > 3.0 * usual => {}
            Err(Error::Refused) if job.deadline - now() > 3.0 * usual && polls(to) => {
                sleep(POLL).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Sets what the call to a store costs, and when it should be over so that `rest` and the later tiers have time.
fn plan(to: &Downstream, mut job: Job, rest: &[Downstream]) -> Job {
    let (mean, is_single) = known(to, |store| (store.mean, store.is_single()));
    let (mut here, mut same) = (0.0, 0.0);
    for next in rest {
        here += known(next, |store| store.mean);
        same += f64::from(next.service() == to.service());
    }
    let (later, patience) = (job.later, job.patience);
    let reserve = if !job.in_hub {
        (1.5 * here).min(0.3 * patience)
    } else if is_single {
        job.cost = same + 0.63 * (rest.len() as f64 - same) + 1.65 * later;
        3.31 * here + 0.0741 * patience * later.powf(1.08)
    } else {
        // A caller's retry is shed less for its cost.
        let calls = 0.277 * (same + later) * (1.0 - 0.44 * job.tries).max(0.0);
        job.cost = 1.0 - (1.0 + calls).powf(-0.546);
        1.98 * here + (0.34 * mean + 0.0514 * patience) * later
    };
    job.cost *= param("shed", 1.0, 0.0..=3.0);
    job.due -= reserve * param("reserve", 1.0, 0.0..=3.0);
    if is_single {
        job.rank = job.due;
    }
    job
}

/// Waits for a turn at a store, and then hedges and retries until there is a value or no more time.
async fn ask_store(request: &Request, to: &Downstream, job: Job, rest: &[Downstream]) -> Outcome {
    let usual = known(to, |store| store.usual);
    let job = plan(to, job, rest);
    // A band gives the deadline only roughly.
    let give_up = job.deadline + f64::from(job.in_hub) * 0.113 * usual;
    let (report, mut outcomes) = mpsc::unbounded_channel();
    let (mut tried, mut out, mut hedge_at) = (Vec::new(), 0, 0.0);
    // Whether the first call was dropped from a long queue. Only hedges follow it then.
    let mut moved = false;
    loop {
        let mut slot = None;
        if out == 0 && !moved {
            tried.clear();
            let turn = wait_for_turn(to, job).await?;
            slot = Some(known(to, |store| store.limit_wait(turn, job)));
        } else if now() + 0.5 >= hedge_at {
            hedge_at = f64::INFINITY;
            slot = known(to, |store| store.hedge(job.trace, &tried));
        }
        if let Some(slot) = slot {
            tried.push(slot.replica);
            out += 1;
            let delay = known(to, |store| store.hedge_delay(job, slot.replica));
            hedge_at = now() + delay * (1.0 + 0.17 * f64::from(!job.in_hub && tried.len() > 1));
            let (request, report) = (request.clone(), report.clone());
            tokio::spawn(attempt(request, to.clone(), job, slot, report));
        }
        // Tokio rounds a timer up to a whole millisecond.
        let pause = duration(hedge_at.min(give_up) - now() - 0.5);
        match timeout(pause, outcomes.recv()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(Error::Dropped))) if !job.in_hub && !moved => {
                (moved, hedge_at) = (true, 0.0);
            }
            Ok(Some(Err(Error::Refused))) if out > 1 || moved => {
                tried.pop();
                hedge_at = now() + known(to, |store| store.by_role(0.26, 0.7) * usual).max(1.0);
            }
            // A store may time a call out long before the request's deadline.
            Ok(Some(Err(Error::Failed | Error::Timeout { .. }))) => {}
            Ok(Some(Err(Error::Refused))) if !job.in_hub && polls(to) => sleep(POLL).await,
            Ok(Some(Err(error))) if out == 1 => return Err(error),
            Ok(_) => {}
            Err(_) if hedge_at < give_up => continue,
            Err(_) => return Err(Error::TurnedAway),
        }
        out -= 1;
    }
}

async fn wait_for_turn(to: &Downstream, job: Job) -> Result<Slot, Error> {
    let (give, mut turn) = oneshot::channel();
    known(to, |store| store.join(job, give));
    loop {
        known(to, Service::dispatch);
        // Estimates fade, so time alone may bring a turn. The waiters share the work of looking.
        let pause = known(to, |store| 0.4 * store.usual * store.line.len() as f64);
        if let Ok(slot) = timeout(duration(pause.max(1.0)), &mut turn).await {
            return slot.map_err(|_| Error::TurnedAway);
        }
    }
}

/// Makes one call, and watches it to its end. It is cancelled once nobody listens to `report`.
async fn attempt(request: Request, to: Downstream, job: Job, slot: Slot, report: Report) {
    let left = (job.deadline - now()).max(0.0);
    // A call that starts any later would only waste its place.
    let margin = known(&to, |store| store.by_role(0.0, store.pace));
    let start_by = duration(left - (margin * param("margin", 0.9, 0.0..=4.0)).min(0.9 * left));
    let mut call = request
        .call(&to)
        .with_deadline(start_by.min(duration(slot.longest_wait)));
    if to.shards() == 0 {
        call = call.on(slot.replica);
    }
    let cancels = param_int("cancel", 1, 0..=1) == 1;
    let spares_running = cancels && to.cancels_queued() && !to.cancels_running();
    let outcome = tokio::select! {
        biased;
        outcome = &mut call => outcome,
        () = report.closed(), if cancels => { call.cancel(); call.await }
        () = sleep(start_by), if spares_running => { call.cancel(); call.await }
    };
    known(&to, |store| store.learn(slot, &outcome));
    _ = report.send(outcome);
}

/// What scheduling needs to know of a request.
#[derive(Clone, Copy)]
struct Job {
    trace: u64,
    /// Its place in a store's line. The lowest goes first.
    rank: f64,
    deadline: f64,
    /// When its call to a store should be over.
    due: f64,
    /// The work that it needs after this instance has answered, as `work` counts it.
    later: f64,
    /// How much shedding it would spare the store.
    cost: f64,
    /// About how many attempts its caller has made before.
    tries: f64,
    /// The share by which the fleet's requests have lately exceeded their usual rate.
    surge: f64,
    /// The most time that any request has had, which a hub learns from each instance's first call.
    patience: f64,
    in_hub: bool,
}

/// What this instance has seen of the fleet's requests.
#[derive(Default)]
struct Traffic {
    /// The latest traces that were the highest so far, and when each came to the fleet.
    highest: VecDeque<(u64, f64)>,
    /// The first of those.
    first: Option<(u64, f64)>,
    /// A fading count of the fleet's requests.
    recent: f64,
    patience: f64,
    /// How many requests came with a deadline in a band.
    banded: u64,
    /// A fading count of callers' retries, and when the last came.
    retries: (f64, f64),
}

impl Traffic {
    fn note(&mut self, request: &Request) -> Job {
        let (trace, at, allowed) = (request.trace(), now(), ms(request.remaining()));
        self.patience = self.patience.max(allowed).max(TINY);
        let patience = self.patience;
        // At the front, hardly any request comes with much less than the whole patience.
        let is_banded = allowed < BANDS * BAND * patience;
        self.banded += u64::from(is_banded);
        let in_hub = is_banded && 4 * self.banded > request.id();
        let (left, later) = if in_hub {
            from_band(allowed, patience)
        } else {
            (allowed, 0.0)
        };
        let began = at + left - patience;
        let surge = self.count(trace, began);

        // A tier is not told of its callers' retries, but they have late deadlines for their traces.
        let born = self.highest[self.highest.partition_point(|seen| seen.0 < trace)].1;
        let tries = match in_hub {
            true => ((began - born) / patience + 0.566).floor().max(0.0),
            false => request.attempt() as f64,
        };
        // Time that it has spent elsewhere counts extra, since that work would be lost with it.
        let mut rank = began - 0.361 * (at - began);
        if tries > 0.0 {
            let retries = self.retries.0 * ((self.retries.1 - at) / 800.0).exp();
            self.retries = (retries + 1.0, at);
            // Retries go further ahead while they are few. With many, that would exhaust the callers' budget.
            let favour = (-(retries / 8.6).powi(2)).exp();
            rank -= patience * (0.217 + 0.25 * favour);
        }
        let deadline = at + left;
        Job {
            trace,
            rank,
            deadline,
            due: deadline,
            later,
            cost: 0.0,
            tries,
            surge,
            patience,
            in_hub,
        }
    }

    /// Counts the fleet's requests by their traces, and gives the share by which they exceed their usual rate.
    fn count(&mut self, trace: u64, began: f64) -> f64 {
        let life = 196.0;
        let first = *self.first.get_or_insert((trace, began));
        let mut last = *self.highest.back().unwrap_or(&first);
        if trace > last.0 || self.highest.is_empty() {
            let kept = ((last.1 - began).min(0.0) / life).exp();
            self.recent = self.recent * kept + (trace - last.0) as f64 * kept.sqrt();
            last = (trace, began.max(last.1));
            self.highest.push_back(last);
            self.highest
                .drain(..self.highest.len().saturating_sub(1000));
        }
        let (count, time) = ((last.0 - first.0) as f64, last.1 - first.1);
        if time > 2.0 * life {
            self.recent * time / (count * life) - 1.0
        } else {
            0.0
        }
    }
}

/// Leave to send one call.
#[derive(Clone, Copy)]
struct Slot {
    replica: usize,
    /// How long it may queue before it is dropped, and so moves to another replica.
    longest_wait: f64,
    sent: f64,
    /// How many of this instance's calls were at the replica already.
    ahead: f64,
}

#[derive(Clone, Default)]
struct Replica {
    /// When each of this instance's calls that are there was sent.
    out: Vec<f64>,
    /// How many calls other instances are thought to have there.
    foreign: f64,
    /// The chance that it is in a slow spell.
    slow: f64,
    /// By how much its latest calls' waits exceeded their service, in usual times.
    queued: f64,
    /// Above zero if its last call queued for long, and below if not. It is soon out of date.
    crowded: f64,
}

/// What is known of one downstream.
#[derive(Default)]
struct Service {
    /// How many values it has given.
    answers: f64,
    /// How long service takes as a rule, and how long it has taken lately.
    usual: f64,
    pace: f64,
    /// The mean time of service, and the mean distance from that.
    mean: f64,
    scatter: f64,
    /// How long calls have queued lately, and when the last of them was answered.
    queue: (f64, f64),
    /// That of the latest job.
    surge: f64,
    /// Whether this instance has called it, if it is a tier.
    is_met: bool,
    /// At each replica. It rises whenever one more call finds a free place.
    places: f64,
    /// How many calls beyond `places` have had to queue since it rose.
    overshoots: u32,
    /// How long calls have queued lately at any replica, in usual times.
    load: f64,
    /// The usual times after which a call is hedged while none queue.
    hedge_after: f64,
    /// Whether a call that has lost to its hedge can be taken out of its queue.
    cancels: bool,
    /// It is 1 after a refusal, and fades.
    scarcity: f64,
    /// The fleet's requests in a millisecond.
    rate: f64,
    in_hub: bool,
    faded_at: f64,
    replicas: Vec<Replica>,
    /// Those who wait for a turn, by rank.
    line: VecDeque<(Job, oneshot::Sender<Slot>)>,
}

impl Service {
    fn new(to: &Downstream) -> Self {
        let replicas = if to.shards() == 0 { to.replicas() } else { 1 };
        let extra = to.quota().map_or(0.1, |quota| quota.extra);
        Self {
            usual: TINY,
            pace: TINY,
            places: (4.0 / replicas as f64).ceil(),
            load: 0.5,
            hedge_after: 2.6 * extra.max(0.01).powf(-0.11),
            cancels: to.cancels_queued(),
            replicas: vec![Replica::default(); replicas],
            ..Self::default()
        }
    }

    /// A hub hears from a store all the time. Any other instance must make much of a little news.
    fn by_role(&self, in_hub: f64, otherwise: f64) -> f64 {
        if self.in_hub { in_hub } else { otherwise }
    }

    /// With one replica there is no choice of where a call goes, only of when and whether.
    fn is_single(&self) -> bool {
        self.replicas.len() == 1
    }

    /// Keeps `usual` near the quickest calls, which show what a tier takes with no queue.
    fn add_least(&mut self, took: f64) {
        self.answers += 1.0;
        self.usual = match took.max(TINY) {
            took if self.answers == 1.0 => took,
            took if took < self.usual => self.usual + 0.458 * (took - self.usual),
            _ => (1.0 + 0.0198) * self.usual,
        };
    }

    /// Moves `usual` towards the median.
    fn add_time(&mut self, took: f64) {
        if self.answers == 0.0 {
            (self.usual, self.pace) = (took.max(TINY), took.max(TINY));
        }
        self.answers += 1.0;
        let gain = (1.0 / self.answers).max(0.005);
        self.mean += (took.max(TINY) - self.mean) * gain;
        self.scatter += ((took - self.mean).abs() - self.scatter) * gain;
        let step = (1.2 / (self.answers + 2.0)).max(0.004) * (0.47 - f64::from(took < self.usual));
        self.usual = (self.usual * step.exp()).max(TINY);
    }

    /// Lets old news go, so that a replica which is shunned is tried again.
    fn fade(&mut self) {
        let elapsed = now() - replace(&mut self.faded_at, now());
        let kept = |life: f64| (-elapsed / life).exp();
        let (often_slow, slow) = (self.by_role(0.005, 0.145), kept(self.by_role(544.0, 180.0)));
        let foreign = kept(32.4 * self.pace);
        let (queued, crowded) = (kept(290.0 * self.usual), kept(1.3 * self.usual));
        for replica in &mut self.replicas {
            replica.slow = often_slow + (replica.slow - often_slow) * slow;
            replica.queued = UNKNOWN_QUEUE + (replica.queued - UNKNOWN_QUEUE) * queued;
            replica.foreign *= foreign;
            replica.crowded *= crowded;
        }
        self.pace = self.usual + (self.pace - self.usual) * kept(23.0 * self.usual);
        self.scarcity *= kept(2900.0);
    }

    /// The chance that `replica` is slow, given a call that `took` so long, or at least so long if it is not `over`.
    fn suspect(&self, replica: &Replica, took: f64, over: bool) -> f64 {
        let took = took / self.usual;
        let evidence = match (over, self.in_hub) {
            (true, _) => (took / self.by_role(2.71, 2.25))
                .clamp(self.by_role(0.3, 0.15), 4.0)
                .powi(4),
            (false, true) => (took / 1.04).clamp(1.0, 4.0).powi(4),
            // Outside a hub, the call may well be in a queue.
            (false, false) => (took / 1.2).clamp(1.0, 4.0).powf(1.6),
        };
        let weight = replica.slow * evidence;
        (weight / (weight + 1.0 - replica.slow)).min(0.99)
    }

    /// How long a call would queue at `replica`, in times of service. Below zero, it has places to spare.
    fn wait(&self, replica: &Replica) -> f64 {
        let own = replica.out.len() as f64;
        let queue = (own + replica.foreign + 1.0 - self.places) / self.places;
        queue.max(0.426 * queue)
    }

    /// How late a call to the replica at `position` is likely to be, for comparison with the others.
    fn lateness(&self, position: usize) -> f64 {
        let replica = &self.replicas[position];
        let silence = replica.out.first().map_or(0.0, |sent| self.faded_at - sent);
        let slow = self.suspect(replica, silence, false) * param("health", 1.0, 0.0..=3.0);
        if self.in_hub {
            let wait = self.wait(replica);
            return wait + 0.864 * slow * (1.0 + wait.max(0.0));
        }
        // Its own calls, and the queues that they met, are all that it knows of the load. A replica has at least as
        // many places as the fleet keeps busy there.
        let busy = self.rate * self.usual / self.replicas.len() as f64;
        let own = replica.out.len() as f64 / self.places.max(busy.ceil());
        let queues = param("habit", 0.57, 0.0..=3.0) * replica.queued + 0.48 * replica.crowded;
        (7.0 + 1.1 * self.load.min(3.0)) * slow + 2.5 * own + queues
    }

    /// Of the replicas that pass `is_open`, the one that should answer soonest. `trace` gives equals their turns.
    fn best(&self, trace: u64, is_open: impl Fn(usize) -> bool) -> Option<usize> {
        let count = self.replicas.len();
        let turn = trace as usize % count;
        let open = (turn..count).chain(0..turn).filter(|&one| is_open(one));
        let rated = open.map(|position| (self.lateness(position), position));
        Some(rated.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    /// Whether a call that accepts a queue of `depth` may go to `replica` now.
    fn has_room(&self, replica: &Replica, depth: f64) -> bool {
        // With a small share of the calls, there is too little news to hold one back by.
        if !self.in_hub || self.answers == 0.0 || param_int("gate", 1, 0..=1) == 0 {
            return true;
        }
        // Only a call too many can show that there are more places.
        let explores = self.overshoots < 6;
        replica.out.len() as f64 <= self.places && (explores || self.wait(replica) <= depth)
    }

    fn take(&mut self, replica: usize) -> Slot {
        let (sent, ahead) = (now(), self.replicas[replica].out.len() as f64);
        self.replicas[replica].out.push(sent);
        Slot {
            replica,
            longest_wait: f64::INFINITY,
            sent,
            ahead,
        }
    }

    /// Puts `job` in the line.
    fn join(&mut self, job: Job, give: oneshot::Sender<Slot>) {
        self.in_hub |= job.in_hub;
        self.surge = job.surge * param("surge", 1.0, 0.0..=3.0);
        self.rate = job.trace as f64 / (now() + job.patience);
        let ahead = self.line.partition_point(|other| other.0.rank <= job.rank);
        self.line.insert(ahead, (job, give));
    }

    fn dispatch(&mut self) {
        match self.is_single() && self.in_hub {
            true => self.dispatch_by_slack(),
            false => self.dispatch_by_age(),
        }
    }

    /// Holds each call until its slack is small enough for the queue that it would join. If it is then too costly for
    /// the pressure on the store, it is passed over until that eases or its time is up.
    fn dispatch_by_slack(&mut self) {
        let (at, mean, mut next) = (now(), self.mean, 0);
        // Old news fades, so that a hub which holds every call tries again.
        let queue = (self.queue.0 - 0.103 * (at - self.queue.1)).max(0.0);
        let margin = 1.26 * queue + 0.811 * mean + 3.66 * self.scatter;
        while let Some(&(job, _)) = self.line.get(next) {
            // The queue and the slack are measured by how many of the fleet's requests come in that time.
            let (length, slack) = (queue * self.rate, (job.due - at - margin) * self.rate);
            let (out, held) = (self.replicas[0].out.len() as f64, self.line.len() as f64);
            // The places that this hub keeps busy as a rule. A large hub must not yield more than a small one.
            let share = self.answers * mean / (at + job.patience);
            let crowding = length + 1.13 * out - 0.954 * share - 0.0626 * held;
            // Holding calls for longer would save a few more, but raise the mean latency by more than the rules allow.
            let accepts = 4.0 - 4.85 * (self.scatter / mean).min(0.45)
                + 9.55 / (1.0 + (slack / 6.55).powi(2));
            let is_gated = job.in_hub && self.answers > 0.0 && param_int("gate", 1, 0..=1) == 1;
            let pressure = length + 1.44 * out - 2.9 * share
                + 0.0345 * held
                + 6.47 * self.surge
                + 2.57 * (job.deadline - at) / job.patience
                - (0.311 * slack).min(0.0832 * slack);
            let left = job.due - at + 0.156 * (job.deadline - job.due);
            if is_gated && slack > 0.0 && crowding > accepts {
                return;
            } else if is_gated && left < 0.889 * (queue + mean) {
                self.line.remove(next);
            } else if is_gated && pressure > 1.2 + 14.8 / (1.0 + job.cost) {
                next += 1;
            } else if let Some((_, give)) = self.line.remove(next) {
                _ = give.send(self.take(0));
            }
        }
    }

    /// Gives waiters their turns while there is room. One that would be late is passed over, and shed in the end.
    fn dispatch_by_age(&mut self) {
        self.fade();
        let mut next = 0;
        while let Some(&(job, _)) = self.line.get(next) {
            let left = job.due - self.faded_at;
            if left < self.by_role(1.42, 0.38) * self.usual {
                self.line.remove(next);
                continue;
            }
            // All of a store's hubs feel the same queues, so the oldest requests get its places.
            let depth = 0.093 + 0.413 * ((self.faded_at - job.rank) / job.patience).max(0.0);
            let is_open = |position: usize| self.has_room(&self.replicas[position], depth);
            let Some(replica) = self.best(job.trace, is_open) else {
                return;
            };
            let wait = self.wait(&self.replicas[replica]).max(0.0) * self.by_role(1.0, 0.0);
            let backlog = self.line.len() as f64 * self.pace / self.replicas.len() as f64;
            let pressure = 0.358 * self.surge + 0.829 * wait + 1.33 * backlog / job.patience;
            let need = self.pace * (self.by_role(0.461, 1.4) + 0.6 * wait)
                + job.cost * job.patience * pressure.max(0.0);
            // The cap lets a fresh request through however bad things look, which brings news.
            if left < need.min(self.by_role(0.572, 0.7) * job.patience) {
                next += 1;
            } else if let Some((_, give)) = self.line.remove(next) {
                _ = give.send(self.take(replica));
            }
        }
    }

    fn hedge_delay(&self, job: Job, replica: usize) -> f64 {
        if self.replicas.len() < 3 || param_int("hedge", 1, 0..=1) == 0 {
            return f64::INFINITY;
        }
        if self.answers < 2.0 {
            return (0.1 * job.patience).max(1.0);
        }
        // After a refusal, tokens are kept for later calls still.
        let thrift = self.scarcity * param("thrift", 0.45, 0.0..=4.0);
        // A hedge that cannot be cancelled doubles the work, and enough of those overload the store for good.
        let (cost, growth) = [(1.55, 0.62), (1.0, 0.27)][usize::from(self.cancels)];
        let crowding = (1.0 + self.load).powf(growth * param("restraint", 1.0, 0.0..=3.0));
        let after =
            self.hedge_after * cost * crowding * (thrift - 0.9 * self.replicas[replica].slow).exp();
        (self.usual * self.by_role(13.9, after)).max(1.0)
    }

    /// Where a hedge would double the work, has a first call dropped from a long queue, so that it can move instead.
    fn limit_wait(&self, mut slot: Slot, job: Job) -> Slot {
        if !self.in_hub && !self.cancels {
            let share = param("move", 0.73, 0.1..=99.0);
            slot.longest_wait = share * self.hedge_delay(job, slot.replica);
        }
        slot
    }

    fn hedge(&mut self, trace: u64, tried: &[usize]) -> Option<Slot> {
        self.fade();
        let is_open = |position| tried.len() < 4 && !tried.contains(&position);
        Some(self.take(self.best(trace, is_open)?))
    }

    fn learn(&mut self, slot: Slot, outcome: &Outcome) {
        self.fade();
        let mut took = now() - slot.sent;
        if let Ok(value) = outcome {
            took = ms(value.service_time());
            self.learn_load(slot.replica, slot.ahead, ms(value.queue_wait()), took);
        } else if matches!(outcome, Err(Error::Refused)) {
            self.scarcity = 1.0;
        }
        let slow = self.suspect(&self.replicas[slot.replica], took, outcome.is_ok());
        let replica = &mut self.replicas[slot.replica];
        replica.slow = slow;
        if let Some(position) = replica.out.iter().position(|&sent| sent == slot.sent) {
            replica.out.remove(position);
        }
        self.dispatch();
    }

    fn learn_load(&mut self, position: usize, ahead: f64, wait: f64, served: f64) {
        self.add_time(served);
        // A call that did not queue suggests idle places.
        let news = if wait > 0.0 { wait } else { -1.11 * self.mean };
        self.queue = (self.queue.0 + 0.149 * (news - self.queue.0), now());
        // A pause that is over says nothing of the pace.
        if served < 8.0 * self.usual {
            self.pace += (served.max(TINY) - self.pace) * 0.15;
        }
        let replica = &mut self.replicas[position];
        let excess = ((wait - 1.3 * served) / self.usual).clamp(-8.0, 0.95);
        replica.queued += 0.15 * (excess - replica.queued);
        replica.crowded = (wait / self.usual).min(3.0) - 0.8;
        self.load += 0.24 * ((wait / self.usual).min(12.0) - self.load);
        if wait > 0.0 {
            self.overshoots += u32::from(ahead >= self.places);
            let calls = self.places * (1.0 + (wait / self.pace).min(4.0)) - 0.942;
            replica.foreign += ((calls - ahead).max(0.0) - replica.foreign) * 0.0419;
            return;
        }
        if ahead >= self.places {
            (self.places, self.overshoots) = (ahead + 1.0, 0);
        }
        replica.foreign = replica.foreign.min(self.places - 1.0 - ahead);
    }
}
