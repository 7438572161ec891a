//! `f64` products on the 8-bit tensor cores, by the second scheme of Ozaki, Uchino and Imamura (arXiv 2504.08009).
//!
//! Each row of A and column of B is scaled and rounded to integers. Their product is then found exactly, as its
//! residues for 14 moduli: one 8-bit product for each. `ozaki/scale.cu` has the bound on that rounding. Where it can't
//! promise that, these launches return at once and the plain product runs instead, so the host never waits.

use std::ops::Range;

use orthant_core::backend::{Allocation, Format, GemmOp, Input, View, chunks};
use orthant_core::gpu::params::{Params, Pointer, kernel_params};
use orthant_core::gpu::tiling::Major;

use super::params::{self, GemmParams, Guard};
use super::plan::{Plan, REPACKED_BYTES};
use super::variants::{Engine, Inputs, PipelinedKernel};
use crate::Result;
use crate::driver::Card;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel, Recipe};
use crate::launcher::{Launcher, Slot, WORKSPACE_BYTES};
use crate::params::Operand;

/// `COUNT` in `ozaki/moduli.cuh`.
const PLANES: usize = 14;
/// The most of m, n or k in one block of the product.
const EDGE: usize = 4352;
const _: () = assert!(PLANES * EDGE * EDGE <= REPACKED_BYTES);

kernel_params! {
    struct ScaleParams {
        a: Operand,
        /// Transposed.
        b: Operand,
        /// Of the powers of two: A's, and then B's.
        exponents: Pointer<i32>,
        ranges: Pointer<params::Range>,
        m: u32,
        n: u32,
        k: u32,
    }

    struct ResiduesParams {
        from: Operand,
        to: Operand,
        exponents: Pointer<i32>,
        ranges: Pointer<params::Range>,
        rows: u32,
        k: u32,
        is_b: u32,
    }

    struct ReconstructParams {
        gemm: GemmParams,
        row_exponents: Pointer<i32>,
        col_exponents: Pointer<i32>,
    }
}

/// A pass before or after the products of residues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OzakiPass {
    /// Finds the scales, and whether the scheme is accurate enough.
    Scale,
    /// Writes an operand's residues.
    Residues,
    /// Rebuilds the sums, and applies the epilogue.
    Reconstruct,
}

impl OzakiPass {
    /// Each of them.
    pub const ALL: [Self; 3] = [Self::Scale, Self::Residues, Self::Reconstruct];

    pub(crate) fn recipe(self) -> Recipe {
        let (file, entry, params, threads) = match self {
            Self::Scale => ("ozaki/scale.cu", "scale", ScaleParams::LAYOUT, 32 * SCALED_ROWS),
            Self::Residues => ("ozaki/residues.cu", "residues", ResiduesParams::LAYOUT, 8 * REDUCED_ROWS),
            Self::Reconstruct => {
                ("ozaki/reconstruct.cu", "reconstruct", ReconstructParams::LAYOUT, ELEMENTWISE_THREADS)
            }
        };
        Recipe { file, entry, params, threads, definitions: vec![("REAL", "f64".into())] }
    }
}

/// The rows that a block of each of the first two passes takes.
const SCALED_ROWS: usize = 16;
const REDUCED_ROWS: usize = 32;

/// Whether the scheme is quicker for `op` than the card's own `f64`.
pub fn pays(op: &GemmOp<'_>, card: &Card) -> bool {
    let [batch, m, n, k] = op.dimensions();
    // The matrices of a batch take turns, so each must fill the card.
    if batch > 1 && m * n < 4096 * card.sms {
        return false;
    }
    if op.out.format != Format::F64 || m.min(n).min(k) < 128 || 4 * (m + n) > WORKSPACE_BYTES {
        return false;
    }
    let [m, n, k] = [m, n, k].map(|len| len as f64);
    match card.capability {
        // `sm_75` has other instructions, and those of `sm_100` are not its fastest.
        ..80 | 100 => false,
        // The products save under half the time, and the passes must take less than that.
        _ if card.has_fast_f64() => 1000.0 / k + 440.0 / m + 440.0 / n < 0.8,
        _ => m * n * k >= 3e7,
    }
}

/// `0..len` in even parts of at most `EDGE`, with whole tiles in all but the last.
fn parts(len: usize) -> impl Iterator<Item = Range<usize>> {
    chunks(len, len.div_ceil(len.div_ceil(EDGE)).next_multiple_of(256))
}

impl Launcher {
    /// Queues `op`, which has one matrix, both ways.
    pub(super) fn run_ozaki(&mut self, op: &GemmOp<'_>) -> Result<()> {
        let engine = if self.card.capability == 90 { Engine::Hopper } else { Engine::Ampere };
        let kernel = PipelinedKernel::each(engine, Inputs::Residues, [Major::K; 2], false).next();
        let kernel = kernel.expect("each engine has a tile for residues");
        self.prepare(&[&OzakiPass::ALL.map(Kernel::Ozaki)[..], &[Kernel::Pipelined(kernel)]].concat())?;
        let ([_, m, n, k], [a, b]) = (op.dimensions(), [op.a.view, op.b.view.t()]);
        let [height, width, depth] = [m, n, k].map(|len| len.next_multiple_of(256).min(EDGE));
        let a_planes = self.workspace(Slot::A, PLANES * height * depth)?;
        let b_planes = self.workspace(Slot::B, PLANES * width * depth)?;
        let sums = self.workspace(Slot::Residues, PLANES * height * width)?;
        let exponents = self.workspace(Slot::Exponents, 4 * (m + n))?;
        let exponents_from = |row: usize| Pointer::from(exponents.address() + 4 * row as u64);
        let guard = self.guard_for_splitting()?;
        let ranges = guard.ranges.into();

        let (m32, n32, k32) = (m as u32, n as u32, k as u32);
        let scale = ScaleParams {
            a: a.into(),
            b: b.into(),
            exponents: exponents_from(0),
            ranges,
            m: m32,
            n: n32,
            k: k32,
        };
        let blocks = m.div_ceil(SCALED_ROWS) + n.div_ceil(SCALED_ROWS);
        // SAFETY: these are the kernel's parameters, and there is an exponent for each row.
        unsafe { self.launch(Kernel::Ozaki(OzakiPass::Scale), blocks, &scale) }?;
        let write_residues = |launcher: &mut Self, from: View<'_>, first: usize, to: View<'_>| {
            let params = ResiduesParams {
                from: from.into(),
                to: to.into(),
                exponents: exponents_from(first),
                ranges,
                rows: from.rows() as u32,
                k: from.cols() as u32,
                is_b: (first >= m).into(),
            };
            let blocks = from.rows().div_ceil(REDUCED_ROWS) * from.cols().div_ceil(128);
            // SAFETY: these are the kernel's parameters, and `to` has whole stages.
            unsafe { launcher.launch(Kernel::Ozaki(OzakiPass::Residues), blocks, &params) }
        };

        // What A's planes hold, since the next block may use them again.
        let mut held = None;
        for (rows, cols) in parts(m).flat_map(|rows| parts(n).map(move |cols| (rows.clone(), cols))) {
            if !op.needed.touches(&rows, &cols) {
                continue;
            }
            let (block, padded) = (op.block(rows.clone(), cols.clone()), cols.len().next_multiple_of(64));
            // No format has single bytes. The operands' pairs of them pass for `bf16`, and these strides count them.
            let out = View::dense(sums.memory(), Format::Bf16, [PLANES, rows.len(), padded]);
            for steps in parts(k) {
                let pairs = steps.len().next_multiple_of(128) / 2;
                let left = View::dense(a_planes.memory(), Format::Bf16, [PLANES, rows.len(), pairs]);
                let right = View::dense(b_planes.memory(), Format::Bf16, [PLANES, padded, pairs]);
                if held.replace((rows.start, steps.start)) != held {
                    write_residues(self, a.block(rows.clone(), steps.clone()), rows.start, left)?;
                }
                write_residues(self, b.block(cols.clone(), steps.clone()), m + cols.start, right)?;
                let beta = if steps.start == 0 { 0.0 } else { 1.0 };
                let product =
                    GemmOp { needed: block.needed, ..GemmOp::scaled(1.0, left, right.t(), beta, out) };
                let plan = Plan {
                    kernel,
                    repacks: [false; 2],
                    split_k: 1,
                    k_per_slice: pairs,
                    reduces_in_cluster: false,
                };
                self.launch_pipelined(&product, &plan, [left, right].map(Input::from), guard)?;
            }
            let params = ReconstructParams {
                gemm: GemmParams { a: out.into(), ..GemmParams::new(&block, guard) },
                row_exponents: exponents_from(rows.start),
                col_exponents: exponents_from(m + cols.start),
            };
            let blocks = (rows.len() * cols.len().div_ceil(4)).div_ceil(ELEMENTWISE_THREADS);
            // SAFETY: these are the kernel's parameters, and `out` has the residues of the block.
            unsafe { self.launch(Kernel::Ozaki(OzakiPass::Reconstruct), blocks, &params) }?;
        }
        self.run_scheduled(op, Guard { is_split: false, ..guard })
    }
}
