//! Descriptions of matrices for Hopper's tensor copies.

use cudarc::driver::sys::{self, CUtensorMapDataType as DataType};
use orthant_core::ops::Format;

use super::{Context, call};
use crate::Result;

/// A batch of matrices, read in swizzled boxes of some rows by 128 bytes, with zeros beyond its edges.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct TensorMap([u64; 16]);

impl Context {
    /// Rows are contiguous. `start` and the strides of the axes longer than 1 are multiples of 16 bytes.
    pub fn tensor_map(
        &self,
        start: u64,
        format: Format,
        [batch, rows, cols]: [usize; 3],
        [batch_stride, row_stride]: [isize; 2],
        box_rows: usize,
    ) -> Result<TensorMap> {
        let data_type = match format {
            Format::F16 => DataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
            Format::Bf16 => DataType::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
            // The copy then rounds to nearest, where the tensor cores would cut the bits off.
            Format::F32 => DataType::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
            Format::F64 => DataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
        };
        // The driver checks a stride even where it means nothing.
        let bytes = |elements: usize| (elements * format.bytes()).next_multiple_of(16) as u64;
        let row_stride = bytes(if rows == 1 { cols } else { row_stride as usize });
        let strides = [row_stride, if batch == 1 { row_stride } else { bytes(batch_stride as usize) }];
        let sizes = [cols, rows, batch].map(|len| len as u64);
        // SAFETY: all zeros is a valid map to overwrite, and each array has an entry for each axis that it covers.
        unsafe {
            let mut map: sys::CUtensorMap = std::mem::zeroed();
            call!(
                self,
                cuTensorMapEncodeTiled(
                    &mut map,
                    data_type,
                    3,
                    start as *mut _,
                    sizes.as_ptr(),
                    strides.as_ptr(),
                    [128 / format.bytes() as u32, box_rows as u32, 1].as_ptr(),
                    [1; 3].as_ptr(),
                    sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                    sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                    sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                    sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                )
            )?;
            Ok(TensorMap(map.opaque))
        }
    }
}
