//! The matrices that an expression reads.

use std::ops::Index;

use crate::Device;
use crate::backend::View;

/// An expression of ordinary size needs no allocation.
const INLINE: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct Leaf<'a> {
    pub view: View<'a>,
    /// Core's own views have none, and are not checked.
    pub device: Option<&'a Device>,
}

/// A `SmallVec` would be invariant in `'a`, and would hold its borrows until it is dropped. Either would make the
/// borrow checker refuse ordinary uses of an expression.
#[derive(Clone, Debug, Default)]
pub struct Leaves<'a> {
    first: [Option<Leaf<'a>>; INLINE],
    rest: Vec<Leaf<'a>>,
}

impl<'a> Leaves<'a> {
    pub fn push(&mut self, leaf: Leaf<'a>) {
        match self.first.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(leaf),
            None => self.rest.push(leaf),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Leaf<'a>> + Clone {
        self.first.iter().map_while(Option::as_ref).chain(&self.rest)
    }
}

impl<'a> Index<usize> for Leaves<'a> {
    type Output = Leaf<'a>;

    fn index(&self, index: usize) -> &Leaf<'a> {
        self.first
            .get(index)
            .map_or_else(|| &self.rest[index - INLINE], |leaf| leaf.as_ref().expect("it was pushed"))
    }
}
