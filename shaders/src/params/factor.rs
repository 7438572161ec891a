//! The parameters of the factorizations' shaders.

use bytemuck::{Pod, Zeroable};
use orthant_core::gpu::params::{Scalar, kernel_params};

use super::Operand;

kernel_params! {
    #[derive(Pod, Zeroable)]
    pub struct DeterminantParams {
        diagonals: Operand,
        records: Operand,
        out: Operand,
        batch: u32,
        n: u32,
        what: u32,
        /// Whether `out` holds the result for the earlier pieces.
        continues: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct ElementwiseParams {
        source: Operand,
        out: Operand,
        records: Operand,
        /// The order, or the pivots.
        guide: Operand,
        lowest: i32,
        highest: i32,
        ones: i32,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        /// The number of the top row, or the row of the first pivot.
        first: u32,
        window_top: u32,
        window_rows: u32,
        /// Columns from here on lie `skipped` further on in the window.
        skipped_start: u32,
        skipped: u32,
        task: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct RankParams {
        r: Operand,
        /// Two rows: the diagonal, and the sums so far.
        diagonals: Operand,
        records: Operand,
        /// Of the sum of the squares of a column over its diagonal element's.
        limit: Scalar,
        batch: u32,
        rows: u32,
        cols: u32,
        /// With `left`, where the block lies in R.
        top: u32,
        left: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct SolveParams {
        factors: Operand,
        couplings: Operand,
        records: Operand,
        b: Operand,
        x: Operand,
        batch: u32,
        /// The factors' rows.
        m: u32,
        /// Their triangles' rows.
        n: u32,
        b_rows: u32,
        x_rows: u32,
        cols: u32,
        quads: u32,
        members: u32,
        across: u32,
        /// This and the next four are `stage_codes`.
        permutes: u32,
        applies_qt: u32,
        forward: u32,
        backward: u32,
        applies_q: u32,
        /// Whether the factors lie in X's buffer, which can't be bound twice.
        shares_buffer: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct TileParams {
        source: Operand,
        factors: Operand,
        /// QR's couplings, or a panel's pivots.
        extra: Operand,
        records: Operand,
        notes: Operand,
        headroom: Scalar,
        rank_limit: Scalar,
        batch: u32,
        /// Of this piece of the panel, which starts at its row `top`.
        rows: u32,
        cols: u32,
        top: u32,
        /// The column of the whole matrix at which the panel starts.
        first: u32,
        tiles: u32,
        tile_rows: u32,
        pitch: u32,
        lanes: u32,
        members: u32,
        teams: u32,
        /// The notes in a set, without the diagonal's. It is 0 unless the panel is stepped.
        note_count: u32,
        /// With `end`, the steps to take part in.
        begin: u32,
        end: u32,
        /// A stepped panel only starts this step, and only finishes any other.
        starting: u32,
        /// Whether these are whole matrices, whose records and order it writes.
        is_whole: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct WholeParams {
        source: Operand,
        factors: Operand,
        records: Operand,
        couplings: Operand,
        rank_limit: Scalar,
        batch: u32,
        rows: u32,
        cols: u32,
    }
}
