// What four reductions have found so far, and how such states merge.

{% for name in reductions %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}

// Three reals for each state: first one for each result, from the earlier pieces, and then as many for each split.
@group(0) @binding(2) var<storage, read_write> states: array<Real>;

// An argmax's tag is the position of its value. A norm's value is a sum of squares, each divided by 4^tag.
struct States {
    values: Quad,
    tags: vec4<i32>,
}

fn empty_states() -> States {
    switch params.folding.reduction {
        case Sum, Mean: { return States(); }
        case Product: { return States(Quad(1.0), vec4(0)); }
        case Smallest: { return States(infinity(), vec4(0)); }
        case Norm: { return States(Quad(), vec4(-MOST_EXPONENT)); }
        default: { return States(-infinity(), vec4(0)); }
    }
}

fn merged(a: States, b: States) -> States {
    switch params.folding.reduction {
        case Sum, Mean: { return States(a.values + b.values, a.tags); }
        case Product: { return States(a.values * b.values, a.tags); }
        case Smallest: { return States(smaller(a.values, b.values), a.tags); }
        case Largest: { return States(larger(a.values, b.values), a.tags); }
        case Norm: {
            let is_lower = a.tags < b.tags;
            let ratios = two_to(-2 * abs(a.tags - b.tags));
            return States(fma(select(b.values, a.values, is_lower), ratios, select(a.values, b.values, is_lower)), max(a.tags, b.tags));
        }
        default: {
            let is_earlier = vec4<u32>(b.tags) < vec4<u32>(a.tags);
            let by_value = (a.values < b.values) | ((a.values == b.values) & is_earlier);
            let wins = select(by_value & !is_nan(a.values), is_earlier | !is_nan(a.values), is_nan(b.values));
            return States(select(a.values, b.values, wins), select(a.tags, b.tags, wins));
        }
    }
}

// A tag goes in two halves, each of which is exact as a real.
fn packed(own: States) -> mat3x4<Real> {
    return mat3x4(own.values, Quad(own.tags >> vec4(16u)), Quad(own.tags & vec4(0xffff)));
}

fn unpacked(values: Quad, high: Quad, low: Quad) -> States {
    return States(values, (vec4<i32>(high) << vec4(16u)) | vec4<i32>(low));
}

// Merges the states of the threads whose numbers differ only in the bits of `mask`. The whole workgroup calls it.
fn merged_over_threads(given: States, mask: u32, thread: u32) -> States {
    var own = given;
    let has_tags = params.folding.reduction >= Norm;
    for (var bits = mask; bits != 0u; bits &= bits - 1u) {
        let parts = packed(own);
        workgroupBarrier();
        room[thread] = parts[0];
        if has_tags {
            room[THREADS + thread] = parts[1];
            room[2u * THREADS + thread] = parts[2];
        }
        workgroupBarrier();
        let partner = thread ^ (bits & (0u - bits));
        var other = States(room[partner], own.tags);
        if has_tags {
            other = unpacked(other.values, room[THREADS + partner], room[2u * THREADS + partner]);
        }
        own = merged(own, other);
    }
    return own;
}

// Keeps the first of the four.
fn store_state(index: u32, own: States) {
    let parts = packed(own);
{% for part in range(3) %}
    states[3u * index + {{ part }}u] = parts[{{ part }}].x;
{% endfor %}
}

fn results_of(own: States) -> vec4<{{ "f64" if real == "f64" else "u32" }}> {
    var values = own.values;
    if params.folding.reduction == ArgMax {
        return vec4<{{ "f64" if real == "f64" else "u32" }}>(vec4<u32>(own.tags));
    } else if params.folding.reduction == Norm {
        values = root(values) * two_to(own.tags);
    } else if params.folding.reduction == Mean {
        values = divided(values, Quad(params.count));
    }
    return stored(values);
}

fn store_result(matrix: u32, row: u32, col: u32, result: {{ "f64" if real == "f64" else "u32" }}) {
    scatter(quad_places(params.out, matrix, row, col, 1u), 1u, vec4(result), params.out.format);
}
