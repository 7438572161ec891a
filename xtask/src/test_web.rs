//! Runs the suite in headless Chromium, on its software adapter.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tiny_http::{Method, Response};

use crate::site::Site;

/// A case that takes longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(clap::Args)]
pub struct Options {
    /// The browser's program
    #[arg(long, default_value = "chromium")]
    browser: String,
    /// Runs only the cases whose names contain this
    #[arg(default_value = "")]
    filter: String,
}

struct Browser(Child);

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Chromium refuses to run as root with its sandbox on.
fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}

pub fn run(options: &Options) -> Result<()> {
    let features = ["--no-default-features", "--features=wgpu"];
    let site = Site::build("orthant-conformance", &features, "crates/conformance/browser", 0)?;
    let profile = tempfile::tempdir()?;
    let started = Command::new(&options.browser)
        .args([
            "--headless",
            "--enable-unsafe-webgpu",
            "--use-webgpu-adapter=swiftshader",
            "--disable-gpu-watchdog",
        ])
        .args(["--no-first-run", "--disable-background-networking", "--disable-component-update"])
        .args(["--disable-sync", "--disable-quic", "--remote-debugging-port=0"])
        .args(is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("{}?filter={}", site.address(), options.filter))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let mut browser = Browser(
        started.with_context(|| format!("can't start {}; name Chromium with --browser", options.browser))?,
    );

    let (mut verdicts, mut last_news) = (Vec::new(), Instant::now());
    loop {
        let Some(mut request) = site.server.recv_timeout(Duration::from_secs(1))? else {
            if let Some(status) = browser.0.try_wait()? {
                bail!("the browser stopped: {status}");
            }
            ensure!(last_news.elapsed() < PATIENCE, "the page has said nothing for {PATIENCE:?}");
            continue;
        };
        if *request.method() != Method::Post {
            site.answer(request);
            continue;
        }
        let (verdict, line) = (request.url()[1..].to_owned(), std::io::read_to_string(request.as_reader())?);
        request.respond(Response::empty(204))?;
        if verdict == "done" {
            break;
        }
        println!("{verdict:7} {:5.1} s  {line}", last_news.elapsed().as_secs_f64());
        verdicts.push(verdict);
        last_news = Instant::now();
    }
    let [passed, ignored] =
        ["ok", "ignored"].map(|kind| verdicts.iter().filter(|verdict| *verdict == kind).count());
    let failed = verdicts.len() - passed - ignored;
    println!("{passed} passed; {failed} failed; {ignored} ignored");
    ensure!(failed == 0 && passed > 0, "the suite did not pass in the browser");
    Ok(())
}
