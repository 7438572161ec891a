//! Dispatches gathers and scatters of rows. The operand whose rows are looked up is bound a window at a time.

use orthant_core::backend::{Input, View, chunks};
use orthant_core::gpu::elementwise::scatter_classes;
use orthant_core::gpu::tiling::Patches;
use orthant_shaders::params::{GatherParams, ScatterParams};
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;

/// The indices that a scatter's thread reads in one dispatch.
const INDICES_AT_ONCE: usize = 1 << 14;

impl Recorder {
    pub fn gather_rows(&mut self, table: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        let outer = [Some(Role::alike(Write, out)), Some(Role::whole(Read, indices).by_rows())];
        self.in_pieces(out.shape, outer, &|recorder, part, [out, indices]| {
            let own = table.serving(&part[0]).map(|table| table.columns(part[2].clone()));
            let roles = [
                Some(Role::alike(Read, own)),
                indices.input.map(|indices| Role::whole(Read, indices)),
                out.input.map(|out| Role::whole(Write, out).by_columns()),
            ];
            let windows = [part[0].len(), table.view.rows(), part[2].len()];
            recorder.in_pieces(windows, roles, &|recorder, window, [own, indices, out]| {
                let shape = [window[0].len(), part[1].len(), window[2].len()];
                let (lanes, workgroups) = Patches::grid(shape, true, ELEMENTWISE_THREADS);
                let [batch, rows, cols] = shape.map(|len| len as u32);
                let params = GatherParams {
                    table: own.operand,
                    indices: indices.operand,
                    out: out.operand,
                    batch,
                    rows,
                    cols,
                    lanes: lanes as u32,
                    window_top: window[1].start as u32,
                    window_rows: window[1].len() as u32,
                    table_rows: table.view.rows() as u32,
                };
                let (kernel, work) =
                    (Kernel::Gather(table.view.format.real()), shape.iter().product::<usize>() as f64);
                let buffers = [out, own, indices].map(|piece| piece.buffer);
                recorder.dispatch(kernel, &params, &buffers, workgroups, work * WORK_AN_ELEMENT)
            })
        })
    }

    pub fn scatter_add_rows(&mut self, rows: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        let outer = [Some(Role::alike(Read, rows)), Some(Role::whole(Read, indices).by_rows())];
        chunks(rows.view.rows(), INDICES_AT_ONCE).try_for_each(|run| {
            self.in_pieces_of(
                [0..out.batch(), run, 0..out.cols()],
                &outer,
                &|recorder, part, [rows, indices]| {
                    let own = out.batches(part[0].clone()).columns(part[2].clone());
                    let roles = [
                        rows.input.map(|rows| Role::whole(Read, rows).by_columns()),
                        indices.input.map(|indices| Role::whole(Read, indices)),
                        Some(Role::alike(Write, own)),
                    ];
                    recorder.in_pieces(own.shape, roles, &|recorder, window, [rows, indices, own]| {
                        let shape @ [batch, window_rows, cols] = window.clone().map(|range| range.len());
                        let classes = scatter_classes(shape, recorder.gpu.sms);
                        let params = ScatterParams {
                            rows: rows.operand,
                            indices: indices.operand,
                            out: own.operand,
                            batch: batch as u32,
                            count: part[1].len() as u32,
                            cols: cols as u32,
                            classes: classes as u32,
                            window_top: window[1].start as u32,
                            window_rows: window_rows as u32,
                            out_rows: out.rows() as u32,
                        };
                        let (threads, buffers) =
                            (batch * classes * cols, [own, rows, indices].map(|piece| piece.buffer));
                        let (workgroups, work) =
                            (threads.div_ceil(ELEMENTWISE_THREADS), 16.0 * (threads * part[1].len()) as f64);
                        recorder.dispatch(
                            Kernel::Scatter(out.format.real()),
                            &params,
                            &buffers,
                            workgroups,
                            work,
                        )
                    })
                },
            )
        })
    }
}
