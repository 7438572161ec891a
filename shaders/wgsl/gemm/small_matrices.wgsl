// The GEMM on cooperative matrices of 8×8×8 in f32, which Apple's GPUs have. 16-bit operands are widened as they are staged.
//
// A workgroup computes 64×64 outputs, and each of its four subgroups 4×4 fragments. It stages 16 steps of k of both
// operands, k outermost; each thread brings one 4×4 block, fetched a stage ahead. Fragments leave through workgroup
// memory, a row of them at a time. Metal loads them only from arrays of scalars. Both operands have rows aligned to
// quads, k is not 0, and no subgroup is wider than 32; where they are narrower, the extra ones repeat the others' work.
enable wgpu_cooperative_matrix;
{% from "gemm/blocks.wgsl" import block_types, block_loads %}
{% include "gemm/epilogue.wgsl" %}
{% include "gemm/place.wgsl" %}
{{ block_types(real, format, a_major) }}
{{ block_loads("a", 2, "params.m", real, format, a_major, false) }}
{{ block_loads("b", 3, "params.n", real, format, b_major, false) }}

const HEIGHT = 64u;
const WIDTH = HEIGHT;
const DEPTH = 16u;
const PITCH = WIDTH + 4u;
const THREADS = 128u;

// A's steps, and then B's.
var<workgroup> staged: array<f32, 2u * DEPTH * PITCH>;
// 8 rows of 32 for each subgroup.
var<workgroup> leaving: array<f32, 4u * 256u>;

fn stage(at: u32, block: Block) {
{% for step in range(4) %}{% for i in range(4) %}
    staged[at + ({{ step }}u * PITCH + {{ i }}u)] = block.k{{ step }}[{{ i }}];
{% endfor %}{% endfor %}
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    // A spare workgroup skips the loops. After a return, naga would not believe that control flow is uniform.
    let tile = tile_place(min(unfolded(workgroup, grid), params.workgroups - 1u));
    let is_needed = tile.is_needed && unfolded(workgroup, grid) < params.workgroups;
    let own = subgroup % 4u;
    let loads_a = thread < 64u;
    // A block's first row and its first step. Neighbours follow each other along memory.
    let along_k = select({{ (b_major == "k") | lower }}, {{ (a_major == "k") | lower }}, loads_a);
    let block = 4u * select(vec2(thread % 16u, thread / 16u % 4u), vec2(thread / 4u % 16u, thread % 4u), along_k);
    let start = select(matrix_start(params.b, matrix_of_b(tile.matrix)), matrix_start(params.a, tile.matrix), loads_a);
    let outer = select(tile.left, tile.top, loads_a) + block.x;
    let staged_at = (select(DEPTH, 0u, loads_a) + block.y) * PITCH + block.x;

{% for i in range(16) %}
    var sums{{ i }} = coop_mat8x8<f32, C>();
{% endfor %}
    var fetched: Fetched;
{% for name in ["a", "b"] %}
    {{ "if loads_a" if loop.first else "else" }} {
        fetched = fetch_{{ name }}(start, outer, tile.begin + block.y, tile.end, false);
    }
{% endfor %}
    for (var first = tile.begin; first < tile.end && is_needed; first += DEPTH) {
        workgroupBarrier();
{% for name in ["a", "b"] %}
        {{ "if loads_a" if loop.first else "else" }} {
            stage(staged_at, unpack_{{ name }}(fetched, first + block.y, tile.end, false));
            fetched = fetch_{{ name }}(start, outer, first + block.y + DEPTH, tile.end, false);
        }
{% endfor %}
        workgroupBarrier();
        for (var k = 0u; k < DEPTH; k += 8u) {
{% for i in range(4) %}
            let a_at{{ i }} = k * PITCH + own / 2u * 32u + {{ 8 * i }}u;
            let a{{ i }} = coopLoad<coop_mat8x8<f32, A>>(&staged[a_at{{ i }}], PITCH);
            let b_at{{ i }} = (DEPTH + k) * PITCH + own % 2u * 32u + {{ 8 * i }}u;
            let b{{ i }} = coopLoadT<coop_mat8x8<f32, B>>(&staged[b_at{{ i }}], PITCH);
{% endfor %}
{% for i in range(16) %}
            sums{{ i }} = coopMultiplyAdd(a{{ i // 4 }}, b{{ i % 4 }}, sums{{ i }});
{% endfor %}
        }
    }

    // A loop, so that the epilogue is compiled once.
{% for col in range(4) %}
    let leaves_at{{ col }} = 256u * own + {{ 8 * col }}u;
{% endfor %}
    for (var row = 0u; row < 4u && is_needed; row++) {
        switch row {
{% for row in range(4) %}
            case {{ row }}u: {
{% for col in range(4) %}
                let fragment{{ col }} = sums{{ 4 * row + col }};
                coopStoreT(fragment{{ col }}, &leaving[leaves_at{{ col }}], 32u);
{% endfor %}
            }
{% endfor %}
            default: {}
        }
        workgroupBarrier();
        for (var at = 4u * thread; at < 4u * 256u; at += 4u * THREADS) {
            let sums = Quad(leaving[at], leaving[at + 1u], leaving[at + 2u], leaving[at + 3u]);
            finish(tile.output, tile.top + at / 512u * 32u + 8u * row + at / 32u % 8u, tile.left + at / 256u % 2u * 32u + at % 32u, sums);
        }
        workgroupBarrier();
    }
}
