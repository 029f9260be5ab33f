//! One query's survivors, which wait with their lower bounds.

use super::codes::Terms;
use crate::buffer::resize;
use crate::error::Result;

#[derive(Default)]
pub struct Waiting {
    /// The float32 bits of a lower bound on the key of each row's view.
    bounds: Vec<i32>,
    rows: Vec<u32>,
    /// How many of those count.
    len: usize,
    /// The length at which to settle.
    pub full: usize,
}

impl Waiting {
    /// Keeps the marked rows, of as many as there are scores: a power of two, up to 64.
    #[inline(always)]
    pub fn keep(
        &mut self,
        terms: &Terms,
        mut marks: u64,
        scores: &[u32],
        row_of: impl Fn(usize) -> u32,
    ) -> Result<()> {
        if self.len + scores.len() > self.rows.len() {
            self.grow()?;
        }
        let (bounds, rows) = (
            &mut self.bounds[self.len..][..scores.len()],
            &mut self.rows[self.len..][..scores.len()],
        );
        let mut kept = 0;
        // There is usually one, so a branch on whether there is any would often be missed.
        loop {
            let lane = marks.trailing_zeros() as usize % scores.len();
            let (bound, row) =
                (terms.base + terms.gain * f64::from(f32::from_bits(scores[lane])), row_of(lane));
            (bounds[kept % scores.len()], rows[kept % scores.len()]) =
                (bits(if bound > 0.0 { bound } else { 0.0 }), row);
            kept += usize::from((marks != 0) & (row != u32::MAX));
            marks &= marks.wrapping_sub(1);
            if marks == 0 {
                return Ok(self.len += kept);
            }
        }
    }

    #[inline(never)]
    fn grow(&mut self) -> Result<()> {
        resize(&mut self.bounds, self.len * 3 / 2 + 128, 0)?;
        resize(&mut self.rows, self.len * 3 / 2 + 128, 0)
    }

    pub fn room(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    pub fn bounds(&self) -> &[i32] {
        &self.bounds[..self.len]
    }

    #[inline(always)]
    pub fn rows(&self) -> &[u32] {
        &self.rows[..self.len]
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len >= self.full
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Keeps the rows whose bound is above `low`, and at most that of a key of `high`.
    pub fn retain(&mut self, low: i32, high: f64) {
        let (bounds, rows) = (&mut self.bounds[..self.len], &mut self.rows[..self.len]);
        let (high, mut kept) = (bits(high), 0);
        for i in 0..if low < high { bounds.len() } else { 0 } {
            let bound = bounds[i];
            (bounds[kept], rows[kept]) = (bound, rows[i]);
            kept += usize::from((bound > low) & (bound <= high));
        }
        self.len = kept;
    }
}

/// Rounding keeps the order of keys, and so do these bits.
#[inline(always)]
fn bits(key: f64) -> i32 {
    (key as f32).to_bits() as i32
}
