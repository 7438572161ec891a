//! Non-temporal stores, which spare memory the read that otherwise comes before each line is written.

use crate::memory::CACHE_LINE;

/// Whether this architecture has them. Arm's cores stop reading by themselves when they see whole lines written.
pub const ARE_AVAILABLE: bool = cfg!(target_arch = "x86_64");

/// Copies `bytes`, past the caches for each whole line of `to`.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`], and this thread calls [`fence`] before anything else uses `to`.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    let head = to.align_offset(CACHE_LINE).min(bytes);
    let tail = head + usize::from(ARE_AVAILABLE) * (bytes - head) / CACHE_LINE * CACHE_LINE;
    // SAFETY: the caller's promise; whole lines are aligned, and SSE2 is part of x86-64.
    unsafe {
        from.copy_to_nonoverlapping(to, head);
        #[cfg(target_arch = "x86_64")]
        for at in (head..tail).step_by(16) {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
            _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
        }
        from.add(tail).copy_to_nonoverlapping(to.add(tail), bytes - tail);
    }
}

/// Orders this thread's copies before its later stores.
pub fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_of_any_length_and_alignment_writes_only_its_bytes() {
        let from = Vec::from_iter(1..=200);
        for (start, len) in (0..70).flat_map(|start| [0, 1, 63, 64, 130, 200].map(|len| (start, len))) {
            let (mut to, mut expected) = ([0u8; 280], [0; 280]);
            expected[start..][..len].copy_from_slice(&from[..len]);
            // SAFETY: both have room, and the fence follows.
            unsafe { super::copy(from.as_ptr(), to[start..].as_mut_ptr(), len) };
            super::fence();
            assert_eq!(to, expected);
        }
    }
}
