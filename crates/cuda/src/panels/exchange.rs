//! The memory through which the blocks of a tall panel, or of a chained solve, pass messages.

use orthant_core::backend::Contents;

use super::chain::CHAIN_MESSAGE_BYTES;
use crate::Result;
use crate::driver::DeviceBuffer;
use crate::launcher::Launcher;

/// `MESSAGE_LEN` in `panels/mailbox.cuh`, in the words of a `c64`.
const MESSAGE_BYTES: usize = 36 * 32;

/// The tags under this are for graphs, which use the same ones at each replay, and so clear the messages first.
const FIRST_TAG: u32 = 1024;

/// No other tag is used twice, so old messages do no harm.
#[derive(Debug)]
pub struct Exchange {
    mailbox: DeviceBuffer,
    next_tag: u32,
}

impl Launcher {
    /// The address of the messages, and the first of `steps` unused tags.
    pub(super) fn mailbox_for(&mut self, steps: usize) -> Result<(u64, u32)> {
        // Each matrix has at least two blocks, and two sets of a message for each block and one more.
        let bytes = (3 * self.card.sms * MESSAGE_BYTES).max(CHAIN_MESSAGE_BYTES);
        let exchange = match &mut self.exchange {
            Some(exchange) => exchange,
            none => none.insert(Exchange {
                mailbox: DeviceBuffer::new(&self.context, bytes, Contents::Workspace)?,
                next_tag: u32::MAX,
            }),
        };
        if self.context.was_capturing() {
            exchange.mailbox.clear()?;
            return Ok((exchange.mailbox.address(), 1));
        }
        if exchange.next_tag.checked_add(steps as u32).is_none() {
            exchange.mailbox.clear()?;
            exchange.next_tag = FIRST_TAG;
        }
        exchange.next_tag += steps as u32;
        Ok((exchange.mailbox.address(), exchange.next_tag - steps as u32))
    }
}
