//! Instruction sets, and the choice among them at run time: the only unsafe code.
//!
//! A kernel is written once, generic over [`Simd`]. Holding a value of a `Simd` type proves that
//! the CPU has its instructions. Float64 kernels are plain loops over short arrays, which the
//! compiler vectorises inside [`Simd::run`]; it never fuses or reorders float arithmetic.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod neon;
mod network;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::array::from_fn;

pub use network::{Network, above, coarse};
pub use portable::Portable;

use crate::error::{Result, require};
use crate::matrix::Element;

/// What the integer codes of an instruction set must look like.
#[derive(Clone, Copy)]
pub struct Shape {
    /// 32-bit lanes in a vector.
    pub lanes: usize,
    /// Vectors side by side in a tile of rows; at most 4.
    pub wide: usize,
    /// The largest magnitude of a byte code.
    pub largest_byte: i32,
    /// Added to the byte codes of rows, where the instruction wants them unsigned.
    pub row_offset: i32,
    /// Whether `dot_bytes` keeps two wrapping 16-bit sums in a lane instead of one of 32 bits.
    pub halves: bool,
    /// Bytes of codes compared in a cycle, roughly. Only the planner reads it.
    pub bytes_per_cycle: f64,
}

pub trait Simd: Copy {
    /// 32-bit lanes, which hold packed codes, integer sums or float32 scores.
    type Vector: Copy;
    const SHAPE: Shape;

    fn network(self) -> impl Network;

    /// Compiles `work`, and all that is inlined into it, with this instruction set.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;

    fn load(self, words: &[u32]) -> Self::Vector;
    fn store(self, vector: Self::Vector, words: &mut [u32]);
    fn splat(self, word: u32) -> Self::Vector;
    fn splat_pair(self, pair: [u32; 2]) -> Self::Vector;
    /// Wrapping 32-bit sums.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// Adds the products of each lane's four bytes. The query's are signed.
    fn dot_bytes(self, sum: Self::Vector, rows: Self::Vector, query: Self::Vector) -> Self::Vector;
    /// Makes one 32-bit sum of each lane that `dot_bytes` left.
    #[inline(always)]
    fn fold_dot(self, sum: Self::Vector) -> Self::Vector {
        sum
    }
    /// Adds the products of each lane's two signed 16-bit numbers.
    fn dot_shorts(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Adds the absolute differences of each pair of lanes' eight bytes to the pair's first lane.
    fn sum_gaps(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Keeps the largest absolute difference in each byte.
    fn max_gaps(self, most: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The largest of each lane's four bytes.
    fn fold_max(self, most: Self::Vector) -> Self::Vector;

    /// Signed 32-bit minimum.
    fn min_sums(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// A bit for each signed 32-bit lane that is below `cut`.
    fn sums_below(self, sums: Self::Vector, cut: i32) -> u32;

    /// Float32 `sum * scale + bias * factor`, from integer `sum`.
    fn score(
        self,
        sum: Self::Vector,
        scale: Self::Vector,
        bias: Self::Vector,
        factor: f32,
    ) -> Self::Vector;
    /// Float32 minimum.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// A bit for each float32 lane that is at most `cut`.
    fn scores_at_most(self, scores: Self::Vector, cut: f32) -> u32;

    /// A bit for each key that is at most `limit`. `W` is a multiple of 8, up to 32.
    #[inline(always)]
    fn keys_at_most<const W: usize>(self, keys: &[f64; W], limit: f64) -> u32 {
        (0..W).fold(0, |mask, i| mask | u32::from(keys[i] <= limit) << i)
    }

    #[inline(always)]
    fn widen<T: Element>(self, values: [T; 4]) -> [f64; 4] {
        from_fn(|i| values[i].widen())
    }

    #[inline(always)]
    fn transpose(self, rows: [[f64; 4]; 8]) -> [[f64; 8]; 4] {
        from_fn(|column| from_fn(|row| rows[row][column]))
    }

    /// Puts `value` into an ascending array, and drops the largest.
    #[inline(always)]
    fn insert(self, sorted: [u32; 16], value: u32) -> [u32; 16] {
        from_fn(|i| sorted[i].min(value).max(if i == 0 { 0 } else { sorted[i - 1] }))
    }
}

/// Hides what becomes of some lanes. The compiler would split up the loop that made them to suit.
#[inline(always)]
pub fn whole<T, const L: usize>(lanes: [T; L]) -> [T; L] {
    std::hint::black_box(lanes)
}

/// Asks for the cache line that holds `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch neither reads nor faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Asks for the first cache lines of `values`. The hardware follows a longer run by itself.
#[inline(always)]
pub fn prefetch_all<T>(values: &[T]) {
    let step = 64 / size_of::<T>();
    let values = &values[..values.len().min(16 * step)];
    let mut at = 0;
    while at < values.len() {
        prefetch(&values[at]);
        at += step;
    }
    if let Some(last) = values.last() {
        prefetch(last);
    }
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy)]
pub enum Isa {
    Portable(Portable),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
}

/// Evaluates an expression, compiled once for each instruction set, with `$s` as its [`Simd`].
macro_rules! dispatch {
    ($isa:expr, $s:pat => $work:expr) => {
        match $isa {
            $crate::simd::Isa::Portable(s) => { let $s = s; $crate::simd::with!(s => $work) }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx2(s) => { let $s = s; $crate::simd::with!(s => $work) }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx512(s) => { let $s = s; $crate::simd::with!(s => $work) }
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Isa::Neon(s) => { let $s = s; $crate::simd::with!(s => $work) }
        }
    };
}

/// Evaluates an expression in a function of its own, compiled for the given [`Simd`].
macro_rules! with {
    ($simd:ident => $work:expr) => {
        $crate::simd::Simd::run(
            $simd,
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use {dispatch, with};

/// The names that `NEARKIN_SIMD` takes. Each allows those before it.
const NAMES: [&str; 4] = ["portable", "neon", "avx2", "avx512"];

impl Isa {
    /// Those that this CPU has and `NEARKIN_SIMD` allows, the best last.
    pub fn allowed() -> Result<Vec<Self>> {
        let cap = std::env::var("NEARKIN_SIMD").unwrap_or_default().to_lowercase();
        require!(
            cap.is_empty() || NAMES.contains(&cap.as_str()),
            "NEARKIN_SIMD must be one of {NAMES:?}, got {cap:?}"
        );
        let rank = |name: &str| NAMES.iter().take_while(|&&other| other != name).count();
        let present = [
            Some(Self::Portable(Portable)),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::Neon),
        ];
        Ok(present.into_iter().flatten().filter(|isa| rank(isa.name()) <= rank(&cap)).collect())
    }

    pub fn best() -> Result<Self> {
        Ok(Self::allowed()?.pop().unwrap_or(Self::Portable(Portable)))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable(_) => "portable",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
        }
    }

    pub fn shape(self) -> Shape {
        fn of<S: Simd>(_: S) -> Shape {
            S::SHAPE
        }
        dispatch!(self, s => of(s))
    }
}
