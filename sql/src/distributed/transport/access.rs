//! What the machines of a cluster share: who may call a worker, and how long they wait for it.

use std::time::Duration;

use datafusion::common::{Result, config_datafusion_err, config_err};
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Server};
use url::Url;

const TOKEN: &str = "authorization";
const RELEASE: &str = "gbdt-release";
const OWN_RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The size of an HTTP/2 frame. With the windows below, it lets a level's histograms cross in few
/// frames, and without waiting for the receiver's credit.
const FRAME_BYTES: u32 = 1 << 20;
const STREAM_WINDOW_BYTES: u32 = 1 << 24;
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// How machines reach each other. Give the same to the [`Cluster`](crate::distributed::Cluster) and to each
/// [`Worker`](crate::distributed::Worker), since workers also call one another.
#[derive(Clone, Debug)]
pub struct Access {
    token: Option<AsciiMetadataValue>,
    authority: Option<Certificate>,
    timeout: Duration,
}

impl Default for Access {
    fn default() -> Self {
        Self { token: None, authority: None, timeout: Duration::from_secs(30) }
    }
}

impl Access {
    /// Access with no token, no TLS, and a timeout of 30 seconds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the secret that every call carries, and that a worker requires.
    pub fn token(self, token: &str) -> Result<Self> {
        let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        match AsciiMetadataValue::try_from(format!("Bearer {token}")) {
            Ok(mut token) if is_plain => {
                token.set_sensitive(true);
                Ok(Self { token: Some(token), ..self })
            }
            _ => config_err!("the token must be ASCII letters, digits or punctuation, not empty"),
        }
    }

    /// Sets the certificate, in PEM, of the authority that signed those of the `https://` workers.
    #[must_use]
    pub fn tls_authority(self, pem: impl AsRef<[u8]>) -> Self {
        Self { authority: Some(Certificate::from_pem(pem)), ..self }
    }

    /// Sets how long a machine may be silent before it is taken for lost. A busy one still answers.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long a machine may be silent.
    pub(crate) fn wait(&self) -> Duration {
        self.timeout
    }

    pub(crate) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub(super) fn sign(&self, call: &mut MetadataMap) {
        call.insert(RELEASE, AsciiMetadataValue::from_static(OWN_RELEASE));
        if let Some(token) = &self.token {
            call.insert(TOKEN, token.clone());
        }
    }

    pub(crate) fn admit(&self, call: &MetadataMap) -> Result<(), Status> {
        let header = |name| call.get(name).map_or(&[][..], |value| value.as_bytes());
        if self.token.as_ref().is_some_and(|token| token.as_bytes().ct_ne(header(TOKEN)).into()) {
            return Err(Status::unauthenticated("the token is missing or wrong"));
        }
        if header(RELEASE) != OWN_RELEASE.as_bytes() {
            let why = format!("it runs gbdt {OWN_RELEASE}, and all machines must run one release");
            return Err(Status::failed_precondition(why));
        }
        Ok(())
    }

    /// How long a connection is quiet before a ping, and how long the answer may then take.
    fn pings(&self) -> (Duration, Duration) {
        (self.timeout / 4, self.timeout - self.timeout / 4)
    }

    pub(crate) fn endpoint(&self, url: &Url) -> Result<Endpoint> {
        let unusable =
            |why| config_datafusion_err!("worker {url}: {}", super::channel::causes(&why));
        let (interval, wait) = self.pings();
        let endpoint = Endpoint::from_shared(url.to_string())
            .map_err(unusable)?
            .connect_timeout(self.timeout)
            .http2_keep_alive_interval(interval)
            .keep_alive_timeout(wait)
            .keep_alive_while_idle(true)
            .tcp_nodelay(true)
            .max_frame_size(FRAME_BYTES)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        match (url.scheme(), &self.authority) {
            ("http", None) => Ok(endpoint),
            ("https", Some(authority)) => {
                let tls = ClientTlsConfig::new().ca_certificate(authority.clone());
                endpoint.tls_config(tls.timeout(self.timeout)).map_err(unusable)
            }
            ("https", None) => config_err!("worker {url} needs the certificate of its authority"),
            (_, Some(_)) => config_err!("with a TLS authority, worker {url} must be https://"),
            _ => config_err!("worker {url} must be http:// or https://"),
        }
    }

    pub(crate) fn server(&self) -> Server {
        let (interval, wait) = self.pings();
        Server::builder()
            .http2_keepalive_interval(Some(interval))
            .http2_keepalive_timeout(Some(wait))
            .max_frame_size(FRAME_BYTES)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_release_is_refused_and_the_token_is_never_printed() {
        let (access, mut call) = (Access::new().token("sesame").unwrap(), MetadataMap::new());
        access.sign(&mut call);
        access.admit(&call).unwrap();
        call.insert(RELEASE, AsciiMetadataValue::from_static("0.0.1"));
        assert!(access.admit(&call).unwrap_err().message().contains("one release"));
        assert!(!format!("{access:?}").contains("sesame"));
    }
}
