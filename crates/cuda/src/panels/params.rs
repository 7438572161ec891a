//! The parameters of the factorizations' kernels.

use orthant_core::gpu::params::{Pointer, kernel_params};

use crate::params::Operand;

kernel_params! {
    pub struct ChainParams {
        triangle: Operand,
        x: Operand,
        mailbox: Pointer,
        n: u32,
        cols: u32,
        tag: u32,
        is_unit: u32,
    }

    pub struct CheckParams {
        matrices: Operand,
        to: Operand,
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

    pub struct ColumnsParams {
        source: Operand,
        factors: Operand,
        t_factors: Operand,
        rows: u32,
        cols: u32,
    }

    pub struct CyclicParams {
        source: Operand,
        factors: Operand,
        info: Operand,
        size: u32,
    }

    pub struct EstimateParams {
        /// The normwise estimate's solve, with the statuses to write as its X.
        solve: SolveParams,
        condition_limit: f64,
        normwise_limit: f64,
        least_unknown: f64,
        method: u32,
    }

    pub struct GraphParams {
        panel: Operand,
        info: Operand,
        /// How many tasks have been taken, and then how many each row of tiles has finished.
        progress: Pointer<u32>,
        batch: u32,
        rows: u32,
        cols: u32,
        tiles_down: u32,
        first: u32,
    }

    pub struct PermutationParams {
        pivots: Operand,
        permutation: Operand,
        count: u32,
        rows: u32,
    }

    pub struct RowsParams {
        /// It may be the factors themselves.
        source: Operand,
        factors: Operand,
        /// LU's permutation, or a panel's pivots.
        extra: Operand,
        info: Operand,
        exchange: Pointer,
        batch: u32,
        rows: u32,
        cols: u32,
        first: u32,
        tiles: u32,
        group_threads: u32,
        /// The tag of the first step's exchange.
        tag: u32,
        /// Whether these are whole matrices, whose info it replaces.
        is_whole: u32,
        checks_symmetry: u32,
        /// Whether the blocks of a panel are a cluster, and have no mailbox.
        is_cluster: u32,
    }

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
        /// This and the rest are `stage_codes`.
        applies_qt: u32,
        forward: u32,
        backward: u32,
        applies_q: u32,
    }

    pub struct SwapParams {
        matrices: Operand,
        pivots: Operand,
        /// The columns of a block.
        lanes: u32,
        /// Without the skipped ones.
        cols: u32,
        skipped_start: u32,
        skipped_len: u32,
        first: u32,
        count: u32,
    }

    pub struct TriangleParams {
        triangle: Operand,
        x: Operand,
        n: u32,
        cols: u32,
        pitch: u32,
        /// The right-hand sides of a block.
        width: u32,
        is_unit: u32,
    }

    pub struct TileParams {
        source: Operand,
        factors: Operand,
        /// QR's T factors, LU's permutation, or a panel's pivots.
        extra: Operand,
        info: Operand,
        exchange: Pointer,
        spill: Pointer,
        headroom: f64,
        rank_limit: f64,
        batch: u32,
        rows: u32,
        cols: u32,
        first: u32,
        tiles: u32,
        tile_rows: u32,
        pitch: u32,
        lanes: u32,
        group_threads: u32,
        /// The tag of the first step's exchange.
        tag: u32,
        /// Whether these are whole matrices, whose info it replaces.
        is_whole: u32,
    }
}
