//! A worker: the server that runs the stages which a coordinator sends.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err, config_err, exec_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{
    DistributedConfig, DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
    WorkerQueryContext,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use futures::future;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, ServerTlsConfig};

use super::Access;
use super::plan::codec::Codec;
use super::plan::panics::CatchPanics;
use super::transport::channel::{Channels, adopt_settings, causes};
use super::transport::patience::Patient;
use super::transport::peers::Outboxes;
use super::worker_options::Log;
use crate::settings::Settings;

/// A server that trains and scores for any [`Cluster`](super::Cluster) that lists it.
///
/// Whoever it admits can read every file that its process can.
pub struct Worker {
    session: SessionState,
    access: Access,
    identity: Option<Identity>,
    log: Log,
    codecs: Vec<Arc<dyn PhysicalExtensionCodec>>,
}

impl Worker {
    /// A worker whose queries get the functions, object stores, memory pool and settings of
    /// `context`, on which [`Gbdt`](crate::Gbdt) is registered. Its `gbdt.device`, unless `auto`,
    /// overrides theirs.
    pub fn new(context: &SessionContext, access: Access) -> Result<Self> {
        let session = context.state();
        if Settings::of(session.config_options()).is_err() {
            return config_err!("register Gbdt on the session before making a worker of it");
        }
        Ok(Self { session, access, identity: None, log: Log::default(), codecs: Vec::new() })
    }

    /// Serves over TLS, with this certificate chain and private key in PEM.
    #[must_use]
    pub fn tls(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        Self { identity: Some(Identity::from_pem(certificate, key)), ..self }
    }

    /// Calls `log` with a line for people when training or scoring begins, and when training ends.
    #[must_use]
    pub fn log(self, log: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { log: Log(Some(Arc::new(log))), ..self }
    }

    /// Receives the plan nodes that [`Cluster::codec`](super::Cluster::codec) sends.
    #[must_use]
    pub fn codec(mut self, codec: impl PhysicalExtensionCodec + 'static) -> Self {
        self.codecs.push(Arc::new(codec));
        self
    }

    /// Starts to listen, inside a tokio runtime. Gives the address, in which port 0 has become a
    /// free one, and the future that serves until it is dropped.
    ///
    /// Any address but loopback needs a token.
    pub fn listen(
        self,
        address: SocketAddr,
    ) -> Result<(SocketAddr, impl Future<Output = Result<()>> + Send + use<>)> {
        let Self { session, access, identity, log, codecs } = self;
        if !address.ip().is_loopback() && !access.has_token() {
            return config_err!(
                "a worker that listens on {address}, not on loopback, needs a token"
            );
        }
        let mut server = access.server();
        if let Some(identity) = identity {
            server =
                server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(|why| {
                    config_datafusion_err!(
                        "the TLS certificate or key is unusable: {}",
                        causes(&why)
                    )
                })?;
        }
        let unbound = |why| exec_datafusion_err!("cannot listen on {address}: {why}");
        let incoming = TcpIncoming::bind(address).map_err(unbound)?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(unbound)?;

        let (runtime, channels) =
            (Arc::clone(session.runtime_env()), Channels::new(access.clone()));
        let (outboxes, wait) = (Outboxes::default(), access.wait());
        let shared = Shared { session, channels, outboxes: outboxes.clone(), log, codecs };
        let open = move |query| future::ready(open_session(query, &shared));
        let worker = datafusion_distributed::Worker::from_session_builder(open);
        let admit = move |call: tonic::Request<()>| access.admit(call.metadata()).map(|()| call);
        let tasks = Patient::new(worker.with_runtime_env(runtime).into_worker_server(), wait);
        let server = server
            .add_service(InterceptedService::new(tasks, admit.clone()))
            .add_service(InterceptedService::new(outboxes, admit));
        Ok((address, async move {
            let served = server.serve_with_incoming(incoming).await;
            served.map_err(|why| exec_datafusion_err!("the worker stopped: {}", causes(&why)))
        }))
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Worker").field("access", &self.access).finish_non_exhaustive()
    }
}

/// What all tasks of a worker have.
struct Shared {
    session: SessionState,
    channels: Channels,
    outboxes: Outboxes,
    log: Log,
    codecs: Vec<Arc<dyn PhysicalExtensionCodec>>,
}

/// The session of one task.
fn open_session(
    WorkerQueryContext { mut builder, headers }: WorkerQueryContext,
    Shared { session: own, channels, outboxes, log, codecs }: &Shared,
) -> Result<SessionState> {
    let config = builder.config().get_or_insert_default();
    config.set_extension(Arc::new(log.clone()));
    config.set_extension(Arc::new(channels.clone()));
    config.set_extension(Arc::new(outboxes.clone()));
    let distributed = DistributedConfig::from_session_config(config)?.clone();
    let options = config.options_mut();
    options.clone_from(own.config_options());
    options.extensions.insert(distributed);
    adopt_settings(headers, options)?;
    let catch_panics = |stage: WorkerPlanRewriteEvent| {
        Ok(WorkerPlanRewriteEventResponse::new(Arc::new(CatchPanics(stage.plan))))
    };
    let builder = builder
        .with_scalar_functions(own.scalar_functions().values().cloned().collect())
        .with_aggregate_functions(own.aggregate_functions().values().cloned().collect())
        .with_window_functions(own.window_functions().values().cloned().collect())
        .with_distributed_channel_resolver(channels.clone())
        .with_distributed_user_codec(Codec)
        .with_distributed_worker_plan_rewrite_handler(catch_panics);
    Ok(codecs
        .iter()
        .cloned()
        .fold(builder, DistributedExt::with_distributed_user_codec_arc)
        .build())
}
