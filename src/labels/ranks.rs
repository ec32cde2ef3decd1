//! Finding a value by its rank among the rows of all shards, which exchange only sums.

use rayon::prelude::*;

use crate::collective::Communicator;
use crate::data::sketch::{WeightUnits, ordered_key, value_of};
use crate::error::Result;

/// Weighted keys, of which this shard has some.
pub(crate) struct Ranks<'a> {
    /// This shard's keys, ascending, each with the weight up to and including it.
    points: Vec<(u64, u64)>,
    communicator: &'a Communicator,
}

impl<'a> Ranks<'a> {
    /// Ranks this shard's `points`, each a key and its weight.
    pub fn new(mut points: Vec<(u64, u64)>, communicator: &'a Communicator) -> Self {
        points.par_sort_unstable();
        (1..points.len()).for_each(|at| points[at].1 += points[at - 1].1);
        Self { points, communicator }
    }

    /// For each of `keys`, the weight of all rows at or below it.
    pub fn weights_through(&self, keys: &[u64]) -> Result<Vec<u64>> {
        let own = |&key: &u64| {
            let through = self.points.partition_point(|point| point.0 <= key);
            self.points[..through].last().map_or(0, |point| point.1)
        };
        let mut weights: Vec<_> = keys.iter().map(own).collect();
        self.communicator.all_reduce_sum(&mut weights).map(|()| weights)
    }

    /// For each share, the least key that has that share of the weight at or below it.
    pub fn quantiles(&self, shares: &[f64]) -> Result<Vec<u64>> {
        let total = self.weights_through(&[u64::MAX])?[0] as f64;
        let mut keys = vec![u64::MAX; shares.len()];
        for bit in (0..u64::BITS).rev() {
            let lower: Vec<_> = keys.iter().map(|key| key ^ 1 << bit).collect();
            for (at, weight) in self.weights_through(&lower)?.into_iter().enumerate() {
                if weight as f64 >= shares[at] * total {
                    keys[at] = lower[at];
                }
            }
        }
        Ok(keys)
    }
}

/// For each level, the least of the (value, weight) `points` that has that share of the weight at or
/// below it.
pub(crate) fn weighted_quantiles(
    points: Vec<(f64, f64)>,
    levels: &[f64],
    communicator: &Communicator,
) -> Result<Vec<f64>> {
    let weights: Vec<_> = points.iter().map(|point| point.1 as f32).collect();
    let units = WeightUnits::across(communicator, Some(&weights), weights.len())?;
    let points =
        points.into_iter().map(|(value, weight)| (ordered_key(value), units.of(weight as f32)));
    let keys = Ranks::new(points.collect(), communicator).quantiles(levels)?;
    Ok(keys.into_iter().map(value_of).collect())
}
