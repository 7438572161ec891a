//! How the blocks of a tall panel, or of a chained solve, pass messages: in a cluster, or through global memory.

use orthant_core::backend::Contents;

use super::chain::CHAIN_MESSAGE_BYTES;
use crate::Result;
use crate::driver::{Card, DeviceBuffer, Start};
use crate::launcher::Launcher;

/// `MESSAGE_LEN` in `panels/mailbox.cuh`, in the words of a `c64`.
const MESSAGE_BYTES: usize = 36 * 32;

/// The tags under this are for graphs, which use the same ones at each replay, and so clear the messages first.
const FIRST_TAG: u32 = 1024;

/// The blocks that share a panel, with a thread for each of its rows. They agree on each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PanelBlocks {
    pub count: usize,
    pub threads: usize,
    pub is_cluster: bool,
}

impl PanelBlocks {
    /// For blocks of up to `most_threads`, if those that must run at once fit the card. Up to `lone_rows`, one block is
    /// quicker than a cluster.
    pub fn plan(
        card: &Card,
        [batch, rows]: [usize; 2],
        lone_rows: usize,
        most_threads: usize,
    ) -> Option<Self> {
        let largest = card.largest_cluster();
        let is_cluster = rows > lone_rows.min(most_threads) && rows <= largest * most_threads;
        // Smaller blocks take their steps sooner, but more of them take longer to agree.
        let wanted = if is_cluster && batch <= 4 {
            (rows / 8).clamp(128, 256).max(rows.div_ceil(largest))
        } else {
            rows
        };
        let threads = wanted.next_power_of_two().clamp(32, most_threads);
        let count = rows.div_ceil(threads);
        let plan = Self { count, threads, is_cluster: is_cluster && count > 1 };
        (!plan.uses_mailbox() || batch * count <= card.sms).then_some(plan)
    }

    pub fn uses_mailbox(&self) -> bool {
        self.count > 1 && !self.is_cluster
    }

    pub fn start(&self) -> Start {
        match self.count {
            1 => Start::ProgrammaticDependent,
            count if self.is_cluster => Start::InClusters(count),
            _ => Start::Cooperative,
        }
    }
}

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
