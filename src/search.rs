//! The two questions that an index answers: the k nearest rows, and all rows within a radius.

use std::cell::RefCell;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zerocopy::{FromBytes, IntoBytes};

use crate::batch::{Batch, Begin, Deliver};
use crate::collect::Neighbor;
use crate::error::{Result, require};
use crate::index::{Index, MOST_ROWS};
use crate::matrix::Survey;
use crate::pool::Job;
use crate::simd::prefetch_all;
use crate::table::Table;
use crate::vote::{Ballot, Tally};
use crate::within::Within;

/// Queries are sorted this many at a time, which bounds the working memory.
const SLAB: usize = 1 << 19;
/// The same for training rows that are copied out as queries, in values.
const SLAB_VALUES: usize = 1 << 23;

/// Checked queries, ready to be answered.
pub struct Search<'a> {
    index: &'a Index,
    /// None where each training row is a query that leaves itself out.
    queries: Option<Table<'a>>,
    sound_keys: RangeInclusive<f64>,
    can_vanish: bool,
    job: &'a Job<'a>,
}

impl<'a> Search<'a> {
    pub fn new(index: &'a Index, queries: Option<&'a Table>, job: &'a Job<'a>) -> Result<Self> {
        let queries = queries.map(Table::view);
        let count = queries.map_or(0, |queries| queries.shape().0);
        require!(count <= MOST_ROWS, "one call takes at most {MOST_ROWS} queries, got {count}");
        // Queries are not stored, so nobody asks which narrower type would hold them.
        let survey = queries
            .map_or(Ok(index.survey), |queries| index.check(&queries, Survey::WIDE, job))?
            .and(index.survey);
        let (sound_keys, can_vanish) =
            (index.distance.sound_keys(), index.distance.can_vanish(survey.tame()));
        Ok(Self { index, queries, sound_keys, can_vanish, job })
    }

    pub fn count(&self) -> usize {
        self.queries.map_or(self.index.shape().0, |queries| queries.shape().0)
    }

    /// Refuses a `k` out of range before any memory is spent on it, and counts the queries.
    pub fn check_k(index: &Index, queries: Option<&Table>, k: usize) -> Result<usize> {
        let rows = index.shape().0 - usize::from(queries.is_none());
        require!(
            (1..=rows).contains(&k),
            "k must be from 1 to the {rows} rows that can be neighbours, got {k}"
        );
        Ok(queries.map_or(index.shape().0, |queries| queries.shape().0))
    }

    /// Writes `k` distances (keys, if not `rooted`) and rows for each query in `range`.
    pub fn nearest(
        &self,
        range: Range<usize>,
        k: usize,
        rooted: bool,
        distances: &mut [f64],
        rows: &mut [i64],
    ) -> Result<()> {
        Self::check_k(self.index, self.queries.as_ref(), k)?;
        // Sorted queries finish out of order, and atomics let any thread write anywhere.
        let (distances, rows) = (shared(distances), shared(rows));
        let (first, wanted) = (range.start, k + usize::from(self.queries.is_none()));
        let at = |query: usize| (query - first) * k..(query - first + 1) * k;
        let begin = |query: usize| {
            prefetch_all(&distances[at(query)]);
            prefetch_all(&rows[at(query)]);
            f64::INFINITY
        };
        self.each(range, wanted, &begin, &|query, neighbors| {
            let (distances, rows) = (&distances[at(query)], &rows[at(query)]);
            self.first_k(query, neighbors, (k, rooted), |place, distance, row| {
                distances[place].store(distance.to_bits(), Relaxed);
                rows[place].store(row.into(), Relaxed);
                Ok(())
            })
        })
    }

    /// Writes the vote of each query's `k` nearest. No query's neighbours outlive their count.
    pub fn predict(&self, k: usize, ballot: &Ballot, out: &mut [u64]) -> Result<()> {
        thread_local!(static TALLY: RefCell<Tally> = RefCell::default());
        Self::check_k(self.index, self.queries.as_ref(), k)?;
        let (out, width) = (shared(out), ballot.rules.width());
        let wanted = k + usize::from(self.queries.is_none());
        self.each(0..self.count(), wanted, &|_| f64::INFINITY, &|query, neighbors| {
            TALLY.with_borrow_mut(|tally| {
                tally.open(k)?;
                self.first_k(query, neighbors, (k, true), |_, distance, row| {
                    tally.seat(ballot, distance, row.into())
                })?;
                tally.count(ballot, &[k], |_| &out[query * width..][..width])
            })
        })
    }

    /// Hands over the place, distance (or key) and row of a query's `k` nearest, if they are sound.
    #[inline(always)]
    fn first_k(
        &self,
        query: usize,
        neighbors: &[Neighbor],
        (k, rooted): (usize, bool),
        mut take: impl FnMut(usize, f64, u32) -> Result<()>,
    ) -> Result<()> {
        let own = |neighbor: &Neighbor| neighbor.row == query as u32;
        let gap = self.queries.is_none().then(|| neighbors.iter().position(own)).flatten();
        // Checked values always give k neighbours.
        let enough = neighbors.len() >= k + usize::from(gap.is_some());
        require!(enough, "query {query} changed while it was being searched");
        let at = |place: usize| neighbors[place + usize::from(place >= gap.unwrap_or(k))];
        let mut distances = [0.0; 2];
        for place in (0..k).step_by(2) {
            let [a, b] = [at(place), at((place + 1).min(k - 1))];
            distances =
                if rooted { self.index.distance.roots([a.key, b.key]) } else { [a.key, b.key] };
            require!(
                place > 0 || !distances[0].is_nan(),
                "query {query} shares no column with any training row, so nan_euclidean finds it no neighbour"
            );
            take(place, distances[0], a.row)?;
            if place + 1 < k {
                take(place + 1, distances[1], b.row)?;
            }
        }
        self.check_overflow(query, at(k - 1).key, distances[1])
    }

    /// `radii` holds one radius, or one for each query. The boundary is included.
    pub fn within(&self, radii: &[f64]) -> Result<Within> {
        let (count, distance) = (self.count(), &*self.index.distance);
        require!(
            radii.len() == 1 || radii.len() == count,
            "got {} radii for {count} queries",
            radii.len()
        );
        for radius in radii {
            require!(*radius >= 0.0, "a radius must be 0 or more, got {radius}");
        }
        let radius = |query: usize| radii[query.min(radii.len() - 1)];
        let found = Within::new(count, self.job)?;
        let begin = |query| distance.key_beyond(radius(query));
        self.each(0..count, usize::MAX, &begin, &|query, neighbors| {
            let radius = radius(query);
            let rooted = self.others(query, neighbors).map(|n| (distance.root(n.key), n.row));
            found.add(
                query,
                neighbors.len(),
                rooted.filter(|&(distance, _)| distance <= radius),
            )?;
            neighbors.last().map_or(Ok(()), |last| self.check_overflow(query, last.key, 0.0))
        })?;
        Ok(found)
    }

    /// The neighbours, less the query itself if it is a training row.
    #[inline(always)]
    fn others<'n>(
        &self,
        query: usize,
        neighbors: &'n [Neighbor],
    ) -> impl Iterator<Item = &'n Neighbor> {
        let own = if self.queries.is_none() { query as u32 } else { u32::MAX };
        neighbors.iter().filter(move |neighbor| neighbor.row != own)
    }

    fn each(&self, range: Range<usize>, k: usize, begin: Begin, deliver: Deliver) -> Result<()> {
        let (index, job) = (self.index, self.job);
        let engines = &index.engines(range.len(), k, job)?;
        let step = if self.queries.is_some() {
            SLAB
        } else {
            (SLAB_VALUES / index.shape().1).clamp(1024, SLAB)
        };
        for slab in range.clone().step_by(step).map(|start| start..range.end.min(start + step)) {
            let own;
            let (queries, offset) = match &self.queries {
                Some(queries) => (queries.view(), 0),
                None => {
                    own = index.rows(slab.clone(), job)?;
                    (own.view(), slab.start)
                }
            };
            let batch = Batch {
                engines,
                queries: &queries,
                k,
                isa: index.isa,
                begin: &|id| begin(id + offset),
                job,
            };
            batch.run(slab.start - offset..slab.end - offset, &|id, neighbors| {
                if self.can_vanish {
                    self.check_underflow((&queries, id), id + offset, neighbors)?;
                }
                deliver(id + offset, neighbors)
            })?;
        }
        Ok(())
    }

    /// A key that overflowed ranks last, so the answer is right unless it holds one.
    #[inline(always)]
    fn check_overflow(&self, query: usize, key: f64, distance: f64) -> Result<()> {
        require!(
            (key <= *self.sound_keys.end() && distance < f64::INFINITY)
                || self.index.distance.takes_nan(),
            "the distances from query {query} overflow float64, so they cannot be ranked; rescale the data"
        );
        Ok(())
    }

    /// A key that vanished ranks first, so the answer is right if each such row is the query's copy.
    fn check_underflow(
        &self,
        (queries, id): (&Table, usize),
        query: usize,
        neighbors: &[Neighbor],
    ) -> Result<()> {
        for neighbor in
            neighbors.iter().take_while(|neighbor| neighbor.key < *self.sound_keys.start())
        {
            let row = neighbor.row as usize;
            let [a, b] = queries.beside(id, &self.index.rows(row..row + 1, self.job)?.view(), 0)?;
            require!(
                self.index.distance.coincide(&a, &b)?,
                "query {query} and training row {row} differ by so little that their distance underflows float64, \
                 so it cannot be ranked; rescale or round the data"
            );
        }
        Ok(())
    }
}

/// Lets any thread write anywhere in an array of 64-bit numbers.
pub(crate) fn shared<T: FromBytes + IntoBytes>(values: &mut [T]) -> &[AtomicU64] {
    <[AtomicU64]>::mut_from_bytes(values.as_mut_bytes()).map_or(&[], |cells| cells)
}
