// The steps of a factorization that only move or test elements, in any strides. A workgroup takes a
// patch as in `copy.wgsl`, and a thread takes four columns that are `lanes` apart.
//
// Rows that move may be in other buffers, and only the device knows which. So the operand whose rows
// are looked up is a *window* of the matrix, and a row outside it is left for another dispatch. LU's
// swaps take two passes: one collects the rows that they touch, and one delivers them.
{% include "factor/numbers.wgsl" %}

const BAND = 0u;
const ROW_NUMBERS = 1u;
const NAN_IF_FAILED = 2u;
const CHECK_FINITE = 3u;
const GATHER = 4u;
const COLLECT = 5u;
const DELIVER = 6u;

@group(0) @binding(0) var<uniform> params: ElementwiseParams;
@group(0) @binding(1) var<storage, read_write> out: array<Real>;
@group(0) @binding(2) var<storage, read_write> records: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read> source: array<Real>;
@group(0) @binding(4) var<storage, read> guide: array<Real>;

const THREADS = {{ threads }}u;

fn pivot(matrix: u32, swap: u32) -> u32 {
    return decode_row(guide[place(params.guide, matrix, 0u, swap)]);
}

// There are two moves for each swap: to the diagonal's row, and to the pivot's.
fn destination(matrix: u32, which: u32) -> u32 {
    return select(pivot(matrix, which / 2u), params.first + which / 2u, which % 2u == 0u);
}

// Whether another move has the same destination, and is the one to write it.
fn is_repeated(matrix: u32, which: u32) -> bool {
    let row = destination(matrix, which);
    var repeats = row < params.first + params.rows / 2u;
    for (var swap = 0u; swap < which / 2u; swap++) {
        repeats = repeats || pivot(matrix, swap) == row;
    }
    return which % 2u == 1u && repeats;
}

// The row whose values the swaps bring to `row`.
fn origin(matrix: u32, row: u32) -> u32 {
    var found = row;
    for (var swap = params.rows / 2u; swap > 0u; swap--) {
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
    let line = index / across * (THREADS / params.lanes) + thread / params.lanes;
    let matrix = line / params.rows;
    let row = line % params.rows;
    if matrix >= params.batch {
        return;
    }
    var source_row = row;
    var out_row = row;
    var otherwise = Real();
    switch params.task {
        case ROW_NUMBERS: {
            otherwise = encode_row(params.first + row);
        }
        case NAN_IF_FAILED: {
            if atomicLoad(&records[matrix_start(params.records, matrix)]) == 0u {
                return;
            }
            otherwise = not_a_number();
        }
        case GATHER: {
            source_row = decode_row(guide[place(params.guide, matrix, row, 0u)]) - params.window_top;
        }
        case COLLECT: {
            source_row = origin(matrix, destination(matrix, row)) - params.window_top;
        }
        case DELIVER: {
            if is_repeated(matrix, row) {
                return;
            }
            out_row = destination(matrix, row) - params.window_top;
        }
        default: {}
    }
    if params.task >= GATHER && select(source_row, out_row, params.task == DELIVER) >= params.window_rows {
        return;
    }
    let cols = index % across * 4u * params.lanes + thread % params.lanes + vec4(0u, 1u, 2u, 3u) * params.lanes;
    let further = select(cols, cols + params.skipped, cols >= vec4(params.skipped_start));
    let source_cols = select(cols, further, params.task == COLLECT);
    let out_cols = select(cols, further, params.task == DELIVER);
    let diagonals = vec4<i32>(cols) - i32(row);
    var values = select(Quad(otherwise), Quad(1.0), diagonals == vec4(params.ones));
{% for i in range(4) %}
    if params.source.format != ABSENT && cols[{{ i }}] < params.cols && diagonals[{{ i }}] >= params.lowest && diagonals[{{ i }}] <= params.highest {
        values[{{ i }}] = source[place(params.source, matrix, source_row, source_cols[{{ i }}])];
    }
{% endfor %}
{% for i in range(4) %}
    if params.task == CHECK_FINITE {
        if !is_finite(values[{{ i }}]) {
            atomicStore(&records[matrix_start(params.records, matrix)], NOT_FINITE);
        }
    } else if cols[{{ i }}] < params.cols {
        out[place(params.out, matrix, out_row, out_cols[{{ i }}])] = values[{{ i }}];
    }
{% endfor %}
}
