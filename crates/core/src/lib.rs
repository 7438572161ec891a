//! Matrices, views and operations shared by Orthant's backends.
//!
//! Programs depend on `orthant`, or on one backend crate; each re-exports everything here.
//! A public call checks its arguments once, in this crate, and hands a description of the work to
//! the backend of its [`Device`].

// Much of `ops` exists for the backends alone.
#![cfg_attr(not(feature = "backend"), allow(dead_code, unused_imports, unfulfilled_lint_expectations))]

mod device;
mod dtype;
mod error;
mod factor;
mod gemm;
mod layout;
mod mat_mut;
mod mat_ref;
mod matrix;
mod operand;
mod pending;
mod print;
mod quant;
mod shape;
mod status;
mod transfer;

#[cfg(feature = "backend")]
#[doc(hidden)]
pub mod ops;
#[cfg(not(feature = "backend"))]
mod ops;

/// The public API without `ops`, for the crates that re-export it.
#[doc(hidden)]
pub mod api {
    pub use half::{bf16, f16};

    pub use crate::device::Device;
    pub use crate::dtype::{DType, Element, Field};
    pub use crate::error::{Error, Result};
    pub use crate::factor::{Cholesky, Lu, Qr, Triangular};
    pub use crate::gemm::{Activation, Gemm, Precision, matmul};
    pub use crate::layout::Layout;
    pub use crate::mat_mut::MatMut;
    pub use crate::mat_ref::MatRef;
    pub use crate::matrix::Matrix;
    pub use crate::operand::{Operand, Scalar};
    pub use crate::pending::Pending;
    pub use crate::quant::{QuantFormat, QuantMatrix};
    pub use crate::shape::Shape;
    pub use crate::status::Status;
}

#[doc(inline)]
pub use api::*;
