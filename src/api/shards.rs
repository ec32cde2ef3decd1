//! Training on shards of the rows, each on a machine of its own.
//!
//! The coordinator sends every shard a [`ShardRequest`], and learns how many rows each has. Those that
//! have some then train, and it serves their [collective operations](crate::collective) until all
//! have the model.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::booster::{Report, Trained};
use super::device::Device;
use super::groups::TrainedGroups;
use super::model::Model;
use super::train::{IntoBatch, Trainer, effective_params};
use crate::collective::{CONTROL, Communicator, Transport, combine, out_of_step};
use crate::error::{Error, Result, bail};
use crate::formats::native;
use crate::job::Flow;
use crate::metric::Metric;
use crate::params::Params;
use crate::train::report::{Progress, Score};
use crate::train::sharding::refuse_unshardable;

/// Beyond this, a sum of 32-bit hessians could overflow.
const MOST_ROWS: usize = i32::MAX as usize;

/// The coordinator's connections to the shards. Each shard's messages arrive whole and in order.
pub trait Shards {
    /// The number of shards.
    fn count(&self) -> usize;

    /// Sends a message to one shard, without waiting.
    fn send(&mut self, shard: usize, message: Bytes);

    /// Waits for a message from any shard. It fails once any shard has failed.
    fn receive(&mut self) -> Result<(usize, Bytes)>;

    /// Says that a round of boosting has ended.
    fn round_ended(&mut self) {}

    /// The error for parameters that shards cannot train with. It may add how to train without them.
    fn refusal(&self, why: Error) -> Error {
        why
    }
}

/// The head of a request, which `init_model`'s file follows.
#[derive(Serialize, Deserialize)]
struct RequestSettings {
    params: Params,
    grid: Option<Vec<Params>>,
    device: String,
    threads: usize,
    memory_bytes: Option<usize>,
}

/// A shard's part in the training.
#[derive(Serialize, Deserialize)]
enum ShardRole {
    Leave,
    /// The first shard reports each round, and sends the model. A lone shard needs no communicator.
    Train {
        is_first: bool,
        is_alone: bool,
    },
}

/// What a shard says outside the collective operations.
#[derive(Serialize, Deserialize)]
enum ShardMessage {
    Rows(usize),
    Round {
        round: usize,
        rounds: usize,
        score: Option<ScoreBits>,
    },
    /// From the first shard, the model's file follows; with `partition_by`, from each, its groups' file.
    Done(ShardResult),
}

#[derive(Default, Serialize, Deserialize)]
struct ShardResult {
    model_hash: u64,
    validation_rows: u64,
    rounds: usize,
    score: Option<ScoreBits>,
    device: String,
    seconds: [f64; 2],
    warnings: Vec<String>,
    group_warnings: Vec<Vec<String>>,
}

/// A [`Score`] as bits, since JSON has no infinity.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct ScoreBits(Metric, u64, Option<u64>);

impl From<Score> for ScoreBits {
    fn from(score: Score) -> Self {
        Self(score.metric, score.train.to_bits(), score.validation.map(f64::to_bits))
    }
}

impl From<ScoreBits> for Score {
    fn from(ScoreBits(metric, train, validation): ScoreBits) -> Self {
        Self { metric, train: f64::from_bits(train), validation: validation.map(f64::from_bits) }
    }
}

/// A line of JSON, and any bytes.
fn write(head: &impl Serialize, rest: &[u8]) -> Vec<u8> {
    let head = serde_json::to_vec(head).expect("no message has a map, or fails to serialise");
    [&[CONTROL], &head[..], b"\n", rest].concat()
}

fn read<T: DeserializeOwned>(message: &[u8]) -> Result<(T, &[u8])> {
    let mut parts =
        message.strip_prefix(&[CONTROL]).unwrap_or_default().splitn(2, |&byte| byte == b'\n');
    let head = parts.next().and_then(|head| serde_json::from_slice(head).ok());
    head.zip(parts.next()).ok_or_else(out_of_step)
}

/// By shard: its rows, with those for validation, and its device. `None` if it had no rows.
pub type ShardSummaries = Vec<Option<(usize, Device)>>;

/// Has `shards` train as `trainer` would on all their rows. Their validation rows are their own.
pub fn coordinate(trainer: &Trainer, shards: &mut dyn Shards) -> Result<(Trained, ShardSummaries)> {
    let init_model = trainer.init_model.as_ref();
    let params = effective_params(trainer, false);
    // A group's rows are all on one shard.
    let has_groups = !params.partition_by.is_empty();
    let mut all = trainer.grid.iter().flatten().chain([&params]).filter(|_| !has_groups);
    all.try_for_each(refuse_unshardable).map_err(|why| shards.refusal(why))?;
    let settings = RequestSettings {
        params: trainer.params.clone(),
        grid: trainer.grid.clone(),
        device: trainer.device.to_string(),
        threads: trainer.threads,
        memory_bytes: trainer.budget.memory_bytes,
    };
    let request =
        Bytes::from(write(&settings, &init_model.map(Model::to_bytes).unwrap_or_default()));
    let all: Vec<_> = (0..shards.count()).collect();
    all.iter().for_each(|&shard| shards.send(shard, request.clone()));

    let count = |message: Bytes| match read(&message)? {
        (ShardMessage::Rows(rows), _) => Ok(rows),
        _ => Err(out_of_step()),
    };
    let rows = receive_from_all(trainer, shards, &all)?
        .into_iter()
        .map(count)
        .collect::<Result<Vec<_>>>()?;
    let members: Vec<_> = all.iter().copied().filter(|&shard| rows[shard] > 0).collect();
    match rows.iter().sum() {
        0 => bail!(Data, "the input has no rows"),
        1..=MOST_ROWS => {}
        total => bail!(Data, "the input has {total} rows, and the limit is {MOST_ROWS}: sample it"),
    }
    for shard in all {
        let role = ShardRole::Train { is_first: shard == members[0], is_alone: members.len() == 1 };
        shards.send(
            shard,
            write(if rows[shard] > 0 { &role } else { &ShardRole::Leave }, &[]).into(),
        );
    }
    loop {
        let messages = receive_from_all(trainer, shards, &members)?;
        if messages[0].starts_with(&[CONTROL]) {
            let (trained, devices) =
                if has_groups { finish_groups(&messages) } else { finish(&messages) }?;
            let mut work = vec![None; rows.len()];
            members.iter().zip(devices).for_each(|(&at, on)| work[at] = Some((rows[at], on)));
            return Ok((trained, work));
        }
        let whole = Bytes::from(combine(&messages)?);
        members.iter().for_each(|&shard| shards.send(shard, whole.clone()));
    }
}

/// The next message of each of `members`, which ascend. It passes on the reports of rounds.
fn receive_from_all(
    trainer: &Trainer,
    shards: &mut dyn Shards,
    members: &[usize],
) -> Result<Vec<Bytes>> {
    let mut messages = vec![None; members.len()];
    while messages.contains(&None) {
        trainer.cancel.check()?;
        let (shard, message) = shards.receive()?;
        if let Ok((ShardMessage::Round { round, rounds, score }, _)) = read(&message) {
            let progress = Progress { round, rounds, score: score.map(Score::from) };
            // The shards run ahead of their reports, so they cannot stop at this round.
            if let Some(on_round) = &trainer.on_round
                && on_round(&progress)? == Flow::Stop
            {
                return Err(Error::Cancelled);
            }
            shards.round_ended();
            continue;
        }
        let place = members.binary_search(&shard).map_err(|_| out_of_step())?;
        if messages[place].replace(message).is_some() {
            return Err(out_of_step());
        }
    }
    Ok(messages.into_iter().flatten().collect())
}

/// The result, and each shard's device, from their last messages.
fn finish(messages: &[Bytes]) -> Result<(Trained, Vec<Device>)> {
    let (_, file) = read::<ShardMessage>(&messages[0])?;
    let hash = xxh3_64(file);
    let done = |message: &Bytes| match read(message)? {
        (ShardMessage::Done(done), _) if done.model_hash == hash => Ok(done),
        _ => Err(out_of_step()),
    };
    let all = messages.iter().map(done).collect::<Result<Vec<_>>>()?;
    let devices = all.iter().map(|done| done.device.parse()).collect::<Result<Vec<_>>>()?;
    let mut warnings = Vec::new();
    for warning in all.iter().flat_map(|done| &done.warnings) {
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
    let (first, model) = (&all[0], Model::from_bytes(file)?);
    let report = Report {
        rows: model.ensemble().record.rows,
        validation_rows: first.validation_rows,
        rounds: first.rounds,
        best_round: model.ensemble().record.best_round,
        score: first.score.map(Score::from),
        device: devices[0],
        prepare_seconds: first.seconds[0],
        boost_seconds: first.seconds[1],
        warnings,
        group_warnings: Vec::new(),
    };
    Ok((Trained { model, report }, devices))
}

/// [`finish`], for shards that each have some of the groups.
fn finish_groups(messages: &[Bytes]) -> Result<(Trained, Vec<Device>)> {
    let groups = |message: &Bytes| {
        let (ShardMessage::Done(done), file) = read(message)? else { return Err(out_of_step()) };
        let ShardResult { validation_rows, device, seconds, group_warnings: warnings, .. } = done;
        let (partition, device) = (native::read_groups(file)?, device.parse()?);
        let is_whole = warnings.len() == partition.models.len();
        let groups = TrainedGroups { partition, warnings, validation_rows, device, seconds };
        is_whole.then_some(groups).ok_or_else(out_of_step)
    };
    let all = messages.iter().map(groups).collect::<Result<Vec<_>>>()?;
    let devices = all.iter().map(|groups| groups.device).collect();
    Ok((TrainedGroups::merge(all)?.into_trained()?, devices))
}

/// What the coordinator asks of a shard.
pub struct ShardRequest {
    transport: Arc<dyn Transport>,
    trainer: Trainer,
}

impl ShardRequest {
    /// Waits for the coordinator's request.
    pub fn receive(transport: Arc<dyn Transport>) -> Result<Self> {
        let message = transport.receive()?;
        let (RequestSettings { params, grid, device, threads, memory_bytes }, init_model) =
            read(&message)?;
        let mut trainer = Trainer::new(params).device(device.parse()?).threads(threads);
        (trainer.grid, trainer.budget.memory_bytes) = (grid, memory_bytes);
        if !init_model.is_empty() {
            trainer = trainer.init_model(Model::from_bytes(init_model)?);
        }
        Ok(Self { transport, trainer })
    }

    /// The trainer to give to [`train`](Self::train), once it has this machine's resources and
    /// this shard's validation rows.
    pub fn trainer(&self) -> Trainer {
        self.trainer.clone()
    }

    /// Trains on this shard's `batches`, of which there is at least one, perhaps empty. After the
    /// first round, it calls `begun` with their count of rows.
    pub fn train(
        self,
        trainer: Trainer,
        batches: impl IntoIterator<Item: IntoBatch>,
        begun: impl Fn(usize) + Send + Sync + 'static,
    ) -> Result<()> {
        let (input, transport) = (trainer.collect(batches)?, self.transport);
        let all = input.batches.iter().chain(trainer.validation.iter().flatten());
        let rows = all.map(|batch| batch.num_rows()).sum();
        transport.send(write(&ShardMessage::Rows(rows), &[]))?;
        let ShardRole::Train { is_first, is_alone } = read(&transport.receive()?)?.0 else {
            return Ok(());
        };

        let reporter = Arc::clone(&transport);
        let trainer = trainer.on_round(move |&Progress { round, rounds, score }| {
            if round == 1 {
                begun(rows);
            }
            if is_first {
                let message =
                    ShardMessage::Round { round, rounds, score: score.map(ScoreBits::from) };
                // A lost transport shows at the next collective operation, or as a cancellation.
                reporter.send(write(&message, &[])).ok();
            }
        });
        let communicator = if is_alone {
            Communicator::default()
        } else {
            Communicator::over(Arc::clone(&transport))
        };
        if !trainer.params.partition_by.is_empty() {
            let setup = trainer.setup_for(&input.batches, communicator)?;
            let TrainedGroups { partition, warnings, validation_rows, device, seconds } =
                trainer.train_groups(setup, input)?;
            let (device, group_warnings) = (device.to_string(), warnings);
            let done = ShardResult {
                validation_rows,
                device,
                seconds,
                group_warnings,
                ..Default::default()
            };
            return transport
                .send(write(&ShardMessage::Done(done), &native::write_groups(&partition)));
        }
        let Trained { model, report } = trainer.train_shard(communicator, input)?;
        let file = model.to_bytes();
        let done = ShardResult {
            model_hash: xxh3_64(&file),
            validation_rows: report.validation_rows,
            rounds: report.rounds,
            score: report.score.map(ScoreBits::from),
            device: report.device.to_string(),
            seconds: [report.prepare_seconds, report.boost_seconds],
            warnings: report.warnings,
            group_warnings: Vec::new(),
        };
        transport.send(write(&ShardMessage::Done(done), if is_first { &file } else { &[] }))
    }
}
