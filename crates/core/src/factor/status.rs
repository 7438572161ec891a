use std::fmt;
use std::hash::{Hash, Hasher};

/// How the factorization of one matrix went. Columns count from 0, and the first failure is named.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// The factors can be used.
    Ok,
    /// LU met a pivot that is exactly zero.
    #[non_exhaustive]
    Singular {
        /// The column of that pivot.
        column: usize,
    },
    /// Cholesky met a pivot that is not positive.
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The column of that pivot.
        column: usize,
    },
    /// QR found a column that depends on those before it, to within rounding.
    #[non_exhaustive]
    RankDeficient {
        /// That column, or that row of a matrix with more columns than rows.
        column: usize,
    },
    /// The input holds a NaN or an infinity, or the factors overflowed.
    NotFinite,
    /// The matrix must be symmetric, but has values only above the diagonal, or two triangles that differ by more than rounding explains.
    NotSymmetric,
    /// The iteration for eigenvalues or singular values reached its bound.
    NoConvergence,
    /// The factors are complete, but their solutions would have no right digit. A is singular to working
    /// precision, whatever its units, or else growth or very unequal rows have swamped some of its equations.
    #[non_exhaustive]
    IllConditioned {
        /// An estimate of the reciprocal condition number after scaling, so a solution's relative error is about
        /// ε over this. It is at most 32·ε, and never NaN.
        rcond: f64,
    },
}

impl Eq for Status {}

impl Hash for Status {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (std::mem::discriminant(self), self.column()).hash(state);
    }
}

impl Status {
    /// Whether the factors can be used.
    pub fn is_ok(&self) -> bool {
        *self == Self::Ok
    }

    /// The first failing column, where the failure has one.
    pub fn column(&self) -> Option<usize> {
        match *self {
            Self::Singular { column }
            | Self::NotPositiveDefinite { column }
            | Self::RankDeficient { column } => Some(column),
            Self::Ok
            | Self::NotFinite
            | Self::NotSymmetric
            | Self::NoConvergence
            | Self::IllConditioned { .. } => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok => write!(f, "ok"),
            Self::Singular { column } => write!(f, "singular at column {column}"),
            Self::NotPositiveDefinite { column } => {
                write!(f, "not positive definite at column {column}")
            }
            Self::RankDeficient { column } => write!(f, "rank deficient at column {column}"),
            Self::NoConvergence => write!(f, "one whose iteration did not converge"),
            Self::NotFinite => write!(f, "not finite"),
            Self::NotSymmetric => {
                write!(f, "not symmetric; `Cholesky::from_lower` reads its lower triangle alone")
            }
            Self::IllConditioned { rcond } => write!(
                f,
                "singular to working precision, with an rcond of about {rcond:.0e}; `allow_ill_conditioned` solves anyway"
            ),
        }
    }
}
