//! AVX2 and AVX-512 VNNI.

use std::arch::x86_64::*;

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

/// Hides where a vector came from. The compiler would replace shuffles of it with worse ones.
macro_rules! opaque {
    ($name:ident, $feature:literal, $vector:ty, $class:ident) => {
        #[target_feature(enable = $feature)]
        #[inline]
        fn $name(mut vector: $vector) -> $vector {
            // SAFETY: there is no instruction, and only this register is named.
            unsafe {
                std::arch::asm!("/* {} */", inout($class) vector, options(pure, nomem, nostack, preserves_flags));
            }
            vector
        }
    };
}
opaque!(opaque256, "avx", __m256d, ymm_reg);
opaque!(opaque512, "avx512f", __m512d, zmm_reg);

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

impl Simd for Avx2 {
    type Vector = __m256i;
    // `vpmaddubsw` saturates a pair of products at 32,767. With codes up to 90, and so rows up to
    // 180, a pair reaches 2 * 180 * 90 = 32,400.
    const SHAPE: Shape = Shape {
        lanes: 8,
        wide: 2,
        largest_byte: 90,
        row_offset: 90,
        halves: true,
        bytes_per_cycle: 52.0,
    };

    #[inline(always)]
    fn network(self) -> impl Network {
        self
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        proven!(enabled(work))
    }

    #[inline(always)]
    fn load(self, words: &[u32]) -> __m256i {
        // SAFETY: the slice holds the 32 bytes read, and `self` proves AVX.
        unsafe { _mm256_loadu_si256(words[..8].as_ptr().cast()) }
    }

    #[inline(always)]
    fn store(self, vector: __m256i, words: &mut [u32]) {
        // SAFETY: the slice holds the 32 bytes written, and `self` proves AVX.
        unsafe { _mm256_storeu_si256(words[..8].as_mut_ptr().cast(), vector) }
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m256i {
        proven!(_mm256_set1_epi32(word as i32))
    }

    #[inline(always)]
    fn splat_pair(self, pair: [u32; 2]) -> __m256i {
        proven!(_mm256_set1_epi64x(transmute!(pair)))
    }

    #[inline(always)]
    fn add(self, a: __m256i, b: __m256i) -> __m256i {
        proven!(_mm256_add_epi32(a, b))
    }

    #[inline(always)]
    fn dot_bytes(self, sum: __m256i, rows: __m256i, query: __m256i) -> __m256i {
        proven!(_mm256_add_epi16(sum, _mm256_maddubs_epi16(rows, query)))
    }

    #[inline(always)]
    fn fold_dot(self, sum: __m256i) -> __m256i {
        proven!(_mm256_madd_epi16(sum, _mm256_set1_epi16(1)))
    }

    #[inline(always)]
    fn dot_shorts(self, sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
        proven!(_mm256_add_epi32(sum, _mm256_madd_epi16(a, b)))
    }

    #[inline(always)]
    fn sum_gaps(self, sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
        proven!(_mm256_add_epi32(sum, _mm256_sad_epu8(a, b)))
    }

    #[inline(always)]
    fn max_gaps(self, most: __m256i, a: __m256i, b: __m256i) -> __m256i {
        proven!(_mm256_max_epu8(
            most,
            _mm256_or_si256(_mm256_subs_epu8(a, b), _mm256_subs_epu8(b, a))
        ))
    }

    #[inline(always)]
    fn fold_max(self, most: __m256i) -> __m256i {
        proven! {
            let most = _mm256_max_epu8(most, _mm256_slli_epi32::<16>(most));
            _mm256_srli_epi32::<24>(_mm256_max_epu8(most, _mm256_slli_epi32::<8>(most)))
        }
    }

    #[inline(always)]
    fn min_sums(self, a: __m256i, b: __m256i) -> __m256i {
        proven!(_mm256_min_epi32(a, b))
    }

    #[inline(always)]
    fn sums_below(self, sums: __m256i, cut: i32) -> u32 {
        proven!(
            _mm256_movemask_ps(transmute!(_mm256_cmpgt_epi32(_mm256_set1_epi32(cut), sums))) as u32
        )
    }

    #[inline(always)]
    fn score(self, sum: __m256i, scale: __m256i, bias: __m256i, factor: f32) -> __m256i {
        proven! {
            let bias = _mm256_mul_ps(transmute!(bias), _mm256_set1_ps(factor));
            transmute!(_mm256_fmadd_ps(_mm256_cvtepi32_ps(sum), transmute!(scale), bias))
        }
    }

    #[inline(always)]
    fn min(self, a: __m256i, b: __m256i) -> __m256i {
        proven!(transmute!(_mm256_min_ps(transmute!(a), transmute!(b))))
    }

    #[inline(always)]
    fn scores_at_most(self, scores: __m256i, cut: f32) -> u32 {
        proven! {
            _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_LE_OQ>(transmute!(scores), _mm256_set1_ps(cut))) as u32
        }
    }

    #[inline(always)]
    fn keys_at_most<const W: usize>(self, keys: &[f64; W], limit: f64) -> u32 {
        let mut eights = [self.splat(0); 4];
        proven! {
            for (out, &eight) in eights.iter_mut().zip(keys.as_chunks::<8>().0) {
                let ([a, b], limit): ([__m256d; 2], _) = (transmute!(eight), _mm256_set1_pd(limit));
                let (a, b) = (_mm256_cmp_pd::<_CMP_LE_OQ>(a, limit), _mm256_cmp_pd::<_CMP_LE_OQ>(b, limit));
                if W == 8 {
                    return (_mm256_movemask_pd(opaque256(a)) | _mm256_movemask_pd(opaque256(b)) << 4) as u32;
                }
                *out = transmute!(_mm256_shuffle_ps::<0x88>(transmute!(a), transmute!(b)));
            }
            // Packing leaves two keys of each four in the low half, and two in the high half.
            let [a, b, c, d] = eights;
            let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
            let [low, high]: [__m128i; 2] = transmute!(opaque256(transmute!(bytes)));
            _mm256_movemask_epi8(transmute!([_mm_unpacklo_epi16(low, high), _mm_unpackhi_epi16(low, high)])) as u32
        }
    }

    #[inline(always)]
    fn transpose(self, rows: [[f64; 4]; 8]) -> [[f64; 8]; 4] {
        let halves: [[__m256d; 4]; 2] = transmute!(rows);
        let mut columns = [[halves[0][0]; 2]; 4];
        for (half, [a, b, c, d]) in halves.into_iter().enumerate() {
            proven! {
                let (a, b, c, d) = (opaque256(a), opaque256(b), opaque256(c), opaque256(d));
                let (ab0, ab1) = (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
                let (cd0, cd1) = (_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
                let (ab0, ab1, cd0, cd1) = (opaque256(ab0), opaque256(ab1), opaque256(cd0), opaque256(cd1));
                columns[0][half] = opaque256(_mm256_permute2f128_pd::<0x20>(ab0, cd0));
                columns[1][half] = opaque256(_mm256_permute2f128_pd::<0x20>(ab1, cd1));
                columns[2][half] = opaque256(_mm256_permute2f128_pd::<0x31>(ab0, cd0));
                columns[3][half] = opaque256(_mm256_permute2f128_pd::<0x31>(ab1, cd1));
            }
        }
        transmute!(columns)
    }

    #[inline(always)]
    fn insert(self, sorted: [u32; 16], value: u32) -> [u32; 16] {
        let ([low, high], value): ([__m256i; 2], _) = (transmute!(sorted), self.splat(value));
        proven! {
            let before_low = _mm256_alignr_epi8::<12>(low, _mm256_permute2x128_si256::<0x08>(low, low));
            let before_high = _mm256_alignr_epi8::<12>(high, _mm256_permute2x128_si256::<0x21>(low, high));
            transmute!([
                _mm256_max_epu32(_mm256_min_epu32(low, value), before_low),
                _mm256_max_epu32(_mm256_min_epu32(high, value), before_high),
            ])
        }
    }
}

impl Network for Avx2 {
    #[inline(always)]
    fn order(self, pair: Pair) -> Pair {
        let [a, b]: [__m256i; 2] = transmute!(pair);
        proven!(transmute!([_mm256_min_epu32(a, b), _mm256_max_epu32(a, b)]))
    }

    #[inline(always)]
    fn zip(self, pair: Pair) -> Pair {
        let [a, b]: [__m256i; 2] = transmute!(pair);
        proven!(hidden([_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)]))
    }

    #[inline(always)]
    fn halves(self, pair: Pair) -> Pair {
        let [a, b]: [__m256i; 2] = transmute!(pair);
        proven!(hidden([
            _mm256_permute2x128_si256::<0x20>(a, b),
            _mm256_permute2x128_si256::<0x31>(a, b)
        ]))
    }

    #[inline(always)]
    fn flip<const BITS: usize>(self, eight: Eight) -> Eight {
        let eight: __m256i = transmute!(eight);
        proven! {
            let turned: __m256i = match BITS {
                2 => _mm256_shuffle_epi32::<0x4e>(eight),
                _ => _mm256_shuffle_epi32::<0x1b>(eight),
            };
            if BITS < 4 {
                return transmute!(turned);
            }
            // A shuffle of one vector across its halves is slower than one of two, on AMD.
            let other = opaque256(transmute!(turned));
            transmute!(opaque256(_mm256_permute2f128_pd::<0x21>(transmute!(turned), other)))
        }
    }

    #[inline(always)]
    fn label(self, keys: [f64; 8], first: u32, places: u32) -> Eight {
        let [a, b]: [__m256i; 2] = transmute!(keys);
        proven! {
            let (a, b) = (_mm256_add_epi64(a, a), _mm256_add_epi64(b, b));
            let tops = _mm256_shuffle_ps::<0xdd>(transmute!(a), transmute!(b));
            let tops = _mm256_andnot_si256(self.splat(places), transmute!(tops));
            transmute!(_mm256_or_si256(tops, self.add(self.splat(first), transmute!(LABELLED))))
        }
    }

    #[inline(always)]
    fn without(self, labels: Eight, lanes: u32) -> Eight {
        let bits: __m256i = transmute!(LABELLED.map(|lane| 1u32 << lane));
        proven! {
            let gone = _mm256_cmpeq_epi32(_mm256_and_si256(self.splat(lanes), bits), bits);
            transmute!(_mm256_or_si256(transmute!(labels), gone))
        }
    }
}

/// The order in which `label` gives its lanes, which saves a slow shuffle.
const LABELLED: Eight = [0, 1, 4, 5, 2, 3, 6, 7];

#[target_feature(enable = "avx")]
#[inline]
fn hidden([a, b]: [__m256i; 2]) -> Pair {
    transmute!([opaque256(transmute!(a)), opaque256(transmute!(b))])
}

#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        Avx2::detect().filter(|_| present).map(|_| Self(()))
    }
}

impl Simd for Avx512 {
    type Vector = __m512i;
    const SHAPE: Shape = Shape { bytes_per_cycle: 100.0, ..super::Portable::SHAPE };

    /// `detect` found AVX2 as well.
    #[inline(always)]
    fn network(self) -> impl Network {
        Avx2(())
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        proven!(enabled(work))
    }

    #[inline(always)]
    fn load(self, words: &[u32]) -> __m512i {
        // SAFETY: the slice holds the 64 bytes read, and `self` proves AVX-512.
        unsafe { _mm512_loadu_si512(words[..16].as_ptr().cast()) }
    }

    #[inline(always)]
    fn store(self, vector: __m512i, words: &mut [u32]) {
        // SAFETY: the slice holds the 64 bytes written, and `self` proves AVX-512.
        unsafe { _mm512_storeu_si512(words[..16].as_mut_ptr().cast(), vector) }
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m512i {
        proven!(_mm512_set1_epi32(word as i32))
    }

    #[inline(always)]
    fn splat_pair(self, pair: [u32; 2]) -> __m512i {
        proven!(_mm512_set1_epi64(transmute!(pair)))
    }

    #[inline(always)]
    fn add(self, a: __m512i, b: __m512i) -> __m512i {
        proven!(_mm512_add_epi32(a, b))
    }

    #[inline(always)]
    fn dot_bytes(self, sum: __m512i, rows: __m512i, query: __m512i) -> __m512i {
        proven!(_mm512_dpbusd_epi32(sum, rows, query))
    }

    #[inline(always)]
    fn dot_shorts(self, sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
        proven!(_mm512_dpwssd_epi32(sum, a, b))
    }

    #[inline(always)]
    fn sum_gaps(self, sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
        proven!(_mm512_add_epi32(sum, _mm512_sad_epu8(a, b)))
    }

    #[inline(always)]
    fn max_gaps(self, most: __m512i, a: __m512i, b: __m512i) -> __m512i {
        proven!(_mm512_max_epu8(
            most,
            _mm512_or_si512(_mm512_subs_epu8(a, b), _mm512_subs_epu8(b, a))
        ))
    }

    #[inline(always)]
    fn fold_max(self, most: __m512i) -> __m512i {
        proven! {
            let most = _mm512_max_epu8(most, _mm512_slli_epi32::<16>(most));
            _mm512_srli_epi32::<24>(_mm512_max_epu8(most, _mm512_slli_epi32::<8>(most)))
        }
    }

    #[inline(always)]
    fn min_sums(self, a: __m512i, b: __m512i) -> __m512i {
        proven!(_mm512_min_epi32(a, b))
    }

    #[inline(always)]
    fn sums_below(self, sums: __m512i, cut: i32) -> u32 {
        proven!(_mm512_cmplt_epi32_mask(sums, _mm512_set1_epi32(cut)).into())
    }

    #[inline(always)]
    fn score(self, sum: __m512i, scale: __m512i, bias: __m512i, factor: f32) -> __m512i {
        proven! {
            let bias = _mm512_mul_ps(transmute!(bias), _mm512_set1_ps(factor));
            transmute!(_mm512_fmadd_ps(_mm512_cvtepi32_ps(sum), transmute!(scale), bias))
        }
    }

    #[inline(always)]
    fn min(self, a: __m512i, b: __m512i) -> __m512i {
        proven!(transmute!(_mm512_min_ps(transmute!(a), transmute!(b))))
    }

    #[inline(always)]
    fn scores_at_most(self, scores: __m512i, cut: f32) -> u32 {
        proven!(_mm512_cmp_ps_mask::<_CMP_LE_OQ>(transmute!(scores), _mm512_set1_ps(cut)).into())
    }

    #[inline(always)]
    fn keys_at_most<const W: usize>(self, keys: &[f64; W], limit: f64) -> u32 {
        let mut mask = 0;
        for (i, &eight) in keys.as_chunks::<8>().0.iter().enumerate() {
            let bits =
                proven!(_mm512_cmp_pd_mask::<_CMP_LE_OQ>(transmute!(eight), _mm512_set1_pd(limit)));
            mask |= u32::from(bits) << (8 * i);
        }
        mask
    }

    #[inline(always)]
    fn transpose(self, [a, b, c, d, e, f, g, h]: [[f64; 4]; 8]) -> [[f64; 8]; 4] {
        let [ac, bd, eg, fh]: [__m512d; 4] = transmute!([a, c, b, d, e, g, f, h]);
        proven! {
            let (ac, bd, eg, fh) = (opaque512(ac), opaque512(bd), opaque512(eg), opaque512(fh));
            let (low0, low1) = (_mm512_unpacklo_pd(ac, bd), _mm512_unpackhi_pd(ac, bd));
            let (high0, high1) = (_mm512_unpacklo_pd(eg, fh), _mm512_unpackhi_pd(eg, fh));
            transmute!([
                opaque512(_mm512_shuffle_f64x2::<0x88>(low0, high0)),
                opaque512(_mm512_shuffle_f64x2::<0x88>(low1, high1)),
                opaque512(_mm512_shuffle_f64x2::<0xdd>(low0, high0)),
                opaque512(_mm512_shuffle_f64x2::<0xdd>(low1, high1)),
            ])
        }
    }

    #[inline(always)]
    fn insert(self, sorted: [u32; 16], value: u32) -> [u32; 16] {
        let (sorted, value): (__m512i, _) = (transmute!(sorted), self.splat(value));
        proven! {
            let before = _mm512_alignr_epi32::<15>(sorted, _mm512_setzero_si512());
            transmute!(_mm512_max_epu32(_mm512_min_epu32(sorted, value), before))
        }
    }
}
