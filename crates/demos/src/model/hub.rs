//! Downloads from Hugging Face, into the cache that its own clients use.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, RequestBuilder};

const MOST_RENAMES: usize = 5;
const PATIENCE: Duration = Duration::from_secs(60);

/// A hub, and the folder that keeps its files.
pub struct Hub {
    endpoint: String,
    token: Option<String>,
    cache: PathBuf,
    agent: Agent,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// It becomes a folder's name, so nothing else will do.
fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Writes `path` whole or not at all, so that an interrupted download is never taken for a finished one.
fn store(path: &Path, mut contents: impl io::Read) -> Result<()> {
    let folder = path.parent().expect("it is inside the cache");
    fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let mut partial = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    io::copy(&mut contents, &mut partial)?;
    partial.persist(path)?;
    Ok(())
}

impl Hub {
    /// The one that Hugging Face's usual variables describe.
    pub fn from_environment() -> Result<Self> {
        let caches =
            variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches?.join("huggingface")));
        let home = home.context("there is no home folder; set HF_HOME")?;
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok());
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange, but the alternative is a long build"
        )]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(PATIENCE));
        Ok(Self {
            endpoint: variable("HF_ENDPOINT")
                .map_or("https://huggingface.co".into(), |url| url.trim_end_matches('/').into()),
            token: token.map(|token| token.trim().into()).filter(|token: &String| !token.is_empty()),
            cache: variable("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from),
            agent: agent.build().into(),
        })
    }

    /// The path of a file of `model`, unless it has none. The cache keeps either answer, so asking again needs no network.
    pub fn fetch(&self, model: &str, file: &str) -> Result<Option<PathBuf>> {
        let folder = self.cache.join(format!("models--{}", model.replace('/', "--")));
        let main = folder.join("refs/main");
        // All of a model's files come from the commit of the first.
        let commit = match fs::read_to_string(&main) {
            Ok(commit) if is_commit(&commit) => commit,
            _ => {
                let commit = self.latest_commit(model, file)?;
                store(&main, commit.as_bytes())?;
                commit
            }
        };
        let path = folder.join("snapshots").join(&commit).join(file);
        let absence = folder.join(".no_exist").join(&commit).join(file);
        if !path.exists() && !absence.exists() {
            let url = format!("{}/{model}/resolve/{commit}/{file}", self.endpoint);
            let body = match self.authorised(self.agent.get(url)).call() {
                Err(ureq::Error::StatusCode(404)) => return store(&absence, io::empty()).map(|()| None),
                response => response?.into_body(),
            };
            let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
            let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
            let bar = bar.with_style(style).with_message(file.to_owned());
            store(&path, bar.wrap_read(body.into_reader()))?;
        }
        Ok(path.exists().then_some(path))
    }

    /// Only the hub's own answer names it, so the only redirects to follow are those of a renamed model.
    fn latest_commit(&self, model: &str, file: &str) -> Result<String> {
        let mut path = format!("/{model}/resolve/main/{file}");
        for _ in 0..MOST_RENAMES {
            let request = self.authorised(self.agent.head(format!("{}{path}", self.endpoint)));
            let response = request.config().max_redirects(0).timeout_global(Some(PATIENCE)).build().call()?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            match (header("x-repo-commit"), header("location")) {
                (Some(commit), _) if is_commit(commit) => return Ok(commit.into()),
                (None, Some(moved)) if moved.starts_with('/') => path = moved.into(),
                _ => break,
            }
        }
        bail!("the hub named no commit")
    }

    fn authorised<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }
}
