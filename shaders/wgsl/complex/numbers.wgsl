// Complex arithmetic, on vectors of a real part and an imaginary one.
{% include "panels/numbers.wgsl" %}

alias Complex = vec2<Real>;

fn conjugate(a: Complex) -> Complex {
    return Complex(a.x, -a.y);
}

// `sum + a·b`.
fn plus_product(sum: Complex, a: Complex, b: Complex) -> Complex {
    return fma(Complex(-a.y, a.x), b.yy, fma(a, b.xx, sum));
}

fn product(a: Complex, b: Complex) -> Complex {
    return fma(Complex(-a.y, a.x), b.yy, a * b.x);
}

fn over(a: Complex, by: Divisor) -> Complex {
    return divide(a.xyxy, by).xy;
}

// Smith's division: a quotient is the dividend times `scale`, over `size`, times `turn`. The scale keeps the size finite.
struct ComplexDivisor {
    scale: Real,
    size: Divisor,
    turn: Complex,
}

fn complex_divisor_of(value: Complex) -> ComplexDivisor {
    let is_steep = abs(value.y) > abs(value.x);
    let parts = select(value, value.yx, is_steep);
    let ratio = over(parts, divisor_of(parts.x)).y;
    let scale = select(Real(1.0), Real(0.5), abs(parts.x) > 1.0);
    let turn = select(Complex(1.0, -ratio), Complex(ratio, -1.0), is_steep);
    return ComplexDivisor(scale, divisor_of(fma(parts.y * scale, ratio, parts.x * scale)), turn);
}

fn divide_complex(value: Complex, by: ComplexDivisor) -> Complex {
    return product(over(value * by.scale, by.size), by.turn);
}
