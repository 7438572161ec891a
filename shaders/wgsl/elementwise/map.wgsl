// Stores a program's values. A workgroup takes one patch, and a thread reads its elements before it writes them, so
// the output may be an input.
{% include "elementwise/values.wgsl" %}
{% include "elementwise/functions.wgsl" %}
{% include "elementwise/program.wgsl" %}

{% if aligned %}
fn store(start: u32, at: Place, values: Quad) {
    if !exists(at).x {
        return;
    }
    if params.out.format == FULL {
        out[start >> 1u] = bitcast<vec2<u32>>(values.xy);
        out[(start >> 1u) + 1u] = bitcast<vec2<u32>>(values.zw);
    } else {
        let bits = encode(values, params.out.format);
        out[start >> 2u] = bits.xz | (bits.yw << vec2(16u));
    }
}
{% else %}
fn store(start: u32, at: Place, values: Quad) {
    let places = start + at.cols * params.out.col_stride;
    // Columns ascend, so those that exist come first.
    let count = dot(vec4<u32>(exists(at)), vec4(1u));
    let bits = stored(values);
{% if real == "f32" %}
    if count == 4u && params.out.format >= FULL {
{% for lane in "xyzw" %}
        atomicStore(&out[places.{{ lane }}], bits.{{ lane }});
{% endfor %}
        return;
    }
    if count == 4u && (params.paired >> {{ inputs }}u) != 0u {
        atomicStore(&out[places.x >> 1u], bits.x | (bits.y << 16u));
        atomicStore(&out[places.z >> 1u], bits.z | (bits.w << 16u));
        return;
    }
    scatter_singly(places, count, bits, params.out.format);
{% else %}
    scatter(places, count, bits, params.out.format);
{% endif %}
}
{% endif %}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let at = place_of(unfolded(workgroup, grid), thread);
    if !exists(at).x {
        return;
    }
    let values = run(at, thread);
    let starts = {{ "quad_starts(params.out, at, vec4(0u, 1u, 2u, 3u))" if aligned else "row_starts(params.out, at)" }};
{% for k in range(4) %}
    store(starts[{{ k }}], quad_of(at, {{ k }}u), values[{{ k }}]);
{% endfor %}
}
