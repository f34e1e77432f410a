//! The harness roles started from a shell, in any order, with socket paths between them.

pub mod probe;

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::net::RecvFlags;
use tailbench_model::{Scenario, Seed};
use tailbench_wire::socket::{Listener, connect};

use crate::error::Error;
use crate::host::cores::{self, Lane, Pinned};
use crate::host::{Access, HostLock, Stop, kernel};
use crate::replay::{Keep, Replay};
use crate::wall_clock::control::{Brief, Control, readable};
use crate::wall_clock::link::Link;
use crate::wall_clock::{downstreams, loadgen};

/// One role, and where it meets the others.
pub struct Role {
    /// Its socket to the program.
    socket: PathBuf,
    /// The socket between the load generator and the downstreams.
    control: PathBuf,
    stop: Stop,
    tell: fn(String),
    /// How long the load generator waits for each of the others.
    patience: Duration,
}

impl Role {
    /// The control socket is `control.sock` beside `socket`, unless it is given. `tell` takes lines for the user.
    pub fn new(socket: PathBuf, control: Option<PathBuf>, stop: Stop, tell: fn(String)) -> Self {
        Self {
            control: control.unwrap_or_else(|| socket.with_file_name("control.sock")),
            socket,
            stop,
            tell,
            patience: Duration::MAX,
        }
    }

    /// Gives up on a process that is not there within `patience`.
    pub fn waiting_at_most(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Connects to the downstreams, and waits until they are ready for `brief`.
    fn brief_downstreams(&self, brief: &Brief) -> Result<Control, Error> {
        let socket = self.wait_for("the downstreams", &self.control)?;
        let mut downstreams = Control::new(socket, "the downstreams");
        downstreams.prepare(brief, &self.stop)?;
        Ok(downstreams)
    }

    fn wait_for(&self, whom: &str, path: &Path) -> Result<UnixStream, Error> {
        let not_yet = [ErrorKind::NotFound, ErrorKind::ConnectionRefused];
        let start = Instant::now();
        for attempt in 0_u64.. {
            match connect(path) {
                Err(error) if not_yet.contains(&error.kind()) => {}
                result => return Ok(result?),
            }
            // A program restarts between replays, which is no news.
            if attempt == 10 {
                (self.tell)(format!("loadgen: waiting for {whom} at {}", path.display()));
            }
            self.stop.check()?;
            if start.elapsed() > self.patience {
                break;
            }
            std::thread::sleep(Stop::SLICE);
        }
        let (path, seconds) = (path.display(), self.patience.as_secs());
        Err(Error::Harness(format!(
            "{whom} did not listen at {path} within {seconds} s"
        )))
    }

    /// Serves replay after replay, until it is stopped or has finished `replays` of them. Fails only if it cannot
    /// make its sockets.
    pub fn serve_downstreams(
        &self,
        scenario: &Scenario,
        lane: Lane,
        mut replays: Option<u32>,
    ) -> io::Result<()> {
        let Self { stop, tell, .. } = self;
        let programs = Listener::bind(&self.socket)?;
        let loadgens = Listener::bind(&self.control)?;
        let _pinned = Pinned::to(lane.downstreams);
        let socket = self.socket.display();
        tell(format!("downstreams: serving {} on {socket}", scenario.id));
        let serve_one = || {
            let mut loadgen = Control::new(loadgens.accept()?, "the load generator");
            let brief = loadgen.accept_brief(Some(scenario), stop)?;
            let mut links = [accept_program(&programs, &loadgen, stop)?];
            downstreams::serve(&brief, &mut links, &mut loadgen, stop)?;
            // The program would take a closed socket for the end of the replay, and leave too soon.
            let _ = loadgen.receive::<()>(stop);
            Ok::<_, Error>(())
        };
        while stop.check().is_ok() && replays != Some(0) {
            if readable([loadgens.as_fd()], Stop::SLICE) == [true] {
                match serve_one() {
                    Ok(()) => replays = replays.map(|left| left - 1),
                    Err(error) if stop.check().is_ok() => {
                        tell(format!("downstreams: replay abandoned: {error}"))
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    /// Runs one replay, as the load generator.
    pub fn replay(
        &self,
        scenario: &Scenario,
        seed: Seed,
        lane: Lane,
        keep: Keep<'_>,
    ) -> Result<Replay, Error> {
        if scenario.instances() > 1 {
            return Err(Error::Harness(format!(
                "{} has {} instances of the program, and by hand there is one; use `tailbench run`",
                scenario.id,
                scenario.instances()
            )));
        }
        let brief = Brief::new(scenario, seed);
        let mut downstreams = self.brief_downstreams(&brief)?;
        let program = self.wait_for("the program", &self.socket)?;
        let mut news = Some("loadgen: waiting for another tailbench to finish".to_owned());
        let waiting = |_| news.take().map_or((), self.tell);
        // Taken only now, so that waiting for the other two does not hold up the host.
        let _turn = HostLock::acquire(&HostLock::path(), Access::Measure, &self.stop, waiting)?;
        let _pinned = Pinned::to(lane.loadgen);
        let pid = kernel::peer(&program);
        if let (Some(pid), Some(core)) = (pid, lane.program) {
            cores::pin(Some(pid), core);
        }
        let before = pid.map(kernel::usage);
        let mut links = [Link::new(program)];
        let unscored = loadgen::run(&brief, &mut links, &mut downstreams, &self.stop)?;
        let mut replay = unscored.score(scenario, keep);
        if let Some((pid, before)) = pid.zip(before) {
            let usage = kernel::usage(pid).since(&before);
            replay.processes.insert("program".into(), usage);
        }
        replay.answered()
    }
}

/// Skips connections that are left from abandoned replays.
fn accept_program(programs: &Listener, loadgen: &Control, stop: &Stop) -> Result<Link, Error> {
    loop {
        stop.check()?;
        match readable([programs.as_fd(), loadgen.as_fd()], Stop::SLICE) {
            [true, _] => {
                let program = programs.accept()?;
                let peek = RecvFlags::PEEK | RecvFlags::DONTWAIT;
                if !matches!(rustix::net::recv(&program, &mut [0], peek), Ok((0, _))) {
                    return Ok(Link::new(program));
                }
            }
            [false, true] => {
                return Err(Error::Harness(
                    "no program connected; check its --downstreams".into(),
                ));
            }
            [false, false] => {}
        }
    }
}
