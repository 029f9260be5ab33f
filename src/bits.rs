//! The engine for binary distances: a scan of rows packed 64 features to a word.
//!
//! One count for each pair, of the bits that both have set, settles every such distance.

use std::array::from_fn;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::buffer::{Buffer, filled};
use crate::collect::{Collector, OFFER as TILE};
use crate::distance::{Binary, Distance, Formula};
use crate::engine::{Engine, Habits, Picked, Share};
use crate::error::Result;
use crate::matrix::{Matrix, Store, Survey, task_rows};
use crate::pool::Job;
use crate::simd::{Isa, dispatch};
use crate::table::{Rows, Table};

/// Words compared between looks at the stop flag.
const WORDS_PER_CHECK: usize = 1 << 21;
/// The words of queries in a block: trades reuse of the rows against staying in cache.
const BLOCK_WORDS: usize = 1 << 14;

pub struct Bits {
    binary: Binary,
    /// Tile after tile: each word of its rows, side by side.
    words: Buffer<[u64; TILE]>,
    /// The bits set in each row.
    counts: Buffer<[f64; TILE]>,
    /// The rows as given, where they hold more than 0 and 1.
    source: Option<Store>,
    shape: (usize, usize),
    isa: Isa,
}

impl Bits {
    /// None unless bits can give this distance. For hamming the rows must be all 0 and 1.
    pub fn new(
        matrix: &Matrix,
        survey: Survey,
        distance: &Distance,
        isa: Isa,
        job: &Job,
    ) -> Result<Option<Self>> {
        let binary = match distance.formula {
            Formula::Binary(binary) => binary,
            Formula::Hamming if distance.weights.is_none() => Binary::Hamming,
            _ => return Ok(None),
        };
        let shape @ (rows, features) = matrix.shape();
        let (tiles, width) = (rows.div_ceil(TILE), features.div_ceil(64));
        let mut words = Buffer::<[u64; TILE]>::zeroed(tiles * width)?;
        let mut counts = Buffer::<[f64; TILE]>::zeroed(tiles)?;
        let (step, other_values) = (task_rows(features * TILE), AtomicBool::new(false));
        let is_hopeless = || binary == Binary::Hamming && other_values.load(Relaxed);
        let tasks = words.chunks_mut(step * width).zip(counts.chunks_mut(step)).enumerate();
        job.each(rows * (2 * features + 20), tasks, |(task, (words, counts))| {
            let (mut values, first) = (filled(features, 0.0)?, task * step * TILE);
            for at in (0..(step * TILE).min(rows - first)).take_while(|_| !is_hopeless()) {
                dispatch!(isa, _ => {
                    matrix.read(first + at, &mut values);
                    for (values, word) in values.chunks(64).zip(&mut words[at / TILE * width..]) {
                        let (set, others) = pack(values);
                        word[at % TILE] = set;
                        counts[at / TILE][at % TILE] += f64::from(set.count_ones());
                        if others != 0 && !other_values.load(Relaxed) {
                            other_values.store(true, Relaxed);
                        }
                    }
                });
            }
            Ok(())
        })?;
        if is_hopeless() {
            return Ok(None);
        }
        let source = other_values.into_inner().then(|| Store::copy(&[*matrix], survey, isa, job));
        Ok(Some(Self { binary, words, counts, source: source.transpose()?, shape, isa }))
    }

    fn width(&self) -> usize {
        self.shape.1.div_ceil(64)
    }

    fn query(&self, values: &[f64]) -> Result<Query> {
        let (mut set, mut others) = (filled(self.width(), 0)?, filled(self.width(), 0)?);
        dispatch!(self.isa, _ => {
            for (word, values) in values.chunks(64).enumerate() {
                (set[word], others[word]) = pack(values);
            }
        });
        if self.binary != Binary::Hamming || others.iter().all(|&word| word == 0) {
            others.clear();
        }
        let count = set.iter().map(|word| f64::from(word.count_ones())).sum();
        Ok(Query { set, count, others })
    }
}

struct Query {
    set: Vec<u64>,
    count: f64,
    /// Under hamming, the features that are neither 0 nor 1, if there are any.
    others: Vec<u64>,
}

/// A bit for each of up to 64 values that is not 0, and one for each that is not 1 either.
#[inline(always)]
fn pack(values: &[f64]) -> (u64, u64) {
    values.iter().enumerate().fold((0, 0), |(set, others), (i, &value)| {
        (
            set | u64::from(value != 0.0) << i,
            others | u64::from((value != 0.0) & (value != 1.0)) << i,
        )
    })
}

/// For each row of a tile, the bits that it has in common with `query`.
#[inline(always)]
fn common(tile: &[[u64; TILE]], query: &[u64]) -> [f64; TILE] {
    // Counting up from the bits of 2^52 spares a conversion, which would not vectorise.
    const START: f64 = 4_503_599_627_370_496.0;
    let mut sums = [START.to_bits(); TILE];
    for (words, &wanted) in tile.iter().zip(query) {
        // This keeps the compiler from vectorising across words instead of across rows.
        let wanted = std::hint::black_box(wanted);
        for (sum, word) in sums.iter_mut().zip(words) {
            *sum += u64::from((word & wanted).count_ones());
        }
    }
    let mut counts = [0.0; TILE];
    counts.iter_mut().zip(&sums).for_each(|(count, &sum)| *count = f64::from_bits(sum) - START);
    counts
}

impl Engine for Bits {
    fn plan(&self) -> String {
        "scan (packed bits)".into()
    }

    fn bytes(&self) -> usize {
        self.words.bytes() + self.counts.bytes() + self.source.as_ref().map_or(0, Store::bytes)
    }

    fn habits(&self) -> Habits {
        let cycles = self.shape.0 * (self.width() + 2) + self.shape.1;
        let block = (BLOCK_WORDS / self.width()).clamp(1, 96);
        Habits { cycles, block, shares: true, has_homes: false }
    }

    fn export(&self, rows: Range<usize>, job: &Job) -> Result<Rows> {
        let survey = self.source.as_ref().map_or(Survey::default(), |store| store.survey);
        let read = |at: usize, out: &mut [f64]| {
            let row = rows.start + at;
            if let Some(store) = &self.source {
                return Ok(store.read(row, out));
            }
            for (out, words) in out.chunks_mut(64).zip(&self.words[row / TILE * self.width()..]) {
                let word = words[row % TILE];
                out.iter_mut()
                    .enumerate()
                    .for_each(|(i, out)| *out = f64::from((word >> i & 1) as u8));
            }
            Ok(())
        };
        Store::from_fn((rows.len(), self.shape.1), survey, job, &read).map(Rows::Dense)
    }

    fn search(
        &self,
        queries: &Table,
        Picked { ids, .. }: Picked,
        share: Share,
        found: &mut [Collector],
        job: &Job,
    ) -> Result<()> {
        let (matrix, mut values) = (queries.dense()?, filled(self.shape.1, 0.0)?);
        let queries = ids.iter().map(|&id| {
            matrix.read(id as usize, &mut values);
            self.query(&values)
        });
        let queries = queries.collect::<Result<Vec<_>>>()?;
        let (width, tiles) = (self.width(), share.of_range(0..self.counts.len()));
        let (words, counts, all) = (&self.words[..], &self.counts[..], self.shape.1 as f64);
        let step = WORDS_PER_CHECK.div_ceil(TILE * width * ids.len().max(1));
        for start in tiles.clone().step_by(step) {
            dispatch!(self.isa, s => {
                for tile in start..tiles.end.min(start + step) {
                    let (words, first) = (&words[tile * width..][..width], tile * TILE);
                    let rows = from_fn(|i| (first + i) as u32);
                    for (query, found) in queries.iter().zip(&mut *found) {
                        let mut both = common(words, &query.set);
                        if !query.others.is_empty() {
                            // A set bit that is no 1 differs from a 1 too. It was counted as
                            // common, which takes two from the differences, so one is given back.
                            let unequal = common(words, &query.others);
                            both.iter_mut().zip(unequal).for_each(|(both, count)| *both -= count / 2.0);
                        }
                        let keys = self.binary.keys(all, query.count, &counts[tile], &both);
                        found.offer_tile(s, &keys, &rows, self.shape.0 - first);
                    }
                }
            });
            job.check()?;
        }
        Ok(())
    }
}
