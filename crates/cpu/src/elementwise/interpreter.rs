//! Runs a program on one tile of elements at a time.
//!
//! A tile is a few matrices, a few rows or part of one row, packed with no gaps in the first-level cache. Each step
//! is one vector loop over it, so the cost of interpreting is shared by hundreds of elements.
//!
//! Every `unsafe` function here needs that `V` can run and is the vector for the program, and that parts are
//! within their views and no larger than a tile.

use std::mem::MaybeUninit;

use orthant_core::backend::program::{Op, SLOTS, Source, Step};
use orthant_core::backend::{Input, Part, Program, Stored, View};

use super::prefetch::{Prefetcher, Shares, distance, is_one_run};
use crate::copy;
use crate::memory::{CACHE_LINE, address, dense_view};
use crate::rows::for_each_vector;
use crate::simd::{Float, MOST_LANES, Simd, for_format, functions, math, prefetch_far};

const TILE_BYTES: usize = 4096;
/// How far ahead inputs are fetched: enough to cover memory's latency, with 16-bit elements too.
const TILES_AHEAD: usize = 4;

/// Room for a tile, and for whole vectors that hang over its end.
#[repr(C, align(64))]
pub struct Buffer(MaybeUninit<[u8; TILE_BYTES + MOST_LANES * CACHE_LINE]>);

impl Buffer {
    pub const UNSET: Self = Self(MaybeUninit::uninit());

    /// Its start, with zeros in the first `len` elements and in `spare` vectors after them.
    #[inline(always)]
    pub fn cleared<V: Simd>(&mut self, len: usize, spare: usize) -> *mut V::Real {
        let start = self.0.as_mut_ptr().cast::<V::Real>();
        assert!((len + spare * V::LANES) * size_of::<V::Real>() <= size_of::<Self>());
        // SAFETY: they fit.
        unsafe { start.write_bytes(0, len + spare * V::LANES) };
        start
    }
}

/// The matrices, rows and columns of a tile of `program`'s work on `shape`.
pub fn tile_shape(program: &Program<'_>, [batch, rows, cols]: [usize; 3]) -> [usize; 3] {
    let len = TILE_BYTES / program.real.format().bytes();
    let width = cols.min(if program.transposes() { 32 } else { len });
    let height = rows.min(len / width);
    [if [height, width] == [rows, cols] { batch.min(len / (height * width)) } else { 1 }, height, width]
}

pub fn lengths(part: &Part) -> [usize; 3] {
    [part[0].len(), part[1].len(), part[2].len()]
}

pub struct Interpreter<'a, V: Simd> {
    program: &'a Program<'a>,
    /// How far from a tile its inputs are prefetched.
    ahead: [usize; 3],
    shares: Shares<'a>,
    /// The loops that this tile has had.
    loops: usize,
    /// The value so far: in the accumulator, or still in an input.
    value: *mut V::Real,
    accumulator: *mut V::Real,
    source: *mut V::Real,
    slots: [*mut V::Real; SLOTS],
}

impl<'a, V: Simd> Interpreter<'a, V> {
    /// For tiles of `shape`, which follow one another along `axis` if there are several, and may be stored in `out`.
    pub fn new(
        program: &'a Program<'a>,
        shape: [usize; 3],
        axis: Option<usize>,
        out: Option<&'a Input<'a>>,
        room: &'a mut [Buffer; 2 + SLOTS],
    ) -> Self {
        let (len, used) = (shape.iter().product(), 2 + program.slots());
        let mut index = 0..;
        let [accumulator, source, slots @ ..] = room
            .each_mut()
            .map(|buffer| buffer.cleared::<V>(if index.next() < Some(used) { len } else { 0 }, 1));
        let ahead = [0, 1, 2].map(|own| if Some(own) == axis { TILES_AHEAD * shape[own] } else { 0 });
        let shares = axis.map(|_| Shares::new(program, out, [shape, ahead], V::LANES)).unwrap_or_default();
        Self { program, ahead, shares, loops: 0, value: accumulator, accumulator, source, slots }
    }

    /// The program's values on `part`, in row-major order, which last until the next call; and what the loop that
    /// takes them should fetch.
    pub unsafe fn run(&mut self, part: &Part) -> (*const V::Real, Prefetcher) {
        let len = lengths(part).iter().product();
        self.loops = 0;
        // SAFETY: the caller's promise.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for &step in &self.program.steps {
                        self.step(step, part, len);
                    }
                },
            );
        }
        (self.value, self.next_loop(part))
    }

    #[inline(always)]
    fn next_loop(&mut self, part: &Part) -> Prefetcher {
        self.loops += 1;
        self.shares.of_loop(self.loops - 1, part, self.accumulator.cast())
    }

    #[inline(always)]
    unsafe fn step(&mut self, Step { op, source, is_swapped, slot }: Step, part: &Part, len: usize) {
        let (accumulator, slot) = (self.accumulator, self.slots[usize::from(slot)]);
        // Each operand is an address and a mask for its offsets, which is zero for a constant.
        let (mut x, mut y) =
            ((self.value, usize::MAX), (if op == Op::Load { accumulator } else { self.source }, usize::MAX));
        // SAFETY: the caller's promise; every buffer has `len` elements and a vector to spare.
        unsafe {
            match source {
                None => {}
                Some(Source::Input(index)) => {
                    y.0 = self.load(&self.program.inputs[usize::from(index)], part, y.0)
                }
                Some(Source::Iota) => iota(&self.program.iota.expect("the program has one"), part, y.0),
                Some(Source::Slot(index)) => y.0 = self.slots[usize::from(index)],
                Some(Source::Constant(index)) => {
                    y = (self.source, 0);
                    V::splat(Stored::nearest(self.program.constants[usize::from(index)])).store(y.0);
                }
            }
            let is_constant = y.1 == 0;
            if op == Op::Load && !is_constant && !matches!(source, Some(Source::Slot(_))) {
                self.value = y.0;
                return;
            }
            let mut prefetcher =
                if op == Op::Load { Prefetcher::idle(accumulator.cast()) } else { self.next_loop(part) };
            let out = if op == Op::Save { slot } else { accumulator };
            if op != Op::Save {
                self.value = accumulator;
            }
            if is_swapped {
                (x, y) = (y, x);
            }
            macro_rules! each {
                (|$at:pat, $x:pat, $y:pat_param| $value:expr) => {
                    for at in (0..len).step_by(V::LANES) {
                        let ($at, $x, $y) = (at, V::load(x.0.add(at & x.1)), V::load(y.0.add(at & y.1)));
                        $value.store(out.add(at));
                        prefetcher.advance();
                    }
                };
                (|$x:pat, $y:pat_param| $value:expr) => {
                    each!(|_, $x, $y| $value)
                };
                (|$x:pat_param| $value:expr) => {
                    each!(|_, $x, _| $value)
                };
            }
            match op {
                Op::Load => each!(|_, y| y),
                Op::Add => each!(|x, y| x + y),
                Op::Sub => each!(|x, y| x - y),
                Op::Mul => each!(|x, y| x * y),
                Op::Div => each!(|x, y| x / y),
                Op::Min => each!(|x, y| functions::min(x, y)),
                Op::Max => each!(|x, y| functions::max(x, y)),
                Op::Less => each!(|x, y| x.if_below(y, x.constant(1.0), x.constant(0.0))),
                Op::LessOrEqual => each!(|x, y| functions::is_at_most(x, y)),
                Op::Equal => each!(|x, y| functions::is_equal(x, y)),
                Op::NotEqual => each!(|x, y| x.constant(1.0) - functions::is_equal(x, y)),
                Op::Select => each!(|at, x, y| functions::select(V::load(slot.add(at)), x, y)),
                Op::Save => each!(|x| x),
                Op::Neg => each!(|x| x * x.constant(-1.0)),
                Op::Abs => each!(|x| x.abs()),
                Op::Sqrt => each!(|x| x.sqrt()),
                Op::Exp => each!(|x| functions::exp(x)),
                Op::Ln => each!(|x| functions::ln(x)),
                Op::Sin | Op::Cos => {
                    each!(|x| x);
                    sines::<V>(accumulator, len, op == Op::Cos);
                }
                Op::Relu => each!(|x| math::relu(x)),
                Op::Gelu => each!(|x| math::gelu(x)),
                Op::GeluTanh => each!(|x| math::gelu_tanh(x)),
                Op::Silu => each!(|x| math::silu(x)),
                Op::Sigmoid => each!(|x| math::sigmoid(x)),
                Op::Tanh => each!(|x| math::tanh(x)),
            }
        }
    }

    /// Where `part` of `input` is packed: in place if it is whole vectors of reals already, or else at `to`.
    #[inline(always)]
    unsafe fn load(&self, input: &Input<'_>, part: &Part, to: *mut V::Real) -> *mut V::Real {
        #[inline(always)]
        unsafe fn run<V: Simd, T: Stored>(from: *const T, ahead: isize, len: usize, to: *mut V::Real) {
            for_each_vector::<V>(
                len,
                #[inline(always)]
                // SAFETY: the caller's promise. What spills over the end is overwritten, or is in the spare vector.
                |at, count| unsafe {
                    prefetch_far(from.add(at).wrapping_offset(ahead));
                    V::load_from(from.add(at), count).store(to.add(at));
                },
            );
        }
        let ([depth, height, width], view) = (lengths(part), input.view);
        let ahead = distance(&view, self.ahead);
        let has_vectors = copy::loads::<V>(view.format) && view.has_contiguous_rows();
        // SAFETY: the caller's promise.
        unsafe {
            if has_vectors && is_one_run(input, [depth, height, width]) {
                let (first, len) =
                    ([input.matrix_for(part[0].start), part[1].start, part[2].start], depth * height * width);
                if view.format == V::Real::FORMAT && len.is_multiple_of(V::LANES) {
                    return address(&view, first);
                }
                for_format!(view.format, run::<V>(address(&view, first), ahead, len, to));
                return to;
            }
            for (index, matrix) in part[0].clone().map(|output| input.matrix_for(output)).enumerate() {
                let to = to.add(index * height * width);
                if !has_vectors && view.strides[2] != 0 {
                    let own = view.part(&[matrix..matrix + 1, part[1].clone(), part[2].clone()]);
                    copy::run::<V>(own, dense_view(to.cast(), V::Real::FORMAT, own.shape));
                    continue;
                }
                for row in 0..height {
                    let (first, to) = ([matrix, part[1].start + row, part[2].start], to.add(row * width));
                    if has_vectors {
                        for_format!(view.format, run::<V>(address(&view, first), ahead, width, to));
                    } else {
                        let value = orthant_core::with_stored_type!(view.format, T => (*address::<T>(&view, first)).widen());
                        (0..width)
                            .step_by(V::LANES)
                            .for_each(|at| V::splat(Stored::nearest(value)).store(to.add(at)));
                    }
                }
            }
        }
        to
    }
}

/// Rounds the packed values at `from` into all of `to`.
pub unsafe fn store<V: Simd>(from: *const V::Real, to: View<'_>, prefetcher: Prefetcher) {
    #[inline(always)]
    unsafe fn run<V: Simd, T: Stored>(
        from: *const V::Real,
        len: usize,
        to: *mut T,
        mut prefetcher: Prefetcher,
    ) {
        for_each_vector::<V>(
            len,
            #[inline(always)]
            |at, count| {
                // SAFETY: the caller's promise.
                unsafe { V::load_from(from.add(at), count).store_to(to.add(at), count) };
                prefetcher.advance();
            },
        );
    }
    // SAFETY: the caller's promise.
    unsafe {
        if !(copy::loads::<V>(to.format) && to.is_dense()) {
            return copy::run::<V>(dense_view(from.cast_mut().cast(), V::Real::FORMAT, to.shape), to);
        }
        V::enable(
            #[inline(always)]
            || for_format!(to.format, run::<V>(from, to.len(), address(&to, [0; 3]), prefetcher)),
        );
    }
}

#[inline(always)]
unsafe fn iota<T: Float>(view: &View<'_>, part: &Part, mut to: *mut T) {
    let (width, across) = (part[2].len(), view.strides[2] as i32);
    for matrix in part[0].clone() {
        for row in part[1].clone() {
            let first = view.place([matrix, row, part[2].start]) as i32;
            // SAFETY: the caller's promise.
            unsafe {
                (0..width).for_each(|col| {
                    *to.add(col) = T::from_i32(first.wrapping_add(across.wrapping_mul(col as i32)))
                });
                to = to.add(width);
            }
        }
    }
}

/// The few angles that are too large for the vector code go to the standard library.
#[inline(always)]
unsafe fn sines<V: Simd>(angles: *mut V::Real, len: usize, is_cosine: bool) {
    let limit = functions::constants::<V>().angle_limit;
    // SAFETY: the caller's promise.
    unsafe {
        let mut largest = V::splat(V::Real::ZERO);
        for at in (0..len).step_by(V::LANES) {
            largest = largest.max(V::load(angles.add(at)).abs());
        }
        let has_large = largest.lanes().iter().any(|angle| angle.widen() > limit);
        for at in (0..len).step_by(V::LANES) {
            let x = V::load(angles.add(at));
            functions::sine(x, is_cosine).store(angles.add(at));
            if has_large {
                for (lane, angle) in x
                    .lanes()
                    .map(Stored::widen)
                    .into_iter()
                    .enumerate()
                    .filter(|(_, angle)| angle.abs() > limit)
                {
                    *angles.add(at + lane) =
                        Stored::nearest(if is_cosine { angle.cos() } else { angle.sin() });
                }
            }
        }
    }
}
