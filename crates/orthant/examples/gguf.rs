//! Multiplies by a quantised tensor from a GGUF file: `gguf MODEL.gguf [TENSOR]`.
//!
//! With no tensor it takes the first that is in one of Orthant's formats, and with no file it makes one up.

use std::error::Error;
use std::io::Cursor;

use gguf_rs_lib::prelude::{GGUFBuilder, GGUFFileReader, GGUFTensorType};
use orthant::{Gemm, Matrix, Precision, QuantFormat, QuantMatrix};

fn random(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.f32() - 0.5).collect()
}

fn made_up_file() -> Result<Vec<u8>, Box<dyn Error>> {
    let blocks = QuantFormat::Q4K.quantize(&random(100 * 512))?;
    Ok(GGUFBuilder::new()
        .add_tensor("output.weight", vec![512, 100], GGUFTensorType::Q4_K, blocks)?
        .build_to_bytes()?
        .0)
}

fn multiply(bytes: &[u8], wanted: Option<&str>) -> Result<(), Box<dyn Error>> {
    let (file, device) = (GGUFFileReader::new(Cursor::new(bytes))?, orthant::device("auto")?);
    let mut tensors =
        file.tensor_infos().iter().filter(|info| wanted.is_none_or(|wanted| info.name() == wanted));
    let (name, info, format) = tensors
        .find_map(|info| Some((info.name(), info, QuantFormat::from_ggml(info.tensor_type() as u32).ok()?)))
        .ok_or("the file has no such tensor in one of Orthant's quantised formats")?;
    // GGUF lists dimensions from the innermost.
    let &[cols, rows] = info.shape().dims() else { return Err(format!("{name} is no matrix").into()) };
    let [rows, cols] = [rows as usize, cols as usize];
    let blocks = bytes
        .get((file.tensor_data_offset() + info.data_offset()) as usize..)
        .ok_or("the file is cut off")?;
    let weights = QuantMatrix::from_reader(&device, format, [rows, cols], blocks)?;

    let x = Matrix::from_slice(&device, [1, cols], &random(cols))?;
    let [mut fast, mut full] =
        [Matrix::<f32>::zeros(&device, [1, rows])?, Matrix::zeros(&device, [1, rows])?];
    Gemm::new(&x, weights.t()).precision(Precision::Fast).run(&mut fast)?;
    Gemm::new(&x, weights.t()).run(&mut full)?;

    let (fast, full) = (fast.to_vec()?, full.to_vec()?);
    let distance: f32 = fast.iter().zip(&full).map(|(fast, full)| (fast - full).powi(2)).sum();
    let distance = (distance / full.iter().map(|value| value * value).sum::<f32>()).sqrt();
    println!("x·Wᵀ for {name}, {rows}×{cols} of {format}, starts {:.3?}", &full[..rows.min(4)]);
    println!("Precision::Fast moves it by {:.2}%", 100.0 * distance);
    assert!(distance < 0.01);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let Some(path) = arguments.next() else { return multiply(&made_up_file()?, None) };
    // SAFETY: nothing changes the file while this runs.
    let file = unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?)? };
    multiply(&file, arguments.next().as_deref())
}
