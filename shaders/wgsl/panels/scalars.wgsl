// The elements of a kernel that takes real or complex matrices. A quad holds PACK of them: four reals, or the parts of two
// complex numbers. Sums, and products with a real, are WGSL's own. `complex/numbers.wgsl` has a twin of each function here.
{% include "panels/numbers.wgsl" %}

const PACK = {{ pack }}u;
// The element that each lane of a quad belongs to.
const OF_LANES = vec4(0u, 1u, 2u, 3u) * PACK / 4u;

// The places of a quad's columns in a row. Those from `count` on repeat the last, to stay in bounds.
fn pack_places(operand: Operand, output: u32, row: u32, col: u32, count: u32) -> vec4<u32> {
    return place(operand, output, row, 0u) + (col + min(OF_LANES, vec4(count - 1u))) * operand.col_stride;
}

// What an operand's stored elements stand for, or the reverse.
fn as_viewed(operand: Operand, values: Quad) -> Quad {
    return conjugates_if(operand.format == CONJUGATED, values);
}

fn conjugate_if(condition: bool, a: Scalar) -> Scalar {
    return element_of(conjugates_if(condition, spread(a)), 0u);
}

fn conjugate(a: Scalar) -> Scalar {
    return conjugate_if(true, a);
}

fn multiplied(a: Scalar, b: Scalar) -> Scalar {
    return element_of(times(spread(a), b), 0u);
}

// See `first_product`.
fn scaled_by(a: Scalar, by: Real) -> Scalar {
    return element_of(first_product(spread(a), Quad(by)), 0u);
}

// `sum + a·b`.
fn plus_product(sum: Scalar, a: Scalar, b: Scalar) -> Scalar {
    return element_of(plus_times(spread(sum), spread(a), b), 0u);
}

fn real_part(a: Scalar) -> Real {
    return spread(a).x;
}

fn is_zero(a: Scalar) -> bool {
    return all(a == Scalar());
}

// What pivots are compared by.
fn size_of(a: Scalar) -> Real {
    return sizes_of(spread(a)).x;
}

{% if is_complex %}
{% include "complex/numbers.wgsl" %}
{% else %}
alias Scalar = Real;
alias ScalarDivisor = Divisor;

fn scalar(a: Real) -> Scalar {
    return a;
}

fn spread(a: Scalar) -> Quad {
    return Quad(a);
}

fn element_of(values: Quad, index: u32) -> Scalar {
    return values[index];
}

fn total_of(values: Quad) -> Scalar {
    return (values.x + values.y) + (values.z + values.w);
}

// In all the lanes of each element, as the next is too.
fn real_parts(values: Quad) -> Quad {
    return values;
}

fn sizes_of(values: Quad) -> Quad {
    return abs(values);
}

// Near enough for an estimate.
fn about_modulus(a: Scalar) -> Real {
    return abs(a);
}

fn conjugates_if(condition: bool, values: Quad) -> Quad {
    return values;
}

fn times(values: Quad, by: Scalar) -> Quad {
    return values * by;
}

fn plus_times(sums: Quad, values: Quad, by: Scalar) -> Quad {
    return fma(values, Quad(by), sums);
}

// Adds each element of `a` times the conjugate of `b`'s.
fn plus_dots(sums: Quad, a: Quad, b: Quad) -> Quad {
    return fma(a, b, sums);
}

fn plus_square(sum: Real, a: Scalar) -> Real {
    return fma(a, a, sum);
}

// The divisor's square must neither overflow nor vanish.
fn ratio_of(a: Scalar, by: Scalar) -> Scalar {
    return a / by;
}

fn scalar_divisor_of(value: Scalar) -> ScalarDivisor {
    return divisor_of(value);
}

fn divide_by_scalar(values: Quad, by: ScalarDivisor) -> Quad {
    return divide(values, by);
}
{% endif %}
