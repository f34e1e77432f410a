//! The pages of tailbench. Each is drawn here as HTML and SVG, so a report needs no script and no network.
//!
//! All text passes through `maud`, which escapes it.

mod chart;
mod eval;
mod index;
pub mod lab;
mod parts;
mod perfetto;
mod run;

pub use eval::{EvalPage, Section, level};
pub use index::{Entry, index};
pub use perfetto::Perfetto;
pub use run::run;
