//! Multiplies by a quantised tensor from a GGUF file: `gguf MODEL.gguf [TENSOR]`.
//!
//! With no tensor it takes the first that is in one of Orthant's formats, and with no file it makes one up.

use std::error::Error;

use ggus::{GGmlType, GGuf, GGufFileHeader, GGufFileWriter};
use orthant::{Gemm, Matrix, Precision, QuantFormat, QuantMatrix};

fn random(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.f32() - 0.5).collect()
}

fn made_up_file() -> Result<Vec<u8>, Box<dyn Error>> {
    let mut file = Vec::new();
    let mut tensors = GGufFileWriter::new(&mut file, GGufFileHeader::new(3, 1, 0))?.finish(true);
    tensors.write_tensor(
        "output.weight",
        GGmlType::Q4K,
        &[512, 100],
        QuantFormat::Q4K.quantize(&random(100 * 512))?,
    )?;
    tensors.finish()?;
    Ok(file)
}

fn multiply(file: &[u8], wanted: Option<&str>) -> Result<(), Box<dyn Error>> {
    let (file, device) = (GGuf::new(file)?, orthant::device("auto")?);
    let mut tensors = file.tensors.iter().filter(|(name, _)| wanted.is_none_or(|wanted| **name == wanted));
    let (name, info, format) = tensors
        .find_map(|(name, tensor)| Some((name, tensor.to_info(), QuantFormat::from_ggml(tensor.to_info().ty() as u32).ok()?)))
        .ok_or("the file has no such tensor in one of Orthant's quantised formats")?;
    // GGUF lists dimensions from the innermost.
    let &[cols, rows] = info.shape() else { return Err(format!("{name} is no matrix").into()) };
    let [rows, cols] = [rows as usize, cols as usize];
    let weights =
        QuantMatrix::from_bytes(&device, format, [rows, cols], &file.data[info.offset()..][..rows * cols / format.block_len() * format.block_bytes()])?;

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
