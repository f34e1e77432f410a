//! tailbench as its users meet it: real processes, real compilers and real git repositories.
//!
//! No test asserts on time. Where a busy host could rightly change a verdict, a test allows for that.

mod advanced;
mod bases;
mod blame;
mod by_hand;
mod capacity;
mod cheating;
mod clocks;
mod compare;
mod explain;
mod faults;
mod features;
mod formats;
mod gate;
mod guard;
mod history;
mod holdout;
mod init;
mod inputs;
mod interruptions;
mod lab;
mod optimise;
mod programs;
mod protocol;
mod reference;
mod repositories;
mod running;
mod sandbox;
mod shards;
mod stored;
mod support;
mod sweep;
mod toolchains;
mod upgrade;
mod verdicts;
