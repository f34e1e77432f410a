//! One service's requests, each with the calls that it made.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_model::toml_file::suggest;

use super::spans::{Kind, Name, Span, Spans, UNNAMED};

/// A call may seem to end this long after its request, since some tracers round to milliseconds.
const ROUNDING_NS: u64 = 1_000_000;

/// No latency in a scenario may be longer.
const HOUR_NS: u64 = 3_600_000_000_000;

/// A service, if one is known, and an operation.
pub(super) type Callee = (Name, Name);

#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub callee: Callee,
    /// In nanoseconds from the start of its request.
    pub start: u64,
    pub duration: u64,
    pub failed: bool,
}

impl Call {
    pub fn end(&self) -> u64 {
        self.start + self.duration
    }

    /// A later call may seem to start a little before this one ended, by rounding.
    pub fn surely_out_until(&self) -> u64 {
        self.end() - ROUNDING_NS.min(self.duration / 4)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub operation: Name,
    pub start: u64,
    pub duration: u64,
    pub failed: bool,
    /// By callee, and then in the order in which they started.
    pub calls: Vec<Call>,
}

/// How often each flaw of the traces was met.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flaws {
    pub untimed_requests: usize,
    pub untimed_calls: usize,
    pub not_awaited: usize,
    pub orphans: usize,
    pub on_other_clocks: usize,
}

/// One trace, with its spans in order of their ids.
struct Tree<'a> {
    spans: &'a [Span],
    parents: Vec<Option<usize>>,
    children: Vec<Vec<usize>>,
}

impl<'a> Tree<'a> {
    fn new(spans: &'a [Span]) -> Self {
        let with_id = |id: u64| {
            let from = spans.partition_point(|span| span.id < id);
            (from..spans.len())
                .take_while(move |&index| spans[index].id == id)
                .take(8)
        };
        let parent = |(index, span): (usize, &Span)| {
            // Zipkin's shared span: the server is under the client, and the server's children under the server.
            let client =
                with_id(span.id).find(|&other| other != index && spans[other].kind >= Kind::Client);
            let nearest =
                |&other: &usize| (spans[other].service != span.service, spans[other].kind);
            let named = with_id(span.parent).filter(|_| span.parent != 0 && span.parent != span.id);
            client
                .filter(|_| span.kind < Kind::Client)
                .or_else(|| named.min_by_key(nearest))
        };
        let parents: Vec<_> = spans.iter().enumerate().map(parent).collect();
        let mut children = vec![Vec::new(); spans.len()];
        for (child, parent) in parents.iter().enumerate() {
            if let Some(parent) = parent {
                children[*parent].push(child);
            }
        }
        Self {
            spans,
            parents,
            children,
        }
    }

    /// Whether this is where a request comes in. A span whose parent is lost may be from the middle of one.
    fn is_entry(&self, index: usize) -> bool {
        let span = &self.spans[index];
        let is_from_outside = match self.parents[index] {
            Some(parent) => self.spans[parent].service != span.service,
            None => span.parent == 0,
        };
        match span.kind {
            // Some frameworks put one server span inside another.
            Kind::Server => self.parents[index]
                .is_none_or(|parent| is_from_outside || self.spans[parent].kind >= Kind::Client),
            Kind::Unknown | Kind::Internal => is_from_outside,
            Kind::Client | Kind::Detached => false,
        }
    }

    /// Each entry. Of a service that has none, the longest span with a lost parent stands in.
    fn entries(&self) -> Vec<usize> {
        let mut entries: Vec<usize> = (0..self.spans.len())
            .filter(|&index| self.is_entry(index))
            .collect();
        let mut entered: BTreeSet<Name> = entries
            .iter()
            .map(|&index| self.spans[index].service)
            .collect();
        let is_orphan =
            |&index: &usize| self.parents[index].is_none() && self.spans[index].kind < Kind::Client;
        let mut orphans: Vec<usize> = (0..self.spans.len()).filter(is_orphan).collect();
        orphans.sort_by_key(|&index| std::cmp::Reverse(self.spans[index].duration));
        entries.extend(
            orphans
                .into_iter()
                .filter(|&index| entered.insert(self.spans[index].service)),
        );
        entries
    }

    /// The span that served the client span at `index`.
    fn server_under(&self, index: usize) -> Option<&'a Span> {
        let mut below = self.children[index].clone();
        while let Some(next) = below.pop() {
            if self.is_entry(next) || self.spans[next].service != self.spans[index].service {
                return Some(&self.spans[next]);
            } else if next != index {
                below.extend(&self.children[next]);
            }
        }
        None
    }

    fn request(&self, entry: usize, flaws: &mut Flaws) -> Option<Request> {
        let root = &self.spans[entry];
        if !root.is_timed || root.duration > HOUR_NS {
            flaws.untimed_requests += 1;
            return None;
        }
        let mut calls = Vec::new();
        let mut below = self.children[entry].clone();
        while let Some(index) = below.pop() {
            let span = &self.spans[index];
            let is_own = span.service == root.service;
            if span.kind == Kind::Detached {
                flaws.not_awaited += 1;
            } else if !is_own || span.kind == Kind::Client {
                calls.extend(self.call(root, index, flaws));
            } else if index != entry && !self.is_entry(index) {
                below.extend(&self.children[index]);
            }
        }
        calls.sort_by_key(|call| (call.callee, call.start));
        calls.shrink_to_fit();
        Some(Request {
            operation: root.name,
            start: root.start,
            duration: root.duration,
            failed: root.failed,
            calls,
        })
    }

    fn call(&self, root: &Span, index: usize, flaws: &mut Flaws) -> Option<Call> {
        let span = &self.spans[index];
        let is_own = span.service == root.service;
        let server = if is_own {
            self.server_under(index)
        } else {
            Some(span)
        };
        let Some(timed) = Some(span)
            .into_iter()
            .chain(server)
            .find(|span| span.is_timed)
        else {
            flaws.untimed_calls += 1;
            return None;
        };
        let is_same_clock = timed.service == root.service;
        let is_awaited = if is_same_clock {
            timed.end() <= root.end().saturating_add(ROUNDING_NS)
        } else {
            timed.duration <= root.duration + ROUNDING_NS
        };
        if !is_awaited {
            flaws.not_awaited += 1;
            return None;
        }
        flaws.on_other_clocks += usize::from(!is_same_clock);
        let start = timed.start.saturating_sub(root.start).min(root.duration);
        let duration = timed
            .duration
            .min(root.duration - if is_same_clock { start } else { 0 });
        let named = server
            .filter(|server| server.name != UNNAMED)
            .unwrap_or(span);
        Some(Call {
            callee: (
                server.map_or(span.peer, |server| server.service),
                named.name,
            ),
            // Whatever its host's clock says, it was inside its request.
            start: start.min(root.duration - duration),
            duration,
            failed: span.failed,
        })
    }
}

/// A service that could be imported.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// As `--service` takes it.
    pub service: String,
    /// How many it served.
    pub requests: usize,
    /// How many of those made a call.
    pub requests_with_calls: usize,
    /// How many different operations of other services it called.
    pub downstreams: usize,
}

impl Spans {
    /// Each service that served a request, those with the most requests that call others first.
    pub fn candidates(&self) -> Vec<Candidate> {
        let mut found = BTreeMap::<Name, (Candidate, BTreeSet<Callee>)>::new();
        for tree in self.traces().map(Tree::new) {
            for entry in tree.entries() {
                let (candidate, callees) = found.entry(tree.spans[entry].service).or_default();
                let calls = tree
                    .request(entry, &mut Flaws::default())
                    .map_or(Vec::new(), |request| request.calls);
                candidate.requests += 1;
                candidate.requests_with_calls += usize::from(!calls.is_empty());
                callees.extend(calls.iter().map(|call| call.callee));
            }
        }
        let named =
            |(service, (candidate, callees)): (Name, (Candidate, BTreeSet<Callee>))| Candidate {
                service: self.name(service).into(),
                downstreams: callees.len(),
                ..candidate
            };
        let mut all: Vec<Candidate> = found.into_iter().map(named).collect();
        all.sort_by(|a, b| {
            (b.requests_with_calls, b.downstreams, &a.service).cmp(&(
                a.requests_with_calls,
                a.downstreams,
                &b.service,
            ))
        });
        all
    }
}

/// What the traces show of one service.
pub struct Observed {
    pub(super) service: String,
    /// Those that made calls, in order of their starts. Never empty.
    pub(super) requests: Vec<Request>,
    pub(super) without_calls: usize,
    pub(super) flaws: Flaws,
    /// Its spans are gone: only the names are kept.
    pub(super) names: Spans,
}

impl Observed {
    /// The requests of `service`, or why there are none to make a scenario of.
    pub fn of(mut spans: Spans, service: &str) -> Result<Self, String> {
        let wanted = spans.number(service);
        let mut requests = Vec::new();
        let mut flaws = Flaws::default();
        let mut without_calls = 0;
        for trace in spans
            .traces()
            .filter(|trace| trace.iter().any(|span| span.service == wanted))
        {
            let tree = Tree::new(trace);
            let entries = tree
                .entries()
                .into_iter()
                .filter(|&entry| trace[entry].service == wanted);
            for request in entries.filter_map(|entry| tree.request(entry, &mut flaws)) {
                without_calls += usize::from(request.calls.is_empty());
                requests.extend(Some(request).filter(|request| !request.calls.is_empty()));
            }
            let is_lost_call = |(span, parent): &(&Span, &Option<usize>)| {
                span.service == wanted && span.kind == Kind::Client && parent.is_none()
            };
            flaws.orphans += trace.iter().zip(&tree.parents).filter(is_lost_call).count();
        }
        if requests.is_empty() {
            return Err(if without_calls > 0 {
                format!(
                    "none of the {without_calls} request(s) of `{service}` waits for a call that has a duration, so there is nothing to simulate"
                )
            } else if flaws.untimed_requests > 0 {
                format!(
                    "none of the {} request(s) of `{service}` has a start and a duration of at most an hour",
                    flaws.untimed_requests
                )
            } else {
                let all = spans.candidates();
                let names: Vec<&str> = all.iter().map(|candidate| &*candidate.service).collect();
                format!(
                    "no request in the traces is served by `{service}`; {}",
                    suggest(service, &names)
                )
            });
        }
        requests.sort_by_key(|request| request.start);
        spans.all = Vec::new();
        Ok(Self {
            service: service.into(),
            requests,
            without_calls,
            flaws,
            names: spans,
        })
    }

    /// A sentence on each flaw that was met.
    pub(super) fn warnings(&self) -> Vec<String> {
        let flaws = self.flaws;
        let all = [
            (
                self.without_calls,
                "request(s) made no call, and are left out of the scenario and of the observed figures",
            ),
            (
                flaws.untimed_requests,
                "request(s) have no duration, or one of over an hour, and are left out",
            ),
            (
                flaws.untimed_calls,
                "call(s) have no duration, so their time counts as the service's own",
            ),
            (
                flaws.not_awaited,
                "call(s) or message(s) were not waited for, and are left out",
            ),
            (
                flaws.orphans,
                "call(s) have lost their parent span, and belong to no request",
            ),
            (
                flaws.on_other_clocks,
                "call(s) have no timed client span. The network's time counts as the service's own, and their order rests on other hosts' clocks",
            ),
        ];
        let met = all.into_iter().filter(|(count, _)| *count > 0);
        met.map(|(count, what)| format!("{count} {what}")).collect()
    }
}
