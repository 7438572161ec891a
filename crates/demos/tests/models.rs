//! The models' logits on each backend. With `ORTHANT_TEST_HUB=1`, it also downloads distilgpt2 and SmolLM2, and
//! compares them with what transformers computed in f64.

mod random_llama;
mod random_model;

use libtest_mimic::{Arguments, Trial};
use orthant::Device;
use orthant_demos::gpt2::{Config, Gpt2, Weights};
use orthant_demos::llama::{Checkpoint, Llama};
use orthant_demos::model::{Files, Model, Storage};
use random_llama::RandomLlama;
use random_model::{CONTEXT, RandomModel};
use serde_json::Value;

fn load(model: &str, device: &Device) -> Gpt2 {
    let files = Files::find(model).unwrap();
    let config = Config::load(&files.get("config.json").unwrap()).unwrap();
    Gpt2::new(Weights::load(&files, config, device, Storage::F32).unwrap(), CONTEXT).unwrap()
}

fn load_llama(model: &str, device: &Device) -> Llama {
    Llama::new(Checkpoint::open(model).unwrap().upload(device, None).unwrap(), 64).unwrap()
}

/// `expected` has the logits after each of 30 tokens.
fn assert_logits(mut model: impl Model, tokens: &[u32], expected: &[Vec<f64>]) {
    for part in [0..21, 21..22, 22..23, 23..30] {
        let got = model.feed(&tokens[part.clone()]).unwrap().to_vec().unwrap();
        assert_eq!(got.len(), expected[0].len());
        for (got, expected) in got.into_iter().zip(&expected[part.end - 1]) {
            assert!((f64::from(got) - expected).abs() < 1e-4, "{got}, and {expected} in f64");
        }
    }
}

fn a_random_gpt2_gives_the_reference_logits(device: &Device) {
    let (random, tokens) = (RandomModel::new(), Vec::from_iter((0..30).map(|i| i * i * 7 % 501)));
    assert_logits(load(random.folder.path().to_str().unwrap(), device), &tokens, &random.logits(&tokens));
}

fn a_random_llama_gives_the_reference_logits(device: &Device) {
    let (random, tokens) = (RandomLlama::new(), Vec::from_iter((0..30).map(|i| i * i * 7 % 29)));
    for path in [random.folder.path().into(), random.folder.path().join("model.gguf")] {
        assert_logits(load_llama(path.to_str().unwrap(), device), &tokens, &random.logits(&tokens));
    }
}

fn distilgpt2_gives_the_published_tokens(device: &Device) {
    assert_known(include_str!("distilgpt2.json"), |name| load(name, device));
}

fn smollm2_gives_the_published_tokens(device: &Device) {
    assert_known(include_str!("smollm2.json"), |name| load_llama(name, device));
}

fn assert_known<M: Model>(known: &str, load: impl Fn(&str) -> M) {
    let known: Value = serde_json::from_str(known).unwrap();
    let tokens = |key: &str| serde_json::from_value::<Vec<u32>>(known[key].clone()).unwrap();
    let mut model = load(known["model"].as_str().unwrap());
    let mut logits = model.feed(&tokens("prompt_tokens")).unwrap().to_vec().unwrap();
    for top in known["top_logits_after_prompt"].as_array().unwrap() {
        let got = logits[top["token"].as_u64().unwrap() as usize];
        assert!((f64::from(got) - top["logit"].as_f64().unwrap()).abs() < 2e-3, "{got} for {top}");
    }
    for token in tokens("next_tokens") {
        assert!(
            logits.iter().all(|&logit| logit <= logits[token as usize]),
            "token {token} is not the likeliest"
        );
        logits = model.feed(&[token]).unwrap().to_vec().unwrap();
    }
}

fn main() {
    let uses_hub = std::env::var("ORTHANT_TEST_HUB").is_ok_and(|value| value == "1");
    let checks: [(_, fn(&Device), _); 4] = [
        ("a_random_gpt2_gives_the_reference_logits", a_random_gpt2_gives_the_reference_logits, true),
        ("a_random_llama_gives_the_reference_logits", a_random_llama_gives_the_reference_logits, true),
        ("smollm2_gives_the_published_tokens", smollm2_gives_the_published_tokens, uses_hub),
        ("distilgpt2_gives_the_published_tokens", distilgpt2_gives_the_published_tokens, uses_hub),
    ];
    let mut trials = Vec::new();
    for backend in ["cpu", "wgpu", "cuda"] {
        let device = orthant::device(backend);
        for (name, check, is_on) in checks {
            let (is_missing, device) =
                (device.is_err() && !orthant_conformance::is_required(backend), device.clone());
            let trial =
                Trial::test(format!("{backend}::{name}"), move || Ok(device.map(|device| check(&device))?));
            trials.push(trial.with_ignored_flag(is_missing || !is_on));
        }
    }
    // One at a time, so that the model is downloaded once.
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit();
}
