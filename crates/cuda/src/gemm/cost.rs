//! About how long a plan takes, which serves only to rank the plans of one engine.
//!
//! The constants are fitted to the times of every tile and split-K, over many shapes, on an H100.
//! Those of `Engine::Hopper` are fitted to an H200's as well, and those of `Engine::Ampere` to an H200's alone.

use orthant_core::backend::Format;
use orthant_core::gpu::tiling::Major;

use super::engine::streams_weights;
use super::plan::Plan;
use super::tiles::Tile;
use super::variants::{Engine, PipelinedKernel};
use crate::driver::Card;

/// What memory brings to each SM.
const MEMORY_BYTES_A_CLOCK: f64 = 13.3;

/// What an engine achieves, and what it pays in clocks.
struct Rates {
    /// Its arithmetic on an idle card, over `Inputs::peak`.
    share: f64,
    /// How much slower that is on a full card, whose clock falls.
    crowding: f64,
    /// What the cache brings to one SM.
    bytes_a_clock: f64,
    /// How much of the shorter of two activities the longer fails to hide.
    unhidden: f64,
    /// To start and end a tile, and for each of its elements.
    tile: [f64; 2],
    /// For the second kernel of split-K.
    second_kernel: f64,
    /// For a cluster reduction, for each of its slices, and for each of a tile's elements.
    cluster_reduction: [f64; 3],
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
            cluster_reduction: [1850.0, 900.0, 0.17],
        };
        match kernel.engine {
            Engine::Hopper => Self {
                share: 1.29,
                crowding: 0.2,
                bytes_a_clock: 105.0,
                tile: [860.0, 0.067],
                second_kernel: 7300.0,
                cluster_reduction: [1550.0, 470.0, 0.13],
                ..usual
            },
            Engine::Splitting => Self { share: 1.35, ..usual },
            // Reading B from shared memory takes as long as six more rows would, and each block starts with an
            // empty pipeline.
            Engine::FewRows => {
                Self { share: 0.57 / (1.0 + 6.0 / kernel.tile.height as f64), tile: [2000.0, 0.32], ..usual }
            }
            // A block that has an SM to itself has nothing to hide its start and its end behind.
            Engine::Ampere => Self {
                share: 0.65,
                bytes_a_clock: 60.0,
                unhidden: 0.3,
                tile: if kernel.tile.blocks_per_sm == 1 { [1500.0, 0.14] } else { [700.0, 0.113] },
                second_kernel: 9000.0,
                ..usual
            },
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

/// What one kernel costs for one product, with any split-K. Times are in clocks.
pub struct Costs {
    kernel: PipelinedKernel,
    rates: Rates,
    depth: usize,
    area: f64,
    /// The tiles of one slice, for each SM.
    load: f64,
    /// One step of k in one tile.
    step: f64,
    /// Reading the operands from memory.
    streaming: f64,
    /// Writing one slice's sums, and reading them back.
    sums: f64,
    /// What the usual epilogue takes beyond the one that fuses halves.
    unfused: f64,
    /// Whether Hopper's kernel has few rows, so that only its reading of B counts.
    streams_in_boxes: bool,
}

impl Costs {
    /// `whole` has one slice. The operands' rows may each `straddle` two cache lines, which doubles their cost.
    pub fn new(dimensions: [usize; 4], card: &Card, whole: &Plan, straddle: bool) -> Self {
        let ([batch, m, n, k], kernel, sms) = (dimensions, whole.kernel, card.sms as f64);
        let (Tile { height, width, cluster, .. }, rates) = (kernel.tile, Rates::of(&kernel));
        let (area, bytes) =
            ((height * width) as f64, (kernel.inputs.planes() * kernel.inputs.format().bytes()) as f64);
        // Sharing B spares the cache, but not the way into an SM, which otherwise limits.
        let rows_loaded = match straddle {
            true => 2 * (height.min(m) + width.min(n) / cluster),
            false => height.min(m) + width.min(n),
        };
        let load = whole.tiles(dimensions) as f64 / (card.sms / cluster).max(1) as f64;
        let is_hopper = kernel.engine == Engine::Hopper;
        // The cache misses some of what other tiles read again.
        let readings = if is_hopper && m > height * cluster { 1.15 } else { 1.0 };
        Self {
            kernel,
            depth: k,
            area,
            load,
            step: rates.overlapped(
                area / (rates.share * kernel.inputs.peak()),
                rows_loaded as f64 * bytes / rates.bytes_a_clock,
            ),
            streaming: readings * (batch * (m + n)) as f64 * k as f64 * bytes / (MEMORY_BYTES_A_CLOCK * sms),
            sums: 0.45 * (batch * m * n) as f64 / sms,
            unfused: if kernel.fuses_halves { 0.35 * (batch * m * n) as f64 / sms } else { 0.0 },
            streams_in_boxes: is_hopper && streams_weights(dimensions),
            rates,
        }
    }

    /// It is bound by its tiles or by memory, and then has its split-K slices to add.
    pub fn of(&self, plan: &Plan) -> f64 {
        let load = self.load * plan.split_k as f64;
        let streaming =
            self.streaming * if self.streams_in_boxes { self.hindrance(plan.split_k) } else { 1.0 };
        let summing = self.summing(load, plan.k_per_slice.min(self.depth) as f64);
        // Large clusters are placed unevenly.
        let uneven = if plan.reduces_in_cluster && plan.split_k > 2 { 0.05 * summing } else { 0.0 };
        let saved = if plan.kernel.fuses_halves { self.unfused } else { 0.0 };
        self.rates.overlapped(summing, streaming)
            + self.adding(plan.split_k, plan.reduces_in_cluster)
            + uneven
            - saved
    }

    /// How much longer than at memory's own speed B takes to read.
    fn hindrance(&self, split_k: usize) -> f64 {
        let (Tile { width, blocks_per_sm, .. }, load) = (self.kernel.tile, self.load);
        // The next product can't start beside a block that has an SM to itself, and memory idles till it does.
        let blocks_the_next = blocks_per_sm == 1 && split_k == 1 && load > 0.5 && load <= 1.0;
        // Memory is read 256 bytes at a time, and blocks that share those drift apart over a long k.
        let drifts = self.kernel.majors[1] == Major::Mn && load > 1.0 && self.depth >= 2048;
        let is_too_narrow = width == 64 && (drifts || blocks_per_sm > 1);
        // It takes a third of the SMs to keep memory busy, which a last wave may lack. Split-K doesn't mend that.
        let thinness =
            if load > 1.0 && load.fract() > 0.0 { load.max(load.floor() + 0.35) / load } else { 1.0 };
        thinness * if blocks_the_next { 1.1 } else { 1.0 } * if is_too_narrow { 1.05 } else { 1.0 }
    }

    /// No plan with this `split_k`, or a larger one, costs less.
    pub fn least(&self, split_k: usize) -> f64 {
        self.rates.overlapped(self.load * self.step * self.depth as f64, self.streaming)
            + self.adding(split_k, false).min(self.adding(split_k, true))
            - if split_k == 1 { self.unfused } else { 0.0 }
    }

    /// The busiest SM's tiles, each of `depth`.
    fn summing(&self, load: f64, depth: f64) -> f64 {
        // Less a little, so that rounding never adds a wave to a full one.
        let (rates, waves) = (&self.rates, (load - 1e-9) as usize + 1);
        let Tile { cluster, blocks_per_sm, .. } = self.kernel.tile;
        // An unaligned operand takes so many instructions that a block alone is no quicker than one among neighbours.
        let waves = if self.kernel.has_unaligned_b { waves.max(blocks_per_sm) } else { waves };
        let work = self.step * depth * (1.0 + rates.crowding * load / waves as f64);
        let ends = rates.tile[0] + rates.tile[1] * self.area;
        // Blocks that share an SM hide each other's waits, and an odd one has no neighbour.
        let (count, odd) = (waves as f64, (waves % 2) as f64);
        match self.kernel.engine {
            Engine::FewRows | Engine::Mma => count * (work + ends),
            Engine::Ampere => count.max(0.6 * blocks_per_sm as f64) * (work + ends),
            Engine::Splitting => (count + 0.45 * odd) * (work + ends),
            Engine::Hopper => {
                // Small tiles read so much that, in a long run, the card's clock falls.
                let is_wasteful = waves > blocks_per_sm && self.area < 128.0 * 128.0;
                let works = if is_wasteful { 1.25 * count } else { count };
                match blocks_per_sm {
                    1 => works * work + count * ends + if cluster > 1 { 150.0 } else { 0.0 },
                    _ => (works + 0.2 * odd) * work + (0.4 + 0.6 * count) * ends,
                }
            }
        }
    }

    fn adding(&self, split_k: usize, reduces_in_cluster: bool) -> f64 {
        let [fixed, each_slice, each_element] = self.rates.cluster_reduction;
        match split_k {
            1 => 0.0,
            _ if reduces_in_cluster => fixed + each_slice * split_k as f64 + each_element * self.area,
            _ => self.rates.second_kernel + split_k as f64 * self.sums,
        }
    }
}
