//! The coordinator's part: it starts the shards, hears their reports, and takes their model.

use arrow::array::RecordBatch;
use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::Shards;
use super::messages::{Ending, Report, Request, Start, read, write};
use crate::api::booster::{self, Trained};
use crate::api::device::Device;
use crate::api::groups::TrainedGroups;
use crate::api::model::Model;
use crate::api::train::Trainer;
use crate::collective::out_of_step;
use crate::cv::CrossValidation;
use crate::error::{Error, Result, bail};
use crate::job::Flow;
use crate::train::report::{Progress, Score};

/// Beyond this, a sum of 32-bit hessians could overflow.
const MOST_ROWS: usize = i32::MAX as usize;

/// The trees that come after so many bytes of the journal are not kept.
const MOST_JOURNAL_BYTES: usize = 1 << 30;

/// How far the shards have come. If they fail, others that are given it go on from there.
#[derive(Debug, Default)]
pub struct Checkpoint {
    /// The [journal](crate::collective::journal)'s entries, one after another.
    journal: Vec<u8>,
    /// Where each ends.
    ends: Vec<usize>,
    /// The last round that has been reported.
    round: usize,
}

impl Checkpoint {
    /// Sets the entry at `position`. Any later ones were of other rows, and go.
    fn record(&mut self, position: usize, entry: &[u8]) {
        self.ends.truncate(position);
        self.journal.truncate(self.ends.last().copied().unwrap_or(0));
        if self.ends.len() == position && self.journal.len() < MOST_JOURNAL_BYTES {
            self.journal.extend_from_slice(entry);
            self.ends.push(self.journal.len());
        }
    }
}

/// What the shards did.
#[derive(Debug, Default)]
pub struct ShardSummary {
    /// By shard: its rows, with those for validation, and its device. `None` if it had no rows.
    pub shards: Vec<Option<(usize, Device)>>,
    /// The bytes that the coordinator got, and those that the shards sent each other.
    pub coordinator_bytes: usize,
    pub exchanged_bytes: usize,
    /// The mean of the rounds after the first: the bytes that the first shard sent to the others, and
    /// the number of times that it waited for them.
    pub per_round: Option<[usize; 2]>,
    /// The number of trees that were taken from the checkpoint.
    pub replayed_trees: usize,
}

/// Has `shards` train as `trainer` would on all their rows. Their validation rows are their own.
pub fn coordinate(
    trainer: &Trainer,
    shards: &mut dyn Shards,
    checkpoint: &mut Checkpoint,
) -> Result<(Trained, ShardSummary)> {
    let run = Run::start(trainer, None, shards, checkpoint)?;
    let (endings, summary) = run.finish(|_, _, _| Err(out_of_step()))?;
    if !trainer.params.partition_by.is_empty() {
        let groups = endings.iter().map(|(_, bytes)| TrainedGroups::from_bytes(bytes));
        return Ok((
            TrainedGroups::merge(groups.collect::<Result<_>>()?)?.into_trained()?,
            summary,
        ));
    }
    let (first, file) = &endings[0];
    if endings.iter().any(|(ending, _)| ending.model_hash != xxh3_64(file)) {
        return Err(out_of_step());
    }
    let model = Model::from_bytes(file)?;
    let report = booster::Report {
        rows: model.ensemble().record.rows,
        validation_rows: first.validation_rows,
        rounds: first.rounds,
        best_round: model.ensemble().record.best_round,
        score: first.score.map(Score::from),
        device: first.device.parse()?,
        prepare_seconds: first.seconds[0],
        boost_seconds: first.seconds[1],
        warnings: warnings(&endings),
        group_warnings: Vec::new(),
    };
    Ok((Trained { model, report }, summary))
}

/// The warnings of all shards, each once.
pub(super) fn warnings(endings: &[(Ending, Bytes)]) -> Vec<String> {
    let mut warnings = Vec::new();
    for warning in endings.iter().flat_map(|(ending, _)| &ending.warnings) {
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
    warnings
}

/// Shards at work.
pub(super) struct Run<'a> {
    trainer: &'a Trainer,
    shards: &'a mut dyn Shards,
    checkpoint: &'a mut Checkpoint,
    /// Each shard's number of rows.
    rows: Vec<usize>,
    pub members: Vec<usize>,
}

impl<'a> Run<'a> {
    /// Starts a training or, with `folds`, a cross-validation.
    pub fn start(
        trainer: &'a Trainer,
        folds: Option<&CrossValidation>,
        shards: &'a mut dyn Shards,
        checkpoint: &'a mut Checkpoint,
    ) -> Result<Self> {
        let request = Request {
            params: trainer.params.clone(),
            grid: trainer.grid.clone(),
            folds: folds.cloned(),
            device: trainer.device.to_string(),
            threads: trainer.threads,
            memory_bytes: trainer.budget.memory_bytes,
        };
        let init_model = trainer.init_model.as_ref().map(Model::to_bytes).unwrap_or_default();
        let (request, all) = (Bytes::from(write(&request, &init_model)), 0..shards.count());
        all.clone().for_each(|shard| shards.send(shard, request.clone()));

        let mut rows = vec![0; all.len()];
        for _ in all.clone() {
            let (shard, (message, _)) = shards.receive()?;
            let (Report::Rows(count), _) = read(&message)? else { return Err(out_of_step()) };
            rows[shard] = count;
        }
        match rows.iter().sum() {
            0 => bail!(Data, "the input has no rows"),
            1..=MOST_ROWS => {}
            total => {
                bail!(Data, "the input has {total} rows, and the limit is {MOST_ROWS}: sample it")
            }
        }
        let members = Vec::from_iter(all.clone().filter(|&shard| rows[shard] > 0));
        let starts = [0].iter().chain(&checkpoint.ends);
        let entries = checkpoint.ends.iter().zip(starts).map(|(end, start)| end - start).collect();
        let start = write(&Start { members: members.clone(), entries }, &checkpoint.journal);
        let start = Bytes::from(start);
        all.for_each(|shard| shards.send(shard, start.clone()));
        Ok(Self { trainer, shards, checkpoint, rows, members })
    }

    /// Hears the shards until all are done, and gives each member's ending with the bytes that follow it.
    /// A report about a fold goes to `of_fold`, with its bytes and its rows.
    pub fn finish(
        self,
        mut of_fold: impl FnMut(Report, &[u8], Option<RecordBatch>) -> Result<()>,
    ) -> Result<(Vec<(Ending, Bytes)>, ShardSummary)> {
        let Self { trainer, shards, checkpoint, rows, members } = self;
        let mut endings = Vec::from_iter(members.iter().map(|_| None));
        let (mut summary, mut first_round) = (ShardSummary::default(), None);
        while endings.iter().any(Option::is_none) {
            trainer.cancel.check()?;
            let (shard, (message, batch)) = shards.receive()?;
            summary.coordinator_bytes += message.len();
            match read(&message)? {
                (Report::Tree(position), entry) => checkpoint.record(position, entry),
                (Report::Round { round, rounds, score, traffic }, _) => {
                    let (first, before) = *first_round.get_or_insert((round, traffic));
                    let mean = |at: usize| (traffic[at] - before[at]) / (round - first);
                    summary.per_round = (round > first).then(|| [0, 1].map(mean));
                    if round > checkpoint.round {
                        checkpoint.round = round;
                        report(
                            trainer,
                            &Progress { round, rounds, score: score.map(Score::from) },
                        )?;
                    }
                }
                (Report::Done(ending), rest) => {
                    let place = members.binary_search(&shard).map_err(|_| out_of_step())?;
                    endings[place] = Some((ending, message.slice_ref(rest)));
                }
                (report, rest) => of_fold(report, rest, batch)?,
            }
        }
        let endings = Vec::from_iter(endings.into_iter().flatten());
        summary.shards = vec![None; rows.len()];
        for (&shard, (ending, _)) in members.iter().zip(&endings) {
            summary.shards[shard] = Some((rows[shard], ending.device.parse()?));
            summary.exchanged_bytes += ending.traffic[0];
            summary.replayed_trees = ending.replayed_trees;
        }
        Ok((endings, summary))
    }
}

fn report(trainer: &Trainer, progress: &Progress) -> Result<()> {
    match trainer.on_round.as_ref().map(|on_round| on_round(progress)).transpose()? {
        // The shards run ahead of their reports, so they cannot stop at this round.
        Some(Flow::Stop) => Err(Error::Cancelled),
        _ => Ok(()),
    }
}
