// Softmax and norms, in one pass over memory. `group_threads` neighbouring threads share a row, and each keeps a few quads
// of it in registers. The rows of every operand are whole, aligned quads.
{% from "layers/quads.wgsl" import quads %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: NormaliseParams;
@group(0) @binding(1) var<storage, read_write> out: array<vec2<u32>>;
{{ quads("x", 2, format) }}
{% for term in ["weight", "bias"] %}
@group(0) @binding({{ 2 + loop.index }}) var<storage, read> {{ term }}: array<vec2<u32>>;

fn {{ term }}_quad(number: u32) -> Quad {
    if params.{{ term }}.format == FULL {
        return bitcast<Quad>(vec4({{ term }}[2u * number], {{ term }}[2u * number + 1u]));
    }
    return decode_pairs({{ term }}[number], params.{{ term }}.format);
}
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

fn first_quad(operand: Operand, matrix: u32, row: u32) -> u32 {
    return (matrix_start(operand, matrix) + row * operand.row_stride) / 4u;
}

{# Runs a statement on each quad. In it, `@` stands for the quad's values and `#` for its number in the row. #}
{% macro each(statement) %}
{% for i in range(held) %}
    {{ statement | replace("@", "values" ~ i) | replace("#", "quad" ~ i) }}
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
    let start = first_quad(params.x, matrix, row);
    let last = params.quads - 1u;
    // A quad past the end repeats the last, and is left out of the sums.
{% for i in range(held) %}
    let quad{{ i }} = (thread & (params.group_threads - 1u)) + {{ i }}u * params.group_threads;
    var values{{ i }} = x_quad(start + min(quad{{ i }}, last));
{% endfor %}
    var totals = Quad();
    var factor: f32;
    if params.kind == SOFTMAX {
        var most = Quad(FLOOR);
{{ each("most = max(most, @);") }}
        let largest = across_row(most, thread, false);
{{ each("@ = exp_or_nan(@ - largest); if # <= last { totals += @; }") }}
        let total = across_row(totals, thread, true);
        // The largest weight is 1, unless all are 0.
        factor = select(1.0 / max(total, 1.0), total, is_nan(Quad(total)).x);
    } else {
        let share = 0.25 / f32(params.quads);
        var root_eps = bitcast<f32>(params.root_eps);
        if params.kind == LAYER {
            var sums = Quad();
{{ each("if # <= last { sums = fma(@, Quad(share), sums); }") }}
            let mean = across_row(sums, thread, true);
{{ each("@ -= mean;") }}
        }
        // On this scale no square overflows. Those of f16 don't anyway.
        if {{ "root_eps > 1.0 || root_eps < 1e-15" if format == "f16" else "true" }} {
            var most = Quad();
{{ each("most = max(most, abs(@));") }}
            let inverse = 1.0 / clamp(max(across_row(most, thread, false), root_eps), 0x1p-120f, 0x1p120f);
{{ each("@ = first_product(@, Quad(inverse));") }}
            root_eps = fma(root_eps, inverse, minus_zero());
        }
{{ each("if # <= last { totals += @ * @; }") }}
        factor = inverseSqrt(across_row(totals, thread, true) * share + root_eps * root_eps);
    }
    if number >= params.all_rows {
        return;
    }
{{ each("@ *= factor;") }}
{% for term in ["weight", "bias"] %}
    if params.{{ term }}.format != ABSENT {
        let first = first_quad(params.{{ term }}, matrix, row);
{{ each("@ " ~ ("*" if term == "weight" else "+") ~ "= " ~ term ~ "_quad(first + min(#, last));") }}
    }
{% endfor %}
    let first = first_quad(params.out, matrix, row);
    if params.out.format == FULL {
{{ each("if # <= last { out[2u * (first + #)] = bitcast<vec2<u32>>(@.xy); out[2u * (first + #) + 1u] = bitcast<vec2<u32>>(@.zw); }") }}
    } else {
{{ each("if # <= last { out[first + #] = encode_pairs(@, params.out.format); }") }}
    }
}
