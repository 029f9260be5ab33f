//! Choosing the centres of cells. Any centres give exact answers; good ones let a query skip most
//! cells, and keep the codes short.

use ndarray::Array2;

use super::lanes::{apart, norm, reduce};
use super::probe::ordered;
use super::projection::{multiply, narrowed, zeros};
use crate::buffer::{collected, filled};
use crate::distance::{Abs, Family, Max, Square};
use crate::error::Result;
use crate::pool::Job;
use crate::simd::{Isa, dispatch, whole};

/// The sampled views that seeding looks at, for each centre.
const SEEDS_PER_CENTRE: usize = 6;

const SIDE_BY_SIDE: usize = 16;

pub struct Centres {
    /// One after another.
    pub views: Vec<f64>,
    /// The same by column, `SIDE_BY_SIDE` at a time.
    columns: Vec<[f64; SIDE_BY_SIDE]>,
    narrow: Array2<f32>,
    half_squares: Vec<f32>,
}

impl Centres {
    fn new(isa: Isa, views: Vec<f64>, width: usize) -> Result<Self> {
        let narrow = narrowed(isa, &views, width)?;
        let half_squares = collected(narrow.outer_iter().map(|centre| centre.dot(&centre) / 2.0))?;
        let tiles =
            if half_squares.len() > 1 { half_squares.len().div_ceil(SIDE_BY_SIDE) } else { 0 };
        let value =
            |centre: usize, j: usize| views.get(centre * width + j).map_or(0.0, |&value| value);
        let column =
            |at: usize| std::array::from_fn(|i| value(at / width * SIDE_BY_SIDE + i, at % width));
        let columns = collected((0..tiles * width).map(column))?;
        Ok(Self { views, columns, narrow, half_squares })
    }

    /// One centre: the mean of the sampled views, less those far from the origin.
    pub fn single(isa: Isa, sample: &[f64], width: usize) -> Result<Self> {
        let lengths = dispatch!(isa, _ => collected(sample.chunks_exact(width).map(#[inline(always)] |view| norm(view, 2.0))))?;
        let mut sorted = lengths.clone();
        let far = 4.0 * *sorted.select_nth_unstable_by(lengths.len() / 2, f64::total_cmp).1;
        let cells = collected(lengths.iter().map(|&length| u32::from(length > far)))?;
        Self::new(isa, means(sample, &cells, 1, width)?, width)
    }

    /// Up to `count` centres, by one round of k-means. Half of the seeds are spread over the
    /// sample, to follow its density; half are farthest from the others, so no cluster is missed.
    pub fn many(isa: Isa, sample: &[f64], width: usize, count: usize, job: &Job) -> Result<Self> {
        let stride = (sample.len() / width / (SEEDS_PER_CENTRE * count)).max(1);
        let chosen = collected(
            sample.chunks_exact(width).step_by(stride).flatten().map(|&value| value as f32),
        )?;
        let mut gaps = filled(chosen.len() / width, f32::INFINITY)?;
        let mut seeds = Vec::new();
        for number in 0..count {
            let farthest = || (0..gaps.len()).max_by_key(|&i| gaps[i].to_bits()).unwrap_or(0);
            let next =
                if number < count / 2 { 2 * number * gaps.len() / count } else { farthest() };
            if gaps[next] > 0.0 {
                let seed = &chosen[next * width..][..width];
                seeds.extend(seed.iter().map(|&value| f64::from(value)));
                dispatch!(isa, _ => {
                    for (gap, view) in gaps.iter_mut().zip(chosen.chunks_exact(width)) {
                        *gap = gap.min(reduce::<_, 16>(view, seed, |a, b| (a - b) * (a - b), |a, b| a + b));
                    }
                });
            }
        }
        let seeds = Self::new(isa, seeds, width)?;
        let cells = seeds.nearest_of_all(isa, sample, job)?;
        Self::new(isa, means(sample, &cells, seeds.count(), width)?, width)
    }

    pub fn count(&self) -> usize {
        self.half_squares.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.columns[..]) + 20 * self.views.len()
    }

    /// The distance from a view to each centre, for a power of 1, 2 or infinity.
    pub fn distances(&self, isa: Isa, view: &[f64], p: f64, out: &mut [f64]) {
        dispatch!(isa, _ => {
            if let [only] = out {
                return *only = apart(view, &self.views, p);
            }
            for (out, tile) in out.chunks_mut(SIDE_BY_SIDE).zip(self.columns.chunks(view.len())) {
                let columns = tile.iter().copied();
                let gaps = match p {
                    2.0 => whole(Square.keys(view, columns).map(#[inline(always)] |key| key.sqrt())),
                    1.0 => Abs.keys(view, columns),
                    _ => Max { weights: None }.keys(view, columns),
                };
                out.copy_from_slice(&gaps[..out.len()]);
            }
        });
    }

    /// The nearest centre to each view, or one as nearly so as `Walls` allows for.
    pub fn nearest(&self, isa: Isa, views: &[f64], cells: &mut [u32]) -> Result<()> {
        if self.count() == 1 {
            return Ok(cells.fill(0));
        }
        let mut dots = zeros(cells.len(), self.count())?;
        multiply(
            narrowed(isa, views, self.narrow.ncols())?.view(),
            self.narrow.t(),
            dots.view_mut(),
        );
        let lines = dots.as_slice().unwrap_or_default().chunks_exact(self.count());
        dispatch!(isa, _ => {
            for (cell, dots) in cells.iter_mut().zip(lines) {
                // Ordered bits, with the cell's number in the lowest ones.
                let scores = dots.iter().zip(&self.half_squares).enumerate().map(|(cell, (dot, half))| {
                    ordered((half - dot).to_bits() as i32) & !(MOST_CELLS as i32 - 1) | cell as i32
                });
                *cell = scores.fold(i32::MAX, i32::min) as u32 % MOST_CELLS as u32;
            }
        });
        Ok(())
    }

    pub fn nearest_of_all(&self, isa: Isa, views: &[f64], job: &Job) -> Result<Vec<u32>> {
        const STEP: usize = 256;
        let mut cells = filled(views.len() / self.narrow.ncols(), 0)?;
        let tasks = views.chunks(STEP * self.narrow.ncols()).zip(cells.chunks_mut(STEP));
        job.each(views.len() * self.count() / 8, tasks, |(views, cells)| {
            self.nearest(isa, views, cells)
        })?;
        Ok(cells)
    }
}

/// Trades pruning against the time to assign rows to cells. A power of two.
pub const MOST_CELLS: usize = 512;

/// The mean view of each of the first `count` cells that has any.
fn means(views: &[f64], cells: &[u32], count: usize, width: usize) -> Result<Vec<f64>> {
    let (mut sums, mut sizes) = (filled(count * width, 0.0)?, filled(count, 0.0)?);
    for (view, &cell) in
        views.chunks_exact(width).zip(cells).filter(|&(_, &cell)| (cell as usize) < count)
    {
        sums[cell as usize * width..].iter_mut().zip(view).for_each(|(sum, value)| *sum += value);
        sizes[cell as usize] += 1.0;
    }
    let occupied = sums.chunks_exact(width).zip(&sizes).filter(|(_, size)| **size > 0.0);
    collected(occupied.flat_map(|(sums, size)| sums.iter().map(move |sum| sum / size)))
}
