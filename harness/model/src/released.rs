//! Released paths outside the documented surface. tailbench's own crates use them, and they must keep compiling.

pub use crate::record::is_default;
pub use crate::scenario::{samples, sha256_hex, toml_file};
