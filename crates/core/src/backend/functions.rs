//! The constants of the logarithm, the sine and the cosine that the CPU and WGSL kernels share.
//!
//! Polynomials list their coefficients from the highest power down.

use crate::backend::Real;

/// What depends on the precision.
#[derive(Clone, Copy, Debug)]
pub struct Series {
    /// Past this magnitude, `eˣ` has overflowed or is zero.
    pub exp_limit: f64,
    /// `atanh(z)/z` in `z²`, for `z = (m − 1)/(m + 1)` with m from √½ to √2. Then `ln m = 2·atanh(z)`.
    pub atanh: &'static [f64],
    /// `sin(x)/x` in `x²`, for `|x| ≤ π/4`.
    pub sine: &'static [f64],
    /// `cos(x)`, likewise.
    pub cosine: &'static [f64],
    /// π/2 in parts, for Cody and Waite's reduction. All but the last are so short that their multiples are exact.
    pub half_pi: [f64; 4],
    /// The angles for which they are.
    pub angle_limit: f64,
}

const fn atanh<const TERMS: usize>() -> [f64; TERMS] {
    let (mut series, mut power) = ([1.0; TERMS], 1);
    while power < TERMS {
        series[TERMS - 1 - power] = 1.0 / (2 * power + 1) as f64;
        power += 1;
    }
    series
}

/// The cosine's series from a `first` power of 0, and the sine's from 1.
const fn alternating<const TERMS: usize>(first: usize) -> [f64; TERMS] {
    let (mut series, mut power) = ([1.0; TERMS], 1);
    while power < TERMS {
        series[TERMS - 1 - power] =
            -series[TERMS - power] / ((2 * power + first - 1) * (2 * power + first)) as f64;
        power += 1;
    }
    series
}

/// The series that are accurate to `real`.
pub const fn series(real: Real) -> Series {
    match real {
        Real::F32 => Series {
            exp_limit: 104.0,
            atanh: &const { atanh::<5>() },
            sine: &const { alternating::<5>(1) },
            cosine: &const { alternating::<6>(0) },
            half_pi: [1.5703125, 0.0004837512969970703, 7.549533620476723e-08, 2.563344151594519e-12],
            angle_limit: 8192.0,
        },
        Real::F64 => Series {
            exp_limit: 746.0,
            atanh: &const { atanh::<11>() },
            sine: &const { alternating::<9>(1) },
            cosine: &const { alternating::<9>(0) },
            half_pi: [1.570796325802803, 9.920935791635221e-10, 5.17018297889025e-19, 2.9038559739793605e-28],
            angle_limit: 4_194_304.0,
        },
    }
}

/// The digits of 2/π after the point, in base 2¹², for Payne and Hanek's reduction of any larger angle.
pub const TWO_OVER_PI: [u16; 100] = [
    0xa2f, 0x983, 0x6e4, 0xe44, 0x152, 0x9fc, 0x275, 0x7d1, 0xf53, 0x4dd, 0xc0d, 0xb62, 0x959, 0x93c, 0x439,
    0x41, 0xfe5, 0x163, 0xabd, 0xebb, 0xc56, 0x1b7, 0x246, 0xe3a, 0x424, 0xdd2, 0xe00, 0x649, 0x2ee, 0xa09,
    0xd19, 0x21c, 0xfe1, 0xdeb, 0x1cb, 0x129, 0xa73, 0xee8, 0x823, 0x5f5, 0x2eb, 0xb44, 0x84e, 0x99c, 0x702,
    0x6b4, 0x5f7, 0xe41, 0x399, 0x1d6, 0x398, 0x353, 0x39f, 0x49c, 0x845, 0xf8b, 0xbdf, 0x928, 0x3b1, 0xff8,
    0x97f, 0xfde, 0x59, 0x80f, 0xef2, 0xf11, 0x8b5, 0xa0a, 0x6d1, 0xf6d, 0x367, 0xecf, 0x27c, 0xb09, 0xb74,
    0xf46, 0x3f6, 0x69e, 0x5fe, 0xa2d, 0x752, 0x7ba, 0xc7e, 0xbe5, 0xf17, 0xb3d, 0x73, 0x9f7, 0x8a5, 0x292,
    0xea6, 0xbfb, 0x5fb, 0x11f, 0x8d5, 0xd08, 0x560, 0x330, 0x46f, 0xc7b,
];
