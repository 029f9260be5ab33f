//! The one order, for distances that were computed elsewhere: by a user's function, or on shards.

use crate::buffer::reserve;
use crate::error::{Result, require};
use crate::pool::Job;

/// Keys in a task: trades balance against the cost of handing it out.
const TASK_KEYS: usize = 1 << 15;
const SIGN: u64 = 1 << 63;

/// Lines of keys, each `width` long.
pub struct Lines<'a> {
    pub keys: &'a [f64],
    /// The row number of each key; by default its place in its line.
    pub rows: Option<&'a [i64]>,
    pub width: usize,
}

impl Lines<'_> {
    pub fn check(&self, k: usize) -> Result<()> {
        require!(k <= self.width, "k is {k}, but a line has only {} keys", self.width);
        Ok(())
    }

    /// Writes the first `k` of each line by (key, row), with NaN last.
    pub fn smallest(&self, k: usize, keys: &mut [f64], rows: &mut [i64], job: &Job) -> Result<()> {
        self.check(k)?;
        if k == 0 {
            return Ok(());
        }
        let lines = TASK_KEYS.div_ceil(self.width);
        let tasks = keys.chunks_mut(lines * k).zip(rows.chunks_mut(lines * k)).enumerate();
        let cycles = self.keys.len() * 2 + self.keys.len() / self.width * k * 60;
        job.each_with(cycles, tasks, |best: &mut Vec<u128>, (task, (keys, rows))| {
            for (i, (keys, rows)) in keys.chunks_mut(k).zip(rows.chunks_mut(k)).enumerate() {
                self.select((task * lines + i) * self.width, k, best)?;
                for ((key, row), &rank) in keys.iter_mut().zip(rows).zip(&*best) {
                    (*key, *row) = unranked(rank);
                }
            }
            Ok(())
        })
    }

    /// Gathers the keys that may matter, and cuts them back to `k` whenever there are too many.
    fn select(&self, start: usize, k: usize, best: &mut Vec<u128>) -> Result<()> {
        let (room, mut worst) = (2 * k + 16, u128::MAX);
        let mut limit = f64::INFINITY;
        best.clear();
        reserve(best, room.min(self.width))?;
        for (column, &key) in self.keys[start..][..self.width].iter().enumerate() {
            if key > limit {
                continue;
            }
            let rank = ranked(key, self.rows.map_or(column as i64, |rows| rows[start + column]));
            if rank <= worst {
                best.push(rank);
            }
            if best.len() == room {
                worst = *best.select_nth_unstable(k - 1).1;
                limit = unranked(worst).0;
                best.truncate(k);
            }
        }
        best.sort_unstable();
        Ok(())
    }
}

/// An integer that orders as (key, row) does. Both zeros are one key, and so are all NaNs.
fn ranked(key: f64, row: i64) -> u128 {
    let bits = if key.is_nan() { f64::NAN.abs() } else { key + 0.0 }.to_bits();
    let bits = if bits < SIGN { bits | SIGN } else { !bits };
    u128::from(bits) << 64 | u128::from(row as u64 ^ SIGN)
}

fn unranked(rank: u128) -> (f64, i64) {
    let bits = (rank >> 64) as u64;
    (f64::from_bits(if bits < SIGN { !bits } else { bits ^ SIGN }), (rank as u64 ^ SIGN) as i64)
}
