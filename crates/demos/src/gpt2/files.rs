use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};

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
            Self::Hub(name) => fetch(name, file).map_err(|cause| {
                anyhow!("{name} is no folder, and its {file} can't be fetched from Hugging Face: {cause}")
            }),
        }
    }
}

fn fetch(model: &str, file: &str) -> Result<PathBuf> {
    let (owner, name) = model.split_once('/').unwrap_or(("", model));
    let repository = HFClientSync::new()?.model(owner, name);
    // A file in the cache needs no network.
    if let Ok(cached) = repository.download_file().filename(file).local_files_only(true).send() {
        return Ok(cached);
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(file.to_owned());
    let fetched = repository.download_file().filename(file).progress(Bar(bar.clone())).send();
    bar.finish_and_clear();
    Ok(fetched?)
}

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.0.set_length(*total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => {
                self.0.set_position(*bytes_completed)
            }
            _ => {}
        }
    }
}
