// Sorts rows into tiles by their indices, as `SortOp` in core describes. A workgroup takes one index, and reads all of
// them twice. Each output starts its buffer.
{% include "common/real.wgsl" %}

@group(0) @binding(0) var<uniform> params: SortParams;
@group(0) @binding(1) var<storage, read_write> selection: array<u32>;
@group(0) @binding(2) var<storage, read_write> sources: array<u32>;
@group(0) @binding(3) var<storage, read_write> slots: array<u32>;
@group(0) @binding(4) var<storage, read> indices: array<u32>;

const THREADS = {{ threads }}u;
const NONE = 0xffffffffu;

// Each thread's rows with a lower index, and with this one.
var<workgroup> counts: array<vec2<u32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let choice = unfolded(workgroup, grid);
    if choice >= params.choices {
        return;
    }
    var own = vec2(0u);
    for (var row = thread; row < params.rows; row += THREADS) {
        let index = indices[params.indices.offset + row * params.indices.row_stride];
        own += vec2(u32(index < choice), u32(index == choice));
    }
    counts[thread] = own;
    workgroupBarrier();
    var total = vec2(0u);
    var before = 0u;
    for (var other = 0u; other < THREADS; other++) {
        total += counts[other];
        before += select(0u, counts[other].y, other < thread);
    }
    let first = (total.x / params.tile + choice) * params.tile;
    let end = (select(total.x + total.y, params.rows, choice + 1u == params.choices) / params.tile + choice + 1u) * params.tile;
    for (var slot = first + thread; slot < end; slot += THREADS) {
        if slot >= first + total.y {
            sources[slot] = 0u;
        }
        if slot % params.tile == 0u {
            selection[slot / params.tile] = select(NONE, choice, slot < first + total.y);
        }
    }
    var slot = first + before;
    for (var row = thread; row < params.rows; row += THREADS) {
        let index = indices[params.indices.offset + row * params.indices.row_stride];
        if index == choice {
            sources[slot] = row;
            slots[row] = slot;
            slot++;
        } else if index >= params.choices && choice == 0u {
            slots[row] = NONE;
        }
    }
}
