//! Eigenvalues and singular values with their vectors, by OpenBLAS, faer and cuSOLVER.

use std::ptr::{from_mut, from_ref, null_mut};

use anyhow::Result;
use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::{evd, svd};
use faer::{MatMut, MatRef, Par};

use crate::cublas::data_type;
use crate::cuda::{Buffer, Driver, call};
use crate::cusolver::{Cusolver, Handle, named};
use crate::lapack::{self, Argument};
use crate::openblas::OpenBlas;
use crate::{Field, Kind};

/// The decomposition of each matrix of a batch. Peers get them column-major with no gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Whether it is for eigenvalues, and not the thin SVD.
    pub is_symmetric: bool,
    /// It has 32 bits or more.
    pub kind: Kind,
    /// The number of matrices.
    pub batch: usize,
    /// Rows, and no more columns.
    pub size: [usize; 2],
}

impl Problem {
    /// The elements of one matrix's results: its values, its V, and for an SVD its U.
    pub fn result_len(&self) -> usize {
        let [m, n] = self.size;
        n + n * n + if self.is_symmetric { 0 } else { m * n }
    }
}

/// Decomposes any number of matrices, which it may overwrite, into their results.
pub type Routine<T> = Box<dyn Fn(&mut [T], &mut [T]) + Sync>;

pub(crate) fn by_faer<T: Field>(problem: Problem, par: Par) -> Routine<T> {
    let [m, n] = problem.size;
    Box::new(move |matrices, results| {
        let mut memory = MemBuffer::new(match problem.is_symmetric {
            true => {
                evd::self_adjoint_evd_scratch::<T>(n, evd::ComputeEigenvectors::Yes, par, Default::default())
            }
            false => svd::svd_scratch::<T>(
                m,
                n,
                svd::ComputeSvdVectors::Thin,
                svd::ComputeSvdVectors::Thin,
                par,
                Default::default(),
            ),
        });
        for (a, result) in matrices.chunks_exact(m * n).zip(results.chunks_exact_mut(problem.result_len())) {
            let (a, (values, vectors)) = (MatRef::from_column_major_slice(a, m, n), result.split_at_mut(n));
            let ((v, u), values, stack) =
                (vectors.split_at_mut(n * n), DiagMut::from_slice_mut(values), MemStack::new(&mut memory));
            let v = Some(MatMut::from_column_major_slice_mut(v, n, n));
            // A failure shows when the values are checked.
            if problem.is_symmetric {
                _ = evd::self_adjoint_evd(a, values, v, par, stack, Default::default());
            } else {
                _ = svd::svd(
                    a,
                    values,
                    Some(MatMut::from_column_major_slice_mut(u, m, n)),
                    v,
                    par,
                    stack,
                    Default::default(),
                );
            }
        }
    })
}

impl OpenBlas {
    /// `syevd`, `heevd` or `gesdd`. The first two leave their vectors in the matrix. Real values fill only the first half of
    /// their room among complex results.
    pub fn spectral<T: Field>(&self, problem: Problem) -> Result<Routine<T>> {
        let ([rows, cols], is_complex) = (problem.size, problem.kind.is_complex());
        let name = if !problem.is_symmetric {
            "gesdd"
        } else if is_complex {
            "heevd"
        } else {
            "syevd"
        };
        // SAFETY: see `lapack::Routine`.
        let routine =
            unsafe { self.0.function::<lapack::Routine>(&format!("{}{name}_", problem.kind.letter()))? };
        Ok(Box::new(move |matrices, results| {
            // More than either asks for, with its best blocks.
            let mut work = Vec::<T>::with_capacity(
                if problem.is_symmetric { 2 } else { 4 } * cols * cols + 128 * (rows + cols) + 8192,
            );
            let mut integers = Vec::<i32>::with_capacity(8 * cols + 3);
            let mut reals = Vec::<f64>::with_capacity(if is_complex { 5 * cols * (rows + 1) + 1 } else { 0 });
            let sizes =
                [rows, cols, work.capacity(), reals.capacity(), integers.capacity()].map(|len| len as i32);
            let ([m, n, work_len, reals_len, integers_len], mut info) =
                (sizes.each_ref().map(|size| from_ref(size) as Argument), 0i32);
            let [work, reals, integers, info] = [
                work.as_mut_ptr() as Argument,
                reals.as_mut_ptr() as Argument,
                integers.as_mut_ptr() as Argument,
                from_mut(&mut info) as Argument,
            ];
            let [vectors, lower, thin] = [c"V", c"L", c"S"].map(|letter| letter.as_ptr() as Argument);
            for (a, result) in
                matrices.chunks_exact_mut(rows * cols).zip(results.chunks_exact_mut(problem.result_len()))
            {
                let (a, [values, v, u]) = (
                    a.as_mut_ptr() as Argument,
                    [0, cols, cols + cols * cols].map(|at| result.as_mut_ptr().wrapping_add(at) as Argument),
                );
                // SAFETY: those are their arguments, and each array has the size that it needs.
                unsafe {
                    match problem.is_symmetric {
                        true if is_complex => lapack::run(
                            routine,
                            &[
                                vectors,
                                lower,
                                n,
                                a,
                                m,
                                values,
                                work,
                                work_len,
                                reals,
                                reals_len,
                                integers,
                                integers_len,
                                info,
                            ],
                        ),
                        false if is_complex => lapack::run(
                            routine,
                            &[thin, m, n, a, m, values, u, m, v, n, work, work_len, reals, integers, info],
                        ),
                        true => lapack::run(
                            routine,
                            &[vectors, lower, n, a, m, values, work, work_len, integers, integers_len, info],
                        ),
                        false => lapack::run(
                            routine,
                            &[thin, m, n, a, m, values, u, m, v, n, work, work_len, integers, info],
                        ),
                    }
                }
            }
        }))
    }
}

/// `CUSOLVER_EIG_MODE_VECTOR`, and the flag for a thin SVD.
const YES: i32 = 1;
/// `CUBLAS_FILL_MODE_LOWER`.
const LOWER: i32 = 0;

/// cuSOLVER's best accurate routine for a problem, with its workspace and its results.
#[derive(Debug)]
pub struct Decomposer<'a> {
    cusolver: &'a Cusolver,
    problem: Problem,
    /// Every matrix's values, which are real.
    pub values: Buffer<'a>,
    vectors: [Buffer<'a>; 2],
    info: Buffer<'a>,
    work: Buffer<'a>,
    host_work: Vec<u8>,
    jacobi: Handle,
}

impl<'a> Decomposer<'a> {
    /// Gets ready for `problem`.
    pub fn new(driver: &'a Driver, cusolver: &'a Cusolver, problem: Problem) -> Result<Self> {
        let ([m, n], each) =
            (problem.size, |len: usize| driver.allocate(problem.batch * len * problem.kind.bytes()));
        let mut decomposer = Self {
            cusolver,
            problem,
            values: driver.allocate(problem.batch * n * problem.kind.real().bytes())?,
            vectors: [each(m * if problem.batch > 1 { m } else { n })?, each(n * n)?],
            info: driver.allocate(4 * problem.batch)?,
            work: driver.allocate(0)?,
            host_work: Vec::new(),
            jacobi: null_mut(),
        };
        // SAFETY: that is its type.
        unsafe {
            call!(cusolver.library, "cusolverDnCreateGesvdjInfo", &mut decomposer.jacobi => *mut Handle)?
        };
        let [on_device, on_host] = decomposer.workspace()?;
        Ok(Self { work: driver.allocate(on_device)?, host_work: vec![0; on_host.max(1)], ..decomposer })
    }

    /// The routine.
    pub fn name(&self) -> &'static str {
        match (self.problem.is_symmetric, self.problem.batch) {
            (true, 1) => "Xsyevd",
            (true, _) => "XsyevBatched",
            (false, 2..) if self.problem.size[0] <= 32 => "gesvdjBatched",
            (false, _) => "Xgesvdp",
        }
    }

    /// The bytes that it needs on the device and on the host.
    fn workspace(&self) -> Result<[usize; 2]> {
        let (Cusolver { library, handle, options }, Problem { kind, batch, size, .. }) =
            (self.cusolver, self.problem);
        let ([m, n], data, any, mut sizes, mut elements) =
            (size.map(|len| len as i64), data_type(kind), self.values.address, [0usize; 2], 0i32);
        let ([device, host], real) = (sizes.each_mut().map(from_mut), data_type(kind.real()));
        // SAFETY: those are their types, and they only compute sizes. C ignores an argument after a function's own.
        unsafe {
            match self.name() {
                "gesvdjBatched" => call!(
                    library, &named(kind, "cusolverDn?gesvdjBatched_bufferSize"), *handle => Handle, YES => i32, m as i32 => i32, n as i32 => i32, any => u64,
                    m as i32 => i32, any => u64, any => u64, m as i32 => i32, any => u64, n as i32 => i32, &mut elements => *mut i32, self.jacobi => Handle,
                    batch as i32 => i32,
                )?,
                "Xgesvdp" => call!(
                    library, "cusolverDnXgesvdp_bufferSize", *handle => Handle, *options => Handle, YES => i32, YES => i32, m => i64, n => i64, data => i32,
                    any => u64, m => i64, real => i32, any => u64, data => i32, any => u64, m => i64, data => i32, any => u64, n => i64, data => i32,
                    device => *mut usize, host => *mut usize,
                )?,
                name => call!(
                    library, &format!("cusolverDn{name}_bufferSize"), *handle => Handle, *options => Handle, YES => i32, LOWER => i32, n => i64, data => i32,
                    any => u64, n => i64, real => i32, any => u64, data => i32, device => *mut usize, host => *mut usize, batch as i64 => i64,
                )?,
            }
        }
        Ok([sizes[0].max(elements as usize * kind.bytes()), sizes[1]])
    }

    /// Queues the decomposition of `a`, which it overwrites.
    pub fn run(&mut self, a: &Buffer<'_>) -> Result<()> {
        let (Cusolver { library, handle, options }, Problem { kind, batch, size, .. }) =
            (self.cusolver, self.problem);
        let ([m, n], data, [u, v]) = (
            size.map(|len| len as i64),
            data_type(kind),
            self.vectors.each_ref().map(|buffer| buffer.address),
        );
        let (values, info, work, bytes) =
            (self.values.address, self.info.address, self.work.address, self.work.bytes);
        let (host, host_bytes, real) =
            (self.host_work.as_mut_ptr(), self.host_work.len(), data_type(kind.real()));
        // SAFETY: as in `workspace`, and each buffer has the size that it needs.
        unsafe {
            match self.name() {
                "gesvdjBatched" => call!(
                    library, &named(kind, "cusolverDn?gesvdjBatched"), *handle => Handle, YES => i32, m as i32 => i32, n as i32 => i32, a.address => u64,
                    m as i32 => i32, values => u64, u => u64, m as i32 => i32, v => u64, n as i32 => i32, work => u64, (bytes / kind.bytes()) as i32 => i32,
                    info => u64, self.jacobi => Handle, batch as i32 => i32,
                ),
                "Xgesvdp" => (0..batch as u64).map(|matrix| [kind, kind.real()].map(|own| matrix * (n as usize * own.bytes()) as u64)).try_for_each(|[row, of_values]| {
                    call!(
                        library, "cusolverDnXgesvdp", *handle => Handle, *options => Handle, YES => i32, YES => i32, m => i64, n => i64, data => i32,
                        a.address + row * m as u64 => u64, m => i64, real => i32, values + of_values => u64, data => i32, u => u64, m => i64, data => i32, v => u64,
                        n => i64, data => i32, work => u64, bytes => usize, host => *mut u8, host_bytes => usize, info => u64, &mut 0.0 => *mut f64,
                    )
                }),
                name => call!(
                    library, &format!("cusolverDn{name}"), *handle => Handle, *options => Handle, YES => i32, LOWER => i32, n => i64, data => i32,
                    a.address => u64, n => i64, real => i32, values => u64, data => i32, work => u64, bytes => usize, host => *mut u8, host_bytes => usize,
                    info => u64, batch as i64 => i64,
                ),
            }
        }
    }
}
