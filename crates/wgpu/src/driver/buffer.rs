//! Storage that kernels can bind whole: ours, or the caller's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Weak};

use orthant_core::runtime::lock;

use super::bind_groups::BindGroups;

/// What a buffer must tell its queue when it is dropped.
#[derive(Debug, Default)]
pub(super) struct Holders {
    pub bind_groups: BindGroups,
    /// To destroy once the work that may use them is submitted.
    pub dropped: Vec<wgpu::Buffer>,
}

#[derive(Debug)]
pub struct Buffer {
    pub(super) raw: wgpu::Buffer,
    /// Whether the caller has it too.
    pub(super) is_shared: AtomicBool,
    pub(super) holders: Weak<Mutex<Holders>>,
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
    fn drop(&mut self) {
        let Some(holders) = self.holders.upgrade() else { return };
        let mut holders = lock(&holders);
        holders.bind_groups.forget(&self.raw);
        // In a browser, a buffer that is only dropped keeps its memory until the garbage collector runs.
        if cfg!(target_family = "wasm") && !self.is_shared() {
            holders.dropped.push(self.raw.clone());
        }
    }
}
