// Softmax and norms, in one pass over memory. `group_threads` neighbouring threads share a row, and each keeps a few quads
// of it in registers. The rows of the input and of the output are whole, aligned quads.
{% from "common/access.wgsl" import gather %}
{% from "layers/quads.wgsl" import quads %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: NormaliseParams;
@group(0) @binding(1) var<storage, read_write> out: array<vec2<u32>>;
{{ quads("x", 2, format) }}
{% for term in ["weight", "bias"] %}
@group(0) @binding({{ 2 + loop.index }}) var<storage, read> {{ term }}: array<u32>;
{{ gather(term, real) }}
{% endfor %}

const THREADS = {{ threads }}u;
const FLOOR = -0x1.fffffep127f;
{% for kind in kinds %}
const {{ kind | upper }} = {{ loop.index0 }}u;
{% endfor %}

var<workgroup> of_threads: array<f32, THREADS>;
var<workgroup> of_sixteenths: array<f32, THREADS>;

fn joined(a: f32, b: f32, is_sum: bool) -> f32 {
    return select(max(a, b), a + b, is_sum);
}

// SwiftShader's `exp` of a NaN is infinite.
fn exp_or_nan(x: Quad) -> Quad {
    return select(exp(x), x, is_nan(x));
}

// Gives each thread the sum or the largest of its row's values. The whole workgroup calls it.
fn across_row(values: Quad, thread: u32, is_sum: bool) -> f32 {
    let first = thread & ~(params.group_threads - 1u);
    var value = joined(joined(values.x, values.y, is_sum), joined(values.z, values.w, is_sum), is_sum);
    of_threads[thread] = value;
    workgroupBarrier();
    if thread - first < 16u {
        for (var other = thread + 16u; other < first + params.group_threads; other += 16u) {
            value = joined(value, of_threads[other], is_sum);
        }
        of_sixteenths[thread] = value;
    }
    workgroupBarrier();
    value = of_sixteenths[first];
    for (var other = 1u; other < min(16u, params.group_threads); other++) {
        value = joined(value, of_sixteenths[first + other], is_sum);
    }
    return value;
}

fn finish(matrix: u32, row: u32, quad: u32, normalised: Quad) {
    var values = normalised;
    if params.weight.format != ABSENT {
        values *= gather_weight(quad_places(params.weight, matrix, row, 4u * quad, 4u), params.weight.format);
    }
    if params.bias.format != ABSENT {
        values += gather_bias(quad_places(params.bias, matrix, row, 4u * quad, 4u), params.bias.format);
    }
    let bits = encode(values, params.out.format);
    let at = (matrix_start(params.out, matrix) + row * params.out.row_stride) / 4u + quad;
    if params.out.format == FULL {
        out[2u * at] = bits.xy;
        out[2u * at + 1u] = bits.zw;
    } else {
        out[at] = bits.xz | (bits.yw << vec2(16u));
    }
}

{# Runs a statement on each quad that exists. In it, `@` stands for the quad's values and `#` for its number in the row. #}
{% macro each(statement) %}
{% for i in range(held) %}
    if quad{{ i }} < params.quads {
        {{ statement | replace("@", "values" ~ i) | replace("#", "quad" ~ i) }}
    }
{% endfor %}
{% endmacro %}
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    // A spare thread group repeats the last row, for the barriers' sake.
    let number = unfolded(workgroup, grid) * (THREADS / params.group_threads) + thread / params.group_threads;
    let matrix = min(number, params.all_rows - 1u) / params.rows;
    let row = min(number, params.all_rows - 1u) % params.rows;
    let start = (matrix_start(params.x, matrix) + row * params.x.row_stride) / 4u;
{% for i in range(held) %}
    let quad{{ i }} = (thread & (params.group_threads - 1u)) + {{ i }}u * params.group_threads;
    var values{{ i }} = x_quad(start + min(quad{{ i }}, params.quads - 1u));
{% endfor %}
    let share = 0.25 / f32(params.quads);
    let root_eps = bitcast<f32>(params.root_eps);
    let is_softmax = params.kind == SOFTMAX;
    if params.kind == LAYER {
        var sums = Quad();
{{ each("sums += @ * share;") }}
        let mean = across_row(sums, thread, true);
{{ each("@ -= mean;") }}
    }
    var most = Quad(FLOOR);
{{ each("most = max(most, select(abs(@), @, is_softmax));") }}
    let largest = across_row(most, thread, false);
    // On this scale no square overflows.
    let inverse = 1.0 / clamp(max(largest, root_eps), 0x1p-120f, 0x1p120f);
    var totals = Quad();
    if is_softmax {
{{ each("@ = exp_or_nan(@ - largest); totals += @;") }}
    } else {
{{ each("@ *= inverse; totals += @ * @;") }}
    }
    let total = across_row(totals, thread, true);
    // The largest weight is 1, unless all are 0.
    let softmax_factor = select(1.0 / max(total, 1.0), total, is_nan(Quad(total)).x);
    let factor = select(inverseSqrt(total * share + (root_eps * inverse) * (root_eps * inverse)), softmax_factor, is_softmax);
    if number < params.all_rows {
{{ each("finish(matrix, row, #, @ * factor);") }}
    }
}
