//! Waiting for a plan that is slow to arrive.
//!
//! `datafusion-distributed` fails a task whose plan has not come within ten seconds of the call to run it.
//! Ours carry models and tables, so a worker repeats that call for as long as the plan is on its way.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use datafusion_distributed::TaskKey;
use futures::future::{BoxFuture, poll_fn};
use http_body_util::{BodyExt, Full};
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request, Response};
use tonic::server::NamedService;

/// The header that says which task a call is about.
const TASK: &str = "gbdt-task";

/// The end of the path of the call that brings a plan.
const PLAN_CALL: &str = "/CoordinatorChannel";

/// Part of the library's error, and a little longer than it waits before that.
const GAVE_UP: &str = "waiting for the plan";
const LEAST_WAIT: Duration = Duration::from_secs(15);

/// Says in the `headers` of a call which task it is about.
pub fn name_task(headers: &mut HeaderMap, TaskKey { query_id, stage_id, task_number }: TaskKey) {
    let name = HeaderValue::try_from(format!("{query_id}/{stage_id}/{task_number}"));
    headers.insert(TASK, name.expect("it is ASCII"));
}

/// The library's service, in which a task waits for its plan.
#[derive(Clone)]
pub struct Patient<S> {
    inner: S,
    arriving: Arriving,
    /// How long a task waits for a plan of which there is no sign.
    timeout: Duration,
}

/// The tasks whose plans have begun to arrive, and are not yet ready.
#[derive(Clone, Default)]
struct Arriving(Arc<Mutex<HashSet<HeaderValue>>>);

impl Arriving {
    fn tasks(&self) -> MutexGuard<'_, HashSet<HeaderValue>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts a task among those until it is dropped.
struct Arrival(Arriving, HeaderValue);

impl Drop for Arrival {
    fn drop(&mut self) {
        self.0.tasks().remove(&self.1);
    }
}

impl<S> Patient<S> {
    pub fn new(inner: S, timeout: Duration) -> Self {
        Self { inner, arriving: Arriving::default(), timeout: timeout.max(LEAST_WAIT) }
    }
}

impl<S> Patient<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    async fn answer(mut self, call: Request<Body>) -> Result<Response<Body>, Infallible> {
        let Some(task) = call.headers().get(TASK).cloned() else { return self.pass(call).await };
        if call.uri().path().ends_with(PLAN_CALL) {
            self.arriving.tasks().insert(task.clone());
            let _arrival = Arrival(self.arriving.clone(), task);
            return self.pass(call).await;
        }
        let (head, body) = call.into_parts();
        let body = match body.collect().await {
            Ok(body) => body.to_bytes(),
            Err(status) => return Ok(status.into_http()),
        };
        let mut last_sign = Instant::now();
        loop {
            let call = Request::from_parts(head.clone(), Body::new(Full::new(body.clone())));
            let answer = self.pass(call).await?;
            if self.arriving.tasks().contains(&task) {
                last_sign = Instant::now();
            }
            let gave_up = |it: Status| String::from_utf8_lossy(it.details()).contains(GAVE_UP);
            let is_late = Status::from_header_map(answer.headers()).is_some_and(gave_up);
            if !is_late || last_sign.elapsed() > self.timeout {
                return Ok(answer);
            }
        }
    }

    async fn pass(&mut self, call: Request<Body>) -> Result<Response<Body>, Infallible> {
        poll_fn(|context| self.inner.poll_ready(context)).await?;
        self.inner.call(call).await
    }
}

impl<S> Service<Request<Body>> for Patient<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Request<Body>) -> Self::Future {
        Box::pin(self.clone().answer(call))
    }
}

impl<S: NamedService> NamedService for Patient<S> {
    const NAME: &str = S::NAME;
}
