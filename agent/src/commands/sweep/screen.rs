//! A tune's ranking shows only the best reference program within the limits, so one that floods needs few replays.

use super::measurements::SweptReplay;

/// A program floods if it adds this many times the load that is allowed, on each of the first few seeds.
const FAR_OVER: f64 = 1.5;
pub const FIRST_SEEDS: u32 = 2;

/// Whether `program` is far over the limit on load in all that has been `seen` of it on some level.
pub fn floods(
    seen: &[SweptReplay],
    program: usize,
    most_load: impl Fn(usize) -> Option<f64>,
) -> bool {
    let own = || seen.iter().filter(|one| one.program == program);
    let is_far_over = |one: &SweptReplay| {
        let load = one.figures.and_then(|figures| figures.extra_load);
        load.zip(most_load(one.setting))
            .is_some_and(|(load, most)| load > FAR_OVER * most)
    };
    own().any(|one| {
        own()
            .filter(|other| other.setting == one.setting)
            .all(is_far_over)
    })
}

#[cfg(test)]
mod tests {
    use tailbench_ladder::judge::Figures;

    use super::*;

    #[test]
    fn only_a_load_that_is_far_over_on_every_seed_of_a_level_floods() {
        let on = |loads: [[f64; 2]; 2], most: Option<f64>| {
            let replay = |at: usize| SweptReplay {
                program: 1,
                setting: at / 2,
                index: at as u32 % 2,
                figures: Some(Figures {
                    extra_load: Some(loads[at / 2][at % 2]),
                    ..Figures::default()
                }),
                failure: None,
            };
            floods(&[0, 1, 2, 3].map(replay), 1, |_| most)
        };
        assert!(on([[0.0, 0.0], [0.2, 0.3]], Some(0.1)));
        assert!(!on([[0.12, 0.12], [0.05, 0.3]], Some(0.1)) && !on([[3.0; 2]; 2], None));
    }
}
