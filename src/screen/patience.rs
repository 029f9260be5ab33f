//! Judging when a query should give up on the screen, and be scanned. All costs are guesses, in cycles.

use super::probe::{Probe, WAITING_CYCLES};
use super::recheck::{exact_cycles, miss_cycles};
use crate::distance::Distance;
use crate::points::Points;
use crate::scan::row_cycles;

/// The share of a scan's cost that a query may waste before it gives up.
const PATIENCE: f64 = 0.1;
/// The same for the first few of a block to run out of patience. A scan for so few costs several
/// times as much for each, since they do not share the reading of the rows.
const INDULGENCE: f64 = 0.7;
/// One query in this many may be indulged.
const INDULGED: usize = 16;
/// The share of a scan's pace that re-checks may cost. Giving up late pays for both.
const THRIFT: f64 = 0.65;

/// For one block of queries.
pub struct Patience {
    /// The costs of a whole scan, of the re-checks that a tile may cause, and of one in vain.
    scan: f64,
    tile: f64,
    miss: f64,
    /// The cost of the re-checks that are no sign of trouble.
    expected: f64,
    /// How many more queries may overrun their patience.
    indulgences: usize,
}

impl Patience {
    pub fn new(
        (points, distance, drafted): (&Points, &Distance, bool),
        (rows, tile_rows): (usize, usize),
        (queries, k): (usize, usize),
    ) -> Self {
        let (row, exact) = (row_cycles(distance, points.width()), exact_cycles(points, distance));
        let (scan, tile) = (rows as f64 * row, THRIFT * tile_rows as f64 * row);
        let expected = match k {
            usize::MAX => 256.0 * exact,
            _ => (2 * k) as f64 * exact + (PATIENCE * scan).min((4 * k + 64) as f64 * exact),
        };
        let miss = miss_cycles(points, distance, drafted);
        Self { scan, tile, miss, expected, indulgences: queries.div_ceil(INDULGED) }
    }

    /// The most rows worth keeping from a sample.
    pub fn most_kept(&self) -> usize {
        (self.expected / self.miss + INDULGENCE * self.scan / (2.0 * WAITING_CYCLES)) as usize
    }

    /// Whether a round that re-checked `count` of the rows that `waited`, for these `cycles`, spared
    /// so few of the others that those `left` will cost more than a scan.
    pub fn is_stuck(&self, (count, cycles): (usize, f64), waited: usize, left: usize) -> bool {
        5 * left > 4 * (waited - count) && left as f64 * cycles > self.scan * count as f64
    }

    /// Makes a probe give up if its re-checks have cost more than scanning the tiles passed so far,
    /// by more than our patience. The tiles that are `out_of_reach` count as passed.
    #[inline(always)]
    pub fn judge(&mut self, probe: &mut Probe, out_of_reach: impl Fn(&Probe) -> usize) {
        let cycles = probe.spent + (probe.waiting.len() / 3) as f64 * self.miss;
        let waste = cycles - self.expected - probe.tiles_passed as f64 * self.tile;
        while !probe.gave_up {
            let patience = if probe.is_indulged { INDULGENCE } else { PATIENCE };
            let over = waste - patience * THRIFT * self.scan;
            if over <= 0.0 || over <= out_of_reach(probe) as f64 * self.tile {
                return;
            }
            if probe.is_indulged || self.indulgences == 0 {
                probe.gave_up = true;
            } else {
                (probe.is_indulged, self.indulgences) = (true, self.indulgences - 1);
            }
        }
    }
}
