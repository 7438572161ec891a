//! The short programs that a backend interprets, so that a new expression compiles nothing.
//!
//! A program runs once for each element. It has one *accumulator*, which holds its value at the end,
//! and a few *slots* in which values wait. Each step combines the accumulator with one source.

use arrayvec::ArrayVec;

use crate::backend::{Activation, Input, Real, View};

/// The most steps of a program.
pub const MOST_STEPS: usize = 32;
/// The most inputs. With an output and workspace, they fill the eight bindings that WebGPU promises.
pub const MOST_INPUTS: usize = 6;
/// The most constants.
pub const MOST_CONSTANTS: usize = 12;
/// The number of slots.
pub const SLOTS: usize = 2;

/// Declares an enum whose variants kernels know by name, numbered from 0.
macro_rules! shared_with_kernels {
    ($(#[$doc:meta])* $name:ident { $($(#[$own:meta])* $variant:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum $name {
            $($(#[$own])* $variant),+
        }

        impl $name {
            /// The variants' names, in the order of their numbers.
            pub const NAMES: &[&str] = &[$(stringify!($variant)),+];
        }
    };
}
pub(super) use shared_with_kernels;

shared_with_kernels! {
    /// What a step does. Below, `x` is the accumulator and `y` is the source. Comparisons give 1 or 0.
    Op {
        /// `y`.
        Load,
        Add,
        Sub,
        Mul,
        Div,
        /// A NaN survives it.
        Min,
        /// A NaN survives it.
        Max,
        Less,
        LessOrEqual,
        Equal,
        NotEqual,
        /// `x` where the step's slot is not zero, and `y` elsewhere.
        Select,
        /// Copies `x` to the step's slot. This and those after it have no source.
        Save,
        Neg,
        Abs,
        Sqrt,
        Exp,
        Ln,
        Sin,
        Cos,
        // The activations come last, in the order of `Activation`.
        Relu,
        Gelu,
        GeluTanh,
        Silu,
        Sigmoid,
        Tanh,
    }
}

impl Op {
    /// Whether `x` and `y` may change places.
    pub(crate) fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::Min | Self::Max | Self::Equal | Self::NotEqual)
    }
}

impl From<Activation> for Op {
    fn from(activation: Activation) -> Self {
        match activation {
            Activation::Relu => Self::Relu,
            Activation::Gelu => Self::Gelu,
            Activation::GeluTanh => Self::GeluTanh,
            Activation::Silu => Self::Silu,
            Activation::Sigmoid => Self::Sigmoid,
            Activation::Tanh => Self::Tanh,
        }
    }
}

/// Where a step finds `y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The element of an input.
    Input(u8),
    /// A constant.
    Constant(u8),
    /// What was last saved in a slot.
    Slot(u8),
    /// See [`Program::iota`].
    Iota,
}

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What it does.
    pub op: Op,
    /// Its `y`, if it has one.
    pub source: Option<Source>,
    /// Whether `x` and `y` change places first.
    pub is_swapped: bool,
    /// The slot of a `Save` or a `Select`.
    pub slot: u8,
}

/// A function of the elements of some views, which all have the shape of the work. It starts with a `Load`.
#[derive(Clone, Debug)]
pub struct Program<'a> {
    /// The type of its arithmetic. It is that of every float input.
    pub real: Real,
    /// In order.
    pub steps: ArrayVec<Step, MOST_STEPS>,
    /// They are rounded to `real`.
    pub constants: ArrayVec<f64, MOST_CONSTANTS>,
    /// They have zero strides where they broadcast.
    pub inputs: ArrayVec<Input<'a>, MOST_INPUTS>,
    /// A view that is never read. Its value is each element's place, as an `i32`, such as the row or the diagonal.
    pub iota: Option<View<'a>>,
}

impl<'a> Program<'a> {
    /// The program whose value is `input`.
    pub fn load(real: Real, input: Input<'a>) -> Self {
        let step = Step { op: Op::Load, source: Some(Source::Input(0)), is_swapped: false, slot: 0 };
        let (steps, inputs) = (ArrayVec::from_iter([step]), ArrayVec::from_iter([input]));
        Self { real, steps, constants: ArrayVec::new(), inputs, iota: None }
    }

    /// Every view, the iota's too.
    pub(crate) fn views_mut(&mut self) -> impl Iterator<Item = &mut View<'a>> {
        self.inputs.iter_mut().map(|input| &mut input.view).chain(&mut self.iota)
    }

    /// Whether some input's matrices each serve several outputs, so that no stride steps through the batch.
    pub fn has_groups(&self) -> bool {
        self.inputs.iter().any(|input| input.group > 1)
    }

    /// Its input, if it does nothing but load that.
    pub fn as_input(&self) -> Option<Input<'a>> {
        self.inputs.first().copied().filter(|_| self.steps.len() == 1)
    }

    /// How many slots it uses.
    pub fn slots(&self) -> usize {
        let saves = self.steps.iter().filter(|step| step.op == Op::Save);
        saves.map(|step| usize::from(step.slot) + 1).max().unwrap_or(0)
    }

    /// Whether some input is better read down its columns.
    pub fn transposes(&self) -> bool {
        self.inputs.iter().any(|Input { view, .. }| !view.runs_along_rows() && view.strides[1] != 0)
    }
}
