//! One program for any fleet. Its instances never talk, but cooperate through traces, deadlines and queue waits.
//!
//! - All calls to a tier go to its first replica. That *hub* sees enough of a store's traffic to schedule it.
//! - Calls wait here, oldest request first, and go to a store only while its queue is short. An older request accepts
//!   a longer queue, so instances that share a store yield to whichever is furthest behind.
//! - The more calls a request still needs, the earlier the deadline that a tier gets, so the costliest are shed first.
//! - A request that is shed keeps its caller waiting, since a later retry is likelier to find the trouble over.
//! - Among many replicas, an instance keeps to the few where it queues least, so that it knows them well. Slow ones are
//!   passed over. Late calls are hedged, but later under load, when hedges would only lengthen the queues.
//! - Where a hedge cannot be cancelled, a call leaves a bad queue by its deadline, which doubles no work.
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
/// The least wait before a call that was refused asks for a token again.
const POLL: Duration = Duration::from_millis(1);
/// What a replica's `queued` is with no news. It is worse than any news, so an instance keeps to those that it knows.
const UNKNOWN_QUEUE: f64 = 1.9;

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

/// Calls a tier, with a deadline that leaves time for `rest`, and leaves more if that is many calls.
async fn ask_tier(request: &Request, to: &Downstream, job: Job, rest: &[Downstream]) -> Outcome {
    let usual_at = |tier: &Downstream| known(tier, |tier| tier.usual);
    let (own, all) = (usual_at(to), request.required());
    // With time for a long backlog, only the costliest need give way. With little, any that is not cheap must.
    let roomy = job.patience * all.len() as f64 > 28.0 * all.iter().map(usual_at).sum::<f64>();
    let (other, curve) = if roomy { (0.25, 0.25) } else { (0.53, 0.74) };
    let (mut later, mut calls) = (0.0, 0.0);
    for next in rest {
        let usual = usual_at(next);
        later += usual;
        // Another tier may not use the store that is in trouble.
        calls += match next.service() == to.service() {
            true => 1.0,
            false => other * (usual / own).sqrt().min(3.0),
        };
    }
    // A caller's last attempt is never shed for its cost.
    calls *= [1.0, 0.2, 0.0][request.attempt().min(2)];
    let costliness = (1.0 - (1.0 + calls).powf(-curve)) * param("shed", 0.13, 0.0..=1.0);
    let reserve = later * param("reserve", 2.5, 0.0..=4.0) + costliness * job.patience;
    let spread = 1 - param_int("hub", 1, 0..=1) as usize;
    let replica = job.trace as usize % to.replicas() * spread;
    loop {
        let left = job.deadline - now();
        // A call that need not queue should still have time.
        let allowed = duration((3.9 * own).min(left - 0.85 * later).max(left - reserve));
        match request.call(to).on(replica).with_deadline(allowed).await {
            Ok(value) => {
                // The quickest calls show what it takes with no queue.
                known(to, |tier| tier.add_time(ms(value.service_time()), 0.2));
                return Ok(value);
            }
            Err(Error::Failed) if job.deadline - now() > 3.0 * own => {}
            Err(Error::Refused) if job.deadline - now() > 3.0 * own && polls(to) => {
                sleep(POLL).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Waits for a turn at a store, and then hedges and retries until there is a value or no more time.
async fn ask_store(request: &Request, to: &Downstream, job: Job, rest: &[Downstream]) -> Outcome {
    let (usual, pace) = known(to, |store| (store.usual, store.pace));
    // A hub's deadline may be earlier than the real one.
    let give_up = job.deadline + f64::from(job.in_hub) * 1.2 * usual;
    let reserve = (1.5 * pace * rest.len() as f64).min(0.3 * job.patience);
    let deadline = job.deadline - reserve;
    let (report, mut outcomes) = mpsc::unbounded_channel();
    let (mut tried, mut out, mut hedge_at) = (Vec::new(), 0, 0.0);
    // Whether the first call was dropped from a long queue. Only hedges follow it then.
    let mut moved = false;
    loop {
        let mut slot = None;
        if out == 0 && !moved {
            tried.clear();
            let turn = wait_for_turn(to, Job { deadline, ..job }).await?;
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
            tokio::spawn(attempt(request.clone(), to.clone(), slot, report.clone()));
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
            Ok(Some(Err(Error::Failed))) => {}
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
    known(to, |store| {
        store.in_hub = job.in_hub;
        store.rate = job.trace as f64 / (now() + job.patience);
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
    /// About when it came to the fleet. The lowest goes first.
    rank: f64,
    /// When it came to this instance.
    came: f64,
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
        // Hubs that share a backlog must agree on ages, but one that is never called first sees every trace late.
        let mut rank = match request.required().iter().all(|to| to.replicas() < 3) {
            true => began + 0.65 * (born - began).min(0.2 * patience),
            false => born + 0.17 * (began - born),
        };
        if tries > 0.3 {
            let retries = self.retries.0 * ((self.retries.1 - at) / 700.0).exp();
            self.retries = (retries + 1.0, at);
            // Retries go first while they are few. With many, that would exhaust the callers' budget.
            let favour = (-(retries / param("few_retries", 24.0, 0.01..=200.0)).powi(2)).exp();
            rank = began - patience * (favour + 1.5 * f64::from(tries > 1.5));
        }
        Job {
            trace,
            rank,
            came: at,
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

    /// One or two replicas are in trouble together, so a backlog there must be shared out. More can be chosen among.
    fn by_size(&self, few: f64, many: f64) -> f64 {
        if self.replicas.len() < 3 { few } else { many }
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
        let (often_slow, slow) = (self.by_role(0.08, 0.145), kept(self.by_role(270.0, 180.0)));
        let foreign = kept(self.by_size(120.0, 12.0) * self.pace);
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
            (true, _) => (took / self.by_role(2.4, 2.25))
                .clamp(self.by_role(0.3, 0.15), 4.0)
                .powi(4),
            (false, true) => (took / 1.1).clamp(1.0, 4.0).powi(4),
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
        queue.max(self.by_size(0.5, 0.3) * queue)
    }

    /// How late a call to the replica at `position` is likely to be, for comparison with the others.
    fn lateness(&self, position: usize) -> f64 {
        let replica = &self.replicas[position];
        let silence = replica.out.first().map_or(0.0, |sent| self.faded_at - sent);
        let slow = self.suspect(replica, silence, false) * param("health", 1.0, 0.0..=3.0);
        if self.in_hub {
            let wait = self.wait(replica);
            return wait + 0.7 * slow * (1.0 + wait.max(0.0));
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

    /// The longest queue that `job` may join, in times of service. All of a store's hubs feel the same queue, so the
    /// oldest requests get its places.
    fn depth(&self, job: Job) -> f64 {
        let age = ((self.faded_at - job.rank) / job.patience).max(0.0);
        if self.replicas.len() > 2 {
            return 0.065 + 0.6 * age;
        }
        // Age from before it came here counts for more, since work done elsewhere would be lost with the request.
        let here = (self.faded_at - job.came) / job.patience;
        0.26 + 1.1 * age + 1.3 * age.min(1.0).powi(4) - 0.8 * here
    }

    /// Whether a call that accepts a queue of `depth` may go to `replica` now.
    fn has_room(&self, replica: &Replica, depth: f64) -> bool {
        // With a small share of the calls, there is too little news to hold one back by.
        if !self.in_hub || self.answers == 0.0 || param_int("gate", 1, 0..=1) == 0 {
            return true;
        }
        let depth = depth + self.by_size(0.06, 0.25) * f64::from(replica.out.is_empty());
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
            let depth = self.depth(job);
            let is_open = |position: usize| self.has_room(&self.replicas[position], depth);
            let Some(replica) = self.best(job.trace, is_open) else {
                return;
            };
            let wait = self.wait(&self.replicas[replica]).max(0.0) * self.by_role(1.0, 0.0);
            let need = self.pace
                * self.by_size(0.95 + 1.6 * wait, 1.4 + 0.66 * wait)
                * param("caution", 1.0, 0.0..=3.0);
            // The cap lets a fresh request through however bad things look, which brings news.
            if left < need.min(0.7 * job.patience) {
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
        (self.usual * self.by_role(9.0, after)).max(1.0)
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
        self.add_time(served, 0.47);
        // A pause that is over says nothing of the pace.
        if served < 8.0 * self.usual {
            self.pace += (served.max(TINY) - self.pace) * self.by_size(0.28, 0.15);
        }
        let replica = &mut self.replicas[position];
        let excess = ((wait - 1.3 * served) / self.usual).clamp(-8.0, 0.95);
        replica.queued += 0.15 * (excess - replica.queued);
        replica.crowded = (wait / self.usual).min(3.0) - 0.8;
        self.load += 0.24 * ((wait / self.usual).min(12.0) - self.load);
        if wait > 0.0 {
            self.overshoots += u32::from(ahead >= self.places);
            let calls = self.places * (1.0 + (wait / self.pace).min(4.0)) - 0.84;
            replica.foreign += ((calls - ahead).max(0.0) - replica.foreign) * 0.057;
            return;
        }
        if ahead >= self.places {
            (self.places, self.overshoots) = (ahead + 1.0, 0);
        }
        replica.foreign = replica.foreign.min(self.places - 1.0 - ahead);
    }
}
