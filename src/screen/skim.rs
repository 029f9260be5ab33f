//! Sifting short codes, where a missed branch would cost as much as a tile.
//!
//! A run of tiles is judged by its integer sums alone, with no branch. Then the sums are made again
//! for each query and tile that may have a survivor, and scored.
#![allow(clippy::needless_range_loop)] // Counted loops unroll into registers.

use std::array::from_fn;
use std::ops::Range;

use super::codes::BAND_WORDS;
use super::kernel::{CODES, GROUP, Tiles, add_up, was_sampled};
use super::lanes::larger;
use super::probe::Probe;
use crate::error::Result;
use crate::simd::{Simd, whole};

/// The most tiles and rows in a run. They trade missed branches against a stale cut.
const RUN: usize = 32;
const RUN_ROWS: usize = 1024;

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

/// As `sweep`, for a screen that has bands.
#[inline(always)]
pub fn skim<S: Simd, const Q: usize, const CODE: usize>(
    s: S,
    (tiles, range, stride): (&Tiles, Range<usize>, Option<usize>),
    group: &mut [&mut Probe; Q],
) -> Result<usize> {
    let (code, line) = (CODES[CODE], S::SHAPE.lanes * S::SHAPE.wide);
    let len = tiles.words.clamp(code.lanes(), BAND_WORDS);
    let code_len = len / code.lanes() * line;
    let (mut words, mut starts) = ([[0; BAND_WORDS]; Q], [0; Q]);
    let (mut cuts, mut factors) = ([0.0; 8], [0.0; 8]);
    for (q, probe) in group.iter().enumerate() {
        for (out, &word) in words[q].iter_mut().zip(&probe.coded.words[..len]) {
            *out = word;
        }
        (starts[q], cuts[q]) = (probe.coded.starts[0], probe.cut().into());
        factors[q] = probe.terms.factor.into();
    }
    let queries: [&[u32]; Q] = from_fn(|q| &words[q][..]);
    let (mut passed, mut hits) = ([[0; RUN]; Q], [0; GROUP * RUN + 8]);

    let mut first = range.start;
    while first < range.end {
        let end = range.end.min(first + RUN.min(RUN_ROWS / line));
        let (mut tile, mut fresh) = (first, 0u32);
        while tile < end {
            let band = tiles.bands[tile];
            let (sum_cuts, last) = (band.sum_cuts(&cuts, &factors), end.min(band.end as usize));
            let mut rest = &tiles.codes[tile * code_len..];
            while tile < last {
                let codes;
                (codes, rest) = rest.split_at(code_len);
                if !was_sampled(tile, stride) {
                    let sums = add_up(s, code, codes, &queries, 0..len, starts);
                    for q in 0..Q {
                        let mut least = sums[q][0];
                        for v in 1..S::SHAPE.wide {
                            least = s.min_sums(least, sums[q][v]);
                        }
                        passed[q][(tile - first) % RUN] = s.sums_below(least, sum_cuts[q]);
                    }
                    fresh |= 1 << ((tile - first) % RUN);
                }
                tile += 1;
            }
        }

        let count = list(s, &passed, fresh, &mut hits);
        for &hit in &hits[..count] {
            let (tile, q) = (first + usize::from(hit) % RUN, (usize::from(hit) / RUN).min(Q - 1));
            let codes = &tiles.codes[tile * code_len..][..code_len];
            let [sums] = add_up(s, code, codes, &[&words[q][..]], 0..len, [starts[q]]);
            let probe = &mut *group[q];
            tiles.sift(s, (tile, &sums), (&probe.terms, cuts[q] as f32), probe.waiting)?;
        }
        first = end;
        if group.iter().fold(false, |any, probe| any | probe.waiting.is_full()) {
            break;
        }
    }
    Ok(first)
}

/// Writes the place of each value that is not 0 and has its tile's bit in `tiles`, and counts them.
#[inline(always)]
fn list<S: Simd>(s: S, values: &[[u32; RUN]], tiles: u32, out: &mut [u8]) -> usize {
    let mut count = 0;
    for (number, pair) in values.chunks(2).enumerate() {
        let mut zeros = u64::MAX.unbounded_shl((pair.len() * RUN) as u32);
        for (v, values) in pair.as_flattened().chunks_exact(S::SHAPE.lanes).enumerate() {
            zeros |= u64::from(s.sums_below(s.load(values), 1)) << (v * S::SHAPE.lanes);
        }
        let mut bits = !zeros & (u64::from(tiles) << RUN | u64::from(tiles));
        let end = count + bits.count_ones() as usize;
        // Four at a time, whether they are there or not, so that once is usually enough.
        loop {
            for out in &mut out[count..][..4] {
                *out = (64 * number + bits.trailing_zeros() as usize) as u8;
                bits &= bits.wrapping_sub(1);
            }
            count += 4;
            if bits == 0 {
                break;
            }
        }
        count = end;
    }
    count
}
