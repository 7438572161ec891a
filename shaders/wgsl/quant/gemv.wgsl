// The GEMV on quantised weights, which it reads once and decodes in registers.
//
// A group of `group_threads` neighbouring threads shares four columns of ROWS rows, and they take the quantised groups
// of those columns in turn. A is prepared, as `gpu/quant.rs` in core describes, and B is the codes.
// One row that is to be rounded may instead be as it lies, on 16 bytes, with up to a group for each thread.
{% set may_prepare = is_rounded and rows == 1 %}
{% from "quant/round.wgsl" import rounded_planes %}
{% from "gemm/thread_group.wgsl" import thread_number, thread_group_memory, finish_thread_group %}
{% include "gemm/epilogue.wgsl" %}
{% include "quant/group.wgsl" %}

@group(0) @binding(2) var<storage, read> a: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> b: array<vec4<u32>>;
@group(0) @binding(8) var<storage, read> scales: array<u32>;

const THREADS = {{ threads }}u;
const ROWS = {{ rows }}u;

{{ thread_group_memory(round) }}

{% if may_prepare %}
var<workgroup> prepared: array<vec4<u32>, 3u * THREADS>;

fn prepare(group: u32, count: u32) {
    let format = params.a.format;
{% for four in range(8) %}
    var values{{ four }}: Quad;
{% endfor %}
    if format == FULL {
{% for four in range(8) %}
        values{{ four }} = bitcast<Quad>(a[params.a.offset / 4u + 8u * group + {{ four }}u]);
{% endfor %}
    } else {
{% for i in range(4) %}
        let pairs{{ i }} = a[params.a.offset / 8u + 4u * group + {{ i }}u];
{% for lanes in ["xy", "zw"] %}
        values{{ 2 * i + loop.index0 }} = decode_pairs(pairs{{ i }}.{{ lanes }}, format);
{% endfor %}
{% endfor %}
    }
{{ rounded_planes() }}
{% for plane in range(3) %}
    prepared[{{ plane }}u * count + group] = plane{{ plane }};
{% endfor %}
}

{% endif %}
{% if is_rounded %}
// `start` is where the row is prepared in memory.
fn plane(start: u32, at: u32) -> vec4<u32> {
{% if may_prepare %}
    if params.a.format != U32 {
        return prepared[at];
    }
{% endif %}
    return a[start + at];
}

// `totals` is the inputs' scale, the sum of each half of them, and the sum of all.
fn product(group: Decoded, low: vec4<u32>, high: vec4<u32>, totals: Quad) -> f32 {
    let dots = vec2(
{% for half in ["low", "high"] %}{% set side = loop.index0 %}
        {% for i in range(4) %}{{ " + " if i else "" }}dot4I8Packed(group.codes[{{ side }}][{{ i }}], {{ half }}[{{ i }}]){% endfor %},
{% endfor %}
    );
    let scales = group.scales;
{% if has_halves %}
    return {{ "dot(scales, vec4(totals.x * vec2<f32>(dots), -totals.yz))" if has_min else "dot(scales.xy, fma(totals.xx, vec2<f32>(dots), -OFFSET * totals.yz))" }};
{% else %}
    return scales.x * (totals.x * f32(dots.x + dots.y){{ " - OFFSET * totals.w" if offset else "" }}){{ " - scales.z * totals.w" if has_min else "" }};
{% endif %}
}

{% endif %}
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
{{ thread_number(subgroups) }}
    let passes = (params.m + ROWS - 1u) / ROWS;
    let block = quotient(unfolded(workgroup, grid), passes);
    let top = (unfolded(workgroup, grid) - block * passes) * ROWS;
    // There is a power of two of them.
    let thread_rank = thread & (params.group_threads - 1u);
    let thread_group = block * (THREADS >> countTrailingZeros(params.group_threads)) + (thread >> countTrailingZeros(params.group_threads));
    let quads = (params.n + 3u) / 4u;
    let output = quotient(thread_group, quads);
    let col = (thread_group - output * quads) * 4u;
    // Spare thread groups sum nothing, but stay for the barriers.
    let is_spare = output >= params.batch;
    let count = params.k / 32u;
    let cols = min(col + vec4(0u, 1u, 2u, 3u), vec4(params.n - 1u));
    let matrix = matrix_of_b(output);
    let words = matrix_start(params.b, matrix) + cols * params.b.row_stride;
    let halves = matrix_start(params.scales, matrix) + cols * params.scales.row_stride;

{% for row in range(rows) %}
    let a{{ row }} = (matrix_start(params.a, output) + min(top + {{ row }}u, params.m - 1u) * params.a.row_stride) / 4u;
    var sums_{{ row }} = Quad();
{% endfor %}
{% if may_prepare %}
    if params.a.format != U32 {
        if thread < count {
            prepare(thread, count);
        }
        workgroupBarrier();
    }
{% endif %}
    for (var index = select(thread_rank, count, is_spare); index < count; index += params.group_threads) {
{% for i in range(4) %}
        let fetched{{ i }} = fetch_group(words[{{ i }}], halves[{{ i }}], index);
{% endfor %}
{% for i in range(4) %}
        let group{{ i }} = decoded(fetched{{ i }});
{% endfor %}
{% if is_rounded %}
{% for row in range(rows) %}
        {
            let low = plane(a{{ row }}, index);
            let high = plane(a{{ row }}, count + index);
            let totals = bitcast<Quad>(plane(a{{ row }}, 2u * count + index));
            sums_{{ row }} += Quad({% for i in range(4) %}product(group{{ i }}, low, high, totals), {% endfor %});
        }
{% endfor %}
{% else %}
{% for four in range(8) %}
        {
            let weights = transpose(mat4x4({% for i in range(4) %}weights_of(group{{ i }}.codes[{{ four // 4 }}][{{ four % 4 }}], group{{ i }}.scales.{{ "xz" if four < 4 else "yw" }}), {% endfor %}));
{% for row in range(rows) %}
            let inputs{{ row }} = bitcast<Quad>(a[a{{ row }} + {{ four }}u * count + index]);
{% for i in range(4) %}
            sums_{{ row }} = fma(Quad(inputs{{ row }}[{{ i }}]), weights[{{ i }}], sums_{{ row }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
{% endif %}
    }

{{ finish_thread_group(rows, round, subgroups, "top") }}
}
