//! From a table with a row for each request to its samples.

use super::logged::{quantile, sorted};
use super::screen::Mark;
use super::starts::Stamp;
use super::value::{Unit, Written};
use super::{Row, Sample, Samples, Sheet, cell};
use tailbench_model::shape::Invalid;

/// A failure that took over this many times the median of the successes is part of the tail.
const SLOW_FAILURE: f64 = 2.0;

/// Fewer requests than this could show no spell.
const LEAST_FOR_SPELLS: usize = 20;

/// Where a table has what.
pub struct Columns {
    pub latency: usize,
    /// The unit of latencies that have none.
    pub unit: Option<Unit>,
    pub labels: Vec<usize>,
    pub stamp: Option<Stamp>,
    /// Whether its rows could be of several metrics.
    pub may_mix_series: bool,
}

impl Sheet {
    /// The rows as samples, less the fast failures. What is found is added to the `notes`.
    pub(super) fn requests(
        mut self,
        columns: &Columns,
        has_failed: impl Fn(&Row) -> bool,
        mut notes: Vec<String>,
    ) -> Result<Samples, Invalid> {
        let count = self.rows.len();
        if self.rows.iter().all(&has_failed) {
            let why = format!(
                "all {count} of its requests failed, going by their status, and a failure's time is not a service time; to take them anyway, pick them with `where`"
            );
            return Err(Invalid::at(self.rows[0].0, why));
        }
        let has_time = |row: &Row| {
            Written::of(cell(row, columns.latency))
                .is_some_and(|time| !time.number.starts_with('-'))
        };
        self.rows.retain(|row| has_time(row) || !has_failed(row));
        let untimed = count - self.rows.len();
        // ghz, for one, does not quote the error at the end of a row.
        let width = self.names().len();
        let is_text =
            |name: &String| !matches!(Mark::of_header(name), Some(Mark::Success | Mark::Code));
        if width > columns.latency + 1 && self.names().last().is_some_and(is_text) {
            let failures = self.rows.iter_mut().filter(|row| has_failed(row));
            failures.for_each(|(_, cells)| cells.truncate(width));
        }

        let latencies = self.latencies(columns.latency, columns.unit)?;
        let timed = self.rows.iter().zip(latencies.ms.iter().copied());
        let served = Vec::from_iter(timed.filter(|(row, _)| !has_failed(row)));
        let median = quantile(&sorted(served.iter().map(|&(_, ms)| ms)), 0.5);
        if latencies.are_bare && median > 0.0 && median < 1.0 {
            let why = format!(
                "the unit is ambiguous: the median, {median}, could be in seconds or in milliseconds; give `--unit s` or `--unit ms`, or `unit` in a scenario"
            );
            return Err(Invalid::at(served[0].0.0, why));
        }
        let remark = match columns.may_mix_series {
            true => self.check_series(columns.latency, &columns.labels, &served)?,
            false => None,
        };

        let mut labels = self.labels(&columns.labels)?.into_iter();
        let stamp = columns.stamp.filter(|_| count >= LEAST_FOR_SPELLS);
        let starts = stamp.map_or(Ok(Vec::new()), |stamp| self.starts(stamp, &latencies.ms));
        notes.extend(starts.as_ref().err().cloned());
        let mut starts = starts.into_iter().flatten();
        let sample = |(row, ms): (&Row, f64)| Sample {
            ms,
            failed: has_failed(row),
            label: labels.next(),
            start_ms: starts.next(),
        };
        let mut samples = Vec::from_iter(self.rows.iter().zip(latencies.ms).map(sample));
        let column = self.header.is_some().then(|| self.label(columns.latency));
        drop(self);
        samples.retain(|sample| !sample.failed || sample.ms > SLOW_FAILURE * median);

        let fast = count - untimed - samples.len();
        let slow = samples.iter().filter(|sample| sample.failed).count();
        let told = [
            ("left out", untimed, "failed and have no time"),
            ("left out", fast, "failed fast"),
            (
                "kept",
                slow,
                "failed slowly, as failures that take their time",
            ),
        ];
        for (done, number, which) in told.into_iter().filter(|&(_, number, _)| number > 0) {
            notes.push(format!(
                "{done} {number} of {count} requests, which {which}"
            ));
        }
        notes.extend(remark);
        Ok(Samples {
            column,
            ..Samples::of(&samples, latencies.doubt, notes)
        })
    }
}
