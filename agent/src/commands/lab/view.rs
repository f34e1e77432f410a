//! Several delays side by side, with the advice.

use tailbench_model::Cancellation;
use tailbench_pages::Part;
use tailbench_studies::lab::{Advice, Effect, IfSafe, Row};

use super::Comparison;
use crate::commands::view::Presented;
use crate::store::formats::table;

impl Presented for Comparison {
    fn parts(&self) -> Vec<Part> {
        let header = [
            "hedge",
            "p50 ms",
            "p99 ms",
            "cvar_99 ms",
            "timeouts %",
            "traffic",
            "queue wait ms",
            "cost ms",
            "",
        ];
        let by_cost = "Help and harm go by cost, as in an eval: cvar_99, with the penalty for a request that fails or times out.";
        let mut parts = vec![
            Part::Text(self.system()),
            Part::table("", &header, self.rows.iter().map(|row| self.cells(row)), 1),
            Part::Text(by_cost.into()),
        ];
        if !self.advice.is_empty() {
            parts.extend(self.advised());
        }
        parts
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}

impl Comparison {
    fn system(&self) -> String {
        let loser = match self.cancellation {
            Cancellation::None => "keeps its worker",
            Cancellation::Queued => "is canceled if it is still queued",
            Cancellation::Running => "is canceled",
        };
        let source = if self.as_declared {
            ", as the file says"
        } else {
            ""
        };
        format!(
            "{} requests a second, {:.0}% busy with no hedge. The timeout is {} ms, and the loser, the slower of a call and its hedge, {loser}{source}. The table is for a retry correlation of {}.",
            self.rate_rps,
            self.load * 100.0,
            self.timeout_ms,
            self.retry_correlation
        )
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        let is_over = self
            .max_extra_load
            .is_some_and(|most| row.extra_load > most);
        let over = if is_over { ", over the limit" } else { "" };
        let effect = row
            .hedge_ms
            .map(|_| Effect::of(row.ratio(&self.rows[0])).words());
        let drawback = row
            .drawback(&self.rows[0])
            .map(|(name, factor)| format!(", but {name} is {factor:.1}x"));
        vec![
            delay(row.hedge_ms),
            format!("{:.1}", row.p50),
            format!("{:.1}", row.p99),
            format!("{:.1}", row.cvar_99),
            format!("{:.2}", row.timeout_rate * 100.0),
            format!("{:.2}x{over}", row.traffic),
            format!("{:.2}", row.queue_wait),
            format!("{:.1}", row.cost),
            format!(
                "{}{}",
                effect.unwrap_or_default(),
                drawback.unwrap_or_default()
            ),
        ]
    }

    fn advised(&self) -> Vec<Part> {
        let title = format!(
            "Recommended within {}% more load, by the chance that a slow call is slow again:",
            table::extra_load(self.max_extra_load)
        );
        let header = [
            "retry correlation",
            "hedge at",
            "p99 ms",
            "cvar_99 ms",
            "extra load %",
            "stops helping at",
        ];
        let rows = self.advice.iter().map(advice);
        let mut parts = vec![Part::table(title, &header, rows, 2)];
        if !self.passed_over.is_empty() {
            let passed = self.passed_over.iter();
            let passed = passed.map(|one| format!("\n- {} {}", delay(Some(one.hedge_ms)), one.why));
            parts.push(Part::Text(format!(
                "Passed over, since the system may not be as it was described:{}\nA hedge with a budget may do better: see `tailbench tune --policy`.",
                String::from_iter(passed)
            )));
        }
        parts.extend(IfSafe::words(&self.if_safe).map(Part::Text));
        let assumptions = self.assumptions.iter().map(|one| format!("- {one}"));
        parts.extend(Part::list("The model assumes:", assumptions));
        parts
    }
}

fn delay(hedge_ms: Option<f64>) -> String {
    hedge_ms.map_or("none".into(), |ms| format!("{ms} ms"))
}

fn advice(advice: &Advice) -> Vec<String> {
    let limit = advice
        .stops_helping_rps
        .zip(advice.stops_helping_load)
        .map(|(rps, load)| format!("{rps} a second ({:.0}% busy)", load * 100.0));
    let never = match advice.hedge_ms {
        None => "-",
        Some(_) if advice.has_guessed_capacity => "unknown: the capacity is a guess",
        Some(_) => "not below 99% busy",
    };
    vec![
        advice.retry_correlation.to_string(),
        delay(advice.hedge_ms),
        format!("{:.1}", advice.p99),
        format!("{:.1}", advice.cvar_99),
        format!("{:.1}", advice.extra_load * 100.0),
        limit.unwrap_or(never.into()),
    ]
}
