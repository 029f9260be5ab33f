//! Integer codes for views, and the lower bound that each gives. docs/search.md has the proofs.
//!
//! For a query and a row the kernel computes `score = sum * scale + bias * factor` from an exact
//! integer `sum`, and `base + gain * score` is at most the key of their views.

use std::array::from_fn;

use zerocopy::IntoBytes;

use super::lanes::{larger, total};
use crate::buffer::resize;
use crate::error::Result;
use crate::simd::{Shape, whole};

/// Above this, 32-bit sums could overflow.
pub const MOST_FEATURES: usize = 1 << 16;
/// The features whose products the 16-bit halves of a lane hold between folds. Trades the cost of
/// folding against the fineness of the codes.
pub const CHUNK: usize = 128;
/// The longest codes, in words, whose rows share scales. They are within one chunk.
pub const BAND_WORDS: usize = 16;
/// The length of the 64 scaled values that meet in one half. Rounding adds at most 4, and
/// 181.01² < 32,768, so by Cauchy and Schwarz the half's true sum fits however it wraps on the way.
const HALF_LENGTH: f32 = 177.0;
/// The same for 16-bit codes in a 32-bit sum: rounding adds at most 128, and 46,129² < 2³¹.
const SHORTS_LENGTH: f32 = 46_000.0;
/// More than all float32 rounding in a code's lengths and in a score, relative to the squares.
const SLACK: f64 = 1e-5;
/// The most rounds of `mix`. Each halves a lone peak, and errs by two roundings.
const MIXINGS: u32 = 3;
const LEAST_STEP: f32 = 1e-15;
/// Over `LEAST_STEP` this still fits float32. A score that overflowed would be no lower bound.
const MOST_BIAS: f64 = 1e23;
/// More than all that underflow can take from a bound.
const UNDERFLOW: f64 = 1e-27;
/// Adding this leaves the nearest whole number in a float32's low bits.
pub const ROUNDER: f32 = 12_582_912.0;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Code {
    /// Euclidean, by the dot product of 8-bit codes that each have a step of their own.
    Bytes,
    /// The same in 16 bits.
    Shorts,
    /// Manhattan, by the sum of the gaps between 8-bit codes on a cell's grid.
    SumOfGaps,
    /// Chebyshev, by the largest such gap.
    LargestGap,
}

impl Code {
    pub fn for_power(p: f64) -> &'static [Self] {
        match p {
            2.0 => &[Self::Bytes, Self::Shorts],
            1.0 => &[Self::SumOfGaps],
            f64::INFINITY => &[Self::LargestGap],
            _ => &[],
        }
    }

    pub fn is_dot(self) -> bool {
        matches!(self, Self::Bytes | Self::Shorts)
    }

    pub fn bits(self) -> usize {
        if self == Self::Shorts { 16 } else { 8 }
    }

    /// The 32-bit lanes that a row takes in a vector.
    #[inline(always)]
    pub fn lanes(self) -> usize {
        if self == Self::SumOfGaps { 2 } else { 1 }
    }

    /// Whether codes are so short that making scores would cost as much as making sums.
    pub fn is_banded(self, width: usize) -> bool {
        self.words(width) <= BAND_WORDS
    }

    /// The words of a code with this many features.
    pub fn words(self, width: usize) -> usize {
        (width * self.bits()).div_ceil(32).next_multiple_of(self.lanes())
    }
}

/// Where a cell's codes are measured from.
pub struct Frame {
    pub origin: Vec<f64>,
    /// The step of the grid, for codes that share one.
    pub step: f64,
}

impl Frame {
    /// The frame for a cell with this centre, given some of its views. Others are clamped to a grid.
    pub fn new(coder: &Coder, centre: &[f64], views: &[f64]) -> Self {
        if coder.code.is_dot() {
            let origin = centre.iter().map(|&value| match coder.grain {
                Grain::Whole(unit) => (value / f64::from(unit)).round() * f64::from(unit),
                Grain::Plain | Grain::Mixed => value,
            });
            return Self { origin: origin.collect(), step: 0.0 };
        }
        let (mut low, mut high) = (centre.to_vec(), centre.to_vec());
        for view in views.chunks_exact(centre.len()) {
            for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(view) {
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
        let step = low
            .iter()
            .zip(&high)
            .map(|(low, high)| (high - low) / 255.0)
            .fold(LEAST_STEP.into(), f64::max);
        // Whole steps from the lowest value, so that data on a grid of its own is coded exactly.
        let origin = low
            .iter()
            .zip(&high)
            .map(|(low, high)| low - ((255.0 - (high - low) / step) / 2.0).floor().max(0.0) * step);
        Self { origin: origin.collect(), step }
    }
}

/// What makes dot-product codes finer for some data. Any of them is sound for all data.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Grain {
    Plain,
    /// Views are rotated first, so that no one large value sets the step for all.
    Mixed,
    /// Views are whole multiples of this, and steps divide it, so nothing is rounded.
    Whole(f32),
}

#[derive(Clone, Copy)]
pub struct Coder {
    pub code: Code,
    pub grain: Grain,
    pub shape: Shape,
    /// The λ of the dot-product bound. Any positive value is sound; the tightest is the typical
    /// length of a code's rounding error over the length of its view.
    pub coarseness: f64,
}

/// A view as integers.
#[derive(Default)]
pub struct Coded {
    pub words: Vec<u32>,
    /// For a query, the sum with which each chunk starts, to cancel the rows' offset.
    pub starts: Vec<u32>,
    step: f32,
    /// The squared length of the view, for a dot product.
    square: f64,
    /// The key of the rounding error.
    error: f64,
    values: Vec<[f32; 8]>,
}

impl Coded {
    pub fn new(width: usize) -> Result<Self> {
        let mut coded = Self::default();
        coded.resize(width).map(|()| coded)
    }

    /// Makes ready for views of this width.
    pub fn resize(&mut self, width: usize) -> Result<()> {
        let eights = width.div_ceil(8);
        resize(&mut self.words, eights * 4, 0)?;
        resize(&mut self.starts, width.div_ceil(CHUNK), 0)?;
        resize(&mut self.values, eights, [0.0; 8])?;
        self.values[eights - 1] = [0.0; 8];
        Ok(())
    }

    /// The length of the rounding error: over the view's own for a dot product, or else in steps.
    pub fn coarseness(&self) -> f64 {
        if self.square > 0.0 { (self.error / self.square).sqrt() } else { self.error }
    }
}

/// A query's part in the bound.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub base: f64,
    pub gain: f64,
    pub factor: f32,
}

/// The sums over the lanes whose features meet in the low and in the high half of a 32-bit lane.
#[inline(always)]
fn halves(lanes: [f32; 8]) -> [f32; 2] {
    let lanes = whole(lanes);
    [(lanes[0] + lanes[4]) + (lanes[1] + lanes[5]), (lanes[2] + lanes[6]) + (lanes[3] + lanes[7])]
}

/// Rotates by Hadamard's matrix of order 4: across the quarters, then within each, and so on.
#[inline(always)]
fn mix(values: &mut [[f32; 8]]) {
    let mut len = values.len();
    for _ in 0..MIXINGS {
        let quarter = len / 4;
        if quarter == 0 {
            return;
        }
        for part in values.chunks_exact_mut(len) {
            let (low, high) = part.split_at_mut(2 * quarter);
            let ((a, b), (c, d)) = (low.split_at_mut(quarter), high.split_at_mut(quarter));
            for (((a, b), c), d) in a.iter_mut().zip(b).zip(c).zip(d) {
                let add = |a: [f32; 8], b: [f32; 8]| -> [f32; 8] { from_fn(|i| a[i] + b[i]) };
                let sub = |a: [f32; 8], b: [f32; 8]| -> [f32; 8] { from_fn(|i| a[i] - b[i]) };
                let half = |a: [f32; 8]| -> [f32; 8] { from_fn(|i| a[i] * 0.5) };
                let (e, f, g, h) = (add(*a, *b), sub(*a, *b), add(*c, *d), sub(*c, *d));
                (*a, *b, *c, *d) =
                    (half(add(e, g)), half(add(f, h)), half(sub(e, g)), half(sub(f, h)));
                // Or the compiler would gather across the loop.
                whole([(); 0]);
            }
        }
        len = quarter;
    }
}

impl Coder {
    /// Codes a row with a step of at least `least_step`, and returns its scale and bias.
    #[inline(always)]
    pub fn row(
        &self,
        frame: &Frame,
        view: &[f64],
        least_step: f32,
        coded: &mut Coded,
    ) -> (f32, f32) {
        self.place(frame, view, 1.0, coded);
        coded.step = self.snapped(larger(coded.step, least_step));
        self.round(self.shape.row_offset, coded);
        if self.code.is_dot() {
            (coded.step, self.floor(coded).min(MOST_BIAS) as f32)
        } else {
            (1.0, -coded.error as f32)
        }
    }

    /// The finest step that a row allows.
    #[inline(always)]
    pub fn step(&self, frame: &Frame, view: &[f64], coded: &mut Coded) -> f32 {
        self.place(frame, view, 1.0, coded);
        coded.step
    }

    /// A query's dot-product code is negated, so that under every code nearer rows have lower sums.
    #[inline(always)]
    pub fn query(&self, frame: &Frame, view: &[f64], coded: &mut Coded) -> Terms {
        self.place(frame, view, -1.0, coded);
        let finest = coded.step;
        for step in [self.snapped(finest), finest] {
            coded.step = step;
            self.round(0, coded);
            // A query need not be whole because the rows are.
            if step == finest || coded.error < 1e-10 * coded.square {
                break;
            }
        }
        if self.code.is_dot() {
            Terms {
                base: self.floor(coded) - UNDERFLOW,
                gain: 2.0 * f64::from(coded.step),
                factor: 0.5 / coded.step,
            }
        } else {
            Terms { base: -coded.error * frame.step, gain: frame.step * (1.0 - SLACK), factor: 1.0 }
        }
    }

    /// The least step from this one on that suits the grain.
    #[inline(always)]
    fn snapped(&self, step: f32) -> f32 {
        match self.grain {
            Grain::Whole(unit) if step <= unit => larger(unit / (unit / step).floor(), step),
            _ => step,
        }
    }

    /// A vector's squared length, less its share of what rounding can add to a dot product.
    #[inline(always)]
    fn floor(&self, coded: &Coded) -> f64 {
        coded.square * (1.0 - self.coarseness - SLACK)
            - coded.error * (1.0 + 1.0 / self.coarseness) * (1.0 + SLACK)
    }

    /// Measures a view from the frame, and finds the finest step at which no sum can overflow.
    #[inline(always)]
    fn place(&self, frame: &Frame, view: &[f64], sign: f64, coded: &mut Coded) {
        let scale = if self.code.is_dot() { sign } else { frame.step.recip() };
        for ((out, value), origin) in
            coded.values.as_flattened_mut().iter_mut().zip(view).zip(&frame.origin)
        {
            *out = ((value - origin) * scale) as f32;
        }
        if !self.code.is_dot() {
            return;
        }
        if self.grain == Grain::Mixed {
            mix(&mut coded.values[..view.len() / 8]);
        }
        let (mut peaks, mut half, mut square) = ([0.0; 8], 0.0, 0.0);
        for chunk in coded.values.chunks(CHUNK / 8) {
            let mut squares = [0.0; 8];
            for values in chunk {
                squares = from_fn(|i| squares[i] + values[i] * values[i]);
                peaks = from_fn(|i| larger(peaks[i], values[i].abs()));
            }
            let [low, high] = halves(squares);
            (half, square) = (larger(half, larger(low, high)), square + f64::from(low + high));
        }
        let peak = total(peaks, larger);
        coded.square = square;
        coded.step = larger(
            LEAST_STEP,
            match (self.code == Code::Shorts, self.shape.halves) {
                (true, _) => larger(peak / 32_000.0, (square as f32).sqrt() / SHORTS_LENGTH),
                (_, true) => {
                    larger(peak / self.shape.largest_byte as f32, half.sqrt() / HALF_LENGTH)
                }
                (_, false) => peak / self.shape.largest_byte as f32,
            },
        );
    }

    #[inline(always)]
    fn round(&self, offset: i32, coded: &mut Coded) {
        match self.code {
            Code::Bytes => self.round_to_step::<false>(offset, coded),
            Code::Shorts => self.round_to_step::<true>(0, coded),
            Code::SumOfGaps => round_to_grid(coded, |a, b| a + b),
            Code::LargestGap => round_to_grid(coded, larger),
        }
    }

    #[inline(always)]
    fn round_to_step<const SHORTS: bool>(&self, offset: i32, coded: &mut Coded) {
        let (step, inverse, mut error) = (coded.step, coded.step.recip(), 0.0);
        let bytes = if SHORTS { 16 } else { 8 };
        let chunks = coded
            .values
            .chunks(CHUNK / 8)
            .zip(coded.words.as_mut_bytes().chunks_mut(CHUNK / 8 * bytes));
        for ((chunk, out), start) in chunks.zip(&mut coded.starts) {
            let (mut errors, mut sums) = ([0.0; 8], [0.0; 8]);
            for (values, out) in chunk.iter().zip(out.chunks_exact_mut(bytes)) {
                let shifted: [f32; 8] = from_fn(|i| values[i] * inverse + ROUNDER);
                let rounded: [f32; 8] = from_fn(|i| shifted[i] - ROUNDER);
                errors = from_fn(|i| {
                    errors[i] + (values[i] - rounded[i] * step) * (values[i] - rounded[i] * step)
                });
                sums = from_fn(|i| sums[i] + rounded[i]);
                if SHORTS {
                    out.copy_from_slice(
                        from_fn::<_, 8, _>(|i| shifted[i].to_bits() as u16).as_bytes(),
                    );
                } else {
                    out.copy_from_slice(&from_fn::<_, 8, _>(|i| {
                        shifted[i].to_bits().wrapping_add_signed(offset) as u8
                    }));
                }
            }
            error += f64::from(total(errors, |a, b| a + b));
            let [low, high] = halves(sums).map(|sum| (-self.shape.row_offset * sum as i32) as u32);
            *start =
                if self.shape.halves { high << 16 | low & 0xffff } else { low.wrapping_add(high) };
        }
        if !self.shape.halves {
            coded.starts[0] = coded.starts.iter().fold(0, |sum, &start| sum.wrapping_add(start));
        }
        coded.error = error;
    }
}

/// Clamps to 0..=255, which shortens distances, and rounds. The error is in steps.
#[inline(always)]
fn round_to_grid(coded: &mut Coded, join: impl Fn(f32, f32) -> f32) {
    /// More than the float32 error of a value up to 255.
    const PLACING: f32 = 1e-4;
    let mut errors = [0.0; 8];
    for (values, out) in coded.values.iter().zip(coded.words.as_mut_bytes().as_chunks_mut::<8>().0)
    {
        let clamped: [f32; 8] =
            from_fn(|i| larger(if values[i] < 255.0 { values[i] } else { 255.0 }, 0.0));
        let shifted: [f32; 8] = from_fn(|i| clamped[i] + ROUNDER);
        errors =
            from_fn(|i| join(errors[i], (clamped[i] - (shifted[i] - ROUNDER)).abs() + PLACING));
        *out = from_fn(|i| shifted[i].to_bits() as u8);
    }
    // A lane adds up to 2^13 terms, and so errs by less than 2^-10.
    coded.error = f64::from(total(errors, join)) * 1.002;
}
