//! Sorting a few 32-bit numbers without a branch, by Batcher's bitonic network.
//!
//! Numbers lie in a pair of vectors, and every comparison is between the two. A number's place is
//! four bits: one for the vector and three for the lane. Shuffles between the comparisons bring
//! each of those bits in turn to the vector.

use std::array::from_fn;

pub type Eight = [u32; 8];
pub type Pair = [Eight; 2];

/// The top bits of a key that is not negative, which order as the keys do.
#[inline(always)]
pub fn coarse(key: f64) -> u32 {
    (key.to_bits() >> 31) as u32
}

/// The largest key with these top bits. It is NaN from those of infinity on.
#[inline(always)]
pub fn above(coarse: u32) -> f64 {
    f64::from_bits(u64::from(coarse) << 31 | (u64::MAX >> 33))
}

/// What the network needs of an instruction set.
pub trait Network: Copy {
    /// The lesser and the greater in each lane.
    #[inline(always)]
    fn order(self, [a, b]: Pair) -> Pair {
        [from_fn(|i| a[i].min(b[i])), from_fn(|i| a[i].max(b[i]))]
    }

    /// Interleaves the vectors within each half.
    #[inline(always)]
    fn zip(self, pair: Pair) -> Pair {
        [0, 2].map(|first| from_fn(|i| pair[i % 2][i / 4 * 4 + first + i % 4 / 2]))
    }

    /// The low halves, and the high halves.
    #[inline(always)]
    fn halves(self, pair: Pair) -> Pair {
        [0, 4].map(|first| from_fn(|i| pair[i / 4][first + i % 4]))
    }

    /// Exchanges each lane `i` with lane `i ^ BITS`. `BITS` is 2, 3 or 7.
    #[inline(always)]
    fn flip<const BITS: usize>(self, eight: Eight) -> Eight {
        from_fn(|i| eight[i ^ BITS])
    }

    /// Each `coarse` key with `first` plus its lane in the bits of `places`, in any order.
    #[inline(always)]
    fn label(self, keys: [f64; 8], first: u32, places: u32) -> Eight {
        from_fn(|i| coarse(keys[i]) & !places | (first + i as u32))
    }

    /// Puts `u32::MAX` in place of the labels whose keys had a lane among these bits.
    #[inline(always)]
    fn without(self, labels: Eight, lanes: u32) -> Eight {
        from_fn(|i| labels[i] | (lanes >> i & 1).wrapping_neg())
    }

    #[inline(always)]
    fn least(self, eight: Eight) -> u32 {
        let [eight, _] = self.order([eight, self.flip::<7>(eight)]);
        let [eight, _] = self.order([eight, self.flip::<3>(eight)]);
        eight[0].min(eight[1])
    }

    /// Sorts each vector.
    #[inline(always)]
    fn sort_each(self, pair: Pair) -> Pair {
        sort_halves(self, self.halves(pair))
    }

    /// Sorts all sixteen.
    #[inline(always)]
    fn sort(self, pair: Pair) -> Pair {
        let [a, b] = sort_halves(self, pair);
        untangle(self, self.halves(self.order([a, self.flip::<7>(b)])))
    }

    /// The least sixteen of two sorted pairs, sorted.
    #[inline(always)]
    fn merge(self, [a, b]: Pair, [c, d]: Pair) -> Pair {
        let least = [self.order([a, self.flip::<7>(d)])[0], self.order([b, self.flip::<7>(c)])[0]];
        untangle(self, self.halves(self.order(least)))
    }

    /// Sorts any number of sixteens. Every comparison puts the lesser first, so those with a block
    /// beyond the end can be left out.
    #[inline(always)]
    fn sort_blocks(self, blocks: &mut [Pair]) {
        for block in blocks.iter_mut() {
            *block = self.sort(*block);
        }
        let mut run = 1;
        while run < blocks.len() {
            for both in blocks.chunks_mut(2 * run).filter(|both| both.len() > run) {
                let (low, high) = both.split_at_mut(run);
                for ([a, b], [c, d]) in low.iter_mut().rev().zip(high) {
                    let (outer, inner) = (
                        self.order([*a, self.flip::<7>(*d)]),
                        self.order([*b, self.flip::<7>(*c)]),
                    );
                    // The greater ones stay mirrored, which the last step does not mind.
                    (*a, *b, *c, *d) = (outer[0], inner[0], outer[1], inner[1]);
                }
                let mut gap = run / 2;
                while gap > 0 {
                    for high in (gap..both.len()).filter(|high| high & gap != 0) {
                        let ([a, b], [c, d]) = (both[high - gap], both[high]);
                        let ([a, c], [b, d]) = (self.order([a, c]), self.order([b, d]));
                        (both[high - gap], both[high]) = ([a, b], [c, d]);
                    }
                    gap /= 2;
                }
                for block in both {
                    *block = untangle(self, self.halves(self.order(*block)));
                }
            }
            run *= 2;
        }
    }
}

/// Sorts the low halves into the first vector, and the high halves into the second.
#[inline(always)]
fn sort_halves(n: impl Network, pair: Pair) -> Pair {
    let [a, b] = n.zip(n.zip(n.order(pair)));
    let [a, b] = n.zip(n.order(n.zip(n.order([a, n.flip::<2>(b)]))));
    untangle(n, [a, n.flip::<3>(b)])
}

/// Sorts two runs of eight that each rise and fall. They come as `halves` leaves them.
#[inline(always)]
fn untangle(n: impl Network, pair: Pair) -> Pair {
    n.halves(n.zip(n.order(n.zip(n.order(n.zip(n.order(pair)))))))
}
