//! Latencies from a file as people have it: a list, a column of a table, or a load tool's results.
//!
//! Nothing is skipped or guessed without a word that could hide the tail or move it a thousandfold.

mod column;
mod delimited;
mod formats;
mod records;
mod screen;
mod spread;
mod value;

use std::io::Read;
use std::str::FromStr;

pub use self::value::Unit;
use self::value::{Written, plain};
use super::toml_file::{self, Invalid, short, suggest};
use crate::time::MAX_MS;

/// The most samples that a distribution may have.
pub const MAX_SAMPLES: usize = 1_000_000;

/// The largest file of samples that is read, once it is unzipped.
pub const MAX_BYTES: usize = 128 << 20;

/// What a file held.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Samples {
    /// In milliseconds, in the file's order.
    pub ms: Vec<f64>,
    /// An assumption that the user should check.
    pub doubt: Option<Invalid>,
    /// What was recognised, and what was left out.
    pub notes: Vec<String>,
}

/// Which part of a file to read. The default takes a known format as it is, and otherwise the only column of numbers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// By name, or by number from 1.
    pub column: Option<String>,
    /// Of values that have none. By default it is the format's or the header's, or else milliseconds.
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
    /// The columns whose values the user has chosen, which are then not checked.
    chosen: Vec<usize>,
    /// Those of them in which one value was picked, and not all.
    picked: Vec<usize>,
}

fn at(line: usize, message: impl Into<String>) -> Invalid {
    Invalid {
        line: Some(line),
        message: message.into(),
    }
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
                let values: std::collections::BTreeSet<&str> =
                    self.rows.iter().map(|row| cell(row, position)).collect();
                let close = short(&suggest(value, &Vec::from_iter(values)));
                return Err(Invalid::new(format!(
                    "no row has `{}` in `{}`; {close}",
                    short(value),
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

fn text(bytes: &[u8]) -> Result<String, Invalid> {
    let mut unzipped = Vec::new();
    let bytes = if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut stream = flate2::read::MultiGzDecoder::new(bytes).take(MAX_BYTES as u64 + 1);
        stream
            .read_to_end(&mut unzipped)
            .map_err(|error| Invalid::new(format!("it cannot be unzipped: {error}")))?;
        &unzipped
    } else {
        bytes
    };
    toml_file::decode_within(bytes, MAX_BYTES).or_else(|invalid| match invalid.line {
        // Spreadsheets save Latin-1, in which every byte is a character.
        Some(_) => {
            toml_file::decode_within(encoding_rs::mem::decode_latin1(bytes).as_bytes(), MAX_BYTES)
        }
        None => Err(invalid),
    })
}

/// Reads `column`, by name or by number from 1, or else the only column of numbers. `unit` is for values
/// that have none; by default it is the header's, or milliseconds.
pub fn read(bytes: &[u8], column: Option<&str>, unit: Option<Unit>) -> Result<Samples, Invalid> {
    read_with(
        bytes,
        &Selection {
            column: column.map(Into::into),
            unit,
            filters: Vec::new(),
        },
    )
}

/// As [`read`], with a choice of rows too.
pub fn read_with(bytes: &[u8], selection: &Selection) -> Result<Samples, Invalid> {
    let text = text(bytes)?;
    let column = selection.column.as_deref();
    let (mut rows, delimiter) = match formats::records(&text)? {
        Some(rows) => (rows, None),
        None => delimited::rows(&text, column.is_some())?,
    };
    if let Some((format, start)) = formats::recognise(&rows) {
        let below = rows.split_off(start + 1);
        return format.read(Sheet::new(rows.pop(), below, delimiter)?, selection);
    }
    delimited::fold_units_row(&mut rows)?;
    let (header, data) = column::split_header(&rows, column)?;
    let mut sheet = Sheet::new(header.cloned(), data.into(), delimiter)?;
    sheet.choose(&selection.filters)?;
    sheet.refuse_summaries(None)?;
    let position = sheet.position(column)?;
    sheet.refuse_summaries(Some(position))?;
    let failures = sheet.leave_out_failures(position)?;
    let mut samples = sheet.latencies(position, selection.unit.or(sheet.stated_unit()))?;
    samples.notes.extend(failures);
    samples
        .notes
        .extend(sheet.check_series(position, &samples.ms)?);
    Ok(samples)
}

/// A row of a table of recorded requests.
pub(crate) struct Labelled {
    pub line: usize,
    pub label: String,
    pub ms: Vec<f64>,
}

/// Reads a table with a header, whose rows each have a label and then any number of times in milliseconds.
pub(crate) fn read_labelled(bytes: &[u8]) -> Result<Vec<Labelled>, Invalid> {
    let (mut rows, delimiter) = delimited::rows(&text(bytes)?, true)?;
    let start = rows
        .iter()
        .position(|(_, cells)| cells.len() > 1 && plain(&cells[0]) == "class");
    let below = rows.split_off(
        start.ok_or_else(|| Invalid::new("it needs a header whose first column is `class`"))? + 1,
    );
    let sheet = Sheet::new(rows.pop(), below, delimiter)?;
    let mut written = Vec::new();
    for (line, cells) in &sheet.rows {
        for text in cells[..column::filled(cells)].iter().skip(1) {
            let time =
                Written::of(text).filter(|time| time.unit.is_none_or(|unit| unit == Unit::Ms));
            let time = time.ok_or_else(|| {
                at(
                    *line,
                    format!("`{}` is not a time in milliseconds", short(text)),
                )
            })?;
            written.push((*line, time));
        }
    }
    let decimal = column::decimal_mark(&written, delimiter)?;
    let mut times = written.iter().map(|(line, time)| {
        let ms = time.read(decimal).filter(|ms| (0.0..=MAX_MS).contains(ms));
        ms.ok_or_else(|| {
            at(
                *line,
                format!("`{}` is not a time from 0 to an hour", short(time.number)),
            )
        })
    });
    let row = |(line, cells): &Row| {
        let ms = times
            .by_ref()
            .take(column::filled(cells) - 1)
            .collect::<Result<_, _>>()?;
        Ok(Labelled {
            line: *line,
            label: cells[0].clone(),
            ms,
        })
    };
    sheet.rows.iter().map(row).collect()
}
