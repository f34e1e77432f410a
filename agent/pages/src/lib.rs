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
mod sheet;

pub use chart::{Chart, Scale};
pub use eval::{EvalPage, Section, level};
pub use index::{Entry, Listed, index, index_of};
pub use parts::{escaped, linked};
pub use perfetto::Perfetto;
pub use run::run;
pub use sheet::{Part, sheet};
