//! Work that writes in several steps must not fail between them.
//!
//! So it runs twice. In the rehearsal, backends take their workspace and compile their kernels, but write
//! nothing. They keep both, so the performance that follows has nothing left to fail at.

use std::cell::Cell;

use crate::backend::{Backend, GemmOp, HostPointer, Memory, Real, View};
use crate::{MatRef, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Outside,
    Rehearsal,
    Performance,
}

thread_local! {
    static STAGE: Cell<Stage> = const { Cell::new(Stage::Outside) };
}

/// Whether the op that this thread is in must write nothing.
#[inline]
pub fn is_rehearsing() -> bool {
    STAGE.get() == Stage::Rehearsal
}

fn at_stage(stage: Stage, work: impl FnOnce() -> Result<()>) -> Result<()> {
    struct Restore(Stage);
    impl Drop for Restore {
        fn drop(&mut self) {
            STAGE.set(self.0);
        }
    }
    let _even_after_a_panic = Restore(STAGE.replace(stage));
    work()
}

/// Rehearses `work` and then runs it, unless it is part of other work that was rehearsed.
pub fn all_or_nothing(mut work: impl FnMut() -> Result<()>) -> Result<()> {
    if STAGE.get() != Stage::Outside {
        return work();
    }
    at_stage(Stage::Rehearsal, &mut work).and_then(|()| at_stage(Stage::Performance, work))
}

/// Likewise for a solve into `x`, whose workspace other threads take too. If memory runs out after all, `x` is
/// filled with NaN, so that it can't pass for a solution.
pub(crate) fn solve_whole<T>(x: MatRef<'_, T>, solve: impl Fn(&dyn Backend) -> Result<()>) -> Result<()> {
    let on = &*x.device.0;
    if x.raw.is_empty() {
        return Ok(());
    }
    at_stage(Stage::Rehearsal, || solve(on))?;
    at_stage(Stage::Performance, || solve(on)).inspect_err(|_| drop(spoil(on, x.raw)))
}

/// It takes no workspace.
fn spoil(on: &dyn Backend, x: View<'_>) -> Result<()> {
    if !on.is_host() {
        return on.gemm(&GemmOp::scaled(0.0, x.columns(0..0), x.row_range(0..0), f64::NAN, x));
    }
    let nan = match x.format.real() {
        Real::F32 => std::ptr::NonNull::from(&f32::NAN).cast(),
        Real::F64 => std::ptr::NonNull::from(&f64::NAN).cast(),
    };
    on.copy(View::dense(Memory::Host(HostPointer(nan)), x.format, [1; 3]).broadcast_to(x.shape), x)
}
