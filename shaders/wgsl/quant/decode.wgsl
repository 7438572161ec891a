// Decodes consecutive groups of weights into consecutive elements, of f32, f16 or split f16. A thread decodes a group,
// and the workgroup trades the results through its memory, so that stores coalesce.
{% include "common/real.wgsl" %}
{% include "quant/group.wgsl" %}

@group(0) @binding(0) var<uniform> params: DecodeParams;
@group(0) @binding(1) var<storage, read_write> out: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> b: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> scales: array<u32>;

const THREADS = {{ threads }}u;
// The 16-byte pieces that a group becomes.
{% set pieces = 4 if is_narrow else 8 %}
const PIECES = {{ pieces }}u;

var<workgroup> traded: array<vec4<u32>, THREADS * PIECES>;

// Neighbouring threads then use different banks, both when they store and when they load.
fn shuffled(piece: u32) -> u32 {
    return piece ^ (piece / 8u % PIECES);
}

fn narrowed(weights: Quad) -> vec2<u32> {
    return vec2(pack2x16float(weights.xy), pack2x16float(weights.zw));
}

// The leading part is cut by its bits, since a compiler may take a conversion there and back for nothing.
fn whole_or_split(weights: Quad) -> vec4<u32> {
    if params.split_scale == 0u {
        return bitcast<vec4<u32>>(weights);
    }
    let scaled = weights * f32(params.split_scale);
    let leading = bitcast<Quad>(bitcast<vec4<u32>>(scaled) & vec4(0xffffe000u));
    return vec4({% for lane in "xyzw" %}pack2x16float(vec2(leading.{{ lane }}, scaled.{{ lane }} - leading.{{ lane }})), {% endfor %});
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let first = unfolded(workgroup, grid) * THREADS;
    let group = decoded(fetch_group(params.codes, params.scales, min(first + thread, params.groups - 1u)));
{% for four in range(8) %}
    let weights{{ four }} = weights_of(group.codes[{{ four // 4 }}][{{ four % 4 }}], group.scales.{{ "xz" if four < 4 else "yw" }});
{% endfor %}
{% for i in range(pieces) %}
{% if is_narrow %}
    traded[shuffled(thread * PIECES + {{ i }}u)] = vec4(narrowed(weights{{ 2 * i }}), narrowed(weights{{ 2 * i + 1 }}));
{% else %}
    traded[shuffled(thread * PIECES + {{ i }}u)] = whole_or_split(weights{{ i }});
{% endif %}
{% endfor %}
    workgroupBarrier();
    for (var piece = thread; piece < THREADS * PIECES && first + piece / PIECES < params.groups; piece += THREADS) {
        out[(params.out / 32u + first) * PIECES + piece] = traded[shuffled(piece)];
    }
}
