use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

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

    /// The path of one of the model's files.
    pub fn get(&self, file: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Ok(folder.join(file)),
            Self::Hub(name) => {
                Hub::from_environment().and_then(|hub| hub.fetch(name, file)).map_err(|cause| {
                    anyhow!(
                        "{name} is no folder, and its {file} can't be fetched from Hugging Face: {cause:#}"
                    )
                })
            }
        }
    }
}
