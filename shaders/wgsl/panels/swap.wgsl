// LU's row swaps, in two passes: one collects the rows that they touch into workspace, and one delivers them. A
// workgroup takes a patch as in `copy.wgsl`, and a thread takes four columns that are `lanes` apart. The matrix is a
// window, as a table is in `elementwise/gather.wgsl`.
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}

@group(0) @binding(0) var<uniform> params: SwapParams;
@group(0) @binding(1) var<storage, read_write> out: array<Real>;
@group(0) @binding(2) var<storage, read> source: array<Real>;
@group(0) @binding(3) var<storage, read> pivots: array<u32>;

const THREADS = {{ threads }}u;

fn pivot(matrix: u32, swap: u32) -> u32 {
    return pivots[matrix_start(params.pivots, matrix) + swap];
}

// There are two moves for each swap: to the diagonal's row, and to the pivot's.
fn destination(matrix: u32, which: u32) -> u32 {
    return select(pivot(matrix, which / 2u), params.first + which / 2u, which % 2u == 0u);
}

// Whether another move has the same destination, and is the one to write it.
fn is_repeated(matrix: u32, which: u32) -> bool {
    let row = destination(matrix, which);
    var repeats = row < params.first + params.moves / 2u;
    for (var swap = 0u; swap < which / 2u; swap++) {
        repeats = repeats || pivot(matrix, swap) == row;
    }
    return which % 2u == 1u && repeats;
}

// The row whose values the swaps bring to `row`.
fn origin(matrix: u32, row: u32) -> u32 {
    var found = row;
    for (var swap = params.moves / 2u; swap > 0u; swap--) {
        let pair = vec2(params.first + swap - 1u, pivot(matrix, swap - 1u));
        found = select(select(found, pair.x, found == pair.y), pair.y, found == pair.x);
    }
    return found;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = unfolded(workgroup, grid);
    let across = (params.cols + 4u * params.lanes - 1u) / (4u * params.lanes);
    let batch_row = index / across * (THREADS / params.lanes) + thread / params.lanes;
    let matrix = batch_row / params.moves;
    let which = batch_row % params.moves;
    let delivers = params.delivers != 0u;
    if matrix >= params.batch {
        return;
    }
    var row = destination(matrix, which);
    if !delivers {
        row = origin(matrix, row);
    } else if is_repeated(matrix, which) {
        return;
    }
    row -= params.window_top;
    if row >= params.window_rows {
        return;
    }
    let cols = index % across * 4u * params.lanes + thread % params.lanes + vec4(0u, 1u, 2u, 3u) * params.lanes;
    let existing = min(cols, vec4(params.cols - 1u));
    let further = select(existing, existing + params.skipped, existing >= vec4(params.skipped_start));
    let at = matrix_start(params.source, matrix) + select(row, which, delivers) * params.source.row_stride + select(further, existing, delivers);
    let to = matrix_start(params.out, matrix) + select(which, row, delivers) * params.out.row_stride + select(existing, further, delivers);
    let values = Quad(source[at.x], source[at.y], source[at.z], source[at.w]);
{% for i in range(4) %}
    if cols[{{ i }}] < params.cols {
        out[to[{{ i }}]] = values[{{ i }}];
    }
{% endfor %}
}
