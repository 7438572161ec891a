// Householder QR, right-looking, on the tiles of `tile.wgsl`.
//
// A step measures its column in a unit near its largest element, so no square overflows or vanishes.
// One round of dot products gives the norm, what the reflector takes from each later column, and its
// coupling with each earlier one. A note holds each column's product with the measured one, the
// unit, and the measured one's squares.
{% include "factor/notes.wgsl" %}

fn in_unit(note: Note, unit: Real) -> Note {
    let ratio = note.size / unit;
    return Note(note.value * ratio, unit, note.other * ratio * ratio);
}

fn merge(a: Note, b: Note) -> Note {
    let first = in_unit(a, max(a.size, b.size));
    let second = in_unit(b, first.size);
    return Note(first.value + second.value, first.size, first.other + second.other);
}

// Adds up each group's share of each column's product. Column `step` has the squares in its place.
fn gathered(step: u32, share: Real, unit: Real) -> Note {
    sizes[tile.leader + tile.member] = share;
    workgroupBarrier();
    var note = Note(0.0, unit, 0.0);
    for (var group = 0u; group < tile.groups; group++) {
        note.value += sizes[tile.leader + group * params.lanes + tile.col];
        note.other += sizes[tile.leader + group * params.lanes + step];
    }
    return note;
}

// Makes the vector, and gives the tile's note, or else the whole panel's from the tiles' notes.
fn measure(step: u32, is_noted: bool) -> Note {
    var unit: Real;
    if is_noted {
        unit = best_of(Candidate(notes[note_at(step, min(tile.member, params.note_count - 1u), params.cols)], 0u), params.note_count).size;
    } else {
        unit = max(min(largest(step).size, HUGE / params.headroom) * params.headroom, TINY);
    }
    let scale = 1.0 / unit;
    for (var quad = quad_from(step) + tile.member; quad < tile.quads; quad += params.members) {
        room[quad_at(quad, params.cols)] = select(Quad(), room[quad_at(quad, step)] * scale, rows_of(quad) > vec4(step));
    }
    workgroupBarrier();
    var shares = Quad();
    if is_noted {
        for (var note = tile.group; note < params.note_count; note += tile.groups) {
            let noted = in_unit(read_note(step, note), unit);
            shares.x += select(noted.value, noted.other, tile.col == step);
        }
    } else if tile.has_column {
        let own = select(tile.col, params.cols, tile.col == step);
        for (var quad = own_quad_from(step); quad < tile.quads; quad += tile.groups) {
            shares = fma(room[quad_at(quad, own)], room[quad_at(quad, params.cols)], shares);
        }
    }
    return gathered(step, (shares.x + shares.y) + (shares.z + shares.w), unit);
}

fn reflect_column(step: u32, note: Note, own_head: Real, diagonal_head: Real) {
    let scaled_head = diagonal_head * (1.0 / note.size);
    let norm = sqrt(scaled_head * scaled_head + note.other);
    let diagonal = select(-norm, norm, scaled_head < 0.0);
    // A column of zeros is reflected as if it were a unit vector.
    let inverse = select(1.0 / (scaled_head - diagonal), Real(0.0), norm == 0.0);
    let inverse_tau = select(-diagonal * inverse, Real(0.5), norm == 0.0);
    let product = own_head + note.value * inverse;
    if leads_column() && tile.col <= step {
        extra[place(params.extra, tile.matrix, step, tile.col)] = select(product, inverse_tau, tile.col == step);
    }
    keep_vector(step, inverse, diagonal * note.size);
    if tile.has_column && tile.col > step {
        let weight = product / inverse_tau;
        set_if_own(step, own_head - weight);
        subtract(step + 1u, weight, inverse);
    }
    workgroupBarrier();
}

fn check_rank() {
    if tile.group > 0u || tile.col >= params.end {
        return;
    }
    let divisor = divisor_of(element(tile.col, tile.col));
    var ratios = Real();
    for (var quad = 0u; quad <= tile.col / 4u; quad++) {
        let values = select(Quad(), divide(room[quad_at(quad, tile.col)], divisor), rows_of(quad) <= vec4(tile.col));
        ratios += dot(values, values);
    }
    if is_dependent(ratios, params.rank_limit) {
        status = failure_at(tile.col);
    }
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    join_team(unfolded(workgroup, grid), thread);
    load(false);
    for (var step = params.begin; step < params.end; step++) {
        var own_head = Real();
        var diagonal_head = Real();
        // The step that only starts is still writing them.
        if step != params.starting {
            own_head = head(step, tile.col);
            diagonal_head = head(step, step);
        }
        let note = measure(step, is_stepped() && step != params.starting);
        if step == params.starting {
            publish(step, note);
        } else {
            reflect_column(step, note, own_head, diagonal_head);
        }
    }
    if params.is_whole != 0u {
        check_rank();
    }
    store(false, 0u);
}
