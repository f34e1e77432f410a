//! Keeps small freed blocks for reuse, in front of the system's allocator.
//!
//! A program makes and drops a task, a channel or a box for nearly every call. Tokio aligns tasks to cache lines,
//! and glibc has no fast path for that.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// Sizes are rounded up to a multiple of this, which is also the alignment of an ordinary block.
const STEP: usize = 16;
/// The alignment of the other blocks.
const WIDE: usize = 128;
const LARGEST: usize = 4096;
/// How many free blocks of one class are kept. The rest go back to the system, for other sizes to use.
const KEPT: usize = 256;

/// The free blocks of one class. Each holds the address of the next.
struct FreeList {
    first: Cell<*mut u8>,
    len: Cell<usize>,
}

const CLASSES: usize = 2 * (LARGEST / STEP + 1);

thread_local! {
    static FREE: [FreeList; CLASSES] = const {
        [const { FreeList { first: Cell::new(ptr::null_mut()), len: Cell::new(0) } }; CLASSES]
    };
}

/// The index of the list that serves `layout`, if one does.
#[inline]
fn class(layout: Layout) -> Option<usize> {
    (layout.size() <= LARGEST && layout.align() <= WIDE)
        .then(|| 2 * layout.size().div_ceil(STEP) + usize::from(layout.align() > STEP))
}

/// What the system is asked for. It is the same for every layout of a class, and fits them all.
fn block(class: usize) -> Layout {
    let align = if class % 2 == 1 { WIDE } else { STEP };
    Layout::from_size_align(class / 2 * STEP, align).unwrap_or(Layout::new::<u128>())
}

struct Recycler;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler;

// SAFETY: every block comes from `System` and returns to it with the same layout: its class's, or else the caller's.
// A block is on a list only between being freed and being given out again.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class(layout) else {
            // SAFETY: the caller's own request.
            return unsafe { System.alloc(layout) };
        };
        FREE.with(|lists| {
            let list = &lists[class];
            let first = list.first.get();
            if first.is_null() {
                // SAFETY: the caller's size is not zero, so neither is the block's.
                return unsafe { System.alloc(block(class)) };
            }
            // SAFETY: `dealloc` wrote the next address there.
            list.first.set(unsafe { first.cast::<*mut u8>().read() });
            list.len.set(list.len.get() - 1);
            first
        })
    }

    #[inline]
    unsafe fn dealloc(&self, freed: *mut u8, layout: Layout) {
        let Some(class) = class(layout) else {
            // SAFETY: the system gave it out with this layout.
            return unsafe { System.dealloc(freed, layout) };
        };
        FREE.with(|lists| {
            let list = &lists[class];
            if list.len.get() == KEPT {
                // SAFETY: the system gave it out with its class's layout.
                return unsafe { System.dealloc(freed, block(class)) };
            }
            // SAFETY: the caller has given the block up, and it is large and aligned enough for an address.
            unsafe { freed.cast::<*mut u8>().write(list.first.replace(freed)) };
            list.len.set(list.len.get() + 1);
        });
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the size is not zero, and the layout is the one that `dealloc` gives back.
        unsafe { System.alloc_zeroed(class(layout).map_or(layout, block)) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a layout, and that `old` is a live block of `layout`.
        // A new block does not overlap it.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if class(layout).is_none() && class(wanted).is_none() {
                return System.realloc(old, layout, size);
            }
            let new = self.alloc(wanted);
            if !new.is_null() {
                ptr::copy_nonoverlapping(old, new, layout.size().min(size));
                self.dealloc(old, layout);
            }
            new
        }
    }
}
