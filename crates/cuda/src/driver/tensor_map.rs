//! Descriptions of matrices for TMA, Hopper's tensor memory accelerator.

use cudarc::driver::sys::{self, CUtensorMapDataType as DataType, CUtensorMapL2promotion as Promotion};
use orthant_core::backend::Format;

use super::{Context, call};
use crate::Result;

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
            Format::F16 => DataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
            Format::Bf16 => DataType::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
            // The copy then rounds to nearest, where the tensor cores would cut the bits off.
            Format::F32 => DataType::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
            Format::F64 => DataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
            Format::U32 | Format::C32 | Format::C64 => unreachable!("products take real floats"),
        };
        // The driver checks a stride even where it means nothing.
        let bytes = |elements: usize| (elements * format.bytes()).next_multiple_of(16) as u64;
        let row_stride = bytes(if rows == 1 { cols } else { row_stride as usize });
        let strides = [row_stride, if batch == 1 { row_stride } else { bytes(batch_stride as usize) }];
        let sizes = [cols, rows, batch].map(|len| len as u64);
        let (box_size, mut map) =
            ([128 / format.bytes() as u32, box_rows as u32, 1], Encoded(TensorMap::default()));
        let promotion = match streams {
            true => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            false => Promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        };
        // SAFETY: each array has an entry for each axis that it covers, and the driver writes one map.
        unsafe {
            call!(
                self,
                cuTensorMapEncodeTiled(
                    (&raw mut map).cast(),
                    data_type,
                    3,
                    start as *mut _,
                    sizes.as_ptr(),
                    strides.as_ptr(),
                    box_size.as_ptr(),
                    [1; 3].as_ptr(),
                    sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                    sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                    promotion,
                    sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                )
            )?;
        }
        Ok(map.0)
    }
}
