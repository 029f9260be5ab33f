//! Selecting without branches; and selecting and sorting on a job's threads, with no long serial step.

use crate::buffer::{Buffer, collected, filled};
use crate::error::Result;
use crate::matrix::TASK_VALUES;
use crate::pool::Job;

/// A value that at least `k` of these do not exceed, and few more unless they tie; the largest if
/// there are fewer. It is found by bisection, since counting vectorises and has no branch to miss.
#[inline(always)]
pub fn threshold(values: &[i32], k: usize) -> i32 {
    let (mut low, mut high) =
        values.iter().fold((i32::MAX, i32::MIN), |(low, high), &v| (low.min(v), high.max(v)));
    let mut steps = 0;
    while low < high {
        steps += 1;
        if steps % 6 == 0 {
            // Values that tie, or lie far apart, would take a step for every bit.
            (low, high) = values.iter().fold((high, low), |(least, most), &v| {
                (
                    least.min(if v < low { high } else { v }),
                    most.max(if v > high { low } else { v }),
                )
            });
        }
        let middle = ((i64::from(low) + i64::from(high)) >> 1) as i32;
        let count = values.iter().map(|&value| u32::from(value <= middle)).sum::<u32>() as usize;
        if count.wrapping_sub(k) <= k / 8 + 2 {
            return middle;
        }
        (low, high) = std::hint::select_unpredictable(
            count < k,
            (middle.saturating_add(1), high),
            (low, middle),
        );
    }
    high
}

/// Orders entries by their high halves, by counting. Halves that are close may share a place.
pub fn sort_roughly(entries: &mut [u64]) -> Result<()> {
    let highs = entries.iter().map(|entry| (entry >> 32) as u32);
    let (low, high) = highs.fold((u32::MAX, 0), |(low, high), v| (low.min(v), high.max(v)));
    let span = high.saturating_sub(low) as usize;
    let shift = (span / (2 * entries.len() + 1) + 1).next_power_of_two().ilog2();
    let place = |entry: u64| (((entry >> 32) as u32 - low) >> shift) as usize;
    let (copy, mut starts) = (entries.to_vec(), filled((span >> shift) + 1, 0u32)?);
    copy.iter().for_each(|&entry| starts[place(entry)] += 1);
    starts.iter_mut().fold(0, |sum, start| sum + std::mem::replace(start, sum));
    for entry in copy {
        let start = &mut starts[place(entry)];
        entries[*start as usize] = entry;
        *start += 1;
    }
    Ok(())
}

/// As `sort_unstable`: halves are split off until there are pieces for every thread.
pub fn sort(entries: &mut [u64], job: &Job) -> Result<()> {
    let cycles = entries.len() * 50;
    let piece =
        entries.len().div_ceil(job.threads(cycles)).clamp(TASK_VALUES / 16, 16 * TASK_VALUES);
    let (mut large, mut small) = (vec![entries], Vec::new());
    while let Some(entries) = large.pop() {
        if entries.len() > piece {
            select(entries, entries.len() / 2, job)?;
            large.extend(<[_; 2]>::from(entries.split_at_mut(entries.len() / 2)));
        } else {
            small.push(entries);
        }
    }
    job.each(cycles, small.into_iter(), |entries| Ok(entries.sort_unstable()))
}

/// As `select_nth_unstable`. Two pivots from a sample leave a thin band for one thread to finish.
pub fn select(entries: &mut [u64], nth: usize, job: &Job) -> Result<()> {
    const SAMPLE: usize = 2048;
    const MARGIN: usize = 64;
    let (len, step) = (entries.len(), TASK_VALUES / 4);
    if len <= 4 * step || job.is_sharing() || job.threads(len * 20) == 1 {
        entries.select_nth_unstable(nth);
        return Ok(());
    }
    let mut sample = collected((0..SAMPLE).map(|i| entries[i * len / SAMPLE]))?;
    sample.sort_unstable();
    let at = nth * SAMPLE / len;
    let (low, high) = (sample[at.saturating_sub(MARGIN)], sample[(at + MARGIN).min(SAMPLE - 1)]);

    let mut copy = Buffer::zeroed(len)?;
    let mut counts = filled(len.div_ceil(step), [0; 3])?;
    let tasks = entries.chunks(step).zip(copy.chunks_mut(step)).zip(&mut counts);
    job.each(len * 4, tasks, |((entries, copy), counts)| {
        let below = entries.iter().filter(|&&entry| entry < low).count();
        let (mut left, mut band, mut right) = (0, below, entries.len());
        for &entry in entries {
            let (is_left, is_right) = (entry < low, entry > high);
            right -= usize::from(is_right);
            let outer = std::hint::select_unpredictable(is_left, left, right);
            copy[if is_left | is_right { outer } else { band }] = entry;
            left += usize::from(is_left);
            band += usize::from(!(is_left | is_right));
        }
        *counts = [below, band - below, entries.len() - band];
        Ok(())
    })?;

    let (mut rest, mut moves, mut ends) = (&mut *entries, Vec::new(), [0; 4]);
    for class in 0..3 {
        for (copy, counts) in copy.chunks(step).zip(&counts) {
            let from = &copy[counts[..class].iter().sum()..][..counts[class]];
            moves.extend(rest.split_off_mut(..from.len()).map(|to| (to, from)));
        }
        ends[class + 1] = len - rest.len();
    }
    job.each(len * 4, moves.into_iter(), |(to, from)| Ok(to.copy_from_slice(from)))?;
    let class = ends.partition_point(|&end| end <= nth) - 1;
    entries[ends[class]..ends[class + 1]].select_nth_unstable(nth - ends[class]);
    Ok(())
}

#[test]
fn the_threshold_of_too_few_values_is_the_largest() {
    assert_eq!(threshold(&[0, i32::MAX], 3), i32::MAX);
}
