//! Turns one source file into a binary, against the embedded kit.
//!
//! Cargo builds the kit's libraries once. Each program is then one run of `rustc`, with a clean
//! environment, so nothing of the checkout or the user's shell can reach it.

mod cache;
mod cargo;
mod chosen;
mod compiler;
mod compiler_output;
pub mod kit;
pub mod params;
mod service;
mod slips;
mod toolchain;

use std::path::{Path, PathBuf};

use tailbench_frontend::Problem;
use tailbench_ladder::measure::Program;
use tailbench_service::{Images, Service};

pub use self::chosen::Chosen;
use self::compiler::Compiler;
use crate::project::context::StandIn;
use crate::project::{Context, Source};

const ONE_FILE: &str = "Keep the program in one file, with no include!, #[path] or env!.";

/// Why there is no binary.
#[derive(Debug)]
pub enum NotBuilt {
    /// The source's own fault.
    Source(Problem),
    /// The toolchain, the disk, or a cancellation.
    Other(Problem),
}

impl From<Problem> for NotBuilt {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl From<NotBuilt> for Problem {
    fn from((NotBuilt::Source(problem) | NotBuilt::Other(problem)): NotBuilt) -> Self {
        problem
    }
}

/// A compiled program. The cache keeps it for as long as this lives.
pub struct Binary {
    /// The executable.
    pub path: PathBuf,
    is_loadable: bool,
    _entry: Option<cache::Entry>,
}

impl Binary {
    /// For a replay.
    pub fn program(&self) -> Program {
        match self.is_loadable {
            true => Program::loadable(&self.path),
            false => Program::built(&self.path),
        }
    }
}

/// A program that is ready to replay, with what keeps its files.
pub enum Built {
    Binary(Binary),
    Service(
        Box<Service>,
        #[allow(dead_code, reason = "it is only kept")] (Option<service::Checkout>, Images),
    ),
}

impl Built {
    pub fn program(&self) -> Program {
        match self {
            Self::Binary(binary) => binary.program(),
            Self::Service(service, _) => Program::service(*service.clone()),
        }
    }
}

/// Builds programs.
pub struct Builder<'a>(Means<'a>);

enum Means<'a> {
    Compiler(Compiler<'a>),
    StandIn(&'a dyn StandIn),
}

impl<'a> Builder<'a> {
    /// Finds the toolchain and the cache. Builds nothing yet.
    pub fn new(context: &'a Context<'a>) -> Result<Self, Problem> {
        Ok(Self(match context.stand_in {
            Some(stand_in) => Means::StandIn(stand_in),
            None => Means::Compiler(Compiler::new(context)?),
        }))
    }

    /// For programs that may share a process with the seed, which makes their replays about twice as fast.
    pub fn loadable(mut self) -> Self {
        if let Means::Compiler(compiler) = &mut self.0 {
            compiler.is_loadable = true;
        }
        self
    }

    /// The compiler's version.
    pub fn rustc(&self) -> String {
        match &self.0 {
            Means::Compiler(compiler) => compiler.rustc(),
            Means::StandIn(_) => "none".into(),
        }
    }

    /// The binary of `source`, compiled unless the cache has it. `what` names it in events and errors.
    pub fn build(&self, source: &Source, what: &str) -> Result<Binary, NotBuilt> {
        match &self.0 {
            Means::Compiler(compiler) => compiler.build(source, what),
            Means::StandIn(stand_in) => {
                let path = stand_in.build(source, what).map_err(NotBuilt::Source)?;
                Ok(Binary {
                    path,
                    is_loadable: false,
                    _entry: None,
                })
            }
        }
    }

    /// Puts a copy of the built kit in the cache at `other`, which then needs no network.
    pub(crate) fn share_kit(&self, other: &Path) -> Result<(), Problem> {
        match &self.0 {
            Means::Compiler(compiler) => compiler.share_kit(other),
            Means::StandIn(_) => Ok(()),
        }
    }
}
