//! The engine for dense rows: it embeds the queries and hands them to a tree, a screen or the scan.

use std::ops::Range;
use std::sync::Arc;

use crate::buffer::{collected, filled};
use crate::collect::Collector;
use crate::distance::{Distance, Embedding, Scale};
use crate::engine::{Engine, Habits, Share};
use crate::error::{Error, Result};
use crate::index::{Algorithm, Options};
use crate::matrix::{Matrix, Store, Survey};
use crate::plan::{self, Choice, Problem};
use crate::points::{Points, Query};
use crate::pool::Job;
use crate::scan::{TILE, scan};
use crate::screen::Screen;
use crate::simd::{Isa, Portable, dispatch};
use crate::table::{Rows, Table};
use crate::tree::{self, Bound, Tree};

/// The bytes of queries in a block: trades reuse of the rows against staying in cache.
const BLOCK_BYTES: usize = 2 << 20;

enum Way {
    Scan(Points),
    Screen(Points, Screen),
    /// With the power of the distance.
    Tree(Tree, f64),
}

pub struct Dense {
    way: Way,
    /// The rows as given, where the way holds only their embedded points.
    source: Option<Store>,
    /// The rows that have no point, and so are in no tree or screen.
    blanks: Vec<u32>,
    distance: Arc<Distance>,
    isa: Isa,
    shape: (usize, usize),
    survey: Survey,
    cycles: usize,
}

impl Dense {
    pub fn new(
        matrix: &Matrix,
        survey: Survey,
        distance: &Arc<Distance>,
        options: Options,
        isa: Isa,
        job: &Job,
    ) -> Result<Self> {
        let (points, mut source) =
            Points::new(Store::copy(&[*matrix], survey, isa, job)?, &distance.embedding, job)?;
        let (blanks, width) = (points.blanks()?, points.width());
        let mut rows = filled(matrix.shape().0 - blanks.len(), 0)?;
        let mut skipped = blanks.iter().peekable();
        rows.iter_mut()
            .zip((0..).filter(|row| skipped.next_if_eq(&row).is_none()))
            .for_each(|(out, row)| *out = row);

        let stretch = collected((0..width).map(|feature| distance.stretch(feature)))?;
        let leaf_rows = options.leaf_size.min(rows.len()).max(1).next_multiple_of(TILE);
        let problem = Problem {
            points: &points,
            rows: &rows,
            distance,
            stretch: &stretch,
            k: options.k,
            leaf_rows,
            isa,
        };
        let (choice, cycles) = plan::choose(&problem, options.algorithm, job)?;
        let way = match choice {
            Choice::Scan => Way::Scan(points),
            Choice::Screen(design) => {
                let screen = Screen::new(&problem, design, job)?;
                Way::Screen(points, screen)
            }
            Choice::Tree(p) => {
                let partition = tree::partition(&points, &rows, &stretch, leaf_rows, job)?;
                drop(rows);
                let tree = if matches!(distance.embedding, Embedding::None) {
                    // The leaves are filled from the caller's rows, so that two copies never exist.
                    drop(points);
                    Tree::new(
                        partition,
                        leaf_rows,
                        (width, survey, &|row, point| matrix.read(row as usize, point)),
                        job,
                    )?
                } else {
                    let tree = Tree::new(
                        partition,
                        leaf_rows,
                        (width, Survey::WIDE, &|row, point| points.read(row, point)),
                        job,
                    )?;
                    source = source.or(Some(points.store));
                    tree
                };
                Way::Tree(
                    if options.algorithm == Algorithm::BallTree {
                        tree.into_balls(distance, p, job)?
                    } else {
                        tree
                    },
                    p,
                )
            }
        };
        let cycles = cycles as usize;
        Ok(Self {
            way,
            source,
            blanks,
            distance: Arc::clone(distance),
            isa,
            shape: matrix.shape(),
            survey,
            cycles,
        })
    }

    fn width(&self) -> usize {
        self.distance.embedding.width(self.shape.1)
    }

    /// The queries' points, one after another. A blank query's starts with infinity.
    fn embed(&self, queries: &Table, ids: &[u32]) -> Result<Vec<f64>> {
        let (queries, embedding, width) =
            (queries.dense()?, &self.distance.embedding, self.width());
        let mut points = filled(ids.len() * width, 0.0)?;
        let mut row =
            filled(if matches!(embedding, Embedding::None) { 0 } else { self.shape.1 }, 0.0)?;
        dispatch!(self.isa, _ => {
            for (point, &id) in points.chunks_exact_mut(width).zip(ids) {
                queries.read(id as usize, if row.is_empty() { point } else { &mut row });
                if !row.is_empty() && !embedding.apply(&row, point)? {
                    point[0] = f64::INFINITY;
                }
            }
            Ok::<(), Error>(())
        })?;
        Ok(points)
    }
}

/// Offers ascending rows that are all at the distance of a blank row.
pub fn offer_blanks(rows: impl Iterator<Item = u32>, found: &mut Collector) {
    for row in rows {
        if found.excludes(Scale::BLANK_KEY, row) {
            break;
        }
        found.offer(Portable, Scale::BLANK_KEY, row);
    }
}

impl Engine for Dense {
    fn plan(&self) -> String {
        match &self.way {
            Way::Scan(_) => "scan".into(),
            Way::Screen(_, screen) => screen.plan(),
            Way::Tree(tree, _) => {
                if tree.bound == Bound::Box { "kd_tree" } else { "ball_tree" }.into()
            }
        }
    }

    fn bytes(&self) -> usize {
        let way = match &self.way {
            Way::Scan(points) => points.bytes(),
            Way::Screen(points, screen) => points.bytes() + screen.bytes(),
            Way::Tree(tree, _) => tree.bytes(),
        };
        way + self.source.as_ref().map_or(0, Store::bytes) + size_of_val(&self.blanks[..])
    }

    fn habits(&self) -> Habits {
        let (block, shares, has_homes) = match &self.way {
            Way::Scan(_) => (96, true, false),
            Way::Screen(_, screen) => (240, true, screen.has_cells()),
            Way::Tree(..) => ((50_000_000 / self.cycles.max(1)).clamp(1, 16), false, true),
        };
        Habits {
            cycles: self.cycles,
            block: block.min(BLOCK_BYTES / 8 / self.width()).max(1),
            shares,
            has_homes,
        }
    }

    fn export(&self, rows: Range<usize>, job: &Job) -> Result<Rows> {
        let copy = |read: &(dyn Fn(usize, &mut [f64]) + Sync)| {
            let shape = (rows.len(), self.shape.1);
            Store::from_fn(shape, self.survey, job, &|i, out| Ok(read(rows.start + i, out)))
                .map(Rows::Dense)
        };
        match (&self.source, &self.way) {
            (Some(store), _)
            | (_, Way::Scan(Points { store, .. }) | Way::Screen(Points { store, .. }, _)) => {
                copy(&|row, out| store.read(row, out))
            }
            (None, Way::Tree(tree, _)) => copy(&tree.reader()?),
        }
    }

    fn homes(&self, queries: &Table, ids: &[u32], homes: &mut [u32]) -> Result<()> {
        match &self.way {
            Way::Scan(_) => Ok(()),
            Way::Screen(_, screen) => screen.homes(self.embed(queries, ids)?, homes),
            Way::Tree(tree, _) => {
                Ok(tree.homes(self.embed(queries, ids)?.chunks_exact(self.width()), homes))
            }
        }
    }

    fn search(
        &self,
        queries: &Table,
        ids: &[u32],
        share: Share,
        found: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let points = self.embed(queries, ids)?;
        let rows = share.of_range(0..self.shape.0).map(|row| row as u32);
        let mut queries = Vec::with_capacity(ids.len());
        for (point, found) in points.chunks_exact(self.width()).zip(found) {
            if point[0] == f64::INFINITY {
                offer_blanks(rows.clone(), found);
            } else {
                queries.push(Query { point, found });
            }
        }
        match &self.way {
            Way::Scan(points) => scan(self.isa, points, &self.distance, rows, &mut queries, job)?,
            Way::Screen(points, screen) => {
                screen.search(points, &self.distance, share, &mut queries, job)?
            }
            Way::Tree(tree, p) => drop(tree.search(self.isa, &self.distance, *p, &mut queries)),
        }
        if share.number == 0 && !self.blanks.is_empty() {
            queries
                .iter_mut()
                .for_each(|query| offer_blanks(self.blanks.iter().copied(), query.found));
        }
        Ok(())
    }
}
