//! Tests that spin take turns.
//!
//! A virtual replay is many times faster when its two halves have a core each and spin, and far slower when they
//! spin against another test. So a test with many replays has the host to itself, and all others share it.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock};

static HOST: RwLock<()> = RwLock::new(());

thread_local! {
    /// A guard on `HOST`. Each test has a thread of its own, so it is held to the test's end.
    static TURN: RefCell<Option<Box<dyn std::any::Any>>> = const { RefCell::new(None) };
}

/// Waits until this test has the host to itself. Call it first.
pub fn alone() {
    TURN.with_borrow_mut(|turn| {
        turn.get_or_insert_with(|| Box::new(HOST.write().unwrap_or_else(PoisonError::into_inner)));
    });
}

/// Waits until no other test has the host to itself.
pub fn beside_others() {
    TURN.with_borrow_mut(|turn| {
        turn.get_or_insert_with(|| Box::new(HOST.read().unwrap_or_else(PoisonError::into_inner)));
    });
}
