//! Families: what their draws have, and that they never change.

use tailbench_formats::scenario::parse;
use tailbench_model::{Scenario, Seed, Slot, sha256_hex};

const KINDS: [&str; 8] = [
    "chain",
    "fanout",
    "replicas",
    "drift",
    "overload",
    "balance",
    "admission",
    "mixed",
];

fn text(kind: &str, duration_s: u32, rate_rps: u32) -> String {
    format!(
        "[family]\nkind = '{kind}'\nseed = 1\nduration_s = {duration_s}\nwarmup_s = 0\nrate_rps = {rate_rps}\n"
    )
}

fn draws(text: &str, count: u64) -> Vec<Scenario> {
    let family = parse(text.as_bytes()).unwrap();
    (0..count)
        .map(|seed| family.drawn(Seed::from_bits(seed)).into_owned())
        .collect()
}

#[test]
fn no_draw_ever_changes() {
    let all = |kind| {
        sha256_hex(String::from_iter(
            draws(&text(kind, 14, 200), 40)
                .into_iter()
                .map(|draw| draw.hash),
        ))[..12]
            .to_owned()
    };
    assert_eq!(KINDS.map(all), PINNED);
}

const PINNED: [&str; 8] = [
    "6c7032de9304",
    "4f904acdcf6e",
    "3592cc06720a",
    "37aa686766d6",
    "0b48a3b8f937",
    "7e3193be9735",
    "b2f6a66e16c6",
    "79072480f409",
];

#[test]
fn every_draw_is_a_plain_scenario_with_a_quota_and_room_for_its_load_even_at_the_limits() {
    for kind in KINDS {
        for draw in [(1, 10), (600, 10), (1, 2000), (600, 2000)]
            .into_iter()
            .flat_map(|(seconds, rate)| draws(&text(kind, seconds, rate), 25))
        {
            let has_quota = |one: &tailbench_model::Downstream| {
                one.quota
                    .is_some_and(|quota| (0.05..=0.3).contains(&quota.extra))
            };
            assert!(
                !draw.is_family()
                    && draw.downstreams.iter().all(has_quota)
                    && draw.utilisation()
                        < match kind {
                            "admission" => 0.95,
                            "balance" => 0.81,
                            _ => 0.76,
                        },
                "{}",
                draw.text
            );
            assert_eq!(parse(draw.text.as_bytes()).unwrap().hash, draw.hash);
        }
    }
}

#[test]
fn shapes_cover_their_ranges() {
    let range = |kind, figure: fn(&Scenario) -> usize| {
        let all = Vec::from_iter(draws(&text(kind, 14, 200), 150).iter().map(figure));
        [all.iter().min(), all.iter().max()].map(|end| *end.unwrap())
    };
    assert_eq!(range("chain", |draw| draw.classes[0].stages.len()), [2, 5]);
    assert!(matches!(
        range("fanout", |draw| draw.downstreams.len()),
        [5, 55..=60]
    ));
    assert_eq!(
        range("fanout", |draw| usize::from(
            usize::from(draw.classes[0].quorum) < draw.downstreams.len()
        )),
        [0, 1]
    );
    assert_eq!(
        range("replicas", |draw| draw.downstreams[0]
            .tie_delay
            .is_some()
            .into()),
        [0, 1]
    );
    assert_eq!(
        range("drift", |draw| (draw.downstreams[0].retry_correlation
            > 0.0)
            .into()),
        [0, 1]
    );
}

#[test]
fn a_mistake_in_a_family_is_named() {
    let good = text("chain", 14, 200);
    for (bad, words) in [
        (good.replace("chain", "chian"), "chain"),
        (good.clone() + "[slo]", "slo"),
        (good.replace("200", "1"), "rate_rps"),
    ] {
        assert!(
            parse(bad.as_bytes()).unwrap_err().message.contains(words),
            "{bad}"
        );
    }
}

#[test]
fn the_least_cost_of_a_chain_lies_between_its_usual_time_and_its_budget() {
    let family = parse(text("chain", 14, 150).as_bytes()).unwrap();
    for seed in (0..20).map(Seed::from_bits) {
        let draw = family.drawn(seed);
        let class = &draw.classes[0];
        let median = |slot: &Slot| {
            draw.downstreams[usize::from(slot.downstream())]
                .distribution
                .sample([0.5, 0.5])
                .ms()
        };
        let slowest = |stage: &std::ops::Range<usize>| {
            class.slots[stage.clone()]
                .iter()
                .map(median)
                .fold(0.0, f64::max)
        };
        let usual: f64 = class.stages.iter().map(slowest).sum();
        let least = family.least_cost(seed).unwrap();
        assert!(
            usual < least && least < draw.budget.ms(),
            "{usual} {least}\n{}",
            draw.text
        );
        assert_eq!(draw.least_cost(seed), None);
    }
}
