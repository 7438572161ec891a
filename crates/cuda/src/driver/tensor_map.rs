//! Descriptions of matrices for TMA, Hopper's tensor memory accelerator.

use orthant_core::backend::Format;

use super::{Context, call};
use crate::Result;

// Values of the `CUtensorMap…` enums.
const FLOAT16: u32 = 6;
const FLOAT64: u32 = 8;
const BFLOAT16: u32 = 9;
const TFLOAT32: u32 = 11;
const NO_INTERLEAVE: u32 = 0;
const SWIZZLE_128_BYTES: u32 = 3;
const PROMOTE_128_BYTES: u32 = 2;
const PROMOTE_256_BYTES: u32 = 3;
const FILL_WITH_ZEROS: u32 = 0;

/// CUDA 13's header asks for more alignment than a kernel's argument needs.
#[repr(C, align(128))]
struct Encoded(TensorMap);

/// A batch of matrices, read in swizzled boxes of some rows by 128 bytes, with zeros beyond its edges.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub struct TensorMap([u64; 16]);

impl Context {
    /// Rows are contiguous. `start` and the strides of the axes longer than 1 are multiples of 16 bytes.
    ///
    /// One that `streams` from memory has the cache fetch 256 bytes at a time. That slows the copies of any other.
    pub fn tensor_map(
        &self,
        start: u64,
        format: Format,
        [batch, rows, cols]: [usize; 3],
        [batch_stride, row_stride]: [isize; 2],
        box_rows: usize,
        streams: bool,
    ) -> Result<TensorMap> {
        let data_type = match format {
            Format::F16 => FLOAT16,
            Format::Bf16 => BFLOAT16,
            // The copy then rounds to nearest, where the tensor cores would cut the bits off.
            Format::F32 => TFLOAT32,
            Format::F64 => FLOAT64,
        };
        // The driver checks a stride even where it means nothing.
        let bytes = |elements: usize| (elements * format.bytes()).next_multiple_of(16) as u64;
        let row_stride = bytes(if rows == 1 { cols } else { row_stride as usize });
        let strides = [row_stride, if batch == 1 { row_stride } else { bytes(batch_stride as usize) }];
        let sizes = [cols, rows, batch].map(|len| len as u64);
        let (box_size, mut map) =
            ([128 / format.bytes() as u32, box_rows as u32, 1], Encoded(TensorMap::default()));
        // SAFETY: each array has an entry for each axis that it covers, and the driver writes one map.
        unsafe {
            call!(
                self,
                cuTensorMapEncodeTiled(
                    (&raw mut map).cast(),
                    data_type,
                    3,
                    start,
                    sizes.as_ptr(),
                    strides.as_ptr(),
                    box_size.as_ptr(),
                    [1; 3].as_ptr(),
                    NO_INTERLEAVE,
                    SWIZZLE_128_BYTES,
                    if streams { PROMOTE_256_BYTES } else { PROMOTE_128_BYTES },
                    FILL_WITH_ZEROS,
                )
            )?;
        }
        Ok(map.0)
    }
}
