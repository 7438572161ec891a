// The tiled GEMM.
//
// A workgroup computes a square of outputs. Each thread holds 4×4 or 8×8 of them in named quads, which
// stay in registers where an indexed array would not. The workgroup stages DEPTH steps of k of both
// operands in at most 16 KiB, k outermost; each loading thread brings one 4×4 block, fetched a stage ahead
// and transposed in registers if need be. It assumes nothing about sizes or subgroups.
{% from "gemm/blocks.wgsl" import block_types, block_loads %}
{% include "gemm/epilogue.wgsl" %}
{% include "gemm/place.wgsl" %}
{{ block_types(real, format, a_major) }}
{{ block_loads("a", 2, "params.m", real, format, a_major, shares_buffer) }}
{{ block_loads("b", 3, "params.n", real, format, b_major, shares_buffer) }}

const HEIGHT = {{ edge }}u;
const WIDTH = HEIGHT;
const DEPTH = {{ depth }}u;
// Quads along an edge, threads along an edge, and the blocks of one operand in a stage.
const QUADS = WIDTH / 4u;
const SIDE = QUADS / {{ reach }}u;
const BLOCKS = QUADS * DEPTH / 4u;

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
    return quad{{ "" if a_major == "mn" and b_major == "mn" else " ^ (quad_of_k % 4u * 2u)" }};
}

fn stage(at: u32, block: Block) {
{% for i in range(4) %}
    staged[at + {{ i }}u * QUADS] = block.k{{ i }};
{% endfor %}
}

{% if real == "f32" and not quad_output %}
// Stores a block of 4×4 from each thread. Elements go singly, so neighbouring threads take neighbouring ones.
fn store_staged(start: u32, top: u32, left: u32, thread: u32) {
    let row = thread / SIDE;
    let col = thread % SIDE;
{% for down in range(4) %}
    if top + 4u * row + {{ down }}u < params.m {
        let at = start + (top + 4u * row + {{ down }}u) * params.out.row_stride + left + col;
{% for across in range(4) %}
        if left + col + {{ across }}u * SIDE < params.n {
            atomicStore(&out[at + {{ across }}u * SIDE], bitcast<u32>(staged[({{ down }}u * SIDE + row) * SIDE + col / 4u + {{ across }}u * SIDE / 4u][col % 4u]));
        }
{% endfor %}
    }
{% endfor %}
}

{% endif %}
@compute @workgroup_size(SIDE * SIDE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let tile = tile_place(unfolded(workgroup, grid));
    if !tile.is_needed {
        return;
    }
    let end = tile.end;
    let loads_a = thread < BLOCKS;
    let loads_b = !loads_a && thread < 2u * BLOCKS;
    let block = block_of(thread % BLOCKS, select(params.b.col_stride, params.a.col_stride, loads_a) == 1u);
    let start = select(matrix_start(params.b, matrix_of_b(tile.matrix)), matrix_start(params.a, tile.matrix), loads_a);
    let outer = select(tile.left, tile.top, loads_a) + block.x * 4u;
    let staged_at = (select(DEPTH, 0u, loads_a) + block.y * 4u) * QUADS + shuffled(block.x, block.y);
    // 32 neighbours cover 4×8 threads' outputs, which needs the fewest reads of workgroup memory.
    let thread_row = thread / (4u * SIDE) * 4u + thread / 8u % 4u;
    let thread_col = thread / 32u % (SIDE / 8u) * 8u + thread % 8u;

{% for row in range(4 * reach) %}{% for col in range(reach) %}
    var sums_{{ row }}_{{ col }} = Quad();
{% endfor %}{% endfor %}
    var fetched: Fetched;
    if tile.begin < end {
        if loads_a {
            fetched = fetch_a(start, outer, tile.begin + block.y * 4u, end, false);
        } else if loads_b {
            fetched = fetch_b(start, outer, tile.begin + block.y * 4u, end, false);
        }
    }
    for (var first = tile.begin; first < end; first += DEPTH) {
        let k = first + block.y * 4u;
        workgroupBarrier();
{% for name in ["a", "b"] %}
        {{ "" if loop.first else "else " }}if loads_{{ name }} {
            if first + 2u * DEPTH <= end {
                stage(staged_at, unpack_{{ name }}(fetched, k, end, true));
            } else {
                stage(staged_at, unpack_{{ name }}(fetched, k, end, false));
            }
            fetched = fetch_{{ name }}(start, outer, k + DEPTH, end, false);
        }
{% endfor %}
        workgroupBarrier();
{% for step in range(depth) %}
        {
{% for i in range(reach) %}
            let a{{ i }} = staged[shuffled(thread_row, {{ step // 4 }}u) + ({{ step }}u * QUADS + {{ i }}u * SIDE)];
{% endfor %}
{% for i in range(reach) %}
            let b{{ i }} = staged[shuffled(thread_col, {{ step // 4 }}u) + ((DEPTH + {{ step }}u) * QUADS + {{ i }}u * SIDE)];
{% endfor %}
{# Down one column and up the next, so that each multiply-add shares a register with the last. #}
{% for col in range(4 * reach) %}{% for row in (range(4 * reach) | reverse if col % 2 else range(4 * reach)) %}
            sums_{{ row }}_{{ col // 4 }}[{{ col % 4 }}] = fma(a{{ row // 4 }}[{{ row % 4 }}], b{{ col // 4 }}[{{ col % 4 }}], sums_{{ row }}_{{ col // 4 }}[{{ col % 4 }}]);
{% endfor %}{% endfor %}
        }
{% endfor %}
    }

{% if real == "f32" and not quad_output %}
    // With a short k, the general epilogue would take most of the time. This one is unrolled, so that it
    // holds no second copy of any sums in registers.
    let has_terms = (params.bias.format | params.activation | params.gate.format | params.residual.format | params.adds_old) != 0u;
    if !has_terms && params.out.format == FULL && params.out.col_stride == 1u {
        let start = matrix_start(params.out, tile.output);
{% for down in range(reach) %}{% for col in range(reach) %}
        workgroupBarrier();
{% for row in range(4) %}
        staged[({{ row }}u * SIDE + thread_row) * SIDE + thread_col] = params.alpha * sums_{{ 4 * down + row }}_{{ col }};
{% endfor %}
        workgroupBarrier();
        store_staged(start, tile.top + {{ 4 * down }}u * SIDE, tile.left + {{ 4 * col }}u * SIDE, thread);
{% endfor %}{% endfor %}
        return;
    }
{% endif %}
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
        finish(tile.output, tile.top + (row / 4u * SIDE + thread_row) * 4u + row % 4u, tile.left + (i % {{ reach }}u * SIDE + thread_col) * 4u, sums);
    }
}
