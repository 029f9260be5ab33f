//! Sums over a vector in any order, for bounds that allow for that rounding.

use std::array::from_fn;

use crate::simd::whole;

#[inline(always)]
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

/// Joins `term` of each pair of values, in `L` independent lanes. `L` is a power of two.
#[inline(always)]
pub fn reduce<T: Copy + Default, const L: usize>(
    a: &[T],
    b: &[T],
    term: impl Fn(T, T) -> T,
    join: impl Fn(T, T) -> T,
) -> T {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<L>(), b.as_chunks::<L>());
    let mut lanes = [T::default(); L];
    for (a, b) in a.iter().zip(b) {
        lanes = from_fn(|i| join(lanes[i], term(a[i], b[i])));
    }
    a_tail.iter().zip(b_tail).fold(total(lanes, &join), |sum, (&a, &b)| join(sum, term(a, b)))
}

/// Joins the lanes by halves.
#[inline(always)]
pub fn total<T: Copy, const L: usize>(lanes: [T; L], join: impl Fn(T, T) -> T) -> T {
    let mut lanes = whole(lanes);
    for bit in (0..L.ilog2()).rev() {
        for i in 0..1 << bit {
            lanes[i] = join(lanes[i], lanes[i + (1 << bit)]);
        }
    }
    lanes[0]
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    reduce::<_, 32>(a, b, |a, b| a * b, |a, b| a + b)
}

/// The distance between two vectors, for a power of 1, 2 or infinity.
#[inline(always)]
pub fn apart(a: &[f64], b: &[f64], p: f64) -> f64 {
    match p {
        2.0 => reduce::<_, 16>(a, b, |a, b| (a - b) * (a - b), |a, b| a + b).sqrt(),
        1.0 => reduce::<_, 16>(a, b, |a, b| (a - b).abs(), |a, b| a + b),
        _ => reduce::<_, 16>(a, b, |a, b| (a - b).abs(), larger),
    }
}

#[inline(always)]
pub fn norm(a: &[f64], p: f64) -> f64 {
    match p {
        2.0 => reduce::<_, 16>(a, a, |a, _| a * a, |a, b| a + b).sqrt(),
        1.0 => reduce::<_, 16>(a, a, |a, _| a.abs(), |a, b| a + b),
        _ => reduce::<_, 16>(a, a, |a, _| a.abs(), larger),
    }
}
