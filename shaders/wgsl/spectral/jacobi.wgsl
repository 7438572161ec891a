// Jacobi's method for whole small matrices, as `JacobiOp` describes it.
//
// A workgroup holds as many matrices as fit its memory. Each column of W is followed by that of V, both in quads. A
// thread takes one pair of columns in each round of a tournament, so a round needs no reduction and one barrier. An odd
// number of columns is padded with zeros, which are never rotated.
{% include "panels/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: JacobiParams;
@group(0) @binding(1) var<storage, read_write> values: array<Real>;
@group(0) @binding(2) var<storage, read_write> vectors: array<Real>;
@group(0) @binding(3) var<storage, read_write> images: array<Real>;
@group(0) @binding(4) var<storage, read_write> info: array<u32>;
@group(0) @binding(5) var<storage, read> source: array<Real>;

const THREADS = {{ threads }}u;

var<workgroup> room: array<Quad, {{ quads }}>;
var<workgroup> keys: array<Real, 2u * THREADS>;
// One more than the last sweep in which any matrix was far from done.
var<workgroup> last_open: atomic<u32>;
var<workgroup> settled: u32;

// The sum and the largest of what the threads of a matrix give.
fn totals(own: Real, thread: u32) -> vec2<Real> {
    keys[thread] = own;
    workgroupBarrier();
    var all = vec2<Real>();
    for (var other = 0u; other < params.pairs; other++) {
        let theirs = keys[thread / params.pairs * params.pairs + other];
        all = vec2(all.x + theirs, max(all.y, theirs));
    }
    workgroupBarrier();
    return all;
}

// The inverse of a power of two that is near `largest`.
fn scale_for(largest: Real) -> Real {
    var scale = Real(1.0);
{% for power in ([512, 256, 128] if real == "f64" else []) + [64, 32, 16, 8, 4, 2, 1] %}
    scale *= select(select(Real(1.0), Real(0x1p-{{ power }}), largest * scale >= Real(0x1p{{ power }})), Real(0x1p{{ power }}), largest * scale < Real(0x1p-{{ power }}));
{% endfor %}
    return scale;
}

// Says whether the pair was far from done.
fn rotate(first: u32, second: u32, tolerance: Real) -> bool {
    let height = (params.rows + 3u) / 4u;
    // pp, pq, qp and qq.
    var sums = Quad();
    for (var i = 0u; i < height; i++) {
        let wp = room[first + i];
        let wq = room[second + i];
        var vp = wp;
        var vq = wq;
        if params.is_symmetric != 0u {
            vp = room[first + height + i];
            vq = room[second + height + i];
        }
        sums += Quad(dot(vp, wp), dot(vp, wq), dot(vq, wp), dot(vq, wq));
    }
    var limit = 2.0 * tolerance;
    if params.is_symmetric == 0u {
        limit *= max(Real(sqrt(f32(max(sums.x, sums.w)))), tolerance);
    }
    let twice = sums.y + sums.z;
    let difference = sums.w - sums.x;
    if abs(twice) <= limit {
        return false;
    }
    let tangent = select(twice, -twice, difference < 0.0) / (abs(difference) + root_of(difference * difference + twice * twice));
    // In Rutishauser's form, a small rotation has a small error.
    let secant = root_of(1.0 + tangent * tangent);
    let sine = Quad(tangent / secant);
    let half_tangent = Quad(tangent / (1.0 + secant));
    let last = height + (params.cols - 1u) / 4u;
    for (var i = 0u; i <= last; i += 4u) {
        // Several loads start before any store. Past the end, the last quad is repeated.
{% for i in range(4) %}
        let at{{ i }} = min(i + {{ i }}u, last);
        let x{{ i }} = room[first + at{{ i }}];
        let y{{ i }} = room[second + at{{ i }}];
{% endfor %}
{% for i in range(4) %}
        room[first + at{{ i }}] = fma(-sine, fma(half_tangent, x{{ i }}, y{{ i }}), x{{ i }});
        room[second + at{{ i }}] = fma(sine, fma(-half_tangent, y{{ i }}, x{{ i }}), y{{ i }});
{% endfor %}
    }
    return abs(twice) > 4.0 * limit;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let player = thread % params.pairs;
    let own_matrix = thread / params.pairs;
    let matrix = unfolded(workgroup, grid) * params.matrices + own_matrix;
    let exists = own_matrix < params.matrices && matrix < params.batch;
    let even = 2u * params.pairs;
    let height = (params.rows + 3u) / 4u;
    let columns = own_matrix * even * params.pitch;
    // A thread with no matrix only keeps the barriers company.
    let own_cols = select(0u, even, exists);
    var earlier = 0u;
    if exists && params.info.format != ABSENT {
        earlier = info[matrix_start(params.info, matrix)];
    }
    if thread == 0u {
        atomicStore(&last_open, 0u);
    }

    var largest = Quad(TINY);
    for (var col = player; col < own_cols; col += params.pairs) {
        for (var quad = 0u; quad < params.pitch; quad++) {
            let rows = 4u * quad + vec4(0u, 1u, 2u, 3u);
            var own = Quad();
            for (var i = 0u; i < 4u && rows[i & 3u] < params.rows && col < params.cols && earlier == 0u; i++) {
                let is_mirrored = params.is_symmetric != 0u && col > rows[i];
                own[i] = source[place(params.source, matrix, select(rows[i], col, is_mirrored), select(col, rows[i], is_mirrored))];
            }
            largest = max(largest, abs(own));
            room[columns + col * params.pitch + quad] = select(own, Quad(1.0), (rows == vec4(4u * height + col)) & vec4(col < params.cols));
        }
    }
    let scale = scale_for(min(totals(max(max(largest.x, largest.y), max(largest.z, largest.w)), thread).y, HUGE));
    var squares = Real();
    for (var col = player; col < own_cols; col += params.pairs) {
        for (var at = columns + col * params.pitch; at < columns + col * params.pitch + height; at++) {
            room[at] *= scale;
            squares += dot(room[at], room[at]);
        }
    }

    let tolerance = root_of(totals(squares, thread).x) * (EPSILON / 2.0);
    var is_open = exists;
    for (var sweep = 0u; sweep < {{ most_sweeps }}u; sweep++) {
        var was_far = false;
        for (var round = 0u; round < even - 1u; round++) {
            let both = vec2(round + player, round + even - 1u - player);
            let wrapped = select(both, both - (even - 1u), both >= vec2(even - 1u));
            if is_open {
                let was_own_far = rotate(columns + wrapped.x * params.pitch, columns + select(wrapped.y, even - 1u, player == 0u) * params.pitch, tolerance);
                was_far = was_far || was_own_far;
            }
            workgroupBarrier();
        }
        if was_far {
            atomicStore(&last_open, sweep + 1u);
        }
        is_open = totals(Real(f32(was_far)), thread).y > 0.0 && exists;
        if thread == 0u {
            settled = atomicLoad(&last_open);
        }
        if workgroupUniformLoad(&settled) <= sweep {
            break;
        }
    }

    var own_keys = vec2<Real>();
    for (var col = player; col < own_cols; col += params.pairs) {
        var sum = Real();
        for (var at = columns + col * params.pitch; at < columns + col * params.pitch + height; at++) {
            sum += dot(room[at + height * params.is_symmetric], room[at]);
        }
        own_keys[col / params.pairs] = select(root_of(abs(sum)), sum, params.is_symmetric != 0u) * (1.0 / scale);
    }
    let overflows = totals(Real(f32(!is_finite(own_keys.x) || !is_finite(own_keys.y))), thread).y > 0.0;
    if exists {
        keys[own_matrix * even + player] = own_keys.x;
        keys[own_matrix * even + player + params.pairs] = own_keys.y;
    }
    workgroupBarrier();
    let status = max(earlier, select(select(0u, NO_CONVERGENCE, is_open), NOT_FINITE, overflows));
    if exists && player == 0u && params.info.format != ABSENT {
        info[matrix_start(params.info, matrix)] = status;
    }
    for (var col = player; col < min(own_cols, params.cols); col += params.pairs) {
        let key = keys[own_matrix * even + col];
        var rank = 0u;
        for (var other = 0u; other < params.cols; other++) {
            let theirs = keys[own_matrix * even + other];
            rank += u32(select(select(theirs > key, theirs < key, params.is_symmetric != 0u), other < col, status != 0u || theirs == key));
        }
        values[place(params.values, matrix, 0u, rank)] = select(not_a_number(), key, status == 0u);
        for (var row = 0u; row < params.rows && params.images.format != ABSENT; row++) {
            images[place(params.images, matrix, row, rank)] = select(not_a_number(), room[columns + col * params.pitch + row / 4u][row % 4u], status == 0u);
        }
        for (var row = 0u; row < params.cols && params.vectors.format != ABSENT; row++) {
            vectors[place(params.vectors, matrix, row, rank)] = select(not_a_number(), room[columns + col * params.pitch + height + row / 4u][row % 4u], status == 0u);
        }
    }
}
