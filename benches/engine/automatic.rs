//! Training with nothing but the label and the objective, and judging the model on the test rows.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow_gbdt::{Model, Objective, ScoreColumn, ScoreOptions, Trainer};
use serde_json::json;

use crate::training::log_loss;
use crate::workload::{LABEL, Workload};
use crate::{Args, Figures, Result, rounded, timed};

pub fn run(args: &Args, workload: &Workload, figures: &mut Figures) -> Result<()> {
    let trainer =
        Trainer::new(workload.params.clone()).device(args.device).threads(workload.threads);
    let train = || Ok(trainer.train(&workload.train)?.model);
    let (seconds, model) = timed(args.repeats, train)?;
    let loss = match model.objective() {
        Objective::SquaredError => root_mean_squared_error(&model, &workload.test)?,
        _ => log_loss(args, &model, &workload.test)?,
    };
    figures.extend([
        ("seconds".into(), rounded(seconds)),
        ("loss".into(), json!(loss)),
        ("validation_score".into(), json!(model.validation_score())),
        ("rounds".into(), json!(model.rounds())),
        ("parameters".into(), serde_json::from_str(model.parameters())?),
    ]);
    Ok(())
}

fn root_mean_squared_error(model: &Model, batches: &[RecordBatch]) -> Result<f64> {
    let scorer = model.scorer(batches[0].schema(), ScoreOptions::new([ScoreColumn::RawScore]))?;
    let scored = scorer.score_batches(batches)?;
    let scores = scored.iter().flat_map(|it| it.column(0).as_primitive::<Float64Type>().values());
    let labels = batches.iter().map(|it| cast(&it[LABEL], &DataType::Float64));
    let labels = labels.collect::<std::result::Result<Vec<_>, _>>()?;
    let labels = labels.iter().flat_map(|it| it.as_primitive::<Float64Type>().values());
    let squares = Vec::from_iter(scores.zip(labels).map(|(score, label)| (score - label).powi(2)));
    Ok((squares.iter().sum::<f64>() / squares.len() as f64).sqrt())
}
