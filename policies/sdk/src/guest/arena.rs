//! The policies' allocator.
//!
//! An instance serves one call, and most calls need little memory. Rust's own allocator would grow the instance's
//! memory at its first use, which costs the host two system calls for each policy in each request.

#![expect(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SIZE: usize = 256 << 10;

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: Arena = Arena::new();

/// Hands out each of its own bytes once, and then turns to [`System`].
struct Arena {
    bytes: UnsafeCell<[u8; SIZE]>,
    used: AtomicUsize,
}

// SAFETY: `used` only grows, atomically, so no two callers get the same bytes.
unsafe impl Sync for Arena {}

impl Arena {
    #[expect(clippy::large_stack_arrays, reason = "it initialises a static")]
    const fn new() -> Self {
        Self { bytes: UnsafeCell::new([0; SIZE]), used: AtomicUsize::new(0) }
    }

    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let base = self.bytes.get().cast::<u8>();
        let mut start = 0;
        let advance = |used: usize| {
            start = (base.addr() + used).checked_next_multiple_of(layout.align())? - base.addr();
            start.checked_add(layout.size()).filter(|&end| end <= SIZE)
        };
        self.used.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(base.wrapping_add(start))
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < SIZE
    }
}

// SAFETY: `take` gives aligned blocks that lie within `bytes` and never overlap. Every other block is `System`'s.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout.
        self.take(layout).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            // SAFETY: it is not ours, so it came from `System`.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block, its layout and the new size, and a new block overlaps no other.
        unsafe {
            if !self.holds(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes_within_the_arena_and_beyond() {
        static ARENA: Arena = Arena::new();
        let blocks = (1..=255).map(|mark: u8| unsafe {
            let first = Layout::from_size_align(usize::from(mark) * 7, 1 << (mark % 8)).unwrap();
            let block = ARENA.alloc(first);
            block.write_bytes(mark, first.size());
            let size = if mark.is_multiple_of(3) { first.size() / 2 } else { first.size() * 2 };
            let layout = Layout::from_size_align(size, first.align()).unwrap();
            (ARENA.realloc(block, first, size), layout, mark, size.min(first.size()))
        });
        let blocks: Vec<_> = blocks.collect();
        assert!(ARENA.holds(blocks[0].0) && !ARENA.holds(blocks[254].0));
        for (block, layout, mark, kept) in blocks {
            assert!(block.addr().is_multiple_of(layout.align()));
            assert!(unsafe { std::slice::from_raw_parts(block, kept) }.iter().all(|&byte| byte == mark));
            unsafe { ARENA.dealloc(block, layout) };
        }
    }
}
