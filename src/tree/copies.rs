//! Rows that repeat. Where many do, a tree holds only the first row of each point, and the others
//! join it after the search.
//!
//! A first row ranks before its copies, so the k nearest rows are among the copies of the k nearest
//! first rows.

use crate::buffer::{Buffer, collected, filled};
use crate::error::Result;
use crate::matrix::{TASK_VALUES, task_rows};
use crate::plan::Problem;
use crate::pool::Job;
use crate::scan::TILE;
use crate::select::sort;
use crate::simd::{Network, above};

/// The share of the rows that must be copies.
const WORTHWHILE: f64 = 0.45;

pub struct Copies {
    /// The rows of each point lie together, ascending.
    rows: Buffer<u32>,
    /// For a first row, where those are.
    spans: Buffer<[u32; 2]>,
}

fn hash(point: &[f64]) -> u64 {
    point.iter().fold(0, |hash: u64, value| {
        let wide =
            u128::from(hash ^ value.to_bits() ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
        (wide >> 64) as u64 ^ wide as u64
    })
}

impl Copies {
    /// The copies and the first rows, if enough rows repeat.
    pub fn find(problem: &Problem, job: &Job) -> Result<Option<(Self, Buffer<u32>)>> {
        let (points, rows, width) = (problem.points, problem.rows, problem.points.width());
        if !Self::are_likely(problem)? {
            return Ok(None);
        }
        let (mut entries, step) = (Buffer::<u64>::zeroed(rows.len())?, task_rows(width + 8));
        let cycles = rows.len() * (6 * width + 20);
        job.each(cycles, entries.chunks_mut(step).zip(rows.chunks(step)), |(entries, rows)| {
            let mut point = filled(width, 0.0)?;
            for (entry, &row) in entries.iter_mut().zip(rows) {
                points.read(row, &mut point);
                *entry = hash(&point) << 32 | u64::from(row);
            }
            Ok(())
        })?;
        sort(&mut entries, job)?;

        // Points whose hashes collide may each come in several runs, which does no harm.
        let (mut rows, mut opens) = (Buffer::zeroed(rows.len())?, Buffer::zeroed(rows.len())?);
        let tasks = rows.chunks_mut(step).zip(opens.chunks_mut(step)).enumerate();
        job.each(cycles, tasks, |(task, (rows, opens))| {
            let (mut point, mut before) = (filled(width, 0.0)?, filled(width, 0.0)?);
            points.read(entries[(task * step).max(1) - 1] as u32, &mut before);
            for (at, (row, opens)) in (task * step..).zip(rows.iter_mut().zip(opens)) {
                if let Some(&ahead) = entries.get(at + 8) {
                    points.prefetch(ahead as u32);
                }
                *row = entries[at] as u32;
                points.read(*row, &mut point);
                let differ = point.iter().zip(&before).any(|(a, b)| a.to_bits() != b.to_bits());
                *opens = u8::from(at == 0 || differ);
                std::mem::swap(&mut point, &mut before);
            }
            Ok(())
        })?;
        drop(entries);

        let starts =
            collected((0..).zip(&*opens).filter(|(_, opens)| **opens == 1).map(|(at, _)| at))?;
        if starts.len() as f64 > (1.0 - WORTHWHILE) * rows.len() as f64 {
            return Ok(None);
        }
        let (mut firsts, mut spans) =
            (Buffer::zeroed(starts.len())?, Buffer::zeroed(points.store.rows)?);
        for (number, (first, &start)) in firsts.iter_mut().zip(&starts).enumerate() {
            *first = rows[start as usize];
            spans[*first as usize] =
                [start, starts.get(number + 1).map_or(rows.len() as u32, |&end| end)];
            if number % TASK_VALUES == 0 {
                job.check()?;
            }
        }
        Ok(Some((Self { rows, spans }, firsts)))
    }

    /// If every point came twice, a sample of 8√n rows would hold about 32 of them twice. It would
    /// miss copies that follow each other, so each sampled row is also compared with the one before.
    fn are_likely(problem: &Problem) -> Result<bool> {
        let mut point = filled(problem.points.width(), 0.0)?;
        let mut hash_of = |row| {
            problem.points.read(row, &mut point);
            hash(&point)
        };
        let sample = problem.sample(8 * problem.rows.len().isqrt(), 5)?;
        let mut hashes = collected(sample.iter().map(|&row| hash_of(row)))?;
        let following = sample
            .iter()
            .zip(&hashes)
            .filter(|&(&row, &own)| row > 0 && hash_of(row - 1) == own)
            .count();
        hashes.sort_unstable();
        let runs = hashes.chunk_by(u64::eq);
        let repeats = following.max(hashes.len() - runs.clone().count());
        Ok(runs.filter(|run| run.len() > 1).count() >= 24
            || repeats as f64 > WORTHWHILE * hashes.len() as f64)
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes() + self.spans.bytes()
    }

    /// All the rows, copies too.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// A first row and its copies, ascending.
    #[inline(always)]
    pub fn of(&self, first: u32) -> &[u32] {
        let [start, end] = self.spans[first as usize];
        &self.rows[start as usize..end as usize]
    }

    /// A key that `k` copies of a tile's first `count` rows do not exceed, or NaN.
    #[inline(always)]
    pub fn limit(
        &self,
        n: impl Network,
        (keys, rows, count): (&[f64; TILE], &[u32; TILE], usize),
        k: usize,
    ) -> f64 {
        const LANE: u32 = TILE as u32 - 1;
        let mut blocks = [[[0; 8]; 2]; TILE / 16];
        for (i, labels) in blocks.as_flattened_mut().iter_mut().enumerate() {
            *labels = n.label(keys.as_chunks().0[i], 8 * i as u32, LANE);
        }
        n.sort_blocks(&mut blocks);
        let mut seen = 0;
        for &label in blocks.as_flattened().as_flattened() {
            let lane = (label & LANE) as usize;
            seen += if lane < count { self.of(rows[lane]).len() } else { 0 };
            if seen >= k {
                return above(label | LANE);
            }
        }
        f64::NAN
    }
}
