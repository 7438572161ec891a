//! wgpu 31.
//!
//! **Order.** A call on a buffer that the caller has, from [`matrix`] or [`buffer`], is submitted to the queue
//! before it returns. So it follows all that the caller submitted or wrote before it, and precedes all that comes
//! after, with no wait on either side. Commands that the caller has recorded but not submitted come later. Work on
//! other matrices is gathered into larger submissions, which costs a fifth as much for each small call.
//!
//! **Errors.** The device's error handler and its callback for a loss are left alone. Orthant's own faults are
//! caught in error scopes, and never reach the handler. A loss shows at the next `read`, `status` or `finish`.

use orthant_core::runtime;
use orthant_core::runtime::error;
use orthant_core::runtime::interop::{backend_of, call, matrix_in, memory_of};

use crate::backend::WebGpu;
use crate::driver::Queue;
use crate::storage::Chunks;
use crate::{Device, Element, Matrix, Result, Shape};

/// A new device that works on `device`, and submits to its `queue`.
///
/// WebGPU's default limits are enough. It uses `SHADER_F64` and `SUBGROUP` if the device has them, but not
/// cooperative matrices, so `f16` products run at the speed of `f32` ones.
///
/// # Errors
/// The device has lower limits than the kernels need, or is on OpenGL.
pub fn device(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Device> {
    Ok(runtime::device(WebGpu::new(Queue::borrow(device, queue)?, None)))
}

/// The start of `buffer` as a row-major matrix, with no copy. [`view_as`](Matrix::view_as) gives any other layout.
///
/// The buffer must be of the same wgpu device, and be neither mapped nor destroyed while the matrix is used: any
/// of those ends `on` with an error. If two matrices hold the same elements, a call must not write one and read
/// the other. It is as fast as any other matrix if the buffer's size is a multiple of 32 bytes.
///
/// # Errors
/// `on` is not from [`device`]; the buffer lacks `STORAGE`, is too small for the shape, or is larger than a binding.
pub fn matrix<T: Element>(on: &Device, buffer: &wgpu::Buffer, shape: impl Into<Shape>) -> Result<Matrix<T>> {
    call("interop::matrix", || {
        let backend = backend_of::<WebGpu>(on, "wgpu")?;
        matrix_in(on, shape.into(), |bytes| {
            Ok(Chunks::single(backend.recorder()?.queue.wrap(buffer, bytes)?, bytes.max(1)))
        })
    })
}

/// The buffer that starts with the row-major elements of `matrix`. It has `STORAGE`, `COPY_SRC` and `COPY_DST`,
/// may be a little longer than they are, and outlives the matrix.
///
/// # Errors
/// The matrix is empty, spans several buffers because it is larger than a binding, or is on a device that is not
/// from [`device`], or has failed.
pub fn buffer<T: Element>(matrix: &Matrix<T>) -> Result<wgpu::Buffer> {
    call("interop::buffer", || {
        let backend = backend_of::<WebGpu>(matrix.device(), "wgpu")?;
        match memory_of(matrix).allocation::<Chunks>().buffers() {
            [only] => backend.recorder()?.queue.share(only),
            all => Err(error::unsupported(format_args!(
                "{} of {} lies in {} buffers, and not one",
                matrix.shape(),
                T::DTYPE,
                all.len()
            ))),
        }
    })
}
