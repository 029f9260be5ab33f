//! Choosing a screen's projection and cells, from the scenes that are worth a look.

use super::cells::{Centres, MOST_CELLS};
use super::codes::{Code, Coder, MOST_FEATURES};
use super::projection::Projection;
use super::scene::{COMPONENTS, Scene, WORTHWHILE};
use super::view::View;
use super::walls::Walls;
use crate::buffer::collected;
use crate::distance::root;
use crate::error::Result;
use crate::plan::{Probes, Problem};
use crate::pool::Job;

/// With fewer rows or values, cells and projections cannot repay their cost for each query.
const FEWEST_ROWS: usize = 512;
const FEWEST_VALUES: usize = 1 << 17;
/// Where the k-th neighbour's distance is above this share of a typical one, no cell is ever skipped.
const CONTRAST: f64 = 0.62;
/// Nor does a projection help above this.
const PROJECTION_CONTRAST: f64 = 0.8;
const FEWEST_CELLS: usize = 6;

pub struct Design {
    pub(super) view: View,
    pub(super) centres: Centres,
    pub(super) walls: Walls,
    pub(super) coder: Coder,
    pub(super) drafted: bool,
    /// Whether sweeping is most of a lone query's work, so that threads can share it out.
    pub(super) shares: bool,
}

/// The cheapest screen and a guess at its cycles for a query, if the distance and data allow one.
pub fn design(
    problem: &Problem,
    p: f64,
    probes: &Probes,
    job: &Job,
) -> Result<Option<(Design, f64)>> {
    let (isa, count, features) = (problem.isa, problem.rows.len(), problem.points.width());
    if Code::for_power(p).is_empty() || features > MOST_FEATURES {
        return Ok(None);
    }
    let Some(view) = View::new(problem, p, &probes.points)? else { return Ok(None) };
    let radii = collected(probes.keys.iter().map(|&key| root(key, p) / view.unit))?;
    let sampled =
        |size: usize, seed| view.of(isa, problem.points.gather(&problem.sample(size, seed)?)?);
    let scene = |rows| {
        Scene::new(problem, view.clone(), view.of(isa, probes.points.clone())?, rows, &radii, job)
    };

    let glimpse = scene(sampled(128, 2)?)?;
    let contrast = glimpse.contrast();
    if count < FEWEST_ROWS || count * features < FEWEST_VALUES || contrast > PROJECTION_CONTRAST {
        return glimpse.best(1, job).map(Some);
    }
    // No more cells than leave their centres a small part of the index.
    let many = (count.isqrt() * 2 / 5).min(MOST_CELLS);
    let (few, cells) = (many / 4, if contrast > CONTRAST { 0 } else { many });
    // Few rows may have more clusters than that, if they are far apart.
    let most_cells =
        if contrast < CONTRAST / 2.0 && cells < 40 { (3 * cells).min(count / 40) } else { 0 };
    let plain = scene(sampled((count / 4).min(1024).max(12 * few.max(cells).max(most_cells)), 3)?)?;
    let mut best = plain.best(1, job)?;
    let flat = best.1;
    let mut consider = |scene: &Scene, counts: &[usize]| {
        for &cells in counts.iter().filter(|&&cells| cells == 1 || cells >= FEWEST_CELLS) {
            let other = scene.best(cells, job)?;
            if other.1 < WORTHWHILE * best.1 {
                best = other;
            }
        }
        Ok::<_, crate::Error>(best.1)
    };
    let most = COMPONENTS.into_iter().rfind(|&components| {
        2 * components <= features && components <= (count / 40).max(48).min(count / 16)
    });
    let mut least = flat;
    if let (2.0, Some(most @ 32..)) = (p, most) {
        let sample = sampled((count / 20).clamp(4 * most, 4096), 4)?;
        let projected = plain.projected(Projection::new(isa, sample, features, most, job)?, job)?;
        // A few cells give a good first limit cheaply; many keep clusters apart.
        least = consider(&projected, &[1, few, cells, most_cells])?;
    }
    // Cells of whole rows are slow to try, and seldom beat a small part of one sweep.
    if least > (flat / 4.0).min(plain.whole_sweep_cycles() / 3.0) && cells > 0 {
        consider(&plain, &[few, cells, most_cells])?;
    }
    Ok(Some(best))
}
