//! Launches a pipelined kernel, in pieces whose copies fit their workspace.

use orthant_core::backend::{GemmOp, Input, View};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::Quads;
use orthant_core::runtime::{all_or_nothing, is_rehearsing};

use super::params::{GemmParams, Guard, HopperParams, Maps, Range};
use super::plan::{self, Plan, REPACKED_BYTES};
use super::repack::{as_lines, repacked_bytes};
use super::variants::{Engine, Inputs};
use crate::Result;
use crate::driver::{Grid, Start, TensorMap};
use crate::kernel::Kernel;
use crate::launcher::{Launcher, Slot};

/// The lines of a box in `gemm/hopper.cuh`.
const BOX_ROWS: usize = 64;
/// A factor whose elements are each used no more often than this keeps a kernel waiting for memory.
const STREAMING_USES: usize = 256;

/// A and B, each with its contiguous axis last, and with a matrix that is repeated named once.
fn lines_of<'a>(op: &GemmOp<'a>, plan: &Plan) -> [Input<'a>; 2] {
    let factors = [op.a, op.b.map(View::t)];
    [0, 1].map(|side| {
        let lines = factors[side].map(|factor| as_lines(factor, plan.kernel.quads[side]));
        if lines.view.strides[0] == 0 { Input::new(lines.view.batches(0..1), op.out.batch()) } else { lines }
    })
}

impl Launcher {
    pub(super) fn run_pipelined(&mut self, op: &GemmOp<'_>, plan: Plan) -> Result<()> {
        let (lines, [batch, m, n, _]) = (lines_of(op, &plan), op.dimensions());
        let bytes = [0, 1].map(|side| {
            if plan.repacks[side] { repacked_bytes(&lines[side].view, plan.kernel.inputs) } else { 0 }
        });
        // Taken whole, so that it doesn't grow from piece to piece.
        let mut rooms = [None, None];
        for (side, slot) in [Slot::A, Slot::B].into_iter().enumerate().filter(|&(side, _)| plan.repacks[side])
        {
            rooms[side] = Some(self.workspace(slot, bytes[side].min(REPACKED_BYTES))?);
        }
        if let Some(side) = bytes.iter().position(|&bytes| bytes > REPACKED_BYTES) {
            let halves = |len: usize, unit: usize| {
                [0..len.div_ceil(2 * unit) * unit, len.div_ceil(2 * unit) * unit..len]
            };
            let pieces = match side {
                _ if lines[side].view.batch() > 1 => halves(batch, 1).map(|outputs| op.batches(outputs)),
                0 => halves(m, 256).map(|rows| op.block(rows, 0..n)),
                _ => halves(n, 256).map(|cols| op.block(0..m, cols)),
            };
            return all_or_nothing(|| {
                pieces.iter().try_for_each(|piece| {
                    match plan::choose(piece, &self.card, &mut self.known_plans) {
                        Some(plan) => self.run_pipelined(piece, plan),
                        None => self.gemm(piece),
                    }
                })
            });
        }

        let mut guard = Guard::default();
        let whole = (plan.kernel.inputs == Inputs::Split).then(|| tiling::tiled(op, &self.gpu()));
        if let Some(whole) = whole {
            // Both products are queued, so the second must have all that it needs before the first is.
            self.prepare(&[Kernel::Split, Kernel::Pipelined(plan.kernel), Kernel::Product(whole.kernel)])?;
            if whole.slices > 1 {
                self.prepare_slices(op, whole.slices)?;
            }
            let ranges = self.workspace(Slot::Ranges, 2 * size_of::<Range>())?;
            if !is_rehearsing() {
                ranges.clear()?;
            }
            guard = Guard { ranges: ranges.address(), is_split: true };
        }
        let mut readable = lines;
        for (side, room) in rooms.iter().enumerate().filter_map(|(side, room)| Some((side, room.as_ref()?))) {
            readable[side].view = self.repack(
                lines[side].view,
                plan.kernel.inputs,
                room,
                guard.ranges + (side * size_of::<Range>()) as u64,
            )?;
        }
        self.launch_pipelined(op, &plan, readable, guard)?;
        whole.map_or(Ok(()), |whole| self.launch_ordinary(op, &whole, Guard { is_split: false, ..guard }))
    }

    fn launch_pipelined(
        &mut self,
        op: &GemmOp<'_>,
        plan: &Plan,
        lines: [Input<'_>; 2],
        guard: Guard,
    ) -> Result<()> {
        let Plan { kernel, repacks: _, slices, slice_depth, is_joined } = *plan;
        let [a, b] = [0, 1].map(|side| lines[side].map(|lines| as_lines(lines, kernel.quads[side])).into());
        let (tiles, cluster) = (plan.tiles(op.dimensions()), kernel.tile.cluster);
        let grid = Grid {
            blocks: tiles,
            threads: kernel.threads(),
            shared_bytes: kernel.stages().1,
            start: match if is_joined { slices } else { cluster } {
                1 => Start::Early,
                size => Start::InClusters(size),
            },
        };
        let launch = |launcher: &mut Self, params: GemmParams| {
            let params = GemmParams { a, b, ..params };
            if kernel.engine != Engine::Hopper {
                // SAFETY: the kernel was planned for these views.
                return unsafe { launcher.launch_grid(Kernel::Pipelined(kernel), &grid, &params) };
            }
            let term_map = |term: Option<View<'_>>| {
                term.filter(|_| kernel.fuses_halves)
                    .map_or(Ok(TensorMap::default()), |term| launcher.map_of(&term, BOX_ROWS, false))
            };
            // `Share::PIECE` in `gemm/hopper.cu`.
            let piece_rows = [kernel.tile.height, kernel.tile.width / cluster];
            let maps = |side: usize, uses: usize| {
                let (view, streams) = (lines[side].view, uses <= STREAMING_USES);
                let planes =
                    View { shape: [view.batch() * kernel.inputs.planes(), view.rows(), view.cols()], ..view };
                match kernel.quads[side] {
                    Quads::Inner => launcher.maps_of(&planes, piece_rows[side], streams),
                    Quads::Outer => launcher.map_of(&planes, BOX_ROWS, streams).map(Maps::filling),
                }
            };
            let [gate, addend] = plan::gate_and_addend(op).map(term_map);
            let arguments = HopperParams {
                a: maps(0, op.out.cols())?,
                b: maps(1, op.out.rows())?,
                gate: gate?,
                addend: addend?,
                gemm: params,
                a_batch: lines[0].view.batch() as u32,
                b_batch: lines[1].view.batch() as u32,
                tiles: tiles as u32,
            };
            // In the background, a block gives its processor up after each tile, so that a panel can have it.
            let staying = (launcher.card.processors * kernel.tile.residents / cluster).max(1);
            let blocks = cluster
                * if is_joined || launcher.context.is_background() { tiles } else { tiles.min(staying) };
            // SAFETY: as above.
            unsafe { launcher.launch_grid(Kernel::Pipelined(kernel), &Grid { blocks, ..grid }, &arguments) }
        };
        if is_joined {
            launch(
                self,
                GemmParams { is_joined: 1, ..GemmParams::new(op, guard).sliced((slices, slice_depth)) },
            )
        } else {
            self.in_slices(op, (slices, slice_depth), guard, launch)
        }
    }
}
