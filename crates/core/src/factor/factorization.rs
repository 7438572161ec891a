//! What LU, Cholesky and QR share: the checks of their calls, their statuses, and their results.

use std::fmt;
use std::marker::PhantomData;

use crate::algorithms::evaluate::assign;
use crate::algorithms::triangles;
use crate::backend::panels::{INFO_WORDS, Method, SolveOp};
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

pub struct Factorization<T> {
    pub device: Device,
    /// Of A.
    pub shape: [usize; 3],
    pub pool: Pool,
    method: Method,
    info: Storage,
    /// Why the last `refactor` stopped half way, which left the factors of no matrix.
    interruption: Option<Error>,
    element: PhantomData<T>,
}

impl<T: Field> Factorization<T> {
    pub fn new(method: Method, a: MatRef<'_, T>) -> Result<Self> {
        let info = Storage::new(&*a.device.0, Format::U32, [a.raw.batch(), 1, INFO_WORDS], Contents::Zeros)?;
        Ok(Self {
            device: a.device.clone(),
            shape: a.raw.shape,
            pool: Pool::default(),
            method,
            info,
            interruption: None,
            element: PhantomData,
        })
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.device.0
    }

    pub fn info(&self) -> View<'_> {
        self.info.view()
    }

    /// Checks that `a` can replace A, and runs `factor`.
    pub fn refactor(&mut self, a: MatRef<'_, T>, factor: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        self.device.check_reaches("A", a.device)?;
        require!(
            a.raw.shape == self.shape,
            "A is {}, but the factors are of {}",
            a.shape(),
            Shape::from(self.shape)
        );
        let outcome = factor(self);
        self.interruption = outcome.clone().err();
        outcome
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
        self.check_whole()?;
        let method = self.method;
        Ok(transfer::read_values(&self.device, self.info())?.then(move |values| {
            let values = values?;
            let info: &[[u32; INFO_WORDS]] = bytemuck::cast_slice(values.bytes());
            listed(info.iter().map(|info| panels::status(method, info[0])))
        }))
    }

    /// Waits for the statuses. For each test, it gives the first matrix that has such a status as an error.
    pub fn first_failures<const N: usize>(&self, tests: [fn(&Status) -> bool; N]) -> Result<[Result<()>; N]> {
        let statuses = self.status()?.wait()?;
        Ok(tests.map(|fails| match statuses.iter().position(fails) {
            Some(index) => Err(Error::Numerical { index, status: statuses[index] }),
            None => Ok(()),
        }))
    }

    /// Waits, and fails if any matrix did.
    pub fn check_all_ok(&self) -> Result<()> {
        self.first_failures([|status| !status.is_ok()]).and_then(|[first]| first)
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
        self.check_serves(device, x[0])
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

    /// `in_place`, but from `b`, and with NaN for the matrices that failed.
    pub fn solving<'a>(&'a self, b: View<'a>, in_place: SolveOp<'a>) -> SolveOp<'a> {
        let input = |view| Some(Input::new(view, in_place.x.batch()));
        SolveOp { b: input(b), info: input(self.info()), ..in_place }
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

    /// The inverse, from `solve(b, x)` on some of the identity's columns at a time.
    pub fn inverse(&self, solve: impl Fn(View<'_>, View<'_>) -> Result<()>) -> Result<Matrix<T>> {
        const COLUMNS: usize = 1024;
        let n = self.shape[1];
        self.check_square()?;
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

impl<T: Field> fmt::Debug for Factorization<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(&format!("{:?}", self.method))
            .field("dtype", &T::DTYPE)
            .field("shape", &Shape::from(self.shape))
            .field("device", &self.device.name())
            .finish()
    }
}
