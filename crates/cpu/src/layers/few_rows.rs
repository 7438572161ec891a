//! Attention's two products for a few packed rows, which stream K and V from memory. The GEMM would take those narrow
//! matrices in strips.
//!
//! Each takes a key from each of a few streams against four rows at a time, and later rows find those keys in the first-level
//! cache. The rows of K and V are contiguous. A tile that hangs over an edge repeats the last row or key, and stores the same
//! values again.

use orthant_core::backend::{Stored, View};

use crate::gemm::Rows;
use crate::memory::address;
use crate::rows::for_each_vector;
use crate::simd::{Float, Simd, for_format, prefetch};

const ROWS: usize = 4;
/// Memory delivers one stream at two thirds of the speed of several.
const STREAMS: usize = 8;

/// The keys of a stream. It is odd, so that the streams use different sets of the cache.
fn stream_len(keys: usize) -> usize {
    keys.div_ceil(STREAMS) | 1
}

fn rows_of<T>(view: &View<'_>) -> Rows<T> {
    Rows { start: address(view, [0; 3]), stride: view.strides[1] }
}

/// Makes `scores` `scale` times the products of `height` queries with each row of `k`.
///
/// # Safety
/// `V` can run and can load `k`, and the other rows have room.
pub unsafe fn score<V: Simd>(scale: f64, [queries, scores]: [Rows<V::Real>; 2], height: usize, k: &View<'_>) {
    unsafe fn typed<V: Simd, T: Stored>(
        scale: V::Real,
        [queries, scores]: [Rows<V::Real>; 2],
        [height, keys, width]: [usize; 3],
        k: Rows<T>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    let apart = stream_len(keys);
                    for first in (0..apart).flat_map(|key| (key..keys).step_by(2 * apart)) {
                        for top in (0..height).step_by(ROWS) {
                            let rows: [_; ROWS] = std::array::from_fn(|i| (top + i).min(height - 1));
                            let (pair, mut sums) = (
                                [first, (first + apart).min(keys - 1)],
                                [[V::splat(V::Real::ZERO); ROWS]; 2],
                            );
                            for_each_vector::<V>(
                                width,
                                #[inline(always)]
                                |at, count| {
                                    for side in 0..2 {
                                        prefetch(k.at(pair[side] + 1, at));
                                        let key = V::load_from(k.at(pair[side], at), count);
                                        for i in 0..ROWS {
                                            let query = V::load_from(queries.at(rows[i], at), count);
                                            sums[side][i] = query.mul_add(key, sums[side][i]);
                                        }
                                    }
                                },
                            );
                            for side in 0..2 {
                                for i in 0..ROWS {
                                    *scores.at(rows[i], pair[side]) = scale * sums[side][i].sum();
                                }
                            }
                        }
                    }
                },
            );
        }
    }
    let size = [height, k.rows(), k.cols()];
    // SAFETY: the caller's promise.
    unsafe { for_format!(k.format, typed::<V>(Stored::nearest(scale), [queries, scores], size, rows_of(k))) }
}

/// Adds the products of `height` rows of `weights` with `v` to `sums`.
///
/// # Safety
/// As for [`score`].
pub unsafe fn add_values<V: Simd>([weights, sums]: [Rows<V::Real>; 2], height: usize, v: &View<'_>) {
    unsafe fn typed<V: Simd, T: Stored>(
        [weights, sums]: [Rows<V::Real>; 2],
        [height, keys, width]: [usize; 3],
        v: Rows<T>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    let apart = stream_len(keys);
                    for first in 0..apart {
                        for top in (0..height).step_by(ROWS) {
                            let rows: [_; ROWS] = std::array::from_fn(|i| (top + i).min(height - 1));
                            for_each_vector::<V>(
                                width,
                                #[inline(always)]
                                |at, count| {
                                    let mut own = [V::splat(V::Real::ZERO); ROWS];
                                    for key in (first..keys).step_by(apart) {
                                        prefetch(v.at(key + 1, at));
                                        let value = V::load_from(v.at(key, at), count);
                                        for i in 0..ROWS {
                                            own[i] =
                                                V::splat(*weights.at(rows[i], key)).mul_add(value, own[i]);
                                        }
                                    }
                                    for i in 0..ROWS {
                                        own[i] = own[i] + V::load_from(sums.at(rows[i], at), count);
                                    }
                                    for i in 0..ROWS {
                                        own[i].store_to(sums.at(rows[i], at), count);
                                    }
                                },
                            );
                        }
                    }
                },
            );
        }
    }
    // SAFETY: the caller's promise.
    unsafe { for_format!(v.format, typed::<V>([weights, sums], [height, v.rows(), v.cols()], rows_of(v))) }
}
