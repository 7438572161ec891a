//! Each matrix's info, which several threads may be adding to. Both functions need that it has that matrix.

use std::sync::atomic::{AtomicU32, Ordering};

use orthant_core::backend::View;

use crate::memory::address;

/// The status and the parity of one matrix.
pub unsafe fn words<'a>(info: &View<'a>, matrix: usize) -> [&'a AtomicU32; 2] {
    // SAFETY: an info is two aligned words, which are only used through here while threads share them.
    [0, 1].map(|word| unsafe { AtomicU32::from_ptr(address(info, [matrix, 0, word])) })
}

pub unsafe fn add_failure(info: &View<'_>, matrix: usize, status: u32) {
    // SAFETY: the caller's promise.
    unsafe { words(info, matrix)[0].fetch_max(status, Ordering::Relaxed) };
}
