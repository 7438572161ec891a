// Householder QR, right-looking, on the tiles of `tile.wgsl`.
//
// A step measures its column in a unit near its largest element, so no square overflows or vanishes.
// One round of dot products gives the norm, what the reflector takes from each later column, and its
// entry of the T factor with each earlier one. A message holds each column's product with the measured one, the
// unit, and the measured one's squares.
{% include "panels/mailbox.wgsl" %}

fn in_unit(message: Message, unit: Real) -> Message {
    let ratio = real_part(message.size) / unit;
    return Message(message.value * ratio, scalar(unit), message.other * ratio * ratio);
}

fn merge(a: Message, b: Message) -> Message {
    let first = in_unit(a, max(real_part(a.size), real_part(b.size)));
    let second = in_unit(b, real_part(first.size));
    return Message(first.value + second.value, first.size, first.other + second.other);
}

// Adds up each group's share of each column's product. Column `step` has the squares in its place.
fn gathered(step: u32, share: Scalar, unit: Real) -> Message {
    sizes[tile.leader + tile.thread_rank] = share;
    workgroupBarrier();
    var message = Message(Scalar(), scalar(unit), 0.0);
    for (var group = 0u; group < tile.groups; group++) {
        message.value += sizes[tile.leader + group * params.lanes + tile.col];
        message.other += real_part(sizes[tile.leader + group * params.lanes + step]);
    }
    return message;
}

// Makes the vector, and gives the tile's message, or else the whole panel's from the tiles' messages.
fn measure(step: u32, is_posted: bool) -> Message {
    var unit: Real;
    if is_posted {
        unit = best_of(Candidate(real_part(mailbox[message_at(step, min(tile.thread_rank, params.message_count - 1u), params.cols)]), 0u), params.message_count).size;
    } else {
        unit = max(min(largest(step).size, HUGE / params.headroom) * params.headroom, TINY);
    }
    let scale = 1.0 / unit;
    for (var quad = quad_from(step) + tile.thread_rank; quad < tile.quads; quad += params.group_threads) {
        room[quad_at(quad, params.cols)] = select(Quad(), room[quad_at(quad, step)] * scale, rows_of(quad) > vec4(step));
    }
    workgroupBarrier();
    var share = Scalar();
    if is_posted {
        for (var message = tile.group; message < params.message_count; message += tile.groups) {
            let posted = in_unit(read_message(step, message), unit);
            share += select(posted.value, scalar(posted.other), tile.col == step);
        }
    } else if tile.has_column {
        var shares = Quad();
        let own = select(tile.col, params.cols, tile.col == step);
        for (var quad = own_quad_from(step); quad < tile.quads; quad += tile.groups) {
            shares = plus_dots(shares, room[quad_at(quad, own)], room[quad_at(quad, params.cols)]);
        }
        share = total_of(shares);
    }
    return gathered(step, share, unit);
}

fn reflect_column(step: u32, message: Message, own_head: Scalar, diagonal_head: Scalar) {
    let scaled_head = scaled_by(diagonal_head, 1.0 / real_part(message.size));
    let norm = sqrt(plus_square(message.other, scaled_head));
    let diagonal = select(-norm, norm, real_part(scaled_head) < 0.0);
    // A column of zeros is reflected as if it were a unit vector.
    let inverse = select(ratio_of(scalar(1.0), scaled_head - scalar(diagonal)), Scalar(), norm == 0.0);
    let inverse_tau = select(-diagonal * conjugate(inverse), scalar(0.5), norm == 0.0);
    let product = plus_product(own_head, message.value, conjugate(inverse));
    if leads_column() && tile.col <= step {
        extra[place(params.extra, tile.matrix, step, tile.col)] = select(product, inverse_tau, tile.col == step);
    }
    keep_vector(step, inverse, diagonal * message.size);
    if tile.has_column && tile.col > step {
        let weight = ratio_of(product, inverse_tau);
        set_if_own(step, own_head - weight);
        subtract(step + 1u, weight, inverse);
    }
    workgroupBarrier();
}

fn check_rank() {
    if tile.group > 0u || tile.col >= params.end {
        return;
    }
    let divisor = divisor_of(real_part(element(tile.col, tile.col)));
    var ratios = Real();
    for (var quad = 0u; quad <= tile.col / PACK; quad++) {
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
    join_thread_group(unfolded(workgroup, grid), thread);
    load(false);
    for (var step = params.begin; step < params.end; step++) {
        var own_head = Scalar();
        var diagonal_head = Scalar();
        // The step that only starts is still writing them.
        if step != params.starting {
            own_head = head(step, tile.col);
            diagonal_head = head(step, step);
        }
        let message = measure(step, is_stepped() && step != params.starting);
        if step == params.starting {
            publish(step, message);
        } else {
            reflect_column(step, message, own_head, diagonal_head);
        }
    }
    if params.is_whole != 0u {
        check_rank();
    }
    store(false, 0u);
}
