//! Deciding among a screen's survivors: long rows in float32 first, and what is left by the reference.

use super::lanes::{norm, total};
use crate::buffer::reserve;
use crate::distance::{Abs, Distance, Max, Scale, Square, Whole};
use crate::error::Result;
use crate::matrix::{Element, each_type};
use crate::points::{Points, Query};
use crate::simd::{Isa, dispatch};

/// From this many features on, a float32 distance is enough cheaper than the reference to try first.
const ROUGH_FEATURES: usize = 48;
/// The rows ahead of the current one that are being fetched.
const AHEAD: usize = 4;
/// The relative error of one float32 operation.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

pub struct Recheck<'a> {
    pub isa: Isa,
    /// Scratch for a probe's seeding.
    pub scores: Vec<u32>,
    pub minima: Vec<i32>,
    points: &'a Points,
    pub distance: &'a Distance,
    rows: Vec<u32>,
    narrow: Vec<f32>,
}

pub fn exact_cycles(features: usize) -> f64 {
    0.7 * features as f64 + 30.0
}

fn is_rough_first(distance: &Distance, features: usize) -> bool {
    features >= ROUGH_FEATURES && distance.power() == Some(2.0) && distance.weights.is_none()
}

/// A guess at the cycles to re-check a row that turns out not to matter.
pub fn miss_cycles(points: &Points, distance: &Distance) -> f64 {
    if is_rough_first(distance, points.width()) {
        0.12 * (points.width() + points.row_bytes()) as f64 + 60.0
    } else {
        exact_cycles(points.width())
    }
}

impl<'a> Recheck<'a> {
    pub fn new(isa: Isa, points: &'a Points, distance: &'a Distance) -> Self {
        Self {
            isa,
            scores: Vec::new(),
            minima: Vec::new(),
            points,
            distance,
            rows: Vec::new(),
            narrow: Vec::new(),
        }
    }

    /// Whether picking the `best` of the waiting rows could cost less than re-checking the others.
    pub fn is_worth_choosing(&self, best: usize, waiting: usize) -> bool {
        waiting.saturating_sub(best.next_multiple_of(8)) * (self.points.width() + 40) > 800
    }

    /// Offers the chosen rows that may matter, and returns a guess at the cycles spent.
    pub fn offer(
        &mut self,
        choices: impl ExactSizeIterator<Item = (u32, bool)>,
        query: &mut Query,
    ) -> Result<f64> {
        self.rows.clear();
        reserve(&mut self.rows, choices.len())?;
        self.rows.resize(choices.len(), 0);
        let mut count = 0;
        for (row, chosen) in choices {
            self.rows[count] = row;
            count += usize::from(chosen);
        }
        self.rows.truncate(count);
        let (points, features) = (self.points, self.points.width());
        self.rows.iter().take(2 * AHEAD).for_each(|&row| points.prefetch(row));
        if !is_rough_first(self.distance, features) {
            for start in (0..count).step_by(8) {
                self.rows.iter().skip(start + 8).take(8).for_each(|&row| points.prefetch(row));
                self.exactly(&self.rows[start..count.min(start + 8)], query);
            }
            return Ok(count as f64 * exact_cycles(features));
        }

        self.narrow.clear();
        reserve(&mut self.narrow, features)?;
        let length = dispatch!(self.isa, _ => {
            self.narrow.extend(query.point.iter().map(|&value| value as f32));
            norm(query.point, 2.0)
        });
        let (mut eight, mut held, mut exact) = ([0; 8], 0, 0);
        for (i, &row) in self.rows.iter().enumerate() {
            self.rows.get(i + 2 * AHEAD).inspect(|&&row| points.prefetch(row));
            let radius = (query.found.limit() + f64::MIN_POSITIVE).sqrt();
            eight[held] = row;
            held += usize::from(
                radius == f64::INFINITY
                    || dispatch!(self.isa, _ => at_least(points, row, &self.narrow, length))
                        <= radius,
            );
            if held == 8 || (held > 0 && i + 1 == count) {
                self.exactly(&eight[..held], query);
                (held, exact) = (0, exact + held);
            }
        }
        Ok(count as f64 * miss_cycles(points, self.distance)
            + exact as f64 * exact_cycles(features))
    }

    /// Offers up to eight rows with their reference keys.
    fn exactly(&self, rows: &[u32], query: &mut Query) {
        let (isa, points) = (self.isa, self.points);
        match (self.distance.power().unwrap_or(2.0), self.distance.weights.as_deref()) {
            (2.0, None) => dispatch!(isa, s => points.offer(s, Square, rows, query)),
            (1.0, None) => dispatch!(isa, s => points.offer(s, Abs, rows, query)),
            (f64::INFINITY, weights) => {
                dispatch!(isa, s => points.offer(s, Max { weights }, rows, query))
            }
            (p, weights) => {
                dispatch!(isa, s => points.offer(s, Whole { p: p as u32, weights }, rows, query))
            }
        }
    }
}

/// At most the root of the reference key between a row and a query, given in float32 with its
/// true length. Where float32 overflows, it is 0.
#[inline(always)]
pub(super) fn at_least(points: &Points, row: u32, query: &[f32], length: f64) -> f64 {
    let Scale { shift, length: scale } = points.scale(row);
    if !(1e-15..1e15).contains(&scale) {
        return 0.0;
    }
    let (gain, offset) = (scale.recip() as f32, (shift / scale) as f32);
    let width = query.len();
    let square = each_type!(&points.store.values, values => {
        let row = &values[row as usize * width..][..width];
        if points.are_stored() {
            square_gap(row, query, |value| value)
        } else {
            square_gap(row, query, #[inline(always)] |value| value * gain - offset)
        }
    });
    // Each float32 coordinate errs by under 5 roundings of its size and the offset's, and the row
    // is no longer than the query and the distance together. The last term covers underflow.
    let margin =
        8.0 * ROUNDING * (length + f64::from(offset.abs()) * (width as f64).sqrt()) + 1e-18;
    let root = if square.is_finite() { f64::from(square).sqrt() } else { 0.0 };
    root * (1.0 - (width + 16) as f64 * ROUNDING) - margin
}

#[inline(always)]
fn square_gap<T: Element>(row: &[T], query: &[f32], place: impl Fn(f32) -> f32) -> f32 {
    let ((row, row_tail), (query, query_tail)) = (row.as_chunks::<16>(), query.as_chunks::<16>());
    let square = |value: T, query: f32| (place(value.single()) - query).powi(2);
    let mut lanes = [0.0; 16];
    for (row, query) in row.iter().zip(query) {
        for i in 0..16 {
            lanes[i] += square(row[i], query[i]);
        }
    }
    let tail = row_tail.iter().zip(query_tail);
    tail.fold(total(lanes, |a, b| a + b), |sum, (&value, &query)| sum + square(value, query))
}
