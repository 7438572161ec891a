//! The parameters of the factorizations' shaders.

use bytemuck::{Pod, Zeroable};
use orthant_core::gpu::params::{Scalar, kernel_params};

use super::Operand;

kernel_params! {
    #[derive(Pod, Zeroable)]
    pub struct CheckParams {
        matrices: Operand,
        copies: Operand,
        info: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        /// With the next, the band.
        lowest: i32,
        highest: i32,
        group_threads: u32,
        parts: u32,
        checks_symmetry: u32,
    }

    /// Most of it is as in [`SolveParams`].
    #[derive(Pod, Zeroable)]
    pub struct EstimateParams {
        factors: Operand,
        t_factors: Operand,
        info: Operand,
        out: Operand,
        batch: u32,
        m: u32,
        n: u32,
        quads: u32,
        group_threads: u32,
        forward: u32,
        backward: u32,
        method: u32,
    }

    /// A dispatch has a workgroup for each strip of each matrix, in one row.
    #[derive(Pod, Zeroable)]
    pub struct StripParams {
        /// The panel's transpose.
        columns: Operand,
        /// LU's pivots, or QR's T factor.
        extra: Operand,
        info: Operand,
        headroom: Scalar,
        rows: u32,
        cols: u32,
        /// The quads from one column to the next.
        pitch: u32,
        strips: u32,
        /// The first column of the strip to factor. In the last dispatch, it is past the end.
        next: u32,
        /// The panel's first row and column in its matrix.
        first: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct CyclicParams {
        /// The matrices, or the square at the top of a panel.
        source: Operand,
        factors: Operand,
        info: Operand,
        /// QR's T factors, or LU's permutation.
        extra: Operand,
        headroom: Scalar,
        batch: u32,
        /// Of this piece of the panel, which starts at its row `top`.
        rows: u32,
        cols: u32,
        top: u32,
        /// The column of the whole matrix at which the panel starts.
        first: u32,
        /// The workgroups for each matrix.
        tiles: u32,
        /// Whether these are whole matrices, whose info it replaces.
        is_whole: u32,
    }

    /// A dispatch has its workgroups in one row.
    #[derive(Pod, Zeroable)]
    pub struct ChainParams {
        /// All of B, less what earlier links subtracted.
        rest: Operand,
        /// This link's rows.
        x: Operand,
        square: Operand,
        /// Some of the rows that are still to solve, in the square's columns.
        beside: Operand,
        sides: u32,
        /// The workgroups for each right-hand side of each matrix.
        workers: u32,
        /// The square's first row, and its rows.
        first: u32,
        order: u32,
        /// The same of `beside`.
        top: u32,
        rows: u32,
        is_unit: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct PermutationParams {
        pivots: Operand,
        permutation: Operand,
        batch: u32,
        /// Of this piece of the permutation, which starts at its row `top`.
        rows: u32,
        top: u32,
        /// The row of the first pivot.
        first: u32,
        count: u32,
        /// Whether `permutation` holds what the later pivots add up to.
        continues: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct SwapParams {
        source: Operand,
        out: Operand,
        pivots: Operand,
        batch: u32,
        /// Two for each swap.
        moves: u32,
        cols: u32,
        lanes: u32,
        /// The row of the first pivot.
        first: u32,
        /// The rows of the matrix that are bound.
        window_top: u32,
        window_rows: u32,
        /// Columns from here on lie `skipped` further on in the window.
        skipped_start: u32,
        skipped: u32,
        /// Whether this is the second pass.
        delivers: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct SolveParams {
        factors: Operand,
        permutation: Operand,
        t_factors: Operand,
        info: Operand,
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
        group_threads: u32,
        across: u32,
        /// This and the next three are `stage_codes`.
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
        /// QR's T factors, LU's permutation, or a panel's pivots.
        extra: Operand,
        info: Operand,
        mailbox: Operand,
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
        group_threads: u32,
        thread_groups: u32,
        /// The messages in a set, without the diagonal's. It is 0 unless the panel is stepped.
        message_count: u32,
        /// With `end`, the steps to take part in.
        begin: u32,
        end: u32,
        /// A stepped panel only starts this step, and only finishes any other.
        starting: u32,
        /// Whether these are whole matrices, whose info it replaces.
        is_whole: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct WholeParams {
        source: Operand,
        factors: Operand,
        info: Operand,
        /// QR's T factors, or LU's permutation.
        extra: Operand,
        rank_limit: Scalar,
        batch: u32,
        rows: u32,
        cols: u32,
    }
}
