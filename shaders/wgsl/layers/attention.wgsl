// Attention with an online softmax, for ROWS packed rows, which `AttentionOp` in core explains. The rows of K and V are
// whole, aligned quads.
//
// A workgroup takes THREADS keys at a time. First four neighbouring threads share four keys, whose quads they take in turn so
// that loads coalesce, and then each adds up one key's scores. Next `lanes` neighbouring threads share a value, a quad each,
// and such thread groups take the keys in turn. A vector of scores is four rows.
{% from "common/access.wgsl" import gather %}
{% from "layers/quads.wgsl" import quads %}
{% include "layers/partials.wgsl" %}
{% set fours = range(rows // 4) %}

@group(0) @binding(3) var<storage, read> q: array<u32>;
@group(0) @binding(4) var<storage, read> mask: array<u32>;
{{ gather("q", real) }}
{{ gather("mask", real) }}
{{ quads("k", 5, format) }}
{{ quads("v", 6, format) }}

const ROWS = {{ rows }}u;
const FOURS = ROWS / 4u;
const MOST_QUADS = {{ most_width // 4 }}u;
// The threads that gather the largest scores, for each four rows.
const GATHERERS = 16u;

var<workgroup> queries: array<Quad, ROWS * MOST_QUADS>;
// The shares of four rows' scores. Later it holds the weights, and from GATHERED on whatever is being added up.
var<workgroup> passed: array<Quad, 4u * THREADS>;
const GATHERED = THREADS * FOURS;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let shape = params.shape;
    let task = shape.first_task + unfolded(workgroup, grid);
    if task >= shape.end_task {
        return;
    }
    // The last queries see the most keys, so they go first. A row past the end repeats the last.
    let slice = task % shape.slices;
    let first_head = task / shape.slices % shape.groups * shape.sharing;
    let top = (shape.tiles - 1u - task / shape.slices / shape.groups) * ROWS;
    let last = min(top + ROWS, shape.queries * shape.sharing) - 1u;
    let slice_start = i32(shape.first_key + slice * shape.keys_per_slice);
    let begin = max(slice_start, i32(top / shape.sharing) + shape.lowest);
    let end = min(min(slice_start + i32(shape.keys_per_slice), i32(shape.keys)), i32(last / shape.sharing) + shape.highest + 1);
    let lane = thread & (shape.lanes - 1u);
    let turns = THREADS / shape.lanes;
    let k_start = matrix_start(params.k, first_head) / 4u;
    let v_start = matrix_start(params.v, first_head) / 4u + min(lane, shape.value_width / 4u - 1u);
    for (var i = thread; i < shape.width / 4u * ROWS; i += THREADS) {
        let row = min(top + i % ROWS, last);
        queries[i % ROWS * MOST_QUADS + i / ROWS] = gather_q(quad_places(params.q, first_head + row % shape.sharing, row / shape.sharing, i / ROWS * 4u, 4u), params.q.format);
    }
{% for f in fours %}
    let rows{{ f }} = min(top + {{ 4 * f }}u + vec4(0u, 1u, 2u, 3u), vec4(last));
    let heads{{ f }} = first_head + rows{{ f }} % shape.sharing;
    let queries{{ f }} = rows{{ f }} / shape.sharing;
    var largest{{ f }} = Quad(FLOOR);
    var totals{{ f }} = Quad();
{% endfor %}
{% for row in range(rows) %}
    var sums{{ row }} = Quad();
{% endfor %}

    for (var first = begin; first < end; first += i32(THREADS)) {
        workgroupBarrier();
        let key = min(first + i32(thread), end - 1);
        let keys = vec4<u32>(min(first + i32(thread & ~3u) + vec4(0, 1, 2, 3), vec4(end - 1)));
        let key_starts = k_start + keys * in_quads(params.k.row_stride);
{% for f in fours %}{% for i in range(4) %}
        var shares{{ f }}_{{ i }} = Quad();
{% endfor %}{% endfor %}
        // Several loads are on their way before any is used. One past the end repeats the last, and counts for nothing.
        for (var quad = thread % 4u; quad < shape.width / 4u; quad += {{ in_flight }}u) {
{% for step in range(0, in_flight, 4) %}
            let at{{ step }} = min(quad + {{ step }}u, shape.width / 4u - 1u);
            let own{{ step }} = mat4x4({% for i in range(4) %}k_quad(key_starts[{{ i }}] + at{{ step }}), {% endfor %});
{% endfor %}
{% for step in range(0, in_flight, 4) %}
            if at{{ step }} == quad + {{ step }}u {
{% for f in fours %}
                let columns{{ f }} = transpose(mat4x4({% for j in range(4) %}queries[{{ 4 * f + j }}u * MOST_QUADS + at{{ step }}], {% endfor %}));
{% for i in range(4) %}{% for j in range(4) %}
                shares{{ f }}_{{ i }} = fma(columns{{ f }}[{{ j }}], Quad(own{{ step }}[{{ i }}][{{ j }}]), shares{{ f }}_{{ i }});
{% endfor %}{% endfor %}
{% endfor %}
            }
{% endfor %}
        }
{% for f in fours %}
{% for i in range(4) %}
        passed[{{ i }}u * THREADS + (thread ^ {{ i }}u)] = shares{{ f }}_{{ i }};
{% endfor %}
        workgroupBarrier();
        var scores{{ f }} = {% for i in range(4) %}{{ " + " if i else "" }}passed[thread % 4u * THREADS + (thread ^ {{ i }}u)]{% endfor %};
        workgroupBarrier();
{% endfor %}
{% for f in fours %}
        let diagonals{{ f }} = key - vec4<i32>(queries{{ f }});
        var sees{{ f }} = vec4(first + i32(thread) < end) & (diagonals{{ f }} >= vec4(shape.lowest)) & (diagonals{{ f }} <= vec4(shape.highest));
        scores{{ f }} *= bitcast<f32>(shape.scale);
        if params.mask.format != ABSENT {
            let starts = vec4({% for j in range(4) %}matrix_start(params.mask, heads{{ f }}[{{ j }}]), {% endfor %});
            let added = gather_mask(starts + queries{{ f }} * params.mask.row_stride + u32(key) * params.mask.col_stride, params.mask.format);
            // A driver may assume that floats are finite, so −∞ is known by its bits.
            sees{{ f }} &= bitcast<vec4<u32>>(added) != vec4(0xff800000u);
            scores{{ f }} += added;
        }
        passed[thread * FOURS + {{ f }}u] = select(Quad(FLOOR), scores{{ f }}, sees{{ f }});
{% endfor %}
        workgroupBarrier();
        if thread < GATHERERS * FOURS {
            var most = passed[thread];
            for (var i = 1u; i < THREADS / GATHERERS; i++) {
                most = max(most, passed[thread + i * GATHERERS * FOURS]);
            }
            passed[GATHERED + thread] = most;
        }
        workgroupBarrier();
{% for f in fours %}
        {
            var most = largest{{ f }};
            for (var i = 0u; i < GATHERERS; i++) {
                most = max(most, passed[GATHERED + i * FOURS + {{ f }}u]);
            }
            let shrink = exp(largest{{ f }} - most);
            let weight = select(Quad(), exp(scores{{ f }} - most), sees{{ f }});
            passed[thread * FOURS + {{ f }}u] = weight;
            totals{{ f }} = totals{{ f }} * shrink + weight;
            largest{{ f }} = most;
{% for j in range(4) %}
            sums{{ 4 * f + j }} *= shrink[{{ j }}];
{% endfor %}
        }
{% endfor %}
        workgroupBarrier();
        let count = min(THREADS, u32(end - first));
        for (var turn = thread / shape.lanes; turn < count; turn += {{ in_flight }}u * turns) {
{% for i in range(in_flight) %}
            let at{{ i }} = turn + {{ i }}u * turns;
            let own{{ i }} = v_quad(v_start + (u32(first) + min(at{{ i }}, count - 1u)) * in_quads(params.v.row_stride));
{% endfor %}
{% for i in range(in_flight) %}
            if at{{ i }} < count {
{% for f in fours %}
                let weight{{ f }} = passed[at{{ i }} * FOURS + {{ f }}u];
{% for j in range(4) %}
                sums{{ 4 * f + j }} = fma(Quad(weight{{ f }}[{{ j }}]), own{{ i }}, sums{{ 4 * f + j }});
{% endfor %}
{% endfor %}
            }
{% endfor %}
        }
    }

    workgroupBarrier();
{% for f in fours %}
    passed[thread * FOURS + {{ f }}u] = totals{{ f }};
{% endfor %}
    for (var half = THREADS * FOURS / 2u; half >= FOURS; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            passed[thread] += passed[thread + half];
        }
    }
    for (var row = 0u; row <= last - top; row++) {
        var largest = 0.0;
        workgroupBarrier();
        switch row {
{% for row in range(rows) %}
            case {{ row }}u: {
                passed[GATHERED + thread] = sums{{ row }};
                largest = largest{{ row // 4 }}[{{ row % 4 }}];
            }
{% endfor %}
            default: {}
        }
        workgroupBarrier();
        if thread < shape.value_width / 4u {
            var sums = Quad();
            for (var other = thread; other < THREADS; other += shape.lanes) {
                sums += passed[GATHERED + other];
            }
            let head = first_head + (top + row) % shape.sharing;
            put(head, (top + row) / shape.sharing, slice, thread, sums, largest, passed[row / 4u][row % 4u]);
        }
    }
}
