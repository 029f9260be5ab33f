//! One query's way through a screen: its code for the current cell, and the rows that wait for a
//! float64 re-check.
//!
//! Survivors wait with their lower bounds. Now and then the most promising are re-checked, which
//! tightens the limit and lets most of the others be dropped unread.

use super::codes::{Coded, Terms};
use super::view::{Reach, SUM_SLACK};
use crate::distance::raise;
use crate::error::Result;
use crate::points::Query;

/// Offers up to eight rows with their reference keys, and starts to fetch the rows after them.
pub type Recheck<'a> = &'a dyn Fn(&[u32], &[u32], &mut Query);

/// Waiting rows beyond k at which all are re-checked, which bounds their memory.
const MOST_WAITING: usize = 4096;

pub struct Probe<'a, 'q> {
    pub query: &'a mut Query<'q>,
    pub view: &'a [f64],
    pub coded: Coded,
    pub terms: Terms,
    /// The distance from the view to the centre of the current cell.
    pub centre_gap: f64,
    /// No row that matters has a view farther than this.
    pub radius: f64,
    /// Rows re-checked so far, and tiles passed, to judge whether screening pays.
    pub rechecked: usize,
    pub tiles_passed: usize,
    pub gave_up: bool,
    reach: Reach,
    p: f64,
    /// The top half of a lower bound on the key of the views, above the row number.
    waiting: Vec<u64>,
    /// The number of waiting rows at which to settle, and how many more to allow each time.
    full: usize,
    round: usize,
}

/// What the kernel reads and writes of a probe.
pub struct Lane<'a> {
    pub words: &'a [u32],
    pub starts: &'a [u32],
    pub terms: Terms,
    /// A row survives if its score is at most this.
    pub cut: f32,
    waiting: &'a mut Vec<u64>,
    full: usize,
}

impl Lane<'_> {
    /// Keeps the marked rows, and says whether it is time to settle.
    #[inline(always)]
    pub fn keep(&mut self, mut marks: u64, scores: &[u32; 64], rows: &[u32]) -> bool {
        while marks != 0 {
            let lane = marks.trailing_zeros() as usize % 64;
            marks &= marks - 1;
            let bound = self.terms.base + self.terms.gain * f64::from(f32::from_bits(scores[lane]));
            let bits = if bound > 0.0 { bound.to_bits() } else { 0 };
            if rows[lane] != u32::MAX {
                self.waiting.push(bits >> 32 << 32 | u64::from(rows[lane]));
            }
        }
        self.waiting.len() >= self.full
    }
}

impl<'a, 'q> Probe<'a, 'q> {
    pub fn new(query: &'a mut Query<'q>, view: &'a [f64], reach: Reach, p: f64) -> Result<Self> {
        // The longer the rows, the more a re-check costs beside keeping a row, so the rarer it is.
        let best = Self::best(query);
        let round = best * (2 + query.point.len() / 32).min(12);
        let mut waiting = Vec::new();
        crate::buffer::reserve(&mut waiting, 2 * round + 64)?;
        Ok(Self {
            radius: reach.of(query.found.limit()),
            query,
            view,
            coded: Coded::new(view.len())?,
            terms: Terms::default(),
            centre_gap: 0.0,
            rechecked: 0,
            tiles_passed: 0,
            gave_up: false,
            reach,
            p,
            waiting,
            full: round,
            round,
        })
    }

    /// How many rows to re-check in a round: k, in whole eights.
    fn best(query: &Query) -> usize {
        if query.found.k() == usize::MAX { 256 } else { query.found.k().next_multiple_of(8) }
    }

    /// No row that matters has a view with a larger key.
    #[inline(always)]
    fn largest_key(&self) -> f64 {
        raise(self.radius, self.p) * (1.0 + SUM_SLACK)
    }

    #[inline(always)]
    pub fn lane(&mut self) -> Lane<'_> {
        let cut = ((self.largest_key() - self.terms.base) / self.terms.gain) as f32;
        let (words, starts) = (&self.coded.words[..], &self.coded.starts[..]);
        Lane {
            words,
            starts,
            terms: self.terms,
            cut: cut.next_up(),
            waiting: &mut self.waiting,
            full: self.full,
        }
    }

    /// From here on nothing passes, since the query will be scanned.
    pub fn give_up(&mut self) {
        (self.gave_up, self.terms.base) = (true, f64::INFINITY);
        self.waiting.clear();
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= self.full
    }

    /// Re-checks the most promising rows, or `all` that can still matter, best first.
    pub fn settle(&mut self, all: bool, recheck: Recheck) {
        let best = Self::best(self.query).min(self.waiting.len());
        if best < self.waiting.len() {
            self.waiting.select_nth_unstable(best);
        }
        let last = self.recheck(0..best, false, recheck);
        let mut kept = 0;
        for i in best..self.waiting.len() {
            self.waiting[kept] = self.waiting[i];
            kept += usize::from(self.waiting[i] <= last);
        }
        self.waiting.truncate(kept);
        if all || self.query.found.k() == usize::MAX || kept > MOST_WAITING + best {
            self.waiting.sort_unstable();
            self.recheck(0..kept, true, recheck);
            self.waiting.clear();
        }
        self.full = self.waiting.len() * 3 / 2 + self.round;
    }

    /// Re-checks some waiting rows, and returns the last entry that can matter after that.
    fn recheck(&mut self, range: std::ops::Range<usize>, sorted: bool, recheck: Recheck) -> u64 {
        let last = |probe: &Self| probe.largest_key().to_bits() | u64::from(u32::MAX);
        let eight = |probe: &Self, start: usize| {
            let (mut rows, mut count, last) = ([0; 8], 0, last(probe));
            for &entry in &probe.waiting[start.min(range.end)..range.end.min(start + 8)] {
                rows[count] = entry as u32;
                count += usize::from(entry <= last);
            }
            (rows, count)
        };
        for start in range.clone().step_by(8) {
            let ((rows, count), (next, coming)) = (eight(self, start), eight(self, start + 8));
            if count > 0 {
                recheck(&rows[..count], &next[..coming], self.query);
                self.rechecked += count;
                self.radius = self.reach.of(self.query.found.limit());
            } else if sorted {
                break;
            }
        }
        last(self)
    }
}
