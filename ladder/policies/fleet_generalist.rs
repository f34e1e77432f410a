//! One program for any fleet. Its instances never talk, but cooperate through traces, deadlines and queue waits.
//!
//! - All calls to a tier go to its first replica. That *hub* sees enough of a store's traffic to schedule it.
//! - Calls wait here, oldest request first, and go to a store only while its queue is short. An older request accepts
//!   a longer queue, so instances that share a store yield to whichever is furthest behind.
//! - The more calls a request still needs, the earlier the deadline that a tier gets, so the costliest are shed first.
//! - A request that is shed keeps its caller waiting, since a later retry is likelier to find the trouble over.
//! - Among many replicas, traces give each its turn. Slow ones are passed over, and the latest calls are hedged.
//!
//! Each main mechanism has a parameter that turns it off, so that a sweep can show what it is worth.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{LazyLock, Mutex};
use std::{process::ExitCode, time::Duration};

use tailbench_abi::{Digest, Downstream, Error, Request, Value, param, param_int};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

/// The least time that is divided by.
const TINY: f64 = 0.01;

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

/// Calls a tier, with a deadline that leaves time for `rest`, and leaves more if that is many calls.
async fn ask_tier(request: &Request, to: &Downstream, job: Job, rest: &[Downstream]) -> Outcome {
    let own = known(to, |tier| tier.usual);
    let (mut later, mut calls) = (0.0, 0.0);
    for next in rest {
        let usual = known(next, |tier| tier.usual);
        later += usual;
        // Another tier may not use the store that is in trouble.
        calls += match next.service() == to.service() {
            true => 1.0,
            false => 0.53 * (usual / own).sqrt().min(3.0),
        };
    }
    // A caller's last attempt is never shed for its cost.
    calls *= [1.0, 0.33, 0.0][request.attempt().min(2)];
    let costliness = (1.0 - (1.0 + calls).powf(-0.74)) * param("shed", 0.72, 0.0..=1.0);
    let reserve = later * param("reserve", 1.3, 0.0..=4.0) + costliness * job.patience;
    let spread = 1 - param_int("hub", 1, 0..=1) as usize;
    let replica = job.trace as usize % to.replicas() * spread;
    loop {
        let left = job.deadline - now();
        // A call that need not queue should still have time.
        let allowed = duration((3.9 * own).min(left - 0.7 * later).max(left - reserve));
        match request.call(to).on(replica).with_deadline(allowed).await {
            Ok(value) => {
                // The quickest calls show what it takes with no queue.
                known(to, |tier| tier.add_time(ms(value.service_time()), 0.16));
                return Ok(value);
            }
            Err(Error::Failed) if job.deadline - now() > 3.0 * own => {}
            Err(error) => return Err(error),
        }
    }
}

/// Waits for a turn at a store, and then hedges and retries until there is a value or no more time.
async fn ask_store(request: &Request, to: &Downstream, job: Job, rest: &[Downstream]) -> Outcome {
    let (usual, pace) = known(to, |store| (store.usual, store.pace));
    // A hub's deadline may be earlier than the real one.
    let give_up = job.deadline + f64::from(job.in_hub) * 1.2 * usual;
    let deadline = job.deadline - (2.0 * pace * rest.len() as f64).min(0.3 * job.patience);
    let (report, mut outcomes) = mpsc::unbounded_channel();
    let (mut tried, mut out, mut hedge_at) = (Vec::new(), 0, 0.0);
    loop {
        let mut slot = None;
        if out == 0 {
            tried.clear();
            slot = Some(wait_for_turn(to, Job { deadline, ..job }).await?);
        } else if now() + 0.5 >= hedge_at {
            hedge_at = f64::INFINITY;
            slot = known(to, |store| store.hedge(&tried));
        }
        if let Some(slot) = slot {
            tried.push(slot.replica);
            out += 1;
            hedge_at = now() + known(to, |store| store.hedge_delay(job, slot.replica));
            tokio::spawn(attempt(request.clone(), to.clone(), slot, report.clone()));
        }
        // Tokio rounds a timer up to a whole millisecond.
        let pause = duration(hedge_at.min(give_up) - now() - 0.5);
        match timeout(pause, outcomes.recv()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(Error::Refused))) if out > 1 => {
                tried.pop();
                hedge_at = now() + (0.26 * usual).max(1.0);
            }
            Ok(Some(Err(Error::Failed))) => {}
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
    known(to, |store| {
        store.in_hub = job.in_hub;
        let ahead = store.line.partition_point(|other| other.0.rank <= job.rank);
        store.line.insert(ahead, (job, give));
    });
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
async fn attempt(request: Request, to: Downstream, slot: Slot, report: Report) {
    let left = ms(request.remaining());
    // A call that starts any later would only waste its place.
    let margin = known(&to, |store| store.by_role(0.0, store.pace));
    let start_by = duration(left - (margin * param("margin", 1.3, 0.0..=4.0)).min(0.9 * left));
    let mut call = request.call(&to).with_deadline(start_by);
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
    /// About when it came to the fleet. The lowest goes first.
    rank: f64,
    deadline: f64,
    /// The most time that any request has had.
    patience: f64,
    in_hub: bool,
}

/// What this instance has seen of the fleet's requests.
#[derive(Default)]
struct Traffic {
    /// The latest traces that were the highest so far, and when each came.
    highest: VecDeque<(u64, f64)>,
    patience: f64,
    was_overtaken: bool,
    /// A fading count of callers' retries, and when the last came.
    retries: (f64, f64),
}

impl Traffic {
    fn note(&mut self, request: &Request) -> Job {
        let (trace, at, left) = (request.trace(), now(), ms(request.remaining()));
        self.patience = self.patience.max(left).max(TINY);
        let (patience, highest) = (self.patience, &mut self.highest);
        if highest.back().is_none_or(|last| last.0 < trace) {
            highest.push_back((trace, at));
            highest.drain(..highest.len().saturating_sub(1000));
        } else {
            self.was_overtaken |= request.attempt() == 0;
        }
        // An instance at the front gets its traces in order, and only a small share of them.
        let traces = highest[highest.len() - 1].0;
        let is_busy = request.id() > traces / 6 + 3 * traces.isqrt() / 2 + 1;
        let calls_tiers = request.required().iter().any(Downstream::is_tier);
        let in_hub = (self.was_overtaken || is_busy) && !calls_tiers;

        let born = highest[highest.partition_point(|seen| seen.0 < trace)].1;
        let began = at + left - patience;
        // A tier is not told of its callers' retries, but they have late deadlines for their traces.
        let tries = match in_hub {
            true => (began - born) / patience,
            false => request.attempt() as f64,
        };
        let mut rank = born + 0.17 * (began - born);
        if tries > 0.3 {
            let retries = self.retries.0 * ((self.retries.1 - at) / 700.0).exp();
            self.retries = (retries + 1.0, at);
            // Retries go first while they are few. With many, that would exhaust the callers' budget.
            let favour = (-(retries / param("few_retries", 27.0, 0.01..=200.0)).powi(2)).exp();
            rank = began - patience * (favour + 0.96 * f64::from(tries > 1.5));
        }
        Job {
            trace,
            rank,
            deadline: at + left,
            patience,
            in_hub,
        }
    }
}

/// Leave to send one call.
#[derive(Clone, Copy)]
struct Slot {
    replica: usize,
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
    /// How long its latest calls queued, in usual times.
    queued: f64,
}

/// What is known of one downstream.
#[derive(Default)]
struct Service {
    /// How many values it has given, and when the last came.
    answers: f64,
    answered_at: f64,
    /// How long service takes as a rule, and how long it has taken lately.
    usual: f64,
    pace: f64,
    /// At each replica. It rises whenever one more call finds a free place.
    places: f64,
    /// How many calls beyond `places` have had to queue since it rose.
    overshoots: u32,
    /// The logarithm of the usual times after which a call is hedged.
    hedge_after: f64,
    /// The share of calls to hedge. It is less than the quota allows, since troubles come in bursts.
    hedge_share: f64,
    /// It is 1 after a refusal, and fades.
    scarcity: f64,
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
            hedge_after: 1.5 - 0.71 * extra,
            hedge_share: 0.8 * extra,
            replicas: vec![Replica::default(); replicas],
            ..Self::default()
        }
    }

    /// A hub hears from a store all the time. Any other instance must make much of a little news.
    fn by_role(&self, in_hub: f64, otherwise: f64) -> f64 {
        if self.in_hub { in_hub } else { otherwise }
    }

    /// With many replicas and a small share of the calls, there is too little news to hold a call back by.
    fn spreads(&self) -> bool {
        !self.in_hub && self.replicas.len() > 2
    }

    /// Moves `usual` towards the time that `share` of calls stay within.
    fn add_time(&mut self, took: f64, share: f64) {
        if self.answers == 0.0 {
            (self.usual, self.pace) = (took.max(TINY), took.max(TINY));
        }
        self.answers += 1.0;
        let step = (1.2 / (self.answers + 2.0)).max(0.004) * (share - f64::from(took < self.usual));
        self.usual = (self.usual * step.exp()).max(TINY);
    }

    /// Lets old news go, so that a replica which is shunned is tried again.
    fn fade(&mut self) {
        let elapsed = now() - std::mem::replace(&mut self.faded_at, now());
        let kept = |life: f64| (-elapsed / life).exp();
        let (often_slow, slow) = (self.by_role(0.08, 0.27), kept(300.0));
        let foreign = kept(self.by_role(12.0, 1.6) * self.pace);
        let queued = kept(9.9 * self.usual);
        for replica in &mut self.replicas {
            replica.slow = often_slow + (replica.slow - often_slow) * slow;
            replica.queued = 0.5 + (replica.queued - 0.5) * queued;
            replica.foreign *= foreign;
        }
        self.pace = self.usual + (self.pace - self.usual) * kept(23.0 * self.usual);
        self.scarcity *= kept(680.0);
    }

    /// The chance that `replica` is slow, given a call that `took` so long, or at least so long if it is not `over`.
    fn suspect(&self, replica: &Replica, took: f64, over: bool) -> f64 {
        let (neutral, least) = if over { (2.4, 0.3) } else { (1.1, 1.0) };
        let evidence = (took / self.usual / neutral).clamp(least, 4.0).powi(4);
        let weight = replica.slow * evidence;
        (weight / (weight + 1.0 - replica.slow)).min(0.99)
    }

    /// How long a call would queue at `replica`, in times of service. Below zero, it has places to spare.
    fn wait(&self, replica: &Replica) -> f64 {
        // Outside a hub, each call stands for several of the fleet's, and a silence for a long queue.
        let own = replica.out.len() as f64 * self.by_role(1.0, 2.4);
        let queue = (own + replica.foreign + 1.0 - self.places) / self.places;
        let oldest = self.replicas.iter().filter_map(|any| any.out.first());
        let since = oldest.fold(self.faded_at, |first, &sent| first.min(sent));
        let silence = (self.faded_at - since.max(self.answered_at)) / self.pace;
        queue.max(0.3 * queue) + self.by_role(0.0, silence)
    }

    /// Of the replicas that pass `is_open`, the one that should answer soonest. The one whose turn `trace` is leads.
    fn best(&self, trace: Option<u64>, is_open: impl Fn(usize) -> bool) -> Option<usize> {
        let turn = trace.map(|trace| trace as usize % self.replicas.len());
        let health = param("health", 1.0, 0.0..=3.0);
        let lead = param("turns", 0.41, 0.0..=3.0);
        let lateness = |position: usize| {
            let replica = &self.replicas[position];
            let silence = replica.out.first().map_or(0.0, |sent| self.faded_at - sent);
            let slow = self.suspect(replica, silence, false) * health;
            let lead = f64::from(turn == Some(position)) * self.by_role(0.0, lead);
            if self.spreads() {
                // Its own calls, and the queues that they met, are all that it knows of the load.
                let own = replica.out.len() as f64 / self.places;
                return 3.4 * slow + 1.8 * own + 0.57 * replica.queued - lead;
            }
            let wait = self.wait(replica);
            wait + self.by_role(0.7, 0.0) * slow * (1.0 + wait.max(0.0)) - 0.3 * lead
        };
        let open = (0..self.replicas.len()).filter(|&position| is_open(position));
        let rated = open.map(|position| (lateness(position), position));
        Some(rated.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    /// Whether a call may go to `replica` now, if its request has used the share `age` of its time.
    fn has_room(&self, replica: &Replica, age: f64) -> bool {
        if self.spreads() || self.answers == 0.0 || param_int("gate", 1, 0..=1) == 0 {
            return true;
        }
        let idle = f64::from(replica.out.is_empty());
        let depth = self.by_role(0.065 + 0.6 * age + 0.37 * idle, 0.56 + 1.7 * age);
        // Only a call too many can show that there are more places.
        let explores = self.in_hub && self.overshoots < 6;
        replica.out.len() as f64 <= self.places && (explores || self.wait(replica) <= depth)
    }

    fn take(&mut self, replica: usize) -> Slot {
        let (sent, ahead) = (now(), self.replicas[replica].out.len() as f64);
        self.replicas[replica].out.push(sent);
        Slot {
            replica,
            sent,
            ahead,
        }
    }

    /// Gives waiters their turns while there is room. One that would be late is passed over, and shed in the end.
    fn dispatch(&mut self) {
        self.fade();
        let mut next = 0;
        while let Some(&(job, _)) = self.line.get(next) {
            let left = job.deadline - self.faded_at;
            if left < 0.38 * self.usual {
                self.line.remove(next);
                continue;
            }
            let age = ((self.faded_at - job.rank) / job.patience).max(0.0);
            let is_open = |position: usize| self.has_room(&self.replicas[position], age);
            let Some(replica) = self.best(Some(job.trace), is_open) else {
                return;
            };
            let wait = self.wait(&self.replicas[replica]).max(0.0) * self.by_role(0.66, 0.8);
            let need = self.pace * (1.4 + wait) * param("caution", 1.0, 0.0..=3.0);
            // The cap lets a fresh request through however bad things look, which brings news.
            if left < need.min(self.by_role(0.63, 0.84) * job.patience) {
                next += 1;
            } else if let Some((_, give)) = self.line.remove(next) {
                _ = give.send(self.take(replica));
            }
        }
    }

    fn hedge_delay(&self, job: Job, replica: usize) -> f64 {
        // One or two replicas tend to be in trouble together.
        if self.replicas.len() < 3 || param_int("hedge", 1, 0..=1) == 0 {
            return f64::INFINITY;
        }
        if self.answers < 2.0 {
            return (0.1 * job.patience).max(1.0);
        }
        // After a refusal, tokens are kept for later calls still.
        let thrift = self.scarcity * param("thrift", 0.58, 0.0..=4.0);
        let after = self.hedge_after + thrift - self.replicas[replica].slow;
        (self.usual * self.by_role(5.5, after.exp())).max(1.0)
    }

    fn hedge(&mut self, tried: &[usize]) -> Option<Slot> {
        self.fade();
        let is_open = |position| tried.len() < 4 && !tried.contains(&position);
        Some(self.take(self.best(None, is_open)?))
    }

    fn learn(&mut self, slot: Slot, outcome: &Outcome) {
        self.fade();
        let mut took = now() - slot.sent;
        // The delay settles where hedges spend their share of the quota.
        let is_late = took > self.usual * (self.hedge_after - 0.26).exp();
        let step = 0.028 * (f64::from(is_late) - self.hedge_share);
        self.hedge_after = (self.hedge_after + step).clamp(0.5, 2.5);
        if let Ok(value) = outcome {
            took = ms(value.service_time());
            self.learn_load(slot, ms(value.queue_wait()), took);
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

    fn learn_load(&mut self, slot: Slot, wait: f64, served: f64) {
        self.add_time(served, 0.47);
        self.answered_at = self.faded_at;
        // A pause that is over says nothing of the pace.
        if served < 8.0 * self.usual {
            self.pace += (served.max(TINY) - self.pace) * self.by_role(0.15, 0.53);
        }
        // A hub's peers keep their share of a queue. Otherwise a queue lasts only while service is slow.
        let lasts = self.by_role(1.0, (0.29 * self.pace / self.usual).min(0.61));
        let gain = self.by_role(0.057, 1.0);
        let replica = &mut self.replicas[slot.replica];
        replica.queued += 0.4 * ((wait / self.usual).min(3.0) - replica.queued);
        if wait > 0.0 {
            self.overshoots += u32::from(slot.ahead >= self.places);
            let calls = self.places * (1.0 + (lasts * wait / self.pace).min(4.0)) - 0.84;
            replica.foreign += ((calls - slot.ahead).max(0.0) - replica.foreign) * gain;
            return;
        }
        if slot.ahead >= self.places {
            (self.places, self.overshoots) = (slot.ahead + 1.0, 0);
        }
        replica.foreign = replica.foreign.min(self.places - 1.0 - slot.ahead);
    }
}
