//! One query's way through a screen: its code for the current cell, and the rows that wait for a
//! float64 re-check.
//!
//! Survivors wait with their lower bounds. Now and then the most promising are re-checked, which
//! tightens the limit and lets most of the others be dropped unread.

use super::codes::{Coded, Terms};
use super::kernel::marks;
use super::recheck::{Finalists, Recheck};
use super::view::{Reach, SUM_SLACK};
use crate::buffer::{reserve, resize};
use crate::distance::raise;
use crate::error::Result;
use crate::points::Query;
use crate::select::threshold;
use crate::simd::{Simd, dispatch};

/// Waiting rows beyond k at which all are re-checked, which bounds their memory.
const MOST_WAITING: usize = 4096;
/// The most rows that one call of `keep` adds.
const MARKS: usize = 64;

pub struct Probe<'a, 'q> {
    pub query: &'a mut Query<'q>,
    pub view: &'a [f64],
    pub coded: &'a mut Coded,
    pub terms: Terms,
    pub waiting: &'a mut Waiting,
    finalists: &'a mut Finalists,
    /// The distance from the view to the centre of the current cell.
    pub centre_gap: f64,
    /// No row that matters has a view farther than this.
    pub radius: f64,
    /// Cycles spent on re-checks so far, and tiles passed, to judge whether screening pays.
    pub spent: f64,
    pub tiles_passed: usize,
    pub gave_up: bool,
    reach: Reach,
    p: f64,
    /// The rows to re-check in a round, and how many more may wait before the next.
    best: usize,
    round: usize,
}

/// A probe's memory, which the next one takes over.
#[derive(Default)]
pub struct Kit(Coded, Waiting, Finalists);

impl Kit {
    /// Whether it is small enough to keep for later calls.
    pub fn is_light(&self) -> bool {
        self.1.rows.capacity() <= 2048
    }
}

#[derive(Default)]
pub struct Waiting {
    /// The float32 bits of a lower bound on the key of each row's view.
    bounds: Vec<i32>,
    rows: Vec<u32>,
    /// The length at which to settle.
    full: usize,
}

impl Waiting {
    /// Keeps the marked rows. There must be room for them.
    #[inline(always)]
    pub fn keep(
        &mut self,
        terms: &Terms,
        mut marks: u64,
        scores: &[u32],
        row_of: impl Fn(usize) -> u32,
    ) {
        while marks != 0 {
            let lane = marks.trailing_zeros() as usize;
            marks &= marks - 1;
            let bound = terms.base + terms.gain * f64::from(f32::from_bits(scores[lane]));
            if row_of(lane) != u32::MAX {
                self.bounds.push(bits(if bound > 0.0 { bound } else { 0.0 }));
                self.rows.push(row_of(lane));
            }
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len() >= self.full
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        reserve(&mut self.bounds, more)?;
        reserve(&mut self.rows, more)
    }

    /// Keeps the rows whose bound is above `low` and at most `high`.
    fn retain(&mut self, low: i32, high: i32) {
        let (bounds, rows, mut kept) = (&mut self.bounds[..], &mut self.rows[..], 0);
        for i in 0..bounds.len() {
            (bounds[kept], rows[kept]) = (bounds[i], rows[i]);
            kept += usize::from((bounds[kept] > low) & (bounds[kept] <= high));
        }
        self.bounds.truncate(kept);
        self.rows.truncate(kept);
    }
}

/// Rounding keeps the order of keys, and so do these bits.
#[inline(always)]
fn bits(key: f64) -> i32 {
    (key as f32).to_bits() as i32
}

/// Turns the bits of any float32 into a number that orders as it does, and back.
#[inline(always)]
pub fn ordered(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

impl<'a, 'q> Probe<'a, 'q> {
    pub fn new(
        query: &'a mut Query<'q>,
        (view, reach): (&'a [f64], Reach),
        p: f64,
        Kit(coded, waiting, finalists): &'a mut Kit,
    ) -> Result<Self> {
        let best = if query.found.k() == usize::MAX { 256 } else { query.found.k() };
        // The longer the rows, the more a re-check costs beside keeping a row, so the rarer it is.
        let round = best.next_multiple_of(8) * (1 + query.point.len() / 32).min(12);
        coded.resize(view.len())?;
        finalists.clear();
        waiting.retain(0, 0);
        waiting.full = round;
        waiting.make_room(round + 2 * MARKS)?;
        Ok(Self {
            radius: reach.of(query.found.limit()),
            query,
            view,
            coded,
            finalists,
            terms: Terms::default(),
            waiting,
            centre_gap: 0.0,
            spent: 0.0,
            tiles_passed: 0,
            gave_up: false,
            reach,
            p,
            best,
            round,
        })
    }

    /// No row that matters has a view with a larger key.
    #[inline(always)]
    fn largest_key(&self) -> f64 {
        raise(self.radius, self.p) * (1.0 + SUM_SLACK)
    }

    /// A row survives if its score is at most this. None does once the query has given up.
    #[inline(always)]
    pub fn cut(&self) -> f32 {
        let cut = ((self.largest_key() - self.terms.base) / self.terms.gain) as f32;
        if self.gave_up { f32::NEG_INFINITY } else { cut.next_up() }
    }

    /// Takes every score of some tiles. About the best k are re-checked first, which spares the
    /// many rows that would each be the best for a while. A row may have several `lanes`.
    pub fn seed(
        &mut self,
        (scores, lanes): (&[u32], usize),
        row_of: impl Fn(usize) -> u32,
        recheck: &mut Recheck,
    ) -> Result<()> {
        // If k buckets each hold a score up to some value, at least k scores are that low.
        let k = self.query.found.k();
        let buckets = (3 * k * lanes).next_multiple_of(32).min(scores.len());
        let least = &mut recheck.scratch.minima;
        least.clear();
        resize(least, buckets, i32::MAX)?;
        let first = dispatch!(recheck.isa, _ => {
            for scores in scores.chunks(buckets) {
                for (least, &score) in least.iter_mut().zip(scores) {
                    *least = ordered(score as i32).min(*least);
                }
            }
            f32::from_bits(ordered(threshold(least, k)) as u32)
        });
        let first = first.min(self.cut());
        for (low, is_first) in [(f32::NAN, true), (first, false)] {
            let high = if is_first { first } else { self.cut() };
            dispatch!(recheck.isa, s => self.keep_between(s, [low, high], scores, &row_of))?;
            if is_first || self.waiting.is_full() {
                self.settle(false, recheck)?;
            }
        }
        self.waiting.make_room(self.waiting.full + MARKS)
    }

    /// Keeps the rows whose scores are at most `high`, and not at most `low`.
    #[inline(always)]
    fn keep_between<S: Simd>(
        &mut self,
        s: S,
        [low, high]: [f32; 2],
        scores: &[u32],
        row_of: impl Fn(usize) -> u32,
    ) -> Result<()> {
        let (whole, rest) = scores.as_chunks::<MARKS>();
        let mut last = [f32::NAN.to_bits(); MARKS];
        last[..rest.len()].copy_from_slice(rest);
        for (number, scores) in whole.iter().chain([&last]).enumerate() {
            let below = marks(s, scores, high);
            if below != 0 {
                self.waiting.make_room(MARKS)?;
                let marks = below & !marks(s, scores, low);
                self.waiting.keep(&self.terms, marks, scores, |i| row_of(number * MARKS + i));
            }
        }
        Ok(())
    }

    /// Offers every row that can still matter.
    pub fn finish(&mut self, recheck: &mut Recheck) -> Result<()> {
        self.settle(true, recheck)?;
        recheck.finish(self.query, self.finalists).map(drop)
    }

    /// Re-checks the most promising rows, or `all` that can still matter, best first.
    pub fn settle(&mut self, all: bool, recheck: &mut Recheck) -> Result<()> {
        let all = all || self.query.found.k() == usize::MAX;
        let mut best = self.best;
        while self.waiting.len() > 0 {
            let Waiting { bounds, rows, .. } = &*self.waiting;
            let last = if recheck.is_worth_choosing(best, rows.len()) {
                dispatch!(recheck.isa, _ => threshold(bounds, best))
            } else {
                i32::MAX
            };
            let chosen = rows.iter().zip(bounds).map(|(&row, &bound)| (row, bound <= last));
            self.spent += recheck.offer(chosen, self.query, self.finalists)?;
            self.radius = self.reach.of(self.query.found.limit());
            self.waiting.retain(last, bits(self.largest_key()));
            if !all && self.waiting.len() <= MOST_WAITING + self.best {
                break;
            }
            best = 2 * best + 4;
        }
        self.waiting.full = self.waiting.len() * 3 / 2 + self.round;
        self.waiting.make_room(self.waiting.full + MARKS)
    }
}
