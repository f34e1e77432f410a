//! Starts the processes of one replay, sees it through, and scores it.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde::de::DeserializeOwned;
use tailbench_model::{Scenario, Scorer, Seed};
use tailbench_runner::cores::Pinned;
use tailbench_runner::roles::{Brief, Pacer, set_realtime};
use tailbench_runner::{Error, Fault, Keep, Lane, Replay, Stop, Usage};

use crate::containers::{self, Engine, Instance};
use crate::faults::Findings;
use crate::processes::{Keeper, Role};
use crate::roles::keeper::{Launch, containers_usage, service_usage};
use crate::roles::{Setup, downstreams, loadgen};
use crate::sandbox::{Confinement, Isolation, host_sockets};
use crate::service::{Containers, Service};
use crate::variables::{self, Ports};

/// Runs `service` on the wall clock, in fresh processes. `launcher` is a binary that, given its role command and a role's
/// name, calls [`play`](crate::play).
pub fn replay(
    service: &Service,
    scenario: &Scenario,
    seed: Seed,
    lane: Lane,
    launcher: &Path,
    stop: &Stop,
    keep: Keep<'_>,
) -> Result<Replay, Error> {
    let drawn = scenario.drawn(seed);
    check(&drawn).map_err(Error::Harness)?;
    // This thread and the one that reads the service's output stay off the service's core.
    let _pinned = Pinned::to(lane.downstreams);
    let scratch = tempfile::Builder::new().prefix("tailbench-").tempdir()?;
    let name = containers::new_name();
    let containers = service.containers.as_ref().map(|own| (&*name, own));
    let (choices, core): (&[_], _) = match containers {
        // Docker's commands only wait, so they stay off the service's core.
        Some(_) => (&[Isolation::None], lane.downstreams),
        None if service.host_network => (&[Isolation::None], lane.program),
        None => (&Isolation::BEST_FIRST, lane.program),
    };
    let mut keeper = Keeper::start(launcher, choices, containers.map(|(name, _)| name), core, stop)?.ok_or_else(|| Error::Harness(
        "this host allows neither a network namespace nor Landlock for TCP (Linux 6.7), so the service could reach a real database; allow one, or grant it the host's network with `network = \"host\"` under [service] in the rules".into(),
    ))?;
    let roles = match containers {
        Some(containers) => keeper.anchor(containers, launcher, lane, scratch.path(), stop),
        None => Role::on_this_host(launcher, lane),
    };
    let (mut has_roles, mut has_started) = (false, false);
    let result = roles.and_then(|[downstreams, loadgen]| {
        has_roles = true;
        let mut cast = Cast {
            downstreams,
            loadgen,
            keeper: &mut keeper,
            containers,
            core: lane.program,
            stop,
            has_started: &mut has_started,
        };
        cast.run(service, &drawn, seed, scratch.path(), keep)
    });
    let log = keeper.finish();
    match result {
        Ok(mut replay) => {
            replay.report.drawn = scenario.is_family();
            Ok(Replay {
                log: log.text(),
                ..replay
            })
        }
        Err(Error::Program(mut failure)) => {
            failure.started = has_started;
            failure.log = log.text();
            if log.flooded() {
                failure.fault = Fault::FloodedOutput;
            }
            Err(Error::Program(failure))
        }
        Err(Error::Harness(why)) if !has_roles => {
            Err(Error::Harness(format!("{why}. {}", log.text().trim())))
        }
        Err(error) => Err(error),
    }
}

/// Refuses a scenario that a real service cannot meet.
pub fn check(scenario: &Scenario) -> Result<(), String> {
    match scenario.tiers().next() {
        Some((tier, _)) => Err(format!(
            "`{}` of {} is a tier, which runs a Rust program and cannot run a real service; take out its `stages`",
            tier.id, scenario.id
        )),
        None => Ok(()),
    }
}

/// Refuses `more` instances like the one that is running below `keeper`, unless they would fit in half the free memory.
fn check_room(keeper: Pid, more: usize) -> Result<(), Error> {
    let each_kib = service_usage(keeper).peak_rss_kib.unwrap_or(0);
    let memory = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let free = |line: &str| {
        line.strip_prefix("MemAvailable:")?
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    match memory.lines().find_map(free) {
        Some(free_kib) if each_kib * more as u64 > free_kib / 2 => Err(Error::Harness(format!(
            "one instance of the service takes {} MiB, so this host has room for a fleet of {}, not {}",
            each_kib >> 10,
            1 + free_kib / 2 / each_kib,
            1 + more
        ))),
        _ => Ok(()),
    }
}

struct Cast<'a> {
    downstreams: Role,
    loadgen: Role,
    keeper: &'a mut Keeper,
    /// With the name of the replay.
    containers: Option<(&'a str, &'a Containers)>,
    /// The service's.
    core: Option<usize>,
    stop: &'a Stop,
    has_started: &'a mut bool,
}

impl Cast<'_> {
    fn run(
        &mut self,
        service: &Service,
        scenario: &Scenario,
        seed: Seed,
        scratch: &Path,
        mut keep: Keep<'_>,
    ) -> Result<Replay, Error> {
        let keeper = self.keeper.pid();
        let isolation = self.keeper.isolation;
        let setup = Setup {
            brief: Brief::new(scenario, seed),
            network_of: (isolation == Isolation::Namespaces).then(|| keeper.as_raw_pid() as u32),
        };
        self.downstreams
            .control
            .send(&(&setup, &service.untraced))?;
        let mut instances: Vec<Ports> = self
            .downstreams
            .control
            .receive::<Result<_, Error>>(self.stop)??;
        if let Some(port) = self.containers.and_then(|(_, own)| own.port) {
            let [only] = &mut instances[..] else {
                return Err(Fault::Unusable(format!("a fleet's containers share a network, so they cannot all listen at {port}; take `ports` out, and listen at PORT")).into());
            };
            only.service = port;
        }
        let target = loadgen::Target {
            ports: instances.iter().map(|ports| ports.service).collect(),
            ready: service.ready.clone(),
            http2: service.http2,
        };
        self.loadgen.control.send(&(&setup, target))?;
        let usage = self.launch_all(service, scenario, &instances, scratch)?;

        *self.has_started = true;
        let before = usage();
        self.start()?;
        let load: loadgen::Account = self.hear_loadgen(Duration::MAX)?;
        let used = usage().since(&before);
        self.downstreams.control.send(&())?;
        let calls: downstreams::Account = self
            .downstreams
            .control
            .receive::<Result<_, Error>>(self.stop)??;
        // A service that has just died gave errors to the last requests, and is not yet known to have.
        let has_failures = load.answers.iter().any(|class| class.failures > 0);
        self.check(if has_failures {
            2 * Stop::SLICE
        } else {
            Duration::ZERO
        })?;

        let served = scenario.for_a_service();
        let mut findings = Findings::new(scenario);
        let report = Scorer::new(&served).finish(&load.sent, calls.pages, |record| {
            findings.see(&record);
            keep.iter_mut().for_each(|keep| keep(&record));
        });
        let processes = [
            ("program", used),
            ("loadgen", load.usage),
            ("downstreams", calls.usage),
        ];
        let mut replay = Replay {
            harness_late_ms: calls
                .worst_lateness
                .ms()
                .max(report.dispatch_lateness.max_us / 1e3),
            report,
            of_service: true,
            processes: processes.map(|(role, usage)| (role.into(), usage)).into(),
            ..Replay::default()
        };
        findings.add_to(&mut replay, &calls.duplicate_writes, &load.answers);
        replay.answered()
    }

    /// Starts an instance on each of these ports, and waits until they are ready. Gives a way to ask what they have used.
    fn launch_all(
        &mut self,
        service: &Service,
        scenario: &Scenario,
        instances: &[Ports],
        scratch: &Path,
    ) -> Result<Box<dyn Fn() -> Usage>, Error> {
        let each = instances
            .iter()
            .map(|ports| instance(service, scenario, ports, scratch));
        let mut filled = each.collect::<Result<Vec<_>, _>>()?;
        // They start on one core.
        let limit = |count: usize| service.start_limit * count.max(1) as u32;
        if let Some((name, containers)) = self.containers {
            let file = scratch.join("compose.json");
            let command =
                containers::project_command(name, (service, containers), filled, self.core, &file);
            self.keeper
                .launch_docker(command.map_err(Fault::Unusable)?)?;
            // It tells of the first instance, and then of the others.
            self.hear_loadgen::<()>(limit(instances.len()))?;
            self.hear_loadgen::<()>(limit(instances.len()))?;
            let firsts = Engine::of_this_process().processes(name)?;
            return Ok(Box::new(move || containers_usage(&firsts)));
        }
        let keeper = self.keeper.pid();
        let others = filled.split_off(1);
        self.launch(service, filled, instances)?;
        self.hear_loadgen::<()>(limit(1))?;
        check_room(keeper, others.len())?;
        self.launch(service, others, &instances[1..])?;
        self.hear_loadgen::<()>(limit(instances.len() - 1))?;
        Ok(Box::new(move || service_usage(keeper)))
    }

    /// Has the keeper start each of `instances`, which are not containers.
    fn launch(
        &mut self,
        service: &Service,
        instances: Vec<Instance>,
        ports: &[Ports],
    ) -> Result<(), Error> {
        for (instance, ports) in instances.into_iter().zip(ports) {
            self.keeper.control.send(&Launch {
                command: instance.command,
                folder: service.folder.clone(),
                variables: instance.variables,
                confinement: Some(Confinement {
                    isolation: self.keeper.isolation,
                    ports: ports.clone(),
                    writable: [service.folder.clone(), instance.home],
                    host_sockets: host_sockets(),
                }),
            })?;
        }
        Ok(())
    }

    /// Tells both roles when the replay starts. The first wakes on this core, so only a thread that outranks it is sure
    /// to tell the second in time.
    fn start(&mut self) -> Result<(), Error> {
        let roles = [&mut self.downstreams.control, &mut self.loadgen.control];
        let tell = || {
            set_realtime(loadgen::PRIORITY + 1);
            let epoch = Pacer::next_epoch();
            roles.into_iter().try_for_each(|role| role.send(&epoch))
        };
        std::thread::scope(|scope| scope.spawn(tell).join()).expect("sending does not panic")
    }

    /// The load generator's next message, unless something goes wrong first.
    fn hear_loadgen<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<T, Error> {
        let start = Instant::now();
        while !self.loadgen.control.has_message_within(Stop::SLICE) {
            self.check(Duration::ZERO)?;
            if self.downstreams.control.has_message_within(Duration::ZERO) {
                self.downstreams
                    .control
                    .receive::<Result<(), Error>>(self.stop)??;
            }
            if start.elapsed() > limit {
                return Err(Fault::NeverReady(limit.as_secs_f64()).into());
            }
        }
        self.loadgen
            .control
            .receive::<Result<T, Error>>(self.stop)?
    }

    /// Fails if the replay must end, or the service does so `within` this time.
    fn check(&mut self, within: Duration) -> Result<(), Error> {
        self.stop.check()?;
        self.downstreams.check()?;
        self.loadgen.check()?;
        self.keeper.check(within, self.stop)
    }
}

/// The instance that listens at `ports`. Each has a home of its own.
fn instance(
    service: &Service,
    scenario: &Scenario,
    ports: &Ports,
    scratch: &Path,
) -> Result<Instance, Error> {
    let home = scratch.join(ports.service.to_string());
    std::fs::create_dir(&home)?;
    let addresses = variables::addresses(scenario, ports).map_err(Error::Harness)?;
    let (command, variables) =
        variables::for_service(service, &addresses, &home).map_err(Fault::Unusable)?;
    Ok(Instance {
        command,
        variables,
        home,
    })
}
