//! The tables of a model of several targets or groups, which are made of theirs.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::concat_batches;

use super::Ensemble;
use super::tables::Table;
use crate::error::Result;

/// A table of a model without groups.
type ModelTable<'a> = &'a dyn Fn(&Ensemble) -> Result<RecordBatch>;

/// The `tables`, one after another, behind columns that say which a row is from. Each table comes with
/// its position in the `keys`. A key gives way to a column of its name.
pub(crate) fn stacked(
    keys: &[(String, ArrayRef)],
    tables: &[(usize, RecordBatch)],
) -> Result<RecordBatch> {
    let renamed = |(name, values): &(String, ArrayRef)| {
        let mut shown = name.clone();
        let is_key = |it: &String| it != name && keys.iter().any(|(other, _)| other == it);
        while tables[0].1.column_by_name(&shown).is_some() || is_key(&shown) {
            shown.insert_str(0, "partition_");
        }
        (shown, values.clone())
    };
    behind(&Vec::from_iter(keys.iter().map(renamed)), tables)
}

/// [`stacked`], with the names that the `keys` have.
pub(crate) fn behind(
    keys: &[(String, ArrayRef)],
    tables: &[(usize, RecordBatch)],
) -> Result<RecordBatch> {
    let whole = concat_batches(tables[0].1.schema_ref(), tables.iter().map(|(_, table)| table))?;
    let owners = tables.iter().flat_map(|(at, table)| std::iter::repeat_n(*at, table.num_rows()));
    let mut table = Table::new(owners);
    for (name, values) in keys {
        table = table.picked(name, values, |&owner| owner)?;
    }
    table.beside(&whole).finish()
}

impl Ensemble {
    /// The model's `table` or, if it has groups, each one's behind its key.
    pub fn by_group(&self, table: ModelTable) -> Result<RecordBatch> {
        let Some(partition) = &self.partition else { return table(self) };
        let models = partition.models.iter().enumerate();
        let models = models.filter_map(|(at, model)| Some((at, model.as_ref().ok()?)));
        let tables = models.map(|(at, model)| Ok((at, table(model)?)));
        stacked(&partition.keys, &tables.collect::<Result<Vec<_>>>()?)
    }

    /// The `table` of each training, behind its group's key and its target as `output`.
    pub fn by_training(&self, table: ModelTable) -> Result<RecordBatch> {
        self.by_group(&|model| {
            if model.targets.is_empty() {
                return table(model);
            }
            let tables = (0..model.outputs()).map(|at| Ok((at, table(&model.target_outline(at))?)));
            let names = Arc::new(StringArray::from(model.output_names()));
            stacked(&[("output".into(), names)], &tables.collect::<Result<Vec<_>>>()?)
        })
    }

    /// A row for each group, without its key.
    pub fn group_summaries(&self) -> Result<RecordBatch> {
        let groups = self.partition.iter().flat_map(|partition| &partition.models);
        Table::new(groups.map(|group| (group.as_deref().ok(), group.as_ref().err())))
            .count("rows", |(model, _)| Some((*model)?.record.rows as usize))
            .count("features", |(model, _)| Some((*model)?.features.len()))
            .count("rounds", |(model, _)| Some((*model)?.rounds()))
            .count("best_round", |(model, _)| (*model)?.record.best_round)
            .text("metric", |&(model, _)| model?.metric())?
            .number("train_score", |(model, _)| (*model)?.score("train"))
            .number("validation_score", |(model, _)| (*model)?.validation_score())
            .number("constant_score", |(model, _)| (*model)?.constant_score())
            .text("error", |&(_, error)| error)?
            .finish()
    }
}

/// `table`, which has a row for each group, behind their `keys`.
pub(crate) fn behind_keys(keys: &[(String, ArrayRef)], table: &RecordBatch) -> Result<RecordBatch> {
    let rows = (0..table.num_rows()).map(|row| (row, table.slice(row, 1)));
    stacked(keys, &Vec::from_iter(rows.chain([(0, table.slice(0, 0))])))
}
