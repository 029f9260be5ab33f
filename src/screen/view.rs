//! The space in which a screen works: points centred, scaled to about 1, and perhaps projected.
//!
//! The map never lengthens a distance by more than a known factor and a known rounding error, so
//! a row whose view is beyond `Reach::of` a key is beyond that key.

use super::lanes::{apart, norm};
use super::projection::Projection;
use crate::buffer::{collected, filled, resize};
use crate::distance::root;
use crate::error::Result;
use crate::plan::Problem;
use crate::simd::{Isa, dispatch};

/// Coordinates are clamped to this, which shortens distances and keeps squares within float32.
const LARGEST: f64 = 1e15;
/// More than the relative error of a float64 sum of `MOST_FEATURES` terms.
pub const SUM_SLACK: f64 = 1e-10;

#[derive(Clone)]
pub struct View {
    pub p: f64,
    pub origin: Vec<f64>,
    /// Each feature's stretch, over `unit`.
    gains: Vec<f64>,
    /// The typical distance from the origin, a power of two.
    pub unit: f64,
    pub projection: Option<Projection>,
    underflow: f64,
}

/// Turns a query's limit into a distance between views.
#[derive(Clone, Copy)]
pub struct Reach {
    p: f64,
    underflow: f64,
    factor: f64,
    margin: f64,
}

impl Reach {
    /// No row whose key is at most `limit` has a view farther than this from the query's.
    #[inline(always)]
    pub fn of(&self, limit: f64) -> f64 {
        root(limit + self.underflow, self.p) * self.factor + self.margin
    }
}

#[inline(always)]
fn placed(value: f64, origin: f64, gain: f64) -> f64 {
    let placed = (value - origin) * gain;
    let capped = if placed < LARGEST { placed } else { LARGEST };
    if capped > -LARGEST { capped } else { -LARGEST }
}

impl View {
    /// Centres on the medians of a few points. None if they are all equal or of extreme size.
    pub fn new(problem: &Problem, p: f64, points: &[f64]) -> Result<Option<Self>> {
        let width = problem.stretch.len();
        let median = |mut values: Vec<f64>| {
            let middle = values.len() / 2;
            values
                .get(middle)
                .is_some()
                .then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        let column = |j: usize| {
            median(points.iter().skip(j).step_by(width).copied().collect()).unwrap_or(0.0)
        };
        let origin = collected((0..width).map(column))?;
        let mut offset = filled(width, 0.0)?;
        let spreads = points.chunks(width).map(|point| {
            for (j, out) in offset.iter_mut().enumerate() {
                *out = (point[j] - origin[j]) * problem.stretch[j];
            }
            norm(&offset, p)
        });
        let spread = median(spreads.filter(|&spread| spread > 0.0).collect());
        let Some(spread) = spread.filter(|spread| (1e-100..1e100).contains(spread)) else {
            return Ok(None);
        };
        let unit = libm::exp2(libm::log2(spread).floor());
        let gains = collected(problem.stretch.iter().map(|stretch| stretch / unit))?;
        let usable = gains.iter().all(|&gain| gain == 0.0 || gain.is_normal());
        let underflow = *problem.distance.sound_keys().start();
        Ok(usable.then_some(Self { p, origin, gains, unit, projection: None, underflow }))
    }

    /// The coordinates of a view.
    pub fn width(&self) -> usize {
        self.projection.as_ref().map_or(self.origin.len(), Projection::components)
    }

    pub fn bytes(&self) -> usize {
        16 * self.origin.len()
            + self
                .projection
                .as_ref()
                .map_or(0, |projection| 4 * projection.components() * self.origin.len())
    }

    /// Centres and scales a point in place: its view, but for the projection.
    #[inline(always)]
    pub fn place(&self, point: &mut [f64]) {
        for ((value, origin), gain) in point.iter_mut().zip(&self.origin).zip(&self.gains) {
            *value = placed(*value, *origin, *gain);
        }
    }

    /// The views of points that lie one after another.
    pub fn of(&self, isa: Isa, mut points: Vec<f64>) -> Result<Vec<f64>> {
        Ok(self.turn(isa, &mut points)?.unwrap_or(points))
    }

    /// Places points. Returns their projections, if those are the views.
    pub fn turn(&self, isa: Isa, points: &mut [f64]) -> Result<Option<Vec<f64>>> {
        dispatch!(isa, _ => {
            for point in points.chunks_exact_mut(self.origin.len()) {
                self.place(point);
            }
        });
        self.projection.as_ref().map(|projection| projection.apply(isa, points)).transpose()
    }

    /// As `turn`, but into `out`, and also finds the reach of each point as a query.
    pub fn see<'a>(
        &self,
        isa: Isa,
        points: impl ExactSizeIterator<Item = &'a [f64]>,
        out: &mut Vec<f64>,
        reaches: &mut Vec<Reach>,
    ) -> Result<Option<Vec<f64>>> {
        // A view errs by at most `error` times its length before projection. A row's length is at
        // most the query's plus the distance between them, which gives the factor and the margin.
        let (stretch, error) =
            self.projection.as_ref().map_or((1.0, 0.0), |p| (p.stretch, p.error));
        let (p, underflow, error) = (self.p, self.underflow, error + 1e-15);
        let factor = (stretch + error) * (1.0 + SUM_SLACK) / self.unit;
        reaches.clear();
        resize(reaches, points.len(), Reach { p, underflow, factor, margin: 0.0 })?;
        resize(out, points.len() * self.origin.len(), 0.0)?;
        dispatch!(isa, _ => {
            for ((point, out), reach) in points.zip(out.chunks_exact_mut(self.origin.len())).zip(reaches) {
                for (((out, value), origin), gain) in out.iter_mut().zip(point).zip(&self.origin).zip(&self.gains) {
                    *out = placed(*value, *origin, *gain);
                }
                reach.margin = 2.0 * error * norm(out, p) * (1.0 + SUM_SLACK) + 1e-30;
            }
        });
        self.projection.as_ref().map(|projection| projection.apply(isa, out)).transpose()
    }

    /// The distance from a view to each of several.
    pub fn distances(&self, isa: Isa, view: &[f64], others: &[f64], out: &mut [f64]) {
        dispatch!(isa, _ => {
            for (out, other) in out.iter_mut().zip(others.chunks_exact(view.len())) {
                *out = apart(view, other, self.p);
            }
        });
    }
}
