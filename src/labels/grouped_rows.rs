//! Bringing each group's rows together, in time that grows with the rows alone.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::compute::interleave;
use arrow::datatypes::{Field, Schema};
use arrow_select::dictionary::garbage_collect_any_dictionary;

use super::partition_key::NO_GROUP;
use crate::error::Result;

/// The most rows that are copied into one batch.
const BATCH_ROWS: usize = 1 << 15;

/// The rows of some batches, ordered by group and within one as they came.
pub(crate) struct GroupedRows<'a> {
    batches: &'a [RecordBatch],
    /// Each row's batch, and its position there.
    places: Vec<[u32; 2]>,
    /// Where each group starts in `places`, and where the last ends.
    starts: Vec<usize>,
}

impl<'a> GroupedRows<'a> {
    /// `groups` has the number of each row's group, below `count`. Rows of [`NO_GROUP`] are left out.
    pub fn new(batches: &'a [RecordBatch], groups: &[u32], count: usize) -> Self {
        let mut starts = vec![0; count + 1];
        groups.iter().filter(|&&it| it != NO_GROUP).for_each(|&it| starts[it as usize + 1] += 1);
        (0..count).for_each(|group| starts[group + 1] += starts[group]);
        let (mut places, mut next) = (vec![[0; 2]; starts[count]], starts.clone());
        let all = (0..)
            .zip(batches)
            .flat_map(|(at, it)| (0..it.num_rows() as u32).map(move |row| [at, row]));
        for (place, &group) in all.zip(groups).filter(|&(_, &group)| group != NO_GROUP) {
            places[next[group as usize]] = place;
            next[group as usize] += 1;
        }
        Self { batches, places, starts }
    }

    /// The batch and the position of each row, group by group.
    pub fn places(&self) -> &[[u32; 2]] {
        &self.places
    }

    pub fn rows(&self, group: usize) -> usize {
        self.starts[group + 1] - self.starts[group]
    }

    /// Consecutive groups that are worth copying together: enough ranges for so many `tasks`, none of
    /// which is large unless it is one group.
    pub fn runs(&self, tasks: usize) -> Vec<Range<usize>> {
        let most = (self.places.len() / tasks).clamp(1, BATCH_ROWS);
        let mut runs: Vec<Range<usize>> = Vec::new();
        for group in 0..self.starts.len() - 1 {
            match runs.last_mut() {
                Some(run) if self.starts[group + 1] - self.starts[run.start] <= most => {
                    run.end += 1
                }
                _ => runs.push(group..group + 1),
            }
        }
        runs
    }

    /// The batches of each of `groups`.
    pub fn gather(&self, groups: Range<usize>) -> Result<Vec<Vec<RecordBatch>>> {
        let first = self.starts[groups.start];
        let places = self.places[first..self.starts[groups.end]].chunks(BATCH_ROWS);
        let copies = places.map(|places| self.copy(places)).collect::<Result<Vec<_>>>()?;
        let of_group = |group: usize| {
            let (mut start, end) = (self.starts[group] - first, self.starts[group + 1] - first);
            let mut batches = Vec::new();
            while start < end {
                let rows = (end - start).min(BATCH_ROWS - start % BATCH_ROWS);
                batches.push(narrowed(copies[start / BATCH_ROWS].slice(start % BATCH_ROWS, rows))?);
                start += rows;
            }
            Ok(batches)
        };
        groups.map(of_group).collect()
    }

    fn copy(&self, places: &[[u32; 2]]) -> Result<RecordBatch> {
        let mut sources = Vec::from_iter(places.iter().map(|place| place[0]));
        sources.sort_unstable();
        sources.dedup();
        let source = |batch| sources.partition_point(|&other| other < batch);
        let places = Vec::from_iter(places.iter().map(|&[at, row]| (source(at), row as usize)));
        let column = |at: usize| {
            let arrays =
                sources.iter().map(|&batch| self.batches[batch as usize].column(at).clone());
            pick(&Vec::from_iter(arrays), &places)
        };
        let schema = self.batches[0].schema();
        let columns = (0..schema.fields().len()).map(column).collect::<Result<_>>()?;
        // Batches may differ in what they say of NULLs.
        let fields = schema.fields().iter().map(|it| Field::clone(it).with_nullable(true));
        let schema = Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone());
        let options = RecordBatchOptions::new().with_row_count(Some(places.len()));
        Ok(RecordBatch::try_new_with_options(schema.into(), columns, &options)?)
    }
}

/// The values at `places`, each an array and a position. Arrays that share a dictionary keep it, and so
/// its order.
pub(crate) fn pick(arrays: &[ArrayRef], places: &[(usize, usize)]) -> Result<ArrayRef> {
    let dictionaries = Vec::from_iter(arrays.iter().filter_map(|it| it.as_any_dictionary_opt()));
    let values = Vec::from_iter(dictionaries.iter().map(|it| it.values().to_data()));
    let Some(first) =
        values.first().filter(|&it| values.iter().all(|other| other.ptr_eq(it) || other == it))
    else {
        return Ok(interleave(&Vec::from_iter(arrays.iter().map(|it| &**it)), places)?);
    };
    let keys = interleave(&Vec::from_iter(dictionaries.iter().map(|it| it.keys())), places)?;
    let data = keys.into_data().into_builder().data_type(arrays[0].data_type().clone());
    Ok(make_array(data.child_data(vec![first.clone()]).build()?))
}

/// `batch`, without the unused values of a dictionary that has more than it has rows. An ordered one
/// stays whole.
fn narrowed(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut columns, rows) = batch.into_parts();
    for (field, column) in schema.fields().iter().zip(&mut columns) {
        if let Some(dictionary) = column.as_any_dictionary_opt()
            && dictionary.values().len() > rows
            && field.dict_is_ordered() != Some(true)
        {
            *column = garbage_collect_any_dictionary(dictionary)?;
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}
