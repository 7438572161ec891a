// What the kernels of attention share: the output, and the sums of the slices.
{% from "common/access.wgsl" import scattered_output %}
{% include "common/real.wgsl" %}
{% include "common/operand.wgsl" %}
{% include "common/formats.wgsl" %}

@group(0) @binding(0) var<uniform> params: AttentionParams;
{{ scattered_output(real) }}
@group(0) @binding(2) var<storage, read_write> partials: array<Quad>;

const THREADS = {{ threads }}u;
// The largest score starts here, so that −∞ is never taken from itself.
const FLOOR = -0x1.fffffep127f;

// The first quad of a slice of one query.
fn partial_start(head: u32, query: u32, slice: u32) -> u32 {
    return ((head * params.shape.queries + query) * params.shape.slices + slice) * (params.shape.value_width / 4u + 1u);
}

fn finish(head: u32, query: u32, quad: u32, sums: Quad, total: f32) {
    // The largest weight is 1, unless all are 0. A NaN is in the sums too.
    scatter(quad_places(params.out, head, query, 4u * quad, 4u), 4u, encode(sums / max(total, 1.0), params.out.format), params.out.format);
}

// Finishes a quad of a query, or leaves it for `merge.wgsl`.
fn put(head: u32, query: u32, slice: u32, quad: u32, sums: Quad, largest: f32, total: f32) {
    if params.shape.slices == 1u {
        finish(head, query, quad, sums, total);
        return;
    }
    partials[partial_start(head, query, slice) + quad] = sums;
    if quad == 0u {
        partials[partial_start(head, query, slice) + params.shape.value_width / 4u] = Quad(largest, total, 0.0, 0.0);
    }
}
