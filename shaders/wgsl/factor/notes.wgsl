// A panel too tall for one tile is *stepped*: it has a workgroup for each tile, and a dispatch for each step. A
// dispatch finishes one step, and leaves *notes* towards the next, so no workgroup waits for another.
// A note holds a value for each column, a size and one more number. Steps alternate between two sets
// of notes, and the last note of a set is the diagonal's row.
{% include "factor/tile.wgsl" %}

// Columns `params.cols` and the next are the size and the other number.
fn note_at(step: u32, note: u32, col: u32) -> u32 {
    return place(params.notes, tile.matrix, step % 2u * (params.note_count + 1u) + note, col);
}

// What a tile, or all of them together, found for this thread's column.
struct Note {
    value: Real,
    size: Real,
    other: Real,
}

fn read_note(step: u32, note: u32) -> Note {
    let col = min(tile.col, params.cols - 1u);
    return Note(notes[note_at(step, note, col)], notes[note_at(step, note, params.cols)], notes[note_at(step, note, params.cols + 1u)]);
}

// Later pieces of a panel add to the notes that its first piece left.
fn publish(step: u32, own: Note) {
    var note = own;
    if params.top > 0u {
        note = merge(read_note(step, tile.index), own);
    }
    storageBarrier();
    if tile.group == 0u && tile.has_column {
        notes[note_at(step, tile.index, tile.col)] = note.value;
        if tile.has_diagonal {
            notes[note_at(step, params.note_count, tile.col)] = element(step, tile.col);
        }
        if tile.col == 0u {
            notes[note_at(step, tile.index, params.cols)] = note.size;
            notes[note_at(step, tile.index, params.cols + 1u)] = note.other;
        }
    }
}

// An element of the diagonal's row, as it was when the step started.
fn head(step: u32, col: u32) -> Real {
    if is_stepped() {
        return notes[note_at(step, params.note_count, min(col, params.cols - 1u))];
    }
    return element(step, col);
}
