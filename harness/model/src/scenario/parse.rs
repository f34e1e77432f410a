//! From the tables of a file to a [`Scenario`].

use super::{Class, Downstream, MAX_DURATION_S, MIN_DURATION_S, Scenario, Window};
use crate::toml_file::{Invalid, Table, Value, short, suggest};
use crate::{ArrivalProcess, Distribution, Nanos, Seed};

const MAX_CLASSES: usize = 256;
const MAX_DOWNSTREAMS: usize = 1024;
const MAX_NAME: usize = 64;
const MAX_SAMPLES: usize = 1_000_000;
const MAX_MS: f64 = 3_600_000.0;
const MIN_MS: f64 = 0.001;

/// Weights written to six places, such as thirds, sum to 1 within this.
const WEIGHT_TOLERANCE: f64 = 1e-5;

pub fn scenario(file: Table<'_>) -> Result<Scenario, Invalid> {
    let file = file.only(&["scenario", "load", "slo", "request_class", "downstream"])?;
    let head = file
        .get("scenario")?
        .table()?
        .only(&["id", "seed", "duration_s", "warmup_s"])?;
    let load = file
        .get("load")?
        .table()?
        .only(&["arrival", "rate_rps", "burstiness_cv"])?;
    let slo = file
        .get("slo")?
        .table()?
        .only(&["budget_ms", "penalty_ms"])?;

    let rate_rps = load.get("rate_rps")?.above(0.0, 10e6)?;
    let (duration, warmup) = (head.get("duration_s")?, head.get("warmup_s")?);
    let duration_s = duration.number(MIN_DURATION_S..=MAX_DURATION_S)?;
    let warmup_s = warmup.number(0.0..=MAX_DURATION_S)?;
    let blamed = if warmup_s >= duration_s {
        warmup
    } else {
        duration
    };
    let window = Window::new(duration_s, warmup_s, rate_rps).map_err(|why| blamed.invalid(why))?;

    let budget_ms = slo.get("budget_ms")?.number(MIN_MS..=MAX_MS)?;
    let penalty_ms = match slo.optional("penalty_ms") {
        Some(penalty) => penalty
            .above(budget_ms, 10.0 * MAX_MS)
            .map_err(|mut invalid| {
                invalid.message += ": a failure must cost more than `budget_ms`";
                invalid
            })?,
        None => 10.0 * budget_ms,
    };

    let mut warnings = Vec::new();
    let downstreams = downstreams(file.get("downstream")?)?;
    Ok(Scenario {
        id: name(head.get("id")?, &[])?,
        seed: Seed::from_bits(head.get("seed")?.whole(0..=Seed::MAX)?),
        window,
        arrival: arrival(load, &mut warnings)?,
        rate_rps,
        budget: Nanos::from_ms(budget_ms),
        penalty: Nanos::from_ms(penalty_ms),
        classes: classes(file.get("request_class")?, &downstreams)?,
        downstreams,
        text: String::new(),
        hash: String::new(),
        warnings,
    })
}

fn name(value: Value<'_>, taken: &[&str]) -> Result<String, Invalid> {
    let name = value.text()?;
    if name.trim().is_empty() || name.chars().count() > MAX_NAME || name.contains(char::is_control)
    {
        return Err(value.must_be(format_args!("from 1 to {MAX_NAME} printable characters")));
    }
    if taken.contains(&name) {
        return Err(value.invalid(format!(
            "`{name}` is declared twice; give each its own `{}`",
            value.key
        )));
    }
    Ok(name.into())
}

fn arrival(load: Table<'_>, warnings: &mut Vec<Invalid>) -> Result<ArrivalProcess, Invalid> {
    let process = match load
        .get("arrival")?
        .choice(&["constant", "poisson", "bursty"])?
    {
        "constant" => ArrivalProcess::Constant,
        "poisson" => ArrivalProcess::Poisson,
        _ => {
            return Ok(ArrivalProcess::Bursty {
                cv: load.get("burstiness_cv")?.above(1.0, 100.0)?,
            });
        }
    };
    let unused = load.optional("burstiness_cv");
    warnings.extend(
        unused.map(|cv| cv.invalid("`burstiness_cv` is ignored unless `arrival` is \"bursty\"")),
    );
    Ok(process)
}

fn classes(list: Value<'_>, downstreams: &[Downstream]) -> Result<Vec<Class>, Invalid> {
    let declared: Vec<&str> = downstreams
        .iter()
        .map(|downstream| &*downstream.id)
        .collect();
    let mut classes: Vec<Class> = Vec::new();
    for class in list.list(MAX_CLASSES)? {
        let class = class.table()?.only(&["name", "weight", "requires"])?;
        let mut requires = Vec::new();
        for required in class.get("requires")?.list(MAX_DOWNSTREAMS)? {
            let id = required.text()?;
            let Some(index) = declared.iter().position(|&known| known == id) else {
                return Err(required.invalid(format!(
                    "no downstream has the id `{}`; {}",
                    short(id),
                    suggest(id, &declared)
                )));
            };
            if requires.contains(&(index as u16)) {
                return Err(required.invalid(format!("`requires` names `{id}` twice")));
            }
            requires.push(index as u16);
        }
        let taken: Vec<&str> = classes.iter().map(|class| &*class.name).collect();
        let (name, weight) = (
            name(class.get("name")?, &taken)?,
            class.get("weight")?.number(0.0..=1.0)?,
        );
        classes.push(Class {
            name,
            weight,
            requires,
        });
    }
    let sum: f64 = classes.iter().map(|class| class.weight).sum();
    if (sum - 1.0).abs() > WEIGHT_TOLERANCE {
        let sum = (sum * 1e9).round() / 1e9;
        return Err(list.invalid(format!(
            "the weights of the request classes sum to {sum}; they must sum to 1"
        )));
    }
    Ok(classes)
}

fn downstreams(list: Value<'_>) -> Result<Vec<Downstream>, Invalid> {
    let mut downstreams: Vec<Downstream> = Vec::new();
    for downstream in list.list(MAX_DOWNSTREAMS)? {
        let table = downstream
            .table()?
            .only(&["id", "distribution", "capacity", "timeout_ms"])?;
        let taken: Vec<&str> = downstreams
            .iter()
            .map(|downstream| &*downstream.id)
            .collect();
        downstreams.push(Downstream {
            id: name(table.get("id")?, &taken)?,
            distribution: distribution(table.get("distribution")?.table()?)?,
            capacity: table.get("capacity")?.whole(1..=1_000_000_000)? as u32,
            timeout: Nanos::from_ms(table.get("timeout_ms")?.number(MIN_MS..=MAX_MS)?),
        });
    }
    Ok(downstreams)
}

fn distribution(table: Table<'_>) -> Result<Distribution, Invalid> {
    const KINDS: [(&str, &[&str]); 6] = [
        ("constant", &["kind", "ms"]),
        ("uniform", &["kind", "min_ms", "max_ms"]),
        ("lognormal", &["kind", "median_ms", "sigma"]),
        (
            "bimodal",
            &["kind", "fast_ms", "slow_ms", "p_slow", "jitter"],
        ),
        ("pareto", &["kind", "scale_ms", "alpha"]),
        ("empirical", &["kind", "samples_ms"]),
    ];
    if table.optional("kind").is_none() {
        // A misspelt `kind` gets its suggestion.
        table.only(&KINDS.map(|(_, keys)| keys).concat())?;
    }
    let kind = table.get("kind")?.choice(&KINDS.map(|(kind, _)| kind))?;
    for (_, keys) in KINDS.iter().filter(|(name, _)| *name == kind) {
        table.only(keys)?;
    }
    let ms_from = |key, low| table.get(key)?.number(low..=MAX_MS);
    Ok(match kind {
        "constant" => Distribution::Constant {
            ms: ms_from("ms", 0.0)?,
        },
        "uniform" => {
            let min_ms = ms_from("min_ms", 0.0)?;
            Distribution::Uniform {
                min_ms,
                max_ms: ms_from("max_ms", min_ms)?,
            }
        }
        "lognormal" => Distribution::Lognormal {
            median_ms: table.get("median_ms")?.above(0.0, MAX_MS)?,
            sigma: table.get("sigma")?.number(0.0..=10.0)?,
        },
        "bimodal" => {
            let fast_ms = ms_from("fast_ms", 0.0)?;
            Distribution::Bimodal {
                fast_ms,
                slow_ms: ms_from("slow_ms", fast_ms)?,
                p_slow: table.get("p_slow")?.number(0.0..=1.0)?,
                jitter: table
                    .optional("jitter")
                    .map_or(Ok(0.0), |jitter| jitter.number(0.0..=1.0))?,
            }
        }
        "pareto" => Distribution::Pareto {
            scale_ms: table.get("scale_ms")?.above(0.0, MAX_MS)?,
            alpha: table.get("alpha")?.above(1.0, 1000.0)?,
        },
        _ => {
            let samples = table.get("samples_ms")?.list(MAX_SAMPLES)?;
            let mut samples_ms = samples
                .iter()
                .map(|sample| sample.number(0.0..=MAX_MS))
                .collect::<Result<Vec<_>, _>>()?;
            samples_ms.sort_by(f64::total_cmp);
            Distribution::Empirical { samples_ms }
        }
    })
}
