//! The columns that scoring can give, and how each is made from the engine's.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow_gbdt::internal::{Entries, feature_values, gather, result_schema};
use arrow_gbdt::{Model, ScoreColumn, ScoreOptions, Scorer};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, ListArray, RecordBatch, StringArray, StructArray,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use serde::{Deserialize, Serialize};

use super::batch_of;
use crate::catalog::Entry;
use crate::error::Phase;

/// A column that scoring can give.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ResultColumn {
    /// One of the engine's columns, by name.
    Score(ScoreColumn, String),
    /// A struct of the columns that several quantiles have.
    Quantiles(ScoreColumn, Vec<String>),
    Leaves,
    /// A struct of the contributions and the baseline; with several outputs, a list of them.
    Shap,
    ModelVersion,
    // The rest are of one reason or interaction.
    InputRow,
    Output,
    Feature,
    OtherFeature,
    FeatureValue,
    FeatureNumber,
    Contribution,
    Rank,
    Baseline,
    OutputRawScore,
}

/// The text that stands for the engine's numbers of features and outputs.
pub struct ModelNames {
    features: StringArray,
    outputs: StringArray,
}

/// Some input rows with their scores.
pub struct ScoredRows<'a> {
    pub entry: &'a Entry,
    pub scorer: &'a Scorer,
    pub names: &'a ModelNames,
    /// The columns that the model read, of which `rows` were scored.
    pub features: &'a RecordBatch,
    pub rows: std::ops::Range<usize>,
    pub scores: &'a RecordBatch,
    /// The result's rows, if they are not the input's.
    pub entries: Option<Entries>,
    pub first_row: i64,
    pub values: OnceCell<(StringArray, Float64Array)>,
}

impl ResultColumn {
    /// The result columns that the engine's `column` stands for in `model`, with the engine's
    /// names.
    pub fn scores(model: &Model, column: ScoreColumn) -> Result<Vec<(Self, String)>> {
        let schema = result_schema(model, &ScoreOptions::new([column])).planning()?;
        let names = schema.fields().iter().map(|field| field.name());
        Ok(names.map(|name| (Self::Score(column, name.clone()), name.clone())).collect())
    }

    /// The engine's columns that this one is made from.
    pub fn needs(&self) -> Vec<ScoreColumn> {
        match self {
            Self::Score(column, _) | Self::Quantiles(column, _) => vec![*column],
            Self::Leaves => vec![ScoreColumn::Leaves],
            Self::Shap => vec![ScoreColumn::Contributions, ScoreColumn::Baseline],
            Self::Baseline => vec![ScoreColumn::Baseline],
            Self::OutputRawScore => vec![ScoreColumn::RawScores],
            _ => Vec::new(),
        }
    }

    /// The column's type. `scores` is the schema of the engine's columns.
    pub fn data_type(&self, scores: &SchemaRef) -> Result<DataType> {
        Ok(match self {
            Self::Score(..) | Self::Quantiles(..) | Self::Leaves | Self::Shap => {
                self.of_rows(&RecordBatch::new_empty(Arc::clone(scores)))?.data_type().clone()
            }
            Self::ModelVersion | Self::InputRow | Self::Rank => DataType::Int64,
            Self::Output | Self::Feature | Self::OtherFeature | Self::FeatureValue => {
                DataType::Utf8
            }
            Self::FeatureNumber | Self::Contribution | Self::Baseline | Self::OutputRawScore => {
                DataType::Float64
            }
        })
    }

    /// The values of a column that has one for each input row, made from the engine's `scores`.
    pub fn of_rows(&self, scores: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::Score(_, name) => column(scores, name),
            Self::Quantiles(_, names) => {
                let level = |name: &str| name.rsplit_once("_p").map(|(_, p)| format!("p{p}"));
                let fields = names.iter().map(|name| {
                    let field =
                        Field::new(level(name).unwrap_or_default(), DataType::Float64, true);
                    Ok((Arc::new(field), column(scores, name)?))
                });
                Ok(Arc::new(StructArray::from(fields.collect::<Result<Vec<_>>>()?)))
            }
            Self::Leaves => {
                let leaves = column(scores, "leaves")?;
                as_lists(Arc::clone(leaves.as_fixed_size_list().values()), &leaves)
            }
            Self::Shap => shap(column(scores, "contributions")?, column(scores, "baseline")?),
            _ => Err(internal_datafusion_err!("{self:?} is not a value of a row")),
        }
    }
}

impl ScoredRows<'_> {
    pub fn len(&self) -> usize {
        self.entries.as_ref().map_or(self.rows.len(), |entries| entries.rows.len())
    }

    /// Repeats a column's values for the result rows of each input row.
    pub fn spread(&self, column: &ArrayRef) -> Result<ArrayRef> {
        match &self.entries {
            Some(entries) => gather(column, &entries.rows).executing(),
            None => Ok(Arc::clone(column)),
        }
    }

    pub fn result(&self, result: &ResultColumn) -> Result<ArrayRef> {
        let named = |names, numbers| gather(names, numbers).executing();
        let of_output = |e: &Entries, name| e.of_output(&column(self.scores, name)?).executing();
        match (result, &self.entries) {
            (ResultColumn::ModelVersion, _) => {
                ScalarValue::from(self.entry.version as i64).to_array_of_size(self.len())
            }
            (ResultColumn::InputRow, Some(e)) => Ok(Arc::new(e.row_numbers(self.first_row))),
            (ResultColumn::Output, Some(e)) => named(&self.names.outputs, e.numbers("output")),
            (ResultColumn::Feature, Some(e)) => named(&self.names.features, e.numbers("feature")),
            (ResultColumn::OtherFeature, Some(e)) => {
                named(&self.names.features, e.numbers("other_feature"))
            }
            (ResultColumn::FeatureValue, Some(e)) => Ok(Arc::new(self.values(e)?.0.clone())),
            (ResultColumn::FeatureNumber, Some(e)) => Ok(Arc::new(self.values(e)?.1.clone())),
            (ResultColumn::Contribution, Some(e)) => Ok(Arc::clone(&e.items["contribution"])),
            (ResultColumn::Rank, Some(e)) => Ok(Arc::new(e.ranks())),
            (ResultColumn::Baseline, Some(e)) => of_output(e, "baseline"),
            (ResultColumn::OutputRawScore, Some(e)) => of_output(e, "raw_scores"),
            _ => self.spread(&result.of_rows(self.scores)?),
        }
    }

    fn values(&self, entries: &Entries) -> Result<&(StringArray, Float64Array)> {
        if let Some(values) = self.values.get() {
            return Ok(values);
        }
        let features = entries.numbers("feature");
        let input = self.features.slice(self.rows.start, self.rows.len());
        let values = feature_values(self.scorer, &input, &entries.rows, features);
        let values = values.executing()?;
        Ok(self.values.get_or_init(|| values))
    }
}

impl ModelNames {
    pub fn new(model: &Model) -> Self {
        Self {
            features: StringArray::from_iter_values(model.feature_names()),
            outputs: model.output_names().into(),
        }
    }
}

fn column(scores: &RecordBatch, name: &str) -> Result<ArrayRef> {
    Ok(Arc::clone(scores.column(scores.schema_ref().index_of(name)?)))
}

fn shap(contributions: ArrayRef, baseline: ArrayRef) -> Result<ArrayRef> {
    if let Some(outputs) = contributions.as_fixed_size_list_opt() {
        let baselines = Arc::clone(baseline.as_fixed_size_list().values());
        return as_lists(shap(Arc::clone(outputs.values()), baselines)?, outputs);
    }
    let (fields, mut columns, _) = contributions.as_struct().clone().into_parts();
    // A feature keeps its name, so the baseline's gives way.
    let mut name = String::from("baseline");
    while fields.find(&name).is_some() {
        name.insert(0, '_');
    }
    let mut fields = fields.to_vec();
    fields.push(Arc::new(Field::new(name, DataType::Float64, false)));
    columns.push(baseline);
    let batch = batch_of(&Arc::new(Schema::new(fields)), columns, contributions.len())?;
    Ok(Arc::new(StructArray::from(batch)))
}

/// Lists of `items`, with the lengths of those in `shape`. SQL's array functions prefer them to
/// lists of a fixed size.
fn as_lists(items: ArrayRef, shape: &dyn Array) -> Result<ArrayRef> {
    let length = shape.as_fixed_size_list().value_length() as usize;
    let offsets = OffsetBuffer::from_repeated_length(length, shape.len());
    let field = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(Arc::new(field), offsets, items, None)?))
}
