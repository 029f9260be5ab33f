//! Euclidean keys in float32, with a bound on their error. docs/search.md has the proof.

use super::draft::Drafts;
use super::lanes::{norm, total};
use crate::distance::Scale;
use crate::matrix::{Element, convert, each_type};
use crate::points::Points;
use crate::simd::whole;

/// The relative error of one float32 operation.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

/// Where rough keys come from: the drafts if there are any, or else the rows.
#[derive(Clone, Copy)]
pub struct Rough<'a> {
    pub points: &'a Points,
    pub drafts: Option<&'a Drafts>,
}

impl Rough<'_> {
    /// Writes a query as `keys` wants it, and returns its length.
    #[inline(always)]
    pub fn place(self, point: &[f64], out: &mut [f32]) -> f64 {
        if let Some(drafts) = self.drafts {
            return drafts.place(point, out);
        }
        convert(point, out);
        norm(point, 2.0)
    }

    #[inline(always)]
    pub fn prefetch(self, row: u32) {
        match self.drafts {
            Some(drafts) => drafts.prefetch(row),
            None => self.points.prefetch(row),
        }
    }

    /// A range that holds the reference key between a row and a query.
    #[inline(always)]
    pub fn keys(self, row: u32, query: &[f32], length: f64) -> [f64; 2] {
        if let Some(drafts) = self.drafts {
            return drafts.keys(row, query, length);
        }
        let (points, width) = (self.points, query.len());
        let Scale { shift, length: scale } = points.scale(row);
        let (square, offset) = each_type!(&points.store.values, values => {
            let row = &values[row as usize * width..][..width];
            if points.are_stored() {
                (square_gap(row, query, |value| value), 0.0)
            } else {
                let (gain, offset) = (scale.recip() as f32, (shift / scale) as f32);
                let square = square_gap(row, query, #[inline(always)] |value| value * gain - offset);
                let square = if (1e-15..1e15).contains(&scale) { square } else { f32::INFINITY };
                (square, f64::from(offset.abs()) * (width as f64).sqrt())
            }
        });
        key_range(square, (width, length + offset), 0.0)
    }
}

/// The keys that a float32 `square` can stand for, given the query's width and length, and how far
/// the row may be from what was measured. Where float32 overflows, that is all of them.
#[inline(always)]
pub fn key_range(square: f32, (width, length): (usize, f64), doubt: f64) -> [f64; 2] {
    // Each float32 coordinate errs by under 5 roundings of its size, and the row is no longer than
    // the query and the distance together. The last term covers underflow.
    let root = f64::from(square).sqrt();
    let error = doubt + ROUNDING * (8.0 * length + root * (width / 16 + 40) as f64) + 1e-18;
    if error.is_finite() {
        [(root - error).max(0.0).powi(2), (root + error).powi(2)]
    } else {
        [0.0, f64::INFINITY]
    }
}

#[inline(always)]
pub fn square_gap<T: Element>(row: &[T], query: &[f32], place: impl Fn(f32) -> f32) -> f32 {
    let ((row, row_tail), (query, query_tail)) = (row.as_chunks::<16>(), query.as_chunks::<16>());
    let square = |value: T, query: f32| (place(value.single()) - query).powi(2);
    let mut lanes = [[0.0; 16]; 2];
    let add = std::convert::identity(
        #[inline(always)]
        |lanes: &mut [f32; 16], row: &[T; 16], query: &[f32; 16]| {
            for i in 0..16 {
                lanes[i] += square(row[i], query[i]);
            }
        },
    );
    // Two sets of lanes take turns, so that an addition need not wait for the one before.
    for (row, query) in row.as_chunks::<2>().0.iter().zip(query.as_chunks::<2>().0) {
        add(&mut lanes[0], &row[0], &query[0]);
        add(&mut lanes[1], &row[1], &query[1]);
    }
    let [mut lanes, other] = whole(lanes);
    if row.len() % 2 == 1 {
        add(&mut lanes, &row[row.len() - 1], &query[row.len() - 1]);
    }
    let lanes: [f32; 16] = std::array::from_fn(|i| lanes[i] + other[i]);
    let tail = row_tail.iter().zip(query_tail);
    tail.fold(total(lanes, |a, b| a + b), |sum, (&value, &query)| sum + square(value, query))
}
