//! Drafts of long rows: a byte for each value, and the length of what that leaves out.
//!
//! A projection leaves many rows that are not near at all. Re-checking them is bound by memory, and
//! a draft is a quarter or an eighth of a row. docs/search.md has the proof.

use zerocopy::{FromBytes, IntoBytes};

use super::codes::ROUNDER;
use super::lanes::{larger, reduce};
use super::rough::{key_range, square_gap};
use crate::buffer::{Buffer, filled};
use crate::error::Result;
use crate::matrix::task_rows;
use crate::points::Points;
use crate::pool::Job;
use crate::simd::{Isa, dispatch, prefetch_all};

/// A draft's step, its least value and its error.
type Terms = [f32; 3];

pub struct Drafts {
    /// What rows and queries are measured from.
    origin: Vec<f64>,
    /// For each row, its terms and then its bytes.
    bytes: Buffer<u8>,
}

impl Drafts {
    pub fn new(isa: Isa, points: &Points, origin: &[f64], job: &Job) -> Result<Self> {
        let (width, rows) = (points.width(), points.store.rows);
        let (len, step) = (size_of::<Terms>() + width, task_rows(width).max(rows / 512));
        let mut bytes = Buffer::zeroed(rows * len)?;
        job.each(rows * width * 2, bytes.chunks_mut(step * len).enumerate(), |(task, bytes)| {
            let (mut point, mut values) = (filled(width, 0.0)?, filled(width, 0.0)?);
            dispatch!(isa, _ => {
                for (i, bytes) in bytes.chunks_exact_mut(len).enumerate() {
                    points.read((task * step + i) as u32, &mut point);
                    centre(&point, origin, &mut values);
                    let (terms, bytes) = bytes.split_at_mut(size_of::<Terms>());
                    terms.copy_from_slice(draft(&values, bytes).as_bytes());
                }
            });
            Ok(())
        })?;
        Ok(Self { origin: origin.to_vec(), bytes })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.bytes() + size_of_val(&self.origin[..])
    }

    /// Writes a query as `keys` wants it, and returns its length.
    #[inline(always)]
    pub fn place(&self, point: &[f64], out: &mut [f32]) -> f64 {
        centre(point, &self.origin, out);
        super::lanes::apart(point, &self.origin, 2.0)
    }

    #[inline(always)]
    fn of(&self, row: u32) -> &[u8] {
        let len = size_of::<Terms>() + self.origin.len();
        &self.bytes[row as usize * len..][..len]
    }

    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        prefetch_all(self.of(row));
    }

    /// A range that holds the reference key between a row and a query.
    #[inline(always)]
    pub fn keys(&self, row: u32, query: &[f32], length: f64) -> [f64; 2] {
        let ([step, least, error], bytes) =
            Terms::read_from_prefix(self.of(row)).unwrap_or_default();
        let square = square_gap(
            bytes,
            query,
            #[inline(always)]
            |byte| byte * step + least,
        );
        key_range(square, (query.len(), length), error.into())
    }
}

#[inline(always)]
fn centre(point: &[f64], origin: &[f64], out: &mut [f32]) {
    for ((out, value), origin) in out.iter_mut().zip(point).zip(origin) {
        *out = (value - origin) as f32;
    }
}

/// The error is measured from the very numbers that `keys` will make of these bytes.
#[inline(always)]
fn draft(values: &[f32], bytes: &mut [u8]) -> Terms {
    let least = -reduce::<_, 16>(values, values, |value, _| -value, larger);
    let step =
        larger((reduce::<_, 16>(values, values, |value, _| value, larger) - least) / 255.0, 1e-30);
    let inverse = step.recip();
    for (byte, value) in bytes.iter_mut().zip(values) {
        *byte = ((value - least) * inverse + ROUNDER).to_bits() as u8;
    }
    let square = square_gap(
        bytes,
        values,
        #[inline(always)]
        |byte| byte * step + least,
    );
    // A sum of up to `MOST_FEATURES` terms errs by under 2^-12 of its root.
    [step, least, square.sqrt() * 1.001 + 1e-18]
}
