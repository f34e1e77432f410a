//! The released items of `tailbench_model`.

use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailbench_model::{
    Arrival, ArrivalProcess, Call, CallKind, CallOutcome, Cancellation, Class, Dispatch,
    Distribution, Downstream, Downstreams, Draws, Episodes, Keys, Lateness, Ledger, MAX_REQUESTS,
    Mishap, Nanos, Order, Outcome, Page, RECORD_SCHEMA, REPORT_SCHEMA, Record, Recurrence, Reply,
    Report, Requests, Scenario, ScenarioFile, Scorer, Seed, Sent, Shards, Span, Surge, Tally,
    Timeline, Violation, Window, closed_form, cvar_99, has_headroom, is_default, nearest_rank,
    samples, sha256_hex, standard_deviation, toml_file,
};

use super::checks::any;

fn released<'a>() {
    closed_structs! {
        closed_form::Check { quantile: f64, expected_ms: f64, measured_ms: f64, agrees: bool }
        toml_file::Invalid { line: Option<usize>, message: String }
        Arrival { at: Nanos, class: u16 }
        Call { tag: u32, request: u64, ticket: u64, downstream: u16, order: Order, deadline: Option<Nanos> }
        Reply { tag: u32, replica: u16, queue_wait: Nanos, service: Nanos, outcome: CallOutcome, token: Option<u64> }
        Dispatch { id: u64, class: u16, key: u32, ticket: u64, deadline: Nanos }
        Window { duration: Nanos, warmup: Nanos }
        Lateness { p50_us: f64, p99_us: f64, max_us: f64, over_1ms: u64 }
        Nanos { 0: u64 }
    }
    open_structs! {
        samples::Samples { ms: Vec<f64>, doubt: Option<toml_file::Invalid> }
        toml_file::Table<'a> {}
        toml_file::Value<'a> { key: &'a str }
        Timeline {}
        Downstreams<'a> { ledger: Ledger }
        Draws {}
        Seed {}
        Episodes { mishap: Mishap, when: Recurrence, replica: Option<u16> }
        Recurrence { start_s: f64, duration_s: f64, every_s: Option<f64>, jitter_s: f64 }
        Surge { factor: f64, when: Recurrence }
        Keys { count: u32, skew: f64 }
        Ledger {}
        Page {}
        Record<'a> { schema: Cow<'a, str>, request_id: u64, class: Cow<'a, str>, intended_dispatch_ns: Nanos,
            actual_dispatch_ns: Nanos, deadline_ns: Nanos, completion_ns: Option<Nanos>, outcome: Outcome,
            partial: bool, spans: Vec<Span<'a>> }
        Span<'a> { downstream_id: Cow<'a, str>, attempt: u32, start_ns: Nanos, queue_wait_ns: Nanos, service_ns: Nanos,
            outcome: CallOutcome, replica: Option<u16>, kind: CallKind }
        Requests<'a> {}
        Sent {}
        Class { name: String, weight: f64, requires: Vec<u16>, quorum: u16 }
        Downstream { id: String, distribution: Distribution, capacity: u32, timeout: Nanos, replicas: u16,
            shards: Option<Shards>, cancellation: Cancellation, tie_delay: Option<Nanos>, honours_deadlines: bool,
            retry_correlation: f64, episodes: Vec<Episodes> }
        Scenario { id: String, seed: Seed, window: Window, arrival: ArrivalProcess, rate_rps: f64, surges: Vec<Surge>,
            keys: Option<Keys>, budget: Nanos, penalty: Nanos, classes: Vec<Class>, downstreams: Vec<Downstream>,
            text: String, hash: String, warnings: Vec<toml_file::Invalid> }
        ScenarioFile {}
        Shards { count: u32, move_ms: f64, max_copies: u32 }
        Report { schema: String, n: u64, n_post_warmup: u64, cvar_99: f64, cost: f64, p50: f64, p90: f64, p95: f64,
            p99: f64, p999: f64, max: f64, mean: f64, throughput_rps: f64, ok_rate: f64, expiry_rate: f64,
            incorrect_rate: f64, error_rate: f64, partial_rate: f64, calls_per_request: f64, n_answered: u64,
            n_incorrect: u64, dispatch_lateness: Lateness, failed: bool, failure_reason: Option<String> }
        Scorer<'a> {}
        Tally<'a> {}
    }
    closed_enums! {
        samples::Unit { Ns, Us, Ms, S }
        Outcome { Ok, Expired, Incorrect, Error, NeverServed }
        Cancellation { None, Queued, Running }
    }
    open_enums! {
        ArrivalProcess { Constant, Poisson, Bursty { cv: f64 } }
        Distribution { Constant { ms: f64 }, Uniform { min_ms: f64, max_ms: f64 }, Lognormal { median_ms: f64,
            sigma: f64 }, Bimodal { fast_ms: f64, slow_ms: f64, p_slow: f64, jitter: f64 }, Pareto { scale_ms: f64,
            alpha: f64 }, Empirical { samples_ms: Vec<f64> }, Exponential { mean_ms: f64 } }
        Order { Any, On(u16), Tied(u16, u16), Move { shard: u32, to: u16 }, Copy { shard: u32, to: u16 } }
        Mishap { Pause, Slow { factor: f64 }, Errors { error_rate: f64 } }
        CallKind { Plain, Tied, Move, Copy }
        CallOutcome { Ok, Timeout, Error, Canceled, Dropped, Refused }
        Violation { CallWithoutTicket(u64), CallForUnsent(u64), UnknownDownstream(u16), UnknownRequest(u64),
            AnsweredTwice(u64), CallFlood { calls: u64, requests: u64 } }
    }
    values! {
        closed_form::cdf: fn(&Distribution, f64) -> f64;
        closed_form::check: fn(&Downstream, Vec<Nanos>) -> Vec<closed_form::Check>;
        samples::MAX_SAMPLES: usize;
        samples::read: fn(&[u8], Option<&str>, Option<samples::Unit>) -> Result<samples::Samples, toml_file::Invalid>;
        toml_file::MAX_BYTES: usize;
        toml_file::Invalid::new: fn(String) -> toml_file::Invalid;
        toml_file::Invalid::in_file: fn(&toml_file::Invalid, String) -> String;
        toml_file::decode: fn(&[u8]) -> Result<String, toml_file::Invalid>;
        toml_file::suggest: fn(&str, &[&str]) -> String;
        toml_file::read: fn(&str, fn(toml_file::Table<'_>) -> Result<u8, toml_file::Invalid>) -> Result<u8,
            toml_file::Invalid>;
        toml_file::Table::only: fn(toml_file::Table<'a>, &[&str]) -> Result<toml_file::Table<'a>, toml_file::Invalid>;
        toml_file::Table::values: fn(toml_file::Table<'a>) -> _;
        toml_file::Table::optional: fn(toml_file::Table<'a>, &str) -> Option<toml_file::Value<'a>>;
        toml_file::Table::maybe: fn(toml_file::Table<'a>, &str, fn(toml_file::Value<'a>) -> Result<u8,
            toml_file::Invalid>) -> Result<Option<u8>, toml_file::Invalid>;
        toml_file::Table::get: fn(toml_file::Table<'a>, &str) -> Result<toml_file::Value<'a>, toml_file::Invalid>;
        toml_file::Value::invalid: fn(toml_file::Value<'a>, String) -> toml_file::Invalid;
        toml_file::Value::must_be: fn(toml_file::Value<'a>, String) -> toml_file::Invalid;
        toml_file::Value::number: fn(toml_file::Value<'a>, RangeInclusive<f64>) -> Result<f64, toml_file::Invalid>;
        toml_file::Value::above: fn(toml_file::Value<'a>, f64, f64) -> Result<f64, toml_file::Invalid>;
        toml_file::Value::whole: fn(toml_file::Value<'a>, RangeInclusive<u64>) -> Result<u64, toml_file::Invalid>;
        toml_file::Value::flag: fn(toml_file::Value<'a>) -> Result<bool, toml_file::Invalid>;
        toml_file::Value::text: fn(toml_file::Value<'a>) -> Result<&'a str, toml_file::Invalid>;
        toml_file::Value::choice: fn(toml_file::Value<'a>, &[&'static str]) -> Result<&'static str, toml_file::Invalid>;
        toml_file::Value::table: fn(toml_file::Value<'a>) -> Result<toml_file::Table<'a>, toml_file::Invalid>;
        toml_file::Value::list: fn(toml_file::Value<'a>, usize) -> Result<Vec<toml_file::Value<'a>>,
            toml_file::Invalid>;
        Timeline::new: fn(&Scenario, &Draws) -> Timeline;
        Distribution::mean_ms: fn(&Distribution, Nanos) -> f64;
        Distribution::sample: fn(&Distribution, [f64; 2]) -> Nanos;
        Downstreams::new: fn(&'a Scenario, &Draws, bool) -> Downstreams<'a>;
        Downstreams::foresee: fn(&mut Downstreams<'a>, u64, u16);
        Downstreams::call: fn(&mut Downstreams<'a>, Nanos, u64, Call) -> Result<(), Violation>;
        Downstreams::cancel: fn(&mut Downstreams<'a>, Nanos, u32);
        Downstreams::next_due: fn(&Downstreams<'a>) -> Option<Nanos>;
        Downstreams::pop_due: fn(&mut Downstreams<'a>, Nanos) -> Option<Reply>;
        Downstreams::finish: fn(Downstreams<'a>) -> Ledger;
        Draws::new: fn(Seed) -> Draws;
        Draws::latency: fn(&Draws, u64, u16, u32) -> [f64; 2];
        Draws::ticket: fn(&Draws, u64) -> u64;
        Draws::entropy: fn(&Draws) -> u64;
        Seed::MAX: u64;
        Seed::from_bits: fn(u64) -> Seed;
        Seed::get: fn(Seed) -> u64;
        Seed::derive: fn(Seed, &str, u64) -> Seed;
        Ledger::retire: fn(&mut Ledger) -> Page;
        Ledger::into_pages: fn(Ledger) -> Vec<Page>;
        CallKind::is_read: fn(CallKind) -> bool;
        RECORD_SCHEMA: &str;
        Record::scored_latency: fn(&Record<'a>, Nanos) -> Nanos;
        is_default: fn(&String) -> bool;
        Requests::new: fn(&'a Scenario, &Draws) -> Requests<'a>;
        Requests::foresee: fn(&mut Requests<'a>);
        Requests::sent: fn(&Requests<'a>) -> u64;
        Requests::next_due: fn(&Requests<'a>) -> Option<Nanos>;
        Requests::pop_due: fn(&mut Requests<'a>, Nanos) -> Option<Dispatch>;
        Requests::answer: fn(&mut Requests<'a>, Nanos, u64, Option<u64>, [u64; 2]) -> Result<(), Violation>;
        Requests::end: fn(&Requests<'a>) -> Option<Nanos>;
        Requests::retire: fn(&mut Requests<'a>, Nanos, usize) -> Option<Sent>;
        Requests::finish: fn(Requests<'a>) -> Vec<Sent>;
        MAX_REQUESTS: f64;
        Scenario::parse: fn(&[u8]) -> Result<Scenario, toml_file::Invalid>;
        Scenario::parse_with: fn(&[u8], &dyn Fn(&str) -> Result<Vec<u8>, String>) -> Result<Scenario,
            toml_file::Invalid>;
        Scenario::from_json: fn(&serde_json::Value) -> Result<Scenario, toml_file::Invalid>;
        Scenario::with_window: fn(&Scenario, Option<f64>, Option<f64>) -> Result<Scenario, String>;
        Scenario::expected_requests: fn(&Scenario) -> f64;
        Scenario::utilisation: fn(&Scenario) -> f64;
        Scenario::grace: fn(&Scenario) -> Nanos;
        Scenario::to_json: fn(&Scenario) -> serde_json::Value;
        sha256_hex: fn(&'a [u8]) -> String;
        REPORT_SCHEMA: &str;
        Report::has_headroom: fn(&Report) -> bool;
        Scorer::new: fn(&'a Scenario) -> Scorer<'a>;
        Scorer::judge: fn(&mut Scorer<'a>, &Sent, Page) -> Record<'a>;
        Scorer::finish: fn(Scorer<'a>, &[Sent], Vec<Page>, fn(Record<'a>)) -> Report;
        Tally::new: fn(&'a Scenario) -> Tally<'a>;
        Tally::add: fn(&mut Tally<'a>, &Record<'_>);
        Tally::finish: fn(Tally<'a>) -> Report;
        cvar_99: fn(&[Nanos]) -> f64;
        has_headroom: fn(u64, u64) -> bool;
        nearest_rank: fn(&[Nanos], u64) -> Nanos;
        standard_deviation: fn(&[f64]) -> Option<f64>;
        Nanos: fn(u64) -> Nanos;
        Nanos::ZERO: Nanos;
        Nanos::NEVER: Nanos;
        Nanos::from_ms: fn(f64) -> Nanos;
        Nanos::from_secs: fn(f64) -> Nanos;
        Nanos::ms: fn(Nanos) -> f64;
        Nanos::secs: fn(Nanos) -> f64;
    }
    traits! {
        [Clone] closed_form::Check, samples::Unit, samples::Samples, toml_file::Invalid, toml_file::Table<'static>,
            toml_file::Value<'static>, Arrival, ArrivalProcess, Distribution, Call, Order, Reply, Draws, Seed, Episodes,
            Mishap, Recurrence, Surge, Keys, Page, CallKind, CallOutcome, Outcome, Record<'static>, Span<'static>,
            Dispatch, Sent, Cancellation, Class, Downstream, Scenario, ScenarioFile, Shards, Window, Lateness, Report,
            Nanos, Violation;
        [Copy] closed_form::Check, samples::Unit, toml_file::Table<'static>, toml_file::Value<'static>, Arrival,
            ArrivalProcess, Call, Order, Reply, Seed, Episodes, Mishap, Recurrence, Surge, Keys, CallKind, CallOutcome,
            Outcome, Dispatch, Sent, Cancellation, Shards, Window, Lateness, Nanos;
        [Debug] closed_form::Check, samples::Unit, samples::Samples, toml_file::Invalid, Arrival, ArrivalProcess,
            Distribution, Call, Order, Reply, Seed, Episodes, Mishap, Recurrence, Surge, Keys, Ledger, Page, CallKind,
            CallOutcome, Outcome, Record<'static>, Span<'static>, Dispatch, Sent, Cancellation, Class, Downstream,
            Scenario, ScenarioFile, Shards, Window, Lateness, Report, Nanos, Violation;
        [Default] Call, Order, Ledger, Page, CallKind, Cancellation, Lateness, Report, Nanos;
        [DeserializeOwned] Distribution, Seed, Episodes, Mishap, Recurrence, Surge, Keys, Page, CallKind, CallOutcome,
            Outcome, Sent, Cancellation, ScenarioFile, Shards, Window, Lateness, Report, Nanos, Violation;
        [Display] toml_file::Invalid, Seed, CallOutcome, Outcome, Violation;
        [Eq] samples::Unit, toml_file::Invalid, Arrival, Call, Order, Reply, Seed, CallKind, CallOutcome, Outcome,
            Record<'static>, Span<'static>, Dispatch, Sent, Cancellation, Window, Nanos, Violation;
        [From<&'static Scenario>] ScenarioFile;
        [From<Nanos>] Duration;
        [FromStr] samples::Unit, Seed;
        [Hash] Seed;
        [Iterator] Timeline;
        [JsonSchema] samples::Unit, Distribution, Seed, Episodes, Mishap, Recurrence, Surge, Keys, CallKind,
            CallOutcome, Outcome, Record<'static>, Span<'static>, Cancellation, ScenarioFile, Shards, Lateness, Report,
            Nanos;
        [Ord + PartialOrd + std::ops::Add + std::ops::Sub] Nanos;
        [PartialEq] samples::Unit, samples::Samples, toml_file::Invalid, Arrival, ArrivalProcess, Distribution, Call,
            Order, Reply, Seed, Episodes, Mishap, Recurrence, Surge, Keys, CallKind, CallOutcome, Outcome,
            Record<'static>, Span<'static>, Dispatch, Sent, Cancellation, Shards, Window, Lateness, Report, Nanos,
            Violation;
        [Send] closed_form::Check, samples::Unit, samples::Samples, toml_file::Invalid, toml_file::Table<'static>,
            toml_file::Value<'static>, Arrival, ArrivalProcess, Timeline, Distribution, Call, Downstreams<'static>,
            Order, Reply, Draws, Seed, Episodes, Mishap, Recurrence, Surge, Keys, Ledger, Page, CallKind, CallOutcome,
            Outcome, Record<'static>, Span<'static>, Dispatch, Requests<'static>, Sent, Cancellation, Class, Downstream,
            Scenario, ScenarioFile, Shards, Window, Lateness, Report, Scorer<'static>, Tally<'static>, Nanos, Violation;
        [Serialize] Distribution, Seed, Episodes, Mishap, Recurrence, Surge, Keys, Page, CallKind, CallOutcome, Outcome,
            Record<'static>, Span<'static>, Sent, Cancellation, ScenarioFile, Shards, Window, Lateness, Report, Nanos,
            Violation;
        [Sync] closed_form::Check, samples::Unit, samples::Samples, toml_file::Invalid, toml_file::Table<'static>,
            toml_file::Value<'static>, Arrival, ArrivalProcess, Distribution, Call, Order, Reply, Seed, Episodes,
            Mishap, Recurrence, Surge, Keys, Ledger, Page, CallKind, CallOutcome, Outcome, Record<'static>,
            Span<'static>, Dispatch, Sent, Cancellation, Class, Downstream, Scenario, ScenarioFile, Shards, Window,
            Lateness, Report, Scorer<'static>, Tally<'static>, Nanos, Violation;
        [std::error::Error] toml_file::Invalid, Violation;
    }
}
