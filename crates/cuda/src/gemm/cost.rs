//! About how long a plan takes, which serves only to rank the plans of one engine.
//!
//! The constants are fitted to an H100's times for every tile and count of slices, over many shapes.

use orthant_core::ops::{Format, GemmOp};

use super::plan::{FEW_ROWS, Plan};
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
        };
        match kernel.engine {
            Engine::Hopper => Self { crowding: 0.42, ..usual },
            Engine::Splitting => Self { share: 1.35, ..usual },
            // Reading B from shared memory takes as long as six more rows would.
            Engine::FewRows => Self { share: 0.57 / (1.0 + 6.0 / kernel.tile.height as f64), ..usual },
            Engine::Mma => Self {
                share: if kernel.inputs.format() == Format::F64 { 0.9 } else { 0.55 },
                crowding: 0.0,
                bytes_a_clock: 36.0,
                unhidden: 0.1,
                tile: [500.0, 0.0625],
                second_kernel: 4000.0,
            },
        }
    }

    fn overlapped(&self, a: f64, b: f64) -> f64 {
        a.max(b) + self.unhidden * a.min(b)
    }
}

impl Plan {
    /// It is bound by its tiles or by memory, and then has its slices to add.
    pub fn clocks(&self, op: &GemmOp<'_>, card: &Card) -> f64 {
        let rates = Rates::of(&self.kernel);
        let adding = if self.is_joined {
            1850.0 + 900.0 * self.slices as f64 + 0.17 * self.area()
        } else if self.slices > 1 {
            rates.second_kernel + 0.45 * (self.slices * op.out.len()) as f64 / card.processors as f64
        } else {
            0.0
        };
        rates.overlapped(self.summing(op, card, &rates), self.streaming(op, card)) + adding
    }

    fn area(&self) -> f64 {
        (self.kernel.tile.height * self.kernel.tile.width) as f64
    }

    fn element_bytes(&self) -> f64 {
        (self.kernel.inputs.planes() * self.kernel.inputs.format().bytes()) as f64
    }

    /// One step of k, which is bound by its arithmetic or by what the cache can bring.
    fn step(&self, op: &GemmOp<'_>, rates: &Rates) -> f64 {
        let ([_, m, n, _], Tile { height, width, cluster }) = (op.dimensions(), self.kernel.tile);
        // A line that straddles two of the cache's takes twice as long to copy.
        let straddles = self.repacks == [false; 2]
            && [op.a.view, op.b.view]
                .iter()
                .any(|view| !view.has_rows_aligned_to(64) && !view.t().has_rows_aligned_to(64));
        let lines = (height.min(m) + (width / cluster).min(n)) * (1 + usize::from(straddles));
        rates.overlapped(
            self.area() / (rates.share * self.kernel.inputs.peak()),
            lines as f64 * self.element_bytes() / rates.bytes_a_clock,
        )
    }

    /// The busiest processor's tiles.
    fn summing(&self, op: &GemmOp<'_>, card: &Card, rates: &Rates) -> f64 {
        let (kernel, depth) = (self.kernel, self.slice_depth.min(op.dimensions()[3]) as f64);
        let each = self.tiles(op) as f64 / (card.processors / kernel.tile.cluster).max(1) as f64;
        let waves = each.ceil();
        let tile = self.step(op, rates) * depth * (1.0 + rates.crowding * each / waves)
            + rates.tile[0]
            + rates.tile[1] * self.area();
        // These blocks rely on a neighbour to hide their waits, and an odd one has none.
        let waiting = match kernel.engine {
            Engine::Splitting => 0.45 * tile,
            Engine::Hopper if kernel.residents() == 2 => 116.0 * depth / kernel.depth() as f64,
            Engine::Hopper | Engine::FewRows | Engine::Mma => 0.0,
        };
        waves * tile + waves % 2.0 * waiting
    }

    /// Reading the factors from memory.
    fn streaming(&self, op: &GemmOp<'_>, card: &Card) -> f64 {
        let ([batch, m, n, k], processors) = (op.dimensions(), card.processors as f64);
        // With few rows, memory is kept busy only if each processor has a block's copies in flight.
        let idleness = if m <= FEW_ROWS && self.kernel.engine == Engine::Hopper {
            (processors / self.tiles(op) as f64).max(1.0).powf(0.25)
        } else {
            1.0
        };
        (batch * (m + n)) as f64 * k as f64 * self.element_bytes() * idleness
            / (MEMORY_BYTES_A_CLOCK * processors)
    }
}
