//! The order in which a sweep of Jacobi's method takes the pairs of columns.
//!
//! Columns are in blocks of four. A sweep pairs those within each block, and then those of each two blocks, which stay
//! in the first-level cache for four rounds. The pairs of a round are independent, so their square roots overlap.

/// The most columns.
pub const MOST_COLUMNS: usize = 40;
/// The columns of a block, and the most pairs of a round.
pub const BLOCK: usize = 4;
const BLOCKS: usize = MOST_COLUMNS / BLOCK;

#[derive(Clone, Copy, Default)]
struct Round {
    pairs: [[u8; 2]; BLOCK],
    len: u8,
}

pub struct Order {
    rounds: [Round; BLOCK * BLOCKS * BLOCKS / 2],
    len: usize,
}

impl Order {
    pub fn new(cols: usize) -> Self {
        let mut order = Self { rounds: [Round::default(); _], len: 0 };
        let mut push = |pairs: [[usize; 2]; BLOCK]| {
            let round = &mut order.rounds[order.len];
            for pair in pairs.into_iter().filter(|pair| pair[1] < cols) {
                round.pairs[usize::from(round.len)] = pair.map(|col| col as u8);
                round.len += 1;
            }
            order.len += usize::from(round.len > 0);
        };
        for first in (0..cols).step_by(2 * BLOCK) {
            for within in [[[0, 1], [2, 3]], [[0, 2], [1, 3]], [[0, 3], [1, 2]]] {
                push(std::array::from_fn(|at| within[at % 2].map(|col| first + at / 2 * BLOCK + col)));
            }
        }
        for left in (0..cols).step_by(BLOCK) {
            for right in (left + BLOCK..cols).step_by(BLOCK) {
                (0..BLOCK)
                    .for_each(|shift| push(std::array::from_fn(|at| [left + at, right + (at ^ shift)])));
            }
        }
        order
    }

    #[inline(always)]
    pub fn rounds(&self) -> impl Iterator<Item = &[[u8; 2]]> {
        self.rounds[..self.len].iter().map(|round| &round.pairs[..round.len.into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_has_every_pair_once_and_a_round_no_column_twice() {
        for cols in 1..=MOST_COLUMNS as u8 {
            let order = Order::new(cols.into());
            let mut pairs = Vec::from_iter(order.rounds().flatten().copied());
            pairs.sort();
            assert!(pairs.into_iter().eq((0..cols).flat_map(|p| (p + 1..cols).map(move |q| [p, q]))));
            let columns =
                |round: &[[u8; 2]]| round.as_flattened().iter().fold(0u64, |all, col| all | 1 << col);
            assert!(order.rounds().all(|round| columns(round).count_ones() as usize == 2 * round.len()));
        }
    }
}
