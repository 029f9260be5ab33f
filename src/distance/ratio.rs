//! Distances that divide, term by term or at the end. No bound is known for them, so they are scanned.

use std::array::from_fn;

use super::power::weight;
use super::{Family, Sums};
use crate::simd::whole;

/// A ratio in which 0 / 0 counts as 0.
#[inline(always)]
pub(super) fn ratio(above: f64, below: f64) -> f64 {
    above / if below > 0.0 { below } else { 1.0 }
}

#[derive(Clone, Copy)]
pub struct Canberra;

impl Family for Canberra {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, _: usize, query: f64, rows: [f64; W]) {
        for (sum, row) in sums.first.iter_mut().zip(&rows) {
            *sum += ratio((query - row).abs(), query.abs() + row.abs());
        }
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
