// Householder QR, right-looking, on the strips of `strips.wgsl`. A strip that is already factored takes its dot products with
// each later reflector too, for the T factor.
{% include "panels/strips.wgsl" %}
{% include "panels/reflection.wgsl" %}

// The threads that add up one column's shares, and the quads from one of theirs to the next: odd, to use other banks.
const GATHERERS = 32u / WIDTH;
const PITCH = THREADS / 4u / GATHERERS + 1u;

var<workgroup> shares: array<Real, 32u * 4u * PITCH>;
var<workgroup> gathered: array<Real, 32>;

fn share(col: u32, vector: Column, column: Column) {
    var sums = vector[0] * column[0];
{% for quad in range(1, quads) %}
    sums = fma(vector[{{ quad }}], column[{{ quad }}], sums);
{% endfor %}
    shares[(col * GATHERERS + rank / (THREADS / GATHERERS)) * 4u * PITCH + rank % (THREADS / GATHERERS)] = (sums.x + sums.y) + (sums.z + sums.w);
}

fn gather() {
    workgroupBarrier();
    if rank < 32u {
        var sums = Quad();
        for (var quad = 0u; quad < PITCH - 1u; quad++) {
            let at = 4u * (rank * PITCH + quad);
            sums += Quad(shares[at], shares[at + 1u], shares[at + 2u], shares[at + 3u]);
        }
        gathered[rank] = (sums.x + sums.y) + (sums.z + sums.w);
    }
    workgroupBarrier();
}

fn total(col: u32) -> Real {
    return {% for part in range(32 // width) %}{{ "" if loop.first else " + " }}gathered[col * GATHERERS + {{ part }}u]{% endfor %};
}

fn reflect_by(done: u32, left: u32) {
    let end = min(done + WIDTH, params.cols);
    var vector = from_diagonal(with_zeros_past_end(fetch(done)), done, 1.0);
    var fetched = fetch(done + 1u);
    for (var step = done; step < end; step++) {
        let inverse_tau = extra[place(params.extra, matrix, step, step)];
{% for col in range(width) %}
        share({{ col }}u, vector, held{{ col }});
{% endfor %}
        gather();
        if left > done {
{% for col in range(width) %}
            held{{ col }} = minus_times(held{{ col }}, vector, total({{ col }}u) / inverse_tau);
{% endfor %}
        } else if rank < WIDTH {
            extra[place(params.extra, matrix, step, left + rank)] = total(rank);
        }
        // A compiler moves loads towards their use, but not past the end of the loop.
        vector = from_diagonal(with_zeros_past_end(fetched), step + 1u, 1.0);
        fetched = fetch(min(step + 2u, end - 1u));
    }
}

fn factor(left: u32, steps: u32) {
    for (var step = left; step < left + steps; step++) {
        share_head(step);
        let unit = unit_for(largest_from(step).y);
        let measured = from_diagonal(Column({% for quad in range(quads) %}first_product(held0[{{ quad }}], Quad(1.0 / unit)), {% endfor %}), step, 0.0);
{% for col in range(width) %}
        share({{ col }}u, measured, {{ "held" ~ col if col else "measured" }});
{% endfor %}
        gather();
        let reflection = reflection_of(heads[head_at(step, 0u)], unit, total(0u));
        let col = left + (step + rank) % WIDTH;
        if rank < WIDTH && col <= step {
            let product = fma(total(rank), reflection.inverse, heads[head_at(step, rank)]);
            extra[place(params.extra, matrix, step, col)] = select(product, reflection.inverse_tau, col == step);
        }
        var finished = Column({% for quad in range(quads) %}measured[{{ quad }}] * reflection.inverse, {% endfor %});
        let vector = from_diagonal(finished, step, 1.0);
        finished[0] = select(from_diagonal(finished, step, reflection.diagonal)[0], held0[0], rows_of(0u) < vec4(step));
{% for col in range(1, width) %}
        let product{{ col }} = fma(total({{ col }}u), reflection.inverse, heads[head_at(step, {{ col }}u)]);
        held{{ col - 1 }} = minus_times(held{{ col }}, vector, select(0.0, product{{ col }} / reflection.inverse_tau, step + {{ col }}u < left + WIDTH));
{% endfor %}
        held{{ width - 1 }} = finished;
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    join(workgroup.x / params.strips, thread);
    let left = workgroup.x % params.strips * WIDTH;
    if left + WIDTH == params.next || (params.next == 0u && left > 0u) {
        return;
    }
    load(left);
    if params.next > 0u {
        reflect_by(params.next - WIDTH, left);
    }
    var turns = 0u;
    if left == params.next {
        turns = min(WIDTH, params.cols - left);
        factor(left, turns);
    }
    if left >= params.next {
        store(left, turns);
    }
}
