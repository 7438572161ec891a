use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytemuck::pod_collect_to_vec;
use orthant::{Device, Gemm, Layout, MatRef, Matrix, bf16, cpu, f16};
use safetensors::{Dtype, SafeTensors};

use super::table::Table;
use super::{Config, Storage};

/// `x·weightᵀ + bias`.
#[derive(Debug)]
pub(super) struct Linear {
    weight: Table,
    bias: Matrix<f32>,
}

impl Linear {
    pub fn of<'a>(&'a self, x: MatRef<'a, f32>) -> Gemm<'a> {
        self.weight.times(x).bias(&self.bias)
    }
}

/// A layer norm, which runs on the host.
#[derive(Debug)]
pub(super) struct Norm {
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
}

#[derive(Debug)]
pub(super) struct Layer {
    pub attention_norm: Norm,
    /// Queries, keys and values.
    pub attention_in: [Linear; 3],
    pub attention_out: Linear,
    pub mlp_norm: Norm,
    pub mlp_in: Linear,
    pub mlp_out: Linear,
}

/// A model's weights, on a device.
#[derive(Debug)]
pub struct Weights {
    pub(super) config: Config,
    pub(super) device: Device,
    /// [tokens, width].
    pub(super) tokens: Table,
    /// The output layer, unless it is `tokens` again.
    pub(super) head: Option<Table>,
    pub(super) positions: Vec<f32>,
    pub(super) layers: Vec<Layer>,
    pub(super) final_norm: Norm,
}

struct Reader<'a> {
    file: SafeTensors<'a>,
    device: &'a Device,
    storage: Storage,
}

impl Reader<'_> {
    fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = (self.file.tensor(name).or_else(|_| self.file.tensor(&format!("transformer.{name}"))))
            .map_err(|_| anyhow!("it has no tensor {name}"))?;
        ensure!(tensor.shape() == shape, "{name} is {:?}, but the config says {shape:?}", tensor.shape());
        Ok(match tensor.dtype() {
            Dtype::F32 => pod_collect_to_vec(tensor.data()),
            Dtype::F16 => pod_collect_to_vec(tensor.data()).into_iter().map(f16::to_f32).collect(),
            Dtype::BF16 => pod_collect_to_vec(tensor.data()).into_iter().map(bf16::to_f32).collect(),
            other => bail!("{name} holds {other:?}, which is not supported"),
        })
    }

    fn table(&self, name: &str, shape: [usize; 2]) -> Result<Table> {
        Table::new(
            self.device,
            self.storage,
            cpu::view(&self.values(name, &shape)?, Layout::row_major(shape))?,
        )
    }

    /// `N` layers that the file holds side by side, as [inputs, N·outputs].
    fn linears<const N: usize>(&self, name: &str, inputs: usize, outputs: usize) -> Result<[Linear; N]> {
        let weights = self.values(&format!("{name}.weight"), &[inputs, N * outputs])?;
        let biases = self.values(&format!("{name}.bias"), &[N * outputs])?;
        let part = |index: usize| {
            let own = index * outputs..(index + 1) * outputs;
            let weight =
                cpu::view(&weights, Layout::col_major([N * outputs, inputs]))?.block(own.clone(), ..)?;
            Ok(Linear {
                weight: Table::new(self.device, self.storage, weight)?,
                bias: Matrix::from_slice(self.device, [1, outputs], &biases[own])?,
            })
        };
        Ok((0..N).map(part).collect::<Result<Vec<_>>>()?.try_into().expect("there are N"))
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        self.linears(name, inputs, outputs).map(|[only]| only)
    }

    fn norm(&self, name: &str, width: usize) -> Result<Norm> {
        Ok(Norm {
            scale: self.values(&format!("{name}.weight"), &[width])?,
            shift: self.values(&format!("{name}.bias"), &[width])?,
        })
    }

    fn weights(&self, config: Config) -> Result<Weights> {
        let (width, hidden, table) = (config.width, config.hidden_width(), [config.vocab_size, config.width]);
        let layer = |index: usize| {
            Ok(Layer {
                attention_norm: self.norm(&format!("h.{index}.ln_1"), width)?,
                attention_in: self.linears(&format!("h.{index}.attn.c_attn"), width, width)?,
                attention_out: self.linear(&format!("h.{index}.attn.c_proj"), width, width)?,
                mlp_norm: self.norm(&format!("h.{index}.ln_2"), width)?,
                mlp_in: self.linear(&format!("h.{index}.mlp.c_fc"), width, hidden)?,
                mlp_out: self.linear(&format!("h.{index}.mlp.c_proj"), hidden, width)?,
            })
        };
        Ok(Weights {
            device: self.device.clone(),
            tokens: self.table("wte.weight", table)?,
            head: self
                .file
                .tensor("lm_head.weight")
                .is_ok()
                .then(|| self.table("lm_head.weight", table))
                .transpose()?,
            positions: self.values("wpe.weight", &[config.context, width])?,
            layers: (0..config.layers).map(layer).collect::<Result<_>>()?,
            final_norm: self.norm("ln_f", width)?,
            config,
        })
    }
}

impl Weights {
    /// Uploads a `model.safetensors`.
    pub fn load(path: &Path, config: Config, device: &Device, storage: Storage) -> Result<Self> {
        let load = || {
            let bytes = std::fs::read(path)?;
            let file = SafeTensors::deserialize(&bytes)
                .map_err(|cause| anyhow!("it is cut off or damaged ({cause})"))?;
            Reader { file, device, storage }.weights(config)
        };
        load().with_context(|| format!("can't use {}", path.display()))
    }
}
