//! The condition estimates of `algorithms/estimate.rs`, for a vector of factors.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{
    EstimateOp, INSTABILITY, Method, PROBES, Stages, System, condition_limit, ill_conditioned, least_unknown,
    normwise_limit,
};
use orthant_core::backend::{Band, Input, Stored, chunks};

use super::solve::{reflect, substitute};
use super::transfer::prefetch_row;
use super::{LARGEST, Lanes, Strided};
use crate::panels::info::words;
use crate::panels::number::{Lane, Number};
use crate::simd::{Float, MOST_LANES, Simd};

/// The factors, the probes, their solutions, the diagonal of the T factors, and three columns of work.
fn sizes(op: &EstimateOp<'_>) -> [[usize; 2]; 7] {
    let [_, m, n] = op.factors.shape;
    // A column of a large matrix would evict itself if its rows were a power of two apart.
    [[m, if n > LARGEST { n | 1 } else { n }], [m, PROBES], [m, PROBES], [1, n], [m, 1], [m, 1], [m, 1]]
}

/// The room that [`estimate`] needs.
pub fn estimate_vectors(op: &EstimateOp<'_>) -> usize {
    sizes(op).iter().map(|[rows, cols]| rows * cols).sum::<usize>() * op.factors.format.parts()
}

/// A number with no pattern, of mean 0 and variance 1.
fn probe(index: usize) -> f64 {
    let mixed = (0..2).fold(index as u32 + 1, |bits, _| (bits ^ bits >> 15).wrapping_mul(0x2c1b_3c6d));
    f64::from((mixed ^ mixed >> 15).wrapping_mul(0x297a_2d39).cast_signed()) * (3f64.sqrt() / 2f64.powi(31))
}

/// # Safety
/// `V` can run and fits the formats, and `room` is aligned and large enough.
pub unsafe fn estimate<N: Number>(op: &EstimateOp<'_>, room: *mut u8) {
    let ([batch, m, n], real) = (op.factors.shape, op.factors.format.real());
    let [a, probes, x, inverse_taus, first, second, third] = Lanes::<N>::carve(room.cast(), sizes(op));
    let estimator = Estimator { op, n, a, probes, x, inverse_taus, work: [first, second, third] };
    let band = if op.method == Method::Cholesky { Band::LOWER } else { Band::ALL };
    // SAFETY: the caller's promise; the scratch was sized for these matrices.
    unsafe {
        N::V::enable(
            #[inline(always)]
            || {
                (0..m * PROBES).for_each(|at| {
                    *estimator.probes.start.add(at) = N::from_real(N::V::splat(Lane::<N>::nearest(probe(at))))
                })
            },
        );
        for matrices in chunks(batch, N::V::LANES) {
            let (own, count) = (op.batches(matrices.clone()), matrices.len());
            estimator.a.load(own.factors.into(), count, band);
            if n <= LARGEST {
                let next = matrices.end..batch.min(matrices.end + N::V::LANES);
                (0..m).for_each(|row| prefetch_row::<N::Element>(&op.factors, next.clone(), row, band));
            }
            let status = |lane| words(&own.info, lane)[0].load(Ordering::Relaxed);
            let is_cleared = |normwise: [Lane<N>; MOST_LANES]| {
                (0..count).all(|lane| normwise[lane].widen() < normwise_limit(real) || status(lane) != 0)
            };
            let conditions = N::V::enable(
                #[inline(always)]
                || match op.method {
                    Method::Lu => estimator.lu(is_cleared).lanes(),
                    Method::Cholesky => estimator.cholesky().lanes(),
                    Method::Qr => estimator.qr(&own, is_cleared).lanes(),
                },
            );
            for (lane, condition) in conditions[..count].iter().map(|condition| condition.widen()).enumerate()
            {
                let refusal = if condition < condition_limit(real) { 0 } else { ill_conditioned(condition) };
                words(&own.out, lane)[0].store(refusal.max(status(lane)), Ordering::Relaxed);
            }
        }
    }
}

/// Each method needs to be inlined into `N::V::enable`, and indexes only within its matrices.
struct Estimator<'a, N> {
    op: &'a EstimateOp<'a>,
    n: usize,
    a: Lanes<N>,
    probes: Lanes<N>,
    x: Lanes<N>,
    inverse_taus: Lanes<N>,
    work: [Lanes<N>; 3],
}

/// The larger in each lane, or a NaN from either.
#[inline(always)]
fn worse<V: Simd>(a: V, b: V) -> V {
    a.max(b) + b * b.constant(0.0)
}

/// A triangle of the factors.
#[derive(Clone, Copy, PartialEq)]
enum Factor {
    Lower,
    UnitLower,
    Upper,
    UpperTransposed,
}

// SAFETY, for each block below: `V` can run, since the caller holds one, and see the type's comment.
#[expect(clippy::undocumented_unsafe_blocks)]
impl<N: Number> Estimator<'_, N> {
    /// One row of a factor: its diagonal element, and the first column and the number of the rest.
    #[inline(always)]
    unsafe fn row_of(&self, factor: Factor, row: usize) -> (N, Strided<N>, usize, usize) {
        let diagonal = unsafe { *self.a.at(row, row) };
        match factor {
            Factor::Lower => (diagonal, self.a.row(row, 0), 0, row),
            Factor::UnitLower => (N::from_real(diagonal.re().constant(1.0)), self.a.row(row, 0), 0, row),
            Factor::Upper => (diagonal, self.a.row(row, row + 1), row + 1, self.n - row - 1),
            Factor::UpperTransposed => (diagonal, self.a.column(0, row), 0, row),
        }
    }

    #[inline(always)]
    unsafe fn multiply(&self, factor: Factor, x: &Lanes<N>, out: &Lanes<N>) {
        unsafe {
            for row in 0..self.n {
                let (diagonal, rest, first, len) = self.row_of(factor, row);
                let mut sum = diagonal * *x.at(row, 0);
                for i in 0..len {
                    sum = sum.add_product(*rest.at(i), *x.at(first + i, 0));
                }
                *out.at(row, 0) = sum;
            }
        }
    }

    /// Terms are measured against the diagonal's, so only those of a hopeless row overflow.
    #[inline(always)]
    unsafe fn row_norms(&self, factor: Factor, weights: Option<&Lanes<N>>, out: &Lanes<N>) {
        unsafe {
            let (one, tiny) = (N::V::splat(Lane::<N>::ONE), N::V::splat(Lane::<N>::TINY));
            for row in 0..self.n {
                let (diagonal, rest, first, len) = self.row_of(factor, row);
                let unit = weights
                    .map_or(diagonal, |weights| diagonal.scaled((*weights.at(row, 0)).re()))
                    .about_modulus()
                    .max(tiny);
                let (inverse, mut squares) = (one / unit, one);
                for i in 0..len {
                    let term = weights
                        .map_or(*rest.at(i), |weights| (*rest.at(i)).scaled((*weights.at(first + i, 0)).re()))
                        .scaled(inverse);
                    squares = term.add_square_to(squares);
                }
                *out.at(row, 0) = N::from_real(unit * squares.sqrt());
            }
        }
    }

    #[inline(always)]
    unsafe fn substitute(&self, system: System) {
        let Stages { forward, backward, .. } = system.stages();
        for (triangle, is_lower) in [(forward, true), (backward, false)] {
            if let Some(triangle) = triangle {
                unsafe { substitute(&self.a, self.n, triangle, is_lower, &self.x) };
            }
        }
    }

    /// Solves for the probes, with each row times its weight.
    #[inline(always)]
    unsafe fn solve(&self, system: System, weights: Strided<N>) {
        unsafe {
            for at in 0..self.n * PROBES {
                *self.x.start.add(at) = *self.probes.start.add(at) * *weights.at(at / PROBES);
            }
            self.substitute(system);
        }
    }

    /// About the root mean square of a row of solutions, from column `first` on, with no square to overflow.
    #[inline(always)]
    unsafe fn size(&self, row: usize, first: usize) -> N::V {
        unsafe {
            let mut sum = N::V::splat(Lane::<N>::ZERO);
            for col in first..PROBES {
                sum = sum + (*self.x.at(row, col)).about_modulus();
            }
            sum * sum.constant(1.2 / (PROBES - first) as f64)
        }
    }

    /// The norm of a solution, with each row times its weight and then `scale`.
    #[inline(always)]
    unsafe fn weighted_norm(&self, weights: &Lanes<N>, scale: N::V) -> N::V {
        unsafe {
            let mut squares = scale.constant(0.0);
            for row in 0..self.n {
                let term = self.size(row, 0) * (*weights.at(row, 0)).re() * scale;
                squares = term.add_square_to(squares);
            }
            squares.sqrt()
        }
    }

    /// Solves for probes of the size `pivot·unknown`, and gives the normwise estimate and those two.
    #[inline(always)]
    unsafe fn normwise(&self, system: System) -> [N::V; 3] {
        unsafe {
            let (zero, one, mut pivot) =
                (N::V::splat(Lane::<N>::ZERO), N::V::splat(Lane::<N>::ONE), N::V::splat(Lane::<N>::TINY));
            for row in 0..self.n {
                pivot = pivot.max((*self.a.at(row, row)).largest_part());
            }
            let (inverse, least) = (one / pivot, one.constant(least_unknown(self.op.factors.format.real())));
            let unknown = inverse.if_below(one, inverse, one).max(least);
            self.solve(system, Strided { start: &mut N::from_real(pivot * unknown), step: 0 });
            let (mut squares, mut stretch) = (zero, zero);
            for row in 0..self.n {
                let mut own = zero;
                for col in row..self.n {
                    let term = (*self.a.at(row, col)).scaled(inverse);
                    own = term.add_square_to(own);
                }
                (squares, stretch) = (squares + own, worse(stretch, self.size(row, 0)));
            }
            [squares.sqrt() * stretch / unknown, pivot, unknown]
        }
    }

    #[inline(always)]
    unsafe fn write_known_solution(&self, unknown: N::V, out: &Lanes<N>) {
        for row in 0..self.n {
            unsafe {
                *out.at(row, 0) = N::from_real(
                    (*self.probes.at(row, 0)).re().mul_add(unknown.constant(0.25), unknown.constant(1.5))
                        * unknown,
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn cholesky(&self) -> N::V {
        let roots = &self.work[0];
        unsafe {
            self.row_norms(Factor::Lower, None, roots);
            self.solve(System::Cholesky, roots.column(0, 0));
            self.weighted_norm(roots, N::V::splat(Lane::<N>::ONE))
        }
    }

    #[inline(always)]
    unsafe fn lu(&self, is_cleared: impl Fn([Lane<N>; MOST_LANES]) -> bool) -> N::V {
        let [typical, of_u, of_l] = &self.work;
        unsafe {
            let [normwise, _, unknown] = self.normwise(System::Lu);
            if is_cleared(normwise.lanes()) {
                return normwise;
            }
            self.write_known_solution(unknown, typical);
            self.multiply(Factor::Upper, typical, of_u);
            self.multiply(Factor::UnitLower, of_u, of_l);
            self.solve(System::Lu, of_l.column(0, 0));
            for row in 0..self.n {
                *typical.at(row, 0) = N::from_real(self.size(row, 0).max(unknown));
            }
            self.row_norms(Factor::Upper, Some(typical), of_u);
            self.row_norms(Factor::UnitLower, Some(of_u), of_l);
            self.solve(System::Lu, of_l.column(0, 0));
            let (mut condition, mut largest) = (unknown.constant(0.0), unknown);
            for row in 0..self.n {
                condition = worse(condition, self.size(row, 0) / (*typical.at(row, 0)).re());
                largest = largest.max((*typical.at(row, 0)).re());
            }
            let weight =
                unknown.constant(16.0 * INSTABILITY) / (largest / unknown).max(unknown.constant(16.0));
            self.unless_cleared(normwise, condition * weight.max(unknown.constant(1.0)))
        }
    }

    /// `own` has the matrices in the lanes.
    #[inline(always)]
    unsafe fn qr(&self, own: &EstimateOp<'_>, is_cleared: impl Fn([Lane<N>; MOST_LANES]) -> bool) -> N::V {
        let ([norms, known, b], n, upper) = (&self.work, self.n, System::Upper { unit: false });
        unsafe {
            let [normwise, pivot, unknown] = self.normwise(upper);
            if is_cleared(normwise.lanes()) {
                return normwise;
            }
            self.row_norms(Factor::UpperTransposed, None, norms);
            let mut condition = self.weighted_norm(norms, pivot.constant(1.0) / (pivot * unknown));
            let Some(t_factors) = own.t_factors else { return self.unless_cleared(normwise, condition) };
            for cols in chunks(n, t_factors.cols()) {
                let step = Lanes { start: self.inverse_taus.at(0, cols.start), rows: 1, cols: cols.len() };
                step.load(Input::from(t_factors.row_range(cols).diagonal()), t_factors.batch(), Band::ALL);
            }
            b.start.write_bytes(0, b.rows);
            self.write_known_solution(unknown, known);
            self.multiply(Factor::Upper, known, b);
            reflect(&self.a, &self.inverse_taus, n, false, b);
            for at in 0..b.rows * PROBES {
                let own = *b.at(at / PROBES, 0);
                *self.x.start.add(at) = if at % PROBES == 0 { own } else { own * *self.probes.start.add(at) };
            }
            reflect(&self.a, &self.inverse_taus, n, true, &self.x);
            self.substitute(upper);
            let weight = unknown.constant(INSTABILITY / own.factors.format.real().epsilon());
            let tallness = unknown.constant((b.rows as f64 / n as f64).sqrt());
            for row in 0..n {
                let error = (*self.x.at(row, 0) - *known.at(row, 0)).about_modulus();
                condition = worse(condition, error / (self.size(row, 1) * tallness).max(unknown) * weight);
            }
            self.unless_cleared(normwise, condition)
        }
    }

    /// So that a matrix's status doesn't depend on its neighbours.
    #[inline(always)]
    fn unless_cleared(&self, normwise: N::V, condition: N::V) -> N::V {
        normwise.if_below(
            normwise.constant(normwise_limit(self.op.factors.format.real())),
            normwise,
            condition,
        )
    }
}
