//! The statuses that solves go by: the factorization's own, and `IllConditioned`.
//!
//! They are worked out once for each factorization, when they are first needed, so a caller who wants only the
//! factors or a determinant from `deferred` pays nothing.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::Result;
use crate::backend::{Backend, Contents, Format, Storage, View};
use crate::runtime::Pool;

const STALE: u8 = 0;
const CLAIMED: u8 = 1;
const READY: u8 = 2;

#[derive(Debug)]
pub struct Estimates {
    info: Storage,
    state: AtomicU8,
}

impl Estimates {
    pub fn new(on: &dyn Backend, shape: [usize; 3]) -> Result<Self> {
        Ok(Self { info: Storage::new(on, Format::U32, shape, Contents::Any)?, state: STALE.into() })
    }

    pub fn forget(&mut self) {
        *self.state.get_mut() = STALE;
    }

    /// Calls `then` with the info, which `estimate` writes if it is not yet known.
    pub fn with<R>(
        &self,
        on: &dyn Backend,
        pool: &Pool,
        estimate: impl FnOnce(View<'_>) -> Result<()>,
        then: impl FnOnce(View<'_>) -> Result<R>,
    ) -> Result<R> {
        match self.state.compare_exchange(STALE, CLAIMED, Ordering::Acquire, Ordering::Acquire) {
            Ok(_) => {
                let outcome = estimate(self.info.view());
                self.state.store(if outcome.is_ok() { READY } else { STALE }, Ordering::Release);
                outcome.and_then(|()| then(self.info.view()))
            }
            Err(READY) => then(self.info.view()),
            // Waiting could deadlock, since rayon may be running this call on top of the one that claimed it.
            Err(_) => {
                let own = pool.lend(on, Format::U32, self.info.view().shape)?;
                estimate(own.view()).and_then(|()| then(own.view()))
            }
        }
    }
}
