//! The engine for dense rows: it embeds the queries and hands them to a tree, a screen or the scan.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use crate::buffer::{Buffer, collected, filled, resize};
use crate::collect::Collector;
use crate::distance::{Distance, Embedding, Scale};
use crate::engine::{Engine, Habits, Picked, Share};
use crate::error::{Error, Result};
use crate::index::{Algorithm, Options};
use crate::matrix::{Matrix, Store, Survey, TASK_VALUES};
use crate::plan::{self, Choice, Problem};
use crate::points::{CACHED_VALUES, Points, Query};
use crate::pool::Job;
use crate::scan::{TILE, row_cycles, scan};
use crate::screen::Screen;
use crate::simd::{Isa, Portable, dispatch};
use crate::table::{Rows, Table};
use crate::tree::{self, Bound, Copies, Tree};

/// The bytes of queries in a block: trades reuse of the rows against staying in cache.
const BLOCK_BYTES: usize = 2 << 20;

/// Up to this many features a tree is nearly always chosen, and is cheap, so a fit builds it.
const CHEAP_TREE_FEATURES: usize = 15;
/// Fewer rows than this are scanned in microseconds.
const CHEAP_TREE_ROWS: usize = 4096;
/// A tree that is built later needs a second copy for a moment; past this many values it is not.
const MOST_COPIED_VALUES: usize = 1 << 26;

#[derive(Clone)]
enum Way {
    Scan(Arc<Points>),
    Screen(Arc<Points>, Arc<Screen>),
    /// With the power of the distance.
    Tree(Arc<Tree>, f64),
}

impl Way {
    /// For this many points of this width, given a guess at the cycles for a query.
    fn habits(&self, (rows, width): (usize, usize), cycles: f64) -> Habits {
        let cycles = cycles as usize + 1;
        let (block, shares, has_homes) = match self {
            Self::Scan(_) => (96, true, false),
            Self::Screen(_, screen) => {
                // A long block reads the rows less often, and a short one stays in the cache itself.
                ((rows * width / 8192).clamp(96, 240), screen.shares(), screen.has_cells())
            }
            Self::Tree(..) => {
                ((50_000_000 / cycles).clamp(1, 16), false, rows * width > CACHED_VALUES)
            }
        };
        // Few rows are soon read again, so the queries had better stay in the cache.
        let bytes = (rows * width / 4).clamp(BLOCK_BYTES / 8, BLOCK_BYTES);
        Habits { cycles, block: block.min(bytes / 8 / width).max(1), shares, has_homes }
    }
}

#[derive(Clone)]
pub struct Dense {
    way: Way,
    /// The rows as given, where the way holds only their embedded points.
    source: Option<Arc<Points>>,
    /// The rows that have no point, and so are in no tree or screen.
    blanks: Arc<Vec<u32>>,
    distance: Arc<Distance>,
    isa: Isa,
    shape: (usize, usize),
    survey: Survey,
    habits: Habits,
}

impl Dense {
    /// The rows, to be scanned.
    pub fn new(store: Store, distance: &Arc<Distance>, isa: Isa, job: &Job) -> Result<Self> {
        let (shape, survey) = ((store.rows, store.features), store.survey);
        let (points, source) = Points::new(store, &distance.embedding, job)?;
        let (rows, width, blanks) = (shape.0, points.width(), Arc::new(points.blanks()?));
        let way = Way::Scan(Arc::new(points));
        Ok(Self {
            habits: way.habits((rows, width), rows as f64 * row_cycles(distance, width)),
            blanks,
            way,
            source: source.map(Arc::new),
            distance: Arc::clone(distance),
            isa,
            shape,
            survey,
        })
    }

    /// Whether `improved` should wait until queries repay it.
    pub fn can_wait(&self, options: Options) -> bool {
        let (rows, width) = (self.shape.0, self.width());
        let cheap = width <= CHEAP_TREE_FEATURES && rows >= CHEAP_TREE_ROWS && !options.defer;
        let large = width <= plan::MOST_TREE_FEATURES && rows * width > MOST_COPIED_VALUES;
        options.algorithm == Algorithm::Auto && !cheap && !large
    }

    /// A guess at the cycles that `improved` takes. Planning leaves the other threads idle.
    pub fn build_cycles(&self) -> usize {
        self.shape.0 * (16 * self.width() + 400) + 10_000_000
    }

    /// Plans, and builds what the plan needs. `given` are the rows of `new`, if still at hand.
    pub fn improved(self, given: Option<&Matrix>, options: Options, job: &Job) -> Result<Self> {
        let Way::Scan(points) = self.way else { return Ok(self) };
        let Self { mut source, blanks, distance, isa, shape, survey, .. } = self;
        let width = points.width();
        let mut rows = Buffer::zeroed(shape.0 - blanks.len())?;
        job.each(rows.len(), rows.chunks_mut(TASK_VALUES).enumerate(), |(task, rows)| {
            // Blank number `i` has `row - i` rows with a point before it.
            let first = task * TASK_VALUES;
            let skipped =
                (0..).zip(&*blanks).take_while(|&(i, &row)| row as usize - i <= first).count();
            let mut later = blanks[skipped..].iter().peekable();
            let kept = ((first + skipped) as u32..).filter(|row| later.next_if_eq(&row).is_none());
            Ok(rows.iter_mut().zip(kept).for_each(|(out, row)| *out = row))
        })?;

        let stretch = collected((0..width).map(|feature| distance.stretch(feature)))?;
        let leaf_rows = options.leaf_size.min(rows.len()).max(1).next_multiple_of(TILE);
        let problem = Problem {
            points: &points,
            rows: &rows,
            distance: &distance,
            stretch: &stretch,
            k: options.k,
            leaf_rows,
            isa,
        };
        let (choice, mut cycles) = plan::choose(&problem, options.algorithm, job)?;
        let way = match choice {
            Choice::Scan => Way::Scan(points),
            Choice::Screen(design) => {
                let screen = Screen::new(&problem, *design, job)?;
                if screen.pays(&problem, cycles, job)? {
                    Way::Screen(points, Arc::new(screen))
                } else {
                    cycles = self.habits.cycles as f64;
                    Way::Scan(points)
                }
            }
            Choice::Tree(p) => {
                let (copies, firsts) = Copies::find(&problem, job)?.unzip();
                let rows = firsts.unwrap_or(rows);
                let partition = tree::partition(&points, &rows, &stretch, leaf_rows, job)?;
                drop(rows);
                let fill = |survey, read: tree::Read| {
                    Tree::new(partition, leaf_rows, (width, survey, read), job)
                };
                let mut tree = match (&distance.embedding, given) {
                    (Embedding::None, Some(matrix)) => {
                        // The leaves are filled from the caller's rows, so two copies never exist.
                        drop(points);
                        fill(survey, &|rows, out| {
                            matrix.prefetch(rows);
                            out.chunks_mut(width)
                                .zip(rows)
                                .for_each(|(out, &row)| matrix.read(row as usize, out));
                        })?
                    }
                    (Embedding::None, None) => {
                        fill(survey, &|rows, out| points.read_all(rows, out))?
                    }
                    _ => {
                        source = source.or(Some(Arc::clone(&points)));
                        fill(Survey::WIDE, &|rows, out| points.read_all(rows, out))?
                    }
                };
                tree.copies = copies;
                if options.algorithm == Algorithm::BallTree {
                    tree = tree.into_balls(&distance, p, job)?;
                }
                Way::Tree(Arc::new(tree), p)
            }
        };
        let habits = way.habits((shape.0, width), cycles);
        Ok(Self { way, source, blanks, distance, isa, shape, survey, habits })
    }

    fn width(&self) -> usize {
        self.distance.embedding.width(self.shape.1)
    }

    /// Lends `work` the queries' points, one after another. A blank query's starts with infinity.
    fn embed<R>(
        &self,
        queries: &Table,
        ids: &[u32],
        work: impl FnOnce(&mut [f64]) -> Result<R>,
    ) -> Result<R> {
        thread_local!(static SPARE: Cell<Vec<f64>> = Cell::default());
        let (queries, embedding, width) =
            (queries.dense()?, &self.distance.embedding, self.width());
        let mut points = SPARE.take();
        resize(&mut points, ids.len() * width, 0.0)?;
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
        let outcome = work(&mut points);
        SPARE.set(points);
        outcome
    }

    fn search_points(
        &self,
        (points, homes): (&[f64], &[u32]),
        share: Share,
        found: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let rows = share.of_range(0..self.shape.0).map(|row| row as u32);
        let mut queries = Vec::with_capacity(found.len());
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
            Way::Tree(tree, p) => {
                let homes = if homes.len() == queries.len() { homes } else { &[] };
                tree.search(self.isa, (&self.distance, *p), (&mut queries, homes), job)
                    .map(|_work| ())?
            }
        }
        if share.number == 0 && !self.blanks.is_empty() {
            queries
                .iter_mut()
                .for_each(|query| offer_blanks(self.blanks.iter().copied(), query.found));
        }
        Ok(())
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
        way + self.source.as_ref().map_or(0, |source| source.bytes())
            + size_of_val(&self.blanks[..])
    }

    fn habits(&self) -> Habits {
        self.habits
    }

    fn export(&self, rows: Range<usize>, job: &Job) -> Result<Rows> {
        let store = match (&self.source, &self.way) {
            (Some(points), _) | (_, Way::Scan(points) | Way::Screen(points, _)) => {
                Store::copy(&[points.store.slice(rows)], self.survey, self.isa, job)
            }
            (None, Way::Tree(tree, _)) => {
                let (shape, read) = ((rows.len(), self.shape.1), tree.reader()?);
                Store::from_fn(shape, self.survey, job, &|i, out| Ok(read(rows.start + i, out)))
            }
        };
        store.map(Rows::Dense)
    }

    fn homes(&self, queries: &Table, ids: &[u32], homes: &mut [u32]) -> Result<()> {
        match &self.way {
            Way::Scan(_) => Ok(()),
            Way::Screen(_, screen) => {
                self.embed(queries, ids, |points| screen.homes(points, homes))
            }
            Way::Tree(tree, _) => self.embed(queries, ids, |points| {
                Ok(tree.homes(points.chunks_exact(self.width()), homes))
            }),
        }
    }

    fn search(
        &self,
        queries: &Table,
        Picked { ids, homes }: Picked,
        share: Share,
        found: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        self.embed(queries, ids, |points| self.search_points((points, homes), share, found, job))
    }
}
