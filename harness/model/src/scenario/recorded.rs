//! A class's recorded requests: rows in the scenario, or in a table beside it.

use std::collections::BTreeMap;

use super::samples::{self, Labelled, MAX_SAMPLES};
use super::toml_file::{Invalid, Table, Value, short, suggest};
use super::{Beside, Class};
use crate::time::MAX_MS;

/// Reads each file once, however many classes name it.
pub struct Recordings<'a> {
    beside: Beside<'a>,
    files: BTreeMap<String, Vec<Labelled>>,
    times: usize,
}

impl<'a> Recordings<'a> {
    pub fn new(beside: Beside<'a>) -> Self {
        Self {
            beside,
            files: BTreeMap::new(),
            times: 0,
        }
    }

    /// The rows that `table` gives `class`, if any.
    pub fn of(&mut self, table: Table<'_>, class: &Class) -> Result<Vec<Vec<f64>>, Invalid> {
        let keys = ["own_ms", "recorded_ms", "recorded_file"];
        let given: Vec<Value<'_>> = keys.iter().filter_map(|key| table.optional(key)).collect();
        let (source, rows) = match given[..] {
            [one, other, ..] => {
                return Err(
                    other.invalid(format!("give `{}` or `{}`, not both", one.key, other.key))
                );
            }
            [list] if list.key == "recorded_ms" => (list, inline(list, class)?),
            [file] if file.key == "recorded_file" => (file, self.in_file(file, class)?),
            _ => return Ok(Vec::new()),
        };
        self.times += rows.len() * width(class);
        if self.times > MAX_SAMPLES {
            return Err(source.invalid(format!(
                "that is over {MAX_SAMPLES} recorded times; take a random part of the rows"
            )));
        }
        Ok(rows)
    }

    fn in_file(&mut self, file: Value<'_>, class: &Class) -> Result<Vec<Vec<f64>>, Invalid> {
        let name = file.text()?;
        let within = |invalid: Invalid| file.invalid(invalid.in_file(name));
        if !self.files.contains_key(name) {
            let bytes = (self.beside)(name)
                .map_err(|why| file.invalid(format!("cannot read {name}: {why}")))?;
            self.files
                .insert(name.into(), samples::read_labelled(&bytes).map_err(within)?);
        }
        let all = &self.files[name];
        let mut rows = Vec::new();
        for row in all.iter().filter(|row| row.label == class.name.trim()) {
            if row.ms.len() != width(class) {
                return Err(within(Invalid {
                    line: Some(row.line),
                    message: wrong_width(row.ms.len(), class),
                }));
            }
            rows.push(row.ms.clone());
        }
        if rows.is_empty() {
            let mut labels: Vec<&str> = all.iter().map(|row| &*row.label).collect();
            labels.sort_unstable();
            labels.dedup();
            let why = format!(
                "no row is of the class `{}`; {}",
                short(&class.name),
                suggest(&class.name, &labels)
            );
            return Err(within(Invalid::new(why)));
        }
        Ok(rows)
    }
}

fn width(class: &Class) -> usize {
    class.requires.len() + class.stages.len() + 1
}

fn wrong_width(found: usize, class: &Class) -> String {
    format!(
        "this row has {found} times, and `{}` needs {}: for each stage the own time before it and each of its calls, then the own time at the end",
        short(&class.name),
        width(class)
    )
}

fn inline(list: Value<'_>, class: &Class) -> Result<Vec<Vec<f64>>, Invalid> {
    let row = |row: &Value<'_>| {
        let times = row.list(MAX_SAMPLES)?;
        if times.len() != width(class) {
            return Err(row.invalid(wrong_width(times.len(), class)));
        }
        times.iter().map(|ms| ms.number(0.0..=MAX_MS)).collect()
    };
    list.list(MAX_SAMPLES)?.iter().map(row).collect()
}

/// Every recorded time of a call to one of `downstreams`, sorted. A zero stands for a call that was not made.
pub fn times_at(downstreams: &std::ops::Range<u16>, classes: &[Class]) -> Vec<f64> {
    let mut times = Vec::new();
    for class in classes {
        let calls = class.requires.iter().enumerate();
        for (position, _) in calls.filter(|(_, downstream)| downstreams.contains(downstream)) {
            let column = class.column(position);
            times.extend(class.recorded_ms.iter().map(|row| row[column]));
        }
    }
    if times.iter().any(|&ms| ms > 0.0) {
        times.retain(|&ms| ms > 0.0);
    }
    times.sort_by(f64::total_cmp);
    times
}
