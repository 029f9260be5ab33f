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
mod draft;
mod kernel;
mod lanes;
mod patience;
mod probe;
mod projection;
mod recheck;
mod rough;
mod scene;
mod skim;
#[cfg(test)]
mod tests;
mod view;
mod visit;
mod waiting;
mod walls;
mod whole;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cells::{Centres, MOST_CELLS};
use codes::{Coder, Frame};
pub use design::{Design, design};
use draft::Drafts;
use kernel::{GROUP, Tiles};
use patience::Patience;
use probe::{Kit, Probe};
use recheck::{Recheck, Scratch};
use skim::Band;
use view::{Reach, View};
use walls::Walls;

use crate::buffer::{Buffer, resize};
use crate::distance::Distance;
use crate::engine::Share;
use crate::error::Result;
use crate::plan::{PROBES, Problem};
use crate::points::{Points, Query};
use crate::pool::Job;
use crate::scan::{row_cycles, scan};
use crate::simd::{Isa, dispatch};

/// The most of a scan's cost that the probes' re-checks may take. Sweeping comes on top of that.
const WORTHWHILE: f64 = 0.55;

struct Cell {
    tiles: Range<usize>,
    frame: Frame,
}

pub struct Screen {
    isa: Isa,
    view: View,
    centres: Centres,
    walls: Walls,
    coder: Coder,
    drafts: Option<Drafts>,
    shares: bool,
    cells: Vec<Cell>,
    /// How far the views of each cell reach from its centre.
    outers: Vec<f64>,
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
    /// Cells, by the bits of their distance from the nearest query that needs them.
    order: Vec<(u64, usize)>,
    kits: Vec<Kit>,
    scratch: Scratch,
    /// The cycles that the last block spent on its survivors.
    spent: f64,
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
            + self.centres.bytes()
            + self.walls.bytes()
            + self.drafts.as_ref().map_or(0, Drafts::bytes)
    }

    /// Whether threads gain by sharing out the rows for a few queries.
    pub fn shares(&self) -> bool {
        self.shares
    }

    /// Numbers points by their cells. The points are overwritten.
    pub fn homes(&self, points: &mut [f64], homes: &mut [u32]) -> Result<()> {
        let projected = self.view.turn(self.isa, points)?;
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

    /// Whether the planner's probes really cost less than a scan. A design's guess of `cycles` can
    /// miss what a grid loses by clamping, as on heavy tails, or many rows that tie.
    pub fn pays(&self, problem: &Problem, cycles: f64, job: &Job) -> Result<bool> {
        let Problem { points, distance, k, rows, .. } = *problem;
        let scanning = rows.len() as f64 * row_cycles(distance, points.width());
        let (probes, total) = (problem.sample(PROBES, 0)?, AtomicUsize::new(0));
        job.each_with(PROBES * cycles as usize, probes.chunks(GROUP), |workspace, probes| {
            let search = |queries: &mut [Query]| {
                let left = self.screen(points, distance, Share::WHOLE, queries, workspace, job)?;
                total.fetch_add((workspace.spent + left.len() as f64 * scanning) as usize, Relaxed);
                Ok(())
            };
            // A probe finds itself, as a fresh query would not.
            problem.answer(&points.gather(probes)?, (k + 1).min(rows.len()), search).map(drop)
        })?;
        // The scan has to keep the winners too.
        let winners = k.min(rows.len()) as f64
            * (recheck::exact_cycles(points, distance) + probe::WAITING_CYCLES);
        Ok(total.into_inner() as f64 / probes.len() as f64 - winners < WORTHWHILE * scanning)
    }

    /// Answers the queries, but for those that give up, which it returns.
    fn screen<'a>(
        &self,
        points: &Points,
        distance: &Distance,
        share: Share,
        queries: &'a mut [Query],
        Workspace { views, reaches, gaps, order, kits, scratch, spent }: &mut Workspace,
        job: &Job,
    ) -> Result<Vec<Query<'a>>> {
        let (isa, p, width, cells) = (self.isa, self.view.p, self.view.width(), self.cells.len());
        let projected =
            self.view.see(isa, queries.iter().map(|query| query.point), views, reaches)?;
        let views =
            projected.as_deref().unwrap_or(views).chunks_exact(width).zip(reaches.drain(..));
        resize(gaps, queries.len() * cells, 0.0)?;
        kits.resize_with(kits.len().max(queries.len()), Kit::default);
        let mut probes = Vec::with_capacity(queries.len());
        for (((query, view), kit), gaps) in
            queries.iter_mut().zip(views).zip(kits).zip(gaps.chunks_exact_mut(cells))
        {
            self.centres.distances(isa, view.0, p, gaps);
            let outlook = match cells {
                1 => self.walls.outlook(&gaps[..1], 0.0),
                _ => dispatch!(isa, _ => self.walls.outlook(gaps, lanes::norm(view.0, 2.0))),
            };
            probes.push(Probe::new(query, view, (p, outlook), kit)?);
        }
        let rows = (points.store.rows / share.of, self.line() / self.coder.code.lanes());
        let k = probes.first().map_or(1, |probe| probe.query.found.k());
        let (patience, drafts) = (
            Patience::new((points, distance, self.drafts.is_some()), rows, (probes.len(), k)),
            self.drafts.as_ref(),
        );
        let mut recheck =
            Recheck { isa, points, drafts, distance, expects_winners: false, patience, scratch };

        // Home cells come first, so that every limit is tight before the other cells are judged.
        for at_home in [true, false].into_iter().take(cells) {
            self.order_cells(&probes, at_home, order);
            for &(_, number) in order.iter() {
                let tiles = share.of_range(self.cells[number].tiles.clone());
                let Some(&[_, outer]) = self.rings[tiles].last() else { continue };
                let mut visitors = Vec::new();
                for probe in probes.iter_mut() {
                    if ((probe.outlook.home == number) == at_home)
                        & probe.needs(number, outer.into())
                    {
                        probe.centre_gap = probe.outlook.gaps[number];
                        visitors.push(probe);
                    }
                }
                if visitors.is_empty() {
                    continue;
                }
                self.visit((number, at_home), share, &mut visitors, &mut recheck, job)?;
            }
            for probe in probes.iter_mut().filter(|probe| !probe.gave_up) {
                if at_home && cells > 1 {
                    probe.settle(false, &mut recheck)?;
                } else {
                    probe.finish(&mut recheck)?;
                }
            }
        }

        *spent = probes.iter().map(|probe| probe.spent).sum();
        let given_up = probes.into_iter().enumerate().filter(|(_, probe)| probe.gave_up);
        let given_up: Vec<_> = given_up.map(|(number, _)| number).collect();
        let queries =
            queries.iter_mut().enumerate().filter(|(number, _)| given_up.contains(number));
        Ok(queries.map(|(_, query)| Query { point: query.point, found: query.found }).collect())
    }

    /// Lists the queries' home cells, or else the others that they need, nearest first.
    fn order_cells(&self, probes: &[Probe], at_home: bool, order: &mut Vec<(u64, usize)>) {
        order.clear();
        if at_home {
            order.extend(probes.iter().map(|probe| (0, probe.outlook.home)));
        } else {
            let mut least = [f64::INFINITY; MOST_CELLS];
            let least = &mut least[..self.cells.len()];
            dispatch!(self.isa, _ => {
                for probe in probes {
                    for (number, (least, &outer)) in least.iter_mut().zip(&self.outers).enumerate() {
                        let gap = probe.outlook.gaps[number];
                        *least = if probe.needs(number, outer) & (gap < *least) { gap } else { *least };
                    }
                }
            });
            let needed = least.iter().enumerate().filter(|(_, gap)| gap.is_finite());
            order.extend(needed.map(|(number, gap)| (gap.to_bits(), number)));
        }
        order.sort_unstable();
        order.dedup();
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
}
