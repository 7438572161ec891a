//! About how long a plan takes, which serves only to rank the plans of one engine.
//!
//! The constants are fitted to an H100's times for every tile and count of slices, over many shapes.

use orthant_core::ops::tiling::Quads;
use orthant_core::ops::{Format, GemmOp};

use super::engine::FEW_ROWS;
use super::plan::Plan;
use super::variants::{Engine, PipelinedKernel, Tile};
use crate::driver::Card;

/// What memory brings to each processor.
const MEMORY_BYTES_A_CLOCK: f64 = 13.3;

/// What an engine achieves, and what it pays in clocks.
struct Rates {
    /// Its arithmetic on an idle card, over `Inputs::peak`.
    share: f64,
    /// How much slower that is on a full card, whose clock falls.
    crowding: f64,
    /// What the cache brings to one processor.
    bytes_a_clock: f64,
    /// How much of the shorter of two activities the longer fails to hide.
    unhidden: f64,
    /// To start and end a tile, and for each of its elements.
    tile: [f64; 2],
    /// For a kernel that adds up slices.
    second_kernel: f64,
    /// For each slice that a cluster adds up.
    joined_slice: f64,
}

impl Rates {
    fn of(kernel: &PipelinedKernel) -> Self {
        let usual = Self {
            share: 1.15,
            crowding: 0.0,
            bytes_a_clock: 72.0,
            unhidden: 0.2,
            tile: [220.0, 0.32],
            second_kernel: 10_500.0,
            joined_slice: 900.0,
        };
        match kernel.engine {
            Engine::Hopper => Self { crowding: 0.42, joined_slice: 1150.0, ..usual },
            Engine::Splitting => Self { share: 1.35, ..usual },
            // Reading B from shared memory takes as long as six more rows would, and each block starts with an empty ring.
            Engine::FewRows => {
                Self { share: 0.57 / (1.0 + 6.0 / kernel.tile.height as f64), tile: [2000.0, 0.32], ..usual }
            }
            Engine::Mma => Self {
                share: if kernel.inputs.format() == Format::F64 { 0.9 } else { 0.55 },
                bytes_a_clock: 36.0,
                unhidden: 0.1,
                tile: [500.0, 0.0625],
                second_kernel: 4000.0,
                ..usual
            },
        }
    }

    fn overlapped(&self, a: f64, b: f64) -> f64 {
        a.max(b) + self.unhidden * a.min(b)
    }
}

/// What one kernel costs for one product, however k is sliced. Times are in clocks.
pub struct Costs {
    kernel: PipelinedKernel,
    rates: Rates,
    depth: usize,
    area: f64,
    /// The tiles of one slice, for each processor.
    load: f64,
    /// One step of k in one tile.
    step: f64,
    /// Reading the factors from memory.
    streaming: f64,
    /// Writing one slice's sums, and reading them back.
    sums: f64,
    has_few_rows: bool,
}

impl Costs {
    /// `whole` has one slice. The factors' lines may each `straddle` two of the cache's, which doubles their cost.
    pub fn new(op: &GemmOp<'_>, card: &Card, whole: &Plan, straddle: bool) -> Self {
        let ([batch, m, n, k], kernel, processors) = (op.dimensions(), whole.kernel, card.processors as f64);
        let (Tile { height, width, cluster }, rates) = (kernel.tile, Rates::of(&kernel));
        let (area, bytes) =
            ((height * width) as f64, (kernel.inputs.planes() * kernel.inputs.format().bytes()) as f64);
        let lines = (height.min(m) + (width / cluster).min(n)) * (1 + usize::from(straddle));
        let load = whole.tiles(op) as f64 / (card.processors / cluster).max(1) as f64;
        // Memory is read 256 bytes at a time, and blocks that share those drift apart over a long k.
        let shares_reads = kernel.quads[1] == Quads::Outer && (width as f64) * bytes < 256.0;
        let drifts = m <= FEW_ROWS && shares_reads && load > 1.0 && k >= 2048;
        Self {
            kernel,
            depth: k,
            area,
            load,
            step: rates.overlapped(
                area / (rates.share * kernel.inputs.peak()),
                lines as f64 * bytes / rates.bytes_a_clock,
            ),
            streaming: (batch * (m + n)) as f64 * k as f64 * bytes * if drifts { 1.1 } else { 1.0 }
                / (MEMORY_BYTES_A_CLOCK * processors),
            sums: 0.45 * (batch * m * n) as f64 / processors,
            has_few_rows: m <= FEW_ROWS,
            rates,
        }
    }

    /// It is bound by its tiles or by memory, and then has its slices to add.
    pub fn of(&self, plan: &Plan) -> f64 {
        let load = self.load * plan.slices as f64;
        // With few rows, memory is kept busy only if each processor has a block's copies in flight.
        let is_starved = self.has_few_rows && self.kernel.engine == Engine::Hopper && load < 1.0;
        let streaming = if is_starved { self.streaming / load.sqrt().sqrt() } else { self.streaming };
        self.rates.overlapped(self.summing(load, plan.slice_depth.min(self.depth) as f64), streaming)
            + self.adding(plan.slices, plan.is_joined)
    }

    /// No plan with this many `slices`, or more, costs less.
    pub fn least(&self, slices: usize) -> f64 {
        self.rates.overlapped(self.load * self.step * self.depth as f64, self.streaming)
            + self.adding(slices, false).min(self.adding(slices, true))
    }

    /// The busiest processor's tiles, each of `depth`.
    fn summing(&self, load: f64, depth: f64) -> f64 {
        // Less a little, so that rounding never adds a wave to a full one.
        let (rates, waves) = (&self.rates, (load - 1e-9) as usize + 1);
        // A skewed factor takes so many instructions that a block alone is no quicker than one among neighbours.
        let waves = if self.kernel.has_skewed_b { waves.max(self.kernel.residents()) } else { waves };
        let tile = self.step * depth * (1.0 + rates.crowding * load / waves as f64)
            + rates.tile[0]
            + rates.tile[1] * self.area;
        // These blocks rely on a neighbour to hide their waits, and an odd one has none.
        let waiting = match self.kernel.engine {
            Engine::Splitting => 0.45 * tile,
            Engine::Hopper if self.kernel.residents() == 2 => 116.0 * depth / self.kernel.depth() as f64,
            Engine::Hopper | Engine::FewRows | Engine::Mma => 0.0,
        };
        let starting = if self.kernel.tile.cluster > 1 { 2000.0 } else { 0.0 };
        starting + waves as f64 * tile + (waves % 2) as f64 * waiting
    }

    fn adding(&self, slices: usize, is_joined: bool) -> f64 {
        match slices {
            1 => 0.0,
            _ if is_joined => 1850.0 + self.rates.joined_slice * slices as f64 + 0.17 * self.area,
            _ => self.rates.second_kernel + slices as f64 * self.sums,
        }
    }
}
