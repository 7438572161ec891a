//! Calls with known answers, whose operands each fill a block of memory exactly.

use orthant_cpu::{
    Along, Attention, Cholesky, Device, Element, Field, Gemm, Layout, Lu, Norm, Precision, Qr, QuantFormat,
    QuantMatrix, Softmax, Triangular, bf16, c32, c64, f16, view_mut_on, view_on,
};

/// Row-major unless bit `operand` of `orders` is set.
fn layout(shape: [usize; 3], orders: u32, operand: u32) -> Layout {
    if orders >> operand & 1 == 0 { Layout::row_major(shape) } else { Layout::col_major(shape) }
}

fn product<T: Element>(device: &Device, [batch, m, k, n]: [usize; 4], orders: u32, from: fn(f32) -> T) {
    let shapes = [[batch, m, k], [batch, k, n], [batch, m, n], [1, 1, n]];
    let data = shapes.map(|shape| vec![from(1.0); shape.iter().product()]);
    let [a, b, term, bias] =
        [0, 1, 2, 3].map(|at| view_on(device, &data[at], layout(shapes[at], orders, at as u32)).unwrap());
    let plain = Gemm::new(a, b);
    let fused = Gemm::new(a, b).beta(1.0).bias(bias).gate(term).residual(term);
    for (gemm, expected) in [(plain, k), (fused, k + 3)] {
        let mut out = data[2].clone();
        gemm.run(view_mut_on(device, &mut out, layout(shapes[2], orders, 2)).unwrap()).unwrap();
        let expected = from(expected as f32);
        assert!(out.iter().all(|&got| got == expected), "{:?} {shapes:?} {orders:03b}", T::DTYPE);
    }
}

/// The weights, which the backend allocates, are within a cache line of their fence.
pub fn quantised(device: &Device) {
    for &format in QuantFormat::ALL {
        let (k, bytes) = (3 * format.block_len(), 3 * format.block_bytes());
        for ([m, n], orders) in [[1, 1], [3, 17], [9, 67], [19, 35]]
            .into_iter()
            .flat_map(|size| (0..4).map(move |orders| (size, orders)))
        {
            let weights = QuantMatrix::from_bytes(device, format, [n, k], &vec![0; n * bytes]).unwrap();
            let (x, mut out) = (vec![f16::ONE; m * k], vec![1.0f32; m * n]);
            for precision in [Precision::Full, Precision::Fast] {
                let product =
                    Gemm::new(view_on(device, &x, layout([1, m, k], orders, 0)).unwrap(), weights.t());
                product
                    .precision(precision)
                    .beta(2.0)
                    .run(view_mut_on(device, &mut out, layout([1, m, n], orders, 1)).unwrap())
                    .unwrap();
            }
            assert!(out.iter().all(|&got| got == 4.0), "{format} {m}×{k}×{n}");
        }
    }
}

pub fn products(device: &Device) {
    let small = [1, 3, 8, 17, 67];
    let cubes =
        small.into_iter().flat_map(|m| small.into_iter().flat_map(move |k| small.map(|n| [1, m, k, n])));
    // Batches, streamed weights, packed blocks and slices of k.
    let others = [
        [19, 3, 5, 7],
        [1, 1, 259, 515],
        [1, 7, 259, 515],
        [1, 515, 259, 2],
        [1, 131, 135, 197],
        [1, 19, 4099, 21],
    ];
    for size in cubes.chain(others) {
        for orders in 0..8 {
            product(device, size, orders, |x| x);
            product(device, size, orders, f64::from);
            product(device, size, orders, f16::from_f32);
            product(device, size, orders, bf16::from_f32);
        }
    }
    for orders in 0..8 {
        product(device, [2, 7, 35, 9], orders, |x| c64::from(f64::from(x)));
    }
}

/// Solves 4·I·X = B every way, where I is m×n and B is all ones.
fn solve<T: Field + From<f32>>(
    device: &Device,
    [batch, m, n, cols]: [usize; 4],
    orders: u32,
    real: fn(T) -> f64,
) {
    let mut a = vec![T::from(0.0); batch * m * n];
    let diagonal_step = if orders & 1 == 0 { n + 1 } else { m + 1 };
    for matrix in a.chunks_mut(m * n) {
        matrix.iter_mut().step_by(diagonal_step).take(n).for_each(|element| *element = T::from(4.0));
    }
    let b = vec![T::from(1.0); batch * m * cols];
    let a = view_on(device, &a, layout([batch, m, n], orders, 0)).unwrap();
    let b = view_on(device, &b, layout([batch, m, cols], orders, 1)).unwrap();
    for method in 0..if m == n { 5 } else { 1 } {
        let mut solution = vec![T::from(1.0); batch * n * cols];
        let x = view_mut_on(device, &mut solution, layout([batch, n, cols], orders, 1)).unwrap();
        match method {
            0 => Qr::new(a).unwrap().solve_into(b, x),
            1 => Lu::new(a).unwrap().solve_into(b, x),
            2 => Cholesky::new(a).unwrap().solve_into(b, x),
            3 => Triangular::lower(a).solve_in_place(x),
            _ => Triangular::upper(a).solve_in_place(x),
        }
        .unwrap();
        assert!(solution.iter().all(|&got| (real(got) - 0.25).abs() < 1e-5), "{method}: {batch}×{m}×{n}");
    }
}

pub fn solves(device: &Device) {
    let sizes = [
        [1, 1, 1],
        [1, 5, 5],
        [19, 5, 5],
        [19, 31, 31],
        [3, 67, 67],
        [1, 131, 131],
        [19, 9, 5],
        [1, 9001, 7],
    ];
    for [batch, m, n] in sizes {
        for (cols, orders) in [1, 3, 67].into_iter().flat_map(|cols| (0..4).map(move |orders| (cols, orders)))
        {
            solve::<f32>(device, [batch, m, n, cols], orders, f64::from);
            solve::<f64>(device, [batch, m, n, cols], orders, f64::from);
            if m < 100 && cols == 3 {
                solve::<c32>(device, [batch, m, n, cols], orders, |value| value.re.into());
            }
        }
    }
}

fn expression<T: Element>(
    device: &Device,
    shape @ [batch, rows, cols]: [usize; 3],
    orders: u32,
    from: fn(f32) -> T,
) {
    let (ones, picks) = (vec![from(1.0); batch * rows * cols], Vec::from_iter((0..rows as u32).rev()));
    let x = view_on(device, &ones, layout(shape, orders, 0)).unwrap();
    let picks = view_on(device, &picks, Layout::row_major([1, rows])).unwrap();
    let mut results = ones.clone();
    let mut out = view_mut_on(device, &mut results, layout(shape, orders, 1)).unwrap();
    out.gather_rows(x, picks).unwrap();
    out.scatter_add_rows(x, picks).unwrap();
    let mean = |along| x.expr().mean(along);
    out.update(|own| own * x + mean(Along::Rows) + mean(Along::Cols) + mean(Along::Both)).unwrap();
    assert!(results.iter().all(|&got| got == from(5.0)), "{:?} {shape:?} {orders:02b}", T::DTYPE);
}

pub fn expressions(device: &Device) {
    for shape in [[1, 1, 1], [19, 3, 5], [1, 17, 67], [2, 3, 1031], [1, 1031, 3]] {
        for orders in 0..4 {
            expression(device, shape, orders, |x| x);
            expression(device, shape, orders, f64::from);
            expression(device, shape, orders, bf16::from_f32);
        }
    }
}

pub fn layers(device: &Device) {
    let sizes = [[1, 1, 1], [3, 259, 17], [19, 35, 33]];
    for ([m, n, width], orders) in sizes.into_iter().flat_map(|size| (0..8).map(move |orders| (size, orders)))
    {
        let shapes = [[2, m, width], [1, n, width], [1, m, n], [1, 1, width]];
        let data = shapes.map(|shape| vec![f16::ONE; shape.iter().product()]);
        let [q, k, mask, bias] =
            [0, 1, 2, 3].map(|at| view_on(device, &data[at], layout(shapes[at], orders, at as u32)).unwrap());
        for (layer, expected) in [1.0, 1.0 / width as f32, 1.0].into_iter().enumerate() {
            let mut got = vec![0.0f32; data[0].len()];
            let out = view_mut_on(device, &mut got, layout(shapes[0], orders, 2)).unwrap();
            let outcome = match layer {
                0 => Attention::new(q, k, k).mask(mask).causal().run(out),
                1 => Softmax::new(q).run(out),
                _ => Norm::layer(q, 1.0).weight(bias).bias(bias).run(out),
            };
            assert!(
                outcome.is_ok() && got.iter().all(|got| (got - expected).abs() < 1e-5),
                "{layer} {shapes:?}"
            );
        }
    }
}
