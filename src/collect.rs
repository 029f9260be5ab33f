//! The best rows seen so far for one query: its k nearest, or all within a limit.
//!
//! Every search offers rows to a [`Collector`] and asks it what can still matter. Rows that may
//! matter are appended to a buffer, which is cut back to k when it fills. For small k a "ladder"
//! follows the k-th key after every row without a branch: each of its sorted rungs holds the top
//! bits of a key, and the place of that key in the buffer.

use crate::buffer::{filled, reserve, resize};
use crate::error::{Error, Result};
use crate::select::threshold;
use crate::simd::{Simd, with};

/// The most rows in one offer.
pub const OFFER: usize = 32;
const RUNGS: usize = 16;
/// Fewer neighbours than this are simply sorted.
const FEWEST_BUCKETED: usize = 16;
/// The bits of a rung that hold a place in the buffer.
const PLACE: u32 = 127;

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

/// The top bits of a key, which order as the keys do.
#[inline(always)]
fn coarse(key: f64) -> u32 {
    (key.to_bits() >> 31) as u32
}

pub struct Collector {
    ladder: [u32; RUNGS],
    k: usize,
    /// No larger key can matter.
    limit: f64,
    /// Nothing that ranks after this can matter. Only a cut updates it.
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
        let room =
            if k < RUNGS || k == usize::MAX { PLACE as usize + 1 + RUNGS } else { 2 * k + OFFER };
        let mut collector = Self {
            ladder: [u32::MAX; RUNGS],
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
    pub fn restart(&mut self, limit: f64) {
        (self.ladder, self.len, self.base) = ([u32::MAX; RUNGS], 0, 0);
        (self.limit, self.worst) = (limit, Neighbor { key: limit, ..NOBODY });
        self.full = match self.k {
            ..RUNGS => PLACE as usize + 1 - OFFER,
            k => k.min(self.found.len() - OFFER),
        };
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
        self.limit = self.limit.min(limit);
    }

    /// Whether rows from `first_row` on, with keys of `bound` or more, cannot matter. The row
    /// number keeps ties without visiting every duplicate.
    #[inline(always)]
    pub fn excludes(&mut self, bound: f64, first_row: u32) -> bool {
        if self.k < RUNGS
            && self.len > self.k
            && coarse(bound) | PLACE == self.ladder[self.k - 1] | PLACE
        {
            self.cut();
        }
        bound > self.limit
            || Neighbor { key: bound, row: first_row + self.base }.rank() > self.worst.rank()
    }

    /// Offers one row. A NaN key is dropped.
    #[inline(always)]
    pub fn offer<S: Simd>(&mut self, s: S, key: f64, row: u32) {
        self.offer_marked(s, &[key], &[row], u32::from(key <= self.limit));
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
        if W == OFFER && self.len == 0 && count >= W {
            self.tighten(first_limit(keys, self.k));
        }
        let present = ((1u64 << count.min(W)) - 1) as u32;
        self.offer_marked(s, keys, rows, s.keys_at_most(keys, self.limit) & present);
    }

    #[inline(always)]
    fn offer_marked<S: Simd, const W: usize>(
        &mut self,
        s: S,
        keys: &[f64; W],
        rows: &[u32; W],
        mut marks: u32,
    ) {
        const { assert!(W <= OFFER) };
        if marks == 0 {
            return;
        }
        let (mut ladder, mut len) = (self.ladder, self.len);
        let (found, worst, base, small) =
            (&mut self.found[..], self.worst, self.base, self.k < RUNGS);
        while marks != 0 {
            let i = marks.trailing_zeros() as usize % W;
            marks &= marks - 1;
            let (key, row) = (keys[i], rows[i] + base);
            if key.to_bits() == worst.key.to_bits() && row > worst.row {
                continue;
            }
            if small {
                ladder = s.insert(ladder, coarse(key) & !PLACE | len as u32);
            }
            found[len] = Neighbor { key, row };
            len += 1;
        }
        (self.ladder, self.len) = (ladder, len);
        if small {
            // The largest key with the k-th rung's top bits: NaN while that rung is empty.
            let above =
                f64::from_bits(u64::from(self.ladder[self.k - 1] | PLACE) << 31 | (u64::MAX >> 33));
            self.limit = if above < self.limit { above } else { self.limit };
        }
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
            if self.k >= RUNGS {
                self.thin();
            }
            if self.k < RUNGS || self.len > self.k + self.k / 4 + 2 {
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
        if self.k >= RUNGS {
            self.tops.resize(found.len(), 0);
            for (top, neighbor) in self.tops.iter_mut().zip(&*found) {
                *top = (neighbor.key.to_bits() >> 32) as i32;
            }
            let top = threshold(&self.tops, self.k) as u64;
            self.limit = self.limit.min(f64::from_bits(top << 32 | u64::from(u32::MAX)));
        }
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
        if self.k < RUNGS {
            self.sort_few();
        } else if self.len >= self.k {
            self.found[..self.len].select_nth_unstable_by_key(self.k - 1, Neighbor::rank);
        }
        if self.len >= self.k {
            self.worst = self.found[self.k - 1];
            (self.limit, self.len) = (self.limit.min(self.worst.key), self.k);
        }
        self.rebuild_ladder();
    }

    /// Orders the rows that may be among a small k, and drops the others.
    fn sort_few(&mut self) {
        let edge = self.ladder[self.k - 1] | PLACE;
        let tied = self.ladder.iter().filter(|&&rung| rung <= edge).count().min(self.len);
        if tied < RUNGS {
            // The ladder holds them all, and only ties can be out of order.
            let (found, spare) = self.found.split_at_mut(PLACE as usize + 1);
            let climbed = climb(&self.ladder[..tied], found, spare);
            found[..tied].copy_from_slice(climbed);
            self.len = tied;
        } else {
            self.thin();
        }
        self.found[..self.len].sort_unstable_by_key(Neighbor::rank);
    }

    /// The rows must be in order.
    fn rebuild_ladder(&mut self) {
        if self.k < RUNGS {
            let found = &self.found[..self.len];
            let rung =
                |i: usize| found.get(i).map_or(u32::MAX, |n| coarse(n.key) & !PLACE | i as u32);
            self.ladder = std::array::from_fn(rung);
        }
    }

    /// Drops the rows of the current part, which will all be offered again. The limit still holds.
    pub fn forget_part(&mut self) {
        let mut kept = 0;
        for i in 0..self.len {
            self.found[kept] = self.found[i];
            kept += usize::from(self.found[i].row < self.base);
        }
        self.len = kept;
        self.found[..kept].sort_unstable_by_key(Neighbor::rank);
        self.rebuild_ladder();
        self.cut();
    }

    /// The neighbours, in order.
    pub fn finish(&mut self) -> Result<&[Neighbor]> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let count = self.len.min(self.k);
        let distinct =
            |ladder: &[u32]| ladder.windows(2).fold(true, |all, w| all & (w[0] ^ w[1] > PLACE));
        if self.k < RUNGS && distinct(&self.ladder[..=count]) {
            let (found, spare) = self.found.split_at_mut(PLACE as usize + 1);
            return Ok(climb(&self.ladder[..count], found, spare));
        }
        if self.k < RUNGS {
            self.sort_few();
            return Ok(&self.found[..count.min(self.len)]);
        }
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

/// Copies the neighbours on these rungs to `out`, in their order.
#[inline(always)]
fn climb<'a>(rungs: &[u32], found: &[Neighbor], out: &'a mut [Neighbor]) -> &'a [Neighbor] {
    for (neighbor, rung) in out.iter_mut().zip(rungs) {
        *neighbor = found[(rung & PLACE) as usize];
    }
    &out[..rungs.len()]
}

/// A key that at least k of a whole tile's do not exceed: the largest of the least keys in k or
/// more buckets. It is NaN if that is not worth finding, or if a bucket has no key.
#[inline(always)]
fn first_limit<const W: usize>(keys: &[f64; W], k: usize) -> f64 {
    if k > 8 {
        return f64::NAN;
    }
    let mut least = [u32::MAX; 8];
    for keys in keys.as_chunks::<8>().0 {
        least = std::array::from_fn(|i| least[i].min((keys[i].to_bits() >> 32) as u32));
    }
    let join = |a: u32, b: u32, buckets: usize| if k > buckets { a.max(b) } else { a.min(b) };
    let fours: [u32; 4] = std::array::from_fn(|i| join(least[i], least[i + 4], 4));
    let top = join(join(fours[0], fours[2], 2), join(fours[1], fours[3], 2), 1);
    f64::from_bits(u64::from(top) << 32 | u64::from(u32::MAX))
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
