//! Matrix Market files: array and coordinate; real, complex, integer and pattern; general, symmetric, skew and Hermitian.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use orthant::c64;

use super::Dense;
use super::lines::{Lines, number, quoted, whole_number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

#[derive(Clone, Copy, Debug)]
struct Header {
    shape: [usize; 2],
    /// How many entries a coordinate file has. An array has no such number.
    entries: Option<usize>,
    is_pattern: bool,
    is_complex: bool,
    symmetry: Symmetry,
}

/// A file whose size is known, but whose entries are not yet read. Every error names its line.
#[derive(Debug)]
pub struct Reader<R> {
    lines: Lines<R>,
    header: Header,
}

impl<R: Read> Reader<R> {
    /// Reads as far as the size.
    pub fn new(file: R) -> Result<Self> {
        let mut lines = Lines::new(file);
        let header = header(&mut lines).with_context(|| format!("line {}", lines.number.max(1)))?;
        Ok(Self { lines, header })
    }

    /// Its rows and its columns.
    pub fn shape(&self) -> [usize; 2] {
        self.header.shape
    }

    /// Whether its entries are complex.
    pub fn is_complex(&self) -> bool {
        self.header.is_complex
    }

    /// Reads the entries. Those that a coordinate file repeats are added up.
    pub fn read(mut self) -> Result<Dense> {
        let ([rows, cols], is_complex) = (self.shape(), self.is_complex());
        let len = rows.checked_mul(cols).and_then(|len| len.checked_mul(1 + usize::from(is_complex)));
        let values = len.and_then(|len| bytemuck::try_zeroed_vec(len).ok());
        let mut matrix = Dense {
            rows,
            cols,
            is_complex,
            values: values.with_context(|| format!("a {rows}×{cols} matrix is too large for memory"))?,
        };
        match self.header.entries {
            Some(entries) => self.read_coordinates(entries, &mut matrix),
            None => self.read_array(&mut matrix),
        }
        .with_context(|| format!("line {}", self.lines.number))?;
        Ok(matrix)
    }

    fn set(&self, matrix: &mut Dense, [row, col]: [usize; 2], value: c64) -> Result<()> {
        ensure!(
            row != col || self.header.symmetry != Symmetry::Hermitian || value.im == 0.0,
            "a Hermitian matrix has a real diagonal"
        );
        matrix.set(row, col, value);
        match self.header.symmetry {
            Symmetry::General => {}
            Symmetry::Symmetric => matrix.set(col, row, value),
            Symmetry::Skew => matrix.set(col, row, -value),
            Symmetry::Hermitian => matrix.set(col, row, value.conj()),
        }
        Ok(())
    }

    fn read_array(&mut self, matrix: &mut Dense) -> Result<()> {
        let Header { shape: [rows, cols], is_complex, symmetry, .. } = self.header;
        let top = move |col: usize| {
            if symmetry == Symmetry::General { 0 } else { col + usize::from(symmetry == Symmetry::Skew) }
        };
        let mut places = (0..cols).flat_map(move |col| (top(col)..rows).map(move |row| [row, col]));
        while let Some(line) = self.lines.next_data()? {
            let words: Vec<_> = line.split_whitespace().collect();
            ensure!(
                !is_complex || words.len() % 2 == 0,
                "{} is not pairs of real and imaginary parts",
                quoted(line.trim())
            );
            for parts in words.chunks(1 + usize::from(is_complex)) {
                let place = places.next().with_context(|| {
                    format!("there are more values than its size, {rows}×{cols}, has room for")
                })?;
                self.set(matrix, place, entry(parts)?)?;
            }
        }
        let missing = places.count();
        ensure!(missing == 0, "the file ends with {missing} of its values missing");
        Ok(())
    }

    fn read_coordinates(&mut self, entries: usize, matrix: &mut Dense) -> Result<()> {
        let Header { shape: [rows, cols], is_pattern, is_complex, symmetry, .. } = self.header;
        let mut given = vec![false; if symmetry == Symmetry::General { 0 } else { rows * cols }];
        for read in 0..entries {
            let line = self
                .lines
                .next_data()?
                .with_context(|| format!("the file ends after {read} of its {entries} entries"))?;
            let (row, col, value) = match (&line.split_whitespace().collect::<Vec<_>>()[..], is_pattern) {
                ([row, col], true) => (whole_number(row)?, whole_number(col)?, None),
                ([row, col, parts @ ..], false) if parts.len() == 1 + usize::from(is_complex) => {
                    (whole_number(row)?, whole_number(col)?, Some(entry(parts)?))
                }
                _ => bail!(
                    "{} is not a row and a column{}",
                    quoted(line.trim()),
                    if is_pattern {
                        ""
                    } else if is_complex {
                        " and two parts of a value"
                    } else {
                        " and a value"
                    }
                ),
            };
            ensure!(
                (1..=rows).contains(&row) && (1..=cols).contains(&col),
                "row {row}, column {col} is outside the {rows}×{cols} matrix, which counts from 1"
            );
            if symmetry != Symmetry::General {
                ensure!(
                    row == col || !given[(col - 1) * cols + row - 1],
                    "row {row}, column {col} is given in both triangles, but the file is not general"
                );
                ensure!(
                    row != col || symmetry != Symmetry::Skew || value == Some(c64::ZERO),
                    "a skew-symmetric matrix has zeros on its diagonal"
                );
                given[(row - 1) * cols + col - 1] = true;
            }
            let total = value.map_or(c64::ONE, |value| matrix.at(row - 1, col - 1) + value);
            ensure!(total.is_finite(), "the entries for row {row}, column {col} add up to infinity");
            self.set(matrix, [row - 1, col - 1], total)?;
        }
        ensure!(
            self.lines.next_data()?.is_none(),
            "there are more entries than the {entries} that its size line gives"
        );
        Ok(())
    }
}

/// A real part, and an imaginary one if there are two.
fn entry(parts: &[&str]) -> Result<c64> {
    Ok(c64::new(number(parts[0])?, parts.get(1).map_or(Ok(0.0), |im| number(im))?))
}

fn header(lines: &mut Lines<impl Read>) -> Result<Header> {
    let banner = lines.next_line()?.context("the file is empty")?.to_lowercase();
    let words: Vec<_> = banner.trim_start_matches('%').split_whitespace().collect();
    let ["matrixmarket", "matrix", format, field, symmetry] = words[..] else {
        bail!("a Matrix Market file starts like \"%%MatrixMarket matrix coordinate real general\"");
    };
    ensure!(["array", "coordinate"].contains(&format), "{} is neither array nor coordinate", quoted(format));
    ensure!(
        ["real", "double", "complex", "integer", "pattern"].contains(&field),
        "{} is not real, complex, integer or pattern",
        quoted(field)
    );
    ensure!((format, field) != ("array", "pattern"), "an array can't be a pattern");
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" => Symmetry::Symmetric,
        "hermitian" => Symmetry::Hermitian,
        "skew-symmetric" | "skew" => Symmetry::Skew,
        other => bail!("{} is not general, symmetric, skew-symmetric or hermitian", quoted(other)),
    };
    let line = lines.next_data()?.context("the file ends before its size")?;
    let (shape, entries) =
        match (format, &line.split_whitespace().map(whole_number).collect::<Result<Vec<_>>>()?[..]) {
            ("array", &[rows, cols]) => ([rows, cols], None),
            ("coordinate", &[rows, cols, entries]) => ([rows, cols], Some(entries)),
            _ => bail!(
                "{} is not the rows and the columns{}",
                quoted(line.trim()),
                if format == "array" { "" } else { " and the entries" }
            ),
        };
    ensure!(!shape.contains(&0), "the matrix is empty");
    ensure!(
        symmetry == Symmetry::General || shape[0] == shape[1],
        "a {}×{} matrix can only be general",
        shape[0],
        shape[1]
    );
    Ok(Header { shape, entries, is_pattern: field == "pattern", is_complex: field == "complex", symmetry })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<f64>, String> {
        Reader::new(bytes)
            .and_then(Reader::read)
            .map(|matrix| matrix.values)
            .map_err(|error| format!("{error:#}"))
    }

    fn market(rest: &str) -> Result<Vec<f64>, String> {
        read(format!("%%MatrixMarket matrix {}", rest.replace('|', "\n")).as_bytes())
    }

    #[test]
    fn every_kind_of_file_gives_its_matrix() {
        for (text, values) in [
            ("array real general|2 2|1|2|3|4", [1.0, 3.0, 2.0, 4.0]),
            ("array integer symmetric|2 2|1 2|3|", [1.0, 2.0, 2.0, 3.0]),
            ("array real skew-symmetric|2 2|5|", [0.0, -5.0, 5.0, 0.0]),
            (
                "coordinate real general|2 2 3|1 2 1.5D+01|2 1 .25-001|1 2 +1e0 % again",
                [0.0, 16.0, 0.025, 0.0],
            ),
            ("coordinate pattern symmetric|2 2 2|1 2|2 2", [0.0, 1.0, 1.0, 1.0]),
            ("coordinate real skew-symmetric|2 2 1|2 1 3d-001", [0.0, -0.3, 0.3, 0.0]),
        ] {
            assert_eq!(market(text).unwrap(), values, "{text}");
        }
    }

    #[test]
    fn only_a_hermitian_mirror_image_is_conjugated() {
        for (symmetry, [re, im]) in
            [("hermitian", [3.0, -4.0]), ("symmetric", [3.0, 4.0]), ("skew", [-3.0, -4.0])]
        {
            let values = market(&format!("coordinate complex {symmetry}|2 2 1|2 1 3 4"));
            assert_eq!(values.unwrap(), [0.0, 0.0, re, im, 3.0, 4.0, 0.0, 0.0]);
        }
        assert_eq!(
            market("array complex hermitian|2 2|1 0|2 3|4 0").unwrap(),
            [1.0, 0.0, 2.0, -3.0, 2.0, 3.0, 4.0, 0.0]
        );
    }

    #[test]
    fn the_way_that_it_was_saved_makes_no_difference() {
        let text = "\n%%matrixmarket MATRIX Coordinate Real General \n% caf\u{e9}\n\n 1\t2 1\n\n1 2 7\n\n";
        let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1: Vec<_> = text.chars().map(|c| c as u8).collect();
        let others = [
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            text.replace('\n', "\r"),
            format!("{text}\x1a"),
        ];
        for bytes in others.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
            assert_eq!(read(&bytes).unwrap(), [0.0, 7.0]);
        }
    }

    #[test]
    fn a_fault_is_named_by_its_line() {
        for (text, words) in [
            ("coordinate quaternion general|1 1 1", "line 1: \"quaternion\" is not real"),
            ("coordinate complex general|1 1 1|1 1 2", "line 3: \"1 1 2\" is not a row and a column and two"),
            ("array complex general|1 1|1|2", "line 3: \"1\" is not pairs"),
            ("array complex hermitian|1 1|1 2", "line 3: a Hermitian matrix has a real diagonal"),
            ("coordinate real general|%|2 2", "line 3: \"2 2\" is not the rows"),
            ("array real symmetric|2 3", "line 2: a 2×3 matrix can only be general"),
            ("array real general\r|1 2\r|1,5\r|2", "line 3: \"1,5\" is not a number"),
            ("array real general|1 2|2020-001|2", "line 3: \"2020-001\" is not a number"),
            ("array real general|1 2|1|1e999", "line 4: \"1e999\" is not a finite"),
            ("array real general|1 2|1|", "line 3: the file ends with 1 of"),
            ("array real general|1 1|1|2", "line 4: there are more values"),
            ("coordinate real general|2 2 1|0 1 1", "line 3: row 0, column 1 is outside"),
            ("coordinate real general|2 2 2|1 1 1||", "line 4: the file ends after 1 of its 2"),
            ("coordinate real general|2 2 1|1 1 1|2 2 1", "line 4: there are more entries"),
            ("coordinate real general|2 2 1|1 1", "line 3: \"1 1\" is not a row and a column and a value"),
            ("coordinate real symmetric|2 2 2|2 1 1|1 2 1", "line 4: row 1, column 2 is given in both"),
            ("coordinate real general|99999999999 99999999999 0", "too large for memory"),
        ] {
            assert!(market(text).is_err_and(|error| error.contains(words)), "{text}: {:?}", market(text));
        }
    }

    #[test]
    fn a_damaged_file_never_panics_and_never_gives_a_value_that_is_not_finite() {
        let mut random = fastrand::Rng::with_seed(1);
        let samples = [
            "coordinate real symmetric\n3 3 3\n1 1 1.5-100\n3 1 2D0\n2 2 é\n",
            "array real skew-symmetric\n3 3\n1e30\n2\n3\n",
        ];
        let mut outcomes = [0; 2];
        for sample in samples.iter().cycle().take(20_000) {
            let mut bytes = format!("%%MatrixMarket matrix {sample}").into_bytes();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(20..bytes.len());
                bytes[at] =
                    if random.bool() { random.u8(..) } else { *random.choice(b"0139 \n\r%-+.eD").unwrap() };
            }
            let outcome = read(&bytes);
            outcomes[usize::from(outcome.is_ok())] += 1;
            assert!(outcome.unwrap_or_default().iter().all(|value| value.is_finite()));
        }
        assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
    }
}
