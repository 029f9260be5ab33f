//! kd-trees and ball trees: one build and one traversal, with two kinds of bound.
//!
//! ```text
//! search:      offer the query's home leaf, then visit each ancestor's other children
//! visit(node): bound all 8 children at once
//!              for each child, nearest first, that the collector does not exclude:
//!                  visit it, or offer its tiles of rows if it is a leaf
//! ```
//!
//! The tree holds the points itself, by column, and its leaves use the scan's kernel.

mod build;
mod partition;

use std::array::from_fn;
use std::sync::OnceLock;

pub use build::Read;
use partition::Split;
pub use partition::partition;

use crate::buffer::{Buffer, filled};
use crate::distance::{Distance, Family, raise, root, with_power};
use crate::error::{Error, Result};
use crate::matrix::{Element, Slice, Values, each_type};
use crate::points::Query;
use crate::pool::Job;
use crate::scan::{TILE, offer_tile};
use crate::simd::{Isa, Simd, dispatch};

/// The children of a node.
const FAN: usize = 8;
/// The queries that look for their home leaves at once.
const TOGETHER: usize = 16;
/// Tiles between looks at the stop flag.
const TILES_PER_CHECK: usize = 512;
/// Enough levels for 2^32 rows.
const DEPTH: usize = 10;
/// More than the relative rounding error of a key, of its root, or of raising that again.
const BALL_SLACK: f64 = 1e-8;

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Box,
    Ball,
}

/// The nodes at one height. Child `c` of node `n` is number `8 n + c` of the level below.
struct Level {
    /// For each node and feature, the children's low and high sides. Balls keep their centres in
    /// the low sides and their radii in the first high side.
    sides: Buffer<[f64; FAN]>,
    /// The least row under each child, or `u32::MAX` where there is no child.
    first_rows: Buffer<[u32; FAN]>,
}

pub struct Tree {
    pub bound: Bound,
    tiles: Values,
    rows: Buffer<[u32; TILE]>,
    len: usize,
    width: usize,
    leaf_tiles: usize,
    /// From the parents of the leaves up to the root.
    levels: Vec<Level>,
    splits: Buffer<Split>,
    /// Where each row lies; made when a row is first read back.
    slots: OnceLock<Vec<u32>>,
}

/// The tiles, their rows, and each level's sides and first rows, as plain slices.
type Lent<'a> =
    (&'a Slice<'a>, &'a [[u32; TILE]], &'a [(&'a [[[f64; FAN]; 2]], &'a [[u32; FAN]]); DEPTH]);

/// A node on the way down.
#[derive(Clone, Copy, Default)]
struct Visit {
    bounds: [f64; FAN],
    /// A bit for each child that may still need a visit.
    left: u32,
    node: u32,
}

/// What a search looked at, for the planner.
#[derive(Default)]
pub struct Work {
    pub nodes: usize,
    pub tiles: usize,
}

impl Tree {
    pub fn bytes(&self) -> usize {
        let levels: usize =
            self.levels.iter().map(|level| level.sides.bytes() + level.first_rows.bytes()).sum();
        let slots = self.slots.get().map_or(0, |slots| size_of_val(&slots[..]));
        each_type!(&self.tiles, tiles => tiles.bytes())
            + self.rows.bytes()
            + self.splits.bytes()
            + levels
            + slots
    }

    /// A reader of points by row number, for a tree that holds every row.
    pub fn reader(&self) -> Result<impl Fn(usize, &mut [f64]) + Sync> {
        let slots = match self.slots.get() {
            Some(slots) => slots,
            None => {
                let mut slots = filled(self.len, 0)?;
                (0..)
                    .zip(&self.rows.as_flattened()[..self.len])
                    .for_each(|(slot, &row)| slots[row as usize] = slot);
                self.slots.get_or_init(|| slots)
            }
        };
        Ok(move |row: usize, point: &mut [f64]| {
            let (tile, lane) = (slots[row] as usize / TILE, slots[row] as usize % TILE);
            each_type!(&self.tiles, tiles => {
                let columns = &tiles.as_chunks::<TILE>().0[tile * self.width..];
                point.iter_mut().zip(columns).for_each(|(out, column)| *out = column[lane].widen());
            });
        })
    }

    /// The leaf that each point would lie in. A tie goes left, where the lowest of equal rows are.
    /// All go down a level together, to overlap their waits.
    pub fn homes<'a>(&self, points: impl Iterator<Item = &'a [f64]> + Clone, homes: &mut [u32]) {
        let splits = &self.splits[..];
        homes.fill(0);
        for bit in (0..splits.len().next_power_of_two().ilog2()).rev() {
            for (home, point) in homes.iter_mut().zip(points.clone()) {
                if let Some(split) = splits.get(*home as usize | 1 << bit) {
                    *home |= u32::from(point[split.axis as usize] > split.value) << bit;
                }
            }
        }
    }

    pub fn search(
        &self,
        isa: Isa,
        distance: &Distance,
        p: f64,
        queries: &mut [Query],
        job: &Job,
    ) -> Result<Work> {
        let underflow = *distance.sound_keys().start();
        let (mut work, rows, mut levels) =
            (Work::default(), &self.rows[..], [Default::default(); DEPTH]);
        for (lent, level) in levels.iter_mut().zip(&self.levels) {
            *lent = (level.sides.as_chunks().0, &level.first_rows[..]);
        }
        for queries in queries.chunks_mut(TOGETHER) {
            let mut homes = [0; TOGETHER];
            self.homes(queries.iter().map(|query| query.point), &mut homes[..queries.len()]);
            with_power!(p, distance.weights.as_deref(), family => dispatch!(isa, s => {
                let (mut path, tiles) = ([Visit::default(); DEPTH], &self.tiles.view());
                for (query, home) in queries.iter_mut().zip(homes) {
                    self.walk(s, (family, p, underflow), (tiles, rows, &levels), &mut path, (query, home as usize), (&mut work, job))?;
                }
                Ok::<(), Error>(())
            }))?;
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
                path[height - 1] = Visit { bounds, left: 0xff ^ done, node: node as u32 };
                work.nodes += 1;
            }
            while height <= top {
                let visit = &mut path[height - 1];
                visit.left &= s.keys_at_most(&visit.bounds, query.found.limit());
                if visit.left == 0 {
                    height += 1;
                    continue;
                }
                // Among leaves, the order saves less than finding it costs.
                let lane = if height == 1 && top > 1 {
                    visit.left.trailing_zeros() as usize % FAN
                } else {
                    visit.nearest()
                };
                visit.left ^= 1 << lane;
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

impl Visit {
    /// The nearest child of those left, by the top bits of its bound; the first of equals.
    #[inline(always)]
    fn nearest(&self) -> usize {
        let turns: [u32; FAN] = from_fn(|lane| {
            let gone = if self.left & 1 << lane == 0 { u32::MAX } else { 0 };
            (self.bounds[lane].to_bits() >> 32) as u32 & !(FAN as u32 - 1) | lane as u32 | gone
        });
        turns.into_iter().fold(u32::MAX, u32::min) as usize % FAN
    }
}

/// The reference key of each box's nearest point. No row in the box is nearer in any feature, so
/// none has a smaller key, rounding included.
#[inline(always)]
fn box_bounds<F: Family>(family: F, sides: &[[[f64; FAN]; 2]], point: &[f64]) -> [f64; FAN] {
    let nearest = sides.iter().zip(point).map(
        #[inline(always)]
        |([low, high], &value)| {
            from_fn(|i| {
                let capped = if high[i] < value { high[i] } else { value };
                if low[i] > capped { low[i] } else { capped }
            })
        },
    );
    family.keys(point, nearest)
}

/// By the triangle inequality, lowered by more than all rounding. A ball of one point is exact.
#[inline(always)]
fn ball_bounds<F: Family>(
    family: F,
    (p, underflow): (f64, f64),
    sides: &[[[f64; FAN]; 2]],
    point: &[f64],
) -> [f64; FAN] {
    let mut bounds = family.keys(point, sides.iter().map(|side| side[0]));
    for (bound, &radius) in bounds.iter_mut().zip(&sides[0][1]) {
        if radius > 0.0 {
            // An overflowed key says nothing, since a weight may have hidden its true size.
            let key = if bound.is_finite() { (*bound - underflow).max(0.0) } else { 0.0 };
            let gap = (root(key, p) * (1.0 - BALL_SLACK) - radius).max(0.0);
            *bound = (raise(gap, p) * (1.0 - BALL_SLACK) - underflow).max(0.0);
        }
    }
    bounds
}
