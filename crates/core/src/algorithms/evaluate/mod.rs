//! Runs an expression as maps and reductions.
//!
//! Its nodes are compiled from the leaves up. A part that would outgrow one program, and each reduction that
//! is not the last step, is computed into workspace and read from there. Only the last pass writes the output.

mod axes;
mod complex;
mod fragment;

use smallvec::SmallVec;

use self::fragment::{Fragment, Operand};
use crate::backend::{Backend, Format, Input, Program, Real, ReduceOp, Reduction, View};
use crate::expr::{Leaves, Node};
use crate::runtime::Loan;
use crate::{Along, Expr, Result};

/// Writes the value of `expr`, which broadcasts to `out`. A leaf may be `out` itself.
pub fn assign(on: &dyn Backend, expr: &Expr<'_>, out: View<'_>) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let is_f64 = |format: Format| format.real() == Real::F64;
    let has_f64 = is_f64(out.format) || expr.leaves.iter().any(|leaf| is_f64(leaf.view.format));
    let real = if has_f64 { Real::F64 } else { Real::F32 };
    if expr.has_complex || out.format.is_complex() {
        return complex::assign(on, real, expr, out);
    }
    let mut passes = Passes { on, real, leaves: &expr.leaves, temporaries: SmallVec::new() };
    let (mut stack, mut leaves) = (SmallVec::<[Fragment; 8]>::new(), 0..);
    for (index, &node) in expr.nodes.iter().enumerate() {
        let first = stack.len() - node.operands();
        let operands = &mut stack[first..];
        let fragment = match node {
            Node::Matrix | Node::Iota => passes.leaf(node, leaves.next().expect("it has no end")),
            Node::Constant(value) => Fragment::constant(value),
            Node::Complex(_) => unreachable!("the expression is real"),
            Node::Unary(op) => passes.fitted(operands, |all| {
                let mut applied = all[0].clone();
                applied.apply(op).map(|()| applied)
            })?,
            Node::Binary(op) => passes.fitted(operands, |all| Fragment::binary(op, &all[0], &all[1]))?,
            Node::Select => passes.fitted(operands, |all| Fragment::select(&all[0], &all[1], &all[2]))?,
            Node::Reduce(reduction, along) => {
                let values = &operands[0];
                let is_direct = index + 1 == expr.nodes.len()
                    && along.result(values.shape) == out.shape
                    && (reduction != Reduction::ArgMax || out.format == Format::U32)
                    && !expr.leaves.iter().any(|leaf| leaf.view.is_same(&out));
                if is_direct {
                    return passes.reduce(reduction, along, values, out);
                }
                let format = if reduction == Reduction::ArgMax { Format::U32 } else { real.format() };
                passes.through_workspace(values, format, along.result(values.shape), |passes, to| {
                    passes.reduce(reduction, along, values, to)
                })?
            }
        };
        stack.truncate(first);
        stack.push(fragment);
    }
    passes.map(&stack[0], out)
}

struct Passes<'a> {
    on: &'a dyn Backend,
    real: Real,
    leaves: &'a Leaves<'a>,
    /// Each is read by one fragment, and given back when that has run.
    temporaries: SmallVec<[Option<Loan<'a>>; 8]>,
}

impl Passes<'_> {
    /// A leaf that repeats an earlier one is that one, so that it is read once.
    fn leaf(&self, node: Node, index: usize) -> Fragment {
        /// Looking further back would make a long expression take quadratic time.
        const MEMORY: usize = 64;
        let view = &self.leaves[index].view;
        let same =
            (index.saturating_sub(MEMORY)..index).find(|&earlier| self.leaves[earlier].view.is_same(view));
        match node {
            Node::Iota => Fragment::iota(same.unwrap_or(index), view.shape),
            _ => Fragment::input(Operand::Leaf(same.unwrap_or(index)), view.shape),
        }
    }

    /// What `join` makes of `operands`, after computing as few of them as it takes for that to fit.
    fn fitted(
        &mut self,
        operands: &mut [Fragment],
        join: impl Fn(&[Fragment]) -> Option<Fragment>,
    ) -> Result<Fragment> {
        loop {
            if let Some(joined) = join(operands) {
                return Ok(joined);
            }
            let largest = operands.iter_mut().max_by_key(|own| (own.steps.len(), own.iota.is_some()));
            let largest = largest.expect("a node with no operands always fits");
            *largest = self.through_workspace(largest, self.real.format(), largest.shape, |passes, to| {
                passes.map(largest, to)
            })?;
        }
    }

    /// A fragment that reads what `write` makes of `spent`.
    fn through_workspace(
        &mut self,
        spent: &Fragment,
        format: Format,
        shape: [usize; 3],
        write: impl FnOnce(&Self, View<'_>) -> Result<()>,
    ) -> Result<Fragment> {
        let loan = self.on.workspace().lend(self.on, format, shape)?;
        if !shape.contains(&0) {
            write(self, loan.view())?;
        }
        for input in &spent.inputs {
            if let Operand::Temporary(index) = *input {
                self.temporaries[index] = None;
            }
        }
        let index = self.temporaries.iter().position(Option::is_none).unwrap_or_else(|| {
            self.temporaries.push(None);
            self.temporaries.len() - 1
        });
        self.temporaries[index] = Some(loan);
        Ok(Fragment::input(Operand::Temporary(index), shape))
    }

    fn view(&self, operand: Operand) -> View<'_> {
        match operand {
            Operand::Leaf(index) => self.leaves[index].view,
            Operand::Temporary(index) => {
                self.temporaries[index].as_ref().expect("it is not yet spent").view()
            }
        }
    }

    fn program(&self, fragment: &Fragment, shape @ [batch, rows, cols]: [usize; 3]) -> Program<'_> {
        let input = |&operand| {
            let view = self.view(operand);
            let matrices = if view.batch() == 1 { batch } else { view.batch() };
            Input::new(view.broadcast_to([matrices, rows, cols]), batch)
        };
        Program {
            real: self.real,
            steps: fragment.steps.clone(),
            constants: fragment.constants.clone(),
            inputs: fragment.inputs.iter().map(input).collect(),
            iota: fragment.iota.map(|leaf| self.leaves[leaf].view.broadcast_to(shape)),
        }
    }

    fn map(&self, fragment: &Fragment, out: View<'_>) -> Result<()> {
        let (mut program, mut out) = (self.program(fragment, out.shape), out);
        if let Some(from) = program.as_input()
            && [from.view.format, out.format] == [Format::U32; 2]
        {
            // Indices that are only moved keep every bit.
            return if from.view.is_same(&out) {
                Ok(())
            } else {
                super::rows::copy_grouped(self.on, from, out)
            };
        }
        axes::arrange_map(&mut program, &mut out);
        self.on.map(&program, out)
    }

    fn reduce(&self, reduction: Reduction, along: Along, values: &Fragment, out: View<'_>) -> Result<()> {
        let shape = values.shape;
        if shape.contains(&0) {
            let of_nothing = match reduction {
                Reduction::Sum | Reduction::Norm => 0.0,
                Reduction::Product => 1.0,
                Reduction::Mean | Reduction::Smallest | Reduction::Largest | Reduction::ArgMax => f64::NAN,
            };
            return self.map(&Fragment::constant(of_nothing), out);
        }
        let mut op =
            ReduceOp { reduction, program: self.program(values, shape), shape, reduced: along.axes(), out };
        axes::arrange_reduction(&mut op);
        self.on.reduce(&op)
    }
}
