//! `orthant._native`: Orthant's calls on views of up to three axes, and the memory that Python's arrays share.
//!
//! The Python code beside it has NumPy's rules for shapes and dtypes, and folds more axes into three.

mod device;
mod dlpack;
mod dtype;
mod expr;
mod factors;
mod fork;
mod ndarray;
mod products;
mod release;
mod solvers;
mod view;
mod work;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        device::{Device, devices},
        dlpack::{export::to_dlpack, import::from_dlpack},
        expr::{copy, evaluate},
        factors::Factors,
        fork::{after_fork, before_fork},
        ndarray::{from_numpy, to_numpy},
        products::{Quantized, attention, gemm, quantize},
        release::finish_releases,
        solvers::{inverse, lstsq, solve, solve_ndarrays, solve_triangular},
        view::{View, empty},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
