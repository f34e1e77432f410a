//! Latencies from a file as people have it: a list, a column of a table, or a load tool's results.
//!
//! Nothing is skipped or guessed without a word that could hide the tail or move it a thousandfold.

mod column;
mod delimited;
mod formats;
mod intake;
mod json;
mod labelled;
mod labels;
mod layouts;
mod logged;
mod records;
mod requests;
mod room;
mod screen;
mod spread;
mod starts;
mod value;

use std::io::Read;
use std::str::FromStr;

pub(crate) use self::labelled::{Labelled, read_labelled};
use self::logged::Sample;
pub use self::value::Unit;
use self::value::plain;
use tailbench_model::Distribution;
use tailbench_model::shape::{Invalid, short, suggest};

/// The largest file of samples that is read, once it is unzipped and k6's other metrics are dropped.
pub const MAX_BYTES: usize = 128 << 20;

/// The largest file of samples with k6's other metrics.
pub const MAX_STREAMED: u64 = 4 << 30;

/// What a file held.
#[derive(Clone, Debug, PartialEq)]
pub struct Samples {
    /// In milliseconds, in the file's order. Slow failures are among them.
    pub ms: Vec<f64>,
    /// The same times, with their failures, labels and spells.
    pub distribution: Distribution,
    /// An assumption that the user should check.
    pub doubt: Option<Invalid>,
    /// What was recognised, and what was left out.
    pub notes: Vec<String>,
    /// The name of the column that they are from, if it has one.
    pub column: Option<String>,
    /// Whether they were spread over a histogram or between percentiles, and so are not in the file.
    pub are_spread: bool,
}

impl Samples {
    fn of(samples: &[Sample], doubt: Option<Invalid>, mut notes: Vec<String>) -> Self {
        let (distribution, findings) = logged::distribution(samples);
        notes.extend(findings);
        Self {
            ms: samples.iter().map(|sample| sample.ms).collect(),
            distribution,
            doubt,
            notes,
            column: None,
            are_spread: false,
        }
    }

    fn spread(samples: &[Sample], doubt: Option<Invalid>, notes: Vec<String>) -> Self {
        Self {
            are_spread: true,
            ..Self::of(samples, doubt, notes)
        }
    }
}

/// Which part of a file to read. The default takes a known format as it is, and otherwise the only column of numbers.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// By name, or by number from 1.
    pub column: Option<String>,
    /// The unit of values that have none. By default it is the format's or the header's, or else milliseconds.
    pub unit: Option<Unit>,
    /// A row must pass them all.
    pub filters: Vec<Filter>,
}

/// Only the rows with this value in this column. The value `*` takes them all, as one series.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    column: String,
    value: String,
}

impl Filter {
    /// The column is given by name, or by number from 1.
    pub fn new(column: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            column: column.into(),
            value: value.into(),
        }
    }
}

impl FromStr for Filter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (column, value) = text
            .split_once('=')
            .ok_or("write it as COLUMN=VALUE, such as status=200")?;
        Ok(Self::new(column.trim(), value.trim()))
    }
}

/// A line's number and its cells.
type Row = (usize, Vec<String>);

/// A table, whatever form it came in.
struct Sheet {
    header: Option<Row>,
    /// Never empty.
    rows: Vec<Row>,
    delimiter: Option<u8>,
    /// Whether it is in a form that no spreadsheet saves, so that its numbers have no thousands marks.
    is_raw: bool,
    /// The columns whose values the user has chosen, which are then not checked.
    chosen: Vec<usize>,
    /// The chosen columns in which one value was picked, and not all.
    picked: Vec<usize>,
}

fn cell((_, cells): &Row, position: usize) -> &str {
    cells.get(position).map_or("", String::as_str)
}

impl Sheet {
    /// Files that were joined repeat their header, which is no row.
    fn new(
        header: Option<Row>,
        mut rows: Vec<Row>,
        delimiter: Option<u8>,
    ) -> Result<Self, Invalid> {
        rows.retain(|(_, cells)| header.as_ref().is_none_or(|(_, names)| names != cells));
        if rows.is_empty() {
            return Err(Invalid::new("there are no numbers in it"));
        }
        Ok(Self {
            header,
            rows,
            delimiter,
            is_raw: false,
            chosen: Vec::new(),
            picked: Vec::new(),
        })
    }

    fn names(&self) -> &[String] {
        self.header.as_ref().map_or(&[], |(_, names)| names)
    }

    /// The column with this name, whatever its case and punctuation.
    fn find(&self, name: &str) -> Option<usize> {
        self.names()
            .iter()
            .position(|own| plain(own) == plain(name))
    }

    /// What `--where` would call the column at `position`.
    fn label(&self, position: usize) -> String {
        let name = self.names().get(position).filter(|name| !name.is_empty());
        name.map_or((position + 1).to_string(), |name| short(name))
    }

    fn position(&self, column: Option<&str>) -> Result<usize, Invalid> {
        column::position(self.header.as_ref(), &self.rows, column)
    }

    /// Keeps the rows that pass `filters`.
    fn choose(&mut self, filters: &[Filter]) -> Result<(), Invalid> {
        for Filter { column, value } in filters {
            // A nested key of JSON goes by its last part too.
            let nested = self
                .names()
                .iter()
                .position(|name| name.ends_with(&format!(".{column}")));
            let position = self
                .position(Some(column))
                .or_else(|invalid| nested.ok_or(invalid))?;
            let passes =
                |row: &Row| value == "*" || cell(row, position).eq_ignore_ascii_case(value);
            if !self.rows.iter().any(passes) {
                let values = self.rows.iter().map(|row| cell(row, position));
                let values = std::collections::BTreeSet::from_iter(values.map(labels::no_query));
                let close = short(&suggest(value, &Vec::from_iter(values)));
                return Err(Invalid::new(format!(
                    "no row has `{}` in `{}`; {close}",
                    short(labels::no_query(value)),
                    short(column)
                )));
            }
            self.rows.retain(passes);
            self.chosen.push(position);
            self.picked.extend((value != "*").then_some(position));
        }
        Ok(())
    }
}

/// Reads the `selection` from a stream.
pub fn read_with(file: impl Read, selection: &Selection) -> Result<Samples, Invalid> {
    let text = intake::Text::of(Box::new(file), &selection.filters)?;
    read_text(&text.text, selection).map_err(|invalid| text.explain(invalid))
}

fn read_text(text: &str, selection: &Selection) -> Result<Samples, Invalid> {
    let column = selection.column.as_deref();
    let records = layouts::records(text)?;
    let is_raw = records.is_some();
    let (mut rows, delimiter) = match records {
        Some(rows) => (rows, None),
        None => delimited::rows(text, column.is_some())?,
    };
    if let Some((format, start)) = formats::recognise(&mut rows) {
        let below = rows.split_off(start + 1);
        let sheet = Sheet::new(rows.pop(), below, delimiter)?;
        return format.read(Sheet { is_raw, ..sheet }, selection);
    }
    delimited::fold_units_row(&mut rows)?;
    let (header, data) = column::split_header(&rows, column)?;
    let header = header.cloned();
    rows.drain(..rows.len() - data.len());
    let mut sheet = Sheet::new(header, rows, delimiter)?;
    sheet.is_raw = is_raw;
    sheet.choose(&selection.filters)?;
    sheet.refuse_summaries(None)?;
    let position = sheet.position(column)?;
    sheet.refuse_summaries(Some(position))?;
    let marks = sheet.marks(position)?;
    let has_failed = |row: &Row| {
        let mut marks = marks.iter();
        marks.any(|&(column, mark)| mark.is_failure(cell(row, column)))
    };
    let columns = requests::Columns {
        latency: position,
        unit: selection.unit.or(sheet.stated_unit()),
        labels: sheet.label_columns(position),
        stamp: sheet.stamp_column(position),
        may_mix_series: true,
    };
    sheet.requests(&columns, has_failed, Vec::new())
}
