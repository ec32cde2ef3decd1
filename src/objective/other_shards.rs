//! Listwise objectives and metrics on a shard, with the very bits that one machine gets.
//!
//! A group's rows are all in one shard, so shards exchange a value for each group, and put those in one
//! machine's order. Cox's sums run through all rows in the order of their times, so each shard has a copy
//! of them all, without their features.

use bytemuck::Pod;

use super::sorted_rows::{Order, SortedRows, plain_mean};
use crate::collective::Communicator;
use crate::error::{Result, bail};
use crate::memory::Stored;

/// What a shard's [`SortedRows`] know of the other shards'.
pub(crate) struct OtherShards {
    communicator: Communicator,
    /// The raw scores of a row, which a shard without rows could not count.
    outputs: usize,
    division: Division,
}

enum Division {
    /// There are no groups, and any row may be anywhere.
    Rows,
    Groups {
        /// One machine's order of all shards' groups, as positions among them by rank.
        order: Vec<usize>,
        /// For each of this shard's groups, the number of rows that come before it in that order.
        first_rows: Vec<usize>,
    },
    Copied(Box<AllRows>),
}

/// A copy of all shards' rows.
pub(crate) struct AllRows {
    pub rows: SortedRows,
    /// The position of each among all shards' rows, by rank.
    order: Stored<usize>,
    /// The place among them of each of this shard's.
    pub own: Stored<usize>,
}

impl SortedRows {
    /// Joins these rows to the other shards'. `groups` has the hash of each run, if those are groups.
    pub fn join(
        &mut self,
        communicator: &Communicator,
        outputs: usize,
        groups: Option<Vec<u64>>,
    ) -> Result<()> {
        let division =
            groups.map_or(Ok(Division::Rows), |it| self.order_groups(communicator, it))?;
        self.others = Some(OtherShards { communicator: communicator.clone(), outputs, division });

        // Positive numbers order as their bits do.
        let mut unit = [self.weight_unit().to_bits()];
        communicator.all_reduce_max(&mut unit)?;
        let unit = f64::from_bits(unit[0]);
        let mut weight = [self.weight_in(unit, |_| true)];
        communicator.all_reduce_sum(&mut weight)?;
        self.constants.weight = (weight[0].value() * unit).into();
        self.constants.mean_run_weight =
            plain_mean(&self.of_all_groups(self.run_weights())?).into();
        Ok(())
    }

    fn order_groups(&self, communicator: &Communicator, hashes: Vec<u64>) -> Result<Division> {
        let own = hashes.iter().zip(self.runs.iter()).map(|(&hash, run)| [hash, run.len() as u64]);
        let shards = communicator.all_gather_values(&Vec::from_iter(own))?;
        let first: usize = shards[..communicator.rank()].iter().map(Vec::len).sum();
        let all = shards.concat();
        let mut order = Vec::from_iter(0..all.len());
        order.sort_by_key(|&at| all[at][0]);
        if order.windows(2).any(|pair| all[pair[0]][0] == all[pair[1]][0]) {
            bail!(Data, "the rows of one group are on several workers: cast group to text");
        }
        let (mut first_rows, mut rows) = (vec![0; hashes.len()], 0);
        for &at in &order {
            at.checked_sub(first)
                .and_then(|at| first_rows.get_mut(at))
                .into_iter()
                .for_each(|it| *it = rows);
            rows += all[at][1] as usize;
        }
        Ok(Division::Groups { order, first_rows })
    }

    /// Gives these rows, which have these `keys`, a copy of all shards' in the order of their times.
    pub fn copy_all(&mut self, communicator: &Communicator, keys: &[u64]) -> Result<()> {
        let memory = &self.memory;
        let counts = communicator.all_gather(self.labels.len())?;
        let first: usize = counts[..communicator.rank()].iter().sum();
        let (labels, keys) = (
            communicator.all_gather_values(&self.labels)?.concat(),
            communicator.all_gather_values(keys)?.concat(),
        );
        let entry = |row: usize| (time_key(labels[row]), keys[row], row);
        let Order { rows: order, runs } = Order::new(labels.len(), entry, memory)?;
        let sorted =
            |own: &[f64]| memory.take(&communicator.all_gather_values(own)?.concat(), &order);
        let rows = SortedRows {
            labels: memory.take(&labels, &order)?,
            weights: sorted(&self.weights)?,
            uppers: sorted(&self.uppers)?,
            runs,
            memory: memory.clone(),
            ..SortedRows::default()
        };
        let places = memory.places(&order, order.len())?;
        let own = memory.concat(&places[first..][..self.labels.len()], &[])?;
        let division = Division::Copied(Box::new(AllRows { rows, order, own }));
        self.others =
            Some(OtherShards { communicator: communicator.clone(), outputs: 1, division });
        Ok(())
    }

    pub fn communicator(&self) -> &Communicator {
        self.others.as_ref().map_or(Communicator::LOCAL, |others| &others.communicator)
    }

    /// How many of `scores` each row has.
    pub fn outputs(&self, scores: &[f64]) -> usize {
        let own = || scores.len().checked_div(self.labels.len()).unwrap_or(1);
        self.others.as_ref().map_or_else(own, |others| others.outputs)
    }

    /// Whether these are some of the rows of one run, of which other shards have the rest.
    pub fn is_part_of_one_run(&self) -> bool {
        matches!(self.division(), Some(Division::Rows))
    }

    /// A value for each group of all shards, in one machine's order, from those of this shard's.
    pub fn of_all_groups<T: Pod>(&self, own: Vec<T>) -> Result<Vec<T>> {
        let Some(Division::Groups { order, .. }) = self.division() else { return Ok(own) };
        let all = self.communicator().all_gather_values(&own)?.concat();
        Ok(order.iter().map(|&at| all[at]).collect())
    }

    /// The number of rows, in all shards, that come before those of `group`.
    pub fn first_row(&self, group: usize) -> usize {
        match self.division() {
            Some(Division::Groups { first_rows, .. }) => first_rows[group],
            _ => self.runs[group].start,
        }
    }

    /// The copy of all shards' rows, if there is one, and their scores, given those of these rows.
    pub fn all_rows(&self, scores: &[f64]) -> Result<Option<(&AllRows, Stored<f64>)>> {
        let Some(Division::Copied(all)) = self.division() else { return Ok(None) };
        let scores = self.communicator().all_gather_values(scores)?.concat();
        Ok(Some((all, self.memory.take(&scores, &all.order)?)))
    }

    fn division(&self) -> Option<&Division> {
        Some(&self.others.as_ref()?.division)
    }
}

/// What orders Cox's rows. Times are not negative, so their bits ascend with them.
pub(crate) fn time_key(time: f64) -> u64 {
    time.abs().to_bits()
}
