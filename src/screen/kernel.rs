//! The screen's tile loop: a few queries against tiles of coded rows, with the sums in registers.
//!
//! A tile has one 32-bit lane for each row, and holds the rows' first words, then their second
//! words and so on. Nothing is written unless a row survives.
#![allow(clippy::needless_range_loop)] // Counted loops unroll into registers.

use std::array::from_fn;
use std::ops::Range;

use super::codes::{CHUNK, Code, Terms};
use super::probe::Probe;
use super::skim::{Band, skim};
use super::waiting::Waiting;
use crate::error::Result;
use crate::simd::{Isa, Simd, dispatch, with};

/// The most queries in one pass: with a tile's vectors, as many sums as the registers hold.
pub const GROUP: usize = 6;
/// The most vectors side by side in a tile.
pub const WIDE: usize = 4;
/// A loop takes its code as a constant place in this list, and so compiles with no choice left in it.
pub const CODES: [Code; 4] = [Code::Bytes, Code::Shorts, Code::SumOfGaps, Code::LargestGap];

#[derive(Clone, Copy)]
pub struct Tiles<'a> {
    pub code: Code,
    /// The words of one row's code.
    pub words: usize,
    pub codes: &'a [u32],
    /// For each tile, the scale in each lane and then the bias.
    pub terms: &'a [u32],
    /// The row in each lane of each tile, or `u32::MAX`.
    pub rows: &'a [u32],
    /// The band of each tile; empty where every row has a scale of its own.
    pub bands: &'a [Band],
}

/// Which tiles of a range to visit, and what to do there. A stride is a power of two.
pub enum Task<'a> {
    /// Writes every score of the tiles whose number is a multiple of the stride, probe by probe.
    Sample { stride: usize, scores: &'a mut [u32] },
    /// Gives each probe the rows that pass its cut, in the tiles that were not sampled.
    Sift { stride: Option<usize> },
}

/// Stops early once a probe is full, and returns the next tile. A group has a `group_size`.
pub fn sweep(
    isa: Isa,
    tiles: &Tiles,
    range: Range<usize>,
    task: Task,
    group: &mut [&mut Probe],
) -> Result<usize> {
    #[inline(always)]
    fn by_code<S: Simd, const Q: usize>(
        s: S,
        work: (&Tiles, Range<usize>, Task),
        group: &mut [&mut Probe; Q],
    ) -> Result<usize> {
        match work.0.code {
            Code::Bytes => by_task::<S, Q, 0>(s, work, group),
            Code::Shorts => by_task::<S, Q, 1>(s, work, group),
            Code::SumOfGaps => by_task::<S, Q, 2>(s, work, group),
            Code::LargestGap => by_task::<S, Q, 3>(s, work, group),
        }
    }
    #[inline(always)]
    fn by_task<S: Simd, const Q: usize, const CODE: usize>(
        s: S,
        (tiles, range, task): (&Tiles, Range<usize>, Task),
        group: &mut [&mut Probe; Q],
    ) -> Result<usize> {
        match task {
            Task::Sift { stride } if !tiles.bands.is_empty() => {
                with!(s => skim::<S, Q, CODE>(s, (tiles, range, stride), group))
            }
            _ => with!(s => pass::<S, Q, CODE>(s, (tiles, range, task), group)),
        }
    }
    let work = (tiles, range, task);
    dispatch!(isa, s => match group {
        [a] => by_code(s, work, &mut [a]),
        [a, b] => by_code(s, work, &mut [a, b]),
        [a, b, c] => by_code(s, work, &mut [a, b, c]),
        [a, b, c, d, e, f] => by_code(s, work, &mut [a, b, c, d, e, f]),
        _ => unreachable!("no such group"),
    })
}

/// The size of the next group, when this many probes are left.
pub fn group_size(left: usize) -> usize {
    match left {
        GROUP.. => GROUP,
        4 => 2,
        _ => left.min(3),
    }
}

#[inline(always)]
fn pass<S: Simd, const Q: usize, const CODE: usize>(
    s: S,
    (tiles, range, task): (&Tiles, Range<usize>, Task),
    group: &mut [&mut Probe; Q],
) -> Result<usize> {
    let (lanes, wide, words) = (S::SHAPE.lanes, S::SHAPE.wide, tiles.words);
    let (code, line) = (CODES[CODE], lanes * wide);
    let code_len = words / code.lanes() * line;
    let chunk = if code == Code::Bytes && S::SHAPE.halves { CHUNK / 4 } else { usize::MAX };
    let (factors, cuts): ([f32; Q], [f32; Q]) =
        (from_fn(|q| group[q].terms.factor), from_fn(|q| group[q].cut()));
    let mut parts = group.each_mut().map(
        #[inline(always)]
        |probe| (&*probe.coded, &probe.terms, &mut *probe.waiting),
    );
    let queries: [&[u32]; Q] = from_fn(|q| &parts[q].0.words[..words]);
    let starts: [&[u32]; Q] = from_fn(|q| &parts[q].0.starts[..]);
    let first_starts = from_fn(|q| starts[q][0]);

    let (first, step, skipped, mut sampled) = match task {
        Task::Sample { stride, scores } => {
            let (each, mut rest) = (scores.len() / Q, scores);
            let scores: [_; Q] =
                from_fn(|_| &mut rest.split_off_mut(..each).unwrap_or_default()[..each]);
            (range.start.next_multiple_of(stride), stride, None, Some(scores))
        }
        Task::Sift { stride } => (range.start, 1, stride, None),
    };
    let (mut tile, mut written) = (first, 0);
    while tile < range.end {
        if was_sampled(tile, skipped) {
            tile += 1;
            continue;
        }
        let codes = &tiles.codes[tile * code_len..][..code_len];
        let mut sums = add_up(s, code, codes, &queries, 0..words.min(chunk), first_starts);
        for number in 1..words.div_ceil(chunk) {
            let range = number * chunk..words.min((number + 1) * chunk);
            let more = add_up(s, code, codes, &queries, range, from_fn(|q| starts[q][number]));
            for q in 0..Q {
                for v in 0..wide {
                    sums[q][v] = s.add(sums[q][v], more[q][v]);
                }
            }
        }
        if let Some(scores) = &mut sampled {
            let terms = tiles.terms(s, tile);
            for q in 0..Q {
                let out = &mut scores[q][written..][..line];
                for v in 0..wide {
                    s.store(
                        s.score(sums[q][v], terms[v][0], terms[v][1], factors[q]),
                        &mut out[v * lanes..],
                    );
                }
            }
            (tile, written) = (tile + step, written + line);
            continue;
        }

        // A bit for each query that has a survivor in the tile.
        let (mut passing, terms) = (0, tiles.terms(s, tile));
        for q in 0..Q {
            let mut least = s.score(sums[q][0], terms[0][0], terms[0][1], factors[q]);
            for v in 1..wide {
                least = s.min(least, s.score(sums[q][v], terms[v][0], terms[v][1], factors[q]));
            }
            passing |= u32::from(s.scores_at_most(least, cuts[q]) != 0) << q;
        }
        if passing != 0 {
            // Only this copy is indexed by a variable, so the sums stay in registers.
            let (mut spilled, mut full) = ([[s.splat(0); Q]; WIDE], false);
            for q in 0..Q {
                for v in 0..wide {
                    spilled[v][q] = sums[q][v];
                }
            }
            while passing != 0 {
                let q = passing.trailing_zeros() as usize;
                passing &= passing - 1;
                let (_, terms, waiting) = &mut parts[q];
                let sums = [spilled[0][q], spilled[1][q], spilled[2][q], spilled[3][q]];
                tiles.sift(s, (tile, &sums), (terms, cuts[q]), waiting)?;
                full |= waiting.is_full();
            }
            if full {
                return Ok(tile + 1);
            }
        }
        tile += 1;
    }
    Ok(range.end)
}

/// Whether a tile is one of those that a stride sampled.
#[inline(always)]
pub fn was_sampled(tile: usize, stride: Option<usize>) -> bool {
    tile & stride.map_or(0, |stride| stride - 1) == usize::from(stride.is_none())
}

impl Tiles<'_> {
    /// The scales and the biases of each vector of a tile.
    #[inline(always)]
    fn terms<S: Simd>(&self, s: S, tile: usize) -> [[S::Vector; 2]; WIDE] {
        let (lanes, line) = (S::SHAPE.lanes, S::SHAPE.lanes * S::SHAPE.wide);
        let (terms, mut vectors) =
            (&self.terms[tile * 2 * line..][..2 * line], [[s.splat(0); 2]; WIDE]);
        for v in 0..S::SHAPE.wide {
            vectors[v] = [s.load(&terms[v * lanes..]), s.load(&terms[line + v * lanes..])];
        }
        vectors
    }

    /// Gives a probe those rows of a tile that pass its cut.
    #[inline(always)]
    pub fn sift<S: Simd>(
        &self,
        s: S,
        (tile, sums): (usize, &[S::Vector; WIDE]),
        (terms, cut): (&Terms, f32),
        waiting: &mut Waiting,
    ) -> Result<()> {
        let (lanes, line) = (S::SHAPE.lanes, S::SHAPE.lanes * S::SHAPE.wide);
        let (mut scores, own) = ([0; 16 * WIDE], self.terms(s, tile));
        for v in 0..S::SHAPE.wide {
            s.store(s.score(sums[v], own[v][0], own[v][1], terms.factor), &mut scores[v * lanes..]);
        }
        let (scores, rows) = (&scores[..line], &self.rows[tile * line..][..line]);
        waiting.keep(
            terms,
            marks(s, scores, cut),
            scores,
            #[inline(always)]
            |lane| rows[lane],
        )
    }
}

/// A bit for each of up to 64 scores, in whole vectors, that is at most `cut`.
#[inline(always)]
pub fn marks<S: Simd>(s: S, scores: &[u32], cut: f32) -> u64 {
    let mut marks = 0;
    for (v, scores) in scores.chunks_exact(S::SHAPE.lanes).enumerate() {
        marks |= u64::from(s.scores_at_most(s.load(scores), cut)) << (v * S::SHAPE.lanes);
    }
    marks
}

/// The integer sum for each query and row over some words, as 32-bit lanes.
#[inline(always)]
pub fn add_up<S: Simd, const Q: usize>(
    s: S,
    code: Code,
    codes: &[u32],
    queries: &[&[u32]; Q],
    words: Range<usize>,
    starts: [u32; Q],
) -> [[S::Vector; WIDE]; Q] {
    let (lanes, wide, step) = (S::SHAPE.lanes, S::SHAPE.wide, code.lanes());
    let mut sums = [[s.splat(0); WIDE]; Q];
    let mut parts = *queries;
    for q in 0..Q {
        parts[q] = &queries[q][words.clone()];
        sums[q] = [match code {
            Code::Bytes => s.splat(starts[q]),
            // A row's second lane holds no sum, and must not look like a small one.
            Code::SumOfGaps => s.splat_pair([0, 1 << 30]),
            Code::Shorts | Code::LargestGap => s.splat(0),
        }; WIDE];
    }
    let lines = &codes[words.start / step * lanes * wide..][..words.len() / step * lanes * wide];
    let mut add = std::convert::identity(
        #[inline(always)]
        |at: usize, line: &[u32]| {
            let mut rows = [s.splat(0); WIDE];
            for v in 0..wide {
                rows[v] = s.load(&line[v * lanes..]);
            }
            for q in 0..Q {
                let query = match step {
                    1 => s.splat(parts[q][at]),
                    _ => s.splat_pair(parts[q].as_chunks().0[at]),
                };
                for v in 0..wide {
                    sums[q][v] = match code {
                        Code::Bytes => s.dot_bytes(sums[q][v], rows[v], query),
                        Code::Shorts => s.dot_shorts(sums[q][v], rows[v], query),
                        Code::SumOfGaps => s.sum_gaps(sums[q][v], rows[v], query),
                        Code::LargestGap => s.max_gaps(sums[q][v], rows[v], query),
                    };
                }
            }
        },
    );
    // The first line comes apart, so that the sums need not be copied from their starts.
    let (first, others) = lines.split_at(lanes * wide);
    add(0, first);
    for (at, line) in (1..words.len() / step).zip(others.chunks_exact(lanes * wide)) {
        add(at, line);
    }
    for sums in &mut sums {
        for sum in &mut sums[..wide] {
            *sum = match code {
                Code::Bytes => s.fold_dot(*sum),
                Code::LargestGap => s.fold_max(*sum),
                Code::Shorts | Code::SumOfGaps => *sum,
            };
        }
    }
    sums
}
