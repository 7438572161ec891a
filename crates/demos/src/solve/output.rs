use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;

use super::Dense;

/// A Matrix Market file to be. It is written beside its place, and moved there only when it is whole.
#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    /// None for a pipe or a device, which can't be replaced.
    draft: Option<NamedTempFile>,
}

impl Output {
    /// Fails now, before any work, if `path` can't be written or is one of the `inputs`.
    pub fn prepare(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        ensure!(!existing.as_ref().is_some_and(fs::Metadata::is_dir), "it is a folder");
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { path: path.into(), draft: None });
        }
        // A link keeps pointing at the file.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        ensure!(
            !inputs.iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == path)),
            "it is also an input"
        );
        let folder = path.parent().unwrap_or(&path);
        let draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
        existing.map_or(Ok(()), |existing| draft.as_file().set_permissions(existing.permissions()))?;
        Ok(Self { path, draft: Some(draft) })
    }

    /// Writes `matrix` as an array, with every digit.
    pub fn write(self, matrix: &Dense) -> Result<()> {
        let Some(draft) = self.draft else { return Ok(write_array(&File::create(self.path)?, matrix)?) };
        write_array(draft.as_file(), matrix)?;
        draft.as_file().sync_all()?;
        draft.persist(self.path)?;
        Ok(())
    }
}

fn write_array(file: &File, matrix: &Dense) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    let field = if matrix.is_complex { "complex" } else { "real" };
    writeln!(out, "%%MatrixMarket matrix array {field} general\n{} {}", matrix.rows, matrix.cols)?;
    for col in 0..matrix.cols {
        (0..matrix.rows).map(|row| matrix.at(row, col)).try_for_each(|value| match matrix.is_complex {
            true => writeln!(out, "{:e} {:e}", value.re, value.im),
            false => writeln!(out, "{:e}", value.re),
        })?;
    }
    out.flush()
}
