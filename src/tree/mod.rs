//! kd-trees and ball trees: one build and one traversal, with two kinds of bound.
//!
//! The tree holds the points itself, by column, and its leaves use the scan's kernel.

mod build;
mod copies;
mod partition;
mod walk;

use std::array::from_fn;
use std::sync::OnceLock;

pub use build::Read;
pub use copies::Copies;
use partition::Split;
pub use partition::partition;
pub use walk::Work;

use crate::buffer::{Buffer, filled};
use crate::distance::{Family, raise, root};
use crate::error::Result;
use crate::matrix::{Element, Values, each_type};
use crate::scan::TILE;

/// The children of a node.
const FAN: usize = 8;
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
    /// The rows that are left out, since an earlier one has the same point.
    pub copies: Option<Copies>,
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

impl Tree {
    pub fn bytes(&self) -> usize {
        let levels: usize =
            self.levels.iter().map(|level| level.sides.bytes() + level.first_rows.bytes()).sum();
        let slots = self.slots.get().map_or(0, |slots| size_of_val(&slots[..]));
        each_type!(&self.tiles, tiles => tiles.bytes())
            + self.rows.bytes()
            + self.splits.bytes()
            + self.copies.as_ref().map_or(0, Copies::bytes)
            + levels
            + slots
    }

    /// A reader of points by row number, for a tree that holds every row.
    pub fn reader(&self) -> Result<impl Fn(usize, &mut [f64]) + Sync> {
        let slots = match self.slots.get() {
            Some(slots) => slots,
            None => {
                let copies = self.copies.as_ref();
                let mut slots = filled(copies.map_or(self.len, Copies::len), 0)?;
                for (slot, row) in (0..).zip(&self.rows.as_flattened()[..self.len]) {
                    let rows = copies.map_or(std::slice::from_ref(row), |copies| copies.of(*row));
                    rows.iter().for_each(|&row| slots[row as usize] = slot);
                }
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
