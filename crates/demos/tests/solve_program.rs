//! The `solve` program, as a user runs it.

use std::fs;
use std::process::Command;

use orthant_demos::solve::Reader;

struct Folder(tempfile::TempDir);

impl Folder {
    /// Each file is an array, given as its size and then its values, column by column.
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::write(
                folder.0.path().join(name),
                format!("%%MatrixMarket matrix array real general\n{}\n", text.replace(", ", "\n")),
            )
            .unwrap();
        }
        folder
    }

    /// Whether it succeeded, and all that it printed.
    fn solve(&self, arguments: &str) -> (bool, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_solve"));
        let output = command
            .current_dir(self.0.path())
            .env("ORTHANT_DEVICE", "cpu")
            .args(arguments.split(' '))
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    fn read(&self, name: &str) -> Vec<f64> {
        Reader::new(fs::File::open(self.0.path().join(name)).unwrap()).unwrap().read().unwrap().values
    }
}

#[test]
fn it_picks_a_method_and_writes_the_answer() {
    for (a, b, method, x) in [
        ("2 2, 4 2 2 3", "2 2, 8 8 4 2", "cholesky", &[1.0, 1.0, 2.0, 0.0][..]),
        ("2 2, 0 1 1 0", "2 1, 2 1", "lu", &[1.0, 2.0]),
        ("2 2, 1 3 2 4", "2 1, 5 11", "lu", &[1.0, 2.0]),
        ("3 1, 1 1 1", "3 1, 1 2 6", "qr", &[3.0]),
        ("1 2, 1 1", "1 1, 4", "qr", &[2.0, 2.0]),
    ] {
        let folder = Folder::with(&[("a", a), ("b", b), ("x", "1 1, 9")]);
        for dtype in ["f32", "f64"] {
            let (succeeded, report) = folder.solve(&format!("a b --out x --dtype {dtype}"));
            assert!(succeeded && report.contains(&format!("method: {method}\ntime: ")), "{report}");
            let got = folder.read("x");
            assert!(
                got.len() == x.len() && got.iter().zip(x).all(|(got, x)| (got - x).abs() < 1e-5),
                "{got:?}"
            );
        }
        let (_, report) = folder.solve("a --method qr");
        let error: f64 = report.split("relative error: ").nth(1).unwrap().trim().parse().unwrap();
        assert!(error < 1e-14, "{report}");
    }
}

#[test]
fn complex_files_get_complex_answers() {
    let folder = Folder::with(&[("real", "2 2, 2 0 0 4"), ("ones", "2 1, 3 3")]);
    for (name, text) in [
        ("hermitian", "coordinate complex hermitian|2 2 3|1 1 2 0|2 1 0 1|2 2 2 0"),
        ("symmetric", "array complex symmetric|2 2|2 0|0 1|2 0"),
        ("b", "array complex general|2 1|0 5|0 0"),
    ] {
        fs::write(folder.0.path().join(name), format!("%%MatrixMarket matrix {}", text.replace('|', "\n")))
            .unwrap();
    }
    for (arguments, words, x) in [
        ("hermitian ones", "in c64\nmethod: cholesky", [2.0, 1.0, 2.0, -1.0]),
        ("symmetric b --dtype f32", "in c32\nmethod: lu", [0.0, 2.0, 1.0, 0.0]),
        ("real b --method svd", "in c64\nmethod: svd", [0.0, 2.5, 0.0, 0.0]),
    ] {
        let (succeeded, report) = folder.solve(&format!("{arguments} --out x"));
        assert!(succeeded && report.contains(words), "{report}");
        let got = folder.read("x");
        assert!(
            got.len() == 4 && got.iter().zip(x).all(|(got, x)| (got - x).abs() < 1e-5),
            "{arguments}: {got:?}"
        );
    }
    assert!(folder.solve("symmetric --method cholesky").1.contains("needs a Hermitian A"));
}

#[test]
fn a_failure_gets_one_clear_line_and_leaves_the_output_whole() {
    let files = [
        ("good", "2 2, 1 3 2 4"),
        ("singular", "2 2, 1 2 3 6"),
        ("hidden", "2 2, 1 1 1 1.0000000000000002"),
        ("bad", "2 1, 1, one"),
        ("vast", "3000000 3000000"),
        ("large", "1 1, 1e39"),
        ("x", "1 1, 9"),
    ];
    let folder = Folder::with(&files);
    for (arguments, words) in [
        ("singular", "singular at column 2, counting from 1"),
        ("singular --method qr", "column 2, counting from 1, depends"),
        ("hidden", "use --allow-ill-conditioned"),
        ("hidden --method lu", "singular to working precision"),
        ("good --method cholesky", "row 2, column 1 differs"),
        ("good bad", "bad: line 4: \"one\" is not a number"),
        ("good large", "they must have the same rows"),
        ("large --dtype f32", "beyond f32"),
        ("vast", "too large for memory"),
        ("missing", "missing: "),
        ("x", "can't write x: it is also an input"),
        ("good --device abacus", "\"abacus\""),
    ] {
        let (succeeded, report) = folder.solve(&format!("{arguments} --out x"));
        assert!(!succeeded && report.lines().count() == 1 && report.contains(words), "{arguments}: {report}");
        assert_eq!(
            (folder.read("x"), fs::read_dir(folder.0.path()).unwrap().count()),
            (vec![9.0], files.len())
        );
    }
}

#[test]
fn ill_conditioning_can_be_allowed_and_units_are_mended() {
    let files =
        [("hidden", "2 2, 1 1 1 1.0000000000000002"), ("units", "2 2, 2 1 2e8 1"), ("b", "2 1, 2e8 2")];
    let folder = Folder::with(&files);
    assert!(folder.solve("hidden --allow-ill-conditioned").0);
    let (succeeded, report) = folder.solve("units b --dtype f32 --out x");
    assert!(succeeded && folder.read("x").iter().all(|x| (x - 1.0).abs() < 1e-6), "{report}");
}

#[test]
fn a_rank_deficient_problem_gets_its_shortest_solution_and_its_rank() {
    let folder = Folder::with(&[
        ("tall", "3 2, 1 1 1 1 1 1"),
        ("b", "3 1, 1 2 3"),
        ("square", "3 3, 1 1 1 1 1 1 0 0 0"),
    ]);
    for arguments in ["tall b", "tall b --method svd", "square b --method svd"] {
        let (succeeded, report) = folder.solve(&format!("{arguments} --out x"));
        assert!(succeeded && report.contains("method: svd\nrank: 1\n"), "{report}");
        assert!(folder.read("x")[..2].iter().all(|x| (x - 1.0).abs() < 1e-12));
    }
}
