//! The best rows for a small k, kept in order without a branch.
//!
//! Rows are appended to a shelf. Each of the sorted rungs holds the top bits of a key, and the place
//! of that key on the shelf. Only keys with equal top bits can be out of order.

use crate::collect::{Neighbor, OFFER};
use crate::order::Sorter;
use crate::simd::{Network, Simd, above, coarse};

/// One more than the largest k, since the rung after the k-th shows whether they tie.
pub const RUNGS: usize = 16;
pub const PLACES: usize = 256;
/// The bits of a rung that hold a place.
const PLACE: u32 = PLACES as u32 - 1;
const EMPTY: u32 = u32::MAX;

#[repr(C, align(64))]
pub struct Ladder {
    rungs: [u32; RUNGS],
    len: usize,
    k: usize,
    /// The shelf. It and the rungs may hold keys that are beyond the limit, or NaN.
    keys: [f64; PLACES],
    rows: [u32; PLACES],
}

impl Ladder {
    pub fn new(k: usize) -> Self {
        Self { rungs: [EMPTY; RUNGS], len: 0, k, keys: [0.0; PLACES], rows: [0; PLACES] }
    }

    pub fn clear(&mut self) {
        (self.rungs, self.len) = ([EMPTY; RUNGS], 0);
    }

    /// The rows on the shelf.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether another offer might not fit.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len > PLACES - OFFER
    }

    /// The largest rung that ties with the k-th.
    #[inline(always)]
    fn edge(&self) -> u32 {
        self.rungs[(self.k - 1) % RUNGS] | PLACE
    }

    /// The largest key with the k-th rung's top bits: NaN while that rung is empty.
    #[inline(always)]
    pub fn limit(&self) -> f64 {
        above(self.edge())
    }

    /// Whether this key is too near the k-th to judge, unless the rows are sorted first.
    #[inline(always)]
    pub fn blurs(&self, key: f64) -> bool {
        coarse(key) | PLACE == self.edge() && self.len > self.k
    }

    /// Takes a few rows, one at a time.
    #[inline(always)]
    pub fn insert<S: Simd>(&mut self, s: S, neighbors: impl Iterator<Item = Neighbor>) {
        let (mut rungs, mut len) = (self.rungs, self.len);
        for Neighbor { key, row } in neighbors {
            rungs = s.insert(rungs, coarse(key) & !PLACE | len as u32);
            (self.keys[len % PLACES], self.rows[len % PLACES]) = (key, row);
            len += 1;
        }
        (self.rungs, self.len) = (rungs, len);
    }

    /// Takes a whole offer at once, with any rows in it that are beyond the limit.
    #[inline(always)]
    pub fn merge(&mut self, n: impl Network, keys: &[f64], rows: &[u32], base: u32) {
        let (keys, first) = (&keys[..OFFER], self.len);
        self.keys[first..][..OFFER].copy_from_slice(keys);
        let shelved = &mut self.rows[first..][..OFFER];
        shelved.copy_from_slice(&rows[..OFFER]);
        if base != 0 {
            shelved.iter_mut().for_each(|row| *row += base);
        }
        let label = std::convert::identity(
            #[inline(always)]
            |at: usize| n.label(keys.as_chunks().0[at / 8], (first + at) as u32, PLACE),
        );
        let mut best = n.merge(n.sort([label(0), label(8)]), n.sort([label(16), label(24)]));
        if first > 0 {
            best = n.merge(best, zerocopy::transmute!(self.rungs));
        }
        self.rungs = zerocopy::transmute!(best);
        self.len += OFFER;
    }

    #[inline(always)]
    fn at(&self, rung: u32) -> Neighbor {
        let place = (rung & PLACE) as usize;
        Neighbor { key: self.keys[place], row: self.rows[place] }
    }

    /// Every row within the limit, in no order.
    pub fn all(&self, limit: f64, out: &mut [Neighbor]) -> usize {
        let mut count = 0;
        for place in 0..self.len {
            out[count] = self.at(place as u32);
            count += usize::from(self.keys[place] <= limit);
        }
        count
    }

    /// Writes the best k within the limit, in order, or as many as there are, and counts them. `out`
    /// is as long as the shelf.
    #[inline(always)]
    pub fn best(&self, limit: f64, out: &mut [Neighbor], sorter: &mut Sorter) -> usize {
        let (mut before, mut tied) = (self.rungs[0], false);
        for (out, &after) in out.iter_mut().zip(&self.rungs[1..=self.k]) {
            *out = self.at(before);
            // Empty rungs tie too.
            tied |= before ^ after <= PLACE;
            before = after;
        }
        if !tied && out[self.k - 1].key <= limit {
            self.k
        } else {
            self.best_of_tied(limit, out, sorter)
        }
    }

    fn best_of_tied(&self, limit: f64, out: &mut [Neighbor], sorter: &mut Sorter) -> usize {
        let (edge, mut count) = (self.edge().min(EMPTY - 1), 0);
        if self.rungs[RUNGS - 1] <= edge {
            count = self.all(limit, out);
            sorter.sort(&mut out[..count]);
        } else {
            for &rung in self.rungs.iter().take_while(|&&rung| rung <= edge) {
                out[count] = self.at(rung);
                count += usize::from(out[count].key <= limit);
            }
            sorter.sort_ties(&mut out[..count]);
        }
        count.min(self.k)
    }

    /// Keeps only these rows, which are in order.
    pub fn refill(&mut self, sorted: &[Neighbor]) {
        self.clear();
        for (place, (rung, neighbor)) in self.rungs.iter_mut().zip(sorted).enumerate() {
            *rung = coarse(neighbor.key) & !PLACE | place as u32;
            (self.keys[place], self.rows[place]) = (neighbor.key, neighbor.row);
        }
        self.len = sorted.len();
    }
}
