//! Training rows as the points that the distance measures, read a row or a few columns at a time.

use std::array::from_fn;

use crate::buffer::{Buffer, collected, filled};
use crate::collect::Collector;
use crate::distance::{Embedding, Family, Scale, Sums};
use crate::error::Result;
use crate::matrix::{Element, Store, Survey, each_type, task_rows};
use crate::pool::Job;
use crate::simd::{Simd, prefetch, prefetch_all, whole};

/// No more values than this stay in the cache, in whatever order they are read.
pub const CACHED_VALUES: usize = 1 << 17;

/// A query's point, and what has been found for it.
pub struct Query<'a> {
    pub point: &'a [f64],
    pub found: &'a mut Collector,
}

pub struct Points {
    pub store: Store,
    /// Unit points are made as they are read, since float64 copies would triple the memory.
    scales: Option<Buffer<Scale>>,
}

impl Points {
    /// Embeds rows. They are handed back unless the points hold them.
    pub fn new(rows: Store, embedding: &Embedding, job: &Job) -> Result<(Self, Option<Self>)> {
        let features = rows.features;
        match *embedding {
            Embedding::None => Ok((Self { store: rows, scales: None }, None)),
            Embedding::Unit { centred } => {
                let (mut scales, step) = (Buffer::zeroed(rows.rows)?, task_rows(features));
                job.each(
                    rows.rows * features * 4,
                    scales.chunks_mut(step).enumerate(),
                    |(task, scales)| {
                        let mut row = filled(features, 0.0)?;
                        for (i, scale) in scales.iter_mut().enumerate() {
                            rows.read(task * step + i, &mut row);
                            *scale = Scale::of(&row, centred)?;
                        }
                        Ok(())
                    },
                )?;
                Ok((Self { store: rows, scales: Some(scales) }, None))
            }
            _ => {
                let shape = (rows.rows, embedding.width(features));
                let store = Store::from_fn(shape, Survey::WIDE, job, &|row, point| {
                    let mut values = filled(features, 0.0)?;
                    rows.read(row, &mut values);
                    embedding.apply(&values, point).map(drop)
                })?;
                Ok((Self { store, scales: None }, Some(Self { store: rows, scales: None })))
            }
        }
    }

    pub fn width(&self) -> usize {
        self.store.features
    }

    pub fn bytes(&self) -> usize {
        self.store.bytes() + self.scales.as_ref().map_or(0, Buffer::bytes)
    }

    pub fn row_bytes(&self) -> usize {
        each_type!(&self.store.values, values => size_of_val(&values[..self.width()]))
    }

    /// What makes a point of a stored row.
    #[inline(always)]
    pub fn scale(&self, row: u32) -> Scale {
        self.scales
            .as_ref()
            .map_or(Scale { shift: 0.0, length: 1.0 }, |scales| scales[row as usize])
    }

    /// Whether the points are the stored values themselves.
    pub fn are_stored(&self) -> bool {
        self.scales.is_none()
    }

    /// The rows that have no point.
    pub fn blanks(&self) -> Result<Vec<u32>> {
        let scales = self.scales.as_deref().unwrap_or_default();
        collected((0..).zip(scales).filter(|(_, scale)| scale.length == 0.0).map(|(row, _)| row))
    }

    #[inline(always)]
    pub fn read(&self, row: u32, point: &mut [f64]) {
        self.store.read(row as usize, point);
        if let Some(scales) = &self.scales {
            let scale = scales[row as usize];
            point.iter_mut().for_each(|value| *value = scale.apply(*value));
        }
    }

    /// The points of these rows, one after another.
    pub fn gather(&self, rows: &[u32]) -> Result<Vec<f64>> {
        let mut points = filled(rows.len() * self.width(), 0.0)?;
        self.read_all(rows, &mut points);
        Ok(points)
    }

    /// As `gather`, into `points`.
    pub fn read_all(&self, rows: &[u32], points: &mut [f64]) {
        self.store.view().prefetch(rows);
        points.chunks_mut(self.width()).zip(rows).for_each(|(point, &row)| self.read(row, point));
    }

    /// Calls `visit` with each entry and one coordinate of the row in its low half.
    #[inline(always)]
    pub fn coordinates(
        &self,
        axis: usize,
        entries: &mut [u64],
        mut visit: impl FnMut(&mut u64, f64),
    ) {
        const AHEAD: usize = 24;
        let (width, scales) = (self.width(), self.scales.as_deref());
        each_type!(&self.store.values, values => {
            let (values, last) = (&values[axis..], entries.len().saturating_sub(1));
            for at in 0..entries.len() {
                prefetch(&values[entries[last.min(at + AHEAD)] as u32 as usize * width]);
                let row = entries[at] as u32 as usize;
                let value = values[row * width].widen();
                visit(&mut entries[at], scales.map_or(value, |scales| scales[row].apply(value)));
            }
        });
    }

    /// Starts to fetch a row.
    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        each_type!(&self.store.values, values => {
            prefetch_all(&values[row as usize * self.width()..][..self.width()]);
        });
        if let Some(scales) = &self.scales {
            prefetch(&scales[row as usize]);
        }
    }

    /// Calls `visit` with each feature in turn and its values in eight rows. A blank row's are NaN.
    #[inline(always)]
    pub fn columns<S: Simd>(&self, s: S, rows: &[u32; 8], mut visit: impl FnMut(usize, [f64; 8])) {
        let width = self.width();
        each_type!(&self.store.values, values => match self.scales.as_deref() {
            None => columns(s, values, width, rows, visit),
            Some(scales) => {
                let (mut shifts, mut lengths) = ([0.0; 8], [0.0; 8]);
                for (i, &row) in rows.iter().enumerate() {
                    Scale { shift: shifts[i], length: lengths[i] } = scales[row as usize];
                }
                let (shifts, lengths) = (whole(shifts), whole(lengths));
                columns(s, values, width, rows, #[inline(always)] |feature, mut column| {
                    for (i, value) in column.iter_mut().enumerate() {
                        *value = Scale { shift: shifts[i], length: lengths[i] }.apply(*value);
                    }
                    visit(feature, column);
                });
            }
        });
    }

    /// Offers rows, wherever they lie, with their reference keys.
    #[inline(always)]
    pub fn offer<S: Simd, F: Family>(&self, s: S, family: F, rows: &[u32], query: &mut Query) {
        debug_assert!(!F::ROUGH);
        let point = &query.point[..self.width()];
        let ahead = if self.store.rows * self.width() > CACHED_VALUES { 8 } else { 0 };
        rows.iter().take(ahead).for_each(|&row| self.prefetch(row));
        for (number, own) in rows.chunks(8).enumerate() {
            rows.iter().skip(8 * number + 8).take(ahead).for_each(|&row| self.prefetch(row));
            let (eight, mut sums) = (from_fn(|i| own[i.min(own.len() - 1)]), Sums::ZERO);
            self.columns(
                s,
                &eight,
                #[inline(always)]
                |j, column| family.add(&mut sums, j, point[j], column),
            );
            query.found.offer_tile(s, &family.finish(sums, point.len()), &eight, own.len());
        }
    }
}

#[inline(always)]
fn columns<S: Simd, T: Element>(
    s: S,
    values: &[T],
    width: usize,
    rows: &[u32; 8],
    mut visit: impl FnMut(usize, [f64; 8]),
) {
    let mut lines = [&values[..width]; 8];
    for (line, &row) in lines.iter_mut().zip(rows) {
        *line = &values[row as usize * width..][..width];
    }
    for four in 0..width / 4 {
        let mut block = [[0.0; 4]; 8];
        for (out, line) in block.iter_mut().zip(lines) {
            *out = s.widen(line.as_chunks::<4>().0[four]);
        }
        let [a, b, c, d] = s.transpose(block);
        visit(4 * four, a);
        visit(4 * four + 1, b);
        visit(4 * four + 2, c);
        visit(4 * four + 3, d);
    }
    for feature in width / 4 * 4..width {
        visit(
            feature,
            lines.map(
                #[inline(always)]
                |line| line[feature].widen(),
            ),
        );
    }
}
