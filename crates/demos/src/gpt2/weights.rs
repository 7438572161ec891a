use anyhow::Result;
use orthant::{Device, Layout, Matrix, cpu};

use super::Config;
use crate::model::{Files, Linear, Storage, Table, Tensors};

/// A layer norm's scale and shift.
type Norm = [Matrix<f32>; 2];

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
    pub(super) positions: Matrix<f32>,
    pub(super) layers: Vec<Layer>,
    pub(super) final_norm: Norm,
}

struct Reader<'a> {
    tensors: Tensors,
    device: &'a Device,
    storage: Storage,
}

impl Reader<'_> {
    /// `N` layers that the file holds side by side, as [inputs, N·outputs].
    fn linears<const N: usize>(&self, name: &str, inputs: usize, outputs: usize) -> Result<[Linear; N]> {
        let weights = self.tensors.values(&format!("{name}.weight"), &[inputs, N * outputs])?;
        let biases = self.tensors.values(&format!("{name}.bias"), &[N * outputs])?;
        let part = |index: usize| {
            let own = index * outputs..(index + 1) * outputs;
            let weight =
                cpu::view(&weights, Layout::col_major([N * outputs, inputs]))?.block(own.clone(), ..)?;
            Ok(Linear {
                weight: Table::new(self.device, self.storage, weight)?,
                bias: Some(Matrix::from_slice(self.device, [1, outputs], &biases[own])?),
            })
        };
        Ok((0..N).map(part).collect::<Result<Vec<_>>>()?.try_into().expect("there are N"))
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        self.linears(name, inputs, outputs).map(|[only]| only)
    }

    fn norm(&self, name: &str, width: usize) -> Result<Norm> {
        let row = |part| self.tensors.row(self.device, &format!("{name}.{part}"), width);
        Ok([row("weight")?, row("bias")?])
    }
}

impl Weights {
    /// Uploads a model's safetensors.
    pub fn load(files: &Files, config: Config, device: &Device, storage: Storage) -> Result<Self> {
        let reader = Reader { tensors: Tensors::of_safetensors(files)?, device, storage };
        let (width, hidden, positions) =
            (config.width, config.hidden_width(), [config.context, config.width]);
        let table = |name| reader.tensors.table(device, name, [config.vocab_size, width], Some(storage));
        let layer = |index: usize| {
            Ok(Layer {
                attention_norm: reader.norm(&format!("h.{index}.ln_1"), width)?,
                attention_in: reader.linears(&format!("h.{index}.attn.c_attn"), width, width)?,
                attention_out: reader.linear(&format!("h.{index}.attn.c_proj"), width, width)?,
                mlp_norm: reader.norm(&format!("h.{index}.ln_2"), width)?,
                mlp_in: reader.linear(&format!("h.{index}.mlp.c_fc"), width, hidden)?,
                mlp_out: reader.linear(&format!("h.{index}.mlp.c_proj"), hidden, width)?,
            })
        };
        Ok(Self {
            device: device.clone(),
            tokens: table("wte.weight")?,
            head: reader.tensors.has("lm_head.weight").then(|| table("lm_head.weight")).transpose()?,
            positions: Matrix::from_slice(
                device,
                positions,
                &reader.tensors.values("wpe.weight", &positions)?,
            )?,
            layers: (0..config.layers).map(layer).collect::<Result<_>>()?,
            final_norm: reader.norm("ln_f", width)?,
            config,
        })
    }
}
