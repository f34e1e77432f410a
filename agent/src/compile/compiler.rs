//! One run of `rustc` for each program, with a clean environment.

use std::panic::resume_unwind;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use tailbench_formats::toml_file::MAX_BYTES;
use tailbench_frontend::project::PROGRAM;
use tailbench_frontend::{Code, Problem};
use tailbench_model::sha256_hex;
use tailbench_runner::Access;
use tailbench_runner::virtual_clock::LIBRARY;

use super::cache::{self, Cache, Entry};
use super::kit::Libraries;
use super::toolchain::{self, Output, Toolchain, Unfinished};
use super::{Binary, NotBuilt, ONE_FILE, compiler_output, kit};
use crate::project::{Context, Source};

/// A program is one file, so only a compiler that is stuck takes this long.
const PROGRAM_LIMIT: Duration = Duration::from_secs(120);

const FLAGS: [&str; 7] = [
    "--crate-name=program",
    "--edition=2024",
    "-Copt-level=3",
    "-Cstrip=debuginfo",
    "--error-format=json",
    "--emit=link,dep-info",
    "--out-dir=out",
];

const AS_A_BINARY: &[&str] = &["-Funsafe_code"];

/// The library's calls of `clock_gettime` and the like must reach the ABI's, not libc's.
const AS_A_LIBRARY: &[&str] = &["--crate-type=cdylib", "-Clink-arg=-Wl,-Bsymbolic"];

/// Follows a library's source, since `rustc` gives only a binary a `main` that C can call.
const C_MAIN: &str = r#"
#[unsafe(export_name = "main")]
extern "C" fn tailbench_c_main(_: ::std::ffi::c_int, _: *const *const u8) -> ::std::ffi::c_int {
    _ = main();
    1
}
"#;

/// The toolchain and the cache.
pub struct Compiler<'a> {
    context: &'a Context<'a>,
    toolchain: Toolchain,
    cache: Cache,
    kit_key: String,
    /// Whether it also builds each program as a library.
    pub is_loadable: bool,
}

impl<'a> Compiler<'a> {
    /// Finds the toolchain and the cache. Builds nothing yet.
    pub fn new(context: &'a Context<'a>) -> Result<Self, Problem> {
        let toolchain = Toolchain::find()?;
        let inputs = format!("{} {} {FLAGS:?}", kit::hash(), toolchain.description);
        Ok(Self {
            context,
            toolchain,
            cache: Cache::open(context)?,
            kit_key: sha256_hex(inputs),
            is_loadable: false,
        })
    }

    /// The compiler's version.
    pub fn rustc(&self) -> String {
        let first_line = self.toolchain.description.lines().next();
        first_line.unwrap_or_default().into()
    }

    /// The binary of `source`, compiled unless the cache has it. `what` names it in events and errors.
    pub fn build(&self, source: &Source, what: &str) -> Result<Binary, NotBuilt> {
        if source.bytes.len() > MAX_BYTES {
            return Err(NotBuilt::Source(Code::TargetFail.problem(
                format!("{what} is over {} MiB of source", MAX_BYTES >> 20),
                "Shorten it.",
            )));
        }
        if let Some(problem) = compiler_output::bad_encoding(source, what) {
            return Err(NotBuilt::Source(problem));
        }
        let hash = sha256_hex(
            [
                self.kit_key.as_bytes(),
                &[self.is_loadable.into()],
                &source.bytes,
            ]
            .concat(),
        );
        let name = format!("program-{hash}");
        let entry = match self.cache.get(&name) {
            Some(entry) => entry,
            None => {
                let _turn = self.context.turn(Access::Build)?;
                let kit = self.kit(Libraries::of(&source.bytes))?;
                self.cache.get_or_build(&name, self.context, |work| {
                    self.compile(source, what, &kit, work)
                })?
            }
        };
        Ok(Binary {
            path: entry.path.join("program"),
            is_loadable: self.is_loadable,
            _entry: Some(entry),
        })
    }

    fn kit_name(&self, libraries: Libraries) -> String {
        let hash = sha256_hex(format!("{} {libraries:?}", self.kit_key));
        format!("kit-{hash}")
    }

    /// The built kit. Building it is a cost of the host's, once, so it does not count towards a time limit.
    fn kit(&self, libraries: Libraries) -> Result<Entry, Problem> {
        let build = |work: &Path| kit::build(libraries, &self.toolchain, work, self.context);
        let name = self.kit_name(libraries);
        let get = || self.cache.get_or_build(&name, self.context, build);
        self.context.stop.off_the_clock(get)
    }

    /// Puts a copy of the built kit in the cache at `other`, which then needs no network. The one with tower goes
    /// too, if it has been built.
    pub fn share_kit(&self, other: &Path) -> Result<(), Problem> {
        let _turn = self.context.turn(Access::Build)?;
        let with_tower = self.cache.get(&self.kit_name(Libraries::WithTower));
        let kits = [Some(self.kit(Libraries::Plain)?), with_tower];
        for kit in kits.iter().flatten() {
            Self::copy_kit(&kit.path, other).map_err(cache::unwritable)?;
        }
        Ok(())
    }

    fn copy_kit(kit: &Path, other: &Path) -> io::Result<()> {
        let copy = other.join(kit.file_name().unwrap_or_default());
        fs::create_dir_all(&copy)?;
        for file in fs::read_dir(kit)? {
            let file = file?;
            fs::copy(file.path(), copy.join(file.file_name()))?;
        }
        Ok(())
    }

    /// Fails if it was the host that made a run of `rustc` fail.
    fn check_host(
        &self,
        failed: &Output,
        what: &str,
        kit: &Entry,
        work: &Path,
    ) -> Result<(), NotBuilt> {
        if compiler_output::disk_is_full(&failed.stderr) {
            return Err(cache::unwritable(io::ErrorKind::StorageFull).into());
        } else if !kit.is_whole() || !work.join("out").is_dir() || !work.join(PROGRAM).is_file() {
            return Err(NotBuilt::Other(Code::PublishFail.problem(
                format!("the build cache was changed or removed during the build of {what}"),
                "This was not the program's doing. Run it again, and the cache is rebuilt.",
            )));
        } else if compiler_output::linker_was_killed(&failed.stderr) {
            return Err(Unfinished::Killed("a signal").of(what));
        } else if compiler_output::points_at_code(&failed.stderr) {
            return Ok(());
        }
        // Nothing points at the source, so see whether a program that is known to be sound fares better.
        let sound = tailbench_ladder::plan::policies::BASELINE.as_bytes();
        let control = self.rustc_on(sound, AS_A_BINARY, what, &kit.path, &work.join("control"))?;
        if control.succeeded {
            return Ok(());
        }
        let why = compiler_output::first_error(&control.stderr);
        Err(NotBuilt::Other(Code::TargetFail.problem(
            format!("the toolchain cannot build any program: {why}"),
            "This was not the program's doing. Check that rustc and cc work together.",
        )))
    }

    fn rustc_on(
        &self,
        bytes: &[u8],
        kind: &[&str],
        what: &str,
        kit: &Path,
        work: &Path,
    ) -> Result<Output, NotBuilt> {
        fs::create_dir_all(work.join("program/src"))
            .and_then(|()| fs::create_dir_all(work.join("out")))
            .and_then(|()| fs::write(work.join(PROGRAM), bytes))
            .map_err(cache::unwritable)?;
        let prepare = |rustc: &mut Command| {
            // The linker is found on the path. A program that reads either variable is refused.
            rustc
                .current_dir(work)
                .env_clear()
                .env("PATH", &self.toolchain.path)
                .env("TMPDIR", work);
            rustc.arg(PROGRAM).args(FLAGS).args(kit::arguments(kit));
            rustc.args(kind);
        };
        let stop = &self.context.stop;
        toolchain::run(&self.toolchain.rustc, PROGRAM_LIMIT, stop, prepare)
            .map_err(|unfinished| unfinished.of(what))
    }

    /// Builds the binary, and at the same time any library. That is kept only once the binary's build has checked the source.
    fn compile(
        &self,
        source: &Source,
        what: &str,
        kit: &Entry,
        work: &Path,
    ) -> Result<(), NotBuilt> {
        self.context.tell("build", format!("compiling {what}"));
        if !self.is_loadable {
            return self.compile_binary(source, what, kit, work);
        }
        let bytes = [&source.bytes, C_MAIN.as_bytes()].concat();
        let aside = work.join("library");
        let [binary, library] = std::thread::scope(|scope| {
            let library =
                scope.spawn(|| self.rustc_on(&bytes, AS_A_LIBRARY, what, &kit.path, &aside));
            let binary = self.compile_binary(source, what, kit, work);
            [
                binary,
                library
                    .join()
                    .unwrap_or_else(|panic| resume_unwind(panic))
                    .map(drop),
            ]
        });
        binary.and(library)?;
        // If there is none, the binary is replayed.
        _ = fs::rename(
            aside.join("out").join(LIBRARY),
            work.join("out").join(LIBRARY),
        );
        Ok(())
    }

    /// An error's words could quote a file that was pulled in, so they are passed on only when it is
    /// known that none was.
    fn compile_binary(
        &self,
        source: &Source,
        what: &str,
        kit: &Entry,
        work: &Path,
    ) -> Result<(), NotBuilt> {
        let output = self.rustc_on(&source.bytes, AS_A_BINARY, what, &kit.path, work)?;
        if !output.succeeded {
            self.check_host(&output, what, kit, work)?;
        }
        let listing = work.join("out/program.d");
        let Ok(inputs) = fs::read(&listing) else {
            // It died before it listed its inputs. With everything configured out, it only parses.
            let bytes = &source.bytes;
            let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
            let parsed = self.rustc_on(
                &[b"#![cfg(any())]\n", text].concat(),
                AS_A_BINARY,
                what,
                &kit.path,
                work,
            )?;
            let problem = compiler_output::syntax_errors(&parsed.stderr, source, what);
            return Err(NotBuilt::Source(problem));
        };
        let foreign = compiler_output::foreign_inputs(&String::from_utf8_lossy(&inputs));
        if let Some(first) = foreign.first() {
            let message = format!("{what} reads more than its own source at compile time: {first}");
            let mut problem = Code::TargetFail.problem(message, ONE_FILE);
            problem.paths = foreign;
            return Err(NotBuilt::Source(problem));
        }
        if !output.succeeded {
            let problem = compiler_output::errors(&output.stderr, source, what);
            return Err(NotBuilt::Source(problem));
        }
        Ok(fs::remove_file(listing).map_err(cache::unwritable)?)
    }
}
