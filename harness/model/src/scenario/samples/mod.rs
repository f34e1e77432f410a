//! Latencies from a file as people save them: a list, or a column of a CSV file.
//!
//! Nothing is skipped or guessed that could hide the tail or move it a thousandfold.

mod value;

pub use self::value::Unit;
use self::value::Written;
use super::toml_file::{self, Invalid, short, suggest};
use crate::time::MAX_MS;

/// The most samples that a distribution may have.
pub const MAX_SAMPLES: usize = 1_000_000;

/// What a file held.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Samples {
    /// In milliseconds, in the file's order.
    pub ms: Vec<f64>,
    /// An assumption that the user should check.
    pub doubt: Option<Invalid>,
}

/// A line's number and its cells.
type Row = (usize, Vec<String>);

fn at(line: usize, message: impl Into<String>) -> Invalid {
    Invalid {
        line: Some(line),
        message: message.into(),
    }
}

/// Reads `column`, by name or by number from 1, or else the only column of numbers. `unit` is for values
/// that have none; by default it is the header's, or milliseconds.
pub fn read(bytes: &[u8], column: Option<&str>, unit: Option<Unit>) -> Result<Samples, Invalid> {
    let text = toml_file::decode(bytes).or_else(|invalid| match invalid.line {
        // Spreadsheets save Latin-1, in which every byte is a character.
        Some(_) => toml_file::decode(encoding_rs::mem::decode_latin1(bytes).as_bytes()),
        None => Err(invalid),
    })?;
    let (mut rows, delimiter) = rows(&text, column.is_some())?;
    fold_units_row(&mut rows)?;
    let (header, data) = split_header(&rows, column)?;
    let position = position(header, data, column)?;
    let cells = cells(header, data, position)?;
    let named = header.and_then(|(line, names)| Some((*line, names.get(position)?)));
    let of_header = named.and_then(|(_, name)| Unit::of_header(name));
    if let (Some((line, name)), Some(given), Some(found)) = (named, unit, of_header)
        && given != found
    {
        let name = short(name);
        let why = format!("the header `{name}` has another unit than the one given");
        return Err(at(line, why));
    }
    let unit = unit.or(of_header);
    let bare = cells
        .iter()
        .find(|(_, written)| written.unit.or(unit).is_none());
    let mut units = cells.iter().filter_map(|(_, written)| written.unit);
    if let Some((line, Written { number, .. })) = bare
        && units.any(|unit| unit != Unit::Ms)
    {
        let why = format!(
            "`{number}` has no unit, while other values are not in milliseconds; give the unit"
        );
        return Err(at(*line, why));
    }
    let decimal = decimal_mark(&cells, delimiter)?;
    let in_ms = |&(line, written): &(usize, Written<'_>)| {
        let ms = written.read(decimal).unwrap_or(f64::NAN)
            * written.unit.or(unit).unwrap_or(Unit::Ms).in_ms();
        if !(0.0..=MAX_MS).contains(&ms) {
            let number = short(written.number);
            let why = format!(
                "`{number}` is not a latency from 0 to an hour; check the column and the unit"
            );
            return Err(at(line, why));
        }
        // To the nanosecond. Adding zero turns -0.0 into 0.0.
        Ok((ms * 1e6).round() / 1e6 + 0.0)
    };
    let doubt = named.zip(bare).map(|((line, name), _)| {
        let name = short(name);
        let why = format!("`{name}` names no unit, so it is read as milliseconds");
        at(line, why)
    });
    Ok(Samples {
        ms: cells.iter().map(in_ms).collect::<Result<_, _>>()?,
        doubt,
    })
}

/// Such as `#N/A`, which stands for a sample that is missing.
fn is_spreadsheet_error(cell: &str) -> bool {
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"].contains(&cell)
}

/// A comment, a spreadsheet's note of the delimiter, or a fence that was pasted with the rest.
fn is_remark(line: &str) -> bool {
    ["#", "sep=", "```"]
        .iter()
        .any(|start| line.starts_with(start))
        && !is_spreadsheet_error(line)
}

/// Moves a row of units, just above the numbers, into the header above it.
fn fold_units_row(rows: &mut Vec<Row>) -> Result<(), Invalid> {
    let unit = |cell: &String| cell.trim_matches(['(', ')', '[', ']']).parse::<Unit>().ok();
    let first_numbers = rows
        .iter()
        .position(|(_, cells)| cells.iter().any(|cell| is_number(cell)));
    let is_units_row = |&index: &usize| {
        index > 0
            && rows[index].1.len() == rows[index - 1].1.len()
            && rows[index].1.iter().any(|cell| unit(cell).is_some())
    };
    let Some(index) = first_numbers
        .and_then(|first| first.checked_sub(1))
        .filter(is_units_row)
    else {
        return Ok(());
    };
    let (line, units) = rows.remove(index);
    for (name, cell) in rows[index - 1].1.iter_mut().zip(&units) {
        match (Unit::of_header(name), unit(cell)) {
            (None, Some(_)) => *name += &format!(" {cell}"),
            (Some(above), Some(below)) if above != below => {
                return Err(at(
                    line,
                    format!("`{cell}` is not the unit of `{}`", short(name)),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_number(cell: &str) -> bool {
    Written::of(cell).is_some()
}

/// The rows that are not blank or comments, and what divides their cells.
fn rows(text: &str, wants_column: bool) -> Result<(Vec<Row>, Option<u8>), Invalid> {
    let is_content = |(_, line): &(usize, &str)| !line.is_empty() && !is_remark(line);
    let lines: Vec<(usize, &str)> = (1..)
        .zip(text.lines().map(str::trim))
        .filter(is_content)
        .collect();
    let is_array = lines.first().is_some_and(|(_, line)| line.starts_with('['))
        && lines.last().is_some_and(|(_, line)| line.ends_with(']'));
    if is_array || matches!(lines[..], [(_, only)] if !is_number(only)) {
        let items = |&(line, text): &(usize, &str)| {
            let mark = [';', ',', '\t']
                .into_iter()
                .find(|&mark| text.contains(mark))
                .unwrap_or(' ');
            let items = text
                .trim_matches(['[', ']'])
                .split(mark)
                .map(str::trim)
                .filter(|item| !item.is_empty());
            items
                .map(|item| (line, vec![item.to_owned()]))
                .collect::<Vec<_>>()
        };
        return Ok((lines.iter().flat_map(items).collect(), None));
    }
    let most_have = |mark: u8| {
        let has_mark = |line: &str| {
            let mut unquoted = line.split('"').step_by(2);
            unquoted.any(|part| part.as_bytes().contains(&mark))
        };
        2 * lines.iter().filter(|(_, line)| has_mark(line)).count() > lines.len()
    };
    // Commas divide cells, unless each line is one number and the line above them is one name.
    let numbers = lines
        .iter()
        .rev()
        .take_while(|(_, line)| is_number(line))
        .count();
    let above = lines
        .len()
        .checked_sub(numbers + 1)
        .map(|index| lines[index].1);
    let is_list = numbers > 0 && above.map_or(!wants_column, |line| !line.contains(','));
    let delimiter = [b';', b'\t', b'|', b',']
        .into_iter()
        .find(|&mark| most_have(mark) && !(mark == b',' && is_list));
    let first_number = |(_, line): &(usize, &str)| line.split_once(',')?.0.parse::<u64>().ok();
    let counts_up = |pair: &[(usize, &str)]| {
        first_number(&pair[0]).is_some_and(|number| first_number(&pair[1]) == number.checked_add(1))
    };
    if is_list && above.is_none() && lines.len() > 2 && lines.windows(2).all(counts_up) {
        let (line, first) = lines[0];
        let why = format!(
            "`{first}` could be one number or two columns; add a header, or name the column by its number"
        );
        return Err(at(line, why));
    }

    let mut reader = csv::ReaderBuilder::new();
    reader
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter.unwrap_or(0x1f));
    let mut rows = Vec::new();
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record.map_err(|error| Invalid::new(error.to_string()))?;
        // A record's position is that of the blank lines before it.
        let (line, start) = record.position().map_or((1, 0), |position| {
            (position.line() as usize, position.byte() as usize)
        });
        let line = line
            + text[start..]
                .bytes()
                .take_while(|&byte| byte == b'\n')
                .count();
        let cells: Vec<String> = record
            .iter()
            .map(|cell| cell.trim().trim_matches('"').into())
            .collect();
        let is_comment = is_remark(&cells[0]) && cells[0] != "#";
        if !is_comment && cells.iter().any(|cell| !cell.is_empty()) {
            rows.push((line, cells));
        }
    }
    Ok((rows, delimiter))
}

/// Whether `header` is the column `wanted`, with or without its unit.
fn is_named(header: &str, wanted: &str) -> bool {
    let plain = |text: &str| {
        text.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    plain(header)
        .strip_prefix(&plain(wanted))
        .is_some_and(|rest| rest.is_empty() || rest.parse::<Unit>().is_ok())
}

/// The header, if there is one, and the rows below it. Any rows above it are titles.
fn split_header<'a>(
    rows: &'a [Row],
    column: Option<&str>,
) -> Result<(Option<&'a Row>, &'a [Row]), Invalid> {
    // A mistyped first value is not a title.
    let is_data = |cell: &String| {
        is_number(cell)
            || (cell.starts_with(|c: char| c.is_ascii_digit())
                && cell.chars().filter(|c| c.is_alphabetic()).count() < 3
                && !cell.contains(['-', ':', '/']))
    };
    let first_data = rows.iter().position(|(_, cells)| cells.iter().any(is_data));
    let name = column.filter(|column| column.parse::<usize>().is_err());
    let naming =
        |(_, cells): &Row| name.is_some_and(|name| cells.iter().any(|cell| is_named(cell, name)));
    let above_numbers = |pair: &[Row]| naming(&pair[0]) && pair[1].1.iter().any(is_data);
    let named_header = rows.windows(2).position(above_numbers);
    let start = named_header.map(|header| header + 1).or(first_data);
    let start = start.ok_or_else(|| Invalid::new("there are no numbers in it"))?;
    let (above, data) = rows.split_at(start);
    Ok((above.last(), data))
}

fn position(header: Option<&Row>, data: &[Row], column: Option<&str>) -> Result<usize, Invalid> {
    let (line, names) = header.map_or((data[0].0, Vec::new()), |(line, names)| {
        (*line, names.iter().map(String::as_str).collect())
    });
    let number = column.and_then(|column| column.parse::<usize>().ok()?.checked_sub(1));
    let matching = |is_meant: &dyn Fn(&str) -> bool| {
        (0..names.len())
            .filter(|&index| is_meant(names[index]))
            .collect::<Vec<_>>()
    };
    let found = match (column, number) {
        (_, Some(index)) => vec![index],
        (Some(wanted), _) => Some(matching(&|name| name == wanted))
            .filter(|exact| !exact.is_empty())
            .unwrap_or_else(|| matching(&|name| is_named(name, wanted))),
        (None, _) if data[0].1.len() == 1 => vec![0],
        (None, _) => (0..data[0].1.len())
            .filter(|&index| is_number(&data[0].1[index]))
            .collect(),
    };
    let label = |&index: &usize| {
        names
            .get(index)
            .map_or((index + 1).to_string(), |name| format!("`{}`", short(name)))
    };
    let why = match (&found[..], column) {
        (&[index], _) => return Ok(index),
        ([], None) => return Err(at(data[0].0, "no cell of this row is a number")),
        ([], Some(wanted)) if names.is_empty() => {
            format!("there is no header to find `{wanted}` in; name the column by its number")
        }
        ([], Some(wanted)) => format!("there is no column `{wanted}`; {}", suggest(wanted, &names)),
        _ => {
            let labels = found.iter().map(label).collect::<Vec<_>>().join(" or ");
            format!("the latency could be column {labels}; name one")
        }
    };
    Err(at(line, why))
}

fn cells<'a>(
    header: Option<&Row>,
    data: &'a [Row],
    position: usize,
) -> Result<Vec<(usize, Written<'a>)>, Invalid> {
    let filled = |cells: &[String]| {
        cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1)
    };
    let width = header.map_or(0, |(_, names)| names.len());
    let width = if width > 1 { width } else { filled(&data[0].1) };
    let cell = |(line, cells): &'a Row| {
        let text = cells.get(position).map_or("", String::as_str);
        let is_total = ["total", "sum", "average", "avg", "mean"]
            .contains(&&*cells[0].trim_end_matches(':').to_lowercase());
        let why = match Written::of(text) {
            _ if filled(cells) > width => format!(
                "this row has {} cells, not {width}; is a decimal comma dividing one?",
                filled(cells)
            ),
            _ if is_total => format!(
                "`{}` looks like a summary, not a sample; remove the row",
                cells[0]
            ),
            Some(written) => return Ok((*line, written)),
            None if text.is_empty() => {
                "there is no latency in this row; give one, or remove the row".into()
            }
            None => format!("`{}` is not a latency such as 12.5 or 12ms", short(text)),
        };
        Err(at(*line, why))
    };
    if data.len() > MAX_SAMPLES {
        return Err(Invalid::new(format!(
            "it has {} samples, over the limit of {MAX_SAMPLES}; take a random part",
            data.len()
        )));
    }
    // Files that were joined repeat their header.
    data.iter()
        .filter(|(_, cells)| header.is_none_or(|(_, names)| names != cells))
        .map(cell)
        .collect()
}

/// One mark for the whole file. `1,234` alone could be either, and `1.234` alone has a decimal point.
fn decimal_mark(cells: &[(usize, Written<'_>)], delimiter: Option<u8>) -> Result<char, Invalid> {
    let ruling_out = |mark| {
        cells
            .iter()
            .find(|(_, written)| written.read(mark).is_none())
    };
    let open = |mark| {
        cells.iter().find(|(_, written)| {
            written.number.contains(mark)
                && written.read('.').is_some()
                && written.read(',').is_some()
        })
    };
    let groups_with = |mark| {
        cells.iter().any(|(_, written)| {
            written.number.contains(mark)
                && written.number.contains(if mark == '.' { ',' } else { '.' })
        })
    };
    let unclear = |&(line, Written { number, .. }): &(usize, Written<'_>)| {
        let why = format!(
            "`{number}` could have a decimal mark or a thousands mark; save the file with no thousands marks"
        );
        at(line, why)
    };
    match (ruling_out('.'), ruling_out(',')) {
        (Some((comma_line, comma)), Some((point_line, point))) => {
            let why = format!(
                "`{}` has a decimal comma and `{}` a decimal point; use one kind",
                comma.number, point.number
            );
            Err(at(*comma_line.max(point_line), why))
        }
        (Some(_), None) => open('.')
            .filter(|_| !groups_with('.'))
            .map_or(Ok(','), |cell| Err(unclear(cell))),
        (None, Some(_)) => Ok('.'),
        (None, None) if delimiter == Some(b';') && open('.').is_none() => Ok(','),
        (None, None) => open(',').map_or(Ok('.'), |cell| Err(unclear(cell))),
    }
}
