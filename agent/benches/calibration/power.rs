//! The smallest gain that each class finds 9 times in 10: the real rule, run on resampled real replays
//! with a known gain added.

use std::collections::BTreeMap;
use std::path::Path;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde::Deserialize;
use tailbench_ladder::stats::{POWER, mean, standard_deviation};
use tailbench_ladder::{
    Class, Evidence, Figures, Outcome, Pair, Repeat, Rules, Side, Standard, judge,
};
use tailbench_model::Report;

use crate::common::{HEDGE, eval, print_table};

const TRIALS: u32 = 1000;
const CLASSES: [Class; 3] = [Class::Quick, Class::Small, Class::Full];

#[derive(Deserialize)]
struct Line {
    level: String,
    side: Side,
    kind: String,
    report: Report,
}

/// Pairs of replays by level and kind, from every eval stored under `folder`.
type Pairs = BTreeMap<(String, String), Vec<Pair<Figures>>>;

fn read(folder: &Path) -> Pairs {
    let mut sides = BTreeMap::<_, [Vec<Figures>; 2]>::new();
    for eval in std::fs::read_dir(folder).expect("run the quick and default parts first") {
        for line in std::fs::read_to_string(eval.unwrap().path().join("replays.jsonl"))
            .unwrap()
            .lines()
        {
            let Line {
                level,
                side,
                kind,
                report,
            } = serde_json::from_str(line).unwrap();
            sides.entry((level, kind)).or_default()[side as usize].push((&report).into());
        }
    }
    let paired = |[baseline, candidate]: [Vec<Figures>; 2]| {
        baseline
            .into_iter()
            .zip(candidate)
            .map(|(baseline, candidate)| Pair {
                baseline,
                candidate,
            })
            .collect()
    };
    sides
        .into_iter()
        .map(|(key, sides)| (key, paired(sides)))
        .collect()
}

fn difference(pair: &Pair<Figures>) -> f64 {
    pair.candidate.cost - pair.baseline.cost
}

/// As a percentage of the baseline's cost.
fn smallest_gain(seeds: &[Pair<Figures>], walls: &[Repeat], class: Class, rules: &Rules) -> f64 {
    let effort = rules.effort(class);
    let standard = Standard {
        min_effect: rules.min_effect,
        levels: rules.levels.len(),
    };
    let cost = mean(seeds.iter().map(|pair| pair.baseline.cost));
    let offset = mean(seeds.iter().map(difference));
    let lowered = |mut pair: Pair<Figures>, by: f64| {
        pair.candidate.cost -= by;
        pair
    };
    let found = |gain: f64| {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut pick = |n: usize| random.next_u32() as usize % n;
        let trial = |_: &u32| {
            let seeds = (0..effort.seeds)
                .map(|_| lowered(seeds[pick(seeds.len())], offset + gain))
                .collect();
            let repeat = |repeat: Repeat| Repeat {
                wall: lowered(repeat.wall, gain),
                twin: repeat.twin.map(|twin| lowered(twin, gain)),
            };
            let repeats = (0..effort.repeats)
                .map(|_| repeat(walls[pick(walls.len())]))
                .collect();
            judge(
                "",
                &Evidence {
                    seeds,
                    repeats,
                    lack: None,
                },
                standard,
            )
            .verdict
            .verdict
                == Outcome::Improved
        };
        (0..TRIALS).filter(trial).count() as f64 >= POWER * f64::from(TRIALS)
    };
    let mut low = 0.0;
    let mut high = cost;
    for _ in 0..12 {
        let gain = f64::midpoint(low, high);
        *(if found(gain) { &mut high } else { &mut low }) = gain;
    }
    100.0 * high / cost
}

pub fn report() -> bool {
    let rules = Rules::shipped();
    let folder = Path::new(crate::KEPT);
    let unrelated = read(&folder.join("quick"));
    let noise = read(&folder.join("default"));
    let step = tempfile::tempdir().unwrap();
    eval(
        HEDGE,
        &HEDGE.replace("from_millis(6)", "from_millis(4)"),
        Class::Quick,
        |request| (request.seeds, request.out) = (Some(64), Some(step.path().into())),
    );
    let cases = [
        ("A hedge moved from 6 ms to 4 ms", read(step.path())),
        ("The baseline, on unrelated draws", unrelated),
    ];
    for (case, pairs) in cases {
        let row = |level: &String| {
            let key = |kind: &str| (level.clone(), kind.into());
            let seeds = &pairs[&key("virtual")];
            let walls: Vec<_> = noise[&key("wall")]
                .iter()
                .zip(&noise[&key("twin")])
                .map(|(&wall, &twin)| Repeat {
                    wall,
                    twin: Some(twin),
                })
                .collect();
            let sd = standard_deviation(&seeds.iter().map(difference).collect::<Vec<_>>()).unwrap();
            let facts = [
                level.clone(),
                format!(
                    "{:.1} ms",
                    mean(seeds.iter().map(|pair| pair.baseline.cost))
                ),
                format!("{sd:.2} ms"),
            ];
            [
                facts,
                CLASSES.map(|class| format!("{:.1}%", smallest_gain(seeds, &walls, class, &rules))),
            ]
            .concat()
        };
        print_table(
            &[case, "Cost", "Seed noise", "`quick`", "`small`", "`full`"],
            &rules.levels.iter().map(row).collect::<Vec<_>>(),
        );
    }
    true
}
