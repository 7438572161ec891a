// A thread group of threads with a tile of one matrix in workgroup memory: what LU, Cholesky and QR share.
//
// The tile is column-major, in quads of rows. A thread has one column, and every `groups`-th quad of
// it; for work on the step's own column, the whole thread group takes its quads in turn. Only one thread at
// a time writes to a quad. A small matrix is one tile, and several thread groups may share a workgroup.
// A taller panel is stepped, as `mailbox.wgsl` describes.
{% from "common/access.wgsl" import pack_at %}
{% include "panels/scalars.wgsl" %}

@group(0) @binding(0) var<uniform> params: TileParams;
@group(0) @binding(1) var<storage, read_write> factors: array<Scalar>;
@group(0) @binding(2) var<storage, read_write> extra: array<{{ extra }}>;
@group(0) @binding(3) var<storage, read_write> info: array<u32>;
@group(0) @binding(4) var<storage, read_write> mailbox: array<Scalar>;
@group(0) @binding(5) var<storage, read> source: array<Scalar>;

const THREADS = {{ threads }}u;

var<workgroup> room: array<Quad, {{ quads }}>;
var<workgroup> sizes: array<Scalar, THREADS>;
var<workgroup> places: array<u32, THREADS>;

struct Tile {
    thread_rank: u32,
    col: u32,
    group: u32,
    groups: u32,
    // The thread group's first thread, and its first quad of `room`.
    leader: u32,
    start: u32,
    matrix: u32,
    index: u32,
    // Its first row within the panel, and how many rows and quads it has. A spare thread group has none.
    top: u32,
    rows: u32,
    quads: u32,
    has_column: bool,
    has_diagonal: bool,
}

var<private> tile: Tile;
var<private> status: u32;

fn join_thread_group(workgroup: u32, thread: u32) {
    let thread_group = thread / params.group_threads;
    let number = workgroup * params.thread_groups + thread_group;
    let is_spare = thread_group >= params.thread_groups || number / params.tiles >= params.batch;
    tile.thread_rank = thread % params.group_threads;
    tile.col = tile.thread_rank % params.lanes;
    tile.group = tile.thread_rank / params.lanes;
    tile.groups = params.group_threads / params.lanes;
    tile.leader = thread - tile.thread_rank;
    tile.start = select(thread_group * (params.cols + 1u) * params.pitch, 0u, is_spare);
    tile.matrix = min(number / params.tiles, params.batch - 1u);
    tile.index = number % params.tiles;
    tile.top = params.top + tile.index * params.tile_rows;
    tile.rows = select(min(params.tile_rows, params.rows - tile.index * params.tile_rows), 0u, is_spare);
    tile.quads = (tile.rows + PACK - 1u) / PACK;
    tile.has_column = tile.col < params.cols && !is_spare;
    tile.has_diagonal = tile.top == 0u && !is_spare;
}

// Whether this thread writes what the matrix has one of for each column.
fn leads_column() -> bool {
    return tile.group == 0u && tile.has_column && tile.has_diagonal;
}

// Column `params.cols` is the step's multipliers or reflector, with zeros from the diagonal up.
fn quad_at(quad: u32, col: u32) -> u32 {
    return tile.start + col * params.pitch + quad;
}

// Rows are counted within the panel.
fn rows_of(quad: u32) -> vec4<u32> {
    return tile.top + PACK * quad + OF_LANES;
}

fn has_row(row: u32) -> bool {
    return row - tile.top < tile.rows;
}

// Zero outside the tile.
fn element(row: u32, col: u32) -> Scalar {
    if !has_row(row) || col > params.cols {
        return Scalar();
    }
    return element_of(room[quad_at((row - tile.top) / PACK, col)], (row - tile.top) % PACK);
}

// Sets an element of this thread's column, if it is in one of this thread's quads.
fn set_if_own(row: u32, value: Scalar) {
    let quad = (row - tile.top) / PACK;
    if has_row(row) && (quad & (tile.groups - 1u)) == tile.group {
        room[quad_at(quad, tile.col)] = select(room[quad_at(quad, tile.col)], spread(value), rows_of(quad) == vec4(row));
    }
}

// The first quad with a row from `row` on, and the first such that is this thread's.
fn quad_from(row: u32) -> u32 {
    return (max(row, tile.top) - tile.top) / PACK;
}

fn own_quad_from(row: u32) -> u32 {
    return quad_from(row) + ((tile.group - quad_from(row)) & (tile.groups - 1u));
}

// Makes column `step` the vector times `factor` below the diagonal, and `diagonal` on it.
fn keep_vector(step: u32, factor: Scalar, diagonal: Scalar) {
    for (var quad = quad_from(step) + tile.thread_rank; quad < tile.quads; quad += params.group_threads) {
        let above = select(room[quad_at(quad, step)], spread(diagonal), rows_of(quad) == vec4(step));
        room[quad_at(quad, step)] = select(above, times(room[quad_at(quad, params.cols)], factor), rows_of(quad) > vec4(step));
    }
}

// Subtracts `weight·factor·vector` from this thread's quads, from `first`'s on.
fn subtract(first: u32, weight: Scalar, factor: Scalar) {
    for (var quad = own_quad_from(first); quad < tile.quads; quad += tile.groups) {
        room[quad_at(quad, tile.col)] = plus_times(room[quad_at(quad, tile.col)], times(room[quad_at(quad, params.cols)], factor), -weight);
    }
}

// A magnitude, and where it is. Of equal ones, the first is the better.
struct Candidate {
    size: Real,
    place: u32,
}

const NO_CANDIDATE = Candidate(-1.0, 0xffffffffu);

fn better(a: Candidate, b: Candidate) -> Candidate {
    // A NaN never wins on size, but the place is always one that was offered.
    if b.size > a.size || (b.place < a.place && (b.size == a.size || a.place == NO_CANDIDATE.place)) {
        return b;
    }
    return a;
}

// The best of the first `count` threads' candidates, for the whole thread group. A barrier must follow before
// `sizes` or `places` is written again.
fn best_of(own: Candidate, count: u32) -> Candidate {
    const FAN = 8u;
    var best = own;
    sizes[tile.leader + tile.thread_rank] = scalar(own.size);
    places[tile.leader + tile.thread_rank] = own.place;
    workgroupBarrier();
    if count > FAN {
        if tile.thread_rank < FAN {
            for (var other = tile.thread_rank + FAN; other < count; other += FAN) {
                best = better(best, Candidate(real_part(sizes[tile.leader + other]), places[tile.leader + other]));
            }
            sizes[tile.leader + tile.thread_rank] = scalar(best.size);
            places[tile.leader + tile.thread_rank] = best.place;
        }
        workgroupBarrier();
    }
    best = NO_CANDIDATE;
    for (var other = 0u; other < min(count, FAN); other++) {
        best = better(best, Candidate(real_part(sizes[tile.leader + other]), places[tile.leader + other]));
    }
    return best;
}

// The largest element of column `step` from the diagonal down, and its row.
fn largest(step: u32) -> Candidate {
    var own = NO_CANDIDATE;
    for (var quad = quad_from(step) + tile.thread_rank; quad < tile.quads; quad += params.group_threads) {
        let values = sizes_of(room[quad_at(quad, step)]);
        let rows = rows_of(quad);
{% for i in range(0, 4, 4 // pack) %}
        if rows[{{ i }}] >= step && has_row(rows[{{ i }}]) {
            own = better(own, Candidate(values[{{ i }}], rows[{{ i }}]));
        }
{% endfor %}
    }
    return best_of(own, min((params.tile_rows + PACK - 1u) / PACK - select(step / PACK, 0u, is_stepped()), params.group_threads));
}

fn is_stepped() -> bool {
    return params.message_count > 0u;
}

fn load(is_lower: bool) {
    var operand = params.factors;
    if params.source.format != ABSENT {
        operand = params.source;
    }
    let first = place(operand, tile.matrix, tile.top - params.top, tile.col);
    for (var quad = tile.group; quad < tile.quads && tile.has_column; quad += tile.groups) {
        let rows = PACK * quad + OF_LANES;
        // Above a lower triangle, its diagonal is read instead.
        let at = first + clamp(rows, vec4(select(0u, tile.col, is_lower)), vec4(tile.rows - 1u)) * operand.row_stride;
        var values: Quad;
        if params.source.format != ABSENT {
            values = as_viewed(operand, {{ pack_at("source", pack) }});
        } else {
            values = {{ pack_at("factors", pack) }};
        }
        if is_lower {
            check_finite(values);
        }
        room[quad_at(quad, tile.col)] = select(Quad(), values, rows < vec4(tile.rows));
    }
    workgroupBarrier();
}

fn check_finite(values: Quad) {
    if params.is_whole != 0u && !(is_finite(values.x) && is_finite(values.y) && is_finite(values.z) && is_finite(values.w)) {
        status = NOT_FINITE;
    }
}

// Stores the factors, and the info.
fn store(is_lower: bool, swaps: u32) {
    let first = place(params.factors, tile.matrix, tile.top - params.top, tile.col);
    for (var quad = tile.group; quad < tile.quads && tile.has_column; quad += tile.groups) {
        let values = room[quad_at(quad, tile.col)];
{% for i in range(pack) %}
        if PACK * quad + {{ i }}u < tile.rows {
            factors[first + (PACK * quad + {{ i }}u) * params.factors.row_stride] = element_of(values, {{ i }}u);
        }
{% endfor %}
        if !is_lower {
            check_finite(values);
        }
    }
    if params.is_whole != 0u {
        workgroupBarrier();
        status = ~best_of(Candidate(0.0, ~status), params.group_threads).place;
    }
    if params.info.format != ABSENT && tile.thread_rank == 0u && leads_column() {
        let own_info = matrix_start(params.info, tile.matrix);
        info[own_info] = max(status, select(info[own_info], 0u, params.is_whole != 0u));
        info[own_info + 1u] = (swaps & 1u) ^ select(info[own_info + 1u], 0u, params.is_whole != 0u);
    }
}
