//! Keys between rows of bytes, such as pixels, in integers.
//!
//! No float64 sum of such terms rounds, so any order of adding gives the reference key.

use zerocopy::transmute;

use crate::buffer::resize;
use crate::distance::Distance;
use crate::error::Result;
use crate::matrix::{Element, Values};
use crate::points::{Points, Query};
use crate::simd::{Isa, Simd, dispatch, whole};

/// Shorter rows do not repay adding up the lanes.
const FEWEST_FEATURES: usize = 16;
/// The values in the widest vector of 16-bit numbers.
const PIECE: usize = 32;

/// The values of the rows, if a query of bytes has whole keys to them.
pub fn rows_of_bytes<'a>(points: &'a Points, distance: &Distance) -> Option<&'a [u8]> {
    let plain = matches!(distance.power(), Some(1.0 | 2.0)) && distance.weights.is_none();
    match points.store.values.view() {
        Values::U8(values) if plain && points.are_stored() && points.width() >= FEWEST_FEATURES => {
            Some(values)
        }
        _ => None,
    }
}

/// A guess at the cycles for one key.
pub fn whole_cycles(features: usize) -> f64 {
    0.2 * features as f64 + 30.0
}

/// A query of bytes, ready for subtracting.
#[derive(Default)]
pub struct Bytes {
    /// The values, and zeros after the last of them.
    pieces: Vec<[i16; PIECE]>,
    /// Whether the query is of bytes; unknown until it is needed.
    holds: Option<bool>,
}

impl Bytes {
    pub fn clear(&mut self) {
        self.holds = None;
    }

    /// Takes this point, which is the same until `clear`, and says whether that lost nothing.
    pub fn hold(&mut self, isa: Isa, point: &[f64]) -> Result<bool> {
        if self.holds.is_none() {
            self.pieces.clear();
            resize(&mut self.pieces, point.len().div_ceil(PIECE), [0; PIECE])?;
            let mut lost = 0;
            dispatch!(isa, _ => {
                for (out, &value) in self.pieces.as_flattened_mut().iter_mut().zip(point) {
                    let byte = u8::narrow(value);
                    *out = byte.into();
                    lost |= u64::from(byte.widen() != value);
                }
            });
            self.holds = Some(lost == 0);
        }
        Ok(self.holds == Some(true))
    }

    /// The key to the row with which `values` start. 255² times `MOST_FEATURES` is below 2³².
    #[inline(always)]
    fn key<S: Simd>(&self, s: S, (values, width): (&[u8], usize), p: f64) -> u32 {
        const MASKS: [[u8; PIECE]; 2] = [[u8::MAX; PIECE], [0; PIECE]];
        let mut sum = s.splat(0);
        let mut add = std::convert::identity(
            #[inline(always)]
            |row: &[u8; PIECE], query: &[i16; PIECE]| {
                let mut gaps = [0; PIECE];
                for i in 0..PIECE {
                    gaps[i] = i16::from(row[i]) - query[i];
                    gaps[i] = if p == 1.0 { gaps[i].abs() } else { gaps[i] };
                }
                let words: [u32; PIECE / 2] = transmute!(gaps);
                for words in words.chunks_exact(S::SHAPE.lanes) {
                    let gaps = s.load(words);
                    sum = s.dot_shorts(sum, gaps, if p == 1.0 { s.splat(0x1_0001) } else { gaps });
                }
            },
        );
        let (pieces, rest) = values[..width].as_chunks::<PIECE>();
        for (row, piece) in pieces.iter().zip(&self.pieces) {
            add(row, piece);
        }
        if let Some(piece) = self.pieces.get(pieces.len()) {
            let mut last = [0; PIECE];
            // Only the last rows of all have no more values after them.
            match values[width - rest.len()..].first_chunk::<PIECE>() {
                Some(more) => {
                    let masks = &MASKS.as_flattened()[PIECE - rest.len()..][..PIECE];
                    for i in 0..PIECE {
                        last[i] = more[i] & masks[i];
                    }
                }
                None => last[..rest.len()].copy_from_slice(rest),
            }
            add(&last, piece);
        }
        let mut lanes = [0; 16];
        s.store(sum, &mut lanes);
        lanes[..S::SHAPE.lanes].iter().sum()
    }
}

/// Offers rows with their keys, under a power of 1 or 2, to a query that is these `bytes`.
#[inline(always)]
pub fn offer<S: Simd>(
    s: S,
    (points, values, p): (&Points, &[u8], f64),
    rows: &[u32],
    (query, bytes): (&mut Query, &Bytes),
) {
    rows.iter().take(8).for_each(|&row| points.prefetch(row));
    for (number, own) in rows.chunks(8).enumerate() {
        let (mut keys, mut eight) = ([0.0; 8], [0; 8]);
        for (i, &row) in own.iter().enumerate() {
            if let Some(&ahead) = rows.get(8 * number + 8 + i) {
                points.prefetch(ahead);
            }
            let values = (&values[row as usize * points.width()..], points.width());
            let key = if p == 1.0 { bytes.key(s, values, 1.0) } else { bytes.key(s, values, 2.0) };
            (keys[i], eight[i]) = (key.into(), row);
        }
        query.found.offer_tile(s, &whole(keys), &eight, own.len());
    }
}
