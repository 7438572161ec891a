//! Prints a view's elements in aligned columns. Of a long axis, only the two ends are read.

use std::any::Any;
use std::fmt::{self, Debug, Formatter};
use std::ops::Range;

use crate::{Element, MatRef, Result, c32, c64};

/// For matrices, rows and columns: the longest axis that is shown whole, and what is shown at each end of a longer one.
const LIMITS: [(usize, usize); 3] = [(3, 1), (10, 3), (10, 3)];

/// The indices that are shown, with `None` for the gap.
fn shown(axis: usize, len: usize) -> Vec<Option<Range<usize>>> {
    match LIMITS[axis] {
        (most, _) if len <= most => vec![Some(0..len)],
        (_, end) => vec![Some(0..end), None, Some(len - end..len)],
    }
}

/// A complex number is written as `1.0-2.0i`.
fn cell<T: Element>(value: &T, precision: Option<usize>) -> String {
    let real = |value: &dyn Debug| {
        precision.map_or_else(|| format!("{value:?}"), |digits| format!("{value:.digits$?}"))
    };
    let complex = |re: &dyn Debug, im: &dyn Debug| {
        let im = real(im);
        format!("{}{}{im}i", real(re), if im.starts_with('-') { "" } else { "+" })
    };
    match ((value as &dyn Any).downcast_ref::<c32>(), (value as &dyn Any).downcast_ref::<c64>()) {
        (Some(value), _) => complex(&value.re, &value.im),
        (_, Some(value)) => complex(&value.re, &value.im),
        (None, None) => real(value),
    }
}

impl<T: Element> MatRef<'_, T> {
    /// The rows of text that stand for one matrix. A gap between rows is an empty one.
    fn cells(self, precision: Option<usize>) -> Result<Vec<Vec<String>>> {
        let text = |value: &T| cell(value, precision);
        let mut table = Vec::new();
        for rows in shown(1, self.raw.rows()) {
            let Some(rows) = rows else {
                table.push(Vec::new());
                continue;
            };
            let mut lines = vec![Vec::new(); rows.len()];
            for cols in shown(2, self.raw.cols()) {
                let Some(cols) = cols else {
                    lines.iter_mut().for_each(|line| line.push("...".into()));
                    continue;
                };
                let values = self.block(rows.clone(), cols.clone())?.to_vec()?;
                lines
                    .iter_mut()
                    .zip(values.chunks(cols.len()))
                    .for_each(|(line, row)| line.extend(row.iter().map(text)));
            }
            table.append(&mut lines);
        }
        Ok(table)
    }

    fn text(self, precision: Option<usize>) -> Result<String> {
        let is_batch = self.raw.batch() > 1;
        let one = |matrix: usize| {
            let table = self.batches(matrix..=matrix)?.cells(precision)?;
            let width =
                |col: usize| table.iter().filter_map(|row| Some(row.get(col)?.len())).max().unwrap_or(0);
            let line = |row: &Vec<String>| {
                let cells: Vec<_> =
                    row.iter().enumerate().map(|(col, cell)| format!("{cell:>0$}", width(col))).collect();
                if row.is_empty() { "...".into() } else { format!("[{}]", cells.join(", ")) }
            };
            let lines: Vec<_> = table.iter().map(line).collect();
            Ok(format!("[{}]", lines.join(if is_batch { ",\n  " } else { ",\n " })))
        };
        let mut matrices = Vec::new();
        for range in shown(0, self.raw.batch()) {
            match range {
                Some(range) => matrices.extend(range.map(one).collect::<Result<Vec<_>>>()?),
                None => matrices.push("...".into()),
            }
        }
        Ok(if is_batch { format!("[{}]", matrices.join(",\n\n ")) } else { matrices.concat() })
    }

    /// A heading, and then the elements.
    pub(crate) fn describe(&self, name: &str, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{name}<{}> {} on {}", T::DTYPE, self.shape(), self.device.name())?;
        fmt::Display::fmt(self, f)
    }
}

/// The elements, with long axes cut short, and with a precision if one is given. It waits for the device.
impl<T: Element> fmt::Display for MatRef<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.raw.is_empty() {
            return f.write_str("[]");
        }
        f.write_str(&self.text(f.precision()).unwrap_or_else(|error| format!("<{error}>")))
    }
}
