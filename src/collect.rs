//! The best rows seen so far for one query: its k nearest, or all within a limit.
//!
//! Every search offers rows to a [`Collector`] and asks it what can still matter. For k = 1 it
//! keeps the best so far, and for another small k, rows that may matter go on a ladder. Otherwise they are appended to a buffer, which is cut back
//! to k when it fills.

use std::hint::select_unpredictable;

use crate::buffer::{filled, reserve, resize};
use crate::error::{Error, Result};
use crate::ladder::{Ladder, PLACES, RUNGS};
use crate::select::threshold;
use crate::simd::{Network, Simd, above, with};

/// The most rows in one offer.
pub const OFFER: usize = 32;
/// Up to this many rows of an offer climb the ladder one at a time.
const FEW_MARKS: u32 = 6;
/// Fewer neighbours than this are simply sorted.
const FEWEST_BUCKETED: usize = 16;

/// A key is a distance before its final root. It is never negative or NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    pub key: f64,
    pub row: u32,
}

impl Neighbor {
    /// The one order: by key, then by row.
    #[inline(always)]
    pub fn rank(&self) -> u128 {
        u128::from(self.key.to_bits()) << 64 | u128::from(self.row)
    }
}

/// The places of the bits that are set, ascending.
#[inline(always)]
fn ones(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let place = (bits != 0).then_some(bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(place)
        },
    )
}

pub struct Collector {
    /// Where there is one, `found` is only its scratch.
    ladder: Option<Box<Ladder>>,
    k: usize,
    /// No larger key can matter.
    limit: f64,
    /// Nothing that ranks after this can matter. Only a cut updates it, unless k is 1.
    worst: Neighbor,
    /// Added to the rows offered: an index has several parts, each numbered from 0.
    base: u32,
    found: Vec<Neighbor>,
    len: usize,
    /// The length at which to cut; the buffer holds one more offer than this.
    full: usize,
    failure: Option<Error>,
    /// Scratch for thinning and for sorting.
    tops: Vec<i32>,
    sorted: Vec<Neighbor>,
}

const NOBODY: Neighbor = Neighbor { key: f64::INFINITY, row: u32::MAX };

impl Collector {
    /// `k` is `usize::MAX` to keep every row within the limit.
    pub fn new(k: usize) -> Result<Self> {
        let room = if (2..RUNGS).contains(&k) || k == usize::MAX { PLACES } else { 2 * k + OFFER };
        let mut collector = Self {
            ladder: (2..RUNGS).contains(&k).then(|| Box::new(Ladder::new(k))),
            k,
            limit: 0.0,
            worst: NOBODY,
            base: 0,
            found: filled(room, NOBODY)?,
            len: 0,
            full: 0,
            failure: None,
            tops: Vec::new(),
            sorted: Vec::new(),
        };
        if (RUNGS..usize::MAX).contains(&k) {
            reserve(&mut collector.tops, room)?;
        }
        collector.restart(f64::INFINITY);
        Ok(collector)
    }

    /// Makes ready for a new query, for which no key above `limit` matters.
    #[inline(always)]
    pub fn restart(&mut self, limit: f64) {
        if let Some(ladder) = &mut self.ladder {
            ladder.clear();
        }
        (self.len, self.base, self.full) = (0, 0, self.k.min(self.found.len() - OFFER));
        (self.limit, self.worst) = (limit, Neighbor { key: limit, ..NOBODY });
    }

    pub fn set_base(&mut self, base: u32) {
        self.base = base;
    }

    pub fn k(&self) -> usize {
        self.k
    }

    #[inline(always)]
    pub fn limit(&self) -> f64 {
        self.limit
    }

    /// Learns that k rows, which will be offered, have keys of at most `limit`.
    #[inline(always)]
    pub fn tighten(&mut self, limit: f64) {
        self.limit = if limit < self.limit { limit } else { self.limit };
    }

    /// Whether rows from `first_row` on, with keys of `bound` or more, cannot matter. The row
    /// number keeps ties without visiting every duplicate.
    #[inline(always)]
    pub fn excludes(&mut self, bound: f64, first_row: u32) -> bool {
        self.sharpen(bound);
        bound > self.limit
            || Neighbor { key: bound, row: first_row + self.base }.rank() > self.worst.rank()
    }

    /// Whether k rows with a key of 0 are known to be in hand.
    #[inline(always)]
    pub fn has_only_zeros(&mut self) -> bool {
        if self.limit > f64::MIN_POSITIVE {
            return false;
        }
        self.sharpen(0.0);
        self.worst.key == 0.0 && self.worst.row != NOBODY.row
    }

    /// Brings `worst` up to date if the ladder cannot tell this key from the k-th.
    #[inline(always)]
    fn sharpen(&mut self, key: f64) {
        if self.ladder.as_ref().is_some_and(|ladder| ladder.blurs(key)) {
            self.cut();
        }
    }

    /// Offers one row. A NaN key is dropped.
    #[inline(always)]
    pub fn offer<S: Simd>(&mut self, s: S, key: f64, row: u32) {
        self.offer_marked(s, &[key], &[row], 1, u32::from(key <= self.limit));
    }

    /// Offers the first `count` of `W` rows. NaN keys are dropped.
    #[inline(always)]
    pub fn offer_tile<S: Simd, const W: usize>(
        &mut self,
        s: S,
        keys: &[f64; W],
        rows: &[u32; W],
        count: usize,
    ) {
        if W == OFFER && self.k == 1 && self.limit == f64::INFINITY && count >= W {
            self.tighten(above_least(s.network(), keys));
        }
        let present = ((1u64 << count.min(W)) - 1) as u32;
        self.offer_marked(s, keys, rows, count, s.keys_at_most(keys, self.limit) & present);
    }

    /// `marks` has the rows within the limit.
    #[inline(always)]
    fn offer_marked<S: Simd, const W: usize>(
        &mut self,
        s: S,
        keys: &[f64; W],
        rows: &[u32; W],
        count: usize,
        mut marks: u32,
    ) {
        const { assert!(W <= OFFER) };
        if marks == 0 {
            return;
        }
        let (worst, base) = (self.worst, self.base);
        if self.k == 1 {
            for i in ones(marks) {
                let other = Neighbor { key: keys[i % W], row: rows[i % W] + base };
                self.worst =
                    select_unpredictable(other.rank() < self.worst.rank(), other, self.worst);
            }
            return self.tighten(self.worst.key);
        }
        if worst.row != NOBODY.row && self.limit == worst.key {
            // Without this, each tile of duplicates would fill the buffer.
            for i in ones(marks) {
                marks ^=
                    u32::from((keys[i % W] == worst.key) & (rows[i % W] + base > worst.row)) << i;
            }
        }
        let many = W == OFFER && count >= W && marks.count_ones() > FEW_MARKS;
        let marked = ones(marks).map(
            #[inline(always)]
            |i| Neighbor { key: keys[i % W], row: rows[i % W] + base },
        );
        if let Some(ladder) = &mut self.ladder {
            if many {
                ladder.merge(s.network(), keys, rows, base);
            } else {
                ladder.insert(s, marked);
            }
            self.limit = if ladder.limit() < self.limit { ladder.limit() } else { self.limit };
            if ladder.is_full() {
                self.cut();
            }
            return;
        }
        let (found, mut len) = (&mut self.found[..], self.len);
        for neighbor in marked {
            found[len] = neighbor;
            len += 1;
        }
        self.len = len;
        if len >= self.full {
            self.make_room_with(s);
        }
    }

    #[inline(never)]
    fn make_room_with<S: Simd>(&mut self, s: S) {
        with!(s => self.make_room());
    }

    /// Makes room: by dropping rows that cannot matter, or by growing if there are fewer than k.
    #[inline(always)]
    fn make_room(&mut self) {
        if self.len >= self.k {
            self.thin();
            if self.len > self.k + self.k / 4 + 2 {
                self.cut();
            }
            self.full = self.full.max(self.k + self.k / 2);
        } else if let Err(error) = reserve(&mut self.found, self.len) {
            (self.failure, self.len, self.limit) = (Some(error), 0, -1.0);
        } else {
            self.found.resize(self.found.len() + self.len, NOBODY);
            self.full = self.found.len() - OFFER;
        }
    }

    /// Drops most of the rows beyond the k-th without ordering any.
    #[inline(always)]
    fn thin(&mut self) {
        let found = &mut self.found[..self.len];
        self.tops.resize(found.len(), 0);
        for (top, neighbor) in self.tops.iter_mut().zip(&*found) {
            *top = (neighbor.key.to_bits() >> 32) as i32;
        }
        let top = threshold(&self.tops, self.k) as u64;
        self.limit = self.limit.min(f64::from_bits(top << 32 | u64::from(u32::MAX)));
        let (limit, mut kept) = (self.limit, 0);
        for i in 0..found.len() {
            let neighbor = found[i];
            found[kept] = neighbor;
            kept += usize::from(neighbor.key <= limit);
        }
        self.len = kept;
    }

    /// Keeps the best k, and learns the worst of them exactly.
    #[inline(never)]
    fn cut(&mut self) {
        if let Some(ladder) = &mut self.ladder {
            self.len = ladder.best(self.limit, &mut self.found);
            ladder.refill(&self.found[..self.len]);
        } else if self.len >= self.k {
            self.found[..self.len].select_nth_unstable_by_key(self.k - 1, Neighbor::rank);
        }
        if self.len >= self.k {
            self.worst = self.found[self.k - 1];
            (self.limit, self.len) = (self.limit.min(self.worst.key), self.k);
        }
    }

    /// Drops the rows of the current part, which will all be offered again. The limit still holds.
    /// For k = 1, a row that comes twice does no harm.
    pub fn forget_part(&mut self) {
        if let Some(ladder) = &self.ladder {
            self.len = ladder.all(self.limit, &mut self.found);
        }
        let mut kept = 0;
        for i in 0..self.len {
            self.found[kept] = self.found[i];
            kept += usize::from(self.found[i].row < self.base);
        }
        self.found[..kept].sort_unstable_by_key(Neighbor::rank);
        self.len = kept.min(self.k);
        if let Some(ladder) = &mut self.ladder {
            ladder.refill(&self.found[..self.len]);
        }
        self.cut();
    }

    /// The neighbours, in order.
    #[inline(always)]
    pub fn finish(&mut self) -> Result<&[Neighbor]> {
        if self.k == 1 {
            return Ok(
                &std::slice::from_ref(&self.worst)[..usize::from(self.worst.row != NOBODY.row)]
            );
        }
        let Some(ladder) = &self.ladder else { return self.sort() };
        let count = ladder.best(self.limit, &mut self.found);
        Ok(&self.found[..count])
    }

    fn sort(&mut self) -> Result<&[Neighbor]> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let count = self.len.min(self.k);
        if self.len < FEWEST_BUCKETED {
            self.found[..self.len].sort_unstable_by_key(Neighbor::rank);
            return Ok(&self.found[..count.min(self.len)]);
        }
        resize(&mut self.sorted, self.len, NOBODY)?;
        resize(&mut self.tops, 3 * self.len + 1, 0)?;
        sort_first(count, &self.found[..self.len], &mut self.sorted, &mut self.tops);
        Ok(&self.sorted[..count])
    }
}

/// A key a little above the least of these. It is NaN if they all are.
#[inline(always)]
fn above_least<const W: usize>(n: impl Network, keys: &[f64; W]) -> f64 {
    let mut least = [u32::MAX; 8];
    for &eight in keys.as_chunks().0 {
        [least, _] = n.order([least, n.label(eight, 0, 7)]);
    }
    above(n.least(least) | 7)
}

/// Puts the first `count` of `found` in order, at the start of `out`. Keys are dealt into buckets
/// of equal width, which leaves few to compare. `scratch` has 3 places for each, and one more.
fn sort_first(count: usize, found: &[Neighbor], out: &mut [Neighbor], scratch: &mut [i32]) {
    /// More than this in a bucket are not sorted by insertion.
    const CROWD: i32 = 12;
    let bits = found.iter().map(|neighbor| neighbor.key.to_bits());
    let (low, high) = bits.fold((u64::MAX, 0), |(low, high), bits| (low.min(bits), high.max(bits)));
    let (low, high) = (f64::from_bits(low), f64::from_bits(high).min(f64::MAX));
    let (buckets, ends) = scratch.split_at_mut(found.len());
    let last = (ends.len() - 1).min(i32::MAX as usize) as f64;
    let scale = (last / (high - low)).abs().min(f64::MAX);
    ends.fill(0);
    for (bucket, neighbor) in buckets.iter_mut().zip(found) {
        let place = (neighbor.key - low) * scale;
        // Adding 2^52 leaves the nearest whole number in the low bits.
        *bucket =
            ((if place < last { place } else { last }) + 4_503_599_627_370_496.0).to_bits() as i32;
        ends[*bucket as usize] += 1;
    }
    let crowded = ends.iter().fold(false, |any, &size| any | (size > CROWD));
    ends.iter_mut().fold(0, |sum, end| sum + std::mem::replace(end, sum));
    for (&bucket, &neighbor) in buckets.iter().zip(found) {
        let end = &mut ends[bucket as usize];
        out[*end as usize] = neighbor;
        *end += 1;
    }
    let ends = &ends[..=ends.partition_point(|&end| (end as usize) < count)];
    if crowded {
        for (start, end) in std::iter::once(0).chain(ends.iter().copied()).zip(ends) {
            if end - start > CROWD {
                out[start as usize..*end as usize].sort_unstable_by_key(Neighbor::rank);
            }
        }
    }
    let out = &mut out[..ends[ends.len() - 1] as usize];
    for next in 1..out.len() {
        let (neighbor, mut at) = (out[next], next);
        while at > 0 && out[at - 1].rank() > neighbor.rank() {
            out[at] = out[at - 1];
            at -= 1;
        }
        out[at] = neighbor;
    }
}

#[test]
fn fuzz_offers_of_keys_that_nearly_tie() {
    use crate::simd::{Isa, dispatch};
    let rounds = std::env::var("NEARKIN_FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
    for (isa, seed) in
        Isa::allowed().unwrap().into_iter().flat_map(|isa| (0..rounds).map(move |seed| (isa, seed)))
    {
        let mut random = fastrand::Rng::with_seed(seed);
        let (k, steps) = (random.usize(1..20), 1 << random.u32(..10));
        let step = [f64::EPSILON, 1e-5, 1e-3, 1.0][random.usize(..4)];
        let (mut found, mut all) = (Collector::new(k).unwrap(), Vec::new());
        let limit = if random.bool() { f64::INFINITY } else { 1.0 + step * f64::from(steps / 8) };
        found.restart(limit);
        let mut tiles: Vec<u32> = (0..random.u32(..30)).collect();
        random.shuffle(&mut tiles);
        for tile in tiles {
            let keys: [f64; OFFER] = std::array::from_fn(|_| match random.usize(..40) {
                0 => -f64::NAN,
                1 => f64::INFINITY,
                _ => 1.0 + step * f64::from(random.u32(..steps)),
            });
            let rows = std::array::from_fn(|i| tile * OFFER as u32 + i as u32);
            let count = random.usize(..3 * OFFER);
            let offered =
                keys.iter().zip(rows).take(count).map(|(&key, row)| Neighbor { key, row });
            all.extend(offered.filter(|neighbor| neighbor.key <= limit));
            let least = keys.into_iter().fold(f64::INFINITY, f64::min);
            if random.bool() || !found.excludes(least, rows[0]) {
                dispatch!(isa, s => found.offer_tile(s, &keys, &rows, count));
            }
        }
        all.sort_by_key(Neighbor::rank);
        all.truncate(k);
        assert_eq!(found.finish().unwrap(), all, "seed {seed}, {}", isa.name());
    }
}
