//! The rows within each query's radius, held until their number is known and the output can be made.
//!
//! Each thread appends its queries' lists, in whatever order it finishes them, to pages of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use crate::buffer::{collected, filled, reserve};
use crate::error::Result;
use crate::pool::Job;
use crate::search::shared;

/// The neighbours in a full page: trades the number of allocations against balance in `write`.
const PAGE: usize = 1 << 14;

#[derive(Default)]
struct Page {
    /// Each list's query and length.
    lists: Vec<(u32, u32)>,
    neighbors: Vec<(f64, u32)>,
}

/// One thread's pages, in cache lines that no other thread writes.
#[derive(Default)]
#[repr(align(128))]
struct Shelf(Mutex<Vec<Page>>);

pub struct Within {
    queries: usize,
    shelves: Vec<Shelf>,
}

impl Within {
    pub(crate) fn new(queries: usize, job: &Job) -> Result<Self> {
        let shelves = collected((0..job.threads(usize::MAX)).map(|_| Shelf::default()))?;
        Ok(Self { queries, shelves })
    }

    /// Takes a query's distances and rows, of which there are at `most` so many.
    pub(crate) fn add(
        &self,
        query: usize,
        most: usize,
        neighbors: impl Iterator<Item = (f64, u32)>,
    ) -> Result<()> {
        let own = rayon::current_thread_index().map_or(0, |i| (i + 1) % self.shelves.len());
        let mut pages = self.shelves[own].0.lock().unwrap_or_else(PoisonError::into_inner);
        let room = pages.last().map(|page| page.neighbors.capacity() - page.neighbors.len());
        if room.is_none_or(|room| room < most) {
            let mut page = Page::default();
            reserve(&mut page.neighbors, most.max(PAGE >> 8 << pages.len().min(8)))?;
            reserve(&mut pages, 1)?;
            pages.push(page);
        }
        let Page { lists, neighbors: kept } = pages.last_mut().expect("a page with room");
        let start = kept.len();
        kept.extend(neighbors);
        reserve(lists, 1)?;
        Ok(lists.push((query as u32, (kept.len() - start) as u32)))
    }

    fn pages(&mut self) -> impl Iterator<Item = &mut Page> {
        let shelves = self.shelves.iter_mut();
        shelves.flat_map(|shelf| shelf.0.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    /// Where each query's neighbours start, and last where they all end.
    pub fn offsets(&mut self) -> Result<Vec<i64>> {
        let mut offsets = filled(self.queries + 1, 0)?;
        for &(query, len) in self.pages().flat_map(|page| &page.lists) {
            offsets[query as usize] = len.into();
        }
        offsets.iter_mut().fold(0, |sum, offset| sum + std::mem::replace(offset, sum));
        Ok(offsets)
    }

    /// Moves the lists to those offsets, nearest first.
    pub fn write(
        mut self,
        offsets: &[i64],
        distances: &mut [f64],
        rows: &mut [i64],
        job: &Job,
    ) -> Result<()> {
        let (distances, rows) = (shared(distances), shared(rows));
        job.each(8 * rows.len(), self.pages().map(std::mem::take), |page| {
            let mut neighbors = page.neighbors.iter();
            for (query, len) in page.lists {
                let start = offsets[query as usize] as usize;
                for (at, &(distance, row)) in (start..start + len as usize).zip(&mut neighbors) {
                    distances[at].store(distance.to_bits(), Relaxed);
                    rows[at].store(row.into(), Relaxed);
                }
            }
            Ok(())
        })
    }
}
