//! The wall clock: `loadgen ⇄ program ⇄ downstreams`, three pinned processes over Unix sockets.

pub mod by_hand;
mod control;
mod downstreams;
mod link;
mod loadgen;
mod pacer;
pub mod probe;

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use self::control::{Brief, Control};
use self::loadgen::Measured;
pub use self::pacer::Pacer;
use crate::child::{Child, inherited, stopped};
use crate::cores::Pinned;
use crate::kernel::usage;
use crate::program::Program;
use crate::{Clock, Code, Error, Fault, Job, Keep, Replay, Stop};

/// The most requests that a wall replay may be expected to have: it keeps them all in memory.
pub const MAX_REQUESTS: f64 = 5e6;

/// The hidden subcommand under which a launcher calls [`play_role`].
pub const ROLE_COMMAND: &str = "__role";

/// Runs `job` on the wall clock, in three fresh processes.
///
/// `launcher` is a binary that, given [`ROLE_COMMAND`] and a role's name, calls [`play_role`].
pub fn replay(job: &Job<'_>, launcher: &Path, keep: Keep<'_>) -> Result<Replay, Error> {
    // This thread and the one that reads the program's output stay off the program's core.
    let _pinned = Pinned::to(job.lane.downstreams);
    let pair = || UnixStream::pair().map(|(a, b)| (OwnedFd::from(a), OwnedFd::from(b)));
    let (requests, calls, between, (conductor, to_conductor)) =
        (pair()?, pair()?, pair()?, pair()?);
    let role = |name: &str, channels, core| {
        let mut command = Command::new(launcher);
        command
            .arg0("tailbench")
            .args([ROLE_COMMAND, name])
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        Child::pinned(command, channels, core, None)
            .map_err(|error| Error::Harness(format!("cannot start the {name} role: {error}")))
    };
    let mut downstreams = role(
        "downstreams",
        vec![calls.0, between.0],
        job.lane.downstreams,
    )?;
    let mut loadgen = role(
        "loadgen",
        vec![requests.0, between.1, to_conductor],
        job.lane.loadgen,
    )?;
    let mut program = Program::start(job, Clock::Wall, vec![requests.1, calls.1])?;

    let mut control = Control::new(conductor.into(), "the load generator");
    let result = (|| {
        control.send(&Brief::new(job.scenario, job.seed))?;
        while !control.has_message_within(Stop::SLICE) {
            job.stop.check()?;
            downstreams.check_running("the downstreams")?;
            loadgen.check_running("the load generator")?;
            program.child.check_running("the program")?;
            // If the program has ended, the load generator says whose fault that was.
            if let Err(flood @ Fault::FloodedOutput) = program.check() {
                return Err(flood.into());
            }
        }
        let measured = control.receive::<Result<Measured, Error>>(job.stop)??;
        // A short replay can end before a stop has lasted long enough to be noticed above.
        if program.child.is_stopped() {
            return Err(stopped("the program"));
        }
        let mut replay = measured.score(job.scenario, keep);
        replay
            .processes
            .insert("program".into(), usage(program.child.pid()));
        replay.answered()
    })();
    // Its end closes the program's socket, which tells the program that the replay is over.
    drop(loadgen);
    let (replay, log) = program.finish(result)?;
    Ok(Replay { log, ..replay })
}

/// The whole life of a harness role that [`replay`] started.
pub fn play_role(name: &str) -> ExitCode {
    let _ = std::ffi::CString::new(name).map(|name| rustix::thread::set_name(&name));
    let played = match name {
        "loadgen" => inherited().map(play_loadgen),
        _ => inherited().map(play_downstreams),
    };
    match played {
        // A role holds its sockets open until it is killed. If it ends sooner, its peer reports that.
        Ok(_) => ExitCode::FAILURE,
        Err(error) => Code::InvalidCli
            .problem(error, "See `tailbench --help`.")
            .print(),
    }
}

fn play_loadgen([program, downstreams, conductor]: [UnixStream; 3]) -> Result<(), Error> {
    let stop = Stop::default();
    let mut conductor = Control::new(conductor, "tailbench");
    let mut downstreams = Control::new(downstreams, "the downstreams");
    let brief: Brief = conductor.receive(&stop)?;
    let prepared = downstreams.prepare(&brief, &stop);
    conductor
        .send(&prepared.and_then(|()| loadgen::run(&brief, &program, &mut downstreams, &stop)))?;
    conductor.receive(&stop)
}

fn play_downstreams([program, loadgen]: [UnixStream; 2]) -> Result<(), Error> {
    let stop = Stop::default();
    let mut loadgen = Control::new(loadgen, "the load generator");
    let brief = loadgen.accept_brief(None, &stop)?;
    downstreams::serve(&brief, &program, &mut loadgen, &stop)?;
    loadgen.receive(&stop)
}
