//! Non-temporal stores, which spare memory the read that otherwise comes before each line is written.

use super::Simd;

/// Whether this architecture has them. Arm's cores stop reading by themselves when they see whole lines written.
pub const ARE_AVAILABLE: bool = cfg!(target_arch = "x86_64");
/// What the address of one is a multiple of.
pub const ALIGNMENT: usize = 16;

/// Stores `vector` past the caches.
///
/// # Safety
/// As for [`Simd::store`]; `to` has the [`ALIGNMENT`]; and this thread calls [`fence`] before anything else uses it.
#[inline(always)]
pub unsafe fn store<V: Simd>(vector: V, to: *mut V::Real) {
    #[cfg(target_arch = "x86_64")]
    for piece in 0..size_of::<V>() / ALIGNMENT {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        let from = std::ptr::from_ref(&vector).cast::<__m128i>();
        // SAFETY: the caller's promise; a vector is whole pieces, and SSE2 is part of x86-64.
        unsafe { _mm_stream_si128(to.cast::<__m128i>().add(piece), from.add(piece).read_unaligned()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller's promise.
    unsafe {
        vector.store(to);
    }
}

/// Orders this thread's non-temporal stores before its later ones.
pub fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
