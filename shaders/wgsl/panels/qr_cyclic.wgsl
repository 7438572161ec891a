// Householder QR, right-looking, of a tree's tiles of up to 256×64, in the registers of `cyclic.wgsl`. It writes no info.
//
// Its steps are those that `qr.wgsl` describes. Only a thread's first two rows can reach the diagonal.
{% include "panels/cyclic.wgsl" %}
{% include "panels/reflection.wgsl" %}
{% set downs, acrosses = range(8), range(2) %}

const COLS = 2u * EDGE;

var<workgroup> largest: array<atomic<u32>, COLS>;
// The step's column, with four of a thread's rows in each quad.
var<workgroup> column: array<Quad, 2u * EDGE>;
var<workgroup> head: array<Quad, COLS / 4u>;
var<workgroup> shares: array<Quad, EDGE * COLS / 4u>;
var<workgroup> totals: array<Real, COLS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if unfolded(workgroup, grid) >= params.batch {
        return;
    }
    join(unfolded(workgroup, grid), thread);
{% for down in downs %}{% for across in acrosses %}
    var held{{ down }}_{{ across }} = select(Quad(), loaded({{ down }}u, {{ across }}u, params.rows - 1u, params.cols - 1u), {{ down }}u * EDGE + row < params.rows);
{% endfor %}{% endfor %}
    if thread < COLS {
        atomicStore(&largest[thread], 0u);
    }
    workgroupBarrier();

    let upper_rows = row + EDGE * vec4(0u, 1u, 2u, 3u);
    for (var step = 0u; step < params.cols; step++) {
{% for across in acrosses %}
        if step / 4u == {{ across }}u * LANES + lane {
            let upper = Quad({% for down in range(4) %}lane_of(held{{ down }}_{{ across }}, step % 4u), {% endfor %});
            let lower = Quad({% for down in range(4, 8) %}lane_of(held{{ down }}_{{ across }}, step % 4u), {% endfor %});
            column[row] = select(Quad(), upper, upper_rows > vec4(step));
            column[EDGE + row] = lower;
            atomicMax(&largest[step], size_bits(max(select(Quad(), abs(upper), upper_rows >= vec4(step)), abs(lower))));
        }
{% endfor %}
        if row == step % EDGE {
{% for across in acrosses %}
            head[{{ across }}u * LANES + lane] = select(held0_{{ across }}, held1_{{ across }}, step >= EDGE);
{% endfor %}
        }
        workgroupBarrier();
        let unit = unit_for(atomicLoad(&largest[step]));
        let upper = first_product(column[row], Quad(1.0 / unit));
        let lower = first_product(column[EDGE + row], Quad(1.0 / unit));
        let squares = dot(upper, upper) + dot(lower, lower);
        let diagonal_head = head[step / 4u][step % 4u];
        let own_head = head[thread % COLS / 4u][thread % 4u];
{% for across in acrosses %}
        if {{ across }}u * EDGE < params.cols {
            var dots = Quad();
{% for down in downs %}
            dots = fma(Quad({{ "upper" if down < 4 else "lower" }}[{{ down % 4 }}]), held{{ down }}_{{ across }}, dots);
{% endfor %}
            // The step's column has the squares in its place.
            shares[{{ across }}u * THREADS + thread] = select(dots, Quad(squares), columns_of({{ across }}u) == vec4(step));
        }
{% endfor %}
{% for across in acrosses %}
        let head{{ across }} = head[{{ across }}u * LANES + lane];
{% endfor %}
        workgroupBarrier();
        if thread < params.cols {
            var sums = Quad();
            for (var first = 0u; first < THREADS; first += 4u * LANES) {
                let at = thread / EDGE * THREADS + first + thread % EDGE / 4u;
                sums += Quad({% for i in range(4) %}shares[at + {{ i }}u * LANES][thread % 4u], {% endfor %});
            }
            totals[thread] = (sums.x + sums.y) + (sums.z + sums.w);
        }
        workgroupBarrier();
        let reflection = reflection_of(diagonal_head, unit, totals[step]);
        if thread <= step {
            let product = fma(totals[thread], reflection.inverse, own_head);
            extra[place(params.extra, matrix, step, thread)] = select(product, reflection.inverse_tau, thread == step);
        }
        let upper_vector = select(upper * reflection.inverse, Quad(1.0), upper_rows == vec4(step));
        let lower_vector = lower * reflection.inverse;
{% for across in acrosses %}
        if step < {{ across + 1 }}u * EDGE && {{ across }}u * EDGE < params.cols {
            let cols = columns_of({{ across }}u);
            let products = fma(Quad(totals[cols.x], totals[cols.y], totals[cols.z], totals[cols.w]), Quad(reflection.inverse), head{{ across }});
            let weights = select(Quad(), -products / reflection.inverse_tau, cols > vec4(step));
{% for down in downs %}{% set name = "held" ~ down ~ "_" ~ across %}
            {{ name }} = fma(Quad({{ "upper" if down < 4 else "lower" }}_vector[{{ down % 4 }}]), weights, {{ name }});
{% endfor %}
            if step / EDGE == {{ across }}u {
{% for down in downs %}{% set name = "held" ~ down ~ "_" ~ across %}
{% if down < 2 %}
                {{ name }} = select({{ name }}, Quad(select(upper_vector[{{ down }}], reflection.diagonal, upper_rows[{{ down }}] == step)), (cols == vec4(step)) & vec4(upper_rows[{{ down }}] >= step));
{% else %}
                {{ name }} = select({{ name }}, Quad({{ "upper" if down < 4 else "lower" }}_vector[{{ down % 4 }}]), cols == vec4(step));
{% endif %}
{% endfor %}
            }
        }
{% endfor %}
    }

    // A loop, so that the stores are compiled once.
    for (var square = 0u; square < 16u; square++) {
        var values: Quad;
        switch square {
{% for down in downs %}{% for across in acrosses %}
            case {{ 2 * down + across }}u: { values = held{{ down }}_{{ across }}; }
{% endfor %}{% endfor %}
            default: {}
        }
        let cols = columns_of(square % 2u);
{% for i in range(4) %}
        if square / 2u * EDGE + row < params.rows && cols[{{ i }}] < params.cols {
            factors[factor_at(square / 2u * EDGE + row, cols[{{ i }}])] = values[{{ i }}];
        }
{% endfor %}
    }
}
