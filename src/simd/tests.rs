//! Each operation of each instruction set against plain arithmetic, at the ends of its range.

use std::array::from_fn;

use fastrand::Rng;

use super::{Isa, Network, Simd, above, coarse, dispatch};

const ROUNDS: usize = 300;

/// Runs a check, compiled for each instruction set, on many seeded inputs.
macro_rules! for_each_isa {
    ($($test:ident: $check:ident,)*) => {$(
        #[test]
        fn $test() {
            for isa in Isa::allowed().unwrap() {
                println!("{}", isa.name());
                let random = &mut Rng::with_seed(0);
                (0..ROUNDS).for_each(|_| dispatch!(isa, s => $check(s, random)));
            }
        }
    )*};
}

for_each_isa! {
    words_move_and_add: words,
    byte_products_are_exact: byte_products,
    short_products_are_exact: short_products,
    gaps_are_exact: gaps,
    sums_compare_as_signed: sums,
    scores_round_once_or_twice: scores,
    floats_compare_as_numbers: floats,
    keys_compare_and_transpose: keys,
    a_ladder_stays_sorted: ladder,
    the_network_sorts: network,
    labels_keep_their_lanes: labels,
}

/// Numbers in a range, half of them at one of its ends; now and then all at the same end.
fn numbers(count: usize, low: i32, high: i32, random: &mut Rng) -> Vec<i32> {
    let all = random.usize(..8);
    let pick = |_| match if all < 2 { all } else { random.usize(..4) } {
        0 => low,
        1 => high,
        _ => random.i32(low..=high),
    };
    (0..count).map(pick).collect()
}

/// A vector of the low bits of each number, as many as fill it.
fn pack<S: Simd>(s: S, numbers: &[i32]) -> S::Vector {
    let each = numbers.len() / S::SHAPE.lanes;
    let bits = 32 / each;
    let word = |parts: &[i32]| {
        (0..each)
            .fold(0, |word, i| word | (parts[i] as u32 & u32::MAX >> (32 - bits)) << (bits * i))
    };
    s.load(&numbers.chunks(each).map(word).collect::<Vec<_>>())
}

fn pack_floats<S: Simd>(s: S, floats: &[f32]) -> S::Vector {
    s.load(&floats.iter().map(|float| float.to_bits()).collect::<Vec<_>>())
}

fn unpack<S: Simd>(s: S, vector: S::Vector) -> Vec<i32> {
    let mut words = vec![7; S::SHAPE.lanes + 1];
    s.store(vector, &mut words);
    assert_eq!(words.pop(), Some(7), "a store stays within its lanes");
    words.into_iter().map(|word| word as i32).collect()
}

fn by_lane<S: Simd>(lane: impl Fn(usize) -> i32) -> Vec<i32> {
    (0..S::SHAPE.lanes).map(lane).collect()
}

fn mask(count: usize, holds: impl Fn(usize) -> bool) -> u32 {
    (0..count).filter(|&i| holds(i)).map(|i| 1 << i).sum()
}

fn any_lanes<S: Simd>(random: &mut Rng) -> Vec<i32> {
    numbers(S::SHAPE.lanes, i32::MIN, i32::MAX, random)
}

fn words<S: Simd>(s: S, random: &mut Rng) {
    let (a, b) = (any_lanes::<S>(random), any_lanes::<S>(random));
    assert_eq!(unpack(s, pack(s, &a)), a);
    assert_eq!(unpack(s, s.splat(a[0] as u32)), by_lane::<S>(|_| a[0]));
    assert_eq!(unpack(s, s.splat_pair([a[0] as u32, a[1] as u32])), by_lane::<S>(|i| a[i % 2]));
    let sum = s.add(pack(s, &a), pack(s, &b));
    assert_eq!(unpack(s, sum), by_lane::<S>(|i| a[i].wrapping_add(b[i])));
}

fn byte_products<S: Simd>(s: S, random: &mut Rng) {
    let (count, largest, offset) = (4 * S::SHAPE.lanes, S::SHAPE.largest_byte, S::SHAPE.row_offset);
    let start = any_lanes::<S>(random);
    let rows = numbers(count, offset - largest, offset + largest, random);
    let query = numbers(count, -largest, largest, random);
    let pair = |at: usize| rows[at] * query[at] + rows[at + 1] * query[at + 1];
    let wanted = by_lane::<S>(|i| {
        let (low, high) = (pair(4 * i), pair(4 * i + 2));
        if S::SHAPE.halves {
            let half = |start: i32, pair: i32| i32::from(start.wrapping_add(pair) as i16);
            half(start[i], low) + half(start[i] >> 16, high)
        } else {
            start[i].wrapping_add(low + high)
        }
    });
    let sum = s.dot_bytes(pack(s, &start), pack(s, &rows), pack(s, &query));
    assert_eq!(unpack(s, s.fold_dot(sum)), wanted);
}

fn short_products<S: Simd>(s: S, random: &mut Rng) {
    let start = any_lanes::<S>(random);
    let [a, b] = from_fn(|_| numbers(2 * S::SHAPE.lanes, -32_767, 32_767, random));
    let pair = |at: usize| a[at] * b[at] + a[at + 1] * b[at + 1];
    let sum = s.dot_shorts(pack(s, &start), pack(s, &a), pack(s, &b));
    assert_eq!(unpack(s, sum), by_lane::<S>(|i| start[i].wrapping_add(pair(2 * i))));
}

fn gaps<S: Simd>(s: S, random: &mut Rng) {
    let top = [255, 255, 40][random.usize(..3)];
    let [a, b] = from_fn(|_| numbers(4 * S::SHAPE.lanes, 0, top, random));
    let gap = |at: usize| (a[at] - b[at]).abs();

    let start = numbers(S::SHAPE.lanes, 0, 1 << 30, random);
    let added = |i: usize| if i % 2 == 1 { 0 } else { (4 * i..4 * i + 8).map(gap).sum() };
    let sum = s.sum_gaps(pack(s, &start), pack(s, &a), pack(s, &b));
    assert_eq!(unpack(s, sum), by_lane::<S>(|i| start[i] + added(i)));

    let most: Vec<_> = a.iter().map(|_| random.i32(0..=top)).collect();
    let wanted: Vec<_> = (0..a.len()).map(|at| most[at].max(gap(at))).collect();
    let got = s.max_gaps(pack(s, &most), pack(s, &a), pack(s, &b));
    assert_eq!(unpack(s, got), unpack(s, pack(s, &wanted)));
    let largest = |i: usize| wanted[4 * i..][..4].iter().copied().fold(0, i32::max);
    assert_eq!(unpack(s, s.fold_max(got)), by_lane::<S>(largest));
}

fn sums<S: Simd>(s: S, random: &mut Rng) {
    let (a, b) = (any_lanes::<S>(random), any_lanes::<S>(random));
    assert_eq!(unpack(s, s.min_sums(pack(s, &a), pack(s, &b))), by_lane::<S>(|i| a[i].min(b[i])));
    for cut in [i32::MIN, 0, a[1], a[1].saturating_add(1), i32::MAX] {
        assert_eq!(s.sums_below(pack(s, &a), cut), mask(a.len(), |i| a[i] < cut));
    }
}

fn scores<S: Simd>(s: S, random: &mut Rng) {
    let sums = any_lanes::<S>(random);
    let mut size = || 10f32.powf(30.0 * random.f32() - 15.0);
    let (scales, mut biases): (Vec<_>, Vec<_>) = sums.iter().map(|_| (size(), size())).unzip();
    let factor = size();
    // The last is a lane with no row.
    (biases[0], biases[1]) = (-biases[0], f32::INFINITY);
    let got = s.score(pack(s, &sums), pack_floats(s, &scales), pack_floats(s, &biases), factor);
    for (i, bits) in unpack(s, got).into_iter().enumerate() {
        let (got, sum, bias) = (f32::from_bits(bits as u32), sums[i] as f32, biases[i] * factor);
        let allowed = [sum * scales[i] + bias, sum.mul_add(scales[i], bias)];
        assert!(allowed.contains(&got), "{got} is not one of {allowed:?}");
    }
}

fn floats<S: Simd>(s: S, random: &mut Rng) {
    const SIZES: [f32; 6] = [0.0, 1e-45, 1.0, 1.0 + f32::EPSILON, f32::MAX, f32::INFINITY];
    let mut float = || SIZES[random.usize(..SIZES.len())] * if random.bool() { 1.0 } else { -1.0 };
    let (a, b): (Vec<_>, Vec<_>) = (0..S::SHAPE.lanes).map(|_| (float(), float())).unzip();
    let least = unpack(s, s.min(pack_floats(s, &a), pack_floats(s, &b)));
    for (i, bits) in least.into_iter().enumerate() {
        assert_eq!(f32::from_bits(bits as u32), a[i].min(b[i]));
    }
    assert_eq!(s.scores_at_most(pack_floats(s, &a), b[0]), mask(a.len(), |i| a[i] <= b[0]));
}

fn keys<S: Simd>(s: S, random: &mut Rng) {
    const KEYS: [f64; 8] =
        [-1.0, 0.0, 5e-324, 1.0, 1.0 + f64::EPSILON, f64::MAX, f64::INFINITY, f64::NAN];
    let keys: [f64; 32] = from_fn(|_| KEYS[random.usize(..KEYS.len())]);
    let eight: [f64; 8] = from_fn(|i| keys[i]);
    for limit in KEYS {
        assert_eq!(s.keys_at_most(&keys, limit), mask(32, |i| keys[i] <= limit));
        assert_eq!(s.keys_at_most(&eight, limit), mask(8, |i| keys[i] <= limit));
    }
    let rows: [[f64; 4]; 8] = from_fn(|_| from_fn(|_| random.f64()));
    assert_eq!(s.transpose(rows), from_fn(|column| rows.map(|row| row[column])));
    assert_eq!(s.widen([0u8, 127, 128, 255]), [0.0, 127.0, 128.0, 255.0]);
    let singles = [f32::MIN, 1e-45, random.f32(), f32::MAX];
    assert_eq!(s.widen(singles), singles.map(f64::from));
}

fn ladder<S: Simd>(s: S, random: &mut Rng) {
    let (mut ladder, mut all) = ([u32::MAX; 16], vec![u32::MAX; 16]);
    for _ in 0..40 {
        let value = [0, 1 << 31, u32::MAX].get(random.usize(..12)).copied();
        let value = value.unwrap_or(random.u32(..));
        ladder = s.insert(ladder, value);
        all.push(value);
        all.sort_unstable();
        assert_eq!(ladder, all[..16]);
    }
}

fn network<S: Simd>(s: S, random: &mut Rng) {
    fn sorted(values: &[u32]) -> Vec<u32> {
        let mut values = values.to_vec();
        values.sort_unstable();
        values
    }
    let (n, most) = (s.network(), [1, 9, u32::MAX][random.usize(..3)]);
    let [a, b]: [[[u32; 8]; 2]; 2] = from_fn(|_| from_fn(|_| from_fn(|_| random.u32(..=most))));
    assert_eq!(n.least(a[0]), sorted(&a[0])[0]);
    assert_eq!(n.sort_each(a).concat(), [sorted(&a[0]), sorted(&a[1])].concat());
    assert_eq!(n.sort(a).concat(), sorted(&a.concat()));
    assert_eq!(n.merge(n.sort(a), n.sort(b)).concat(), sorted(&[a, b].concat().concat())[..16]);
}

fn labels<S: Simd>(s: S, random: &mut Rng) {
    let keys: [f64; 8] = from_fn(|_| f64::from_bits(random.u64(..f64::MAX.to_bits())));
    let (n, first, gone) = (s.network(), random.u32(..=248), random.u32(..256));
    let mut got = n.without(n.label(keys, first, 255), gone);
    let label = |i: usize| coarse(keys[i]) & !255 | (first + i as u32);
    let mut wanted: [u32; 8] = from_fn(|i| if gone >> i & 1 == 1 { u32::MAX } else { label(i) });
    got.sort_unstable();
    wanted.sort_unstable();
    assert_eq!(got, wanted);
    assert!(keys.iter().all(|&key| above(coarse(key)) >= key));
}
