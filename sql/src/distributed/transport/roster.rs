//! Which of a session's workers answer.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Result;
use datafusion_distributed::WorkerResolver;
use futures::future::join_all;
use url::Url;

use super::channel::Channels;

/// How long a new statement waits to hear from a worker that was lost.
const RETURN_WAIT: Duration = Duration::from_secs(1);

/// A session's workers. One that has not answered is left out until it does.
#[derive(Clone)]
pub struct Roster {
    workers: Arc<[Url]>,
    channels: Channels,
}

impl Roster {
    pub fn new(workers: &[Url], channels: Channels) -> Self {
        Self { workers: workers.into(), channels }
    }

    /// The workers to use: those that are not lost or, if all are, all.
    pub fn in_use(&self) -> Vec<Url> {
        let live = self.workers.iter().filter(|url| self.channels.why_lost(url).is_none());
        let live = Vec::from_iter(live.cloned());
        if live.is_empty() { self.workers.to_vec() } else { live }
    }

    /// What was wrong with each of `workers` that is lost.
    pub fn losses(&self, workers: &[Url]) -> Vec<String> {
        workers.iter().filter_map(|url| self.channels.why_lost(url)).collect()
    }

    /// Takes back the lost workers that answer again, and gives the losses that remain.
    pub async fn recall(&self) -> Vec<String> {
        let lost = self.workers.iter().filter(|url| self.channels.why_lost(url).is_some());
        join_all(lost.map(|url| self.channels.probe(url, RETURN_WAIT))).await;
        self.losses(&self.workers)
    }

    /// Finds which of `workers` are lost. An error may have come from a worker that only waited for those.
    pub async fn check(&self, workers: &[Url]) {
        let unknown = workers.iter().filter(|url| self.channels.why_lost(url).is_none());
        join_all(unknown.map(|url| self.channels.probe(url, self.channels.access().wait()))).await;
    }

    pub fn is_all_lost(&self) -> bool {
        self.losses(&self.workers).len() == self.workers.len()
    }
}

impl WorkerResolver for Roster {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.in_use())
    }
}
