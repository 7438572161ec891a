/// A row-major matrix on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    /// Its rows.
    pub rows: usize,
    /// Its columns.
    pub cols: usize,
    /// Its elements.
    pub values: Vec<f64>,
}

impl Dense {
    /// The matrix whose elements `value` gives from their row and column.
    pub fn from_fn(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> f64) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|at| value(at / cols, at % cols)).collect() }
    }

    /// One element.
    pub fn at(&self, row: usize, col: usize) -> f64 {
        self.values[row * self.cols + col]
    }

    /// The product, by plain loops, so that it checks the device independently.
    pub fn times(&self, other: &Self) -> Self {
        Self::from_fn(self.rows, other.cols, |row, col| {
            (0..self.cols).map(|k| self.at(row, k) * other.at(k, col)).sum()
        })
    }

    /// The difference.
    pub fn minus(&self, other: &Self) -> Self {
        Self::from_fn(self.rows, self.cols, |row, col| self.at(row, col) - other.at(row, col))
    }

    /// The sum of each column's magnitudes.
    pub fn column_norms(&self) -> Vec<f64> {
        let mut sums = vec![0.0; self.cols];
        for row in self.values.chunks(self.cols) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value.abs());
        }
        sums
    }

    /// The largest of those sums.
    pub fn norm(&self) -> f64 {
        self.column_norms().into_iter().fold(0.0, f64::max)
    }

    /// The first place below the diagonal where this square matrix differs from its transpose.
    pub fn asymmetry(&self) -> Option<[usize; 2]> {
        let mut below = (0..self.rows).flat_map(|row| (0..row).map(move |col| [row, col]));
        below.find(|&[row, col]| self.at(row, col) != self.at(col, row))
    }
}
