//! Sharing a batch of queries among threads.
//!
//! Many queries are sorted by where they will search, and go to the threads in blocks. A few are
//! searched by all threads, each in its share of the rows.

use std::cell::Cell;
use std::mem::take;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crate::buffer::{collected, filled};
use crate::collect::{Collector, Neighbor};
use crate::engine::{Habits, NEIGHBOR_CYCLES, Picked, Share};
use crate::error::Result;
use crate::index::Placed;
use crate::pool::Job;
use crate::select::sort_roughly;
use crate::simd::{Isa, Portable};
use crate::table::Table;

/// Cycles of work in a task: trades balance against the cost of handing it out.
const TASK_CYCLES: usize = 1_000_000;
/// Longer tasks read less memory twice, so they grow once each thread has this many.
const TASKS: usize = 24;
/// The neighbours that a block's collectors may hold, which bounds their memory when k is large.
const BLOCK_NEIGHBORS: usize = 1 << 16;
/// With fewer queries than this for each thread, reading the rows costs more than comparing them.
const FEW_QUERIES: usize = 12;
/// Fewer queries than this seldom read the same memory, in whatever order.
const FEWEST_SORTED: usize = 240;
/// The queries that one task sorts: trades the number of runs to merge against balance.
const RUN: usize = 1 << 14;

/// Hears that a query is about to be searched, and gives the largest key that matters to it.
pub type Begin<'a> = &'a (dyn Fn(usize) -> f64 + Sync);
/// Takes the neighbours of one query, on any thread.
pub type Deliver<'a> = &'a (dyn Fn(usize, &[Neighbor]) -> Result<()> + Sync);

pub struct Batch<'a> {
    pub engines: &'a [Placed],
    pub queries: &'a Table<'a>,
    /// `usize::MAX` for every row within the limit.
    pub k: usize,
    pub isa: Isa,
    pub begin: Begin<'a>,
    pub job: &'a Job<'a>,
}

/// A thread's memory for its tasks. It outlives the call, since a small search takes less time
/// than allocating would.
struct Workspace {
    ids: Vec<u32>,
    entries: Vec<u64>,
    homes: Vec<u32>,
    found: Vec<Collector>,
}

thread_local!(static SPARE: Cell<(Vec<u32>, Vec<Collector>)> = Cell::default());

impl Default for Workspace {
    fn default() -> Self {
        let (ids, found) = SPARE.take();
        Self { ids, entries: Vec::new(), homes: Vec::new(), found }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if self.found.first().is_some_and(|found| found.k() <= BLOCK_NEIGHBORS) {
            SPARE.set((take(&mut self.ids), take(&mut self.found)));
        }
    }
}

impl Batch<'_> {
    /// Answers the queries in `range`, in any order.
    pub fn run(&self, range: Range<usize>, deliver: Deliver) -> Result<()> {
        let all = self.engines.iter().map(|(_, engine)| engine.habits());
        let mut habits = all
            .reduce(|first, next| Habits { cycles: first.cycles + next.cycles, ..first })
            .expect("a part");
        let kept = if self.k == usize::MAX { 64 } else { self.k };
        habits.cycles += NEIGHBOR_CYCLES * kept;
        habits.block = habits.block.min(BLOCK_NEIGHBORS.div_ceil(kept));

        let (count, cycles) = (range.len(), range.len().saturating_mul(habits.cycles));
        // A lone query waits for memory, and costs several times what it would in a block.
        let lone_cycles = cycles.saturating_add(3 * habits.cycles);
        let threads = self.job.threads(lone_cycles);
        if threads > 1 && habits.shares && count < FEW_QUERIES * threads {
            let mut blocks = range
                .clone()
                .step_by(habits.block)
                .map(|start| start..range.end.min(start + habits.block));
            return blocks
                .try_for_each(|block| self.share_rows(block, threads, lone_cycles, deliver));
        }

        if count == 1 && lone_cycles < TASK_CYCLES {
            let (ids, found) = (&[range.start as u32], &mut Workspace::default().found);
            self.search(Picked { ids, homes: &[] }, Share::WHOLE, found)?;
            self.job.advance(1);
            return deliver(range.start, found[0].finish()?);
        }

        let task_cycles = (cycles / (TASKS * threads)).clamp(TASK_CYCLES, 8 * TASK_CYCLES);
        let per_task = (task_cycles / habits.cycles).max(habits.block);
        let tasks = count.div_ceil(per_task).next_multiple_of(threads).min(count);
        let runs = if habits.has_homes && count > FEWEST_SORTED {
            self.sorted_runs(&range, cycles)?
        } else {
            Vec::new()
        };
        self.job.each_with(cycles, 0..tasks, |Workspace { ids, entries, homes, found }, number| {
            let share = Share { number, of: tasks };
            ids.clear();
            if runs.is_empty() {
                ids.extend(share.of_range(range.clone()).map(|id| id as u32));
            } else {
                // The same fraction of each sorted run lies in about the same region.
                entries.clear();
                runs.chunks(RUN).for_each(|run| entries.extend(&run[share.of_range(0..run.len())]));
                sort_roughly(entries)?;
                ids.extend(entries.iter().map(|&entry| entry as u32));
                homes.clear();
                homes.extend(entries.iter().map(|&entry| (entry >> 32) as u32));
            }
            let blocks = ids.len().div_ceil(habits.block);
            for number in 0..blocks {
                let block = Share { number, of: blocks }.of_range(0..ids.len());
                if let (Table::Dense(queries), false) = (self.queries, runs.is_empty()) {
                    queries.prefetch(&ids[block.end..ids.len().min(block.end + block.len())]);
                }
                let (ids, homes) = (&ids[block.clone()], homes.get(block).unwrap_or_default());
                self.search(Picked { ids, homes }, Share::WHOLE, found)?;
                ids.iter()
                    .zip(found.iter_mut())
                    .try_for_each(|(&id, found)| deliver(id as usize, found.finish()?))?;
            }
            self.job.advance(ids.len());
            Ok(())
        })
    }

    /// Each query's home above its number, in runs that are sorted apart so that no step is serial.
    fn sorted_runs(&self, range: &Range<usize>, cycles: usize) -> Result<Vec<u64>> {
        const PIECE: usize = 256;
        let mut entries = filled(range.len(), 0)?;
        self.job.each(cycles / 16, entries.chunks_mut(PIECE).enumerate(), |(piece, entries)| {
            let ids: [u32; PIECE] =
                std::array::from_fn(|i| (range.start + piece * PIECE + i) as u32);
            let mut homes = [0; PIECE];
            self.engines[0].1.homes(
                self.queries,
                &ids[..entries.len()],
                &mut homes[..entries.len()],
            )?;
            for ((entry, id), home) in entries.iter_mut().zip(ids).zip(homes) {
                *entry = u64::from(home) << 32 | u64::from(id);
            }
            Ok(())
        })?;
        self.job.each(range.len() * 15, entries.chunks_mut(RUN), sort_roughly)?;
        Ok(entries)
    }

    fn share_rows(
        &self,
        block: Range<usize>,
        threads: usize,
        cycles: usize,
        deliver: Deliver,
    ) -> Result<()> {
        let ids = collected(block.map(|id| id as u32))?;
        let shares = Mutex::new(Vec::new());
        self.job.each(cycles, 0..threads, |number| {
            let mut found = Vec::new();
            self.search(
                Picked { ids: &ids, homes: &[] },
                Share { number, of: threads },
                &mut found,
            )?;
            shares.lock().unwrap_or_else(PoisonError::into_inner).push(found);
            Ok(())
        })?;
        let mut shares = shares.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut merged = shares.pop().unwrap_or_default();
        for (i, (found, &id)) in merged.iter_mut().zip(&ids).enumerate() {
            found.set_base(0);
            for share in &mut shares {
                share[i]
                    .finish()?
                    .iter()
                    .for_each(|neighbor| found.offer(Portable, neighbor.key, neighbor.row));
            }
            deliver(id as usize, found.finish()?)?;
        }
        self.job.advance(ids.len());
        Ok(())
    }

    /// Searches every part for a block of queries, with the first of these collectors.
    fn search(&self, mut picked: Picked, share: Share, found: &mut Vec<Collector>) -> Result<()> {
        let ids = picked.ids;
        if found.first().is_some_and(|found| !found.suits(self.k, self.isa)) {
            found.clear();
        }
        while found.len() < ids.len() {
            found.push(Collector::new(self.k, self.isa)?);
        }
        let found = &mut found[..ids.len()];
        found.iter_mut().zip(ids).for_each(|(found, &id)| found.restart((self.begin)(id as usize)));
        for (base, engine) in self.engines {
            let shares = share.of == 1 || engine.habits().shares;
            if shares || share.number == 0 {
                found.iter_mut().for_each(|found| found.set_base(*base));
                engine.search(
                    self.queries,
                    picked,
                    if shares { share } else { Share::WHOLE },
                    found,
                    self.job,
                )?;
            }
            // Only the first part was asked for them.
            picked.homes = &[];
        }
        Ok(())
    }
}
