//! The two sums that sparse rows support, and the bound on them.
//!
//! A column that neither row stores adds exactly 0, so the reference key is the sum over the stored
//! columns of either, from left to right. In exact arithmetic it also equals
//!
//! ```text
//! size(q) + size(r) - 2 overlap(q, r)
//! ```
//!
//! where a size is the key from the origin, and the overlap is a sum over shared columns only.
//!
//! **The bound.** Let `u = 2^-53`, `S = size(q) + size(r)`, and let the rows store `m` cells between
//! them. The terms of `2 overlap` add up to at most `S` in magnitude, so the key is at most `2 S`. To
//! first order in `m u`, which is below `2^-20`, rounding moves the reference key by at most
//! `(m + 2) u 2 S`, the two sizes together by `m u S`, twice the overlap by `m u S`, and the four
//! operations that combine them by `5 u S`. That is `(4 m + 9) u S` in all, and the bound takes
//! `(8 m + 24) u` of each size away. Products that underflow lose less than the least normal number
//! together, which is taken away too. Nothing overflows while the sizes are at most 1e300, and past
//! that no bound is used. With whole values and sizes up to `2^51` nothing rounds, so the bound is the
//! key itself and ties can be discarded by row number.

use crate::distance::Scale;
use crate::error::Result;

pub trait Norm {
    /// What a difference adds to the key.
    fn term(gap: f64) -> f64;
    /// `(term(query) + term(row) - term(query - row)) / 2`, without the cancellation.
    fn overlap(query: f64, row: f64) -> f64;
}

pub struct Squares;

impl Norm for Squares {
    #[inline(always)]
    fn term(gap: f64) -> f64 {
        gap * gap
    }

    #[inline(always)]
    fn overlap(query: f64, row: f64) -> f64 {
        query * row
    }
}

pub struct Gaps;

impl Norm for Gaps {
    #[inline(always)]
    fn term(gap: f64) -> f64 {
        gap.abs()
    }

    #[inline(always)]
    fn overlap(query: f64, row: f64) -> f64 {
        let along = row * 1f64.copysign(query);
        let along = if along > 0.0 { along } else { 0.0 };
        if along < query.abs() { along } else { query.abs() }
    }
}

/// Scales a row's values to length 1. False if the row is blank.
pub fn embed(values: &mut [f64]) -> Result<bool> {
    let scale = Scale::of(values, false)?;
    if scale.length > 0.0 {
        values.iter_mut().for_each(|value| *value = scale.apply(*value));
    }
    Ok(scale.length > 0.0)
}

/// What the bound needs to know of a point, or the worst of that among many.
#[derive(Clone, Copy)]
pub struct Size {
    pub key: f64,
    cells: usize,
    fractional: bool,
}

impl Size {
    pub fn of<N: Norm>(values: &[f64]) -> Self {
        Self {
            key: values.iter().fold(0.0, |sum, &value| sum + N::term(value)),
            cells: values.len(),
            fractional: values.iter().any(|&value| value as i64 as f64 != value),
        }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            key: self.key.max(other.key),
            cells: self.cells.max(other.cells),
            fractional: self.fractional | other.fractional,
        }
    }
}

/// A lower bound on the keys between one query and the rows of a block.
#[derive(Clone, Copy)]
pub struct Bound {
    query: f64,
    kept: f64,
    /// Whether nothing rounds, so that rows of larger size have strictly larger bounds.
    pub exact: bool,
}

impl Bound {
    /// None where the sums could overflow.
    pub fn new(query: Size, rows: Size) -> Option<Self> {
        let worst = query.max(rows);
        if !worst.fractional && worst.key <= (1u64 << 51) as f64 {
            return Some(Self { query: query.key, kept: 1.0, exact: true });
        }
        let kept = 1.0 - (4.0 * (query.cells + rows.cells) as f64 + 12.0) * f64::EPSILON;
        let query = query.key * kept - f64::MIN_POSITIVE;
        (worst.key <= 1e300).then_some(Self { query, kept, exact: false })
    }

    /// It can be negative. It grows with the size, and falls with the overlap.
    #[inline(always)]
    pub fn at(self, size: f64, overlap: f64) -> f64 {
        size * self.kept + self.query - (overlap + overlap)
    }
}
