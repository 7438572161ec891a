// The activations. They use only `exp` of values up to 0, so nothing overflows on the way.
{% from "common/polynomial.wgsl" import polynomial %}

const EXP_FLOOR = Real({{ exp_floor }});

fn decay(x: Quad) -> Quad {
    let bounded = max(x, Quad(EXP_FLOOR));
{% if real == "f64" %}
    // Vulkan has no f64 `exp`.
    let power = floor(bounded * 1.4426950408889634 + 0.5);
    let rest = fma(power, Quad({{ -ln_2[1] }}), fma(power, Quad({{ -ln_2[0] }}), bounded));
    var value = {{ polynomial("rest", exp_series) }};
    var factor = Quad(0.5);
    for (var bit = 0u; bit < 10u; bit++) {
        value = select(value, value * factor, (vec4<u32>(-power) & vec4(1u << bit)) != vec4(0u));
        factor *= factor;
    }
{% else %}
    let value = exp(bounded);
{% endif %}
    return select(value, Quad(), x < Quad(EXP_FLOOR));
}

fn sigmoid(x: Quad) -> Quad {
    let small = decay(-abs(x));
    return select(Quad(1.0), small, x < Quad()) / (1.0 + small);
}

// The standard normal distribution function.
fn normal_share(x: Quad) -> Quad {
    let t = 1.0 / (1.0 + 0.25 * abs(x));
    let u = 2.0 * t - 1.0;
    let tail = decay(-0.5 * x * x) * t * {{ polynomial("u", normal_tail) }};
    return select(1.0 - tail, tail, x < Quad());
}

fn accurate_tanh(x: Quad) -> Quad {
    let small = decay(-2.0 * abs(x));
    let square = x * x;
    let near_zero = x * {{ polynomial("square", tanh_series) }};
    let far = select(1.0 - small, small - 1.0, x < Quad()) / (1.0 + small);
    return select(far, near_zero, abs(x) < Quad({{ tanh_series_limit }}));
}

fn activate(x: Quad, activation: u32) -> Quad {
    // Every activation has reached its limit by here, and its square can't overflow.
    let near = clamp(x, Quad(-1000.0), Quad(1000.0));
    // Where a factor of x would be 0, x may be infinite.
    let factor = select(x, Quad(), x < Quad(EXP_FLOOR));
    var y: Quad;
    switch activation {
        case 1u: { y = select(x, Quad(), x < Quad()); }
        case 2u: { y = factor * normal_share(near); }
        case 3u: { y = factor * sigmoid(near * (Real({{ gelu_tanh[0] }}) + Real({{ gelu_tanh[1] }}) * near * near)); }
        case 4u: { y = factor * sigmoid(near); }
        case 5u: { y = sigmoid(near); }
        default: { y = accurate_tanh(near); }
    }
    return select(y, x, is_nan(x));
}
