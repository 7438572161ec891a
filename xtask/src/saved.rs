//! The files that `--save` writes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Context, Result};

/// File systems allow 255 bytes in a name.
const LONGEST: usize = 200;

/// The words of a variant's `name`. A hash stands for those that don't fit.
fn stem(name: &str) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let (stem, mut hasher) = (words.join("-"), DefaultHasher::new());
    if stem.len() <= LONGEST {
        return stem;
    }
    name.hash(&mut hasher);
    format!("{}-{:x}", &stem[..LONGEST], hasher.finish())
}

/// Writes the file of the variant called `name`, and makes `folder` if need be.
pub fn save(folder: &Path, name: &str, extension: &str, contents: &[u8]) -> Result<()> {
    let path = folder.join(stem(name)).with_extension(extension);
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&path, contents))
        .with_context(|| format!("can't write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use orthant_shaders::Kernel;

    #[test]
    fn each_shader_has_a_file_of_its_own() {
        let kernels = Kernel::all();
        let stems: HashSet<_> = kernels.iter().map(|kernel| super::stem(&format!("{kernel:?}"))).collect();
        assert_eq!(stems.len(), kernels.len());
        assert!(stems.iter().all(|stem| stem.len() < 240));
    }
}
