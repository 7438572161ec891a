//! The tensors of safetensors or GGUF files, by name.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytemuck::pod_collect_to_vec;
use gguf_rs_lib::format::{GGUFTensorType, Metadata};
use gguf_rs_lib::reader::GGUFFileReader;
use memmap2::Mmap;
use orthant::{Device, Layout, Matrix, QuantFormat, QuantMatrix, cpu};
use safetensors::{Dtype, SafeTensors};

use super::{Files, Storage, Table, read_json};

#[derive(Debug)]
struct Entry {
    file: usize,
    bytes: std::ops::Range<usize>,
    /// From the outermost axis.
    shape: Vec<usize>,
    /// Or else the name of a type that can't be read.
    storage: Result<Storage, String>,
}

/// A model's files, mapped into memory.
#[derive(Debug, Default)]
pub struct Tensors {
    files: Vec<(PathBuf, Mmap)>,
    entries: HashMap<String, Entry>,
}

fn map(path: &Path) -> Result<Mmap> {
    // SAFETY: it is only read. Like any program that maps a model, this one assumes that nobody rewrites the file meanwhile.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}

impl Tensors {
    /// Those of `model.safetensors`, or else of the shards that its index lists.
    pub fn of_safetensors(files: &Files) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Index {
            weight_map: HashMap<String, String>,
        }
        let mut names = BTreeSet::from(["model.safetensors".to_owned()]);
        if files.optional("model.safetensors")?.is_none()
            && let Some(index) = files.optional("model.safetensors.index.json")?
        {
            names = read_json::<Index>(&index)?.weight_map.into_values().collect();
        }
        let mut tensors = Self::default();
        for name in names {
            ensure!(
                Path::new(&name).file_name() == Some(name.as_ref()),
                "the index names {name:?}, which is not beside it"
            );
            let path = files.get(&name)?;
            tensors.add_safetensors(&path).with_context(|| format!("can't use {}", path.display()))?;
        }
        Ok(tensors)
    }

    fn add_safetensors(&mut self, path: &Path) -> Result<()> {
        let bytes = map(path)?;
        let (header, metadata) = SafeTensors::read_metadata(&bytes)
            .map_err(|cause| anyhow!("it is cut off or damaged ({cause})"))?;
        for (name, info) in metadata.tensors() {
            let storage = match info.dtype {
                Dtype::F32 => Ok(Storage::F32),
                Dtype::F16 => Ok(Storage::F16),
                Dtype::BF16 => Ok(Storage::Bf16),
                Dtype::F8_E4M3 => Ok(Storage::Quantised(QuantFormat::E4m3)),
                other => Err(format!("{other:?}")),
            };
            let (start, (first, end)) = (size_of::<u64>() + header, info.data_offsets);
            let entry = Entry {
                file: self.files.len(),
                bytes: start + first..start + end,
                shape: info.shape.clone(),
                storage,
            };
            self.entries.insert(name.strip_prefix("transformer.").unwrap_or(&name).into(), entry);
        }
        self.files.push((path.into(), bytes));
        Ok(())
    }

    /// Those of a GGUF file, with its metadata.
    pub fn of_gguf(path: &Path) -> Result<(Self, Metadata)> {
        let (bytes, mut entries) = (map(path)?, HashMap::new());
        let file = GGUFFileReader::new(Cursor::new(&bytes[..]))
            .map_err(|cause| anyhow!("it is cut off or damaged ({cause})"))?;
        for info in file.tensor_infos() {
            let storage = match info.tensor_type() {
                GGUFTensorType::F32 => Ok(Storage::F32),
                GGUFTensorType::F16 => Ok(Storage::F16),
                GGUFTensorType::BF16 => Ok(Storage::Bf16),
                other => QuantFormat::from_ggml(other as u32)
                    .map(Storage::Quantised)
                    .map_err(|_| format!("{other:?}")),
            };
            let start = file.tensor_data_offset().saturating_add(info.data_offset());
            let end = start.saturating_add(info.checked_expected_data_size()?);
            ensure!(end <= bytes.len() as u64, "it is cut off before the end of {}", info.name());
            let shape = info.shape().dims().iter().rev().map(|&len| len as usize).collect();
            entries.insert(
                info.name().into(),
                Entry { file: 0, bytes: start as usize..end as usize, shape, storage },
            );
        }
        let metadata = file.metadata().clone();
        Ok((Self { files: vec![(path.into(), bytes)], entries }, metadata))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// Calls `read` on a tensor of `shape`, and names the file in any error.
    fn with<T>(
        &self,
        name: &str,
        shape: &[usize],
        read: impl FnOnce(Storage, &[u8]) -> Result<T>,
    ) -> Result<T> {
        let entry = self.entries.get(name);
        let (path, bytes) = self
            .files
            .get(entry.map_or(0, |entry| entry.file))
            .context("the model has no files of tensors")?;
        let read = || {
            let entry = entry.with_context(|| format!("it has no tensor {name}"))?;
            let storage = entry
                .storage
                .clone()
                .map_err(|kind| anyhow!("{name} holds {kind}, which is not supported"))?;
            ensure!(entry.shape == shape, "{name} is {:?}, but the config says {shape:?}", entry.shape);
            read(storage, &bytes[entry.bytes.clone()])
        };
        read().with_context(|| format!("can't use {}", path.display()))
    }

    /// A matrix as it is stored.
    fn stored(&self, device: &Device, name: &str, shape: &[usize]) -> Result<Table> {
        let cols = shape.last().copied().unwrap_or(1);
        self.with(name, shape, |storage, bytes| {
            let shape = [shape.iter().rev().skip(1).product(), cols];
            Ok(match storage {
                Storage::F32 => Table::F32(Matrix::from_slice(device, shape, &pod_collect_to_vec(bytes))?),
                Storage::F16 => Table::F16(Matrix::from_slice(device, shape, &pod_collect_to_vec(bytes))?),
                Storage::Bf16 => Table::Bf16(Matrix::from_slice(device, shape, &pod_collect_to_vec(bytes))?),
                Storage::Quantised(QuantFormat::E4m3) => {
                    let (tile, scales) = self.scales(name, shape)?;
                    Table::Quantised(QuantMatrix::from_e4m3(device, shape, bytes, tile, &scales)?)
                }
                Storage::Quantised(format) => {
                    Table::Quantised(QuantMatrix::from_bytes(device, format, shape, bytes)?)
                }
            })
        })
    }

    /// The tile and the scales of 8-bit floats: one scale, one for each row, or one for each square of a power of two.
    fn scales(&self, name: &str, [rows, cols]: [usize; 2]) -> Result<([usize; 2], Vec<f32>)> {
        let Some(own) =
            ["_scale", "_scale_inv"].map(|end| format!("{name}{end}")).into_iter().find(|own| self.has(own))
        else {
            bail!("{name} holds 8-bit floats, but there is no {name}_scale");
        };
        let shape = &self.entries[&own].shape;
        let edge = |len: usize, axis: usize| {
            len.div_ceil(shape.get(axis).map_or(1, |&tiles| tiles.max(1))).next_power_of_two()
        };
        Ok(([edge(rows, 0), edge(cols, 1)], self.values(&own, shape)?))
    }

    /// A tensor's elements, on the host.
    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let host = cpu::device()?;
        Ok(match self.stored(&host, name, shape)? {
            Table::F32(matrix) => matrix.to_vec()?,
            Table::F16(matrix) => matrix.expr().to_matrix()?.to_vec()?,
            Table::Bf16(matrix) => matrix.expr().to_matrix()?.to_vec()?,
            Table::Quantised(blocks) => {
                let mut decoded = Matrix::zeros(&host, blocks.shape())?;
                blocks.decode_rows(&Vec::from_iter(0..blocks.shape().rows()), &mut decoded)?;
                decoded.to_vec()?
            }
        })
    }

    /// A vector, as one row on `device`.
    pub(crate) fn row(&self, device: &Device, name: &str, len: usize) -> Result<Matrix<f32>> {
        Ok(Matrix::from_slice(device, [1, len], &self.values(name, &[len])?)?)
    }

    /// A matrix on `device`, in `storage` or else as it is stored.
    pub(crate) fn table(
        &self,
        device: &Device,
        name: &str,
        shape: [usize; 2],
        storage: Option<Storage>,
    ) -> Result<Table> {
        let Some(storage) = storage else { return self.stored(device, name, &shape) };
        Table::new(device, storage, cpu::view(&self.values(name, &shape)?, Layout::row_major(shape))?)
    }
}
