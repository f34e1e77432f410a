//! Whether figures keep within their limits.

use super::Figures;
use crate::plan::{Limited, Limits};

impl Limits {
    /// A phrase for each that `figures` break.
    pub fn broken(&self, figures: &Figures) -> Vec<String> {
        let check = |limited: Limited| {
            let limit = self.ceiling(limited)?;
            let (name, value) = match limited {
                Limited::FailureRate => ("the failure rate", figures.failure_rate()),
                Limited::Cvar99 => ("cvar_99", figures.cvar_99),
                Limited::P50 => ("p50", figures.p50),
                Limited::CallsPerRequest => ("calls per request", figures.calls_per_request),
                Limited::ExtraLoad => ("the extra load", figures.extra_load?),
            };
            let is_over = value > limit * (1.0 + 1e-12);
            is_over.then(|| format!("{name} is {value:.4}, over {} = {limit}", limited.key()))
        };
        Limited::ALL.into_iter().filter_map(check).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Rules;

    #[test]
    fn a_flag_can_tighten_the_limit_on_extra_load_and_cannot_loosen_it() {
        let mut rules = Rules::parse(b"levels = ['a', 'b', 'c']\n[limits.a]\nmax_extra_load = 0.05\n[limits.b]\nmax_extra_load = 3").unwrap();
        rules.limit_extra_load(Some(0.1));
        assert_eq!(
            ["a", "b", "c"].map(|level| rules.limits(level).extra_load()),
            [0.05, 0.1, 0.1].map(Some)
        );
    }

    #[test]
    fn a_level_keeps_the_general_limits_that_it_does_not_set() {
        let rules = Rules::parse(b"levels = ['a', 'b']\n[limits]\nmax_p50_ms = 5\nmax_cvar_99_ms = 10\n[limits.b]\nmax_cvar_99_ms = 50").unwrap();
        let figures = Figures {
            p50: 6.0,
            cvar_99: 50.0,
            ..Figures::default()
        };
        assert_eq!(rules.limits("a").broken(&figures).len(), 2);
        assert_eq!(
            rules.limits("b").broken(&figures),
            ["p50 is 6.0000, over max_p50_ms = 5"]
        );
    }
}
