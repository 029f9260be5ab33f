//! Distances that divide, term by term or at the end. No index serves them, so they are scanned.

use std::array::from_fn;

use super::power::weight;
use super::{Family, Sums};
use crate::simd::whole;

/// A ratio in which 0 / 0 counts as 0.
#[inline(always)]
pub(super) fn ratio(above: f64, below: f64) -> f64 {
    above / if below > 0.0 { below } else { 1.0 }
}

/// At most `ratio(above, below)` for `above <= below <= 1e301`, and within 0.3 percent of it unless
/// `below` is subnormal.
///
/// It is one Newton step from a guess at `1 / below`. With `t = below * guess`, the result is the
/// ratio times `t (2 - t)`, which is at most 1 for any guess. The 2 is lowered to cover rounding.
#[inline(always)]
fn ratio_below(above: f64, below: f64) -> f64 {
    let guess = f64::from_bits(0x7FDE_6238_5024_84BA - below.to_bits());
    above * guess * (2.0 - 1e-9 - below * guess)
}

/// Division is slow, so a lower bound on each term discards most rows first.
#[derive(Clone, Copy)]
pub struct Canberra;

impl Family for Canberra {
    const ROUGH: bool = true;

    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, _: usize, query: f64, rows: [f64; W]) {
        for (sum, row) in sums.first.iter_mut().zip(&rows) {
            *sum += ratio_below((query - row).abs(), query.abs() + row.abs());
        }
    }

    fn exact(self, query: &[f64], row: impl Iterator<Item = f64>) -> f64 {
        query.iter().zip(row).fold(0.0, |sum, (query, row)| {
            sum + ratio((query - row).abs(), query.abs() + row.abs())
        })
    }
}

/// The denominator is scikit-learn's, `|a| + |b|`, which is SciPy's where nothing is negative.
#[derive(Clone, Copy)]
pub struct BrayCurtis;

impl Family for BrayCurtis {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, _: usize, query: f64, rows: [f64; W]) {
        for (i, row) in rows.iter().enumerate() {
            sums.first[i] += (query - row).abs();
            sums.second[i] += query.abs() + row.abs();
        }
    }

    #[inline(always)]
    fn finish<const W: usize>(self, sums: Sums<W>, _: usize) -> [f64; W] {
        let (above, below) = (whole(sums.first), whole(sums.second));
        whole(from_fn(|i| ratio(above[i], below[i])))
    }
}

/// The share of the features, by weight, that differ.
#[derive(Clone, Copy)]
pub struct Hamming<'a> {
    weights: Option<&'a [f64]>,
    total: Option<f64>,
}

impl<'a> Hamming<'a> {
    pub fn new(weights: Option<&'a [f64]>) -> Self {
        Self { weights, total: weights.map(|weights| weights.iter().sum()) }
    }
}

impl Family for Hamming<'_> {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, feature: usize, query: f64, rows: [f64; W]) {
        let weight = weight(self.weights, feature);
        for (sum, &row) in sums.first.iter_mut().zip(&rows) {
            *sum += if query == row { 0.0 } else { weight };
        }
    }

    #[inline(always)]
    fn finish<const W: usize>(self, sums: Sums<W>, features: usize) -> [f64; W] {
        let total = self.total.unwrap_or(features as f64);
        let differing = whole(sums.first);
        whole(from_fn(|i| differing[i] / total))
    }
}

/// Squares over the features that both rows have, scaled up to all. With none, the key is infinite.
#[derive(Clone, Copy)]
pub struct NanEuclidean;

impl Family for NanEuclidean {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, _: usize, query: f64, rows: [f64; W]) {
        for (i, row) in rows.iter().enumerate() {
            let square = (query - row) * (query - row);
            sums.first[i] += if square > 0.0 { square } else { 0.0 };
            sums.second[i] += if square.is_nan() { 0.0 } else { 1.0 };
        }
    }

    #[inline(always)]
    fn finish<const W: usize>(self, sums: Sums<W>, features: usize) -> [f64; W] {
        let (squares, shared) = (whole(sums.first), whole(sums.second));
        whole(from_fn(|i| {
            let key = squares[i] * (features as f64 / shared[i]);
            if shared[i] > 0.0 { key } else { f64::INFINITY }
        }))
    }
}

#[test]
fn the_rough_ratio_is_a_close_lower_bound() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut values = vec![0.0, 5e-324, 1e-310, f64::MIN_POSITIVE, 1.0, 1.0 + f64::EPSILON, 1e300];
    values.extend((0..300).map(|_| libm::exp2((random.f64() - 0.5) * 1990.0)));
    values.extend((0..700).map(|_| 4.0 * random.f64()));
    for a in &values {
        for b in values.iter().flat_map(|&b| [b, -b]) {
            let (above, below) = ((a - b).abs(), a + b.abs());
            let (rough, exact) = (ratio_below(above, below), ratio(above, below));
            assert!((0.0..=exact).contains(&rough), "{a} and {b}");
            assert!(!below.is_normal() || rough >= 0.997 * exact, "{a} and {b}");
        }
    }
}
