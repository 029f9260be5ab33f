//! Pricing a screen, by counting what its bounds would leave of the pairs between the planner's
//! probes and a sample of the rows.

use super::cells::Centres;
use super::codes::{Code, Coded, Coder, Frame, Grain};
use super::design::Design;
use super::lanes::{apart, norm, reduce};
use super::projection::Projection;
use super::recheck::{exact_cycles, is_rough, miss_cycles};
use super::view::View;
use super::visit::seed_rows;
use super::walls::Walls;
use crate::buffer::{collected, filled};
use crate::distance::raise;
use crate::error::Result;
use crate::plan::Problem;
use crate::pool::Job;
use crate::simd::dispatch;

pub const COMPONENTS: [usize; 9] = [16, 32, 48, 64, 96, 128, 160, 192, 256];
/// A finer design must promise this much of the best cost so far, since it is slower to build.
pub const WORTHWHILE: f64 = 0.9;
/// Another grain must leave less than this share of the rounding error.
const FINER: f64 = 0.65;
/// A draft errs by about 0.7% of its length, so that must not be many times the k-th distance.
const DRAFT_REACH: f64 = 2.5;
/// A guess at the cycles to take a survivor out of a tile and keep it waiting.
const SURVIVOR_CYCLES: f64 = 120.0;
/// Scoring a row in full costs about as much as sweeping this many more bytes.
const SCORING_BYTES: f64 = 65.0;

/// For an average query: the rows that it sweeps, those that survive, and the cells that it visits.
#[derive(Clone, Copy, Default)]
struct Counts {
    swept: f64,
    survivors: f64,
    /// The survivors that are not at home.
    abroad: f64,
    visits: f64,
}

/// The probes and sampled rows as one view shows them.
pub struct Scene<'a> {
    problem: &'a Problem<'a>,
    view: View,
    probes: Vec<f64>,
    rows: Vec<f64>,
    /// For each probe, the distance to its k-th neighbour, and to each sampled row.
    radii: &'a [f64],
    gaps: Vec<f64>,
}

impl<'a> Scene<'a> {
    pub fn new(
        problem: &'a Problem,
        view: View,
        probes: Vec<f64>,
        rows: Vec<f64>,
        radii: &'a [f64],
        job: &Job,
    ) -> Result<Self> {
        let width = view.width();
        let mut gaps = filled(radii.len() * (rows.len() / width), 0.0)?;
        let tasks = gaps.chunks_mut(rows.len() / width).zip(probes.chunks(width));
        job.each(radii.len() * rows.len() / 2, tasks, |(gaps, probe)| {
            Ok(view.distances(problem.isa, probe, &rows, gaps))
        })?;
        Ok(Self { problem, view, probes, rows, radii, gaps })
    }

    fn sampled(&self) -> usize {
        self.gaps.len() / self.radii.len()
    }

    /// The training rows that one sampled pair stands for, in the cost of an average query.
    fn weight(&self) -> f64 {
        self.problem.rows.len() as f64 / self.gaps.len() as f64
    }

    /// The mean ratio of the k-th neighbour's distance to that of a row far off.
    pub fn contrast(&self) -> f64 {
        let ratio = |(gaps, radius): (&[f64], &f64)| {
            let mut gaps = gaps.to_vec();
            let far = gaps.len() * 3 / 4;
            (radius / *gaps.select_nth_unstable_by(far, f64::total_cmp).1).min(1.0)
        };
        self.gaps.chunks(self.sampled()).zip(self.radii).map(ratio).sum::<f64>()
            / self.radii.len() as f64
    }

    /// The cycles to sweep one row.
    fn sweep_cycles(&self, code: Code, width: usize) -> f64 {
        let per_word = if code == Code::LargestGap { 8 } else { 4 };
        let finishing = if code.is_banded(width) { 6 } else { 12 };
        (code.words(width) * per_word + finishing * code.lanes()) as f64
            / self.problem.isa.shape().bytes_per_cycle
    }

    pub fn whole_sweep_cycles(&self) -> f64 {
        self.problem.rows.len() as f64 * self.sweep_cycles(Code::Bytes, self.view.width())
    }

    fn miss_cycles(&self, drafted: bool) -> f64 {
        SURVIVOR_CYCLES + miss_cycles(self.problem.points, self.problem.distance, drafted)
    }

    /// Whether drafts would rule out most of this many survivors of a projection.
    fn drafts_pay(&self, survivors: f64) -> bool {
        let probes = self.probes.chunks(self.view.width()).zip(self.radii);
        let fine = probes.filter(|&(probe, radius)| norm(probe, 2.0) < DRAFT_REACH * radius);
        is_rough(self.problem.points, self.problem.distance)
            && survivors > (4 * self.problem.k + 40) as f64
            && 2 * fine.count() > self.radii.len()
    }

    /// This scene under as many of the directions as promise the least work.
    pub fn projected(&self, projection: Projection, job: &Job) -> Result<Self> {
        let (isa, most) = (self.problem.isa, projection.components());
        let (probes, rows) =
            (projection.apply(isa, &self.probes)?, projection.apply(isa, &self.rows)?);
        let mut each = filled(self.radii.len(), [0.0; COMPONENTS.len()])?;
        let tasks = each.iter_mut().zip(probes.chunks(most).zip(self.radii));
        job.each(self.gaps.len() * 60, tasks, |(survivors, (probe, radius))| {
            dispatch!(isa, _ => {
                for row in rows.chunks(most) {
                    let (mut key, mut start) = (0.0, 0);
                    for (survivors, end) in survivors.iter_mut().zip(COMPONENTS).filter(|&(_, end)| end <= most) {
                        key += reduce::<_, 8>(&probe[start..end], &row[start..end], |a, b| (a - b) * (a - b), |a, b| a + b);
                        // The codes will lose a few percent more.
                        if key > 1.05 * radius * radius {
                            break;
                        }
                        (*survivors, start) = (*survivors + self.weight(), end);
                    }
                }
            });
            Ok(())
        })?;
        let survivors = (0..COMPONENTS.len()).map(|i| each.iter().map(|one| one[i]).sum::<f64>());
        let cycles = |&(components, survivors): &(usize, f64)| {
            self.problem.rows.len() as f64 * self.sweep_cycles(Code::Bytes, components)
                + survivors * self.miss_cycles(self.drafts_pay(survivors))
        };
        let choices =
            COMPONENTS.into_iter().zip(survivors).filter(|&(components, _)| components <= most);
        let components =
            choices.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).map_or(most, |choice| choice.0);
        let first = |views: &[f64]| {
            collected(views.chunks(most).flat_map(|view| &view[..components]).copied())
        };
        let mut view = self.view.clone();
        view.projection = Some(projection.first(components));
        Self::new(self.problem, view, first(&probes)?, first(&rows)?, self.radii, job)
    }

    /// The best code with about this many cells.
    pub fn best(&self, cells: usize, job: &Job) -> Result<(Design, f64)> {
        let (isa, p, width) = (self.problem.isa, self.view.p, self.view.width());
        let centres = if cells == 1 {
            Centres::single(isa, &self.rows, width)?
        } else {
            Centres::many(isa, &self.rows, width, cells, job)?
        };
        let homes = centres.nearest_of_all(isa, &self.rows, job)?;
        let centre = |cell: u32| &centres.views[cell as usize * width..][..width];
        let offsets = collected(
            self.rows.chunks(width).zip(&homes).map(|(row, &cell)| apart(row, centre(cell), p)),
        )?;
        let walls = Walls::new(isa, &centres, p)?;
        let coders = Code::for_power(p).iter().map(|&code| self.coder(code, &centres, &homes));
        let coders = coders.collect::<Result<Vec<_>>>()?;

        let mut each = filled(self.radii.len() * coders.len(), Counts::default())?;
        let cycles = self.gaps.len() * 10 + self.probes.len() * centres.count() / 3;
        job.each(cycles, each.chunks_mut(coders.len()).enumerate(), |(probe, counts)| {
            self.count(probe, (&centres, &walls), (&homes, &offsets), &coders, counts)
        })?;

        let mut best: Option<(Coder, f64, f64, bool)> = None;
        for (number, &coder) in coders.iter().enumerate() {
            let all = each[number..].iter().step_by(coders.len());
            let counts = all.fold(Counts::default(), |sum, one| Counts {
                swept: sum.swept + one.swept,
                survivors: sum.survivors + one.survivors,
                abroad: sum.abroad + one.abroad,
                visits: sum.visits + one.visits,
            });
            let drafted = self.view.projection.is_some() && self.drafts_pay(counts.survivors);
            let (cycles, sweeping) = self.cycles(coder.code, centres.count(), counts, drafted);
            if best.is_none_or(|(_, least, ..)| cycles < WORTHWHILE * least) {
                best = Some((coder, cycles, sweeping, drafted));
            }
        }
        let (coder, cycles, sweeping, drafted) = best.expect("the power has a code");
        Ok((
            Design {
                view: self.view.clone(),
                centres,
                walls,
                coder,
                drafted,
                shares: 3.0 * sweeping > cycles,
            },
            cycles,
        ))
    }

    /// One probe's part in the counts under each coder. `homes` and `offsets` give each sampled
    /// row's cell, and its distance from that centre.
    fn count(
        &self,
        probe: usize,
        (centres, walls): (&Centres, &Walls),
        (homes, offsets): (&[u32], &[f64]),
        coders: &[Coder],
        counts: &mut [Counts],
    ) -> Result<()> {
        let (p, width, radius) = (self.view.p, self.view.width(), self.radii[probe]);
        let mut centre_gaps = filled(centres.count(), 0.0)?;
        centres.distances(
            self.problem.isa,
            &self.probes[probe * width..][..width],
            p,
            &mut centre_gaps,
        );
        let outlook = walls.outlook(&centre_gaps, 0.0);
        let open = collected((0..centres.count()).map(|cell| !outlook.hides(cell, radius)))?;
        let (mut visited, mut swept) = (filled(centres.count(), false)?, 0);
        // A grid's step is about a hundredth of its cell's extent in one feature.
        let on_grid = if p == 1.0 { 0.012 } else { 0.008 };
        let gaps = &self.gaps[probe * self.sampled()..];
        for ((&gap, &offset), &cell) in gaps.iter().zip(offsets).zip(homes) {
            let (cell, centre_gap) = (cell as usize, centre_gaps[cell as usize]);
            let near = ((centre_gap - offset).abs() <= radius) & open[cell];
            swept += usize::from(near);
            visited[cell] |= near;
            for (coder, counts) in coders.iter().zip(&mut *counts) {
                let slack = if coder.code.is_dot() {
                    2.0 * coder.coarseness * (centre_gap * centre_gap + offset * offset)
                } else {
                    2.0 * on_grid * offset
                };
                if near & (raise(gap, p) - slack <= raise(radius, p)) {
                    counts.survivors += self.weight();
                    counts.abroad += if cell == outlook.home { 0.0 } else { self.weight() };
                }
            }
        }
        let visits =
            visited.iter().filter(|&&visited| visited).count() as f64 / self.radii.len() as f64;
        for counts in counts {
            (counts.swept, counts.visits) = (swept as f64 * self.weight(), visits);
        }
        Ok(())
    }

    /// A guess at the cycles for a query, and at those of them that go on sweeping.
    fn cycles(&self, code: Code, cells: usize, counts: Counts, drafted: bool) -> (f64, f64) {
        let Problem { points, distance, rows, .. } = *self.problem;
        let (features, width, k) = (points.width(), self.view.width(), self.problem.k as f64);
        let home = (rows.len() / cells) as f64;
        let homes_per_seed = (home / seed_rows(self.problem.k, code.words(width)) as f64).max(1.0);
        let seeding =
            home / homes_per_seed * SCORING_BYTES / self.problem.isa.shape().bytes_per_cycle;
        let rechecking = if self.view.projection.is_none() && homes_per_seed < 2.0 {
            // Every row at home is scored, so the winners go straight to the reference.
            let others = (counts.survivors - k).max(0.0);
            others * (SURVIVOR_CYCLES / 3.0 + miss_cycles(points, distance, false))
        } else {
            // Each time that the rows seen grow e-fold, another k or so are the best for a while.
            // A projection also leaves many of the others waiting for a while.
            let waiting = if self.view.projection.is_some() { 0.6 * counts.survivors } else { 0.0 };
            let passing =
                k * (self.miss_cycles(drafted) + SURVIVOR_CYCLES) + waiting * SURVIVOR_CYCLES;
            // Drafts leave the limit a little loose.
            let survivors = counts.survivors * if drafted { 1.3 } else { 1.0 };
            survivors * self.miss_cycles(drafted) + passing * homes_per_seed.ln()
        };
        let projecting = if self.view.projection.is_some() { features * width / 6 } else { 0 };
        let preparing = cells * (width / 3 + 30) + projecting + 2 * features + 1000;
        // Winners at home are displaced by those of other cells.
        let keeping = 100.0 + 500.0 * counts.abroad / counts.survivors.max(1.0);
        let sweeping = 1.3 * counts.swept * self.sweep_cycles(code, width);
        let others = seeding
            + rechecking
            + counts.visits * (2 * width + 400) as f64
            + k * (keeping + exact_cycles(points, distance));
        (sweeping + others + preparing as f64, sweeping)
    }

    /// The coder whose bound is tightest for the typical sampled row.
    fn coder(&self, code: Code, centres: &Centres, homes: &[u32]) -> Result<Coder> {
        let (width, isa) = (self.view.width(), self.problem.isa);
        let mut coded = Coded::new(width)?;
        let mut measured = |grain| {
            let coder = Coder { code, grain, shape: isa.shape(), coarseness: 1.0 };
            let measure = |(row, &cell): (&[f64], &u32)| {
                let frame =
                    Frame::new(&coder, &centres.views[cell as usize * width..][..width], &[]);
                dispatch!(isa, _ => coder.row(&frame, row, 0.0, &mut coded));
                coded.coarseness()
            };
            let sample = self.rows.chunks(width).zip(homes).step_by(self.sampled().div_ceil(15));
            let mut seen = collected(sample.map(measure))?;
            seen.sort_by(f64::total_cmp);
            Ok::<_, crate::Error>(Coder { coarseness: seen[seen.len() / 2], ..coder })
        };
        let mut best = measured(Grain::Plain)?;
        if code == Code::Bytes {
            // Whole rows have no error, but other queries need a λ not far below their own.
            let least = best.coarseness / 4.0;
            for grain in [Grain::Whole(self.view.unit.recip() as f32), Grain::Mixed] {
                let other = measured(grain)?;
                if other.coarseness < FINER * best.coarseness {
                    best = Coder { coarseness: other.coarseness.max(least), ..other };
                }
            }
        }
        Ok(Coder { coarseness: best.coarseness.clamp(1e-5, 0.1), ..best })
    }
}
