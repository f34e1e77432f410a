//! Constants that `tailbench tune` and `tailbench sweep` can vary with no new build.

use std::cell::RefCell;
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
    /// A program has one thread. These are in the order of their names' [`key`]s.
    static DECLARED: RefCell<Vec<(u64, String, Declared)>> = const { RefCell::new(Vec::new()) };
}

/// A number that can be tuned within `range`. An eval always gets `default`.
///
/// It is cheap enough to call for each request. To be tuned, all three arguments must be literals.
///
/// # Panics
///
/// If `default` is outside `range`, or `name` is declared differently elsewhere.
#[inline]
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
#[inline]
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

/// FNV-1a. Of a literal, the compiler works it out.
#[inline(always)]
fn key(name: &str) -> u64 {
    let add = |key: u64, byte| (key ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    name.bytes().fold(0xcbf2_9ce4_8422_2325, add)
}

/// The value of `name`, if it is declared already as `read` expects.
#[inline(always)]
fn known<T>(name: &str, read: impl FnOnce(&Declared) -> Option<T>) -> Option<T> {
    let key = key(name);
    DECLARED.with_borrow(|all| {
        let alike = &all[all.partition_point(|one| one.0 < key)..];
        read(&alike.iter().find(|one| one.1 == name)?.2)
    })
}

#[cold]
#[track_caller]
fn declare(name: &str, declared: Declared) {
    assert!(
        is_param_word(name),
        "the parameter `{name}` needs a name of 1 to 100 letters, digits, `_`, `-` and `.`"
    );
    assert!(
        known(name, |_| Some(())).is_none(),
        "the parameter `{name}` is declared twice, differently; declare it in one function, and call that"
    );
    DECLARED.with_borrow_mut(|all| {
        let position = all.partition_point(|one| one.0 < key(name));
        all.insert(position, (key(name), name.into(), declared));
    });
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
