//! Cross-validation on shards. They divide their rows into folds and train together, and the coordinator
//! gets each fold's rows, once, to measure its models on.

use std::sync::{Mutex, PoisonError};

use arrow::array::RecordBatch;

use super::coordinator::{Checkpoint, Run, ShardSummary, warnings};
use super::messages::{Report, write};
use super::{Shards, Transport};
use crate::api::cross_validate::{CrossValidated, Fold};
use crate::api::model::Model;
use crate::api::train::Trainer;
use crate::collective::out_of_step;
use crate::cv::CrossValidation;
use crate::error::Result;
use crate::memory::{self, Lease};

/// A fold, as the coordinator has it so far.
#[derive(Default)]
struct Received {
    rows: Vec<RecordBatch>,
    leases: Vec<Lease>,
    /// The number of shards that have sent all their rows.
    ended: usize,
    /// The models that wait for those, with their candidates.
    models: Vec<(usize, Model)>,
    measured: usize,
}

/// Has `shards` do what [`Trainer::cross_validate`] would on all their rows.
pub fn coordinate_folds<T>(
    trainer: &Trainer,
    all: &CrossValidation,
    shards: &mut dyn Shards,
    checkpoint: &mut Checkpoint,
    each: impl Fn(Fold) -> Result<T>,
) -> Result<(CrossValidated<T>, ShardSummary)> {
    let (run, memory) = (Run::start(trainer, Some(all), shards, checkpoint)?, trainer.memory());
    let (members, candidates) = (run.members.len(), all.candidates().len());
    let (mut received, mut results) = (foldhash::HashMap::<usize, Received>::default(), Vec::new());
    let (endings, summary) = run.finish(|report, file, rows| {
        let (Report::FoldRows(number)
        | Report::FoldEnd(number)
        | Report::FoldModel { fold: number, .. }) = report
        else {
            return Err(out_of_step());
        };
        let fold = received.entry(number).or_default();
        match (report, rows) {
            (Report::FoldModel { candidate, .. }, _) => {
                fold.models.push((candidate, Model::from_bytes(file)?))
            }
            (_, Some(rows)) => {
                let (rows, lease) = memory::batches::keep(rows, &memory)?;
                fold.rows.push(rows);
                fold.leases.push(lease);
            }
            _ => fold.ended += 1,
        }
        while let Some((candidate, model)) = fold.models.pop_if(|_| fold.ended == members) {
            let rows = fold.rows.clone();
            results.push(((candidate, number), each(Fold { candidate, number, model, rows })?));
            fold.measured += 1;
        }
        if fold.measured == candidates {
            received.remove(&number);
        }
        Ok(())
    })?;
    if results.len() != all.fits() {
        return Err(out_of_step());
    }
    results.sort_unstable_by_key(|(fit, _)| *fit);
    let folds = results.into_iter().map(|(_, result)| result).collect();
    let (device, warnings) = (endings[0].0.device.parse()?, warnings(&endings));
    Ok((CrossValidated { folds, device, warnings }, summary))
}

/// What a shard does with each fit: it sends its rows of the fold, and if it `is_first`, the model.
pub(super) fn reporter(
    transport: &dyn Transport,
    is_first: bool,
) -> impl Fn(Fold) -> Result<()> + Sync {
    let sent = Mutex::new(foldhash::HashSet::default());
    move |Fold { candidate, number: fold, model, rows }| {
        let send =
            |report, bytes: &[u8], rows| transport.send((write(&report, bytes).into(), rows));
        if sent.lock().unwrap_or_else(PoisonError::into_inner).insert(fold) {
            for rows in rows.into_iter().filter(|rows| rows.num_rows() > 0) {
                send(Report::FoldRows(fold), &[], Some(rows))?;
            }
            send(Report::FoldEnd(fold), &[], None)?;
        }
        match is_first {
            true => send(Report::FoldModel { candidate, fold }, &model.to_bytes(), None),
            false => Ok(()),
        }
    }
}
