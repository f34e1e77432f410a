//! A storm: for a good while most requests of a class fail, and retries multiply the load.

use std::ops::Range;

use super::{Cases, Evidence, Fault, Suspicion};
use crate::worlds::Course;

/// It lasts at least this many steps of a course, this many requests fail, and a downstream gets this many times the calls that are required of it.
const LEAST_STEPS: usize = 3;
const LEAST_FAILURES: u64 = 20;
const LEAST_LOAD: f64 = 1.5;

/// The longest run of steps in which over half of the requests of `class` failed.
fn longest_failure(course: &Course, class: usize) -> Range<usize> {
    let (mut longest, mut start) = (0..0, 0);
    for step in 0..course.steps() {
        let served = course.stretch(step..step + 1).classes[class];
        if served.ok_share() >= 0.5 && (served.requests > 0.0 || start == step) {
            start = step + 1;
        } else if step + 1 - start > longest.len() {
            longest = start..step + 1;
        }
    }
    longest
}

impl Evidence<'_> {
    pub(super) fn retry_storm(&self) -> Option<Suspicion> {
        let classes = &self.trace.scenario.classes;
        let courses = self.trace.courses.iter();
        let failures = courses.flat_map(|course| {
            (0..classes.len()).map(move |class| (course, class, longest_failure(course, class)))
        });
        let failed = |(course, class, steps): &(&Course, usize, Range<usize>)| {
            let served = course
                .stretch(steps.clone())
                .classes
                .get(*class)
                .copied()
                .unwrap_or_default();
            (served.requests - served.ok) as u64
        };
        let (course, class, steps) = failures
            .max_by_key(failed)
            .filter(|worst| failed(worst) >= LEAST_FAILURES)?;
        let stretch = course.stretch(steps.clone());
        let (served, whose) = match stretch.all() {
            all if all.ok_share() < 0.5 => (all, String::new()),
            _ => (stretch.classes[class], format!("{} ", classes[class].name)),
        };
        let (name, times) = course.most_loaded(&stretch)?;
        if steps.len() < LEAST_STEPS || times < LEAST_LOAD {
            return None;
        }
        let feeders = course.feeders(&stretch);
        let feeders = feeders
            .iter()
            .take(3)
            .map(|layer| format!("{} ({:.1}x)", layer.name, layer.multiplies));
        let feeders = feeders.reduce(|all, next| format!("{all} and {next}"))?;
        let seconds = |step: usize| format!("{:.1} s", step as f64 * course.step_s());
        let until = match steps.end == course.steps() {
            true => "the end".into(),
            false => seconds(steps.end),
        };
        let cases = Cases {
            count: (served.requests - served.ok) as usize,
            of: served.requests as usize,
            example: served.example,
        };
        let start = seconds(steps.start);
        cases.suspect(Fault::RetryStorm, 0.0, |percent| format!("A retry storm, fed by {feeders}: from {start} to {until}, {percent} of {whose}requests failed and {name} got {times:.1} times the calls that they required."))
    }
}
