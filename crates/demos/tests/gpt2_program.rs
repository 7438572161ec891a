//! The `gpt2` program, as a user runs it.

mod random_model;

use std::fs;
use std::process::{Command, Output};

use random_model::{CONTEXT, RandomModel};

fn gpt2(model: &RandomModel, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command
        .env("ORTHANT_DEVICE", "cpu")
        .arg("--model")
        .arg(model.folder.path())
        .args(arguments)
        .output()
        .unwrap()
}

fn assert_fails_with(output: Output, words: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && output.stdout.is_empty(), "{message}");
    assert!(message.lines().count() == 1 && message.contains(words), "{message}");
}

#[test]
fn it_writes_the_greedy_tokens_and_reports_on_stderr() {
    let model = RandomModel::new();
    let mut tokens = vec![5, 9, 400];
    for _ in 0..6 {
        let logits = model.logits(&tokens).pop().unwrap();
        tokens.push((0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap() as u32);
    }
    let output = gpt2(&model, &["--tokens", "6", "w5 w9 w400 "]);
    let words: Vec<_> = tokens.iter().map(|token| format!("w{token}")).collect();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join(" ") + "\n");
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && report.contains("device: cpu") && report.contains("tokens/s"),
        "{report}"
    );
}

#[test]
fn coarser_weights_move_the_logits_further() {
    let model = RandomModel::new();
    let drifts = ["f32", "f16", "bf16", "q8_0", "q4_0"].map(|weights| {
        let report = String::from_utf8(
            gpt2(&model, &["--weights", weights, "--drift", "--tokens", "1", "w5 w9 w400"]).stderr,
        )
        .unwrap();
        report
            .split_once("logits move by ")
            .expect(&report)
            .1
            .split(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    });
    assert!(drifts[0] == 0.0 && drifts.is_sorted_by(|a, b| a < b) && drifts[3] < 0.1, "{drifts:?}");
    assert_fails_with(gpt2(&model, &["--weights", "q6_k", "w1"]), "are not whole Q6_K blocks of 256");
}

#[test]
fn bad_arguments_get_one_clear_line() {
    let model = RandomModel::new();
    assert_fails_with(gpt2(&model, &["--device", "abacus", "w1"]), "\"abacus\"");
    assert_fails_with(gpt2(&model, &["--device", "cuda:99", "w1"]), "\"cuda:99\" is unavailable");
    assert_fails_with(gpt2(&model, &[""]), "the prompt is empty");
    assert_fails_with(gpt2(&model, &["--tokens", "2", &"w1 ".repeat(CONTEXT)]), "the prompt is too long");
    assert_fails_with(
        gpt2(&model, &["--tokens", &usize::MAX.to_string(), "w1 w1"]),
        "the prompt is too long",
    );
    assert!(gpt2(&model, &["--tokens", "1", &"w1 ".repeat(CONTEXT)]).status.success());
}

#[test]
fn a_missing_or_cut_off_file_is_named() {
    let model = RandomModel::new();
    for file in ["model.safetensors", "tokenizer.json", "config.json"] {
        let path = model.folder.path().join(file);
        let whole = fs::read(&path).unwrap();
        for len in [whole.len() - 1, 20, 0] {
            fs::write(&path, &whole[..len]).unwrap();
            assert_fails_with(gpt2(&model, &["w1"]), file);
        }
        fs::remove_file(&path).unwrap();
        assert_fails_with(gpt2(&model, &["w1"]), file);
    }
    fs::remove_dir_all(model.folder.path()).unwrap();
    assert_fails_with(gpt2(&model, &["w1"]), "neither a folder nor a Hugging Face name");
}
