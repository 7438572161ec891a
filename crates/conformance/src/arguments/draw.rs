//! Draws arguments, most of them plausible and some extreme, and says by itself which are valid.

use std::cell::Cell;
use std::ops::{Bound, Range};

use orthant::{Device, Error, Layout, Matrix, Result};
use proptest::prelude::any;

use crate::placed::{Number, for_all, matrix};
use crate::suite::On;

/// The elements of each matrix that views are drawn over.
pub const STORED: usize = 120;
pub const LONGEST: usize = (1 << 31) - 1;

type Bounds = (Bound<usize>, Bound<usize>);

pub struct Draw(pub fastrand::Rng);

/// Runs `check`, which says whether its call was accepted, on many draws. Both outcomes must be common.
pub fn for_draws(on: &On, cases: u32, check: impl Fn(&mut Draw) -> bool) {
    let (cases, accepted) = (if on.is_crawling() { cases / 10 } else { cases }, Cell::new(0));
    for_all(cases, any::<u64>(), |seed| {
        accepted.set(accepted.get() + u32::from(check(&mut Draw(fastrand::Rng::with_seed(seed)))))
    });
    assert!(
        (cases / 20..cases - cases / 20).contains(&accepted.get()),
        "{} of {cases} were accepted",
        accepted.get()
    );
}

/// Gives the result, after it has seen that there is one exactly if the arguments are valid.
#[track_caller]
pub fn accepted<T>(outcome: Result<T>, is_valid: bool) -> Option<T> {
    match outcome {
        Ok(value) if is_valid => Some(value),
        Err(Error::InvalidArgument { .. } | Error::Unsupported { .. }) if !is_valid => None,
        Ok(_) => panic!("bad arguments were accepted"),
        Err(error) => panic!("{error}, where the arguments are valid: {is_valid}"),
    }
}

pub fn divides(input: usize, output: usize) -> bool {
    input == output || (input > 0 && output.is_multiple_of(input))
}

impl Draw {
    pub fn rarely(&mut self) -> bool {
        self.0.u8(..16) == 0
    }

    pub fn one_of<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.0.usize(..all.len())]
    }

    pub fn len(&mut self) -> usize {
        if self.0.u8(..8) > 0 {
            return self.0.usize(1..5);
        }
        self.one_of(&[0, 0, 0, 0, LONGEST, LONGEST, 1 << 31, usize::MAX / 2 + 1, usize::MAX])
    }

    /// Mostly `wanted`.
    pub fn near(&mut self, wanted: [usize; 3]) -> [usize; 3] {
        wanted.map(|len| if self.rarely() && self.0.bool() { self.len() } else { len })
    }

    pub fn scalar(&mut self) -> f64 {
        let extreme = self.one_of(&[-0.0, f64::NAN, f64::INFINITY, f64::MIN, f64::MIN_POSITIVE]);
        self.one_of(&[0.0, 1.0, 1.0, -2.0, 0.5, extreme])
    }

    /// Bounds, and the range that they stand for if it lies within `0..len`.
    pub fn range(&mut self, len: usize) -> (Bounds, Option<Range<usize>>) {
        let [start, end] = [(); 2].map(|()| {
            let at = self.one_of(&[0, 1, 2, len, len.wrapping_sub(1), usize::MAX]);
            self.one_of(&[
                Bound::Included(at),
                Bound::Excluded(at),
                Bound::Unbounded,
                Bound::Unbounded,
                Bound::Unbounded,
            ])
        });
        let resolve = |bound, inside: u128, open: usize| match bound {
            Bound::Included(at) => at as u128 + inside,
            Bound::Excluded(at) => at as u128 + 1 - inside,
            Bound::Unbounded => open as u128,
        };
        let (first, last) = (resolve(start, 0, 0), resolve(end, 1, len));
        ((start, end), (first <= last && last <= len as u128).then_some(first as usize..last as usize))
    }

    pub fn places(&mut self, shape: [usize; 3]) -> Places {
        let [_, rows, cols] = shape.map(|len| if len < 9 { len as isize } else { 0 });
        let mut places = Places {
            shape,
            strides: self.one_of(&[[rows * cols, cols, 1], [rows * cols, 1, rows]]),
            offset: 0,
        };
        for (stride, len) in places.strides.iter_mut().zip(shape) {
            if self.rarely() {
                *stride = self.one_of(&[
                    0,
                    -1,
                    2,
                    -7,
                    25,
                    isize::MIN,
                    isize::MAX,
                    isize::MIN / 2,
                    i32::MIN as isize,
                ]);
            } else if len > 8 {
                *stride = 0;
            }
        }
        places.offset = if self.rarely() {
            self.one_of(&[STORED - 1, STORED, usize::MAX / 2, usize::MAX])
        } else {
            self.0.usize(..40)
        };
        places
    }

    /// Small integers, on the device and on the host.
    pub fn storage<T: Number>(&mut self, device: &Device) -> (Matrix<T>, Vec<f64>) {
        let values: Vec<_> = (0..STORED).map(|_| f64::from(self.0.i8(-3..=3))).collect();
        (matrix(device, [1, STORED], values.clone()), values)
    }
}

/// A layout's parts.
#[derive(Clone, Copy, Debug)]
pub struct Places {
    pub shape: [usize; 3],
    strides: [isize; 3],
    offset: usize,
}

impl Places {
    pub fn layout(&self) -> Layout {
        Layout::strided(self.shape, self.strides, self.offset)
    }

    pub fn len(&self) -> u128 {
        self.shape.iter().fold(1, |all, &len| all.saturating_mul(len as u128))
    }

    fn wide(&self, index: [usize; 3]) -> i128 {
        self.offset as i128
            + (0..3).map(|axis| index[axis] as i128 * self.strides[axis] as i128).sum::<i128>()
    }

    pub fn at(&self, index: [usize; 3]) -> usize {
        self.wide(index) as usize
    }

    /// The place of the element that output `index` of `batch` uses.
    pub fn broadcast(&self, batch: usize, [matrix, row, col]: [usize; 3]) -> usize {
        self.at([matrix / (batch / self.shape[0]), row % self.shape[1], col % self.shape[2]])
    }

    /// Each index, in row-major order.
    pub fn indices(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let [_, rows, cols] = self.shape;
        (0..self.len() as usize).map(move |at| [at / (rows * cols), at / cols % rows, at % cols])
    }

    pub fn is_readable(&self) -> bool {
        let corner = |which: usize| [0, 1, 2].map(|axis| (which >> axis & 1) * (self.shape[axis] - 1));
        self.shape.iter().all(|&len| len <= LONGEST)
            && (self.len() == 0
                || (0..8).all(|which| (0..STORED as i128).contains(&self.wide(corner(which)))))
    }

    pub fn is_writable(&self) -> bool {
        let mut axes: Vec<_> =
            (0..3).map(|axis| (self.strides[axis].unsigned_abs(), self.shape[axis])).collect();
        axes.retain(|&(_, len)| len > 1);
        axes.sort_unstable();
        let steps_past =
            |axis: usize| axes[axis].0 > axes[..axis].iter().map(|(stride, len)| stride * (len - 1)).sum();
        self.is_readable() && (self.len() == 0 || (0..axes.len()).all(steps_past))
    }
}
