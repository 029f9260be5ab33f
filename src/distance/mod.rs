//! The reference distances.
//!
//! A distance is an [`Embedding`] of each row, then a [`Family`] that adds one term per feature from
//! left to right into a *key*, then a root. Neighbours are ranked by key.

mod binary;
mod embedding;
mod power;
mod ratio;

pub use binary::Binary;
pub use embedding::{Embedding, Scale};
pub use power::{Abs, Max, Real, Square, Whole};
pub use ratio::{BrayCurtis, Canberra, Hamming, NanEuclidean};

use crate::error::{Error, Result, require};
use crate::simd::whole;

/// How the terms of `W` pairs, one in each lane, add up to their keys.
pub trait Family: Copy {
    /// Whether `add` only gives a lower bound, and `exact` the key.
    const ROUGH: bool = false;

    /// Adds one feature of a query and of `W` rows.
    fn add<const W: usize>(self, sums: &mut Sums<W>, feature: usize, query: f64, rows: [f64; W]);

    #[inline(always)]
    fn finish<const W: usize>(self, sums: Sums<W>, _features: usize) -> [f64; W] {
        whole(sums.first)
    }

    /// The keys of `W` rows, given a column at a time.
    #[inline(always)]
    fn keys<const W: usize>(
        self,
        query: &[f64],
        columns: impl Iterator<Item = [f64; W]>,
    ) -> [f64; W] {
        add_columns(self, query, columns)
    }

    /// The key of one row.
    fn exact(self, query: &[f64], row: impl Iterator<Item = f64>) -> f64 {
        self.keys(query, row.map(|value| [value]))[0]
    }
}

#[inline(always)]
fn add_columns<const W: usize>(
    family: impl Family,
    query: &[f64],
    columns: impl Iterator<Item = [f64; W]>,
) -> [f64; W] {
    let mut sums = Sums::ZERO;
    for (feature, (&value, column)) in query.iter().zip(columns).enumerate() {
        family.add(&mut sums, feature, value, column);
    }
    family.finish(sums, query.len())
}

pub struct Sums<const W: usize> {
    pub first: [f64; W],
    /// The denominator, for the families that have one.
    pub second: [f64; W],
}

impl<const W: usize> Sums<W> {
    pub const ZERO: Self = Self { first: [0.0; W], second: [0.0; W] };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Formula {
    /// The sum of the differences to this power; their maximum if it is infinite.
    Power(f64),
    Canberra,
    BrayCurtis,
    Hamming,
    NanEuclidean,
    /// A ratio of counts of bits. It has no [`Family`], as its rows are packed.
    Binary(Binary),
}

#[derive(Clone, Copy, PartialEq)]
enum Root {
    None,
    Half,
    Power(f64),
    /// From the squared chord of the unit sphere to its arc.
    Arc,
}

#[derive(Clone)]
pub struct Distance {
    pub embedding: Embedding,
    pub formula: Formula,
    pub weights: Option<Vec<f64>>,
    root: Root,
}

/// Evaluates an expression with `$family` as the [`Family`] of a power of the differences.
macro_rules! with_power {
    ($p:expr, $weights:expr, $family:ident => $work:expr) => {{
        use $crate::distance::{Abs, Max, Real, Square, Whole};
        match ($p, $weights) {
            (2.0, None) => {
                let $family = Square;
                $work
            }
            (1.0, None) => {
                let $family = Abs;
                $work
            }
            (f64::INFINITY, weights) => {
                let $family = Max { weights };
                $work
            }
            (p, weights) if Whole::takes(p) => {
                let $family = Whole { p: p as u32, weights };
                $work
            }
            (p, weights) => {
                let $family = Real { p, weights };
                $work
            }
        }
    }};
}

/// Evaluates an expression, compiled once for each family, with `$family` as that of a distance.
macro_rules! with_family {
    ($distance:expr, $family:ident => $work:expr) => {{
        use $crate::distance::{BrayCurtis, Canberra, Formula, Hamming, NanEuclidean};
        let weights = $distance.weights.as_deref();
        match $distance.formula {
            Formula::Power(p) => $crate::distance::with_power!(p, weights, $family => $work),
            Formula::Canberra => { let $family = Canberra; $work }
            Formula::BrayCurtis => { let $family = BrayCurtis; $work }
            Formula::Hamming => { let $family = Hamming::new(weights); $work }
            Formula::NanEuclidean => { let $family = NanEuclidean; $work }
            Formula::Binary(_) => unreachable!("binary distances have an engine of their own"),
        }
    }};
}
pub(crate) use {with_family, with_power};

impl Distance {
    /// `whitening` is the inverse covariance, row by row, and the origin for mahalanobis.
    pub fn new(
        name: &str,
        p: f64,
        weights: Option<Vec<f64>>,
        whitening: Option<(&[f64], &[f64])>,
    ) -> Result<Self> {
        require!(p > 0.0, "p must be greater than 0, got {p}");
        if let Some(weights) = &weights {
            require!(
                matches!(name, "minkowski" | "hamming"),
                "the {name} distance takes no weights"
            );
            for (column, weight) in weights.iter().enumerate() {
                require!(
                    weight.is_finite() && *weight >= 0.0,
                    "feature weights must be finite and not negative, got {weight} for column {column}"
                );
            }
            require!(
                name != "hamming" || weights.iter().any(|&w| w > 0.0),
                "hamming needs a weight above 0"
            );
        }
        let squares = Formula::Power(2.0);
        let (embedding, formula, root) = match (name, whitening) {
            ("minkowski", _) => (Embedding::None, Formula::Power(p), Root::Power(p)),
            ("sqeuclidean", _) => (Embedding::None, squares, Root::None),
            ("cosine", _) => (Embedding::Unit { centred: false }, squares, Root::Half),
            ("correlation", _) => (Embedding::Unit { centred: true }, squares, Root::Half),
            ("mahalanobis", Some((matrix, origin))) => {
                (Embedding::whiten(matrix, origin)?, squares, Root::Power(2.0))
            }
            ("haversine", _) => (Embedding::Sphere, squares, Root::Arc),
            ("canberra", _) => (Embedding::None, Formula::Canberra, Root::None),
            ("braycurtis", _) => (Embedding::None, Formula::BrayCurtis, Root::None),
            ("hamming", _) => (Embedding::None, Formula::Hamming, Root::None),
            ("nan_euclidean", _) => (Embedding::None, Formula::NanEuclidean, Root::Power(2.0)),
            _ => {
                let binary = Binary::named(name).ok_or_else(|| {
                    Error::Invalid(format!(
                        "unknown distance {name:?}, or its parameters are missing"
                    ))
                })?;
                (Embedding::None, Formula::Binary(binary), Root::None)
            }
        };
        Ok(Self { embedding, formula, weights, root })
    }

    pub fn check_features(&self, features: usize) -> Result<()> {
        let weights = self.weights.as_ref().map_or(features, Vec::len);
        require!(
            weights == features,
            "X has {features} features, but the distance has {weights} weights"
        );
        self.embedding.check_features(features)
    }

    /// The power of the differences, for the distances that trees and screens can bound.
    pub fn power(&self) -> Option<f64> {
        match self.formula {
            Formula::Power(p) => Some(p),
            _ => None,
        }
    }

    /// The factor on a feature's differences that has the effect of its weight, up to rounding.
    pub fn stretch(&self, feature: usize) -> f64 {
        match (self.weights.as_ref().map(|weights| weights[feature]), self.power()) {
            (Some(0.0), _) => 0.0,
            (Some(weight), Some(p)) => libm::pow(weight, 1.0 / p),
            _ => 1.0,
        }
    }

    /// A guess at the cycles for one term in a tile.
    pub fn term_cycles(&self) -> f64 {
        match self.formula {
            Formula::Power(1.0 | 2.0 | f64::INFINITY) => 0.28,
            Formula::Power(p) if Whole::takes(p) => 0.2 + 0.1 * p,
            Formula::Power(_) => 3.0,
            _ => 0.8,
        }
    }

    pub fn takes_nan(&self) -> bool {
        self.formula == Formula::NanEuclidean
    }

    /// Up to here no difference overflows; nor, where an infinite key means "unusable", its square.
    pub fn largest_value(&self) -> f64 {
        if self.takes_nan() { 1e145 } else { 1e300 }
    }

    /// The keys in which no overflow or underflow can hide. Underflow costs a key less than the start.
    pub fn sound_keys(&self) -> std::ops::RangeInclusive<f64> {
        let weights = self.weights.iter().flatten().copied().filter(|&weight| weight > 0.0);
        f64::MIN_POSITIVE * weights.clone().fold(1.0, f64::max)
            ..=f64::MAX * weights.fold(1.0, f64::min)
    }

    /// Whether two rows that differ can have a key below `sound_keys`.
    pub fn can_vanish(&self, tame_values: bool) -> bool {
        let plain = self.weights.is_none() && !matches!(self.embedding, Embedding::Whiten { .. });
        match self.formula {
            Formula::Power(f64::INFINITY) => false,
            Formula::Power(p) => !(plain && (p <= 1.0 || (p <= 4.0 && tame_values))),
            Formula::NanEuclidean => !tame_values,
            _ => false,
        }
    }

    /// Whether two rows are equal in all that this distance sees.
    pub fn coincide(&self, a: &[f64], b: &[f64]) -> Result<bool> {
        let embed = |row| {
            let mut point = crate::buffer::filled(self.embedding.width(a.len()), 0.0)?;
            self.embedding.apply(row, &mut point).map(|_| point)
        };
        let pairs = embed(a)?.into_iter().zip(embed(b)?);
        Ok(pairs
            .enumerate()
            .all(|(j, (a, b))| a == b || (a - b).is_nan() || self.stretch(j) == 0.0))
    }

    /// The distance that a key stands for. It is NaN for a row that nan_euclidean cannot use.
    #[inline(always)]
    pub fn root(&self, key: f64) -> f64 {
        match self.root {
            Root::Power(2.0) if key == f64::INFINITY && self.takes_nan() => f64::NAN,
            Root::Power(p) => root(key, p),
            Root::None => key,
            Root::Half => key / 2.0,
            Root::Arc => 2.0 * libm::asin((key.sqrt() / 2.0).min(1.0)),
        }
    }

    /// As `root`. Two square roots take no longer than one.
    #[inline(always)]
    pub fn roots(&self, keys: [f64; 2]) -> [f64; 2] {
        match self.root {
            Root::Power(2.0) if !self.takes_nan() => whole(keys.map(f64::sqrt)),
            _ => keys.map(|key| self.root(key)),
        }
    }

    /// A key no smaller than any whose root is within `radius`, or that underflowed.
    pub fn key_beyond(&self, radius: f64) -> f64 {
        let radius = radius * (1.0 + 1e-9);
        let key = match self.root {
            Root::None => radius,
            Root::Half => radius * 2.0,
            Root::Power(p) => raise(radius, p),
            Root::Arc if radius < 3.0 => raise(2.0 * libm::sin(radius / 2.0), 2.0),
            Root::Arc => 5.0,
        };
        // Where a weight could hide an overflow, every row is looked at.
        let sound = self.sound_keys();
        if key < *sound.end() { key * (1.0 + 1e-9) + sound.start() } else { f64::INFINITY }
    }
}

/// From a sum of powers of differences to their norm.
#[inline(always)]
pub fn root(key: f64, p: f64) -> f64 {
    match p {
        2.0 => key.sqrt(),
        1.0 | f64::INFINITY => key,
        _ => libm::pow(key, 1.0 / p),
    }
}

/// The inverse of `root`, up to rounding.
#[inline(always)]
pub fn raise(norm: f64, p: f64) -> f64 {
    match p {
        2.0 => norm * norm,
        1.0 | f64::INFINITY => norm,
        _ => libm::pow(norm, p),
    }
}
