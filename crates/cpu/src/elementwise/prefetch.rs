//! Fetches a later tile while this one is computed.
//!
//! Memory is busy only if requests keep coming, so each of a tile's loops asks for an equal share of it.

use arrayvec::ArrayVec;
use orthant_core::backend::program::{MOST_INPUTS, MOST_STEPS, Op};
use orthant_core::backend::{Input, Part, Program, View};

use crate::simd::prefetch_far;

/// Whether the elements of `input` in a tile of `shape` follow one another with no gaps.
#[inline(always)]
pub fn is_one_run(Input { view, group, .. }: &Input<'_>, [depth, height, width]: [usize; 3]) -> bool {
    (view.strides[2] == 1 || width == 1)
        && (height == 1 || view.strides[1] == width as isize)
        && (depth == 1 || (*group == 1 && view.strides[0] == (height * width) as isize))
}

/// The elements from a place in `view` to the same place in a tile that is `ahead`.
pub fn distance(view: &View<'_>, ahead: [usize; 3]) -> isize {
    (0..3).map(|axis| view.strides[axis].wrapping_mul(ahead[axis] as isize)).fold(0, isize::wrapping_add)
}

/// One loop's share of one operand, in bytes.
#[derive(Clone, Copy)]
struct Share<'a> {
    of: &'a Input<'a>,
    offset: isize,
    /// For each vector of the loop.
    step: usize,
}

/// Each loop's share of an input, and of the output.
#[derive(Default)]
pub struct Shares<'a>(ArrayVec<[Option<Share<'a>>; 2], { MOST_STEPS + 1 }>);

impl<'a> Shares<'a> {
    /// There is a loop for each step but a load, and a last one that takes the values.
    pub fn new(
        program: &'a Program<'a>,
        out: Option<&'a Input<'a>>,
        [tile, ahead]: [[usize; 3]; 2],
        lanes: usize,
    ) -> Self {
        let moves = |input: &&Input<'_>| is_one_run(input, tile) && distance(&input.view, ahead) != 0;
        // An input that must be widened or packed is fetched by the loop that does so.
        let is_in_place = |input: &&Input<'_>| input.view.format == program.real.format();
        let inputs: ArrayVec<_, MOST_INPUTS> =
            program.inputs.iter().filter(moves).filter(is_in_place).collect();
        let loops = 1 + program.steps.iter().filter(|step| step.op != Op::Load).count();
        let share = |of: &'a Input<'a>, index: usize, count: usize| {
            let (bytes, len) = (of.view.format.bytes(), tile.iter().product::<usize>());
            let offset = distance(&of.view, ahead).wrapping_add_unsigned(index * len / count);
            Share { of, offset: offset.wrapping_mul(bytes as isize), step: (lanes * bytes).div_ceil(count) }
        };
        let of_input = |index: usize| {
            let (own, first) =
                (index * inputs.len() / loops, |own: usize| (own * loops).div_ceil(inputs.len()));
            inputs.get(own).map(|input| share(input, index - first(own), first(own + 1) - first(own)))
        };
        Self(
            (0..loops)
                .map(|index| [of_input(index), out.filter(moves).map(|out| share(out, index, loops))])
                .collect(),
        )
    }

    /// For loop `index` of the tile at `part`. Those with no share fetch `idle`, which is in the cache.
    #[inline(always)]
    pub fn of_loop(&self, index: usize, part: &Part, idle: *const u8) -> Prefetcher {
        Prefetcher([0, 1].map(|side| match self.0.get(index).and_then(|shares| shares[side]) {
            None => (idle, 0),
            Some(Share { of, offset, step }) => {
                let corner = [of.matrix_for(part[0].start), part[1].start, part[2].start];
                let start = of.view.memory.host();
                (
                    start
                        .wrapping_add(of.view.place(corner) * of.view.format.bytes())
                        .wrapping_offset(offset)
                        .cast_const(),
                    step,
                )
            }
        }))
    }
}

/// Two addresses, and how far each moves with a vector.
pub struct Prefetcher([(*const u8, usize); 2]);

impl Prefetcher {
    /// One that fetches only `cached`.
    pub fn idle(cached: *const u8) -> Self {
        Self([(cached, 0); 2])
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        for (next, step) in &mut self.0 {
            prefetch_far(*next);
            *next = next.wrapping_add(*step);
        }
    }
}
