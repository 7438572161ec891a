//! Plain `f64` matrices for the oracles, and the kinds of test matrix.

use std::ops::{Index, Mul, Sub};

use orthant::{DType, Device, MatRef, Matrix};

use crate::placed::{Number, epsilon, matrix, values};

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub rows: usize,
    pub cols: usize,
    pub values: Vec<f64>,
}

impl Host {
    pub fn from_fn(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> f64) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|at| value(at / cols, at % cols)).collect() }
    }

    pub fn identity(n: usize) -> Self {
        Self::from_fn(n, n, |row, col| f64::from(row == col))
    }

    pub fn random(rows: usize, cols: usize, random: &mut fastrand::Rng) -> Self {
        Self::from_fn(rows, cols, |_, _| random.f64() * 2.0 - 1.0)
    }

    /// A batch on a device. There is at least one.
    pub fn upload<T: Number>(device: &Device, all: &[Self]) -> Matrix<T> {
        matrix(device, [all.len(), all[0].rows, all[0].cols], all.iter().flat_map(|a| a.values.clone()))
    }

    /// Each matrix of a batch, from its values in row-major order.
    pub fn batch([batch, rows, cols]: [usize; 3], values: &[f64]) -> Vec<Self> {
        (0..batch)
            .map(|matrix| Self { rows, cols, values: values[matrix * rows * cols..][..rows * cols].to_vec() })
            .collect()
    }

    pub fn read<'a, T: Number>(view: impl Into<MatRef<'a, T>>) -> Vec<Self> {
        let view = view.into();
        Self::batch([view.shape().batch(), view.shape().rows(), view.shape().cols()], &values(view))
    }

    pub fn map(&self, mut change: impl FnMut(usize, usize, f64) -> f64) -> Self {
        Self::from_fn(self.rows, self.cols, |row, col| change(row, col, self[[row, col]]))
    }

    pub fn t(&self) -> Self {
        Self::from_fn(self.cols, self.rows, |row, col| self[[col, row]])
    }

    /// The first `rows`, with zeros below if there are fewer.
    pub fn with_rows(&self, rows: usize) -> Self {
        Self::from_fn(rows, self.cols, |row, col| if row < self.rows { self[[row, col]] } else { 0.0 })
    }

    /// The largest sum of a column's magnitudes, or NaN if there is one.
    pub fn norm(&self) -> f64 {
        let sums = (0..self.cols).map(|col| (0..self.rows).map(|row| self[[row, col]].abs()).sum());
        sums.fold(0.0, |most: f64, sum: f64| if sum.is_nan() || sum > most { sum } else { most })
    }

    /// Multiplied from the left by a random reflection.
    pub fn reflected(&self, random: &mut fastrand::Rng) -> Self {
        let v = Self::random(self.rows, 1, random);
        let (weights, squares) = (&v.t() * self, (&v.t() * &v).values[0]);
        self.map(|row, col, value| value - 2.0 / squares * v.values[row] * weights.values[col])
    }
}

impl Index<[usize; 2]> for Host {
    type Output = f64;

    fn index(&self, [row, col]: [usize; 2]) -> &f64 {
        &self.values[row * self.cols + col]
    }
}

impl Mul for &Host {
    type Output = Host;

    fn mul(self, other: Self) -> Host {
        assert_eq!(self.cols, other.rows);
        let mut product = Host::from_fn(self.rows, other.cols, |_, _| 0.0);
        for (row, sums) in product.values.chunks_mut(other.cols.max(1)).enumerate() {
            for (step, factors) in other.values.chunks(other.cols).enumerate() {
                let weight = self[[row, step]];
                sums.iter_mut().zip(factors).for_each(|(sum, factor)| *sum += weight * factor);
            }
        }
        product
    }
}

impl Sub<&Host> for Host {
    type Output = Host;

    fn sub(self, other: &Host) -> Host {
        assert_eq!([self.rows, self.cols], [other.rows, other.cols]);
        self.map(|row, col, value| value - other[[row, col]])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Random,
    /// Its singular values fall evenly, by powers, to `ε^0.4`.
    IllConditioned,
    /// Near the top of the dtype's range, so that a square would overflow.
    Huge,
    Tiny,
    /// Its columns, or its rows if it is wide, differ in size by up to 2⁴⁰.
    Uneven,
    /// Its middle column is zero, and so is its middle row if it is wide.
    Singular,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Random, Self::IllConditioned, Self::Huge, Self::Tiny, Self::Uneven, Self::Singular];

    /// With `is_definite` it is symmetric, and positive definite unless it is singular.
    pub fn generate(
        self,
        dtype: DType,
        [m, n]: [usize; 2],
        is_definite: bool,
        random: &mut fastrand::Rng,
    ) -> Host {
        let (r, top) = (m.min(n), if dtype == DType::F64 { 2f64.powi(900) } else { 2f64.powi(85) });
        let mut a = Host::random(m, n, random);
        if self == Self::IllConditioned && r > 0 {
            let diagonal =
                a.map(
                    |row, col, _| {
                        if row == col { epsilon(dtype).powf(0.4 * row as f64 / r as f64) } else { 0.0 }
                    },
                );
            let mut same = random.clone();
            a = diagonal.reflected(random).t().reflected(if is_definite { &mut same } else { random }).t();
        } else if is_definite {
            a = a.map(|row, col, value| value + if row == col { 2.0 + 2.0 * (n as f64).sqrt() } else { 0.0 });
        }
        let scales: Vec<_> = (0..n).map(|_| 2f64.powi(random.i32(-20..=20))).collect();
        a.map(|row, col, value| {
            let value = if is_definite { a[[row.max(col), row.min(col)]] } else { value };
            match self {
                Self::Random | Self::IllConditioned => value,
                Self::Huge => value * top,
                Self::Tiny => value / top,
                Self::Uneven => {
                    value
                        * scales[if m < n { row } else { col }]
                        * if is_definite { scales[row] } else { 1.0 }
                }
                Self::Singular if col == r / 2 || (row == r / 2 && (is_definite || m < n)) => 0.0,
                Self::Singular => value,
            }
        })
    }
}
