use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tokenizers::Tokenizer;

use super::hub::Hub;

/// Where a model's files come from.
#[derive(Debug)]
pub enum Files {
    /// A folder on this machine.
    Folder(PathBuf),
    /// A model on Hugging Face, by its name. Files are downloaded once, into the hub's usual cache.
    Hub(String),
}

impl Files {
    /// The folder `model` if there is one, or else the Hugging Face model of that name.
    pub fn find(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        let is_word = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            model.split('/').count() <= 2 && model.split('/').all(is_word),
            "{model:?} is neither a folder nor a Hugging Face name like distilbert/distilgpt2"
        );
        Ok(Self::Hub(model.into()))
    }

    /// The path of one of the model's files, if it has that file.
    pub fn optional(&self, file: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.exists())),
            Self::Hub(name) => {
                Hub::from_environment().and_then(|hub| hub.fetch(name, file)).map_err(|cause| {
                    anyhow!(
                        "{name} is no folder, and its {file} can't be fetched from Hugging Face: {cause:#}"
                    )
                })
            }
        }
    }

    /// The same for a file that it must have.
    pub fn get(&self, file: &str) -> Result<PathBuf> {
        self.optional(file)?.with_context(|| match self {
            Self::Folder(folder) => format!("there is no {}", folder.join(file).display()),
            Self::Hub(name) => format!("{name} has no {file} on Hugging Face"),
        })
    }

    /// Its `tokenizer.json`. A prompt is never cut or padded, whatever that asks for.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.get("tokenizer.json")?;
        let load = || {
            let mut tokenizer = Tokenizer::from_file(&path)?;
            tokenizer.with_padding(None).with_truncation(None)?;
            tokenizers::Result::Ok(tokenizer)
        };
        load().map_err(|cause| anyhow!("can't use {}: {cause}", path.display()))
    }
}

/// What a JSON file holds.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| format!("can't use {}", path.display()))
}
