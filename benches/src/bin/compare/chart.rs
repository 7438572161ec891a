//! Draws the ratios of saved tables as an SVG: a line for each piece of work, and a dot for each backend.

use std::fmt::Write;

use anyhow::{Result, ensure};

/// Each backend's name in a table, its label and its colour.
const BACKENDS: [(&str, &str, &str); 3] = [
    ("cpu", "CPU, against faer and OpenBLAS", "#0072b2"),
    ("cuda", "CUDA, against cuBLAS and cuSOLVER", "#009e73"),
    ("wgpu", "WebGPU, against the same", "#d55e00"),
];
/// The work that is drawn, by its label and its names in the CPU's and the GPUs' tables.
const LINES: [(&str, [&str; 2]); 12] = [
    ("Large GEMM, f32", ["gemm:f32:NN:2048x2048x2048", "gemm:f32:NN:4096x4096x4096"]),
    ("Large GEMM, f16", ["", "gemm:f16:NN:4096x4096x4096"]),
    ("GEMM of many shapes, mean", ["geometric mean"; 2]),
    ("GEMV, f32", ["gemm:f32:NT:1x4096x14336"; 2]),
    ("GEMV, f16", ["gemm:f16:NT:1x4096x14336"; 2]),
    ("LU, n = 4096", ["lu:f32:4096x4096"; 2]),
    ("Cholesky, n = 4096", ["cholesky:f32:4096x4096"; 2]),
    ("QR, n = 4096", ["qr:f32:4096x4096"; 2]),
    ("10,000 LUs of 32×32", ["lu:f32:10000x32x32"; 2]),
    ("10,000 Choleskys of 32×32", ["cholesky:f32:10000x32x32"; 2]),
    ("10,000 QRs of 32×32", ["qr:f32:10000x32x32"; 2]),
    ("QR of 1,048,576×64", ["qr:f32:1048576x64"; 2]),
];
const WIDTH: f64 = 760.0;
const LEFT: f64 = 210.0;
const TOP: f64 = 74.0;
const LINE_HEIGHT: f64 = 30.0;

/// The axis is logarithmic, from 1/4 to 8.
fn x(ratio: f64) -> f64 {
    LEFT + (ratio.log2().clamp(-2.0, 3.0) + 2.0) / 5.0 * (WIDTH - LEFT - 50.0)
}

/// The last ratio in `tables` for that work and backend.
fn ratio(tables: &str, work: &str, backend: &str) -> Option<f64> {
    tables.lines().rev().find_map(|line| match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        [_, name, on, .., ratio, _] if on == backend && !work.is_empty() && name.starts_with(work) => {
            ratio.parse().ok()
        }
        _ => None,
    })
}

pub fn draw(tables: &str) -> Result<String> {
    let bottom = TOP + LINE_HEIGHT * LINES.len() as f64;
    let (mut svg, mut dots) = (String::new(), 0);
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="13">"#,
        bottom + 30.0
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="16" y="26" font-size="16" font-weight="bold">The fastest peer's time over Orthant's: above 1 is a win</text>"#
    )?;
    for ((_, label, colour), left) in BACKENDS.into_iter().zip([22, 262, 540]) {
        writeln!(
            svg,
            r#"<circle cx="{left}" cy="50" r="5" fill="{colour}"/><text x="{}" y="54">{label}</text>"#,
            left + 10
        )?;
    }
    for tick in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0] {
        let (at, colour) = (x(tick), if tick == 1.0 { "#333" } else { "#e4e4e4" });
        writeln!(
            svg,
            r#"<path d="M{at} {TOP}V{bottom}" stroke="{colour}"/><text x="{at}" y="{}" text-anchor="middle">{tick}</text>"#,
            bottom + 18.0
        )?;
    }
    for (index, (label, names)) in LINES.into_iter().enumerate() {
        let y = TOP + LINE_HEIGHT * (index as f64 + 0.5);
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#, LEFT - 14.0, y + 4.0)?;
        for (place, (backend, _, colour)) in BACKENDS.into_iter().enumerate() {
            let Some(ratio) = ratio(tables, names[place.min(1)], backend) else { continue };
            let (at, y) = (x(ratio), y + 7.0 * (place as f64 - 1.0));
            writeln!(
                svg,
                r#"<path d="M{} {y}H{at:.1}" stroke="{colour}" stroke-width="2"/><circle cx="{at:.1}" cy="{y}" r="4" fill="{colour}"/>"#,
                x(1.0)
            )?;
            dots += 1;
        }
    }
    ensure!(dots > 0, "the tables have none of the work that is drawn");
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_a_dot_at_its_ratio() {
        let svg = draw("| lu:f32:4096x4096 | cuda | 1 ms | 2 GFLOP/s | getrf | 2 ms | 2.00 |").unwrap();
        assert_eq!(svg.matches(r#"r="4""#).count(), 1);
        assert!(svg.contains(&format!(r#"<circle cx="{:.1}""#, x(2.0))) && draw("").is_err());
    }
}
