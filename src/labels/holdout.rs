//! Choosing the rows of a validation fraction, whatever their order.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::HashMap;
use rayon::prelude::*;

use super::ranks::Ranks;
use super::roles::{Role, Roles};
use super::row_keys::row_keys;
use super::scan;
use super::scan::Numbers;
use super::targets::{Targets, present};
use crate::collective::Communicator;
use crate::data::sketch::ordered_key;
use crate::data::table::FeatureTable;
use crate::error::{Result, bail};
use crate::memory::{Memory, Stored};
use crate::numeric::random::{derive, mix};
use crate::params::Params;

/// Keeps these draws apart from those of the trees.
const STREAM: u64 = 0x686f_6c64_6f75_7421;

/// The last bucket that a [`Draw`] holds out.
pub(crate) type DrawCut = u16;

/// The columns that say which rows are held out.
#[derive(Clone)]
pub(crate) struct Holdout {
    pub by: Option<Role>,
    pub order: Option<Role>,
}

impl Holdout {
    pub fn find(params: &Params, schema: &Schema) -> Result<Self> {
        Ok(Self {
            by: Role::find(schema, "validation_by", params.validation_by.as_deref())?,
            order: Role::find(schema, "order_by", params.order_by.as_deref())?,
        })
    }

    /// A hash of each row's value of `validation_by`.
    pub fn identities(
        &self,
        batches: &[RecordBatch],
        memory: &Memory,
    ) -> Result<Option<Stored<u64>>> {
        self.by.as_ref().map(|role| scan::identities(role, batches, memory)).transpose()
    }

    /// Each row's value of `order_by`.
    pub fn times(&self, batches: &[RecordBatch], memory: &Memory) -> Result<Option<Stored<f64>>> {
        let Some(order) = &self.order else { return Ok(None) };
        let times = Numbers::read(order, batches)?;
        present(order, times.span.missing)?;
        times.values(memory).map(Some)
    }

    /// The rows that are held out, and the cut if they were drawn at random.
    pub fn choose(
        &self,
        draw: Draw,
        roles: &Roles,
        batches: &[RecordBatch],
        (table, targets): (&FeatureTable, &Targets),
    ) -> Result<(Vec<bool>, Option<DrawCut>)> {
        let memory = &targets.memory;
        let by = self.identities(batches, memory)?;
        let (units, communicator) =
            (by.as_deref().or(targets.groups.as_deref()), &targets.communicator);
        let drawn = |keys: &[u64]| -> Result<_> {
            Ok(draw.of(keys, communicator)?.map(|(held, cut)| (held, Some(cut))))
        };
        let chosen = match (self.times(batches, memory)?, units) {
            (Some(times), _) => {
                latest(times, units, draw.fraction, communicator, memory)?.map(|held| (held, None))
            }
            (None, Some(units)) => drawn(units)?,
            (None, None) => drawn(&row_keys(table, targets, |_| [0; 4])?)?,
        };
        let Some((held, cut)) = chosen else {
            match [&self.order, &self.by, &roles.group].into_iter().flatten().next() {
                Some(decider) => bail!(
                    Data,
                    "no rows can be held out for validation, as {decider} does not divide them"
                ),
                None => bail!(Data, "there are too few rows to hold any out for validation"),
            }
        };
        if let Some(by) = &self.by {
            keep_groups_whole(by, roles, targets, &held)?;
        }
        Ok((held, cut))
    }
}

/// Refuses `sides`, which the column `by` gave the rows, if they divide a group.
pub(crate) fn keep_groups_whole<T: Copy + Into<u64>>(
    by: &Role,
    roles: &Roles,
    targets: &Targets,
    sides: &[T],
) -> Result<()> {
    let (Some(group), Some(groups)) = (&roles.group, &targets.groups) else { return Ok(()) };
    let entries = groups.iter().zip(sides).map(|(&group, &side)| [group, side.into()]);
    let (mut is_divided, shards) = (false, &targets.communicator);
    let mut distinct = |entries: &mut dyn Iterator<Item = [u64; 2]>| {
        let mut first = HashMap::default();
        entries.for_each(|[group, side]| is_divided |= *first.entry(group).or_insert(side) != side);
        Vec::from_iter(first.into_iter().map(<[u64; 2]>::from))
    };
    let own = distinct(&mut { entries });
    shards.at_owners(
        &own,
        |entry| entry[0],
        |all| {
            distinct(&mut all.iter().copied());
            Ok(vec![0_u8; all.len()])
        },
    )?;
    if shards.any(is_divided)? {
        bail!(Data, "{by} would put rows with one value of {group} on both sides");
    }
    Ok(())
}

/// Of places to cut, each with the count of rows that it holds out, the one nearest to `fraction`
/// that leaves rows on both sides.
fn best_cut<T>(cuts: impl Iterator<Item = (T, u64)>, rows: u64, fraction: f64) -> Option<T> {
    let miss = |count: u64| (count as f64 - fraction * rows as f64).abs();
    let cuts = cuts.filter(|&(_, count)| 0 < count && count < rows);
    cuts.min_by(|a, b| miss(a.1).total_cmp(&miss(b.1))).map(|(cut, _)| cut)
}

/// A random draw of a fraction of the rows. Their keys put them in buckets, and the first are held out.
#[derive(Clone, Copy)]
pub(crate) struct Draw {
    pub fraction: f64,
    pub seed: u64,
    /// The fraction and the cut of an earlier draw, beyond which a model has learned the rows.
    pub earlier: Option<(f64, DrawCut)>,
}

impl Draw {
    /// The rows that are held out, and the cut, unless none divides them. Rows with equal `keys`
    /// stay together.
    pub fn of(
        self,
        keys: &[u64],
        communicator: &Communicator,
    ) -> Result<Option<(Vec<bool>, DrawCut)>> {
        let stream = derive(STREAM, self.seed);
        let bucket = |key: u64| (mix(key ^ stream) >> (u64::BITS - DrawCut::BITS)) as DrawCut;
        let count = |keys: &[u64]| {
            let mut counts = vec![0_u64; 1 << DrawCut::BITS];
            keys.iter().for_each(|&key| counts[usize::from(bucket(key))] += 1);
            counts
        };
        let add = |a: Vec<u64>, b: Vec<u64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        let counts = keys.par_chunks(1 << 20).map(count).reduce_with(add);
        let mut counts = counts.unwrap_or_else(|| count(&[]));
        communicator.all_reduce_sum(&mut counts)?;
        let mut so_far = 0;
        let cuts = (0..=DrawCut::MAX).zip(&counts).map(|(bucket, count)| {
            so_far += count;
            (bucket, so_far)
        });
        let cuts = cuts.filter(|&(cut, _)| match self.earlier {
            Some((fraction, earlier)) if fraction == self.fraction => cut == earlier,
            Some((_, earlier)) => cut <= earlier,
            None => true,
        });
        let held =
            |cut| keys.par_iter().with_min_len(1 << 16).map(|&key| bucket(key) <= cut).collect();
        Ok(best_cut(cuts, counts.iter().sum(), self.fraction).map(|cut| (held(cut), cut)))
    }
}

/// Makes a unit's rows all as late as its last, in any shard.
pub(crate) fn unit_times(
    mut times: Stored<f64>,
    units: Option<&[u64]>,
    shards: &Communicator,
) -> Result<Stored<f64>> {
    let Some(units) = units else { return Ok(times) };
    let mut ends = unit_ends(units.iter().copied().zip(times.iter().copied()));
    if shards.is_distributed() {
        let own = Vec::from_iter(ends.iter().map(|(&unit, end)| [unit, end.to_bits()]));
        let latest = shards.at_owners(
            &own,
            |entry| entry[0],
            |all| {
                let ends = unit_ends(all.iter().map(|&[unit, end]| (unit, f64::from_bits(end))));
                Ok(all.iter().map(|[unit, _]| ends[unit]).collect())
            },
        )?;
        ends.extend(own.iter().map(|entry| entry[0]).zip(latest));
    }
    times.par_iter_mut().zip(units).for_each(|(time, unit)| *time = ends[unit]);
    Ok(times)
}

/// The latest of each unit's times.
fn unit_ends(times: impl Iterator<Item = (u64, f64)>) -> HashMap<u64, f64> {
    let mut ends = HashMap::<u64, f64>::default();
    for (unit, time) in times {
        ends.entry(unit).and_modify(|end| *end = end.max(time)).or_insert(time);
    }
    ends
}

/// Holds out the latest `fraction` of the rows.
pub(crate) fn latest(
    times: Stored<f64>,
    units: Option<&[u64]>,
    fraction: f64,
    communicator: &Communicator,
    memory: &Memory,
) -> Result<Option<Vec<bool>>> {
    let (times, age) = (unit_times(times, units, communicator)?, |&time: &f64| !ordered_key(time));
    let points = memory.collect(times.par_iter().map(|time| (age(time), 1)))?;
    let ranks = Ranks::new(points, communicator);
    let reached = ranks.quantiles(&[fraction])?[0];
    let cuts = [reached.saturating_sub(1), reached, u64::MAX];
    let counts = ranks.weights_through(&cuts)?;
    let cut = best_cut(cuts.into_iter().zip(counts.iter().copied()), counts[2], fraction);
    Ok(cut.map(|oldest| times.iter().map(|time| age(time) <= oldest).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(keys: &[u64], fraction: f64, seed: u64) -> Option<Vec<bool>> {
        let draw = Draw { fraction, seed, earlier: None };
        draw.of(keys, Communicator::LOCAL).unwrap().map(|(held, _)| held)
    }

    fn latest(times: Vec<f64>, units: Option<&[u64]>, fraction: f64) -> Option<Vec<bool>> {
        super::latest(times.into(), units, fraction, Communicator::LOCAL, &Memory::default())
            .unwrap()
    }

    fn count(held: &[bool]) -> usize {
        held.iter().filter(|&&held| held).count()
    }

    #[test]
    fn a_draw_takes_the_fraction_and_follows_the_seed() {
        let keys: Vec<u64> = (0..200).collect();
        let held = draw(&keys, 0.25, 0).unwrap();
        assert_eq!(count(&held), 50);
        assert_ne!(held, draw(&keys, 0.25, 1).unwrap());
    }

    #[test]
    fn both_sides_get_rows_if_they_can() {
        assert_eq!(count(&draw(&[1, 2], 0.001, 0).unwrap()), 1);
        assert_eq!(count(&draw(&[1, 2], 0.999, 0).unwrap()), 1);
        assert_eq!(draw(&[7, 7], 0.5, 0), None);
    }

    #[test]
    fn the_latest_rows_keep_equal_times_and_units_together() {
        let times = vec![3.0, 1.0, 3.0, 2.0, 3.0];
        assert_eq!(latest(times.clone(), None, 0.2).unwrap(), [true, false, true, false, true]);
        let units = [1, 1, 2, 3, 4];
        assert_eq!(latest(times, Some(&units), 0.2).unwrap(), [true, true, true, false, true]);
    }
}
