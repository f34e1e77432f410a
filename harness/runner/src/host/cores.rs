//! Which process runs on which core.

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How well the three processes of a wall replay are kept apart, worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Environment {
    /// The program may share a core with the harness.
    Unpinned,
    /// The program is alone on a core, and the harness roles share another.
    LinuxShared,
    /// Each has a physical core to itself.
    LinuxPinned,
}

serde_plain::derive_display_from_serialize!(Environment);

/// One logical CPU.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// The kernel's number for it.
    pub id: usize,
    /// The same for SMT siblings.
    pub physical: usize,
    /// Whether the kernel keeps other work off it.
    pub isolated: bool,
}

/// The cores for one replay at a time. `None` leaves a process unpinned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lane {
    pub program: Option<usize>,
    /// The CPU of the load generator, or on the virtual clock of the whole harness.
    pub loadgen: Option<usize>,
    /// The CPU of the downstreams' role, on the wall clock.
    pub downstreams: Option<usize>,
}

/// The CPUs that may be used.
#[derive(Clone, Debug)]
pub struct Topology(pub Vec<Cpu>);

impl Topology {
    /// This thread's allowed set, or as much of it as the CPU quota pays for.
    pub fn of_host() -> Self {
        let isolated = listed("isolated");
        let cpu = |id| Cpu {
            id,
            physical: first_sibling(id),
            isolated: isolated.contains(&id),
        };
        // A container's name is its own, and the same for all its processes.
        let name =
            BuildHasherDefault::<DefaultHasher>::new().hash_one(rustix::system::uname().nodename());
        Self(allowed(None).into_iter().map(cpu).collect()).within(quota(), name as usize)
    }

    /// `quota` of the CPUs. Replays spin, so with any more of them busy the kernel would stop them all for part of every
    /// period. Containers with a quota all see the same CPUs, so `pick` chooses which, unless some are isolated.
    fn within(mut self, quota: Option<usize>, pick: usize) -> Self {
        if let Some(quota) = quota {
            let mut best = self.usable();
            if !self.0.iter().any(|cpu| cpu.isolated) {
                let groups = (best.len() / quota).max(1);
                best.rotate_left(pick % groups * quota);
            }
            best.truncate(quota);
            self.0.retain(|cpu| best.contains(&cpu.id));
        }
        self
    }

    /// One CPU of each physical core, best first: isolated ones, then from the top, since interrupts
    /// favour the low numbers. SMT siblings are used only when there is no second core.
    fn usable(&self) -> Vec<usize> {
        let mut cpus = self.0.clone();
        cpus.sort_by_key(|cpu| std::cmp::Reverse((cpu.isolated, cpu.id)));
        let mut seen = HashSet::new();
        let mut apart = cpus.clone();
        apart.retain(|cpu| seen.insert(cpu.physical));
        if apart.len() < 2 {
            apart = cpus.into_iter().take(2).collect();
        }
        apart.iter().map(|cpu| cpu.id).collect()
    }

    /// Disjoint sets of `width` cores, with the best cores for the programs. At least one lane.
    fn lanes(&self, width: usize) -> Vec<Lane> {
        let cores = self.usable();
        let width = width.min(cores.len());
        if width < 2 {
            return vec![Lane::default()];
        }
        let (programs, harness) = cores.split_at(cores.len() / width);
        let lane = |(&program, harness): (&usize, &[usize])| Lane {
            program: Some(program),
            loadgen: harness.first().copied(),
            downstreams: harness.last().copied(),
        };
        programs
            .iter()
            .zip(harness.chunks(width - 1))
            .map(lane)
            .collect()
    }

    /// Where wall replays can run side by side.
    pub fn wall_lanes(&self) -> Vec<Lane> {
        self.lanes(3)
    }

    /// Where virtual replays can run side by side.
    pub fn virtual_lanes(&self) -> Vec<Lane> {
        self.lanes(2)
    }

    /// Where replays can run side by side that have the world in the program's process: one on each core.
    pub fn narrow_lanes(&self) -> Vec<Lane> {
        let lane = |core| Lane {
            program: core,
            loadgen: core,
            downstreams: core,
        };
        match &self.usable()[..] {
            [] | [_] => vec![Lane::default()],
            cores => cores.iter().map(|&core| lane(Some(core))).collect(),
        }
    }

    /// What a wall replay will get, if pinning works.
    pub fn planned(&self) -> Environment {
        let lane = self.wall_lanes()[0];
        self.environment([
            lane.program.as_slice(),
            lane.loadgen.as_slice(),
            lane.downstreams.as_slice(),
        ])
    }

    fn physical(&self, id: usize) -> usize {
        let cpu = self.0.iter().find(|cpu| cpu.id == id);
        // A process in another container may have a CPU that this one has not.
        cpu.map_or_else(|| first_sibling(id), |cpu| cpu.physical)
    }

    /// What holds when the program and the two harness roles may run on these CPUs.
    pub fn environment(&self, allowed: [&[usize]; 3]) -> Environment {
        let [&[program], &[loadgen], &[downstreams]] = allowed else {
            return Environment::Unpinned;
        };
        let [a, b, c] = [program, loadgen, downstreams].map(|id| self.physical(id));
        if a != b && a != c && b != c {
            Environment::LinuxPinned
        } else if program != loadgen && program != downstreams {
            Environment::LinuxShared
        } else {
            Environment::Unpinned
        }
    }
}

/// The CPUs in one of the kernel's files about them.
fn listed(file: &str) -> Vec<usize> {
    let text = fs::read_to_string(format!("/sys/devices/system/cpu/{file}"));
    parse_list(&text.unwrap_or_default())
}

fn first_sibling(id: usize) -> usize {
    let siblings = listed(&format!("cpu{id}/topology/thread_siblings_list"));
    siblings.first().copied().unwrap_or(id)
}

/// Reads the kernel's `0-3,8` form.
fn parse_list(list: &str) -> Vec<usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

/// The CPUs on which `pid`, or this thread, may run.
pub fn allowed(pid: Option<Pid>) -> Vec<usize> {
    sched_getaffinity(pid).map_or(Vec::new(), |set| {
        (0..CpuSet::MAX_CPU)
            .filter(|&cpu| set.is_set(cpu))
            .collect()
    })
}

/// How many whole CPUs the control group's quota pays for, if that is fewer than are allowed.
pub fn quota() -> Option<usize> {
    let paid_for = std::thread::available_parallelism().ok()?.get();
    (paid_for < allowed(None).len()).then_some(paid_for)
}

/// Tries to keep `pid`, or this thread, on `core`.
pub(crate) fn pin(pid: Option<Pid>, core: usize) {
    let mut set = CpuSet::new();
    set.set(core);
    let _ = sched_setaffinity(pid, &set);
}

/// Keeps this thread on one core until dropped.
pub struct Pinned(Option<CpuSet>);

impl Pinned {
    /// Does nothing for `None`.
    pub fn to(core: Option<usize>) -> Self {
        Self(core.and_then(|core| sched_getaffinity(None).ok().inspect(|_| pin(None, core))))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Some(before) = &self.0 {
            let _ = sched_setaffinity(None, before);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Environment::*;
    use super::*;

    /// CPUs whose numbers are equal modulo `cores` are siblings.
    fn made_up(allowed: &str, cores: usize, isolated: &str) -> Topology {
        let cpu = |id| Cpu {
            id,
            physical: id % cores,
            isolated: parse_list(isolated).contains(&id),
        };
        Topology(parse_list(allowed).into_iter().map(cpu).collect())
    }

    fn cpus(lane: &Lane) -> Vec<usize> {
        let mut cpus: Vec<_> = [lane.program, lane.loadgen, lane.downstreams]
            .into_iter()
            .flatten()
            .collect();
        cpus.dedup();
        cpus
    }

    #[test]
    fn lanes_and_the_environment_follow_the_physical_cores_that_are_allowed() {
        let cases = [
            (made_up("5", 8, ""), Unpinned, 1, 1),
            (made_up("4,6", 8, ""), LinuxShared, 1, 1),
            (made_up("0-1", 1, ""), LinuxShared, 1, 1),
            (made_up("0-3", 2, ""), LinuxShared, 1, 1),
            (made_up("9-11", 16, ""), LinuxPinned, 1, 1),
            (made_up("0-15", 8, ""), LinuxPinned, 2, 4),
            (made_up("0-63", 64, ""), LinuxPinned, 21, 32),
        ];
        for (topology, environment, wall, virtuals) in cases {
            let wall_lanes = topology.wall_lanes();
            let virtual_lanes = topology.virtual_lanes();
            assert_eq!(
                (topology.planned(), wall_lanes.len(), virtual_lanes.len()),
                (environment, wall, virtuals),
                "{topology:?}"
            );
            for lanes in [wall_lanes, virtual_lanes] {
                let used: Vec<usize> = lanes.iter().flat_map(cpus).collect();
                let is_allowed = |&id: &usize| topology.0.iter().any(|cpu| cpu.id == id);
                assert!(used.iter().all(is_allowed));
                let physical: HashSet<_> = used.iter().map(|&id| topology.physical(id)).collect();
                assert!(
                    physical.len() == used.len() || topology.0.len() == 2,
                    "{lanes:?}"
                );
            }
        }
    }

    #[test]
    fn a_quota_bounds_the_lanes_and_the_environment() {
        for (quota, environment, wall, virtuals) in [
            (1, Unpinned, 1, 1),
            (2, LinuxShared, 1, 1),
            (8, LinuxPinned, 2, 4),
        ] {
            let topology = made_up("0-63", 32, "").within(Some(quota), 7);
            assert_eq!(topology.0.len(), quota);
            assert_eq!(topology.planned(), environment);
            assert_eq!(topology.wall_lanes().len(), wall);
            assert_eq!(topology.virtual_lanes().len(), virtuals);
        }
    }

    #[test]
    fn containers_with_a_quota_spread_over_the_host() {
        let used = |pick| made_up("0-7", 8, "").within(Some(2), pick).usable();
        assert_eq!([0, 1, 3, 4].map(used), [[7, 6], [5, 4], [1, 0], [7, 6]]);
    }

    #[test]
    fn programs_get_the_isolated_cores() {
        let lanes = made_up("0-7", 8, "1-2").wall_lanes();
        assert_eq!(
            lanes.iter().map(|lane| lane.program).collect::<Vec<_>>(),
            [Some(2), Some(1)]
        );
    }

    #[test]
    fn a_pin_that_did_not_hold_is_reported_as_unpinned() {
        let topology = made_up("0-3", 4, "");
        assert_eq!(topology.environment([&[0, 1, 2, 3], &[1], &[2]]), Unpinned);
        assert_eq!(topology.environment([&[1], &[1], &[2]]), Unpinned);
    }
}
