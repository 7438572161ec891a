//! Vectors of 32-bit integers, beside the vectors of `f32` that have as many lanes.

#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod portable;
#[cfg(target_arch = "wasm32")]
pub mod wasm;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use crate::simd::Simd;

/// # Safety
/// As for [`Simd`]: a value proves its instruction set, and that of its `Floats`. The type is its lanes in order.
pub trait Words: Copy + 'static {
    type Floats: Simd<Real = f32>;
    /// The most rows whose sums are worth keeping in registers together.
    const MOST_ROWS: usize = Self::Floats::REGISTERS / 4;
    /// What [`signed_dot`](Self::signed_dot) adds to each code.
    const SIGNED_BIAS: f32 = 0.0;
    /// For unsigned codes and for signed ones, whether dot products are so fast that they beat the GEMM on any number of
    /// rows. Those also take an input of −128.
    const HAS_FAST_DOTS: [bool; 2] = [false; 2];
    /// Whether [`dot`](Self::dot) also takes codes of up to 255 with inputs from −64 to 64, and is then quicker than a signed one.
    const RAISES_SIGNED_CODES: bool = false;

    /// Whether it has [`dots_of_two_rows`](Self::dots_of_two_rows). Its dot products take any signed bytes.
    const PAIRS_ROWS: bool = false;

    /// Runs `kernel`, which must be inlined, with this instruction set's code generation on.
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R;

    unsafe fn splat(value: u32) -> Self;
    /// Widens a 16-bit number to each lane.
    unsafe fn load_halves(from: *const u16) -> Self;

    fn and(self, mask: u32) -> Self;
    fn xor(self, mask: u32) -> Self;
    fn or(self, other: Self) -> Self;
    fn shift_left(self, bits: u32) -> Self;
    /// It repeats the sign.
    fn shift_right(self, bits: u32) -> Self;
    /// Each lane as a signed number.
    fn to_floats(self) -> Self::Floats;

    /// Replaces each byte, which is under 16, with that entry of `table`.
    fn look_up(self, table: [i8; 16]) -> Self;

    /// Adds to each lane the four products of its bytes in `codes`, which are under 128, and in `inputs`, which
    /// are signed and not −128.
    fn dot(self, codes: Self, inputs: Self) -> Self;

    /// The same, but products may wait in the second vector, as two sums of 16 bits a lane, until a call that `widens`.
    /// The caller keeps those from overflowing.
    #[inline(always)]
    fn narrow_dot([wide, narrow]: [Self; 2], codes: Self, inputs: Self, _widens: bool) -> [Self; 2] {
        [wide.dot(codes, inputs), narrow]
    }

    /// [`dot`](Self::dot) for codes that are signed.
    #[inline(always)]
    fn signed_dot(self, codes: Self, inputs: Self) -> Self {
        self.dot(codes, inputs)
    }

    /// Adds eight codes a lane times each of two rows of `inputs`. The sums lie in an order of its own, until a call that `ends`
    /// gives a vector for each row.
    #[inline(always)]
    fn dots_of_two_rows(
        _sums: [Self; 2],
        _codes: [Self; 2],
        _inputs: [&[[i8; 4]; 2]; 2],
        _ends: bool,
    ) -> [Self; 2] {
        unreachable!("only if it `PAIRS_ROWS`")
    }

    #[inline(always)]
    unsafe fn load(from: *const u32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// Nibble `index` of each lane.
    #[inline(always)]
    fn nibble(self, index: u32) -> Self::Floats {
        self.shift_right(4 * index).and(0xf).to_floats()
    }

    /// The floats that have these bits.
    #[inline(always)]
    fn as_floats(self) -> Self::Floats {
        // SAFETY: both are their lanes in order, and `self` proves the instruction set.
        unsafe { Self::Floats::load(std::ptr::from_ref(&self).cast()) }
    }

    /// Byte `index` of each lane, as a finite e4m3 float.
    #[inline(always)]
    fn e4m3(self, index: u32) -> Self::Floats {
        // SAFETY: `self` proves the instruction set.
        let with_exponent =
            |bits: Self, exponent: u32| bits.or(unsafe { Self::splat(exponent << 23) }).as_floats();
        let top = self.shift_left(24 - 8 * index);
        // An exponent field of 128 and up makes no subnormal, which would be slow. A code's own are then mended.
        let size = with_exponent(top.shift_right(4).and(0x07f0_0000), 128);
        let size = size.if_below(size.constant(4.0), size + size - size.constant(4.0), size);
        size * with_exponent(top.and(1 << 31), 119)
    }

    /// Byte `index` of each lane, as a signed number.
    #[inline(always)]
    fn byte(self, index: u32) -> Self::Floats {
        self.shift_left(24 - 8 * index).shift_right(24).to_floats()
    }
}

/// Evaluates `$body` with `$words` naming the best vector for the instruction set `$isa`.
macro_rules! with_words {
    ($isa:expr, $words:ident => $body:expr) => {
        $crate::quant::words::with_words!(@each $isa, $words => $body;
            "x86_64" Avx512 if { $isa.has_vnni() }: x86::Vnni,
            "x86_64" Avx512 if { true }: x86::Avx512,
            "x86_64" Avx2 if { true }: x86::Avx2,
            "aarch64" Neon if { $isa.has_sdot() }: neon::DotProduct,
            "aarch64" Neon if { true }: neon::Neon,
            "wasm32" Simd128 if { true }: wasm::Simd128)
    };
    (@each $isa:expr, $words:ident => $body:expr; $($arch:literal $set:ident if $has:block: $module:ident::$type:ident),+) => {
        match $isa.set() {
            $(
                #[cfg(target_arch = $arch)]
                $crate::InstructionSet::$set if $has => {
                    type $words = $crate::quant::words::$module::$type;
                    $body
                }
            )+
            _ => {
                type $words = $crate::quant::words::portable::Portable;
                $body
            }
        }
    };
}
pub(crate) use with_words;

/// Implements the methods of [`Words`] that are one expression of intrinsics each.
macro_rules! by_intrinsics {
    ($($(@$unsafe:tt)? fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)+) => {$(
        #[inline(always)]
        #[allow(unused_unsafe, reason = "some instruction sets' intrinsics are safe")]
        $($unsafe)? fn $name($($parameters)*) -> $result {
            // SAFETY: the caller's promise, or else a vector, proves the instruction set.
            unsafe { $body }
        }
    )+};
}
use by_intrinsics;
