//! A machine on which CUDA can't be used. It changes the environment, so this file has one test.

#![cfg(all(feature = "cpu", feature = "cuda"))]

use orthant::Error;

#[test]
fn cuda_says_what_is_missing_and_auto_moves_on() {
    // SAFETY: no other thread is running. With no GPU visible, an installed driver is of no use either.
    unsafe {
        std::env::set_var("CUDA_VISIBLE_DEVICES", "");
        std::env::remove_var("ORTHANT_DEVICE");
    }
    let error = orthant::device("cuda").unwrap_err();
    let text = error.to_string();
    assert!(matches!(error, Error::Unavailable { .. }), "{text}");
    assert!(text.contains("install NVIDIA's driver") || text.contains("found no NVIDIA GPU"), "{text}");
    assert!(!orthant::device("auto").unwrap().name().starts_with("cuda"));
}
