//! The parameters of the factorizations' kernels.

use orthant_core::gpu::params::{Pointer, kernel_params};

use crate::params::Operand;

kernel_params! {
    pub struct ChainParams {
        triangle: Operand,
        x: Operand,
        notes: Pointer,
        n: u32,
        cols: u32,
        tag: u32,
        is_unit: u32,
    }

    pub struct ColumnsParams {
        source: Operand,
        factors: Operand,
        couplings: Operand,
        rows: u32,
        cols: u32,
    }

    pub struct CyclicParams {
        /// It may be the factors themselves.
        source: Operand,
        factors: Operand,
        records: Operand,
        size: u32,
    }

    pub struct DeterminantParams {
        diagonals: Operand,
        records: Operand,
        out: Operand,
        batch: u32,
        n: u32,
        what: u32,
    }

    pub struct ElementwiseParams {
        from: Operand,
        to: Operand,
        /// The records, or the order.
        guide: Operand,
        lowest: i64,
        highest: i64,
        ones: i64,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        first: u32,
        task: u32,
    }

    pub struct RankParams {
        r: Operand,
        records: Operand,
        /// Of the sum of the squares of a column over its diagonal element's.
        limit: f64,
        n: u32,
    }

    pub struct RowsParams {
        /// It may be the factors themselves.
        source: Operand,
        factors: Operand,
        /// A panel's pivots.
        extra: Operand,
        records: Operand,
        exchange: Pointer,
        batch: u32,
        rows: u32,
        cols: u32,
        first: u32,
        tiles: u32,
        members: u32,
        /// The tag of the first step's exchange.
        tag: u32,
        /// Whether these are whole matrices, whose records and order it writes.
        is_whole: u32,
    }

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
        /// This and the rest are `stage_codes`.
        permutes: u32,
        applies_qt: u32,
        forward: u32,
        backward: u32,
        applies_q: u32,
    }

    pub struct SwapParams {
        matrices: Operand,
        pivots: Operand,
        /// Without the skipped ones.
        cols: u32,
        skipped_start: u32,
        skipped_len: u32,
        first: u32,
        count: u32,
    }

    pub struct TileParams {
        source: Operand,
        factors: Operand,
        /// QR's couplings, or a panel's pivots.
        extra: Operand,
        records: Operand,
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
        members: u32,
        /// The tag of the first step's exchange.
        tag: u32,
        /// Whether these are whole matrices, whose records and order it writes.
        is_whole: u32,
    }
}
