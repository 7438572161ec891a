//! A system that overcommits grants any request, so one that can't be met must never reach the allocator.
#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout as Request, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use orthant_cpu::{Error, Layout, Lu, Matrix};

static LARGEST: AtomicUsize = AtomicUsize::new(0);

struct Watching;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, request: Request) -> *mut u8 {
        LARGEST.fetch_max(request.size(), Ordering::Relaxed);
        if request.size() >= 1 << 32 {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(request) }
    }

    unsafe fn dealloc(&self, block: *mut u8, request: Request) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, request) }
    }
}

#[global_allocator]
static ALLOCATOR: Watching = Watching;

#[test]
fn more_than_the_host_has_is_never_asked_for() {
    let (device, shape) = (orthant_cpu::device().unwrap(), [1, 1 << 22, 1 << 22]);
    let vast = orthant_cpu::view(&[1.0f32], Layout::strided(shape, [0; 3], 0)).unwrap();
    let errors = [
        Matrix::<f32>::zeros(&device, shape).unwrap_err(),
        vast.to_vec().unwrap_err(),
        Lu::new(vast).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Error::OutOfMemory { .. })), "{errors:?}");
    let largest = LARGEST.load(Ordering::Relaxed);
    assert!(largest < 1 << 32, "{largest} bytes were asked for");
}
