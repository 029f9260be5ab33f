//! Deciding among a screen's survivors.
//!
//! Short rows go straight to the reference. Long ones, or their drafts, are first measured in
//! float32, which bounds each key from both sides; only the finalists, about k of them, then need
//! the reference. Between bytes, integers give the reference key at once.

use super::draft::Drafts;
use super::patience::Patience;
use super::probe::MARKS;
use super::rough::Rough;
use super::whole::{self, Bytes, rows_of_bytes, whole_cycles};
use crate::buffer::{Buffer, reserve, resize};
use crate::distance::{Abs, Distance, Max, Square, Whole};
use crate::error::Result;
use crate::points::{Points, Query};
use crate::simd::{Isa, dispatch};

/// From this many features on, a float32 distance is enough cheaper than the reference to try first.
const ROUGH_FEATURES: usize = 48;
/// A guess at the size of the last cache.
const CACHE_BYTES: usize = 8 << 20;
/// The rows ahead of the current one that are being fetched.
const AHEAD: usize = 8;
/// Finalists beyond 1.5 k at which float32 is not telling them apart, and the reference must.
const MOST_FINALISTS: usize = 32;

pub struct Recheck<'a> {
    pub isa: Isa,
    pub points: &'a Points,
    pub drafts: Option<&'a Drafts>,
    pub distance: &'a Distance,
    /// Whether a query's first rows will mostly be its answer, and need the reference anyway.
    pub expects_winners: bool,
    pub patience: Patience,
    pub scratch: &'a mut Scratch,
}

#[derive(Default)]
pub struct Scratch {
    /// These three are for seeding.
    pub scores: Option<Buffer<u32>>,
    pub minima: Vec<[i32; MARKS]>,
    pub hits: Vec<(usize, u64)>,
    rows: Vec<u32>,
}

/// One query's rows that float32 could not rule out.
#[derive(Default)]
pub struct Finalists {
    /// The least and greatest key that each row can have.
    rows: Vec<([f64; 2], u32)>,
    /// The query in float32, and its true length; empty until it is needed.
    query: Vec<f32>,
    length: f64,
    bytes: Bytes,
}

impl Finalists {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.query.clear();
        self.bytes.clear();
    }
}

/// A unit point is made by dividing each value.
fn float_cycles(points: &Points) -> f64 {
    points.width() as f64 * if points.are_stored() { 0.6 } else { 1.6 } + 30.0
}

/// A guess at the cycles for a reference key, if the query is of the rows' kind.
pub fn exact_cycles(points: &Points, distance: &Distance) -> f64 {
    rows_of_bytes(points, distance).map_or(float_cycles(points), |_| whole_cycles(points.width()))
}

fn is_rough_first(distance: &Distance, features: usize) -> bool {
    features >= ROUGH_FEATURES && distance.power() == Some(2.0) && distance.weights.is_none()
}

/// Whether a survivor is first measured in float32.
pub fn is_rough(points: &Points, distance: &Distance) -> bool {
    is_rough_first(distance, points.width()) && rows_of_bytes(points, distance).is_none()
}

/// A guess at the cycles to re-check a row that turns out not to matter.
pub fn miss_cycles(points: &Points, distance: &Distance, drafted: bool) -> f64 {
    if is_rough(points, distance) {
        rough_cycles(points, drafted)
    } else {
        exact_cycles(points, distance)
    }
}

fn rough_cycles(points: &Points, drafted: bool) -> f64 {
    let bytes = if drafted { points.width() } else { points.row_bytes() };
    let is_cached = points.store.rows * bytes < CACHE_BYTES;
    0.15 * points.width() as f64 + if is_cached { 0.1 } else { 0.3 } * bytes as f64 + 70.0
}

impl Recheck<'_> {
    /// Whether picking the `best` of the waiting rows could cost less than re-checking the others.
    pub fn is_worth_choosing(&self, best: usize, waiting: usize) -> bool {
        let width = self.points.width();
        let free = if width < ROUGH_FEATURES { best.next_multiple_of(8) } else { best };
        waiting.saturating_sub(free) * (width + 40) > 800
    }

    /// Takes the chosen rows, tightens the query's limit, and returns their count with a guess at
    /// the cycles spent.
    pub fn offer(
        &mut self,
        choices: impl ExactSizeIterator<Item = (u32, bool)>,
        query: &mut Query,
        finalists: &mut Finalists,
    ) -> Result<(usize, f64)> {
        let (points, rows) = (self.points, &mut self.scratch.rows);
        resize(rows, choices.len(), 0)?;
        let mut count = 0;
        for (row, chosen) in choices {
            rows[count] = row;
            count += usize::from(chosen);
        }
        rows.truncate(count);
        if let Some(values) = rows_of_bytes(points, self.distance)
            && finalists.bytes.hold(self.isa, query.point)?
        {
            let (p, bytes) = (self.distance.power().unwrap_or(2.0), &finalists.bytes);
            dispatch!(self.isa, s => whole::offer(s, (points, values, p), rows, (query, bytes)));
            return Ok((count, count as f64 * whole_cycles(points.width())));
        }
        let winning = self.expects_winners && query.found.limit() == f64::INFINITY;
        if winning || !is_rough_first(self.distance, points.width()) {
            return Ok((count, self.exactly(query)));
        }

        let rough = Rough { points, drafts: self.drafts };
        rows.iter().take(AHEAD).for_each(|&row| rough.prefetch(row));
        reserve(&mut finalists.rows, count)?;
        let is_first = finalists.query.is_empty();
        resize(&mut finalists.query, points.width(), 0.0)?;
        dispatch!(self.isa, _ => {
            if is_first {
                finalists.length = rough.place(query.point, &mut finalists.query);
            }
            for (i, &row) in rows.iter().enumerate() {
                if let Some(&ahead) = rows.get(i + AHEAD) {
                    rough.prefetch(ahead);
                }
                let keys = rough.keys(row, &finalists.query, finalists.length);
                if keys[0] <= query.found.limit() {
                    finalists.rows.push((keys, row));
                }
            }
        });
        let k = query.found.k();
        // Far from the origin, float32 is too coarse to give a useful limit.
        let mut coarse = false;
        if finalists.rows.len() >= k {
            let kth = finalists.rows.select_nth_unstable_by_key(k - 1, |row| row.0[1].to_bits()).1;
            coarse = kth.0[1] > if self.drafts.is_some() { 1.1 } else { 1.01 } * kth.0[0];
            query.found.tighten(kth.0[1]);
            finalists.rows.retain(|(keys, _)| keys[0] <= query.found.limit());
        }
        let spent = count as f64 * rough_cycles(points, self.drafts.is_some());
        let crowded = k == usize::MAX || finalists.rows.len() > k + k / 2 + MOST_FINALISTS;
        Ok((count, spent + if crowded || coarse { self.finish(query, finalists)? } else { 0.0 }))
    }

    /// Offers the finalists with their reference keys, and returns a guess at the cycles spent.
    pub fn finish(&mut self, query: &mut Query, finalists: &mut Finalists) -> Result<f64> {
        let (rows, limit) = (&mut self.scratch.rows, query.found.limit());
        rows.clear();
        reserve(rows, finalists.rows.len())?;
        rows.extend(finalists.rows.drain(..).filter(|row| row.0[0] <= limit).map(|row| row.1));
        Ok(self.exactly(query))
    }

    /// Offers the rows in the scratch with their reference keys.
    fn exactly(&self, query: &mut Query) -> f64 {
        let (isa, points, rows) = (self.isa, self.points, &self.scratch.rows[..]);
        match (self.distance.power().unwrap_or(2.0), self.distance.weights.as_deref()) {
            _ if rows.is_empty() => {}
            (2.0, None) => dispatch!(isa, s => points.offer(s, Square, rows, query)),
            (1.0, None) => dispatch!(isa, s => points.offer(s, Abs, rows, query)),
            (f64::INFINITY, weights) => {
                dispatch!(isa, s => points.offer(s, Max { weights }, rows, query))
            }
            (p, weights) => {
                dispatch!(isa, s => points.offer(s, Whole { p: p as u32, weights }, rows, query))
            }
        }
        rows.len() as f64 * float_cycles(points)
    }
}
