//! tailbench as its users meet it: real processes, real compilers and real git repositories.
//!
//! No test asserts on time. Where a busy host could rightly change a verdict, a test allows for that.

mod by_hand;
mod cheating;
mod clocks;
mod faults;
mod guard;
mod inputs;
mod interruptions;
mod programs;
mod protocol;
mod reference;
mod repositories;
mod running;
mod sandbox;
mod support;
mod verdicts;
