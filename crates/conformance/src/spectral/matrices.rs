//! The types of matrix in LAPACK's `ddrvst` and `ddrvbd`, and Wilkinson's.

use orthant::DType;

use crate::factor::host::Host;
use crate::placed::epsilon;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Random,
    Zero,
    Identity,
    Ones,
    /// Diagonal, with values that fall by powers to ε.
    Diagonal,
    /// The rest of these have that spectrum, or the one that they name, in a random basis.
    Geometric,
    Even,
    /// One value of 1, and the rest ε.
    Clustered,
    /// One value of ε, and the rest 1.
    Repeated,
    RankThree,
    /// Its elements fall by powers from the top left, or from the bottom right.
    Graded {
        is_reversed: bool,
    },
    /// Random, with every third column zero.
    Gappy,
    NearOverflow,
    NearUnderflow,
    Wilkinson,
    /// Copies of Wilkinson's of order 21, joined by √ε.
    Glued,
}

impl Kind {
    pub const ALL: [Self; 17] = [
        Self::Random,
        Self::Zero,
        Self::Identity,
        Self::Ones,
        Self::Diagonal,
        Self::Geometric,
        Self::Even,
        Self::Clustered,
        Self::Repeated,
        Self::RankThree,
        Self::Graded { is_reversed: false },
        Self::Graded { is_reversed: true },
        Self::Gappy,
        Self::NearOverflow,
        Self::NearUnderflow,
        Self::Wilkinson,
        Self::Glued,
    ];

    pub fn generate(
        self,
        dtype: DType,
        [m, n]: [usize; 2],
        is_symmetric: bool,
        random: &mut fastrand::Rng,
    ) -> Host {
        let (epsilon, last, noise) =
            (epsilon(dtype), (m.min(n).max(2) - 1) as f64, Host::random(m, n, random));
        let far = 2f64.powi(if dtype == DType::F64 { 1000 } else { 110 });
        // LAPACK scales by this over ε, so that any value which is not lost in rounding is a normal number.
        let least_normal = if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let spectrum = |at: usize| match self {
            Self::Even => 1.0 - at as f64 / last,
            Self::Clustered => {
                if at == 0 {
                    1.0
                } else {
                    epsilon
                }
            }
            Self::Repeated => {
                if at == 0 {
                    epsilon
                } else {
                    1.0
                }
            }
            Self::RankThree => f64::from(at < 3),
            _ => epsilon.powf(at as f64 / last),
        };
        let wilkinson = |order: usize, row: usize, col: usize| match row.abs_diff(col) {
            0 => ((row % order) as f64 - (order / 2) as f64).abs(),
            1 if row.max(col).is_multiple_of(order) => epsilon.sqrt(),
            apart => f64::from(apart == 1),
        };
        let a = noise.map(|row, col, value| match self {
            Self::Random => value,
            Self::Zero => 0.0,
            Self::Identity => f64::from(row == col),
            Self::Ones => 1.0,
            Self::Graded { is_reversed: false } => value * spectrum(row + col).sqrt(),
            Self::Graded { is_reversed: true } => value * spectrum(m + n - 2 - row - col).sqrt(),
            Self::Gappy => value * f64::from(col % 3 > 0 && (row % 3 > 0 || !is_symmetric)),
            Self::NearOverflow => value * far,
            Self::NearUnderflow => value * least_normal / epsilon,
            Self::Wilkinson => wilkinson(m.max(n), row, col),
            Self::Glued => wilkinson(21, row, col),
            _ => {
                if row == col {
                    spectrum(row) * value.signum()
                } else {
                    0.0
                }
            }
        });
        let is_rotated =
            matches!(self, Self::Geometric | Self::Even | Self::Clustered | Self::Repeated | Self::RankThree);
        let a = if is_rotated { rotated(a, is_symmetric, random) } else { a };
        if is_symmetric { a.map(|row, col, _| a[[row.max(col), row.min(col)]]) } else { a }
    }
}

/// `a` in other orthonormal bases, which are one and the same if it is symmetric.
pub fn rotated(a: Host, is_symmetric: bool, random: &mut fastrand::Rng) -> Host {
    (0..6).filter(|_| !a.values.is_empty()).fold(a.clone(), |a, _| {
        let mut same = random.clone();
        a.reflected(random).t().reflected(if is_symmetric { &mut same } else { random }).t()
    })
}
