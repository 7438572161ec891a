//! Compiled kernels on disk. The cache is only ever a shortcut: any fault in it means compiling again.
//!
//! A file is named for a hash of the compiler, the sources and the options. It holds a hash of its
//! name and its cubin, and then the cubin. It is written under another name and renamed, so a
//! reader never sees part of one. A cubin is code, so one that another user could have written is not read.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

pub fn default_folder() -> Option<PathBuf> {
    let chosen = env::var_os("ORTHANT_CACHE_DIR").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("orthant")))
}

#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
    /// Has absorbed what all keys share.
    common: Sha256,
}

fn checksum(name: &str, cubin: &[u8]) -> Vec<u8> {
    Sha256::new().chain_update(name).chain_update(cubin).finalize().to_vec()
}

impl Cache {
    pub fn new<'a>(folder: Option<PathBuf>, common: impl Iterator<Item = &'a str>) -> Self {
        Self {
            folder,
            common: common.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])),
        }
    }

    fn name(&self, key: &str) -> String {
        format!("{:x}.cubin", self.common.clone().chain_update(key).finalize())
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let name = self.name(key);
        let file = read_own(&self.folder.as_ref()?.join(&name))?;
        let (sum, cubin) = file.split_at_checked(Sha256::output_size())?;
        (sum == checksum(&name, cubin)).then(|| cubin.to_vec())
    }

    pub fn put(&self, key: &str, cubin: &[u8]) {
        if let Some(folder) = &self.folder
            && let Err(cause) = write(folder, &self.name(key), cubin)
        {
            log::warn!("can't cache a kernel in {}: {cause}", folder.display());
        }
    }
}

#[cfg(unix)]
fn is_own(file: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    file.is_file() && file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o022 == 0
}

/// Here the folder's own rules, which by default are the user's profile's, keep others out.
#[cfg(not(unix))]
fn is_own(file: &fs::Metadata) -> bool {
    file.is_file()
}

fn read_own(path: &Path) -> Option<Vec<u8>> {
    // Opening a pipe would hang, so the name is looked at first, and then what was opened.
    fs::symlink_metadata(path).ok().filter(is_own)?;
    let (mut file, mut bytes) = (fs::File::open(path).ok()?, Vec::new());
    file.metadata().ok().filter(is_own)?;
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn write(folder: &Path, name: &str, cubin: &[u8]) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&checksum(name, cubin))?;
    file.write_all(cubin)?;
    file.persist(folder.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache(folder: &Path, source: &str) -> Cache {
        Cache::new(Some(folder.into()), [source].into_iter())
    }

    #[test]
    fn it_gives_back_only_what_was_put_under_the_same_sources_and_key() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("not/there/yet");
        cache(&folder, "source").put("key", b"cubin");
        assert_eq!(cache(&folder, "source").get("key").unwrap(), b"cubin");
        assert_eq!(cache(&folder, "source").get("other key"), None);
        assert_eq!(cache(&folder, "edited source").get("key"), None);
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.metadata().unwrap()) & 0o077, 0);
    }

    #[test]
    fn a_damaged_file_is_a_miss_and_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache(folder.path(), "source");
        cache.put("key", b"cubin");
        let path = folder.path().join(cache.name("key"));
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get("key"), None);
            }
        }
        cache.put("key", b"cubin");
        assert_eq!(cache.get("key").unwrap(), b"cubin");
    }

    #[test]
    #[cfg(unix)]
    fn a_file_that_others_can_write_or_a_link_is_a_miss() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let cache = cache(folder.path(), "source");
        let (path, elsewhere) = (folder.path().join(cache.name("key")), folder.path().join("elsewhere"));
        cache.put("key", b"cubin");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        assert_eq!(cache.get("key"), None);
        cache.put("key", b"cubin");
        fs::rename(&path, &elsewhere).and_then(|()| symlink(&elsewhere, &path)).unwrap();
        assert_eq!(cache.get("key"), None);
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_only_a_miss() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = cache(&file.path().join("under a file"), "source");
        cache.put("key", b"cubin");
        assert_eq!(cache.get("key"), None);
    }
}
