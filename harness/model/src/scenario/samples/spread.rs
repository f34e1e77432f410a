//! Samples that stand for a distribution which is known only at some points.

use super::column::decimal_mark;
use super::value::{Unit, Written};
use super::{Samples, Sheet, at, cell};
use crate::scenario::toml_file::{Invalid, short};
use crate::time::MAX_MS;

/// So many evenly spaced quantiles are taken.
const QUANTILES: usize = 10_000;

/// More than this share beyond the last bound would hide the tail.
const MOST_UNBOUNDED: f64 = 0.001;

/// A line's number, a latency in milliseconds, and how much of the distribution is within it.
type Point = (usize, f64, f64);

impl Sheet {
    /// Each row's latency and running total, from the two `columns`. Neither may fall.
    fn points(&self, columns: [usize; 2], unit: Unit) -> Result<Vec<Point>, Invalid> {
        let is_unbounded = |text: &str| {
            ["inf", "infinity"].contains(&&*text.trim_start_matches('+').to_lowercase())
        };
        let mut written = Vec::new();
        for row in &self.rows {
            for text in columns.map(|column| cell(row, column)) {
                let number = Written::of(if is_unbounded(text) { "0" } else { text });
                written.push((
                    row.0,
                    number
                        .ok_or_else(|| at(row.0, format!("`{}` is not a number", short(text))))?,
                ));
            }
        }
        let decimal = decimal_mark(&written, self.delimiter)?;
        let mut points: Vec<Point> = Vec::new();
        for (row, [(line, value), (_, total)]) in self.rows.iter().zip(written.as_chunks().0) {
            let mut ms =
                value.read(decimal).unwrap_or(f64::NAN) * value.unit.unwrap_or(unit).in_ms();
            let total = total.read(decimal).unwrap_or(f64::NAN);
            if !(0.0..=MAX_MS).contains(&ms) || !(0.0..f64::INFINITY).contains(&total) {
                return Err(at(
                    *line,
                    "this is not a latency from 0 to an hour with its share; check the unit",
                ));
            } else if is_unbounded(cell(row, columns[0])) {
                ms = f64::INFINITY;
            }
            match points.last() {
                Some(&(_, before, _)) if ms < before => {
                    return Err(at(
                        *line,
                        "the latencies fall here, as if another table began; sort them, or pick one with `where`",
                    ));
                }
                Some(&(_, _, before)) if total < before => {
                    return Err(at(
                        *line,
                        "the totals fall here, and they must be cumulative",
                    ));
                }
                _ => points.push((*line, ms, total)),
            }
        }
        Ok(points)
    }

    pub(super) fn percentiles(
        &self,
        columns: [usize; 2],
        unit: Option<Unit>,
    ) -> Result<Samples, Invalid> {
        let points = self.points(columns, unit.unwrap_or(Unit::Ms))?;
        let &(line, ms, last) = points.last().expect("a sheet has rows");
        if !(0.99..=1.0).contains(&last) || ms.is_infinite() {
            return Err(at(
                line,
                "the percentiles must run from 0 to at least 0.99; the table is cut short, or is another kind",
            ));
        }
        Ok(Samples {
            ms: quantiles(&points, 1.0),
            doubt: unit.is_none().then(|| {
                at(
                    points[0].0,
                    "the table names no unit, so it is read as milliseconds",
                )
            }),
            notes: vec![format!(
                "its {} percentiles are joined by straight lines",
                points.len()
            )],
        })
    }

    pub(super) fn buckets(
        &self,
        columns: [usize; 2],
        unit: Option<Unit>,
    ) -> Result<Samples, Invalid> {
        let of_metric = self
            .find("metric")
            .and_then(|column| Unit::of_header(cell(&self.rows[0], column)));
        let unit = unit.or(of_metric);
        let mut points = self.points(columns, unit.unwrap_or(Unit::S))?;
        if let Some([_, (line, ..)]) = points.array_windows().find(|[a, b]| a.1 == b.1) {
            return Err(at(
                *line,
                "this bound comes twice, so there are several histograms; pick one with `where`",
            ));
        }
        let &(line, _, total) = points.last().expect("a sheet has rows");
        points.retain(|(_, ms, _)| ms.is_finite());
        let beyond = total - points.last().map_or(0.0, |point| point.2);
        if total == 0.0 {
            return Err(at(line, "every bucket is empty"));
        } else if beyond > MOST_UNBOUNDED * total {
            return Err(at(
                line,
                format!(
                    "{beyond} of {total} requests are beyond the last bound, so the tail is not known; add higher buckets"
                ),
            ));
        }
        points.insert(0, (points[0].0, 0.0, 0.0));
        let bucket_of = |share: f64| {
            let upper = points
                .partition_point(|point| point.2 < share * total)
                .clamp(1, points.len() - 1);
            format!("from {} to {} ms", points[upper - 1].1, points[upper].1)
        };
        let mut notes = vec![format!(
            "it is coarse: the median is anywhere {}, and p99 {}. Requests are spread evenly within each bucket",
            bucket_of(0.5),
            bucket_of(0.99)
        )];
        notes.extend(
            (beyond > 0.0)
                .then(|| format!("{beyond} requests beyond the last bound are put at that bound")),
        );
        Ok(Samples {
            ms: quantiles(&points, total),
            doubt: unit.is_none().then(|| {
                at(
                    points[0].0,
                    "the bounds name no unit, so they are read as seconds, as Prometheus has them",
                )
            }),
            notes,
        })
    }
}

fn quantiles(points: &[Point], total: f64) -> Vec<f64> {
    let quantile = |step: usize| {
        let wanted = total * (step as f64 + 0.5) / QUANTILES as f64;
        let upper = points.partition_point(|point| point.2 < wanted);
        let (_, low, below) = points[upper.saturating_sub(1)];
        let (_, high, above) = points[upper.min(points.len() - 1)];
        let part = if above > below {
            (wanted - below) / (above - below)
        } else {
            0.0
        };
        ((low + part * (high - low)) * 1e6).round() / 1e6
    };
    (0..QUANTILES).map(quantile).collect()
}
