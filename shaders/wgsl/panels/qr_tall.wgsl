// Householder QR, right-looking, on the panel of `tall.wgsl`. Its steps are those that `qr.wgsl` describes.
{% include "panels/tall.wgsl" %}

// A multiple of the lanes.
const GATHERERS = 32u;

var<workgroup> shares: array<Quad, THREADS + GATHERERS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    load(workgroup.x, thread);
    for (var step = 0u; step < params.cols; step++) {
        let unit = max(min(start_step(step, thread).size, HUGE / params.headroom) * params.headroom, TINY);
        let scale = 1.0 / unit;
        var dots = Quad();
        var squares = Quad();
{% for four in range(held // 4) %}
        {
            let measured = first_product(column[column_at({{ four }}u)], Quad(scale));
            squares = fma(measured, measured, squares);
            dots += mat4x4({% for i in range(4) %}held{{ 4 * four + i }}, {% endfor %}) * measured;
        }
{% endfor %}
        // The step's column has the squares in its place.
        dots.x = select(dots.x, dot(squares, Quad(1.0)), lane == step / 4u);
        shares[thread] = dots;
        workgroupBarrier();
        if thread < GATHERERS {
            for (var other = 1u; other < THREADS / GATHERERS; other++) {
                dots += shares[thread + other * GATHERERS];
            }
            shares[THREADS + thread] = dots;
        }
        workgroupBarrier();
        dots = Quad();
        var below = 0.0;
        for (var first = THREADS; first < THREADS + GATHERERS; first += params.lanes) {
            dots += shares[first + lane];
            below += shares[first + step / 4u].x;
        }

        let scaled_head = fma(head[step / 4u].x, scale, minus_zero());
        let norm = sqrt(fma(scaled_head, scaled_head, below));
        let diagonal = select(-norm, norm, scaled_head < 0.0);
        // A column of zeros is reflected as if it were a unit vector.
        let inverse = select(1.0 / (scaled_head - diagonal), 0.0, norm == 0.0);
        let inverse_tau = select(-diagonal * inverse, 0.5, norm == 0.0);
        let products = fma(dots, Quad(inverse), head[lane]);
        for (var i = 0u; i < 4u && group == step; i++) {
            let col = columns_of(step)[i];
            if col <= step {
                extra[place(params.extra, matrix, step, col)] = select(products[i], inverse_tau, col == step);
            }
        }
        held0.x = select(held0.x, diagonal * unit, group == step && lane == step / 4u);
{{ end_step("products / inverse_tau", "first_product(values, Quad(scale)) * inverse", "1.0") }}
    }
    store();
}
