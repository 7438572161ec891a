//! Decoding, quantising and uploading. `fixture.py` says where the expected values come from.

use std::io::Read;

use orthant::{Error, Gemm, Matrix, Precision, QuantFormat, QuantMatrix};

use super::blocks::{self, FORMATS, bytes_for, formats};
use crate::placed::{Arrangement, Number, Placed, matrix, values, with_type};
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, Role};

checks! {
    Scope::All => [decoding_agrees_with_gguf, chosen_rows_reach_any_view, any_bytes_are_blocks],
    Scope::Defaults => [e4m3_takes_a_scale_for_each_tile, a_reader_is_read_in_pieces_and_no_further, bad_arguments_give_their_numbers],
    Scope::Only(Backend::Cpu) => [every_entry_of_a_code_book_agrees_with_gguf, types_are_known_by_their_numbers, quantising_is_as_accurate_as_ggml, small_weights_are_never_further_off_than_zeros],
}

/// The last two words of each line of one kind, for one format.
fn fixture(kind: &str, format: QuantFormat) -> Vec<(&'static str, &'static str)> {
    let start = format!("{kind} {format} ");
    let lines: Vec<_> = include_str!("fixture.txt")
        .lines()
        .filter_map(|line| line.strip_prefix(&start)?.split_once(' '))
        .collect();
    assert!(!lines.is_empty());
    lines
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

fn decoded(weights: &QuantMatrix) -> Vec<f64> {
    let rows: Vec<_> = (0..weights.shape().batch() * weights.shape().rows()).collect();
    let mut out = Matrix::<f32>::zeros(weights.device(), [rows.len(), weights.shape().cols()]).unwrap();
    weights.decode_rows(&rows, &mut out).unwrap();
    values(&out)
}

fn decoding_agrees_with_gguf(on: &On) {
    let all = formats(on, if on.target.role == Role::Default { 1 } else { 5 });
    for format in all.into_iter().filter(|format| format.to_ggml().is_some()) {
        for (bytes, expected) in fixture("decoded", format) {
            let bytes = unhex(bytes);
            let expected: Vec<f64> =
                unhex(expected).as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect();
            assert_eq!(blocks::decode(format, &bytes), expected, "the suite's own {format}");
            assert_eq!(
                decoded(&QuantMatrix::from_bytes(&on.device, format, [2, 256], &bytes).unwrap()),
                expected,
                "{format}"
            );
        }
    }
}

/// The same as `checksum` in `fixture.py`.
fn every_entry_of_a_code_book_agrees_with_gguf(_: &On) {
    for format in FORMATS.into_iter().filter(|format| format.to_ggml().is_some()) {
        let (mut state, (blocks, expected)) = (1u32, fixture("checksum", format)[0]);
        let bytes = Vec::from_iter((0..blocks.parse::<usize>().unwrap() * format.block_bytes()).map(|_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 24) as u8
        }));
        let bits = blocks::decode(format, &bytes)
            .into_iter()
            .map(|weight| if weight.is_normal() { (weight as f32).to_bits() } else { 0 });
        let sum = bits.zip(1..).fold(0u64, |sum, (bits, place)| sum.wrapping_add(u64::from(bits) * place));
        assert_eq!(sum.to_string(), expected, "{format}");
    }
}

fn e4m3_takes_a_scale_for_each_tile(on: &On) {
    let codes = Vec::from_iter((0..2 * 5 * 96).map(|at| (at % 127 + at / 127 % 2 * 128) as u8));
    let scales = Vec::from_iter((1..=12).map(|scale| scale as f32 / 3.0));
    let weights = QuantMatrix::from_e4m3(&on.device, [2, 5, 96], &codes, [2, 64], &scales).unwrap();
    let expected = codes.chunks(32).enumerate().flat_map(|(at, codes)| {
        let scale = scales[at / 15 * 6 + at % 15 / 6 * 2 + at % 3 / 2];
        blocks::decode(QuantFormat::E4m3, &[&scale.to_le_bytes(), codes].concat())
    });
    assert!(decoded(&weights).into_iter().eq(expected));
    for (tile, words) in
        [([2, 48], "a multiple of 32"), ([5, 64], "but there are 12 scales"), ([0, 32], "some rows")]
    {
        let error = QuantMatrix::from_e4m3(&on.device, [2, 5, 96], &codes, tile, &scales).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

fn types_are_known_by_their_numbers(_: &On) {
    assert!(matches!(QuantFormat::Iq2S.quantize(&[0.0; 256]), Err(Error::Unsupported { .. })));
    for format in FORMATS.into_iter().filter(|&format| format != QuantFormat::E4m3) {
        let (number, block) = fixture("type", format)[0];
        assert_eq!(QuantFormat::from_ggml(number.parse().unwrap()).unwrap(), format);
        assert_eq!(format!("{}/{}", format.block_len(), format.block_bytes()), block);
    }
    for (number, words) in [(15, "Q8_K"), (30, "BF16 is not a quantised type"), (77, "type 77")] {
        let error = QuantFormat::from_ggml(number).unwrap_err();
        assert!(matches!(error, Error::Unsupported { .. }) && error.to_string().contains(words), "{error}");
    }
}

fn chosen_rows_reach_any_view(on: &On) {
    let rows = [40, 0, 0, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 62, 41, 42];
    let arrangements = [Arrangement::ROWS, Arrangement::COLUMNS.misaligned()].into_iter().cycle();
    let dtypes = [orthant::DType::F32, orthant::DType::F16, orthant::DType::Bf16].into_iter().cycle();
    for ((format, arrangement), dtype) in formats(on, 5).into_iter().zip(arrangements).zip(dtypes) {
        let cols = 1024 + format.block_len();
        let bytes = blocks::random(format, 63 * cols, &mut fastrand::Rng::with_seed(1));
        let (weights, all) = (
            QuantMatrix::from_bytes(&on.device, format, [3, 21, cols], &bytes).unwrap(),
            blocks::decode(format, &bytes),
        );
        let mut out = Placed::new(&on.device, dtype, [1, rows.len(), cols], arrangement, -77.0, || 5.0);
        with_type!(dtype, T => {
            weights.decode_rows(&rows, out.view_mut::<T>()).unwrap();
            let expected = rows.iter().flat_map(|row| &all[row * cols..][..cols]).map(|&weight| T::of(weight).get());
            assert!(out.read_checking_guards().into_iter().eq(expected), "{format} as {dtype}");
        });
    }
}

/// Scales may be huge, infinite or NaN. A row with a weight that is not finite gives a sum that is not.
fn any_bytes_are_blocks(on: &On) {
    for format in formats(on, 5) {
        let mut bytes = vec![0; bytes_for(format, 100 * 256)];
        fastrand::Rng::with_seed(2).fill(&mut bytes);
        let (weights, expected) = (
            QuantMatrix::from_bytes(&on.device, format, [100, 256], &bytes).unwrap(),
            blocks::decode(format, &bytes),
        );
        // A GPU may flush the subnormals of `f32`, but not those of an `f16` scale.
        let slack = if matches!(format, QuantFormat::Mxfp4 | QuantFormat::E4m3) { 1e-35 } else { 0.0 };
        let agree = |(got, expected): (f64, &f64)| {
            if expected.is_finite() { (got - expected).abs() <= slack } else { !got.is_finite() }
        };
        assert!(decoded(&weights).into_iter().zip(&expected).all(agree), "{format}");
        for (m, precision) in [(1, Precision::Full), (1, Precision::Fast), (20, Precision::Fast)] {
            let (x, mut out) = (
                matrix::<orthant::f16>(&on.device, [m, 256], vec![1.0; m * 256]),
                Matrix::<f32>::zeros(&on.device, [m, 100]).unwrap(),
            );
            Gemm::new(&x, weights.t()).precision(precision).run(&mut out).unwrap();
            // Only MXFP4 and E4M3 have finite weights whose sums can overflow.
            let has_room = |row: &[f64]| row.iter().all(|weight| !weight.is_finite() || weight.abs() < 1e33);
            for (got, row) in
                values(&out).into_iter().zip(expected.chunks(256)).filter(|(_, row)| has_room(row))
            {
                assert_eq!(
                    got.is_finite(),
                    row.iter().all(|weight| weight.is_finite()),
                    "{format}, {m} rows, {precision:?}"
                );
            }
        }
    }
}

struct Metered<'a> {
    rest: &'a [u8],
    largest: usize,
}

impl Read for Metered<'_> {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        self.largest = self.largest.max(into.len());
        let len = into.len().min(100_003);
        self.rest.read(&mut into[..len])
    }
}

fn a_reader_is_read_in_pieces_and_no_further(on: &On) {
    let (format, [batch, rows, cols]) = (QuantFormat::Q6K, [2, 3001, 1024]);
    let mut bytes = blocks::random(format, batch * rows * cols, &mut fastrand::Rng::with_seed(3));
    let expected = blocks::decode(format, &bytes);
    bytes.extend(b"next");
    let mut reader = Metered { rest: &bytes, largest: 0 };
    let weights = QuantMatrix::from_reader(&on.device, format, [batch, rows, cols], &mut reader).unwrap();
    assert!(reader.rest == b"next" && reader.largest < bytes.len() / 2);
    assert!(decoded(&weights) == expected);
}

fn bad_arguments_give_their_numbers(on: &On) {
    let new = |shape: [usize; 3], bytes: usize| {
        QuantMatrix::from_bytes(&on.device, QuantFormat::Q4_0, shape, &vec![0; bytes])
    };
    let (weights, x) =
        (new([1, 32, 32], 32 * 18).unwrap(), Matrix::<f32>::zeros(&on.device, [32, 32]).unwrap());
    let mut out = matrix::<f32>(&on.device, [32, 32], vec![9.0; 1024]);
    let most = (1 << 31) - 32;
    let invalid = [
        (
            new([1, 2, 64], 71).unwrap_err(),
            "QuantMatrix::from_bytes: [2, 64] of Q4_0 takes 72 bytes, but there are 71",
        ),
        (new([1, 2, 48], 54).unwrap_err(), "rows of 48 weights are not whole Q4_0 blocks of 32"),
        (new([most; 3], 0).unwrap_err(), "but there are 0"),
        (new([1, 1 << 31, 0], 0).unwrap_err(), "under 2^31"),
        (
            QuantMatrix::from_reader(&on.device, QuantFormat::Q4K, [1, 256], &[0; 100][..]).unwrap_err(),
            "144 bytes, but the reader ended",
        ),
        (
            weights.decode_rows(&[0; 31], &mut out).unwrap_err(),
            "the output is [32, 32], but the rows are [31, 32]",
        ),
        (
            weights.decode_rows(&std::array::from_fn::<_, 32, _>(|row| row + 1), &mut out).unwrap_err(),
            "row 32 is not within 0..32",
        ),
        (
            Gemm::new(x.block(.., ..8).unwrap(), weights.t()).run(&mut out).unwrap_err(),
            "A is [32, 8], B is [32, 32]",
        ),
        (QuantFormat::Q5K.quantize(&[0.0; 32]).unwrap_err(), "32 weights are not whole Q5_K blocks of 256"),
        (
            QuantFormat::Q8_0.quantize(&[[1.0; 32], [f32::NAN; 32]].concat()).unwrap_err(),
            "is NaN, which Q8_0 can't hold",
        ),
        (QuantFormat::Q4_0.quantize(&[1e6; 32]).unwrap_err(), "is 1e6"),
    ];
    for (error, words) in invalid {
        assert!(
            matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    let plain = Gemm::new(&x, &x);
    for gemm in [
        Gemm::new(&x, &weights),
        Gemm::new(weights.t(), &x),
        Gemm::new(&weights, weights.t()),
        plain.bias(&weights),
    ] {
        assert!(matches!(gemm.run(&mut out), Err(Error::Unsupported { .. })), "{gemm:?}");
    }
    let huge = QuantMatrix::from_reader(&on.device, QuantFormat::Q8_0, [most; 3], std::io::repeat(0));
    assert!(matches!(huge, Err(Error::OutOfMemory { .. })));
    assert_eq!(values(&out), [9.0; 1024]);

    let (empty, none) = (new([1, 32, 0], 0).unwrap(), x.block(.., ..0).unwrap());
    Gemm::new(none, empty.t()).beta(2.0).run(&mut out).unwrap();
    assert_eq!(values(&out), [18.0; 1024]);
}

/// The same as `sample` in `fixture.py`.
fn sample(kind: &str) -> Vec<f32> {
    let mut state = 1u32;
    let mut uniform = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        f64::from(state) / 2f64.powi(32) - 0.5
    };
    let value = |_| {
        let four = [(); 4].map(|()| uniform());
        let bell: f64 = four.iter().sum();
        (match kind {
            "uniform" => four[0],
            "bell" => 0.03 * bell,
            "outliers" => bell.powi(5),
            _ => bell + 3.0,
        }) as f32
    };
    (0..16384).map(value).collect()
}

fn quantising_is_as_accurate_as_ggml(_: &On) {
    for format in FORMATS.into_iter().filter(|format| format.can_quantize()) {
        for (kind, theirs) in fixture("error", format) {
            let weights = sample(kind);
            let got = blocks::decode(format, &format.quantize(&weights).unwrap());
            let squares: f64 =
                got.iter().zip(&weights).map(|(got, &weight)| (got - f64::from(weight)).powi(2)).sum();
            let ratio = (squares / weights.len() as f64).sqrt() / theirs.parse::<f64>().unwrap();
            assert!(ratio <= 1.1, "{format} on {kind} data has {ratio} times ggml's error");
        }
        for constant in [0.0, -1e-40, 3.0, -3.0] {
            let got = blocks::decode(format, &format.quantize(&[constant; 256]).unwrap());
            assert!(
                got.iter().all(|got| (got - f64::from(constant)).abs() < 0.01),
                "{format}: {constant} became {got:?}"
            );
        }
    }
}

fn small_weights_are_never_further_off_than_zeros(on: &On) {
    let mut random = fastrand::Rng::with_seed(6);
    for (format, exponent) in FORMATS
        .into_iter()
        .filter(|format| format.can_quantize())
        .flat_map(|format| (6..24).map(move |half| (format, f64::from(half) / 2.0)))
    {
        let alternating: Vec<_> = (0..256).map(|at| [1.0, -1.0][at % 2]).collect();
        for pattern in [alternating, (0..256).map(|_| 2.0 * random.f64() - 1.0).collect(), vec![-1.0; 256]] {
            let weights: Vec<_> =
                pattern.iter().map(|weight| (weight * 10f64.powf(-exponent)) as f32).collect();
            let stored =
                QuantMatrix::from_bytes(&on.device, format, [1, 256], &format.quantize(&weights).unwrap());
            let usual = match format {
                QuantFormat::Q2K | QuantFormat::Tq1_0 | QuantFormat::Tq2_0 => 0.4,
                QuantFormat::Q3K | QuantFormat::Mxfp4 => 0.2,
                _ => 0.1,
            };
            let errors = decoded(&stored.unwrap())
                .into_iter()
                .zip(&weights)
                .map(|(got, &weight)| (got - f64::from(weight)).powi(2));
            let share = (errors.sum::<f64>()
                / weights.iter().map(|&weight| f64::from(weight).powi(2)).sum::<f64>())
            .sqrt();
            // Down to a millionth, the smallest scale is fine enough for every code to count. IQ4 spreads
            // its few codes over 240 steps, so it needs ten times as much.
            let finest = if matches!(format, QuantFormat::Iq4Nl | QuantFormat::Iq4Xs) { 5.0 } else { 6.0 };
            assert!(
                share <= if exponent <= finest { usual } else { 1.0 },
                "{format} of 1e-{exponent} is off by {share}"
            );
        }
    }
}
