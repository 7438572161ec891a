//! How matrices print.

use orthant::{Layout, Matrix, f16};

use crate::placed::matrix;
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Defaults => [small_matrices_print_whole_and_large_ones_cut_short],
}

fn small_matrices_print_whole_and_large_ones_cut_short(on: &On) {
    let small = matrix::<f16>(&on.device, [2, 2], [1.0, -20.5, 300.0, f64::NAN]);
    assert_eq!(format!("{small}"), "[[  1.0, -20.5],\n [300.0,   NaN]]");
    let heading = format!("MatRef<f16> [1, 2] on {}", on.device.name());
    assert_eq!(format!("{:.2?}", small.t().block(..1, ..).unwrap()), heading + "\n[[1.00, 300.00]]");
    let batch = small.view_as(Layout::strided([4, 2, 1], [1, 0, 0], 0)).unwrap();
    assert_eq!(format!("{batch}"), "[[[1.0],\n  [1.0]],\n\n ...,\n\n [[NaN],\n  [NaN]]]");
    let counting = matrix::<f32>(&on.device, [1, 2000], (0..2000).map(f64::from));
    let lines = [
        "[[  0,    1,    2, ...,  997,  998,  999],",
        " [  1,    2,    3, ...,  998,  999, 1000],",
        " [  2,    3,    4, ...,  999, 1000, 1001],",
        " ...,",
        " [997,  998,  999, ..., 1994, 1995, 1996],",
        " [998,  999, 1000, ..., 1995, 1996, 1997],",
        " [999, 1000, 1001, ..., 1996, 1997, 1998]]",
    ];
    assert_eq!(
        format!("{:.0}", counting.view_as(Layout::strided([1000, 1000], [0, 1, 1], 0)).unwrap()),
        lines.join("\n")
    );
    assert_eq!(Matrix::<f32>::zeros(&on.device, [3, 0]).unwrap().to_string(), "[]");
}
