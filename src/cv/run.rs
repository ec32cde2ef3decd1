//! Training every candidate on every fold, side by side on one quantised input.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::CrossValidation;
use super::partition::Partition;
use super::progress::TotalProgress;
use crate::backend::train::QuantisedData;
use crate::error::{Error, Result};
use crate::job::Cancel;
use crate::labels::targets;
use crate::memory::Memory;
use crate::model::Ensemble;
use crate::parallel::{SteppedJobs, interleave};
use crate::train::boost::Boosting;
use crate::train::gradient_step::TrainRows;
use crate::train::input::TrainInput;
use crate::train::report::OnRound;

/// The trainings of a cross-validation: one for each candidate and fold.
pub(crate) struct Fits<'a> {
    pub all: &'a CrossValidation,
    /// The input, under each candidate's plan.
    pub candidates: &'a [Arc<TrainInput>],
    /// The rows of the input, which the folds' models score.
    pub batches: &'a [RecordBatch],
    pub data: Arc<dyn QuantisedData>,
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
    /// Runs the fits, `side_by_side` at once. It gives what `each` makes of each, with the fit's
    /// warnings, by candidate and then by fold.
    pub fn run<T: Send>(
        &self,
        side_by_side: Option<usize>,
        on_round: Option<&OnRound>,
        each: impl Fn(Fitted) -> Result<T> + Sync,
    ) -> Result<Vec<(T, Vec<String>)>> {
        let (folds, first) = (self.all.folds.count, &self.candidates[0]);
        let mut backend = self.data.clone().start(1, self.cancel)?;
        let partition = Partition::new(self.all, first, self.batches, &mut *backend)?;
        drop(backend);
        let rounds = self.candidates.iter().map(|input| input.plan.params.rounds());
        let rounds = rounds.fold(0, usize::saturating_add).saturating_mul(folds);
        let progress = TotalProgress::new(rounds, on_round, self.cancel);
        let count = self.all.fits();
        let width = side_by_side.unwrap_or_else(|| self.data.side_by_side()).clamp(1, count);
        let jobs = FitJobs { fits: self, partition, progress, width, each };
        let results = interleave(&jobs, count, width)?;
        jobs.progress.deliver().map(|()| results)
    }
}

struct FitJobs<'a, F> {
    fits: &'a Fits<'a>,
    partition: Partition,
    progress: TotalProgress<'a>,
    /// The number of fits that run at once.
    width: usize,
    each: F,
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
        let Fits { all, candidates, data, cancel, .. } = self.fits;
        let (candidate, fold) = (number / all.folds.count, number % all.folds.count);
        let input = &candidates[candidate];
        let boosting = self.partition.uses(fold, &input.plan.params).and_then(|uses| {
            let rows = TrainRows { uses: Some(&uses), keys: Some(&self.partition.keys) };
            Boosting::new(input.clone(), data.clone().start(self.width, cancel)?, rows, cancel)
        });
        Ok(Fit { candidate, fold, boosting: boosting.map_err(|error| in_fold(error, fold))? })
    }

    fn step(&self, fit: &mut Fit) -> Result<bool> {
        let round = fit.boosting.step().map_err(|error| in_fold(error, fit.fold))?;
        round.map_or(Ok(false), |round| self.progress.add(round.score).map(|()| true))
    }

    fn finish(&self, Fit { candidate, fold, boosting }: Fit) -> Result<Self::Output> {
        let outcome = boosting.outcome().map_err(|error| in_fold(error, fold))?;
        drop(boosting);
        self.progress.skip(self.fits.candidates[candidate].plan.params.rounds() - outcome.rounds);
        let scored = self.partition.scored(fold);
        let (rows, _leases) = targets::filter(self.fits.batches, &scored, self.fits.memory)?;
        let result = (self.each)(Fitted { candidate, fold, model: outcome.model, rows })?;
        Ok((result, outcome.warnings))
    }
}

fn in_fold(error: Error, fold: usize) -> Error {
    match error {
        Error::Data(message) => Error::Data(format!("fold {}: {message}", fold + 1)),
        other => other,
    }
}
