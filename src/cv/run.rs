//! Training every candidate on every fold.
//!
//! The fits run side by side on one quantised input. A candidate that has folds of its own, for a search
//! or for target statistics, or that has a model for each group, is instead trained on each fold's rows as if they were the whole input.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::CrossValidation;
use super::partition::Partition;
use crate::backend::train::QuantisedData;
use crate::error::{Error, Result};
use crate::job::Cancel;
use crate::labels::targets;
use crate::memory::Memory;
use crate::model::Ensemble;
use crate::parallel::{SteppedJobs, interleave};
use crate::params::Params;
use crate::train::boost::Boosting;
use crate::train::gradient_step::TrainRows;
use crate::train::input::TrainInput;
use crate::train::progress::{TotalProgress, counted_rounds};
use crate::train::report::OnRound;

/// The function that trains a model on some rows, and gives it with its warnings.
pub(crate) type TrainAlone<'a> =
    dyn Fn(Params, Vec<RecordBatch>, Arc<OnRound>) -> Result<(Ensemble, Vec<String>)> + Sync + 'a;

/// The trainings of a cross-validation: one for each candidate and fold.
pub(crate) struct Fits<'a> {
    pub all: &'a CrossValidation,
    /// The input, under each candidate's plan.
    pub candidates: &'a [Arc<TrainInput>],
    /// The rows of the input, which the folds' models score.
    pub batches: &'a [RecordBatch],
    pub train_alone: &'a TrainAlone<'a>,
    pub memory: &'a Memory,
    pub cancel: &'a Cancel,
}

/// One candidate's model for one fold, and the fold's rows.
pub(crate) struct Fitted {
    pub candidate: usize,
    pub fold: usize,
    pub model: Ensemble,
    pub rows: Vec<RecordBatch>,
}

impl Fits<'_> {
    /// Runs the fits, `side_by_side` at once on `data`. It gives what `each` makes of each, with the
    /// fit's warnings, by candidate and then by fold.
    pub fn run<T: Send>(
        &self,
        data: Arc<dyn QuantisedData>,
        side_by_side: Option<usize>,
        on_round: Option<Arc<OnRound>>,
        each: impl Fn(Fitted) -> Result<T> + Sync,
    ) -> Result<Vec<(T, Vec<String>)>> {
        let (folds, first) = (self.all.folds.count, &self.candidates[0]);
        let mut backend = data.clone().start(1, self.cancel)?;
        let partition = Partition::new(self.all, first, self.batches, &mut *backend)?;
        drop(backend);
        let rounds = self.candidates.iter().map(|input| counted_rounds(&input.plan));
        let rounds = rounds.fold(0, usize::saturating_add).saturating_mul(folds);
        let progress = Arc::new(TotalProgress::new(rounds, on_round, self.cancel));
        let run = Run { fits: self, partition, progress, each };

        let all = (0..self.all.fits()).map(|number| (number / folds, number % folds));
        let (alone, shared): (Vec<_>, Vec<_>) = all.partition(|&(candidate, _)| {
            self.all.has_groups() || self.candidates[candidate].plan.has_folds()
        });
        let width = match first.plan.setup.communicator.is_distributed() {
            true => 1,
            false => side_by_side.unwrap_or_else(|| data.side_by_side()).min(shared.len()).max(1),
        };
        let results =
            interleave(&FitJobs { run: &run, data, fits: &shared, width }, shared.len(), width)?;
        let mut results: Vec<_> = shared.into_iter().zip(results).collect();
        for (candidate, fold) in alone {
            results.push(((candidate, fold), run.alone(candidate, fold)?));
        }
        results.sort_unstable_by_key(|(fit, _)| *fit);
        run.progress.deliver().map(|()| results.into_iter().map(|(_, result)| result).collect())
    }
}

/// A cross-validation that has its folds.
struct Run<'a, F> {
    fits: &'a Fits<'a>,
    partition: Partition<'a>,
    progress: Arc<TotalProgress>,
    each: F,
}

impl<T, F: Fn(Fitted) -> Result<T>> Run<'_, F> {
    fn alone(&self, candidate: usize, fold: usize) -> Result<(T, Vec<String>)> {
        let (Fits { all, batches, memory, train_alone, .. }, input) =
            (self.fits, &self.fits.candidates[candidate]);
        let (rows, _leases) = targets::filter(batches, &self.partition.learned(fold), memory)?;
        let objective = Some(input.task.objective.clone());
        let params = Params { objective, ..all.within_fold(&input.plan) };
        let trained = train_alone(params, rows, self.progress.part(counted_rounds(&input.plan)));
        let (model, warnings) = trained.map_err(|error| in_fold(error, fold))?;
        Ok((self.result(candidate, fold, model)?, warnings))
    }

    fn result(&self, candidate: usize, fold: usize, model: Ensemble) -> Result<T> {
        let scored = self.partition.scored(fold);
        let (rows, _leases) = targets::filter(self.fits.batches, &scored, self.fits.memory)?;
        (self.each)(Fitted { candidate, fold, model, rows })
    }
}

/// The fits that share the quantised input.
struct FitJobs<'a, F> {
    run: &'a Run<'a, F>,
    data: Arc<dyn QuantisedData>,
    /// Each one's candidate and fold.
    fits: &'a [(usize, usize)],
    /// The number of fits that run at once.
    width: usize,
}

/// A fit that has started.
struct Fit {
    candidate: usize,
    fold: usize,
    boosting: Boosting,
}

impl<T: Send, F: Fn(Fitted) -> Result<T> + Sync> SteppedJobs for FitJobs<'_, F> {
    type State = Fit;
    type Output = (T, Vec<String>);

    fn start(&self, number: usize) -> Result<Fit> {
        let (Run { fits, partition, .. }, (candidate, fold)) = (self.run, self.fits[number]);
        let (input, cancel) = (&fits.candidates[candidate], fits.cancel);
        let boosting = partition.uses(fold, &input.plan.params).and_then(|uses| {
            let rows = TrainRows { uses: Some(&uses), keys: Some(&partition.keys) };
            Boosting::new(input.clone(), self.data.clone().start(self.width, cancel)?, rows, cancel)
        });
        Ok(Fit { candidate, fold, boosting: boosting.map_err(|error| in_fold(error, fold))? })
    }

    fn step(&self, fit: &mut Fit) -> Result<bool> {
        let round = fit.boosting.step().map_err(|error| in_fold(error, fit.fold))?;
        round.map_or(Ok(false), |round| self.run.progress.add(round.score).map(|()| true))
    }

    fn finish(&self, Fit { candidate, fold, boosting }: Fit) -> Result<Self::Output> {
        let outcome = boosting.outcome().map_err(|error| in_fold(error, fold))?;
        drop(boosting);
        let most = self.run.fits.candidates[candidate].plan.params.rounds();
        self.run.progress.skip(most - outcome.rounds);
        Ok((self.run.result(candidate, fold, outcome.model)?, outcome.warnings))
    }
}

fn in_fold(error: Error, fold: usize) -> Error {
    match error {
        Error::Data(message) => Error::Data(format!("fold {}: {message}", fold + 1)),
        other => other,
    }
}
