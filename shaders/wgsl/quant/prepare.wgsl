// Prepares the rows of A for `gemv.wgsl`, as `gpu/quant.rs` in core describes. A thread takes a group, in any
// strides and format.
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: PrepareParams;
@group(0) @binding(1) var<storage, read_write> prepared: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> a: array<u32>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid) * THREADS + thread;
    let flat_row = index / params.groups;
    let group = index % params.groups;
    if flat_row >= params.batch * params.rows {
        return;
    }
    let format = params.a.format;
{% for four in range(8) %}
    let places{{ four }} = quad_places(params.a, flat_row / params.rows, flat_row % params.rows, 32u * group + {{ 4 * four }}u, 4u);
    let words{{ four }} = vec4({% for lane in "xyzw" %}a[(places{{ four }} >> word_shift(format)).{{ lane }}], {% endfor %});
{% endfor %}
{% for four in range(8) %}
    let values{{ four }} = decode(element_bits(words{{ four }}, places{{ four }}, format), format);
{% endfor %}
    if params.is_rounded == 0u {
{% for four in range(8) %}
        prepared[(8u * flat_row + {{ four }}u) * params.groups + group] = bitcast<vec4<u32>>(values{{ four }});
{% endfor %}
        return;
    }

    // As bits, sizes keep their order, with NaN on top. The floor keeps the inverse finite.
    var sizes = vec4(bitcast<u32>(0x1p-119f));
{% for four in range(8) %}
    sizes = max(sizes, bitcast<vec4<u32>>(values{{ four }}) & vec4(0x7fffffffu));
{% endfor %}
    let largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    // Dividing by the scale is accurate, as dividing by the largest might not be. A scale that isn't finite stays so.
    let scale = bitcast<f32>(select(bitcast<u32>(bitcast<f32>(largest) / 127.0), largest, largest >= 0x7f800000u));
    let inverse = 1.0 / scale;
    var sums = vec2<i32>();
{% for four in range(8) %}
    let codes{{ four }} = pack4xI8(vec4<i32>(round(values{{ four }} * inverse)));
    sums[{{ four // 4 }}] += dot4I8Packed(codes{{ four }}, 0x01010101u);
{% endfor %}
    let at = 3u * flat_row * params.groups + group;
    prepared[at] = vec4(codes0, codes1, codes2, codes3);
    prepared[at + params.groups] = vec4(codes4, codes5, codes6, codes7);
    prepared[at + 2u * params.groups] = bitcast<vec4<u32>>(scale * Quad(1.0, vec2<f32>(sums), f32(sums.x + sums.y)));
}
