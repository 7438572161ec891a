//! OpenBLAS's LAPACK.

use std::ffi::c_void;
use std::ptr::{from_mut, from_ref};

use anyhow::Result;

use crate::openblas::OpenBlas;
use crate::{Factoring, Factorizer, Field, Method};

/// Every argument is a pointer. C lets a function ignore those after its own, so one type serves all.
pub(crate) type Routine = unsafe extern "C" fn(
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    Argument,
    usize,
    usize,
    usize,
);
pub(crate) type Argument = *const c_void;

/// # Safety
/// `arguments` are those of `routine`, without the lengths of its strings, each of which is one letter.
pub(crate) unsafe fn run(routine: Routine, arguments: &[Argument]) {
    let mut all = [std::ptr::without_provenance(1); 15];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = all;
    // SAFETY: the caller's promise.
    unsafe { routine(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, 1, 1, 1) }
}

macro_rules! run {
    ($routine:expr; $($argument:expr),+) => { run($routine, &[$($argument.cast::<c_void>() as Argument),+]) };
}

#[derive(Clone, Copy)]
struct Lapack {
    factoring: Factoring,
    /// With this, QR is `geqrt`, in blocks of so many columns.
    block: Option<usize>,
    factor: Routine,
    /// The solve, or for QR the product with Qᵀ.
    solve: Routine,
    triangular: Routine,
}

/// The columns of workspace that QR's routines get, which is more than they ask for.
const WORK_COLUMNS: usize = 128;

/// A routine, and its name for a table.
pub type Named<T> = (String, Box<dyn Factorizer<T>>);

impl OpenBlas {
    /// Each routine that does `factoring`, with its name.
    pub fn factorizers<T: Field>(&self, factoring: Factoring) -> Result<Vec<Named<T>>> {
        let mut blocks = [32, 128].map(|block: usize| Some(block.min(factoring.size[1]))).to_vec();
        blocks.dedup();
        let routines = match factoring.method {
            Method::Lu => vec![("getrf", "getrs", None)],
            Method::Cholesky => vec![("potrf", "potrs", None)],
            Method::Qr => blocks
                .into_iter()
                .map(|block| ("geqrt", "gemqrt", block))
                .chain([("geqrf", if factoring.kind.is_complex() { "unmqr" } else { "ormqr" }, None)])
                .collect(),
        };
        // SAFETY: see `Routine`.
        let find = |name: &str| unsafe {
            self.0.function::<Routine>(&format!("{}{name}_", factoring.kind.letter()))
        };
        let factorizer = |(name, solve, block): (&str, &str, Option<usize>)| {
            let lapack = Lapack {
                factoring,
                block,
                factor: find(name)?,
                solve: find(solve)?,
                triangular: find("trtrs")?,
            };
            Ok((
                format!("OpenBLAS {name}{}", block.map(|block| format!("/{block}")).unwrap_or_default()),
                Box::new(lapack) as Box<_>,
            ))
        };
        routines.into_iter().map(factorizer).collect()
    }
}

impl<T: Field> Factorizer<T> for Lapack {
    fn extra_len(&self) -> usize {
        self.factoring.size[1] * self.block.unwrap_or(1)
    }

    fn factor(&self, matrices: &mut [T], extras: &mut [T]) {
        let [rows, cols] = self.factoring.size;
        let mut work = Vec::<T>::with_capacity(if self.factoring.method == Method::Qr {
            WORK_COLUMNS * cols
        } else {
            0
        });
        let sizes = [rows, cols, self.block.unwrap_or(0), work.capacity()].map(|len| len as i32);
        let ([m, n, block, work_len], mut info) = (sizes.each_ref().map(from_ref), 0i32);
        for (a, extra) in matrices
            .chunks_exact_mut(rows * cols)
            .zip(extras.chunks_exact_mut(Factorizer::<T>::extra_len(self)))
        {
            let (a, extra, work, info) =
                (a.as_mut_ptr(), extra.as_mut_ptr(), work.as_mut_ptr(), from_mut(&mut info));
            // SAFETY: those are their arguments, and each array has the size that it needs.
            unsafe {
                match (self.factoring.method, self.block) {
                    (Method::Lu, _) => run!(self.factor; m, n, a, m, extra, info),
                    (Method::Cholesky, _) => run!(self.factor; c"L".as_ptr(), n, a, m, info),
                    (Method::Qr, None) => run!(self.factor; m, n, a, m, extra, work, work_len, info),
                    (Method::Qr, Some(_)) => run!(self.factor; m, n, block, a, m, extra, block, work, info),
                }
            }
        }
    }

    fn solve(&self, factors: &[T], extras: &[T], count: usize, sides: &mut [T]) {
        let [rows, cols] = self.factoring.size;
        let mut work = Vec::<T>::with_capacity(if self.factoring.method == Method::Qr {
            WORK_COLUMNS * (count + 64)
        } else {
            0
        });
        let sizes = [rows, cols, count, self.block.unwrap_or(0), work.capacity()].map(|len| len as i32);
        let ([m, n, k, block, work_len], mut info) = (sizes.each_ref().map(from_ref), 0i32);
        let adjoint = if self.factoring.kind.is_complex() { c"C" } else { c"T" };
        let [left, plain, transposed, upper] = [c"L", c"N", adjoint, c"U"].map(|letter| letter.as_ptr());
        let each =
            factors.chunks_exact(rows * cols).zip(extras.chunks_exact(Factorizer::<T>::extra_len(self)));
        for ((a, extra), b) in each.zip(sides.chunks_exact_mut(rows * count)) {
            let (a, extra, b, work, info) =
                (a.as_ptr(), extra.as_ptr(), b.as_mut_ptr(), work.as_mut_ptr(), from_mut(&mut info));
            // SAFETY: as in `factor`.
            unsafe {
                match (self.factoring.method, self.block) {
                    (Method::Lu, _) => run!(self.solve; plain, n, k, a, m, extra, b, m, info),
                    (Method::Cholesky, _) => run!(self.solve; c"L".as_ptr(), n, k, a, m, b, m, info),
                    (Method::Qr, None) => {
                        run!(self.solve; left, transposed, m, k, n, a, m, extra, b, m, work, work_len, info)
                    }
                    (Method::Qr, Some(_)) => {
                        run!(self.solve; left, transposed, m, k, n, block, a, m, extra, block, b, m, work, info)
                    }
                }
                if self.factoring.method == Method::Qr {
                    run!(self.triangular; upper, plain, plain, n, k, a, m, b, m, info);
                }
            }
        }
    }
}
