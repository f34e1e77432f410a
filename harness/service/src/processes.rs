//! The harness's processes in a replay, as the conductor holds them.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use tailbench_runner::roles::{Child, Control, ROLE_COMMAND, readable};
use tailbench_runner::{BoundedLog, Error, Fault, Lane, Stop};
use tailbench_wire::socket::Listener;

use crate::containers::{self, Engine};
use crate::roles::keeper::Launch;
use crate::roles::{DOWNSTREAMS, KEEPER, LOADGEN};
use crate::sandbox::Isolation;
use crate::service::Containers;

/// How long the keeper has to end the service's processes and remove its containers.
const CLEARING: Duration = Duration::from_secs(60);

/// How long Docker has to start the anchor.
const ANCHORING: Duration = Duration::from_secs(60);

/// One of the harness's processes.
pub struct Role {
    pub control: Control,
    /// `None` in a container.
    child: Option<Child>,
    name: &'static str,
}

/// The downstreams' role and the load generator's, each with its name in messages and its core.
fn both(lane: Lane) -> [(&'static str, &'static str, Option<usize>); 2] {
    [
        (DOWNSTREAMS, "the downstreams", lane.downstreams),
        (LOADGEN, "the load generator", lane.loadgen),
    ]
}

/// Gives the role's socket too.
fn spawn(
    launcher: &Path,
    (role, name, core): (&str, &'static str, Option<usize>),
    output: Option<io::PipeWriter>,
) -> Result<(Control, Child), Error> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(launcher);
    command
        .arg0("tailbench")
        .args([ROLE_COMMAND, role])
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    if let Some(output) = output {
        command
            .env_clear()
            .stdout(output.try_clone()?)
            .stderr(output);
    }
    let child = Child::on_core(command, vec![theirs.into()], core)
        .map_err(|error| Error::Harness(format!("cannot start {name}: {error}")))?;
    Ok((Control::new(ours, name), child))
}

impl Role {
    /// The downstreams and the load generator.
    pub fn on_this_host(launcher: &Path, lane: Lane) -> Result<[Self; 2], Error> {
        let [downstreams, loadgen] = both(lane).map(|role| {
            let (control, child) = spawn(launcher, role, None)?;
            Ok::<_, Error>(Self {
                control,
                child: Some(child),
                name: role.1,
            })
        });
        Ok([downstreams?, loadgen?])
    }

    /// Fails once a signal from outside has kept it stopped.
    pub fn check(&mut self) -> Result<(), Error> {
        self.child
            .as_mut()
            .map_or(Ok(()), |child| child.check_running(self.name))
    }
}

/// The keeper, with what the service prints.
pub struct Keeper {
    pub control: Control,
    child: Child,
    pub isolation: Isolation,
    log: JoinHandle<BoundedLog>,
    /// The anchor lives while this is open.
    anchor: Option<Control>,
}

impl Keeper {
    /// With the first of `choices` that the host allows. It will remove the containers of the replay `name`.
    pub fn start(
        launcher: &Path,
        choices: &[Isolation],
        name: Option<&str>,
        core: Option<usize>,
        stop: &Stop,
    ) -> Result<Option<Self>, Error> {
        for &isolation in choices {
            let (output, writer) = io::pipe()?;
            let (mut control, child) = spawn(
                launcher,
                (KEEPER, "the service's keeper", core),
                Some(writer),
            )?;
            control.send(&(
                isolation,
                name.map(|name| (Engine::of_this_process(), name)),
            ))?;
            if control.receive(stop)? {
                let log = std::thread::Builder::new().spawn(|| BoundedLog::drain(output))?;
                return Ok(Some(Self {
                    control,
                    child,
                    isolation,
                    log,
                    anchor: None,
                }));
            }
        }
        Ok(None)
    }

    pub fn pid(&self) -> Pid {
        self.child.pid()
    }

    /// Has it run one of Docker's commands.
    pub fn launch_docker(&mut self, command: String) -> Result<(), Error> {
        self.control.send(&Launch {
            command,
            folder: "/".into(),
            variables: Engine::of_this_process().0,
            confinement: None,
        })
    }

    /// Starts the anchor of the replay `name`, and in it the downstreams and the load generator.
    pub fn anchor(
        &mut self,
        (name, containers): (&str, &Containers),
        launcher: &Path,
        lane: Lane,
        scratch: &Path,
        stop: &Stop,
    ) -> Result<[Role; 2], Error> {
        let socket = scratch.join("conductor.sock");
        let listener = Listener::bind(&socket)?;
        self.launch_docker(containers::anchor_command(
            name, containers, launcher, &socket,
        )?)?;
        let start = Instant::now();
        let accept = |name| {
            while readable([listener.as_fd()], Stop::SLICE) == [false] {
                stop.check()?;
                if self.control.has_message_within(Duration::ZERO) || start.elapsed() > ANCHORING {
                    return Err(Error::Harness("Docker did not start the harness's container; its engine must be on this host, and not in a virtual machine".into()));
                }
            }
            Ok(Control::new(listener.accept()?, name))
        };
        let mut anchor = accept("the harness's container")?;
        let [downstreams, loadgen] = both(lane).map(|(role, name, core)| {
            anchor.send(&(role, core))?;
            Ok::<_, Error>(Role {
                control: accept(name)?,
                child: None,
                name,
            })
        });
        self.anchor = Some(anchor);
        Ok([downstreams?, loadgen?])
    }

    /// Fails if the service has ended, or does so `within` this time.
    pub fn check(&mut self, within: Duration, stop: &Stop) -> Result<(), Error> {
        if self.control.has_message_within(within) {
            let status = self.control.receive::<Result<Option<i32>, Error>>(stop)??;
            return Err(ended(ExitStatus::from_raw(status.unwrap_or_default())));
        } else if self.log.is_finished() {
            // The keeper holds the output open, so only a flood ends the reading.
            return Err(Fault::FloodedOutput.into());
        }
        Ok(())
    }

    /// Ends every process of the service, and gives what they printed.
    pub fn finish(mut self) -> BoundedLog {
        drop(self.control);
        self.child.ends_within(CLEARING);
        let _ = self.child.kill();
        self.log.join().unwrap_or_default()
    }
}

/// What would keep a service that is not a container from this host's network. `None` if nothing can.
pub fn isolation(launcher: &Path, stop: &Stop) -> Result<Option<Isolation>, Error> {
    let keeper = Keeper::start(launcher, &Isolation::BEST_FIRST, None, None, stop)?;
    Ok(keeper.map(|keeper| {
        let isolation = keeper.isolation;
        keeper.finish();
        isolation
    }))
}

/// The shell gives 128 more than the number of a signal that ended its command.
fn ended(status: ExitStatus) -> Error {
    let signal = status
        .signal()
        .or(status.code().and_then(|code| code.checked_sub(128)));
    match signal.filter(|&signal| signal == libc::SIGKILL) {
        Some(_) => {
            Error::Harness("SIGKILL ended the service; the host may be short of memory".into())
        }
        None => Fault::Exited(status.to_string()).into(),
    }
}
