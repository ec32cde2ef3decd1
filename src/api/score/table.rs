//! The result columns that SQL and Python show, and how each is made from a scorer's.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, SchemaRef};
use serde::{Deserialize, Serialize};

use super::Scorer;
use super::options::{ScoreColumn, ScoreOptions};
use super::request::result_schema;
use super::values::feature_values;
use crate::api::long::{Entries, gather};
use crate::api::model::Model;
use crate::data::names::nearest;
use crate::error::{Result, bail};

/// Result columns, each with its name.
pub type NamedResults = Vec<(ResultColumn, String)>;

/// A column that scoring can give.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ResultColumn {
    /// One of the scorer's columns, by name.
    Score(ScoreColumn, String),
    /// A struct of the columns that several quantiles or targets have.
    Outputs(ScoreColumn, Vec<String>),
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

/// The text that stands for the scorer's numbers of features and outputs.
pub struct ModelNames {
    features: StringArray,
    outputs: StringArray,
}

/// Some input rows with their scores.
pub struct ScoredRows<'a> {
    /// The value of `model_version`.
    pub version: i64,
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
    /// The result columns that the scorer's `column` stands for in `model`, with the scorer's
    /// names.
    pub fn scores(model: &Model, column: ScoreColumn) -> Result<NamedResults> {
        Self::covering(model, column, None)
    }

    fn covering(model: &Model, column: ScoreColumn, coverage: Option<f64>) -> Result<NamedResults> {
        let schema =
            result_schema(model, &ScoreOptions { coverage, ..ScoreOptions::new([column]) })?;
        let names = schema.fields().iter().map(|field| field.name());
        Ok(names.map(|name| (Self::Score(column, name.clone()), name.clone())).collect())
    }

    /// The columns of a prediction. With `all_classes`, they have each class's probability.
    pub fn of_predictions(
        model: &Model,
        all_classes: bool,
        coverage: Option<f64>,
    ) -> Result<NamedResults> {
        let mut results = Self::of_answers(model)?;
        if coverage.is_some() {
            results.extend(Self::covering(model, ScoreColumn::Interval, coverage)?);
        }
        if all_classes {
            results.extend(Self::scores(model, ScoreColumn::Probabilities)?);
        }
        results.extend(Self::scores(model, ScoreColumn::RawScore)?);
        Ok(results)
    }

    /// The columns of an explanation, whose rows are the items of [`ScoreColumn::Reasons`].
    pub fn of_reasons(model: &Model) -> Result<NamedResults> {
        let own = named([
            (Self::InputRow, "input_row"),
            (Self::Output, "output"),
            (Self::Feature, "feature"),
            (Self::FeatureValue, "feature_value"),
            (Self::FeatureNumber, "feature_number"),
            (Self::Contribution, "contribution"),
            (Self::Rank, "feature_rank"),
            (Self::Baseline, "baseline"),
        ]);
        Ok([own, Self::of_answers(model)?, named([(Self::OutputRawScore, "raw_score")])].concat())
    }

    /// The columns whose rows are the items of [`ScoreColumn::TopInteractions`].
    pub fn of_interactions() -> NamedResults {
        named([
            (Self::InputRow, "input_row"),
            (Self::Output, "output"),
            (Self::Feature, "feature"),
            (Self::OtherFeature, "other_feature"),
            (Self::Contribution, "contribution"),
            (Self::Baseline, "baseline"),
        ])
    }

    /// `prediction` and, for a classifier, `probability`.
    fn of_answers(model: &Model) -> Result<NamedResults> {
        let mut results = Self::scores(model, ScoreColumn::Prediction)?;
        if model.ensemble().classifies() {
            results.extend(Self::scores(model, ScoreColumn::Probability)?);
        }
        Ok(results)
    }

    /// Adds to `options` the scorer's columns that `results` are made from, and last any `entries`.
    pub fn ask_for<'a>(
        results: impl IntoIterator<Item = &'a Self>,
        entries: Option<ScoreColumn>,
        options: &mut ScoreOptions,
    ) {
        for column in results.into_iter().flat_map(Self::needs).chain(entries) {
            if !options.columns.contains(&column) {
                options.columns.push(column);
            }
        }
    }

    /// The scorer's columns that this one is made from.
    pub fn needs(&self) -> Vec<ScoreColumn> {
        match self {
            Self::Score(column, _) | Self::Outputs(column, _) => vec![*column],
            Self::Leaves => vec![ScoreColumn::Leaves],
            Self::Shap => vec![ScoreColumn::Contributions, ScoreColumn::Baseline],
            Self::Baseline => vec![ScoreColumn::Baseline],
            Self::OutputRawScore => vec![ScoreColumn::RawScores],
            _ => Vec::new(),
        }
    }

    /// The column's type. `scores` is the schema of the scorer's columns.
    pub fn data_type(&self, scores: &SchemaRef) -> Result<DataType> {
        Ok(match self {
            Self::Score(..) | Self::Outputs(..) | Self::Leaves | Self::Shap => {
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

    /// The values of a column that has one for each input row, made from the scorer's `scores`.
    pub fn of_rows(&self, scores: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::Score(_, name) => column(scores, name),
            Self::Outputs(_, names) => {
                let fields = names.iter().map(|name| {
                    let starts = ["prediction_", "probability_", "raw_score_"];
                    let output = starts.into_iter().find_map(|start| name.strip_prefix(start));
                    let values = column(scores, name)?;
                    let field =
                        Field::new(output.unwrap_or(name), values.data_type().clone(), true);
                    Ok((Arc::new(field), values))
                });
                Ok(Arc::new(StructArray::from(fields.collect::<Result<Vec<_>>>()?)))
            }
            Self::Leaves => {
                let leaves = column(scores, "leaves")?;
                as_lists(Arc::clone(leaves.as_fixed_size_list().values()), &leaves)
            }
            Self::Shap => shap(column(scores, "contributions")?, column(scores, "baseline")?),
            _ => bail!(Parameter, "{self:?} is not a value of a row"),
        }
    }
}

impl ScoredRows<'_> {
    pub fn row_count(&self) -> usize {
        self.entries.as_ref().map_or(self.rows.len(), |entries| entries.rows.len())
    }

    /// Repeats a column's values for the result rows of each input row.
    pub fn spread(&self, column: &ArrayRef) -> Result<ArrayRef> {
        match &self.entries {
            Some(entries) => gather(column, &entries.rows),
            None => Ok(Arc::clone(column)),
        }
    }

    pub fn result(&self, result: &ResultColumn) -> Result<ArrayRef> {
        let values = self.values_of(result)?;
        // The one entry of a row whose group has no model is NULL.
        match self.entries.as_ref().filter(|entries| entries.items.null_count() > 0) {
            Some(_) if matches!(result, ResultColumn::InputRow | ResultColumn::ModelVersion) => {
                Ok(values)
            }
            Some(entries) => Ok(nullif(&values, &is_null(&entries.items)?)?),
            None => Ok(values),
        }
    }

    fn values_of(&self, result: &ResultColumn) -> Result<ArrayRef> {
        let named = |names, numbers| gather(names, numbers);
        let of_output = |e: &Entries, name| e.of_output(&column(self.scores, name)?);
        match (result, &self.entries) {
            (ResultColumn::ModelVersion, _) => {
                Ok(Arc::new(Int64Array::from_value(self.version, self.row_count())))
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
        let values = feature_values(self.scorer, &input, &entries.rows, features)?;
        Ok(self.values.get_or_init(|| values))
    }
}

impl ModelNames {
    pub fn new(scorer: &Scorer) -> Self {
        let (model, groups) = (scorer.prepared.ensemble(), &scorer.options.groups);
        let features =
            model.features.iter().map(|it| &it.name).chain(groups.iter().map(|it| &it.0));
        Self {
            features: StringArray::from_iter_values(Vec::from_iter(features)),
            outputs: model.output_names().into(),
        }
    }
}

/// The position of the output named `wanted`. An error calls the model by `subject`.
pub fn find_output(model: &Model, wanted: &str, subject: &str) -> Result<usize> {
    let outputs = model.output_names();
    if let Some(position) = outputs.iter().position(|output| output == wanted) {
        return Ok(position);
    }
    let near = nearest(wanted, outputs.iter().map(String::as_str));
    let hint = near.map(|near| format!("; did you mean '{near}'?")).unwrap_or_default();
    let all = outputs[..outputs.len().min(20)].join(", ");
    bail!(Parameter, "{subject} has no output '{wanted}' (it has {all}){hint}")
}

fn named<const N: usize>(results: [(ResultColumn, &str); N]) -> NamedResults {
    results.map(|(result, name)| (result, name.to_owned())).into()
}

fn column(scores: &RecordBatch, name: &str) -> Result<ArrayRef> {
    Ok(Arc::clone(scores.column(scores.schema_ref().index_of(name)?)))
}

fn shap(contributions: ArrayRef, baseline: ArrayRef) -> Result<ArrayRef> {
    if let Some(outputs) = contributions.as_fixed_size_list_opt() {
        let baselines = Arc::clone(baseline.as_fixed_size_list().values());
        return as_lists(shap(Arc::clone(outputs.values()), baselines)?, outputs);
    }
    let (fields, mut columns, nulls) = contributions.as_struct().clone().into_parts();
    // A feature keeps its name, so the baseline's gives way.
    let mut name = String::from("baseline");
    while fields.find(&name).is_some() {
        name.insert(0, '_');
    }
    let mut fields = fields.to_vec();
    fields.push(Arc::new(Field::new(name, DataType::Float64, false)));
    columns.push(baseline);
    Ok(Arc::new(StructArray::try_new(fields.into(), columns, nulls)?))
}

/// Lists of `items`, with the lengths of those in `shape`. SQL's array functions prefer them to
/// lists of a fixed size.
fn as_lists(items: ArrayRef, shape: &dyn Array) -> Result<ArrayRef> {
    let length = shape.as_fixed_size_list().value_length() as usize;
    let offsets = OffsetBuffer::from_repeated_length(length, shape.len());
    let field = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(Arc::new(field), offsets, items, shape.nulls().cloned())?))
}
