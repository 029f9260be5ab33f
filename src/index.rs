//! Training rows, held in one or more parts that each have an engine.
//!
//! An index never changes. Appending makes a new one that shares the old parts, and merges the last
//! of them whenever they come near in size, so each row is indexed only a few times in all.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::bits::Bits;
use crate::dense::Dense;
use crate::distance::Distance;
use crate::engine::{Engine, NEIGHBOR_CYCLES};
use crate::error::{Result, require};
use crate::matrix::{Element, Store, Survey, convert, each_type, task_rows};
use crate::part::Part;
use crate::pool::Job;
use crate::simd::Isa;
use crate::sparse::Sparse;
use crate::table::{Rows, Table};

/// Row numbers fit in 32 bits, with room for padding and marks.
pub const MOST_ROWS: usize = i32::MAX as usize;
/// A part is merged with those after it unless it is this many times their size. Trades the cost
/// of appending against the number of parts that a query visits.
const PART_RATIO: usize = 4;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Algorithm {
    Auto,
    /// The plain scan.
    Brute,
    KdTree,
    BallTree,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub algorithm: Algorithm,
    /// The rows in a tree's leaf, rounded up to whole tiles.
    pub leaf_size: usize,
    /// The number of neighbours to plan for. Any number can be asked for.
    pub k: usize,
    /// Whether to leave even a cheap tree unbuilt until queries repay it.
    pub defer: bool,
}

/// What is known of rows that were saved from an index.
#[derive(Default)]
pub struct Saved {
    /// Memory that never changes. If it holds just the rows, it is kept and they are not copied.
    pub memory: Option<Bytes>,
    /// The index's survey, if it can be trusted.
    pub survey: Option<Survey>,
}

/// An engine, after the number of its first row.
pub(crate) type Placed = (u32, Arc<dyn Engine>);

#[derive(Clone)]
pub struct Index {
    parts: Vec<Arc<Part>>,
    pub(crate) distance: Arc<Distance>,
    pub(crate) survey: Survey,
    pub(crate) isa: Isa,
    options: Options,
    features: usize,
    pub(crate) sparse: bool,
}

impl Index {
    pub fn new(
        rows: &Table,
        distance: Arc<Distance>,
        options: Options,
        isa: Isa,
        job: &Job,
    ) -> Result<Self> {
        Self::reopened((rows, &Saved::default()), distance, options, isa, job)
    }

    pub fn reopened(
        (rows, saved): (&Table, &Saved),
        distance: Arc<Distance>,
        options: Options,
        isa: Isa,
        job: &Job,
    ) -> Result<Self> {
        let (count, features) = rows.shape();
        require!(
            count > 0 && features > 0,
            "X needs at least 1 row and 1 feature, got {count} by {features}"
        );
        distance.check_features(features)?;
        let (survey, sparse) = (Survey::default(), matches!(rows, Table::Sparse(_)));
        Self { parts: Vec::new(), distance, survey, isa, options, features, sparse }
            .with(rows, saved, job)
    }

    /// This index with more rows after its own.
    pub fn appended(&self, rows: &Table, job: &Job) -> Result<Self> {
        self.with(rows, &Saved::default(), job)
    }

    fn with(&self, rows: &Table, saved: &Saved, job: &Job) -> Result<Self> {
        let total = self.shape().0 + rows.shape().0;
        require!(total <= MOST_ROWS, "an index holds at most {MOST_ROWS} rows, got {total}");
        let survey = saved.survey.map_or_else(|| self.check(rows, Survey::default(), job), Ok)?;
        let mut index = Self { survey: self.survey.and(survey), ..self.clone() };
        let mut start = self.shape().0;
        if start == total {
            return Ok(index);
        }
        while let Some(part) =
            index.parts.pop_if(|part| part.rows.len() < PART_RATIO * (total - start))
        {
            start = part.rows.start;
        }
        let part = if start == self.shape().0 {
            index.part(start, rows, saved, job)?
        } else {
            let old = self.rows(start..self.shape().0, job)?;
            let all = Rows::join(&[old.view(), rows.view()], index.survey, self.isa, job)?;
            drop(old);
            index.part(start, &all.view(), saved, job)?
        };
        index.parts.push(Arc::new(part));
        Ok(index)
    }

    fn part(&self, start: usize, table: &Table, saved: &Saved, job: &Job) -> Result<Part> {
        let Self { survey, isa, options, ref distance, .. } = *self;
        let rows = start..start + table.shape().0;
        let matrix = match table {
            Table::Sparse(csr) => {
                return Ok(Part::built(rows, Sparse::new(csr, distance, isa, job)?));
            }
            Table::Dense(matrix) => matrix,
        };
        if let Some(bits) = Bits::new(matrix, survey, distance, isa, job)? {
            return Ok(Part::built(rows, bits));
        }
        let shared = saved.memory.as_ref().and_then(|memory| Store::shared(matrix, memory, survey));
        let store = shared.map_or_else(|| Store::copy(&[*matrix], survey, isa, job), Ok)?;
        let plain = Dense::new(store, distance, isa, job)?;
        Ok(if plain.can_wait(options) {
            Part::deferred(rows, plain)
        } else {
            Part::built(rows, plain.improved(Some(matrix), options, job)?)
        })
    }

    /// Each part's first row, and its engine for this many queries that each want `k` rows.
    pub(crate) fn engines(&self, queries: usize, k: usize, job: &Job) -> Result<Vec<Placed>> {
        let options =
            Options { k: if k == usize::MAX { self.options.k } else { k }, ..self.options };
        let mut engines = Vec::with_capacity(self.parts.len());
        for part in &self.parts {
            engines.push((part.rows.start as u32, part.engine_for(queries, options, job)?));
        }
        Ok(engines)
    }

    /// A guess at the cycles for this many queries, which is the most while a build may be due.
    pub fn cycles(&self, queries: usize, k: usize) -> usize {
        let parts = self.parts.iter().map(|part| part.cycles());
        parts.fold(NEIGHBOR_CYCLES * k, usize::saturating_add).saturating_mul(queries)
    }

    /// Refuses rows or queries that do not suit this index.
    pub(crate) fn check(&self, rows: &Table, known: Survey, job: &Job) -> Result<Survey> {
        let features = rows.shape().1;
        require!(
            features == self.features,
            "X has {features} features, but the training rows have {}",
            self.features
        );
        if self.sparse { rows.sparse().map(drop) } else { rows.dense().map(drop) }?;
        rows.check(known, &self.distance, self.isa, job)
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.parts.last().map_or(0, |part| part.rows.end), self.features)
    }

    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.engine().bytes()).sum()
    }

    /// How the first part, which is the largest, is searched. Asking builds every part.
    pub fn plan(&self, job: &Job) -> Result<String> {
        Ok(self.engines(usize::MAX, self.options.k, job)?[0].1.plan())
    }

    /// Writes all of the dense rows, a few at a time, so that no second copy of them is made.
    pub fn write_rows<T: Element>(&self, out: &mut [T], job: &Job) -> Result<()> {
        let (step, cycles) = (task_rows(self.features), 4 * out.len());
        job.each(cycles, out.chunks_mut(step * self.features).enumerate(), |(task, out)| {
            let rows = self.rows(task * step..task * step + out.len() / self.features, job)?;
            let Rows::Dense(store) = rows else { unreachable!("the rows are dense") };
            Ok(each_type!(&store.values, values => convert(values, out)))
        })
    }

    /// A copy of some training rows, at least one.
    pub fn rows(&self, rows: Range<usize>, job: &Job) -> Result<Rows> {
        let mut pieces = Vec::new();
        for part in &self.parts {
            let own = &part.rows;
            let (start, end) = (rows.start.max(own.start), rows.end.min(own.end));
            if start < end {
                pieces.push(part.engine().export(start - own.start..end - own.start, job)?);
            }
        }
        match <[Rows; 1]>::try_from(pieces) {
            Ok([piece]) => Ok(piece),
            Err(pieces) => Rows::join(
                &pieces.iter().map(Rows::view).collect::<Vec<_>>(),
                self.survey,
                self.isa,
                job,
            ),
        }
    }
}
