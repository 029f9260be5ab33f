//! The keys that decide among survivors: ranges in float32, and whole numbers.

use super::*;
use crate::screen::rough::Rough;

#[test]
fn the_float32_range_holds_the_reference_key() {
    let random = &mut Rng::with_seed(0);
    for name in ["sqeuclidean", "cosine", "correlation"] {
        let distance = Distance::new(name, 2.0, None, None).unwrap();
        for (data, width) in Data::ALL.into_iter().flat_map(|d| [48, 63, 1000].map(|w| (d, w))) {
            // Float32 squares vanish at the first scale, and overflow at the last.
            for scale in [1e-23, 1e-14, 1.0, 1e19] {
                let mut rows = data.rows(8, width, random);
                rows.iter_mut().for_each(|value| *value *= scale);
                let points = points(&rows, width, &distance);
                let embedded = points.gather(&(0..8).collect::<Vec<_>>()).unwrap();
                let drafts = Drafts::new(Isa::best().unwrap(), &points, &embedded[..width], &job());
                for (drafts, spread) in [(None, 1e-4), (Some(&drafts.unwrap()), 0.04)] {
                    let (rough, mut narrow) = (Rough { points: &points, drafts }, vec![0.0; width]);
                    for query in embedded.chunks(width) {
                        let length = rough.place(query, &mut narrow);
                        for (row, point) in (0..).zip(embedded.chunks(width)) {
                            let [low, high] = rough.keys(row, &narrow, length);
                            let key = key(query, point, 2.0, None);
                            let case = (name, data, width, scale, drafts.is_some());
                            assert!(low <= key && key <= high, "{key} in {low}..={high}, {case:?}");
                            if (data, scale) == (Data::Uniform, 1.0)
                                && (key > 0.0 || drafts.is_none())
                            {
                                assert!(
                                    high - low <= spread * key + 1e-9,
                                    "{low}..={high}, {case:?}"
                                );
                            }
                        }
                    }
                }
            }
        }
    }
}

#[test]
fn whole_keys_are_the_reference_keys() {
    let random = &mut Rng::with_seed(0);
    for (isa, p) in Isa::allowed().unwrap().into_iter().flat_map(|isa| [(isa, 1.0), (isa, 2.0)]) {
        let distance = Distance::new("minkowski", p, None, None).unwrap();
        for width in [16, 31, 32, 33, 100, MOST_FEATURES] {
            let mut rows: Vec<f64> = (0..3 * width).map(|_| random.u8(..).into()).collect();
            rows[2 * width..].fill(255.0);
            let (points, mut bytes) = (points(&rows, width, &distance), whole::Bytes::default());
            let values = whole::rows_of_bytes(&points, &distance).unwrap();
            for point in [&rows[..width], &vec![0.0; width]] {
                bytes.clear();
                assert!(bytes.hold(isa, point).unwrap());
                let found = &mut Collector::new(3, isa).unwrap();
                let query = (&mut Query { point, found }, &bytes);
                dispatch!(isa, s => whole::offer(s, (&points, values, p), &[0, 1, 2], query));
                let got: Vec<_> = found.finish().unwrap().iter().map(|n| (n.key, n.row)).collect();
                assert_eq!(got, ranked(rows.chunks(width).map(|row| key(point, row, p, None))));
            }
            for other in [-1.0, 0.5, 1e-300, 256.0, 4_503_599_627_370_496.0] {
                bytes.clear();
                rows[width - 1] = other;
                assert!(!bytes.hold(isa, &rows[..width]).unwrap(), "{other}");
            }
        }
    }
}
