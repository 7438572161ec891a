//! Complex matrices on the host, and their copies on a device.

use fastrand::Rng;
use orthant::{Device, Layout, MatMut, MatRef, Matrix, c64};

use super::{Complex, z};
use crate::placed::{Arrangement, values};

/// LAPACK's bound on its ratios.
const THRESHOLD: f64 = 30.0;

/// A batch of row-major matrices.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub shape: [usize; 3],
    pub values: Vec<c64>,
}

impl Host {
    pub fn from_fn(
        shape @ [batch, rows, cols]: [usize; 3],
        mut element: impl FnMut([usize; 3]) -> c64,
    ) -> Self {
        let values =
            (0..batch * rows * cols).map(|at| element([at / (rows * cols), at / cols % rows, at % cols]));
        Self { shape, values: values.collect() }
    }

    pub fn of_rows<const N: usize>(rows: &[[c64; N]]) -> Self {
        Self { shape: [1, rows.len(), N], values: rows.concat() }
    }

    /// Its parts are exact in `f32`.
    pub fn random(shape: [usize; 3], random: &mut Rng) -> Self {
        Self::from_fn(shape, |_| z((random.f32() - 0.5).into(), (random.f32() - 0.5).into()))
    }

    pub fn identity(n: usize) -> Self {
        Self::from_fn([1, n, n], |[_, row, col]| f64::from(row == col).into())
    }

    /// With each part rounded to `T`'s.
    pub fn rounded<T: Complex>(&self) -> Self {
        self.map(|value| T::of(value).get())
    }

    pub fn read<'a, T: Complex>(view: impl Into<MatRef<'a, T>>) -> Self {
        let view = view.into();
        let shape = [view.shape().batch(), view.shape().rows(), view.shape().cols()];
        Self { shape, values: view.to_vec().unwrap().into_iter().map(T::get).collect() }
    }

    pub fn read_real<'a, T: Complex>(view: impl Into<MatRef<'a, T::Real>>) -> Self {
        let view = view.into();
        let shape = [view.shape().batch(), view.shape().rows(), view.shape().cols()];
        Self { shape, values: values(view).into_iter().map(Into::into).collect() }
    }

    pub fn on<T: Complex>(&self, device: &Device) -> Matrix<T> {
        Matrix::from_fn(device, self.shape, |matrix, row, col| T::of(self.at([matrix, row, col]))).unwrap()
    }

    /// An element of this, broadcast to a larger shape. A smaller batch must be one matrix.
    pub fn at(&self, [matrix, row, col]: [usize; 3]) -> c64 {
        let [batch, rows, cols] = self.shape;
        self.values[(matrix % batch * rows + row % rows) * cols + col % cols]
    }

    pub fn map(&self, change: impl Fn(c64) -> c64) -> Self {
        Self::from_fn(self.shape, |at| change(self.at(at)))
    }

    /// It has this one's shape.
    pub fn zip(&self, other: &Self, join: impl Fn(c64, c64) -> c64) -> Self {
        Self::from_fn(self.shape, |at| join(self.at(at), other.at(at)))
    }

    pub fn t(&self) -> Self {
        let [batch, rows, cols] = self.shape;
        Self::from_fn([batch, cols, rows], |[matrix, row, col]| self.at([matrix, col, row]))
    }

    pub fn adjoint(&self) -> Self {
        self.t().map(|value| value.conj())
    }

    pub fn columns(&self, count: usize) -> Self {
        Self::from_fn([self.shape[0], self.shape[1], count], |at| self.at(at))
    }

    pub fn times(&self, other: &Self) -> Self {
        let ([batch, rows, inner], [others, own_inner, cols]) = (self.shape, other.shape);
        assert_eq!(inner, own_inner);
        Self::from_fn([batch.max(others), rows, cols], |[matrix, row, col]| {
            let (left, right) = ((matrix % batch * rows + row) * inner, matrix % others * inner * cols + col);
            (0..inner).map(|k| self.values[left + k] * other.values[right + k * cols]).sum()
        })
    }

    /// The Hermitian part.
    pub fn hermitian(&self) -> Self {
        self.zip(&self.adjoint(), |a, b| (a + b) / 2.0)
    }

    /// Each matrix's 1-norm, which a NaN makes infinite.
    pub fn norms(&self) -> Vec<f64> {
        let [batch, rows, cols] = self.shape;
        let sum = |matrix, col| (0..rows).map(|row| self.at([matrix, row, col]).norm()).sum::<f64>();
        let largest = |most: f64, own: f64| if own.is_nan() { f64::INFINITY } else { most.max(own) };
        (0..batch).map(|matrix| (0..cols).map(|col| sum(matrix, col)).fold(0.0, largest)).collect()
    }

    /// LAPACK's test: each `‖self − expected‖`, over `order·ε` and the norms of `scales`, is under the threshold.
    #[track_caller]
    pub fn assert_near<T: Complex>(&self, expected: &Self, order: usize, scales: &[&Self], what: &str) {
        assert_eq!(self.shape[1..], expected.shape[1..], "{what}");
        let scales: Vec<_> = scales.iter().map(|scale| scale.norms()).collect();
        for (matrix, error) in self.zip(expected, |a, b| a - b).norms().into_iter().enumerate() {
            let relative = scales.iter().fold(error, |error, norms| error / norms[matrix % norms.len()]);
            let ratio = relative / order.max(1) as f64 / T::epsilon();
            assert!(
                error == 0.0 || ratio < THRESHOLD,
                "{what}: the ratio is {ratio} for {:?} in {}",
                self.shape,
                T::DTYPE
            );
        }
    }

    #[track_caller]
    pub fn assert_orthonormal<T: Complex>(&self, what: &str) {
        self.adjoint().times(self).assert_near::<T>(&Self::identity(self.shape[2]), self.shape[1], &[], what);
    }
}

/// Matrices within larger storage, the rest of which holds a guard value.
pub struct Laid<T> {
    storage: Matrix<T>,
    layout: Layout,
    places: Vec<usize>,
    is_conjugated: bool,
}

const GUARD: c64 = z(777.0, -555.0);

impl<T: Complex> Laid<T> {
    /// If it `is_conjugated`, it stores the conjugates, and its view conjugates them back.
    pub fn new(device: &Device, host: &Host, arrangement: Arrangement, is_conjugated: bool) -> Self {
        let (strides, offset, len) = arrangement.apply(host.shape);
        let (mut whole, mut places) = (vec![T::of(GUARD); len], Vec::new());
        Host::from_fn(host.shape, |at| {
            places
                .push(offset.wrapping_add_signed((0..3).map(|axis| at[axis] as isize * strides[axis]).sum()));
            whole[places[places.len() - 1]] =
                T::of(if is_conjugated { host.at(at).conj() } else { host.at(at) });
            GUARD
        });
        let storage = Matrix::from_slice(device, [1, len], &whole).unwrap();
        Self { storage, layout: Layout::strided(host.shape, strides, offset), places, is_conjugated }
    }

    pub fn view(&self) -> MatRef<'_, T> {
        let stored = self.storage.view_as(self.layout).unwrap();
        if self.is_conjugated { stored.conj() } else { stored }
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        assert!(!self.is_conjugated);
        self.storage.view_as_mut(self.layout).unwrap()
    }

    /// The elements as they are now. It fails if any guard has changed.
    pub fn read_checking_guards(&self) -> Host {
        let mut whole = Host::read(&self.storage).values;
        self.places.iter().for_each(|&place| whole[place] = GUARD);
        assert!(
            whole.iter().all(|&value| value == GUARD),
            "an element outside {:?} was written",
            self.layout
        );
        Host::read(self.view())
    }
}
