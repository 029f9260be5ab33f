//! The one traversal.
//!
//! ```text
//! search:      offer the query's home leaf, then visit each ancestor's other children
//! visit(node): bound all 8 children at once
//!              for each child, nearest first, that the collector does not exclude:
//!                  visit it, or offer its tiles of rows if it is a leaf
//! ```

use super::{Bound, FAN, Tree, ball_bounds, box_bounds};
use crate::distance::{Distance, Family, with_power};
use crate::error::{Error, Result};
use crate::matrix::{Slice, each_type};
use crate::points::Query;
use crate::pool::Job;
use crate::scan::{TILE, offer_tile, tile_keys};
use crate::simd::{Isa, Network, Simd, coarse, dispatch};

/// The queries that look for their home leaves at once.
const TOGETHER: usize = 16;
/// Tiles between looks at the stop flag.
const TILES_PER_CHECK: usize = 512;
/// Enough levels for 2^32 rows.
const DEPTH: usize = 10;
/// The bits that number a child.
const LANE: u32 = FAN as u32 - 1;

/// The tiles, their rows, and each level's sides and first rows, as plain slices.
type Lent<'a> =
    (&'a Slice<'a>, &'a [[u32; TILE]], &'a [(&'a [[[f64; FAN]; 2]], &'a [[u32; FAN]]); DEPTH]);

/// A node on the way down.
#[derive(Clone, Copy, Default)]
struct Visit {
    bounds: [f64; FAN],
    /// The children, nearest first: the top bits of a bound above its lane.
    turns: [u32; FAN],
    taken: u32,
    node: u32,
}

/// What a search looked at, for the planner.
#[derive(Default)]
pub struct Work {
    pub nodes: usize,
    pub tiles: usize,
}

impl Tree {
    /// `homes` are those of the queries, or empty if they are not known.
    pub fn search(
        &self,
        isa: Isa,
        (distance, p): (&Distance, f64),
        (queries, homes): (&mut [Query], &[u32]),
        job: &Job,
    ) -> Result<Work> {
        let underflow = *distance.sound_keys().start();
        let (mut work, rows, mut levels) =
            (Work::default(), &self.rows[..], [Default::default(); DEPTH]);
        for (lent, level) in levels.iter_mut().zip(&self.levels) {
            *lent = (level.sides.as_chunks().0, &level.first_rows[..]);
        }
        with_power!(p, distance.weights.as_deref(), family => dispatch!(isa, s => {
            let (mut path, tiles) = ([Visit::default(); DEPTH], &self.tiles.view());
            for (number, queries) in queries.chunks_mut(TOGETHER).enumerate() {
                let mut found = [0; TOGETHER];
                if homes.is_empty() {
                    self.homes(queries.iter().map(|query| query.point), &mut found[..queries.len()]);
                }
                let homes = if homes.is_empty() { &found } else { &homes[number * TOGETHER..] };
                for (query, &home) in queries.iter_mut().zip(homes) {
                    self.walk(s, (family, p, underflow), (tiles, rows, &levels), &mut path, (query, home as usize), (&mut work, job))?;
                }
            }
            Ok::<(), Error>(())
        }))?;
        if let Some(copies) = &self.copies {
            queries
                .iter_mut()
                .try_for_each(|query| query.found.add_copies(|row| copies.of(row)))?;
        }
        Ok(work)
    }

    #[inline(always)]
    fn walk<S: Simd, F: Family>(
        &self,
        s: S,
        (family, p, underflow): (F, f64, f64),
        (tiles, rows, levels): Lent,
        path: &mut [Visit; DEPTH],
        (query, home): (&mut Query, usize),
        (work, job): (&mut Work, &Job),
    ) -> Result<()> {
        // Heights count from the leaves, at 0. All under the home's ancestor at `top` is in hand.
        let (mut height, mut node, mut top) = (0, home, 0);
        if let Some(copies) = self.copies.as_ref().filter(|_| !F::ROUGH && query.found.k() > 1) {
            let tile = home * self.leaf_tiles;
            let keys = each_type!(tiles, tiles => {
                tile_keys(family, &tiles.as_chunks().0[tile * self.width..][..self.width], query.point)
            });
            let tile = (&keys, &rows[tile], self.len - tile * TILE);
            query.found.tighten(copies.limit(s.network(), tile, query.found.k()));
        }
        'visit: loop {
            if height == 0 {
                let numbers = node * self.leaf_tiles..rows.len().min((node + 1) * self.leaf_tiles);
                for tile in numbers {
                    each_type!(tiles, tiles => {
                        let columns = &tiles.as_chunks().0[tile * self.width..][..self.width];
                        offer_tile(s, family, (columns, &rows[tile], self.len - tile * TILE), query);
                    });
                    work.tiles += 1;
                    if work.tiles % TILES_PER_CHECK == 0 {
                        job.check()?;
                    }
                }
                height = 1;
            } else {
                let sides = &levels[height - 1].0[node * self.width..][..self.width];
                let bounds = match self.bound {
                    Bound::Box => box_bounds(family, sides, query.point),
                    Bound::Ball => ball_bounds(family, (p, underflow), sides, query.point),
                };
                let done = if height == top { 1 << ((home >> (3 * (top - 1))) % FAN) } else { 0 };
                work.nodes += 1;
                if s.keys_at_most(&bounds, query.found.limit()) & !done == 0 {
                    height += 1;
                } else {
                    // The order does not depend on the limit, so the CPU need not wait for that.
                    let (network, visit) = (s.network(), &mut path[height - 1]);
                    let turns = network.without(network.label(bounds, 0, LANE), done);
                    let [turns, _] = network.sort_each([turns; 2]);
                    *visit = Visit { bounds, turns, taken: 0, node: node as u32 };
                }
            }
            while height <= top {
                let visit = &mut path[height - 1];
                let turn = visit.turns.get(visit.taken as usize).map_or(u32::MAX, |&turn| turn);
                if turn > coarse(query.found.limit()) | LANE {
                    height += 1;
                    continue;
                }
                visit.taken += 1;
                let lane = (turn & LANE) as usize;
                let first_row = levels[height - 1].1[visit.node as usize][lane];
                if first_row != u32::MAX && !query.found.excludes(visit.bounds[lane], first_row) {
                    (height, node) = (height - 1, visit.node as usize * FAN + lane);
                    continue 'visit;
                }
            }
            if top == self.levels.len() {
                return Ok(());
            }
            (top, node) = (height, home >> (3 * height));
        }
    }
}
