//! Constants that `tailbench tune` and `tailbench sweep` can vary with no new build.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::str::FromStr;

use tailbench_wire::{PARAMS_VARIABLE, is_param_word};

/// Each parameter's default and bounds, and its value.
enum Declared {
    Real([f64; 3], f64),
    Whole([i64; 3], i64),
    Choice(&'static str, Vec<&'static str>, &'static str),
}

thread_local! {
    /// A program has one thread.
    static DECLARED: RefCell<BTreeMap<String, Declared>> = const { RefCell::new(BTreeMap::new()) };
}

/// A number that can be tuned within `range`. An eval always gets `default`.
///
/// It is cheap enough to call for each request. To be tuned, all three arguments must be literals.
///
/// # Panics
///
/// If `default` is outside `range`, or `name` is declared differently elsewhere.
#[track_caller]
pub fn param(name: &str, default: f64, range: RangeInclusive<f64>) -> f64 {
    let bounds = [default, *range.start(), *range.end()];
    let value = known(name, |declared| match *declared {
        Declared::Real(same, value) if same == bounds => Some(value),
        _ => None,
    });
    match value {
        Some(value) => value,
        None => {
            let value = within(name, default, &range);
            declare(name, Declared::Real(bounds, value));
            value
        }
    }
}

/// As [`param`], for a whole number.
#[track_caller]
pub fn param_int(name: &str, default: i64, range: RangeInclusive<i64>) -> i64 {
    let bounds = [default, *range.start(), *range.end()];
    let value = known(name, |declared| match *declared {
        Declared::Whole(same, value) if same == bounds => Some(value),
        _ => None,
    });
    match value {
        Some(value) => value,
        None => {
            let value = within(name, default, &range);
            declare(name, Declared::Whole(bounds, value));
            value
        }
    }
}

/// As [`param`], for one of some words.
#[track_caller]
pub fn param_choice(name: &str, default: &'static str, choices: &[&'static str]) -> &'static str {
    let value = known(name, |declared| match declared {
        Declared::Choice(same, all, value) if *same == default && all == choices => Some(*value),
        _ => None,
    });
    if let Some(value) = value {
        return value;
    }
    assert!(
        choices.contains(&default),
        "the parameter `{name}` has the default {default:?}, which is not one of {choices:?}"
    );
    let wanted = given(name).unwrap_or(default.into());
    let Some(&value) = choices.iter().find(|choice| **choice == wanted) else {
        panic!("the parameter `{name}` is set to {wanted:?}, which is not one of {choices:?}");
    };
    declare(name, Declared::Choice(default, choices.into(), value));
    value
}

/// The value of `name`, if it is declared already as `read` expects.
fn known<T>(name: &str, read: impl FnOnce(&Declared) -> Option<T>) -> Option<T> {
    DECLARED.with_borrow(|all| read(all.get(name)?))
}

#[cold]
#[track_caller]
fn declare(name: &str, declared: Declared) {
    assert!(
        is_param_word(name),
        "the parameter `{name}` needs a name of 1 to 100 letters, digits, `_`, `-` and `.`"
    );
    let earlier = DECLARED.with_borrow_mut(|all| all.insert(name.into(), declared));
    assert!(
        earlier.is_none(),
        "the parameter `{name}` is declared twice, differently; declare it in one function, and call that"
    );
}

fn given(name: &str) -> Option<String> {
    let all = std::env::var(PARAMS_VARIABLE).ok()?;
    all.split(',')
        .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
}

#[cold]
#[track_caller]
fn within<T: Debug + FromStr + PartialOrd>(name: &str, default: T, range: &RangeInclusive<T>) -> T {
    assert!(
        range.contains(&default),
        "the parameter `{name}` has the default {default:?}, which is outside {range:?}"
    );
    let Some(text) = given(name) else {
        return default;
    };
    match text.parse() {
        Ok(value) if range.contains(&value) => value,
        _ => panic!("the parameter `{name}` is set to {text}, which is outside {range:?}"),
    }
}
