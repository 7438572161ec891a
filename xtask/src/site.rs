//! Builds a crate for the browser, and serves it beside its page.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use tiny_http::{Header, Request, Response, Server};

use crate::cargo::{cargo, root, succeed};

const TARGET: &str = "wasm32-unknown-unknown";

/// Files by name, on a port of this machine alone.
pub struct Site {
    files: HashMap<String, Vec<u8>>,
    pub server: Server,
}

impl Site {
    /// Serves the files of `page`, and `package` as `orthant.js`. Port 0 is any free one.
    pub fn build(package: &str, options: &[&str], page: &str, port: u16) -> Result<Self> {
        let built = root().join("target/web");
        let mut build =
            cargo(&["rustc", "--release", "--lib", "--crate-type=cdylib", "--target", TARGET, "-p", package]);
        succeed(build.args(options).arg("--target-dir").arg(&built))
            .with_context(|| format!("if the target is missing, run: rustup target add {TARGET}"))?;
        let bound = tempfile::tempdir()?;
        wasm_bindgen_cli_support::Bindgen::new()
            .input_path(
                built.join(TARGET).join("release").join(package.replace('-', "_")).with_extension("wasm"),
            )
            .web(true)?
            .out_name("orthant")
            .omit_default_module_path(false)
            .generate(bound.path())?;
        let mut files = HashMap::new();
        for entry in fs::read_dir(bound.path())?.chain(fs::read_dir(root().join(page))?) {
            let entry = entry?;
            if entry.path().is_file() {
                files.insert(entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?);
            }
        }
        let server = Server::http(("127.0.0.1", port))
            .map_err(|cause| anyhow!("can't listen on port {port}: {cause}"))?;
        Ok(Self { files, server })
    }

    pub fn address(&self) -> String {
        format!("http://{}/", self.server.server_addr())
    }

    /// Answers with a file, or with 404. A visitor who has left is no error.
    pub fn answer(&self, request: Request) {
        let path = request.url().split('?').next().unwrap_or_default().trim_start_matches('/');
        let name = if path.is_empty() { "index.html" } else { path };
        let kind = match Path::new(name).extension().and_then(|extension| extension.to_str()) {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("wasm") => "application/wasm",
            _ => "application/octet-stream",
        };
        let header = Header::from_bytes("Content-Type", kind).expect("it is ASCII");
        _ = match self.files.get(name) {
            Some(bytes) => request.respond(Response::from_data(bytes.clone()).with_header(header)),
            None => request.respond(Response::empty(404)),
        };
    }
}
