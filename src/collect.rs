//! The best rows seen so far for one query: its k nearest, or all within a limit.
//!
//! Every search offers rows to a [`Collector`] and asks it what can still matter. For k = 1 it
//! keeps the best so far, and for another small k, rows that may matter go on a ladder. Otherwise they are appended to a buffer, which is cut back
//! to k when it fills.

use std::hint::select_unpredictable;

use crate::buffer::{filled, reserve, resize};
use crate::error::{Error, Result};
use crate::ladder::{Ladder, PLACES, RUNGS};
use crate::order::Sorter;
use crate::select::threshold;
use crate::simd::{Isa, Network, Simd, above, with};

/// The most rows in one offer.
pub const OFFER: usize = 32;
/// Up to this many rows of an offer climb the ladder one at a time.
const FEW_MARKS: u32 = 6;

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
    /// Scratch for thinning, and for adding copies.
    tops: Vec<i32>,
    copies: Vec<Neighbor>,
    sorter: Sorter,
}

pub const NOBODY: Neighbor = Neighbor { key: f64::INFINITY, row: u32::MAX };

impl Collector {
    /// `k` is `usize::MAX` to keep every row within the limit.
    pub fn new(k: usize, isa: Isa) -> Result<Self> {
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
            copies: Vec::new(),
            sorter: Sorter::new(isa),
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

    pub fn suits(&self, k: usize, isa: Isa) -> bool {
        self.k == k && std::mem::discriminant(&self.sorter.isa) == std::mem::discriminant(&isa)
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
        if self.ladder.as_ref().is_some_and(|ladder| ladder.blurs(bound)) {
            self.cut();
        }
        bound > self.limit
            || Neighbor { key: bound, row: first_row + self.base }.rank() > self.worst.rank()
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
            self.len = ladder.best(self.limit, &mut self.found, &mut self.sorter);
        } else {
            self.sorter.sort(&mut self.found[..self.len]);
        }
        self.keep_first();
    }

    /// Starts again from the first k of `found`, which are in order.
    fn keep_first(&mut self) {
        if self.len >= self.k {
            self.worst = self.found[self.k - 1];
            (self.limit, self.len) = (self.limit.min(self.worst.key), self.k);
        }
        if let Some(ladder) = &mut self.ladder {
            ladder.refill(&self.found[..self.len]);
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
        self.sorter.sort(&mut self.found[..kept]);
        self.len = kept;
        self.keep_first();
    }

    /// Adds the copies of each row of the current part. `copies` gives a row and then its copies.
    pub fn add_copies<'a>(&mut self, copies: impl Fn(u32) -> &'a [u32]) -> Result<()> {
        if self.k == 1 {
            return Ok(());
        }
        let (k, base, mut all) = (self.k, self.base, std::mem::take(&mut self.copies));
        let (mut level, mut room, mut last) = (f64::NAN, k, u32::MAX);
        all.clear();
        for &Neighbor { key, row } in self.finish()? {
            if key != level {
                (level, room) = (key, k.saturating_sub(all.len()));
            }
            if room == 0 {
                break;
            }
            let (rows, base) =
                if row < base { (&[row][..], 0) } else { (copies(row - base), base) };
            let rows = &rows[..rows.len().min(room)];
            let rows = if last == u32::MAX {
                rows
            } else {
                &rows[..rows.partition_point(|&row| row + base <= last)]
            };
            reserve(&mut all, rows.len())?;
            all.extend(rows.iter().map(|&row| Neighbor { key, row: row + base }));
            // Many points can tie. The k-th row is then one of theirs, and no later row matters.
            if all.len() / 3 > k {
                last = all.select_nth_unstable_by_key(k - 1, Neighbor::rank).1.row;
                all.truncate(k);
            }
            // The first row ranks before all that are to come.
            room -= 1;
        }
        if !all.is_sorted_by_key(Neighbor::rank) {
            self.sorter.sort_ties(&mut all);
        }
        self.len = all.len().min(k);
        if self.len >= self.found.len() - OFFER {
            resize(&mut self.found, self.len + 2 * OFFER, NOBODY)?;
            self.full = self.found.len() - OFFER;
        }
        self.found[..self.len].copy_from_slice(&all[..self.len]);
        self.copies = all;
        Ok(self.keep_first())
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
        let count = if self.len == self.k && ladder.len() == self.k {
            // Nothing has come since `keep_first`.
            self.k
        } else {
            ladder.best(self.limit, &mut self.found, &mut self.sorter)
        };
        Ok(&self.found[..count])
    }

    fn sort(&mut self) -> Result<&[Neighbor]> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let found = &mut self.found[..self.len];
        if !found.is_sorted_by_key(Neighbor::rank) {
            self.sorter.sort(found);
        }
        Ok(&found[..self.len.min(self.k)])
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

#[test]
fn fuzz_offers_of_keys_that_nearly_tie() {
    use crate::simd::dispatch;
    let rounds = std::env::var("NEARKIN_FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
    for (isa, seed) in
        Isa::allowed().unwrap().into_iter().flat_map(|isa| (0..rounds).map(move |seed| (isa, seed)))
    {
        let mut random = fastrand::Rng::with_seed(seed);
        let (k, steps) = (random.usize(1..20), 1 << random.u32(..10));
        let step = [f64::EPSILON, 1e-5, 1e-3, 1.0][random.usize(..4)];
        let (mut found, mut all) = (Collector::new(k, isa).unwrap(), Vec::new());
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

#[test]
fn copies_of_many_tied_points_take_little_memory() {
    let (k, points) = (300, 200);
    let copies: Vec<Vec<u32>> =
        (0..points).map(|first| (first..100_000).step_by(points as usize).collect()).collect();
    let mut found = Collector::new(k, Isa::best().unwrap()).unwrap();
    let key = |row: u32| if row % points == 7 { 0.5 } else { 1.0 };
    (0..points).for_each(|row| found.offer(crate::simd::Portable, key(row), row));
    found.add_copies(|first| &copies[first as usize][..if first == 7 { 20 } else { 500 }]).unwrap();
    assert!(found.copies.capacity() <= 8 * k);
    let near = copies[7][..20].iter().copied();
    let rows = near.chain((0..).filter(|row| row % points != 7)).take(k);
    assert_eq!(
        found.finish().unwrap(),
        rows.map(|row| Neighbor { key: key(row), row }).collect::<Vec<_>>()
    );
}
