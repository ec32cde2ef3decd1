//! Scoring each row with the model of its group.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, ListArray, RecordBatch, UInt32Array,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, SchemaRef};
use rayon::prelude::*;

use super::Scorer;
use super::options::{ScoreColumn, ScoreOptions};
use crate::api::model::Model;
use crate::data::bind::Unseen;
use crate::error::{Error, Result, bail};
use crate::labels::grouped_rows::GroupedRows;
use crate::labels::partition_key::{NO_GROUP, PartitionKey};
use crate::parallel::{self, get_or_make};

/// A thread gets this many runs of groups if there are enough, so that none waits long for the last.
const RUNS_PER_THREAD: usize = 4;

/// A model of groups, bound to an input's schema.
pub(super) struct Router {
    model: Model,
    pub key: PartitionKey,
    /// The positions of the columns that some group reads, and their schema.
    columns: Vec<usize>,
    schema: SchemaRef,
    options: ScoreOptions,
    /// Each is made when its group first has rows.
    scorers: Vec<OnceLock<Box<Scorer>>>,
}

impl Router {
    /// `options` have their columns filled in.
    pub fn new(
        model: &Model,
        input: &SchemaRef,
        columns: Vec<usize>,
        mut options: ScoreOptions,
    ) -> Result<Option<Self>> {
        let Some(partition) = &model.ensemble().partition else { return Ok(None) };
        let count = partition.models.len();
        options.is_of_group = true;
        options.expected_rows = options.expected_rows.map(|rows| rows.div_ceil(count));
        Ok(Some(Self {
            model: model.clone(),
            key: PartitionKey::matching(input, &partition.keys)?,
            schema: input.project(&columns)?.into(),
            columns,
            options,
            scorers: (0..count).map(|_| OnceLock::new()).collect(),
        }))
    }

    /// The scorer of the first group that has a model, which stands for them all.
    pub fn first(&self) -> Result<&Scorer> {
        let first = (0..self.scorers.len()).find(|&group| self.model.group(group).is_some());
        self.scorer(first.expect("some group has a model"))
    }

    /// The scorer of a group that has a model. Its results are of the whole model's features and classes.
    fn scorer(&self, group: usize) -> Result<&Scorer> {
        use ScoreColumn::*;
        let make = || {
            let (own, mut options) =
                (self.model.group(group).expect("it has a model"), self.options.clone());
            let is_of_features =
                |it| matches!(it, Contributions | Reasons | Interactions | TopInteractions);
            let explains = options.columns.iter().copied().any(is_of_features);
            let wide = self.model.ensemble().widened(own.ensemble(), explains).map(Model::new);
            options.rounds = options.rounds.filter(|&rounds| rounds < own.rounds());
            wide.as_ref().unwrap_or(own).scorer(self.schema.clone(), options).map(Box::new)
        };
        get_or_make(&self.scorers[group], make).map(|scorer| &**scorer)
    }

    /// The group of each row of `batches`, or [`NO_GROUP`] if it has no model.
    fn groups(&self, batches: &[RecordBatch]) -> Result<Vec<u32>> {
        let mut groups = self.key.groups(batches, self.model.key_index()?)?;
        groups
            .iter_mut()
            .filter(|it| self.model.group(**it as usize).is_none())
            .for_each(|it| *it = NO_GROUP);
        let mut rows = batches.iter().flat_map(|it| (0..it.num_rows()).map(move |row| (it, row)));
        if self.options.unseen == Unseen::Error
            && let Some(position) = groups.iter().position(|&group| group == NO_GROUP)
            && let Some((batch, row)) = rows.nth(position)
        {
            bail!(Data, "there is no model for the group {}", self.key.describe(batch, row));
        }
        Ok(groups)
    }

    /// `work(group, its scorer, its rows)` for each group that has rows in `batches`, in their order.
    /// Also gives the batch and the position of each of those rows.
    pub fn map_groups<T: Send>(
        &self,
        batches: &[RecordBatch],
        work: impl Fn(usize, &Scorer, &[RecordBatch]) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, Vec<[u32; 2]>)> {
        parallel::install(|| {
            let read = batches.iter().map(|batch| batch.project(&self.columns));
            let read = read.collect::<Result<Vec<_>, _>>()?;
            let rows = GroupedRows::new(&read, &self.groups(batches)?, self.scorers.len());
            let of_run = |run: Range<usize>| {
                let groups = run.clone().zip(rows.gather(run)?).filter(|(_, own)| !own.is_empty());
                let of_group = |(group, own): (usize, Vec<RecordBatch>)| {
                    let result = self.scorer(group).and_then(|scorer| work(group, scorer, &own));
                    result.map_err(|error| self.in_group(error, group))
                };
                groups.map(of_group).collect::<Result<Vec<T>>>()
            };
            let runs = rows.runs(RUNS_PER_THREAD * parallel::threads());
            let results = parallel::try_map(runs, rows.places().len() > 1, of_run)?;
            Ok((results.into_iter().flatten().collect(), rows.places().to_vec()))
        })
    }

    fn in_group(&self, error: Error, group: usize) -> Error {
        match (error, &self.model.ensemble().partition) {
            (Error::Data(why), Some(all)) => {
                Error::Data(format!("for {}: {why}", all.describe(group)))
            }
            (other, _) => other,
        }
    }

    /// The results of each of `batches`, which have this `schema`.
    pub fn score(&self, batches: &[RecordBatch], schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let (results, places) =
            self.map_groups(batches, |_, scorer, own| scorer.score_batches(own))?;
        // A last row stands for those without a model.
        let mut positions =
            Vec::from_iter(batches.iter().map(|it| vec![places.len() as u32; it.num_rows()]));
        (0..)
            .zip(&places)
            .for_each(|(at, &[batch, row])| positions[batch as usize][row as usize] = at);
        let column = |at: usize| {
            let field = schema.field(at);
            let parts =
                results.iter().flatten().map(|part| padded(part.column(at), field.data_type()));
            let mut parts = parts.collect::<Result<Vec<_>>>()?;
            parts.push(absent(field.name(), field.data_type()));
            Ok(concat(&Vec::from_iter(parts.iter().map(|part| &**part)))?)
        };
        let columns = parallel::try_map(0..schema.fields().len(), true, column)?;
        let in_order = |positions: Vec<u32>| {
            let positions = UInt32Array::from(positions);
            let columns = columns.iter().map(|column| take(column, &positions, None));
            Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
        };
        parallel::install(|| positions.into_par_iter().map(in_order).collect())
    }
}

/// The result of a row without a model. Its ranking has one entry, so that it is not lost.
fn absent(name: &str, data_type: &DataType) -> ArrayRef {
    match data_type {
        DataType::List(item) if matches!(name, "reasons" | "top_interactions") => {
            let (offsets, entry) =
                (OffsetBuffer::from_lengths([1]), new_null_array(item.data_type(), 1));
            Arc::new(ListArray::new(item.clone(), offsets, entry, None))
        }
        _ => new_null_array(data_type, 1),
    }
}

/// `column`, with NULL for the leaves of the trees that its group has fewer than another.
fn padded(column: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let (DataType::FixedSizeList(item, size), false) = (data_type, column.data_type() == data_type)
    else {
        return Ok(column.clone());
    };
    let (lists, rows) = (column.as_fixed_size_list(), column.len() as u32);
    let own = lists.value_length() as u32;
    let positions = (0..rows)
        .flat_map(|row| (0..*size as u32).map(move |at| (at < own).then_some(row * own + at)));
    let items = take(lists.values(), &UInt32Array::from_iter(positions), None)?;
    Ok(Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, None)?))
}
