//! Filling a tree's leaves, and measuring the boxes or balls above them.

use super::partition::Partition;
use super::{Bound, FAN, Level, Tree};
use crate::buffer::{Buffer, filled};
use crate::distance::{Distance, Family, root, with_power};
use crate::error::Result;
use crate::matrix::{Element, Survey, each_type, task_rows};
use crate::pool::Job;
use crate::scan::TILE;

/// Writes the points of some rows, one after another.
pub type Read<'a> = &'a (dyn Fn(&[u32], &mut [f64]) + Sync);

impl Tree {
    /// Makes a tree of boxes. `survey` must allow every coordinate that `read` gives.
    pub fn new(
        partition: Partition,
        leaf_rows: usize,
        (width, survey, read): (usize, Survey, Read),
        job: &Job,
    ) -> Result<Self> {
        let Partition { entries, splits } = partition;
        let (len, tile_count) = (entries.len(), entries.len().div_ceil(TILE));
        let mut tiles = survey.values(tile_count * TILE * width)?;
        let mut rows = Buffer::<[u32; TILE]>::zeroed(tile_count)?;
        let step = task_rows(width * TILE * 2);
        each_type!(&mut tiles, tiles => {
            let tasks = tiles.as_chunks_mut::<TILE>().0.chunks_mut(step * width).zip(rows.chunks_mut(step));
            job.each(len * (30 + 2 * width), tasks.zip(entries.chunks(step * TILE)), |((tiles, rows), entries)| {
                let mut points = filled(TILE * width, 0.0)?;
                for ((columns, rows), entries) in tiles.chunks_mut(width).zip(rows).zip(entries.chunks(TILE)) {
                    // The last tile repeats its last row, which leaves its box as it is.
                    *rows = std::array::from_fn(|lane| entries[lane.min(entries.len() - 1)] as u32);
                    read(rows, &mut points);
                    for (j, column) in columns.iter_mut().enumerate() {
                        *column = std::array::from_fn(|lane| Element::narrow(points[lane * width + j]));
                    }
                }
                Ok(())
            })?;
        });
        drop(entries);

        let leaf_tiles = leaf_rows / TILE;
        let mut levels = vec![each_type!(&tiles, tiles => {
            let tiles = tiles.as_chunks::<TILE>().0;
            Level::over(splits.len(), width, len * width, job, &|leaf, low, high| {
                let range = leaf * leaf_tiles..tile_count.min((leaf + 1) * leaf_tiles);
                for columns in tiles[range.start * width..range.end * width].chunks(width) {
                    for ((column, low), high) in columns.iter().zip(&mut *low).zip(&mut *high) {
                        stretch_over(column.map(Element::widen), low, high);
                    }
                }
                rows[range].as_flattened().iter().copied().fold(u32::MAX, u32::min)
            })?
        })];
        while let Some(below) = levels.last().filter(|level| level.first_rows.len() > 1) {
            let nodes = below.first_rows.len();
            levels.push(Level::over(nodes, width, nodes * width * 20, job, &|node, low, high| {
                let sides = below.sides[node * 2 * width..].chunks(2);
                for ((sides, low), high) in sides.zip(low).zip(high) {
                    *low = sides[0].into_iter().fold(*low, f64::min);
                    *high = sides[1].into_iter().fold(*high, f64::max);
                }
                below.first_rows[node].into_iter().fold(u32::MAX, u32::min)
            })?);
        }
        Ok(Self {
            bound: Bound::Box,
            copies: None,
            tiles,
            rows,
            len,
            width,
            leaf_tiles,
            levels,
            splits,
            slots: Default::default(),
        })
    }

    /// Replaces each box by the ball around its middle that holds its rows.
    pub fn into_balls(mut self, distance: &Distance, p: f64, job: &Job) -> Result<Self> {
        let (width, underflow) = (self.width, *distance.sound_keys().start());
        let mut child_tiles = self.leaf_tiles;
        for level in &mut self.levels {
            job.each(self.len * width * 4, level.sides.chunks_mut(2 * width).enumerate(), |(node, sides)| {
                let mut centre = filled(width, 0.0)?;
                let mut radii = [0.0; FAN];
                for (lane, radius) in radii.iter_mut().enumerate() {
                    let first = (node * FAN + lane) * child_tiles;
                    let is_point = sides.chunks(2).all(|side| side[0][lane] == side[1][lane]);
                    for (centre, side) in centre.iter_mut().zip(sides.chunks_mut(2)) {
                        *centre = if first < self.rows.len() { side[0][lane].midpoint(side[1][lane]) } else { 0.0 };
                        side[0][lane] = *centre;
                    }
                    for tile in (first..self.rows.len().min(first + child_tiles)).filter(|_| !is_point) {
                        let key = each_type!(&self.tiles, tiles => with_power!(p, distance.weights.as_deref(), family => {
                            let columns = &tiles.as_chunks::<TILE>().0[tile * width..][..width];
                            let key = |lane: usize| family.exact(&centre, columns.iter().map(|column| column[lane].widen()));
                            (0..TILE).map(key).fold(0.0, f64::max)
                        }));
                        *radius = f64::max(*radius, root(key + underflow, p) * (1.0 + super::BALL_SLACK));
                        if tile % 64 == 63 {
                            job.check()?;
                        }
                    }
                }
                sides[1] = radii;
                Ok(())
            })?;
            child_tiles *= FAN;
        }
        Ok(Self { bound: Bound::Ball, ..self })
    }
}

fn stretch_over(values: [f64; TILE], low: &mut f64, high: &mut f64) {
    let (mut lows, mut highs) = ([*low; 8], [*high; 8]);
    for eight in values.as_chunks::<8>().0 {
        lows = std::array::from_fn(|i| if lows[i] < eight[i] { lows[i] } else { eight[i] });
        highs = std::array::from_fn(|i| if highs[i] > eight[i] { highs[i] } else { eight[i] });
    }
    (*low, *high) =
        (lows.into_iter().fold(*low, f64::min), highs.into_iter().fold(*high, f64::max));
}

/// Stretches an empty box over a child, and returns the child's first row.
type Measure<'a> = &'a (dyn Fn(usize, &mut [f64], &mut [f64]) -> u32 + Sync);

impl Level {
    fn over(
        children: usize,
        width: usize,
        cycles: usize,
        job: &Job,
        measure: Measure,
    ) -> Result<Self> {
        let nodes = children.div_ceil(FAN);
        let (mut sides, mut first_rows) = (
            Buffer::<[f64; FAN]>::zeroed(nodes * 2 * width)?,
            Buffer::<[u32; FAN]>::zeroed(nodes)?,
        );
        let step = task_rows(width * TILE * FAN);
        let tasks = sides.chunks_mut(step * 2 * width).zip(first_rows.chunks_mut(step)).enumerate();
        job.each(cycles, tasks, |(task, (sides, first_rows))| {
            let (mut low, mut high) = (filled(width, 0.0)?, filled(width, 0.0)?);
            for (at, first_row) in first_rows.as_flattened_mut().iter_mut().enumerate() {
                let (child, lane) = (task * step * FAN + at, at % FAN);
                low.fill(f64::INFINITY);
                high.fill(f64::NEG_INFINITY);
                *first_row =
                    if child < children { measure(child, &mut low, &mut high) } else { u32::MAX };
                for ((side, &low), &high) in
                    sides[at / FAN * 2 * width..].chunks_mut(2).zip(&low).zip(&high)
                {
                    (side[0][lane], side[1][lane]) = (low, high);
                }
            }
            Ok(())
        })?;
        Ok(Self { sides, first_rows })
    }
}
