//! The one pass over the input, and the tables that come of it.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::datatypes::SchemaRef;
use arrow_gbdt::internal::{DriftMonitor, Evaluator, find_column, peek_schema};
use arrow_gbdt::{
    Buckets, DriftOptions, Error, EvalMetric, EvalOptions, EvalRequest, IntoBatch, Model, Result,
    Spacing,
};

use crate::ReportOptions;
use crate::rows::{TextRow, rows};
use crate::sample::Sample;

pub struct Measured {
    pub sample: Sample,
    /// The table, or why the model cannot have one.
    pub drift: Result<Vec<TextRow>, String>,
    /// The tables that need labels, or why there are none.
    pub fit: Result<Judged, String>,
}

#[derive(Default)]
pub struct Judged {
    pub metrics: Vec<TextRow>,
    /// The same metrics of the best constant.
    pub constant: Vec<TextRow>,
    /// The metrics by each of the columns `by`.
    pub segments: Vec<Vec<TextRow>>,
    pub calibration: Vec<TextRow>,
    pub confusion: Vec<TextRow>,
    /// It has a row for each distinct score.
    pub roc: Option<RecordBatch>,
}

/// Which of the tables of [`Judged`] an evaluation adds to.
#[derive(Clone, Copy)]
enum Table {
    Metrics,
    Constant,
    Segments,
    Calibration,
    Confusion,
    Roc,
}

impl Measured {
    pub fn new(
        model: &Model,
        batches: impl IntoIterator<Item: IntoBatch>,
        options: &ReportOptions,
    ) -> Result<Self> {
        let (schema, batches) = peek_schema(batches)?;
        let scorer = model.scorer(schema.clone(), options.scores(Evaluator::scores(model)))?;
        options.by.iter().try_for_each(|name| find_column(&schema, name, "by").map(drop))?;
        // Rows without labels still have explanations, unless the caller has asked for metrics.
        let given = &options.label_columns;
        let is_asked = given.label.is_some() || !given.labels.is_empty() || !options.by.is_empty();
        let mut evaluators = excused(evaluators(model, &schema, options), !is_asked)?;
        let mut drift = DriftOptions::default();
        (drift.baseline, drift.cancel) = (options.baseline.clone(), options.scoring.cancel.clone());
        let mut monitor =
            excused(DriftMonitor::new(model, &schema, drift), options.baseline.is_none())?;

        let mut sample = Sample::new(schema);
        for scored in scorer.score_stream(batches) {
            let (batch, scores) = scored?;
            evaluators.iter_mut().flatten().try_for_each(|(_, it)| it.add(&batch, &scores))?;
            sample.add(&batch)?;
            monitor.iter_mut().try_for_each(|monitor| monitor.add(batch.clone()))?;
        }
        if sample.count == 0 {
            return Err(Error::Data("the input has no rows".into()));
        }
        let fit = match evaluators {
            Ok(evaluators) => excused(Judged::new(evaluators, options), !is_asked)?,
            Err(why) => Err(why),
        };
        let drift = match monitor {
            Ok(monitor) => Ok(rows(&monitor.finish()?)?),
            Err(why) => Err(why),
        };
        Ok(Self { sample, drift, fit })
    }
}

/// Turns a refusal of the input or the request into its reason, if it `is_optional`.
fn excused<T>(result: Result<T>, is_optional: bool) -> Result<Result<T, String>> {
    match result {
        Err(Error::Data(why) | Error::Parameter(why)) if is_optional => Ok(Err(why)),
        other => other.map(Ok),
    }
}

fn evaluators(
    model: &Model,
    input: &SchemaRef,
    options: &ReportOptions,
) -> Result<Vec<(Table, Evaluator)>> {
    let make = |table, request, by: &[String]| {
        let mut wanted = EvalOptions::default();
        (wanted.request, wanted.by, wanted.constant) =
            (request, by.to_vec(), matches!(table, Table::Constant));
        (wanted.label_columns, wanted.scoring) =
            (options.label_columns.clone(), options.scoring.clone());
        Evaluator::new(model, input, &wanted).map(|evaluator| (table, evaluator))
    };
    let usual = EvalRequest::default;
    let mut all = vec![make(Table::Metrics, usual(), &[])?, make(Table::Constant, usual(), &[])?];
    for by in options.by.chunks(1) {
        all.push(make(Table::Segments, usual(), by)?);
    }
    // These suit only some kinds of model.
    let ranking = || EvalRequest::Metrics(vec![EvalMetric::Gini, EvalMetric::Ks]);
    let others = [
        (Table::Metrics, ranking()),
        (Table::Constant, ranking()),
        (
            Table::Calibration,
            EvalRequest::Calibration(Buckets { count: 10, spacing: Some(Spacing::Quantile) }),
        ),
        (Table::Confusion, EvalRequest::Confusion),
        (Table::Roc, EvalRequest::Roc),
    ];
    all.extend(others.into_iter().filter_map(|(table, request)| make(table, request, &[]).ok()));
    Ok(all)
}

impl Judged {
    fn new(evaluators: Vec<(Table, Evaluator)>, options: &ReportOptions) -> Result<Self> {
        let mut judged = Self::default();
        for (table, evaluator) in evaluators {
            let answer = evaluator.finish(&options.scoring.cancel)?;
            match table {
                Table::Metrics => judged.metrics.extend(rows(&answer)?),
                Table::Constant => judged.constant.extend(rows(&answer)?),
                Table::Segments => judged.segments.push(rows(&answer)?),
                Table::Calibration => judged.calibration = rows(&answer)?,
                Table::Confusion => judged.confusion = rows(&answer)?,
                Table::Roc => judged.roc = Some(answer),
            }
        }
        Ok(judged)
    }
}
