//! Searches against a rig whose figures are known.

use std::ops::Range;

use tailbench_ladder::judge::Figures;
use tailbench_ladder::plan::Limits;

use super::*;
use crate::tune::{Domain, Veto};

/// The load is `1 / delay`, and the cost `delay` plus a penalty for each copy away from 3. Copies above 6 crash.
#[derive(Default)]
struct Known {
    replays: usize,
    /// A shorter delay harms. A brief look misses that within 1 of it.
    harmless_from: f64,
}

impl Rig for Known {
    type Error = ();

    fn measure(&mut self, all: &[&Params], seeds: Range<u32>) -> Result<Vec<Measured>, ()> {
        self.replays += all.len() * seeds.len();
        let one = |params: &&Params| {
            let [delay, copies] = ["delay", "copies"].map(|name| params[name].as_f64().unwrap());
            let figures = Figures {
                cost: delay + 5.0 * (copies - 3.0).abs(),
                extra_load: Some(1.0 / delay),
                ..Figures::default()
            };
            (copies <= 6.0)
                .then(|| vec![vec![figures; seeds.len()]])
                .ok_or("it crashed".to_owned())
        };
        Ok(all.iter().map(one).collect())
    }

    fn veto(&mut self, params: &Params, care: Care) -> Result<Option<Veto>, ()> {
        let delay = params["delay"].as_f64().unwrap();
        let mut instead = params.clone();
        instead["delay"] = (delay + 10.0).into();
        let harms = delay + f64::from(care == Care::Brief) < self.harmless_from;
        Ok(harms.then(|| Veto {
            world: "slower".into(),
            instead: (delay <= 90.0).then_some(instead),
        }))
    }
}

fn goal() -> Goal {
    let plain = Figures {
        cost: 1000.0,
        ..Figures::default()
    };
    Goal {
        limits: vec![Limits::from_keys(&[("max_extra_load".into(), 0.1)].into())],
        baseline: vec![vec![plain; 8]],
        min_effect: 0.02,
        max_mean_rise: 0.25,
    }
}

fn searched(seed: u64, harmless_from: f64) -> (Vec<Point>, usize) {
    let parameters = [
        ("delay", 50.0.into(), Domain::Real(1.0, 100.0)),
        ("copies", 1.into(), Domain::Whole(1, 8)),
    ]
    .map(|(name, default, domain)| Parameter {
        name: name.into(),
        default,
        domain,
    });
    let goal = goal();
    let mut rig = Known {
        replays: 0,
        harmless_from,
    };
    let mut search = Search::new(&parameters, &goal, Seed::from_bits(seed));
    while search.trials() < 100 {
        let tried = search.trials();
        search
            .step(tried as f64 / 100.0, 100 - tried, &mut rig)
            .unwrap();
    }
    search.finish(&mut rig).unwrap();
    (search.points(), rig.replays)
}

#[test]
fn a_setting_that_harms_is_the_best_only_if_all_do() {
    for seed in 0..20 {
        let (points, _) = searched(seed, 65.0);
        let best = best_of(&points).unwrap();
        let delay = best.params["delay"].as_f64().unwrap();
        assert!(
            best.harms_if.is_none() && (65.0..76.0).contains(&delay),
            "{best:?}"
        );
        assert!(front_of(&points).contains(best));
        let (points, _) = searched(seed, 1000.0);
        assert!(best_of(&points).unwrap().harms_if.is_some());
    }
}

#[test]
fn a_setting_that_changes_nothing_gets_no_more_seeds() {
    let fixed = |name: &str, value: i64| Parameter {
        name: name.into(),
        default: value.into(),
        domain: Domain::Whole(value, value),
    };
    let idle = Parameter {
        domain: Domain::Whole(1, 1000),
        ..fixed("idle", 1)
    };
    let parameters = [fixed("delay", 20), fixed("copies", 3), idle];
    let (goal, mut rig) = (goal(), Known::default());
    let mut search = Search::new(&parameters, &goal, Seed::from_bits(1));
    for _ in 0..3 {
        search.step(0.0, 4, &mut rig).unwrap();
    }
    assert_eq!((search.trials(), rig.replays), (9, 8 + 8));
}

#[test]
fn a_value_that_changes_nothing_ends_at_its_default() {
    let parameters = [("delay", 50, 100), ("copies", 3, 3), ("idle", 1, 100_000)].map(
        |(name, default, most)| Parameter {
            name: name.into(),
            default: default.into(),
            domain: Domain::Whole(default.min(3), most),
        },
    );
    let (goal, mut rig) = (goal(), Known::default());
    let mut search = Search::new(&parameters, &goal, Seed::from_bits(1));
    for _ in 0..6 {
        search.step(0.0, 4, &mut rig).unwrap();
    }
    let best = |search: &Search<'_>| best_of(&search.points()).unwrap().params.clone();
    let found = best(&search);
    search.finish(&mut rig).unwrap();
    assert!(
        found["idle"] != 1
            && best(&search)["idle"] == 1
            && best(&search)["delay"] == found["delay"]
    );
}

#[test]
fn each_way_back_restores_one_value_that_a_retreat_moved() {
    let params = |values: [i64; 3]| {
        Params::from_iter(
            ["a", "b", "c"]
                .map(String::from)
                .into_iter()
                .zip(values.map(Into::into)),
        )
    };
    assert_eq!(
        each_restored(&params([5, 1, 7]), &params([1, 1, 1])),
        [params([1, 1, 7]), params([5, 1, 1])]
    );
}

#[test]
fn it_finds_the_edge_of_the_limit_with_few_seeds_for_poor_settings() {
    for seed in 0..20 {
        let (points, replays) = searched(seed, 0.0);
        let best = best_of(&points).unwrap();
        assert!(
            best.extra_load <= 0.1 && best.cost < 10.5 && replays < 400,
            "{best:?} {replays}"
        );
        let front = front_of(&points);
        assert!(
            front.is_sorted_by(|a, b| a.extra_load < b.extra_load && a.cost > b.cost)
                && front.contains(best)
        );
        assert!(
            front[0].extra_load <= 0.02 && front[front.len() - 1].extra_load > 0.2,
            "{front:?}"
        );
    }
}
