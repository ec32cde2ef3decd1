//! Launching a run of kernels as one CUDA graph, if the same run has been launched before.
//!
//! A small tree is two dozen short kernels, and the driver takes one launch at a time from all
//! threads. A graph is one launch, and leaves shorter gaps between its kernels.

use std::collections::VecDeque;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUstream};

use super::kernel::Launch;
use super::{OrDeviceError, Stream, lock};
use crate::error::Result;

/// The most runs that a stream remembers.
const REMEMBERED_RUNS: usize = 32;

/// The launches that a stream holds back, and the runs that it has launched.
#[derive(Default)]
pub(super) struct Deferred(Mutex<Runs>);

#[derive(Default)]
struct Runs {
    /// The launches that wait, while the stream defers them.
    waiting: Option<Vec<Launch>>,
    /// The latest runs, each with a graph once it has come twice.
    earlier: VecDeque<(Vec<Launch>, Option<Graph>)>,
}

struct Graph(CUgraphExec);

// SAFETY: the driver's handles may be used from any thread, and this one only under its stream's lock.
unsafe impl Send for Graph {}

impl Deferred {
    /// Holds `launch` back, or enqueues it on `stream` if launches are not being deferred.
    ///
    /// # Safety
    /// As for [`Stream::launch`].
    pub unsafe fn add(&self, launch: Launch, stream: CUstream) -> Result<()> {
        if let Some(waiting) = &mut lock(&self.0).waiting {
            waiting.push(launch);
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { launch.enqueue(stream) }
    }

    /// Enqueues the launches that wait. Any other work on `stream` must come after this.
    pub fn flush(&self, stream: CUstream) -> Result<()> {
        let mut runs = lock(&self.0);
        let mut waiting = runs.waiting.iter_mut().flat_map(std::mem::take);
        // SAFETY: the promise made to `add`, since a buffer is freed only after a flush.
        waiting.try_for_each(|launch| unsafe { launch.enqueue(stream) })
    }
}

impl Stream {
    /// Holds back the launches from here to [`Self::end_run`]. Their order among the stream's other
    /// work does not change.
    pub fn begin_run(&self) {
        lock(&self.deferred().0).waiting.get_or_insert_default();
    }

    /// Enqueues the launches that were held back.
    pub fn end_run(&self) -> Result<()> {
        let (stream, mut runs) = (self.unflushed()?, lock(&self.deferred().0));
        let Some(run) = runs.waiting.take().filter(|run| !run.is_empty()) else { return Ok(()) };
        if let Some((_, graph)) = runs.earlier.iter_mut().find(|(earlier, _)| *earlier == run) {
            let graph = match graph {
                Some(graph) => graph,
                None => graph.insert(Graph::of(&run)?),
            };
            // SAFETY: the graph holds the launches of this run, for which `launch` has its promise.
            return unsafe { sys::cuGraphLaunch(graph.0, stream) }.result().or_device_error();
        }
        // SAFETY: the promise made to `launch`.
        run.iter().try_for_each(|launch| unsafe { launch.enqueue(stream) })?;
        if runs.earlier.len() == REMEMBERED_RUNS {
            runs.earlier.pop_front();
        }
        runs.earlier.push_back((run, None));
        Ok(())
    }
}

impl Graph {
    /// The graph in which each launch of `run` follows the last. The context is current.
    fn of(run: &[Launch]) -> Result<Self> {
        let mut graph = null_mut();
        // SAFETY: the pointer is to a live handle, and the graph is destroyed once, after its last use.
        unsafe {
            sys::cuGraphCreate(&raw mut graph, 0).result().or_device_error()?;
            let made = Self::instantiate(graph, run);
            sys::cuGraphDestroy(graph);
            made
        }
    }

    /// # Safety
    /// `graph` is live, and empty.
    unsafe fn instantiate(graph: CUgraph, run: &[Launch]) -> Result<Self> {
        let (mut last, mut made) = (null_mut(), null_mut());
        for (position, launch) in run.iter().enumerate() {
            let (before, mut pointers) = (last, launch.pointers());
            let (follows, count) = if position == 0 { (null(), 0) } else { (&raw const before, 1) };
            let node = launch.as_node(&mut pointers);
            // SAFETY: all the pointers are live, and the driver copies the arguments.
            unsafe {
                sys::cuGraphAddKernelNode_v2(&raw mut last, graph, follows, count, &raw const node)
            }
            .result()
            .or_device_error()?;
        }
        // SAFETY: the caller's promise.
        let status = unsafe { sys::cuGraphInstantiateWithFlags(&raw mut made, graph, 0) };
        status.result().or_device_error().map(|()| Self(made))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's alone. The driver waits for any launch that is in flight.
        unsafe { sys::cuGraphExecDestroy(self.0) };
    }
}
