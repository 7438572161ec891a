// The roots of secular equations, as `SecularOp` describes them. `lanes` threads share each root's sums.
//
// A root is measured from its nearer pole, towards the pole on its other side. So its distance is positive, and the
// function, times the sign of that direction, rises through it.
{% include "panels/numbers.wgsl" %}

@group(0) @binding(0) var<uniform> params: SecularParams;
@group(0) @binding(1) var<storage, read_write> roots: array<Real>;
@group(0) @binding(2) var<storage, read> poles: array<Real>;

const THREADS = {{ threads }}u;
const FAR = Real(1e30);

var<workgroup> passed: array<Quad, THREADS>;
// One more than the last iteration after which any root was still open.
var<workgroup> last_open: atomic<u32>;
var<workgroup> settled: u32;

var<private> values: u32;

fn weight(k: u32) -> Real {
    let root = poles[values + params.poles.row_stride + k];
    return max(root * root, params.least_weight);
}

fn apart(k: u32, origin: u32, origin_value: Real) -> Real {
    return fma(Real(i32(k - origin)), params.spacing, poles[values + k] - origin_value);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    // Spare threads repeat the last root, for the barriers' sake.
    let number = unfolded(workgroup, grid) * (THREADS / params.lanes) + thread / params.lanes;
    let last = params.batch * params.size - 1u;
    let matrix = min(number, last) / params.size;
    let own = min(number, last) % params.size;
    let lane = thread % params.lanes;
    values = matrix_start(params.poles, matrix);
    if thread == 0u {
        atomicStore(&last_open, 0u);
    }

    var origin = own;
    var origin_value = poles[values + own];
    // The next pole's value, its number, and the sum of the weights. The poles of a distant cluster are the same
    // distance away once that is rounded, so compare values.
    var nearest = Quad(FAR, Real(own), 0.0, 0.0);
    for (var k = lane; k < params.size; k += params.lanes) {
        let is_nearer = apart(k, own, origin_value) > 0.0 && poles[values + k] < nearest.x;
        nearest = Quad(select(nearest.xy, vec2(poles[values + k], Real(k)), is_nearer), nearest.z + weight(k), 0.0);
    }
    passed[thread] = nearest;
    workgroupBarrier();
    nearest = Quad(FAR, Real(own), 0.0, 0.0);
    for (var other = thread - lane; other < thread - lane + params.lanes; other++) {
        let theirs = passed[other];
        let is_nearer = theirs.x < nearest.x || (theirs.x == nearest.x && theirs.y < nearest.y);
        nearest = Quad(select(nearest.xy, theirs.xy, is_nearer), nearest.z + theirs.z, 0.0);
    }
    workgroupBarrier();
    let next = u32(nearest.y);
    // The last root is within the sum of the weights.
    let gap = select(apart(next, own, origin_value), 2.5 * nearest.z, next == own);

    var sign = Real(1.0);
    var distance = gap * 0.5;
    var low = Real();
    var high = distance;
    var is_open = true;
    for (var iteration = 0u; iteration < params.most_iterations; iteration++) {
        // For the poles behind the root and those ahead: their terms, and then their slopes times the distance to the nearest.
        var sums = Quad();
        for (var k = lane; k < params.size && is_open; k += params.lanes) {
            let inverse = 1.0 / fma(apart(k, origin, origin_value), sign, -distance);
            let term = weight(k) * inverse;
            let terms = vec2(min(term, 0.0), max(term, 0.0));
            sums += Quad(terms, terms * fma(vec2(distance, gap - distance), vec2(inverse), vec2(minus_zero())));
        }
        passed[thread] = sums;
        workgroupBarrier();
        if is_open {
            sums = Quad();
            for (var other = thread - lane; other < thread - lane + params.lanes; other++) {
                sums += passed[other];
            }
            if iteration == 0u && next != own && 1.0 + sums.x + sums.y < 0.0 {
                sums = Quad(-sums.yx, sums.wz);
                origin = next;
                origin_value = poles[values + next];
                sign = -1.0;
            }
            let value = sign + sums.x + sums.y;
            low = select(low, distance, value < 0.0);
            high = select(distance, high, value < 0.0);
            // The model is `c − α/x + β/(1 − x)`, where x is the distance over the gap. That may underflow, and a square overflow.
            let c = value + sums.z - sums.w;
            let alpha = sums.z * (distance / gap);
            let beta = sums.w * (1.0 - distance / gap);
            let sum = c + alpha + beta;
            let size = 1.0 + sums.y - sums.x;
            let scaled = vec3(c - alpha + beta, alpha, beta) / size + minus_zero();
            let root = root_of(scaled.x * scaled.x + 4.0 * scaled.y * scaled.z) * size;
            let model = select((sum - root) / (2.0 * c) * gap, 2.0 * sums.z * distance / (sum + root), sum > 0.0);
            is_open = !(abs(value) < 4.0 * EPSILON * size || high - low < 4.0 * EPSILON * high);
            distance = select(select(distance, (low + high) * 0.5, is_open), model, is_finite(model) && model > low && model < high);
        }
        if is_open {
            atomicStore(&last_open, iteration + 1u);
        }
        workgroupBarrier();
        if thread == 0u {
            settled = atomicLoad(&last_open);
        }
        if workgroupUniformLoad(&settled) <= iteration {
            break;
        }
    }
    if lane == 0u && number <= last {
        roots[place(params.roots, matrix, 0u, own)] = origin_value;
        roots[place(params.roots, matrix, 1u, own)] = Real(origin) * params.spacing;
        roots[place(params.roots, matrix, 2u, own)] = select(distance * sign, not_a_number(), is_open);
    }
}
