//! Storage that kernels can bind whole: ours, or the caller's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Weak};

use orthant_core::runtime::lock;

/// Buffers that were dropped, to destroy once the work that may use them is submitted.
pub(super) type Dropped = Mutex<Vec<wgpu::Buffer>>;

#[derive(Debug)]
pub struct Buffer {
    pub(super) raw: wgpu::Buffer,
    /// Whether the caller has it too.
    pub(super) is_shared: AtomicBool,
    pub(super) dropped: Weak<Dropped>,
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.raw.size() as usize
    }

    /// Whether the queue can copy to it and from it.
    pub fn can_copy(&self) -> bool {
        self.raw.usage().contains(wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST)
    }

    pub(super) fn is_shared(&self) -> bool {
        self.is_shared.load(Ordering::Relaxed)
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl Drop for Buffer {
    /// In a browser, a buffer that is only dropped keeps its memory until the garbage collector runs.
    fn drop(&mut self) {
        if cfg!(target_family = "wasm")
            && !self.is_shared()
            && let Some(dropped) = self.dropped.upgrade()
        {
            lock(&dropped).push(self.raw.clone());
        }
    }
}
