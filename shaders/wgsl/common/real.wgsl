// The type of the arithmetic, and what must be known about its bits.
{% if real == "f64" %}
enable wgpu_f64;
{% endif %}

alias Real = {{ real }};
alias Quad = vec4<Real>;

// A driver may assume that floats are finite and fold `x != x` away, so look at the bits. With a constant mask, it
// could recognise that test too.
fn is_nan(x: Quad) -> vec4<bool> {
    return (bitcast<vec4<u32>>(vec4<f32>(x)) & vec4(unknown(0x7fffffffu))) > vec4(0x7f800000u);
}

// A product that must be formed first, as one that brings a value into range must. Metal's fast math regroups plain
// products, but not through a sum with what it doesn't know to be −0.
fn first_product(x: Quad, y: Quad) -> Quad {
    return fma(x, y, Quad(minus_zero()));
}

fn minus_zero() -> Real {
    return Real(bitcast<f32>(unknown(0x80000000u)));
}

// A NaN or a value out of range becomes the largest u32, which is no row of any matrix.
fn nearest_index(x: Quad) -> vec4<u32> {
{% if real == "f64" %}
    // Without AVX-512, lavapipe's `round` takes a tie, and what is just past one, towards zero.
    let below = vec4<u32>(x);
    let rest = x - Quad(below);
    let rises = (rest > Quad(0.5)) | ((rest == Quad(0.5)) & ((below & vec4(1u)) == vec4(1u)));
    let fits = (x >= Quad(-0.5)) & (x < Quad(4294967295.5)) & !is_nan(x);
    return select(vec4(0xffffffffu), below + vec4<u32>(rises), fits);
{% else %}
    let nearest = round(x);
    let fits = (nearest >= Quad()) & (nearest < Quad(4294967296.0)) & !is_nan(x);
    return select(vec4(0xffffffffu), vec4<u32>(nearest), fits);
{% endif %}
}

// A grid longer than one axis allows is folded onto two.
fn unfolded(workgroup: vec3<u32>, grid: vec3<u32>) -> u32 {
    return workgroup.y * grid.x + workgroup.x;
}
