//! Running a search's trainings side by side, on as few quantisations of the input as they allow.

use std::sync::Arc;

use crate::backend::train::{Budget, QuantisedData, TrainingData};
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::job::Cancel;
use crate::memory::Memory;
use crate::parallel::{SteppedJobs, interleave, try_map};
use crate::train::boost::Boosting;
use crate::train::gradient_step::TrainRows;
use crate::train::input::TrainInput;
use crate::train::progress::TotalProgress;
use crate::train::statistics::Statistics;

/// About what a quantisation and its trainings take for each row, apart from its features.
const ROW_BYTES: usize = 128;

/// The function that quantises rows on the training's device.
pub(crate) type Quantise<'a> = dyn Fn(&TrainingData) -> Result<Arc<dyn QuantisedData>> + Sync + 'a;

/// What the trainings of a search run on.
#[derive(Clone, Copy)]
pub(crate) struct Resources<'a> {
    pub quantise: &'a Quantise<'a>,
    pub budget: Budget,
    pub memory: &'a Memory,
    pub cancel: &'a Cancel,
}

/// One training.
pub(super) struct Fit<'a, W> {
    pub input: TrainInput,
    pub rows: TrainRows<'a>,
    /// What follows the training, as it is before the first round.
    pub watcher: W,
}

/// Follows a training, which pauses for it.
pub(super) trait Watcher: Clone + Send + Sync {
    type Output: Send;

    /// Looks at a training that has paused, or not yet begun. It gives the round after which to pause
    /// next, or `None` to end it.
    fn look(&mut self, boosting: &mut Boosting) -> Result<Option<usize>>;

    fn finish(self, boosting: Boosting) -> Result<Self::Output>;
}

impl<W> Fit<'_, W> {
    /// Equal for the fits that can share their quantised data.
    fn data_key(&self) -> impl PartialEq {
        let params = &self.input.plan.params;
        let rows = self.rows.uses.map(|uses| uses.as_ptr().addr());
        (params.max_bin(), params.target_statistics().then_some((rows, params.seed())))
    }
}

/// Quantised data, and the target statistics that are among its features.
type Shared = (Arc<dyn QuantisedData>, Option<Arc<Statistics>>);

pub(super) struct Runner<'a> {
    pub resources: Resources<'a>,
    pub progress: &'a TotalProgress,
}

impl Runner<'_> {
    /// What the watcher of each of `fits` makes of it. They are all of `table`.
    pub fn run<W: Watcher>(&self, fits: &[Fit<W>], table: &FeatureTable) -> Result<Vec<W::Output>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (number, fit) in fits.iter().enumerate() {
            match groups.iter_mut().find(|group| fits[group[0]].data_key() == fit.data_key()) {
                Some(group) => group.push(number),
                None => groups.push(vec![number]),
            }
        }
        let Resources { budget, memory, .. } = self.resources;
        // Shards must do everything in one order, and each quantisation plans for all of a limit.
        let is_sharded = fits.iter().any(|fit| fit.input.plan.setup.communicator.is_distributed());
        let bytes =
            groups.len() * table.rows * (ROW_BYTES + 2 * table.dense.iter().flatten().count());
        let has_limit = memory.is_scarce(budget.memory_bytes, bytes);
        let mut outputs = Vec::new();
        for wave in groups.chunks(if is_sharded || has_limit { 1 } else { usize::MAX }) {
            let quantise = |group: &Vec<usize>| self.quantise(fits, group, table);
            let shared = try_map(wave, wave.len() > 1, quantise)?;
            let of_group = wave.iter().zip(&shared);
            let mut numbered: Vec<_> =
                of_group.flat_map(|(group, it)| group.iter().map(move |&at| (at, it))).collect();
            numbered.sort_unstable_by_key(|&(number, _)| number);
            let fitting = shared.iter().map(|(data, _)| data.side_by_side()).min();
            let width = budget.side_by_side.or(fitting).filter(|_| !is_sharded).unwrap_or(1);
            let width = width.clamp(1, numbered.len());
            let jobs = Jobs { runner: self, fits, numbered: &numbered, width };
            let numbers = numbered.iter().map(|&(number, _)| number);
            outputs.extend(numbers.zip(interleave(&jobs, numbered.len(), width)?));
        }
        outputs.sort_unstable_by_key(|(number, _)| *number);
        Ok(outputs.into_iter().map(|(_, output)| output).collect())
    }

    fn quantise<W>(
        &self,
        fits: &[Fit<W>],
        group: &[usize],
        table: &FeatureTable,
    ) -> Result<Shared> {
        let (Resources { quantise, budget, memory, cancel }, first) =
            (self.resources, &fits[group[0]]);
        let uses = first.rows.uses.or(first.input.rows.uses.as_deref());
        let (input, table) = first.input.with_statistics(table, uses, memory, cancel)?;
        let shares = group.iter().map(|&at| fits[at].input.plan.params.subsample());
        let subsample = shares.fold(0.0, f64::max);
        let data =
            TrainingData { subsample, ..input.training_data(&table, budget, memory, cancel) };
        Ok((quantise(&data)?, input.statistics.clone()))
    }
}

struct Jobs<'a, W> {
    runner: &'a Runner<'a>,
    fits: &'a [Fit<'a, W>],
    /// Each job's position among the fits, and its data.
    numbered: &'a [(usize, &'a Shared)],
    /// The number of jobs that run at once.
    width: usize,
}

/// A fit that has started.
struct Running<W> {
    boosting: Boosting,
    watcher: W,
    most_rounds: usize,
    /// The round after which it pauses next.
    pause: usize,
}

impl<W: Watcher> SteppedJobs for Jobs<'_, W> {
    type State = Running<W>;
    type Output = W::Output;

    fn start(&self, number: usize) -> Result<Running<W>> {
        let (number, (data, statistics)) = self.numbered[number];
        let (Fit { input, rows, watcher }, cancel) =
            (&self.fits[number], self.runner.resources.cancel);
        let most_rounds = input.plan.params.rounds();
        let input = Arc::new(TrainInput { statistics: statistics.clone(), ..input.clone() });
        let boosting =
            Boosting::new(input, data.clone().start(self.width, cancel)?, *rows, cancel)?;
        Ok(Running { boosting, watcher: watcher.clone(), most_rounds, pause: 0 })
    }

    fn step(&self, Running { boosting, watcher, pause, .. }: &mut Running<W>) -> Result<bool> {
        if boosting.rounds() == *pause {
            let Some(next) = watcher.look(boosting)? else { return Ok(false) };
            *pause = next;
            boosting.pause_after(next);
        }
        match boosting.step()? {
            Some(round) => self.runner.progress.add(round.score).map(|()| true),
            // A custom objective has stopped it.
            None => watcher.look(boosting).map(|_| false),
        }
    }

    fn finish(
        &self,
        Running { boosting, watcher, most_rounds, .. }: Running<W>,
    ) -> Result<W::Output> {
        self.runner.progress.skip(most_rounds - boosting.rounds());
        watcher.finish(boosting)
    }
}
