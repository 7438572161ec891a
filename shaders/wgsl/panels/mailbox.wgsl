// A panel too tall for one tile is *stepped*: it has a workgroup for each tile, and a dispatch for each step. A
// dispatch finishes one step, and leaves messages in a *mailbox* towards the next, so no workgroup waits for another.
// A message holds a value for each column, a size and one more number. Steps alternate between two sets
// of messages, and the last message of a set is the diagonal's row.
{% include "panels/tile.wgsl" %}

// Columns `params.cols` and the next are the size and the other number.
fn message_at(step: u32, message: u32, col: u32) -> u32 {
    return place(params.mailbox, tile.matrix, step % 2u * (params.message_count + 1u) + message, col);
}

// What a tile, or all of them together, found for this thread's column.
struct Message {
    value: Scalar,
    size: Scalar,
    other: Real,
}

fn read_message(step: u32, message: u32) -> Message {
    let col = min(tile.col, params.cols - 1u);
    return Message(mailbox[message_at(step, message, col)], mailbox[message_at(step, message, params.cols)], real_part(mailbox[message_at(step, message, params.cols + 1u)]));
}

// Later pieces of a panel add to the messages that its first piece left.
fn publish(step: u32, own: Message) {
    var message = own;
    if params.top > 0u {
        message = merge(read_message(step, tile.index), own);
    }
    storageBarrier();
    if tile.group == 0u && tile.has_column {
        mailbox[message_at(step, tile.index, tile.col)] = message.value;
        if tile.has_diagonal {
            mailbox[message_at(step, params.message_count, tile.col)] = element(step, tile.col);
        }
        if tile.col == 0u {
            mailbox[message_at(step, tile.index, params.cols)] = message.size;
            mailbox[message_at(step, tile.index, params.cols + 1u)] = scalar(message.other);
        }
    }
}

// An element of the diagonal's row, as it was when the step started.
fn head(step: u32, col: u32) -> Scalar {
    if is_stepped() {
        return mailbox[message_at(step, params.message_count, min(col, params.cols - 1u))];
    }
    return element(step, col);
}
