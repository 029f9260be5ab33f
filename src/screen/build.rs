//! Sorting rows into cells, and coding them into tiles.

use ndarray::Array2;

use super::codes::{Coded, Coder, Frame};
use super::design::Design;
use super::draft::Drafts;
use super::lanes::{apart, larger};
use super::projection::zeros;
use super::skim::Band;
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
/// These trade how tightly a band's one cut fits its rows against how often cuts are worked out.
const BANDS_PER_CELL: usize = 64;
const FEWEST_BAND_ROWS: usize = 128;
const MOST_BAND_TILES: usize = 32;
/// The most by which a band's shared step exceeds the median that its rows need. Outliers keep their
/// own, since theirs would round the other rows to nothing.
const COARSEST: f32 = 2.5;

/// The view of each row, by its place in the problem's rows.
struct Views<'a> {
    problem: &'a Problem<'a>,
    view: &'a View,
    /// Projected views are made once, and kept as `apply_packed` gives them during the build.
    projected: Option<(Buffer<i16>, Buffer<f32>)>,
}

impl<'a> Views<'a> {
    fn new(problem: &'a Problem<'a>, view: &'a View, job: &Job) -> Result<Self> {
        let mut views = Self { problem, view, projected: None };
        let Some(projection) = &view.projection else { return Ok(views) };
        let (features, width) = (problem.points.width(), view.width());
        let step = task_rows(features).max(256);
        let mut shorts = Buffer::zeroed(problem.rows.len() * width)?;
        let mut steps = Buffer::zeroed(problem.rows.len())?;
        let tasks = shorts.chunks_mut(step * width).zip(steps.chunks_mut(step)).enumerate();
        job.each_with(
            problem.rows.len() * features * width / 12,
            tasks,
            |(point, placed): &mut (Vec<f64>, Array2<f32>), (task, (shorts, steps))| {
                if placed.nrows() != steps.len() {
                    (*point, *placed) = (filled(features, 0.0)?, zeros(steps.len(), features)?);
                }
                dispatch!(problem.isa, _ => {
                    let lines = placed.as_slice_mut().unwrap_or_default().chunks_exact_mut(features);
                    for (i, placed) in lines.enumerate() {
                        views.read(task * step + i, point);
                        convert(point, placed);
                    }
                });
                projection.apply_packed(problem.isa, placed.view(), shorts, steps)
            },
        )?;
        views.projected = Some((shorts, steps));
        Ok(views)
    }

    #[inline(always)]
    fn read(&self, place: usize, out: &mut [f64]) {
        match &self.projected {
            Some((shorts, steps)) => {
                let (shorts, step) = (&shorts[place * out.len()..], f64::from(steps[place]));
                out.iter_mut().zip(shorts).for_each(|(out, &short)| *out = f64::from(short) * step);
            }
            None => {
                self.problem.points.read(self.problem.rows[place], out);
                self.view.place(out);
            }
        }
    }

    /// Reads the view of the first entry, and starts to fetch a later one.
    #[inline(always)]
    fn read_ahead(&self, entries: &[u64], out: &mut [f64]) {
        if let (None, Some(&ahead)) = (&self.projected, entries.get(4)) {
            self.problem.points.prefetch(self.problem.rows[ahead as u32 as usize]);
        }
        self.read(entries[0] as u32 as usize, out);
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
        Design { view, centres, walls, coder, drafted, shares }: Design,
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
        let (mut cells, mut members, mut tile_count) = (Vec::new(), Vec::new(), 0);
        let mut rest = &entries[..];
        for number in 0..centres.count() {
            let (own, others) = rest.split_at(
                rest.partition_point(|entry| entry >> Entry::CELL_SHIFT == number as u64),
            );
            let tiles = tile_count..tile_count + own.len().div_ceil(tile_rows);
            (rest, tile_count) = (others, tiles.end);
            cells.push(Cell { tiles, frame: Frame::new(&coder, centre(number), &[]) });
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
                    Ok(cell.frame = Frame::new(&coder, centre(number), &sample))
                },
            )?;
        }

        let mut codes = Buffer::zeroed(tile_count * tile_rows * words)?;
        let (mut terms, mut rows) =
            (Buffer::zeroed(tile_count * 2 * line)?, Buffer::zeroed(tile_count * line)?);
        let (mut rings, mut bands) = (Buffer::zeroed(tile_count)?, Buffer::zeroed(tile_count)?);
        let mut rest = Piece {
            codes: &mut codes,
            terms: &mut terms,
            rows: &mut rows,
            rings: &mut rings,
            bands: &mut bands,
        };
        let step = task_rows(width * tile_rows);
        let tasks = cells.iter().zip(&members).flat_map(|(cell, own)| {
            let firsts = cell.tiles.clone().step_by(step);
            firsts.zip(own.chunks(step * tile_rows)).map(move |(first, own)| (cell, first, own))
        });
        let tasks = collected(tasks.map(|(cell, first, own)| {
            (
                rest.split_off(own.len().div_ceil(tile_rows), line, tile_rows * words),
                cell,
                first,
                own,
            )
        }))?;
        job.each(count * (width * 3 + 100), tasks.into_iter(), |(piece, cell, first, own)| {
            dispatch!(isa, _ => piece.fill(&views, &coder, cell, first, own))
        })?;
        drop(views);
        let drafts =
            drafted.then(|| Drafts::new(isa, problem.points, &view.origin, job)).transpose()?;
        let outer = |cell: &Cell| {
            rings[cell.tiles.clone()].last().map_or(f64::NEG_INFINITY, |ring| ring[1].into())
        };
        let outers = collected(cells.iter().map(outer))?;
        Ok(Self {
            isa,
            view,
            centres,
            walls,
            coder,
            drafts,
            shares,
            cells,
            outers,
            codes,
            terms,
            rows,
            rings,
            bands,
        })
    }
}

/// Some tiles of one cell, to be filled.
struct Piece<'a> {
    codes: &'a mut [u32],
    terms: &'a mut [u32],
    rows: &'a mut [u32],
    rings: &'a mut [[f32; 2]],
    bands: &'a mut [Band],
}

impl<'a> Piece<'a> {
    fn split_off(&mut self, tiles: usize, line: usize, tile_words: usize) -> Self {
        fn front<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
            rest.split_off_mut(..len).unwrap_or_default()
        }
        Self {
            codes: front(&mut self.codes, tiles * tile_words),
            terms: front(&mut self.terms, tiles * 2 * line),
            rows: front(&mut self.rows, tiles * line),
            rings: front(&mut self.rings, tiles),
            bands: front(&mut self.bands, tiles),
        }
    }

    /// Codes the rows of `entries`. `first` is the number of this piece's first tile.
    #[inline(always)]
    fn fill(
        self,
        views: &Views,
        coder: &Coder,
        cell: &Cell,
        first: usize,
        entries: &[u64],
    ) -> Result<()> {
        let (width, lanes) = (views.view.width(), coder.code.lanes());
        let line = coder.shape.lanes * coder.shape.wide;
        let (tile_rows, tile_words) = (line / lanes, line / lanes * coder.code.words(width));
        let (mut view, mut coded) = (filled(width, 0.0)?, Coded::new(width)?);
        let band_tiles = (cell.tiles.len() / BANDS_PER_CELL)
            .clamp(FEWEST_BAND_ROWS / tile_rows, MOST_BAND_TILES);
        let mut steps = Vec::new();
        self.rows.fill(u32::MAX);
        for (number, own) in entries.chunks(band_tiles * tile_rows).enumerate() {
            let tiles = number * band_tiles..number * band_tiles + own.len().div_ceil(tile_rows);
            let mut step = 0.0;
            if coder.code.is_dot() && coder.code.is_banded(width) {
                steps.clear();
                for i in 0..own.len() {
                    views.read_ahead(&own[i..], &mut view);
                    steps.push(coder.step(&cell.frame, &view, &mut coded));
                }
                let median =
                    *steps.select_nth_unstable_by_key(own.len() / 2, |step| step.to_bits()).1;
                step =
                    steps.iter().fold(0.0, |most, &step| larger(most, step)).min(COARSEST * median);
            }
            let end = (first + tiles.end) as u32;
            let mut band = Band { end, scales: [f32::MAX, 0.0], least_bias: f32::MAX };
            for (tile, own) in tiles.clone().zip(own.chunks(tile_rows)) {
                let codes = &mut self.codes[tile * tile_words..][..tile_words];
                let (scales, biases) = self.terms[tile * 2 * line..][..2 * line].split_at_mut(line);
                biases.fill(f32::INFINITY.to_bits());
                self.rings[tile] = [Entry::gap(own[0])[0], Entry::gap(own[own.len() - 1])[1]];
                for (i, &entry) in own.iter().enumerate() {
                    views.read_ahead(&entries[tile * tile_rows + i..], &mut view);
                    let (scale, bias) = coder.row(&cell.frame, &view, step, &mut coded);
                    band.scales = [band.scales[0].min(scale), band.scales[1].max(scale)];
                    band.least_bias = band.least_bias.min(bias);
                    (scales[i * lanes], biases[i * lanes]) = (scale.to_bits(), bias.to_bits());
                    self.rows[tile * line + i * lanes] = views.problem.rows[entry as u32 as usize];
                    for lane in 0..lanes {
                        let words = coded.words[lane..].iter().step_by(lanes);
                        for (out, word) in codes.chunks_exact_mut(line).zip(words) {
                            out[i * lanes + lane] = *word;
                        }
                    }
                }
            }
            self.bands[tiles].fill(band);
        }
        Ok(())
    }
}
