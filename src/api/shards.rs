//! Training on shards of the rows, each on a machine of its own.
//!
//! The coordinator sends every shard an [`Order`], and learns how many rows each has. Those that
//! have some then train, and it combines their meetings (see [`crate::collective`]) until all have the model.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::device::Device;
use super::model::Model;
use super::train::{IntoBatch, Report, Trained, Trainer};
use crate::collective::{Link, NOTE, Peers, combine, out_of_step};
use crate::error::{Result, bail};
use crate::metric::Metric;
use crate::params::Params;
use crate::train::report::{Progress, Score};
use crate::train::sharding::refuse_unshardable;

/// Beyond this, a sum of 32-bit hessians could overflow.
const MOST_ROWS: usize = i32::MAX as usize;

/// The coordinator's connections to the shards. Each shard's messages arrive whole and in order.
pub trait Shards {
    /// How many there are.
    fn count(&self) -> usize;

    /// Does not wait.
    fn send(&mut self, shard: usize, message: Bytes);

    /// Waits for a message from any shard. It fails once any shard has failed.
    fn receive(&mut self) -> Result<(usize, Bytes)>;

    /// Says that a round of boosting has ended.
    fn round_ended(&mut self) {}
}

/// An order, which `init_model`'s file follows.
#[derive(Serialize, Deserialize)]
struct Settings {
    params: Params,
    device: String,
    threads: usize,
    memory_bytes: Option<usize>,
}

/// A shard's part in the training.
#[derive(Serialize, Deserialize)]
enum Duty {
    Leave,
    /// The first shard reports each round, and sends the model. The only one meets nobody.
    Train {
        is_first: bool,
        is_alone: bool,
    },
}

/// What a shard says outside the meetings.
#[derive(Serialize, Deserialize)]
enum Note {
    Rows(usize),
    Round {
        round: usize,
        rounds: usize,
        score: Option<ScoreBits>,
    },
    /// From the first shard, the model's file follows.
    Done(Done),
}

#[derive(Serialize, Deserialize)]
struct Done {
    model_hash: u64,
    validation_rows: u64,
    rounds: usize,
    score: Option<ScoreBits>,
    device: String,
    seconds: [f64; 2],
    warnings: Vec<String>,
}

/// JSON has no infinity.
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
    [&[NOTE], &head[..], b"\n", rest].concat()
}

fn read<T: DeserializeOwned>(message: &[u8]) -> Result<(T, &[u8])> {
    let mut parts =
        message.strip_prefix(&[NOTE]).unwrap_or_default().splitn(2, |&byte| byte == b'\n');
    let head = parts.next().and_then(|head| serde_json::from_slice(head).ok());
    head.zip(parts.next()).ok_or_else(out_of_step)
}

/// By shard: its rows, with those for validation, and its device. `None` if it had no rows.
pub type Work = Vec<Option<(usize, Device)>>;

/// Has `shards` train as `trainer` would on all their rows. Their validation rows are their own.
pub fn coordinate(trainer: &Trainer, shards: &mut dyn Shards) -> Result<(Trained, Work)> {
    let init_model = trainer.init_model.as_ref();
    let objective = trainer.params.objective.as_ref();
    refuse_unshardable(&trainer.params, objective.or(init_model.map(|m| &m.ensemble().objective)))?;
    let settings = Settings {
        params: trainer.params.clone(),
        device: trainer.device.to_string(),
        threads: trainer.threads,
        memory_bytes: trainer.budget.memory_bytes,
    };
    let order = Bytes::from(write(&settings, &init_model.map(Model::to_bytes).unwrap_or_default()));
    let all: Vec<_> = (0..shards.count()).collect();
    all.iter().for_each(|&shard| shards.send(shard, order.clone()));

    let count = |message: Bytes| match read(&message)? {
        (Note::Rows(rows), _) => Ok(rows),
        _ => Err(out_of_step()),
    };
    let rows = hear(trainer, shards, &all)?.into_iter().map(count).collect::<Result<Vec<_>>>()?;
    let members: Vec<_> = all.iter().copied().filter(|&shard| rows[shard] > 0).collect();
    match rows.iter().sum() {
        0 => bail!(Data, "the input has no rows"),
        1..=MOST_ROWS => {}
        total => bail!(Data, "the input has {total} rows, and the limit is {MOST_ROWS}: sample it"),
    }
    for shard in all {
        let duty = Duty::Train { is_first: shard == members[0], is_alone: members.len() == 1 };
        shards.send(shard, write(if rows[shard] > 0 { &duty } else { &Duty::Leave }, &[]).into());
    }
    loop {
        let messages = hear(trainer, shards, &members)?;
        if messages[0].starts_with(&[NOTE]) {
            let (trained, devices) = finish(&messages)?;
            let mut work = vec![None; rows.len()];
            members.iter().zip(devices).for_each(|(&at, on)| work[at] = Some((rows[at], on)));
            return Ok((trained, work));
        }
        let whole = Bytes::from(combine(&messages)?);
        members.iter().for_each(|&shard| shards.send(shard, whole.clone()));
    }
}

/// The next message of each of `members`, which ascend. It passes on the reports of rounds.
fn hear(trainer: &Trainer, shards: &mut dyn Shards, members: &[usize]) -> Result<Vec<Bytes>> {
    let mut messages = vec![None; members.len()];
    while messages.contains(&None) {
        trainer.cancel.check()?;
        let (shard, message) = shards.receive()?;
        if let Ok((Note::Round { round, rounds, score }, _)) = read(&message) {
            let progress = Progress { round, rounds, score: score.map(Score::from) };
            trainer.on_round.iter().for_each(|on_round| on_round(&progress));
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
    let (_, file) = read::<Note>(&messages[0])?;
    let hash = xxh3_64(file);
    let done = |message: &Bytes| match read(message)? {
        (Note::Done(done), _) if done.model_hash == hash => Ok(done),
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
    };
    Ok((Trained { model, report }, devices))
}

/// What the coordinator asks of a shard.
pub struct Order {
    link: Arc<dyn Link>,
    trainer: Trainer,
}

impl Order {
    /// Waits for it.
    pub fn receive(link: Arc<dyn Link>) -> Result<Self> {
        let message = link.receive()?;
        let (Settings { params, device, threads, memory_bytes }, init_model) = read(&message)?;
        let mut trainer = Trainer::new(params).device(device.parse()?).threads(threads);
        trainer.budget.memory_bytes = memory_bytes;
        if !init_model.is_empty() {
            trainer = trainer.init_model(Model::from_bytes(init_model)?);
        }
        Ok(Self { link, trainer })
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
        let (input, link) = (trainer.collect(batches)?, self.link);
        let all = input.0.iter().chain(trainer.validation.iter().flatten());
        let rows = all.map(|batch| batch.num_rows()).sum();
        link.send(write(&Note::Rows(rows), &[]))?;
        let Duty::Train { is_first, is_alone } = read(&link.receive()?)?.0 else { return Ok(()) };

        let reporter = Arc::clone(&link);
        let trainer = trainer.on_round(move |&Progress { round, rounds, score }| {
            if round == 1 {
                begun(rows);
            }
            if is_first {
                let note = Note::Round { round, rounds, score: score.map(ScoreBits::from) };
                // A lost link shows at the next meeting, or as a cancellation.
                reporter.send(write(&note, &[])).ok();
            }
        });
        let peers = if is_alone { Peers::default() } else { Peers::over(Arc::clone(&link)) };
        let Trained { model, report } = trainer.train_among(&peers, input)?;
        let file = model.to_bytes();
        let done = Done {
            model_hash: xxh3_64(&file),
            validation_rows: report.validation_rows,
            rounds: report.rounds,
            score: report.score.map(ScoreBits::from),
            device: report.device.to_string(),
            seconds: [report.prepare_seconds, report.boost_seconds],
            warnings: report.warnings,
        };
        link.send(write(&Note::Done(done), if is_first { &file } else { &[] }))
    }
}
