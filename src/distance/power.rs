//! Minkowski distances: a power of each difference, times its weight if there is one.
//!
//! Rounding is monotonic, so in each family a row that is no farther in any feature has no larger
//! a key. A tree's box bounds rely on that.

use super::{Family, Sums, add_columns};

#[derive(Clone, Copy)]
pub struct Square;

impl Family for Square {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, _: usize, query: f64, rows: [f64; W]) {
        for (sum, row) in sums.first.iter_mut().zip(&rows) {
            *sum += (query - row) * (query - row);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Abs;

impl Family for Abs {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, _: usize, query: f64, rows: [f64; W]) {
        for (sum, row) in sums.first.iter_mut().zip(&rows) {
            *sum += (query - row).abs();
        }
    }
}

/// The limit of large powers, in which a weight only says whether its feature counts.
#[derive(Clone, Copy)]
pub struct Max<'a> {
    pub weights: Option<&'a [f64]>,
}

impl Family for Max<'_> {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, feature: usize, query: f64, rows: [f64; W]) {
        if weight(self.weights, feature) > 0.0 {
            for (most, row) in sums.first.iter_mut().zip(&rows) {
                let gap = (query - row).abs();
                *most = if *most > gap { *most } else { gap };
            }
        }
    }
}

/// A whole power, by repeated multiplication.
#[derive(Clone, Copy)]
pub struct Whole<'a> {
    pub p: u32,
    pub weights: Option<&'a [f64]>,
}

impl Whole<'_> {
    /// Beyond this power, a difference of 2 overflows.
    pub fn takes(p: f64) -> bool {
        p <= 1023.0 && p == f64::from(p as u32)
    }
}

impl Family for Whole<'_> {
    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, feature: usize, query: f64, rows: [f64; W]) {
        let weight = weight(self.weights, feature);
        if weight > 0.0 {
            let mut gaps = rows;
            for gap in &mut gaps {
                *gap = (query - *gap).abs();
            }
            let mut powers = gaps;
            for _ in 1..self.p {
                for (power, gap) in powers.iter_mut().zip(&gaps) {
                    *power *= gap;
                }
            }
            for (sum, power) in sums.first.iter_mut().zip(&powers) {
                *sum += power * weight;
            }
        }
    }

    /// The sums stay in registers only where the number of multiplications is a constant.
    #[inline(always)]
    fn keys<const W: usize>(
        self,
        query: &[f64],
        columns: impl Iterator<Item = [f64; W]>,
    ) -> [f64; W] {
        match (self.p, self.weights) {
            (2, weights) => add_columns(Self { p: 2, weights }, query, columns),
            (3, None) => add_columns(Self { p: 3, weights: None }, query, columns),
            (4, None) => add_columns(Self { p: 4, weights: None }, query, columns),
            (5, None) => add_columns(Self { p: 5, weights: None }, query, columns),
            _ => add_columns(self, query, columns),
        }
    }
}

/// Any other power. `pow` is slow, so a lower bound on it discards most rows first.
#[derive(Clone, Copy)]
pub struct Real<'a> {
    pub p: f64,
    pub weights: Option<&'a [f64]>,
}

impl Family for Real<'_> {
    const ROUGH: bool = true;

    #[inline(always)]
    fn add<const W: usize>(self, sums: &mut Sums<W>, feature: usize, query: f64, rows: [f64; W]) {
        let weight = weight(self.weights, feature);
        for (sum, row) in sums.first.iter_mut().zip(&rows) {
            *sum += power_below((query - row).abs(), self.p) * weight;
        }
    }

    fn exact(self, query: &[f64], row: impl Iterator<Item = f64>) -> f64 {
        query.iter().zip(row).enumerate().fold(0.0, |sum, (feature, (query, row))| {
            match weight(self.weights, feature) {
                0.0 => sum,
                weight => sum + libm::pow((query - row).abs(), self.p) * weight,
            }
        })
    }
}

#[inline(always)]
pub(super) fn weight(weights: Option<&[f64]>, feature: usize) -> f64 {
    weights.map_or(1.0, |weights| weights[feature])
}

/// At most `pow(x, p)`, and for ordinary values within `0.2 (p + 1)` percent of it.
///
/// It is `2^(p log2 x)` with a cubic for each function. The first errs by less than 0.0011, the
/// second by less than 0.0012 in the exponent, and the exponent is lowered by more than both.
#[inline(always)]
fn power_below(x: f64, p: f64) -> f64 {
    const ONE: u64 = 1023 << 52;
    const TWO_TO_52: f64 = 4_503_599_627_370_496.0;
    let exponent = f64::from_bits(x.to_bits() >> 52 | TWO_TO_52.to_bits()) - (TWO_TO_52 + 1023.0);
    let t = f64::from_bits(x.to_bits() & (u64::MAX >> 12) | ONE) - 1.0;
    let log = exponent + t * (1.422_865_3 + t * (-0.582_085_4 + t * 0.159_220_1));
    let y = p * (log - 0.0012) - 0.0013;
    let y = if y < 1000.0 { y } else { 1000.0 };
    let shifted = y + (TWO_TO_52 + 1023.0); // Its low bits are y, rounded, as a biased exponent.
    let f = (y - (shifted - (TWO_TO_52 + 1023.0))) * std::f64::consts::LN_2;
    let power =
        (1.0 + f * (1.0 + f * (0.5 + f * (1.0 / 6.0)))) * f64::from_bits(shifted.to_bits() << 52);
    if (y > -1000.0) & (x >= f64::MIN_POSITIVE) { power } else { 0.0 }
}

#[test]
fn the_rough_power_is_a_close_lower_bound() {
    let mut random = fastrand::Rng::with_seed(0);
    for p in [0.01, 0.5, 1.5, 2.5, 7.3, 60.5, 5000.0] {
        for x in [0.0, 5e-324, 1e-310, 1.0, 2.0, 2e300] {
            assert!(power_below(x, p) <= libm::pow(x, p), "{x} to the {p}");
        }
        for _ in 0..50_000 {
            let x = libm::exp2((random.f64() - 0.5) * if random.bool() { 4.0 } else { 2000.0 });
            let (rough, exact) = (power_below(x, p), libm::pow(x, p));
            assert!(rough <= exact, "{x} to the {p}");
            assert!(
                !(1e-200..1e200).contains(&exact) || rough >= exact * (1.0 - 0.002 * (p + 1.0))
            );
        }
    }
}
