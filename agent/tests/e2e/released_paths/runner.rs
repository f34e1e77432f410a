//! The released items of `tailbench_runner`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailbench_model as model;
use tailbench_runner::{
    Access, BoundedLog, Clock, Code, Conduct, Diagnostic, Error, Failure, Fault, Folder, Host,
    HostLock, Job, Keep, Printed, Problem, Provenance, RUN_SCHEMA, Replay, Run, RunFile, RunFlags,
    Sandbox, Stop, Stored, Usage, Versions, WindowFlags, child, cores, describe, failure,
    is_disturbed, print, project, records, say, virtual_clock, vitals, wall_clock,
};
use tailbench_wire as wire;

use super::checks::any;

/// The trait can still be implemented with just these methods.
struct Idle;

impl virtual_clock::Turn for Idle {
    fn begin(&mut self, _: model::Nanos, _: &[wire::ToProgram]) {}

    fn end(&mut self, _: &mut Vec<wire::FromProgram>) -> Result<model::Nanos, Error> {
        Ok(model::Nanos::NEVER)
    }
}

fn released<'a>() {
    closed_structs! {
        cores::Cpu { id: usize, physical: usize, isolated: bool }
        cores::Lane { program: Option<usize>, loadgen: Option<usize>, downstreams: Option<usize> }
        cores::Topology { 0: Vec<cores::Cpu> }
        vitals::Delays { samples: usize, p50_us: f64, p99_us: f64, max_us: f64, over_1ms: usize }
        wall_clock::by_hand::Sockets { socket: PathBuf, control: PathBuf }
        wall_clock::probe::Samples { service: Vec<model::Nanos>, added: Vec<model::Nanos> }
        Failure { fault: Fault, started: bool, log: String }
        Diagnostic { file: String, line: Option<u64>, column: Option<u64>, message: String }
        RunFlags { repeat: Option<u32>, seed: Option<model::Seed>, window: WindowFlags, json: bool, out: Option<PathBuf>
            }
        WindowFlags { duration_s: Option<f64>, warmup_s: Option<f64> }
        Job<'a> { binary: &'a Path, scenario: &'a model::Scenario, seed: model::Seed, lane: cores::Lane, stop: &'a Stop
            }
        Usage { cores: Vec<usize>, cpu_ms: f64, peak_rss_kib: Option<u64> }
        Provenance { program_sha256: Option<String>, git_sha: Option<String>, git_dirty: bool, program_variant: String }
        Run<'a> { scenario: &'a model::Scenario, seed: model::Seed, clock: Clock, repeat: Option<u32>,
            provenance: Provenance, rustc: Option<String>, topology: &'a cores::Topology, host: Host }
        Printed { output: String, warnings: Vec<String>, error: Option<Problem> }
    }
    open_structs! {
        child::Child {}
        cores::Pinned {}
        records::Gzipped {}
        virtual_clock::Mailboxes {}
        wall_clock::Pacer { epoch: model::Nanos, realtime: bool }
        Problem { code: Code, message: String, hint: String, paths: Vec<String>, diagnostics: Vec<Diagnostic> }
        Folder { run_id: String }
        Host { environment: cores::Environment, sandbox: Sandbox, cpu: String, cpus: usize, kernel: String }
        HostLock {}
        BoundedLog {}
        Replay { report: model::Report, processes: BTreeMap<String, Usage>, harness_late_ms: f64,
            cpu_share: Option<f64>, cpu_trend_us: Option<[f64; 2]>, turns: u64, log: String }
        Stored { schema: &'static str, run_id: Option<String>, artifacts: Option<String>, replays: Vec<model::Report>,
            cvar_99_sd: Option<f64>, p99_sd: Option<f64>, warnings: Vec<String>, error: Option<Problem> }
        Conduct { dispatch_lateness: model::Lateness, harness_late_ms: f64, disturbed: bool, processes: BTreeMap<String,
            Usage> }
        RunFile { schema: String, run_id: String, started: String, scenario: model::ScenarioFile, scenario_hash: String,
            seed: model::Seed, clock: Clock, provenance: Provenance, environment: cores::Environment, sandbox: Sandbox,
            cores: BTreeMap<String, Vec<usize>>, cpu: String, kernel: String, versions: Versions, replays: Vec<Conduct>,
            cvar_99_sd: Option<f64>, p99_sd: Option<f64>, error: Option<Problem> }
        Versions { tailbench: String, rustc: Option<String> }
        Stop {}
    }
    closed_enums! {
        cores::Environment { Unpinned, LinuxShared, LinuxPinned }
        Access { Build, Measure }
        Clock { Wall, Virtual }
        Sandbox { Full, NoLandlock, NoSeccomp, None }
    }
    open_enums! {
        Error { Program(Box<Failure>), TooSlow { cpu_share: f64 }, Canceled, TimedOut, Harness(String) }
        Fault { NeverReady(f64), Panicked(String), Thread, OutOfMemory, Exited(String), Disconnected, Hung(f64),
            NeverAnswered(u64), FloodedOutput, Violation(model::Violation), Garbage(String) }
        Code { Internal, InvalidCli, InvalidInput, GuardFail, ParityFail, TargetFail, RunFail, AggregateFail,
            PublishFail, GateFail, NoBaseline, Canceled }
    }
    values! {
        child::Child::supervised: fn(&'a std::ffi::OsStr, Option<u64>, fn(&mut std::process::Command))
            -> std::io::Result<child::Child>;
        child::Child::has_ended: fn(&child::Child) -> bool;
        child::Child::ends_within: fn(&child::Child, Duration) -> bool;
        child::Child::kill: fn(&mut child::Child) -> std::io::Result<std::process::ExitStatus>;
        cores::Topology: fn(Vec<cores::Cpu>) -> cores::Topology;
        cores::Topology::of_host: fn() -> cores::Topology;
        cores::Topology::wall_lanes: fn(&cores::Topology) -> Vec<cores::Lane>;
        cores::Topology::virtual_lanes: fn(&cores::Topology) -> Vec<cores::Lane>;
        cores::Topology::lanes_for: fn(&cores::Topology, Clock) -> Vec<cores::Lane>;
        cores::Topology::planned: fn(&cores::Topology) -> cores::Environment;
        cores::Topology::environment: fn(&cores::Topology, [&[usize]; 3]) -> cores::Environment;
        cores::allowed: fn(Option<rustix::process::Pid>) -> Vec<usize>;
        cores::pin: fn(Option<rustix::process::Pid>, usize);
        cores::Pinned::to: fn(Option<usize>) -> cores::Pinned;
        project::LADDER: &str;
        project::PROGRAM: &str;
        project::root: fn(&'a Path) -> Option<&'a Path>;
        project::results: fn(&Path, Option<&Path>) -> PathBuf;
        project::shown: fn(&Path, &Path) -> String;
        project::current: fn() -> Result<PathBuf, Problem>;
        project::read_bounded: fn(&Path) -> std::io::Result<Vec<u8>>;
        project::locate: fn(&Path, &Path) -> PathBuf;
        project::locate_scenario: fn(&Path, &Path) -> PathBuf;
        project::scenario: fn(&Path, &Path) -> Result<model::Scenario, Problem>;
        project::invalid_file: fn(String, &model::toml_file::Invalid) -> Problem;
        records::write: fn(std::fs::File, &model::Record<'_>);
        records::Gzipped::add: fn(&mut records::Gzipped, &model::Record<'_>);
        records::Gzipped::finish: fn(records::Gzipped) -> Vec<u8>;
        records::read: fn(&Path, fn(&model::Record<'_>)) -> Result<(), Problem>;
        records::read_from: fn(std::io::Result<std::io::Empty>, &Path, fn(&model::Record<'_>)) -> Result<(), Problem>;
        virtual_clock::Mailboxes::new: fn(u64, bool) -> std::io::Result<(virtual_clock::Mailboxes, OwnedFd)>;
        virtual_clock::Mailboxes::post: fn(&mut virtual_clock::Mailboxes, model::Nanos, &[wire::ToProgram]);
        virtual_clock::Mailboxes::spin: fn(&mut virtual_clock::Mailboxes) -> bool;
        virtual_clock::Mailboxes::sleep: fn(&virtual_clock::Mailboxes, Duration) -> bool;
        virtual_clock::Mailboxes::read: fn(&mut virtual_clock::Mailboxes, &mut Vec<wire::FromProgram>)
            -> Result<model::Nanos, wire::BadFrame>;
        virtual_clock::MAX_CPU_SHARE: f64;
        virtual_clock::TURN_ALLOWANCE: model::Nanos;
        virtual_clock::replay: fn(&Job<'_>, Option<model::Nanos>, Keep<'_>) -> Result<Replay, Error>;
        virtual_clock::drive: fn(&model::Scenario, model::Seed, &mut Idle, Keep<'_>) -> Result<model::Report, Error>;
        vitals::timer_lateness: fn(cores::Lane, model::Nanos, u64) -> std::io::Result<(vitals::Delays, bool)>;
        vitals::socket_round_trips: fn(cores::Lane, Duration, usize) -> std::io::Result<Vec<model::Nanos>>;
        vitals::empty_turn: fn(cores::Lane, Duration) -> std::io::Result<Duration>;
        wall_clock::by_hand::Sockets::new: fn(PathBuf, Option<PathBuf>) -> wall_clock::by_hand::Sockets;
        wall_clock::by_hand::serve_downstreams: fn(&model::Scenario, &wall_clock::by_hand::Sockets, cores::Lane,
            Option<u32>, &Stop) -> Result<(), Problem>;
        wall_clock::by_hand::replay: fn(&model::Scenario, model::Seed, &wall_clock::by_hand::Sockets, cores::Lane,
            &Stop, Keep<'_>) -> Result<Replay, Error>;
        wall_clock::probe::in_process: fn(&model::Scenario) -> Result<Vec<wall_clock::probe::Samples>, Error>;
        wall_clock::probe::by_socket: fn(&model::Scenario, &wall_clock::by_hand::Sockets, &Stop)
            -> Result<Vec<wall_clock::probe::Samples>, Error>;
        wall_clock::Pacer::next_epoch: fn() -> model::Nanos;
        wall_clock::Pacer::new: fn(model::Nanos, i32) -> std::io::Result<wall_clock::Pacer>;
        wall_clock::Pacer::started: fn(&wall_clock::Pacer) -> Option<model::Nanos>;
        wall_clock::Pacer::now: fn(&wall_clock::Pacer) -> model::Nanos;
        wall_clock::Pacer::wait: fn(&mut wall_clock::Pacer, model::Nanos, [rustix::event::PollFd<'_>;
            1]) -> std::io::Result<[bool; 1]>;
        wall_clock::MAX_REQUESTS: f64;
        wall_clock::ROLE_COMMAND: &str;
        wall_clock::replay: fn(&Job<'_>, &Path, Keep<'_>) -> Result<Replay, Error>;
        wall_clock::play_role: fn(&str) -> ExitCode;
        Code::exit: fn(Code) -> u8;
        Code::problem: fn(Code, String, String) -> Problem;
        Problem::text: fn(&Problem) -> String;
        Problem::print: fn(&Problem) -> ExitCode;
        WindowFlags::apply: fn(WindowFlags, &model::Scenario) -> Result<model::Scenario, Problem>;
        Folder::name: fn(jiff::Timestamp, &str) -> String;
        Folder::create: fn(&Path, jiff::Timestamp, &str) -> Folder;
        Folder::path: fn(&Folder) -> PathBuf;
        Folder::stream: fn(&mut Folder, &str, fn(&mut dyn std::io::Write) -> u8) -> u8;
        Folder::write: fn(&mut Folder, &str, &'a [u8]);
        Folder::discard: fn(&mut Folder, &str);
        Folder::write_json: fn(&mut Folder, &str, &String);
        Folder::finish: fn(Folder) -> Result<PathBuf, Problem>;
        Host::detect: fn(&cores::Topology) -> Host;
        Host::authoritative: fn(&Host) -> bool;
        HostLock::path: fn() -> PathBuf;
        HostLock::acquire: fn(&Path, Access, &Stop, fn()) -> Result<HostLock, Error>;
        BoundedLog::drain: fn(std::fs::File) -> BoundedLog;
        BoundedLog::push: fn(&mut BoundedLog, &[u8]);
        BoundedLog::text: fn(&BoundedLog) -> String;
        any::<Keep<'a>>: fn() -> Option<&'a mut dyn FnMut(&model::Record<'_>)>;
        Replay::disturbed: fn(&Replay) -> bool;
        Replay::harness_cpu_share: fn(&Replay, model::Nanos) -> f64;
        Replay::environment: fn(&Replay, &cores::Topology) -> cores::Environment;
        is_disturbed: fn(u64, u64, f64) -> bool;
        Run::fits: fn(&model::Scenario, Clock) -> Result<(), Problem>;
        Run::store: fn(Run<'a>, &Path, &Path, fn(u32, Keep<'_>) -> Result<Replay, Error>) -> Stored;
        Stored::failed: fn(Problem) -> Stored;
        Stored::text: fn(&Stored) -> String;
        describe: fn(&model::Report) -> String;
        failure: fn(&model::Report) -> Problem;
        RUN_SCHEMA: &str;
        Versions::with: fn(Option<String>) -> Versions;
        Sandbox::detect: fn() -> Sandbox;
        Sandbox::gap: fn(Sandbox) -> Option<&'static str>;
        Stop::SLICE: Duration;
        Stop::on_signals: fn() -> Stop;
        Stop::cancel: fn(&Stop);
        Stop::allow: fn(&Stop, Duration);
        Stop::off_the_clock: fn(&Stop, fn() -> u8) -> u8;
        Stop::check: fn(&Stop) -> Result<(), Error>;
        Printed::finish: fn(&Printed) -> ExitCode;
        print: fn(String) -> Result<(), Problem>;
        say: fn(String);
    }
    traits! {
        [Clone] cores::Environment, cores::Cpu, cores::Lane, cores::Topology, vitals::Delays,
            wall_clock::by_hand::Sockets, wall_clock::probe::Samples, Error, Failure, Fault, Code, Diagnostic, Problem,
            RunFlags, WindowFlags, Host, Access, Clock, Job<'static>, Replay, Usage, Provenance, Conduct, RunFile,
            Versions, Sandbox, Stop;
        [Copy] cores::Environment, cores::Cpu, cores::Lane, vitals::Delays, Code, WindowFlags, Access, Clock,
            Job<'static>, Sandbox;
        [Debug] cores::Environment, cores::Cpu, cores::Lane, cores::Topology, vitals::Delays,
            wall_clock::by_hand::Sockets, wall_clock::probe::Samples, Error, Failure, Fault, Code, Diagnostic, Problem,
            RunFlags, WindowFlags, Host, Access, BoundedLog, Clock, Replay, Usage, Provenance, Stored, Conduct, RunFile,
            Versions, Sandbox, Stop, Printed;
        [Default] cores::Lane, records::Gzipped, vitals::Delays, wall_clock::probe::Samples, BoundedLog, Replay, Usage,
            Provenance, Stop, Printed;
        [DeserializeOwned] cores::Environment, vitals::Delays, Error, Failure, Fault, Code, Diagnostic, Problem, Host,
            Clock, Replay, Usage, Provenance, Conduct, RunFile, Versions, Sandbox;
        [Display] cores::Environment, Error, Failure, Fault, Diagnostic, Problem, Clock, Sandbox;
        [Eq] cores::Environment, cores::Lane, Code, Diagnostic, Problem, Host, Access, Clock, Provenance, Versions,
            Sandbox;
        [From<&'static Replay>] Conduct;
        [From<Error>] Problem;
        [From<Fault> + From<rustix::io::Errno> + From<std::io::Error>] Error;
        [From<String>] Printed;
        [From<wire::BadFrame>] Fault;
        [FromIterator<model::Nanos>] vitals::Delays;
        [JsonSchema] cores::Environment, vitals::Delays, Code, Diagnostic, Problem, Host, Clock, Replay, Usage,
            Provenance, Stored, Conduct, RunFile, Versions, Sandbox;
        [Ord + PartialOrd] cores::Environment;
        [PartialEq] cores::Environment, cores::Lane, vitals::Delays, Fault, Code, Diagnostic, Problem, Host, Access,
            Clock, Usage, Provenance, Versions, Sandbox;
        [Send + Sync] child::Child, cores::Environment, cores::Cpu, cores::Lane, cores::Topology, cores::Pinned,
            records::Gzipped, virtual_clock::Mailboxes, vitals::Delays, wall_clock::by_hand::Sockets,
            wall_clock::probe::Samples, wall_clock::Pacer, Error, Failure, Fault, Code, Diagnostic, Problem, RunFlags,
            WindowFlags, Folder, Host, Access, HostLock, BoundedLog, Clock, Job<'static>, Replay, Usage, Provenance,
            Run<'static>, Stored, Conduct, RunFile, Versions, Sandbox, Stop, Printed;
        [Serialize] cores::Environment, vitals::Delays, Error, Failure, Fault, Code, Diagnostic, Problem, Host, Clock,
            Replay, Usage, Provenance, Stored, Conduct, RunFile, Versions, Sandbox;
        [clap::Args] RunFlags, WindowFlags;
        [clap::ValueEnum] Clock;
        [std::error::Error] Error, Failure, Fault, Problem;
    }
}
