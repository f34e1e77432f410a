//! Spans, cut down to what a scenario needs. No attribute is kept.

use std::collections::HashMap;

/// The most spans that are read, which keeps the memory under 1 GiB.
pub const MAX_SPANS: usize = 8_000_000;

/// The most different names of services and operations.
const MAX_NAMES: usize = 1_000_000;
const LONGEST_NAME: usize = 200;

/// A name, by its position in [`Spans::names`].
pub(super) type Name = u32;

/// The empty name.
pub(super) const UNNAMED: Name = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A server's or a consumer's.
    Server,
    #[default]
    Unknown,
    Internal,
    Client,
    /// Its parent does not wait for it.
    Detached,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub trace: u64,
    pub id: u64,
    /// Zero for none.
    pub parent: u64,
    /// In nanoseconds, on its own host's clock.
    pub start: u64,
    pub duration: u64,
    pub is_timed: bool,
    pub service: Name,
    pub name: Name,
    /// The service that a client says it called.
    pub peer: Name,
    pub kind: Kind,
    pub failed: bool,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration)
    }
}

/// All that has been read.
pub struct Spans {
    pub(super) all: Vec<Span>,
    names: Vec<String>,
    numbers: HashMap<String, Name>,
}

impl Default for Spans {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            names: vec![String::new()],
            numbers: [(String::new(), UNNAMED)].into(),
        }
    }
}

impl Spans {
    pub(super) fn name(&self, name: Name) -> &str {
        let name = &self.names[name as usize];
        if name.starts_with('\0') { "" } else { name }
    }

    /// A name that reads as empty, and is another for each `hash`.
    pub(super) fn anonymous(&mut self, hash: u64) -> Name {
        self.number(&format!("\0{hash}"))
    }

    pub(super) fn number(&mut self, name: &str) -> Name {
        let name = name[..name.floor_char_boundary(LONGEST_NAME)].trim();
        if let Some(&known) = self.numbers.get(name) {
            return known;
        }
        self.names.push(name.into());
        self.numbers
            .insert(name.into(), self.names.len() as Name - 1);
        self.names.len() as Name - 1
    }

    pub(super) fn add(&mut self, span: Span) -> Result<(), String> {
        if self.all.len() >= MAX_SPANS || self.names.len() > MAX_NAMES {
            return Err(format!(
                "that is over the limit of {MAX_SPANS} spans or {MAX_NAMES} names; export a shorter period"
            ));
        }
        self.all.push(span);
        Ok(())
    }

    /// Puts each trace's spans together, in order of their ids, and makes one of a span that was reported in parts
    /// or exported twice. Call it once all files are read.
    pub fn settle(&mut self) {
        self.all.sort_unstable_by_key(|span| {
            (
                span.trace,
                span.id,
                span.service,
                span.kind,
                !span.is_timed,
                span.start,
            )
        });
        self.all.dedup_by(|later, kept| {
            // In Zipkin, a client and a server share an id, even within one service.
            let is_other_side = kept.kind == Kind::Server && later.kind == Kind::Client;
            let is_same = (later.trace, later.id, later.service)
                == (kept.trace, kept.id, kept.service)
                && !is_other_side;
            if is_same {
                let other = *later;
                if !kept.is_timed {
                    *kept = Span {
                        start: other.start,
                        duration: other.duration,
                        is_timed: other.is_timed,
                        ..*kept
                    };
                }
                kept.kind = if kept.kind == Kind::Unknown {
                    other.kind
                } else {
                    kept.kind
                };
                kept.name = if kept.name == UNNAMED {
                    other.name
                } else {
                    kept.name
                };
                kept.parent = kept.parent.max(other.parent);
                kept.peer = kept.peer.max(other.peer);
                kept.failed |= other.failed;
            }
            is_same
        });
    }

    pub(super) fn traces(&self) -> impl Iterator<Item = &[Span]> {
        self.all.chunk_by(|a, b| a.trace == b.trace)
    }

    /// How many traces there are.
    pub fn count(&self) -> usize {
        self.traces().count()
    }
}
