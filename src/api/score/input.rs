//! Reading a scorer's input.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::options::Offset;
use crate::data::column::Column;
use crate::data::fields::ValueKind;
use crate::data::names::find_column;
use crate::error::{Result, bail};
use crate::labels::exposure;
use crate::model::Ensemble;

/// The rows of several batches, numbered through.
pub(super) struct BatchRows<'a> {
    batches: &'a [RecordBatch],
    /// The row at which each batch ends.
    ends: Vec<usize>,
}

impl<'a> BatchRows<'a> {
    pub fn new(batches: &'a [RecordBatch]) -> Self {
        let ends = batches.iter().scan(0, |end, batch| {
            *end += batch.num_rows();
            Some(*end)
        });
        Self { batches, ends: ends.collect() }
    }

    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Consecutive ranges of about `size` rows, and at most `most`, that cover them all. They end where
    /// a batch does if one is near, since whole batches need no slicing.
    pub fn chunks(&self, size: usize, most: usize) -> Vec<Range<usize>> {
        let (mut chunks, mut start) = (Vec::new(), 0);
        while start < self.len() {
            let (aim, near) =
                (start + size, start + size - size / 3..=start + most.min(size + size / 3));
            let after = self.ends.partition_point(|&end| end < aim);
            let ends = self.ends[after.saturating_sub(1)..]
                .iter()
                .take(2)
                .filter(|end| near.contains(end));
            let end =
                ends.min_by_key(|end| end.abs_diff(aim)).map_or(aim.min(self.len()), |&end| end);
            chunks.push(start..end);
            start = end;
        }
        chunks
    }

    /// The parts of the batches that hold `rows`. None is empty.
    pub fn slices(&self, rows: Range<usize>) -> Vec<RecordBatch> {
        let first = self.ends.partition_point(|&end| end <= rows.start);
        let batches = self.batches.iter().zip(&self.ends).skip(first);
        batches
            .map(|(batch, &end)| (batch, end - batch.num_rows(), end))
            .take_while(|&(_, start, _)| start < rows.end)
            .filter(|(_, start, end)| start < end)
            .map(|(batch, start, end)| {
                let from = rows.start.max(start);
                slice(batch, from - start, rows.end.min(end) - from)
            })
            .collect()
    }
}

/// Slicing allocates for each column, which a whole batch need not.
pub(super) fn slice(batch: &RecordBatch, start: usize, rows: usize) -> RecordBatch {
    if rows == batch.num_rows() { batch.clone() } else { batch.slice(start, rows) }
}

#[derive(Debug)]
pub(super) struct OffsetColumn {
    pub position: usize,
    name: String,
    is_exposure: bool,
}

impl OffsetColumn {
    pub fn find(ensemble: &Ensemble, offset: &Offset, schema: &Schema) -> Result<Option<Self>> {
        let (name, role) = match (offset, &ensemble.offset) {
            (Offset::Column(name), _) => (name, "the offset"),
            (Offset::Exposure(name), _) => (name, "the exposure"),
            (Offset::AsTrained, Some(name)) if ensemble.is_exposure => {
                (name, "the model's exposure; for the rate of one unit, give the offset 0")
            }
            (Offset::AsTrained, Some(name)) => {
                (name, "the model's offset; to score without it, give another offset, or 0")
            }
            _ => return Ok(None),
        };
        let position = find_column(schema, name, role)?;
        let (name, data_type) = (schema.field(position).name(), schema.field(position).data_type());
        if ValueKind::of(data_type) != Some(ValueKind::Number) {
            bail!(Data, "the offset column '{name}' is {data_type}, but must be a number: cast it");
        }
        let is_exposure = matches!(offset, Offset::Exposure(_))
            || *offset == Offset::AsTrained && ensemble.is_exposure;
        Ok(Some(Self { position, name: name.clone(), is_exposure }))
    }

    pub fn read(&self, batches: &[RecordBatch]) -> Result<Vec<f64>> {
        let (name, mut arrays) = (&self.name, Vec::new());
        for batch in batches {
            if batch
                .schema_ref()
                .fields()
                .get(self.position)
                .is_none_or(|field| field.name() != name)
            {
                bail!(Data, "the offset column '{name}' is absent from a batch, or has moved");
            }
            arrays.push(batch.column(self.position).clone());
        }
        let column = Column::numbers(name, &arrays)?;
        let mut offsets = vec![0.0_f64; column.len()];
        column.read(0, &mut offsets);
        if let Some(offset) = offsets.iter().find(|offset| !offset.is_finite()) {
            let found = if offset.is_nan() { "NULL or NaN".into() } else { offset.to_string() };
            bail!(
                Data,
                "the offset column '{name}' holds {found}: every offset must be a finite number"
            );
        }
        match self.is_exposure {
            true => offsets.into_iter().map(|it| exposure::offset_of(name, it)).collect(),
            false => Ok(offsets),
        }
    }
}
