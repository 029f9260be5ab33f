//! That a screen does little work, by its own count.

use super::*;

#[test]
fn an_outlier_does_not_blunt_the_codes_of_its_band() {
    for (isa, seed) in
        Isa::allowed().unwrap().into_iter().flat_map(|isa| (0..4).map(move |seed| (isa, seed)))
    {
        let case = Case { seed, ..Case::plain(Data::HeavyTails, CODES[0], (3000, 40, 12)) };
        let Built { name, screen, points, distance, queries, .. } = &case.build(isa);
        let mut found: Vec<_> = (0..40).map(|_| Collector::new(10, isa).unwrap()).collect();
        let pairs = queries.chunks(case.width).zip(&mut found);
        let mut queries: Vec<_> = pairs.map(|(point, found)| Query { point, found }).collect();
        let workspace = &mut Workspace::default();
        let given_up =
            screen.screen(points, distance, Share::WHOLE, &mut queries, workspace, &job());
        assert!(given_up.unwrap().len() <= 4, "{name}");
        assert!(workspace.spent < 40.0 * 3000.0 * row_cycles(distance, 12) / 2.0, "{name}");
    }
}

/// The planner's own screen for these rows, and what it spends on the queries over a scan's cost.
fn planned(rows: &[f64], queries: &[f64], width: usize, name: &str, isa: Isa) -> (Screen, f64) {
    let distance = Distance::new(name, 2.0, None, None).unwrap();
    let points = points(rows, width, &distance);
    let rows: Vec<_> = (0..points.store.rows as u32).collect();
    let (stretch, k, leaf_rows) = (&vec![1.0; width], 10, 32);
    let problem =
        Problem { points: &points, rows: &rows, distance: &distance, stretch, k, leaf_rows, isa };
    let probes = problem.probes(&job()).unwrap();
    let (design, _) = design(&problem, 2.0, &probes, &job()).unwrap().unwrap();
    let screen = Screen::new(&problem, design, &job()).unwrap();
    let (workspace, count) = (&mut Workspace::default(), queries.len() / width);
    let queries = self::points(queries, width, &distance).gather(&rows[..count]).unwrap();
    let search = |queries: &mut [Query]| {
        screen.screen(&points, &distance, Share::WHOLE, queries, workspace, &job()).map(drop)
    };
    problem.answer(&queries, k, search).unwrap();
    let spent = workspace.spent / ((count * rows.len()) as f64 * row_cycles(&distance, width));
    (screen, spent)
}

#[test]
fn the_grain_follows_the_data() {
    let (random, width) = (&mut Rng::with_seed(0), 512);
    let uniform: Vec<_> = (0..3000 * width).map(|_| random.f64()).collect();
    for isa in Isa::allowed().unwrap() {
        let grain = |shape: fn(f64) -> f64| {
            let rows: Vec<_> = uniform.iter().copied().map(shape).collect();
            planned(&rows, &rows[..width], width, "minkowski", isa).0.coder.grain
        };
        assert_eq!(grain(|value| value), Grain::Plain);
        assert!(matches!(grain(|value| (value * 9.0).floor()), Grain::Whole(_)));
        assert_eq!(grain(|value| value.powf(-0.45)), Grain::Mixed);
    }
}

#[test]
fn queries_that_tie_with_every_row_give_up_early() {
    let (random, width) = (&mut Rng::with_seed(0), 200);
    // The rows are nearly parallel, and the queries are not.
    let rows: Vec<_> = (0..500 * width).map(|_| 1e4 + random.f64()).collect();
    let queries: Vec<_> = (0..96 * width).map(|_| random.f64() - 0.5).collect();
    for isa in Isa::allowed().unwrap() {
        let spent = planned(&rows, &queries, width, "cosine", isa).1;
        assert!(spent < 0.3, "{spent} of a scan with {}", isa.name());
    }
}
