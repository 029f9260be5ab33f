//! The plain scan: every row against every query, in float64.
//!
//! A tile of rows is turned into columns once, and stays in cache while a block of queries passes.

use std::array::from_fn;

use crate::buffer::Buffer;
use crate::collect::OFFER;
use crate::distance::{Distance, Family, with_family};
use crate::error::Result;
use crate::matrix::Element;
use crate::points::{Points, Query};
use crate::pool::Job;
use crate::simd::{Isa, Simd, dispatch};

/// Rows in a tile: enough sums side by side to hide the latency of adding in order.
pub const TILE: usize = OFFER;
/// Terms between looks at the stop flag.
const TERMS_PER_CHECK: usize = 1 << 21;

/// A guess at the cycles that one row costs one query of a block.
pub fn row_cycles(distance: &Distance, width: usize) -> f64 {
    distance.term_cycles() * width as f64 + 0.4
}

/// Offers the first `count` rows of a tile, which is stored by column.
#[inline(always)]
pub fn offer_tile<S: Simd, F: Family, T: Element>(
    s: S,
    family: F,
    (columns, rows, count): (&[[T; TILE]], &[u32; TILE], usize),
    query: &mut Query,
) {
    let mut keys = tile_keys(family, columns, query.point);
    if F::ROUGH {
        for (lane, key) in keys.iter_mut().enumerate().take(count) {
            if *key <= query.found.limit() {
                *key = family.exact(query.point, columns.iter().map(|column| column[lane].widen()));
            }
        }
    }
    query.found.offer_tile(s, &keys, rows, count);
}

#[inline(always)]
pub fn tile_keys<T: Element>(
    family: impl Family,
    columns: &[[T; TILE]],
    point: &[f64],
) -> [f64; TILE] {
    family.keys(
        point,
        columns.iter().map(
            #[inline(always)]
            |column| widen(column),
        ),
    )
}

#[inline(always)]
fn widen<T: Element>(column: &[T; TILE]) -> [f64; TILE] {
    let mut wide = [0.0; TILE];
    crate::matrix::convert(column, &mut wide);
    wide
}

/// Offers each of `rows` to each query.
pub fn scan(
    isa: Isa,
    points: &Points,
    distance: &Distance,
    mut rows: impl Iterator<Item = u32>,
    queries: &mut [Query],
    job: &Job,
) -> Result<()> {
    let mut columns = Buffer::<[f64; TILE]>::zeroed(points.width())?;
    let mut terms = 0;
    while let Some(first) = rows.next() {
        let (mut tile, mut count) = ([first; TILE], 1);
        for (slot, row) in tile[1..].iter_mut().zip(&mut rows) {
            (*slot, count) = (row, count + 1);
        }
        scan_tile(isa, points, distance, (&mut columns, &tile, count), queries);
        terms += TILE * points.width() * queries.len();
        if terms > TERMS_PER_CHECK {
            terms = 0;
            job.check()?;
        }
    }
    Ok(())
}

fn scan_tile(
    isa: Isa,
    points: &Points,
    distance: &Distance,
    (columns, rows, count): (&mut [[f64; TILE]], &[u32; TILE], usize),
    queries: &mut [Query],
) {
    dispatch!(isa, s => {
        for part in 0..count.div_ceil(8) {
            let eight = from_fn(|i| rows[8 * part + i]);
            points.columns(s, &eight, #[inline(always)] |j, values| columns[j].as_chunks_mut().0[part] = values);
        }
    });
    with_family!(distance, family => dispatch!(isa, s => {
        for query in queries.iter_mut() {
            offer_tile(s, family, (columns, rows, count), query);
        }
    }));
}
