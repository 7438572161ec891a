//! The `llama` program, as a user runs it.

mod random_llama;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use random_llama::{LETTERS, RandomLlama};

fn llama(model: &Path, arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_llama"))
        .env("ORTHANT_DEVICE", "cpu")
        .arg("--model")
        .arg(model)
        .args(arguments)
        .output()
        .unwrap()
}

fn text(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_fails_with(output: Output, words: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && message.lines().count() == 1 && message.contains(words),
        "{message}"
    );
}

/// Up to eight letters after `prompt`.
fn greedy(model: &RandomLlama, prompt: &str) -> String {
    let mut text = prompt.to_owned();
    for _ in 0..8 {
        let logits = model
            .logits(&Vec::from_iter(text.chars().map(|letter| LETTERS.find(letter).unwrap() as u32)))
            .pop()
            .unwrap();
        let Some(letter) =
            LETTERS.chars().nth((0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap())
        else {
            break;
        };
        text.push(letter);
    }
    text.split_off(prompt.len())
}

#[test]
fn both_kinds_of_file_give_the_greedy_text_with_and_without_the_template() {
    let model = RandomLlama::new();
    for path in [model.folder.path().into(), model.folder.path().join("model.gguf")] {
        assert_eq!(text(llama(&path, &["--tokens", "8", " hello "])), greedy(&model, "u:hello;") + "\n");
        assert_eq!(
            text(llama(&path, &["--tokens", "8", "--raw", "hello"])),
            format!("hello{}\n", greedy(&model, "hello"))
        );
    }
}

#[test]
fn sampling_follows_its_seed_and_any_width_can_be_quantised() {
    let model = RandomLlama::new();
    let sample = |seed| {
        text(llama(
            model.folder.path(),
            &["--temperature", "5", "--seed", seed, "--weights", "q4_k", "hello"],
        ))
    };
    assert!(sample("1") == sample("1") && sample("1") != sample("2"));
}

#[test]
fn what_is_unsupported_or_damaged_is_named() {
    let model = RandomLlama::new();
    let (folder, gguf) = (model.folder.path(), model.folder.path().join("model.gguf"));
    let whole = fs::read(&gguf).unwrap();
    for len in [whole.len() - 100, 300, 3] {
        fs::write(&gguf, &whole[..len]).unwrap();
        assert_fails_with(llama(&gguf, &["a"]), "model.gguf: it is cut off");
    }
    assert_fails_with(llama(folder, &["--tokens", "64", "a"]), "the prompt is too long");
    let config = fs::read_to_string(folder.join("config.json")).unwrap();
    for (from, to, words) in [
        ("mistral", "gemma", "\"gemma\" is not supported"),
        (
            "\"rope_theta\"",
            "\"rope_scaling\": {\"type\": \"yarn\"}, \"rope_theta\"",
            "\"yarn\" is not supported",
        ),
        (":96", ":97", "but the config says [97, 64]"),
        ("\"num_key_value_heads\":2", "\"num_key_value_heads\":0", "on 0 of keys"),
    ] {
        fs::write(folder.join("config.json"), config.replace(from, to)).unwrap();
        assert_fails_with(llama(folder, &["a"]), words);
    }
}
