//! One query's way through a screen: its code for the current cell, and the rows that wait for a
//! float64 re-check.
//!
//! Survivors wait with their lower bounds. Now and then the most promising are re-checked, which
//! tightens the limit and lets most of the others be dropped unread.

use super::codes::{Coded, Terms};
use super::kernel::marks;
use super::recheck::{Finalists, Recheck};
use super::view::{Reach, SUM_SLACK};
use super::waiting::Waiting;
use super::walls::Outlook;
use crate::buffer::resize;
use crate::distance::raise;
use crate::error::{Error, Result};
use crate::points::Query;
use crate::select::threshold;
use crate::simd::{Network, Simd, dispatch};

/// Waiting rows beyond k at which all are re-checked, which bounds their memory.
const MOST_WAITING: usize = 4096;
/// A guess at the cycles that a waiting row costs in each round, with its keeping.
pub const WAITING_CYCLES: f64 = 24.0;
/// The scores that one word of marks covers.
pub const MARKS: usize = 64;

pub struct Probe<'a, 'q> {
    pub query: &'a mut Query<'q>,
    pub view: &'a [f64],
    pub outlook: Outlook<'a>,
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
    pub is_indulged: bool,
    pub gave_up: bool,
    reach: Reach,
    p: f64,
    /// The rows to re-check in a round, and how many more may wait before the next.
    best: usize,
    round: usize,
    /// The rows that still waited after the last round.
    lasting: usize,
}

/// A probe's memory, which the next one takes over.
#[derive(Default)]
pub struct Kit(Coded, Waiting, Finalists);

impl Kit {
    /// Whether it is small enough to keep for later calls.
    pub fn is_light(&self) -> bool {
        self.1.room() <= 2048
    }
}

/// Turns the bits of any float32 into a number that orders as it does, and back.
#[inline(always)]
pub fn ordered(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

/// The least score at each place of every `step`-th block, as `ordered` gives it.
#[inline(always)]
fn bucket_minima<S: Simd>(s: S, blocks: &[[u32; MARKS]], step: usize, out: &mut [i32; MARKS]) {
    let (lanes, mut bits) = (S::SHAPE.lanes, [0; MARKS]);
    let mut least = [s.splat(f32::INFINITY.to_bits()); MARKS / 4];
    for block in blocks.iter().step_by(step) {
        for (least, scores) in least.iter_mut().zip(block.chunks_exact(lanes)) {
            *least = s.min(*least, s.load(scores));
        }
    }
    for (&least, bits) in least.iter().zip(bits.chunks_exact_mut(lanes)) {
        s.store(least, bits);
    }
    for (out, bits) in out.iter_mut().zip(bits) {
        *out = ordered(bits as i32);
    }
}

/// A value that more than `n`, which is below 16, do not exceed, and few more.
#[inline(always)]
fn nth_least(network: impl Network, values: &[i32; MARKS], n: usize) -> i32 {
    let mut unsigned = [0; MARKS];
    for (out, value) in unsigned.iter_mut().zip(values) {
        *out = (value ^ i32::MIN) as u32;
    }
    let [a, b, c, d]: [[[u32; 8]; 2]; 4] = zerocopy::transmute!(unsigned);
    let least = if n < 4 {
        // So few are seldom at the same place in two of these.
        let lesser = std::convert::identity(
            #[inline(always)]
            |half: usize| {
                let (low, high) =
                    (network.order([a[half], b[half]]), network.order([c[half], d[half]]));
                network.order([low[0], high[0]])[0]
            },
        );
        network.sort([lesser(0), lesser(1)])
    } else {
        let first = network.merge(network.sort(a), network.sort(b));
        network.merge(first, network.merge(network.sort(c), network.sort(d)))
    };
    least.as_flattened()[n] as i32 ^ i32::MIN
}

impl<'a, 'q> Probe<'a, 'q> {
    pub fn new(
        query: &'a mut Query<'q>,
        (view, reach): (&'a [f64], Reach),
        (p, outlook): (f64, Outlook<'a>),
        Kit(coded, waiting, finalists): &'a mut Kit,
    ) -> Result<Self> {
        let best = if query.found.k() == usize::MAX { 256 } else { query.found.k() };
        // The longer the rows, the more a re-check costs beside keeping a row, so the rarer it is.
        let round = best.next_multiple_of(8) * (1 + query.point.len() / 32).clamp(2, 12);
        coded.resize(view.len())?;
        finalists.clear();
        waiting.clear();
        waiting.full = round;
        Ok(Self {
            radius: reach.of(query.found.limit()),
            query,
            view,
            outlook,
            coded,
            finalists,
            terms: Terms::default(),
            waiting,
            centre_gap: 0.0,
            spent: 0.0,
            tiles_passed: 0,
            is_indulged: false,
            gave_up: false,
            reach,
            p,
            best,
            round,
            lasting: 0,
        })
    }

    /// Whether a cell, whose views reach this far from its centre, may hold a row that matters.
    #[inline(always)]
    pub fn needs(&self, cell: usize, outer: f64) -> bool {
        let inner = self.outlook.gaps[cell] * (1.0 - SUM_SLACK) - self.radius;
        (inner <= outer) & !self.outlook.hides(cell, self.radius) & !self.gave_up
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
    /// The query gives up if that leaves more than `most` rows.
    pub fn seed(
        &mut self,
        (scores, lanes): (&[[u32; MARKS]], usize),
        row_of: impl Fn(usize) -> u32,
        most: usize,
        recheck: &mut Recheck,
    ) -> Result<()> {
        // If some buckets each hold a score up to a value, at least as many scores are that low.
        // A few more than k usually leave nothing for a second pass to find.
        let wanted = self.best + self.best / 4 + 1;
        let (blocks, least) = ((3 * wanted * lanes).div_ceil(MARKS), &mut recheck.scratch.minima);
        resize(least, blocks.min(scores.len()), [0; MARKS])?;
        let mut high = dispatch!(recheck.isa, s => {
            for (number, least) in least.iter_mut().enumerate() {
                bucket_minima(s, &scores[number..], blocks, least);
            }
            let high = match &least[..] {
                [least] if wanted <= 16 => nth_least(s.network(), least, wanted - 1),
                _ => threshold(least.as_flattened(), wanted),
            };
            f32::from_bits(ordered(high) as u32).min(self.cut())
        });
        let mut low = None;
        while low.is_none_or(|low| low < high) {
            resize(&mut recheck.scratch.hits, scores.len(), (0, 0))?;
            dispatch!(recheck.isa, s => {
                let (hits, mut count) = (&mut recheck.scratch.hits[..], 0);
                for (number, scores) in scores.iter().enumerate() {
                    let taken = low.map_or(0, #[inline(always)] |low| marks(s, scores, low));
                    let fresh = marks(s, scores, high) & !taken;
                    hits[count] = (number, fresh);
                    count += usize::from(fresh != 0);
                }
                if hits[..count].iter().map(|hit| hit.1.count_ones() as usize).sum::<usize>() > most {
                    (self.gave_up, count) = (true, 0);
                }
                for &(number, marks) in &hits[..count] {
                    self.waiting.keep(&self.terms, marks, &scores[number], #[inline(always)] |i| row_of(number * MARKS + i))?;
                }
                Ok::<(), Error>(())
            })?;
            if low.is_none() || self.waiting.is_full() {
                self.settle(false, recheck)?;
            }
            (low, high) = (Some(high), self.cut());
        }
        Ok(())
    }

    /// Offers every row that can still matter.
    pub fn finish(&mut self, recheck: &mut Recheck) -> Result<()> {
        self.settle(true, recheck)?;
        if self.gave_up { Ok(()) } else { recheck.finish(self.query, self.finalists).map(drop) }
    }

    /// Re-checks the most promising rows, or `all` that can still matter, best first.
    pub fn settle(&mut self, all: bool, recheck: &mut Recheck) -> Result<()> {
        let all = all || self.query.found.k() == usize::MAX;
        // Rows that have outlasted a round are likely to need a re-check in the end, and the sooner
        // they have it, the sooner the limit falls.
        let mut best = self.best + self.lasting / 16;
        while self.waiting.len() > 0 {
            let (bounds, rows) = (self.waiting.bounds(), self.waiting.rows());
            let last = if recheck.is_worth_choosing(best, rows.len()) {
                dispatch!(recheck.isa, _ => threshold(bounds, best))
            } else {
                i32::MAX
            };
            let chosen = rows.iter().zip(bounds).map(|(&row, &bound)| (row, bound <= last));
            let waited = rows.len();
            let (count, cycles) = recheck.offer(chosen, self.query, self.finalists)?;
            self.spent += WAITING_CYCLES * waited as f64 + cycles;
            let was_limited = self.radius.is_finite();
            self.radius = self.reach.of(self.query.found.limit());
            self.waiting.retain(last, self.largest_key());
            if was_limited && recheck.patience.is_stuck((count, cycles), waited, self.waiting.len())
            {
                self.gave_up = true;
                return Ok(self.waiting.clear());
            }
            if !all && self.waiting.len() <= MOST_WAITING + self.best {
                break;
            }
            best = 2 * best + 4;
        }
        self.lasting = self.waiting.len();
        self.waiting.full = self.waiting.len() * 3 / 2 + self.round;
        Ok(())
    }
}
