//! What the coordinator and a shard say to each other: a line of JSON, and then any bytes.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::collective::out_of_step;
use crate::cv::CrossValidation;
use crate::error::Result;
use crate::metric::Metric;
use crate::params::Params;
use crate::train::report::Score;

/// The coordinator's first message, which `init_model`'s file follows.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub params: Params,
    pub grid: Option<Vec<Params>>,
    pub folds: Option<CrossValidation>,
    pub device: String,
    pub threads: usize,
    pub memory_bytes: Option<usize>,
}

/// Its second, which the entries of the journal follow.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    /// The shards that have rows. The first reports what all of them know.
    pub members: Vec<usize>,
    /// The length of each entry.
    pub entries: Vec<usize>,
}

/// What a shard says.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Rows(usize),
    /// The journal's entry at this position follows.
    Tree(usize),
    Round {
        round: usize,
        rounds: usize,
        score: Option<ScoreBits>,
        traffic: [usize; 2],
    },
    /// Some rows of this fold go with it.
    FoldRows(usize),
    /// All of the shard's rows of this fold have been sent.
    FoldEnd(usize),
    /// The model's file follows.
    FoldModel {
        candidate: usize,
        fold: usize,
    },
    /// From the first shard of a training, the model's file follows; with `partition_by`, from each, its groups.
    Done(Ending),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ending {
    pub model_hash: u64,
    pub validation_rows: u64,
    pub rounds: usize,
    pub score: Option<ScoreBits>,
    pub device: String,
    pub seconds: [f64; 2],
    pub warnings: Vec<String>,
    pub traffic: [usize; 2],
    pub replayed_trees: usize,
}

/// A [`Score`] as bits, since JSON has no infinity.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ScoreBits(Metric, u64, Option<u64>);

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

pub fn write(head: &impl Serialize, rest: &[u8]) -> Vec<u8> {
    let head = serde_json::to_vec(head).expect("no message has a map, or fails to serialise");
    [&head[..], b"\n", rest].concat()
}

pub fn read<T: DeserializeOwned>(message: &[u8]) -> Result<(T, &[u8])> {
    let mut parts = message.splitn(2, |&byte| byte == b'\n');
    let head = parts.next().and_then(|head| serde_json::from_slice(head).ok());
    head.zip(parts.next()).ok_or_else(out_of_step)
}
