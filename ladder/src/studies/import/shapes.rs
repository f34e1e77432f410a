//! Sorting requests into classes, finding each one's stages, and turning a request into a row.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_model::{Class, Slot};

use super::requests::{Call, Callee, Request};
use super::spans::Name;

/// A shape with less than this share of the requests is folded into another of its operation, as is any beyond the commonest few.
const RARE: f64 = 0.01;
const MOST_CLASSES: usize = 12;

/// All classes together have at most this many calls, so that they cannot name more downstreams than a scenario has.
const MOST_CALLS: usize = 1024;

/// Calls are in different stages if, in this share of requests, the first have ended before the others start.
const IN_ORDER: f64 = 0.9;

/// Which call to which callee: the first, the second, and so on.
pub(super) type Place = (Callee, usize);

/// A class, as the output of an import shows it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ClassFound {
    /// In the scenario.
    pub name: String,
    /// How many requests it stands for.
    pub requests: usize,
    /// How many of those had a rare shape of their own.
    pub folded: usize,
    /// The downstreams that each stage calls.
    pub stages: Vec<Vec<String>>,
    /// The share of its requests' time that the service spent itself.
    pub own_share: f64,
}

pub(super) struct Shape<'a> {
    pub operation: Name,
    /// Stage after stage.
    pub places: Vec<Place>,
    pub stages: Vec<Range<usize>>,
    pub requests: Vec<&'a Request>,
    pub folded: usize,
}

/// Each call of `request` with its place. Those past what a class may hold are left to count as own time.
fn placed(request: &Request) -> impl Iterator<Item = (Place, &Call)> {
    let by_callee = request.calls.chunk_by(|a, b| a.callee == b.callee);
    let numbered = by_callee.flat_map(|calls| (0..Slot::MOST_REPEATS.into()).zip(calls));
    numbered
        .map(|(number, call)| ((call.callee, number), call))
        .take(Class::MOST_STAGED_CALLS)
}

/// How many calls of `request` no class could hold.
pub(super) fn surplus(request: &Request) -> usize {
    request.calls.len() - placed(request).count()
}

/// The classes of `requests`, commonest first.
pub(super) fn classes<'a>(requests: &[&'a Request]) -> Vec<Shape<'a>> {
    let mut by_shape = BTreeMap::<(Name, Vec<Place>), Vec<&Request>>::new();
    for &request in requests {
        let places = placed(request).map(|(place, _)| place).collect();
        by_shape
            .entry((request.operation, places))
            .or_default()
            .push(request);
    }
    let mut all = Vec::from_iter(by_shape);
    all.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
    let mut shapes: Vec<Shape<'_>> = Vec::new();
    let mut sets: Vec<BTreeSet<Place>> = Vec::new();
    for ((operation, places), members) in all {
        let has_room = shapes.len() < MOST_CLASSES
            && sets.iter().map(BTreeSet::len).sum::<usize>() + places.len() <= MOST_CALLS;
        // A rare operation may be the whole tail.
        let is_wanted = members.len() as f64 >= RARE * requests.len() as f64
            || shapes.iter().all(|shape| shape.operation != operation);
        if has_room && is_wanted {
            shapes.push(Shape::of(operation, &places, members));
            sets.push(places.into_iter().collect());
            continue;
        }
        let distance = |&index: &usize| {
            let shared = places
                .iter()
                .filter(|place| sets[index].contains(place))
                .count();
            (
                shapes[index].operation != operation,
                sets[index].len() + places.len() - 2 * shared,
            )
        };
        let nearest = (0..shapes.len()).min_by_key(distance).unwrap_or(0);
        shapes[nearest].folded += members.len();
        shapes[nearest].requests.extend(members);
    }
    shapes
}

impl<'a> Shape<'a> {
    /// Of `requests` that all have exactly these `places`.
    fn of(operation: Name, places: &[Place], requests: Vec<&'a Request>) -> Self {
        let calls = |request: &'a Request| Vec::from_iter(placed(request).map(|(_, call)| call));
        // Each call goes by its mean rank among the starts, which a few slow requests cannot move.
        let mut ranks = vec![0; places.len()];
        for calls in requests.iter().copied().map(calls) {
            let mut order: Vec<usize> = (0..calls.len()).collect();
            order.sort_by_key(|&index| (calls[index].start, calls[index].end()));
            order
                .into_iter()
                .enumerate()
                .for_each(|(rank, index)| ranks[index] += rank);
        }
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_by_key(|&index| ranks[index]);
        let mut votes = vec![0; order.len()];
        for calls in requests.iter().copied().map(calls) {
            let mut later_start = vec![u64::MAX; order.len() + 1];
            for (cut, &index) in order.iter().enumerate().rev() {
                later_start[cut] = later_start[cut + 1].min(calls[index].start);
            }
            let mut earlier_end = 0;
            for (last, &index) in order.iter().enumerate() {
                earlier_end = earlier_end.max(calls[index].surely_out_until());
                votes[last] += usize::from(earlier_end <= later_start[last + 1]);
            }
        }
        let mut stages: Vec<Range<usize>> = Vec::new();
        for last in
            (0..order.len()).filter(|&last| votes[last] as f64 >= IN_ORDER * requests.len() as f64)
        {
            stages.push(stages.last().map_or(0, |stage| stage.end)..last + 1);
        }
        Self {
            operation,
            places: order.iter().map(|&index| places[index]).collect(),
            stages,
            requests,
            folded: 0,
        }
    }

    /// Two calls of one stage of which the second nearly always waited for the first, if there are any.
    pub fn lost_order(&self) -> Option<[Place; 2]> {
        let own = &self.requests[..(self.requests.len() - self.folded).min(200)];
        let all: Vec<BTreeMap<Place, &Call>> = own
            .iter()
            .map(|request| placed(request).collect())
            .collect();
        let is_in_order = |[first, second]: &[Place; 2]| {
            let waited = all
                .iter()
                .filter(|calls| calls[first].surely_out_until() <= calls[second].start);
            waited.count() as f64 >= IN_ORDER * all.len() as f64
        };
        let pairs = |stage: &Range<usize>| {
            let places = &self.places[stage.clone()];
            (0..places.len()).flat_map(move |first| {
                places[first + 1..]
                    .iter()
                    .map(move |&second| [places[first], second])
            })
        };
        self.stages.iter().flat_map(pairs).find(is_in_order)
    }

    /// `request` in this shape.
    pub fn row(&self, request: &Request) -> Row {
        let by_place: BTreeMap<Place, &Call> = placed(request).collect();
        let mut own = Vec::new();
        let mut stages = Vec::new();
        let mut staggered = 0;
        let mut reached = 0;
        for stage in &self.stages {
            let calls: Vec<Option<&Call>> = self.places[stage.clone()]
                .iter()
                .map(|place| by_place.get(place).copied())
                .collect();
            let made = || calls.iter().flatten();
            let longest = made().map(|call| call.duration).max().unwrap_or(0);
            let end = made().map(|call| call.end()).max().unwrap_or(0);
            staggered += end - longest - made().map(|call| call.start).min().unwrap_or(0);
            // The stage is to end when it did, so calls that start one after another add to the time before it.
            own.push((end - longest).saturating_sub(reached));
            reached = reached.max(end);
            stages.push(Vec::from_iter(
                calls
                    .iter()
                    .map(|call| call.map_or(0, |call| call.duration)),
            ));
        }
        own.push(request.duration - reached);
        // Where stages overlapped, the own times shrink and then the calls, so that the whole is as it was.
        let in_calls: u64 = stages.iter().filter_map(|calls| calls.iter().max()).sum();
        let own_ns = request.duration.saturating_sub(in_calls);
        let own_scale = own_ns as f64 / own.iter().sum::<u64>().max(1) as f64;
        let call_scale = (request.duration as f64 / in_calls.max(1) as f64).min(1.0);
        let mut ms = Vec::new();
        for (stage, &before) in own.iter().enumerate() {
            ms.push(before as f64 * own_scale / 1e6);
            ms.extend(
                stages
                    .get(stage)
                    .into_iter()
                    .flatten()
                    .map(|&call| call as f64 * call_scale / 1e6),
            );
        }
        Row {
            ms,
            own_ns,
            staggered_ns: staggered,
        }
    }
}

pub(super) struct Row {
    /// As `recorded_ms` has it.
    pub ms: Vec<f64>,
    pub own_ns: u64,
    /// The part of that in which some calls of a stage were out and its longest was not.
    pub staggered_ns: u64,
}
