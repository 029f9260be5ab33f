//! A run of sparse rows, held both by row and by column.

use std::ops::Range;

use super::csr::{Csr, CsrStore, Row};
use super::norm::{Norm, Size, embed};
use crate::buffer::{collected, filled};
use crate::collect::OFFER;
use crate::error::Result;

/// The most rows in a block: trades looking up a query's columns against sums that stay in cache.
pub const ROWS: usize = 1 << 13;
/// A block ends early once it has this many cells, which bounds the work between checks for Ctrl-C.
pub const CELLS: usize = 1 << 20;

/// A number for each row of a block.
pub type PerRow = [f64; ROWS];

pub struct Block {
    /// The number of its first row.
    pub first: usize,
    /// The rows as given.
    pub rows: CsrStore,
    /// The same values as points, where those differ.
    points: Option<Vec<f64>>,
    /// The columns in use, ascending, and where each one's cells start.
    columns: Vec<i32>,
    starts: Vec<u32>,
    /// The row and the point's value of each cell, by column and then by row.
    owners: Vec<u16>,
    values: Vec<f64>,
    /// Each point's key from the origin, padded to whole tiles.
    pub sizes: Vec<f64>,
    /// The rows by size and then by number. The first `blanks` of them have no point.
    pub by_size: Vec<u16>,
    pub blanks: usize,
    pub largest: Size,
}

impl Block {
    pub fn new<N: Norm>(all: &Csr, range: Range<usize>, unit: bool) -> Result<Self> {
        let (first, count) = (range.start, range.len());
        let rows = CsrStore::copy(range.map(|row| all.row(row)), all.shape().1)?;
        let mut points = unit.then(|| collected(rows.values.iter().copied())).transpose()?;
        let mut sizes = filled(count.next_multiple_of(OFFER), 0.0)?;
        let (mut cells, mut row_of) =
            (filled(rows.values.len(), 0)?, filled(rows.values.len(), 0)?);
        let (mut largest, mut blanks) = (Size::of::<N>(&[]), 0);
        for (row, ends) in rows.offsets.windows(2).enumerate() {
            let span = ends[0] as usize..ends[1] as usize;
            if let Some(points) = &mut points {
                blanks += usize::from(!embed(&mut points[span.clone()])?);
            }
            let size = Size::of::<N>(&points.as_ref().unwrap_or(&rows.values)[span.clone()]);
            (sizes[row], largest) = (size.key, largest.max(size));
            for cell in span {
                (cells[cell], row_of[cell]) =
                    ((rows.columns[cell] as u64) << 32 | cell as u64, row as u16);
            }
        }
        cells.sort_unstable();
        let mut by_size = collected(0..count as u16)?;
        by_size.sort_unstable_by_key(|&row| (sizes[row as usize].to_bits(), row));

        let column = |at: u32| (cells[at as usize] >> 32) as i32;
        let end = cells.len() as u32;
        let starts = collected(
            (0..=end).filter(|&at| at == 0 || at == end || column(at) != column(at - 1)),
        )?;
        let columns = collected(starts[..starts.len() - 1].iter().map(|&at| column(at)))?;
        let by_column = cells.iter().map(|&cell| cell as u32 as usize);
        let owners = collected(by_column.clone().map(|cell| row_of[cell]))?;
        let values =
            collected(by_column.map(|cell| points.as_ref().unwrap_or(&rows.values)[cell]))?;
        Ok(Self {
            first,
            rows,
            points,
            columns,
            starts,
            owners,
            values,
            sizes,
            by_size,
            blanks,
            largest,
        })
    }

    pub fn len(&self) -> usize {
        self.by_size.len()
    }

    pub fn bytes(&self) -> usize {
        let per_cell = if self.points.is_some() { 18 } else { 10 };
        self.rows.bytes() + per_cell * self.values.len() + 8 * self.columns.len() + 10 * self.len()
    }

    /// The cells that a query like these rows shares a column with, on average.
    pub fn cells_met(&self) -> usize {
        let lengths = self.starts.windows(2).map(|ends| (ends[1] - ends[0]) as usize);
        lengths.map(|length| length * length).sum::<usize>() / self.len()
    }

    #[inline(always)]
    pub fn point(&self, row: usize) -> Row<'_> {
        let span = self.rows.offsets[row] as usize..self.rows.offsets[row + 1] as usize;
        let values = self.points.as_ref().unwrap_or(&self.rows.values);
        Row { columns: &self.rows.columns[span.clone()], values: &values[span] }
    }

    /// The cells of a column: an empty range in its place if it has none.
    #[inline(always)]
    pub fn find(&self, column: i32) -> Range<usize> {
        let at = self.columns.partition_point(|&other| other < column);
        let end = at + usize::from(self.columns.get(at) == Some(&column));
        self.starts[at] as usize..self.starts[end] as usize
    }

    #[inline(always)]
    pub fn cells(&self, span: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let owners = self.owners.get(span.clone()).unwrap_or_default();
        let values = self.values.get(span).unwrap_or_default();
        owners.iter().zip(values).map(|(&row, &value)| (row as usize % ROWS, value))
    }

    /// The reference keys of all rows, a column at a time. `spans` are the query's columns.
    #[inline(always)]
    pub fn sweep<N: Norm>(
        &self,
        query: &[f64],
        spans: &[Range<usize>],
        keys: &mut PerRow,
        held: &mut PerRow,
    ) {
        keys[..self.len()].fill(0.0);
        let mut done = 0;
        for (&wanted, span) in query.iter().zip(spans) {
            self.cells(done..span.start).for_each(|(row, value)| keys[row] += N::term(value));
            for (row, value) in self.cells(span.clone()) {
                held[row] = keys[row] + N::term(wanted - value);
            }
            keys[..self.len()].iter_mut().for_each(|key| *key += N::term(wanted));
            self.cells(span.clone()).for_each(|(row, _)| keys[row] = held[row]);
            done = span.end;
        }
        self.cells(done..self.values.len()).for_each(|(row, value)| keys[row] += N::term(value));
    }
}
