//! The columns of `partition_by`, which say whose model a row has.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow::compute::{SortOptions, cast, nullif};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use rayon::prelude::*;

use super::grouped_rows::pick;
use super::roles::Role;
use super::scan::{NULL_IDENTITY, identities};
use crate::data::fields::{ValueKind, decoded};
use crate::data::names::find_column;
use crate::data::uuids::{self, UUID};
use crate::error::{Result, bail};
use crate::memory::{Memory, Stored};
use crate::model::partition::{MAX_GROUPS, describe_key};
use crate::numeric::random::derive;
use crate::parallel::vectors::TASK_ITEMS;
use crate::params::Params;

const PARAMETER: &str = "partition_by";

/// Each column of a key, with its value for each group.
pub(crate) type Keys = Vec<(String, ArrayRef)>;

/// The number of the group of a row whose key is not known.
pub(crate) const NO_GROUP: u32 = u32::MAX;

/// The key's columns in one schema.
#[derive(Debug)]
pub(crate) struct PartitionKey(pub Vec<Role>);

/// The type in which a model keeps the keys of a column.
pub(crate) fn stored_type(column: &DataType) -> DataType {
    match decoded(column) {
        &UUID => DataType::Utf8,
        text if text.is_string() => DataType::Utf8,
        other => other.clone(),
    }
}

impl PartitionKey {
    pub fn find(schema: &Schema, names: &[String]) -> Result<Self> {
        Role::all(schema, PARAMETER, names).map(Self)
    }

    /// The columns in which to look up `keys`. Their types may differ as far as equal values stay equal.
    pub fn matching(schema: &Schema, keys: &Keys) -> Result<Self> {
        let role = |(name, values): &(String, ArrayRef)| {
            let position = find_column(schema, name, "the model's partition_by")?;
            let (field, known) = (schema.field(position), values.data_type());
            let (column, found) = (field.name().clone(), &stored_type(field.data_type()));
            let scale = |it: &DataType| {
                it.is_decimal().then(|| it.to_string().rsplit_once(',').map(|it| it.1.to_owned()))
            };
            let is_alike =
                ValueKind::of(found) == ValueKind::of(known) && scale(found) == scale(known);
            if !is_alike && !found.is_null() {
                bail!(
                    Data,
                    "the partition_by column '{column}' is {found}, and was {known} in training: cast it"
                );
            }
            Ok(Role {
                parameter: PARAMETER,
                column,
                position,
                data_type: field.data_type().clone(),
            })
        };
        keys.iter().map(role).collect::<Result<_>>().map(Self)
    }

    /// A hash of each row's key.
    fn identities(&self, batches: &[RecordBatch]) -> Result<Stored<u64>> {
        let identities = |role| identities(role, batches, &Memory::default());
        let mut all = identities(&self.0[0])?;
        for role in &self.0[1..] {
            let more = identities(role)?;
            let pairs = all.par_iter_mut().zip(more.par_iter().copied());
            pairs.with_min_len(TASK_ITEMS).for_each(|(key, more)| *key = derive(*key, more));
        }
        Ok(all)
    }

    /// The distinct keys of `batches`, in no order.
    pub fn distinct(&self, batches: &[RecordBatch]) -> Result<Keys> {
        let (mut firsts, identities) = (HashMap::default(), self.identities(batches)?);
        let places =
            (0..).zip(batches).flat_map(|(at, it)| (0..it.num_rows()).map(move |row| (at, row)));
        for (identity, place) in identities.iter().copied().zip(places) {
            firsts.entry(identity).or_insert(place);
            refuse_too_many(firsts.len())?;
        }
        let places = Vec::from_iter(firsts.into_values());
        let column = |role: &Role| {
            let picked = pick(&role.arrays(batches), &places)?;
            let values = match decoded(&role.data_type) {
                &UUID => Arc::new(StringArray::from_iter(uuids::to_text(&picked)?.iter())),
                _ => cast(&picked, &stored_type(&role.data_type))?,
            };
            // NaN is NULL here.
            let own = vec![(role.column.clone(), values.clone())];
            let (key, batch) = Self::of_keys(&own)?;
            let identities = key.identities(&[batch])?;
            let is_null = identities.iter().map(|&it| Some(it == NULL_IDENTITY));
            Ok((role.column.clone(), nullif(&values, &BooleanArray::from_iter(is_null))?))
        };
        self.0.iter().map(column).collect()
    }

    /// `keys` as a batch, with its columns.
    fn of_keys(keys: &Keys) -> Result<(Self, RecordBatch)> {
        let fields = keys.iter().map(|(name, it)| Field::new(name, it.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let columns = keys.iter().map(|(_, values)| values.clone()).collect();
        Ok((Self::matching(&schema, keys)?, RecordBatch::try_new(schema, columns)?))
    }

    /// The number of each row's group, or [`NO_GROUP`].
    pub fn groups(&self, batches: &[RecordBatch], index: &KeyIndex) -> Result<Vec<u32>> {
        let identities = self.identities(batches)?;
        Ok(identities
            .par_iter()
            .with_min_len(TASK_ITEMS)
            .map(|key| index.0.get(key).copied().unwrap_or(NO_GROUP))
            .collect())
    }

    /// A row's key, as `store = '7'`.
    pub fn describe(&self, batch: &RecordBatch, row: usize) -> String {
        describe_key(self.0.iter().map(|it| (it.column.as_str(), batch.column(it.position))), row)
    }
}

pub(crate) fn refuse_too_many(groups: usize) -> Result<()> {
    if groups > MAX_GROUPS {
        bail!(
            Data,
            "partition_by has over {MAX_GROUPS} values, the most groups that there can be: train \
             one model, with the column as a feature"
        );
    }
    Ok(())
}

/// The positions of `keys`, in their ascending order with NULL last.
pub(crate) fn key_order(keys: &Keys) -> Result<Vec<usize>> {
    let columns = Vec::from_iter(keys.iter().map(|(_, values)| values.clone()));
    let options = SortOptions::default().nulls_last();
    let fields =
        columns.iter().map(|it| SortField::new_with_options(it.data_type().clone(), options));
    let rows = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    let mut order = Vec::from_iter(0..rows.num_rows());
    order.sort_by_key(|&at| rows.row(at));
    Ok(order)
}

/// The position of each of some keys.
#[derive(Debug)]
pub(crate) struct KeyIndex(HashMap<u64, u32>);

impl KeyIndex {
    pub fn new(keys: &Keys) -> Result<Self> {
        let (columns, batch) = PartitionKey::of_keys(keys)?;
        let count = batch.num_rows();
        let index: HashMap<_, _> = columns.identities(&[batch])?.iter().copied().zip(0..).collect();
        if index.len() < count {
            bail!(
                Data,
                "two groups have keys that count as equal, such as NULL and NaN, or 0 and -0"
            );
        }
        Ok(Self(index))
    }
}

/// The columns whose equal values must be in one shard.
#[derive(Clone, Debug, Default)]
pub struct ShardKeys {
    pub columns: Vec<String>,
    /// Whether validation rows must be with the training rows that have their values.
    pub span_inputs: bool,
}

impl ShardKeys {
    /// Those of `partition_by`, or else `group`.
    pub fn of(params: &Params) -> Self {
        match params.partition_by.is_empty() {
            true => Self { columns: Vec::from_iter(params.group.clone()), span_inputs: false },
            false => Self { columns: params.partition_by.clone(), span_inputs: true },
        }
    }
}
