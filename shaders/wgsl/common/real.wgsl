// The type of the arithmetic, and what must be known about its bits.
{% if real == "f64" %}
enable wgpu_f64;
{% endif %}

alias Real = {{ real }};
alias Quad = vec4<Real>;

// A driver may assume that floats are finite and fold `x != x` away, so look at the bits.
fn is_nan(x: Quad) -> vec4<bool> {
    return (bitcast<vec4<u32>>(vec4<f32>(x)) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
}

// A NaN or a value out of range becomes the largest u32, which is no row of any matrix.
fn nearest_index(x: Quad) -> vec4<u32> {
    let nearest = round(x);
    let fits = (nearest >= Quad()) & (nearest < Quad(4294967296.0)) & !is_nan(x);
    return select(vec4(0xffffffffu), vec4<u32>(nearest), fits);
}

// A grid longer than one axis allows is folded onto two.
fn unfolded(workgroup: vec3<u32>, grid: vec3<u32>) -> u32 {
    return workgroup.y * grid.x + workgroup.x;
}
