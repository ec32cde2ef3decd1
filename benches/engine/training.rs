//! Timing training, and judging the model on the test rows.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type};
use arrow_gbdt::internal::with_budget;
use arrow_gbdt::{Model, Objective, ScoreColumn, ScoreOptions, Trainer};
use serde_json::json;

use crate::workload::{LABEL, Workload};
use crate::{Args, Figures, Job, Result, memory, rounded, timed};

/// Trains the model, and times that if asked to.
pub fn run(args: &Args, workload: &Workload, figures: &mut Figures) -> Result<Model> {
    let trainer = |params| {
        with_budget(
            Trainer::new(params).device(args.device).threads(workload.threads),
            workload.budget,
        )
    };
    let train = || Ok(trainer(workload.params.clone()).train(workload.train.iter().cloned())?);
    if !args.jobs.contains(&Job::Train) {
        return Ok(train()?.model);
    }
    let mut warm_up = workload.params.clone();
    warm_up.rounds = Some(2);
    trainer(warm_up).train([workload.train[0].clone()])?;

    let before = memory::reset_peak();
    let (seconds, trained) = timed(args.repeats, train)?;
    let added = before.zip(memory::peak_bytes()).map(|(before, peak)| (peak - before) >> 20);
    figures.extend(added.map(|mib| ("train_mib".into(), json!(mib))));
    let boost = trained.report.boost_seconds;
    figures.extend([
        ("prepare_s".into(), rounded(seconds - boost)),
        ("boost_s".into(), rounded(boost)),
    ]);
    if matches!(workload.params.objective, Some(Objective::Logistic | Objective::Softmax)) {
        figures
            .insert("test_logloss".into(), json!(log_loss(args, &trained.model, &workload.test)?));
    }
    Ok(trained.model)
}

/// Times opening the device, and then how much longer the first training takes than the second.
pub fn start(args: &Args, workload: &Workload, figures: &mut Figures) -> Result<()> {
    let (context, _) = timed(1, || Ok(args.device.describe()?))?;
    let trainer = Trainer::new(workload.params.clone()).device(args.device);
    let train = || timed(1, || Ok(trainer.train(&workload.train)?));
    let ((first, _), (second, _)) = (train()?, train()?);
    figures.extend([
        ("context_s".into(), rounded(context)),
        ("start_s".into(), rounded(first - second)),
    ]);
    Ok(())
}

/// The labels are the classes' positions.
pub fn log_loss(args: &Args, model: &Model, batches: &[RecordBatch]) -> Result<f64> {
    let mut options = ScoreOptions::new([ScoreColumn::Responses]);
    options.device = args.device;
    let scored = model.scorer(batches[0].schema(), options)?.score_batches(batches)?;
    let rows = scored.iter().flat_map(|batch| {
        let lists = batch.column(0).as_fixed_size_list();
        lists.values().as_primitive::<Float64Type>().values().chunks(lists.value_length() as usize)
    });
    let labels =
        batches.iter().flat_map(|batch| batch[LABEL].as_primitive::<Float32Type>().values());
    let chance = |(probabilities, &label): (&[f64], &f32)| match probabilities {
        [positive] if label == 0.0 => 1.0 - positive,
        [positive] => *positive,
        classes => classes[label as usize],
    };
    let losses: Vec<_> = rows.zip(labels).map(|row| -chance(row).ln()).collect();
    Ok(losses.iter().sum::<f64>() / losses.len() as f64)
}
