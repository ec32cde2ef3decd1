//! Checking a scorer's options against a model, and the schema of its results.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use super::intervals;
use super::options::{Offset, ScoreColumn, ScoreOptions};
use super::reason_codes::ReasonCodes;
use crate::api::model::Model;
use crate::error::{Result, bail};
use crate::model::Ensemble;
use crate::score::shap::method::{Direction, Method};
use crate::score::shap::pairs::triangle;

/// The most bytes in one result of one row.
const MAX_ROW_BYTES: usize = 1 << 30;

/// The most bytes in an entry of a ranking.
pub(super) const RANKED_BYTES: usize = 20;

/// Options that suit a model, with their defaults filled in.
#[derive(Debug)]
pub(super) struct Request {
    pub columns: Vec<ScoreColumn>,
    pub schema: SchemaRef,
    /// How many of the first trees are used.
    pub trees: usize,
    pub method: Method,
    /// Whether pairs of features are explained, and not features.
    pub pairs: bool,
    /// The explained outputs.
    pub outputs: Range<usize>,
    /// How many features or pairs the model has.
    pub items: usize,
    /// The most of them in a ranking.
    pub top_k: usize,
    pub codes: Option<ReasonCodes>,
    pub direction: Direction,
    pub threshold: Option<f64>,
}

/// The schema that a scorer with these options would give, whatever its input.
pub fn result_schema(model: &Model, options: &ScoreOptions) -> Result<SchemaRef> {
    Ok(Request::new(model.ensemble(), options)?.schema)
}

impl Request {
    pub fn new(ensemble: &Ensemble, options: &ScoreOptions) -> Result<Self> {
        use ScoreColumn::*;
        check_ranges(ensemble, options)?;
        let mut columns = options.columns.clone();
        if columns.is_empty() {
            let more = [
                ensemble.classifies().then_some(Probability),
                options.coverage.and(Some(Interval)),
            ];
            columns = [Prediction]
                .into_iter()
                .chain(more.into_iter().flatten())
                .chain([RawScore])
                .collect();
        }
        if options.coverage.is_some() || columns.contains(&Interval) {
            intervals::check(ensemble, options)?;
        }
        let pairs = columns.contains(&Interactions) || columns.contains(&TopInteractions);
        let features = columns.contains(&Contributions) || columns.contains(&Reasons);
        let count = ensemble.features.len();
        let items = if pairs { triangle(count) } else { count };
        let codes = ReasonCodes::new(&ensemble.features, &options.groups, pairs)?;
        let ranked = codes.as_ref().map_or(items, |codes| codes.items.len());
        let trees = |model: &Ensemble| {
            let asked = options.rounds.map(|rounds| rounds.saturating_mul(model.trees_per_round));
            asked.unwrap_or(usize::MAX).min(model.trees.len())
        };
        let mut request = Self {
            columns,
            schema: Schema::empty().into(),
            trees: ensemble.group_models().map(|it| trees(it)).fold(trees(ensemble), usize::max),
            method: method(options, features, pairs)?,
            pairs,
            outputs: options.output.map_or(0..ensemble.outputs(), |output| output..output + 1),
            items,
            top_k: options.top_k.map_or(ranked, |top_k| top_k.min(ranked)),
            codes,
            direction: options.direction,
            threshold: options.threshold.or(ensemble.record.threshold),
        };
        let mut fields = Vec::new();
        for (position, column) in request.columns.iter().enumerate() {
            if request.columns[..position].contains(column) {
                bail!(Parameter, "the result {column:?} is asked for twice");
            }
            fields.extend(request.fields(ensemble, *column)?);
        }
        let fields = fields.into_iter().map(|it| it.with_nullable(ensemble.partition.is_some()));
        request.schema = Schema::new(Vec::from_iter(fields)).into();
        Ok(request)
    }

    pub fn has(&self, columns: &[ScoreColumn]) -> bool {
        columns.iter().any(|column| self.columns.contains(column))
    }

    fn fields(&self, ensemble: &Ensemble, column: ScoreColumn) -> Result<Vec<Field>> {
        let class = ensemble.label.classes.as_ref().map(|classes| classes.data_type().clone());
        let by_output =
            |stem| Vec::from_iter(ensemble.result_names(stem).iter().map(|it| float(it)));
        let by_explained = |name, data_type| match self.outputs.len() {
            1 => field(name, data_type),
            outputs => fixed_list(name, data_type, outputs),
        };
        let index = |name| field(name, DataType::UInt32);
        Ok(vec![match (column, class.clone()) {
            (ScoreColumn::Prediction, Some(class)) => field("prediction", class),
            (ScoreColumn::Prediction, None) => {
                let mut fields = by_output("prediction");
                for (field, target) in fields.iter_mut().zip(&ensemble.targets) {
                    target
                        .label
                        .classes
                        .iter()
                        .for_each(|it| field.set_data_type(it.data_type().clone()));
                }
                return Ok(fields);
            }
            (ScoreColumn::Probability, _) if ensemble.classifies() => {
                return Ok(by_output("probability"));
            }
            (ScoreColumn::Probabilities, None) if ensemble.classifies() => bail!(
                Parameter,
                "each of several labels has its own probability, so there is no list of all classes"
            ),
            (ScoreColumn::Interval, _) => return Ok(intervals::fields(ensemble)),
            (ScoreColumn::RawScore, _) => return Ok(by_output("raw_score")),
            (ScoreColumn::Probability, _) | (ScoreColumn::Probabilities, None) => bail!(
                Parameter,
                "the model is not a classifier, so it gives no probability: ask for its prediction"
            ),
            (ScoreColumn::Probabilities, Some(class)) => records(
                "probabilities",
                [field("class", class), float("probability"), float("raw_score")],
            ),
            (ScoreColumn::RawScores, _) => {
                fixed_list("raw_scores", DataType::Float64, ensemble.outputs())
            }
            (ScoreColumn::Responses, _) => {
                fixed_list("responses", DataType::Float64, ensemble.outputs())
            }
            (ScoreColumn::Leaves, _) => fixed_list("leaves", DataType::Int32, self.trees),
            (ScoreColumn::Baseline, _) => by_explained("baseline", DataType::Float64),
            (ScoreColumn::Contributions, _) => {
                self.check_size("contributions", self.items, 8)?;
                let features = ensemble.features.iter().map(|feature| float(&feature.name));
                by_explained("contributions", DataType::Struct(features.collect()))
            }
            (ScoreColumn::Reasons, _) => {
                self.check_size("reasons", self.top_k, RANKED_BYTES)?;
                records("reasons", [index("output"), index("feature"), float("contribution")])
            }
            (ScoreColumn::Interactions, _) => {
                self.check_size("interactions", self.items, 8)?;
                fixed_list("interactions", DataType::Float64, self.outputs.len() * self.items)
            }
            (ScoreColumn::TopInteractions, _) => {
                self.check_size("interactions", self.top_k, RANKED_BYTES)?;
                let [output, feature, other] = ["output", "feature", "other_feature"].map(index);
                records("top_interactions", [output, feature, other, float("contribution")])
            }
        }])
    }

    fn check_size(&self, what: &str, items: usize, item_bytes: usize) -> Result<()> {
        let count = items * self.outputs.len();
        if count > MAX_ROW_BYTES / item_bytes {
            bail!(
                Parameter,
                "a row's {count} {what} would take more than the limit of 1 GiB: use top_k or output"
            );
        }
        Ok(())
    }
}

fn check_ranges(ensemble: &Ensemble, options: &ScoreOptions) -> Result<()> {
    let (rounds, outputs) = (ensemble.rounds(), ensemble.outputs());
    if let Some(asked) = options.rounds.filter(|asked| !(1..=rounds).contains(asked)) {
        bail!(Parameter, "rounds must be from 1 to the model's {rounds}, not {asked}");
    }
    if let Some(output) = options.output.filter(|&output| output >= outputs) {
        bail!(Parameter, "there is no output {output}: the model has {outputs}, numbered from 0");
    }
    if options.top_k == Some(0) {
        bail!(Parameter, "top_k must be at least 1");
    }
    options.threshold.map_or(Ok(()), |it| ensemble.labels()[0].check_threshold(it))?;
    match options.offset {
        Offset::Constant(offset) if !offset.is_finite() => {
            bail!(Parameter, "offset must be a finite number, not {offset}")
        }
        _ => Ok(()),
    }
}

fn method(options: &ScoreOptions, features: bool, pairs: bool) -> Result<Method> {
    let background = !options.background.is_empty();
    let method =
        options.method.unwrap_or(if background { Method::Interventional } else { Method::Shap });
    match method {
        _ if features && pairs => {
            bail!(
                Parameter,
                "a scorer gives contributions or interactions, not both: make one for each"
            )
        }
        Method::Interventional | Method::Approximate if pairs => {
            bail!(Parameter, "interactions take the method 'shap' or 'taylor', and no background")
        }
        Method::Taylor if features => bail!(
            Parameter,
            "the method 'taylor' is for interactions: use 'shap', 'interventional' or 'approximate'"
        ),
        Method::Shap | Method::Approximate | Method::Taylor if background => {
            bail!(Parameter, "background is only for the method 'interventional'")
        }
        _ => Ok(method),
    }
}

fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, false)
}

fn float(name: &str) -> Field {
    field(name, DataType::Float64)
}

fn item(data_type: DataType) -> FieldRef {
    Field::new_list_field(data_type, true).into()
}

fn fixed_list(name: &str, data_type: DataType, len: usize) -> Field {
    field(name, DataType::FixedSizeList(item(data_type), len as i32))
}

fn records(name: &str, fields: impl IntoIterator<Item = Field>) -> Field {
    let fields: Fields = fields.into_iter().map(Arc::new).collect();
    field(name, DataType::List(item(DataType::Struct(fields))))
}
