//! The best rows seen so far for one query: its k nearest, or all within a limit.
//!
//! Every search offers rows to a [`Collector`] and asks it what can still matter. Rows that may
//! matter are appended to a buffer, which is cut back to k when it fills. For small k a "ladder"
//! follows the k-th key after every row without a branch: each of its sorted rungs holds the top
//! bits of a key, and the place of that key in the buffer.

use crate::buffer::reserve;
use crate::error::{Error, Result};
use crate::select::threshold;
use crate::simd::Simd;

/// The most rows in one offer.
pub const OFFER: usize = 32;
const RUNGS: usize = 16;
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
    entries: Vec<u64>,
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
            found: crate::buffer::filled(room, NOBODY)?,
            len: 0,
            full: 0,
            failure: None,
            tops: Vec::new(),
            entries: Vec::new(),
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

    /// Whether rows from `first_row` on, with keys of `bound` or more, cannot matter. The row
    /// number keeps ties without visiting every duplicate.
    #[inline(always)]
    pub fn excludes(&mut self, bound: f64, first_row: u32) -> bool {
        if self.k < RUNGS
            && self.len > self.k
            && coarse(bound) | PLACE == self.ladder[self.k - 1] | PLACE
        {
            self.thin();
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
            self.limit = self.limit.min(first_limit(keys, self.k));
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
            self.make_room();
        }
    }

    /// Makes room: by dropping rows that cannot matter, or by growing if there are fewer than k.
    #[inline(never)]
    fn make_room(&mut self) {
        if self.len >= self.k {
            self.thin();
            if self.k < RUNGS || self.len > self.k + self.k / 4 {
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

    /// Drops most of the rows beyond the k-th, of which there are at least k, without ordering any.
    fn thin(&mut self) {
        let found = &mut self.found[..self.len];
        if self.k >= RUNGS {
            self.tops.clear();
            self.tops.extend(found.iter().map(|neighbor| (neighbor.key.to_bits() >> 32) as i32));
            let top = threshold(&self.tops, self.k) as u64;
            self.limit = self.limit.min(f64::from_bits(top << 32 | u64::from(u32::MAX)));
        }
        let mut kept = 0;
        for i in 0..found.len() {
            let neighbor = found[i];
            found[kept] = neighbor;
            kept += usize::from(neighbor.key <= self.limit);
        }
        self.len = kept;
    }

    /// Keeps the best k, and learns the worst of them exactly.
    #[inline(never)]
    fn cut(&mut self) {
        if self.len >= self.k {
            let found = &mut self.found[..self.len];
            self.worst = *found.select_nth_unstable_by_key(self.k - 1, Neighbor::rank).1;
            (self.limit, self.len) = (self.limit.min(self.worst.key), self.k);
        }
        self.rebuild_ladder();
    }

    fn rebuild_ladder(&mut self) {
        if self.k < RUNGS {
            let found = &mut self.found[..self.len];
            found.sort_unstable_by_key(Neighbor::rank);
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
        self.rebuild_ladder();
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
            let (found, sorted) = self.found.split_at_mut(PLACE as usize + 1);
            for (neighbor, rung) in sorted.iter_mut().zip(&self.ladder[..count]) {
                *neighbor = found[(rung & PLACE) as usize];
            }
            return Ok(&sorted[..count]);
        }
        if self.len > self.k {
            self.thin();
        }
        sort(&mut self.found, self.len, &mut self.entries)?;
        Ok(&self.found[..count.min(self.len)])
    }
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

/// Sorts the first `len` neighbours. Words sort much faster than ranks, so words are tried first.
fn sort(found: &mut Vec<Neighbor>, len: usize, entries: &mut Vec<u64>) -> Result<()> {
    if len > 20 {
        entries.clear();
        reserve(entries, len)?;
        let bits = |neighbor: &Neighbor| neighbor.key.to_bits();
        // The keys of whole numbers tie often, but have room for the row in their low half.
        if found[..len].iter().all(|neighbor| bits(neighbor) as u32 == 0) {
            entries.extend(found[..len].iter().map(|n| bits(n) | u64::from(n.row)));
            entries.sort_unstable();
            for (out, &entry) in found.iter_mut().zip(&*entries) {
                *out = Neighbor { key: f64::from_bits(entry >> 32 << 32), row: entry as u32 };
            }
            return Ok(());
        }
        let place = len.next_power_of_two() as u64 - 1;
        entries.extend((0..).zip(&found[..len]).map(|(i, n)| bits(n) & !place | i));
        entries.sort_unstable();
        let room = found.len().max(2 * len);
        reserve(found, room - found.len())?;
        found.resize(room, NOBODY);
        found.copy_within(..len, len);
        for (i, entry) in entries.iter().enumerate() {
            found[i] = found[len + (entry & place) as usize];
        }
        for run in found[..len].chunk_by_mut(|a, b| bits(a) ^ bits(b) <= place) {
            run.sort_unstable_by_key(Neighbor::rank);
        }
    } else {
        found[..len].sort_unstable_by_key(Neighbor::rank);
    }
    Ok(())
}
