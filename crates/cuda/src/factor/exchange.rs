//! The memory through which the blocks of a tall panel, or of a chained solve, pass notes.

use orthant_core::backend::Contents;
use orthant_core::runtime::is_rehearsing;

use super::chain::CHAINED_ROWS;
use crate::Result;
use crate::driver::DeviceBuffer;
use crate::launcher::Launcher;

/// `NOTE_LEN` in `factor/notes.cuh`, in the words of an `f64`.
const NOTE_BYTES: usize = 36 * 16;

/// The tags under this are for graphs, which use the same ones at each replay, and so clear the notes first.
const FIRST_TAG: u32 = 1024;

/// No other tag is used twice, so old notes do no harm.
#[derive(Debug)]
pub struct Exchange {
    notes: DeviceBuffer,
    next_tag: u32,
}

impl Launcher {
    /// The address of the notes, and the first of `steps` unused tags.
    pub(super) fn notes_for(&mut self, steps: usize) -> Result<(u64, u32)> {
        // Each matrix has at least two blocks, and two sets of a note for each block and one more.
        let bytes = (3 * self.card.sms * NOTE_BYTES).max(CHAINED_ROWS * 4 * 16);
        let exchange = match &mut self.exchange {
            Some(exchange) => exchange,
            none => none.insert(Exchange {
                notes: DeviceBuffer::new(&self.context, bytes, Contents::Workspace)?,
                next_tag: u32::MAX,
            }),
        };
        if self.context.was_capturing() {
            if !is_rehearsing() {
                exchange.notes.clear()?;
            }
            return Ok((exchange.notes.address(), 1));
        }
        if exchange.next_tag.checked_add(steps as u32).is_none() {
            exchange.notes.clear()?;
            exchange.next_tag = FIRST_TAG;
        }
        exchange.next_tag += steps as u32;
        Ok((exchange.notes.address(), exchange.next_tag - steps as u32))
    }
}
