//! Makes this thread's allocations, compilations or submissions fail on purpose, for the test suite.

#[cfg(feature = "faults")]
use std::cell::Cell;

/// What can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A backend asks for memory.
    Allocation,
    /// A backend compiles a kernel.
    Compilation,
    /// The system runs a submission. Failing, it drops it and says nothing.
    Submission,
}

#[cfg(feature = "faults")]
thread_local! {
    /// The fault, and how many more may succeed before all fail.
    static PLAN: Cell<Option<(Fault, usize)>> = const { Cell::new(None) };
}

impl Fault {
    /// Whether this attempt must fail. Outside the test suite, it never must.
    #[inline]
    pub fn strikes(self) -> bool {
        #[cfg(feature = "faults")]
        if let Some((_, left)) = PLAN.get().filter(|(fault, _)| *fault == self) {
            PLAN.set(Some((self, left.saturating_sub(1))));
            return left == 0;
        }
        false
    }

    /// Runs `work`, in which all attempts but the first `successes` fail.
    #[cfg(feature = "faults")]
    pub fn after<T>(self, successes: usize, work: impl FnOnce() -> T) -> T {
        PLAN.set(Some((self, successes)));
        let outcome = work();
        PLAN.set(None);
        outcome
    }
}
