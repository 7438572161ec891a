//! Factors a batch, uses the factors in every way, and holds each result to LAPACK's scaled residuals.

use orthant::{Cholesky, Device, Lu, Matrix, Qr, Result, Status, Triangular};

use super::Real;
use super::host::{Host, Kind};
use crate::placed::{Arrangement, Placed, epsilon, values};

const THRESHOLD: f64 = 30.0;
/// Larger matrices are not inverted, nor given a determinant, by the oracle.
const LARGEST_INVERSE: usize = 140;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Lu,
    Cholesky,
    Qr,
    Triangular { is_lower: bool, unit: bool },
}

pub const FACTORIZATIONS: [Method; 3] = [Method::Lu, Method::Cholesky, Method::Qr];

#[derive(Clone, Copy, Debug)]
pub struct Problem {
    pub method: Method,
    /// Cholesky and a triangle take the rows for the columns too.
    pub shape: [usize; 3],
    /// Of the even matrices. The odd ones are random, and must not suffer from their neighbours.
    pub kind: Kind,
    pub right_hand_sides: usize,
    /// How many results share each A, and whether all share one B.
    pub sharing: (usize, bool),
    /// Of A, B and X.
    pub arrangements: [Arrangement; 3],
}

impl Problem {
    pub fn new(method: Method, shape: [usize; 3]) -> Self {
        Self {
            method,
            shape,
            kind: Kind::Random,
            right_hand_sides: 3,
            sharing: (1, false),
            arrangements: [Arrangement::ROWS; 3],
        }
    }

    pub fn check<T: Real>(&self, device: &Device) {
        let [batch, m, n] = self.shape;
        let n = if matches!(self.method, Method::Lu | Method::Qr) { n } else { m };
        let mut random = fastrand::Rng::with_seed((batch * 1009 + m * 31 + n) as u64).fork();
        let is_definite = self.method != Method::Lu && self.method != Method::Qr;
        let kind = |matrix: usize| if matrix.is_multiple_of(2) { self.kind } else { Kind::Random };
        let a: Vec<_> = (0..batch)
            .map(|matrix| kind(matrix).generate(T::DTYPE, [m, n], is_definite, &mut random))
            .collect();
        let run = Run::<T> {
            problem: self,
            device,
            a: a.iter().map(|a| a.map(|_, _, value| T::of(value).get())).collect(),
            size: [m, n],
            fails: (0..batch).map(|matrix| kind(matrix) == Kind::Singular && m.min(n) > 0).collect(),
            element: std::marker::PhantomData,
        };
        match self.method {
            Method::Lu => run.lu(),
            Method::Cholesky => run.cholesky(),
            Method::Qr => run.qr(),
            Method::Triangular { is_lower, unit } => run.triangular(is_lower, unit),
        }
    }
}

struct Run<'a, T> {
    problem: &'a Problem,
    device: &'a Device,
    a: Vec<Host>,
    size: [usize; 2],
    /// Whether each matrix must fail, at its middle column.
    fails: Vec<bool>,
    element: std::marker::PhantomData<T>,
}

impl<T: Real> Run<'_, T> {
    #[track_caller]
    fn require(&self, holds: bool, what: std::fmt::Arguments<'_>) {
        assert!(holds, "{what}, in {} {:?}", T::DTYPE, self.problem);
    }

    /// Fails unless `‖residual‖` is under the threshold times ε and each of `scales`.
    #[track_caller]
    fn require_small(&self, what: &str, residual: &Host, scales: &[f64]) {
        let ratio = scales.iter().fold(residual.norm(), |ratio, scale| ratio / scale) / epsilon(T::DTYPE);
        self.require(
            residual.norm() == 0.0 || ratio < THRESHOLD,
            format_args!("the scaled residual of {what} is {ratio}"),
        );
    }

    /// Inputs are set among NaNs, and outputs among guards.
    fn place(&self, operand: usize, matrices: &[Host], [rows, cols]: [usize; 2], is_output: bool) -> Placed {
        let mut values = matrices.iter().flat_map(|matrix| &matrix.values);
        let (arrangement, guard) =
            (self.problem.arrangements[operand], if is_output { -77.0 } else { f64::NAN });
        Placed::new(self.device, T::DTYPE, [matrices.len(), rows, cols], arrangement, guard, || {
            *values.next().unwrap()
        })
    }

    /// A, with NaN wherever `is_read` is false.
    fn place_a(&self, is_read: impl Fn(usize, usize) -> bool) -> Placed {
        let masked: Vec<_> = self
            .a
            .iter()
            .map(|a| a.map(|row, col, value| if is_read(row, col) { value } else { f64::NAN }))
            .collect();
        self.place(0, &masked, self.size, false)
    }

    fn results(&self) -> usize {
        self.a.len() * self.problem.sharing.0
    }

    /// Random right-hand sides for `batch` matrices.
    fn right_hand_sides(&self, batch: usize) -> Vec<Host> {
        let mut random = fastrand::Rng::with_seed(7);
        let rounded = |b: Host| b.map(|_, _, value| T::of(value).get());
        (0..batch)
            .map(|_| rounded(Host::random(self.size[0], self.problem.right_hand_sides, &mut random)))
            .collect()
    }

    fn check_statuses(&self, statuses: Result<Vec<Status>>) {
        let mut statuses = statuses.unwrap();
        // Of thousands of random matrices, a few are that near to singular.
        let refused = statuses.iter_mut().filter(|status| matches!(status, Status::IllConditioned { .. }));
        refused.take(self.a.len() / 1000).for_each(|status| *status = Status::Ok);
        let columns: Vec<_> = statuses
            .iter()
            .map(|status| status.column().or((!status.is_ok()).then_some(usize::MAX)))
            .collect();
        let expected: Vec<_> =
            self.fails.iter().map(|&fails| fails.then_some(self.size[0].min(self.size[1]) / 2)).collect();
        self.require(columns == expected, format_args!("the failed columns are {columns:?}"));
    }

    /// Solves, and gives `check` each sound A's index, its B and its X. The others' X must be NaN.
    fn check_solve(
        &self,
        solve: impl FnOnce(&Placed, &mut Placed) -> Result<()>,
        check: impl Fn(usize, &Host, &Host),
    ) {
        let ([m, n], cols) = (self.size, self.problem.right_hand_sides);
        let b = self.right_hand_sides(if self.problem.sharing.1 { 1 } else { self.results() });
        let mut x = self.place(2, &vec![Host::from_fn(n, cols, |_, _| 5.0); self.results()], [n, cols], true);
        solve(&self.place(1, &b, [m, cols], false), &mut x).unwrap();
        for (result, x) in Host::batch(x.shape, &x.read_checking_guards()).iter().enumerate() {
            match result / self.problem.sharing.0 {
                matrix if self.fails[matrix] => self.require_nan(x),
                matrix => check(matrix, &b[result % b.len()], x),
            }
        }
    }

    fn require_nan(&self, result: &Host) {
        self.require(
            result.values.iter().all(|value| value.is_nan()),
            format_args!("a failed matrix gave numbers"),
        );
    }

    fn check_residual(&self, a: &Host, b: &Host, x: &Host) {
        self.require_small("a solve", &(a * x - b), &[a.norm(), x.norm()]);
    }

    fn check_inverse(&self, inverse: impl FnOnce() -> Result<Matrix<T>>) {
        if self.size[0] > LARGEST_INVERSE {
            return;
        }
        for ((a, inverse), &fails) in self.a.iter().zip(Host::read(&inverse().unwrap())).zip(&self.fails) {
            match fails {
                true => self.require_nan(&inverse),
                false => self.require_small(
                    "the inverse",
                    &(a * &inverse - &Host::identity(a.rows)),
                    &[a.rows as f64, a.norm(), inverse.norm()],
                ),
            }
        }
    }

    fn check_logarithm(&self, got: f64, factor: &Host, power: f64) {
        let logs = (0..factor.rows).map(|i| power * factor[[i, i]].abs().ln());
        let (expected, size): (f64, f64) = (logs.clone().sum(), logs.map(|log| log.abs() + 1.0).sum());
        let is_near = got == expected || (got - expected).abs() <= THRESHOLD * epsilon(T::DTYPE) * size;
        self.require(
            is_near || (got.is_nan() && expected.is_nan()),
            format_args!("a log-determinant is {got}, not {expected}"),
        );
    }

    /// Fails unless `factor` is zero wherever `is_kept` is false.
    fn require_zeros(&self, factor: &Host, is_kept: impl Fn(usize, usize) -> bool) {
        let rest = factor.map(|row, col, value| if is_kept(row, col) { 0.0 } else { value });
        self.require(rest.norm() == 0.0, format_args!("a factor is not triangular"));
    }

    fn lu(&self) {
        let [m, n] = self.size;
        let mut lu = Lu::deferred(self.place_a(|_, _| true).view::<T>()).unwrap();
        self.check_statuses(lu.status().wait());
        if self.a.len() >= 1000 {
            lu.allow_ill_conditioned();
        }
        let (l, u, orders) =
            (Host::read(&lu.l().unwrap()), Host::read(&lu.u().unwrap()), lu.permutation().wait().unwrap());
        let mut signs = Vec::new();
        for (matrix, a) in self.a.iter().enumerate() {
            let (l, u, mut order) = (&l[matrix], &u[matrix], orders[matrix * m..][..m].to_vec());
            self.require_zeros(&l.map(|row, col, value| value - f64::from(row == col)), |row, col| row > col);
            self.require_zeros(u, |row, col| row <= col);
            self.require(
                l.values.iter().all(|value| value.abs() <= 1.0 + 4.0 * epsilon(T::DTYPE)),
                format_args!("a pivot was not the largest"),
            );
            self.require_small(
                "P·A − L·U",
                &(l * u - &a.map(|row, col, _| a[[order[row], col]])),
                &[n as f64, a.norm()],
            );
            let mut sign: f64 =
                (0..m.min(n)).map(|i| u[[i, i]].signum() * f64::from(u[[i, i]] != 0.0)).product();
            for row in 0..m {
                while order[row] != row {
                    let other = order[row];
                    self.require(order[other] != other, format_args!("the order is no permutation"));
                    order.swap(row, other);
                    sign = -sign;
                }
            }
            signs.push(sign);
        }
        if m == n {
            self.require(
                values(&lu.det_sign().unwrap()) == signs,
                format_args!("a determinant has the wrong sign"),
            );
            values(&lu.log_abs_det().unwrap())
                .into_iter()
                .zip(&u)
                .for_each(|(got, u)| self.check_logarithm(got, u, 1.0));
            self.check_solve(
                |b, x| lu.solve_into(b.view(), x.view_mut()),
                |matrix, b, x| self.check_residual(&self.a[matrix], b, x),
            );
            self.check_solve(
                |b, x| lu.solve_transposed_into(b.view(), x.view_mut()),
                |matrix, b, x| self.check_residual(&self.a[matrix].t(), b, x),
            );
            self.check_inverse(|| lu.inverse());
        }
    }

    fn cholesky(&self) {
        let cholesky = match (self.a.len() + self.size[0]).is_multiple_of(2) {
            true => Cholesky::deferred_from_lower(self.place_a(|row, col| row >= col).view::<T>()).unwrap(),
            false => Cholesky::deferred(self.place_a(|_, _| true).view::<T>()).unwrap(),
        };
        self.check_statuses(cholesky.status().wait());
        let log_dets = values(&cholesky.log_det().unwrap());
        for (matrix, (l, a)) in Host::read(&cholesky.l().unwrap()).iter().zip(&self.a).enumerate() {
            self.require_zeros(l, |row, col| row >= col);
            self.check_logarithm(log_dets[matrix], l, 2.0);
            self.require(
                log_dets[matrix].is_nan() == self.fails[matrix],
                format_args!("a log-determinant is {}", log_dets[matrix]),
            );
            if !self.fails[matrix] {
                self.require_small("A − L·Lᵀ", &(l * &l.t() - a), &[a.rows as f64, a.norm()]);
            }
        }
        self.check_solve(
            |b, x| cholesky.solve_into(b.view(), x.view_mut()),
            |matrix, b, x| self.check_residual(&self.a[matrix], b, x),
        );
        self.check_inverse(|| cholesky.inverse());
    }

    fn qr(&self) {
        let [m, n] = self.size;
        let (rank, longest) = (m.min(n), m.max(n) as f64);
        let mut qr = Qr::deferred(self.place_a(|_, _| true).view::<T>()).unwrap();
        self.check_statuses(qr.status().wait());
        if self.a.len() >= 1000 {
            qr.allow_ill_conditioned();
        }
        let (q, r) = (Host::read(&qr.thin_q().unwrap()), Host::read(&qr.r().unwrap()));
        for ((a, q), r) in self.a.iter().zip(&q).zip(&r) {
            self.require_zeros(r, |row, col| row <= col);
            // Column by column, so that the small ones count too. Past a few hundred rows, m would hide a fault.
            let (norms, growth): (Vec<_>, _) = (
                (0..n).map(|col| (0..m).map(|row| a[[row, col]].abs()).sum::<f64>()).collect(),
                m.min(200) as f64,
            );
            self.require_small(
                "A − Q·R",
                &(q * r - a).map(|_, col, value| if value == 0.0 { 0.0 } else { value / norms[col] }),
                &[growth],
            );
            self.require_small("QᵀQ − I", &(&q.t() * q - &Host::identity(rank)), &[growth]);
        }

        let before = self.right_hand_sides(self.results());
        let mut x = self.place(2, &before, [m, self.problem.right_hand_sides], true);
        qr.apply_qt(x.view_mut()).unwrap();
        let reflected = Host::batch(x.shape, &x.read_checking_guards());
        qr.apply_q(x.view_mut()).unwrap();
        for (result, back) in Host::batch(x.shape, &x.read_checking_guards()).into_iter().enumerate() {
            let (before, q) = (&before[result], &q[result / self.problem.sharing.0]);
            self.require_small(
                "Qᵀ·X",
                &(&q.t() * before - &reflected[result].with_rows(rank)),
                &[m.min(200) as f64, before.norm()],
            );
            self.require_small("Q·Qᵀ·X", &(back - before), &[m.min(200) as f64, before.norm()]);
        }

        self.check_solve(
            |b, x| qr.solve_into(b.view(), x.view_mut()),
            |matrix, b, x| {
                // Scaled, so that the oracle's own products stay in range.
                let size = self.a[matrix].norm().max(f64::MIN_POSITIVE);
                let (a, x) =
                    (self.a[matrix].map(|_, _, value| value / size), x.map(|_, _, value| value * size));
                if m >= n {
                    return self.require_small(
                        "the normal equations",
                        &(&a.t() * &(&a * &x - b)),
                        &[(m as f64).sqrt() * n as f64, x.norm() + b.norm()],
                    );
                }
                if m > 0 {
                    self.require_small("a solve", &(&a * &x - b), &[longest, x.norm()]);
                }
                // The shortest solution lies among A's rows, whose basis is known only as well as A's condition allows.
                if self.problem.kind == Kind::Random && 2 * m <= n {
                    let basis = orthonormal_rows(&a);
                    self.require_small(
                        "the row space",
                        &(&basis.t() * &(&basis * &x) - &x),
                        &[longest, x.norm()],
                    );
                }
            },
        );
    }

    fn triangular(&self, is_lower: bool, unit: bool) {
        let is_read = |row: usize, col: usize| if row == col { !unit } else { (row > col) == is_lower };
        // With a unit diagonal, the rest must be small for the solution to stay in range.
        let shrunk = |a: &Host| {
            let divisor = if unit { a.norm().max(f64::MIN_POSITIVE) } else { 1.0 };
            a.map(|_, _, value| T::of(value / divisor).get())
        };
        let run = Run { a: self.a.iter().map(shrunk).collect(), fails: self.fails.clone(), ..*self };
        let placed = run.place_a(is_read);
        let triangle = if is_lower {
            Triangular::lower(placed.view::<T>())
        } else {
            Triangular::upper(placed.view::<T>())
        };
        let b = self.right_hand_sides(self.results());
        let mut x = self.place(2, &b, [self.size[0], self.problem.right_hand_sides], true);
        if unit { triangle.unit_diagonal() } else { triangle }.solve_in_place(x.view_mut()).unwrap();
        for (result, x) in Host::batch(x.shape, &x.read_checking_guards()).iter().enumerate() {
            let matrix = result / self.problem.sharing.0;
            if self.fails[matrix] && !unit {
                self.require(
                    x.values.is_empty() || !x.norm().is_finite(),
                    format_args!("a zero on the diagonal gave finite values"),
                );
            } else {
                let a = run.a[matrix]
                    .map(|row, col, value| if is_read(row, col) { value } else { f64::from(row == col) });
                self.check_residual(&a, &b[result], x);
            }
        }
    }
}

/// By Gram and Schmidt's method, twice over.
fn orthonormal_rows(a: &Host) -> Host {
    let mut basis = a.with_rows(0);
    for values in a.values.chunks(a.cols) {
        let mut row = Host { rows: 1, cols: a.cols, values: values.to_vec() };
        for _ in 0..2 {
            row = row.clone() - &(&(&basis * &row.t()).t() * &basis);
        }
        let length = (&row * &row.t()).values[0].sqrt();
        basis.values.extend(row.values.iter().map(|value| value / length));
        basis.rows += 1;
    }
    basis
}
