// The GEMV: up to 16 rows of A, with B read once and in place.
//
// A group of `group_threads` threads shares four columns of one output, and its threads take the 4×4 blocks
// of those columns in turn. Each block feeds every row, and each quad of A feeds four columns. Threads
// of a group are neighbours if B is K-major, and groups are neighbours otherwise, so loads coalesce either way.
// Thread groups add up through workgroup memory, after shuffles if there are subgroups. A has its rows aligned
// to quads, and holds `Real` or, if it is narrow, B's format.
{% from "gemm/blocks.wgsl" import block_types, block_loads %}
{% from "gemm/thread_group.wgsl" import thread_number, thread_group_memory, finish_thread_group %}
{% include "gemm/epilogue.wgsl" %}
{{ block_types(real, format, b_major) }}
{{ block_loads("b", 3, "params.n", real, format, b_major, false) }}

@group(0) @binding(2) var<storage, read> a: array<{{ "vec2<u32>" if has_narrow_a else "Quad" }}>;

const THREADS = {{ threads }}u;

{{ thread_group_memory(round) }}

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
    let group_bits = countTrailingZeros(params.group_threads);
    let thread_groups = THREADS >> group_bits;
    let thread_rank = (thread >> countTrailingZeros(params.thread_stride)) & (params.group_threads - 1u);
    let thread_group = unfolded(workgroup, grid) * thread_groups + select(thread & (thread_groups - 1u), thread >> group_bits, params.thread_stride == 1u);
    let quads = (params.n + 3u) / 4u;
    let output = quotient(thread_group, quads);
    let col = (thread_group - output * quads) * 4u;
    // Spare thread groups sum nothing, but stay for the barriers.
    let is_spare = output >= params.batch * params.split_k;
    let matrix = quotient(output, params.split_k);
    let begin = (output - matrix * params.split_k) * params.k_per_slice;
    let end = select(min(params.k, begin + params.k_per_slice), 0u, is_spare);
    let a_start = matrix_start(params.a, matrix);
    let b_start = matrix_start(params.b, matrix_of_b(matrix));
    let stride = 4u * params.group_threads;

{% for row in range(rows) %}
    var sums_{{ row }} = Quad();
{% endfor %}
    var k = begin + 4u * thread_rank;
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

{{ finish_thread_group(rows, round, subgroups, "0u") }}
}
