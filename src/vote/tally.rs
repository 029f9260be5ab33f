//! One query's vote.
//!
//! Votes are added nearest first, so the count for one k carries on into the count for the next.
//! Weights are divided by a power of two that brings the largest near 1. That changes no digit of a
//! result, and nothing overflows even where 1 / distance would.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Ballot, Kind, Rules, Targets};
use crate::buffer::reserve;
use crate::error::{Result, require};

#[derive(Clone, Copy)]
struct Voter {
    distance: f64,
    row: usize,
    weight: f64,
}

/// Scratch space, which serves one query after another.
#[derive(Default)]
pub struct Tally {
    voters: Vec<Voter>,
    /// Whether the weights are the caller's.
    weighed: bool,
    classes: Classes,
}

/// The votes for each class of one output, at a cost that does not grow with the classes.
#[derive(Default)]
struct Classes {
    /// The classes that got a vote and their sums, in the order of their first votes.
    sums: Vec<(usize, f64)>,
    /// Each class's place in `sums`. It holds only if `sums` agrees, so it is never cleared.
    places: Vec<u32>,
    /// The place and score of the winner so far.
    leader: Option<(usize, f64)>,
}

impl Tally {
    /// Makes room for a new query's voters.
    #[inline]
    pub fn open(&mut self, voters: usize) -> Result<()> {
        self.weighed = false;
        self.voters.clear();
        reserve(&mut self.voters, voters)
    }

    #[inline]
    pub fn seat(&mut self, ballot: &Ballot, distance: f64, row: i64) -> Result<()> {
        require!(
            (row as usize).saturating_add(1).saturating_mul(ballot.rules.outputs) <= ballot.cells(),
            "a neighbour is row {row}, but the targets have {} rows",
            ballot.cells() / ballot.rules.outputs
        );
        require!(
            !(ballot.rules.by_distance && distance < 0.0),
            "weighing by distance needs distances of 0 or more, got {distance}"
        );
        let weight = if distance.is_nan() { 0.0 } else { 1.0 };
        self.voters.push(Voter { distance, row: row as usize, weight });
        Ok(())
    }

    pub fn set_weights(&mut self, weights: &[f64]) -> Result<()> {
        for (voter, &weight) in self.voters.iter_mut().zip(weights) {
            voter.weight = if voter.distance.is_nan() { 0.0 } else { weight };
            require!(voter.weight.is_finite(), "the weight of a vote must be finite, got {weight}");
        }
        let unit = unit_above_zero(self.voters.iter().map(|voter| voter.weight));
        self.voters.iter_mut().for_each(|voter| voter.weight /= unit);
        self.weighed = true;
        Ok(())
    }

    /// Weighs the voters who join those before them, and returns all whose weights are new: a
    /// voter who is nearer than `unit` lowers it, and an exact match silences the inexact ones.
    #[inline]
    fn weigh(&mut self, rules: &Rules, mut joining: Range<usize>, unit: &mut f64) -> Range<usize> {
        if rules.by_distance && !self.weighed {
            let distances = self.voters[joining.clone()].iter().map(|voter| voter.distance.abs());
            let least = distances.fold(*unit, |least, d| if d < least { d } else { least });
            if least < *unit {
                (*unit, joining.start) = (unit_of(least), 0);
            }
            for voter in &mut self.voters[joining.clone()] {
                voter.weight = match voter.distance {
                    0.0 => 1.0,
                    distance if distance.is_nan() => 0.0,
                    distance => *unit / distance,
                };
            }
        }
        joining
    }

    /// For each of the ascending `ks`, writes the result of the first k voters to `line(step)`.
    #[inline]
    pub fn count<'o>(
        &mut self,
        ballot: &Ballot,
        ks: &[usize],
        line: impl Fn(usize) -> &'o [AtomicU64],
    ) -> Result<()> {
        let (rules, outputs) = (ballot.rules, ballot.rules.outputs);
        for output in 0..outputs {
            let (mut counted, mut unit, mut sums) = (0, unit_of(f64::MAX), (0.0, 0.0));
            for (step, &k) in ks.iter().enumerate() {
                let new = self.weigh(rules, counted..k, &mut unit);
                let (line, afresh, voters) = (line(step), new.start == 0, &self.voters[new]);
                counted = k;
                match ballot.targets {
                    Targets::Classes(targets) => {
                        self.classes.add(rules, (targets, output), voters, afresh)?;
                        if rules.kind == Kind::Label {
                            let winner = self.classes.winner(rules, (targets, output), voters);
                            line[output].store(winner as u64, Relaxed);
                        } else {
                            self.classes.write_shares(rules, output, line);
                        }
                    }
                    Targets::Values(targets) => {
                        let value = |voter: &Voter| targets[voter.row * outputs + output];
                        sums = voting(voters)
                            .fold(if afresh { (0.0, 0.0) } else { sums }, |(sum, total), v| {
                                (sum + v.weight * value(v), total + v.weight)
                            });
                        let mean = mean(&self.voters[..k], value, sums);
                        line[output].store(mean.to_bits(), Relaxed);
                        if rules.kind == Kind::Spread {
                            let spread = spread(&self.voters[..k], value, mean, sums.1);
                            line[outputs + output].store(spread.to_bits(), Relaxed);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes each voter's share of the vote on each output.
    pub fn shares(&mut self, ballot: &Ballot, out: &[AtomicU64]) -> Result<()> {
        let rules = ballot.rules;
        self.weigh(rules, 0..self.voters.len(), &mut unit_of(f64::MAX));
        for output in 0..rules.outputs {
            let vote = |voter: &Voter| match ballot.targets {
                Targets::Classes(targets) => class_of(rules, (targets, output), voter)
                    .map(|class| score(rules, output, (class, voter.weight))),
                Targets::Values(_) => Ok(voter.weight),
            };
            let total = self.voters.iter().map(vote).sum::<Result<f64>>()?;
            for (voter, line) in self.voters.iter().zip(out.chunks(rules.outputs)) {
                let share = if total == 0.0 { 0.0 } else { vote(voter)? / total };
                line[output].store(share.to_bits(), Relaxed);
            }
        }
        Ok(())
    }
}

/// All class numbers, and the output that is being counted.
type Column<'a> = (&'a [i32], usize);

impl Classes {
    #[inline]
    fn add(&mut self, rules: &Rules, column: Column, voters: &[Voter], afresh: bool) -> Result<()> {
        if afresh {
            self.sums.clear();
            self.leader = None;
        }
        reserve(&mut self.sums, voters.len())?;
        for voter in voting(voters) {
            let class = class_of(rules, column, voter)?;
            if let Some(more) = (class + 1).checked_sub(self.places.len()).filter(|&more| more > 0)
            {
                reserve(&mut self.places, more)?;
                self.places.resize(class + 1, 0);
            }
            match self.sums.get_mut(self.places[class] as usize) {
                Some((owner, sum)) if *owner == class => *sum += voter.weight,
                _ => {
                    self.places[class] = self.sums.len() as u32;
                    self.sums.push((class, voter.weight));
                }
            }
        }
        Ok(())
    }

    /// Only a class that the `latest` voters chose can have overtaken the leader.
    #[inline]
    fn winner(&mut self, rules: &Rules, (targets, output): Column, latest: &[Voter]) -> i64 {
        let (sums, mut leader) = (&self.sums, self.leader);
        let precedence =
            |place: usize| if rules.nearest_breaks_ties { place } else { sums[place].0 };
        let mut challenge = |place: usize| {
            let score = score(rules, output, sums[place]);
            let leads = leader.is_none_or(|(other, best)| {
                score > best || (score == best && precedence(place) < precedence(other))
            });
            if leads && score != 0.0 {
                leader = Some((place, score));
            }
        };
        if sums.len() <= latest.len() {
            (0..sums.len()).for_each(&mut challenge);
        } else {
            let classes = voting(latest).map(|voter| targets[voter.row * rules.outputs + output]);
            let places = classes.filter_map(|class| self.places.get(class as usize));
            places.map(|&place| place as usize).filter(|&at| at < sums.len()).for_each(challenge);
        }
        self.leader = leader;
        leader.map_or(-1, |(place, _)| sums[place].0 as i64)
    }

    fn write_shares(&self, rules: &Rules, output: usize, line: &[AtomicU64]) {
        let line = &line[rules.starts[output]..rules.starts[output + 1]];
        line.iter().for_each(|cell| cell.store(0, Relaxed));
        let total: f64 = self.sums.iter().map(|&sum| score(rules, output, sum)).sum();
        for &sum in self.sums.iter().filter(|_| total != 0.0) {
            line[sum.0].store((score(rules, output, sum) / total).to_bits(), Relaxed);
        }
    }
}

fn voting(voters: &[Voter]) -> impl Iterator<Item = &Voter> {
    voters.iter().filter(|voter| voter.weight != 0.0)
}

#[inline(always)]
fn class_of(rules: &Rules, (targets, output): Column, voter: &Voter) -> Result<usize> {
    let class = targets[voter.row * rules.outputs + output];
    let classes = rules.starts[output + 1] - rules.starts[output];
    require!(
        (class as usize) < classes,
        "row {} has class number {class}, but output {output} has {classes} classes",
        voter.row
    );
    Ok(class as usize)
}

/// The votes for a class, times its factor.
#[inline(always)]
fn score(rules: &Rules, output: usize, (class, sum): (usize, f64)) -> f64 {
    rules.factors.get(rules.starts[output] + class).map_or(sum, |factor| sum * factor)
}

#[inline(always)]
fn mean(voters: &[Voter], value: impl Fn(&Voter) -> f64, (sum, total): (f64, f64)) -> f64 {
    if total == 0.0 {
        f64::NAN
    } else if sum.is_finite() {
        sum / total
    } else {
        voting(voters).map(|voter| voter.weight / total * value(voter)).sum()
    }
}

/// A second pass, since a running sum of squares cancels when the mean is large. Halving first
/// keeps the gaps finite.
fn spread(voters: &[Voter], value: impl Fn(&Voter) -> f64, mean: f64, total: f64) -> f64 {
    let half_gap = |voter: &Voter| value(voter) / 2.0 - mean / 2.0;
    let unit = unit_above_zero(voting(voters).map(half_gap));
    let squares = voting(voters).fold(0.0, |sum, voter| {
        let gap = half_gap(voter) / unit;
        sum + voter.weight * (gap * gap)
    });
    (squares / total).sqrt() * unit * 2.0
}

/// The largest power of two up to `size`, which is finite and not negative; 0 for 0.
#[inline(always)]
fn unit_of(size: f64) -> f64 {
    let bits = size.to_bits();
    f64::from_bits(match bits >> 52 {
        0 => bits.checked_ilog2().map_or(0, |top| 1 << top),
        exponent => exponent << 52,
    })
}

/// A power of two that, as a divisor, brings the largest magnitude among `values` into [1, 2).
pub fn unit_above_zero(values: impl Iterator<Item = f64>) -> f64 {
    unit_of(values.fold(f64::from_bits(1), |most, value| most.max(value.abs())))
}
