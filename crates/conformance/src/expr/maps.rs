//! Random expressions of the operations that round once, against the same steps on the host, bit for bit.

use orthant::{Along, DType, Expr, Matrix};
use proptest::prelude::*;

use super::{GUARD, assert_same, indices, kin, stored};
use crate::placed::{Arrangement, Placed, for_all, matrix, values, with_type};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [any_expression_in_any_layout, any_expression_on_aligned_rows, an_update_reads_its_own_elements_and_their_neighbours],
    Scope::Roomy => [large_and_thin_matrices, an_expression_of_any_length_is_cut],
}

#[derive(Debug)]
enum Tree {
    Input(usize),
    Constant(f64),
    Unary(usize, Box<Self>),
    Binary(usize, Box<[Self; 2]>),
    Select(Box<[Self; 3]>),
}

type Binary = (for<'a> fn(Expr<'a>, Expr<'a>) -> Expr<'a>, fn(f64, f64) -> f64);

const BINARY: [Binary; 11] = [
    (|x, y| x + y, |x, y| x + y),
    (|x, y| x - y, |x, y| x - y),
    (|x, y| x * y, |x, y| x * y),
    (|x, y| x.min(y), |x, y| if x.is_nan() || x < y { x } else { y }),
    (|x, y| x.max(y), |x, y| if x.is_nan() || x > y { x } else { y }),
    (|x, y| x.lt(y), |x, y| f64::from(x < y)),
    (|x, y| x.le(y), |x, y| f64::from(x <= y)),
    (|x, y| x.gt(y), |x, y| f64::from(x > y)),
    (|x, y| x.ge(y), |x, y| f64::from(x >= y)),
    (|x, y| x.eq(y), |x, y| f64::from(x == y)),
    (|x, y| x.ne(y), |x, y| f64::from(x != y)),
];

impl Tree {
    fn random(random: &mut fastrand::Rng, inputs: usize, depth: usize) -> Self {
        let (choice, op) =
            (random.usize(..10), if random.usize(..3) > 0 { random.usize(..3) } else { random.usize(..11) });
        if depth == 0 || choice == 0 {
            return if random.usize(..4) > 0 {
                Self::Input(random.usize(..inputs))
            } else {
                Self::Constant(random.i32(-40..40).into())
            };
        }
        let mut child = |_| Self::random(random, inputs, depth - 1);
        match choice {
            1 => Self::Unary(op % 2, Box::new(child(0))),
            2 => Self::Select(Box::new(std::array::from_fn(child))),
            _ => Self::Binary(op, Box::new(std::array::from_fn(child))),
        }
    }

    fn expr<'a>(&self, inputs: &'a [Placed]) -> Expr<'a> {
        match self {
            Self::Input(index) => inputs[*index].expr(),
            Self::Constant(value) => (*value).into(),
            Self::Unary(0, x) => -x.expr(inputs),
            Self::Unary(_, x) => x.expr(inputs).abs(),
            Self::Binary(op, pair) => BINARY[*op].0(pair[0].expr(inputs), pair[1].expr(inputs)),
            Self::Select(all) => all[0].expr(inputs).select(all[1].expr(inputs), all[2].expr(inputs)),
        }
    }

    fn value(&self, input: &dyn Fn(usize) -> f64, round: fn(f64) -> f64) -> f64 {
        let of = |tree: &Self| tree.value(input, round);
        round(match self {
            Self::Input(index) => input(*index),
            Self::Constant(value) => *value,
            Self::Unary(0, x) => -of(x),
            Self::Unary(_, x) => of(x).abs(),
            Self::Binary(op, pair) => BINARY[*op].1(of(&pair[0]), of(&pair[1])),
            Self::Select(all) => of(&all[if of(&all[0]) == 0.0 { 2 } else { 1 }]),
        })
    }
}

/// The first arrangement is the output's. With `broadcasts`, an input may lack any axis.
fn check(
    on: &On,
    dtype: DType,
    shape: [usize; 3],
    arrangements: &[Arrangement],
    broadcasts: bool,
    tree: &Tree,
    seed: u64,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let input = |&arrangement: &Arrangement| {
        let own_dtype = if broadcasts { *random.choice(kin(dtype)).unwrap() } else { dtype };
        let mut own = shape.map(|len| if broadcasts && random.usize(..5) == 0 { 1 } else { len });
        if broadcasts && own[0] % 2 == 0 && random.usize(..4) == 0 {
            own[0] /= 2;
        }
        let value = || if random.usize(..50) == 0 { f64::NAN } else { f64::from(random.i32(-6..=6)) * 0.375 };
        Placed::new(&on.device, own_dtype, own, arrangement, f64::NAN, value)
    };
    let inputs: Vec<_> = arrangements[1..].iter().map(input).collect();
    let mut out = Placed::new(&on.device, dtype, shape, arrangements[0], GUARD, || f64::NAN);
    out.assign(tree.expr(&inputs)).unwrap();
    let round: fn(f64) -> f64 = if dtype == DType::F64 { |x| x } else { |x| (x as f32).into() };
    let value = |at| tree.value(&|index| inputs[index].broadcast(shape[0], at), round);
    let expected: Vec<_> = indices(shape).map(|at| stored(dtype, value(at))).collect();
    assert_same(&out.read_checking_guards(), &expected, (dtype, shape, tree));
}

fn any_expression_in_any_layout(on: &On) {
    let len = || prop_oneof![2 => 1..5usize, 2 => 1..40usize, 1 => Just(8), 1 => Just(64)];
    let shape = prop_oneof![4 => (1..7usize, len(), len()), 1 => (1..3usize, 1..4usize, 500..1100usize)];
    let cases = (
        prop::sample::select(on.dtypes()),
        shape,
        prop::collection::vec(Arrangement::any(), 2..10),
        0..6usize,
        any::<u64>(),
    );
    for_all(
        if on.is_crawling() {
            12
        } else if on.is_brief() {
            60
        } else {
            400
        },
        cases,
        |(dtype, shape, arrangements, depth, seed)| {
            let tree = Tree::random(&mut fastrand::Rng::with_seed(seed), arrangements.len() - 1, depth);
            check(on, dtype, shape.into(), &arrangements, true, &tree, seed);
        },
    );
}

pub fn any_expression_on_aligned_rows(on: &On) {
    let quads = prop_oneof![1..4usize, 1..40usize, Just(131)];
    let cases = (
        prop::sample::select(kin(DType::F32)),
        (1..6usize, 1..20usize, quads),
        1..8usize,
        0..4usize,
        any::<u64>(),
    );
    for_all(
        if on.is_crawling() {
            6
        } else if on.is_brief() {
            30
        } else {
            200
        },
        cases,
        |(dtype, (batch, rows, quads), inputs, depth, seed)| {
            let tree = Tree::random(&mut fastrand::Rng::with_seed(seed), inputs, depth);
            check(
                on,
                dtype,
                [batch, rows, 4 * quads],
                &vec![Arrangement::ROWS.aligned(); 1 + inputs],
                true,
                &tree,
                seed,
            );
        },
    );
}

fn large_and_thin_matrices(on: &On) {
    let [a, b, c] = [0, 1, 2].map(Tree::Input);
    let tree = Tree::Binary(0, Box::new([Tree::Binary(2, Box::new([a, b])), c]));
    let (rows, aligned) = (Arrangement::ROWS, Arrangement::ROWS.aligned());
    let shapes = [[1, 130, 1027], [1, 20_001, 6], [3001, 3, 4], [2, 1, 40_000]];
    for (dtype, shape) in
        on.thinned(5, on.dtypes().into_iter().flat_map(|dtype| shapes.map(|shape| (dtype, shape))))
    {
        for arrangements in
            [[rows; 4], [aligned, aligned, rows.misaligned(), Arrangement::COLUMNS], [aligned; 4]]
        {
            check(on, dtype, shape, &arrangements, false, &tree, 1);
        }
    }
}

fn an_expression_of_any_length_is_cut(on: &On) {
    let terms: Vec<Matrix<f32>> =
        (0..40).map(|term| matrix(&on.device, [2, 3], (0..6).map(|at| f64::from(term * at)))).collect();
    let many = terms.iter().cycle().take(1000);
    let leftward = many.clone().fold(Expr::from(0.0), |sum, term| sum + term);
    let rightward = many.fold(Expr::from(0.0), |sum, term| term + sum);
    let constants = (1..=100).fold(terms[1].expr() * 19_500.0 - 5050.0, |sum, step| sum + f64::from(step));
    for expr in [leftward, rightward, constants] {
        assert_eq!(
            expr.to_matrix::<f32>().unwrap().to_vec().unwrap(),
            [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|at| at * 19_500.0)
        );
    }
}

pub fn an_update_reads_its_own_elements_and_their_neighbours(on: &On) {
    for dtype in on.dtypes() {
        with_type!(dtype, T => {
            let old = |at: usize| (at % 13) as f64;
            let mut whole: Matrix<T> = matrix(&on.device, [70, 38], (0..70 * 38).map(old));
            let [left, mut right, _, _] = whole.split_at(70, 19).unwrap();
            right.update(|own| &own * 2.0 - own.max(Along::Rows) + &left).unwrap();
            let new = |at: usize| if at % 38 < 19 { old(at) } else { 2.0 * old(at) - 12.0 + old(at - 19) };
            assert_same(&values(&whole), &(0..70 * 38).map(new).collect::<Vec<_>>(), dtype);

            // The output is also an operand of the reduction that replaces it.
            let mut scales: Matrix<T> = matrix(&on.device, [1, 38], [0.5; 38]);
            let ones: Matrix<T> = matrix(&on.device, [256, 38], [1.0; 256 * 38]);
            scales.update(|own| (own * &ones).sum(Along::Cols)).unwrap();
            assert_eq!(values(&scales), [128.0; 38]);
        });
    }
}
