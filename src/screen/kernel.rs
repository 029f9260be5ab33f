//! The screen's tile loop: a few queries against tiles of coded rows, with the sums in registers.
//!
//! A tile has one 32-bit lane for each row. It holds the rows' first words, then their second
//! words and so on, then their scales and their biases. Nothing is written unless a row survives.

use std::array::from_fn;
use std::ops::Range;

use super::codes::{CHUNK, Code};
use super::probe::Probe;
use crate::simd::{Isa, Simd, dispatch, with};

/// The most queries in one pass: with a tile's vectors, as many sums as the registers hold.
pub const GROUP: usize = 6;
/// The most vectors side by side in a tile.
const WIDE: usize = 4;

#[derive(Clone, Copy)]
pub struct Tiles<'a> {
    pub code: Code,
    /// The words of one row's code.
    pub words: usize,
    pub data: &'a [u32],
    /// The row in each lane of each tile, or `u32::MAX`.
    pub rows: &'a [u32],
}

/// Gives each probe the rows of `range` that pass its cut. It stops early once a probe is full,
/// and returns the next tile. A group has 1, 2, 3 or `GROUP` probes.
pub fn sweep(isa: Isa, tiles: Tiles, range: Range<usize>, group: &mut [&mut Probe]) -> usize {
    #[inline(always)]
    fn by_code<S: Simd, const Q: usize>(
        s: S,
        tiles: Tiles,
        range: Range<usize>,
        group: &mut [&mut Probe; Q],
    ) -> usize {
        // Each arm passes a constant, and so compiles a loop with no choice left in it.
        match tiles.code {
            Code::Bytes => with!(s, s => pass(s, Code::Bytes, tiles, range, group)),
            Code::Shorts => with!(s, s => pass(s, Code::Shorts, tiles, range, group)),
            Code::SumOfGaps => with!(s, s => pass(s, Code::SumOfGaps, tiles, range, group)),
            Code::LargestGap => with!(s, s => pass(s, Code::LargestGap, tiles, range, group)),
        }
    }
    dispatch!(isa, s => match group {
        [a] => by_code(s, tiles, range, &mut [a]),
        [a, b] => by_code(s, tiles, range, &mut [a, b]),
        [a, b, c] => by_code(s, tiles, range, &mut [a, b, c]),
        [a, b, c, d, e, f] => by_code(s, tiles, range, &mut [a, b, c, d, e, f]),
        _ => unreachable!("no such group"),
    })
}

/// The size of the next group, when this many probes are left.
pub fn group_size(left: usize) -> usize {
    if left >= GROUP {
        GROUP
    } else if left == 4 {
        2
    } else {
        left.min(3)
    }
}

#[inline(always)]
fn pass<S: Simd, const Q: usize>(
    s: S,
    code: Code,
    tiles: Tiles,
    range: Range<usize>,
    group: &mut [&mut Probe; Q],
) -> usize {
    let (lanes, wide, words) = (S::SHAPE.lanes, S::SHAPE.wide, tiles.words);
    let line = lanes * wide;
    let code_len = words / code.lanes() * line;
    let chunk = if code == Code::Bytes && S::SHAPE.halves { CHUNK / 4 } else { usize::MAX };
    let mut lanes_of = group.each_mut().map(|probe| probe.lane());
    let queries: [&[u32]; Q] = from_fn(|q| &lanes_of[q].words[..words]);
    let starts: [&[u32]; Q] = from_fn(|q| lanes_of[q].starts);
    let (factors, cuts): ([f32; Q], [f32; Q]) =
        (from_fn(|q| lanes_of[q].terms.factor), from_fn(|q| lanes_of[q].cut));

    for tile in range.clone() {
        let (codes, rest) =
            tiles.data[tile * (code_len + 2 * line)..][..code_len + 2 * line].split_at(code_len);
        let mut sums =
            add_up(s, code, codes, &queries, 0..words.min(chunk), from_fn(|q| starts[q][0]));
        for number in 1..words.div_ceil(chunk) {
            let range = number * chunk..words.min((number + 1) * chunk);
            let more = add_up(s, code, codes, &queries, range, from_fn(|q| starts[q][number]));
            for q in 0..Q {
                for v in 0..wide {
                    sums[q][v] = s.add(sums[q][v], more[q][v]);
                }
            }
        }

        let mut passed = 0;
        for q in 0..Q {
            for v in 0..wide {
                sums[q][v] = s.score(
                    sums[q][v],
                    s.load(&rest[v * lanes..]),
                    s.load(&rest[line + v * lanes..]),
                    factors[q],
                );
            }
            let mut least = sums[q][0];
            for &scores in &sums[q][1..wide] {
                least = s.min(least, scores);
            }
            passed |= s.scores_at_most(least, cuts[q]);
        }
        if passed != 0 {
            let (mut scores, mut marks, mut passing) = ([[0; 16 * WIDE]; Q], [0u64; Q], 0u32);
            for q in 0..Q {
                for v in 0..wide {
                    s.store(sums[q][v], &mut scores[q][v * lanes..]);
                    marks[q] |= u64::from(s.scores_at_most(sums[q][v], cuts[q])) << (v * lanes);
                }
                passing |= u32::from(marks[q] != 0) << q;
            }
            let mut full = false;
            while passing != 0 {
                let q = passing.trailing_zeros() as usize;
                passing &= passing - 1;
                full |= lanes_of[q].keep(marks[q], &scores[q], &tiles.rows[tile * line..][..line]);
            }
            if full {
                return tile + 1;
            }
        }
    }
    range.end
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
        sums[q] = [s.splat(if code == Code::Bytes { starts[q] } else { 0 }); WIDE];
    }
    let lines = codes[words.start / step * lanes * wide..].chunks_exact(lanes * wide);
    for (at, line) in (0..words.len() / step).zip(lines) {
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
