//! Matrix products: plans one, takes its workspace, and shares it among threads.

mod blocked;
mod dot;
mod epilogue;
mod microkernel;
mod narrow;
mod pack;
mod plan;
mod small;
#[cfg(unoptimised)]
mod unoptimised;

use orthant_core::backend::{Band, GemmOp, Stored};

use self::blocked::Buffers;
pub use self::blocked::{Decoder, shifted};
pub use self::epilogue::finish;
pub use self::microkernel::Rows;
use self::microkernel::tile_cols;
use self::plan::{Kernel, Plan, Target};
use self::small::Small;
pub use self::small::run_tiny;
use crate::Result;
use crate::backend::Cpu;
use crate::memory::{CACHE_LINE, Scratch, address, dense_view};
use crate::simd::Simd;
use crate::threads::Threads;

#[inline(always)]
fn target<V: Simd>(cpu: &Cpu) -> Target {
    Target {
        lanes: V::LANES,
        tile_cols: tile_cols::<V>(),
        level_2_bytes: cpu.level_2_bytes,
        has_fast_level_3: cpu.has_fast_level_3,
        has_slow_cores: cpu.has_slow_cores,
    }
}

/// Like [`run`], for an `op` whose B is never read: `decoder` packs it.
///
/// # Safety
/// As for `run`.
pub unsafe fn run_decoding<V: Simd>(cpu: &Cpu, op: &GemmOp<'_>, decoder: &Decoder<'_>) -> Result<()> {
    let target = target::<V>(cpu);
    let workers = cpu.threads.up_to(plan::deserved_threads(op, &target));
    let plan = plan::packed(op, &target, workers, decoder.depth_unit);
    // SAFETY: the caller's promise.
    unsafe { run_shared::<V>(op, Some(decoder), &plan, &cpu.threads, workers) }
}

/// # Safety
/// `V` can run, and is the vector for the formats of `op`, which core has checked.
pub unsafe fn run<V: Simd>(cpu: &Cpu, threads: &Threads, op: &GemmOp<'_>) -> Result<()> {
    let target = target::<V>(cpu);
    let workers = threads.up_to(plan::deserved_threads(op, &target));
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(small) = Small::of::<V>(op) {
            small.share::<V>(threads, workers);
            return Ok(());
        }
        let op = if plan::prefers_transpose(op) { &op.t() } else { op };
        match plan::split_k(op, &target, workers) {
            1 => run_shared::<V>(op, None, &plan::plan(op, &target, workers), threads, workers),
            slices => run_split_k::<V>(op, &target, threads, slices),
        }
    }
}

fn scratch_bytes<V: Simd>(plan: &Plan) -> usize {
    let reals = match plan.kernel {
        Kernel::Blocked => Buffers::new(&plan.blocking).len,
        Kernel::Dot => dot::scratch_len(&plan.blocking),
    };
    (reals * size_of::<V::Real>()).next_multiple_of(CACHE_LINE)
}

/// `scratch` has [`scratch_bytes`], and no other thread has it or this task.
unsafe fn run_task<V: Simd>(
    op: &GemmOp<'_>,
    decoder: Option<&Decoder<'_>>,
    plan: &Plan,
    task: usize,
    scratch: *mut V::Real,
) {
    let [matrices, rows, cols] = plan.grid.task(task);
    for matrix in matrices {
        // SAFETY: the caller's promise.
        unsafe {
            match plan.kernel {
                Kernel::Blocked => blocked::run::<V>(
                    op,
                    decoder,
                    &plan.blocking,
                    matrix,
                    (rows.clone(), cols.clone()),
                    scratch,
                ),
                Kernel::Dot => dot::run::<V>(op, &plan.blocking, matrix, cols.clone(), scratch),
            }
        }
    }
}

/// Each thread takes blocks of the output.
unsafe fn run_shared<V: Simd>(
    op: &GemmOp<'_>,
    decoder: Option<&Decoder<'_>>,
    plan: &Plan,
    threads: &Threads,
    workers: usize,
) -> Result<()> {
    log::debug!("{:?}: {plan:?}, on {workers} threads", op.dimensions());
    let each = scratch_bytes::<V>(plan);
    let scratch = Scratch::take(workers * each)?;
    threads.for_each(workers, plan.grid.tasks(), &|worker, task| {
        // SAFETY: tasks don't overlap, and each worker has its own scratch.
        unsafe { run_task::<V>(op, decoder, plan, task, scratch.at(worker * each)) }
    });
    Ok(())
}

/// Each thread takes a split-K slice, and the caller adds their sums, in order, and finishes them.
unsafe fn run_split_k<V: Simd>(
    op: &GemmOp<'_>,
    target: &Target,
    threads: &Threads,
    slices: usize,
) -> Result<()> {
    let [batch, m, n, k] = op.dimensions();
    let sums_bytes = (op.out.len() * size_of::<V::Real>()).next_multiple_of(CACHE_LINE);
    let sums = Scratch::take(slices * sums_bytes)?;
    let slice = |index: usize| {
        let edge = |index: usize| (k as u64 * index as u64 / slices as u64) as usize;
        let into = dense_view(sums.at(index * sums_bytes), V::Real::FORMAT, op.out.shape);
        op.partial_sums(edge(index)..edge(index + 1), 0.0, into)
    };
    let plan = plan::plan(&slice(0), target, 1);
    log::debug!("{:?}: {plan:?}, in {slices} split-K slices", op.dimensions());
    let each = scratch_bytes::<V>(&plan);
    let scratch = Scratch::take(slices * each)?;
    if op.needed != Band::ALL {
        // SAFETY: it is the scratch just taken. Sums that are skipped are still added below.
        unsafe { sums.at::<u8>(0).write_bytes(0, slices * sums_bytes) };
    }
    threads.for_each(slices, slices, &|worker, index| {
        // SAFETY: each slice has its own sums, and each worker its own scratch.
        unsafe { run_task::<V>(&slice(index), None, &plan, 0, scratch.at(worker * each)) }
    });
    let total = slice(0).out;
    // SAFETY: the threads are done, and every slice holds `len` reals.
    unsafe {
        let reals = |index: usize| {
            std::slice::from_raw_parts_mut(sums.at::<V::Real>(index * sums_bytes), total.len())
        };
        for index in 1..slices {
            reals(0).iter_mut().zip(reals(index)).for_each(|(total, part)| *total = *total + *part);
        }
        for (matrix, row) in (0..batch).flat_map(|matrix| (0..m).map(move |row| (matrix, row))) {
            epilogue::finish::<V>(
                &op.epilogue,
                &op.out,
                [matrix, row],
                0..n,
                address(&total, [matrix, row, 0]),
            );
        }
    }
    Ok(())
}
