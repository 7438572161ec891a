//! LU, Cholesky and QR of a complex panel. LU is left-looking, and the others are right-looking.
//!
//! It is copied to scratch, where each column is its real parts and then its imaginary ones. Each of those ends in a
//! group of vectors of zeros, so that whole groups can run down it from any row.

use orthant_core::backend::panels::{Method, PanelOp, failure_at};

use super::numbers::{Complex, Divisor};
use crate::memory::{Scratch, address, strided_view};
use crate::panels::info;
use crate::simd::{Float, Simd};
use crate::{Result, copy};

/// The vectors of each part that LU keeps in registers.
const GROUP: usize = 4;

/// # Safety
/// `V` can run, and fits the format. The op is checked.
pub unsafe fn run<V: Simd>(op: &PanelOp<'_>) -> Result<()> {
    let PanelOp { method, panel, first, extra, info } = *op;
    let [batch, rows, cols] = panel.shape;
    let pitch = ((rows.div_ceil(V::LANES) + GROUP) | 1) * V::LANES;
    let scratch = Scratch::take(2 * cols * pitch * size_of::<V::Real>())?;
    let columns = Columns::<V> { start: scratch.at(0), pitch, rows, cols };
    let copied = strided_view(columns.start, [1, rows, 2 * cols], [0, 1, pitch]);
    // SAFETY: the caller's promise. The scratch holds every column, with its zeros.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for matrix in 0..batch {
                    let own = panel.batches(matrix..matrix + 1).interleaved().expect("factors are row-major");
                    copy::run::<V>(own, copied);
                    for col in 0..cols {
                        for vector in 0..GROUP {
                            columns.store(rows + vector * V::LANES, col, Complex::splat(Complex::ZERO));
                        }
                    }
                    let fail = |step: usize, is_finite: bool| {
                        let status = failure_at(first + step) + u32::from(!is_finite);
                        info.inspect(|info| info::add_failure(info, matrix, status));
                    };
                    for step in 0..cols {
                        match (method, &extra) {
                            (Method::Lu, Some(pivots)) => {
                                columns.catch_up(step);
                                let row = columns.pivot_row(step);
                                *address::<u32>(pivots, [matrix, 0, step]) = (first + row) as u32;
                                if let Some(info) = info.filter(|_| row != step) {
                                    *address::<u32>(&info, [matrix, 0, 1]) ^= 1;
                                }
                                columns.divide_by_pivot(step, row, fail);
                            }
                            (Method::Qr, Some(t_factor)) => {
                                columns.reflect(step, |col| address(t_factor, [matrix, step, col]));
                            }
                            (Method::Cholesky, _) => columns.take_root(step, fail),
                            (Method::Lu | Method::Qr, None) => unreachable!("their panels have an extra"),
                        }
                    }
                    copy::run::<V>(copied, own);
                }
            },
        );
    }
    Ok(())
}

/// Each method needs that `V` can run, and that its rows and columns are in the panel.
struct Columns<V: Simd> {
    start: *mut V::Real,
    pitch: usize,
    rows: usize,
    cols: usize,
}

impl<V: Simd> Columns<V> {
    #[inline(always)]
    fn parts(&self, row: usize, col: usize) -> [*mut V::Real; 2] {
        let re = self.start.wrapping_add(2 * col * self.pitch + row);
        [re, re.wrapping_add(self.pitch)]
    }

    #[inline(always)]
    unsafe fn get(&self, row: usize, col: usize) -> Complex<V::Real> {
        let [re, im] = self.parts(row, col);
        // SAFETY: the caller's promise.
        unsafe { Complex { re: *re, im: *im } }
    }

    #[inline(always)]
    unsafe fn set(&self, row: usize, col: usize, value: Complex<V::Real>) {
        let [re, im] = self.parts(row, col);
        // SAFETY: the caller's promise.
        unsafe { (*re, *im) = (value.re, value.im) }
    }

    #[inline(always)]
    unsafe fn load(&self, row: usize, col: usize) -> Complex<V> {
        let [re, im] = self.parts(row, col);
        // SAFETY: the caller's promise, and the zeros.
        unsafe { Complex { re: V::load(re), im: V::load(im) } }
    }

    #[inline(always)]
    unsafe fn store(&self, row: usize, col: usize, values: Complex<V>) {
        let [re, im] = self.parts(row, col);
        // SAFETY: the caller's promise, and the zeros.
        unsafe {
            values.re.store(re);
            values.im.store(im);
        }
    }

    /// Where each vector starts, from row `top` down.
    #[inline(always)]
    fn vectors(&self, top: usize) -> impl Iterator<Item = usize> + use<V> {
        (top..self.rows).step_by(V::LANES)
    }

    /// Takes `share` times column `step` from column `col`, from row `top` down.
    #[inline(always)]
    unsafe fn subtract(&self, top: usize, col: usize, step: usize, share: Complex<V::Real>) {
        for row in self.vectors(top) {
            // SAFETY: the caller's promise.
            unsafe { self.store(row, col, self.load(row, col).minus_product(self.load(row, step), share)) }
        }
    }

    /// Applies the earlier steps of LU to column `col`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
    unsafe fn catch_up(&self, col: usize) {
        // SAFETY: the caller's promise, and the zeros.
        unsafe {
            for step in 0..col {
                let share = self.get(step, col);
                for row in step + 1..col {
                    self.set(row, col, self.get(row, col) - self.get(row, step) * share);
                }
            }
            for top in (col..self.rows).step_by(GROUP * V::LANES) {
                let mut sums = [Complex::<V>::splat(Complex::ZERO); GROUP];
                for i in 0..GROUP {
                    sums[i] = self.load(top + i * V::LANES, col);
                }
                for step in 0..col {
                    let share = self.get(step, col);
                    for i in 0..GROUP {
                        sums[i] = sums[i].minus_product(self.load(top + i * V::LANES, step), share);
                    }
                }
                for i in 0..GROUP {
                    self.store(top + i * V::LANES, col, sums[i]);
                }
            }
        }
    }

    /// The first row of the largest `|re| + |im|`, from the diagonal down.
    #[inline(always)]
    unsafe fn pivot_row(&self, step: usize) -> usize {
        let (mut size, mut pivot) = (V::Real::ZERO, step);
        // Sums that overflow are told apart by their halves.
        for scale in [1.0, 0.5] {
            // SAFETY: the caller's promise.
            unsafe {
                let (mut sizes, mut tops) = (V::splat(V::Real::ZERO), V::splat(V::Real::holding(step)));
                let scale = sizes.constant(scale);
                for top in self.vectors(step) {
                    let Complex { re, im } = self.load(top, step);
                    let own = re.abs().mul_add(scale, im.abs() * scale);
                    (tops, sizes) =
                        (sizes.if_below(own, V::splat(V::Real::holding(top)), tops), sizes.max(own));
                }
                let (sizes, tops) = (sizes.lanes(), tops.lanes());
                for lane in 0..V::LANES {
                    let row = tops[lane].held() + lane;
                    if lane == 0 || sizes[lane] > size || (sizes[lane] == size && row < pivot) {
                        (size, pivot) = (sizes[lane], row);
                    }
                }
            }
            if size.is_finite() {
                break;
            }
        }
        pivot
    }

    /// Ends a step of LU, with its pivot in `pivot_row`.
    #[inline(always)]
    unsafe fn divide_by_pivot(&self, step: usize, pivot_row: usize, fail: impl Fn(usize, bool)) {
        // SAFETY: the caller's promise.
        unsafe {
            for col in 0..self.cols {
                let own = self.get(step, col);
                self.set(step, col, self.get(pivot_row, col));
                self.set(pivot_row, col, own);
            }
            if self.get(step, step) == Complex::ZERO {
                return fail(step, true);
            }
            let pivot = Divisor::new(self.get(step, step));
            for row in self.vectors(step + 1) {
                self.store(row, step, self.load(row, step).divided(&pivot));
            }
        }
    }

    /// A step of Cholesky.
    #[inline(always)]
    unsafe fn take_root(&self, step: usize, fail: impl Fn(usize, bool)) {
        // SAFETY: the caller's promise.
        unsafe {
            let pivot = self.get(step, step).re;
            let is_sound = pivot > V::Real::ZERO && pivot.is_finite();
            if !is_sound {
                fail(step, pivot.is_finite());
            }
            let root = if is_sound { pivot.sqrt() } else { V::Real::NAN };
            self.set(step, step, Complex::real(root));
            for row in self.vectors(step + 1) {
                self.store(row, step, self.load(row, step).over(V::splat(root)));
            }
            for col in step + 1..self.cols {
                self.subtract(col, col, step, self.get(col, step).conj());
            }
        }
    }

    /// A step of QR, which writes its row of the T factor. The column is measured in units of its largest part.
    #[inline(always)]
    unsafe fn reflect(&self, step: usize, t_factor: impl Fn(usize) -> *mut Complex<V::Real>) {
        // SAFETY: the caller's promise.
        unsafe {
            let (zero, one, mut largest) = (V::Real::ZERO, V::Real::ONE, V::splat(V::Real::ZERO));
            for row in self.vectors(step) {
                let Complex { re, im } = self.load(row, step);
                largest = largest.if_below(re.abs(), re.abs(), largest);
                largest = largest.if_below(im.abs(), im.abs(), largest);
            }
            let largest = largest.lanes()[..V::LANES]
                .iter()
                .fold(zero, |most, &own| if own > most { own } else { most });
            let (unit, mut squares) = (if largest > zero { largest } else { one }, V::splat(zero));
            for row in self.vectors(step) {
                let scaled = self.load(row, step).over(V::splat(unit));
                self.store(row, step, scaled);
                squares = scaled.re.mul_add(scaled.re, scaled.im.mul_add(scaled.im, squares));
            }
            let (alpha, norm) = (self.get(step, step), squares.sum().sqrt());
            let signed = if alpha.re < zero { -norm } else { norm };
            let tau = Complex::ONE + if norm == zero { Complex::ONE } else { alpha.over(signed) };
            let inverse = tau.conj().over(tau.re * tau.re + tau.im * tau.im);
            let factor = Complex::<V>::splat(if norm == zero { Complex::ZERO } else { inverse.over(signed) });
            for row in self.vectors(step) {
                self.store(row, step, self.load(row, step) * factor);
            }
            self.set(step, step, Complex::ONE);
            for col in (0..self.cols).filter(|&col| col != step) {
                let dot = self.dot(step, col);
                if col < step {
                    *t_factor(col) = dot
                } else {
                    self.subtract(step, col, step, tau.conj() * dot)
                }
            }
            *t_factor(step) = inverse.conj();
            self.set(step, step, Complex::real(-signed * unit));
        }
    }

    /// Column `step`, conjugated, times column `col`, from the diagonal down.
    #[inline(always)]
    unsafe fn dot(&self, step: usize, col: usize) -> Complex<V::Real> {
        // SAFETY: the caller's promise.
        unsafe {
            let [mut by_re, mut by_im] = [Complex::<V>::splat(Complex::ZERO); 2];
            for row in self.vectors(step) {
                let (v, x) = (self.load(row, step), self.load(row, col));
                by_re = Complex { re: v.re.mul_add(x.re, by_re.re), im: v.re.mul_add(x.im, by_re.im) };
                by_im = Complex { re: v.im.mul_add(x.re, by_im.re), im: v.im.mul_add(x.im, by_im.im) };
            }
            Complex { re: (by_re.re + by_im.im).sum(), im: (by_re.im - by_im.re).sum() }
        }
    }
}
