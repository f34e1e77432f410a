//! The reference programs in `policies/`, each a whole `main.rs`.

use std::hint::black_box;

/// The program that a new repository starts with, and that is the baseline outside a repository.
pub const BASELINE: &str = include_str!("../../policies/concurrent.rs");

/// The section of the executable that holds the text of every other one, and nothing else.
/// A copy of the tool in which it is empty has no answers to give away.
pub const ANSWERS_SECTION: &str = ".tailbench.answers";

/// What a reference program is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    /// Levels 1 to 5.
    Basic,
    /// Levels 6 to 10.
    Advanced,
    /// The families of the open ladder.
    Open,
    /// The families of the fleet ladder.
    Fleet,
    /// It guards against overload, with callers who retry and in tiers.
    Storms,
    /// It follows what people run in production.
    Production,
}

#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub name: &'static str,
    pub set: Set,
    /// The shipped levels on which it does best, leaving aside [`YARDSTICK`].
    pub best_on: &'static [&'static str],
    text: &'static [u8],
}

macro_rules! references {
    ($($name:literal: $set:ident $best_on:tt,)*) => {
        [$(Reference {
            name: $name,
            set: Set::$set,
            best_on: &$best_on,
            text: {
                const FILE: &[u8] = include_bytes!(concat!("../../policies/", $name, ".rs"));
                #[allow(unsafe_code, reason = "plain bytes, in a section that nothing else uses")]
                #[unsafe(link_section = ".tailbench.answers")]
                static TEXT: [u8; FILE.len()] = *FILE.first_chunk().unwrap();
                &TEXT
            },
        }),*]
    };
}

pub static ALL: &[Reference] = &references! {
    "serial": Basic [],
    "concurrent": Basic [],
    "timeout_and_retry": Basic [],
    "fixed_hedge": Basic [],
    "copies": Basic ["level1", "level2", "level3", "level4"],
    "learned_hedge": Basic [],
    "budgeted_hedge": Basic [],
    "repeated_hedge": Basic ["level5"],
    "capacity_aware": Basic [],
    "late_hedge": Advanced ["level6"],
    "tied_calls": Advanced ["level7"],
    "probation": Advanced ["level8"],
    "retry_budget": Advanced ["level9"],
    "selective_replication": Advanced ["level10"],
    "generalist": Open ["chain", "fanout", "replicas", "drift", "overload"],
    "fleet_generalist": Fleet ["balance", "admission", "mixed"],
    "grpc_hedging": Production [],
    "envoy_hedge": Production [],
    "tower_stack": Production [],
    "finagle_backup": Production [],
    "istio_retry": Production [],
    "grpc_retry": Production [],
    "circuit_breaker": Storms [],
    "adaptive_limit": Storms [],
};

/// The one that a sweep measures every program's distance from.
pub const YARDSTICK: &str = "capacity_aware";

impl Reference {
    /// Empty if the answers are withheld.
    pub fn source(&self) -> &'static str {
        // The compiler must read the section, and not make a copy of what it knows to be there.
        let text = std::str::from_utf8(black_box(self.text)).expect("Rust source is UTF-8");
        text.trim_start_matches('\0')
    }
}

/// The one called `name`, which must be in the table.
pub fn named(name: &str) -> &'static Reference {
    let found = ALL.iter().find(|one| one.name == name);
    found.unwrap_or_else(|| panic!("no reference program is called {name}"))
}

pub fn in_set(set: Set) -> impl Iterator<Item = &'static Reference> {
    ALL.iter().filter(move |one| one.set == set)
}

pub fn best_on(level: &str) -> Option<&'static Reference> {
    ALL.iter().find(|one| one.best_on.contains(&level))
}

/// Whether this is a copy of the tool without [`ANSWERS_SECTION`].
pub fn are_withheld() -> bool {
    named(YARDSTICK).source().is_empty()
}
