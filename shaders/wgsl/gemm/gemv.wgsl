// The GEMV: up to 16 rows of A, with B read once and in place.
//
// A team of `members` threads shares four columns of one output, and its members take the 4×4 blocks
// of those columns in turn. Each block feeds every row, and each quad of A feeds four columns. Members
// are neighbours if B runs along k, and teams are neighbours otherwise, so loads coalesce either way.
// Teams add up through workgroup memory, after shuffles if there are subgroups. A has its rows aligned
// to quads, and holds `Real` or, if it is narrow, B's format.
{% from "gemm/blocks.wgsl" import block_types, block_loads %}
{% from "gemm/team.wgsl" import thread_number, team_memory, finish_team %}
{% include "gemm/epilogue.wgsl" %}
{{ block_types(real, format, b_quads) }}
{{ block_loads("b", 3, "params.n", real, format, b_quads, false) }}

@group(0) @binding(2) var<storage, read> a: array<{{ "vec2<u32>" if has_narrow_a else "Quad" }}>;

const THREADS = {{ threads }}u;

{{ team_memory(round) }}

fn add_block(sums: Quad, a_start: u32, row: u32, block: Block, k: u32, end: u32, is_whole: bool) -> Quad {
    let held = a[a_start / 4u + min(row, params.m - 1u) * in_quads(params.a.row_stride) + k / 4u];
    let x = select(Quad(), {{ "widen(held)" if has_narrow_a else "held" }}, vec4(is_whole) | (k + vec4(0u, 1u, 2u, 3u) < vec4(end)));
    return fma(Quad(x.w), block.k3, fma(Quad(x.z), block.k2, fma(Quad(x.y), block.k1, fma(Quad(x.x), block.k0, sums))));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
{{ thread_number(subgroups) }}
    // These are powers of two.
    let member_bits = countTrailingZeros(params.members);
    let teams = THREADS >> member_bits;
    let member = (thread >> countTrailingZeros(params.member_step)) & (params.members - 1u);
    let team = unfolded(workgroup, grid) * teams + select(thread & (teams - 1u), thread >> member_bits, params.member_step == 1u);
    let quads = (params.n + 3u) / 4u;
    let output = quotient(team, quads);
    let col = (team - output * quads) * 4u;
    // Spare teams sum nothing, but stay for the barriers.
    let is_spare = output >= params.batch * params.slices;
    let matrix = quotient(output, params.slices);
    let begin = (output - matrix * params.slices) * params.slice_depth;
    let end = select(min(params.k, begin + params.slice_depth), 0u, is_spare);
    let a_start = matrix_start(params.a, matrix);
    let b_start = matrix_start(params.b, matrix);
    let stride = 4u * params.members;

{% for row in range(rows) %}
    var sums_{{ row }} = Quad();
{% endfor %}
    var k = begin + 4u * member;
{% macro add(i, is_whole) %}
        let block{{ i }} = unpack_b(fetched{{ i }}, k + {{ i }}u * stride, end, {{ is_whole }});
{% for row in range(rows) %}
        sums_{{ row }} = add_block(sums_{{ row }}, a_start, {{ row }}u, block{{ i }}, k + {{ i }}u * stride, end, {{ is_whole }});
{% endfor %}
{% endmacro %}
    if k < end {
{% for i in range(in_flight) %}
        var fetched{{ i }} = fetch_b(b_start, col, k + {{ i }}u * stride, end, false);
{% endfor %}
        // Blocks are fetched a round ahead, or a compiler would save registers by fetching one at a time.
        for (; k + {{ in_flight - 1 }}u * stride + 3u < end; k += {{ in_flight }}u * stride) {
{% for i in range(in_flight) %}
{{ add(i, "true") }}
{% endfor %}
{% for i in range(in_flight) %}
            fetched{{ i }} = fetch_b(b_start, col, k + {{ in_flight + i }}u * stride, end, false);
{% endfor %}
        }
{% for i in range(in_flight) %}
        if k + {{ i }}u * stride < end {
{{ add(i, "false") }}
        }
{% endfor %}
    }

{{ finish_team(rows, round, subgroups, "0u") }}
}
