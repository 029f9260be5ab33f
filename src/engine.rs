//! What an index asks of a way of searching.

use std::ops::Range;

use crate::collect::Collector;
use crate::error::Result;
use crate::pool::Job;
use crate::table::{Rows, Table};

/// A guess at the cycles that each neighbour of an answer adds to those of an engine's `Habits`.
pub const NEIGHBOR_CYCLES: usize = 40;

/// One of several disjoint shares of the training rows, for when threads outnumber queries.
#[derive(Clone, Copy)]
pub struct Share {
    pub number: usize,
    pub of: usize,
}

impl Share {
    pub const WHOLE: Self = Self { number: 0, of: 1 };

    pub fn of_range(self, range: Range<usize>) -> Range<usize> {
        let edge = |number: usize| range.start + range.len() * number / self.of;
        edge(self.number)..edge(self.number + 1)
    }
}

/// Some queries of a table.
#[derive(Clone, Copy)]
pub struct Picked<'a> {
    pub ids: &'a [u32],
    /// What `homes` gave for them, or nothing.
    pub homes: &'a [u32],
}

/// What the batch driver needs to know to share out the work.
#[derive(Clone, Copy)]
pub struct Habits {
    /// A guess at the cycles for one query in a batch.
    pub cycles: usize,
    /// The most queries worth giving to one `search`.
    pub block: usize,
    /// Whether `search` takes a `Share` other than the whole.
    pub shares: bool,
    /// Whether `homes` tells queries apart.
    pub has_homes: bool,
}

/// Training rows, numbered from 0, and a way to search them.
pub trait Engine: Send + Sync {
    /// The way of searching, for people.
    fn plan(&self) -> String;
    fn bytes(&self) -> usize;
    fn habits(&self) -> Habits;

    /// A copy of these training rows, as they were given.
    fn export(&self, rows: Range<usize>, job: &Job) -> Result<Rows>;

    /// Numbers the queries `ids` so that those with near numbers read the same memory.
    fn homes(&self, _queries: &Table, _ids: &[u32], _homes: &mut [u32]) -> Result<()> {
        Ok(())
    }

    /// For each picked query, offers its collector every row of the share that may matter,
    /// once, with its reference key. The queries have been checked, and are of this engine's kind.
    fn search(
        &self,
        queries: &Table,
        picked: Picked,
        share: Share,
        found: &mut [Collector],
        job: &Job,
    ) -> Result<()>;
}
