//! Work to time, written as short words, and the named lists of it.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use orthant::QuantFormat;
use orthant_peers::spectral::Problem;
use orthant_peers::{Factoring, Kind, Method, Product};

/// An epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fused {
    /// A bias, GELU and a residual, on our side only.
    Gelu,
    /// A bias, SiLU, a gate and a residual, in `bf16` on a GPU. The peer runs one more kernel for them.
    Gated,
}

/// One row of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// `gemm:f32:NT:MxKxN`, with `BATCHx` before the sizes if there is one. `fused:` or
    /// `gated:` in place of `gemm:` adds an epilogue. The dtype `tf32` is `f32`
    /// that both sides may round.
    Gemm {
        /// The product.
        product: Product,
        /// What follows it.
        fused: Option<Fused>,
    },
    /// `lu:f32:MxN`, or `cholesky:` or `qr:`, with `BATCHx` before the sizes if there is one.
    /// `lu:f32:solve3:MxN` is a solve with the factors, for 3 right-hand sides.
    Factor {
        /// The factorization.
        factoring: Factoring,
        /// The right-hand sides of the solve, or 0.
        cols: usize,
    },
    /// `lu:f32:checks:MxN`: a factorization and a solve for one right-hand side, against the same with no condition
    /// estimate and no test of symmetry.
    Checks(Factoring),
    /// `lu:f64:whole:NxN`: `orthant::solve` for one right-hand side, against a peer's LU and its solve.
    WholeSolve(Factoring),
    /// `eigen:f32:NxN` or `svd:f32:MxN`, with `BATCHx` before the sizes if there is one.
    Spectral(Problem),
    /// `truncated:f32:KxMxN`: the k largest singular values with their vectors.
    Truncated(Kind, [usize; 3]),
    /// `quant:KxN`: a table of every quantised format. `quant:Q4_K:KxN` has only that one.
    Quant(Option<QuantFormat>, [usize; 2]),
    /// `expr:f32:MxN`: a table of expressions and reductions.
    Expressions(Kind, [usize; 2]),
    /// `layers:bf16`: a table of attention, softmax, norms and experts.
    Layers(Kind),
}

impl FromStr for Work {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let words: Vec<_> = text.split(':').collect();
            let kind = match words.get(1).copied() {
                Some("f16") => Kind::F16,
                Some("bf16") => Kind::Bf16,
                Some("f32" | "tf32") => Kind::F32,
                Some("f64") => Kind::F64,
                Some("c32") => Kind::C32,
                Some("c64") => Kind::C64,
                _ if words[0] == "quant" => Kind::F32,
                _ => bail!("its dtype is unknown"),
            };
            let takes_complex = ["gemm", "lu", "cholesky", "qr", "eigen", "svd"].contains(&words[0]);
            ensure!(takes_complex || !kind.is_complex(), "it needs a real dtype");
            if let ["layers", _] = words[..] {
                return Ok(Self::Layers(kind));
            }
            let sizes = words[words.len() - 1]
                .split('x')
                .map(|size| size.parse::<std::num::NonZero<usize>>().map(usize::from));
            let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
            Ok(match (&words[..], &sizes[..]) {
                (["quant", _], &[k, n]) => Self::Quant(None, [k, n]),
                (["quant", name, _], &[k, n]) => {
                    let mut formats = QuantFormat::ALL.iter().copied().filter(|format| format.can_quantize());
                    let format = formats.find(|format| format.to_string() == *name);
                    Self::Quant(
                        Some(format.context("its format is not one that Orthant can quantise to")?),
                        [k, n],
                    )
                }
                (["truncated", "f32" | "f64", _], &[k, m, n]) => Self::Truncated(kind, [k, m, n]),
                ([name @ ("eigen" | "svd"), "f32" | "f64" | "c32" | "c64", _], [batch @ .., m, n])
                    if batch.len() <= 1 =>
                {
                    ensure!(m == n || (m > n && *name == "svd"), "the peers can't decompose that");
                    Self::Spectral(Problem {
                        is_symmetric: *name == "eigen",
                        kind,
                        batch: batch.iter().product(),
                        size: [*m, *n],
                    })
                }
                (["expr", _, _], &[m, n]) => Self::Expressions(kind, [m, n]),
                (
                    [name @ ("gemm" | "fused" | "gated"), _, layout @ ("NN" | "NT" | "TN" | "TT"), _],
                    [batch @ .., m, k, n],
                ) if batch.len() <= 1 => {
                    let transposed = [layout.starts_with('T'), layout.ends_with('T')];
                    Self::Gemm {
                        product: Product {
                            kind,
                            batch: batch.iter().product(),
                            size: [*m, *k, *n],
                            transposed,
                            is_fast: words[1] == "tf32",
                        },
                        fused: [("fused", Fused::Gelu), ("gated", Fused::Gated)]
                            .into_iter()
                            .find(|(word, _)| word == name)
                            .map(|(_, fused)| fused),
                    }
                }
                ([name @ ("lu" | "cholesky" | "qr"), _, solve @ .., _], [batch @ .., m, n])
                    if batch.len() <= 1 =>
                {
                    let method = match *name {
                        "lu" => Method::Lu,
                        "cholesky" => Method::Cholesky,
                        _ => Method::Qr,
                    };
                    ensure!(
                        kind.bytes() >= 4 && (m == n || (m > n && method == Method::Qr)),
                        "the peers can't factor that"
                    );
                    let factoring = Factoring { method, kind, batch: batch.iter().product(), size: [*m, *n] };
                    let cols = match solve {
                        ["checks"] => return Ok(Self::Checks(factoring)),
                        ["whole"] if method == Method::Lu => return Ok(Self::WholeSolve(factoring)),
                        [] => 0,
                        _ => solve
                            .join(":")
                            .strip_prefix("solve")
                            .context("its solve is not like solve3")?
                            .parse()?,
                    };
                    Self::Factor { factoring, cols }
                }
                _ => bail!("it is not like gemm:f32:NT:128x4096x4096 or lu:f64:2048x2048"),
            })
        };
        parse().with_context(|| format!("{text:?} is no list and no work"))
    }
}

const CPU_SHAPES: &str = "NN:4x4x4 NN:8x8x8 NN:16x16x16 NN:32x32x32 NN:64x64x64 NN:128x128x128 NN:256x256x256 NN:512x512x512 \
    NN:13x17x19 NN:101x103x107 NN:1001x513x767 NT:32x768x3072 NT:128x3072x768 NT:512x768x2304 NT:12x128x64x128 NN:12x128x128x64 \
    NN:10000x4x4x4 TN:32x50000x32 NN:2048x32x2048 NN:100000x16x16";

const GPU_SHAPES: &str = "NN:256x256x256 NN:512x512x512 NN:1024x1024x1024 NN:2048x2048x2048 NN:8192x8192x8192 NN:1000x1000x1000 \
    NN:2049x1023x4097 NT:128x4096x4096 NT:512x4096x14336 NT:2048x14336x4096 NT:8192x768x3072 NT:1024x768x50257 NT:32x2048x128x2048 \
    NN:32x2048x2048x128 NT:384x197x64x197 NN:10000x16x16x16 TN:128x65536x128 TN:768x16384x3072 NN:8192x64x8192 NN:262144x64x64";

/// The weights of GEMVs, as k×n.
const WEIGHTS: [&str; 4] = ["4096x4096", "4096x14336", "14336x4096", "768x50257"];
const OUTPUT_LAYER: &str = "3584x152064";

/// The work in the list called `name`, in `dtype`, or else `name` itself.
pub fn expand(name: &str, dtype: &str, on_gpu: bool) -> Vec<String> {
    let both_ways =
        |op: &'static str, size: String| ["NN", "NT"].map(|layout| format!("{op}:{dtype}:{layout}:{size}"));
    let on_weights = |rows: &[usize]| -> Vec<_> {
        WEIGHTS
            .into_iter()
            .chain(on_gpu.then_some(OUTPUT_LAYER))
            .flat_map(|size| rows.iter().flat_map(move |rows| both_ways("gemm", format!("{rows}x{size}"))))
            .collect()
    };
    let cube = if on_gpu { "4096x4096x4096" } else { "2048x2048x2048" };
    let each_method = |sizes: &str| -> Vec<_> {
        sizes
            .split(' ')
            .flat_map(|size| ["lu", "cholesky", "qr"].map(|method| format!("{method}:{dtype}:{size}")))
            .collect()
    };
    let square = if on_gpu { "4096x4096" } else { "2048x2048" };
    match name {
        "factors" => each_method(if on_gpu {
            "1024x1024 4096x4096 16384x16384"
        } else {
            "256x256 1024x1024 2048x2048 4096x4096"
        }),
        "quant" => WEIGHTS[1..2]
            .iter()
            .chain(on_gpu.then_some(&OUTPUT_LAYER))
            .map(|size| format!("quant:{size}"))
            .collect(),
        "expressions" => ["4096x4096", "1000000x8"].map(|size| format!("expr:{dtype}:{size}")).into(),
        "layers" => vec![format!("layers:{dtype}")],
        "batches" => each_method("10000x8x8 10000x32x32 1000x128x128"),
        "checks" => {
            let sizes = ["512x512", "1024x1024", "4096x4096", "10000x8x8", "10000x32x32", "1000x128x128"];
            each_method(&sizes.map(|size| format!("checks:{size}")).join(" "))
        }
        "spectra" => {
            let large = if on_gpu { "1024x1024 4096x4096" } else { "512x512 2048x2048" };
            let both = format!("20000x3x3 10000x8x8 10000x32x32 {large}");
            let lists = [
                ("eigen", &*both),
                ("eigen", "1000x128x128 32x512x512"),
                ("svd", &both),
                ("svd", "200000x256"),
                ("truncated", "32x20000x4096"),
            ];
            lists
                .into_iter()
                .flat_map(|(name, sizes)| sizes.split(' ').map(move |size| format!("{name}:{dtype}:{size}")))
                .collect()
        }
        // Either side of each change of method, and of each doubling of the leaves.
        "cliffs" => [2, 4, 8, 16, 32, 40, 62, 64, 128, 256, 512]
            .into_iter()
            .flat_map(|n| {
                [n, n + 1].map(|order| {
                    format!("eigen:{dtype}:{}x{order}x{order}", (32768 / n / n * 16).clamp(8, 500))
                })
            })
            .collect(),
        "complex" => {
            let n = if on_gpu { 4096 } else { 1024 };
            let products =
                [format!("{n}x{n}x{n}"), format!("1x{}", WEIGHTS[1])].map(|size| both_ways("gemm", size));
            let solves = ["8x8", "32x32"]
                .map(|size| ["", "solve1:"].map(|work| format!("lu:{dtype}:{work}10000x{size}")));
            let spectra = ["eigen", "svd"].map(|name| format!("{name}:{dtype}:1024x1024"));
            [products.concat(), each_method(&format!("{n}x{n}")), solves.concat(), spectra.into()].concat()
        }
        "tall" => ["", "solve1:"].map(|solve| format!("qr:{dtype}:{solve}1048576x64")).into(),
        "solves" => {
            let small = ["lu", "cholesky"].map(|method| format!("{method}:{dtype}:solve1:10000x32x32"));
            let whole = format!("lu:{dtype}:whole:{}", if on_gpu { "8192x8192" } else { "4096x4096" });
            each_method(&format!("solve1:{square} solve1024:{square}"))
                .into_iter()
                .chain(small)
                .chain([whole])
                .collect()
        }
        "products" => [("gemm", cube), ("fused", cube), ("gemm", "1x4096x14336")]
            .into_iter()
            .flat_map(|(op, size)| both_ways(op, size.into()))
            .collect(),
        "shapes" => (if on_gpu { GPU_SHAPES } else { CPU_SHAPES })
            .split_whitespace()
            .map(|shape| format!("gemm:{dtype}:{shape}"))
            .collect(),
        "gemv" => on_weights(&[1]),
        "rows" if on_gpu => on_weights(&[2, 4, 8, 16, 32, 64]),
        "rows" => [2, 4, 8, 16]
            .into_iter()
            .flat_map(|rows| both_ways("gemm", format!("{rows}x{}", WEIGHTS[1])))
            .collect(),
        _ => vec![name.into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_list_parses_and_nonsense_does_not() {
        for list in [
            "products",
            "shapes",
            "gemv",
            "rows",
            "factors",
            "batches",
            "checks",
            "spectra",
            "cliffs",
            "complex",
            "tall",
            "solves",
            "quant",
            "expressions",
            "layers",
        ] {
            for on_gpu in [false, true] {
                assert!(
                    expand(list, "f32", on_gpu).iter().all(|work| work.parse::<Work>().is_ok()),
                    "{list}"
                );
            }
        }
        assert!(expand("complex", "c64", true).iter().all(|work| work.parse::<Work>().is_ok()));
        for text in [
            "",
            "fused:c32:NN:1x1x1",
            "gemm:f32:NT:1x2",
            "gemm:f8:NN:1x1x1",
            "gemm:f32:NN:0x1x1",
            "gemm:f32:NX:1x1x1",
        ] {
            assert!(text.parse::<Work>().is_err(), "{text}");
        }
    }
}
