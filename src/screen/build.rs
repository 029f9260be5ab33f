//! Sorting rows into cells, and coding them into tiles.

use ndarray::ArrayViewMut2;

use super::codes::{Coded, Frame};
use super::design::Design;
use super::lanes::apart;
use super::view::View;
use super::{Cell, Screen};
use crate::buffer::{Buffer, collected, filled};
use crate::error::Result;
use crate::matrix::{convert, task_rows};
use crate::plan::Problem;
use crate::pool::Job;
use crate::simd::dispatch;

/// The views that set a cell's grid: trades the time to fit against how many rows are clamped.
const FRAME_SAMPLE: usize = 128;

/// The view of each row, by its place in the problem's rows.
struct Views<'a> {
    problem: &'a Problem<'a>,
    view: &'a View,
    /// Projected views are made once and kept while the screen is built.
    projected: Option<Buffer<f32>>,
}

impl<'a> Views<'a> {
    fn new(problem: &'a Problem<'a>, view: &'a View, job: &Job) -> Result<Self> {
        let mut views = Self { problem, view, projected: None };
        let Some(projection) = &view.projection else { return Ok(views) };
        let (features, width) = (problem.points.width(), view.width());
        let step = task_rows(features).max(256);
        let mut projected = Buffer::zeroed(problem.rows.len() * width)?;
        let tasks = projected.chunks_mut(step * width).enumerate();
        job.each_with(
            problem.rows.len() * features * width / 12,
            tasks,
            |(point, placed): &mut (Vec<f64>, Vec<f32>), (task, out)| {
                let count = out.len() / width;
                if placed.len() != count * features {
                    (*point, *placed) = (filled(features, 0.0)?, filled(count * features, 0.0)?);
                }
                dispatch!(problem.isa, _ => {
                    for (i, placed) in placed.chunks_exact_mut(features).enumerate() {
                        views.read(task * step + i, point);
                        convert(point, placed);
                    }
                });
                let placed =
                    ndarray::ArrayView2::from_shape((count, features), placed).expect("whole rows");
                let out = ArrayViewMut2::from_shape((count, width), out).expect("whole rows");
                Ok(projection.apply_narrow(problem.isa, placed, out))
            },
        )?;
        views.projected = Some(projected);
        Ok(views)
    }

    #[inline(always)]
    fn read(&self, place: usize, out: &mut [f64]) {
        match &self.projected {
            Some(projected) => convert(&projected[place * out.len()..], out),
            None => {
                self.problem.points.read(self.problem.rows[place], out);
                self.view.place(out);
            }
        }
    }

    #[inline(always)]
    fn prefetch(&self, place: usize) {
        if self.projected.is_none() {
            self.problem.points.prefetch(self.problem.rows[place]);
        }
    }
}

/// A row as it is sorted: its cell, the top bits of its distance from the centre, and its place.
struct Entry;

impl Entry {
    const PLACE_BITS: u32 = 32;
    const CELL_SHIFT: u32 = 55;

    fn pack(cell: u32, gap: f64, place: usize) -> u64 {
        u64::from(cell) << Self::CELL_SHIFT
            | u64::from((gap as f32).to_bits() >> 8) << Self::PLACE_BITS
            | place as u64
    }

    /// A range that holds the distance.
    fn gap(entry: u64) -> [f32; 2] {
        let bits = ((entry >> Self::PLACE_BITS) as u32) << 9 >> 1;
        [bits.saturating_sub(1), bits + 257].map(f32::from_bits)
    }
}

impl Screen {
    pub fn new(
        problem: &Problem,
        Design { view, centres, coder }: Design,
        job: &Job,
    ) -> Result<Self> {
        let (isa, count, width) = (problem.isa, problem.rows.len(), view.width());
        let views = Views::new(problem, &view, job)?;
        let centre = |cell: usize| &centres.views[cell * width..][..width];

        let (mut entries, step) = (Buffer::<u64>::zeroed(count)?, task_rows(width).clamp(64, 512));
        let cycles = count * (width * (2 + centres.count() / 12) + centres.count() + 30);
        job.each_with(cycles, entries.chunks_mut(step).enumerate(), |(block, cells): &mut (Vec<f64>, Vec<u32>), (task, entries)| {
            if cells.len() != entries.len() {
                (*block, *cells) = (filled(entries.len() * width, 0.0)?, filled(entries.len(), 0)?);
            }
            dispatch!(isa, _ => {
                for (i, out) in block.chunks_exact_mut(width).enumerate() {
                    views.read(task * step + i, out);
                }
            });
            centres.nearest(isa, block, cells)?;
            dispatch!(isa, _ => {
                for (i, (entry, &cell)) in entries.iter_mut().zip(&*cells).enumerate() {
                    let gap = apart(&block[i * width..][..width], centre(cell as usize), view.p);
                    *entry = Entry::pack(cell, gap, task * step + i);
                }
            });
            Ok(())
        })?;
        crate::select::sort(&mut entries, job)?;

        let line = coder.shape.lanes * coder.shape.wide;
        let (tile_rows, words) = (line / coder.code.lanes(), coder.code.words(width));
        let tile_len = tile_rows * words + 2 * line;
        let (mut cells, mut members, mut tile_count) = (Vec::new(), Vec::new(), 0);
        let mut rest = &entries[..];
        for number in 0..centres.count() {
            let (own, others) = rest.split_at(
                rest.partition_point(|entry| entry >> Entry::CELL_SHIFT == number as u64),
            );
            let tiles = tile_count..tile_count + own.len().div_ceil(tile_rows);
            (rest, tile_count) = (others, tiles.end);
            cells.push(Cell { tiles, frame: Frame::new(coder.code, centre(number), &[]) });
            members.push(own);
        }
        if !coder.code.is_dot() {
            job.each(
                cells.len() * FRAME_SAMPLE * width * 4,
                cells.iter_mut().zip(&members).enumerate(),
                |(number, (cell, own))| {
                    // The farthest few are left out, so that an outlier cannot stretch the grid.
                    let inner = &own[..own.len() - own.len().div_ceil(64)];
                    let chosen =
                        inner.iter().rev().step_by(inner.len().div_ceil(FRAME_SAMPLE).max(1));
                    let mut sample = filled(chosen.len() * width, 0.0)?;
                    sample
                        .chunks_mut(width)
                        .zip(chosen)
                        .for_each(|(out, &entry)| views.read(entry as u32 as usize, out));
                    Ok(cell.frame = Frame::new(coder.code, centre(number), &sample))
                },
            )?;
        }

        let mut tiles = Buffer::<u32>::zeroed(tile_count * tile_len)?;
        let (mut rows, mut rings) =
            (Buffer::zeroed(tile_count * line)?, Buffer::zeroed(tile_count)?);
        let step = task_rows(width * tile_rows);
        let mut rests = (&mut tiles[..], &mut rows[..], &mut rings[..]);
        let pieces = cells
            .iter()
            .zip(&members)
            .flat_map(|(cell, own)| own.chunks(step * tile_rows).map(move |piece| (cell, piece)));
        let tasks = collected(pieces.map(|(cell, piece)| {
            let count = piece.len().div_ceil(tile_rows);
            let tiles = rests.0.split_off_mut(..count * tile_len).unwrap_or_default();
            let rows = rests.1.split_off_mut(..count * line).unwrap_or_default();
            (cell, piece, tiles, rows, rests.2.split_off_mut(..count).unwrap_or_default())
        }))?;
        job.each(count * (width * 3 + 100), tasks.into_iter(), |(cell, piece, tiles, rows, rings)| {
            let (mut row_view, mut coded) = (filled(width, 0.0)?, Coded::new(width)?);
            let lanes = coder.code.lanes();
            rows.fill(u32::MAX);
            dispatch!(isa, _ => {
                for (number, own) in piece.chunks(tile_rows).enumerate() {
                    let (codes, rest) = tiles[number * tile_len..][..tile_len].split_at_mut(tile_rows * words);
                    rest[line..].fill(f32::INFINITY.to_bits());
                    rings[number] = [Entry::gap(own[0])[0], Entry::gap(own[own.len() - 1])[1]];
                    for (i, &entry) in own.iter().enumerate() {
                        let (place, lane) = (entry as u32 as usize, i * lanes);
                        if let Some(&ahead) = piece.get(number * tile_rows + i + 4) {
                            views.prefetch(ahead as u32 as usize);
                        }
                        views.read(place, &mut row_view);
                        let (scale, bias) = coder.row(&cell.frame, &row_view, &mut coded);
                        (rest[lane], rest[line + lane]) = (scale.to_bits(), bias.to_bits());
                        rows[number * line + lane] = problem.rows[place];
                        for first in 0..lanes {
                            for (out, word) in codes.chunks_exact_mut(line).zip(coded.words[first..].iter().step_by(lanes)) {
                                out[lane + first] = *word;
                            }
                        }
                    }
                }
            });
            Ok(())
        })?;
        drop(views);
        Ok(Self { isa, view, centres, coder, cells, tiles, rows, rings })
    }
}
