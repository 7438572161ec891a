//! Cuts work on several views into pieces whose operands one dispatch can bind.
//!
//! The work has a batch, rows and columns. An operand follows the batch, and may follow the rows or
//! the columns. Where a cut can't put it in one buffer, or it shares a buffer that is written, the
//! dispatch gets a copy in workspace.

use orthant_core::backend::{Format, Input, Part, Real, View, chunks};
use orthant_shaders::params::Operand;

use crate::Result;
use crate::driver::Buffer;
use crate::recorder::{Recorder, Slot, Workspace};
use crate::storage::{Cut, bind};

/// How a kernel uses an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Read, through the binding of a written operand if it shares that buffer.
    ReadEitherWay,
}

#[derive(Clone, Copy, Debug)]
pub struct Role<'a> {
    input: Input<'a>,
    access: Access,
    /// Whether it follows the work's batch, rows and columns.
    follows: [bool; 3],
    /// What the kernel needs it in.
    format: Format,
}

impl<'a> Role<'a> {
    /// An operand whose matrices are needed whole.
    pub fn whole(access: Access, input: impl Into<Input<'a>>) -> Self {
        let input = input.into();
        Self { input, access, follows: [true, false, false], format: input.view.format }
    }

    /// An operand with the work's shape.
    pub fn alike(access: Access, input: impl Into<Input<'a>>) -> Self {
        Self::whole(access, input).by_rows().by_columns()
    }

    pub fn by_rows(mut self) -> Self {
        self.follows[1] = true;
        self
    }

    pub fn by_columns(mut self) -> Self {
        self.follows[2] = true;
        self
    }

    /// Without following the given axes.
    pub fn whole_along(self, axes: [bool; 3]) -> Self {
        Self { follows: [0, 1, 2].map(|axis| self.follows[axis] && !axes[axis]), ..self }
    }

    pub fn in_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// What a copy holds: the view, without what it repeats by broadcasting.
    fn distinct(&self) -> View<'a> {
        let view = self.input.view;
        view.part(
            &[0, 1, 2].map(|axis| {
                0..if view.strides[axis] == 0 { view.shape[axis].min(1) } else { view.shape[axis] }
            }),
        )
    }

    fn of(self, part: &Part) -> Self {
        let range = |axis: usize| {
            if self.follows[axis] { part[axis].clone() } else { 0..self.input.view.shape[axis] }
        };
        Self { input: self.input.serving(&part[0]).map(|view| view.block(range(1), range(2))), ..self }
    }

    /// A cut of its view, as a cut of the work.
    fn for_work(&self, Cut { axis, at }: Cut) -> Cut {
        Cut { axis, at: if axis == 0 { at * self.input.group - self.input.phase } else { at } }
    }
}

/// An operand of one piece. The default is an absent one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Piece<'a> {
    pub operand: Operand,
    pub buffer: Option<&'a Buffer>,
    /// With its offset in its whole storage.
    pub input: Option<Input<'a>>,
}

impl<'a> Piece<'a> {
    /// `input` lies in one buffer.
    pub fn new(input: Input<'a>) -> Self {
        let bound = bind(input.view).expect("it lies in one buffer");
        Self { operand: input.map(|_| bound.view).into(), buffer: bound.buffer, input: Some(input) }
    }
}

/// Whole operands, if each lies in one buffer and none in that of the first, which is written.
pub fn bound_apart<const N: usize>(operands: [Option<Input<'_>>; N]) -> Option<[Piece<'_>; N]> {
    let is_bound = operands.iter().flatten().all(|input| bind(input.view).is_some());
    let pieces = is_bound.then(|| operands.map(|input| input.map(Piece::new).unwrap_or_default()))?;
    pieces[1..].iter().all(|piece| piece.buffer != pieces[0].buffer).then_some(pieces)
}

/// What to do with each piece, which is given its part of the work.
pub type Visit<'v, const N: usize> = &'v dyn Fn(&mut Recorder, &Part, [Piece<'_>; N]) -> Result<()>;

impl Recorder {
    /// Calls `visit` on pieces that cover `shape`. Each operand's smallest piece must fit a workspace.
    pub fn in_pieces<const N: usize>(
        &mut self,
        shape: [usize; 3],
        roles: [Option<Role<'_>>; N],
        visit: Visit<'_, N>,
    ) -> Result<()> {
        self.in_pieces_of(shape.map(|len| 0..len), &roles, visit)
    }

    /// Like [`in_pieces`](Self::in_pieces), with no piece too long for one dispatch. Each matrix takes `work`
    /// multiply-adds for each `columns` of it, which is where it may be cut.
    pub fn in_short_pieces<const N: usize>(
        &mut self,
        [batch, rows, cols]: [usize; 3],
        (work, columns): (f64, usize),
        roles: [Option<Role<'_>>; N],
        visit: Visit<'_, N>,
    ) -> Result<()> {
        let formats = roles.iter().flatten().map(|role| role.input.view.format);
        let is_f64 = formats.clone().any(|format| format.real() == Real::F64);
        let work = work * formats.map(Format::multiply_adds).fold(1.0, f64::max);
        let most_cols = ((self.queue.adapter().work_at_once(if is_f64 { Real::F64 } else { Real::F32 })
            / work) as usize)
            .max(1)
            .saturating_mul(columns);
        chunks(batch, (most_cols / cols).max(1)).try_for_each(|matrices| {
            chunks(cols, most_cols)
                .try_for_each(|cols| self.in_pieces_of([matrices.clone(), 0..rows, cols], &roles, visit))
        })
    }

    /// Like [`in_pieces`](Self::in_pieces), for a part of the work.
    pub fn in_pieces_of<const N: usize>(
        &mut self,
        mut part: Part,
        roles: &[Option<Role<'_>>; N],
        visit: Visit<'_, N>,
    ) -> Result<()> {
        loop {
            let Some(cut) = self.cut_to_bind(&part, roles) else {
                let own = roles.map(|role| role.map(|role| role.of(&part)));
                return self.with_copies(&own, |recorder, pieces| visit(recorder, &part, pieces));
            };
            let [head, rest] = cut.split_part(&part);
            self.in_pieces_of(head, roles, visit)?;
            part = rest;
        }
    }

    /// Where to cut `part`, unless one dispatch can bind it.
    pub fn cut_to_bind<const N: usize>(&self, part: &Part, roles: &[Option<Role<'_>>; N]) -> Option<Cut> {
        let own = roles.map(|role| role.map(|role| role.of(part)));
        own.iter().flatten().find_map(|role| self.cut_for(role, &own))
    }

    fn cut_for(&self, role: &Role<'_>, all: &[Option<Role<'_>>]) -> Option<Cut> {
        let view = &role.input.view;
        let at_buffer_end =
            bind(*view).is_none().then(|| Cut::at_buffer_end(view)).filter(|cut| role.follows[cut.axis]);
        let to_fit = || {
            let shape = role.distinct().shape;
            let is_too_large = needs_copy(role, all) && role.format.bytes_of(shape) > self.workspace_bytes;
            is_too_large
                .then(|| Cut::in_half([0, 1, 2].map(|axis| if role.follows[axis] { shape[axis] } else { 1 })))
        };
        at_buffer_end
            .or_else(to_fit)
            .map(|cut| role.for_work(cut))
            .inspect(|cut| assert!(cut.at > 0, "{role:?} fits no workspace"))
    }

    fn with_copies<const N: usize>(
        &mut self,
        roles: &[Option<Role<'_>>; N],
        launch: impl FnOnce(&mut Self, [Piece<'_>; N]) -> Result<()>,
    ) -> Result<()> {
        let mut copies: [Option<Workspace>; N] = std::array::from_fn(|_| None);
        for ((role, copy), slot) in roles.iter().zip(&mut copies).zip(Slot::OPERANDS) {
            if let Some(role) = role.filter(|role| needs_copy(role, roles)) {
                let workspace = copy.insert(self.workspace(slot, role.format, role.distinct().shape)?);
                self.copy(role.distinct(), workspace.dense())?;
            }
        }
        let piece = |index: usize| {
            let input = roles[index]?.input;
            Some(Piece::new(input.map(|view| {
                copies[index].as_ref().map_or(view, |copy| copy.dense().broadcast_to(view.shape))
            })))
        };
        launch(self, std::array::from_fn(|index| piece(index).unwrap_or_default()))?;
        roles.iter().zip(&copies).try_for_each(|pair| match pair {
            (Some(Role { input, access: Access::Write, .. }), Some(copy)) => {
                self.copy(copy.dense(), input.view)
            }
            _ => Ok(()),
        })
    }
}

fn needs_copy(role: &Role<'_>, all: &[Option<Role<'_>>]) -> bool {
    let Some(own) = bind(role.input.view).filter(|own| own.view.format == role.format) else { return true };
    let written = all.iter().flatten().filter(|other| other.access == Access::Write);
    role.access == Access::Read
        && written.filter_map(|other| bind(other.input.view)).any(|other| other.buffer == own.buffer)
}
