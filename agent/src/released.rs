//! Paths that a release has had, and that must keep compiling. Nothing in this crate uses them.

#![allow(missing_docs, reason = "each item is documented where it is defined")]

pub mod build {
    pub use crate::compile::{Binary, Builder, NotBuilt};
}

pub mod capacity {
    pub use crate::commands::capacity::{Capacity, CapacityRequest as Request, capacity};
}

pub mod cli {
    pub use crate::frontends::cli::main;
}

pub mod compare {
    pub use crate::commands::compare::{Change, Comparison, Conditions, Side, StoredRun, compare};
}

pub mod doctor {
    pub use crate::commands::doctor::{Diagnosis, Findings, Support, examine};
}

pub mod explain {
    pub use crate::commands::explain::{
        ExplainRequest as Request, Explained, LevelExplained, explain,
    };
}

pub mod history {
    pub use crate::results::history::{Entry, History, Shown, history, show};
}

pub mod lab {
    pub use tailbench_ladder::lab::{Advice, Config, PRESETS, Row, Shape, System, simulate};

    pub use crate::commands::lab::{Comparison, LabRequest as Request, compare};
}

pub mod optimise {
    pub use crate::commands::optimise::{
        Fate, Limit, Loop, LoopRequest as Request, Round, run, search,
    };
}

pub mod report {
    pub use crate::commands::report::{ReportRequest as Request, report};
}

pub mod schema {
    pub use crate::frontends::schema::{Named, SCHEMAS};
}

pub mod sweep {
    pub use crate::commands::sweep::{
        OverallRow, Program, Row, Sweep, SweepRequest as Request, Table, merge, sweep,
    };
}
