use std::ops::Range;

use crate::backend::{Input, View};
use crate::runtime::Pool;

/// What a solve does with its factors, which are m×n.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// `L⁻¹·B`, for the lower triangle.
    Lower {
        /// Whether the diagonal is taken as ones, and not read.
        unit: bool,
    },
    /// `U⁻¹·B`, for the upper triangle.
    Upper {
        /// As for `Lower`.
        unit: bool,
    },
    /// `U⁻¹·L⁻¹·B`.
    Lu,
    /// `L⁻ᵀ·U⁻ᵀ·B`, which still needs `Pᵀ`.
    LuTransposed,
    /// `L⁻ᵀ·L⁻¹·B`.
    Cholesky,
    /// `R⁻¹` times the first n rows of `Qᵀ·B`.
    LeastSquares,
    /// `Q` times `R⁻ᵀ·B` with zeros below it.
    MinimumNorm,
    /// `Q·B`.
    Q,
    /// `Qᵀ·B`.
    Qt,
}

/// Where a substitution finds its triangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Triangle {
    /// Whether it is in the transpose of the factors.
    pub transposed: bool,
    /// Whether the diagonal is taken as ones.
    pub unit: bool,
}

/// A [`System`] as steps, in this order, on B with zeros below it to make m rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stages {
    /// Applies `Qᵀ`.
    pub applies_qt: bool,
    /// Solves the first n rows with a lower triangle.
    pub forward: Option<Triangle>,
    /// Solves them with an upper triangle.
    pub backward: Option<Triangle>,
    /// Applies `Q`.
    pub applies_q: bool,
}

impl System {
    /// Its steps.
    #[inline]
    pub fn stages(self) -> Stages {
        let stored = |unit| Some(Triangle { transposed: false, unit });
        let (transposed, none) = (Some(Triangle { transposed: true, unit: false }), Stages::default());
        match self {
            Self::Lower { unit } => Stages { forward: stored(unit), ..none },
            Self::Upper { unit } => Stages { backward: stored(unit), ..none },
            Self::Lu => Stages { forward: stored(true), backward: stored(false), ..none },
            Self::LuTransposed => Stages {
                forward: transposed,
                backward: Some(Triangle { transposed: true, unit: true }),
                ..none
            },
            Self::Cholesky => Stages { forward: stored(false), backward: transposed, ..none },
            Self::LeastSquares => Stages { applies_qt: true, backward: stored(false), ..none },
            Self::MinimumNorm => Stages { forward: transposed, applies_q: true, ..none },
            Self::Q => Stages { applies_q: true, ..none },
            Self::Qt => Stages { applies_qt: true, ..none },
        }
    }
}

/// Applies the inverse of some factors, or their Q.
#[derive(Clone, Copy, Debug)]
pub struct SolveOp<'a> {
    /// What it computes.
    pub system: System,
    /// As a [`FactorOp`](super::FactorOp) left them. A lone triangle may have any layout.
    pub factors: Input<'a>,
    /// LU's P, which is applied to B first.
    pub permutation: Option<Input<'a>>,
    /// QR's.
    pub t_factors: Option<Input<'a>>,
    /// With these, a matrix that failed gives NaN.
    pub info: Option<Input<'a>>,
    /// The right-hand sides, unless `x` holds them. With a permutation, or a B and X that differ in shape, they are here.
    pub b: Option<Input<'a>>,
    /// The result.
    pub x: View<'a>,
    /// Workspace.
    pub pool: &'a Pool,
}

impl<'a> SolveOp<'a> {
    /// A solve in place, with nothing but `factors`.
    #[inline]
    pub fn in_place(system: System, factors: impl Into<Input<'a>>, x: View<'a>, pool: &'a Pool) -> Self {
        Self {
            system,
            factors: factors.into(),
            permutation: None,
            t_factors: None,
            info: None,
            b: None,
            x,
            pool,
        }
    }

    /// Whether it is one triangle, in place, with nothing else to do.
    #[inline]
    pub fn is_lone_triangle(&self) -> bool {
        matches!(self.system, System::Lower { .. } | System::Upper { .. })
            && self.b.is_none()
            && self.info.is_none()
    }

    /// The rows of the factors, and the rows of their triangles.
    #[inline]
    pub fn size(&self) -> [usize; 2] {
        let factors = &self.factors.view;
        [factors.rows(), factors.rows().min(factors.cols())]
    }

    /// About how many multiply-adds it is worth.
    pub fn work(&self) -> f64 {
        let ([batch, _, cols], [m, n]) = (self.x.shape, self.size());
        batch as f64
            * (m as f64 * n as f64 * (cols + 8) as f64 * self.x.format.multiply_adds() + super::WORK_A_MATRIX)
    }

    /// The work for some of the results, at least one.
    #[must_use]
    pub fn batches(&self, outputs: Range<usize>) -> Self {
        let part = |input: Input<'a>| input.serving(&outputs);
        Self {
            factors: part(self.factors),
            permutation: self.permutation.map(part),
            t_factors: self.t_factors.map(part),
            info: self.info.map(part),
            b: self.b.map(part),
            x: self.x.batches(outputs),
            ..*self
        }
    }

    /// The work for some of the right-hand sides.
    #[must_use]
    pub fn columns(&self, cols: Range<usize>) -> Self {
        Self { b: self.b.map(|b| b.map(|b| b.columns(cols.clone()))), x: self.x.columns(cols), ..*self }
    }
}
