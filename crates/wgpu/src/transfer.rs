//! Reads and writes, in pieces, so that staging memory is bounded.

use std::ops::Range;

use orthant_core::backend::View;
use orthant_core::runtime::HostValues;

use crate::Result;
use crate::driver::{BUFFER_UNIT, Buffer, Reading};
use crate::recorder::{Recorder, Slot};
use crate::storage::bind;

const PIECE_BYTES: usize = 16 << 20;

/// The buffer and byte offset of a view that the queue can copy as it is: dense, and starting a word.
fn as_bytes<'a>(view: View<'a>) -> Option<(&'a Buffer, usize)> {
    let bound = bind(view).filter(|_| view.is_dense())?;
    Some((bound.buffer?, bound.view.offset * view.format.bytes()))
        .filter(|(buffer, offset)| offset % 4 == 0 && buffer.can_copy())
}

impl Recorder {
    fn pieces<'a>(&self, view: View<'a>) -> impl Iterator<Item = (View<'a>, Range<usize>)> + use<'a> {
        // A read's buffer has a stamp too.
        view.byte_pieces(PIECE_BYTES.min(self.workspace_bytes - BUFFER_UNIT))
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
        let mut reading = Reading::new(self.queue.link().clone(), into);
        for (piece, bytes) in self.pieces(from) {
            if let Some((buffer, offset)) = as_bytes(piece) {
                self.queue.read(buffer, offset, &mut reading, bytes)?;
            } else {
                let staged = self.workspace(Slot::Transfer, from.format, piece.shape)?;
                self.copy(piece, staged.dense())?;
                let (buffer, _) = as_bytes(staged.dense()).expect("a piece fits its workspace");
                self.queue.read(buffer, 0, &mut reading, bytes)?;
            }
        }
        Ok(reading)
    }
}
