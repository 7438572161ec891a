//! The `gpt2` program's downloads, from a hub on this machine.

#[expect(dead_code, reason = "only its files are needed")]
mod random_model;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use random_model::RandomModel;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves `new/name`, which was once `old`, with its files behind a redirect. It gives its address.
fn serve(model: RandomModel, cuts_short: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |path: &str| -> Vec<u8> {
        let head = |rest: String| format!("HTTP/1.1 {rest}\r\nconnection: close\r\n\r\n").into_bytes();
        let redirect = |headers: String| head(format!("302 Found\r\ncontent-length: 0\r\n{headers}"));
        match path.split('/').collect::<Vec<_>>()[1..] {
            ["old", ref rest @ ..] => redirect(format!("location: /new/name/{}", rest.join("/"))),
            ["new", "name", "resolve", "main" | COMMIT, file] => {
                redirect(format!("x-repo-commit: {COMMIT}\r\nlocation: /store/{file}"))
            }
            ["strange", ..] => redirect("x-repo-commit: ../elsewhere".into()),
            ["store", file] => {
                let bytes = fs::read(model.folder.path().join(file)).unwrap();
                let sent = bytes.len() - usize::from(cuts_short.load(Ordering::Relaxed));
                [&head(format!("200 OK\r\ncontent-length: {}", bytes.len())), &bytes[..sent]].concat()
            }
            _ => head("404 Not Found\r\ncontent-length: 0".into()),
        }
    };
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            stream.write_all(&answer(request[0].split(' ').nth(1).unwrap())).unwrap();
        }
    });
    endpoint
}

#[test]
fn a_model_is_downloaded_whole_and_once() {
    let (home, cuts_short) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(true)));
    let endpoint = serve(RandomModel::new(), cuts_short.clone());
    let expect = |model: &str, words: &str| {
        let mut gpt2 = Command::new(env!("CARGO_BIN_EXE_gpt2"));
        gpt2.args(["--device", "cpu", "--model", model, "--tokens", "1", "w1"]);
        gpt2.env("HF_ENDPOINT", &endpoint).env("HF_HOME", home.path()).env("NO_PROXY", "127.0.0.1");
        let output = gpt2.env_remove("HF_HUB_CACHE").env_remove("HF_TOKEN").output().unwrap();
        let report = String::from_utf8(output.stderr).unwrap();
        assert!(report.contains(words), "{report}");
    };
    expect("absent", "404");
    expect("strange", "named no commit");
    expect("old", "can't be fetched");
    cuts_short.store(false, Ordering::Relaxed);
    expect("old", "tokens/s");
    assert!(home.path().join(format!("hub/models--old/snapshots/{COMMIT}/config.json")).is_file());
    // Another download would now fail.
    cuts_short.store(true, Ordering::Relaxed);
    expect("old", "tokens/s");
}
