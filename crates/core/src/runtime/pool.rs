use std::sync::Mutex;

use crate::Result;
use crate::backend::{Backend, Contents, Format, Storage, View};
use crate::runtime::lock;

/// With this many spares that suit no loan, the largest is given up.
const MOST_SPARES: usize = 32;

/// A smaller spare is kept when it is outgrown, since the same call may need it again beside the larger one.
const LEAST_REPLACED_BYTES: usize = 1 << 20;

/// Workspace that a factorization or a device keeps, so that a repeated call allocates nothing.
///
/// A device runs calls in order, so storage may be lent again as soon as its work is queued.
#[derive(Debug, Default)]
pub struct Pool(Mutex<Vec<Storage>>);

impl Pool {
    /// Room for matrices of `shape`, with unknown contents.
    pub fn lend(&self, on: &dyn Backend, format: Format, shape: [usize; 3]) -> Result<Loan<'_>> {
        let row_len = padded_row(format, shape[2]);
        let whole = [shape[0], shape[1], row_len];
        let mut spares = lock(&self.0);
        spares.sort_unstable_by_key(|spare| spare.view().len());
        let storage = match spares.iter().position(|spare| spare.can_hold(format, whole)) {
            Some(smallest) => spares.remove(smallest),
            None => {
                // The new one replaces the largest that is too small, so the pool stays near what was lent at once.
                let is_outgrown = |spare: &Storage| {
                    spare.view().format == format
                        && (LEAST_REPLACED_BYTES..format.bytes_of(whole))
                            .contains(&format.bytes_of(spare.view().shape))
                };
                let is_crowded = spares.len() >= MOST_SPARES;
                let replaced = spares.iter().rposition(is_outgrown).or(is_crowded.then(|| spares.len() - 1));
                drop(replaced.map(|index| spares.remove(index)));
                Storage::new(on, format, whole, Contents::Workspace)?
            }
        };
        Ok(Loan { pool: self, storage: Some(storage), shape, row_len })
    }
}

/// The stored length of rows of `cols`. Long rows are aligned for the GEMM, and kept off the powers of
/// two at which the elements of a column would evict one another.
pub fn padded_row(format: Format, cols: usize) -> usize {
    let line = 64 / format.bytes();
    match cols {
        ..=65 => cols,
        66..256 => cols.next_multiple_of(4),
        _ => (cols.div_ceil(line) | 1) * line,
    }
}

/// Workspace that goes back to its [`Pool`] when it is dropped.
#[derive(Debug)]
pub struct Loan<'a> {
    pool: &'a Pool,
    storage: Option<Storage>,
    shape: [usize; 3],
    row_len: usize,
}

impl Loan<'_> {
    /// The matrices, with contiguous rows.
    pub fn view(&self) -> View<'_> {
        let whole = self.storage.as_ref().expect("held until the drop").view();
        View::padded(whole.memory, whole.format, self.shape, self.row_len)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        lock(&self.pool.0).extend(self.storage.take());
    }
}
