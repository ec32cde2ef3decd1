//! Training a model for each group of rows.
//!
//! A large group has every thread, and the trainer's device. The others are trained side by side, each
//! on threads of its own: within one pool, a training that waited would take up a whole other one.

use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::datatypes::Schema;

use super::booster::Trained;
use super::device::Device;
use super::model::Model;
use super::shards::messages;
use super::train::{CollectedInput, Trainer};
use crate::collective::{Communicator, out_of_step};
use crate::data::field_metadata::TEXT_FORMAT;
use crate::error::{Error, Result, bail};
use crate::formats::native;
use crate::labels::grouped_rows::{GroupedRows, pick};
use crate::labels::partition_key::{
    KeyIndex, Keys, PartitionKey, key_order, refuse_too_many, stored_type,
};
use crate::labels::roles::hide;
use crate::memory::Memory;
use crate::model::Ensemble;
use crate::model::combined_tables::behind_keys;
use crate::model::partition::Partition;
use crate::model::validate::{MAX_NODES, check_limit};
use crate::parallel::{self, Pool};
use crate::train::plan::{TrainSetup, in_validation};
use crate::train::progress::{TotalProgress, counted_rounds};

/// A group of fewer rows keeps few threads busy, and no GPU.
const LARGE_ROWS: usize = 50_000;

/// About what a training takes for each row, apart from its features.
const ROW_BYTES: usize = 64;

/// A thread gets this many runs of groups if there are enough, so that none waits long for the last.
const RUNS_PER_THREAD: usize = 16;

/// Many groups together report about this many rounds.
const REPORTED_ROUNDS: usize = 10_000;

/// The groups that one machine has trained.
pub(super) struct TrainedGroups {
    pub partition: Partition,
    /// Each group's warnings.
    pub warnings: Vec<Vec<String>>,
    pub validation_rows: u64,
    /// A GPU, if any group was trained on one.
    pub device: Device,
    pub seconds: [f64; 2],
}

/// A group's training, or why it failed.
type GroupResult = Result<Trained, String>;

impl Trainer {
    /// The trainer of any one group, to which the key is no feature.
    pub(super) fn of_one_group(&self, setup: &TrainSetup) -> Result<Self> {
        if self.init_model.is_some() {
            bail!(Parameter, "give partition_by or init_model, not both");
        }
        self.require_shared("partition_by", |params| params.partition_by.clone())?;
        let key = PartitionKey::find(&setup.schema, &self.params.partition_by)?;
        if let Some(validation) = &setup.validation {
            PartitionKey::matching(validation, &no_keys(&key)).map_err(in_validation)?;
        }
        self.changed(|params| {
            params.partition_by.clear();
            hide(&key.0, params, &setup.schema)
        })
    }

    /// This trainer of one group, with the objective that all the rows suggest; their classes; and the
    /// rounds that a group counts as.
    fn settled(
        &self,
        setup: &TrainSetup,
        input @ CollectedInput { batches, memory, .. }: &CollectedInput,
    ) -> Result<(Self, Option<ArrayRef>, usize)> {
        if !self.params.labels.is_empty() {
            let trainer = self.with_objective(&self.objective_of_targets(setup, input)?)?;
            let rounds = counted_rounds(&trainer.of_each_target(setup)?[0].plan(setup.clone())?);
            return Ok((trainer, None, rounds));
        }
        self.require_shared("the objective of partition_by", |it| it.objective.clone())?;
        let plan = self.plan(setup.clone())?;
        let labels = plan.usable_rows(batches.clone(), memory, &mut Vec::new())?.labels;
        let objective = plan.params.objective.clone();
        let objective = objective.map_or_else(|| labels.infer_objective(&plan.params), Ok)?;
        plan.check_objective(&objective)?;
        let own = || labels.classes(&objective, &plan.params, &mut Vec::new());
        let classes = objective.classifies().then(|| setup.classes.clone().map_or_else(own, Ok));
        Ok((self.with_objective(&objective)?, classes.transpose()?, counted_rounds(&plan)))
    }

    /// Trains the groups of `input`. Other shards have other groups.
    pub(super) fn train_groups(
        &self,
        setup: TrainSetup,
        input: CollectedInput,
    ) -> Result<TrainedGroups> {
        self.check_setup(&setup)?;
        let (start, batches) = (Instant::now(), &input.batches);
        Pool::new(self.threads)?.install(|| {
            let key = PartitionKey::find(&setup.schema, &self.params.partition_by)?;
            let keys = key.distinct(batches)?;
            let (count, keys) = (keys[0].1.len(), in_order(&[&keys], &key_order(&keys)?)?);
            refuse_too_many(setup.communicator.total(count)?)?;
            let (trainer, classes, rounds) = self.of_one_group(&setup)?.settled(&setup, &input)?;
            let index = KeyIndex::new(&keys)?;
            let held = self.validation.as_deref().zip(setup.validation.as_ref());
            let held = held.map(|(batches, schema)| {
                let groups = PartitionKey::matching(schema, &keys)?.groups(batches, &index);
                groups.map(|groups| GroupedRows::new(batches, &groups, count))
            });
            let rounds = rounds.min(REPORTED_ROUNDS / count.max(1)).max(1);
            let progress = TotalProgress::new(rounds * count, self.on_round.clone(), &self.cancel);
            let work = Work {
                trainer: Self { threads: 0, validation: None, ..trainer },
                setup: TrainSetup {
                    communicator: Communicator::default(),
                    classes: None,
                    ..setup.clone()
                },
                rows: GroupedRows::new(batches, &key.groups(batches, &index)?, count),
                validation: held.transpose()?,
                memory: &input.memory,
                progress: Arc::new(progress),
                rounds,
                nodes: AtomicUsize::new(0),
            };
            let (prepared, results) = (start.elapsed(), work.run()?);
            work.progress.deliver()?;

            let format = |at| setup.schema.field(at).metadata().get(TEXT_FORMAT).cloned();
            let formats =
                key.0.iter().filter_map(|it| Some((it.column.clone(), format(it.position)?)));
            let reports = || results.iter().flatten().map(|trained| &trained.report);
            let model = |it: &GroupResult| {
                it.as_ref().map(|it| it.model.ensemble().clone()).map_err(String::clone)
            };
            let warnings =
                |it: &GroupResult| it.iter().flat_map(|it| it.report.warnings.clone()).collect();
            let models = results.iter().map(model).collect();
            Ok(TrainedGroups {
                partition: Partition { keys, models, classes, text_formats: formats.collect() },
                warnings: results.iter().map(warnings).collect(),
                validation_rows: reports().map(|report| report.validation_rows).sum(),
                device: reports()
                    .map(|it| it.device)
                    .find(|&it| it != Device::Cpu)
                    .unwrap_or(Device::Cpu),
                seconds: [prepared, start.elapsed() - prepared].map(|it| it.as_secs_f64()),
            })
        })
    }
}

fn no_keys(key: &PartitionKey) -> Keys {
    let empty = |data_type| new_empty_array(&stored_type(data_type));
    key.0.iter().map(|role| (role.column.clone(), empty(&role.data_type))).collect()
}

/// The keys of several `parts`, at the positions in `order`, which count through them.
fn in_order(parts: &[&Keys], order: &[usize]) -> Result<Keys> {
    let places =
        parts.iter().enumerate().flat_map(|(at, it)| (0..it[0].1.len()).map(move |row| (at, row)));
    let places = Vec::from_iter(places);
    let places = Vec::from_iter(order.iter().map(|&at| places[at]));
    let column = |(at, (name, _)): (usize, &(String, ArrayRef))| {
        Ok((name.clone(), pick(&Vec::from_iter(parts.iter().map(|it| it[at].1.clone())), &places)?))
    };
    parts[0].iter().enumerate().map(column).collect()
}

/// The groups to train.
struct Work<'a> {
    trainer: Trainer,
    setup: TrainSetup,
    rows: GroupedRows<'a>,
    validation: Option<GroupedRows<'a>>,
    memory: &'a Memory,
    progress: Arc<TotalProgress>,
    /// The rounds that a group counts as.
    rounds: usize,
    /// The nodes of the models so far.
    nodes: AtomicUsize,
}

impl Work<'_> {
    /// The result of each group.
    fn run(&self) -> Result<Vec<GroupResult>> {
        let (threads, all_rows) = (parallel::threads(), self.rows.places().len());
        let bytes = all_rows * (ROW_BYTES + 2 * self.setup.schema.fields().len());
        let is_limited = self.memory.is_scarce(self.trainer.budget.memory_bytes, bytes);
        let is_large = |run: &Range<usize>| {
            let rows = self.rows.rows(run.start);
            // Each training plans for all of a limit.
            rows > LARGE_ROWS && (is_limited || 2 * threads * rows > all_rows)
        };
        let (large, small): (Vec<_>, Vec<_>) =
            self.rows.runs(RUNS_PER_THREAD * threads).into_iter().partition(is_large);
        let train_large = |run: &Range<usize>| self.train(run, self.trainer.device);
        let mut results = large.iter().map(train_large).collect::<Result<Vec<_>>>()?;

        let device =
            if self.trainer.device == Device::Auto { Device::Cpu } else { self.trainer.device };
        let is_limited_gpu = is_limited && device != Device::Cpu;
        let (workers, next) =
            (small.len().min(if is_limited_gpu { 1 } else { threads }), AtomicUsize::new(0));
        let work = || {
            let claim = || small.get(next.fetch_add(1, Relaxed));
            let all = || std::iter::from_fn(claim).map(|run| self.train(run, device)).collect();
            let results = Pool::new(threads / workers).and_then(|pool| pool.install(all));
            results.inspect_err(|_| next.store(small.len(), Relaxed))
        };
        let of_workers: Vec<Result<Vec<_>>> = std::thread::scope(|scope| {
            let workers = Vec::from_iter((0..workers).map(|_| scope.spawn(work)));
            workers.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it))).collect()
        });
        for own in of_workers {
            results.extend(own?);
        }
        results.sort_unstable_by_key(|(first, _)| *first);
        Ok(results.into_iter().flat_map(|(_, results)| results).collect())
    }

    /// The first of `groups`, and the result of each.
    fn train(&self, groups: &Range<usize>, device: Device) -> Result<(usize, Vec<GroupResult>)> {
        let held = self.validation.as_ref().map(|rows| rows.gather(groups.clone())).transpose()?;
        let mut held = held.into_iter().flatten();
        let train = |batches| {
            let on_round = Some(self.progress.part(self.rounds));
            let trainer =
                Trainer { device, on_round, validation: held.next(), ..self.trainer.clone() };
            if trainer.validation.as_ref().is_some_and(Vec::is_empty) {
                return Ok(Err("validation has no rows of this group".to_owned()));
            }
            match trainer.train_with(self.setup.clone(), CollectedInput::part(batches, self.memory))
            {
                Ok(trained) => {
                    let nodes = trained.model.ensemble().node_count();
                    let all = self.nodes.fetch_add(nodes, Relaxed) + nodes;
                    check_limit(all, MAX_NODES, "nodes or more").map(|()| Ok(trained))
                }
                Err(Error::Data(why) | Error::Parameter(why) | Error::Format(why)) => Ok(Err(why)),
                Err(other) => Err(other),
            }
        };
        let results = self.rows.gather(groups.clone())?.into_iter().map(train);
        Ok((groups.start, results.collect::<Result<_>>()?))
    }
}

impl TrainedGroups {
    /// These groups, as they travel between machines.
    pub fn to_bytes(&self) -> Vec<u8> {
        let head = (&self.warnings, self.validation_rows, self.device.to_string(), self.seconds);
        messages::write(&head, &native::write_groups(&self.partition))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let ((warnings, validation_rows, device, seconds), file): ((Vec<_>, _, String, _), _) =
            messages::read(bytes)?;
        let (partition, device) = (native::read_groups(file)?, device.parse()?);
        let is_whole = warnings.len() == partition.models.len();
        let groups = Self { partition, warnings, validation_rows, device, seconds };
        is_whole.then_some(groups).ok_or_else(out_of_step)
    }

    /// These groups, with those of any other `shards`.
    pub fn of_all(self, shards: &Communicator) -> Result<Self> {
        if !shards.is_distributed() {
            return Ok(self);
        }
        let all = shards.all_gather_values(&self.to_bytes())?;
        Self::merge(all.iter().map(|bytes| Self::from_bytes(bytes)).collect::<Result<_>>()?)
    }

    /// The groups of all the `shards`.
    pub fn merge(shards: Vec<Self>) -> Result<Self> {
        let parts = Vec::from_iter(shards.iter().map(|shard| &shard.partition.keys));
        let models = Vec::from_iter(shards.iter().flat_map(|shard| &shard.partition.models));
        let warnings = Vec::from_iter(shards.iter().flat_map(|shard| &shard.warnings));
        let order = key_order(&in_order(&parts, &Vec::from_iter(0..models.len()))?)?;
        let keys = in_order(&parts, &order)?;
        parallel::install(|| KeyIndex::new(&keys))?;
        let models = order.iter().map(|&at| models[at].clone()).collect();
        Ok(Self {
            partition: Partition { keys, models, ..shards[0].partition.clone() },
            warnings: order.iter().map(|&at| warnings[at].clone()).collect(),
            validation_rows: shards.iter().map(|shard| shard.validation_rows).sum(),
            ..shards[0]
        })
    }

    pub fn into_trained(self) -> Result<Trained> {
        let Self { partition, warnings, validation_rows, device, seconds } = self;
        let count = partition.models.len();
        let summary = |what: &str, texts: Vec<Option<&String>>| {
            let (group, text) = texts.iter().enumerate().find_map(|(at, it)| Some((at, (*it)?)))?;
            let (some, key) = (texts.iter().flatten().count(), partition.describe(group));
            Some(format!("{some} of {count} groups {what}, such as {key}: {text}"))
        };
        let errors = partition.models.iter().map(|model| model.as_ref().err());
        let failed = summary("could not be trained", errors.collect());
        if partition.models.iter().all(Result::is_err) {
            return Err(Error::Data(failed.unwrap_or("the input has no rows".into())));
        }
        let warned = summary("have warnings", warnings.iter().map(|own| own.first()).collect());
        let (model, of_all) = (Ensemble::of_groups(partition)?, failed.into_iter().chain(warned));
        let mut trained =
            Trained::of_several(model, validation_rows, device, seconds, of_all.collect());
        trained.report.group_warnings = warnings;
        Ok(trained)
    }
}

/// A row for each group of `model`, without its key.
pub fn group_summaries(model: &Model) -> Result<RecordBatch> {
    model.ensemble().group_summaries()
}

/// `table`, which has a row for each group of `model`, behind their keys.
pub fn with_group_keys(model: &Model, table: &RecordBatch) -> Result<RecordBatch> {
    behind_keys(model.ensemble().keys(), table)
}

/// What [`with_group_keys`] gives for `table`, which has no rows, and a model of this `input`.
pub fn with_key_columns(
    input: &Schema,
    partition_by: &[String],
    table: &RecordBatch,
) -> Result<RecordBatch> {
    behind_keys(&no_keys(&PartitionKey::find(input, partition_by)?), table)
}
