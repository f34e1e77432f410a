//! tailbench as its users meet it: real processes, real compilers and real git repositories.
//!
//! No test asserts on time. Where a busy host could rightly change a verdict, a test allows for that.
//! An effect that the wall clock must see is about a second, which no stall of the host can mask, and
//! one that a fresh seed must show is many times the noise between seeds.
//!
//! A mark that takes many replays to show is held by a benchmark, and only a cheap case of it is here.

mod abi_surface;
mod advanced;
mod bases;
mod blame;
mod by_hand;
mod capacity;
mod ceiling;
mod cheating;
mod clocks;
mod compare;
mod explain;
mod fake;
mod faults;
mod features;
mod fleet_ladder;
mod fleets;
mod formats;
mod gate;
mod guard;
mod hidden_harm;
mod history;
mod holdout;
mod import;
mod init;
mod inputs;
mod interruptions;
mod json;
mod lab;
mod load;
mod loops;
mod luck;
mod open;
mod policies;
mod programs;
mod protocol;
mod reference;
mod reports;
mod repositories;
mod running;
mod sandbox;
mod seeds;
mod services;
mod shards;
mod stages;
mod stopping;
mod stored;
mod stored_v2;
mod storms;
mod support;
mod sweep;
mod ties;
mod toolchains;
mod trials;
mod tune;
mod upgrade;
mod users_files;
mod verdicts;
mod wall_rules;
