// Tests that a band is finite, and may copy it and compare it with its mirror image, in one pass.
//
// A thread takes squares of four rows by one quad, and `parts` thread groups share a matrix. They gather the findings of `check.rs` in the
// info's second word, whose high bits count them, and the last to arrive gives the status and leaves that word 0.
{% from "common/access.wgsl" import pack_at %}
{% include "panels/scalars.wgsl" %}

@group(0) @binding(0) var<uniform> params: CheckParams;
@group(0) @binding(1) var<storage, read_write> info: array<atomic<u32>>;
@group(0) @binding(2) var<storage, read_write> copies: array<Scalar>;
@group(0) @binding(3) var<storage, read> matrices: array<Scalar>;

const THREADS = {{ threads }}u;
const UPPER = 1u;
const LOWER = 2u;
const DIFFERENT = 4u;
const ARRIVAL = 8u;

var<workgroup> of_groups: array<atomic<u32>, THREADS>;

fn gathered(at: vec4<u32>) -> Quad {
    return {{ pack_at("matrices", pack) }};
}

fn are_finite(x: Quad) -> vec4<bool> {
    return vec4(is_finite(x.x), is_finite(x.y), is_finite(x.z), is_finite(x.w));
}

// Of one row's elements at `cols`, and their mirror images. The diagonal is read only if a pair is not equal.
fn findings_of(lower: Quad, upper: Quad, start: u32, row: u32, cols: vec4<u32>) -> u32 {
    if !all(are_finite(upper)) {
        return UPPER | DIFFERENT;
    }
    var findings = select(0u, UPPER, any(upper != Quad())) | select(0u, LOWER, any(lower != Quad()));
    if any(lower != upper) {
        let step = params.matrices.row_stride + params.matrices.col_stride;
        let tolerance = 0.1 * sqrt(abs(real_part(matrices[start + row * step]))) * sqrt(abs(real_parts(gathered(start + cols * step))));
        let drift = 1e-4 * {{ "max(abs(lower), abs(lower.yxwz))" if is_complex else "abs(lower)" }};
        findings |= select(0u, DIFFERENT, any(abs(lower - upper) > tolerance + drift));
    }
    return findings;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let thread_rank = thread % params.group_threads;
    let own_group = thread / params.group_threads;
    let thread_group = unfolded(workgroup, grid) * (THREADS / params.group_threads) + own_group;
    let exists = thread_group / params.parts < params.batch;
    let matrix = select(0u, thread_group / params.parts, exists);
    let across = (params.cols + PACK - 1u) / PACK;
    let squares = select(0u, (params.rows + 3u) / 4u * across, exists);
    let start = matrix_start(params.matrices, matrix);
    let status = matrix_start(params.info, matrix);
    atomicStore(&of_groups[thread], 0u);
    workgroupBarrier();

    var findings = 0u;
    var is_sound = true;
    for (var square = thread_group % params.parts * params.group_threads + thread_rank; square < squares; square += params.parts * params.group_threads) {
        // Neighbours go down bands of four squares, so that they share lines of memory in the mirror image too.
        let band_top = square / (4u * across) * 4u;
        let in_band = square - band_top * across;
        let height = min(4u, (params.rows + 3u) / 4u - band_top);
        let top = (band_top + in_band % height) * 4u;
        let left = in_band / height * PACK;
        if i32(left - top) + 3 < params.lowest || i32(left - top) - 3 > params.highest {
            continue;
        }
        // Past an edge, the last row or column is taken again.
        let cols = min(left + OF_LANES, vec4(params.cols - 1u));
{% for i in range(4) %}
        {
            let row = min(top + {{ i }}u, params.rows - 1u);
            let own = gathered(start + row * params.matrices.row_stride + cols * params.matrices.col_stride);
            let diagonals = vec4<i32>(cols) - i32(row);
            is_sound &= all(are_finite(own) | (diagonals < vec4(params.lowest)) | (diagonals > vec4(params.highest)));
            if params.copies.format != ABSENT {
                let at = place(params.copies, matrix, row, 0u) + cols;
{% for j in range(pack) %}
                copies[at[{{ 4 // pack * j }}]] = element_of(as_viewed(params.matrices, own), {{ j }}u);
{% endfor %}
            }
            if params.checks_symmetry != 0u {
                let mirror = conjugates_if(true, gathered(start + cols * params.matrices.row_stride + row * params.matrices.col_stride));
                let is_below = diagonals < vec4(0);
                findings |= findings_of(select(Quad(), own, is_below), select(Quad(), mirror, is_below), start, row, cols);
{% if is_complex %}
                // An element of the diagonal is its own mirror image.
                findings |= select(0u, UPPER | DIFFERENT, any((diagonals == vec4(0)) & (abs(own.yyww) > 0.05 * abs(own.xxzz))));
{% endif %}
            }
        }
{% endfor %}
    }
    if !is_sound {
        atomicMax(&info[status], NOT_FINITE);
    }
    if findings != 0u {
        atomicOr(&of_groups[own_group], findings);
    }
    workgroupBarrier();
    if params.checks_symmetry == 0u || thread_rank > 0u || !exists {
        return;
    }
    findings = atomicLoad(&of_groups[own_group]);
    if params.parts > 1u {
        atomicOr(&info[status + 1u], findings);
        findings = atomicAdd(&info[status + 1u], ARRIVAL);
        if findings / ARRIVAL < params.parts - 1u {
            return;
        }
        atomicStore(&info[status + 1u], 0u);
    }
    if (findings & UPPER) != 0u && findings % ARRIVAL != (UPPER | LOWER) {
        atomicMax(&info[status], NOT_SYMMETRIC);
    }
}
