//! Moves part of one row between a view, in any format and stride, and contiguous reals.

use orthant_core::backend::{Stored, View};

use crate::memory::address;
use crate::simd::{Simd, for_format};

/// Calls `visit(start, count)` for each vector's worth of `len` elements. Only the last is short,
/// and the others are known to be full at compile time.
#[inline(always)]
pub fn for_each_vector<V: Simd>(len: usize, mut visit: impl FnMut(usize, usize)) {
    let whole = len - len % V::LANES;
    let mut start = 0;
    while start < whole {
        visit(start, V::LANES);
        start += V::LANES;
    }
    if whole < len {
        visit(whole, len % V::LANES);
    }
}

/// Widens `len` elements along a row of `from`, starting at `index`.
///
/// # Safety
/// `V` can run and can load `from`'s format; the elements are in the view, and `to` has room.
#[inline(always)]
pub unsafe fn load<V: Simd>(from: &View<'_>, index: [usize; 3], len: usize, to: *mut V::Real) {
    #[inline(always)]
    unsafe fn typed<V: Simd, T: Stored>(from: *const T, step: isize, len: usize, to: *mut V::Real) {
        // SAFETY: the caller's promise.
        unsafe {
            match step {
                0 => std::slice::from_raw_parts_mut(to.cast(), len)
                    .fill(std::mem::MaybeUninit::new(V::Real::nearest((*from).widen()))),
                1 => for_each_vector::<V>(
                    len,
                    #[inline(always)]
                    |at, count| {
                        V::load_from(from.add(at), count).store_to(to.add(at), count);
                    },
                ),
                _ => (0..len)
                    .for_each(|i| *to.add(i) = Stored::nearest((*from.offset(i as isize * step)).widen())),
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { for_format!(from.format, typed::<V>(address(from, index), from.strides[2], len, to)) }
}

/// Rounds `len` reals into a row of `to`, starting at `index`.
///
/// # Safety
/// As for [`load`], and nothing else is using those elements.
#[inline(always)]
pub unsafe fn store<V: Simd>(from: *const V::Real, len: usize, to: &View<'_>, index: [usize; 3]) {
    #[inline(always)]
    unsafe fn typed<V: Simd, T: Stored>(from: *const V::Real, len: usize, to: *mut T, step: isize) {
        // SAFETY: the caller's promise.
        unsafe {
            if step == 1 {
                for_each_vector::<V>(
                    len,
                    #[inline(always)]
                    |at, count| {
                        V::load_from(from.add(at), count).store_to(to.add(at), count);
                    },
                );
            } else {
                (0..len).for_each(|i| *to.offset(i as isize * step) = T::nearest((*from.add(i)).widen()));
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { for_format!(to.format, typed::<V>(from, len, address(to, index), to.strides[2])) }
}
