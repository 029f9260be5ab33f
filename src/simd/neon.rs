//! NEON with the dot-product extension, as on Apple and Graviton CPUs.

use std::arch::aarch64::*;

use zerocopy::transmute;

use super::network::{Eight, Pair};
use super::{Network, Shape, Simd};

/// Wraps intrinsics that touch no memory.
macro_rules! proven {
    ($($code:tt)*) => {
        // SAFETY: `self` only comes from `detect`, which found these instructions on this CPU.
        unsafe { $($code)* }
    };
}

#[derive(Clone, Copy)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    /// A bit for each lane of a comparison that holds.
    #[inline(always)]
    fn bits(self, passed: uint32x4_t) -> u32 {
        proven!(vaddvq_u32(vandq_u32(passed, transmute!([1u32, 2, 4, 8]))))
    }
}

/// Stable Rust has no intrinsic for this instruction.
#[target_feature(enable = "neon,dotprod")]
#[inline]
fn sdot(mut sum: uint32x4_t, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
    // SAFETY: the instruction is enabled here, and touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {sum:v}.4s, {a:v}.16b, {b:v}.16b",
            sum = inout(vreg) sum, a = in(vreg) a, b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

impl Simd for Neon {
    type Vector = uint32x4_t;
    const SHAPE: Shape = Shape {
        lanes: 4,
        wide: 4,
        largest_byte: 127,
        row_offset: 0,
        halves: false,
        bytes_per_cycle: 40.0,
    };

    #[inline(always)]
    fn network(self) -> impl Network {
        self
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        proven!(enabled(work))
    }

    #[inline(always)]
    fn load(self, words: &[u32]) -> uint32x4_t {
        transmute!([words[0], words[1], words[2], words[3]])
    }

    #[inline(always)]
    fn store(self, vector: uint32x4_t, words: &mut [u32]) {
        let lanes: [u32; 4] = transmute!(vector);
        words[..4].copy_from_slice(&lanes);
    }

    #[inline(always)]
    fn splat(self, word: u32) -> uint32x4_t {
        transmute!([word; 4])
    }

    #[inline(always)]
    fn splat_pair(self, pair: [u32; 2]) -> uint32x4_t {
        transmute!([pair; 2])
    }

    #[inline(always)]
    fn add(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        proven!(vaddq_u32(a, b))
    }

    #[inline(always)]
    fn dot_bytes(self, sum: uint32x4_t, rows: uint32x4_t, query: uint32x4_t) -> uint32x4_t {
        proven!(sdot(sum, rows, query))
    }

    #[inline(always)]
    fn dot_shorts(self, sum: uint32x4_t, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        let (a, b): (int16x8_t, int16x8_t) = (transmute!(a), transmute!(b));
        proven! {
            let pairs = vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
            vaddq_u32(sum, transmute!(pairs))
        }
    }

    #[inline(always)]
    fn sum_gaps(self, sum: uint32x4_t, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        proven! {
            let fours = vpaddlq_u16(vpaddlq_u8(vabdq_u8(transmute!(a), transmute!(b))));
            transmute!(vpadalq_u32(transmute!(sum), fours))
        }
    }

    #[inline(always)]
    fn max_gaps(self, most: uint32x4_t, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        proven!(transmute!(vmaxq_u8(transmute!(most), vabdq_u8(transmute!(a), transmute!(b)))))
    }

    #[inline(always)]
    fn fold_max(self, most: uint32x4_t) -> uint32x4_t {
        proven! {
            let most = vmaxq_u8(transmute!(most), transmute!(vshlq_n_u32::<16>(most)));
            let most = vmaxq_u8(most, transmute!(vshlq_n_u32::<8>(transmute!(most))));
            vshrq_n_u32::<24>(transmute!(most))
        }
    }

    #[inline(always)]
    fn min_sums(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        proven!(transmute!(vminq_s32(transmute!(a), transmute!(b))))
    }

    #[inline(always)]
    fn sums_below(self, sums: uint32x4_t, cut: i32) -> u32 {
        self.bits(proven!(vcltq_s32(transmute!(sums), vdupq_n_s32(cut))))
    }

    #[inline(always)]
    fn score(
        self,
        sum: uint32x4_t,
        scale: uint32x4_t,
        bias: uint32x4_t,
        factor: f32,
    ) -> uint32x4_t {
        proven! {
            let bias = vmulq_n_f32(transmute!(bias), factor);
            transmute!(vfmaq_f32(bias, vcvtq_f32_s32(transmute!(sum)), transmute!(scale)))
        }
    }

    #[inline(always)]
    fn min(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        proven!(transmute!(vminq_f32(transmute!(a), transmute!(b))))
    }

    #[inline(always)]
    fn scores_at_most(self, scores: uint32x4_t, cut: f32) -> u32 {
        self.bits(proven!(vcleq_f32(transmute!(scores), vdupq_n_f32(cut))))
    }
}

impl Network for Neon {
    #[inline(always)]
    fn order(self, pair: Pair) -> Pair {
        let [a, b, c, d]: [uint32x4_t; 4] = transmute!(pair);
        proven!(transmute!([vminq_u32(a, c), vminq_u32(b, d), vmaxq_u32(a, c), vmaxq_u32(b, d)]))
    }

    #[inline(always)]
    fn zip(self, pair: Pair) -> Pair {
        let [a, b, c, d]: [uint32x4_t; 4] = transmute!(pair);
        proven!(transmute!([
            vzip1q_u32(a, c),
            vzip1q_u32(b, d),
            vzip2q_u32(a, c),
            vzip2q_u32(b, d)
        ]))
    }

    #[inline(always)]
    fn flip<const BITS: usize>(self, eight: Eight) -> Eight {
        let halves: [uint32x4_t; 2] = transmute!(eight);
        let [a, b] = halves.map(|half| {
            proven! {
                let half = if BITS == 2 { half } else { vrev64q_u32(half) };
                vextq_u32::<2>(half, half)
            }
        });
        transmute!(if BITS < 4 { [a, b] } else { [b, a] })
    }
}
