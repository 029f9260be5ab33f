//! Putting neighbours in the one order, with a sorting network over 32-bit labels.

use crate::buffer::resize;
use crate::collect::{NOBODY, Neighbor};
use crate::simd::{Isa, Network, Simd, dispatch};

/// Outside this range, comparing is quicker than labelling.
const LABELLED: std::ops::RangeInclusive<usize> = 4..=1 << 14;

pub struct Sorter {
    pub isa: Isa,
    labels: Vec<[[u32; 8]; 2]>,
    spare: Vec<Neighbor>,
}

impl Sorter {
    pub fn new(isa: Isa) -> Self {
        Self { isa, labels: Vec::new(), spare: Vec::new() }
    }

    /// Makes room for this many labels, if they are worth having, and counts the bits of a place.
    fn prepare(&mut self, len: usize) -> Option<u32> {
        LABELLED.contains(&len).then_some(())?;
        resize(&mut self.labels, len.div_ceil(16), Default::default()).ok()?;
        *self.labels.last_mut()? = [[u32::MAX; 8]; 2];
        Some(len.next_power_of_two().ilog2())
    }

    /// A label is a key's position between the least and the greatest, above its place.
    pub fn sort(&mut self, found: &mut [Neighbor]) {
        let (Some(bits), Ok(())) =
            (self.prepare(found.len()), resize(&mut self.spare, found.len(), NOBODY))
        else {
            return found.sort_unstable_by_key(Neighbor::rank);
        };
        let (spare, blocks) = (&mut self.spare[..], &mut self.labels[..]);
        let ties = dispatch!(self.isa, s => {
            let tops = found.iter().map(|neighbor| (neighbor.key.to_bits() >> 32) as u32);
            let (low, high) = tops.fold((u32::MAX, 0), |(low, high), top| (low.min(top), high.max(top)));
            let [low, high] = [low, high + 1].map(|top| f64::from_bits(u64::from(top) << 32));
            let last = f64::from(u32::MAX >> bits);
            let scale = last / (high - low);
            for ((label, neighbor), place) in flat(blocks).iter_mut().zip(&*found).zip(0..) {
                let position = (neighbor.key - low) * scale;
                // Adding 2^52 leaves the nearest whole number in the low bits.
                let whole = (if position < last { position } else { last }) + 4_503_599_627_370_496.0;
                *label = (whole.to_bits() as u32) << bits | place;
            }
            s.network().sort_blocks(blocks);
            spare.copy_from_slice(found);
            let labels = &flat(blocks)[..found.len()];
            for (out, label) in found.iter_mut().zip(labels) {
                *out = spare[(label & ((1 << bits) - 1)) as usize];
            }
            labels.iter().zip(&labels[1..]).map(|(a, b)| u32::from((a ^ b) >> bits == 0)).sum::<u32>()
        });
        if ties as usize > found.len() / 8 {
            self.sort_ties(found);
        } else if ties > 0 {
            let mut start = 0;
            for run in flat(blocks)[..found.len()].chunk_by(|a, b| (a ^ b) >> bits == 0) {
                found[start..][..run.len()].sort_unstable_by_key(Neighbor::rank);
                start += run.len();
            }
        }
    }

    /// As `sort`, but quick only if the keys are in order already. A label is then the number of
    /// smaller keys, above a row.
    pub fn sort_ties(&mut self, found: &mut [Neighbor]) {
        if let Some(bits) = self.prepare(found.len()) {
            let blocks = &mut self.labels[..];
            let done = dispatch!(self.isa, s => {
                let (mut before, mut level, mut rows, mut ascend) = (found[0].key, 0, 0, true);
                for (label, &Neighbor { key, row }) in flat(blocks).iter_mut().zip(&*found) {
                    level += u32::from(key.to_bits() != before.to_bits());
                    ascend &= key.to_bits() >= before.to_bits();
                    (*label, rows, before) = (level << (32 - bits) | row, rows | row, key);
                }
                let fits = ascend && rows.leading_zeros() >= bits;
                if fits {
                    s.network().sort_blocks(blocks);
                    for (out, label) in found.iter_mut().zip(&*flat(blocks)) {
                        out.row = label & u32::MAX >> bits;
                    }
                }
                fits
            });
            if done {
                return;
            }
        }
        found.sort_unstable_by_key(Neighbor::rank);
    }
}

#[inline(always)]
fn flat(blocks: &mut [[[u32; 8]; 2]]) -> &mut [u32] {
    blocks.as_flattened_mut().as_flattened_mut()
}

#[test]
fn fuzz_sorting_keys_of_any_spread() {
    let rounds = std::env::var("NEARKIN_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    for isa in Isa::allowed().unwrap() {
        let mut sorter = Sorter::new(isa);
        for seed in 0..rounds {
            let mut random = fastrand::Rng::with_seed(seed);
            let [len, keys, rows] = [11, 24, 32].map(|bits| 1u32 << random.u32(..bits));
            let (least, step) = random.choice([(0.0, 1.0), (0.0, 5e-324), (1.0, 3e-16)]).unwrap();
            let odd = random.choice([least, 0.0, 1e300, f64::MAX, f64::INFINITY]).unwrap();
            let share = random.choice([1, 50]).unwrap();
            let mut found: Vec<_> = (0..random.u32(..=len))
                .map(|_| {
                    let usual = least + step * f64::from(random.u32(..keys));
                    let key = if random.u32(..share) == 0 { odd } else { usual };
                    Neighbor { key, row: random.u32(..rows) }
                })
                .collect();
            let mut wanted = found.clone();
            wanted.sort_by_key(Neighbor::rank);
            sorter.sort(&mut found);
            assert_eq!(found, wanted, "seed {seed}, {}", isa.name());
        }
    }
}
