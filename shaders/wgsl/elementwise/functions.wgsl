// Elementary functions for any values, each right to a few units in the last place. WGSL's own promise much less, and
// Vulkan has none for f64. A driver may assume that floats are finite, so NaNs and infinities are told by their bits.
{% from "common/polynomial.wgsl" import polynomial %}

fn divided(x: Quad, y: Quad) -> Quad {
    // Division may be by the inverse, which must then be normal.
    let scale = select(select(Quad(1.0), Quad(0x1p64), abs(y) < Quad(0x1p-100)), Quad(0x1p-64), abs(y) > Quad(0x1p100));
    let dividend = first_product(x, scale);
    let divisor = first_product(y, scale);
    let inverse = 1.0 / divisor;
    let rough = dividend * inverse;
    let closer = fma(fma(-rough, divisor, dividend), inverse, rough);
    return select(rough, closer, is_finite(closer) & (rough != Quad()));
}

fn root(x: Quad) -> Quad {
    let rough = sqrt(x);
    let closer = fma(fma(-rough, rough, x), 0.5 / rough, rough);
    return select(select(select(rough, closer, is_finite(closer)), x, !is_finite(x)), not_a_number(), x < Quad());
}

fn exponential(x: Quad) -> Quad {
    let bounded = clamp(x, Quad(-{{ exp_limit }}), Quad({{ exp_limit }}));
    let power = floor(bounded * 1.4426950408889634 + 0.5);
    let rest = fma(power, Quad({{ -ln_2[1] }}), opaque(fma(power, Quad({{ -ln_2[0] }}), bounded)));
    let lower = vec4<i32>(power) >> vec4(1u);
    let near_one = {{ polynomial("rest", exp_series) }};
    return select(opaque(near_one * two_to(lower)) * two_to(vec4<i32>(power) - lower), x, is_nan(x));
}

fn logarithm(x: Quad) -> Quad {
    // This makes a subnormal normal, and keeps the inverse of a large power normal.
    let shift = select(vec4(-80), vec4(80), x < Quad(1.0));
    let scaled = opaque(x * two_to(shift));
    let exponent = exponent_of(scaled * 1.4142135623730951);
    let mantissa = scaled * two_to(-exponent);
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let square = z * z;
    let power = Quad(exponent - shift);
    let small = fma(power, Quad({{ ln_2[1] }}), 2.0 * z * {{ polynomial("square", atanh_series) }});
    let positive = select(x, fma(power, Quad({{ ln_2[0] }}), small), is_finite(x));
    return select(select(positive, not_a_number(), x < Quad()), -infinity(), is_zero(x));
}

{% set digits = 6 if real == "f64" else 3 %}
{% set known = two_over_pi if real == "f64" else two_over_pi[:20] %}
const TWO_OVER_PI = array({% for digit in known %}{{ digit }}u, {% endfor %});

// Some quarter turns, and an angle within π/4 of them.
struct Reduced {
    quarters: i32,
    rest: Real,
}

// Payne and Hanek's reduction in base 2¹²: only the digits of `size·2/π` near the point are computed.
fn reduced(size: Real) -> Reduced {
    let top = exponent_of(Quad(size)).x / 12;
    let scale = two_to(vec4(-6 * top));
    var rest = (opaque(size * scale) * scale).x;
{% for i in range(digits) %}
    let digit{{ i }} = u32(rest);
    rest = (rest - floor(rest)) * 4096.0;
{% endfor %}
    var sum = 0u;
    // The fraction, and 1 minus it.
    var fractions = vec2<Real>();
    for (var place = {{ 2 * digits + 1 }}; place >= 0; place--) {
{% for i in range(digits) %}
        sum += select(0u, digit{{ i }} * TWO_OVER_PI[clamp(place + top - {{ i + 1 }}, 0, {{ known | length - 1 }})], place + top > {{ i }});
{% endfor %}
        if place > 0 {
            fractions = (fractions + vec2<Real>(vec2(sum, ~sum) & vec2(4095u))) * 0x1p-12;
            sum >>= 12u;
        }
    }
    let rounds_up = fractions.x > 0.5;
    return Reduced(i32(sum & 3u) + i32(rounds_up), select(fractions.x, -fractions.y, rounds_up) * 1.5707963267948966);
}

fn sine(x: Quad, is_cosine: bool) -> Quad {
    let nearest = floor(x * 0.6366197723675814 + 0.5);
    var quarters = vec4<i32>(nearest);
    var rest = x;
{% for part in half_pi %}
    rest = opaque(fma(nearest, Quad({{ -part }}), rest));
{% endfor %}
    if any(abs(x) > Quad({{ angle_limit }})) {
        var angles = x;
        for (var turn = 0; turn < 4; turn++) {
            if abs(angles.x) > {{ angle_limit }} && is_finite(angles).x {
                let own = reduced(abs(angles.x));
                quarters.x = select(own.quarters, -own.quarters, angles.x < 0.0);
                rest.x = select(own.rest, -own.rest, angles.x < 0.0);
            }
            angles = angles.yzwx;
            quarters = quarters.yzwx;
            rest = rest.yzwx;
        }
    }
    quarters += i32(is_cosine);
    let square = rest * rest;
    let value = select(rest * {{ polynomial("square", sine_series) }}, {{ polynomial("square", cosine_series) }}, (quarters & vec4(1)) != vec4(0));
    return select(not_a_number(), select(value, -value, (quarters & vec4(2)) != vec4(0)), is_finite(x));
}
