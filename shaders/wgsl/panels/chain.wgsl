// One link of a solve with a large triangle and a few right-hand sides: up to THREADS rows of it.
//
// Every workgroup solves the square on the diagonal for itself, for one right-hand side, and then subtracts that solution from its
// own tiles of the other rows. What is left of B waits in `rest`, so nothing that one workgroup reads is written by another.
// A thread has one row of the square, whose columns pass through workgroup memory STEP at a time, to be read in either
// layout. One thread solves each STEP×STEP. An upper triangle comes as a lower one, with negative strides. Only the last
// link, which has no other rows, may be short.
{% include "panels/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: ChainParams;
@group(0) @binding(1) var<storage, read_write> rest: array<Real>;
@group(0) @binding(2) var<storage, read_write> x: array<Real>;
@group(0) @binding(3) var<storage, read> square: array<Real>;
@group(0) @binding(4) var<storage, read> beside: array<Real>;

const THREADS = 256u;
const STEP = 8u;
const TILE_ROWS = THREADS / STEP;
// Neighbouring columns start four banks apart.
const PITCH = THREADS + 4u;

alias Fetched = array<Real, STEP>;
alias Tile = array<Real, THREADS / STEP>;

var<workgroup> staged: array<Real, STEP * PITCH>;
var<workgroup> divisors: array<Quad, THREADS>;
var<workgroup> values: array<Real, THREADS>;

var<private> matrix: u32;
// Where this thread loads, within TILE_ROWS×STEP.
var<private> row: u32;
var<private> col: u32;

// The last row and the last column are repeated past them, and the first row that is not finished above it.
fn fetch(start: u32, first: u32) -> Fetched {
    let last = params.order - 1u;
    let top = start + min(first + col, last) * params.square.col_stride;
    return Fetched(
{% for i in range(8) %}
        square[top + min(max(row + {{ i }}u * TILE_ROWS, first), last) * params.square.row_stride],
{% endfor %}
    );
}

fn stage(fetched: Fetched) {
{% for i in range(8) %}
    staged[col * PITCH + row + {{ i }}u * TILE_ROWS] = fetched[{{ i }}];
{% endfor %}
}

fn fetch_tile(top: u32) -> Tile {
    let start = place(params.beside, matrix, min(top + row, params.rows - 1u), col);
    return Tile(
{% for i in range(32) %}
        beside[start + {{ i }}u * STEP * params.beside.col_stride],
{% endfor %}
    );
}

fn substitute(first: u32) {
{% for i in range(8) %}
    var value{{ i }} = values[first + {{ i }}u];
{% endfor %}
{% for i in range(8) %}
    let divisor{{ i }} = divisors[first + {{ i }}u];
    value{{ i }} = divide(Quad(value{{ i }}), Divisor(divisor{{ i }}.x, divisor{{ i }}.y, divisor{{ i }}.z)).x;
{% for later in range(i + 1, 8) %}
    value{{ later }} = fma(-staged[first + ({{ i }}u * PITCH + {{ later }}u)], value{{ i }}, value{{ later }});
{% endfor %}
{% endfor %}
{% for i in range(8) %}
    values[first + {{ i }}u] = value{{ i }};
{% endfor %}
}

// Subtracts the solved rows from `first` from this thread's `value`, stages the `next` columns, and solves their rows.
fn advance(thread: u32, first: u32, next: Fetched, value: ptr<function, Real>) {
    let weights = Fetched({% for i in range(8) %}staged[{{ i }}u * PITCH + thread], {% endfor %});
    workgroupBarrier();
{% for i in range(8) %}
    *value = fma(-weights[{{ i }}], values[first + {{ i }}u], *value);
{% endfor %}
    stage(next);
    if thread / STEP == first / STEP + 1u {
        values[thread] = *value;
    }
    workgroupBarrier();
    if thread == 0u && first + STEP < params.order {
        substitute(first + STEP);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first_top = workgroup.x % params.workers * TILE_ROWS;
    let side = workgroup.x / params.workers % params.sides;
    matrix = workgroup.x / params.workers / params.sides;
    let along_rows = abs(i32(params.square.col_stride)) <= abs(i32(params.square.row_stride));
    row = select(thread % TILE_ROWS, thread / STEP, along_rows);
    col = select(thread / TILE_ROWS, thread % STEP, along_rows);

    let own_row = min(thread, params.order - 1u);
    let start = matrix_start(params.square, matrix);
    var value = rest[place(params.rest, matrix, params.first + own_row, side)];
    let diagonal = select(square[place(params.square, matrix, own_row, own_row)], 1.0, params.is_unit != 0u);
    let earliest = fetch(start, 0u);
    var fetched0 = fetch(start, STEP);
    var fetched1 = fetch(start, 2u * STEP);
    var tile: Tile;
    if params.rows > 0u {
        tile = fetch_tile(first_top);
    }
    let divisor = divisor_of(diagonal);
    divisors[thread] = Quad(divisor.scale, divisor.scaled, divisor.inverse, 0.0);
    stage(earliest);
    values[thread] = value;
    workgroupBarrier();
    if thread == 0u {
        substitute(0u);
    }
    // Each fetch has a whole step in which to arrive.
    for (var pair = 0u; pair < params.order; pair += 2u * STEP) {
{% for turn in range(2) %}
        advance(thread, pair + {{ turn }}u * STEP, fetched{{ turn }}, &value);
        fetched{{ turn }} = fetch(start, pair + {{ turn + 3 }}u * STEP);
{% endfor %}
    }
    if first_top == 0u && thread < params.order {
        x[place(params.x, matrix, own_row, side)] = values[thread];
    }

    for (var top = first_top; top < params.rows; top += params.workers * TILE_ROWS) {
        workgroupBarrier();
        var sum = 0.0;
{% for i in range(32) %}
        sum = fma(tile[{{ i }}], values[col + {{ i }}u * STEP], sum);
{% endfor %}
        staged[col * PITCH + row] = sum;
        if top + params.workers * TILE_ROWS < params.rows {
            tile = fetch_tile(top + params.workers * TILE_ROWS);
        }
        workgroupBarrier();
        if thread < TILE_ROWS && top + thread < params.rows {
            rest[place(params.rest, matrix, params.top + top + thread, side)] -= {% for i in range(8) %}{{ "" if loop.first else " + " }}staged[{{ i }}u * PITCH + thread]{% endfor %};
        }
    }
}
