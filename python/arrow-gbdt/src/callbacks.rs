//! The Python functions that a training calls.

use std::sync::{Arc, Mutex};

use arrow_gbdt::{CallbackError, Cancel, CustomObjective, Flow, Progress, Result};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator};

use crate::arguments::Arguments;
use crate::job::{Input, Job};

/// A function from the bytes of the labels and the raw scores to those of each score's two derivatives, and its number of outputs.
#[derive(FromPyObject)]
pub struct Objective(Py<PyAny>, usize);

impl CustomObjective for Objective {
    fn outputs(&self) -> usize {
        self.1
    }

    fn gradients(
        &self,
        labels: &[f64],
        scores: &[f64],
        out: &mut [(f64, f64)],
    ) -> Result<Flow, CallbackError> {
        Python::attach(|py| {
            let [labels, scores] =
                [labels, scores].map(|values| PyBytes::new(py, bytemuck::cast_slice(values)));
            let pairs = self.0.call1(py, (labels, scores))?;
            let pairs = pairs.extract::<&[u8]>(py).map_err(PyErr::from)?.as_chunks::<16>().0;
            for (out, pair) in out.iter_mut().zip(pairs) {
                *out = bytemuck::pod_read_unaligned::<[f64; 2]>(pair).into();
            }
            Ok(Flow::Continue)
        })
    }
}

/// The Python functions that follow a training's rounds.
pub struct Watchers {
    /// Called after every round, on the thread that ran it. It returns whether to stop.
    on_round: Option<Py<PyAny>>,
    /// Called now and then with the latest round, on the caller's thread.
    on_progress: Option<Py<PyAny>>,
    latest: Mutex<Option<Progress>>,
}

fn call(function: &Py<PyAny>, py: Python, progress: &Progress) -> PyResult<bool> {
    let score = progress.score;
    let (metric, train) = score.map(|it| (it.metric.to_string(), it.train)).unzip();
    let facts =
        (progress.round, progress.rounds, metric, train, score.and_then(|it| it.validation));
    function.call1(py, facts)?.is_truthy(py)
}

impl Watchers {
    pub fn read(given: &Arguments) -> PyResult<Arc<Self>> {
        let (on_round, on_progress) =
            (given.optional(&["on_round"])?, given.optional(&["on_progress"])?);
        Ok(Arc::new(Self { on_round, on_progress, latest: Mutex::default() }))
    }

    pub fn after_round(&self, progress: &Progress) -> PyResult<Flow> {
        *self.latest.lock().expect("nothing panics under it") = Some(*progress);
        let stops = self.on_round.as_ref().map(|it| Python::attach(|py| call(it, py, progress)));
        Ok(if stops.transpose()? == Some(true) { Flow::Stop } else { Flow::Continue })
    }

    /// Runs `work` as a job that shows its progress.
    pub fn run<T: Send>(
        &self,
        py: Python,
        (input, cancel): (Option<Bound<PyIterator>>, Cancel),
        work: impl FnOnce(Input) -> Result<T> + Send,
    ) -> PyResult<T> {
        let show = || {
            let latest = self.latest.lock().expect("nothing panics under it").take();
            self.on_progress
                .as_ref()
                .zip(latest)
                .map_or(Ok(()), |(show, it)| call(show, py, &it).map(drop))
        };
        Job { input, on_tick: Some(&show), cancel }.run(py, work)
    }
}
