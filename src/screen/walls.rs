//! Ruling out a whole cell for a query. docs/search.md has the proof.
//!
//! A row lies in the cell of its nearest centre, and so beyond the wall halfway between that centre
//! and the query's own.

use super::cells::{Centres, MOST_CELLS};
use crate::buffer::filled;
use crate::error::Result;
use crate::simd::Isa;

pub struct Walls {
    /// At least the distance between each two centres; infinite unless the distance is Euclidean.
    spans: Vec<f32>,
    cells: usize,
    /// The relative error with which `Centres::nearest` compares two centres.
    error: f64,
}

/// The walls around one query's home.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    spans: &'a [f32],
    /// From the query's view to each centre, to its home's, and to the origin.
    pub gaps: &'a [f64],
    pub home: usize,
    home_gap: f64,
    length: f64,
    error: f64,
}

impl Walls {
    pub fn new(isa: Isa, centres: &Centres, p: f64) -> Result<Self> {
        let (cells, width) = (centres.count(), centres.views.len() / centres.count());
        let (mut spans, mut gaps) = (filled(cells * cells, f32::INFINITY)?, filled(cells, 0.0)?);
        for (spans, centre) in
            spans.chunks_mut(cells).zip(centres.views.chunks(width)).filter(|_| p == 2.0)
        {
            centres.distances(isa, centre, p, &mut gaps);
            spans.iter_mut().zip(&gaps).for_each(|(span, &gap)| *span = (gap as f32).next_up());
        }
        let roundings = 1.01 * (width + 4 + 2 * MOST_CELLS) as f64;
        Ok(Self { spans, cells, error: roundings * f64::from(f32::EPSILON) / 2.0 })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.spans[..])
    }

    /// `gaps` are the distances from a view of this `length` to the centres.
    #[inline(always)]
    pub fn outlook<'a>(&'a self, gaps: &'a [f64], length: f64) -> Outlook<'a> {
        // Any home is sound, so the lowest bits can hold its number.
        let ranks = (0..)
            .zip(gaps)
            .map(|(cell, gap)| (gap.to_bits() >> 32) as u32 & !(MOST_CELLS as u32 - 1) | cell);
        let home = ranks.fold(u32::MAX, u32::min) as usize % MOST_CELLS;
        let spans = &self.spans[home * self.cells..][..self.cells];
        Outlook { spans, gaps, home, home_gap: gaps[home], length, error: self.error }
    }
}

impl Outlook<'_> {
    /// Whether no row of a cell can be within `radius` of the query.
    #[inline(always)]
    pub fn hides(&self, cell: usize, radius: f64) -> bool {
        let (gap, span) = (self.gaps[cell], f64::from(self.spans[cell]));
        let size = self.length + super::lanes::larger(gap, self.home_gap);
        let doubt = 2.0 * self.error * size * (3.0 * size + 2.0 * radius) + 1e-30;
        gap * gap - self.home_gap * self.home_gap - doubt > 2.0 * radius * span
    }
}
