//! A transformer's layers.

pub mod attention;
pub mod rows;

#[track_caller]
fn assert_near(got: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(got.len(), expected.len());
    for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - expected).abs() <= tolerance, "{what}: element {at} is {got}, not {expected}");
    }
}
