//! `gbdt worker`, and `--workers`.

use std::env;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::object_store::{ObjectStore, parse_url_opts};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gbdt::Gbdt;
use datafusion_gbdt::arrow_gbdt::Device;
use datafusion_gbdt::distributed::{Access, Cluster, Worker};
use url::Url;

use crate::{spelling, text};

/// The environment variable of the shared token. Other users could read it on a command line.
const TOKEN: &str = "GBDT_TOKEN";

/// The options that a coordinator and its workers have in common.
#[derive(Args)]
#[command(next_help_heading = "Workers (the shared token is read from GBDT_TOKEN)")]
pub struct ClusterOptions {
    /// Trains and scores on these workers, each HOST:PORT or a URL
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    pub workers: Vec<String>,

    /// Calls workers over TLS, trusting the authority whose certificate this PEM file holds
    #[arg(long, value_name = "PATH", global = true)]
    tls_authority: Option<PathBuf>,

    /// Takes a machine for lost once it has been silent for this long [default: 30]
    #[arg(long, value_name = "SECONDS", global = true, value_parser = value_parser!(u32).range(1..))]
    worker_timeout: Option<u32>,
}

impl ClusterOptions {
    /// Makes `context` use the workers, if any were given.
    pub fn register(&self, context: &SessionContext) -> Result<()> {
        match self.workers.is_empty() {
            true => Ok(()),
            false => {
                Cluster::new(&self.workers, self.access()?)?.codec(text::Codec).register(context)
            }
        }
    }

    fn access(&self) -> Result<Access> {
        let mut access = Access::new();
        if let Some(token) = env::var_os(TOKEN) {
            access = access.token(&token.to_string_lossy()).map_err(|why| why.context(TOKEN))?;
        }
        if let Some(path) = &self.tls_authority {
            access = access.tls_authority(read(path)?);
        }
        if let Some(seconds) = self.worker_timeout {
            access = access.timeout(Duration::from_secs(seconds.into()));
        }
        Ok(access)
    }
}

/// Trains and scores for the shells that list it in --workers
#[derive(Args)]
pub struct WorkerCommand {
    /// Any address but loopback needs a token, in GBDT_TOKEN; port 0 takes a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7878")]
    listen: SocketAddr,

    /// cpu or cuda:N, whatever a statement asks for; with auto, the statement decides
    #[arg(long, default_value = "auto")]
    device: Device,

    /// Serves over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "PATH", requires_all = ["tls_key", "tls_authority"])]
    tls_certificate: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "PATH", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
}

impl WorkerCommand {
    /// Prints the address, and serves until it is interrupted.
    pub async fn run(&self, cluster: &ClusterOptions) -> Result<()> {
        if !cluster.workers.is_empty() {
            return Err(exec_datafusion_err!("a worker takes no --workers"));
        }
        if self.device != Device::Auto {
            self.device.describe().map_err(|why| exec_datafusion_err!("{why}"))?;
        }
        let runtime = RuntimeEnvBuilder::new()
            .with_object_store_registry(Arc::new(OnDemandStores::default()));
        let state = SessionStateBuilder::new_with_default_features()
            .with_config(SessionConfig::from_env()?)
            .with_runtime_env(runtime.build_arc()?);
        let context = SessionContext::from(Gbdt::new().register_on_builder(state).build());
        context.register_udf(text::parse_function());
        context.register_udf(spelling::function());
        context.sql(&format!("SET gbdt.device = '{}'", self.device)).await?;

        let mut worker = Worker::new(&context, cluster.access()?)?.codec(text::Codec).log(|line| {
            use std::io::Write;
            // A worker outlives whatever reads its log.
            writeln!(std::io::stderr(), "{line}").ok();
        });
        let mut scheme = "http";
        if let Some((certificate, key)) = self.tls_certificate.as_ref().zip(self.tls_key.as_ref()) {
            (worker, scheme) = (worker.tls(read(certificate)?, read(key)?), "https");
        }
        let (address, serving) = worker.listen(self.listen)?;
        eprintln!("listening on {scheme}://{address}");
        crate::statements::until_interrupted(serving).await
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|why| exec_datafusion_err!("cannot read {}: {why}", path.display()))
}

/// A worker's object stores. It sees no `CREATE EXTERNAL TABLE`, so it opens each when a plan first
/// names it, with the options in its environment, such as `AWS_REGION`.
#[derive(Debug, Default)]
struct OnDemandStores(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for OnDemandStores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.0.get_store(url).or_else(|_| {
            let text = |(key, value): (std::ffi::OsString, std::ffi::OsString)| {
                key.into_string().ok().zip(value.into_string().ok())
            };
            let options = env::vars_os().filter_map(text);
            let options =
                options.filter(|(key, _)| key.starts_with("AWS_") || key.starts_with("GOOGLE_"));
            let plain_http = (url.scheme() == "http").then(|| ("allow_http".into(), "true".into()));
            let store = Arc::from(parse_url_opts(url, options.chain(plain_http))?.0);
            self.register_store(url, Arc::clone(&store));
            Ok(store)
        })
    }
}
