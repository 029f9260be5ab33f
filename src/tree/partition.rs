//! Ordering rows into leaves by median splits.
//!
//! A range of leaves is split at the largest power of two below its length, so the tree needs no
//! pointers. Equal values are split by row number, which keeps duplicates in row order.

use crate::buffer::{Buffer, filled};
use crate::error::Result;
use crate::matrix::TASK_VALUES;
use crate::points::Points;
use crate::pool::Job;
use crate::select::select;

/// Rows above this value of the axis lie on the right, and rows equal to it on either side.
#[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
pub struct Split {
    pub value: f64,
    pub axis: u64,
}

pub struct Partition {
    /// A row in the low half of each; the high half is scratch for sorting.
    pub entries: Buffer<u64>,
    /// For each leaf but the first, the split that has it as the first on its right.
    pub splits: Buffer<Split>,
}

/// Some whole leaves, and their splits.
struct Range<'a>(&'a mut [u64], &'a mut [Split]);

struct Splitter<'a> {
    points: &'a Points,
    /// How much a difference counts on each axis.
    stretch: &'a [f64],
    leaf_rows: usize,
    job: &'a Job<'a>,
}

/// A guess at the cycles for one row at one level.
const ROW_CYCLES: usize = 20;

pub fn partition(
    points: &Points,
    rows: &[u32],
    stretch: &[f64],
    leaf_rows: usize,
    job: &Job,
) -> Result<Partition> {
    let mut entries = Buffer::zeroed(rows.len())?;
    job.each(
        rows.len(),
        entries.chunks_mut(TASK_VALUES).zip(rows.chunks(TASK_VALUES)),
        |(entries, rows)| {
            entries.iter_mut().zip(rows).for_each(|(entry, &row)| *entry = row.into());
            Ok(())
        },
    )?;
    let mut splits = Buffer::zeroed(rows.len().div_ceil(leaf_rows))?;
    let splitter = Splitter { points, stretch, leaf_rows, job };
    let cycles = rows.len() * ROW_CYCLES * splits.len().max(1).ilog2() as usize;
    // Threads share the work of each large split; below those, each takes whole subtrees.
    let subtree = match job.threads(cycles) {
        1 => rows.len().min(16 * TASK_VALUES),
        threads => (rows.len() / (2 * threads)).clamp(1024, 16 * TASK_VALUES),
    };
    let (mut large, mut small) = (vec![Range(&mut entries, &mut splits)], Vec::new());
    while let Some(range) = large.pop() {
        if range.0.len() > subtree.max(leaf_rows) {
            large.extend(splitter.split(range, &mut Vec::new())?);
        } else {
            small.push(range);
        }
    }
    small.sort_by_key(|range| std::cmp::Reverse(range.0.len()));
    job.each_with(cycles, small.into_iter(), |sample, range| splitter.descend(range, sample))?;
    Ok(Partition { entries, splits })
}

impl Splitter<'_> {
    fn descend(&self, range: Range, sample: &mut Vec<f64>) -> Result<()> {
        if range.0.len() > self.leaf_rows {
            for half in self.split(range, sample)? {
                self.descend(half, sample)?;
            }
        }
        Ok(())
    }

    fn split<'r>(
        &self,
        Range(entries, splits): Range<'r>,
        sample: &mut Vec<f64>,
    ) -> Result<[Range<'r>; 2]> {
        let (axis, origin, spread) = self.widest_axis(entries, sample)?;
        // Float32 is enough to order by, as the bounds are measured afterwards.
        let scale = if spread > 0.0 { 1.0 / spread } else { 1.0 };
        let label = |entries: &mut [u64]| {
            self.points.coordinates(axis, entries, |entry, value| {
                let bits = (((value - origin) * scale) as f32).to_bits();
                let ordered = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
                *entry = u64::from(ordered) << 32 | u64::from(*entry as u32);
            });
        };
        let leaves = splits.len().next_power_of_two() / 2;
        let middle = leaves * self.leaf_rows;
        self.job.each(entries.len() * ROW_CYCLES, entries.chunks_mut(TASK_VALUES / 8), |part| {
            Ok(label(part))
        })?;
        select(entries, middle, self.job)?;
        self.points.coordinates(axis, &mut entries[middle..=middle], |_, value| {
            splits[leaves] = Split { value, axis: axis as u64 }
        });
        let (entries, splits) = (entries.split_at_mut(middle), splits.split_at_mut(leaves));
        Ok([Range(entries.0, splits.0), Range(entries.1, splits.1)])
    }

    /// The axis on which a few rows lie farthest from their mean, a value on it, and that spread.
    fn widest_axis(&self, entries: &[u64], sample: &mut Vec<f64>) -> Result<(usize, f64, f64)> {
        let (width, count) = (self.points.width(), (entries.len() / 8).clamp(16, 64));
        if sample.len() < (count + 2) * width {
            *sample = filled((count + 2) * width, 0.0)?;
        }
        let (sums, sample) = sample[..(count + 2) * width].split_at_mut(2 * width);
        sums.fill(0.0);
        let (means, spreads) = sums.split_at_mut(width);
        for (point, entry) in
            sample.chunks_exact_mut(width).zip(entries.iter().step_by(entries.len() / count))
        {
            self.points.read(*entry as u32, point);
            means.iter_mut().zip(point).for_each(|(sum, value)| *sum += *value);
        }
        means.iter_mut().for_each(|sum| *sum /= count as f64);
        for point in sample.chunks_exact(width) {
            spreads
                .iter_mut()
                .zip(point)
                .zip(&*means)
                .for_each(|((sum, value), mean)| *sum += (value - mean).abs());
        }
        let counted = |axis: &usize| spreads[*axis] * self.stretch[*axis];
        let axis = (0..width).max_by(|a, b| counted(a).total_cmp(&counted(b))).unwrap_or(0);
        Ok((axis, sample[count / 2 * width + axis], spreads[axis]))
    }
}
