//! The integer screen: narrow codes rule out nearly every row, and float64 decides among the rest.
//!
//! ```text
//! for the query's own cell, then each other that it can reach, nearest first:
//!     code the query from the cell's centre
//!     at home, score a sample of the tiles and re-check the best, for a first limit
//!     sweep the tiles whose distance from the centre is near enough to the query's
//!     now and then, re-check the best survivors to tighten the limit
//! re-check the remaining survivors, best first
//! ```
//!
//! A query for which too much survives gives up, and is scanned.

mod build;
mod cells;
mod codes;
mod design;
mod kernel;
mod lanes;
mod probe;
mod projection;
mod recheck;
#[cfg(test)]
mod tests;
mod view;

use std::ops::Range;

use cells::Centres;
use codes::{Coder, Frame};
pub use design::{Design, design};
use kernel::{Band, Task, Tiles, group_size, sweep};
use probe::{Kit, MARKS, Probe};
use recheck::{Recheck, Scratch, exact_cycles};
use view::{Reach, SUM_SLACK, View};

use crate::buffer::{Buffer, filled, resize};
use crate::distance::Distance;
use crate::engine::Share;
use crate::error::Result;
use crate::points::{Points, Query};
use crate::pool::Job;
use crate::scan::{row_cycles, scan};
use crate::simd::{Isa, dispatch, prefetch};

/// The bytes of tiles that every group of queries passes before the next: half a level 2 cache.
const BLOCK_BYTES: usize = 192 << 10;
/// The most bytes of rows that are scored in full, since each group reads them all.
const SEED_BYTES: usize = 512 << 10;
/// This many queries leave a survivor in most tiles, so all that it reads is fetched beforehand.
const CROWD: usize = 60;
/// The share of a scan's cost that a query may waste before it gives up.
const PATIENCE: f64 = 0.1;

/// The rows that are scored in full for a first limit: trades that against handling survivors.
fn seed_rows(k: usize) -> usize {
    256 * k.max(8)
}

struct Cell {
    tiles: Range<usize>,
    frame: Frame,
}

pub struct Screen {
    isa: Isa,
    view: View,
    centres: Centres,
    coder: Coder,
    shares: bool,
    cells: Vec<Cell>,
    /// These four are as `Tiles` describes them.
    codes: Buffer<u32>,
    terms: Buffer<u32>,
    rows: Buffer<u32>,
    bands: Buffer<Band>,
    /// The least and greatest distance of each tile's views from its centre. They ascend in a cell.
    rings: Buffer<[f32; 2]>,
}

/// The memory for a block of queries. A thread keeps it, since a small search takes less time than
/// allocating would.
#[derive(Default)]
struct Workspace {
    views: Vec<f64>,
    reaches: Vec<Reach>,
    /// From each query to each centre.
    gaps: Vec<f64>,
    homes: Vec<usize>,
    /// The cells, by the bits of their distance from the nearest query.
    order: Vec<(u64, usize)>,
    kits: Vec<Kit>,
    scratch: Scratch,
}

impl Screen {
    pub fn plan(&self) -> String {
        let projected =
            self.view.projection.is_some().then(|| format!(", {} components", self.view.width()));
        let cells = self.has_cells().then(|| format!(", {} cells", self.cells.len()));
        format!(
            "screen ({} bits{}{})",
            self.coder.code.bits(),
            projected.unwrap_or_default(),
            cells.unwrap_or_default()
        )
    }

    pub fn has_cells(&self) -> bool {
        self.cells.len() > 1
    }

    pub fn bytes(&self) -> usize {
        self.codes.bytes()
            + self.terms.bytes()
            + self.bands.bytes()
            + self.rows.bytes()
            + self.rings.bytes()
            + self.view.bytes()
            + 20 * self.centres.views.len()
    }

    /// Whether threads gain by sharing out the rows for a few queries.
    pub fn shares(&self) -> bool {
        self.shares
    }

    /// Numbers points by their cells. The points are overwritten.
    pub fn homes(&self, points: &mut [f64], homes: &mut [u32]) -> Result<()> {
        let projected = self.view.see(self.isa, points, &mut Vec::new())?;
        self.centres.nearest(self.isa, projected.as_deref().unwrap_or(points), homes)
    }

    fn line(&self) -> usize {
        self.coder.shape.lanes * self.coder.shape.wide
    }

    fn tiles(&self) -> Tiles<'_> {
        Tiles {
            code: self.coder.code,
            words: self.coder.code.words(self.view.width()),
            codes: &self.codes,
            terms: &self.terms,
            rows: &self.rows,
            bands: if self.coder.code.is_banded(self.view.width()) { &self.bands } else { &[] },
        }
    }

    pub fn search(
        &self,
        points: &Points,
        distance: &Distance,
        share: Share,
        queries: &mut [Query],
        job: &Job,
    ) -> Result<()> {
        thread_local!(static SPARE: std::cell::Cell<Workspace> = Default::default());
        let mut workspace = SPARE.take();
        let given_up = self.screen(points, distance, share, queries, &mut workspace, job)?;
        workspace.kits.retain(Kit::is_light);
        SPARE.set(workspace);
        self.scan(points, distance, share, given_up, job)
    }

    /// Answers the queries, but for those that give up, which it returns.
    fn screen<'a>(
        &self,
        points: &Points,
        distance: &Distance,
        share: Share,
        queries: &'a mut [Query],
        Workspace { views, reaches, gaps, homes, order, kits, scratch }: &mut Workspace,
        job: &Job,
    ) -> Result<Vec<Query<'a>>> {
        let (isa, p, width, cells) = (self.isa, self.view.p, self.view.width(), self.cells.len());
        resize(views, queries.len() * points.width(), 0.0)?;
        for (view, query) in views.chunks_exact_mut(points.width()).zip(&*queries) {
            view.copy_from_slice(query.point);
        }
        let projected = self.view.see(isa, views, reaches)?;
        let views =
            projected.as_deref().unwrap_or(views).chunks_exact(width).zip(reaches.drain(..));
        resize(gaps, queries.len() * cells, 0.0)?;
        kits.resize_with(kits.len().max(queries.len()), Kit::default);
        let mut probes = Vec::with_capacity(queries.len());
        for (((query, view), kit), gaps) in
            queries.iter_mut().zip(views).zip(kits).zip(gaps.chunks_exact_mut(cells))
        {
            self.view.distances(isa, view.0, &self.centres.views, gaps);
            probes.push(Probe::new(query, view, p, kit)?);
        }
        let mut recheck = Recheck { isa, points, distance, expects_winners: false, scratch };

        // Home cells come first, so that every limit is tight before the other cells are judged.
        homes.clear();
        order.clear();
        order.extend((0..cells).map(|cell| (u64::MAX, cell)));
        for gaps in gaps.chunks_exact(cells) {
            homes.push((0..cells).min_by_key(|&cell| gaps[cell].to_bits()).unwrap_or(0));
            order
                .iter_mut()
                .zip(gaps)
                .for_each(|((least, _), gap)| *least = gap.to_bits().min(*least));
        }
        order.sort_unstable();
        for at_home in [true, false].into_iter().take(cells) {
            for &(_, number) in order.iter().filter(|(_, cell)| !at_home || homes.contains(cell)) {
                let tiles = share.of_range(self.cells[number].tiles.clone());
                let Some(&[_, outer]) = self.rings[tiles.clone()].last() else { continue };
                let mut visitors = Vec::new();
                for ((probe, gaps), &home) in
                    probes.iter_mut().zip(gaps.chunks_exact(cells)).zip(&*homes)
                {
                    probe.centre_gap = gaps[number];
                    if (ring(probe)[0] <= f64::from(outer))
                        & ((home == number) == at_home)
                        & !probe.gave_up
                    {
                        visitors.push(probe);
                    }
                }
                if visitors.is_empty() {
                    continue;
                }
                // Queries that need the same rings go through them together.
                visitors.sort_unstable_by_key(|probe| probe.centre_gap.to_bits());
                let frame = &self.cells[number].frame;
                dispatch!(isa, _ => {
                    for probe in &mut visitors {
                        probe.terms = self.coder.query(frame, probe.view, probe.coded);
                    }
                });
                let stride = match at_home {
                    true => self.seed(tiles.clone(), &mut visitors, &mut recheck)?,
                    false => None,
                };
                self.sift((tiles, stride), share, &mut visitors, &mut recheck, job)?;
            }
            for probe in probes.iter_mut().filter(|probe| !probe.gave_up) {
                if at_home && cells > 1 {
                    probe.settle(false, &mut recheck)?;
                } else {
                    probe.finish(&mut recheck)?;
                }
            }
        }

        let given_up = probes.into_iter().enumerate().filter(|(_, probe)| probe.gave_up);
        let given_up: Vec<_> = given_up.map(|(number, _)| number).collect();
        let queries =
            queries.iter_mut().enumerate().filter(|(number, _)| given_up.contains(number));
        Ok(queries.map(|(_, query)| Query { point: query.point, found: query.found }).collect())
    }

    /// Starts these queries again, with the plain scan.
    fn scan(
        &self,
        points: &Points,
        distance: &Distance,
        share: Share,
        mut given_up: Vec<Query>,
        job: &Job,
    ) -> Result<()> {
        let isa = self.isa;
        given_up.iter_mut().for_each(|query| query.found.forget_part());
        if given_up.is_empty() {
            Ok(())
        } else if share.of == 1 {
            scan(isa, points, distance, 0..points.store.rows as u32, &mut given_up, job)
        } else {
            let tiles = self.cells.iter().map(|cell| share.of_range(cell.tiles.clone()));
            let rows = tiles
                .flat_map(|tiles| &self.rows[tiles.start * self.line()..tiles.end * self.line()]);
            scan(
                isa,
                points,
                distance,
                rows.copied().filter(|&row| row != u32::MAX),
                &mut given_up,
                job,
            )
        }
    }

    /// Scores an even sample of the tiles in full, for a good first limit. Returns its stride.
    fn seed(
        &self,
        tiles: Range<usize>,
        probes: &mut [&mut Probe],
        recheck: &mut Recheck,
    ) -> Result<Option<usize>> {
        let k = probes[0].query.found.k();
        if k == usize::MAX {
            return Ok(None);
        }
        let (all, line) = (self.tiles(), self.line());
        // At least a tile, so that the stride cannot step over the whole range.
        let rows = seed_rows(k).min(SEED_BYTES / (4 * all.words + 4)).max(4 * k).max(line);
        let stride = 1 << (tiles.len() * line / all.code.lanes() / rows).max(1).ilog2();
        let first = tiles.start.next_multiple_of(stride);
        let count = (tiles.end - first).div_ceil(stride);
        let each = (count * line).next_multiple_of(MARKS);
        let mut scores = std::mem::take(&mut recheck.scratch.scores);
        if scores.len() < each * group_size(probes.len()) {
            scores = filled(each * group_size(probes.len()), 0)?;
        }
        recheck.expects_winners = stride == 1 && self.view.projection.is_none();
        for group in groups(probes) {
            let scores = &mut scores[..each * group.len()];
            sweep(self.isa, &all, tiles.clone(), Task::Sample { stride, scores }, group);
            for (probe, scores) in group.iter_mut().zip(scores.chunks_exact_mut(each)) {
                let row_of = |at: usize| {
                    let place = first * line + (at & !(line - 1)) * stride + (at & (line - 1));
                    if at < count * line { all.rows[place] } else { u32::MAX }
                };
                probe.tiles_passed += count;
                scores[count * line..].fill(f32::INFINITY.to_bits());
                probe.seed((scores.as_chunks().0, all.code.lanes()), row_of, recheck)?;
            }
        }
        (recheck.scratch.scores, recheck.expects_winners) = (scores, false);
        Ok(Some(stride))
    }

    /// Takes these probes through some tiles of one cell, but for those that `stride` sampled.
    fn sift(
        &self,
        (tiles, stride): (Range<usize>, Option<usize>),
        share: Share,
        probes: &mut [&mut Probe],
        recheck: &mut Recheck,
        job: &Job,
    ) -> Result<()> {
        let (all, rings) = (self.tiles(), &self.rings[..]);
        let block = BLOCK_BYTES.div_ceil(4 * all.codes.len() / rings.len());
        for start in tiles.clone().step_by(block).filter(|_| stride != Some(1)) {
            let end = tiles.end.min(start + block);
            if probes.len() >= CROWD {
                let places = start * self.line()..end * self.line();
                let terms = &all.terms[2 * places.start..2 * places.end];
                terms
                    .iter()
                    .step_by(16)
                    .chain(all.rows[places].iter().step_by(16))
                    .for_each(prefetch);
            }
            for group in groups(probes) {
                let mut left = start..end;
                loop {
                    let wanted =
                        group.iter().filter(|probe| !probe.gave_up).map(|probe| ring(probe));
                    let [inner, outer] = wanted.fold([f64::INFINITY, 0.0], |all, own| {
                        [all[0].min(own[0]), all[1].max(own[1])]
                    });
                    left.start +=
                        rings[left.clone()].partition_point(|ring| f64::from(ring[1]) < inner);
                    left.end = left.start
                        + rings[left.clone()].partition_point(|ring| f64::from(ring[0]) <= outer);
                    if left.is_empty() {
                        break;
                    }
                    let next = sweep(self.isa, &all, left.clone(), Task::Sift { stride }, group);
                    for probe in group.iter_mut() {
                        probe.tiles_passed += next - left.start;
                        if probe.waiting.is_full() {
                            probe.settle(false, recheck)?;
                            probe.gave_up |= self.is_hopeless(probe, share, recheck.distance);
                        }
                    }
                    left.start = next;
                }
            }
            if probes.len() * (end - start) > block {
                job.check()?;
            }
        }
        Ok(())
    }

    /// Whether re-checks have cost more than scanning the rows passed so far, by more than our patience.
    fn is_hopeless(&self, probe: &Probe, share: Share, distance: &Distance) -> bool {
        let (features, k) = (probe.query.point.len(), probe.query.found.k());
        let expected = if k == usize::MAX { 256 } else { 6 * k + 64 };
        let tiles = probe.tiles_passed as f64 + PATIENCE * (self.rings.len() / share.of) as f64;
        let rows = tiles * (self.line() / self.coder.code.lanes()) as f64;
        let rechecks = (probe.waiting.len() / 8) as f64 - expected as f64;
        probe.spent + rechecks * exact_cycles(features) > rows * row_cycles(distance, features)
    }
}

fn groups<T>(mut probes: &mut [T]) -> impl Iterator<Item = &mut [T]> {
    std::iter::from_fn(move || {
        probes.split_off_mut(..group_size(probes.len())).filter(|group| !group.is_empty())
    })
}

/// By the triangle inequality, a row that matters is this near to the centre, and this far.
#[inline(always)]
fn ring(probe: &Probe) -> [f64; 2] {
    [
        probe.centre_gap * (1.0 - SUM_SLACK) - probe.radius,
        probe.centre_gap * (1.0 + SUM_SLACK) + probe.radius,
    ]
}
