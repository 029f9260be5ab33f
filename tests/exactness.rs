//! Whole searches against a naive float64 reference, bit for bit.

mod common;

use std::sync::Arc;

use common::{Data, key, ranked, weights};
use fastrand::Rng;
use ndarray::ArrayView2;
use nearkin::{Algorithm, Distance, Index, Isa, Job, Matrix, Options, Search, Table};

const MANHATTAN: (&str, f64) = ("minkowski", 1.0);
const EUCLIDEAN: (&str, f64) = ("minkowski", 2.0);
const CUBIC: (&str, f64) = ("minkowski", 3.0);
const CHEBYSHEV: (&str, f64) = ("minkowski", f64::INFINITY);
const COSINE: (&str, f64) = ("cosine", 2.0);
const DISTANCES: [(&str, f64); 5] = [MANHATTAN, EUCLIDEAN, CUBIC, CHEBYSHEV, COSINE];

#[derive(Clone, Copy, Debug)]
struct Case {
    data: Data,
    distance: (&'static str, f64),
    weighted: bool,
    algorithm: Algorithm,
    rows: usize,
    /// How many of the rows come in a later call.
    appended: usize,
    queries: usize,
    width: usize,
    k: usize,
    seed: u64,
}

fn table(values: &[f64], width: usize) -> Table<'_> {
    Table::Dense(Matrix::F64(
        ArrayView2::from_shape((values.len() / width, width), values).unwrap(),
    ))
}

/// A row scaled to length 1, unless it is zero.
fn unit(row: &[f64]) -> Option<Vec<f64>> {
    let length = row.iter().fold(0.0, |sum, value| sum + value * value).sqrt();
    (length > 0.0).then(|| row.iter().map(|value| value / length).collect())
}

impl Case {
    fn new(data: Data, distance: (&'static str, f64), (rows, width): (usize, usize)) -> Self {
        let (weighted, algorithm, appended, queries, k) = (false, Algorithm::Auto, 0, 30, 7);
        Self { data, distance, weighted, algorithm, rows, appended, queries, width, k, seed: 0 }
    }

    /// Every row for each query, in order.
    fn reference(
        &self,
        rows: &[f64],
        queries: &[f64],
        weights: Option<&[f64]>,
    ) -> Vec<Vec<(f64, u32)>> {
        let embed =
            |row: &[f64]| if self.distance == COSINE { unit(row) } else { Some(row.into()) };
        let points: Vec<_> = rows.chunks(self.width).map(embed).collect();
        let rank = |query: Option<Vec<f64>>| {
            ranked(points.iter().map(|point| match (&query, point) {
                (Some(query), Some(point)) => key(query, point, self.distance.1, weights),
                _ => 2.0,
            }))
        };
        queries.chunks(self.width).map(embed).map(rank).collect()
    }

    fn root(&self, key: f64) -> f64 {
        match self.distance {
            COSINE => key / 2.0,
            EUCLIDEAN => key.sqrt(),
            CUBIC => libm::pow(key, 1.0 / 3.0),
            _ => key,
        }
    }

    /// Checks each instruction set, with one thread and several, and returns the plan of each.
    fn check(self) -> Vec<(Isa, String)> {
        let Self { width, k, distance: (name, p), .. } = self;
        let random = &mut Rng::with_seed(self.seed);
        let mut rows = self.data.rows(self.rows + self.queries, width, random);
        let mut queries = rows.split_off(self.rows * width);
        queries[..width].copy_from_slice(&rows[rows.len() - width..]);
        let weights = (self.weighted && self.distance != COSINE).then(|| weights(width, random));
        let wanted = self.reference(&rows, &queries, weights.as_deref());
        let distance = Arc::new(Distance::new(name, p, weights, None).unwrap());
        let options = Options { algorithm: self.algorithm, leaf_size: 30, k, defer: false };
        let (first, later) = rows.split_at((self.rows - self.appended) * width);

        let check = |isa: Isa| {
            let job = &Job::new(Some(4), &|_| true);
            let index = Index::new(&table(first, width), distance.clone(), options, isa, job);
            let index = index.unwrap().appended(&table(later, width), job).unwrap();
            let plan = index.plan(job).unwrap();
            // Threads share out the queries if there are many, and otherwise the rows.
            for (threads, count) in [(1, self.queries), (4, self.queries), (4, 1)] {
                let case = format!("{plan}, {}, {threads} threads, {self:?}", isa.name());
                let (job, wanted) = (Job::new(Some(threads), &|_| true), &wanted[..count]);
                let queries = table(&queries[..count * width], width);
                let search = Search::new(&index, Some(&queries), &job).unwrap();
                self.check_nearest(&search, wanted, &case);
                self.check_within(&search, wanted, &job, &case);
            }
            (isa, plan)
        };
        Isa::allowed().unwrap().into_iter().map(check).collect()
    }

    fn check_nearest(&self, search: &Search, wanted: &[Vec<(f64, u32)>], case: &str) {
        let (count, k) = (wanted.len(), self.k);
        let (mut keys, mut rows) = (vec![-1.0; count * k], vec![-1; count * k]);
        search.nearest(0..count, k, false, &mut keys, &mut rows).expect(case);
        let got = bits(keys.into_iter().zip(rows));
        for (query, (got, wanted)) in got.chunks(k).zip(wanted).enumerate() {
            assert_eq!(got, bits(wanted[..k].iter().copied()), "query {query}, {case}");
        }
    }

    /// Each radius is the distance of the k-th neighbour, which is then on the boundary.
    fn check_within(&self, search: &Search, wanted: &[Vec<(f64, u32)>], job: &Job, case: &str) {
        let radii: Vec<_> = wanted.iter().map(|all| self.root(all[self.k - 1].0)).collect();
        let mut within = search.within(&radii).expect(case);
        let offsets = within.offsets().unwrap();
        let total = offsets[wanted.len()] as usize;
        let (mut distances, mut rows) = (vec![-1.0; total], vec![-1; total]);
        within.write(&offsets, &mut distances, &mut rows, job).unwrap();
        let got = bits(distances.into_iter().zip(rows));
        for (query, (ends, all)) in offsets.windows(2).zip(wanted).enumerate() {
            let rooted = all.iter().map(|&(key, row)| (self.root(key), row));
            let wanted = bits(rooted.take_while(|pair| pair.0 <= radii[query]));
            assert_eq!(got[ends[0] as usize..ends[1] as usize], wanted, "query {query}, {case}");
        }
    }
}

fn bits(pairs: impl Iterator<Item = (f64, impl Into<i64>)>) -> Vec<(u64, i64)> {
    pairs.map(|(value, row)| (value.to_bits(), row.into())).collect()
}

fn check_algorithm(algorithm: Algorithm, name: &str) {
    for (i, data) in Data::ALL.into_iter().enumerate() {
        for (j, distance) in DISTANCES.into_iter().enumerate() {
            let (width, k) = ([1, 2, 3, 5, 9][(i + j) % 5], [1, 8, 15, 16, 60][(i + 2 * j) % 5]);
            let plain = Case::new(data, distance, (600, width));
            let case = Case { algorithm, k, queries: 10, weighted: (i + j) % 3 == 0, ..plain };
            case.check().iter().for_each(|(_, plan)| assert_eq!(plan, name));
        }
    }
    // Copies of each point fill many leaves.
    for (width, k) in [(1, 1), (2, 5), (3, 1), (3, 40)] {
        Case { algorithm, k, ..Case::new(Data::Grid, EUCLIDEAN, (3000, width)) }.check();
    }
    // Enough work for several threads, and enough queries to be sorted.
    Case { algorithm, queries: 300, ..Case::new(Data::Uniform, EUCLIDEAN, (1500, 6)) }.check();
}

#[test]
fn the_scan_is_exact() {
    check_algorithm(Algorithm::Brute, "scan");
}

#[test]
fn the_kd_tree_is_exact() {
    check_algorithm(Algorithm::KdTree, "kd_tree");
}

#[test]
fn the_ball_tree_is_exact() {
    check_algorithm(Algorithm::BallTree, "ball_tree");
}

#[test]
fn planned_screens_are_exact() {
    let cases = [
        (Data::Uniform, EUCLIDEAN, (2000, 70), "screen"),
        (Data::Uniform, MANHATTAN, (2000, 70), "screen"),
        (Data::Uniform, CHEBYSHEV, (2000, 70), "screen"),
        (Data::Grid, COSINE, (2000, 70), "screen"),
        (Data::Clusters, EUCLIDEAN, (6000, 70), "cells"),
        (Data::Flat, EUCLIDEAN, (2100, 300), "components"),
    ];
    for (data, distance, shape, part) in cases {
        for (isa, plan) in Case::new(data, distance, shape).check() {
            // Plain Rust sweeps so slowly that the planner may prefer the scan.
            assert!(plan.contains(part) || isa.name() == "portable", "{plan} for {data:?}");
        }
    }
}

#[test]
fn fuzz_searches() {
    let rounds = std::env::var("NEARKIN_FUZZ_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let mut random = Rng::with_seed(seed);
        let mut size = |most: usize| (most as f64 + 1.0).powf(random.f64().sqrt()) as usize;
        let (rows, width, queries) = (size(4000), size(200), size(30));
        let algorithms = [Algorithm::Brute, Algorithm::KdTree, Algorithm::BallTree];
        let case = Case {
            data: random.choice(Data::ALL).unwrap(),
            distance: random.choice(DISTANCES).unwrap(),
            weighted: random.usize(..4) == 0,
            algorithm: algorithms.get(random.usize(..8)).copied().unwrap_or(Algorithm::Auto),
            rows,
            appended: if random.bool() { 0 } else { random.usize(..=rows / 4) },
            queries,
            width,
            k: (rows as f64).powf(random.f64().powi(2)) as usize,
            seed,
        };
        case.check();
    }
}
