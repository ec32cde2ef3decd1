//! Evaluating a model's scores against the labels, with the same reading of the labels, and the same
//! metrics, as training's.

pub(crate) mod calibration;
mod classes;
pub(crate) mod eval_metric;
mod metrics;
pub(crate) mod segments;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use rayon::prelude::*;

use crate::collective::Communicator;
use crate::data::names::{find_column, find_columns};
use crate::error::{Error, Result, bail};
use crate::job::Cancel;
use crate::labels::classes::Labels;
use crate::labels::roles::Roles;
use crate::labels::scan::Numbers;
use crate::memory::Memory;
use crate::model::Ensemble;
use crate::model::combined_tables::behind;
use crate::params::{Params, check, record};
use calibration::Buckets;
use eval_metric::{BoundEvalMetric, EvalMetric};
use segments::{EvalRows, Segments};

/// The columns that say what happened, where they are not those of training.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LabelColumns {
    /// The column of true values.
    pub label: Option<String>,
    /// In place of `label`, the column of each of several targets.
    pub labels: Vec<String>,
    /// What each row counts for.
    pub weight: EvalWeight,
    /// For ranking, the column that says which rows compete.
    pub group: Option<String>,
    /// For survival, the column that says that the time was observed, not censored.
    pub event: Option<String>,
    /// For `survival:aft`, the column of upper bounds on the time.
    pub label_upper: Option<String>,
}

/// The weights of the rows that a model is evaluated on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum EvalWeight {
    /// The column that the model was trained with, if any.
    #[default]
    AsTrained,
    /// This column.
    Column(String),
    /// Every row counts the same.
    Equal,
}

/// The table that an evaluation gives. Each has the columns of the SQL function of its name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EvalRequest {
    /// A row for each of these metrics or, if there are none, of the objective's usual ones.
    Metrics(Vec<EvalMetric>),
    /// A classifier's confusion matrix.
    Confusion,
    /// A classifier's ROC curve, with its precision.
    Roc,
    /// The mean prediction beside the mean label, in buckets of the prediction.
    Calibration(Buckets),
}

impl Default for EvalRequest {
    /// The objective's usual metrics.
    fn default() -> Self {
        Self::Metrics(Vec::new())
    }
}

/// A request, checked against a model and the columns of an input.
pub(crate) struct Evaluation {
    model: Arc<Ensemble>,
    request: EvalRequest,
    bound_metrics: Vec<BoundEvalMetric>,
    /// The positions in the input of the columns that are read, ascending.
    pub columns: Vec<usize>,
    /// The schema of those columns, in which the others have their positions.
    schema: Schema,
    roles: Roles,
    by: Vec<usize>,
    /// If the best constant is judged in place of the model, the threshold that it has.
    pub constant: Option<Option<f64>>,
}

impl Evaluation {
    pub fn new(
        model: Arc<Ensemble>,
        input: &Schema,
        label_columns: &LabelColumns,
        (request, by): (EvalRequest, &[String]),
    ) -> Result<Self> {
        let measures = match &request {
            EvalRequest::Metrics(metrics) if metrics.is_empty() => EvalMetric::usual(&model)?,
            EvalRequest::Metrics(metrics) => metrics.clone(),
            _ => Vec::new(),
        };
        let params =
            label_columns.params(&model, input, measures.iter().any(|measure| measure.ranks()))?;
        let bound_metrics = BoundEvalMetric::all(&measures, &params, &model)?;

        let mut columns = find_columns(input, by, "by")?;
        let Roles { label, weight, group, event, label_upper, .. } = Roles::find(&params, input)?;
        let roles = [Some(label), weight, group, event, label_upper];
        columns.extend(roles.into_iter().flatten().map(|role| role.position));
        columns.sort_unstable();
        columns.dedup();
        let schema = input.project(&columns)?;
        let (roles, by) = (Roles::find(&params, &schema)?, find_columns(&schema, by, "by")?);
        let evaluation =
            Self { model, request, bound_metrics, columns, schema, roles, by, constant: None };
        evaluation.encode(&Labels::read(
            &evaluation.roles.label,
            &evaluation.schema,
            &[],
            &Memory::default(),
            Communicator::LOCAL,
        )?)?;
        Ok(evaluation)
    }

    /// The position of the label in the input.
    pub fn label_column(&self) -> usize {
        self.columns[self.roles.label.position]
    }

    /// The schema of the answer. It is an error if the request does not suit the model.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.table(None, &[], &Cancel::new())?.schema())
    }

    /// `batches` have the columns that are read, then the raw scores as lists, and then a
    /// classifier's predictions.
    pub fn answer(&self, batches: Vec<RecordBatch>, cancel: &Cancel) -> Result<RecordBatch> {
        let (rows, batches) = EvalRows::read(self, batches)?;
        cancel.check()?;
        self.table(Some(&rows), &batches, cancel)
    }

    fn table(
        &self,
        rows: Option<&EvalRows>,
        batches: &[RecordBatch],
        cancel: &Cancel,
    ) -> Result<RecordBatch> {
        let (model, segments) = (&*self.model, Segments::find(&self.schema, &self.by, batches)?);
        let table = |segment| match &self.request {
            EvalRequest::Metrics(_) => metrics::table(model, &self.bound_metrics, segment, cancel),
            EvalRequest::Confusion => classes::confusion(model, segment),
            EvalRequest::Roc => classes::roc(model, segment),
            EvalRequest::Calibration(buckets) => buckets.table(model, segment),
        };
        let of_segment = |(number, own): (usize, &Vec<usize>)| {
            cancel.check()?;
            Ok((number, table(rows.map(|rows| rows.segment(own.clone())).transpose()?)?))
        };
        let mut tables = vec![(0, table(None)?)];
        tables.extend(
            segments.rows.par_iter().enumerate().map(of_segment).collect::<Result<Vec<_>>>()?,
        );
        behind(&segments.values, &tables)
    }

    /// The labels, as the model's objective takes them.
    fn encode(&self, labels: &Labels) -> Result<Numbers> {
        match &self.model.label.classes {
            Some(classes) => labels.encode(classes),
            None if labels.role.is_text() => {
                let (label, objective) = (&labels.role, &self.model.objective);
                bail!(Data, "{label} is text, and '{objective}' needs numbers: cast it")
            }
            None => Ok(labels.numbers.clone()),
        }
    }
}

impl LabelColumns {
    /// The columns, with training's for those that are not given. Training's `group` counts only for
    /// a model or a metric that ranks.
    fn params(&self, model: &Ensemble, input: &Schema, metric_ranks: bool) -> Result<Params> {
        let (objective, record) = (&model.objective, &model.record);
        let Some(label) = self.label.as_ref().or(self.labels.first()).or(model.label.name.as_ref())
        else {
            bail!(Parameter, "the model does not know its label's column: give label");
        };
        let mut params = Params::new(label);
        params.weight = match (&self.weight, &record.weight) {
            (EvalWeight::Column(name), _) => Some(name.clone()),
            (EvalWeight::AsTrained, Some(name)) => {
                let role = "the model's weight; give another weight, or 1 for equal weights";
                find_column(input, name, role).map(|_| Some(name.clone()))?
            }
            _ => None,
        };
        let trained_group = record.group.clone().filter(|_| objective.ranks() || metric_ranks);
        params.group = self.group.clone().or(trained_group);

        let recorded = record::read(model);
        params.ndcg_exp_gain = recorded.ndcg_exp_gain;
        [params.event, params.label_upper] = match [&self.event, &self.label_upper] {
            [None, None] => [recorded.event, recorded.label_upper],
            given => given.map(Clone::clone),
        };
        check::ranges(&params)?;
        // Only the metrics of a ranking need its groups, and they say so themselves.
        let grouped = Params { group: Some(String::new()), ..params.clone() };
        check::objective(&grouped, objective).map(|()| params)
    }
}

/// The refusal of a `table` that this kind of model does not have.
fn unsuited(table: &str, needs: &str, model: &Ensemble) -> Error {
    let objective = &model.objective;
    Error::Parameter(format!("{table} needs {needs}, and the model's objective is '{objective}'"))
}

/// NULL for a value that is not defined.
fn defined(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value)
}
