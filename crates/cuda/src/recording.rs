//! Holds an op's launches back until it has all its workspace and kernels, so that an op that fails writes nothing.

use std::fmt::Debug;
use std::sync::{Arc, MutexGuard};

use crate::Result;
use crate::driver::DeviceBuffer;
use crate::launcher::Launcher;

/// Work for the stream that needs no more memory and no compilation.
pub trait Command: Debug + Send {
    /// # Safety
    /// The memory that it names is still allocated.
    unsafe fn queue(&self, launcher: &Launcher) -> Result<()>;
}

/// What a launcher has been asked for since its recording began.
#[derive(Debug, Default)]
pub struct Recorded {
    pub commands: Vec<Box<dyn Command>>,
    /// Workspace that was replaced by a larger one. The commands may use it, so it must be freed after them.
    pub outgrown: Vec<Arc<DeviceBuffer>>,
}

/// A launcher whose launches wait for [`commit`](Self::commit). Dropping it discards them.
#[derive(Debug)]
pub struct Recording<'a> {
    pub launcher: MutexGuard<'a, Launcher>,
}

impl<'a> Recording<'a> {
    pub fn new(mut launcher: MutexGuard<'a, Launcher>) -> Self {
        launcher.recorded = Some(Recorded::default());
        Self { launcher }
    }

    /// # Safety
    /// The views that were given to the launcher are still valid.
    pub unsafe fn commit(mut self) -> Result<()> {
        let recorded = self.launcher.recorded.take().unwrap_or_default();
        // SAFETY: the caller's promise, and `recorded` and the launcher hold the workspace.
        recorded.commands.iter().try_for_each(|command| unsafe { command.queue(&self.launcher) })
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.launcher.recorded = None;
    }
}
