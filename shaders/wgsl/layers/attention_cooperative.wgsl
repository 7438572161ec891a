// Attention on cooperative matrices of 16×16×16, with no mask. Q, K and V hold f16, in rows of whole, aligned 16 bytes, and
// are padded with zeros to WIDTH. Subgroups are as in `gemm/cooperative.wgsl`.
//
// Each of four subgroups keeps 16 packed rows' queries and sums as fragments, and takes KEYS keys at a time. A shader can't
// reach into a fragment, so scores and weights pass through workgroup memory, where two threads share a row. Rescaling the
// sums takes the same way, so a row's largest score is only updated once some score is over it by SLACK.
enable f16;
enable wgpu_cooperative_matrix;
{% include "layers/partials.wgsl" %}
{% set steps = range(width // 16) %}
{% set pieces = range(32 * width // 8 // threads) %}

alias Halves = vec4<f16>;
// Eight elements.
alias Piece = vec4<u32>;

@group(0) @binding(3) var<storage, read> q: array<Piece>;
@group(0) @binding(5) var<storage, read> k: array<Piece>;
@group(0) @binding(6) var<storage, read> v: array<Piece>;

const ROWS = {{ rows }}u;
const KEYS = 32u;
const ROW_PIECES = {{ width // 8 }}u;
// The rows between one thread's pieces.
const APART = THREADS / ROW_PIECES;
// The quads from one row to the next.
const PITCH = 2u * ROW_PIECES + 2u;
const SCORE_PITCH = KEYS / 4u + 1u;
const WEIGHT_PITCH = KEYS / 4u + 2u;
// Such a weight is well within f16's range.
const SLACK = 8.0;

// First the queries, and then keys above values.
var<workgroup> staged: array<Halves, ROWS * PITCH>;
// Scores, or as many columns of sums.
var<workgroup> passed: array<Quad, ROWS * SCORE_PITCH>;
var<workgroup> weights: array<Halves, ROWS * WEIGHT_PITCH>;
// The bits of a float for each thread. At RAISED is one more than the first key of the last tile that had such a score.
// A variable that is not whole 16 bytes would push the arrays of halves off the alignment that fragments need.
var<workgroup> of_threads: array<atomic<u32>, THREADS + 4u>;
const RAISED = THREADS;

fn of_thread(thread: u32) -> f32 {
    return bitcast<f32>(atomicLoad(&of_threads[thread]));
}

fn stage(row: u32, thread: u32, piece: Piece, exists: bool) {
    let at = row * PITCH + thread % ROW_PIECES * 2u;
    let kept = select(Piece(), piece, exists);
    staged[at] = bitcast<Halves>(kept.xy);
    staged[at + 1u] = bitcast<Halves>(kept.zw);
}

fn in_pieces(stride: u32) -> u32 {
    return u32(i32(stride) >> 3u);
}

{# Loads a tile's keys or values. A row past the end repeats the last. #}
{% macro fetch(name, first) %}
{% for i in pieces %}
        fetched_{{ name }}{{ i }} = {{ name }}[{{ name }}_start + u32(max(min({{ first }} + i32(piece_row + {{ i }}u * APART), end - 1), 0)) * in_pieces(params.{{ name }}.row_stride)];
{% endfor %}
{% endmacro %}
{% macro stage_keys() %}
{% for i in pieces %}
        stage(piece_row + {{ i }}u * APART, thread, fetched_k{{ i }}, piece_col < shape.width);
{% endfor %}
{% endmacro %}
{# Stores the two fragments of sums that start at fragment `2·pair`. #}
{% macro store_sums(pair) %}
{% for half in range(2) %}
            let stored{{ half }} = sums{{ 2 * pair + half }};
            coopStoreT(stored{{ half }}, &passed[own_fragment{{ half }}], SCORE_PITCH);
{% endfor %}
{% endmacro %}
{% macro weigh() %}
        added = Quad();
{% for i in range(4) %}
        {
            let weight = select(Quad(), exp(scores{{ i }} - largest), sees{{ i }});
            weights[row * WEIGHT_PITCH + own_quad + {{ i }}u] = Halves(weight);
            added += weight;
        }
{% endfor %}
{% endmacro %}
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    // A spare workgroup skips the loops. The last queries see the most keys, so they go first.
    let shape = params.shape;
    let is_needed = shape.first_task + unfolded(workgroup, grid) < shape.end_task;
    let task = min(shape.first_task + unfolded(workgroup, grid), shape.end_task - 1u);
    let slice = task % shape.slices;
    let first_head = task / shape.slices % shape.groups * shape.sharing;
    let top = (shape.tiles - 1u - task / shape.slices / shape.groups) * ROWS;
    let last = min(top + ROWS, shape.queries * shape.sharing) - 1u;
    let slice_start = i32(shape.first_key + slice * shape.keys_per_slice);
    let begin = max(slice_start, i32(top / shape.sharing) + shape.lowest);
    let end = min(min(slice_start + i32(shape.keys_per_slice), i32(shape.keys)), i32(last / shape.sharing) + shape.highest + 1);
    let patch_number = subgroup % 4u;
    let own_fragment0 = 16u * patch_number * SCORE_PITCH;
    let own_fragment1 = own_fragment0 + 4u;
    let piece_row = thread / ROW_PIECES;
    let piece_col = thread % ROW_PIECES * 8u;
    let k_start = (matrix_start(params.k, first_head) + min(piece_col, shape.width - 8u)) / 8u;
    let v_start = (matrix_start(params.v, first_head) + min(piece_col, shape.value_width - 8u)) / 8u;
    // This thread's half of a row, and the keys that the row sees. A row past the end repeats the last.
    let row = thread % ROWS;
    let own_quad = thread / ROWS * 4u;
    let query = min(top + row, last) / shape.sharing;
    let first_seen = i32(query) + shape.lowest;
    let last_seen = min(i32(query) + shape.highest, end - 1);

{% for name in ["k", "v"] %}{% for i in pieces %}
    var fetched_{{ name }}{{ i }}: Piece;
{% endfor %}
{{ fetch(name, "begin") }}
{% endfor %}
    for (var at = piece_row; at < ROWS; at += APART) {
        let own = min(top + at, last);
        let place = matrix_start(params.q, first_head + own % shape.sharing) + own / shape.sharing * params.q.row_stride;
        stage(at, thread, q[(place + min(piece_col, shape.width - 8u)) / 8u], piece_col < shape.width);
    }
    atomicStore(&of_threads[RAISED], 0u);
    workgroupBarrier();
{% for step in steps %}
    let q_at{{ step }} = 16u * patch_number * PITCH + {{ 4 * step }}u;
    let queries{{ step }} = coopLoadT<coop_mat16x16<f16, A>>(&staged[q_at{{ step }}], PITCH);
    var sums{{ step }} = coop_mat16x16<f32, C>();
{% endfor %}
    workgroupBarrier();
{{ stage_keys() }}
{{ fetch("k", "begin + i32(KEYS)") }}
    workgroupBarrier();

    var largest = FLOOR;
    var totals = Quad();
    for (var first = begin; first < end && is_needed; first += i32(KEYS)) {
{% for half in range(2) %}
        var products{{ half }} = coop_mat16x16<f32, C>();
{% endfor %}
{% for step in steps %}{% for half in range(2) %}
        {
            let at = {{ 16 * half }}u * PITCH + {{ 4 * step }}u;
            products{{ half }} = coopMultiplyAdd(queries{{ step }}, coopLoad<coop_mat16x16<f16, B>>(&staged[at], PITCH), products{{ half }});
        }
{% endfor %}{% endfor %}
{% for half in range(2) %}
        let finished{{ half }} = products{{ half }};
        coopStoreT(finished{{ half }}, &passed[own_fragment{{ half }}], SCORE_PITCH);
{% endfor %}
        workgroupBarrier();

{{ stage_keys() }}
{% for i in pieces %}
        stage(KEYS + piece_row + {{ i }}u * APART, thread, fetched_v{{ i }}, true);
{% endfor %}
{{ fetch("k", "first + 2 * i32(KEYS)") }}
{{ fetch("v", "first + i32(KEYS)") }}
        var mosts = Quad(FLOOR);
{% for i in range(4) %}
        let keys{{ i }} = first + i32(4u * own_quad) + {{ 4 * i }} + vec4(0, 1, 2, 3);
        let sees{{ i }} = (keys{{ i }} >= vec4(first_seen)) & (keys{{ i }} <= vec4(last_seen));
        let scores{{ i }} = passed[row * SCORE_PITCH + own_quad + {{ i }}u] * bitcast<f32>(shape.scale);
        mosts = max(mosts, select(mosts, scores{{ i }}, sees{{ i }}));
{% endfor %}
        let most = max(max(mosts.x, mosts.y), max(mosts.z, mosts.w));
        if most - largest > SLACK {
            atomicStore(&of_threads[RAISED], u32(first) + 1u);
        }
        var added: Quad;
{{ weigh() }}
        let is_raised = workgroupUniformLoad(&of_threads[RAISED]) == u32(first) + 1u;
        let earlier = largest;
        if is_raised {
            atomicStore(&of_threads[thread], bitcast<u32>(most));
            workgroupBarrier();
            largest = max(largest, max(most, of_thread(thread ^ ROWS)));
            totals *= exp(earlier - largest);
{{ weigh() }}
            workgroupBarrier();
        }
        // In an `if`, naga would not believe that control flow is uniform.
        for (var is_due = is_raised && first > begin; is_due; is_due = false) {
{% for pair in range(width // 32) %}
        {
{{ store_sums(pair) }}
            workgroupBarrier();
            for (var quad = own_quad; quad < own_quad + 4u; quad++) {
                passed[row * SCORE_PITCH + quad] *= exp(earlier - largest);
            }
            workgroupBarrier();
{% for half in range(2) %}
            sums{{ 2 * pair + half }} = coopLoadT<coop_mat16x16<f32, C>>(&passed[own_fragment{{ half }}], SCORE_PITCH);
{% endfor %}
            workgroupBarrier();
        }
{% endfor %}
        }
        totals += added;

{% for half in range(2) %}
        {
            let left_at = 16u * patch_number * WEIGHT_PITCH + {{ 4 * half }}u;
            let left = coopLoadT<coop_mat16x16<f16, A>>(&weights[left_at], WEIGHT_PITCH);
{% for step in steps %}
            let at{{ step }} = (KEYS + {{ 16 * half }}u) * PITCH + {{ 4 * step }}u;
            sums{{ step }} = coopMultiplyAdd(left, coopLoadT<coop_mat16x16<f16, B>>(&staged[at{{ step }}], PITCH), sums{{ step }});
{% endfor %}
        }
{% endfor %}
    }

    atomicStore(&of_threads[thread], bitcast<u32>(totals.x + totals.y + totals.z + totals.w));
    workgroupBarrier();
    let total = of_thread(row) + of_thread(row + ROWS);
    let head = first_head + (top + row) % shape.sharing;
    for (var pair = 0u; 32u * pair < shape.value_width && is_needed; pair++) {
        switch pair {
{% for pair in range(width // 32) %}
            case {{ pair }}u: {
{{ store_sums(pair) }}
            }
{% endfor %}
            default: {}
        }
        workgroupBarrier();
        for (var quad = own_quad; quad < min(own_quad + 4u, shape.value_width / 4u - 8u * pair) && top + row <= last; quad++) {
            put(head, query, slice, 8u * pair + quad, passed[row * SCORE_PITCH + quad], largest, total);
        }
        workgroupBarrier();
    }
}
