//! Orders and merges the axes of a pass, so that backends see rows that are long and contiguous where they can be.

use crate::backend::{Program, ReduceOp, Reduction, View};

/// Makes `outer` part of `inner`, the next axis, if every view steps through the two as through one.
fn merge(shape: &mut [usize; 3], views: &mut [&mut View<'_>], outer: usize) -> bool {
    let inner = outer + 1;
    let is_seamless = |view: &View<'_>| {
        view.shape[outer] == 1
            || view.shape[inner] == 1
            || view.strides[inner].checked_mul(view.shape[inner] as isize) == Some(view.strides[outer])
    };
    if shape[outer].saturating_mul(shape[inner]) >= 1 << 31 || !views.iter().all(|view| is_seamless(view)) {
        return false;
    }
    let join = |shape: &mut [usize; 3]| (shape[outer], shape[inner]) = (1, shape[outer] * shape[inner]);
    for view in views {
        if view.shape[inner] == 1 {
            view.strides[inner] = view.strides[outer];
        }
        view.strides[outer] = 0;
        join(&mut view.shape);
    }
    join(shape);
    true
}

fn all_views<'v, 'a>(
    program: &'v mut Program<'a>,
    out: &'v mut View<'a>,
) -> arrayvec::ArrayVec<&'v mut View<'a>, { crate::backend::program::MOST_INPUTS + 2 }> {
    program.views_mut().chain([out]).collect()
}

/// For a map, which follows its output.
pub fn arrange_map<'a>(program: &mut Program<'a>, out: &mut View<'a>) {
    let has_groups = program.has_groups();
    let axes = match has_groups {
        false => out.axes_by_stride(),
        true if out.runs_along_rows() => [0, 1, 2],
        true => [0, 2, 1],
    };
    let mut shape = axes.map(|axis| out.shape[axis]);
    let mut views = all_views(program, out);
    views.iter_mut().for_each(|view| **view = view.with_axes(axes));
    let has_one_row = merge(&mut shape, &mut views, 1);
    if !has_groups && merge(&mut shape, &mut views, 0) && has_one_row {
        merge(&mut shape, &mut views, 1);
    }
}

/// For a reduction, which follows the first input that is not broadcast.
pub fn arrange_reduction(op: &mut ReduceOp<'_>) {
    let ReduceOp { reduction, program, shape, reduced, out } = op;
    let is_whole = *reduced == [false, true, true];
    let leader = program.inputs.iter().map(|input| input.view).find(|view| !view.strides[1..].contains(&0));
    let is_by_columns = leader.map_or(shape[2] == 1, |view| !view.runs_along_rows());
    let has_groups = program.has_groups();
    let mut views = all_views(program, out);
    // An argmax of whole matrices counts its positions row after row.
    if is_by_columns && !(is_whole && *reduction == Reduction::ArgMax) {
        views.iter_mut().for_each(|view| **view = view.t());
        shape.swap(1, 2);
        reduced.swap(1, 2);
    }
    if is_whole && merge(shape, &mut views, 1) {
        reduced[1] = false;
    }
    if !reduced[1] && !has_groups {
        merge(shape, &mut views, 0);
    }
}
