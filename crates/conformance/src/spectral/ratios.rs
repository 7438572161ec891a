//! LAPACK's tests of a decomposition: residuals and orthogonality, over n·ε.

use orthant::{MatRef, Svd, SymmetricEigen};

use crate::factor::Real;
use crate::factor::host::Host;
use crate::placed::epsilon;

const THRESHOLD: f64 = 30.0;

/// Fails unless `‖residual‖` is under the threshold times `order·ε·size`.
#[track_caller]
pub fn assert_small<T: Real>(residual: &Host, order: usize, size: f64, what: &str) {
    let ratio = residual.norm() / size / order as f64 / epsilon(T::DTYPE);
    assert!(residual.norm() == 0.0 || ratio < THRESHOLD, "the ratio of {what} is {ratio} in {}", T::DTYPE);
}

#[track_caller]
pub fn assert_orthonormal<T: Real>(columns: &Host, what: &str) {
    assert_small::<T>(&(&columns.t() * columns - &Host::identity(columns.cols)), columns.rows, 1.0, what);
}

/// `left·diag(values)·rightᵀ`, from as many columns as there are values.
pub fn product(left: &Host, values: &Host, right: &Host) -> Host {
    let count = values.cols;
    &Host::from_fn(left.rows, count, |row, col| left[[row, col]] * values.values[col])
        * &right.t().with_rows(count)
}

/// Each matrix with a name, and each decomposition beside the same with no vectors.
pub fn check_eigen<T: Real>(a: MatRef<'_, T>, names: &[String]) {
    let (eigen, alone) =
        (SymmetricEigen::deferred(a).unwrap(), SymmetricEigen::deferred_values_only(a).unwrap());
    let statuses = eigen.status().wait().unwrap();
    let [all, values, vectors, alone] =
        [a, eigen.values().unwrap(), eigen.vectors().unwrap(), alone.values().unwrap()].map(Host::read);
    for (at, a) in all.iter().enumerate() {
        let (name, n) =
            (format!("the eigenpairs of {} of order {}", names[at % names.len()], a.rows), a.rows);
        assert!(statuses[at].is_ok() && values[at].values.is_sorted(), "{name}: {:?}", statuses[at]);
        assert_small::<T>(&(product(&vectors[at], &values[at], &vectors[at]) - a), n, a.norm(), &name);
        assert_orthonormal::<T>(&vectors[at], &format!("VᵀV for {name}"));
        assert_small::<T>(
            &(alone[at].clone() - &values[at]),
            n,
            a.norm(),
            &format!("the values alone for {name}"),
        );
    }
}

/// Likewise, for the thin SVD or the full one.
pub fn check_svd<T: Real>(a: MatRef<'_, T>, is_full: bool, names: &[String]) {
    let svd = if is_full { Svd::deferred_full(a) } else { Svd::deferred(a) }.unwrap();
    let (statuses, alone) = (svd.status().wait().unwrap(), Svd::deferred_values_only(a).unwrap());
    let [all, values, u, v, alone] =
        [a, svd.values().unwrap(), svd.u().unwrap(), svd.vt().unwrap().t(), alone.values().unwrap()]
            .map(Host::read);
    for (at, a) in all.iter().enumerate() {
        let (name, [m, n]) =
            (format!("the SVD of {} of {}×{}", names[at % names.len()], a.rows, a.cols), [a.rows, a.cols]);
        let is_ordered = values[at].values.is_sorted_by(|a, b| a >= b)
            && values[at].values.iter().all(|value| value.is_sign_positive());
        assert!(statuses[at].is_ok() && is_ordered, "{name}: {:?}", statuses[at]);
        assert_eq!([u[at].cols, v[at].cols], if is_full { [m, n] } else { [m.min(n); 2] });
        // Past a few hundred rows, m would hide a fault.
        let order = m.max(n).min(200);
        assert_small::<T>(&(product(&u[at], &values[at], &v[at]) - a), order, a.norm(), &name);
        assert_orthonormal::<T>(&u[at], &format!("UᵀU for {name}"));
        assert_orthonormal::<T>(&v[at], &format!("VᵀV for {name}"));
        assert_small::<T>(
            &(alone[at].clone() - &values[at]),
            order,
            values[at].norm(),
            &format!("the values alone for {name}"),
        );
    }
}
