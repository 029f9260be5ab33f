//! Plain Rust for any CPU. It has the shape of AVX-512, so every machine tests that layout.

use std::array::from_fn;

use zerocopy::transmute;

use super::{Network, Shape, Simd};

#[derive(Clone, Copy)]
pub struct Portable;

type Lanes = [u32; 16];

#[inline(always)]
fn gaps(a: Lanes, b: Lanes) -> [u8; 64] {
    let (a, b): ([u8; 64], [u8; 64]) = (transmute!(a), transmute!(b));
    from_fn(|i| a[i].abs_diff(b[i]))
}

impl Network for Portable {}

impl Simd for Portable {
    type Vector = Lanes;
    const SHAPE: Shape = Shape {
        lanes: 16,
        wide: 4,
        largest_byte: 127,
        row_offset: 128,
        halves: false,
        bytes_per_cycle: 2.0,
    };

    #[inline(always)]
    fn network(self) -> impl Network {
        self
    }

    #[inline(never)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline]
    fn load(self, words: &[u32]) -> Lanes {
        let words = &words[..16];
        from_fn(|i| words[i])
    }

    #[inline]
    fn store(self, vector: Lanes, words: &mut [u32]) {
        words[..16].copy_from_slice(&vector);
    }

    #[inline]
    fn splat(self, word: u32) -> Lanes {
        [word; 16]
    }

    #[inline]
    fn splat_pair(self, pair: [u32; 2]) -> Lanes {
        transmute!([pair; 8])
    }

    #[inline]
    fn add(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| a[i].wrapping_add(b[i]))
    }

    #[inline(never)]
    fn dot_bytes(self, sum: Lanes, rows: Lanes, query: Lanes) -> Lanes {
        // Even and odd bytes, each widened in place, make two products of 16-bit numbers.
        let (rows, query): ([u16; 32], [i16; 32]) = (transmute!(rows), transmute!(query));
        let even = (rows.map(|r| r & 0xff), query.map(|q| q << 8 >> 8));
        let odd = (rows.map(|r| r >> 8), query.map(|q| q >> 8));
        let sum = self.dot_shorts(sum, transmute!(even.0), transmute!(even.1));
        self.dot_shorts(sum, transmute!(odd.0), transmute!(odd.1))
    }

    #[inline(never)]
    fn dot_shorts(self, sum: Lanes, a: Lanes, b: Lanes) -> Lanes {
        let (a, b): ([i16; 32], [i16; 32]) = (transmute!(a), transmute!(b));
        let product = |i: usize| (i32::from(a[i]) * i32::from(b[i])) as u32;
        from_fn(|i| sum[i].wrapping_add(product(2 * i).wrapping_add(product(2 * i + 1))))
    }

    #[inline(never)]
    fn sum_gaps(self, mut sum: Lanes, a: Lanes, b: Lanes) -> Lanes {
        for (pair, gaps) in sum.chunks_exact_mut(2).zip(gaps(a, b).chunks_exact(8)) {
            pair[0] += gaps.iter().map(|&gap| u32::from(gap)).sum::<u32>();
        }
        sum
    }

    #[inline(never)]
    fn max_gaps(self, most: Lanes, a: Lanes, b: Lanes) -> Lanes {
        let (most, gaps): ([u8; 64], _) = (transmute!(most), gaps(a, b));
        transmute!(from_fn::<u8, 64, _>(|i| most[i].max(gaps[i])))
    }

    #[inline(never)]
    fn fold_max(self, most: Lanes) -> Lanes {
        most.map(|lane| lane.to_ne_bytes().into_iter().fold(0, u8::max).into())
    }

    #[inline(never)]
    fn min_sums(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| (a[i] as i32).min(b[i] as i32) as u32)
    }

    #[inline(never)]
    fn sums_below(self, sums: Lanes, cut: i32) -> u32 {
        (0..16).fold(0, |mask, i| mask | u32::from((sums[i] as i32) < cut) << i)
    }

    #[inline(never)]
    fn score(self, sum: Lanes, scale: Lanes, bias: Lanes, factor: f32) -> Lanes {
        let (scale, bias) = (scale.map(f32::from_bits), bias.map(f32::from_bits));
        from_fn(|i| (sum[i] as i32 as f32 * scale[i] + bias[i] * factor).to_bits())
    }

    #[inline(never)]
    fn min(self, a: Lanes, b: Lanes) -> Lanes {
        from_fn(|i| if f32::from_bits(a[i]) < f32::from_bits(b[i]) { a[i] } else { b[i] })
    }

    #[inline(never)]
    fn scores_at_most(self, scores: Lanes, cut: f32) -> u32 {
        (0..16).fold(0, |mask, i| mask | u32::from(f32::from_bits(scores[i]) <= cut) << i)
    }
}
