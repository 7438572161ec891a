//! Decides from some factors whether their solutions would have any right digit.
//!
//! This is statistical condition estimation (Kenney and Laub, 1994). It solves for four random right-hand sides the
//! size of the factorization's own rounding errors over ε, and the solutions show what those errors do to an answer.
//!
//! | Method | The estimate | So it doesn't depend on |
//! |---|---|---|
//! | Cholesky | `‖D·A⁻¹·D‖`, where D² is A's diagonal | The units of the unknowns |
//! | LU | The largest `(abs(A⁻¹)·abs(L)·abs(U)·y)ᵢ / yᵢ`, for a typical solution `y = abs(A⁻¹)·abs(A)·1` | The units of unknowns or equations, unless they spoiled the pivots |
//! | QR | `‖D·R⁻¹‖`, where D has R's column norms; or the error of a known solution that went through Q and back | The units of the unknowns |
//!
//! LU and QR first take the normwise `‖U‖·‖A⁻¹‖`, which is larger and costs one solve. Where that is small, as it
//! nearly always is, a caller that may wait stops there. The backends' kernels for small matrices do the same.

use super::checks::statuses;
use super::evaluate::assign;
use super::factor_products::Factor;
use super::{each_matrix, solve};
use crate::backend::panels::{
    EstimateOp, INSTABILITY, MOST_ILL_CONDITIONED, Method, PROBES, STEPS_AN_OCTAVE, SolveOp, System,
    condition_limit, least_unknown, normwise_limit,
};
use crate::backend::{Backend, Format, HostPointer, Memory, View};
use crate::runtime::{HostValues, Loan};
use crate::{Along, Expr, Result};

/// QR's Q.
#[derive(Clone, Copy)]
pub struct Reflections<'a> {
    pub rows: usize,
    /// Multiplies a view by Qᵀ if the flag is set, or else by Q.
    pub apply: &'a dyn Fn(bool, View<'_>) -> Result<()>,
}

/// Runs `op`. It waits for a GPU only if it `may_wait`.
pub fn estimate(on: &dyn Backend, op: &EstimateOp<'_>, may_wait: bool) -> Result<()> {
    on.try_estimate(op).unwrap_or_else(|| {
        each_matrix(on, &op.factors, op.work(), &|on, matrices| {
            let op = op.batches(matrices);
            let apply = |transposed, x: View<'_>| {
                let in_place = SolveOp::in_place(
                    if transposed { System::Qt } else { System::Q },
                    op.factors,
                    x,
                    op.pool,
                );
                solve(on, &SolveOp { t_factors: op.t_factors.map(Into::into), ..in_place })
            };
            let q = op.t_factors.map(|_| Reflections { rows: op.factors.rows(), apply: &apply });
            estimate_reflecting(on, &op, q, may_wait)
        })
    })
}

/// Like [`estimate`], with the R of `op` and another Q.
pub fn estimate_reflecting(
    on: &dyn Backend,
    op: &EstimateOp<'_>,
    q: Option<Reflections<'_>>,
    may_wait: bool,
) -> Result<()> {
    let square = op.factors.row_range(0..op.factors.cols());
    let estimator = Estimator { on, op, square, may_wait: may_wait || on.is_host() };
    match op.method {
        Method::Lu => estimator.lu(),
        Method::Cholesky => estimator.cholesky(),
        Method::Qr => estimator.qr(q),
    }
}

/// Numbers with no pattern, of mean 0 and variance 1.
pub fn probes<'a>(rows: usize, cols: usize) -> Expr<'a> {
    (Expr::iota([rows, cols], 1, [cols.max(PROBES) as isize, 1]).sin() * 2718.28).sin()
        * std::f64::consts::SQRT_2
}

/// The typical size of each row of some solutions, whose squares might overflow.
fn row_sizes(solutions: View<'_>) -> Expr<'_> {
    Expr::of(solutions).norm(Along::Rows) / (solutions.cols() as f64).sqrt()
}

struct Estimator<'a> {
    on: &'a dyn Backend,
    op: &'a EstimateOp<'a>,
    square: View<'a>,
    may_wait: bool,
}

impl Estimator<'_> {
    fn lend(&self, rows: usize, cols: usize) -> Result<Loan<'_>> {
        self.op.pool.lend(self.on, self.square.format, [self.square.batch(), rows, cols])
    }

    fn lend_real(&self, rows: usize, cols: usize) -> Result<Loan<'_>> {
        self.op.pool.lend(self.on, self.square.format.part(), [self.square.batch(), rows, cols])
    }

    /// `expr` is real.
    fn evaluated(&self, expr: Expr<'_>) -> Result<Loan<'_>> {
        let loan = self.lend_real(expr.shape[1], expr.shape[2])?;
        assign(self.on, &expr, loan.view()).map(|()| loan)
    }

    fn product(&self, factor: Factor<'_>, x: &Loan<'_>) -> Result<Loan<'_>> {
        let out = self.lend(self.square.rows(), 1)?;
        factor.write_product(self.on, x.view(), out.view()).map(|()| out)
    }

    fn row_norms(&self, factor: Factor<'_>, weights: Option<&Loan<'_>>) -> Result<Loan<'_>> {
        let out = self.lend_real(self.square.rows(), 1)?;
        factor.write_row_norms(self.on, weights.map(Loan::view), out.view()).map(|()| out)
    }

    /// Solves for the probes, with each row times its `weight`. LU's P would only shuffle them.
    fn solved(&self, system: System, weight: Expr<'_>) -> Result<Loan<'_>> {
        let x = self.lend(self.square.rows(), PROBES)?;
        assign(self.on, &(probes(self.square.rows(), PROBES) * weight), x.view())?;
        solve(self.on, &SolveOp::in_place(system, self.square, x.view(), self.op.pool)).map(|()| x)
    }

    /// The largest pivot, and a size for unknowns at which neither they nor their products with U overflow.
    fn scales(&self) -> Result<[Loan<'_>; 2]> {
        let pivot = self.evaluated(Expr::of(self.square.diagonal()).largest_part().max(Along::Both))?;
        let least = least_unknown(self.square.format.real());
        let unknown = self.evaluated((1.0f64 / Expr::of(pivot.view())).min(1.0).max(least))?;
        Ok([pivot, unknown])
    }

    /// Unknowns of about the size `unknown`.
    fn known_solution(&self, unknown: &Loan<'_>) -> Result<Loan<'_>> {
        self.evaluated((probes(self.square.rows(), 1) * 0.25 + 1.5) * Expr::of(unknown.view()))
    }

    /// Whether the normwise estimate clears every matrix. `solutions` are for right-hand sides of `pivot·unknown`.
    fn is_cleared(
        &self,
        norms: &Loan<'_>,
        solutions: &Loan<'_>,
        [pivot, unknown]: &[Loan<'_>; 2],
    ) -> Result<bool> {
        let size = (Expr::of(norms.view()) / Expr::of(pivot.view())).norm(Along::Both);
        let stretch = row_sizes(solutions.view()).max(Along::Both) / Expr::of(unknown.view());
        let is_small = (size * stretch).lt(normwise_limit(self.square.format.real()));
        let doubts = self.evaluated(statuses(self.op.info).select(0.0, 1.0 - is_small))?;
        let count = self.op.pool.lend(self.on, Format::U32, [1; 3])?;
        assign(self.on, &Expr::of(doubts.view().with_axes([1, 0, 2])).max(Along::Both), count.view())?;
        Ok(read_word(self.on, count.view())? == 0)
    }

    fn conclude(&self, condition: Expr<'_>) -> Result<()> {
        let (condition, most) = (self.evaluated(condition)?, f64::from(MOST_ILL_CONDITIONED));
        let condition = || Expr::of(condition.view());
        let steps = condition().ln() * (STEPS_AN_OCTAVE / std::f64::consts::LN_2);
        let refusal = steps.clone().lt(most).select(steps, most);
        let own = condition().lt(condition_limit(self.square.format.real())).select(0.0, refusal);
        assign(self.on, &own.max(statuses(self.op.info)), self.op.out.columns(0..1))
    }

    fn accept(&self) -> Result<()> {
        self.on.copy(self.op.info, self.op.out)
    }

    fn cholesky(&self) -> Result<()> {
        let roots = self.row_norms(Factor::lower(self.square), None)?;
        let solutions = self.solved(System::Cholesky, Expr::of(roots.view()))?;
        let scaled = Expr::of(solutions.view()) * Expr::of(roots.view());
        self.conclude(scaled.norm(Along::Both) / (PROBES as f64).sqrt())
    }

    fn lu(&self) -> Result<()> {
        let (l, u, scales) = (Factor::unit_lower(self.square), Factor::upper(self.square), self.scales()?);
        let [pivot, unknown] = scales.each_ref().map(|scale| move || Expr::of(scale.view()));
        if self.may_wait {
            let solutions = self.solved(System::Lu, pivot() * unknown())?;
            if self.is_cleared(&self.row_norms(u, None)?, &solutions, &scales)? {
                return self.accept();
            }
        }
        let equation_sizes = self.product(l, &self.product(u, &self.known_solution(&scales[1])?)?)?;
        let solutions = self.solved(System::Lu, Expr::of(equation_sizes.view()))?;
        let typical = self.evaluated(row_sizes(solutions.view()).max(unknown()))?;
        let residuals = self.row_norms(l, Some(&self.row_norms(u, Some(&typical))?))?;
        let errors = self.solved(System::Lu, Expr::of(residuals.view()))?;
        let weight =
            (unknown() * (16.0 * INSTABILITY) / Expr::of(typical.view()).max(Along::Both)).min(INSTABILITY);
        self.conclude(
            (row_sizes(errors.view()) / Expr::of(typical.view())).max(Along::Both) * weight.max(1.0),
        )
    }

    fn qr(&self, q: Option<Reflections<'_>>) -> Result<()> {
        let (r, scales) = (Factor::upper(self.square), self.scales()?);
        let [pivot, unknown] = scales.each_ref().map(|scale| move || Expr::of(scale.view()));
        let (norms, upper) = (self.row_norms(r.adjoint(), None)?, System::Upper { unit: false });
        let solutions = self.solved(upper, pivot() * unknown())?;
        let scaled = Expr::of(solutions.view()) * Expr::of(norms.view()) / (pivot() * unknown());
        let of_r = scaled.norm(Along::Both) / (PROBES as f64).sqrt();
        let Some(Reflections { rows, apply }) = q else { return self.conclude(of_r) };
        if self.may_wait && self.is_cleared(&norms, &solutions, &scales)? {
            return self.accept();
        }
        // A reflection adds rows together, so a large equation can drown a small one, which R doesn't show.
        let (n, known) = (self.square.rows(), self.known_solution(&scales[1])?);
        let (b, x) = (self.lend(rows, 1)?, self.lend(rows, PROBES)?);
        super::fill(self.on, 0.0, b.view().row_range(n..rows))?;
        r.write_product(self.on, known.view(), b.view().row_range(0..n))?;
        apply(false, b.view())?;
        let signs = Expr::iota([1, PROBES], 0, [0, 1]).select(probes(rows, PROBES), 1.0);
        assign(self.on, &(signs * Expr::of(b.view())), x.view())?;
        apply(true, x.view())?;
        let x = x.view().row_range(0..n);
        solve(self.on, &SolveOp::in_place(upper, self.square, x, self.op.pool))?;
        let errors = (Expr::of(x.columns(0..1)) - Expr::of(known.view())).abs();
        // Least squares keeps only n/m of a random right-hand side's squares.
        let typical = (row_sizes(x.columns(1..PROBES)) * (rows as f64 / n as f64).sqrt()).max(unknown());
        let loss = (errors / typical).max(Along::Both) * (INSTABILITY / self.square.format.real().epsilon());
        self.conclude(of_r.max(loss))
    }
}

/// The only element of `from`. It waits for a GPU, and allocates nothing on a CPU.
fn read_word(on: &dyn Backend, from: View<'_>) -> Result<u32> {
    if !on.is_host() {
        return Ok(on.read(from, HostValues::zeros(from.format, from.shape)?)?.wait()?.into_vec()[0]);
    }
    let mut word = 0u32;
    let memory = Memory::Host(HostPointer(std::ptr::NonNull::from(&mut word).cast()));
    on.copy(from, View::dense(memory, Format::U32, from.shape)).map(|()| word)
}
