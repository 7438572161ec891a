//! What a forked child may use. It has none of its parent's threads, and no GPU driver survives a fork.

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::Duration;

use orthant::{Device, Error, Result};
use orthant_core::runtime::error;
use pyo3::prelude::*;

/// How many forks lie between the process that loaded the module and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);
/// The generation that first looked for a GPU.
static DRIVERS_GENERATION: AtomicUsize = AtomicUsize::new(usize::MAX);
static CPU_CALLS: AtomicUsize = AtomicUsize::new(0);
/// Not a lock, which a child could inherit shut.
static CPU: AtomicPtr<Device> = AtomicPtr::new(ptr::null_mut());

/// Waits for other threads' work on the CPU, which may hold a lock. The GIL keeps new work from starting.
#[pyfunction]
pub fn before_fork() {
    while CPU_CALLS.load(SeqCst) > 0 {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Runs in the child.
#[pyfunction]
pub fn after_fork() {
    GENERATION.fetch_add(1, SeqCst);
    CPU_CALLS.store(0, SeqCst);
    CPU.store(ptr::null_mut(), SeqCst);
}

/// Work on the CPU that a fork must wait for.
#[derive(Debug)]
pub struct CpuCall(());

impl CpuCall {
    pub fn begin(_: Python<'_>) -> Self {
        CPU_CALLS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for CpuCall {
    fn drop(&mut self) {
        CPU_CALLS.fetch_sub(1, SeqCst);
    }
}

/// This process's CPU device. A child's has threads of its own.
pub fn cpu() -> Result<&'static Device> {
    if CPU.load(SeqCst).is_null() {
        let device = match GENERATION.load(SeqCst) {
            0 => orthant::cpu::device()?,
            _ => orthant::cpu::Builder::new().threads(rayon::current_num_threads()).build()?,
        };
        _ = CPU.compare_exchange(ptr::null_mut(), Box::into_raw(Box::new(device)), SeqCst, SeqCst);
    }
    // SAFETY: it was set above, and is never freed. Only `after_fork` clears it, when there is no other thread.
    Ok(unsafe { &*CPU.load(SeqCst) })
}

fn inherited(device: &str) -> Error {
    error::unavailable(
        device,
        "it was in use before this process was forked; start processes with the \"spawn\" or \"forkserver\" method",
    )
}

/// Fails if an ancestor has loaded the GPUs' drivers.
pub fn claim_drivers(device: &str) -> Result<()> {
    let own = GENERATION.load(SeqCst);
    if DRIVERS_GENERATION.fetch_min(own, SeqCst) < own { Err(inherited(device)) } else { Ok(()) }
}

/// A value that only the process that made it may use, or drop.
#[derive(Debug)]
pub struct ProcessLocal<T> {
    value: ManuallyDrop<T>,
    generation: usize,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), generation: GENERATION.load(SeqCst) }
    }

    fn is_own(&self) -> bool {
        self.generation == GENERATION.load(SeqCst)
    }

    /// The error names `device`.
    pub fn get(&self, device: &str) -> Result<&T> {
        if self.is_own() { Ok(&self.value) } else { Err(inherited(device)) }
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_own() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
