//! Dense rows: a caller's array of any layout, and our own copy in the narrowest exact type.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use bytes::Bytes;
use ndarray::{ArrayView2, Axis};
use zerocopy::IntoBytes;

use crate::buffer::{Buffer, HUGE_PAGE, Plain, filled};
use crate::error::Result;
use crate::pool::Job;
use crate::simd::{Isa, dispatch, prefetch};

/// Values in one task of a pass over rows: trades hand-out cost against balance.
pub const TASK_VALUES: usize = 1 << 16;

/// The rows in one task of a pass over rows with this many features.
pub fn task_rows(features: usize) -> usize {
    TASK_VALUES.div_ceil(features.max(1))
}

pub trait Element: Plain + Default {
    fn widen(self) -> f64;
    /// The nearest float32.
    fn single(self) -> f32;
    /// Exact for the values that this type holds.
    fn narrow(value: f64) -> Self;
}

macro_rules! element {
    ($($type:ty: $narrow:expr),*) => {$(
        impl Element for $type {
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn single(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                $narrow(value)
            }
        }
    )*};
}
// Adding 2^52 leaves a whole number in the low bits; unlike a cast, it vectorises.
element!(u8: |v: f64| (v + 4_503_599_627_370_496.0).to_bits() as u8, i64: |v| v as i64, f32: |v| v as f32, f64: |v| v);

#[derive(Clone, Copy)]
pub enum Matrix<'a> {
    U8(ArrayView2<'a, u8>),
    I64(ArrayView2<'a, i64>),
    F32(ArrayView2<'a, f32>),
    F64(ArrayView2<'a, f64>),
}

macro_rules! each_view {
    ($matrix:expr, $view:ident => $work:expr) => {
        match $matrix {
            Matrix::U8($view) => $work,
            Matrix::I64($view) => $work,
            Matrix::F32($view) => $work,
            Matrix::F64($view) => $work,
        }
    };
}

/// What a pass over the values found, as bits. Pickles hold them.
#[derive(Clone, Copy, Default)]
pub struct Survey(pub u8);

impl Survey {
    const NOT_U8: u8 = 1;
    const NOT_F32: u8 = 2;
    const WILD: u8 = 4;
    const NAN: u8 = 8;
    /// Between these magnitudes, no low power of a difference overflows or vanishes.
    const TAME: std::ops::RangeInclusive<f64> = 1e-50..=1e50;

    #[inline(always)]
    pub fn of<T: Element>(values: &[T]) -> Self {
        let (mut not_u8, mut not_f32, mut wild, mut nan) = (0u64, 0u64, 0u64, 0u64);
        for value in values {
            let (value, size) = (value.widen(), value.widen().abs());
            let whole = size + 4_503_599_627_370_496.0 - 4_503_599_627_370_496.0;
            not_u8 |= u64::from((whole != value) | (size > 255.0));
            not_f32 |= u64::from(f32::narrow(value).widen() != value);
            wild |= u64::from(
                (size > *Self::TAME.end()) | ((size < *Self::TAME.start()) & (size > 0.0)),
            );
            nan |= u64::from(value.is_nan());
        }
        Self((not_u8 | not_f32 << 1 | wild << 2 | nan << 3) as u8)
    }

    /// As `and` with the survey of these values, but quicker once no narrower type is possible.
    #[inline(always)]
    fn with<T: Element>(self, values: &[T]) -> Self {
        let widest = if size_of::<T>() > 4 { Self::WIDE.0 } else { Self::NOT_U8 };
        let is_usual = |size: f64| {
            (size <= *Self::TAME.end()) & ((size >= *Self::TAME.start()) | (size == 0.0))
        };
        let odd = values.iter().map(|value| u64::from(!is_usual(value.widen().abs())));
        if self.0 & widest == widest && odd.fold(0, |any, odd| any | odd) == 0 {
            return self;
        }
        self.and(Self::of(values))
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether every value is NaN, zero or of moderate size.
    pub fn tame(self) -> bool {
        self.0 & Self::WILD == 0
    }

    pub fn has_nan(self) -> bool {
        self.0 & Self::NAN != 0
    }

    /// Zeros of the narrowest type that holds every value.
    pub fn values(self, len: usize) -> Result<Values> {
        Ok(match (self.0 & Self::NOT_U8, self.0 & Self::NOT_F32) {
            (0, _) => Values::U8(Buffer::zeroed(len)?),
            (_, 0) => Values::F32(Buffer::zeroed(len)?),
            _ => Values::F64(Buffer::zeroed(len)?),
        })
    }

    /// For values that need float64, or were never surveyed.
    pub const WIDE: Self = Self(Self::NOT_U8 | Self::NOT_F32);
}

impl Matrix<'_> {
    pub fn shape(&self) -> (usize, usize) {
        each_view!(self, view => view.dim())
    }

    /// The same rows under a shorter borrow, which ndarray's views do not give by themselves.
    pub fn view(&self) -> Matrix<'_> {
        match self {
            Self::U8(view) => Matrix::U8(view.view()),
            Self::I64(view) => Matrix::I64(view.view()),
            Self::F32(view) => Matrix::F32(view.view()),
            Self::F64(view) => Matrix::F64(view.view()),
        }
    }

    #[inline(always)]
    pub fn read(&self, row: usize, out: &mut [f64]) {
        each_view!(self, view => {
            let row = view.row(row);
            match row.as_slice() {
                Some(values) => convert(values, out),
                None => out.iter_mut().zip(row).for_each(|(out, value)| *out = value.widen()),
            }
        })
    }

    /// Starts to fetch the beginning of each of these rows.
    pub fn prefetch(&self, rows: &[u32]) {
        each_view!(self, view => rows.iter().for_each(|&row| prefetch(&view[[row as usize, 0]])))
    }

    /// Adds these values to what is `known`.
    pub fn survey(&self, known: Survey, isa: Isa, job: &Job) -> Result<Survey> {
        fn survey<T: Element>(
            view: &ArrayView2<T>,
            known: Survey,
            isa: Isa,
            job: &Job,
        ) -> Result<Survey> {
            let with = |known: Survey, values: &[T]| dispatch!(isa, _ => values.chunks(1024).fold(known, #[inline(always)] |known, values| known.with(values)));
            if let Some(values) = view.as_slice().filter(|values| values.len() <= TASK_VALUES) {
                return Ok(with(known, values));
            }
            let all = AtomicU8::new(known.0);
            // The order does not matter here, so Fortran order is read as it lies.
            let view = if view.t().is_standard_layout() { view.t() } else { view.view() };
            let parts = view.axis_chunks_iter(Axis(0), task_rows(view.ncols()));
            job.each(view.len(), parts, |part| {
                let part = part.as_standard_layout();
                all.fetch_or(
                    with(Survey(all.load(Relaxed)), part.as_slice().unwrap_or_default()).0,
                    Relaxed,
                );
                Ok(())
            })?;
            Ok(Survey(all.into_inner()))
        }
        match self {
            Self::U8(_) => Ok(known),
            _ => each_view!(self, view => survey(view, known, isa, job)),
        }
    }
}

#[inline(always)]
pub fn convert<A: Element, B: Element>(values: &[A], out: &mut [B]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = B::narrow(value.widen());
    }
}

/// Numbers of one of the types that rows are stored in.
pub enum Values<U8 = Buffer<u8>, F32 = Buffer<f32>, F64 = Buffer<f64>> {
    U8(U8),
    F32(F32),
    F64(F64),
}

pub type Slice<'a> = Values<&'a [u8], &'a [f32], &'a [f64]>;

impl Values {
    #[inline(always)]
    pub fn view(&self) -> Slice<'_> {
        match self {
            Self::U8(values) => Values::U8(values),
            Self::F32(values) => Values::F32(values),
            Self::F64(values) => Values::F64(values),
        }
    }
}

/// Evaluates an expression, compiled once for each type, with `$buffer` as the values.
macro_rules! each_type {
    ($values:expr, $buffer:ident => $work:expr) => {
        match $values {
            $crate::matrix::Values::U8($buffer) => $work,
            $crate::matrix::Values::F32($buffer) => $work,
            $crate::matrix::Values::F64($buffer) => $work,
        }
    };
}
pub(crate) use each_type;

/// Rows that we own, one after another.
pub struct Store {
    pub values: Values,
    pub rows: usize,
    pub features: usize,
    pub survey: Survey,
}

impl Store {
    /// Makes each row with `read`. Its values must be ones that `survey` allows.
    pub fn from_fn(
        (rows, features): (usize, usize),
        survey: Survey,
        job: &Job,
        read: &(dyn Fn(usize, &mut [f64]) -> Result<()> + Sync),
    ) -> Result<Self> {
        let mut values = survey.values(rows * features)?;
        let step = task_rows(features);
        each_type!(&mut values, values => {
            job.each(rows * (features * 4 + 20), values.chunks_mut(step * features).enumerate(), |(task, out)| {
                let mut row = filled(features, 0.0)?;
                for (i, out) in out.chunks_mut(features).enumerate() {
                    read(task * step + i, &mut row)?;
                    convert(&row, out);
                }
                Ok(())
            })?;
        });
        Ok(Self { values, rows, features, survey })
    }

    /// Shares `memory`, if that holds just these rows, and in their narrowest type.
    pub fn shared(matrix: &Matrix, memory: &Bytes, survey: Survey) -> Option<Self> {
        let held = each_view!(matrix, view => view.as_slice()?.as_bytes());
        let memory = std::ptr::eq(held, &memory[..]).then(|| memory.clone())?;
        let values = match (matrix, survey.values(0).ok()?) {
            (Matrix::U8(_), Values::U8(_)) => Values::U8(Buffer::Shared(memory)),
            (Matrix::F32(_), Values::F32(_)) => Values::F32(Buffer::Shared(memory)),
            (Matrix::F64(_), Values::F64(_)) => Values::F64(Buffer::Shared(memory)),
            _ => return None,
        };
        Some(Self { values, rows: matrix.shape().0, features: matrix.shape().1, survey })
    }

    /// The rows of all `parts`, in order. `survey` covers them all.
    pub fn copy(parts: &[Matrix], survey: Survey, isa: Isa, job: &Job) -> Result<Self> {
        fn copy<A: Element, B: Element>(
            view: &ArrayView2<A>,
            out: &mut [B],
            isa: Isa,
            job: &Job,
        ) -> Result<()> {
            // A task fills a huge page where it can, so that two threads do not wait for the same one.
            let values = (view.len() / 6).clamp(TASK_VALUES, HUGE_PAGE / size_of::<B>());
            let step = values.div_ceil(view.ncols());
            let tasks =
                view.axis_chunks_iter(Axis(0), step).zip(out.chunks_mut(step * view.ncols()));
            job.each(view.len() * 2, tasks, |(part, out)| {
                match part.as_slice() {
                    Some(values) => dispatch!(isa, _ => convert(values, out)),
                    None => {
                        for (row, out) in part.outer_iter().zip(out.chunks_mut(view.ncols())) {
                            out.iter_mut()
                                .zip(row)
                                .for_each(|(out, value)| *out = B::narrow(value.widen()));
                        }
                    }
                }
                Ok(())
            })
        }
        let (rows, features) =
            parts.iter().fold((0, 0), |(rows, _), part| (rows + part.shape().0, part.shape().1));
        let mut values = survey.values(rows * features)?;
        let mut start = 0;
        for part in parts {
            let end = start + part.shape().0 * features;
            each_type!(&mut values, out => each_view!(part, view => copy(view, &mut out[start..end], isa, job)))?;
            start = end;
        }
        Ok(Self { values, rows, features, survey })
    }

    #[inline(always)]
    pub fn read(&self, row: usize, out: &mut [f64]) {
        each_type!(&self.values, values => convert(&values[row * self.features..][..self.features], out));
    }

    pub fn view(&self) -> Matrix<'_> {
        self.slice(0..self.rows)
    }

    pub fn slice(&self, rows: Range<usize>) -> Matrix<'_> {
        fn view<T>(values: &[T], rows: Range<usize>, features: usize) -> ArrayView2<'_, T> {
            ArrayView2::from_shape((rows.len(), features), &values[rows.start * features..])
                .expect("a store holds rows times features")
        }
        match &self.values {
            Values::U8(values) => Matrix::U8(view(values, rows, self.features)),
            Values::F32(values) => Matrix::F32(view(values, rows, self.features)),
            Values::F64(values) => Matrix::F64(view(values, rows, self.features)),
        }
    }

    pub fn bytes(&self) -> usize {
        each_type!(&self.values, values => values.bytes())
    }
}
