//! An agent that needs no model: a hill climb over the constants of one hedging program.

use std::fs;
use std::path::Path;

use tailbench_ladder::TUNABLE;
use tailbench_model::sha256_hex;
use tailbench_runner::project::{self, PROGRAM};
use tailbench_runner::{Code, Problem};

use super::record::{Fate, Loop};

const NAMES: [&str; 3] = ["DELAY_MS", "ATTEMPTS", "IN_FLIGHT"];
const START: Point = [12, 2, 16];
const MOST: u64 = 256;

type Point = [u64; 3];

/// A move for each constant.
type Step = [fn(u64) -> u64; 3];

fn declaration(name: &str) -> String {
    format!("const {name}: u64 = ")
}

fn source(point: Point) -> String {
    let set = |line: &str| {
        let found = NAMES
            .iter()
            .zip(point)
            .find(|(name, _)| line.starts_with(&declaration(name)));
        found.map_or(format!("{line}\n"), |(name, value)| {
            format!("{}{value};\n", declaration(name))
        })
    };
    TUNABLE.1.lines().map(set).collect()
}

/// `None` unless `text` is this search's own program.
fn point_of(text: &str) -> Option<Point> {
    let value = |name| {
        text.split_once(&declaration(name))?
            .1
            .split_once(';')?
            .0
            .parse()
            .ok()
    };
    Some([value(NAMES[0])?, value(NAMES[1])?, value(NAMES[2])?])
        .filter(|&point| source(point) == text)
}

/// Each constant doubled and halved, then each moved by one. Each gain moves on to the next constant.
fn neighbours(point: Point, gains: usize) -> impl Iterator<Item = Point> {
    let steps: [Step; 4] = [
        [|ms| ms / 2, |n| n * 2, |n| n / 2],
        [|ms| ms * 2, |n| n / 2, |n| n * 2],
        [|ms| ms - 1, |n| n + 1, |n| n - 1],
        [|ms| ms + 1, |n| n - 1, |n| n + 1],
    ];
    let moved = move |step: Step| {
        (0..3).map(move |turn| {
            let which = (gains + turn) % 3;
            let mut next = point;
            next[which] = step[which](point[which].clamp(1, MOST)).clamp(1, MOST);
            next
        })
    };
    steps
        .into_iter()
        .flat_map(moved)
        .filter(move |&next| next != point)
}

/// Replaces the program with the next point that the loop has not tried, and says which that is.
pub fn search(folder: &Path) -> Result<String, Problem> {
    let outside = || {
        Code::InvalidInput.problem(
            "this is an agent for the loop, and it overwrites the program",
            "Run `tailbench loop --agent 'tailbench search'`.",
        )
    };
    let record = std::env::var_os("TAILBENCH_LOOP").ok_or_else(outside)?;
    let rounds = Loop::read(Path::new(&record).parent().ok_or_else(outside)?)?
        .ok_or_else(outside)?
        .rounds;
    let path = project::root(folder).ok_or_else(outside)?.join(PROGRAM);
    let current = fs::read_to_string(&path)
        .ok()
        .and_then(|text| point_of(&text));
    let gains = rounds
        .iter()
        .filter(|round| round.outcome == Fate::Kept)
        .count();
    let mut points = current
        .is_none()
        .then_some(START)
        .into_iter()
        .chain(neighbours(current.unwrap_or(START), gains));
    let is_new = |point: &Point| {
        let hash = Some(sha256_hex(source(*point)));
        rounds.iter().all(|round| round.program_sha256 != hash)
    };
    let Some(point @ [delay, attempts, in_flight]) = points.find(is_new) else {
        return Ok("Every neighbour of the best has been tried".into());
    };
    fs::write(&path, source(point)).map_err(super::record::unwritable)?;
    Ok(format!(
        "Hedge every {delay} ms, up to {attempts} attempts, under {in_flight} in flight"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_reads_back_its_own_programs_and_no_other() {
        assert!(
            neighbours([1, 1, MOST], 2)
                .all(|point| point_of(&source(point)) == Some(point) && !point.contains(&0))
        );
        assert_eq!(
            [
                point_of(tailbench_ladder::BASELINE),
                point_of(&(source(START) + "// edited"))
            ],
            [None; 2]
        );
    }
}
