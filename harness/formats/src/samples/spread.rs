//! Samples that stand for a distribution which is known only at some points.

use std::collections::BTreeMap;

use super::column::{decimal_mark, refuse_marks_among_whole_numbers};
use super::labels::no_query;
use super::layouts::UNCORRECTED;
use super::value::{Unit, Written};
use super::{Row, Sample, Samples, Sheet, cell};
use tailbench_model::limits::MAX_MS;
use tailbench_model::shape::{Invalid, short};

/// So many evenly spaced quantiles are taken.
const QUANTILES: usize = 10_000;

/// More than this share beyond the last bound would hide the tail.
const MOST_UNBOUNDED: f64 = 0.001;

/// A line's number, a latency in milliseconds, and how much of the distribution is within it.
type Point = (usize, f64, f64);

impl Sheet {
    /// Each row's latency and running total, from the two `columns`. Neither may fall.
    fn points(
        &self,
        rows: &[&Row],
        columns: [usize; 2],
        unit: Unit,
    ) -> Result<Vec<Point>, Invalid> {
        let is_unbounded = |text: &str| {
            ["inf", "infinity"].contains(&&*text.trim_start_matches('+').to_lowercase())
        };
        let mut written = Vec::new();
        for row in rows {
            for text in columns.map(|column| cell(row, column)) {
                let number = Written::of(if is_unbounded(text) { "0" } else { text });
                written.push((
                    row.0,
                    number.ok_or_else(|| {
                        Invalid::at(row.0, format!("`{}` is not a number", short(text)))
                    })?,
                ));
            }
        }
        let decimal = decimal_mark(&written, self.delimiter)?;
        if !self.is_raw {
            let totals = Vec::from_iter(written.iter().copied().skip(1).step_by(2));
            refuse_marks_among_whole_numbers(&totals)?;
        }
        let mut points: Vec<Point> = Vec::new();
        for (row, [(line, value), (_, total)]) in rows.iter().zip(written.as_chunks().0) {
            let mut ms =
                value.read(decimal).unwrap_or(f64::NAN) * value.unit.unwrap_or(unit).in_ms();
            let total = total.read(decimal).unwrap_or(f64::NAN);
            if !(0.0..=MAX_MS).contains(&ms) || !(0.0..f64::INFINITY).contains(&total) {
                return Err(Invalid::at(
                    *line,
                    "this is not a latency from 0 to an hour with its share; check the unit",
                ));
            } else if is_unbounded(cell(row, columns[0])) {
                ms = f64::INFINITY;
            }
            match points.last() {
                Some(&(_, before, _)) if ms < before => {
                    return Err(Invalid::at(
                        *line,
                        "the latencies fall here, as if another table began; sort them, or pick one with `where`",
                    ));
                }
                Some(&(_, _, before)) if total < before => {
                    return Err(Invalid::at(
                        *line,
                        "the totals fall here, and they must be cumulative",
                    ));
                }
                _ => points.push((*line, ms, total)),
            }
        }
        Ok(points)
    }

    /// The rows of one table of percentiles, and which that is if there are several.
    fn one_table(&self) -> (Vec<&Row>, Option<String>) {
        let (Some(table), Some(title)) = (self.find("table"), self.find("title")) else {
            return (self.rows.iter().collect(), None);
        };
        let last = &self.rows[self.rows.len() - 1];
        let uncorrected = self
            .rows
            .iter()
            .rfind(|row| cell(row, title) == UNCORRECTED);
        let number = cell(uncorrected.unwrap_or(last), table);
        let rows = Vec::from_iter(self.rows.iter().filter(|row| cell(row, table) == number));
        let which = match uncorrected {
            Some(_) => format!("wrk2's `{UNCORRECTED}`, since the simulation adds the queueing"),
            None => "the last".into(),
        };
        let note = (rows.len() < self.rows.len()).then(|| {
            format!("it has several tables; took table {number}, {which}. Pick another with `where` and table=NUMBER")
        });
        (rows, note)
    }

    pub(super) fn percentiles(
        &self,
        columns: [usize; 2],
        unit: Option<Unit>,
    ) -> Result<Samples, Invalid> {
        let (rows, which) = self.one_table();
        let points = self.points(&rows, columns, unit.unwrap_or(Unit::Ms))?;
        let &(line, ms, last) = points.last().expect("a sheet has rows");
        if !(0.99..=1.0).contains(&last) || ms.is_infinite() {
            return Err(Invalid::at(
                line,
                "the percentiles must run from 0 to at least 0.99; the table is cut short, or is another kind",
            ));
        }
        let why = "the table names no unit, so it is read as milliseconds";
        let doubt = unit.is_none().then(|| Invalid::at(points[0].0, why));
        let joined = format!(
            "its {} percentiles are joined by straight lines",
            points.len()
        );
        let notes = which.into_iter().chain([joined]).collect();
        Ok(Samples::spread(&quantiles(&points, 1.0), doubt, notes))
    }

    /// The unit of the metric in `row`. Envoy's names have none, and its times are all in milliseconds.
    fn unit_of_metric(&self, row: &Row) -> Option<Unit> {
        let metric = cell(row, self.find("metric")?);
        Unit::of_header(metric).or(metric.starts_with("envoy_").then_some(Unit::Ms))
    }

    /// Refuses `rows` that are of several histograms, and names what tells them apart.
    fn refuse_repeats(&self, rows: &[&Row], columns: [usize; 2]) -> Result<(), Invalid> {
        let mut seen = BTreeMap::new();
        let repeat = |&row| Some((seen.insert(cell(row, columns[0]), row)?, row));
        let Some((first, again)) = rows.iter().find_map(repeat) else {
            return Ok(());
        };
        let differs = |column: &usize| {
            !columns.contains(column) && cell(first, *column) != cell(again, *column)
        };
        let why = match (0..self.names().len()).find(differs) {
            Some(column) => {
                let name = self.label(column);
                let [one, two] = [first, again].map(|row| short(no_query(cell(row, column))));
                format!(
                    "there are several histograms, such as `{one}` and `{two}` in `{name}`; pick one, with `where` and {name}=VALUE, or sum them with {name}=*"
                )
            }
            None => "this bound comes twice, so there are several histograms; keep one".into(),
        };
        Err(Invalid::at(again.0, why))
    }

    /// The sum of the histograms that differ only in the columns which the user chose, and how many there were.
    fn summed(
        &self,
        columns: [usize; 2],
        unit: Option<Unit>,
    ) -> Result<(Vec<Point>, usize), Invalid> {
        let mut histograms = BTreeMap::<Vec<&str>, Vec<&Row>>::new();
        for row in &self.rows {
            let key = self.chosen.iter().map(|&column| cell(row, column));
            histograms.entry(key.collect()).or_default().push(row);
        }
        let mut sum: Vec<Point> = Vec::new();
        for rows in histograms.values() {
            self.refuse_repeats(rows, columns)?;
            let unit = unit.or(self.unit_of_metric(rows[0])).unwrap_or(Unit::S);
            let points = self.points(rows, columns, unit)?;
            if sum.is_empty() {
                sum = points;
                continue;
            } else if !sum
                .iter()
                .map(|point| point.1)
                .eq(points.iter().map(|point| point.1))
            {
                let why = "this histogram has other bounds than the rest, so they cannot be summed; pick one with `where`";
                return Err(Invalid::at(points[0].0, why));
            }
            for (total, point) in sum.iter_mut().zip(points) {
                total.2 += point.2;
            }
        }
        Ok((sum, histograms.len()))
    }

    pub(super) fn buckets(
        &self,
        columns: [usize; 2],
        unit: Option<Unit>,
    ) -> Result<Samples, Invalid> {
        let (mut points, count) = self.summed(columns, unit)?;
        let unit = unit.or(self.unit_of_metric(&self.rows[0]));
        let &(line, _, total) = points.last().expect("a sheet has rows");
        points.retain(|(_, ms, _)| ms.is_finite());
        let beyond = total - points.last().map_or(0.0, |point| point.2);
        if total == 0.0 {
            return Err(Invalid::at(line, "every bucket is empty"));
        } else if beyond > MOST_UNBOUNDED * total {
            return Err(Invalid::at(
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
        notes.extend((count > 1).then(|| format!("summed {count} histograms")));
        let why = "the bounds name no unit, so they are read as seconds, as Prometheus has them";
        let doubt = unit.is_none().then(|| Invalid::at(points[0].0, why));
        Ok(Samples::spread(&quantiles(&points, total), doubt, notes))
    }
}

fn quantiles(points: &[Point], total: f64) -> Vec<Sample> {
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
        Sample {
            ms: ((low + part * (high - low)) * 1e6).round() / 1e6,
            ..Sample::default()
        }
    };
    (0..QUANTILES).map(quantile).collect()
}
