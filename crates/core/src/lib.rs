//! Matrices, views and operations shared by Orthant's backends.
//!
//! Programs depend on `orthant`, or on one backend crate; each re-exports everything here.
//! A public call checks its arguments once, in this crate, and hands a description of the work to
//! the backend of its [`Device`].

// Much of the internal modules exists for the backends alone.
#![cfg_attr(not(feature = "backend"), allow(dead_code, unused_imports, unfulfilled_lint_expectations))]

mod algorithms;
mod device;
mod dtype;
mod error;
mod expr;
mod factor;
mod gemm;
mod layers;
mod matrix;
mod pending;
mod quant;

#[cfg(feature = "backend")]
#[doc(hidden)]
pub mod backend;
#[cfg(not(feature = "backend"))]
mod backend;
#[cfg(feature = "backend")]
#[doc(hidden)]
pub mod gpu;
#[cfg(feature = "backend")]
#[doc(hidden)]
pub mod runtime;
#[cfg(not(feature = "backend"))]
mod runtime;

/// The public API without the internal modules, for the crates that re-export it.
#[doc(hidden)]
pub mod api {
    pub use half::{bf16, f16};

    pub use crate::device::Device;
    pub use crate::dtype::{DType, Element, Field, c32, c64};
    pub use crate::error::{Error, Result};
    pub use crate::expr::{Along, AlongOrExpr, Expr};
    pub use crate::factor::{
        Cholesky, Lu, PivotedQr, Qr, Status, Svd, SymmetricEigen, Triangular, inverse, lstsq, pinv, rank,
        solve,
    };
    pub use crate::gemm::{Activation, ComplexScalar, Gemm, Operand, Precision, Scalar, matmul};
    pub use crate::layers::{Attention, Norm, Rope, Softmax};
    pub use crate::matrix::{Layout, MatMut, MatRef, Matrix, Shape};
    pub use crate::pending::Pending;
    pub use crate::quant::{QuantFormat, QuantMatrix};
}

#[doc(inline)]
pub use api::*;
