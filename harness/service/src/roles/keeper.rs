//! The keeper's role: it makes the sandbox, starts the service in it, and lets none of its processes outlive the replay.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use tailbench_runner::roles::{Control, ROLE_COMMAND, usage};
use tailbench_runner::{Error, Stop, Usage};

use super::SERVICE;
use crate::containers::Engine;
use crate::sandbox::{self, Confinement, Isolation};
use crate::variables::Variables;

/// All that starting a service needs.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub command: String,
    pub folder: PathBuf,
    pub variables: Variables,
    /// `None` for Docker's own command.
    pub confinement: Option<Confinement>,
}

/// Is told the [`Isolation`] to make and the name of any containers, and says whether it could. Is given a [`Launch`] for each
/// instance, and says how one ended, if any does. Once its socket closes, however that comes about, it ends every process
/// below it, and removes those containers.
pub fn play(mut control: Control) -> Result<(), Error> {
    let stop = Stop::default();
    process::set_parent_process_death_signal(None)?;
    // The service must not inherit it.
    rustix::io::fcntl_setfd(&control, rustix::io::FdFlags::CLOEXEC)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    // The service runs ahead of other work on its core, where that is permitted.
    let _ = process::setpriority_process(None, -20);
    let (isolation, containers): (Isolation, Option<(Engine, String)>) = control.receive(&stop)?;
    let made = match isolation {
        Isolation::Namespaces => sandbox::make().is_ok(),
        Isolation::Landlock => sandbox::can_limit_ports(),
        Isolation::None => true,
    };
    control.send(&made)?;
    let ended = keep(&mut control);
    let _ = control
        .send(&ended.map_err(|error| Error::Harness(format!("cannot start the service: {error}"))));
    let _ = control.receive::<()>(&stop);
    // Each that dies leaves its children to this process.
    loop {
        for pid in descendants(process::getpid()) {
            let _ = process::kill_process(pid, Signal::KILL);
        }
        if process::wait(WaitOptions::empty()).is_err() {
            break;
        }
    }
    if let Some((engine, name)) = containers {
        engine.clear(&name);
    }
    Ok(())
}

/// Starts each instance that it is given, until one of them ends or the conductor does.
fn keep(control: &mut Control) -> Result<Option<i32>, Error> {
    let mut instances = Vec::new();
    loop {
        while control.has_message_within(Stop::SLICE) {
            let Ok(launch) = control.receive(&Stop::default()) else {
                return Ok(None);
            };
            instances.push(start(&launch)?);
        }
        // The first is the first process of their namespace, which cannot end until the others have been waited for.
        let mut ended = None;
        for instance in instances.iter_mut().rev() {
            ended = instance.try_wait()?.or(ended);
        }
        if let Some(status) = ended {
            return Ok(Some(status.into_raw()));
        }
    }
}

fn start(launch: &Launch) -> Result<Child, Error> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("tailbench").args([ROLE_COMMAND, SERVICE]);
    // A group of its own, so that `kill 0` in a script does not end its keeper.
    let service = command
        .stdin(OwnedFd::from(theirs))
        .process_group(0)
        .spawn()?;
    drop(command);
    let mut ours = Control::new(ours, "the service");
    ours.send(launch)?;
    // Its socket closes as it becomes the service, so a message is a failure.
    if let Ok(error) = ours.receive::<Error>(&Stop::default()) {
        return Err(error);
    }
    Ok(service)
}

/// Is given a [`Launch`] on its standard input, confines itself, and becomes the shell that runs the command.
pub fn become_the_service() -> io::Result<()> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let mut keeper = Control::new(socket.into(), "the keeper");
    let launch: Launch = keeper.receive(&Stop::default()).map_err(io::Error::other)?;
    let start = || -> io::Result<std::convert::Infallible> {
        launch
            .confinement
            .as_ref()
            .map_or(Ok(()), Confinement::enter)?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The shell stays, since the first process of a namespace is deaf to the signals that end a program.
        let script = format!("{}\nexit $?", launch.command);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).current_dir(&launch.folder);
        Err(shell
            .env_clear()
            .envs(&launch.variables)
            .stdin(Stdio::null())
            .exec())
    };
    let Err(failure) = start();
    keeper.send(&Error::from(failure)).map_err(io::Error::other)
}

/// Every process below `top`.
fn descendants(top: Pid) -> Vec<Pid> {
    let with_parent = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // After the name come the state and the parent.
        let parent = String::from_utf8_lossy(&stat)
            .rsplit_once(") ")?
            .1
            .split(' ')
            .nth(1)?
            .parse()
            .ok()?;
        Some((pid, Pid::from_raw(parent)?))
    };
    let all = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = Vec::from_iter(all.filter_map(with_parent));
    let mut found = vec![top];
    let mut next = 0;
    while let Some(&above) = found.get(next) {
        found.extend(
            all.iter()
                .filter(|(_, parent)| *parent == above)
                .map(|(pid, _)| *pid),
        );
        next += 1;
    }
    found.split_off(1)
}

/// What the processes below `keeper` have used together.
pub fn service_usage(keeper: Pid) -> Usage {
    descendants(keeper).into_iter().map(usage).sum()
}

/// What the containers whose first processes are `firsts` have used together.
pub fn containers_usage(firsts: &[Pid]) -> Usage {
    let below = firsts.iter().copied().flat_map(descendants);
    below.chain(firsts.iter().copied()).map(usage).sum()
}
