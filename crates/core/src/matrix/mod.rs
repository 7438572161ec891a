//! Matrices, their views, and copies into and out of them.

mod layout;
mod mat_mut;
mod mat_ref;
mod owned;
mod print;
mod shape;
pub(crate) mod transfer;

pub use layout::Layout;
pub use mat_mut::MatMut;
pub use mat_ref::MatRef;
pub use owned::Matrix;
pub use shape::Shape;
