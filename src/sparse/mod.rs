//! The engine for sparse rows: an inverted index under the Euclidean, Manhattan or cosine distance.
//!
//! A query costs the cells in its own columns, not the rows times the features. Nothing here grows
//! with the number of features. `norm` has the bound and its proof, and `visit` the search.

mod block;
mod csr;
mod norm;
mod visit;

use std::marker::PhantomData;
use std::ops::Range;

pub use csr::{Csr, CsrStore};

use self::block::{Block, CELLS, ROWS};
use self::csr::Row;
use self::norm::{Gaps, Norm, Size, Squares, embed};
use self::visit::{Query, Scratch, Visit};
use crate::buffer::{collected, filled, reserve};
use crate::collect::Collector;
use crate::dense::offer_blanks;
use crate::distance::{Distance, Embedding};
use crate::engine::{Engine, Habits, Picked, Share};
use crate::error::{Error, Result};
use crate::pool::Job;
use crate::simd::{Isa, dispatch};
use crate::table::{Rows, Table};

pub struct Sparse {
    blocks: Vec<Block>,
    /// Whether differences are squared, and whether rows are scaled to length 1.
    squares: bool,
    unit: bool,
    isa: Isa,
    cycles: usize,
}

impl Sparse {
    pub fn new(rows: &Csr, distance: &Distance, isa: Isa, job: &Job) -> Result<Self> {
        let (squares, unit) = match (distance.power(), &distance.embedding, &distance.weights) {
            (Some(p @ (1.0 | 2.0)), Embedding::None, None) => (p == 2.0, false),
            (_, Embedding::Unit { centred: false }, _) => (true, true),
            _ => {
                let known = "euclidean, sqeuclidean, manhattan or cosine";
                return Err(Error::Invalid(format!(
                    "the distance for sparse rows must be {known}"
                )));
            }
        };
        let (mut slots, mut start, mut cells) = (Vec::new(), 0, 0);
        for end in 1..=rows.shape().0 {
            cells += rows.row(end - 1).values.len();
            if end - start == ROWS || cells >= CELLS || end == rows.shape().0 {
                reserve(&mut slots, 1)?;
                slots.push((start..end, None));
                (start, cells) = (end, 0);
            }
        }
        let build = if squares { Block::new::<Squares> } else { Block::new::<Gaps> };
        job.each(80 * (rows.cells() + rows.shape().0), slots.iter_mut(), |(range, slot)| {
            *slot = Some(build(rows, range.clone(), unit)?);
            Ok(())
        })?;
        let blocks = collected(slots.into_iter().filter_map(|(_, block)| block))?;
        let cycles = 5_000 + blocks.iter().map(|block| 500 + 2 * block.cells_met()).sum::<usize>();
        Ok(Self { blocks, squares, unit, isa, cycles })
    }

    fn search_by<N: Norm>(
        &self,
        (all, ids): (&Csr, &[u32]),
        blocks: &[Block],
        found: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let mut points = CsrStore::copy(ids.iter().map(|&id| all.row(id as usize)), all.shape().1)?;
        let (mut queries, mut rest, mut longest) = (Vec::new(), &mut points.values[..], 0);
        for (ends, found) in points.offsets.windows(2).zip(found) {
            let columns = &points.columns[ends[0] as usize..ends[1] as usize];
            let values = rest.split_off_mut(..columns.len()).unwrap_or_default();
            longest = longest.max(values.len());
            if self.unit && !embed(values)? {
                offer_blanks(
                    blocks.iter().flat_map(|b| (b.first..b.first + b.len()).map(|row| row as u32)),
                    found,
                );
            } else {
                queries.push(Query {
                    size: Size::of::<N>(values),
                    point: Row { columns, values },
                    found,
                });
            }
        }
        let mut numbers = filled(3 * ROWS, 0.0)?;
        let [overlaps, keys, held] = numbers.as_chunks_mut::<ROWS>().0 else { unreachable!() };
        let mut scratch = Scratch { overlaps, keys, held, spans: filled(longest, 0..0)? };
        // The sharers of every block come first, as they usually discard all other rows.
        for sharers in [true, false] {
            for block in blocks {
                for query in &mut queries {
                    let scratch = &mut scratch;
                    dispatch!(self.isa, s => {
                        let mut visit = Visit { block, query, scratch, s, norm: PhantomData::<N> };
                        if sharers { visit.sharers() } else { visit.others() }
                    });
                    if !sharers {
                        let blanks = block.by_size[..block.blanks].iter();
                        offer_blanks(
                            blanks.map(|&row| block.first as u32 + u32::from(row)),
                            query.found,
                        );
                    }
                    job.check()?;
                }
            }
        }
        Ok(())
    }
}

impl Engine for Sparse {
    fn plan(&self) -> String {
        "inverted index".into()
    }

    fn bytes(&self) -> usize {
        self.blocks.iter().map(Block::bytes).sum()
    }

    fn habits(&self) -> Habits {
        Habits { cycles: self.cycles, block: 64, shares: self.blocks.len() > 1, has_homes: false }
    }

    fn export(&self, rows: Range<usize>, _: &Job) -> Result<Rows> {
        let pieces = self.blocks.iter().flat_map(|block| {
            let own = rows.start.max(block.first)..rows.end.min(block.first + block.len());
            own.map(|row| block.rows.view().row(row - block.first))
        });
        CsrStore::copy(pieces, self.blocks[0].rows.features).map(Rows::Sparse)
    }

    fn search(
        &self,
        queries: &Table,
        Picked { ids, .. }: Picked,
        share: Share,
        found: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let search =
            if self.squares { Self::search_by::<Squares> } else { Self::search_by::<Gaps> };
        let blocks = &self.blocks[share.of_range(0..self.blocks.len())];
        search(self, (queries.sparse()?, ids), blocks, found, job)
    }
}
