//! Taking some queries through one cell of a screen.

use std::ops::Range;

use super::Screen;
use super::kernel::{Task, group_size, sweep};
use super::probe::{MARKS, Probe};
use super::recheck::Recheck;
use super::view::SUM_SLACK;
use crate::buffer::Buffer;
use crate::engine::Share;
use crate::error::Result;
use crate::pool::Job;
use crate::simd::{dispatch, prefetch};

/// The bytes of tiles that every group of queries passes before the next: half a level 2 cache.
const BLOCK_BYTES: usize = 192 << 10;
/// The most bytes of rows that are scored in full, since each group reads them all.
const SEED_BYTES: usize = 512 << 10;
/// This many queries leave a survivor in most tiles, so all that it reads is fetched beforehand.
const CROWD: usize = 60;

/// The rows that are scored in full for a first limit: trades that against handling survivors.
pub fn seed_rows(k: usize, words: usize) -> usize {
    (256 * k.max(2)).min(SEED_BYTES / (4 * words + 4)).max(16 * k)
}

impl Screen {
    /// Searches a share of the cell with this number, which is the home of all visitors or of none.
    pub(super) fn visit(
        &self,
        (number, at_home): (usize, bool),
        share: Share,
        visitors: &mut [&mut Probe],
        recheck: &mut Recheck,
        job: &Job,
    ) -> Result<()> {
        let tiles = share.of_range(self.cells[number].tiles.clone());
        let stride = if at_home { self.stride(&tiles, visitors[0].query.found.k()) } else { None };
        // Queries that need the same rings go through them together.
        if stride != Some(1) {
            visitors.sort_unstable_by_key(|probe| probe.centre_gap.to_bits());
        }
        let frame = &self.cells[number].frame;
        dispatch!(self.isa, _ => {
            for probe in visitors.iter_mut() {
                probe.terms = self.coder.query(frame, probe.view, probe.coded);
            }
        });
        if let Some(stride) = stride {
            self.seed((tiles.clone(), stride), visitors, recheck)?;
        }
        for probe in visitors.iter_mut().filter(|_| at_home) {
            self.judge(probe, &tiles, recheck);
        }
        self.sift((tiles, stride), visitors, recheck, job)
    }

    /// One in this many of a home's tiles is sampled. A search by radius has its limit already.
    fn stride(&self, tiles: &Range<usize>, k: usize) -> Option<usize> {
        (k != usize::MAX).then(|| {
            let (code, line) = (self.coder.code, self.line());
            // At least a tile, so that the stride cannot step over the whole range.
            let rows = seed_rows(k, code.words(self.view.width())).max(line);
            1 << (tiles.len() * line / code.lanes() / rows).max(1).ilog2()
        })
    }

    /// Scores an even sample of the tiles in full, for a good first limit.
    fn seed(
        &self,
        (tiles, stride): (Range<usize>, usize),
        probes: &mut [&mut Probe],
        recheck: &mut Recheck,
    ) -> Result<()> {
        let (all, line) = (self.tiles(), self.line());
        let first = tiles.start.next_multiple_of(stride);
        let count = (tiles.end - first).div_ceil(stride);
        // The extra cache line keeps the queries' scores from competing for one place in the cache.
        let each = (count * line).next_multiple_of(MARKS) + 16;
        let mut scores = match recheck.scratch.scores.take() {
            Some(scores) if scores.len() >= each * group_size(probes.len()) => scores,
            _ => Buffer::zeroed(each * group_size(probes.len()))?,
        };
        let most = recheck.patience.most_kept();
        recheck.expects_winners = stride == 1 && self.view.projection.is_none();
        let (mut lost, mut spared) = (0, 0);
        for group in groups(probes) {
            // Where whole groups give up, more and more of the next are not tried.
            if spared > 0 {
                spared -= 1;
                group.iter_mut().for_each(|probe| probe.gave_up = true);
                continue;
            }
            let scores = &mut scores[..each * group.len()];
            sweep(self.isa, &all, tiles.clone(), Task::Sample { stride, scores }, group)?;
            for (probe, scores) in group.iter_mut().zip(scores.chunks_exact_mut(each)) {
                let row_of = |at: usize| {
                    let place = first * line + (at & !(line - 1)) * stride + (at & (line - 1));
                    if at < count * line { all.rows[place] } else { u32::MAX }
                };
                probe.tiles_passed += count;
                scores[count * line..].fill(f32::INFINITY.to_bits());
                probe.seed((scores.as_chunks().0, all.code.lanes()), row_of, most, recheck)?;
            }
            lost = if group.iter().all(|probe| probe.gave_up) { 2 * lost + 1 } else { 0 };
            spared = lost;
        }
        (recheck.scratch.scores, recheck.expects_winners) = (Some(scores), false);
        Ok(())
    }

    /// Takes these probes through some tiles of one cell, but for those that `stride` sampled.
    fn sift(
        &self,
        (tiles, stride): (Range<usize>, Option<usize>),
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
                    let wanted = wanted.fold([f64::INFINITY, 0.0], |all, own| {
                        [all[0].min(own[0]), all[1].max(own[1])]
                    });
                    left = self.in_ring(left, wanted);
                    if left.is_empty() {
                        break;
                    }
                    let next = sweep(self.isa, &all, left.clone(), Task::Sift { stride }, group)?;
                    for probe in group.iter_mut() {
                        probe.tiles_passed += next - left.start;
                        if probe.waiting.is_full() {
                            probe.settle(false, recheck)?;
                            self.judge(probe, &tiles, recheck);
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

    /// Those of a cell's tiles that have a row between these distances from its centre.
    #[inline(always)]
    fn in_ring(&self, tiles: Range<usize>, [inner, outer]: [f64; 2]) -> Range<usize> {
        let rings = &self.rings[tiles.clone()];
        let start = rings.partition_point(|ring| f64::from(ring[1]) < inner);
        let len = rings[start..].partition_point(|ring| f64::from(ring[0]) <= outer);
        tiles.start + start..tiles.start + start + len
    }

    fn judge(&self, probe: &mut Probe, cell: &Range<usize>, recheck: &mut Recheck) {
        recheck
            .patience
            .judge(probe, |probe| cell.len() - self.in_ring(cell.clone(), ring(probe)).len());
    }
}

pub fn groups<T>(mut probes: &mut [T]) -> impl Iterator<Item = &mut [T]> {
    std::iter::from_fn(move || {
        probes.split_off_mut(..group_size(probes.len())).filter(|group| !group.is_empty())
    })
}

/// By the triangle inequality, a row that matters is this near to the centre, and this far.
#[inline(always)]
pub fn ring(probe: &Probe) -> [f64; 2] {
    [
        probe.centre_gap * (1.0 - SUM_SLACK) - probe.radius,
        probe.centre_gap * (1.0 + SUM_SLACK) + probe.radius,
    ]
}
