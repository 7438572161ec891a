//! cuSOLVER's 64-bit routines for one matrix, and the batched ones of cuSOLVER and cuBLAS for more.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::null_mut;

use anyhow::{Result, bail};

use crate::cublas::{Cublas, data_type};
use crate::cuda::{Buffer, Driver, call};
use crate::library::Library;
use crate::{Factoring, Kind, Method, Scale};

pub(crate) type Handle = *mut c_void;

/// `CUBLAS_FILL_MODE_LOWER`, `CUBLAS_OP_N`, `CUBLAS_SIDE_LEFT` and `CUBLAS_DIAG_NON_UNIT`.
const PLAIN: i32 = 0;
/// `CUBLAS_FILL_MODE_UPPER` and `CUBLAS_OP_T`.
const OTHER: i32 = 1;

/// `CUBLAS_OP_C`, or for a real type `CUBLAS_OP_T`.
fn adjoint(kind: Kind) -> i32 {
    OTHER + i32::from(kind.is_complex())
}

/// A handle on the default stream.
#[derive(Debug)]
pub struct Cusolver {
    pub(crate) library: Library,
    pub(crate) handle: Handle,
    pub(crate) options: Handle,
}

impl Cusolver {
    /// Loads it.
    pub fn open(_: &Driver) -> Result<Self> {
        let (library, mut handle, mut options) =
            (Library::load(&["libcusolver.so.12", "libcusolver.so.11"])?, null_mut(), null_mut());
        // SAFETY: those are their types, and the driver's context is current.
        unsafe {
            call!(library, "cusolverDnCreate", &mut handle => *mut Handle)?;
            call!(library, "cusolverDnCreateParams", &mut options => *mut Handle)?;
        }
        Ok(Self { library, handle, options })
    }
}

/// A batch of matrices on the device.
#[derive(Debug)]
pub struct Matrices<'a> {
    /// Their elements.
    pub buffer: Buffer<'a>,
    pointers: Buffer<'a>,
}

impl<'a> Matrices<'a> {
    /// `buffer` as `batch` matrices.
    pub fn new(buffer: Buffer<'a>, batch: usize) -> Result<Self> {
        Ok(Self { pointers: buffer.pointers(batch)?, buffer })
    }
}

/// The routines for one [`Factoring`], with their workspace and their last pivots or scalars.
#[derive(Debug)]
pub struct Solver<'a> {
    cusolver: &'a Cusolver,
    cublas: &'a Cublas,
    factoring: Factoring,
    extra: Matrices<'a>,
    info: Buffer<'a>,
    work: Buffer<'a>,
    host_work: RefCell<Vec<u8>>,
}

impl<'a> Solver<'a> {
    /// For solves with up to `cols` right-hand sides.
    pub fn new(
        driver: &'a Driver,
        cusolver: &'a Cusolver,
        cublas: &'a Cublas,
        factoring: Factoring,
        cols: usize,
    ) -> Result<Self> {
        let Cusolver { library, handle, options } = cusolver;
        let ([m, n], data, any) =
            (factoring.size.map(|len| len as i64), data_type(factoring.kind), driver.allocate(8)?.address);
        let (mut device, mut host, mut reflecting) = (0usize, 0usize, 0i32);
        // SAFETY: those are their types, and they only compute sizes.
        unsafe {
            match factoring.method {
                Method::Lu => call!(
                    library, "cusolverDnXgetrf_bufferSize", *handle => Handle, *options => Handle, m => i64, n => i64, data => i32, any => u64, m => i64,
                    data => i32, &mut device => *mut usize, &mut host => *mut usize,
                )?,
                Method::Cholesky => call!(
                    library, "cusolverDnXpotrf_bufferSize", *handle => Handle, *options => Handle, PLAIN => i32, n => i64, data => i32, any => u64, m => i64,
                    data => i32, &mut device => *mut usize, &mut host => *mut usize,
                )?,
                Method::Qr => {
                    call!(
                        library, "cusolverDnXgeqrf_bufferSize", *handle => Handle, *options => Handle, m => i64, n => i64, data => i32, any => u64, m => i64,
                        data => i32, any => u64, data => i32, &mut device => *mut usize, &mut host => *mut usize,
                    )?;
                    call!(
                        library, &named(factoring.kind, "cusolverDn?ormqr_bufferSize"), *handle => Handle, PLAIN => i32, adjoint(factoring.kind) => i32, m as i32 => i32,
                        cols.max(1) as i32 => i32, n as i32 => i32, any => u64, m as i32 => i32, any => u64, any => u64, m as i32 => i32, &mut reflecting => *mut i32,
                    )?;
                }
            }
        }
        Ok(Self {
            cusolver,
            cublas,
            factoring,
            extra: Matrices::new(
                driver.allocate(factoring.kind.bytes().max(8) * factoring.batch * n as usize)?,
                factoring.batch,
            )?,
            info: driver.allocate(4 * factoring.batch)?,
            work: driver.allocate(device.max(reflecting as usize * factoring.kind.bytes()))?,
            host_work: RefCell::new(vec![0; host.max(1)]),
        })
    }

    /// For a table.
    pub fn name(&self) -> &'static str {
        match (self.factoring.batch, self.factoring.method) {
            (1, _) => "cuSOLVER",
            (_, Method::Cholesky) => "cuSOLVER batched",
            (_, Method::Lu | Method::Qr) => "cuBLAS batched",
        }
    }

    /// Queues the factorization of `a`, which has this solver's size.
    pub fn factor(&self, a: &Matrices<'_>) -> Result<()> {
        let (Cusolver { library, handle, options }, Factoring { method, kind, batch, size }) =
            (self.cusolver, self.factoring);
        let ([m, n], data, batch, cublas) =
            (size.map(|len| len as i64), data_type(kind), batch as i32, self.cublas);
        let (extra, info, work, work_bytes) =
            (self.extra.buffer.address, self.info.address, self.work.address, self.work.bytes);
        let (mut host_work, pointers, a) =
            (self.host_work.borrow_mut(), a.pointers.address, a.buffer.address);
        let (host, host_bytes) = (host_work.as_mut_ptr(), host_work.len());
        // SAFETY: those are their types, and each buffer has the size that it needs.
        unsafe {
            match (method, batch) {
                (Method::Lu, 1) => call!(
                    library, "cusolverDnXgetrf", *handle => Handle, *options => Handle, m => i64, n => i64, data => i32, a => u64, m => i64, extra => u64,
                    data => i32, work => u64, work_bytes => usize, host => *mut u8, host_bytes => usize, info => u64,
                ),
                (Method::Cholesky, 1) => call!(
                    library, "cusolverDnXpotrf", *handle => Handle, *options => Handle, PLAIN => i32, n => i64, data => i32, a => u64, m => i64,
                    data => i32, work => u64, work_bytes => usize, host => *mut u8, host_bytes => usize, info => u64,
                ),
                (Method::Qr, 1) => call!(
                    library, "cusolverDnXgeqrf", *handle => Handle, *options => Handle, m => i64, n => i64, data => i32, a => u64, m => i64, data => i32,
                    extra => u64, data => i32, work => u64, work_bytes => usize, host => *mut u8, host_bytes => usize, info => u64,
                ),
                (Method::Lu, _) => call!(
                    cublas.library, &named(kind, "cublas?getrfBatched"), cublas.handle => Handle, n as i32 => i32, pointers => u64, m as i32 => i32,
                    extra => u64, info => u64, batch => i32,
                ),
                (Method::Cholesky, _) => call!(
                    library, &named(kind, "cusolverDn?potrfBatched"), *handle => Handle, PLAIN => i32, n as i32 => i32, pointers => u64, m as i32 => i32,
                    info => u64, batch => i32,
                ),
                (Method::Qr, _) => call!(
                    cublas.library, &named(kind, "cublas?geqrfBatched"), cublas.handle => Handle, m as i32 => i32, n as i32 => i32, pointers => u64,
                    m as i32 => i32, self.extra.pointers.address => u64, &mut 0 => *mut i32, batch => i32,
                ),
            }
        }
    }

    /// Queues a solve in place on the `cols` right-hand sides of `b`, with `a` as the last `factor` left it.
    pub fn solve(&self, a: &Matrices<'_>, cols: usize, b: &Matrices<'_>) -> Result<()> {
        let (Cusolver { library, handle, options }, Factoring { method, kind, batch, size }) =
            (self.cusolver, self.factoring);
        let ([m, n], k, data, batch, cublas) =
            (size.map(|len| len as i32), cols as i32, data_type(kind), batch as i32, self.cublas);
        let (extra, info, one) = (self.extra.buffer.address, self.info.address, kind.one());
        let [a, b] = [a, b]
            .map(|matrices| if batch == 1 { matrices.buffer.address } else { matrices.pointers.address });
        // SAFETY: as in `factor`.
        unsafe {
            match (method, batch) {
                (Method::Lu, 1) => call!(
                    library, "cusolverDnXgetrs", *handle => Handle, *options => Handle, PLAIN => i32, n.into() => i64, k.into() => i64, data => i32, a => u64,
                    m.into() => i64, extra => u64, data => i32, b => u64, m.into() => i64, info => u64,
                ),
                (Method::Cholesky, 1) => call!(
                    library, "cusolverDnXpotrs", *handle => Handle, *options => Handle, PLAIN => i32, n.into() => i64, k.into() => i64, data => i32, a => u64,
                    m.into() => i64, data => i32, b => u64, m.into() => i64, info => u64,
                ),
                (Method::Qr, 1) => {
                    call!(
                        library, &named(kind, "cusolverDn?ormqr"), *handle => Handle, PLAIN => i32, adjoint(kind) => i32, m => i32, k => i32, n => i32, a => u64, m => i32,
                        extra => u64, b => u64, m => i32, self.work.address => u64, (self.work.bytes / kind.bytes()) as i32 => i32, info => u64,
                    )?;
                    call!(
                        cublas.library, &named(kind, "cublas?trsm_v2"), cublas.handle => Handle, PLAIN => i32, OTHER => i32, PLAIN => i32, PLAIN => i32,
                        n => i32, k => i32, &one => *const Scale, a => u64, m => i32, b => u64, m => i32,
                    )
                }
                (Method::Lu, _) => call!(
                    cublas.library, &named(kind, "cublas?getrsBatched"), cublas.handle => Handle, PLAIN => i32, n => i32, k => i32, a => u64, m => i32,
                    extra => u64, b => u64, m => i32, &mut 0 => *mut i32, batch => i32,
                ),
                (Method::Cholesky, _) if k == 1 => call!(
                    library, &named(kind, "cusolverDn?potrsBatched"), *handle => Handle, PLAIN => i32, n => i32, k => i32, a => u64, m => i32, b => u64,
                    m => i32, info => u64, batch => i32,
                ),
                (Method::Cholesky | Method::Qr, _) => bail!("NVIDIA has no such batched solve"),
            }
        }
    }
}

/// `name` with the letter of `kind` for its question mark. LAPACK's `ormqr` is `unmqr` for a complex type.
pub(crate) fn named(kind: Kind, name: &str) -> String {
    let name = name.replace('?', &kind.letter().to_uppercase().to_string());
    if kind.is_complex() { name.replace("ormqr", "unmqr") } else { name }
}
