//! What all factorizations share: the checks of their calls, their statuses, and their results.

use std::fmt;
use std::marker::PhantomData;

use super::estimates::Estimates;
use crate::algorithms::evaluate::assign;
use crate::algorithms::{self, Factor, statuses, triangles};
use crate::backend::panels::{INFO_WORDS, Method, NOT_FINITE, SolveOp};
use crate::backend::{Backend, Contents, Format, Input, Storage, View, broadcasts, chunks, panels};
use crate::error::require;
use crate::matrix::transfer;
use crate::runtime::Pool;
use crate::{
    Device, Element, Error, Expr, Field, MatMut, MatRef, Matrix, Pending, Result, Shape, Status, backend,
    runtime,
};

/// Like `collect`, which would abort where there is no memory.
pub fn listed<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(items.len())
        .map_err(|_| runtime::error::out_of_memory(format_args!("a list of {} on the host", items.len())))?;
    list.extend(items);
    Ok(list)
}

/// Whether the factorization itself failed.
pub fn is_failure(status: &Status) -> bool {
    !matches!(status, Status::Ok | Status::IllConditioned { .. })
}

/// The storage of one kind of factors.
pub trait Factors {
    /// Factors `a`, which is not empty.
    fn factor(&self, on: &dyn Backend, a: View<'_>, info: View<'_>, pool: &Pool) -> Result<()>;

    /// Writes [`EstimateOp::out`](panels::EstimateOp::out), for factors that can solve and are not empty. Some kinds
    /// are right at any condition, and need no estimate.
    fn estimate(
        &self,
        on: &dyn Backend,
        [info, out]: [View<'_>; 2],
        _: &Pool,
        _may_wait: bool,
    ) -> Result<()> {
        on.copy(info, out)
    }
}

pub struct Factorization<T, F> {
    pub device: Device,
    /// Of A.
    pub shape: [usize; 3],
    pub factors: F,
    pub pool: Pool,
    method: Method,
    info: Storage,
    /// There are none if nothing can be solved, or if the caller allows any condition.
    estimates: Option<Estimates>,
    /// The first matrix that `new` found to have failed, and the first that failed or is ill-conditioned.
    refusals: [Result<()>; 2],
    /// Why the last `refactor` stopped half way, which left the factors of no matrix.
    interruption: Option<Error>,
    element: PhantomData<T>,
}

impl<T: Field, F: Factors> Factorization<T, F> {
    /// Queues the factorization of `a` into `factors`.
    pub fn deferred(method: Method, a: MatRef<'_, T>, factors: F) -> Result<Self> {
        let mut factorization = Self::holding(method, a, factors)?;
        factorization.refactor(a).map(|()| factorization)
    }

    /// With `factors` as they are, and no failure.
    pub fn holding(method: Method, a: MatRef<'_, T>, factors: F) -> Result<Self> {
        let (on, info_shape) = (&*a.device.0, [a.raw.batch(), 1, INFO_WORDS]);
        let solves = !a.raw.is_empty() && (method == Method::Qr || a.raw.rows() == a.raw.cols());
        Ok(Self {
            device: a.device.clone(),
            shape: a.raw.shape,
            factors,
            pool: Pool::default(),
            method,
            info: Storage::new(on, Format::U32, info_shape, Contents::Zeros)?,
            estimates: solves.then(|| Estimates::new(on, info_shape)).transpose()?,
            refusals: [Ok(()), Ok(())],
            interruption: None,
            element: PhantomData,
        })
    }

    /// Waits for the statuses. The first that `is_error` is an error now, and any other but `Ok` is one in a solve.
    pub fn waited(self, is_error: fn(&Status) -> bool) -> Result<Self> {
        let statuses = self.with_solve_info(true, |info| self.read_statuses(info))?.wait()?;
        let first = |fails: &dyn Fn(&Status) -> bool| match statuses.iter().position(fails) {
            Some(index) => Err(Error::Numerical { index, status: statuses[index] }),
            None => Ok(()),
        };
        first(&is_error)?;
        Ok(Self { refusals: [first(&is_failure), first(&|status| !status.is_ok())], ..self })
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.device.0
    }

    /// How the factorization itself went.
    pub fn info(&self) -> View<'_> {
        self.info.view()
    }

    /// Checks that `a` can replace A.
    pub fn check_replaces(&self, a: MatRef<'_, T>) -> Result<()> {
        self.device.check_reaches("A", a.device)?;
        require!(
            a.raw.shape == self.shape,
            "A is {}, but the factors are of {}",
            a.shape(),
            Shape::from(self.shape)
        );
        Ok(())
    }

    pub fn refactor(&mut self, a: MatRef<'_, T>) -> Result<()> {
        self.check_replaces(a)?;
        if a.raw.is_empty() {
            return Ok(());
        }
        self.change(|_| {});
        let mut outcome = self.factors.factor(self.backend(), a.raw, self.info(), &self.pool);
        if self.backend().may_replay() {
            // A graph may factor again, or solve, with no call that would notice stale estimates.
            outcome = outcome.and_then(|()| self.with_solve_info(false, |_| Ok(())));
        }
        self.interruption = outcome.clone().err();
        outcome
    }

    /// Changes the factors, and so what is known of their condition.
    pub fn change(&mut self, change: impl FnOnce(&mut F)) {
        change(&mut self.factors);
        self.refusals = [Ok(()), Ok(())];
        self.estimates.iter_mut().for_each(Estimates::forget);
    }

    pub fn allow_ill_conditioned(&mut self) {
        self.estimates = None;
    }

    /// Calls `then` with the info that solves go by.
    pub fn with_solve_info<R>(&self, may_wait: bool, then: impl FnOnce(View<'_>) -> Result<R>) -> Result<R> {
        let (on, pool) = (self.backend(), &self.pool);
        let Some(estimates) = &self.estimates else { return then(self.info()) };
        estimates.with(on, pool, |out| self.factors.estimate(on, [self.info(), out], pool, may_wait), then)
    }

    /// Fails if the factors are those of no matrix.
    pub fn check_whole(&self) -> Result<()> {
        self.interruption.clone().map_or(Ok(()), Err)
    }

    pub fn check_square(&self) -> Result<()> {
        require!(self.shape[1] == self.shape[2], "A is {}, but must be square", Shape::from(self.shape));
        self.check_whole()
    }

    pub fn status(&self) -> Result<Pending<Vec<Status>>> {
        self.check_whole().and_then(|()| self.with_solve_info(false, |info| self.read_statuses(info)))
    }

    fn read_statuses(&self, info: View<'_>) -> Result<Pending<Vec<Status>>> {
        let method = self.method;
        Ok(transfer::read_values(&self.device, info)?.then(move |values| {
            let values = values?;
            let info: &[[u32; INFO_WORDS]] = bytemuck::cast_slice(values.bytes());
            listed(info.iter().map(|info| panels::status(method, info[0])))
        }))
    }

    /// Fails if `new` found a matrix that can't solve.
    fn check_solvable(&self) -> Result<()> {
        self.refusals[usize::from(self.estimates.is_some())].clone()
    }

    /// Checks that the factors can work on a result of `batch` matrices on `device`.
    pub fn check_serves(&self, device: &Device, batch: usize) -> Result<()> {
        device.check_reaches("the factorization", &self.device)?;
        require!(
            broadcasts(self.shape[0], batch),
            "A has a batch of {}, which doesn't divide the result's {batch}",
            self.shape[0]
        );
        self.check_whole()
    }

    pub fn check_solve(&self, b: MatRef<'_, T>, device: &Device, x: [usize; 3]) -> Result<()> {
        let [_, m, n] = self.shape;
        require!(
            b.raw.rows() == m && x[1..] == [n, b.raw.cols()],
            "A is {}, B is {} and X is {}, but they must be m×n, m×k and n×k",
            Shape::from(self.shape),
            b.shape(),
            Shape::from(x)
        );
        device.check_reaches("B", b.device)?;
        require!(
            broadcasts(b.raw.batch(), x[0]),
            "B has a batch of {}, which doesn't divide X's {}",
            b.raw.batch(),
            x[0]
        );
        self.check_serves(device, x[0]).and_then(|()| self.check_solvable())
    }

    /// A new X, made by `solve_into`.
    pub fn solve(
        &self,
        b: MatRef<'_, T>,
        solve_into: impl FnOnce(MatMut<'_, T>) -> Result<()>,
    ) -> Result<Matrix<T>> {
        let shape = [backend::joint_batch(self.shape[0], b.raw.batch()), self.shape[2], b.raw.cols()];
        self.check_solve(b, &self.device, shape)?;
        let mut x = Matrix::allocate(&self.device, shape.into(), Contents::Any)?;
        solve_into(x.view_mut()).map(|()| x)
    }

    /// Has `run` do `in_place`, but from `b`, and with NaN for the matrices that can't solve.
    pub fn solve_from(
        &self,
        b: View<'_>,
        in_place: SolveOp<'_>,
        run: impl FnOnce(&SolveOp<'_>) -> Result<()>,
    ) -> Result<()> {
        let batch = in_place.x.batch();
        self.with_solve_info(false, |info| {
            run(&SolveOp { b: Some(Input::new(b, batch)), info: Some(Input::new(info, batch)), ..in_place })
        })
    }

    /// A part of the factors, for the caller. Vectors are missing if only values were asked for.
    pub fn shown<'a, U: Element>(&'a self, part: Option<View<'a>>) -> Result<MatRef<'a, U>> {
        self.check_whole()?;
        let part = part.ok_or_else(|| {
            runtime::error::invalid("only the values were asked for, and this needs the vectors")
        })?;
        Ok(MatRef::new(&self.device, part))
    }

    /// A new matrix for each of the batch, written by `write` unless it is empty.
    pub fn result<U: Element>(
        &self,
        [rows, cols]: [usize; 2],
        write: impl FnOnce(View<'_>) -> Result<()>,
    ) -> Result<Matrix<U>> {
        self.check_whole()?;
        let result = Matrix::allocate(&self.device, [self.shape[0], rows, cols].into(), Contents::Any)?;
        if !result.shape().is_empty() {
            write(result.view().raw)?;
        }
        Ok(result)
    }

    /// A new matrix for each of the batch, with the value of `expr`.
    pub fn evaluated<U: Element>(&self, shape: [usize; 2], expr: &Expr<'_>) -> Result<Matrix<U>> {
        self.result(shape, |to| assign(self.backend(), expr, to))
    }

    /// The condition estimate for the product of `factors`. It is NaN where that is not A.
    pub fn rcond(&self, factors: &[Factor<'_>]) -> Result<Matrix<T::Real>> {
        self.result([1, 1], |out| {
            let on = self.backend();
            algorithms::rcond(on, factors, &self.pool, out)?;
            let least_unsound = if self.method == Method::Cholesky { 1 } else { NOT_FINITE };
            assign(
                on,
                &statuses(self.info()).lt(f64::from(least_unsound)).select(Expr::of(out), f64::NAN),
                out,
            )
        })
    }

    /// The inverse, from `solve(b, x)` on some of the identity's columns at a time.
    pub fn inverse(&self, solve: impl Fn(View<'_>, View<'_>) -> Result<()>) -> Result<Matrix<T>> {
        const COLUMNS: usize = 1024;
        let n = self.shape[1];
        self.check_square().and_then(|()| self.check_solvable())?;
        self.result([n, n], |inverse| {
            let identity =
                Storage::new(self.backend(), inverse.format, [1, n, n.min(COLUMNS)], Contents::Any)?;
            chunks(n, COLUMNS).try_for_each(|cols| {
                let b = identity.view().columns(0..cols.len());
                assign(self.backend(), &triangles::identity([n, cols.len()], cols.start), b)?;
                solve(b, inverse.columns(cols))
            })
        })
    }
}

impl<T: Field, F> fmt::Debug for Factorization<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(&format!("{:?}", self.method), f)
    }
}

impl<T: Field, F> Factorization<T, F> {
    pub fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("dtype", &T::DTYPE)
            .field("shape", &Shape::from(self.shape))
            .field("device", &self.device.name())
            .finish()
    }
}
