//! The memory through which the blocks of a tall panel, a chained solve or a reduction pass messages.

use orthant_core::backend::Contents;

use super::chain::CHAINED_ROWS;
use crate::Result;
use crate::driver::DeviceBuffer;
use crate::launcher::Launcher;

/// A reduction has the most to say: two sets of two tagged numbers for each row that a block holds.
const BLOCK_BYTES: usize = 12 << 10;

/// The tags under this are for graphs, which use the same ones at each replay, and so clear the messages first.
const FIRST_TAG: u32 = 1 << 16;

/// No other tag is used twice, so old messages do no harm.
#[derive(Debug)]
pub struct Exchange {
    mailbox: DeviceBuffer,
    next_tag: u32,
}

pub fn mailbox_bytes(sms: usize) -> usize {
    (sms * BLOCK_BYTES).max(CHAINED_ROWS * 4 * 16)
}

impl Launcher {
    /// The address of the messages, and the first of `steps` unused tags.
    pub(crate) fn mailbox_for(&mut self, steps: usize) -> Result<(u64, u32)> {
        let bytes = mailbox_bytes(self.card.sms);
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
