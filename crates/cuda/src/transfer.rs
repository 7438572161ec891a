//! Reads and writes, in pieces, through a bounded amount of pinned memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use orthant_core::backend::{Allocation, View};
use orthant_core::runtime::{HostValues, lock};

use crate::driver::{Event, PinnedBuffer};
use crate::launcher::{Launcher, Slot};
use crate::params::address;
use crate::{Result, copy};

const PIECE_BYTES: usize = 4 << 20;
/// Writes go round a ring of this many pieces. A read of more collects the first before it returns.
const PIECES_IN_FLIGHT: usize = 4;
const SMALLEST_DOWNLOAD: usize = 16 << 10;
const SPARE_DOWNLOADS: usize = 16;

#[derive(Debug, Default)]
pub struct Staging {
    /// The buffer that writes are filling, and how much of it they have used.
    filling: Option<(PinnedBuffer, usize)>,
    /// Full buffers, oldest first, each with the point at which it is free again.
    draining: VecDeque<(PinnedBuffer, Event)>,
    /// The next use of one is later in the stream than its last, so it needs no wait.
    spare_downloads: Arc<Mutex<Vec<PinnedBuffer>>>,
}

/// A piece of a read on its way to the host.
#[derive(Debug)]
struct Download {
    buffer: Option<PinnedBuffer>,
    spares: Arc<Mutex<Vec<PinnedBuffer>>>,
    arrived: Event,
    bytes: Range<usize>,
}

impl Drop for Download {
    fn drop(&mut self) {
        let mut spares = lock(&self.spares);
        spares.extend(self.buffer.take());
        let surplus = (spares.len() > SPARE_DOWNLOADS).then(|| spares.remove(0));
        // Freeing waits for the device, so it happens outside the lock.
        drop(spares);
        drop(surplus);
    }
}

/// A read whose last pieces are still on their way.
#[derive(Debug)]
pub struct Reading {
    values: HostValues,
    pieces: VecDeque<Download>,
}

impl Reading {
    fn collect_down_to(&mut self, pieces: usize) -> Result<()> {
        while self.pieces.len() > pieces
            && let Some(download) = self.pieces.pop_front()
        {
            download.arrived.wait()?;
            let (from, into) = (
                download.buffer.as_ref().expect("held until the drop"),
                &mut self.values.bytes_mut()[download.bytes.clone()],
            );
            // SAFETY: the device has finished writing that many bytes of the buffer.
            unsafe { from.start().copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<HostValues> {
        self.collect_down_to(0).map(|()| self.values)
    }
}

impl Launcher {
    /// Copies `bytes` into the ring, and gives their address there.
    fn upload(&mut self, bytes: &[u8]) -> Result<u64> {
        let Staging { filling, draining, .. } = &mut self.staging;
        if filling.as_ref().is_some_and(|(_, used)| used + bytes.len() > PIECE_BYTES) {
            let free = self.context.event()?;
            draining.extend(filling.take().map(|(full, _)| (full, free)));
        }
        let (buffer, used) = match filling {
            Some(filling) => filling,
            None => {
                let fresh = (draining.len() < PIECES_IN_FLIGHT)
                    .then(|| PinnedBuffer::new(&self.context, PIECE_BYTES));
                // Short of pinned memory, a write that has begun goes on with a smaller ring.
                let buffer = match fresh {
                    Some(fresh) if fresh.is_ok() || draining.is_empty() => fresh?,
                    _ => draining
                        .pop_front()
                        .map(|(oldest, free)| free.wait().map(|()| oldest))
                        .expect("not empty")?,
                };
                filling.insert((buffer, 0))
            }
        };
        let place = buffer.start().wrapping_add(*used);
        // SAFETY: the bytes fit, and no queued work uses this part of the buffer.
        unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        *used += bytes.len().next_multiple_of(256);
        Ok(place as u64)
    }

    pub fn write(&mut self, row_major: &[u8], to: View<'_>) -> Result<()> {
        let mut between = None;
        if !to.is_dense() {
            self.function(copy::kernel(to.format, to.format))?;
            between = Some(self.workspace(Slot::Transfer, row_major.len().min(PIECE_BYTES))?);
        }
        for (piece, bytes) in to.byte_pieces(PIECE_BYTES) {
            let dense = between
                .as_ref()
                .map_or(piece, |between| View::dense(between.memory(), to.format, piece.shape));
            let pinned = self.upload(&row_major[bytes.clone()])?;
            // SAFETY: both ranges hold the piece, and the ring isn't reused until the stream has passed.
            unsafe { self.context.copy(pinned, address(&dense), bytes.len())? };
            if between.is_some() {
                self.copy(dense, piece)?;
            }
        }
        Ok(())
    }

    pub fn read(&mut self, from: View<'_>, into: HostValues) -> Result<Reading> {
        let between = (!from.is_dense())
            .then(|| self.workspace(Slot::Transfer, into.bytes().len().min(PIECE_BYTES)))
            .transpose()?;
        let mut reading = Reading { values: into, pieces: VecDeque::new() };
        for (piece, bytes) in from.byte_pieces(PIECE_BYTES) {
            let dense = between
                .as_ref()
                .map_or(piece, |between| View::dense(between.memory(), from.format, piece.shape));
            if between.is_some() {
                self.copy(piece, dense)?;
            }
            let buffer = self.download_buffer(bytes.len())?;
            // SAFETY: both ranges hold the piece, and a pinned buffer waits for the stream before it is freed.
            unsafe { self.context.copy(address(&dense), buffer.start() as u64, bytes.len())? };
            let (arrived, spares) = (self.context.event()?, self.staging.spare_downloads.clone());
            reading.pieces.push_back(Download { buffer: Some(buffer), spares, arrived, bytes });
            reading.collect_down_to(PIECES_IN_FLIGHT)?;
        }
        Ok(reading)
    }

    fn download_buffer(&self, bytes: usize) -> Result<PinnedBuffer> {
        let size = bytes.next_power_of_two().max(SMALLEST_DOWNLOAD);
        let mut spares = lock(&self.staging.spare_downloads);
        let spare = spares.iter().rposition(|spare| spare.bytes() == size).map(|index| spares.remove(index));
        drop(spares);
        spare.map_or_else(|| PinnedBuffer::new(&self.context, size), Ok)
    }
}
