//! Compiles part of an expression into steps.
//!
//! The operand that needs more slots is computed first, as Sethi and Ullman do for registers, and an operand
//! that is a plain source takes no slot at all.

use arrayvec::ArrayVec;

use crate::backend::program::{MOST_CONSTANTS, MOST_INPUTS, MOST_STEPS, Op, SLOTS, Source, Step};
use crate::expr::joint_shape;

/// What a fragment reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The expression's leaf with this number.
    Leaf(usize),
    /// The result of an earlier pass.
    Temporary(usize),
}

/// A [`Program`](crate::backend::Program) whose views are not yet looked up.
#[derive(Clone, Debug, Default)]
pub struct Fragment {
    pub steps: ArrayVec<Step, MOST_STEPS>,
    pub constants: ArrayVec<f64, MOST_CONSTANTS>,
    pub inputs: ArrayVec<Operand, MOST_INPUTS>,
    /// The number of a leaf.
    pub iota: Option<usize>,
    pub shape: [usize; 3],
    slots: u8,
}

fn step(op: Op, source: Option<Source>) -> Step {
    Step { op, source, is_swapped: false, slot: 0 }
}

/// Where `item` is in `list`, which gains it if it is new and there is room.
fn place_in<T, const N: usize>(
    list: &mut ArrayVec<T, N>,
    item: T,
    same: impl Fn(&T, &T) -> bool,
) -> Option<u8> {
    let known = list.iter().position(|other| same(other, &item));
    known.or_else(|| list.try_push(item).ok().map(|()| list.len() - 1)).map(|place| place as u8)
}

impl Fragment {
    fn loading(source: Source, shape: [usize; 3]) -> Self {
        Self { steps: ArrayVec::from_iter([step(Op::Load, Some(source))]), shape, ..Self::default() }
    }

    pub fn input(operand: Operand, shape: [usize; 3]) -> Self {
        Self { inputs: ArrayVec::from_iter([operand]), ..Self::loading(Source::Input(0), shape) }
    }

    pub fn constant(value: f64) -> Self {
        Self { constants: ArrayVec::from_iter([value]), ..Self::loading(Source::Constant(0), [1; 3]) }
    }

    pub fn iota(leaf: usize, shape: [usize; 3]) -> Self {
        Self { iota: Some(leaf), ..Self::loading(Source::Iota, shape) }
    }

    /// Its source, if it only loads one.
    fn as_source(&self) -> Option<Source> {
        self.steps[0].source.filter(|_| self.steps.len() == 1)
    }

    /// Applies `op`, or gives nothing if there is no room for it.
    pub fn apply(&mut self, op: Op) -> Option<()> {
        self.steps.try_push(step(op, None)).ok()
    }

    /// `op` of the two, if that fits one program.
    pub fn binary(op: Op, a: &Self, b: &Self) -> Option<Self> {
        let mut joined = Self { shape: [1; 3], ..Self::default() };
        joined.push_binary(op, a, b, 0).map(|()| joined)
    }

    /// The choice between two, if that fits one program.
    pub fn select(condition: &Self, then: &Self, otherwise: &Self) -> Option<Self> {
        let mut joined = condition.clone();
        joined.save(0)?;
        joined.push_binary(Op::Select, then, otherwise, 1).map(|()| joined)
    }

    /// Appends steps that compute `op` of the two, and that leave the slots before `free` alone.
    fn push_binary(&mut self, op: Op, a: &Self, b: &Self, free: u8) -> Option<()> {
        let (source, is_swapped) = match (a.as_source(), b.as_source()) {
            (_, Some(source)) => (self.append(a, free).and_then(|()| self.adopt(b, source, free))?, false),
            (Some(source), None) => (self.append(b, free).and_then(|()| self.adopt(a, source, free))?, true),
            (None, None) => {
                let a_is_first = a.slots >= b.slots;
                let [first, second] = if a_is_first { [a, b] } else { [b, a] };
                self.append(first, free)?;
                self.save(free)?;
                self.append(second, free + 1)?;
                (Source::Slot(free), a_is_first)
            }
        };
        self.steps.try_push(Step { is_swapped: is_swapped && !op.commutes(), ..step(op, Some(source)) }).ok()
    }

    fn save(&mut self, slot: u8) -> Option<()> {
        self.reserve(slot + 1)?;
        self.steps.try_push(Step { slot, ..step(Op::Save, None) }).ok()
    }

    fn reserve(&mut self, slots: u8) -> Option<()> {
        self.slots = self.slots.max(slots);
        (usize::from(slots) <= SLOTS).then_some(())
    }

    /// Appends the steps of `other`, with its slots moved up to start at `free`.
    fn append(&mut self, other: &Self, free: u8) -> Option<()> {
        self.reserve(free + other.slots)?;
        other.steps.iter().try_for_each(|&own| {
            let source = own.source.map_or(Some(None), |source| self.adopt(other, source, free).map(Some))?;
            let slot = if matches!(own.op, Op::Save | Op::Select) { own.slot + free } else { 0 };
            self.steps.try_push(Step { source, slot, ..own }).ok()
        })
    }

    /// A source of `other`, as a source of this.
    fn adopt(&mut self, other: &Self, source: Source, free: u8) -> Option<Source> {
        self.shape = joint_shape(self.shape, other.shape).expect("the shapes were checked");
        match source {
            Source::Input(at) => {
                place_in(&mut self.inputs, other.inputs[usize::from(at)], Operand::eq).map(Source::Input)
            }
            Source::Constant(at) => {
                let value = other.constants[usize::from(at)];
                place_in(&mut self.constants, value, |a, b| a.to_bits() == b.to_bits()).map(Source::Constant)
            }
            Source::Slot(slot) => Some(Source::Slot(slot + free)),
            Source::Iota => {
                (Some(*self.iota.get_or_insert(other.iota?)) == other.iota).then_some(Source::Iota)
            }
        }
    }
}
