//! What the load tools write: each one's layout, unit and mark of success.

use super::column::is_named;
use super::records::{self, Fields, Table, named};
use super::screen::Mark::{self, Code, Error, Success};
use super::screen::whole;

use super::{Row, Samples, Selection, Sheet, Unit, at, cell};
use crate::scenario::toml_file::{Invalid, short};

/// A header or a line by which a format is known must be among this many at the top.
const TOP: usize = 200;

/// Where a format has its latencies.
#[derive(Clone, Copy)]
enum Times {
    /// One for each request, in this column.
    Each(&'static str),
    /// In a column that the user must name, as this says.
    Unknown(&'static str),
    /// The first two columns of its signature: a value, and the share of requests within it.
    Percentiles,
    /// The same, with a bound and the count of requests within it.
    Buckets,
    /// Nowhere. This says what to export in its place.
    Summaries(&'static str),
}

pub struct Format {
    name: &'static str,
    /// The columns by which it is known.
    signature: &'static [&'static str],
    times: Times,
    /// `None` if the format does not say.
    unit: Option<Unit>,
    /// Only the rows with one of these values in this column are requests.
    series: Option<(&'static str, &'static [&'static str])>,
    /// The columns that tell success from failure. The first that a row fills decides.
    success: &'static [(&'static str, Mark)],
    /// The column that says what was asked for.
    endpoint: &'static str,
}

const PLAIN: Format = Format {
    name: "",
    signature: &[],
    times: Times::Percentiles,
    unit: None,
    series: None,
    success: &[],
    endpoint: "",
};
const K6_METRICS: &[&str] = &["http_req_duration", "grpc_req_duration"];
const LOCUST: Times =
    Times::Summaries("write each request's `response_time` from a listener on `events.request`");

#[rustfmt::skip]
const FORMATS: &[Format] = &[
    Format { name: "k6's CSV", signature: &["metric_name", "metric_value", "timestamp"],
        times: Times::Each("metric_value"), unit: Some(Unit::Ms), series: Some(("metric_name", K6_METRICS)),
        success: &[("expected_response", Success), ("status", Code)], endpoint: "name" },
    Format { name: "k6's JSON", signature: &["metric", "type", "data.value"],
        times: Times::Each("data.value"), unit: Some(Unit::Ms), series: Some(("metric", K6_METRICS)),
        success: &[("data.tags.expected_response", Success), ("data.tags.status", Code)], endpoint: "data.tags.name" },
    Format { name: "JMeter's results", signature: &["elapsed", "timeStamp", "label"],
        times: Times::Each("elapsed"), unit: Some(Unit::Ms),
        success: &[("success", Success), ("responseCode", Code)], endpoint: "label", ..PLAIN },
    Format { name: "hey's CSV", signature: &["response-time", "DNS+dialup"],
        times: Times::Each("response-time"), unit: Some(Unit::S), success: &[("status-code", Code)], ..PLAIN },
    Format { name: "oha's CSV", signature: &["request-duration", "request-start"],
        times: Times::Each("request-duration"), unit: Some(Unit::S), success: &[("status", Code)], ..PLAIN },
    Format { name: "vegeta's results", signature: &["latency", "code", "bytes_out", "bytes_in"],
        times: Times::Each("latency"), unit: Some(Unit::Ns), success: &[("error", Error), ("code", Code)],
        endpoint: "url", ..PLAIN },
    Format { name: "ghz's CSV", signature: &["duration (ms)", "status", "error"],
        times: Times::Each("duration (ms)"), unit: Some(Unit::Ms), success: &[("status", Success)], ..PLAIN },
    Format { name: "ghz's JSON", signature: &["details.latency", "details.status"],
        times: Times::Each("details.latency"), unit: Some(Unit::Ns), success: &[("details.status", Success)], ..PLAIN },
    Format { name: "Gatling's log", signature: &["end less start", "status"],
        times: Times::Each("end less start"), unit: Some(Unit::Ms), success: &[("status", Success)],
        endpoint: "name", ..PLAIN },
    Format { name: "an access log", signature: &["remote", "ident", "zone"],
        times: Times::Unknown("count its fields by spaces, and name the one with the time and its unit"),
        success: &[("status", Code)], ..PLAIN },
    Format { name: "HdrHistogram's percentiles", signature: &["Value", "Percentile", "TotalCount"],
        times: Times::Percentiles, ..PLAIN },
    Format { name: "cumulative buckets", signature: &["le", "count"], times: Times::Buckets, ..PLAIN },
    Format { name: "cumulative buckets", signature: &["le", "value"], times: Times::Buckets, ..PLAIN },
    Format { name: "Locust's history", signature: &["User Count", "Total Request Count"], times: LOCUST, ..PLAIN },
    Format { name: "Locust's statistics", signature: &["Request Count", "Median Response Time"], times: LOCUST, ..PLAIN },
];

/// A layout that is not a table with a header: a line by which it is known, and the fields of each line that has any.
type Layout = (fn(&str) -> bool, fn(&str) -> Option<Fields>);

const LAYOUTS: [Layout; 5] = [
    (|line| line.starts_with("REQUEST\t"), gatling),
    (is_vegeta, |line| {
        Some(named(
            &VEGETA,
            line.split(',').map(|cell| cell.trim_matches('"')),
        ))
    }),
    (is_access_log, access_log),
    (|line| line.split_whitespace().take(3).eq(HDR), hdr),
    (|line| bucket(line).is_some(), bucket),
];

const HDR: [&str; 3] = ["Value", "Percentile", "TotalCount"];
const VEGETA: [&str; 11] = [
    "timestamp",
    "code",
    "latency",
    "bytes_out",
    "bytes_in",
    "error",
    "body",
    "attack",
    "seq",
    "method",
    "url",
];

/// Its CSV has no header, and starts with a time in nanoseconds.
fn is_vegeta(line: &str) -> bool {
    let cells: Vec<&str> = line.split(',').collect();
    cells.len() >= 9
        && cells[0].len() == 19
        && cells[..5].iter().all(|cell| cell.parse::<u64>().is_ok())
}

/// The fields before a request's name differ between versions.
fn gatling(line: &str) -> Option<Fields> {
    let cells: Vec<&str> = line.split_once("REQUEST\t")?.1.split('\t').collect();
    let request = cells
        .array_windows()
        .find_map(|&[name, start, end, status]| {
            let took = end.parse::<i64>().ok()?.checked_sub(start.parse().ok()?)?;
            ["OK", "KO"]
                .contains(&status)
                .then(|| (name, took.to_string(), status))
        });
    let (name, took, status) = request.unwrap_or(("", String::new(), "OK"));
    Some(named(
        &["name", "end less start", "status"],
        [name, &took, status],
    ))
}

fn is_access_log(line: &str) -> bool {
    let fields: Vec<&str> = line.split_whitespace().take(6).collect();
    matches!(fields[..], [_, _, _, time, zone, method] if time.starts_with('[') && zone.ends_with(']') && method.starts_with('"'))
}

/// `last` is for a time that follows a user agent, whose words vary in number.
fn access_log(line: &str) -> Option<Fields> {
    const NAMES: [&str; 10] = [
        "remote", "ident", "user", "time", "zone", "method", "path", "protocol", "status", "bytes",
    ];
    let mut fields = named(&NAMES, line.split_whitespace().chain([""; 10]));
    let rest = line.split_whitespace().skip(10).chain([""; 20]);
    fields.extend(
        (11..=30)
            .zip(rest)
            .map(|(number, word)| (format!("field {number}"), word.trim_matches('"').into())),
    );
    fields.extend(named(
        &["last"],
        line.split_whitespace()
            .last()
            .map(|word| word.trim_matches('"')),
    ));
    Some(fields)
}

/// Whatever a tool such as wrk2 prints around the table has other words in it.
fn hdr(line: &str) -> Option<Fields> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_row = (3..=4).contains(&words.len())
        && words[..3].iter().all(|word| super::value::is_number(word));
    is_row.then(|| named(&HDR, words))
}

/// A line of Prometheus's text format, such as `latency_seconds_bucket{path="/",le="0.1"} 7`.
fn bucket(line: &str) -> Option<Fields> {
    let (metric, rest) = line.split_once("_bucket{")?;
    let (labels, count) = rest.rsplit_once("\"}")?;
    let mut fields = named(
        &["metric", "count"],
        [metric, count.split_whitespace().next()?],
    );
    let labels = labels
        .split("\",")
        .filter_map(|label| label.split_once("=\""));
    fields.extend(labels.map(|(name, value)| (name.trim().into(), value.into())));
    Some(fields)
}

/// The rows of `text`, header first, unless it is a plain list or table.
pub fn records(text: &str) -> Result<Option<Vec<Row>>, Invalid> {
    let start = text.trim_start();
    if text.contains('\0') {
        return Err(Invalid::new(
            "it is not text. `vegeta encode --to csv` makes text of vegeta's results; Gatling's log is text up to version 3.11",
        ));
    } else if start.starts_with("<?xml") || start.starts_with("<testResults") {
        return Err(Invalid::new(
            "it is XML; have JMeter save CSV, with -Jjmeter.save.saveservice.output_format=csv",
        ));
    } else if start
        .strip_prefix('[')
        .unwrap_or(start)
        .trim_start()
        .starts_with('{')
    {
        return records::json(text).map(Some);
    }
    let lines = || {
        (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim().is_empty())
    };
    // A dump of metrics may have many others before its buckets.
    let is_metrics = start.starts_with("# HELP") || start.starts_with("# TYPE");
    let top = if is_metrics { usize::MAX } else { TOP };
    let Some((_, fields)) = LAYOUTS
        .iter()
        .find(|(is_its, _)| lines().take(top).any(|(_, line)| is_its(line)))
    else {
        return Ok(None);
    };
    let mut table = Table::default();
    for (number, line) in lines() {
        table.add(number, fields(line).unwrap_or_default());
    }
    Ok(Some(table.finish()))
}

fn first_says_failed(row: &Row, marks: &[(usize, Mark)]) -> bool {
    let filled = marks
        .iter()
        .find(|(column, _)| !cell(row, *column).is_empty());
    filled.is_some_and(|&(column, mark)| mark.is_failure(cell(row, column)))
}

/// The format of `rows`, and which of them is its header.
pub fn recognise(rows: &[Row]) -> Option<(&'static Format, usize)> {
    rows.iter()
        .take(TOP)
        .enumerate()
        .find_map(|(index, (_, cells))| {
            let names = cells;
            let fits = |format: &&Format| {
                format
                    .signature
                    .iter()
                    .all(|name| names.iter().any(|own| is_named(own, name)))
            };
            Some((FORMATS.iter().find(fits)?, index))
        })
}

impl Format {
    pub(super) fn read(&self, mut sheet: Sheet, selection: &Selection) -> Result<Samples, Invalid> {
        let name = self.name;
        sheet.choose(&selection.filters)?;
        let column = |index: usize| {
            sheet
                .names()
                .iter()
                .position(|own| is_named(own, self.signature[index]))
        };
        let pair = || [0, 1].map(|index| column(index).unwrap_or(0));
        let of_header = || Unit::of_header(&sheet.names()[pair()[0]]);
        let mut samples = match (self.times, selection.column.as_deref()) {
            (Times::Summaries(cure), _) => {
                return Err(Invalid::new(format!(
                    "it is {name}, which holds summaries and no samples; {cure}"
                )));
            }
            (Times::Unknown(cure), None) => {
                return Err(Invalid::new(format!(
                    "it is {name}; {cure}, or give the column `last`"
                )));
            }
            (Times::Percentiles, _) => sheet.percentiles(pair(), selection.unit.or(of_header()))?,
            (Times::Buckets, _) => sheet.buckets(pair(), selection.unit.or(of_header()))?,
            (_, Some(column)) | (Times::Each(column), None) => {
                self.requests(sheet, column, selection.unit)?
            }
        };
        samples.notes.insert(0, format!("read as {name}"));
        Ok(samples)
    }

    fn requests(
        &self,
        mut sheet: Sheet,
        column: &str,
        unit: Option<Unit>,
    ) -> Result<Samples, Invalid> {
        let position = sheet.position(Some(column))?;
        let is_usual =
            matches!(self.times, Times::Each(usual) if sheet.find(usual) == Some(position));
        if is_usual
            && unit
                .zip(self.unit)
                .is_some_and(|(given, known)| given != known)
        {
            let line = sheet.rows[0].0;
            return Err(at(
                line,
                format!(
                    "`{}` has another unit in {} than the one given; leave the unit out",
                    short(column),
                    self.name
                ),
            ));
        }
        let mut notes = Vec::from_iter(self.keep_requests(&mut sheet, position)?);
        let marks = self
            .success
            .iter()
            .filter_map(|&(name, mark)| Some((sheet.find(name)?, mark)));
        // gRPC's codes are all small, and its success is zero.
        let is_grpc = |column| {
            sheet
                .rows
                .iter()
                .all(|row| whole(cell(row, column)).is_some_and(|code| code <= 16))
        };
        let marks: Vec<_> = marks
            .map(|(column, mark)| {
                (
                    column,
                    if mark == Code && self.series.is_some() && is_grpc(column) {
                        Error
                    } else {
                        mark
                    },
                )
            })
            .collect();
        if !marks
            .iter()
            .any(|(column, _)| sheet.picked.contains(column))
        {
            notes.extend(sheet.leave_out(|row| first_says_failed(row, &marks))?);
        }
        let mut samples = sheet.latencies(
            position,
            unit.or(self
                .unit
                .filter(|_| is_usual || Unit::of_header(&sheet.label(position)).is_none())),
        )?;
        let endpoint = sheet
            .find(self.endpoint)
            .filter(|column| !self.endpoint.is_empty() && !sheet.chosen.contains(column));
        notes.extend(endpoint.and_then(|column| Some(sheet.unlike(column, &samples.ms)?.1)));
        samples.notes = notes;
        Ok(samples)
    }

    /// Leaves out the rows of other metrics, and says so.
    fn keep_requests(&self, sheet: &mut Sheet, position: usize) -> Result<Option<String>, Invalid> {
        let Some((name, wanted)) = self.series else {
            return Ok(None);
        };
        let column = sheet.find(name).unwrap_or(0);
        let before = sheet.rows.len();
        // A metric is announced by a line with no value.
        let kind = sheet.find("type");
        sheet.rows.retain(|row| {
            !cell(row, position).is_empty() || kind.is_none_or(|kind| cell(row, kind) != "Metric")
        });
        let present = |metric: &&&str| sheet.rows.iter().any(|row| cell(row, column) == **metric);
        match wanted.iter().find(present) {
            _ if sheet.chosen.contains(&column) && !sheet.rows.is_empty() => Ok(None),
            Some(metric) => {
                sheet.rows.retain(|row| cell(row, column) == *metric);
                let others = before - sheet.rows.len();
                Ok((others > 0).then(|| {
                    format!("kept `{metric}`, and left out {others} rows of other metrics")
                }))
            }
            None => Err(Invalid::new(format!(
                "it has no `{}`; pick a metric, with `where` and {name}=NAME",
                wanted[0]
            ))),
        }
    }
}
