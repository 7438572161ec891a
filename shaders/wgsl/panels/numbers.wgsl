// The reals of a factorization, and its statuses, which `info.rs` describes.
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}

// The smallest normal number, and its inverse.
const TINY = Real({{ "0x1p-126" if real == "f32" else "0x1p-1022" }});
const HUGE = Real({{ "0x1p126" if real == "f32" else "0x1p1022" }});
const EPSILON = Real({{ "0x1p-23" if real == "f32" else "0x1p-52" }});
const NOT_FINITE = 0xffffffu;
const NOT_SYMMETRIC = NOT_FINITE - 1u;
const MOST_ILL_CONDITIONED = 2048u;
const NO_CONVERGENCE = MOST_ILL_CONDITIONED + 1u;

fn place(operand: Operand, output: u32, row: u32, col: u32) -> u32 {
    return matrix_start(operand, output) + row * operand.row_stride + col * operand.col_stride;
}

// WGSL has no constant for a NaN or an infinity, so they come from bits that are known only at run time.
fn from_bits(bits: u32) -> Real {
    return Real(bitcast<f32>(unknown(bits)));
}

fn not_a_number() -> Real {
    return from_bits(0x7fc00000u);
}

fn is_finite(x: Real) -> bool {
    return (bitcast<u32>(f32(x{{ " * 0x1p-900lf" if real == "f64" else "" }})) & unknown(0x7f800000u)) != 0x7f800000u;
}

// WGSL allows its own several units of error. One step of Newton's method takes that to within rounding.
fn root_of(value: Real) -> Real {
    let inverse = inverseSqrt(max(value, TINY));
    let near = value * inverse;
    return fma(fma(-near, near, value), 0.5 * inverse, near);
}

fn failure_at(column: u32) -> u32 {
    return (0x7ffffeu - column) << 1u;
}

// A row's number in the place of a real, for a message. An f32 holds its bits in a normal number, which no GPU flushes.
fn encode_row(row: u32) -> Real {
    return {{ "bitcast<f32>(((row >> 1u) | (row << 31u)) + (1u << 23u))" if real == "f32" else "f64(row)" }};
}

fn decode_row(encoded: Real) -> u32 {
{% if real == "f32" %}
    let bits = bitcast<u32>(encoded) - (1u << 23u);
    return (bits << 1u) | (bits >> 31u);
{% else %}
    return u32(encoded);
{% endif %}
}

// Divides many values by one. Scaling keeps the inverse in range, and a correction makes a quotient
// exact wherever it can be. Dividing by zero gives NaN.
struct Divisor {
    scale: Real,
    scaled: Real,
    inverse: Real,
}

fn divisor_of(value: Real) -> Divisor {
    let scale = select(select(Real(1.0), Real(0x1p64), abs(value) < 0x1p-100), Real(0x1p-64), abs(value) > 0x1p100);
    let scaled = fma(value, scale, minus_zero());
    return Divisor(scale, scaled, select(1.0 / scaled, not_a_number(), value == 0.0));
}

fn divide(values: Quad, by: Divisor) -> Quad {
    let scaled = first_product(values, Quad(by.scale));
    let quotients = scaled * by.inverse;
    return fma(fma(-quotients, Quad(by.scaled), scaled), Quad(by.inverse), quotients);
}

// Whether a column is dependent, given the sum of its squares over its diagonal element's.
fn is_dependent(ratios: Real, limit: Real) -> bool {
    return !is_finite(ratios) || ratios >= limit;
}

// `values[lane]`, for which a compiler might move a quad out of its registers.
fn lane_of(values: Quad, lane: u32) -> Real {
    let pair = select(values.xy, values.zw, lane >= 2u);
    return select(pair.x, pair.y, lane % 2u == 1u);
}

// Magnitudes in `f32` have the order of their bits, so an atomic can find the largest.
fn size_bits(sizes: Quad) -> u32 {
    return bitcast<u32>(f32(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w))));
}
