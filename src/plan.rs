//! Choosing a tree, a screen or the scan, by counting the work that each does for sampled rows.
//!
//! No clock is read, so the same rows always get the same plan; and every plan gives the same answer.

use crate::buffer::{collected, filled};
use crate::collect::Collector;
use crate::distance::Distance;
use crate::error::{Result, require};
use crate::index::Algorithm;
use crate::matrix::Survey;
use crate::points::{Points, Query};
use crate::pool::Job;
use crate::scan::{TILE, row_cycles, scan};
use crate::screen::{self, Design};
use crate::simd::Isa;
use crate::tree::{Tree, partition};

/// The rows that stand in for queries: trades the time to fit against the noise in the counts.
pub const PROBES: usize = 24;
/// Trials use one row in this many.
const THINNING: usize = 16;
/// Below this many cycles for a scan, nothing else repays its fixed costs.
const LEAST_CYCLES: f64 = 400.0;
/// The same for a screen alone.
const LEAST_SCREEN_CYCLES: f64 = 2500.0;
/// How much more than the scan a tree may cost in a batch, and still be chosen.
const TREE_BIAS: f64 = 1.15;
/// What a tree of longer rows costs over its count, since it fetches them again for each query.
const WIDE_TREE_COST: f64 = 1.6;
/// Beyond this many features a tree's boxes take too much memory, and cells do its work.
pub const MOST_TREE_FEATURES: usize = 64;
/// The same where the tree needs float64 copies of unit rows beside the rows themselves.
const MOST_COPIED_FEATURES: usize = 4;

pub struct Problem<'a> {
    pub points: &'a Points,
    /// The rows that have a point, ascending.
    pub rows: &'a [u32],
    pub distance: &'a Distance,
    /// How much a difference counts on each axis.
    pub stretch: &'a [f64],
    pub k: usize,
    pub leaf_rows: usize,
    pub isa: Isa,
}

pub enum Choice {
    Scan,
    Screen(Box<Design>),
    /// With the power of the distance.
    Tree(f64),
}

/// Some training rows as queries, and a guess at the key of each one's k-th neighbour.
pub struct Probes {
    pub points: Vec<f64>,
    pub keys: Vec<f64>,
}

/// The way to search, and a guess at its cycles for a query.
pub fn choose(problem: &Problem, algorithm: Algorithm, job: &Job) -> Result<(Choice, f64)> {
    let (count, width) = (problem.rows.len(), problem.points.width());
    let k = problem.k.min(count) as f64;
    // A scan is offered about k ln(n / k) rows that it must keep for a while.
    let scanning = count as f64 * row_cycles(problem.distance, width)
        + 25.0 * k * (3.0 + (count as f64 / k.max(1.0)).max(1.0).ln());
    let power = problem.distance.power();
    if matches!(algorithm, Algorithm::KdTree | Algorithm::BallTree) {
        require!(
            power.is_some_and(|p| p >= 1.0),
            "a tree needs a Minkowski distance with p of 1 or more; use algorithm=\"auto\""
        );
    }
    let (Some(p), 1..) = (power, count) else { return Ok((Choice::Scan, scanning)) };
    match algorithm {
        Algorithm::KdTree | Algorithm::BallTree => {
            return Ok((Choice::Tree(p), problem.tree_cycles(p, job)?));
        }
        Algorithm::Auto if scanning > LEAST_CYCLES && count >= 4 * TILE => {}
        _ => return Ok((Choice::Scan, scanning)),
    }

    let mut best = (Choice::Scan, scanning);
    if width <= if problem.points.are_stored() { MOST_TREE_FEATURES } else { MOST_COPIED_FEATURES }
    {
        let cycles = problem.tree_cycles(p, job)? * if width <= 16 { 1.0 } else { WIDE_TREE_COST };
        // Even a tree that skips nothing spares a lone query the turning of rows into columns.
        if cycles < best.1 * TREE_BIAS {
            best = (Choice::Tree(p), cycles);
        }
    }
    if best.1 > LEAST_SCREEN_CYCLES + 150.0 * k
        && let Some((design, cycles)) = screen::design(problem, p, &problem.probes(job)?, job)?
        && cycles < best.1
    {
        best = (Choice::Screen(Box::new(design)), cycles);
    }
    Ok(best)
}

impl Problem<'_> {
    /// Up to `size` rows, ascending: one drawn from each of equal stretches.
    pub fn sample(&self, size: usize, seed: u64) -> Result<Vec<u32>> {
        let (count, mut random) = (self.rows.len(), fastrand::Rng::with_seed(seed));
        let size = size.min(count);
        collected((0..size).map(|i| {
            self.rows
                [random.u64((i * count / size) as u64..((i + 1) * count / size) as u64) as usize]
        }))
    }

    /// Gives each point a collector for `k`, and returns them after `search`.
    pub fn answer(
        &self,
        points: &[f64],
        k: usize,
        search: impl FnOnce(&mut [Query]) -> Result<()>,
    ) -> Result<Vec<Collector>> {
        let points = points.chunks(self.points.width());
        let mut found =
            points.clone().map(|_| Collector::new(k, self.isa)).collect::<Result<Vec<_>>>()?;
        search(
            &mut points
                .zip(&mut found)
                .map(|(point, found)| Query { point, found })
                .collect::<Vec<_>>(),
        )?;
        Ok(found)
    }

    /// A thinned sample has the k-th neighbour's distance at a rank thinned as much.
    pub fn probes(&self, job: &Job) -> Result<Probes> {
        let (count, width) = (self.rows.len(), self.points.width());
        let own = self.sample(PROBES, 0)?;
        let points = self.points.gather(&own)?;
        let mut sample = self.sample((count / THINNING).max(256), 1)?;
        sample.retain(|row| own.binary_search(row).is_err());
        let rank = (self.k.min(count) * sample.len()).div_ceil(count);
        let (mut keys, cycles) = (filled(own.len(), 0.0)?, own.len() * sample.len() * width / 3);
        let step = own.len().div_ceil(job.threads(cycles));
        job.each(
            cycles,
            points.chunks(step * width).zip(keys.chunks_mut(step)),
            |(points, keys)| {
                let search = |queries: &mut [Query]| {
                    scan(self.isa, self.points, self.distance, sample.iter().copied(), queries, job)
                };
                for (key, mut found) in keys.iter_mut().zip(self.answer(points, rank, search)?) {
                    *key = found.finish()?.last().map_or(0.0, |neighbor| neighbor.key);
                }
                Ok(())
            },
        )?;
        Ok(Probes { points, keys })
    }

    /// Counts the work in trees over two samples, and follows its growth to the full size.
    fn tree_cycles(&self, p: f64, job: &Job) -> Result<f64> {
        let (count, width) = (self.rows.len(), self.points.width());
        let own = self.sample(PROBES.min(count / 2), 0)?;
        let probes = self.points.gather(&own)?;
        let k = self.k.min(12);
        let trial = |size: usize| {
            let mut rows = self.sample(size, 1)?;
            rows.retain(|row| own.binary_search(row).is_err());
            let partition = partition(self.points, &rows, self.stretch, self.leaf_rows, job)?;
            let tree = Tree::new(
                partition,
                self.leaf_rows,
                (width, Survey::WIDE, &|rows, out| self.points.read_all(rows, out)),
                job,
            )?;
            let mut work = crate::tree::Work::default();
            self.answer(&probes, k, |queries| {
                Ok(work = tree.search(self.isa, (self.distance, p), (queries, &[]), job)?)
            })?;
            let row = self.distance.term_cycles() * width as f64;
            let cycles =
                work.tiles as f64 * (39.0 * row + 50.0) + work.nodes as f64 * (14.0 * row + 60.0);
            Ok::<_, crate::Error>(cycles / own.len().max(1) as f64)
        };
        let size = (count / THINNING).clamp(1024, 1 << 16).min(count);
        let large = trial(size)?;
        let growth =
            if size < count { (large / trial(size / 4)?).log(4.0).clamp(0.0, 1.0) } else { 0.8 };
        // Once a tree skips anything, the growth keeps slowing.
        let more_rows = (count as f64 / size as f64).powf(growth * (3.0 + growth) / 4.0);
        // A search for more neighbours is like one among fewer rows, with every leaf as much larger.
        let more_neighbors =
            (self.k.min(count) as f64 / k as f64).max(1.0).powf(0.75 * (1.0 - growth));
        Ok(large * more_rows * more_neighbors + 60.0 * self.k as f64)
    }
}
