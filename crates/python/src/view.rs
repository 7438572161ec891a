//! Memory that arrays share, and strided views of it with any number of axes.

use std::any::Any;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use orthant::{Element, Layout, MatMut, MatRef, Matrix, Result};
use orthant_core::backend::HostPointer;
use orthant_core::runtime::error;
use orthant_core::runtime::interop::{Strided, assume_exclusive, memory_of, uninitialised};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::device::Device;
use crate::dtype::{DType, with_element};
use crate::fork::ProcessLocal;
use crate::work::{self, exception};

pub type Axes<T> = SmallVec<[T; 4]>;
/// What keeps memory alive.
pub type Owner = Box<dyn Any + Send + Sync>;

#[derive(Debug)]
enum Memory {
    /// Only an address, so that a forked child can use it on its own CPU device.
    Host { start: HostPointer, _owner: Owner },
    /// A `Matrix`, and the owner of its memory if that is another library's.
    Gpu(ProcessLocal<(Owner, Option<Owner>)>),
}

#[derive(Debug)]
pub struct Buffer {
    pub device: Device,
    pub dtype: &'static DType,
    pub is_writable: bool,
    /// Of the first element, on the host or on CUDA.
    address: Option<u64>,
    len: usize,
    memory: Memory,
}

/// Elements of a buffer. Strides and the offset count elements, and every element is in bounds.
#[pyclass(frozen, subclass, module = "orthant._native")]
#[derive(Clone, Debug)]
pub struct View {
    pub buffer: Arc<Buffer>,
    pub shape: Axes<usize>,
    pub strides: Axes<isize>,
    offset: usize,
}

/// The places that a layout reaches, from its first element, unless they overflow.
fn reach(shape: &[usize], strides: &[isize]) -> Result<Range<isize>> {
    if shape.contains(&0) {
        return Ok(0..0);
    }
    let widen = |all: Range<isize>, (&len, &stride): (&usize, &isize)| {
        let last = isize::try_from(len - 1).ok()?.checked_mul(stride)?;
        Some(all.start.checked_add(last.min(0))?..all.end.checked_add(last.max(0))?)
    };
    let reach = shape.iter().zip(strides).try_fold(0..1, widen);
    reach
        .ok_or_else(|| error::invalid(format_args!("the shape {shape:?} overflows with strides {strides:?}")))
}

pub fn row_major_strides(shape: &[usize]) -> Axes<isize> {
    let after =
        |axis: usize| shape[axis + 1..].iter().fold(1isize, |all, &len| all.saturating_mul(len as isize));
    (0..shape.len()).map(after).collect()
}

/// The last three axes. Missing ones are `filler`.
fn three<T: Copy>(axes: &[T], filler: T) -> [T; 3] {
    [3, 2, 1].map(|back| axes.len().checked_sub(back).map_or(filler, |axis| axes[axis]))
}

/// Another library's strided array.
#[derive(Debug)]
pub struct Foreign {
    /// Of the element whose indices are all zero.
    pub address: u64,
    pub dtype: &'static DType,
    pub shape: Axes<usize>,
    pub strides: Axes<isize>,
    pub is_writable: bool,
    pub owner: Owner,
}

impl View {
    /// A view of it on `device`, which is the CPU or CUDA.
    ///
    /// # Safety
    /// Its elements are valid there, and in one allocation, for as long as its owner lives.
    pub unsafe fn borrowing(device: &Device, array: Foreign) -> Result<Self> {
        let Foreign { address, dtype, shape, strides, is_writable, owner } = array;
        let reach = reach(&shape, &strides)?;
        let (len, offset) = (reach.len(), reach.start.unsigned_abs());
        let start = if len == 0 { 0 } else { address.wrapping_sub((offset * dtype.bytes) as u64) };
        let memory = if device.is_cpu() {
            if !with_element!(dtype, T => Ok((start as *const T).is_aligned()))? {
                return Err(error::invalid("the array's memory is not aligned for its dtype"));
            }
            let start = NonNull::new(start as *mut u8).unwrap_or(NonNull::<u128>::dangling().cast());
            Memory::Host { start: HostPointer(start), _owner: owner }
        } else {
            // No axis may reach 2³¹. What this adds to the end is never in a view.
            let whole = if len < 1 << 31 { [1, len] } else { [len.div_ceil(1 << 20), 1 << 20] };
            let matrix = with_element!(dtype, T => {
                // SAFETY: the caller's promise, and the owner is dropped with the matrix.
                Ok(Box::new(unsafe { orthant::cuda::interop::matrix::<T>(device.get()?, start, whole) }?) as Owner)
            })?;
            Memory::Gpu(ProcessLocal::new((matrix, Some(owner))))
        };
        let buffer = Buffer { device: device.clone(), dtype, is_writable, address: Some(start), len, memory };
        Ok(Self { buffer: Arc::new(buffer), shape, strides, offset })
    }

    /// The whole of a result on `device`, with three axes.
    pub fn owning<T: Element>(device: &Device, matrix: Matrix<T>) -> Result<Self> {
        Self::owning_as(device, matrix, DType::of::<T>())
    }

    fn owning_as<T: Element>(device: &Device, matrix: Matrix<T>, dtype: &'static DType) -> Result<Self> {
        let shape = matrix.shape();
        let shape = Axes::from_slice(&[shape.batch(), shape.rows(), shape.cols()]);
        let (address, memory) = match memory_of(&matrix) {
            orthant_core::backend::Memory::Host(start) => {
                (Some(start.0.as_ptr() as u64), Memory::Host { start, _owner: Box::new(matrix) })
            }
            orthant_core::backend::Memory::Device(_) => (
                device.is_cuda().then(|| orthant::cuda::interop::address(&matrix)).transpose()?,
                Memory::Gpu(ProcessLocal::new((Box::new(matrix), None))),
            ),
        };
        let len = shape.iter().fold(1usize, |all, &len| all.saturating_mul(len));
        let buffer = Buffer { device: device.clone(), dtype, is_writable: true, address, len, memory };
        Ok(Self { buffer: Arc::new(buffer), strides: row_major_strides(&shape), shape, offset: 0 })
    }

    pub fn device(&self) -> &Device {
        &self.buffer.device
    }

    pub fn dtype(&self) -> &'static DType {
        self.buffer.dtype
    }

    /// Of the element whose indices are all zero, on the host or on CUDA.
    pub fn address(&self) -> Option<u64> {
        Some(self.buffer.address? + (self.offset * self.dtype().bytes) as u64)
    }

    /// Its up to three axes as a batch of matrices.
    pub fn matrices<T: Element>(&self) -> Result<MatRef<'_, T>> {
        if self.dtype().stored != T::DTYPE || self.shape.len() > 3 {
            return Err(error::invalid(format_args!(
                "an array of {} with {} axes is no batch of {} matrices",
                self.dtype().name,
                self.shape.len(),
                T::DTYPE
            )));
        }
        let (shape, strides) = (three(&self.shape, 1), three(&self.strides, 0));
        match &self.buffer.memory {
            Memory::Host { start, .. } => {
                let first = start.0.as_ptr().cast::<T>().wrapping_add(self.offset);
                // SAFETY: the elements are in bounds. As in NumPy, threads that race on them get unspecified values.
                unsafe { Strided { first, shape, strides }.view(self.device().get()?) }
            }
            Memory::Gpu(memory) => {
                let matrix: &Matrix<T> =
                    memory.get(self.device().name())?.0.downcast_ref().expect("the dtype was checked");
                matrix.view_as(Layout::strided(shape, strides, self.offset))
            }
        }
    }

    /// The same, as the output of a call that reads `inputs`.
    pub fn matrices_mut<'a, T: Element>(
        &self,
        inputs: impl IntoIterator<Item = &'a Self>,
    ) -> Result<MatMut<'_, T>> {
        if !self.buffer.is_writable {
            return Err(error::invalid("the output is read-only"));
        }
        if inputs.into_iter().any(|input| self.overlaps(input)) {
            return Err(error::invalid("the output overlaps an input"));
        }
        // SAFETY: both were just checked.
        unsafe { assume_exclusive(self.matrices()?) }
    }

    /// The elements, if they lie on the host in row-major order.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        let Memory::Host { start, .. } = &self.buffer.memory else { return None };
        (self.dtype().stored == T::DTYPE && self.is_contiguous()).then(|| {
            let first = start.0.as_ptr().cast::<T>().wrapping_add(self.offset);
            // SAFETY: as in `matrices`.
            unsafe { std::slice::from_raw_parts(first, self.bytes().count() / size_of::<T>()) }
        })
    }

    /// From its lowest address to its highest. On WebGPU they count from the buffer's start.
    fn bytes(&self) -> Range<u64> {
        let (reach, size) = (reach(&self.shape, &self.strides).unwrap_or(0..0), self.dtype().bytes);
        let at =
            |place| self.buffer.address.unwrap_or(0) + (self.offset.wrapping_add_signed(place) * size) as u64;
        at(reach.start)..at(reach.end)
    }
}

#[pymethods]
impl View {
    /// Another view of the buffer of `base`.
    #[new]
    fn new(base: &Self, shape: Vec<usize>, strides: Vec<isize>, offset: isize) -> PyResult<Self> {
        let (reach, buffer) = (reach(&shape, &strides).map_err(exception)?, base.buffer.clone());
        let offset = if reach.is_empty() { 0 } else { offset };
        if shape.len() != strides.len()
            || offset.saturating_add(reach.start) < 0
            || offset.saturating_add(reach.end).cast_unsigned() > buffer.len
        {
            return Err(exception(error::invalid("the view reaches outside its buffer")));
        }
        Ok(Self { buffer, shape: shape.into(), strides: strides.into(), offset: offset.cast_unsigned() })
    }

    /// The length of each axis.
    #[getter(shape)]
    fn shape_tuple<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The name of the device that holds the elements.
    #[getter(device)]
    fn device_name(&self) -> &str {
        self.device().name()
    }

    #[getter(_strides)]
    fn strides_tuple<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.strides)
    }

    #[getter(_offset)]
    fn offset(&self) -> usize {
        self.offset
    }

    #[getter(_device)]
    fn device_object(&self) -> Device {
        self.device().clone()
    }

    #[getter(_dtype)]
    fn dtype_name(&self) -> &'static str {
        self.dtype().name
    }

    #[getter(_is_writable)]
    fn is_writable(&self) -> bool {
        self.buffer.is_writable
    }

    #[getter(_is_contiguous)]
    fn is_contiguous(&self) -> bool {
        let dense = row_major_strides(&self.shape);
        self.shape.contains(&0)
            || (0..dense.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == dense[axis])
    }

    /// Whether the two may share an element.
    #[pyo3(name = "_overlaps")]
    pub fn overlaps(&self, other: &Self) -> bool {
        let have_addresses = self.buffer.address.is_some() && self.device().name() == other.device().name();
        let (own, other_bytes) = (self.bytes(), other.bytes());
        (have_addresses || Arc::ptr_eq(&self.buffer, &other.buffer))
            && own.start.max(other_bytes.start) < own.end.min(other_bytes.end)
    }

    /// Whether the two are the same elements of one buffer, in the same places.
    #[pyo3(name = "_is_same")]
    pub fn is_same(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.buffer, &other.buffer) && self.offset == other.offset && self.shape == other.shape)
            && (0..self.shape.len())
                .all(|axis| self.shape[axis] == 1 || self.strides[axis] == other.strides[axis])
    }

    /// A row-major copy on the CPU, of a view with up to three axes.
    #[pyo3(name = "_download")]
    fn download(&self, py: Python<'_>) -> PyResult<Self> {
        work::run(py, self.device(), || {
            // A large read waits for its first pieces inside the backend, where nothing can interrupt it.
            if self.bytes().count() > 1 << 20 {
                self.device().get()?.finish().wait()?;
            }
            let (address, owner) = with_element!(self.dtype(), T => {
                let mut values = self.matrices::<T>()?.to_vec()?;
                Ok((values.as_mut_ptr() as u64, Box::new(values) as Owner))
            })?;
            let (dtype, shape, strides) = (self.dtype(), self.shape.clone(), row_major_strides(&self.shape));
            // SAFETY: the vector holds that many elements.
            unsafe {
                Self::borrowing(
                    &Device::CPU,
                    Foreign { address, dtype, shape, strides, is_writable: true, owner },
                )
            }
        })
    }
}

/// New matrices, which the caller writes before anything reads them.
#[pyfunction]
pub fn empty(py: Python<'_>, device: &Device, dtype: &str, shape: [usize; 3]) -> PyResult<View> {
    work::run(py, device, || {
        let dtype = DType::named(dtype)?;
        with_element!(dtype, T => {
            // SAFETY: the package hands out no array that it has not written.
            View::owning_as(device, unsafe { uninitialised::<T>(device.get()?, shape.into()) }?, dtype)
        })
    })
}
