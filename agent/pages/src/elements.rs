//! What every page is made of.

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

pub fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) " · tailbench" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (body) } }
        }
    };
    page.into_string()
}

/// To about three significant digits, with no exponent.
pub fn number(value: f64) -> String {
    let decimals = if value == 0.0 {
        0.0
    } else {
        (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0)
    };
    let text = format!("{value:.*}", decimals as usize);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        text
    }
}

/// Milliseconds, in the unit that a person would say them in.
pub fn time(ms: f64) -> String {
    match ms {
        ..9_999.5 => format!("{} ms", number(ms)),
        ..120_000.0 => format!("{} s", number(ms / 1e3)),
        ..7_200_000.0 => format!("{} min", number(ms / 6e4)),
        _ => format!("{} h", number(ms / 3.6e6)),
    }
}

/// As [`number`], with thousands and millions cut short.
pub fn short_number(value: f64) -> String {
    match value {
        1e6.. => format!("{}M", number(value / 1e6)),
        1e3.. => format!("{}k", number(value / 1e3)),
        _ => number(value),
    }
}

pub fn percent(share: f64) -> String {
    number(share * 100.0) + "%"
}

pub fn facts(facts: &[String]) -> Markup {
    html! { p.facts { @for fact in facts { span { (fact) } " " } } }
}

pub fn warnings(warnings: &[String]) -> Markup {
    html! { @for warning in warnings { p.warning { (warning) } } }
}

/// A headline figure.
pub fn tile(name: &str, value: &str, beside: &str) -> Markup {
    html! { .tile { span { (name) } b { (value) } small { (beside) } } }
}

/// The first `words` columns are words, and the rest figures. Where they would not all fit, each row becomes a card.
pub fn table<Cell: Render>(
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<Cell>>,
    words: usize,
) -> Markup {
    html! {
        .table.several[header.len() > 3].many[header.len() > 7] {
            table {
                thead { tr { @for (column, name) in header.iter().enumerate() { th.figure[column >= words] { (name) } } } }
                tbody { @for row in rows { tr { @for (column, (name, cell)) in header.iter().zip(&row).enumerate() {
                    td.figure[column >= words] data-label=(name) { (cell) }
                } } } }
            }
        }
    }
}

/// `name` as one part of an address.
pub fn escaped(name: &str) -> String {
    let byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    name.bytes().map(byte).collect()
}

/// `page`, with a link to the index at the relative address `index`.
pub fn linked(page: &str, index: &str) -> String {
    let start = html! { nav { a href=(index) { "All results" } } };
    page.replacen("<main>", &format!("<main>{}", start.into_string()), 1)
}

/// A labelled bar for each share.
pub fn bars<'a>(title: &str, shares: impl IntoIterator<Item = (&'a str, f64)>) -> Markup {
    html! {
        figure {
            figcaption { (title) }
            .bars { @for (name, share) in shares {
                span title=(name) { (name) }
                .track { i style={ "width:" (format!("{:.2}", share * 100.0)) "%" } {} }
                span { (percent(share)) }
            } }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_time_is_in_seconds_minutes_or_hours() {
        assert_eq!(
            [88.84, 9999.0, 12_340.0, 665_313.0, 3.6e7].map(super::time),
            ["88.8 ms", "9999 ms", "12.3 s", "11.1 min", "10 h"]
        );
    }

    #[test]
    fn numbers_keep_three_digits_and_their_whole_part() {
        assert_eq!(
            [0.0, 0.012345, 1.5, 100.0, 728.4, 12345.6, -20.04].map(super::number),
            ["0", "0.0123", "1.5", "100", "728", "12346", "-20"]
        );
    }
}
