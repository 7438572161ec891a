//! Reads and writes, in pieces, so that staging memory is bounded.

use std::collections::VecDeque;
use std::ops::Range;

use orthant_core::ops::{HostValues, View};

use crate::Result;
use crate::driver::{Buffer, Link, Readback};
use crate::recorder::{Recorder, Slot};
use crate::storage::bind;

const PIECE_BYTES: usize = 16 << 20;
/// A read of more pieces than this collects the first ones before it returns.
const PIECES_IN_FLIGHT: usize = 4;

/// A read whose last pieces are still on their way.
#[derive(Debug)]
pub struct Reading {
    values: HostValues,
    pieces: VecDeque<(Readback, Range<usize>)>,
}

impl Reading {
    fn collect_down_to(&mut self, link: &Link, pieces: usize) -> Result<()> {
        while self.pieces.len() > pieces
            && let Some((readback, bytes)) = self.pieces.pop_front()
        {
            link.collect(readback, &mut self.values.bytes_mut()[bytes])?;
        }
        Ok(())
    }

    pub fn finish(mut self, link: &Link) -> Result<HostValues> {
        self.collect_down_to(link, 0).map(|()| self.values)
    }
}

/// The buffer and byte offset of a view that the queue can copy as it is: dense, and starting a word.
fn as_bytes<'a>(view: View<'a>) -> Option<(&'a Buffer, usize)> {
    let bound = bind(view).filter(|_| view.is_dense())?;
    Some((bound.buffer?, bound.view.offset * view.format.bytes())).filter(|(_, offset)| offset % 4 == 0)
}

impl Recorder {
    fn pieces<'a>(&self, view: View<'a>) -> impl Iterator<Item = (View<'a>, Range<usize>)> + use<'a> {
        view.byte_pieces(PIECE_BYTES.min(self.workspace_bytes))
    }

    pub fn write(&mut self, row_major: &[u8], to: View<'_>) -> Result<()> {
        let direct = |piece, len: usize| as_bytes(piece).filter(|_| len.is_multiple_of(4));
        // Whatever can fail for lack of memory does so before the first piece is written.
        for (piece, bytes) in self.pieces(to) {
            if direct(piece, bytes.len()).is_none() {
                self.workspace(Slot::Transfer, to.format, piece.shape)?;
            }
        }
        for (piece, bytes) in self.pieces(to) {
            if let Some((buffer, offset)) = direct(piece, bytes.len()) {
                self.queue.write(buffer, offset, &row_major[bytes])?;
            } else {
                let staged = self.workspace(Slot::Transfer, to.format, piece.shape)?;
                let (buffer, _) = as_bytes(staged.dense()).expect("a piece fits its workspace");
                self.queue.write(buffer, 0, &row_major[bytes])?;
                self.copy(staged.dense(), piece)?;
            }
        }
        Ok(())
    }

    pub fn read(&mut self, from: View<'_>, into: HostValues) -> Result<Reading> {
        let mut reading = Reading { values: into, pieces: VecDeque::new() };
        for (piece, bytes) in self.pieces(from) {
            let readback = if let Some((buffer, offset)) = as_bytes(piece) {
                self.queue.read(buffer, offset, bytes.len())?
            } else {
                let staged = self.workspace(Slot::Transfer, from.format, piece.shape)?;
                self.copy(piece, staged.dense())?;
                let (buffer, _) = as_bytes(staged.dense()).expect("a piece fits its workspace");
                self.queue.read(buffer, 0, bytes.len())?
            };
            reading.pieces.push_back((readback, bytes));
            reading.collect_down_to(self.queue.link(), PIECES_IN_FLIGHT)?;
        }
        Ok(reading)
    }
}
