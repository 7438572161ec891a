//! About how long a plan takes. The constants are fitted to an H100.

use orthant_core::ops::{Format, GemmOp};

use super::plan::{FEW_ROWS, Plan};
use super::variants::{Engine, PipelinedKernel, Tile};
use crate::driver::Card;

impl Plan {
    /// About how long it takes. A tile is bound by its arithmetic, or by what the cache can bring to one processor.
    pub fn clocks(&self, op: &GemmOp<'_>, card: &Card) -> f64 {
        const BYTES_A_CLOCK: f64 = 36.0;
        const MEMORY_BYTES_A_CLOCK: f64 = 12.5;
        let overlapped = |a: f64, b: f64| a.max(b) + 0.1 * a.min(b);
        let ([batch, m, n, k], PipelinedKernel { engine, inputs, tile: Tile { height, width, cluster }, .. }) =
            (op.dimensions(), self.kernel);
        let (bytes, area) = ((inputs.planes() * inputs.format().bytes()) as f64, (height * width) as f64);
        let share = match engine {
            Engine::FewRows => 0.75,
            Engine::Splitting => 1.8,
            Engine::Mma if inputs.format() != Format::F64 => 0.55,
            Engine::Mma | Engine::Hopper => 0.9,
        };
        // A line that straddles two of the cache's takes twice as long to copy.
        let straddles = [op.a.view, op.b.view]
            .iter()
            .any(|view| !view.has_rows_aligned_to(64) && !view.t().has_rows_aligned_to(64));
        let bytes_a_clock =
            if straddles && self.repacks == [false; 2] { BYTES_A_CLOCK / 2.0 } else { BYTES_A_CLOCK };
        let step = overlapped(
            area / (share * inputs.peak()),
            (height.min(m) + (width / cluster).min(n)) as f64 * bytes / bytes_a_clock,
        );
        let waves = self.tiles(op).div_ceil((card.processors / cluster).max(1)) as f64;
        // A block that splits relies on another to hide its waits.
        let waves = if engine == Engine::Splitting { waves + 0.2 * (waves % 2.0) } else { waves };
        let streaming =
            (batch * (m + n)) as f64 * k as f64 * bytes / (MEMORY_BYTES_A_CLOCK * card.processors as f64);
        let finishing = if self.is_joined {
            1500.0
        } else if self.slices > 1 {
            4000.0 + (self.slices * op.out.len()) as f64 * 0.5 / card.processors as f64
        } else {
            0.0
        };
        let summing = waves * (step * self.slice_depth.min(k) as f64 + 500.0 + area / 16.0);
        // With few rows, memory is kept busy only if each processor has a block's copies in flight.
        let idleness = if m <= FEW_ROWS && engine == Engine::Hopper {
            (card.processors as f64 / self.tiles(op) as f64).max(1.0).powf(0.25)
        } else {
            1.0
        };
        overlapped(summing, streaming * idleness) + finishing
    }
}
