// The f16 GEMM on cooperative matrices of 16×16×16, with sums in f32.
//
// A workgroup computes HEIGHT×WIDTH outputs, and each of its SUBGROUPS subgroups a block of fragments, over
// its share of each stage's k. Operands are staged as they lie, in padded rows, and fetched AHEAD stages
// early into registers. Fragments leave through workgroup memory, where the shares are added up in order.
// SHARES is 1 or 2, both operands have rows that start on 16 bytes, and k is not 0. No subgroup is wider than 32;
// where they are narrower, the extra ones repeat the others' work.
enable f16;
enable wgpu_cooperative_matrix;
{% include "gemm/epilogue.wgsl" %}
{% include "gemm/place.wgsl" %}

// NVIDIA's compiler fails on a fragment that is loaded from words.
alias Halves = vec4<f16>;
// Eight elements.
alias Piece = vec4<u32>;

const HEIGHT = {{ height }}u;
const WIDTH = {{ width }}u;
const DEPTH = {{ depth }}u;
const AHEAD = {{ ahead }}u;
// Subgroups down, across and along k.
const DOWN = {{ down }}u;
const ACROSS = {{ across }}u;
const SHARES = {{ shares }}u;
const SUBGROUPS = DOWN * ACROSS * SHARES;
const THREADS = 32u * SUBGROUPS;
{% set tall = height // down // 16 %}
{% set wide = width // across // 16 %}
{% set left = dict(name="a", binding=2, len="params.m", corner="tile.top", along_k=a_major == "k", edge=height) %}
{% set right = dict(name="b", binding=3, len="params.n", corner="tile.left", along_k=b_major == "k", edge=width) %}

// A fragment from each subgroup of one share.
const LEAVING_QUADS = 64u * DOWN * ACROSS;
var<workgroup> leaving: array<Quad, SHARES * LEAVING_QUADS>;

// The first `count` elements, and then zeros.
fn shortened(piece: Piece, count: i32) -> Piece {
    let lows = vec4(0, 2, 4, 6);
    return piece & (select(Piece(), Piece(0xffffu), lows < vec4(count)) | select(Piece(), Piece(0xffff0000u), lows + 1 < vec4(count)));
}

{% for operand in [left, right] %}
{% set name = operand.name %}
{% set NAME = name | upper %}
{% set pieces = operand.edge * depth // 8 // (32 * down * across * shares) %}
// The pieces in a row, the rows between one thread's pieces, and the quads from one row to the next.
const {{ NAME }}_ROW_PIECES = {{ (depth if operand.along_k else operand.edge) // 8 }}u;
const {{ NAME }}_APART = THREADS / {{ NAME }}_ROW_PIECES;
const {{ NAME }}_PITCH = 2u * {{ NAME }}_ROW_PIECES + 2u;

@group(0) @binding({{ operand.binding }}) var<storage, read> {{ name }}: array<Piece>;
var<workgroup> staged_{{ name }}: array<Halves, {{ operand.edge if operand.along_k else depth }}u * {{ NAME }}_PITCH>;

alias Fetched{{ NAME }} = array<Piece, {{ pieces }}>;

fn stored_row_{{ name }}(thread: u32) -> u32 {
    let stored_row = thread / {{ NAME }}_ROW_PIECES;
{% if operand.along_k and depth == 32 %}
    // Eight neighbours store two rows at once, and those share no banks if they are four apart.
    return (stored_row & ~7u) | ((stored_row & 1u) << 2u) | ((stored_row & 7u) >> 1u);
{% else %}
    return stored_row;
{% endif %}
}

// Indices are clamped, not tested, so every load is in bounds and none is behind a branch.
fn fetch_{{ name }}(tile: TilePlace, matrix: u32, first: u32, thread: u32) -> Fetched{{ NAME }} {
    let stored_row = stored_row_{{ name }}(thread);
    let along = thread % {{ NAME }}_ROW_PIECES * 8u;
{% set stored_rows = (operand.corner, operand.len) if operand.along_k else ("first", "tile.end") %}
{% set elements = ("first", "tile.end") if operand.along_k else (operand.corner, operand.len) %}
    let start = matrix + min({{ elements[0] }} + along, {{ elements[1] }} - 1u) / 8u;
    let stride = u32(i32(params.{{ name }}.{{ "row" if operand.along_k else "col" }}_stride) >> 3u);
    return Fetched{{ NAME }}(
{% for i in range(pieces) %}
        {{ name }}[start + min({{ stored_rows[0] }} + stored_row + {{ i }}u * {{ NAME }}_APART, {{ stored_rows[1] }} - 1u) * stride],
{% endfor %}
    );
}

// Only `depth` steps of k exist, and the rest become zeros.
fn shortened_{{ name }}(fetched: Fetched{{ NAME }}, depth: i32, thread: u32) -> Fetched{{ NAME }} {
    return Fetched{{ NAME }}(
{% for i in range(pieces) %}
{% if operand.along_k %}
        shortened(fetched[{{ i }}], depth - i32(thread % {{ NAME }}_ROW_PIECES * 8u)),
{% else %}
        select(Piece(), fetched[{{ i }}], i32(stored_row_{{ name }}(thread) + {{ i }}u * {{ NAME }}_APART) < depth),
{% endif %}
{% endfor %}
    );
}

fn stage_{{ name }}(fetched: Fetched{{ NAME }}, thread: u32) {
    let first = stored_row_{{ name }}(thread) * {{ NAME }}_PITCH + thread % {{ NAME }}_ROW_PIECES * 2u;
{% for i in range(pieces) %}{% for half in ["xy", "zw"] %}
    staged_{{ name }}[first + ({{ i }}u * {{ NAME }}_APART * {{ NAME }}_PITCH + {{ loop.index0 }}u)] = bitcast<Halves>(fetched[{{ i }}].{{ half }});
{% endfor %}{% endfor %}
}

// Where the fragment that starts at `outer` and `k` is staged.
fn fragment_{{ name }}(outer: u32, k: u32) -> u32 {
    return {{ "outer" if operand.along_k else "k" }} * {{ NAME }}_PITCH + {{ "k" if operand.along_k else "outer" }} / 4u;
}

{% endfor %}
// The sums of a quad that is leaving, with the shares added up in order.
fn leaving_sums(quad: u32) -> Quad {
    return leaving[quad]{% for other in range(1, shares) %} + leaving[quad + {{ other }}u * LEAVING_QUADS]{% endfor %};
}

// Its row and column in the output, while each subgroup's `fragment` leaves.
fn leaving_place(tile: TilePlace, fragment: u32, quad: u32) -> vec2<u32> {
    let row = quad / 64u / ACROSS * (HEIGHT / DOWN) + fragment / {{ wide }}u * 16u + quad % 64u / 4u;
    let col = quad / 64u % ACROSS * (WIDTH / ACROSS) + fragment % {{ wide }}u * 16u + quad % 4u * 4u;
    return vec2(tile.top + row, tile.left + col);
}

// Whether the epilogue is only alpha, and the output is f16 in rows that start on words.
fn stores_pairs() -> bool {
    let steps = params.adds_old | params.activation | params.bias.format | params.gate.format | params.residual.format;
    let strides = params.out.offset | params.out.row_stride | params.out.batch_stride;
    return steps == 0u && params.out.format == F16 && params.out.col_stride == 1u && (strides & 1u) == 0u;
}

// Like `finish`, for a whole quad of such an output, whose matrix is at `start`.
fn store_pairs(start: u32, place: vec2<u32>, sums: Quad) {
    let words = encode_pairs(params.alpha * sums, F16);
    let at = (start + place.x * params.out.row_stride + place.y) >> 1u;
    if place.x < params.m {
        atomicStore(&out[at], words.x);
        atomicStore(&out[at + 1u], words.y);
    }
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
    let own_subgroup = subgroup % SUBGROUPS;
    let top = own_subgroup / ACROSS % DOWN * (HEIGHT / DOWN);
    let left = own_subgroup % ACROSS * (WIDTH / ACROSS);
    let share = own_subgroup / (DOWN * ACROSS) * (DEPTH / SHARES);

{% for i in range(tall * wide) %}
    var sums{{ i }} = coop_mat16x16<f32, C>();
{% endfor %}
    // The last round of stages goes first, since it alone can be ragged.
    let last = tile.end - 1u - (tile.end - 1u - tile.begin) % (AHEAD * DEPTH);
{% for name in ["a", "b"] %}
    let {{ name }}_matrix = matrix_start(params.{{ name }}, {{ "matrix_of_b(tile.matrix)" if name == "b" else "tile.matrix" }}) / 8u;
{% for turn in range(ahead) %}
    var fetched_{{ name }}{{ turn }} = fetch_{{ name }}(tile, {{ name }}_matrix, last + {{ turn }}u * DEPTH, thread);
{% endfor %}
{% endfor %}
{% for name in ["a", "b"] %}
{% for turn in range(ahead) %}
    fetched_{{ name }}{{ turn }} = shortened_{{ name }}(fetched_{{ name }}{{ turn }}, i32(tile.end - last - {{ turn }}u * DEPTH), thread);
{% endfor %}
    stage_{{ name }}(fetched_{{ name }}0, thread);
    fetched_{{ name }}0 = fetch_{{ name }}(tile, {{ name }}_matrix, tile.begin, thread);
{% endfor %}
    // A compiler moves loads towards their use, but not past the end of the loop, so that is where they are.
    for (var first = tile.begin; first < tile.end && is_needed; first += AHEAD * DEPTH) {
{% for turn in range(1, ahead + 1) %}
        workgroupBarrier();
{% for k in range(0, depth // shares, 16) %}
        {
{% for col in range(wide) %}
            let b_at{{ col }} = fragment_b(left + {{ 16 * col }}u, share + {{ k }}u);
            let b{{ col }} = coopLoad{{ "" if b_major == "k" else "T" }}<coop_mat16x16<f16, B>>(&staged_b[b_at{{ col }}], B_PITCH);
{% endfor %}
{% for row in range(tall) %}
            let a_at{{ row }} = fragment_a(top + {{ 16 * row }}u, share + {{ k }}u);
            let a{{ row }} = coopLoad{{ "T" if a_major == "k" else "" }}<coop_mat16x16<f16, A>>(&staged_a[a_at{{ row }}], A_PITCH);
{% for col in range(wide) %}
            sums{{ row * wide + col }} = coopMultiplyAdd(a{{ row }}, b{{ col }}, sums{{ row * wide + col }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
        workgroupBarrier();
{% for name in ["a", "b"] %}
        stage_{{ name }}(fetched_{{ name }}{{ turn % ahead }}, thread);
        fetched_{{ name }}{{ turn % ahead }} = fetch_{{ name }}(tile, {{ name }}_matrix, first + {{ turn }}u * DEPTH, thread);
{% endfor %}
{% endfor %}
    }

    // A loop, so that the epilogue is compiled once.
    let own = 64u * own_subgroup;
    let is_plain = stores_pairs() && tile.left + WIDTH <= params.n;
    let start = matrix_start(params.out, tile.output);
    for (var fragment = 0u; fragment < {{ tall * wide }}u && is_needed; fragment++) {
        switch fragment {
{% for i in range(tall * wide) %}
            case {{ i }}u: { let sums = sums{{ i }}; coopStoreT(sums, &leaving[own], 4u); }
{% endfor %}
            default: {}
        }
        workgroupBarrier();
        if is_plain {
{% for turn in range(2 // shares) %}
            let quad{{ turn }} = thread + {{ turn }}u * THREADS;
            store_pairs(start, leaving_place(tile, fragment, quad{{ turn }}), leaving_sums(quad{{ turn }}));
{% endfor %}
        } else {
            for (var quad = thread; quad < LEAVING_QUADS; quad += THREADS) {
                let place = leaving_place(tile, fragment, quad);
                finish(tile.output, place.x, place.y, leaving_sums(quad));
            }
        }
        workgroupBarrier();
    }
}
