//! The microkernel's loop over k in assembly, for builds with no optimisation.
//!
//! There, every intrinsic is a call and every sum lives on the stack, which is over 200 times slower. Assembly is
//! the same in any build. It takes 6 rows by one whole vector, and adds in the microkernel's order.

use super::microkernel::TILE_ROWS;
use crate::simd::Simd;

/// The products of some rows of A with one vector's columns of B, whose rows are `b_stride` apart. It gives nothing
/// for a vector that it has no code for.
///
/// # Safety
/// `V` can run, `depth` is not 0, and that many elements of each row of A, and rows of B, are valid.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused))]
pub unsafe fn column_of_sums<V: Simd>(
    a: [*const V::Real; TILE_ROWS],
    (b, b_stride): (*const V::Real, isize),
    depth: usize,
) -> Option<[V; TILE_ROWS]> {
    let (mut sums, bytes) = (std::mem::MaybeUninit::<[V; TILE_ROWS]>::uninit(), size_of::<V::Real>());
    macro_rules! run {
        ($($line:expr),+; $at:tt $end:tt $b:tt $stride:tt $sums:tt $a0:tt $a1:tt $a2:tt $a3:tt $a4:tt $a5:tt) => {{
            // SAFETY: the caller's promise; it writes all of `sums`, and no other memory.
            unsafe {
                std::arch::asm!(
                    $($line),+,
                    inout($at) 0usize => _, in($end) depth * bytes, inout($b) b => _, in($stride) b_stride * bytes as isize,
                    in($sums) sums.as_mut_ptr(), in($a0) a[0], in($a1) a[1], in($a2) a[2], in($a3) a[3], in($a4) a[4], in($a5) a[5],
                    clobber_abi("C"),
                    options(nostack),
                );
                Some(sums.assume_init())
            }
        }};
    }
    #[cfg(target_arch = "x86_64")]
    macro_rules! x86 {
        ($v:literal $width:literal, $real:literal $bytes:literal) => { x86!($v $width, $real $bytes, 0 "r8" 1 "r9" 2 "r10" 3 "r11" 4 "r12" 5 "r13") };
        ($v:literal $width:literal, $real:literal $bytes:literal, $($row:literal $a:tt)+) => {
            run!(
                concat!($("vxorps xmm", $row, ", xmm", $row, ", xmm", $row, "\n"),+),
                concat!("2: vmovups ", $v, "6, [rdx]"),
                concat!($("vbroadcasts", $real, " ", $v, "7, [", $a, " + rax]\n vfmadd231p", $real, " ", $v, $row, ", ", $v, "7, ", $v, "6\n"),+),
                concat!("add rdx, rsi\n add rax, ", $bytes, "\n cmp rax, rcx\n jne 2b"),
                concat!($("vmovups [rdi + ", $row, " * ", $width, "], ", $v, $row, "\n"),+);
                "rax" "rcx" "rdx" "rsi" "rdi" $($a)+
            )
        };
    }
    #[cfg(target_arch = "aarch64")]
    macro_rules! neon {
        ($lanes:literal, $real:literal $bytes:literal) => { neon!($lanes, $real $bytes, 0 "x5" 1 "x6" 2 "x7" 3 "x9" 4 "x10" 5 "x11") };
        ($lanes:literal, $real:literal $bytes:literal, $($row:literal $a:tt)+) => {
            run!(
                concat!($("movi v", $row, ".16b, #0\n"),+),
                "2: ldr q6, [x2]",
                concat!($("ldr ", $real, "7, [", $a, ", x0]\n fmla v", $row, ".", $lanes, $real, ", v6.", $lanes, $real, ", v7.", $real, "[0]\n"),+),
                concat!("add x2, x2, x3\n add x0, x0, #", $bytes, "\n cmp x0, x1\n b.ne 2b"),
                concat!($("str q", $row, ", [x4], #16\n"),+, "sub x4, x4, #96");
                "x0" "x1" "x2" "x3" "x4" $($a)+
            )
        };
    }
    match (size_of::<V>(), bytes) {
        #[cfg(target_arch = "x86_64")]
        (64, 4) => x86!("zmm" 64, "s" 4),
        #[cfg(target_arch = "x86_64")]
        (64, 8) => x86!("zmm" 64, "d" 8),
        #[cfg(target_arch = "x86_64")]
        (32, 4) => x86!("ymm" 32, "s" 4),
        #[cfg(target_arch = "x86_64")]
        (32, 8) => x86!("ymm" 32, "d" 8),
        #[cfg(target_arch = "aarch64")]
        (16, 4) => neon!(4, "s" 4),
        #[cfg(target_arch = "aarch64")]
        (16, 8) => neon!(2, "d" 8),
        _ => None,
    }
}
