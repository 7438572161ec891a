// The tiled GEMM.
//
// A workgroup computes EDGE×EDGE outputs. Each thread holds 4×4 or 8×8 of them in named quads, which
// stay in registers where an indexed array would not. The workgroup stages DEPTH steps of k of both
// factors in at most 16 KiB, k-major; each loading thread brings one 4×4 block, fetched a stage ahead
// and transposed in registers if need be. It assumes nothing about sizes or subgroups.
{% from "gemm/blocks.wgsl" import block_types, block_loads %}
{% include "gemm/epilogue.wgsl" %}
{{ block_types(real, format, a_quads) }}
{{ block_loads("a", 2, "params.m", real, format, a_quads) }}
{{ block_loads("b", 3, "params.n", real, format, b_quads) }}

const EDGE = {{ edge }}u;
const DEPTH = {{ depth }}u;
// Quads along an edge, threads along an edge, and the blocks of one factor in a stage.
const QUADS = EDGE / 4u;
const SIDE = QUADS / {{ reach }}u;
const BLOCKS = QUADS * DEPTH / 4u;
// Tiles run down bands this tall, so that workgroups that run together share both factors in cache.
const BAND = 8u;

var<workgroup> staged: array<Quad, 2u * DEPTH * QUADS>;

// A loading thread's block, as its quad along the edge and its quad of k. Where memory runs along
// k, four neighbours share 64 bytes of it.
fn block_of(loader: u32, along_k: bool) -> vec2<u32> {
    if along_k {
        return vec2(loader / 4u % QUADS, loader % 4u + loader / (4u * QUADS) * 4u);
    }
    return vec2(loader % QUADS, loader / QUADS);
}

// Each quad of k orders the quads along the edge differently, so that those neighbours store to different banks.
fn shuffled(quad: u32, quad_of_k: u32) -> u32 {
    return quad ^ (quad_of_k % 4u * 2u);
}

fn stage(at: u32, block: Block) {
{% for i in range(4) %}
    staged[at + {{ i }}u * QUADS] = block.k{{ i }};
{% endfor %}
}

@compute @workgroup_size(SIDE * SIDE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid);
    let down = (params.m + EDGE - 1u) / EDGE;
    let across = (params.n + EDGE - 1u) / EDGE;
    let output = index / (down * across);
    let tile = index % (down * across);
    let band_top = tile / (BAND * across) * BAND;
    let band_height = min(BAND, down - band_top);
    let in_band = tile - band_top * across;
    let top = (band_top + in_band % band_height) * EDGE;
    let left = in_band / band_height * EDGE;
    let diagonal = i32(left) - i32(top);
    if index >= params.workgroups || diagonal + i32(EDGE) <= params.lowest || diagonal - i32(EDGE) >= params.highest {
        return;
    }
    let begin = output % params.slices * params.slice_depth;
    let end = min(params.k, begin + params.slice_depth);

    let loads_a = thread < BLOCKS;
    let loads_b = !loads_a && thread < 2u * BLOCKS;
    let block = block_of(thread % BLOCKS, select(params.b.col_stride, params.a.col_stride, loads_a) == 1u);
    let matrix = output / params.slices;
    let start = select(matrix_start(params.b, matrix), matrix_start(params.a, matrix), loads_a);
    let outer = select(left, top, loads_a) + block.x * 4u;
    let staged_at = (select(DEPTH, 0u, loads_a) + block.y * 4u) * QUADS + shuffled(block.x, block.y);
    // 32 neighbours cover 4×8 threads' outputs, which needs the fewest reads of workgroup memory.
    let thread_row = thread / (4u * SIDE) * 4u + thread / 8u % 4u;
    let thread_col = thread / 32u % (SIDE / 8u) * 8u + thread % 8u;

{% for row in range(4 * reach) %}{% for col in range(reach) %}
    var sums_{{ row }}_{{ col }} = Quad();
{% endfor %}{% endfor %}
    var fetched: Fetched;
    if begin < end {
        if loads_a {
            fetched = fetch_a(start, outer, begin + block.y * 4u, end);
        } else if loads_b {
            fetched = fetch_b(start, outer, begin + block.y * 4u, end);
        }
    }
    for (var first = begin; first < end; first += DEPTH) {
        let k = first + block.y * 4u;
        workgroupBarrier();
        if loads_a {
            stage(staged_at, unpack_a(fetched, k, end));
            fetched = fetch_a(start, outer, k + DEPTH, end);
        } else if loads_b {
            stage(staged_at, unpack_b(fetched, k, end));
            fetched = fetch_b(start, outer, k + DEPTH, end);
        }
        workgroupBarrier();
{% for step in range(depth) %}
        {
{% for i in range(reach) %}
            let a{{ i }} = staged[{{ step }}u * QUADS + {{ i }}u * SIDE + shuffled(thread_row, {{ step // 4 }}u)];
            let b{{ i }} = staged[(DEPTH + {{ step }}u) * QUADS + {{ i }}u * SIDE + shuffled(thread_col, {{ step // 4 }}u)];
{% endfor %}
{% for row in range(4 * reach) %}{% for col in range(reach) %}
            sums_{{ row }}_{{ col }} = fma(Quad(a{{ row // 4 }}[{{ row % 4 }}]), b{{ col }}, sums_{{ row }}_{{ col }});
{% endfor %}{% endfor %}
        }
{% endfor %}
    }

    // A loop, so that the epilogue is compiled once.
    for (var i = 0u; i < {{ 4 * reach * reach }}u; i++) {
        var sums: Quad;
        switch i {
{% for row in range(4 * reach) %}{% for col in range(reach) %}
            case {{ row * reach + col }}u: { sums = sums_{{ row }}_{{ col }}; }
{% endfor %}{% endfor %}
            default: {}
        }
        let row = i / {{ reach }}u;
        finish(output, top + (row / 4u * SIDE + thread_row) * 4u + row % 4u, left + (i % {{ reach }}u * SIDE + thread_col) * 4u, sums);
    }
}
