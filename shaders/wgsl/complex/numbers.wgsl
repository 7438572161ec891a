// The functions of `panels/scalars.wgsl`, for vectors of a real part and an imaginary one.

alias Scalar = vec2<Real>;

fn scalar(a: Real) -> Scalar {
    return Scalar(a, 0.0);
}

fn spread(a: Scalar) -> Quad {
    return a.xyxy;
}

fn element_of(values: Quad, index: u32) -> Scalar {
    return select(values.zw, values.xy, index == 0u);
}

fn total_of(values: Quad) -> Scalar {
    return values.xy + values.zw;
}

fn real_parts(values: Quad) -> Quad {
    return values.xxzz;
}

// Half of LAPACK's `|re| + |im|`, which can't overflow. The halves of the least numbers would be zero.
fn sizes_of(values: Quad) -> Quad {
    let parts = abs(values);
    let halves = fma(parts.xxzz, Quad(0.5), parts.yyww * 0.5);
    return select(halves, parts.xxzz + parts.yyww, halves == Quad());
}

// It is right on average over all angles, and squares nothing.
fn about_modulus(a: Scalar) -> Real {
    return dot(abs(a), Scalar(0.785));
}

fn conjugates_if(condition: bool, values: Quad) -> Quad {
    return select(values, -values, vec4(false, condition, false, condition));
}

fn times_i(values: Quad) -> Quad {
    return Quad(-values.y, values.x, -values.w, values.z);
}

fn times(values: Quad, by: Scalar) -> Quad {
    return fma(times_i(values), by.yyyy, values * by.x);
}

fn plus_times(sums: Quad, values: Quad, by: Scalar) -> Quad {
    return fma(times_i(values), by.yyyy, fma(values, by.xxxx, sums));
}

fn plus_dots(sums: Quad, a: Quad, b: Quad) -> Quad {
    return fma(times_i(a), -b.yyww, fma(a, b.xxzz, sums));
}

fn plus_square(sum: Real, a: Scalar) -> Real {
    return fma(a.x, a.x, fma(a.y, a.y, sum));
}

fn ratio_of(a: Scalar, by: Scalar) -> Scalar {
    return multiplied(a, conjugate(by) / dot(by, by));
}

// Smith's division: a quotient is the dividend times `scale`, over `size`, times `turn`. The scale keeps the size finite.
struct ScalarDivisor {
    scale: Real,
    size: Divisor,
    turn: Scalar,
}

fn scalar_divisor_of(value: Scalar) -> ScalarDivisor {
    let is_steep = abs(value.y) > abs(value.x);
    let parts = select(value, value.yx, is_steep);
    let ratio = divide(parts.yyyy, divisor_of(parts.x)).x;
    let scale = select(Real(1.0), Real(0.5), abs(parts.x) > 1.0);
    let turn = select(Scalar(1.0, -ratio), Scalar(ratio, -1.0), is_steep);
    return ScalarDivisor(scale, divisor_of(fma(parts.y * scale, ratio, parts.x * scale)), turn);
}

fn divide_by_scalar(values: Quad, by: ScalarDivisor) -> Quad {
    return times(divide(first_product(values, Quad(by.scale)), by.size), by.turn);
}
