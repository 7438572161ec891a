//! An allocator that puts each block between two inaccessible pages, and against one of them.

use std::alloc::{GlobalAlloc, Layout};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

struct Fenced;

#[global_allocator]
static ALLOCATOR: Fenced = Fenced;
static FENCES_END: AtomicBool = AtomicBool::new(false);

fn page_bytes() -> usize {
    // SAFETY: it only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

// SAFETY: each block is aligned, and lies in a mapping of its own, starting in its second page.
unsafe impl GlobalAlloc for Fenced {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let page = page_bytes();
        let usable = layout.size().next_multiple_of(page);
        if layout.align() > page {
            return null_mut();
        }
        let slack = if FENCES_END.load(Ordering::Relaxed) { usable - layout.size() } else { 0 };
        // SAFETY: the mapping is new, and every offset is within it.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
            let mapping = libc::mmap(null_mut(), usable + 2 * page, libc::PROT_NONE, flags, -1, 0);
            if mapping == libc::MAP_FAILED
                || libc::mprotect(mapping.add(page), usable, libc::PROT_READ | libc::PROT_WRITE) != 0
            {
                return null_mut();
            }
            mapping.cast::<u8>().add(page + slack - slack % layout.align())
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let page = page_bytes();
        // SAFETY: this is the mapping that `alloc` made for `block`.
        unsafe {
            let mapping = block.sub(block.addr() % page + page);
            libc::munmap(mapping.cast(), layout.size().next_multiple_of(page) + 2 * page);
        }
    }
}

fn is_readable(byte: *const u8) -> bool {
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the system does the reading, and gives an error for a bad address.
    unsafe { libc::write(writer.as_raw_fd(), byte.cast(), 1) == 1 }
}

/// From now on, blocks end at a fence if `end` is set, and otherwise start at one.
pub fn place_blocks(end: bool) {
    FENCES_END.store(end, Ordering::Relaxed);
    let block = std::hint::black_box(vec![1u8; 3]);
    assert!(is_readable(block.as_ptr()));
    assert!(!is_readable(block.as_ptr().wrapping_offset(if end { 3 } else { -1 })));
}
