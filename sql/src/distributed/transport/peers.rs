//! The messages that the shards of a training send each other, without the coordinator.
//!
//! A shard puts them in an outbox on its own worker, and the other shard calls that worker to stream
//! them. So it is the one that waits who learns that a worker has gone.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes};
use futures::StreamExt;
use futures::future::{BoxFuture, Ready, ready};
use futures::stream::BoxStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::codegen::{Service, http};
use tonic::server::{NamedService, ServerStreamingService};
use tonic::{Request, Response, Status, Streaming};
use url::Url;

use super::channel::Channels;

const PATH: &str = "/gbdt.Shards/Listen";

/// The name of the outbox in which one shard of a `training` has its messages for another.
pub fn outbox_name(training: &str, from: usize, to: usize) -> Bytes {
    format!("{training}/{from}/{to}").into()
}

/// The outboxes of a worker that nobody streams yet, and the service that does so.
#[derive(Clone, Default)]
pub struct Outboxes(Arc<Mutex<HashMap<Bytes, UnboundedReceiver<Bytes>>>>);

/// Dropping it ends the stream, after what was sent.
pub struct Outbox {
    sender: UnboundedSender<Bytes>,
    name: Bytes,
    all: Outboxes,
}

impl Outboxes {
    pub fn open(&self, name: Bytes) -> Outbox {
        let (sender, receiver) = unbounded_channel();
        self.waiting().insert(name.clone(), receiver);
        Outbox { sender, name, all: self.clone() }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<Bytes, UnboundedReceiver<Bytes>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Outbox {
    /// A shard that has gone is noticed when its own message is awaited.
    pub fn send(&self, message: Bytes) {
        self.sender.send(message).ok();
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.all.waiting().remove(&self.name);
    }
}

/// The messages of the outbox `name` on the worker at `url`. There are none if it has no such outbox.
pub async fn listen(
    channels: &Channels,
    url: &Url,
    name: Bytes,
) -> Result<Streaming<Bytes>, Status> {
    let channel = channels.to(url).map_err(|why| Status::invalid_argument(why.to_string()))?;
    let mut client = tonic::client::Grpc::new(channel).max_decoding_message_size(usize::MAX);
    client.ready().await.map_err(|why| Status::from_error(why.into()))?;
    let mut call = Request::new(name);
    channels.access().sign(call.metadata_mut());
    Ok(client.server_streaming(call, PathAndQuery::from_static(PATH), Raw).await?.into_inner())
}

impl ServerStreamingService<Bytes> for Outboxes {
    type Response = Bytes;
    type ResponseStream = BoxStream<'static, Result<Bytes, Status>>;
    type Future = Ready<Result<Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, name: Request<Bytes>) -> Self::Future {
        let messages = self.waiting().remove(name.get_ref()).map(UnboundedReceiverStream::new);
        ready(Ok(Response::new(futures::stream::iter(messages).flatten().map(Ok).boxed())))
    }
}

impl Service<http::Request<Body>> for Outboxes {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: http::Request<Body>) -> Self::Future {
        let outboxes = self.clone();
        Box::pin(async { Ok(tonic::server::Grpc::new(Raw).server_streaming(outboxes, call).await) })
    }
}

impl NamedService for Outboxes {
    const NAME: &str = "gbdt.Shards";
}

/// The codec of messages that are only bytes.
#[derive(Clone, Copy)]
struct Raw;

impl Codec for Raw {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
