//! Calls to workers: each carries the token and the session's settings, and each error an address.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::codegen::http::HeaderMap;
use tonic::metadata::{BinaryMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Status};
use url::Url;

use super::Access;
use super::json::{from_json, to_json};
use super::patience::name_task;

const SETTINGS: &str = "gbdt-settings-bin";

/// A connection to each worker, which is made again after it fails. Clones share them.
#[derive(Clone)]
pub struct Channels {
    access: Access,
    connections: Arc<Mutex<HashMap<Url, Connection>>>,
}

struct Connection {
    channel: Channel,
    /// What went wrong, if the worker has stopped answering.
    loss: Option<String>,
}

impl Channels {
    pub fn new(access: Access) -> Self {
        Self { access, connections: Arc::default() }
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    pub fn to(&self, url: &Url) -> Result<Channel> {
        let mut all = self.connections();
        if !all.contains_key(url) {
            let channel = self.access.endpoint(url)?.connect_lazy();
            all.insert(url.clone(), Connection { channel, loss: None });
        }
        Ok(all[url].channel.clone())
    }

    pub fn why_lost(&self, url: &Url) -> Option<String> {
        self.connections().get(url)?.loss.clone()
    }

    /// Finds whether the worker answers within `wait`, if only with a refusal.
    pub async fn probe(&self, url: &Url, wait: Duration) {
        let Ok(channel) = self.to(url) else { return };
        let mut client = create_worker_client(BoxCloneSyncChannel::new(channel));
        let answer = tokio::time::timeout(wait, client.get_worker_info(GetWorkerInfoRequest {}));
        let loss = match answer.await {
            Ok(answer) => answer.err().and_then(|error| silence(url, status_in(&error)?)),
            Err(_) => Some(format!("worker {} does not answer", address(url))),
        };
        self.set_loss(url, loss);
    }

    /// The error of a call to `url` that ended with `status`. It notes a worker that is lost.
    pub fn failure(&self, url: &Url, status: &Status) -> DataFusionError {
        if let Some(loss) = silence(url, status) {
            self.set_loss(url, Some(loss.clone()));
            return DataFusionError::Execution(loss);
        }
        let (worker, why) = (address(url), status.message());
        match status.code() {
            Code::Unauthenticated | Code::FailedPrecondition => {
                exec_datafusion_err!("worker {worker} refused the query: {why}")
            }
            _ => exec_datafusion_err!("worker {worker} failed: {why}"),
        }
    }

    fn set_loss(&self, url: &Url, loss: Option<String>) {
        if let Some(connection) = self.connections().get_mut(url) {
            connection.loss = loss;
        }
    }

    fn connections(&self) -> MutexGuard<'_, HashMap<Url, Connection>> {
        self.connections.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn status_in(error: &DataFusionError) -> Option<&Status> {
    let DataFusionError::External(cause) = error.find_root() else { return None };
    cause.downcast_ref()
}

/// What went wrong, if `status` is no worker's answer. Only the transport's have a source.
fn silence(url: &Url, status: &Status) -> Option<String> {
    Some(format!("worker {} does not answer: {}", address(url), causes(status.source()?)))
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let client = create_worker_client(BoxCloneSyncChannel::new(self.to(url)?));
        Ok(Box::new(WorkerClient { client, url: url.clone(), channels: self.clone() }))
    }
}

/// A client of one worker, which signs each call and names the worker in each error.
struct WorkerClient {
    client: Box<dyn WorkerChannel>,
    url: Url,
    channels: Channels,
}

impl WorkerClient {
    fn signed(&self, headers: HeaderMap) -> MetadataMap {
        let mut call = MetadataMap::from_headers(headers);
        self.channels.access.sign(&mut call);
        call
    }

    fn with_address(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let (channels, url) = (self.channels.clone(), self.url.clone());
        move |error| match status_in(&error) {
            Some(status) => channels.failure(&url, status),
            None => error.context(format!("worker {}", address(&url))),
        }
    }
}

#[async_trait]
impl WorkerChannel for WorkerClient {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        name_task(&mut headers, request.task_key);
        let mut call = self.signed(headers);
        let settings = to_json(&changed_settings(context.session_config().options()))?;
        call.insert_bin(SETTINGS, BinaryMetadataValue::from_bytes(&settings));
        let (headers, messages) = (call.into_headers(), messages.map(without_timestamps).boxed());
        let replies = self.client.coordinator_channel(headers, request, messages, metrics, context);
        Ok(replies.await.map_err(self.with_address())?.map_err(self.with_address()).boxed())
    }

    async fn execute_task(
        &mut self,
        mut headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        name_task(&mut headers, request.task_key);
        let headers = self.signed(headers).into_headers();
        let streams = self.client.execute_task(headers, request, metrics, context).await;
        let streams = streams.map_err(self.with_address())?.into_iter();
        Ok(streams.map(|stream| stream.map_err(self.with_address()).boxed()).collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.client.get_worker_info(request).await.map_err(self.with_address())
    }
}

/// Clears the creation times in `message`. A worker subtracts them from its own clock, which
/// overflows if that is behind.
fn without_timestamps(mut message: CoordinatorToWorkerMsg) -> CoordinatorToWorkerMsg {
    if let CoordinatorToWorkerMsg::WorkUnitBatch(units) = &mut message {
        units.batch.iter_mut().for_each(|unit| unit.created_timestamp_unix_nanos = 0);
    }
    message
}

/// The settings that bear on running a plan, such as the time zone, where they are not the defaults.
fn changed_settings(options: &ConfigOptions) -> Vec<(String, String)> {
    let defaults = ConfigOptions::new().entries();
    let entries = options.entries().into_iter().filter(|entry| {
        entry.key.starts_with("datafusion.execution.") && !defaults.contains(entry)
    });
    entries.filter_map(|entry| Some((entry.key, entry.value?))).collect()
}

/// On a worker, takes the coordinator's settings from the `headers` of its call.
pub fn adopt_settings(headers: HeaderMap, options: &mut ConfigOptions) -> Result<()> {
    let call = MetadataMap::from_headers(headers);
    let settings = call.get_bin(SETTINGS).and_then(|value| value.to_bytes().ok());
    let settings: Vec<(String, String)> = from_json(&settings.unwrap_or_default())?;
    settings.iter().try_for_each(|(key, value)| options.set(key, value))
}

/// A worker's address as the user wrote it, without the path that parsing adds.
pub fn address(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

/// An error with all of its causes, since the transport's errors say little until the innermost.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let mut causes: Vec<_> = chain.map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
