//! Work in flight: stopping it, and waiting for its results.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{CallbackError, Error, Result};

/// Stops a running job from another thread. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// A flag that is not yet raised.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every job that holds this flag end with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Fails with [`Error::Cancelled`] if the flag is raised.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }
}

/// Whether a training goes on, as a callback or a custom objective decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// The training goes on.
    Continue,
    /// The training ends, and its model has the rounds that are complete.
    Stop,
}

/// What a callback may return: nothing, a [`Flow`], or a `Result` of either.
pub trait IntoFlow {
    /// The callback's decision, or its failure as an [`Error::Callback`].
    fn into_flow(self) -> Result<Flow>;
}

impl IntoFlow for () {
    fn into_flow(self) -> Result<Flow> {
        Ok(Flow::Continue)
    }
}

impl IntoFlow for Flow {
    fn into_flow(self) -> Result<Flow> {
        Ok(self)
    }
}

impl<T: IntoFlow, E: Into<CallbackError>> IntoFlow for Result<T, E> {
    fn into_flow(self) -> Result<Flow> {
        self.map_err(|error| Error::Callback(error.into()))?.into_flow()
    }
}

/// The result of work that a back end has enqueued. Only [`Pending::wait`] blocks.
pub(crate) struct Pending<T>(Box<dyn FnOnce() -> Result<T> + Send>);

impl<T: Send + 'static> Pending<T> {
    pub fn new(collect: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        Self(Box::new(collect))
    }

    pub fn ready(value: T) -> Self {
        Self::new(|| Ok(value))
    }

    pub fn map<U: Send + 'static>(self, f: impl FnOnce(T) -> U + Send + 'static) -> Pending<U> {
        Pending::new(|| self.wait().map(f))
    }

    pub fn wait(self) -> Result<T> {
        (self.0)()
    }
}
