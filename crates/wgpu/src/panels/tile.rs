//! Dispatches the kernels that factor tiles: whole small matrices, and panels of any height.

use std::ops::Range;

use orthant_core::backend::panels::{FactorOp, Method, PanelOp};
use orthant_core::backend::{Format, View, chunks};
use orthant_core::gpu::panels::{Limits, Tile, headroom};
use orthant_core::gpu::params::Scalar;
use orthant_shaders::params::TileParams;
use orthant_shaders::{Kernel, Room, pack_len};

use crate::Result;
use crate::pieces::Access::{Read, Write};
use crate::pieces::{Piece, Role};
use crate::recorder::{Recorder, Slot};

/// Multiply-adds that take about as long as one in workgroup memory.
const SLOWNESS: f64 = 16.0;
/// The rows of a stepped panel's tile, unless it would then have too many. Each dispatch loads and stores it.
const STEPPED_ROWS: usize = 64;
/// Each tile reads every tile's message.
const USUAL_TILES: usize = 64;

pub fn limits(recorder: &Recorder, format: Format) -> Limits {
    let mut rooms = Room::ALL.into_iter().rev();
    let room =
        rooms.find(|room| room.bytes() <= recorder.queue.adapter().workgroup_bytes).unwrap_or(Room::Kib16);
    Limits {
        threads: room.threads(),
        pack_rows: pack_len(format),
        quad_sides: pack_len(format),
        packs: room.quads(format),
        elements: recorder.workspace_bytes / format.bytes(),
        sms: recorder.gpu.sms,
    }
}

/// A kernel, and what stays the same from one of its pieces to the next.
#[derive(Clone, Copy)]
struct Launch {
    kernel: Kernel,
    params: TileParams,
}

impl Launch {
    /// For all the steps of `matrices`, in the smallest room that holds `tile`.
    fn new(method: Method, matrices: &View<'_>, tile: Tile, is_stepped: bool) -> Self {
        let format = matrices.format;
        let holds = |room: &Room| tile.group_threads <= room.threads() && tile.packs <= room.quads(format);
        let room =
            Room::ALL.into_iter().skip(is_stepped.into()).find(holds).expect("the tile is within the limits");
        let thread_groups = if is_stepped {
            1
        } else {
            (room.threads() / tile.group_threads).min(room.quads(format) / tile.packs)
        };
        let params = TileParams {
            // A complex candidate's size may be half its modulus.
            headroom: Scalar::new(headroom(matrices.rows()) * format.parts() as f64, format.real()),
            cols: matrices.cols() as u32,
            tile_rows: tile.rows as u32,
            pitch: tile.pitch as u32,
            lanes: tile.lanes as u32,
            // Threads that no further thread group has room for join those that there are.
            group_threads: (room.threads() / thread_groups.next_power_of_two()) as u32,
            thread_groups: thread_groups as u32,
            end: matrices.rows().min(matrices.cols()) as u32,
            starting: u32::MAX,
            ..Default::default()
        };
        Self { kernel: Kernel::Factor { method, format, room }, params }
    }

    fn dispatch(
        mut self,
        recorder: &mut Recorder,
        batch: usize,
        rows: &Range<usize>,
        pieces: [Piece<'_>; 5],
    ) -> Result<()> {
        let (params, [source, factors, extra, info, mailbox]) = (&mut self.params, pieces);
        [params.source, params.factors, params.extra, params.info, params.mailbox] =
            pieces.map(|piece| piece.operand);
        (params.batch, params.rows, params.top) = (batch as u32, rows.len() as u32, rows.start as u32);
        params.tiles = params.rows.div_ceil(params.tile_rows);
        let workgroups = (batch * params.tiles as usize).div_ceil(params.thread_groups as usize);
        let work =
            SLOWNESS * (batch * rows.len()) as f64 * f64::from(params.cols * (params.end - params.begin));
        let buffers = [factors, extra, info, mailbox, source].map(|piece| piece.buffer);
        recorder.dispatch(self.kernel, &self.params, &buffers, workgroups, work)
    }

    /// Each matrix has one thread group.
    fn run_alone(
        self,
        recorder: &mut Recorder,
        source: Option<View<'_>>,
        factors: View<'_>,
        others: [Option<View<'_>>; 2],
    ) -> Result<()> {
        let [factors_role, extra, info] =
            [Some(factors), others[0], others[1]].map(|view| view.map(|view| Role::whole(Write, view)));
        let roles = [source.map(|source| Role::whole(Read, source)), factors_role, extra, info, None];
        let work = SLOWNESS * factors.rows() as f64 * f64::from(self.params.cols * self.params.end);
        recorder.in_short_pieces(factors.shape, (work, factors.cols()), roles, &|recorder, part, pieces| {
            self.dispatch(recorder, part[0].len(), &part[1], pieces)
        })
    }
}

impl Recorder {
    pub fn factor_whole(&mut self, op: &FactorOp<'_>, tile: Tile) -> Result<()> {
        let FactorOp {
            method,
            source,
            factors,
            permutation: _,
            t_factors: _,
            info,
            checks_symmetry: _,
            pool: _,
        } = *op;
        let mut launch = Launch::new(method, &factors, tile, false);
        launch.params.rank_limit = Scalar::new(op.rank_tolerance().powi(-2), factors.format.real());
        launch.params.is_whole = 1;
        launch.run_alone(self, Some(source), factors, [op.extra(), info])
    }

    pub fn factor_panel(&mut self, op: &PanelOp<'_>, limits: &Limits) -> Result<()> {
        let PanelOp { method, panel, first, extra, info } = *op;
        let [batch, rows, cols] = panel.shape;
        if rows <= limits.tile_rows(cols) {
            let mut launch = Launch::new(method, &panel, limits.tile(batch, rows, cols), false);
            launch.params.first = first as u32;
            return launch.run_alone(self, None, panel, [extra, info]);
        }
        let wanted = rows.div_ceil((USUAL_TILES / batch).max(1)).max(STEPPED_ROWS).next_multiple_of(4);
        let tile = limits.tile(batch, wanted.min(limits.tile_rows(cols)), cols);
        let most_tiles = (limits.elements / (2 * (cols + 2)) - 1)
            .min(limits.elements / (tile.rows * cols))
            .min(limits.threads);
        let message_count = rows.div_ceil(tile.rows).min(most_tiles);
        let mut launch = Launch::new(method, &panel, tile, true);
        (launch.params.first, launch.params.message_count) = (first as u32, message_count as u32);
        let mailbox_shape = |batch| [batch, 2 * (message_count + 1), cols + 2];
        for matrices in chunks(batch, self.workspace_bytes / panel.format.bytes_of(mailbox_shape(1))) {
            let mailbox = self.workspace(Slot::SplitK, panel.format, mailbox_shape(matrices.len()))?;
            let others = [extra, info].map(|view| view.map(|view| view.batches(matrices.clone())));
            self.step_through(launch, panel.batches(matrices), others, mailbox.dense())?;
        }
        Ok(())
    }

    /// A dispatch for each step, and for each piece of the rows that has a tile for each message.
    fn step_through(
        &mut self,
        launch: Launch,
        panel: View<'_>,
        [extra, info]: [Option<View<'_>>; 2],
        mailbox: View<'_>,
    ) -> Result<()> {
        let (steps, piece_rows) =
            (panel.cols() as u32, (launch.params.message_count * launch.params.tile_rows) as usize);
        // A panel of one piece is bound, and if need be copied, once for all its steps.
        let together = if panel.rows() <= piece_rows { steps + 1 } else { 1 };
        for first in (0..=steps).step_by(together as usize) {
            for rows in chunks(panel.rows(), piece_rows) {
                let operands = [None, Some(panel.row_range(rows.clone())), extra, info, Some(mailbox)];
                self.in_pieces(
                    panel.shape,
                    operands.map(|view| view.map(|view| Role::whole(Write, view))),
                    &|recorder, part, pieces| {
                        (first..first + together).try_for_each(|starting| {
                            let params = TileParams {
                                begin: starting.saturating_sub(1),
                                end: steps.min(starting + 1),
                                starting,
                                ..launch.params
                            };
                            Launch { params, ..launch }.dispatch(recorder, part[0].len(), &rows, pieces)
                        })
                    },
                )?;
            }
        }
        Ok(())
    }
}
