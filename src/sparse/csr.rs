//! Compressed sparse rows: a caller's arrays, and our own copy.

use std::ops::Range;

use crate::buffer::reserve;
use crate::error::{Result, require};

/// Row `i` has the values and columns from `offsets[i]` up to `offsets[i + 1]`.
#[derive(Clone, Copy)]
pub struct Csr<'a> {
    values: &'a [f64],
    columns: &'a [i32],
    offsets: &'a [i64],
    features: usize,
}

/// The stored cells of one row, by ascending column.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub columns: &'a [i32],
    pub values: &'a [f64],
}

impl<'a> Csr<'a> {
    /// Checks the lengths. `check_row` has the rules that take a pass over the cells.
    pub fn new(
        values: &'a [f64],
        columns: &'a [i32],
        offsets: &'a [i64],
        features: usize,
    ) -> Result<Self> {
        let cells = values.len();
        require!(
            columns.len() == cells,
            "sparse rows need a column for each of their {cells} values, got {}",
            columns.len()
        );
        require!(
            offsets.first() == Some(&0) && offsets.last() == Some(&(cells as i64)),
            "the offsets of sparse rows must run from 0 to their {cells} values"
        );
        Ok(Self { values, columns, offsets, features })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.offsets.len() - 1, self.features)
    }

    pub fn cells(&self) -> usize {
        self.values.len()
    }

    fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn check_row(&self, row: usize) -> Result<Row<'a>> {
        require!(
            self.values.get(self.span(row)).is_some(),
            "the offsets of sparse rows must ascend, but not at row {row}"
        );
        let (cells, mut last) = (self.row(row), -1);
        for &column in cells.columns {
            require!(
                (column as usize) < self.features,
                "sparse row {row} has column {column}, but there are {} features",
                self.features
            );
            require!(
                column > last,
                "the columns of sparse row {row} must ascend, got {column} after {last}"
            );
            last = column;
        }
        Ok(cells)
    }

    /// The caller may spoil the offsets even after the check, so bad ones give an empty row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> Row<'a> {
        let span = self.span(row);
        Row {
            columns: self.columns.get(span.clone()).unwrap_or_default(),
            values: self.values.get(span).unwrap_or_default(),
        }
    }
}

impl Row<'_> {
    /// Visits both rows' values in each column that either stores, from left to right.
    #[inline(always)]
    pub fn merge(self, other: Row, mut visit: impl FnMut(f64, f64)) {
        let (mut i, mut j) = (0, 0);
        while i < self.columns.len() && j < other.columns.len() {
            let (here, there) =
                (self.columns[i] <= other.columns[j], self.columns[i] >= other.columns[j]);
            // A product makes no branch, which would be wrong half the time.
            let keep = |kept: bool, value: f64| value * [0.0, 1.0][usize::from(kept)];
            visit(keep(here, self.values[i]), keep(there, other.values[j]));
            (i, j) = (i + usize::from(here), j + usize::from(there));
        }
        self.values[i..].iter().for_each(|&value| visit(value, 0.0));
        other.values[j..].iter().for_each(|&value| visit(0.0, value));
    }
}

/// Sparse rows that we own.
pub struct CsrStore {
    pub values: Vec<f64>,
    pub columns: Vec<i32>,
    pub offsets: Vec<i64>,
    pub features: usize,
}

impl CsrStore {
    pub fn copy<'a>(rows: impl Iterator<Item = Row<'a>> + Clone, features: usize) -> Result<Self> {
        let (count, cells) =
            rows.clone().fold((0, 0), |(count, cells), row| (count + 1, cells + row.values.len()));
        let mut store =
            Self { values: Vec::new(), columns: Vec::new(), offsets: vec![0], features };
        reserve(&mut store.values, cells)?;
        reserve(&mut store.columns, cells)?;
        reserve(&mut store.offsets, count)?;
        for row in rows {
            store.values.extend(row.values);
            store.columns.extend(row.columns);
            store.offsets.push(store.values.len() as i64);
        }
        Ok(store)
    }

    #[inline(always)]
    pub fn view(&self) -> Csr<'_> {
        let Self { values, columns, offsets, features } = self;
        Csr { values, columns, offsets, features: *features }
    }

    pub fn bytes(&self) -> usize {
        12 * self.values.len() + 8 * self.offsets.len()
    }
}
