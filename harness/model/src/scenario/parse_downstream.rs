//! From `[[downstream]]` tables to [`Downstream`]s.

use std::ops::Range;

use super::file::{DownstreamTable, keys_of};
use super::parse::{MAX_KEYS, MIN_MS, episodes, name, recurrence};
use super::recorded;
use super::samples::{self, Filter, MAX_SAMPLES, Selection, Unit};
use super::toml_file::{Invalid, Table, Value};
use super::{
    Beside, Cancellation, Class, Distribution, Downstream, Episodes, Mishap, Quota, Shards,
};
use crate::time::{MAX_MS, Nanos};

pub const MAX_DOWNSTREAMS: usize = 1024;
const MAX_REPLICAS: u64 = 64;

/// Stands for `kind = "recorded"` until the classes are read.
const TO_BE_RECORDED: Distribution = Distribution::Empirical {
    samples_ms: Vec::new(),
};

#[derive(Default)]
pub struct Declared {
    pub downstreams: Vec<Downstream>,
    /// What `requires` may name, and the downstreams that each name stands for.
    pub names: Vec<(String, Range<u16>)>,
    pub warnings: Vec<Invalid>,
    /// Those whose distribution is to come from the classes' recorded rows, each with the error if there are none.
    recorded: Vec<(Range<u16>, Invalid)>,
}

impl Declared {
    pub fn read(list: Value<'_>, has_keys: bool, beside: Beside<'_>) -> Result<Self, Invalid> {
        let mut declared = Self::default();
        for table in list.list(MAX_DOWNSTREAMS)? {
            let table = table.table()?.only(&keys_of::<DownstreamTable>())?;
            let downstream = declared.downstream(table, has_keys, beside)?;
            declared.add(table, downstream)?;
        }
        Ok(declared)
    }

    /// Gives each downstream of the kind `recorded` the times that `classes` have for it.
    pub fn fill_from_recordings(&mut self, classes: &[Class]) -> Result<(), Invalid> {
        for (range, unrecorded) in std::mem::take(&mut self.recorded) {
            let samples_ms = recorded::times_at(&range, classes);
            if samples_ms.is_empty() {
                return Err(unrecorded);
            } else if samples_ms.len() * range.len() > MAX_SAMPLES {
                return Err(Invalid {
                    message: format!("with its instances, that is over {MAX_SAMPLES} samples"),
                    ..unrecorded
                });
            }
            for index in range {
                self.downstreams[usize::from(index)].distribution = Distribution::Empirical {
                    samples_ms: samples_ms.clone(),
                };
            }
        }
        Ok(())
    }

    fn add(&mut self, table: Table<'_>, downstream: Downstream) -> Result<(), Invalid> {
        let id = table.get("id")?;
        let first = self.downstreams.len() as u16;
        let instances = table
            .maybe("instances", |count| count.whole(1..=MAX_DOWNSTREAMS as u64))?
            .map(|count| count as u16);
        let range = first..first + instances.unwrap_or(1);
        let samples = match &downstream.distribution {
            Distribution::Empirical { samples_ms } => samples_ms.len(),
            _ => 0,
        };
        if usize::from(range.end) > MAX_DOWNSTREAMS || samples * range.len() > MAX_SAMPLES {
            return Err(id.invalid(format!("with its instances, that is over {MAX_DOWNSTREAMS} downstreams or {MAX_SAMPLES} samples")));
        }
        if downstream.distribution == TO_BE_RECORDED {
            let why = "`kind = \"recorded\"` needs a class that has recorded rows and calls this downstream";
            self.recorded.push((range.clone(), id.invalid(why)));
        }
        self.names.push((downstream.id.clone(), range.clone()));
        for index in range {
            let mut one = downstream.clone();
            if instances.is_some() {
                one.id = format!("{}_{}", downstream.id, index - first);
                if one.id.chars().count() > 64 || self.names.iter().any(|(name, _)| *name == one.id)
                {
                    return Err(id.invalid(format!(
                        "its instance `{}` has a name that is taken or too long",
                        one.id
                    )));
                }
                self.names.push((one.id.clone(), index..index + 1));
            }
            self.downstreams.push(one);
        }
        Ok(())
    }

    fn downstream(
        &mut self,
        table: Table<'_>,
        has_keys: bool,
        beside: Beside<'_>,
    ) -> Result<Downstream, Invalid> {
        let taken: Vec<&str> = self.names.iter().map(|(name, _)| &**name).collect();
        let replicas = table
            .maybe("replicas", |count| count.whole(1..=MAX_REPLICAS))?
            .unwrap_or(1) as u16;
        let timeout = Nanos::from_ms(table.get("timeout_ms")?.number(MIN_MS..=MAX_MS)?);
        let cancellation = match table.maybe("cancellation", |which| {
            which.choice(&["none", "queued", "running"])
        })? {
            Some("queued") => Cancellation::Queued,
            Some("running") => Cancellation::Running,
            _ => Cancellation::None,
        };
        let background_rps = table
            .maybe("background_rps", |rate| rate.number(0.0..=10e6))?
            .unwrap_or(0.0);
        Ok(Downstream {
            id: name(table.get("id")?, &taken)?,
            distribution: distribution(
                table.get("distribution")?.table()?,
                beside,
                &mut self.warnings,
            )?,
            capacity: table.get("capacity")?.whole(1..=1_000_000_000)? as u32,
            timeout,
            replicas,
            shards: table.maybe("shards", |value| shards(value, has_keys))?,
            cancellation,
            tie_delay: table
                .maybe("tie_delay_ms", |delay| delay.number(0.0..=MAX_MS))?
                .map(Nanos::from_ms),
            honours_deadlines: table
                .maybe("honours_deadlines", Value::flag)?
                .unwrap_or(false),
            retry_correlation: table
                .maybe("retry_correlation", |chance| chance.number(0.0..=1.0))?
                .unwrap_or(0.0),
            episodes: episodes(table, |table| {
                mishaps(table, replicas, timeout, background_rps)
            })?,
            quota: table.maybe("quota", quota)?,
            background_rps,
            idempotent: table.maybe("idempotent", Value::flag)?.unwrap_or(true),
            time_factor: table
                .maybe("time_factor", |factor| factor.number(0.001..=1000.0))?
                .unwrap_or(1.0),
        })
    }
}

fn shards(value: Value<'_>, has_keys: bool) -> Result<Shards, Invalid> {
    let table = value.table()?.only(&keys_of::<Shards>())?;
    if !has_keys {
        return Err(value.invalid(
            "`shards` needs requests with keys; add `keys = { count = 1000, skew = 1 }` to [load]",
        ));
    }
    Ok(Shards {
        count: table.get("count")?.whole(1..=MAX_KEYS)? as u32,
        move_ms: table.get("move_ms")?.number(0.0..=MAX_MS)?,
        max_copies: table
            .maybe("max_copies", |most| most.whole(0..=1_000_000))?
            .unwrap_or(0) as u32,
    })
}

fn quota(value: Value<'_>) -> Result<Quota, Invalid> {
    let table = value.table()?.only(&keys_of::<Quota>())?;
    Ok(Quota {
        extra: table.get("extra")?.number(0.0..=100.0)?,
        burst: table.get("burst")?.whole(1..=u16::MAX.into())? as u16,
    })
}

fn mishaps(
    table: Table<'_>,
    replicas: u16,
    timeout: Nanos,
    background_rps: f64,
) -> Result<Episodes, Invalid> {
    // A call's end is found by walking through every episode that it could meet.
    let every_s = recurrence(table, &["kind", "replica", "factor", "error_rate", "share"])?.every_s;
    if every_s.is_some_and(|every_s| every_s * 10_000.0 < timeout.secs()) {
        let every = table.get("every_s")?;
        return Err(every.must_be("at least a ten-thousandth of the timeout"));
    }
    let mut keys = vec!["kind", "replica"];
    let mishap =
        match table
            .get("kind")?
            .choice(&["pause", "slow", "errors", "stragglers", "crowd"])?
        {
            "stragglers" => {
                keys.extend(["share", "factor"]);
                Mishap::Stragglers {
                    share: table.get("share")?.number(0.0..=1.0)?,
                    factor: table.get("factor")?.number(1.0..=1e6)?,
                }
            }
            "crowd" if background_rps == 0.0 => {
                return Err(table.get("kind")?.invalid(
                    "a crowd multiplies the downstream's `background_rps`, so give it one",
                ));
            }
            "crowd" => {
                keys.push("factor");
                let factor = table.get("factor")?.number(1.0..=100.0)?;
                Mishap::Crowd { factor }
            }
            "pause" => Mishap::Pause,
            "slow" => {
                keys.push("factor");
                let factor = table.get("factor")?.number(1.0..=1e6)?;
                Mishap::Slow { factor }
            }
            _ => {
                keys.push("error_rate");
                let error_rate = table.get("error_rate")?.number(0.0..=1.0)?;
                Mishap::Errors { error_rate }
            }
        };
    let replica = table.maybe("replica", |replica| {
        replica.whole(0..=u64::from(replicas) - 1)
    })?;
    Ok(Episodes {
        mishap,
        when: recurrence(table, &keys)?,
        replica: replica.map(|replica| replica as u16),
    })
}

fn empirical(
    table: Table<'_>,
    beside: Beside<'_>,
    warnings: &mut Vec<Invalid>,
) -> Result<Vec<f64>, Invalid> {
    let Some(file) = table.optional("samples_file") else {
        let samples = table.get("samples_ms").map_err(|invalid| Invalid {
            message: invalid.message + " or `samples_file`",
            ..invalid
        })?;
        table.only(&["kind", "samples_ms"])?;
        return samples
            .list(MAX_SAMPLES)?
            .iter()
            .map(|sample| sample.number(0.0..=MAX_MS))
            .collect();
    };
    if table.optional("samples_ms").is_some() {
        return Err(file.invalid("give `samples_file` or `samples_ms`, not both"));
    }
    let unit = table.maybe("unit", |unit| {
        unit.text()?
            .parse::<Unit>()
            .map_err(|why| unit.invalid(why))
    })?;
    let column = table.maybe("column", |column| {
        column
            .whole(1..=10_000)
            .map(|number| number.to_string())
            .or_else(|_| column.text().map(Into::into))
    })?;
    let name = file.text()?;
    let bytes = beside(name).map_err(|why| file.invalid(format!("cannot read {name}: {why}")))?;
    let filter = |value: Value<'_>| Ok(Filter::new(value.key, value.as_word()?));
    let filters = table.maybe("where", |filters| {
        filters.table()?.values().map(filter).collect()
    })?;
    let selection = Selection {
        column,
        unit,
        filters: filters.unwrap_or_default(),
    };
    let read = samples::read_with(&bytes, &selection)
        .map_err(|invalid| file.invalid(invalid.in_file(name)))?;
    warnings.extend(read.doubt.map(|doubt| file.invalid(doubt.in_file(name))));
    warnings.extend(
        read.notes
            .iter()
            .map(|note| file.invalid(format!("{name}: {note}"))),
    );
    Ok(read.ms)
}

fn distribution(
    table: Table<'_>,
    beside: Beside<'_>,
    warnings: &mut Vec<Invalid>,
) -> Result<Distribution, Invalid> {
    const KINDS: [(&str, &[&str]); 8] = [
        ("constant", &["kind", "ms"]),
        ("uniform", &["kind", "min_ms", "max_ms"]),
        ("lognormal", &["kind", "median_ms", "sigma"]),
        (
            "bimodal",
            &["kind", "fast_ms", "slow_ms", "p_slow", "jitter"],
        ),
        ("pareto", &["kind", "scale_ms", "alpha"]),
        ("exponential", &["kind", "mean_ms"]),
        (
            "empirical",
            &[
                "kind",
                "samples_ms",
                "samples_file",
                "column",
                "unit",
                "where",
            ],
        ),
        ("recorded", &["kind"]),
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
        "recorded" => TO_BE_RECORDED,
        "exponential" => Distribution::Exponential {
            mean_ms: table.get("mean_ms")?.above(0.0, MAX_MS)?,
        },
        _ => {
            let mut samples_ms = empirical(table, beside, warnings)?;
            samples_ms.sort_by(f64::total_cmp);
            Distribution::Empirical { samples_ms }
        }
    })
}
