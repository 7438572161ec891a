// A wide, tall panel in *strips* of WIDTH columns: what `lu_strips.wgsl` and `qr_strips.wgsl` share.
//
// A workgroup holds one whole strip in registers. In each dispatch, they all apply the strip that the last dispatch factored,
// and the next in line then factors its own, so no workgroup waits for another. The panel lies in workspace column by column,
// with room for whole quads and whole strips. A thread has every THREADS-th quad of rows, and only its first can reach the
// diagonal. Each step of a factorization turns the columns by one place, so that its own is the first and no register is indexed.
{% include "panels/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: StripParams;
@group(0) @binding(1) var<storage, read_write> columns: array<Quad>;
@group(0) @binding(2) var<storage, read_write> extra: array<{{ extra }}>;
@group(0) @binding(3) var<storage, read_write> info: array<u32>;

const THREADS = {{ threads }}u;
const WIDTH = {{ width }}u;
// Threads share this many atomics for a step's largest magnitude, so that few meet at each.
const FAN = 8u;

alias Column = array<Quad, {{ quads }}>;

var<workgroup> largest: array<atomic<u32>, WIDTH * FAN>;
// The diagonal's rows of two strips.
var<workgroup> heads: array<Real, 2u * WIDTH * WIDTH>;

var<private> matrix: u32;
var<private> first_quad: u32;
var<private> rank: u32;
{% for col in range(width) %}
var<private> held{{ col }}: Column;
{% endfor %}

fn join(own_matrix: u32, thread: u32) {
    matrix = own_matrix;
    first_quad = matrix_start(params.columns, matrix) / 4u;
    rank = thread;
}

fn rows_of(quad: u32) -> vec4<u32> {
    return 4u * (rank + quad * THREADS) + vec4(0u, 1u, 2u, 3u);
}

fn column_start(col: u32) -> u32 {
    return first_quad + col * params.pitch;
}

// Past the panel's end it holds anything. Nothing waits for the loads until it is used.
fn fetch(col: u32) -> Column {
    return Column({% for quad in range(quads) %}columns[column_start(col) + min(rank + {{ quad }}u * THREADS, params.pitch - 1u)], {% endfor %});
}

fn with_zeros_past_end(column: Column) -> Column {
    return Column({% for quad in range(quads) %}select(Quad(), column[{{ quad }}], rows_of({{ quad }}u) < vec4(params.rows)), {% endfor %});
}

fn load(left: u32) {
{% for col in range(width) %}
    held{{ col }} = with_zeros_past_end(fetch(left + {{ col }}u));
{% endfor %}
    if rank < WIDTH * FAN {
        atomicStore(&largest[rank], 0u);
    }
    workgroupBarrier();
}

fn store(left: u32, turns: u32) {
{% for quad in range(quads) %}
    if rank + {{ quad }}u * THREADS < params.pitch {
{% for col in range(width) %}
        columns[column_start(left + ({{ col }}u + turns) % WIDTH) + rank + {{ quad }}u * THREADS] = held{{ col }}[{{ quad }}];
{% endfor %}
    }
{% endfor %}
}

// `column` below `row`, with `diagonal` on that and zeros above.
fn from_diagonal(column: Column, row: u32, diagonal: Real) -> Column {
    var own = column;
    own[0] = select(select(Quad(), Quad(diagonal), rows_of(0u) == vec4(row)), column[0], rows_of(0u) > vec4(row));
    return own;
}

fn head_at(row: u32, col: u32) -> u32 {
    return row % (2u * WIDTH) * WIDTH + col;
}

fn share_head(row: u32) {
    if rank == row / 4u {
{% for col in range(width) %}
        heads[head_at(row, {{ col }}u)] = lane_of(held{{ col }}[0], row % 4u);
{% endfor %}
    }
}

// The bits of the first column's largest magnitude from `row` down: this thread's, and the workgroup's.
fn largest_from(row: u32) -> vec2<u32> {
    var sizes = select(Quad(), abs(held0[0]), rows_of(0u) >= vec4(row));
{% for quad in range(1, quads) %}
    sizes = max(sizes, abs(held0[{{ quad }}]));
{% endfor %}
    var found = vec2(size_bits(sizes), 0u);
    atomicMax(&largest[row % WIDTH * FAN + rank % FAN], found.x);
    workgroupBarrier();
{% for other in range(8) %}
    found.y = max(found.y, atomicLoad(&largest[row % WIDTH * FAN + {{ other }}u]));
{% endfor %}
    return found;
}

fn minus_times(column: Column, vector: Column, weight: Real) -> Column {
    return Column({% for quad in range(quads) %}fma(vector[{{ quad }}], Quad(-weight), column[{{ quad }}]), {% endfor %});
}
