//! From neighbours to predictions: the rules of a vote, and counting many queries' votes at once.

mod tally;

use std::ops::Range;
use std::sync::atomic::AtomicU64;

pub use tally::Tally;

use crate::buffer::collected;
use crate::error::{Error, Result, require};
use crate::pool::Job;
use crate::search::shared;

/// Cycles to count one vote on one output, roughly.
const VOTE_CYCLES: usize = 12;
/// Cycles of work in a task: trades balance against the cost of handing it out.
const TASK_CYCLES: usize = 200_000;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    /// The winning class of each output, or -1.
    Label,
    /// The share of every class, the outputs side by side.
    Proba,
    /// The weighted mean of each output.
    Mean,
    /// Those means, then the weighted standard deviations.
    Spread,
}

/// The training rows' targets, row by row.
#[derive(Clone, Copy)]
pub enum Targets<'a> {
    Classes(&'a [i32]),
    Values(&'a [f64]),
}

pub struct Rules {
    pub kind: Kind,
    pub outputs: usize,
    /// Whether a vote weighs 1 / distance.
    pub by_distance: bool,
    /// Whether a tie goes to the class with the nearest voter, not to the smallest.
    pub nearest_breaks_ties: bool,
    /// Where each output's classes start among all classes, and last where they end.
    starts: Vec<usize>,
    /// A factor for each class, below 2. Empty if there are none.
    factors: Vec<f64>,
}

impl Rules {
    /// One equal vote each. `classes` counts each output's classes, for the kinds that have any.
    pub fn new(
        kind: Kind,
        outputs: usize,
        classes: &[u32],
        factors: Option<&[f64]>,
    ) -> Result<Self> {
        require!(outputs > 0, "the targets need at least 1 output, got 0");
        let wanted = if matches!(kind, Kind::Label | Kind::Proba) { outputs } else { 0 };
        require!(
            classes.len() == wanted,
            "n_classes must hold {wanted} numbers for these targets, got {}",
            classes.len()
        );
        let starts = collected([&0].into_iter().chain(classes).scan(0, |end, &count| {
            *end += count as usize;
            Some(*end)
        }))?;
        let given = factors.map_or(starts[wanted], <[f64]>::len);
        require!(
            given == starts[wanted],
            "class_weight must hold a factor for each of the {} classes, got {given}",
            starts[wanted]
        );
        let factors = factors.unwrap_or_default();
        for factor in factors {
            require!(
                factor.is_finite() && *factor >= 0.0,
                "class weights must be finite and not negative, got {factor}"
            );
        }
        let unit = tally::unit_above_zero(factors.iter().copied());
        let factors = collected(factors.iter().map(|factor| factor / unit))?;
        Ok(Self { kind, outputs, by_distance: false, nearest_breaks_ties: false, starts, factors })
    }

    /// The numbers in one query's result.
    pub fn width(&self) -> usize {
        match self.kind {
            Kind::Label | Kind::Mean => self.outputs,
            Kind::Proba => self.starts[self.outputs],
            Kind::Spread => 2 * self.outputs,
        }
    }
}

/// Rules, and the targets that they apply to. Results are written as the bits of `i64` labels, or
/// of `f64` for the other kinds.
#[derive(Clone, Copy)]
pub struct Ballot<'a> {
    pub rules: &'a Rules,
    pub targets: Targets<'a>,
}

/// How flat lists of neighbours divide among the queries.
#[derive(Clone, Copy)]
pub enum Layout<'a> {
    Even { queries: usize, k: usize },
    Offsets(&'a [i64]),
}

/// The neighbours of many queries.
#[derive(Clone, Copy)]
pub struct Voters<'a> {
    pub distances: &'a [f64],
    pub rows: &'a [i64],
    /// In place of the rules' own weighting.
    pub weights: Option<&'a [f64]>,
    pub layout: Layout<'a>,
}

impl Voters<'_> {
    pub fn queries(&self) -> usize {
        match self.layout {
            Layout::Even { queries, .. } => queries,
            Layout::Offsets(offsets) => offsets.len().saturating_sub(1),
        }
    }

    fn check(&self) -> Result<()> {
        let (len, rows) = (self.distances.len(), self.rows.len());
        let weights = self.weights.map_or(len, <[f64]>::len);
        require!(
            rows == len && weights == len,
            "got {len} distances, {rows} rows and {weights} weights, which must be equally many"
        );
        let covered = match self.layout {
            Layout::Even { queries, k } => queries.checked_mul(k) == Some(len),
            Layout::Offsets(all) => all.first() == Some(&0) && all.last() == Some(&(len as i64)),
        };
        require!(covered, "the offsets must run from 0 to the {len} neighbours");
        Ok(())
    }

    fn span(&self, query: usize) -> Result<Range<usize>> {
        let span = match self.layout {
            Layout::Even { k, .. } => query * k..(query + 1) * k,
            Layout::Offsets(offsets) => offsets[query] as usize..offsets[query + 1] as usize,
        };
        match self.rows.get(span.clone()) {
            Some(_) => Ok(span),
            None => {
                Err(Error::Invalid(format!("the offsets must ascend, but not at query {query}")))
            }
        }
    }
}

impl Ballot<'_> {
    fn cells(&self) -> usize {
        match self.targets {
            Targets::Classes(classes) => classes.len(),
            Targets::Values(values) => values.len(),
        }
    }

    /// Writes each query's result.
    pub fn count(&self, voters: &Voters, out: &mut [u64], job: &Job) -> Result<()> {
        let (out, width) = (shared(out), self.rules.width());
        self.each(voters, width, job, |tally, query, span| {
            tally.count(self, &[span.len()], |_| &out[query * width..][..width])
        })
    }

    /// Writes the results of each query's first k neighbours: all queries for one k, then the next.
    pub fn count_each(
        &self,
        voters: &Voters,
        ks: &[usize],
        out: &mut [u64],
        job: &Job,
    ) -> Result<()> {
        require!(ks.is_sorted(), "ks must ascend, got {ks:?}");
        let (out, width, queries) = (shared(out), self.rules.width(), voters.queries());
        self.each(voters, width * ks.len(), job, |tally, query, span| {
            let most = ks.last().map_or(0, |&k| k);
            require!(most <= span.len(), "k is {most}, but there are {} neighbours", span.len());
            tally.count(self, ks, |step| &out[(step * queries + query) * width..][..width])
        })
    }

    /// Writes each neighbour's share of its query's vote on each output.
    pub fn shares(&self, voters: &Voters, out: &mut [u64], job: &Job) -> Result<()> {
        let (out, outputs): (&[AtomicU64], _) = (shared(out), self.rules.outputs);
        self.each(voters, 0, job, |tally, _, span| {
            tally.shares(self, &out[span.start * outputs..span.end * outputs])
        })
    }

    /// Seats each query's voters in a tally, for `work` to write about `width` numbers from.
    fn each(
        &self,
        voters: &Voters,
        width: usize,
        job: &Job,
        work: impl Fn(&mut Tally, usize, Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        voters.check()?;
        let queries = voters.queries();
        let votes = voters.rows.len() / queries.max(1) + 4;
        let cycles = VOTE_CYCLES * votes * self.rules.outputs + 2 * width;
        let step = TASK_CYCLES.div_ceil(cycles);
        let tasks = (0..queries).step_by(step);
        job.each_with(cycles.saturating_mul(queries), tasks, |tally: &mut Tally, start| {
            (start..queries.min(start + step)).try_for_each(|query| {
                let span = voters.span(query)?;
                tally.open(span.len())?;
                for at in span.clone() {
                    tally.seat(self, voters.distances[at], voters.rows[at])?;
                }
                if let Some(weights) = voters.weights {
                    tally.set_weights(&weights[span.clone()])?;
                }
                work(tally, query, span)
            })
        })
    }
}
