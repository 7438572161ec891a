//! Launches a pipelined kernel, after the copies of its operands that the plan asks for.

use orthant_core::backend::{GemmOp, Input, View};
use orthant_core::gpu::tiling::{Launch, Major};

use super::params::{AmpereParams, GemmParams, Guard, HopperParams, Maps, Range};
use super::plan::{self, Plan};
use super::repack::{as_stored, repacked_bytes};
use super::schedule::stored_operands;
use super::unfused::variant_for;
use super::variants::Engine;
use crate::Result;
use crate::driver::TensorMap;
use crate::kernel::Kernel;
use crate::launcher::{Launcher, Slot};

/// The rows of a box in `gemm/hopper.cuh`.
const BOX_ROWS: usize = 64;
/// An operand whose elements are each used no more often than this keeps a kernel waiting for memory.
const STREAMING_USES: usize = 256;

fn variant(plan: &Plan, op: &GemmOp<'_>) -> Kernel {
    variant_for(Kernel::Pipelined(plan.kernel), op, plan.split_k > 1 && !plan.reduces_in_cluster)
}

impl Launcher {
    pub(super) fn run_pipelined(
        &mut self,
        op: &GemmOp<'_>,
        plan: &Plan,
        fallback: Option<&Launch>,
        mut guard: Guard,
    ) -> Result<()> {
        let (stored, inputs) = (stored_operands(op, plan), plan.kernel.inputs);
        if let Some(fallback) = fallback {
            // At their first use, these compile side by side.
            let plain = variant_for(Kernel::Product(fallback.kernel), op, fallback.split_k > 1);
            self.prepare(&[Kernel::Split, variant(plan, op), plain])?;
            guard = Guard { ranges: self.guard_for_splitting()?.ranges, is_split: true, ..guard };
        }
        let [a_workspace, b_workspace] = [(0, Slot::A), (1, Slot::B)].map(|(side, slot)| {
            plan.repacks[side]
                .then(|| self.workspace(slot, repacked_bytes(&stored[side].view, inputs)))
                .transpose()
        });
        let (workspaces, mut readable) = ([a_workspace?, b_workspace?], stored);
        for (side, workspace) in
            workspaces.iter().enumerate().filter_map(|(side, workspace)| Some((side, workspace.as_ref()?)))
        {
            let range = guard.ranges + (side * size_of::<Range>()) as u64;
            readable[side].view = self.repack(stored[side].view, inputs, workspace, range)?;
        }
        self.launch_pipelined(op, plan, readable, guard)?;
        fallback
            .map_or(Ok(()), |fallback| self.launch_ordinary(op, fallback, Guard { is_split: false, ..guard }))
    }

    /// The guard of a split product, whose ranges have seen no value yet.
    pub(super) fn guard_for_splitting(&mut self) -> Result<Guard> {
        let ranges = self.workspace(Slot::Ranges, 2 * size_of::<Range>())?;
        let guard = Guard { ranges: ranges.address(), is_split: true, ..Guard::default() };
        self.clear(ranges).map(|()| guard)
    }

    pub(super) fn launch_pipelined(
        &mut self,
        op: &GemmOp<'_>,
        plan: &Plan,
        stored: [Input<'_>; 2],
        guard: Guard,
    ) -> Result<()> {
        let Plan { kernel, repacks: _, split_k, k_per_slice, reduces_in_cluster } = *plan;
        let [a, b] =
            [0, 1].map(|side| stored[side].map(|stored| as_stored(stored, kernel.majors[side])).into());
        let (tiles, cluster) = (plan.tiles(op.dimensions()), kernel.tile.cluster);
        let grid = plan.grid(op.dimensions(), &self.card, self.context.is_background());
        let launch = |launcher: &mut Self, params: GemmParams| {
            let params = GemmParams { a, b, ..params };
            if kernel.engine == Engine::Ampere {
                let [a_plane_stride, b_plane_stride] =
                    stored.map(|Input { view, .. }| view.strides[0] as i64 * view.batch() as i64);
                let arguments = AmpereParams { gemm: params, a_plane_stride, b_plane_stride };
                // SAFETY: the kernel was planned for these views.
                return unsafe { launcher.launch_grid(variant(plan, op), &grid, &arguments) };
            }
            if kernel.engine != Engine::Hopper {
                // SAFETY: as above.
                return unsafe { launcher.launch_grid(variant(plan, op), &grid, &params) };
            }
            let term_map = |term: Option<View<'_>>| {
                term.filter(|_| kernel.fuses_halves)
                    .map_or(Ok(TensorMap::default()), |term| launcher.map_of(&term, BOX_ROWS, false))
            };
            // `Share::PIECE` in `gemm/hopper.cu`.
            let piece_rows = [kernel.tile.height, kernel.tile.width / cluster];
            let maps = |side: usize, uses: usize| {
                let (view, streams) = (stored[side].view, uses <= STREAMING_USES);
                let planes =
                    View { shape: [view.batch() * kernel.inputs.planes(), view.rows(), view.cols()], ..view };
                match kernel.majors[side] {
                    Major::K => launcher.maps_of(&planes, piece_rows[side], streams),
                    Major::Mn => launcher.map_of(&planes, BOX_ROWS, streams).map(Maps::filling),
                }
            };
            let [gate, addend] = plan::gate_and_addend(op).map(term_map);
            let arguments = HopperParams {
                a: maps(0, op.out.cols())?,
                b: maps(1, op.out.rows() * op.out.batch() / stored[1].view.batch())?,
                gate: gate?,
                addend: addend?,
                gemm: params,
                a_batch: stored[0].view.batch() as u32,
                b_batch: stored[1].view.batch() as u32,
                tiles: tiles as u32,
            };
            // SAFETY: as above.
            unsafe { launcher.launch_grid(variant(plan, op), &grid, &arguments) }
        };
        if reduces_in_cluster {
            launch(
                self,
                GemmParams {
                    reduces_in_cluster: 1,
                    ..GemmParams::new(op, guard).with_slices((split_k, k_per_slice))
                },
            )
        } else {
            self.with_split_k(op, (split_k, k_per_slice), guard, launch)
        }
    }
}
