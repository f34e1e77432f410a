//! What a service can reach: the simulated downstreams, its own processes, and no other socket.

mod files;
#[allow(unsafe_code)]
mod namespaces;
mod sockets;

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

pub use self::files::host_sockets;
pub use self::namespaces::{join, make};
use crate::variables::Ports;

/// What keeps a service from the host's network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// It has a network of its own, with nothing but loopback, and sees only its own processes.
    Namespaces,
    /// It may open only TCP sockets, and only on the replay's ports.
    Landlock,
    /// The rules grant it the host's network, or Docker confines it.
    None,
}

impl Isolation {
    pub(crate) const BEST_FIRST: [Self; 2] = [Self::Namespaces, Self::Landlock];
}

/// Whether Landlock can limit TCP here, and seccomp the other sockets.
pub fn can_limit_ports() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let made = strict
        .handle_access(AccessNet::ConnectTcp)
        .and_then(Ruleset::create);
    made.is_ok() && tailbench_runner::roles::has_seccomp()
}

/// All that confining a service needs.
#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub isolation: Isolation,
    pub ports: Ports,
    /// The folders that it may write in, beside those of the system that anyone may.
    pub writable: [PathBuf; 2],
    /// The Unix sockets of the host, which a network namespace does not hide.
    pub host_sockets: Vec<PathBuf>,
}

impl Confinement {
    /// Confines this process and its children for good.
    pub fn enter(&self) -> io::Result<()> {
        match self.isolation {
            Isolation::Namespaces => {
                namespaces::own_mounts()?;
                files::hide(&self.host_sockets)?;
            }
            Isolation::Landlock => {}
            Isolation::None => return Ok(()),
        }
        // With these gone, not even root gets a capability back when it runs a program.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        };
        rustix::thread::set_capabilities(None, sets)?;
        rustix::thread::set_no_new_privs(true)?;
        self.landlock().map_err(io::Error::other)?;
        if self.isolation == Isolation::Landlock {
            sockets::allow_only_tcp()?;
        }
        Ok(())
    }

    /// As much as this kernel has.
    fn landlock(&self) -> Result<(), RulesetError> {
        // From version 9 this includes reaching a Unix socket that was made outside.
        let writes = AccessFs::from_write(ABI::V9) & !AccessFs::IoctlDev;
        let shared = ["/tmp", "/var/tmp", "/dev"].map(Path::new);
        let folders = self.writable.iter().map(PathBuf::as_path).chain(shared);
        let mut rules = Ruleset::default()
            .handle_access(writes)?
            .scope(Scope::from_all(ABI::V6))?;
        let mut ports = Vec::new();
        if self.isolation == Isolation::Landlock {
            rules = rules.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
            let reachable = self
                .ports
                .downstreams
                .iter()
                .flatten()
                .chain([&self.ports.service]);
            ports.extend(reachable.map(|&port| NetPort::new(port, AccessNet::ConnectTcp)));
            ports.push(NetPort::new(self.ports.service, AccessNet::BindTcp));
        }
        rules
            .create()?
            .add_rules(path_beneath_rules(folders, writes & !AccessFs::ResolveUnix))?
            .add_rules(ports.into_iter().map(Ok::<_, RulesetError>))?
            .restrict_self()
            .map(drop)
    }
}
