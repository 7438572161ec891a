//! The `orthant-check` command, as an owner runs it.

use std::process::Command;

fn run(arguments: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_orthant-check")).args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn each_device_is_reported_and_one_that_fails_fails_the_command() {
    let (code, report) = run(&["--seconds", "0", "cpu", "abacus"]);
    for words in [
        "## cpu",
        "1 checks passed and 0 failed",
        "| LU, `f32` | 256 |",
        "## abacus\n\nFAILED",
        "devices FAILED: abacus.",
    ] {
        assert!(report.contains(words), "{report}");
    }
    assert_eq!([code, run(&["--seconds", "0", "cpu"]).0], [Some(1), Some(0)]);
}

#[test]
fn a_bad_option_gets_the_usage() {
    for arguments in [&["--seconds"][..], &["--seconds", "soon"], &["--minutes", "1"]] {
        let (code, text) = run(arguments);
        assert!(code == Some(2) && text.contains("Usage:"), "{text}");
    }
}
