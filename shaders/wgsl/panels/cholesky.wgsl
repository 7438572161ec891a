// Cholesky of a square, right-looking, on one tile of `tile.wgsl`. Above the diagonal it leaves anything.
{% include "panels/tile.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    join_thread_group(unfolded(workgroup, grid), thread);
    load(true);
    for (var step = 0u; step < params.cols; step++) {
        let pivot = real_part(element(step, step));
        var estimate = not_a_number();
        if is_finite(pivot) && pivot > 0.0 {
            estimate = inverseSqrt(pivot);
        } else {
            status = max(status, failure_at(params.first + step) + u32(!is_finite(pivot)));
        }
        // One step of Newton's method takes the estimate to within rounding.
        let near = pivot * estimate;
        let root = fma(fma(-near, near, pivot), 0.5 * estimate, near);
        for (var quad = quad_from(step) + tile.thread_rank; quad < tile.quads; quad += params.group_threads) {
            let values = divide(room[quad_at(quad, step)], Divisor(1.0, root, estimate));
            room[quad_at(quad, params.cols)] = select(Quad(), values, rows_of(quad) > vec4(step));
        }
        workgroupBarrier();
        keep_vector(step, scalar(1.0), scalar(root));
        // Neighbours start together, so that they read the vector together.
        if tile.has_column && tile.col > step {
            subtract(max(step + 1u, tile.col & ~31u), conjugate(element(tile.col, params.cols)), scalar(1.0));
        }
        workgroupBarrier();
    }
    store(true, 0u);
}
