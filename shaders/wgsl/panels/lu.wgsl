// LU with partial pivoting, right-looking, on the tiles of `tile.wgsl`. A message holds a tile's best
// row: its values, its element in the step's column, and its number.
{% include "panels/mailbox.wgsl" %}

var<workgroup> pivots: array<u32, THREADS>;

fn merge(a: Message, b: Message) -> Message {
    if size_of(b.size) > size_of(a.size) {
        return b;
    }
    return a;
}

fn own_best(step: u32) -> Message {
    let row = largest(step).place;
    return Message(element(row, min(tile.col, params.cols - 1u)), element(row, step), encode_row(row));
}

fn best_posted(step: u32) -> Message {
    let own = min(tile.thread_rank, params.message_count - 1u);
    return read_message(step, best_of(Candidate(size_of(mailbox[message_at(step, own, params.cols)]), own), params.message_count).place);
}

// Gives whether it swapped.
fn eliminate(step: u32, best: Message) -> u32 {
    let pivot_row = decode_row(best.other);
    let old = head(step, tile.col);
    let old_diagonal = spread(head(step, step));
    let divisor = scalar_divisor_of(select(best.size, scalar(1.0), is_zero(best.size)));
    if is_zero(best.size) {
        status = max(status, failure_at(params.first + step));
    }
    if tile.thread_rank == 0u {
        pivots[tile.leader + step] = pivot_row;
    }
    if params.is_whole == 0u && tile.thread_rank == 0u && leads_column() {
        extra[place(params.extra, tile.matrix, 0u, step)] = params.first + pivot_row;
    }
    for (var quad = quad_from(step) + tile.thread_rank; quad < tile.quads; quad += params.group_threads) {
        let values = select(room[quad_at(quad, step)], old_diagonal, rows_of(quad) == vec4(pivot_row));
        room[quad_at(quad, params.cols)] = select(Quad(), divide_by_scalar(values, divisor), rows_of(quad) > vec4(step));
    }
    workgroupBarrier();
    keep_vector(step, scalar(1.0), best.size);
    if tile.has_column && tile.col != step {
        set_if_own(pivot_row, old);
        set_if_own(step, best.value);
        if tile.col > step {
            subtract(step + 1u, best.value, scalar(1.0));
        }
    }
    workgroupBarrier();
    return u32(pivot_row != step);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    join_thread_group(unfolded(workgroup, grid), thread);
    load(false);
    var swaps = 0u;
    for (var step = params.begin; step < params.end; step++) {
        var best: Message;
        if is_stepped() && step != params.starting {
            best = best_posted(step);
        } else {
            best = own_best(step);
        }
        if step == params.starting {
            publish(step, best);
        } else {
            swaps += eliminate(step, best);
        }
    }
    for (var row = tile.thread_rank; row < tile.rows && params.is_whole != 0u; row += params.group_threads) {
        var origin = row;
        for (var step = params.end; step > 0u; step--) {
            let pivot = pivots[tile.leader + step - 1u];
            origin = select(select(origin, step - 1u, origin == pivot), pivot, origin == step - 1u);
        }
        extra[place(params.extra, tile.matrix, row, 0u)] = origin;
    }
    store(false, swaps);
}
