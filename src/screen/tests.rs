//! The screen's bounds, for every pair of a query and a row, under designs that the planner need
//! not have chosen.

#[path = "../../tests/common/mod.rs"]
mod common;
mod costs;
mod rechecks;

use common::{Data, key, ranked, weights};
use fastrand::Rng;

use super::codes::{Code, Grain, MOST_FEATURES};
use super::kernel::{Task, sweep};
use super::projection::Projection;
use super::view::SUM_SLACK;
use super::visit::{groups, ring};
use super::*;
use crate::collect::Collector;
use crate::distance::raise;
use crate::matrix::{Store, Survey};
use crate::plan::Problem;

const CODES: [(Code, f64); 4] = [
    (Code::Bytes, 2.0),
    (Code::Shorts, 2.0),
    (Code::SumOfGaps, 1.0),
    (Code::LargestGap, f64::INFINITY),
];
/// Either side of a word, a block of eight, the longest banded codes and a chunk.
const WIDTHS: [usize; 15] = [1, 3, 7, 8, 9, 32, 33, 63, 64, 65, 127, 128, 129, 256, 300];

fn job() -> Job<'static> {
    Job::new(Some(1), &|_| true)
}

fn points(rows: &[f64], width: usize, distance: &Distance) -> Points {
    let read = |row: usize, out: &mut [f64]| Ok(out.copy_from_slice(&rows[row * width..][..width]));
    let store = Store::from_fn((rows.len() / width, width), Survey::of(rows), &job(), &read);
    Points::new(store.unwrap(), &distance.embedding, &job()).unwrap().0
}

#[derive(Clone, Copy, Debug)]
struct Case {
    data: Data,
    code: (Code, f64),
    rows: usize,
    queries: usize,
    width: usize,
    cells: usize,
    projected: bool,
    weighted: bool,
    coarseness: f64,
    grain: Grain,
    seed: u64,
}

struct Built {
    name: String,
    screen: Screen,
    points: Points,
    distance: Distance,
    queries: Vec<f64>,
    /// For each query, the reference key of each row.
    keys: Vec<Vec<f64>>,
}

impl Case {
    fn plain(data: Data, code: (Code, f64), (rows, queries, width): (usize, usize, usize)) -> Self {
        let (cells, projected, weighted, coarseness, seed) = (1, false, false, 0.005, 0);
        Self {
            data,
            code,
            rows,
            queries,
            width,
            cells,
            projected,
            weighted,
            coarseness,
            grain: Grain::Plain,
            seed,
        }
    }

    /// Every kind of data under every code, at `each` widths and layouts that differ between them.
    fn varied(rows: usize, each: usize) -> Vec<Self> {
        let (mut cases, mut random) = (Vec::new(), Rng::with_seed(rows as u64));
        for (number, data) in Data::ALL.into_iter().enumerate() {
            for code in CODES {
                for turn in 0..each {
                    let width = WIDTHS[(number + turn * 4) % WIDTHS.len()];
                    cases.push(Self {
                        cells: [1, 5][turn % 2],
                        projected: code.1 == 2.0 && width > 8 && turn / 2 % 2 == 1,
                        weighted: random.usize(..4) == 0,
                        coarseness: [1e-5, 0.005, 0.1][random.usize(..3)],
                        grain: match random.usize(..3) {
                            1 if code.0.is_dot() => Grain::Mixed,
                            2 if code.0.is_dot() => Grain::Whole(0.5f32.powi(random.i32(0..8))),
                            _ => Grain::Plain,
                        },
                        seed: random.u64(..),
                        ..Self::plain(data, code, (rows, [7, 8, 9][turn % 3], width))
                    });
                }
            }
        }
        cases
    }

    /// The first query is a row's copy, and the second is at the centre of the rows.
    fn build(self, isa: Isa) -> Built {
        let (Self { width, code: (code, p), .. }, job) = (self, &job());
        let random = &mut Rng::with_seed(self.seed);
        let mut rows = self.data.rows(self.rows + self.queries, width, random);
        let mut queries = rows.split_off(self.rows * width);
        let weights = self.weighted.then(|| weights(width, random));
        let distance = Distance::new("minkowski", p, weights.clone(), None).unwrap();
        let points = points(&rows, width, &distance);
        let problem = Problem {
            points: &points,
            rows: &(0..self.rows as u32).collect::<Vec<_>>(),
            distance: &distance,
            stretch: &(0..width).map(|j| distance.stretch(j)).collect::<Vec<_>>(),
            k: 1,
            leaf_rows: 32,
            isa,
        };
        let mut view = View::new(&problem, p, &rows).unwrap().expect("rows that differ");
        queries[..width].copy_from_slice(&rows[..width]);
        let centre = &mut queries[width..2 * width];
        for (j, out) in centre.iter_mut().enumerate() {
            let column = ranked(rows.iter().skip(j).step_by(width).copied());
            *out = column[column.len() / 2].0;
        }
        if self.projected {
            let views = view.of(isa, rows.clone()).unwrap();
            view.projection = Some(Projection::new(isa, views, width, 8, job).unwrap().first(6));
        }
        let centres = match self.cells {
            // Codes from here are as parallel as `Data::Signs` means them to be.
            1 if matches!(self.data, Data::Signs | Data::Halfway) => {
                Centres::single(isa, &view.of(isa, vec![0.0; width]).unwrap(), view.width())
            }
            1 => Centres::single(isa, &view.of(isa, centre.to_vec()).unwrap(), view.width()),
            cells => {
                Centres::many(isa, &view.of(isa, rows.clone()).unwrap(), view.width(), cells, job)
            }
        };
        let coder =
            Coder { code, grain: self.grain, shape: isa.shape(), coarseness: self.coarseness };
        let centres = centres.unwrap();
        let walls = Walls::new(isa, &centres, p).unwrap();
        let design = Design {
            view,
            centres,
            walls,
            coder,
            drafted: self.projected && self.seed.is_multiple_of(2),
            shares: true,
        };
        let screen = Screen::new(&problem, design, job).unwrap();
        let keys = queries
            .chunks(width)
            .map(|query| rows.chunks(width).map(|row| key(query, row, p, weights.as_deref())))
            .map(Iterator::collect)
            .collect();
        Built { name: format!("{} {self:?}", isa.name()), screen, points, distance, queries, keys }
    }
}

/// With a query's limit at a row's own key, nothing may rule that row out: not its cell's wall, its
/// tile's ring, its score, its band's cut, nor the bound with which it waits.
fn check_pairs(case: Case) {
    for isa in Isa::allowed().unwrap() {
        let Built { name, screen, queries, keys, .. } = &case.build(isa);
        let (p, width, line, tiles) =
            (screen.view.p, screen.view.width(), screen.line(), screen.tiles());
        let (mut placed, mut reaches) = (Vec::new(), Vec::new());
        let views = screen
            .view
            .see(isa, queries.chunks(case.width), &mut placed, &mut reaches)
            .unwrap()
            .unwrap_or(placed);
        let mut found: Vec<_> = keys.iter().map(|_| Collector::new(1, isa).unwrap()).collect();
        let mut kits: Vec<_> = keys.iter().map(|_| Kit::default()).collect();
        let points = queries.chunks(case.width).zip(&mut found);
        let mut queries: Vec<_> = points.map(|(point, found)| Query { point, found }).collect();
        let cells = screen.cells.len();
        let mut gaps = vec![0.0; keys.len() * cells];
        for (gaps, view) in gaps.chunks_mut(cells).zip(views.chunks(width)) {
            screen.centres.distances(isa, view, p, gaps);
        }
        let mut probes: Vec<_> = (queries.iter_mut().zip(&mut kits))
            .zip(views.chunks(width).zip(reaches.iter().copied()))
            .zip(gaps.chunks(cells))
            .map(|(((query, kit), view), gaps)| {
                let outlook = screen.walls.outlook(gaps, lanes::norm(view.0, 2.0));
                Probe::new(query, view, (p, outlook), kit).unwrap()
            })
            .collect();
        let mut probes: Vec<_> = probes.iter_mut().collect();

        let mut pairs = 0;
        for (number, cell) in screen.cells.iter().enumerate() {
            for probe in &mut probes {
                probe.terms = screen.coder.query(&cell.frame, probe.view, probe.coded);
                probe.centre_gap = probe.outlook.gaps[number];
            }
            let mut first = 0;
            for group in groups(&mut probes) {
                for tile in cell.tiles.clone() {
                    let mut scores = vec![0; line * group.len()];
                    let task = Task::Sample { stride: 1, scores: &mut scores };
                    sweep(isa, &tiles, tile..tile + 1, task, group).unwrap();
                    let rows = tiles.rows[tile * line..][..line].iter().enumerate();
                    for (lane, &row) in rows.filter(|&(_, &row)| row != u32::MAX) {
                        for (query, probe) in (first..).zip(group.iter_mut()) {
                            probe.radius = reaches[query].of(keys[query][row as usize]);
                            probe.waiting.clear();
                        }
                        sweep(isa, &tiles, tile..tile + 1, Task::Sift { stride: None }, group)
                            .unwrap();
                        for (q, probe) in group.iter().enumerate() {
                            let score = f32::from_bits(scores[q * line + lane]);
                            let fault = fault(probe, p, screen.rings[tile], score, row);
                            let fault =
                                fault
                                    .or((!probe.needs(number, screen.outers[number]))
                                        .then_some("cell"));
                            assert_eq!(fault, None, "query {}, row {row}, {name}", first + q);
                            pairs += 1;
                        }
                    }
                }
                first += group.len();
            }
        }
        assert_eq!(pairs, case.rows * case.queries, "{name}");
    }
}

/// What would rule out a row that is at the probe's limit.
fn fault(probe: &Probe, p: f64, tile: [f32; 2], score: f32, row: u32) -> Option<&'static str> {
    let ([inner, outer], rows, bounds) =
        (ring(probe), probe.waiting.rows(), probe.waiting.bounds());
    let largest = (raise(probe.radius, p) * (1.0 + SUM_SLACK)) as f32;
    let waiting = rows.iter().position(|&other| other == row);
    let checks = [
        ("ring", inner <= tile[1].into() && outer >= tile[0].into()),
        ("score", score <= probe.cut()),
        ("sift", waiting.is_some()),
        ("bound", waiting.is_some_and(|at| f32::from_bits(bounds[at] as u32) <= largest)),
    ];
    checks.into_iter().find(|check| !check.1).map(|check| check.0)
}

/// Whole searches, in one share and in several, against the reference.
fn check_searches(case: Case, ks: &[usize]) {
    for isa in Isa::allowed().unwrap() {
        let Built { name, screen, points, distance, queries, keys } = &case.build(isa);
        let all: Vec<_> = keys.iter().map(|keys| ranked(keys.iter().copied())).collect();
        for (&k, of) in ks.iter().zip([2, 1, 3].into_iter().cycle()) {
            let limit = |all: &[(f64, u32)]| match k {
                usize::MAX => all[case.rows / 4].0,
                _ => f64::INFINITY,
            };
            let mut merged = vec![Vec::new(); all.len()];
            for number in 0..of {
                let mut found: Vec<_> =
                    all.iter().map(|_| Collector::new(k, isa).unwrap()).collect();
                found.iter_mut().zip(&all).for_each(|(found, all)| found.restart(limit(all)));
                let pairs = queries.chunks(case.width).zip(&mut found);
                let mut queries: Vec<_> =
                    pairs.map(|(point, found)| Query { point, found }).collect();
                let share = Share { number, of };
                screen.search(points, distance, share, &mut queries, &job()).unwrap();
                for (merged, found) in merged.iter_mut().zip(&mut found) {
                    merged.extend_from_slice(found.finish().unwrap());
                }
            }
            for (query, (merged, all)) in merged.iter_mut().zip(&all).enumerate() {
                merged.sort_by_key(|neighbor| neighbor.rank());
                let got: Vec<_> = merged.iter().take(k).map(|n| (n.key, n.row)).collect();
                let wanted = &all[..all.partition_point(|pair| pair.0 <= limit(all)).min(k)];
                assert_eq!(got, wanted, "query {query}, k {k}, {of} shares, {name}");
            }
        }
    }
}

#[test]
fn bounds_hold_for_every_pair() {
    Case::varied(40, 4).into_iter().for_each(check_pairs);
}

#[test]
fn bounds_hold_where_sums_are_largest() {
    for code in CODES {
        for width in WIDTHS {
            check_pairs(Case::plain(Data::Signs, code, (8, 6, width)));
        }
        check_pairs(Case::plain(Data::Signs, code, (2, 2, MOST_FEATURES)));
    }
}

#[test]
fn bounds_hold_where_rounding_errors_add_up() {
    for code in CODES {
        for coarseness in [1e-5, 1e-3, 0.02, 0.1] {
            for width in [2, 16, 70] {
                check_pairs(Case {
                    coarseness,
                    ..Case::plain(Data::Halfway, code, (12, 9, width))
                });
            }
        }
    }
}

/// One feature is coded exactly, so with next to no λ only the allowance for float32 is left.
#[test]
fn bounds_allow_for_their_own_rounding() {
    for (code, seed) in CODES.into_iter().flat_map(|code| (0..40).map(move |seed| (code, seed))) {
        check_pairs(Case {
            coarseness: 1e-10,
            seed,
            ..Case::plain(Data::Uniform, code, (5, 2, 1))
        });
    }
}

#[test]
fn bounds_hold_for_a_query_at_the_centre_and_rows_far_off() {
    for code in CODES {
        for width in [5, 70] {
            check_pairs(Case::plain(Data::Outliers, code, (150, 2, width)));
        }
    }
}

#[test]
fn bounds_hold_in_bands_of_several_tiles() {
    for code in CODES {
        check_pairs(Case::plain(Data::Uniform, code, (8300, 2, 3)));
    }
}

#[test]
fn every_design_finds_the_reference_neighbors() {
    for case in Case::varied(200, 3) {
        check_searches(case, &[1, 5, 20, usize::MAX, 190]);
    }
}

#[test]
fn sampled_tiles_are_searched_once() {
    for code in CODES {
        let case = Case::plain(Data::Grid, code, (9000, 7, 9));
        check_searches(case, &[1, 3, 7]);
        check_searches(Case { data: Data::Clusters, cells: 2, ..case }, &[1, 3, 7]);
    }
}

#[test]
fn a_share_of_very_wide_rows_has_a_tile_to_sample() {
    check_searches(Case::plain(Data::Uniform, CODES[1], (128, 2, 40_000)), &[1]);
}

/// On a line the bound is tight for a row on a wall, and some rows fall on its wrong side.
#[test]
fn walls_allow_for_rows_in_the_wrong_cell() {
    check_pairs(Case { cells: 30, ..Case::plain(Data::Uniform, CODES[0], (20_000, 24, 1)) });
}
