//! One query's visit to one block.
//!
//! The rows fall in two sets. *Sharers* have an overlap above 0 with the query, and are found through
//! its columns. For the others the bound grows with their size alone, so they are taken smallest
//! first until it discards the rest. Rows that the bound leaves get their reference keys one by one;
//! or, if there are many, as when unit rows differ only by rounding, all at once by a sweep.

use std::array::from_fn;
use std::marker::PhantomData;
use std::ops::Range;

use super::block::{Block, PerRow};
use super::csr::Row;
use super::norm::{Bound, Norm, Size};
use crate::collect::{Collector, OFFER};
use crate::simd::Simd;

/// The cost of one row's key by itself over its cost in a sweep, roughly.
const SWEEP_GAIN: usize = 12;
/// With fewer cells met than one for this many rows, going through them again beats a scan.
const ROWS_PER_CELL: usize = 6;

pub struct Query<'a> {
    pub point: Row<'a>,
    pub size: Size,
    pub found: &'a mut Collector,
}

pub struct Scratch<'a> {
    /// All 0 between visits.
    pub overlaps: &'a mut PerRow,
    pub keys: &'a mut PerRow,
    pub held: &'a mut PerRow,
    /// The block's cells in each of the query's columns. It has room for any query.
    pub spans: Vec<Range<usize>>,
}

pub struct Visit<'v, 'q, 's, N, S> {
    pub block: &'v Block,
    pub query: &'v mut Query<'q>,
    pub scratch: &'v mut Scratch<'s>,
    pub s: S,
    pub norm: PhantomData<N>,
}

impl<N: Norm, S: Simd> Visit<'_, '_, '_, N, S> {
    /// Offers the sharers that may matter; or every row, where there is no bound.
    #[inline(always)]
    pub fn sharers(&mut self) {
        let block = self.block;
        let met = self.find_columns();
        let Some(bound) = Bound::new(self.query.size, block.largest) else {
            self.sweep();
            return self.offer_swept();
        };
        self.add_overlaps();
        let mut measured = 0;
        if met * ROWS_PER_CELL < block.len() {
            for column in 0..self.scratch.spans.len() {
                for (row, _) in block.cells(self.scratch.spans[column].clone()) {
                    let overlap = std::mem::take(&mut self.scratch.overlaps[row]);
                    let least = bound.at(block.sizes[row], overlap);
                    if (overlap > 0.0) & (least <= self.query.found.limit()) {
                        self.consider(row, least, &mut measured);
                    }
                }
            }
            return;
        }
        for (tile, sizes) in block.sizes.as_chunks::<OFFER>().0.iter().enumerate() {
            let overlaps = &mut self.scratch.overlaps.as_chunks_mut::<OFFER>().0[tile];
            let mut least = [0.0; OFFER];
            for i in 0..OFFER {
                let bound = bound.at(sizes[i], overlaps[i]);
                (least[i], overlaps[i]) = (if overlaps[i] > 0.0 { bound } else { f64::NAN }, 0.0);
            }
            let mut marks = self.s.keys_at_most(&least, self.query.found.limit());
            while marks != 0 {
                let i = marks.trailing_zeros() as usize % OFFER;
                marks &= marks - 1;
                self.consider(tile * OFFER + i, least[i], &mut measured);
            }
        }
    }

    /// Offers the rest of the rows that may matter, blank ones aside.
    #[inline(always)]
    pub fn others(&mut self) {
        let block = self.block;
        let Some(bound) = Bound::new(self.query.size, block.largest) else { return };
        let patience = block.len() / SWEEP_GAIN;
        // Whether nothing can matter from this place in the order on.
        let is_end = |found: &mut Collector, place: usize| {
            block.by_size.get(place).map(|&row| row as usize).is_none_or(|row| {
                let first_row = if bound.exact { block.first + row } else { 0 };
                found.excludes(bound.at(block.sizes[row], 0.0).max(0.0), first_row as u32)
            })
        };
        for place in block.blanks.. {
            let found = &mut *self.query.found;
            if is_end(found, place) {
                return;
            }
            if place - block.blanks >= found.k().min(patience) && !is_end(found, place + patience) {
                return self.sweep_others(place);
            }
            let row = block.by_size[place] as usize;
            let (key, overlap) = self.measure(row);
            if overlap <= 0.0 {
                self.query.found.offer(self.s, key, (block.first + row) as u32);
            }
        }
    }

    /// Offers the rows that are no sharers, from this place in the order by size on.
    #[inline(always)]
    fn sweep_others(&mut self, place: usize) {
        self.find_columns();
        self.add_overlaps();
        self.sweep();
        let Scratch { overlaps, keys, .. } = self.scratch;
        self.block.by_size[..place].iter().for_each(|&row| keys[row as usize] = f64::NAN);
        for (key, overlap) in keys.iter_mut().zip(&mut overlaps[..self.block.len()]) {
            (*key, *overlap) = (if *overlap > 0.0 { f64::NAN } else { *key }, 0.0);
        }
        self.offer_swept();
    }

    /// Returns the number of cells in the query's columns.
    #[inline(always)]
    fn find_columns(&mut self) -> usize {
        let spans = &mut self.scratch.spans;
        spans.clear();
        spans.extend(self.query.point.columns.iter().map(|&column| self.block.find(column)));
        spans.iter().map(Range::len).sum()
    }

    #[inline(always)]
    fn add_overlaps(&mut self) {
        let overlaps = &mut *self.scratch.overlaps;
        for (&wanted, span) in self.query.point.values.iter().zip(&self.scratch.spans) {
            for (row, value) in self.block.cells(span.clone()) {
                overlaps[row] += N::overlap(wanted, value);
            }
        }
    }

    /// Offers a sharer unless its bound discards it. `measured` counts those that it did not.
    #[inline(always)]
    fn consider(&mut self, row: usize, least: f64, measured: &mut usize) {
        let (number, patience) = ((self.block.first + row) as u32, self.block.len() / SWEEP_GAIN);
        if !self.query.found.excludes(least.max(0.0), number) {
            if *measured == patience {
                self.sweep();
            }
            let key =
                if *measured < patience { self.measure(row).0 } else { self.scratch.keys[row] };
            *measured += 1;
            self.query.found.offer(self.s, key, number);
        }
    }

    /// A row's reference key, and its overlap with the very sign that `add_overlaps` gives it.
    #[inline(always)]
    fn measure(&self, row: usize) -> (f64, f64) {
        let (mut key, mut overlap) = (0.0, 0.0);
        self.query.point.merge(self.block.point(row), |query, row| {
            key += N::term(query - row);
            overlap += N::overlap(query, row);
        });
        (key, overlap)
    }

    #[inline(always)]
    fn sweep(&mut self) {
        let Scratch { keys, held, spans, .. } = self.scratch;
        self.block.sweep::<N>(self.query.point.values, spans, keys, held);
    }

    #[inline(always)]
    fn offer_swept(&mut self) {
        let (first, len) = (self.block.first, self.block.len());
        for (start, keys) in (0..len).step_by(OFFER).zip(self.scratch.keys.as_chunks::<OFFER>().0) {
            let rows = from_fn(|i| (first + start + i) as u32);
            self.query.found.offer_tile(self.s, keys, &rows, len - start);
        }
    }
}
