//! Holds an op's dispatches back until it has all its workspace and kernels, so that an op that fails writes nothing.

use std::sync::{Arc, MutexGuard};

use crate::Result;
use crate::driver::Dispatch;
use crate::recorder::Recorder;
use crate::storage::Chunks;

/// What a recorder has been asked for since its recording began.
#[derive(Debug, Default)]
pub struct Recorded {
    pub dispatches: Vec<Dispatch>,
    /// Workspace that was replaced by a larger one. In a browser, dropping it would destroy it before they run.
    pub outgrown: Vec<Arc<Chunks>>,
}

/// A recorder whose dispatches wait for [`commit`](Self::commit). Dropping it discards them.
///
/// The queue's reads and writes don't wait, so they can't be part of one.
#[derive(Debug)]
pub struct Recording<'a> {
    pub recorder: MutexGuard<'a, Recorder>,
}

impl<'a> Recording<'a> {
    pub fn new(mut recorder: MutexGuard<'a, Recorder>) -> Self {
        recorder.recorded = Some(Recorded::default());
        Self { recorder }
    }

    pub fn commit(mut self) -> Result<()> {
        let Recorded { dispatches, outgrown: _until_queued } =
            self.recorder.recorded.take().unwrap_or_default();
        dispatches.into_iter().try_for_each(|dispatch| self.recorder.queue.dispatch(dispatch))
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.recorder.recorded = None;
    }
}
