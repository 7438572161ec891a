//! The one elementwise kernel that a program on cuBLAS needs for a gated epilogue, which cuBLASLt can't fuse.

use std::ffi::{c_char, c_void};
use std::ptr::{from_ref, null, null_mut};

use anyhow::{Result, ensure};

use crate::cuda::{Buffer, Driver, call};
use crate::library::Library;

const SOURCE: &std::ffi::CStr = cr#"
__device__ float half_of(unsigned pair, int high) { return __uint_as_float(high ? pair & 0xffff0000 : pair << 16); }

struct alignas(16) Eight { unsigned pairs[4]; };

extern "C" __global__ void gated(Eight* out, const Eight* bias, const Eight* gate, const Eight* residual, unsigned row_len, unsigned len) {
    const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= len) return;
    Eight c = out[at], b = bias[at % row_len], g = gate[at], r = residual[at];
    for (int i = 0; i < 4; i++) {
        float y[2];
        for (int j = 0; j < 2; j++) {
            const float x = half_of(c.pairs[i], j) + half_of(b.pairs[i], j);
            y[j] = x / (1 + __expf(-x)) * half_of(g.pairs[i], j) + half_of(r.pairs[i], j);
        }
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(c.pairs[i]) : "f"(y[1]), "f"(y[0]));
    }
    out[at] = c;
}"#;

type Handle = *mut c_void;

/// `out = silu(out + bias)·gate + residual` in `bf16`, 16 bytes to a thread.
#[derive(Debug)]
pub struct Gated<'a> {
    driver: &'a Driver,
    function: Handle,
}

impl<'a> Gated<'a> {
    /// Compiles and loads it.
    pub fn new(driver: &'a Driver) -> Result<Self> {
        let nvrtc = Library::load(&["libnvrtc.so.13", "libnvrtc.so.12"])?;
        let options = [c"--gpu-architecture=compute_80", c"--use_fast_math"].map(|option| option.as_ptr());
        let ([mut program, mut module, mut function], mut ptx) = ([null_mut(); 3], vec![0u8; 1 << 20]);
        // SAFETY: those are their types, and the PTX is far shorter than its buffer.
        unsafe {
            call!(nvrtc, "nvrtcCreateProgram", &mut program => *mut Handle, SOURCE.as_ptr() => *const c_char, null() => *const u8, 0 => i32, null() => *const u8, null() => *const u8)?;
            call!(nvrtc, "nvrtcCompileProgram", program => Handle, 2 => i32, options.as_ptr() => *const *const c_char)?;
            call!(nvrtc, "nvrtcGetPTX", program => Handle, ptx.as_mut_ptr() => *mut u8)?;
            call!(driver.0, "cuModuleLoadData", &mut module => *mut Handle, ptx.as_ptr() => *const u8)?;
            call!(driver.0, "cuModuleGetFunction", &mut function => *mut Handle, module => Handle, c"gated".as_ptr() => *const c_char)?;
        }
        Ok(Self { driver, function })
    }

    /// Queues it. The bias is one row.
    pub fn run(&self, out: &Buffer<'_>, [bias, gate, residual]: &[Buffer<'_>; 3]) -> Result<()> {
        ensure!(
            bias.bytes % 16 == 0 && [gate.bytes, residual.bytes] == [out.bytes; 2],
            "the rows are not multiples of 8"
        );
        let values = [
            out.address,
            bias.address,
            gate.address,
            residual.address,
            bias.bytes as u64 / 16,
            out.bytes as u64 / 16,
        ];
        let (arguments, blocks) = (values.each_ref().map(from_ref), out.bytes.div_ceil(16 * 256) as u32);
        // SAFETY: that is its type, and those are the kernel's arguments.
        unsafe {
            call!(
                self.driver.0, "cuLaunchKernel", self.function => Handle, blocks => u32, 1 => u32, 1 => u32, 256 => u32, 1 => u32, 1 => u32, 0 => u32,
                null_mut() => Handle, arguments.as_ptr() => *const *const u64, null_mut() => Handle,
            )
        }
    }
}
