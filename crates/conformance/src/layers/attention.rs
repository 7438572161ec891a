//! Attention, against a plain loop.

use orthant::{Attention, DType, Device, Error, Matrix, f16};

use super::assert_near;
use crate::placed::{Arrangement, Placed, epsilon, matrix, values, with_type};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [random_attention_matches_its_formula],
    Scope::Defaults => [long_caches_and_prompts, any_scores_and_any_mask, scores_that_keep_rising, a_stale_cache_is_not_read, misfits_are_refused],
}

const HIDDEN: f64 = f64::NEG_INFINITY;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// Of Q and the output, and of K and V.
    pub dtypes: [DType; 2],
    pub heads: [usize; 2],
    pub queries: usize,
    pub keys: usize,
    /// Of K and of V.
    pub widths: [usize; 2],
    /// Likewise.
    pub arrangements: [Arrangement; 2],
    pub window: Option<usize>,
    pub mask: Option<[usize; 3]>,
}

impl Case {
    pub fn causal(dtype: DType, heads: [usize; 2], [queries, keys, width]: [usize; 3]) -> Self {
        let (arrangements, window) = ([Arrangement::ROWS.aligned(); 2], Some(usize::MAX));
        Self {
            dtypes: [dtype; 2],
            heads,
            queries,
            keys,
            widths: [width; 2],
            arrangements,
            window,
            mask: None,
        }
    }

    pub fn check(&self, device: &Device) {
        let Self {
            dtypes,
            heads: [heads, key_heads],
            queries,
            keys,
            widths: [width, value_width],
            arrangements,
            ..
        } = *self;
        let mut random = fastrand::Rng::with_seed(7);
        let mut new = |side: usize, shape| {
            Placed::new(device, dtypes[side], shape, arrangements[side], 77.0, || 4.0 * random.f64() - 2.0)
        };
        let (q, mut out) = (new(0, [heads, queries, width]), new(0, [heads, queries, value_width]));
        let (k, v) = (new(1, [key_heads, keys, width]), new(1, [key_heads, keys, value_width]));
        let bias = || if random.u8(..3) == 0 { HIDDEN } else { 3.0 * random.f64() };
        let mask =
            self.mask.map(|shape| Placed::new(device, dtypes[0], shape, Arrangement::COLUMNS, 77.0, bias));
        with_type!(dtypes[0], Q => with_type!(dtypes[1], K => {
            let attention = self.window.into_iter().fold(Attention::new(q.view::<Q>(), k.view::<K>(), v.view::<K>()), Attention::window);
            mask.iter().fold(attention, |attention, mask| attention.mask(mask.view::<Q>())).run(out.view_mut::<Q>()).unwrap();
        }));

        let mut expected = Vec::new();
        for (at, q) in q.values.chunks(width).enumerate() {
            let (head, query) = (at / queries, at % queries);
            let (first, mut sums, mut total) =
                (head / (heads / key_heads) * keys, vec![0.0; value_width], 0.0);
            let sees = |key: &usize| {
                self.window.is_none_or(|window| {
                    (keys + query).checked_sub(queries + key).is_some_and(|back| back < window)
                })
            };
            for key in (0..keys).filter(sees) {
                let product: f64 = q.iter().zip(&k.values[(first + key) * width..]).map(|(q, k)| q * k).sum();
                let weight = (product / (width as f64).sqrt()
                    + mask.as_ref().map_or(0.0, |mask| mask.broadcast(heads, [head, query, key])))
                .exp();
                sums.iter_mut()
                    .zip(&v.values[(first + key) * value_width..])
                    .for_each(|(sum, value)| *sum += weight * value);
                total += weight;
            }
            expected.extend(sums.iter().map(|sum| if total == 0.0 { 0.0 } else { sum / total }));
        }
        // Values are up to 2. Tensor cores round the weights as the output is rounded.
        let real = if dtypes[0] == DType::F64 { DType::F64 } else { DType::F32 };
        assert_near(
            &out.read_checking_guards(),
            &expected,
            2.0 * (epsilon(dtypes[0]) + 20.0 * epsilon(real)),
            &format!("{self:?}"),
        );
    }
}

fn random_attention_matches_its_formula(on: &On) {
    let (mut random, dtypes) = (fastrand::Rng::with_seed(8), on.dtypes());
    let aligned = [Arrangement::ROWS.aligned(), Arrangement { order: [2, 0, 1], ..Arrangement::ROWS }];
    let arrangements = [
        aligned[0],
        aligned[1],
        aligned[0],
        aligned[1],
        Arrangement::COLUMNS,
        Arrangement::ROWS.misaligned(),
    ];
    let is_tiny = on.target.role == crate::target::Role::Tiny;
    for _ in on.thinned(
        4,
        0..if is_tiny {
            8
        } else if on.is_brief() {
            32
        } else {
            160
        },
    ) {
        let heads = random.choice([[1, 1], [9, 3], [14, 2], [4, 4], [5, 1]]).unwrap();
        let [queries, keys] = [[1, 1, 2, 3, 17, 70], [0, 1, 10, 64, 129, 300]]
            .map(|lens| random.choice(lens).unwrap() / if is_tiny { 9 } else { 1 });
        let (dtype, width) =
            (*random.choice(&dtypes).unwrap(), random.choice([3, 32, 64, 80, 96, 128, 256, 260]).unwrap());
        let mask = [heads[0], queries, keys].map(|len| if random.u8(..3) == 0 { 1 } else { len });
        Case {
            dtypes: [if dtype != DType::F64 && random.u8(..4) == 0 { DType::F32 } else { dtype }, dtype],
            widths: [width, if random.u8(..4) == 0 { 24 } else { width }],
            arrangements: [(); 2].map(|()| random.choice(arrangements).unwrap()),
            window: random.choice([None, Some(usize::MAX), Some(usize::MAX), Some(1), Some(67)]).unwrap(),
            mask: (random.u8(..3) == 0).then_some(mask),
            ..Case::causal(dtype, heads, [queries, keys, width])
        }
        .check(&on.device);
    }
}

fn long_caches_and_prompts(on: &On) {
    let cases = [
        Case::causal(DType::F16, [4, 1], [1, 20_001, 64]),
        Case { window: Some(700), ..Case::causal(DType::Bf16, [2, 2], [3, 5000, 128]) },
        Case::causal(DType::F32, [3, 1], [530, 600, 32]),
        Case { window: Some(200), ..Case::causal(DType::F16, [2, 1], [600, 530, 40]) },
        Case { window: Some(300), ..Case::causal(DType::Bf16, [4, 2], [700, 600, 96]) },
        Case { window: None, widths: [128, 40], ..Case::causal(DType::F16, [6, 2], [50, 1100, 128]) },
    ];
    on.thinned(4, cases).for_each(|case| case.check(&on.device));
}

/// All products are 0, so the mask is the scores. Each value is its key's number.
fn any_scores_and_any_mask(on: &On) {
    const KEYS: usize = 300;
    type Scores = fn(usize) -> f64;
    let rows: [(Scores, f64); 6] = [
        (|key| if key == 3 || key == 297 { 1e4 } else { -1e4 }, 150.0),
        (|_| -3e38, 149.5),
        (|key| if key == 200 { 3e38 } else { -3e38 }, 200.0),
        (|key| if key < 256 { HIDDEN } else { 0.0 }, 277.5),
        (|_| HIDDEN, 0.0),
        (|key| if key == 140 { f64::NAN } else { 0.0 }, f64::NAN),
    ];
    let mask = matrix::<f32>(&on.device, [6, KEYS], rows.iter().flat_map(|row| (0..KEYS).map(row.0)));
    // The second width has no kernel on a GPU.
    for width in [8, 3] {
        let [q, k] = [6, KEYS].map(|rows| Matrix::<f16>::zeros(&on.device, [rows, width]).unwrap());
        let v = matrix::<f16>(&on.device, [KEYS, width], (0..KEYS * width).map(|at| (at / width) as f64));
        let mut out = Matrix::<f32>::zeros(&on.device, [6, width]).unwrap();
        Attention::new(&q, &k, &v).mask(&mask).run(&mut out).unwrap();
        let agree = |(at, got): (usize, f64)| {
            (got - rows[at / width].1).abs() < 1e-3 || (got.is_nan() && at / width == 5)
        };
        assert!(values(&out).into_iter().enumerate().all(agree), "{out}");
    }
}

/// Query `i` gives key `j` a score of `j·(i − 40)/64`, and each value is its key's number.
pub fn scores_that_keep_rising(on: &On) {
    let ([queries, keys, width], device) = ([130, 500, 80], &on.device);
    let first_column = |rows: usize, value: fn(f64) -> f64| {
        matrix::<f16>(
            device,
            [rows, width],
            (0..rows * width).map(|at| if at % width == 0 { value((at / width) as f64) } else { 0.0 }),
        )
    };
    let (q, k) = (first_column(queries, |query| query - 40.0), first_column(keys, |key| key));
    let v = matrix::<f16>(device, [keys, width], (0..keys * width).map(|at| (at / width) as f64));
    let mut out = Matrix::<f32>::zeros(device, [queries, width]).unwrap();
    Attention::new(&q, &k, &v).scale(1.0 / 64.0).run(&mut out).unwrap();
    for (query, got) in values(&out).chunks(width).enumerate() {
        let weights = || (0..keys).map(|key| ((key as f64 - 250.0) * (query as f64 - 40.0) / 64.0).exp());
        let mean = weights().enumerate().map(|(key, weight)| key as f64 * weight).sum::<f64>()
            / weights().sum::<f64>();
        assert!(
            got.iter().all(|got| (got - mean).abs() < 1e-3 * (1.0 + mean)),
            "query {query}: {got:?} for {mean}"
        );
    }
}

fn a_stale_cache_is_not_read(on: &On) {
    for dtype in on.dtypes() {
        with_type!(dtype, T => {
            let cache = matrix::<T>(&on.device, [2, 200, 32], (0..400 * 32).map(|at| at / 32 % 200).map(|key| if key < 10 { key as f64 } else { f64::NAN }));
            let (q, mut out) = (matrix::<T>(&on.device, [2, 3, 32], [1.0; 192]), Matrix::<T>::zeros(&on.device, [2, 3, 32]).unwrap());
            let filled = cache.block(..10, ..).unwrap();
            Attention::new(&q, filled, filled).scale(1e-12).causal().run(&mut out).unwrap();
            // The three queries see 8, 9 and 10 keys.
            assert_near(&values(&out), &Vec::from_iter((0..192).map(|at| 3.5 + (at / 32 % 3) as f64 / 2.0)), 1e-5, &dtype.to_string());
        });
    }
}

fn misfits_are_refused(on: &On) {
    let [q, k, three, wide] = [[4, 2, 8], [2, 5, 8], [3, 5, 8], [2, 5, 9]]
        .map(|shape| Matrix::<f32>::zeros(&on.device, shape).unwrap());
    let (mut out, whole) =
        (matrix::<f32>(&on.device, [4, 2, 8], [9.0; 64]), Matrix::<u32>::zeros(&on.device, [2, 5]).unwrap());
    let plain = Attention::new(&q, &k, &k);
    for (attention, words) in [
        (Attention::new(&q, &wide, &k), "Attention::run: Q is [4, 2, 8], K is [2, 5, 9]"),
        (Attention::new(&q, &k, &wide), "V is [2, 5, 9]"),
        (Attention::new(&q, &k, &three), "as many heads in V as in K"),
        (Attention::new(&q, &three, &three), "K has 3 heads, which don't divide the output's 4"),
        (plain.mask(&k), "doesn't broadcast to 2 queries and 5 keys"),
        (plain.mask(&whole), "the mask is u32"),
        (plain.window(0), "the window is 0"),
    ] {
        let error = attention.run(&mut out).unwrap_err();
        assert!(
            matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    assert_eq!(values(&out), [9.0; 64]);
}
