//! Matrices of any dtype and layout, set among guard values.

use orthant::{DType, Device, Element, Layout, Matrix, Operand, bf16, f16};
use proptest::prelude::*;

/// An element that converts to and from `f64`.
pub trait Number: Element {
    fn of(value: f64) -> Self;
    fn get(self) -> f64;
}

macro_rules! number {
    ($($type:ty: $of:expr),+) => {$(
        impl Number for $type {
            fn of(value: f64) -> Self {
                $of(value)
            }

            fn get(self) -> f64 {
                self.into()
            }
        }
    )+};
}
// In software, `from_f64` drops the low bits that decide a near tie.
number! {
    f16: |value| f16::from_f32(value as f32),
    bf16: |value| bf16::from_f32(value as f32),
    f32: |value| value as f32,
    f64: |value| value
}

/// Evaluates `$body` with `$type` naming the Rust type of `$dtype`.
macro_rules! with_type {
    ($dtype:expr, $type:ident => $body:expr) => {
        match $dtype {
            orthant::DType::F16 => {
                type $type = orthant::f16;
                $body
            }
            orthant::DType::Bf16 => {
                type $type = orthant::bf16;
                $body
            }
            orthant::DType::F32 => {
                type $type = f32;
                $body
            }
            orthant::DType::F64 => {
                type $type = f64;
                $body
            }
            other => unreachable!("the suite doesn't know {other}"),
        }
    };
}
pub(crate) use with_type;

/// The distance from 1 to the next value of `dtype`.
pub fn epsilon(dtype: DType) -> f64 {
    with_type!(dtype, T => T::EPSILON.get())
}

pub fn matrix<T: Number>(
    device: &Device,
    shape: impl Into<orthant::Shape>,
    values: impl IntoIterator<Item = f64>,
) -> Matrix<T> {
    Matrix::from_slice(device, shape, &values.into_iter().map(T::of).collect::<Vec<_>>()).unwrap()
}

pub fn values<'a, T: Number>(view: impl Into<orthant::MatRef<'a, T>>) -> Vec<f64> {
    view.into().to_vec().unwrap().into_iter().map(T::get).collect()
}

/// A way to lay a shape out that doesn't overlap itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrangement {
    /// The axes, innermost first.
    pub order: [usize; 3],
    /// The stride of the innermost axis.
    pub step: usize,
    /// Each outer stride is rounded up to a multiple of this.
    pub pitch: usize,
    pub offset: usize,
    pub reversed: [bool; 3],
}

impl Arrangement {
    pub const ROWS: Self = Self { order: [2, 1, 0], step: 1, pitch: 1, offset: 0, reversed: [false; 3] };
    pub const COLUMNS: Self = Self { order: [1, 2, 0], ..Self::ROWS };

    /// The same order, as a block whose rows or columns start on multiples of 8, with guards between.
    pub const fn aligned(self) -> Self {
        Self { pitch: 8, offset: 8, ..self }
    }

    /// The same order, starting one element into the storage.
    pub const fn misaligned(self) -> Self {
        Self { offset: 1, ..self }
    }

    pub fn any() -> impl Strategy<Value = Self> + Clone {
        let plain = prop::sample::select(vec![
            Self::ROWS,
            Self::COLUMNS,
            Self::ROWS.aligned(),
            Self::COLUMNS.aligned(),
        ]);
        let orders = vec![[2, 1, 0], [1, 2, 0], [2, 0, 1], [1, 0, 2], [0, 2, 1], [0, 1, 2]];
        let parts = (
            prop::sample::select(orders),
            prop_oneof![4 => Just(1), 1 => 2..4usize],
            1..6usize,
            0..6usize,
            prop::array::uniform3(prop::bool::weighted(0.2)),
        );
        prop_oneof![
            plain,
            parts.prop_map(|(order, step, pitch, offset, reversed)| Self {
                order,
                step,
                pitch,
                offset,
                reversed
            })
        ]
    }

    /// The strides, the first element's place, and the length of storage with guards at the end.
    pub fn apply(self, shape: [usize; 3]) -> ([isize; 3], usize, usize) {
        let (mut strides, mut offset, mut span) = ([0; 3], self.offset, self.step);
        for axis in self.order {
            strides[axis] = span as isize;
            if self.reversed[axis] {
                strides[axis] *= -1;
                offset += span * shape[axis].saturating_sub(1);
            }
            span = (span * shape[axis].max(1)).next_multiple_of(self.pitch);
        }
        (strides, offset, self.offset + span + 3)
    }
}

/// A view's elements within larger storage, the rest of which holds a guard value.
pub struct Placed {
    pub dtype: DType,
    pub shape: [usize; 3],
    pub layout: Layout,
    /// The elements as they were stored, in row-major order.
    pub values: Vec<f64>,
    places: Vec<usize>,
    guard: f64,
    storage: Box<dyn std::any::Any>,
}

impl Placed {
    pub fn new(
        device: &Device,
        dtype: DType,
        shape: [usize; 3],
        arrangement: Arrangement,
        guard: f64,
        mut value: impl FnMut() -> f64,
    ) -> Self {
        let ([_, rows, cols], (strides, offset, len)) = (shape, arrangement.apply(shape));
        let place = |i: usize| {
            let index = [i / (rows * cols), i / cols % rows, i % cols];
            offset
                .wrapping_add_signed(index.iter().zip(strides).map(|(&i, stride)| i as isize * stride).sum())
        };
        let places: Vec<_> = (0..shape.iter().product()).map(place).collect();
        let values: Vec<_> = places.iter().map(|_| with_type!(dtype, T => T::of(value()).get())).collect();
        let mut whole = vec![guard; len];
        places.iter().zip(&values).for_each(|(&place, &value)| whole[place] = value);
        let storage =
            with_type!(dtype, T => Box::new(matrix::<T>(device, [1, len], whole)) as Box<dyn std::any::Any>);
        Self { dtype, shape, layout: Layout::strided(shape, strides, offset), values, places, guard, storage }
    }

    pub fn view<T: Element>(&self) -> orthant::MatRef<'_, T> {
        self.storage.downcast_ref::<Matrix<T>>().unwrap().view_as(self.layout).unwrap()
    }

    pub fn view_mut<T: Element>(&mut self) -> orthant::MatMut<'_, T> {
        self.storage.downcast_mut::<Matrix<T>>().unwrap().view_as_mut(self.layout).unwrap()
    }

    pub fn operand(&self, transposed: bool) -> Operand<'_> {
        with_type!(self.dtype, T => if transposed { self.view::<T>().t() } else { self.view::<T>() }.into())
    }

    /// The stored value for an element of `outputs` matrices, broadcast by the contract's rules.
    pub fn broadcast(&self, outputs: usize, [matrix, row, col]: [usize; 3]) -> f64 {
        let [batch, rows, cols] = self.shape;
        self.values[(matrix / (outputs / batch) * rows + row % rows) * cols + col % cols]
    }

    /// The elements as they are now. It fails if any guard has changed.
    pub fn read_checking_guards(&self) -> Vec<f64> {
        let mut whole =
            with_type!(self.dtype, T => values(self.storage.downcast_ref::<Matrix<T>>().unwrap()));
        let now = self.places.iter().map(|&place| std::mem::replace(&mut whole[place], self.guard)).collect();
        let changed = whole.iter().position(|&value| value != self.guard);
        assert_eq!(changed, None, "an element outside the view {:?} was written", self.layout);
        now
    }
}

/// Runs `check` on `cases` values of `strategy`, always the same ones, and shrinks a failure.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let seed = proptest::test_runner::RngSeed::Fixed(2026);
    let config = ProptestConfig {
        cases,
        rng_seed: seed,
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    };
    let outcome = proptest::test_runner::TestRunner::new(config).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
