//! Long work, which leaves the interpreter free and stops on Ctrl-C.
//!
//! Python handles a signal only on its main thread, so the work gets a thread of its own. The caller's
//! thread waits for it, and meanwhile reads its input and shows its progress.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Cancel, Error, Result};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::errors::OrRaise;
use crate::tables;

/// How often the caller's thread looks for a signal.
const TICK: Duration = Duration::from_millis(50);

/// Asks for the input's next table. The answer has no batches at its end.
type Request = Sender<Vec<RecordBatch>>;

/// The batches of a job's input, for its thread.
pub struct Input {
    requests: Sender<Request>,
    received: std::vec::IntoIter<RecordBatch>,
}

impl Iterator for Input {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.received.len() == 0 {
            let (request, answer) = channel();
            self.requests.send(request).ok();
            // An input that failed has not ended: a model of its first rows must not come of it.
            let Ok(batches) = answer.recv() else { return Some(Err(Error::Cancelled)) };
            self.received = batches.into_iter();
        }
        self.received.next().map(Ok)
    }
}

/// What the caller's thread does for a job.
#[derive(Default)]
pub struct Job<'py, 'a> {
    /// The tables of the input.
    pub input: Option<Bound<'py, PyIterator>>,
    pub on_tick: Option<&'a dyn Fn() -> PyResult<()>>,
    /// Raised if the caller's thread meets an exception. The work must then end soon.
    pub cancel: Cancel,
}

impl Job<'_, '_> {
    pub fn run<T: Send>(
        mut self,
        py: Python,
        work: impl FnOnce(Input) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (requests, incoming) = channel();
        let input = Input { requests: requests.clone(), received: Vec::new().into_iter() };
        thread::scope(|scope| {
            // The channel closes when the work has ended, in whatever way.
            let worker =
                thread::Builder::new().name("gbdt-job".into()).spawn_scoped(scope, || {
                    let _open = requests;
                    work(input)
                })?;
            let served = self.serve(py, incoming).inspect_err(|_| self.cancel.cancel());
            let ended = py.detach(|| worker.join());
            served?;
            ended
                .map_err(|_| PyRuntimeError::new_err("gbdt failed through a bug of its own"))?
                .or_raise()
        })
    }

    fn serve(&mut self, py: Python, incoming: Receiver<Request>) -> PyResult<()> {
        let incoming = Mutex::new(incoming);
        loop {
            match py.detach(|| incoming.lock().expect("nothing else takes it").recv_timeout(TICK)) {
                Ok(request) => {
                    let next = self.input.as_mut().and_then(Iterator::next).transpose()?;
                    request.send(next.as_ref().map_or(Ok(Vec::new()), tables::batches)?).ok();
                }
                Err(RecvTimeoutError::Timeout) => self.on_tick.map_or(Ok(()), |tick| tick())?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            py.check_signals()?;
        }
    }
}
