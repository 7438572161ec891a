use orthant::c64;

/// A row-major matrix on the host, real or complex.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    /// Its rows.
    pub rows: usize,
    /// Its columns.
    pub cols: usize,
    /// Whether each element is two values: a real part, and then an imaginary one.
    pub is_complex: bool,
    /// Its elements.
    pub values: Vec<f64>,
}

impl Dense {
    /// The matrix whose elements `value` gives from their row and column. A real one keeps their real parts.
    pub fn from_fn(
        rows: usize,
        cols: usize,
        is_complex: bool,
        mut value: impl FnMut(usize, usize) -> c64,
    ) -> Self {
        let elements = (0..rows * cols).map(|at| value(at / cols, at % cols));
        let parts =
            elements.flat_map(|value| [value.re, value.im].into_iter().take(1 + usize::from(is_complex)));
        Self { rows, cols, is_complex, values: parts.collect() }
    }

    /// One element.
    pub fn at(&self, row: usize, col: usize) -> c64 {
        let at = row * self.cols + col;
        if self.is_complex {
            c64::new(self.values[2 * at], self.values[2 * at + 1])
        } else {
            self.values[at].into()
        }
    }

    /// Replaces one element.
    pub fn set(&mut self, row: usize, col: usize, value: c64) {
        let at = row * self.cols + col;
        if self.is_complex {
            self.values[2 * at..][..2].copy_from_slice(&[value.re, value.im]);
        } else {
            self.values[at] = value.re;
        }
    }

    /// The product, by plain loops, so that it checks the device independently.
    pub fn times(&self, other: &Self) -> Self {
        Self::from_fn(self.rows, other.cols, self.is_complex || other.is_complex, |row, col| {
            (0..self.cols).map(|k| self.at(row, k) * other.at(k, col)).sum()
        })
    }

    /// The difference.
    pub fn minus(&self, other: &Self) -> Self {
        let is_complex = self.is_complex || other.is_complex;
        Self::from_fn(self.rows, self.cols, is_complex, |row, col| self.at(row, col) - other.at(row, col))
    }

    /// The sum of each column's magnitudes.
    pub fn column_norms(&self) -> Vec<f64> {
        let mut sums = vec![0.0; self.cols];
        for row in 0..self.rows {
            sums.iter_mut().enumerate().for_each(|(col, sum)| *sum += self.at(row, col).norm());
        }
        sums
    }

    /// The largest of those sums.
    pub fn norm(&self) -> f64 {
        self.column_norms().into_iter().fold(0.0, f64::max)
    }

    /// The first place on or below the diagonal where this square matrix differs from its conjugate transpose.
    pub fn asymmetry(&self) -> Option<[usize; 2]> {
        let mut below = (0..self.rows).flat_map(|row| (0..=row).map(move |col| [row, col]));
        below.find(|&[row, col]| self.at(row, col) != self.at(col, row).conj())
    }
}
