//! A projection onto the main directions of the rows, which never lengthens a Euclidean distance.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::codes::ROUNDER;
use super::lanes::{dot, larger, norm, reduce};
use crate::buffer::filled;
use crate::error::Result;
use crate::matrix::convert;
use crate::pool::Job;
use crate::simd::{Isa, dispatch};

/// Rounds of subspace iteration: trades the time to fit against how well the directions are sorted.
const ROUNDS: usize = 2;
/// Up to this many points, packing the directions for a matrix product costs more than it saves.
const FEW_POINTS: usize = 4;
/// The steps in the largest coordinate of a packed view.
const PACKED_STEPS: f32 = 32_000.0;

#[derive(Clone)]
pub struct Projection {
    /// Nearly orthonormal rows, the strongest first.
    directions: Array2<f32>,
    /// No vector is lengthened by more than this factor.
    pub stretch: f64,
    /// A view, packed or not, errs by no more than this times its point's length.
    pub error: f64,
}

pub fn zeros(rows: usize, columns: usize) -> Result<Array2<f32>> {
    Ok(Array2::from_shape_vec((rows, columns), filled(rows * columns, 0.0)?)
        .expect("as many values as cells"))
}

/// Float32 copies of vectors that lie one after another.
pub fn narrowed(isa: Isa, vectors: &[f64], width: usize) -> Result<Array2<f32>> {
    let mut narrow = zeros(vectors.len() / width, width)?;
    dispatch!(isa, _ => convert(vectors, narrow.as_slice_mut().unwrap_or_default()));
    Ok(narrow)
}

pub fn multiply(a: ArrayView2<f32>, b: ArrayView2<f32>, mut out: ArrayViewMut2<f32>) {
    general_mat_mul(1.0, &a, &b, 0.0, &mut out);
}

fn product(a: ArrayView2<f32>, b: ArrayView2<f32>, job: &Job) -> Result<Array2<f32>> {
    let (mut out, cycles) = (zeros(a.nrows(), b.ncols())?, a.len() * b.ncols() / 12);
    let step = a.nrows().div_ceil(job.threads(cycles)).clamp(8, 512);
    let tasks = a.axis_chunks_iter(Axis(0), step).zip(out.axis_chunks_iter_mut(Axis(0), step));
    job.each(cycles, tasks, |(a, out)| Ok(multiply(a, b, out)))?;
    Ok(out)
}

/// Makes rows orthonormal by Gram and Schmidt's method. A row that adds nothing becomes zero.
#[inline(always)]
fn orthonormalize(rows: &mut [f32], width: usize) {
    for i in 0..rows.len() / width {
        let (done, row) = rows[..(i + 1) * width].split_at_mut(i * width);
        let first = dot(row, row);
        let mut left = first;
        for _ in 0..2 {
            let before = left;
            for other in done.chunks_exact(width) {
                let overlap = dot(row, other);
                row.iter_mut().zip(other).for_each(|(value, other)| *value -= overlap * other);
            }
            left = dot(row, row);
            if left > 1e-3 * before {
                break;
            }
        }
        let scale = if left > 1e-11 * first + 1e-30 { left.sqrt().recip() } else { 0.0 };
        row.iter_mut().for_each(|value| *value *= scale);
    }
}

impl Projection {
    /// Finds directions from centred points, of which there are at least `components`. The
    /// result is for estimates until it has been through `first`.
    pub fn new(
        isa: Isa,
        mut points: Vec<f64>,
        width: usize,
        components: usize,
        job: &Job,
    ) -> Result<Self> {
        // At unit length, an outlier counts as one point among many.
        dispatch!(isa, _ => {
            for point in points.chunks_exact_mut(width) {
                let scale = norm(point, 2.0).max(1e-30).recip();
                point.iter_mut().for_each(|value| *value *= scale);
            }
        });
        let sample = narrowed(isa, &points, width)?;
        drop(points);
        let mut directions = sample
            .slice(s![..;sample.nrows() / components, ..])
            .slice(s![..components, ..])
            .to_owned();
        for _ in 0..ROUNDS {
            let loads = product(sample.view(), directions.t(), job)?;
            directions = product(loads.t(), sample.view(), job)?;
            dispatch!(isa, _ => orthonormalize(directions.as_slice_mut().unwrap_or_default(), width));
        }
        Ok(Self { directions, stretch: f64::INFINITY, error: f64::INFINITY })
    }

    /// Keeps the strongest directions, and measures how far they are from orthonormal.
    pub fn first(self, components: usize) -> Self {
        let directions = self.directions.slice(s![..components, ..]).to_owned();
        // The largest eigenvalue of the Gram matrix is at most its largest absolute row sum.
        let wide = directions.mapv(f64::from);
        let gram = wide.dot(&wide.t());
        let largest = gram
            .outer_iter()
            .map(|row| row.iter().map(|value| value.abs()).sum())
            .fold(0.0, f64::max);
        let stretch = f64::sqrt(largest + 1e-6);
        // Each coordinate is a float32 dot product, in some order, of a rounded point and a direction.
        let rounding = 1.01 * (directions.ncols() + 2) as f64 * f64::from(f32::EPSILON) / 2.0;
        // Packing moves it by half a step, and by the float32 error of counting the steps.
        let packing = 0.52 / f64::from(PACKED_STEPS);
        let error = (rounding + packing) * stretch * (components as f64).sqrt();
        Self { directions, stretch, error }
    }

    pub fn components(&self) -> usize {
        self.directions.nrows()
    }

    /// Projects points that lie one after another.
    pub fn apply(&self, isa: Isa, points: &[f64]) -> Result<Vec<f64>> {
        let points = narrowed(isa, points, self.directions.ncols())?;
        let mut narrow = zeros(points.nrows(), self.components())?;
        self.apply_narrow(isa, points.view(), narrow.view_mut());
        let mut wide = filled(narrow.len(), 0.0)?;
        convert(narrow.as_slice().unwrap_or_default(), &mut wide);
        Ok(wide)
    }

    /// Projects each point to 16-bit multiples of a step of its own, for half the memory.
    pub fn apply_packed(
        &self,
        isa: Isa,
        points: ArrayView2<f32>,
        shorts: &mut [i16],
        steps: &mut [f32],
    ) -> Result<()> {
        let (mut views, width) = (zeros(points.nrows(), self.components())?, self.components());
        self.apply_narrow(isa, points, views.view_mut());
        let views = views.as_slice().unwrap_or_default().chunks_exact(width);
        dispatch!(isa, _ => {
            for ((view, shorts), step) in views.zip(shorts.chunks_exact_mut(width)).zip(steps) {
                let peak = reduce::<_, 16>(view, view, |value, _| value.abs(), larger);
                *step = larger(peak / PACKED_STEPS, 1e-35);
                let inverse = step.recip();
                for (short, value) in shorts.iter_mut().zip(view) {
                    *short = (value * inverse + ROUNDER).to_bits() as i16;
                }
            }
        });
        Ok(())
    }

    fn apply_narrow(&self, isa: Isa, points: ArrayView2<f32>, mut out: ArrayViewMut2<f32>) {
        let (Some(flat), Some(directions), ..=FEW_POINTS) =
            (points.as_slice(), self.directions.as_slice(), points.nrows())
        else {
            return multiply(points, self.directions.t(), out);
        };
        let width = points.ncols();
        dispatch!(isa, _ => {
            for ((point, component), out) in out.indexed_iter_mut() {
                *out = dot(&flat[point * width..][..width], &directions[component * width..][..width]);
            }
        });
    }
}
