//! Where a command runs: the repository, its base and rules, the programs in it, and what ships in the binary.

pub mod base;
pub mod context;
mod event;
pub mod git;
pub mod pin;
pub mod shipped;
mod source;

pub use self::context::Context;
pub use self::event::{Event, Severity};
pub use self::source::{Choice, Source};
