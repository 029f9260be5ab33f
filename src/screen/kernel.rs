//! The screen's tile loop: a few queries against tiles of coded rows, with the sums in registers.
//!
//! A tile has one 32-bit lane for each row, and holds the rows' first words, then their second
//! words and so on. Nothing is written unless a row survives.
#![allow(clippy::needless_range_loop)] // Counted loops unroll into registers.

use std::array::from_fn;
use std::ops::Range;

use super::codes::{BAND_WORDS, CHUNK, Code};
use super::lanes::larger;
use super::probe::Probe;
use crate::simd::{Isa, Simd, dispatch, whole, with};

/// The most queries in one pass: with a tile's vectors, as many sums as the registers hold.
pub const GROUP: usize = 6;
/// The most vectors side by side in a tile.
const WIDE: usize = 4;
/// A loop takes its code as a constant place in this list, and so compiles with no choice left in it.
const CODES: [Code; 4] = [Code::Bytes, Code::Shorts, Code::SumOfGaps, Code::LargestGap];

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

/// Tiles whose rows share one scale, but for outliers, so that their sums can be judged without
/// making scores.
#[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
pub struct Band {
    /// The tile after the last.
    pub end: u32,
    /// The least and the greatest.
    pub scales: [f32; 2],
    pub least_bias: f32,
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
) -> usize {
    #[inline(always)]
    fn by_code<S: Simd, const Q: usize>(
        s: S,
        work: (&Tiles, Range<usize>, Task),
        group: &mut [&mut Probe; Q],
    ) -> usize {
        match work.0.code {
            Code::Bytes => with!(s => pass::<S, Q, 0>(s, work, group)),
            Code::Shorts => with!(s => pass::<S, Q, 1>(s, work, group)),
            Code::SumOfGaps => with!(s => pass::<S, Q, 2>(s, work, group)),
            Code::LargestGap => with!(s => pass::<S, Q, 3>(s, work, group)),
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
) -> usize {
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

    let (mut tile, step, skip, mut sampled) = match task {
        Task::Sample { stride, scores } => {
            (range.start.next_multiple_of(stride), stride, Skip::NONE, Some(scores))
        }
        Task::Sift { stride } => (range.start, 1, stride.map_or(Skip::NONE, Skip::multiples), None),
    };
    let banded = !tiles.bands.is_empty() && sampled.is_none();
    let mut skimmer = Skimmer {
        words: [[0; BAND_WORDS]; Q],
        starts: first_starts,
        cuts: [0.0; 8],
        factors: [0.0; 8],
        sum_cuts: [0; 8],
        band_end: 0,
        skip,
    };
    if banded {
        for q in 0..Q {
            skimmer.words[q][..words].copy_from_slice(queries[q]);
            (skimmer.cuts[q], skimmer.factors[q]) = (cuts[q].into(), factors[q].into());
        }
    }
    let mut written = 0;
    // Only these copies of the sums are indexed by a variable, so the others stay in registers.
    let (mut spilled, mut scores) = ([[s.splat(0); Q]; WIDE], [0; 16 * WIDE]);
    let score = std::convert::identity(
        #[inline(always)]
        |sum, tile: usize, v: usize, q: usize| {
            let terms = &tiles.terms[tile * 2 * line..][..2 * line];
            s.score(
                sum,
                s.load(&terms[v * lanes..]),
                s.load(&terms[line + v * lanes..]),
                factors[q],
            )
        },
    );
    while tile < range.end {
        // A bit for each query that may have a survivor in the tile.
        let mut passing = 0;
        if banded {
            let (skimmer, spilled) = (&mut skimmer, &mut spilled);
            (tile, passing) =
                with!(s => skimmer.first_hit::<S, CODE>(s, tiles, tile..range.end, spilled));
        } else if !skip.has(tile) {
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
                let each = scores.len() / Q;
                for q in 0..Q {
                    let out = &mut scores[q * each + written..][..line];
                    for v in 0..wide {
                        s.store(score(sums[q][v], tile, v, q), &mut out[v * lanes..]);
                    }
                }
                written += line;
            } else {
                for q in 0..Q {
                    let mut least = score(sums[q][0], tile, 0, q);
                    for v in 1..wide {
                        least = s.min(least, score(sums[q][v], tile, v, q));
                    }
                    passing |= u32::from(s.scores_at_most(least, cuts[q]) != 0) << q;
                }
                if passing != 0 {
                    spill::<S, Q>(&sums, &mut spilled);
                }
            }
        }

        let mut full = false;
        while passing != 0 {
            let q = passing.trailing_zeros() as usize;
            passing &= passing - 1;
            for v in 0..wide {
                s.store(score(spilled[v][q], tile, v, q), &mut scores[v * lanes..]);
            }
            let (scores, (_, terms, waiting)) = (&scores[..line], &mut parts[q]);
            let rows = &tiles.rows[tile * line..][..line];
            waiting.keep(terms, marks(s, scores, cuts[q]), scores, |lane| rows[lane]);
            full |= waiting.is_full();
        }
        tile += step;
        if full {
            return tile;
        }
    }
    range.end
}

#[inline(always)]
fn spill<S: Simd, const Q: usize>(sums: &[[S::Vector; WIDE]; Q], out: &mut [[S::Vector; Q]; WIDE]) {
    for q in 0..Q {
        for v in 0..S::SHAPE.wide {
            out[v][q] = sums[q][v];
        }
    }
}

/// The tiles that were sampled.
#[derive(Clone, Copy)]
struct Skip {
    bits: usize,
    value: usize,
}

impl Skip {
    const NONE: Self = Self { bits: 0, value: 1 };

    fn multiples(stride: usize) -> Self {
        Self { bits: stride - 1, value: 0 }
    }

    #[inline(always)]
    fn has(self, tile: usize) -> bool {
        tile & self.bits == self.value
    }
}

/// All that the loop over bands needs, so that it can run with no other work in it.
struct Skimmer<const Q: usize> {
    words: [[u32; BAND_WORDS]; Q],
    starts: [u32; Q],
    /// These three are a whole vector, though only the first `Q` count.
    cuts: [f64; 8],
    factors: [f64; 8],
    /// For the tiles up to `band_end`.
    sum_cuts: [i32; 8],
    band_end: usize,
    skip: Skip,
}

impl<const Q: usize> Skimmer<Q> {
    /// The first tile in which some sum is below its cut, and a bit for each query that has one.
    /// If there is none, the end of the range and no bits.
    #[inline(always)]
    fn first_hit<S: Simd, const CODE: usize>(
        &mut self,
        s: S,
        tiles: &Tiles,
        range: Range<usize>,
        spilled: &mut [[S::Vector; Q]; WIDE],
    ) -> (usize, u32) {
        let code = CODES[CODE];
        let words = tiles.words.clamp(code.lanes(), BAND_WORDS);
        let code_len = words / code.lanes() * S::SHAPE.lanes * S::SHAPE.wide;
        let (queries, mut rest) =
            (from_fn(|q| &self.words[q][..]), &tiles.codes[range.start * code_len..]);
        for tile in range.clone() {
            let codes;
            (codes, rest) = rest.split_at(code_len);
            if self.skip.has(tile) {
                continue;
            }
            if tile >= self.band_end {
                let band = tiles.bands[tile];
                (self.sum_cuts, self.band_end) =
                    (band.sum_cuts(&self.cuts, &self.factors), band.end as usize);
            }
            let sums = add_up(s, code, codes, &queries, 0..words, self.starts);
            let mut passed = [0; Q];
            for q in 0..Q {
                let mut least = sums[q][0];
                for v in 1..S::SHAPE.wide {
                    least = s.min_sums(least, sums[q][v]);
                }
                passed[q] = s.sums_below(least, self.sum_cuts[q]);
            }
            if passed.iter().fold(0, |any, bits| any | bits) != 0 {
                spill::<S, Q>(&sums, spilled);
                return (tile, (0..Q).fold(0, |all, q| all | u32::from(passed[q] != 0) << q));
            }
        }
        (range.end, 0)
    }
}

impl Band {
    /// A row whose true score is at most a cut has a sum below this.
    #[inline(always)]
    fn sum_cuts(self, cuts: &[f64; 8], factors: &[f64; 8]) -> [i32; 8] {
        /// Adding this leaves the nearest whole number in a float64's low bits.
        const ROUNDER: f64 = 6_755_399_441_055_744.0;
        let (bias, inverses) =
            (f64::from(self.least_bias), self.scales.map(|scale| f64::from(scale).recip()));
        let mut sums = [0; 8];
        for q in 0..8 {
            let room = cuts[q] - bias * factors[q];
            let sum = larger(room * inverses[0], room * inverses[1]) + 2.0;
            let capped = if sum < i32::MAX.into() { sum } else { i32::MAX.into() };
            sums[q] = (larger(capped, i32::MIN.into()) + ROUNDER).to_bits() as i32;
        }
        whole(sums)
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
fn add_up<S: Simd, const Q: usize>(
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
    for (at, line) in (0..words.len() / step).zip(lines.chunks_exact(lanes * wide)) {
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
