//! Files whose values come with names, or in a known order, as rows under one header.

use serde_json::Value;

use super::{Row, at};
use crate::scenario::toml_file::Invalid;

/// Later names are left out, so that a file with ever new ones cannot make every row long.
const MOST_COLUMNS: usize = 64;

/// One line's values, by name.
pub type Fields = Vec<(String, String)>;

/// Rows, the first of which is the header.
#[derive(Default)]
pub struct Table {
    names: Vec<String>,
    rows: Vec<Row>,
}

impl Table {
    pub fn add(&mut self, line: usize, fields: Fields) {
        let mut cells = vec![String::new(); self.names.len()];
        for (name, value) in fields {
            match self.names.iter().position(|known| *known == name) {
                Some(position) => cells[position] = value,
                None if self.names.len() < MOST_COLUMNS => {
                    self.names.push(name);
                    cells.push(value);
                }
                None => {}
            }
        }
        if cells.iter().any(|cell| !cell.is_empty()) {
            self.rows.push((line, cells));
        }
    }

    pub fn finish(mut self) -> Vec<Row> {
        if let Some(&(line, _)) = self.rows.first() {
            self.rows.insert(0, (line, self.names));
        }
        self.rows
    }
}

/// `values` under `names`, in order.
pub fn named<'a>(names: &[&str], values: impl IntoIterator<Item = &'a str>) -> Fields {
    let field = |(name, value): (&&str, &str)| (name.to_string(), value.trim().into());
    names.iter().zip(values).map(field).collect()
}

/// Objects one to a line, in a list, or in the list `details` of one object. Nested keys are joined by dots.
pub fn json(text: &str) -> Result<Vec<Row>, Invalid> {
    let mut table = Table::default();
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut line = 1;
    let mut counted = 0;
    while let Some(value) = stream.next() {
        let mut value =
            value.map_err(|error| at(error.line(), format!("not valid JSON: {error}")))?;
        line += text[counted..stream.byte_offset()].matches('\n').count();
        counted = stream.byte_offset();
        let mut list = "";
        if let Some(details) = value
            .get_mut("details")
            .filter(|details| details.is_array())
        {
            value = details.take();
            list = "details";
        }
        let objects = match value {
            Value::Array(objects) => objects,
            object => vec![object],
        };
        for object in objects {
            let mut fields = Fields::new();
            flatten(list, object, &mut fields);
            table.add(line, fields);
        }
    }
    let rows = table.finish();
    if let [_, (line, _)] = rows[..] {
        return Err(at(
            line,
            "it is one JSON object, such as a summary; export every request instead",
        ));
    }
    Ok(rows)
}

fn flatten(name: &str, value: Value, fields: &mut Fields) {
    match value {
        Value::Object(entries) => {
            for (key, value) in entries {
                let inner = if name.is_empty() {
                    key
                } else {
                    format!("{name}.{key}")
                };
                flatten(&inner, value, fields);
            }
        }
        Value::Array(_) | Value::Null => {}
        Value::String(text) => fields.push((name.into(), text)),
        other => fields.push((name.into(), other.to_string())),
    }
}
