//! A matrix's storage: one buffer, or as many as its size needs, each small enough to bind whole.

use orthant_core::backend::{Allocation, Format, Memory, Part, View};
use orthant_core::runtime::{error, exceeds_host};

use crate::Result;
use crate::driver::{Buffer, Class, Queue};

/// No adapter has this much, and WebGPU can't say how much it has. Trying would take minutes.
const LARGEST_ALLOCATION: u64 = 1 << 39;

#[derive(Debug)]
pub struct Chunks {
    buffers: Vec<Buffer>,
    /// Every buffer but the last holds this many bytes of elements.
    chunk_bytes: usize,
}

impl Allocation for Chunks {
    fn memory(&self) -> Memory<'_> {
        Memory::Device(self)
    }

    fn is_aligned_to(&self, bytes: usize) -> bool {
        self.buffers.last().is_none_or(|last| last.bytes().is_multiple_of(bytes))
    }

    fn is_one_block(&self) -> bool {
        self.buffers.len() <= 1
    }
}

/// Buffers end between matrices if one fits, or else between rows, at a multiple of a tile if
/// possible. Then ordinary views are cut into few pieces, none of them ragged.
fn chunk_len([batch, rows, cols]: [usize; 3], most: usize) -> usize {
    [batch * rows * cols, rows * cols, cols.saturating_mul(128), cols, 1]
        .into_iter()
        .find(|&unit| unit <= most)
        .map_or(most, |unit| most / unit * unit)
}

impl Chunks {
    pub fn new(queue: &mut Queue, format: Format, shape: [usize; 3]) -> Result<Self> {
        if shape.contains(&0) {
            return Ok(Self { buffers: Vec::new(), chunk_bytes: 1 });
        }
        let bytes = format.bytes_of(shape);
        let adapter = queue.adapter();
        // Where the device's memory is the host's, a driver promises any amount and fails on first use.
        let host_lacks =
            cfg!(not(target_family = "wasm")) && adapter.class != Class::Discrete && bytes > 1 << 30 && {
                let mut probe = Vec::<u8>::new();
                let refused = exceeds_host(bytes) || probe.try_reserve_exact(bytes).is_err();
                std::hint::black_box(&probe);
                refused
            };
        let too_large = || error::out_of_memory(format_args!("{bytes} bytes on the device"));
        if bytes as u64 > LARGEST_ALLOCATION || host_lacks {
            return Err(too_large());
        }
        let chunk_bytes = chunk_len(shape, adapter.buffer_bytes / format.bytes()) * format.bytes();
        let buffers =
            orthant_core::backend::chunks(bytes, chunk_bytes).map(|chunk| queue.buffer(chunk.len()));
        let buffers = buffers.collect::<Result<_>>().map_err(|cause| match cause {
            crate::Error::OutOfMemory { .. } => too_large(),
            other => other,
        })?;
        Ok(Self { buffers, chunk_bytes })
    }

    pub fn single(buffer: Buffer, bytes: usize) -> Self {
        Self { buffers: vec![buffer], chunk_bytes: bytes }
    }

    #[cfg(feature = "wgpu_31")]
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    pub fn chunk_bytes(&self) -> usize {
        self.chunk_bytes
    }
}

/// A view that lies in one buffer, with its offset counted from the start of that buffer.
#[derive(Clone, Copy, Debug)]
pub struct Bound<'a> {
    /// None if the view is empty.
    pub buffer: Option<&'a Buffer>,
    pub view: View<'a>,
}

/// `view` in its buffer, unless it spans several.
pub fn bind(view: View<'_>) -> Option<Bound<'_>> {
    if view.is_empty() {
        return Some(Bound { buffer: None, view });
    }
    let chunks = view.memory.allocation::<Chunks>();
    let (span, len) = (view.span(), chunks.chunk_bytes / view.format.bytes());
    let index = span.start / len;
    (span.end <= (index + 1) * len).then(|| Bound {
        buffer: Some(&chunks.buffers[index]),
        view: View { offset: view.offset - index * len, ..view },
    })
}

/// A place to cut a view in two.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub axis: usize,
    /// The length of the first part, which is neither empty nor the whole.
    pub at: usize,
}

impl Cut {
    /// For a view that spans buffers: the longest start of its outermost axis that doesn't.
    pub fn at_buffer_end(view: &View<'_>) -> Self {
        let axis = view
            .axes_by_stride()
            .into_iter()
            .find(|&axis| view.shape[axis] > 1)
            .expect("one element lies in one buffer");
        let (mut fits, mut spans) = (1, view.shape[axis]);
        while fits + 1 < spans {
            let at = fits.midpoint(spans);
            *(if bind(Self { axis, at }.split(view)[0]).is_some() { &mut fits } else { &mut spans }) = at;
        }
        Self { axis, at: fits }
    }

    /// About half way along the longest axis of `shape`, at a round number.
    pub fn in_half(shape: [usize; 3]) -> Self {
        let axis = (0..3).rev().max_by_key(|&axis| shape[axis]).unwrap_or(0);
        Self { axis, at: shape[axis].next_power_of_two() / 2 }
    }

    pub fn split_part(self, part: &Part) -> [Part; 2] {
        let [mut head, mut rest] = [part.clone(), part.clone()];
        head[self.axis].end = head[self.axis].start + self.at;
        rest[self.axis].start += self.at;
        [head, rest]
    }

    pub fn split<'a>(self, view: &View<'a>) -> [View<'a>; 2] {
        [0..self.at, self.at..view.shape[self.axis]].map(|range| {
            let mut part = view.shape.map(|len| 0..len);
            part[self.axis] = range;
            view.part(&part)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_end_at_the_coarsest_boundary_that_fits() {
        let most = (128 << 20) / 4;
        assert_eq!(chunk_len([1, 152_064, 3584], most), 9344 * 3584);
        assert_eq!(chunk_len([100, 1000, 1000], most), 33 * 1000 * 1000);
        assert_eq!(chunk_len([1, 100, 33], 1024), 31 * 33);
        assert_eq!(chunk_len([1, 2, 5000], 1024), 1024);
    }
}
