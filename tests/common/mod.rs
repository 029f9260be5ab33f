//! Seeded rows, ordinary and hard, and the naive reference, for the Rust tests.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    Uniform,
    Clusters,
    /// Near a space of three dimensions.
    Flat,
    /// Small whole numbers, with many ties and copies.
    Grid,
    /// A few rows are up to 10¹⁸ times as long as the others.
    Outliers,
    /// Cauchy's distribution.
    HeavyTails,
    Offset,
    Tiny,
    Huge,
    /// Each feature has a scale of its own.
    Uneven,
    /// Every value is ±1 and most rows are nearly parallel, so integer sums are at their largest.
    Signs,
    /// Just short of halfway between two steps of a code, so rounding errors all add up.
    Halfway,
}

impl Data {
    pub const ALL: [Self; 12] = [
        Self::Uniform,
        Self::Clusters,
        Self::Flat,
        Self::Grid,
        Self::Outliers,
        Self::HeavyTails,
        Self::Offset,
        Self::Tiny,
        Self::Huge,
        Self::Uneven,
        Self::Signs,
        Self::Halfway,
    ];

    /// Rows, one after another.
    pub fn rows(self, count: usize, width: usize, random: &mut Rng) -> Vec<f64> {
        let anchors: Vec<f64> = (0..8 * width).map(|_| signed(random)).collect();
        let mut rows = Vec::with_capacity(count * width);
        for row in 0..count {
            let (cluster, mix) = (random.usize(..8), [(); 3].map(|()| signed(random)));
            let stretch = if row % 9 == 4 { 10f64.powi(random.i32(1..=18)) } else { 1.0 };
            let side = if row % 2 == 0 { 1.0 } else { -1.0 };
            let steps = [90.0, 127.0, 32_000.0][row / 2 % 3];
            rows.extend((0..width).map(|j| {
                let (noise, anchor) = (signed(random), |i: usize| anchors[i * width + j]);
                match self {
                    Self::Uniform => noise,
                    Self::Clusters => anchor(cluster) + 0.02 * noise,
                    Self::Flat => (0..3).map(|i| mix[i] * anchor(i)).sum::<f64>() + 1e-3 * noise,
                    Self::Grid => (1.5 * (noise + 1.0)).floor(),
                    Self::Outliers => noise * stretch,
                    Self::HeavyTails => (std::f64::consts::FRAC_PI_2 * noise).tan(),
                    Self::Offset => 1e15 + 64.0 * noise,
                    Self::Tiny => 1e-90 * noise,
                    Self::Huge => 1e90 * noise,
                    Self::Uneven => noise * 10f64.powf(6.0 * anchor(0)),
                    Self::Signs if cluster == 0 && noise > 0.8 => -side * anchor(0).signum(),
                    Self::Signs => side * anchor(0).signum(),
                    Self::Halfway if j == 0 => side,
                    Self::Halfway => side * ((20.0 * anchor(0).abs()).floor() + 0.499) / steps,
                }
            }));
        }
        rows
    }
}

fn signed(random: &mut Rng) -> f64 {
    2.0 * random.f64() - 1.0
}

/// The distance before its root, for a whole or infinite power.
pub fn key(a: &[f64], b: &[f64], p: f64, weights: Option<&[f64]>) -> f64 {
    let mut key = 0.0;
    for j in 0..a.len() {
        let (gap, weight) = ((a[j] - b[j]).abs(), weights.map_or(1.0, |weights| weights[j]));
        if p.is_finite() {
            key += (1..p as u32).fold(gap, |power, _| power * gap) * weight;
        } else if weight > 0.0 {
            key = gap.max(key);
        }
    }
    key
}

/// Weights over twelve orders of magnitude, some of them 0 but never the first.
pub fn weights(width: usize, random: &mut Rng) -> Vec<f64> {
    (0..width).map(|j| if j % 5 == 3 { 0.0 } else { 10f64.powf(6.0 * signed(random)) }).collect()
}

/// Keys with their row numbers, in the one order.
pub fn ranked(keys: impl Iterator<Item = f64>) -> Vec<(f64, u32)> {
    let mut ranked: Vec<_> = keys.zip(0..).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked
}
