//! What this host can measure, and how to improve it.

mod view;

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use tailbench_frontend::Problem;
use tailbench_ladder::plan::Class;
use tailbench_model::Nanos;
use tailbench_runner::cores::{self, Environment};
use tailbench_runner::roles::can_fix_addresses;
use tailbench_runner::vitals::{self, Delays};
use tailbench_runner::{Access, Error, Host};
use tailbench_service::Isolation;

use crate::compile::Builder;
use crate::project::Context;

/// Stolen time above this percentage is worth a word.
const NOTABLE_STEAL: f64 = 1.0;

/// What was found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Findings {
    /// The machine that measured.
    pub host: Host,
    /// What keeps a real service from this host's network: `namespaces`, `landlock`, or `none`, with which it is refused.
    pub service_sandbox: &'static str,
    /// Whether a program has the same addresses in every replay, so that even an order of pointers repeats.
    pub fixed_addresses: bool,
    /// The CPUs that may be used, and those of them that are isolated.
    pub cores: Vec<usize>,
    /// Those that the kernel keeps other work off.
    pub isolated: Vec<usize>,
    /// How many whole CPUs a control group's quota pays for, if that is fewer than are allowed.
    pub cpu_quota: Option<usize>,
    /// How many replays can run side by side.
    pub wall_lanes: usize,
    /// The same, on the virtual clock.
    pub virtual_lanes: usize,
    /// Each frequency governor in use. Empty where the kernel has no say, as in most virtual machines.
    pub governors: Vec<String>,
    /// The share of time that the hypervisor withheld while this was measured.
    pub steal_pct: f64,
    /// Whether the harness may use `SCHED_FIFO`.
    pub realtime: bool,
    /// How late the load generator's timer fired.
    pub timer_lateness: Delays,
    /// Between the harness's core and the program's, from idle.
    pub socket_round_trip: Delays,
    /// An empty turn of the virtual clock.
    pub turn_us: f64,
    /// The compiler's version, or `None` if programs cannot be built.
    pub rustc: Option<String>,
    #[serde(skip)]
    toolchain_advice: Option<String>,
}

/// Whether a class can be run here.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Support {
    /// How thorough the eval is.
    pub class: Class,
    /// Whether this host can run it.
    pub supported: bool,
    /// Why not.
    pub reason: Option<&'static str>,
}

/// The output of `tailbench doctor --json`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Diagnosis {
    /// The format and its version.
    pub schema: &'static str,
    /// What was found.
    #[serde(flatten)]
    pub findings: Findings,
    /// Each eval class, and whether it can be run.
    pub classes: Vec<Support>,
    /// How to improve the host.
    pub advice: Vec<String>,
}

/// Measures the host for about three seconds.
pub fn examine(context: &Context<'_>) -> Result<Diagnosis, Problem> {
    let toolchain = Builder::new(context).map(|builder| builder.rustc());
    let _turn = context.turn(Access::Measure)?;
    let topology = &context.topology;
    let steal = vitals::Steal::start();
    let lane = topology.wall_lanes()[0];
    let (timer_lateness, realtime) =
        vitals::timer_lateness(lane, Nanos::from_ms(2.0), 1000).map_err(Error::from)?;
    context.stop.check()?;
    let round_trips =
        vitals::socket_round_trips(lane, Duration::from_millis(2), 300).map_err(Error::from)?;
    let turn = vitals::empty_turn(topology.virtual_lanes()[0], Duration::from_millis(300))
        .map_err(Error::from)?;
    let steal_pct = steal.percent();

    let cpus = || topology.0.iter();
    let governor = |id| {
        let path = format!("/sys/devices/system/cpu/cpu{id}/cpufreq/scaling_governor");
        Some(fs::read_to_string(path).ok()?.trim().to_owned())
    };
    let governors = BTreeSet::from_iter(cpus().filter_map(|cpu| governor(cpu.id)));
    let isolated = cpus().filter(|cpu| cpu.isolated);
    let findings = Findings {
        host: context.host(),
        service_sandbox: match tailbench_service::isolation(&context.launcher, &context.stop)? {
            Some(Isolation::Namespaces) => "namespaces",
            Some(Isolation::Landlock) => "landlock",
            Some(Isolation::None) | None => "none",
        },
        fixed_addresses: can_fix_addresses(),
        cores: cpus().map(|cpu| cpu.id).collect(),
        isolated: isolated.map(|cpu| cpu.id).collect(),
        cpu_quota: cores::quota(),
        wall_lanes: topology.wall_lanes().len(),
        virtual_lanes: topology.virtual_lanes().len(),
        governors: governors.into_iter().collect(),
        steal_pct,
        realtime,
        timer_lateness,
        socket_round_trip: round_trips.into_iter().collect(),
        turn_us: turn.as_secs_f64() * 1e6,
        toolchain_advice: toolchain
            .as_ref()
            .err()
            .map(|problem| format!("{}. {}", problem.message, problem.hint)),
        rustc: toolchain.ok(),
    };
    Ok(Diagnosis {
        schema: "tailbench.doctor.v1",
        classes: findings.classes(),
        advice: findings.advice(),
        findings,
    })
}

impl Findings {
    /// By the marks that an eval itself uses for a disturbed replay and for headroom.
    fn classes(&self) -> Vec<Support> {
        let samples = self.timer_lateness.samples as u64;
        let over_1ms = self.timer_lateness.over_1ms as u64;
        let max_ms = self.timer_lateness.max_us / 1e3;
        // The least class that is ruled out, and why.
        let obstacle = if self.rustc.is_none() {
            Some((Class::Quick, "programs cannot be built"))
        } else if tailbench_runner::is_disturbed(samples, over_1ms, max_ms) {
            Some((
                Class::Small,
                "timers were late enough to disturb a wall replay",
            ))
        } else if !tailbench_model::has_headroom(samples, over_1ms) {
            Some((Class::Full, "over 0.1% of timers were more than 1 ms late"))
        } else if self.host.environment != Environment::LinuxPinned {
            Some((Class::Publish, "it needs three physical cores"))
        } else if !self.host.authoritative() {
            Some((Class::Publish, "it needs the full sandbox"))
        } else {
            None
        };
        let support = |class: Class| {
            let obstacle = obstacle.filter(|&(from, _)| from as u8 <= class as u8);
            Support {
                class,
                supported: obstacle.is_none(),
                reason: obstacle.map(|(_, reason)| reason),
            }
        };
        Class::ALL.map(support).into()
    }

    fn advice(&self) -> Vec<String> {
        let environment = self.host.environment;
        let mut advice = Vec::from_iter(self.toolchain_advice.as_deref());
        advice.extend(self.host.sandbox.gap());
        advice.extend(match self.service_sandbox {
            "landlock" => Some("Namespaces are forbidden here, as in most containers. A real service is held to TCP on the replay's own port numbers, and can see this host's processes."),
            "none" => Some("Neither namespaces nor Landlock for TCP (Linux 6.7) can be had here, so a real service is refused unless the rules grant it the host's network."),
            _ => None,
        });
        if !self.fixed_addresses {
            advice.push("Address randomisation cannot be turned off here, so a program that goes by the order of its pointers will not repeat a seed's figures.");
        }
        if self.cpu_quota.is_some() {
            advice.push("A CPU quota limits how many cores are used. Give a container whole cores, as with `docker run --cpuset-cpus`, in place of `--cpus`.");
        }
        if environment == Environment::Unpinned {
            advice.push("Allow a second core: the program then has one to itself, and the virtual clock is several times faster.");
        }
        if environment == Environment::LinuxShared {
            advice.push("Allow three physical cores, so that each process has its own.");
        }
        if self.timer_lateness.over_1ms > 0 {
            advice.push(
                "Some timers were over 1 ms late. Stop other work on this host while you measure.",
            );
        }
        if !self.realtime {
            advice.push("Permit SCHED_FIFO (`ulimit -r 2`, or CAP_SYS_NICE), so that the harness keeps its schedule beside other work.");
        }
        if self.governors.iter().any(|one| one != "performance") {
            advice.push("Hold the clock speed steady: `cpupower frequency-set -g performance`.");
        }
        if self.steal_pct > NOTABLE_STEAL {
            advice.push(
                "The hypervisor is withholding CPU time. Use dedicated cores for figures to quote.",
            );
        }
        if self.isolated.is_empty() && environment == Environment::LinuxPinned {
            advice.push("For the least noise, boot with isolcpus= for three cores, and run tailbench on them with taskset.");
        }
        advice.into_iter().map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use tailbench_runner::Sandbox;
    use tailbench_runner::cores::Topology;

    use super::*;

    fn ideal() -> Findings {
        let mut host = Host::detect(&Topology(Vec::new()));
        host.environment = Environment::LinuxPinned;
        host.sandbox = Sandbox::Full;
        Findings {
            host,
            service_sandbox: "namespaces",
            fixed_addresses: true,
            cores: vec![1, 2, 3],
            isolated: vec![1, 2, 3],
            cpu_quota: None,
            wall_lanes: 1,
            virtual_lanes: 1,
            governors: vec!["performance".into()],
            steal_pct: 0.0,
            realtime: true,
            timer_lateness: Delays {
                samples: 1000,
                ..Delays::default()
            },
            socket_round_trip: Delays::default(),
            turn_us: 0.3,
            rustc: Some("rustc".into()),
            toolchain_advice: None,
        }
    }

    #[test]
    fn each_shortcoming_rules_out_its_classes_and_has_its_advice() {
        assert!(
            ideal().classes().iter().all(|support| support.supported)
                && ideal().advice().is_empty()
        );
        type Spoil = fn(&mut Findings);
        let cases: [(Spoil, usize, &str); 13] = [
            (
                |found| found.service_sandbox = "landlock",
                4,
                "port numbers",
            ),
            (|found| found.service_sandbox = "none", 4, "is refused"),
            (|found| found.fixed_addresses = false, 4, "pointers"),
            (|found| found.cpu_quota = Some(3), 4, "CPU quota"),
            (
                |found| (found.rustc, found.toolchain_advice) = (None, Some("Install Rust".into())),
                0,
                "Install Rust",
            ),
            (
                |found| found.timer_lateness.over_1ms = 11,
                1,
                "Stop other work",
            ),
            (
                |found| found.timer_lateness.over_1ms = 3,
                2,
                "Stop other work",
            ),
            (
                |found| found.host.environment = Environment::LinuxShared,
                3,
                "three physical cores",
            ),
            (
                |found| found.host.sandbox = Sandbox::NoLandlock,
                3,
                "Landlock",
            ),
            (|found| found.realtime = false, 4, "SCHED_FIFO"),
            (
                |found| found.governors.push("powersave".into()),
                4,
                "cpupower",
            ),
            (|found| found.steal_pct = 5.0, 4, "hypervisor"),
            (|found| found.isolated.clear(), 4, "isolcpus"),
        ];
        for (spoil, classes, words) in cases {
            let mut findings = ideal();
            spoil(&mut findings);
            let supported = findings.classes().into_iter().filter(|one| one.supported);
            assert_eq!(supported.count(), classes, "{words}");
            assert!(
                matches!(&findings.advice()[..], [only] if only.contains(words)),
                "{words}"
            );
        }
    }
}
