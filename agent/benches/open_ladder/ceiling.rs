//! Every shipped program against the cost that no program can beat.

use std::path::Path;

use tailbench_ladder::plan::policies;
use tailbench_model::Seed;

use crate::FAMILIES;
use crate::common::{build, mark, replay, shipped};

const DRAWS: u64 = 4;

pub fn all(_: &Path) {
    let binaries = Vec::from_iter(
        policies::ALL
            .iter()
            .map(|one| (one.name, build(one.source()))),
    );
    for name in FAMILIES.iter().chain(&crate::fleet::FAMILIES) {
        let family = shipped(name);
        let mut nearest = (f64::INFINITY, "");
        for seed in 0..DRAWS {
            let least = family.least_cost(Seed::from_bits(seed)).unwrap();
            for (program, binary) in &binaries {
                let over = replay(binary, "", &family, seed, None).report.cost / least;
                if over < nearest.0 {
                    nearest = (over, program);
                }
            }
        }
        let (over, program) = nearest;
        mark(
            over > 1.0,
            format!(
                "no program beats the bound on {name}: the nearest is {program}, at {over:.2} times"
            ),
        );
    }
}
