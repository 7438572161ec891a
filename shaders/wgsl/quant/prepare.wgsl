// Prepares the rows of A for `gemv.wgsl`, as `gpu/quant.rs` in core describes. A thread takes a group, in any
// strides and format.
{% from "quant/round.wgsl" import rounded_planes %}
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

{{ rounded_planes() }}
{% for plane in range(3) %}
    prepared[(3u * flat_row + {{ plane }}u) * params.groups + group] = plane{{ plane }};
{% endfor %}
}
