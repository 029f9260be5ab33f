//! Maps of rows to points that turn other distances into the Euclidean one.

use crate::buffer::{collected, filled};
use crate::error::{Result, require};

#[derive(Clone)]
pub enum Embedding {
    None,
    /// Rows scaled to length 1, after their mean is taken away if `centred`.
    Unit {
        centred: bool,
    },
    /// `factor (row - origin)`, where the square `factor` times its transpose is the inverse covariance.
    Whiten {
        factor: Vec<f64>,
        origin: Vec<f64>,
    },
    /// Latitude and longitude, in radians, as a point on the unit sphere.
    Sphere,
}

/// A row's unit point is `(row - shift) / length`. A blank row, of length 0, has none.
#[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
pub struct Scale {
    pub shift: f64,
    pub length: f64,
}

impl Scale {
    /// The key between a blank row and any other: a distance of 1.
    pub const BLANK_KEY: f64 = 2.0;

    pub fn of(row: &[f64], centred: bool) -> Result<Self> {
        let shift = match centred {
            false => 0.0,
            true if row.iter().all(|&value| value == row[0]) => row[0],
            true => row.iter().sum::<f64>() / row.len() as f64,
        };
        let length = |scale: f64| {
            let scaled = row.iter().map(|value| (value - shift) * scale);
            scaled.fold(0.0, |sum, value| sum + value * value).sqrt() / scale
        };
        // Scaling by a power of two is exact, and brings the squares into range.
        let length = match length(1.0) {
            ..1e-140 => length(libm::exp2(600.0)),
            1e140.. => length(libm::exp2(-600.0)),
            length => length,
        };
        require!(
            length == 0.0 || length >= 1e-300,
            "a row of length {length:e} is too short for float64 to scale to length 1; rescale the data"
        );
        Ok(Self { shift, length })
    }

    #[inline(always)]
    pub fn apply(self, value: f64) -> f64 {
        (value - self.shift) / self.length
    }
}

impl Embedding {
    /// Factors an inverse covariance by Cholesky's method, largest pivot first so that a singular
    /// one works too. Only its symmetric part has any effect on a distance.
    pub fn whiten(matrix: &[f64], origin: &[f64]) -> Result<Self> {
        let n = origin.len();
        require!(
            matrix.len() == n * n,
            "VI must be {n} by {n}, as X has {n} features; got {} values",
            matrix.len()
        );
        require!(
            matrix.iter().all(|value| value.is_finite()),
            "VI must be finite, but holds NaN or infinity"
        );
        let mut rest =
            collected((0..n * n).map(|at| matrix[at] / 2.0 + matrix[at % n * n + at / n] / 2.0))?;
        let size = |j: usize| matrix[j * n + j].abs().sqrt().max(1e-150);
        let share = |rest: &[f64], i: usize, j: usize| rest[i * n + j] / size(i) / size(j);
        let mut factor = filled(n * n, 0.0)?;
        for line in factor.chunks_mut(n.max(1)) {
            let pivot = (0..n)
                .max_by(|&a, &b| share(&rest, a, a).total_cmp(&share(&rest, b, b)))
                .unwrap_or(0);
            if share(&rest, pivot, pivot) <= n as f64 * f64::EPSILON {
                break;
            }
            let root = rest[pivot * n + pivot].sqrt();
            line.iter_mut().zip(&rest[pivot * n..]).for_each(|(out, value)| *out = value / root);
            for (rest, scale) in rest.chunks_mut(n).zip(&*line) {
                rest.iter_mut().zip(&*line).for_each(|(rest, value)| *rest -= scale * value);
            }
        }
        require!(
            (0..n * n).all(|at| share(&rest, at / n, at % n).abs() < 1e-6),
            "VI must be positive semi-definite, as the inverse of a covariance matrix is"
        );
        Ok(Self::Whiten { factor, origin: origin.to_vec() })
    }

    pub fn check_features(&self, features: usize) -> Result<()> {
        match self {
            Self::Whiten { origin, .. } => {
                require!(
                    origin.len() == features,
                    "X has {features} features, but VI is for {}",
                    origin.len()
                );
            }
            Self::Sphere => {
                require!(
                    features == 2,
                    "haversine needs 2 features, latitude and longitude in radians; got {features}"
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// The coordinates of a point.
    pub fn width(&self, features: usize) -> usize {
        if matches!(self, Self::Sphere) { 3 } else { features }
    }

    /// Writes a row's point. False if the row is blank.
    #[inline(always)]
    pub fn apply(&self, row: &[f64], point: &mut [f64]) -> Result<bool> {
        match self {
            Self::None => point.copy_from_slice(row),
            Self::Unit { centred } => {
                let scale = Scale::of(row, *centred)?;
                point.iter_mut().zip(row).for_each(|(out, &value)| *out = scale.apply(value));
                return Ok(scale.length > 0.0);
            }
            Self::Whiten { factor, origin } => {
                for (out, line) in point.iter_mut().zip(factor.chunks(row.len())) {
                    *out = row
                        .iter()
                        .zip(origin)
                        .zip(line)
                        .fold(0.0, |sum, ((x, o), f)| sum + (x - o) * f);
                    require!(
                        out.abs() <= 1e300,
                        "the mahalanobis distance overflows float64; rescale the data"
                    );
                }
            }
            Self::Sphere => {
                let ((up, around), (east, ahead)) = (libm::sincos(row[0]), libm::sincos(row[1]));
                point.copy_from_slice(&[around * ahead, around * east, up]);
            }
        }
        Ok(true)
    }
}
