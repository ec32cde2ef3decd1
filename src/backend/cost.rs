//! Estimates of how long work takes on each device. They decide what `auto` takes, and how long a
//! chunk of rows is.

use super::score::{Algorithm, RequestedScores, ScoreJob};

/// Roughly what finding the adapters, opening one and compiling a model's kernels cost.
pub(crate) const WGPU_START_SECONDS: f64 = 1.0;

/// Roughly what creating a CUDA context and loading the kernels costs.
pub(crate) const CUDA_START_SECONDS: f64 = 0.5;

// So a job that would gain from wgpu has been offered to CUDA first.
const _: () = assert!(CUDA_START_SECONDS <= WGPU_START_SECONDS);

/// The amount of work in a training.
pub(crate) struct TrainingSize {
    pub rows: f64,
    /// The feature values that are present, and those of them that a tree sees.
    pub values: f64,
    pub sampled_values: f64,
    /// The levels of all the trees.
    pub levels: f64,
}

impl TrainingSize {
    /// Roughly how long the training takes on one CPU thread, and on a GPU.
    pub fn seconds(&self) -> (f64, f64) {
        /// On the CPU: preparing a value, adding one to a histogram, and routing a row.
        const VALUE: f64 = 1e-8;
        const CELL: f64 = 4e-10;
        const ROW: f64 = 2e-9;
        /// The launches of a level, and how many CPU threads a busy GPU is worth.
        const LEVEL: f64 = 4e-5;
        const GPU_THREADS: f64 = 500.0;

        let Self { rows, values, sampled_values, levels } = self;
        let cpu = values * VALUE + levels * (sampled_values * CELL + rows * ROW);
        (cpu, levels * LEVEL + cpu / GPU_THREADS)
    }
}

/// Roughly what scoring a row takes, in seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowCost {
    /// On one thread.
    pub cpu: f64,
    pub gpu: f64,
}

impl ScoreJob {
    /// Roughly what computing `wanted` takes for one row.
    pub fn row_cost(&self, wanted: &RequestedScores) -> RowCost {
        let steps: usize = self.forest.roots.iter().map(|root| root.depth as usize).sum();
        let bytes = 4 * self.forest.coding.slots.len() + self.result_bytes(wanted);
        // How many of each kind of work, and the nanoseconds that one takes on a CPU thread and a GPU,
        // fitted to the times in docs/benchmarks.md.
        let mut work =
            vec![(bytes + 8, 0.4, 0.04), (steps * usize::from(wanted.routes()), 0.2, 0.001)];
        if let Some(explanation) = self.explanation.as_ref().filter(|_| wanted.explains()) {
            let outputs = explanation.outputs.clone();
            work.push(match &explanation.algorithm {
                Algorithm::Shap(walks) => (walks.visits(outputs), 1.5, 0.002),
                Algorithm::Interactions { walks, .. } => {
                    (walks.visits(outputs) * self.forest.depth(), 0.4, 0.005)
                }
                Algorithm::Interventional(_, background) => (background.patterns(), 1.0, 0.001),
                Algorithm::Approximate => (steps, 3.0, 0.02),
            });
        }
        work.into_iter().fold(RowCost { cpu: 0.0, gpu: 0.0 }, |sum, (count, cpu, gpu)| RowCost {
            cpu: sum.cpu + count as f64 * cpu * 1e-9,
            gpu: sum.gpu + count as f64 * gpu * 1e-9,
        })
    }
}

/// A GPU that wgpu has found.
#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub name: String,
    pub class: Class,
}

/// A kind of adapter. The likeliest to be fast come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
pub(crate) enum Class {
    Discrete,
    /// Also a virtual GPU.
    Integrated,
    /// A driver that runs on the CPU, or does not say what it runs on.
    Software,
}

impl Class {
    /// How many times longer than [`RowCost::gpu`] a modest adapter of
    /// this class is taken to need. That cost is CUDA's, on a data centre's card.
    pub fn slowdown(self) -> f64 {
        match self {
            Self::Discrete => 16.0,
            Self::Integrated => 128.0,
            Self::Software => 1024.0,
        }
    }

    /// Whether to start such an adapter for a job that takes these times on all of the CPU's threads
    /// and with CUDA.
    pub fn gains(self, cpu_seconds: f64, gpu_seconds: f64) -> bool {
        self != Self::Software && WGPU_START_SECONDS + gpu_seconds * self.slowdown() < cpu_seconds
    }
}

#[cfg(test)]
mod tests {
    use super::Class::*;

    #[test]
    fn only_hardware_gains_and_only_on_a_job_that_repays_its_start() {
        let gains = |cpu, gpu| [Discrete, Integrated, Software].map(|class| class.gains(cpu, gpu));
        assert_eq!(gains(0.1, 0.0), [false, false, false]);
        assert_eq!(gains(100.0, 100.0), [false, false, false]);
        assert_eq!(gains(100.0, 2.0), [true, false, false]);
        assert_eq!(gains(f64::INFINITY, 0.0), [true, true, false]);
    }
}
