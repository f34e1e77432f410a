//! Every public item of the first release, named as its users may have named it. A change that would
//! break their code fails to compile here. Add to these lists, and never change or remove a line.

// The lists are compiled and never run.
#![allow(dead_code, deprecated)]
#![allow(clippy::extra_unused_lifetimes, clippy::type_complexity)]

#[macro_use]
mod checks;

mod agent;
mod ladder;
mod model;
mod pages;
mod runner;
mod wire;

use crate::support::World;

/// That crate takes over the clocks of whatever links it, so only a program can name it.
#[test]
fn a_program_that_names_every_released_item_of_the_abi_builds() {
    World::empty().build(concat!(
        "#![allow(unused)]\n#[macro_use]\nmod checks {\n",
        include_str!("released_paths/checks.rs"),
        "}\n",
        include_str!("released_paths/abi.rs"),
    ));
}
