// A workgroup with a matrix in its registers: what the three `*_cyclic.wgsl` share.
//
// The matrix is cut into squares of 32×32, and a thread holds the same quad of a row in each, so all have work until the end.
// Eight neighbouring threads, its `lanes`, share a row.
{% include "panels/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: CyclicParams;
@group(0) @binding(1) var<storage, read_write> factors: array<Real>;
@group(0) @binding(2) var<storage, read_write> info: array<u32>;
@group(0) @binding(3) var<storage, read_write> extra: array<{{ extra }}>;
@group(0) @binding(4) var<storage, read> source: array<Real>;

const THREADS = 256u;
const EDGE = 32u;
const LANES = 8u;

var<workgroup> worst: atomic<u32>;

var<private> matrix: u32;
var<private> source_start: u32;
var<private> factors_start: u32;
var<private> row: u32;
var<private> lane: u32;

fn join(own_matrix: u32, thread: u32) {
    matrix = own_matrix;
    source_start = matrix_start(params.source, matrix);
    factors_start = matrix_start(params.factors, matrix);
    row = thread / LANES;
    lane = thread % LANES;
    if thread == 0u {
        atomicStore(&worst, 0u);
    }
}

fn factor_at(own_row: u32, col: u32) -> u32 {
    return factors_start + own_row * params.factors.row_stride + col;
}

fn columns_of(across: u32) -> vec4<u32> {
    return across * EDGE + 4u * lane + vec4(0u, 1u, 2u, 3u);
}

// This thread's quad of a square. It repeats the last row and the last column past them.
fn loaded(down: u32, across: u32, last_row: u32, last_col: u32) -> Quad {
    let at = source_start + min(down * EDGE + row, last_row) * params.source.row_stride + min(columns_of(across), vec4(last_col)) * params.source.col_stride;
    return Quad(source[at.x], source[at.y], source[at.z], source[at.w]);
}

fn finiteness(values: Quad) -> u32 {
    return select(NOT_FINITE, 0u, is_finite(values.x) && is_finite(values.y) && is_finite(values.z) && is_finite(values.w));
}

// The largest of every thread's.
fn worst_status(status: u32) -> u32 {
    if status != 0u {
        atomicMax(&worst, status);
    }
    workgroupBarrier();
    return atomicLoad(&worst);
}
