// Where a workgroup's tile of HEIGHT×WIDTH outputs lies, and which steps of k it sums.

// Tiles are rasterised down bands this tall, so that workgroups that run together share both operands in cache.
const BAND = 8u;

struct TilePlace {
    output: u32,
    matrix: u32,
    top: u32,
    left: u32,
    begin: u32,
    end: u32,
    is_needed: bool,
}

fn tile_place(index: u32) -> TilePlace {
    let down = (params.m + HEIGHT - 1u) / HEIGHT;
    let across = (params.n + WIDTH - 1u) / WIDTH;
    let output = quotient(index, down * across);
    let tile = index - output * down * across;
    let band_top = quotient(tile, BAND * across) * BAND;
    let band_height = min(BAND, down - band_top);
    let in_band = tile - band_top * across;
    let column = quotient(in_band, band_height);
    let top = (band_top + in_band - column * band_height) * HEIGHT;
    let left = column * WIDTH;
    let diagonal = i32(left) - i32(top);
    let is_needed = index < params.workgroups && diagonal + i32(WIDTH) > params.lowest && diagonal - i32(HEIGHT) < params.highest;
    let matrix = quotient(output, params.split_k);
    let begin = (output - matrix * params.split_k) * params.k_per_slice;
    return TilePlace(output, matrix, top, left, begin, min(params.k, begin + params.k_per_slice), is_needed);
}
