//! A replay on one core: the program is loaded, as a library, into a fork that runs the world too.
//!
//! No turn crosses between cores, so each core can run a replay of its own. But the seed is in the program's process, and
//! its CPU time is not told from the harness's. So this is never for a verdict's candidate.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use rustix::event::{PollFd, PollFlags, Timespec};
use tailbench_model::{Draws, Nanos, Report};
use tailbench_wire::{ENTRY, FIRST_FD, FromProgram, ToProgram};

use super::meter::Meter;
use super::{Instances, Mailboxes, drive};
use crate::error::{Error, Fault};
use crate::host::Stop;
use crate::host::cores::Pinned;
use crate::host::kernel::cpu_time;
use crate::process::fork::{Fork, Setting};
use crate::process::log::BoundedLog;
use crate::replay::{Job, Replay, patience};

/// What `rustc` calls the library, which it puts beside the binary.
pub const LIBRARY: &str = "libprogram.so";

/// For the world's side.
const STACK: usize = 1 << 20;

thread_local! {
    /// In a fork: the world, which runs whenever the program waits for it.
    static WORLD: Cell<*mut Coroutine<(), (), ()>> = const { Cell::new(std::ptr::null_mut()) };
}

/// Runs `job`, whose program was also built as a library. `None` if anything at all went wrong, or it may be too slow for
/// the `horizon`: a replay in a process of its own then says what.
pub fn replay_inside(job: &Job<'_>, horizon: Option<Nanos>) -> Result<Option<Replay>, Error> {
    let scenario = &job.scenario.drawn(job.seed);
    let library = std::path::absolute(job.binary.with_file_name(LIBRARY))?;
    let path = CString::new(library.as_os_str().as_bytes()).map_err(io::Error::from)?;
    let (mut mailboxes, memory) = Mailboxes::new(Draws::new(job.seed).entropy(), false)?;
    mailboxes.ask_for(scenario.instances());
    mailboxes.answer_by(take_a_turn);
    let (mut results, to_results) = io::pipe()?;
    let (output, to_output) = io::pipe()?;
    let setting = Setting {
        library: &library,
        instances: scenario.instances(),
        params: job.params,
        output: to_output.into(),
        channels: [memory, to_results.into()],
    };
    let _pinned = Pinned::to(job.lane.program);
    let fork = Fork::start(setting, || {
        play(&Job { scenario, ..*job }, &mut mailboxes, &path)
    })?;
    let log = std::thread::Builder::new().spawn(|| BoundedLog::drain(output))?;

    let mut meter = Meter::new(scenario.window.duration);
    let mut moved = Instant::now();
    loop {
        let slice = Timespec::try_from(Stop::SLICE).ok();
        let ready = rustix::event::poll(
            &mut [PollFd::new(&results.as_fd(), PollFlags::IN)],
            slice.as_ref(),
        );
        job.stop.check()?;
        let (now, turns) = mailboxes.progress();
        if meter.turns != u64::from(turns) {
            moved = Instant::now();
        }
        // Nearly every turn has a message.
        (meter.turns, meter.messages) = (turns.into(), turns.into());
        meter.read(now, Nanos(cpu_time(fork.pid()).as_nanos() as u64));
        if moved.elapsed() > patience() || horizon.is_some_and(|horizon| meter.too_slow(horizon)) {
            return Ok(None);
        } else if ready == Ok(1) {
            break;
        }
    }
    let report = read_report(&mut results);
    drop(fork);
    let log = log.join().unwrap_or_default();
    let replay = |report| Replay {
        report,
        turns: meter.turns,
        log: log.text(),
        ..Replay::default()
    };
    let mut replay = report
        .filter(|_| !log.flooded())
        .and_then(|report| replay(report).answered().ok());
    replay
        .iter_mut()
        .for_each(|replay| replay.report.drawn = job.scenario.is_family());
    Ok(replay)
}

/// It comes with its length, since another fork may hold the pipe open for a moment.
fn read_report(results: &mut impl Read) -> Option<Report> {
    let (mut len, mut bytes) = ([0; 8], Vec::new());
    results.read_exact(&mut len).ok()?;
    results
        .take(u64::from_le_bytes(len))
        .read_to_end(&mut bytes)
        .ok()?;
    Report::from_bytes(&bytes)
}

/// In the fork: lets the program run, with the world beside it.
fn play(job: &Job<'_>, mailboxes: &mut Mailboxes, library: &CString) {
    let Ok(stack) = DefaultStack::new(STACK) else {
        return;
    };
    let world = move |program: &Yielder<(), ()>, ()| {
        let mut beside = Beside { mailboxes, program };
        let greeted = beside.await_greetings(job.scenario.instances());
        let Ok(report) = greeted.and_then(|()| drive(job.scenario, job.seed, &mut beside, None))
        else {
            return;
        };
        let bytes = report.to_bytes();
        // SAFETY: the fork was given it for this, and nothing else takes it.
        let mut results = unsafe { File::from_raw_fd(FIRST_FD + 1) };
        let _ = results.write_all(&[&(bytes.len() as u64).to_le_bytes(), &*bytes].concat());
    };
    type Main = unsafe extern "C" fn(c_int, *const *const c_char) -> c_int;
    let arguments = [c"program".as_ptr(), std::ptr::null()];
    // SAFETY: the process ends before this function's borrows do. The library is a program, whose entry has this signature.
    unsafe {
        let mut world = Coroutine::with_stack_unchecked(stack, world);
        WORLD.set(&raw mut world);
        let loaded = libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let main = if loaded.is_null() {
            loaded
        } else {
            libc::dlsym(loaded, ENTRY.as_ptr())
        };
        if !main.is_null() {
            std::mem::transmute::<*mut libc::c_void, Main>(main)(1, arguments.as_ptr());
        }
        libc::_exit(1);
    }
}

/// The program calls this once it has posted. The process ends with the world.
extern "C" fn take_a_turn() {
    // SAFETY: `play` has set it, and is still running further down this thread.
    unsafe {
        if (*WORLD.get()).resume(()).as_return().is_some() {
            libc::_exit(0);
        }
    }
}

/// The program, as the world in its process sees it.
struct Beside<'a> {
    mailboxes: &'a mut Mailboxes,
    program: &'a Yielder<(), ()>,
}

impl Beside<'_> {
    /// The first instance has posted already.
    fn await_greetings(&mut self, instances: usize) -> Result<(), Error> {
        let mut greetings = Vec::new();
        self.mailboxes.read(&mut greetings).map_err(Fault::from)?;
        for instance in 1..self.mailboxes.instances() {
            self.begin(instance, Nanos::ZERO, &[]);
            self.end(instance, &mut greetings)?;
        }
        if greetings != vec![FromProgram::Ready; instances] {
            return Err(Fault::Garbage("no greeting".into()).into());
        }
        Ok(())
    }
}

impl Instances for Beside<'_> {
    #[inline]
    fn begin(&mut self, instance: usize, now: Nanos, inbox: &[ToProgram]) {
        self.mailboxes.address(instance);
        self.mailboxes.post(now, inbox);
    }

    #[inline]
    fn end(&mut self, _: usize, outbox: &mut Vec<FromProgram>) -> Result<Nanos, Error> {
        self.program.suspend(());
        Ok(self.mailboxes.read(outbox).map_err(Fault::from)?)
    }
}
