//! The model's logits on each backend. With `ORTHANT_TEST_HUB=1`, it also downloads distilgpt2 and
//! compares it with what transformers computed in f64.

mod random_model;

use libtest_mimic::{Arguments, Trial};
use orthant::Device;
use orthant_demos::gpt2::{Config, Files, Model, Storage, Weights};
use random_model::{CONTEXT, RandomModel};
use serde_json::Value;

fn load(model: &str, device: &Device) -> Weights {
    let files = Files::find(model).unwrap();
    let config = Config::load(&files.get("config.json").unwrap()).unwrap();
    Weights::load(&files.get("model.safetensors").unwrap(), config, device, Storage::F32).unwrap()
}

fn random_weights_give_the_reference_and_cpu_logits(device: &Device) {
    let random = RandomModel::new();
    let tokens: Vec<u32> = (0..30).map(|i| i * i * 7 % 501).collect();
    let expected = random.logits(&tokens);
    let weights = [device, &orthant::device("cpu").unwrap()]
        .map(|device| load(random.folder.path().to_str().unwrap(), device));
    let mut models = weights.each_ref().map(|weights| Model::new(weights, CONTEXT).unwrap());
    for part in [0..21, 21..22, 22..23, 23..30] {
        let [got, on_cpu] = models.each_mut().map(|model| model.feed(&tokens[part.clone()]).unwrap());
        assert_eq!(got.len(), expected[0].len());
        for ((got, on_cpu), expected) in got.into_iter().zip(on_cpu).zip(&expected[part.end - 1]) {
            assert!(
                (f64::from(got) - expected).abs() < 1e-4 && (got - on_cpu).abs() < 1e-4,
                "{got}, {on_cpu} on the CPU, {expected} in f64"
            );
        }
    }
}

fn distilgpt2_gives_the_published_tokens(device: &Device) {
    let known: Value = serde_json::from_str(include_str!("distilgpt2.json")).unwrap();
    let tokens = |key: &str| serde_json::from_value::<Vec<u32>>(known[key].clone()).unwrap();
    let weights = load(known["model"].as_str().unwrap(), device);
    let mut model = Model::new(&weights, 64).unwrap();
    let mut logits = model.feed(&tokens("prompt_tokens")).unwrap();
    for top in known["top_logits_after_prompt"].as_array().unwrap() {
        let got = logits[top["token"].as_u64().unwrap() as usize];
        assert!((f64::from(got) - top["logit"].as_f64().unwrap()).abs() < 2e-3, "{got} for {top}");
    }
    for token in tokens("next_tokens") {
        assert!(
            logits.iter().all(|&logit| logit <= logits[token as usize]),
            "token {token} is not the likeliest"
        );
        logits = model.feed(&[token]).unwrap();
    }
}

fn main() {
    let uses_hub = std::env::var("ORTHANT_TEST_HUB").is_ok_and(|value| value == "1");
    let checks: [(_, fn(&Device), _); 2] = [
        (
            "random_weights_give_the_reference_and_cpu_logits",
            random_weights_give_the_reference_and_cpu_logits,
            true,
        ),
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
