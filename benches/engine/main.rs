//! Times the engine on the workloads that workloads.py writes, and prints a JSON line for each, as
//! peers.py does for the peers.
//!
//! Every time runs from record batches in host memory to a result in host memory, in a warm process.

mod automatic;
mod cases;
mod cv;
mod forests;
mod maps;
mod memory;
mod scoring;
mod training;
mod workload;

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use arrow_gbdt::Device;
use clap::{Parser, ValueEnum};
use serde_json::{Map, Value, json};

use workload::Workload;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// What a workload's line reports, by key.
type Figures = Map<String, Value>;

#[derive(Parser)]
struct Args {
    /// The folder of NAME.train.parquet and NAME.test.parquet.
    data: PathBuf,
    /// The workloads; `forests` for explanations of random trees; `maps` for a sparse input's memory;
    /// `cv` for a cross-validation.
    #[arg(required = true)]
    names: Vec<String>,
    #[arg(long)]
    device: Device,
    /// Each time is the median of this many runs.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// In place of the workload's.
    #[arg(long)]
    rounds: Option<usize>,
    /// Trains with only the objective and what `--set` gives, on any table whose label is `y`.
    #[arg(long)]
    automatic: bool,
    /// Times the trainings that this file of sweep.py's describes, on any table.
    #[arg(long)]
    cases: Option<PathBuf>,
    /// Overrides a parameter, as KEY=VALUE.
    #[arg(long)]
    set: Vec<String>,
    #[arg(long, num_args = 1.., default_values = ["train"])]
    jobs: Vec<Job>,
    /// Scores with the NAME.ubj that peers.py saved here, and not with a model of our own.
    #[arg(long)]
    models: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Job {
    /// What the first training of a process pays beyond a later one. It must run first.
    Start,
    Train,
    Predict,
    /// Prediction of one row at a time, on one thread.
    Row,
    Shap,
    /// SHAP's three largest contributions.
    Reasons,
    Interactions,
    Interventional,
}

/// The run of `job` that took the median time, and its seconds.
fn timed<T>(repeats: u16, mut job: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let mut runs = Vec::new();
    for _ in 0..repeats {
        let start = Instant::now();
        let result = job()?;
        runs.push((start.elapsed().as_secs_f64(), result));
    }
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(runs.swap_remove(runs.len() / 2))
}

fn rounded(seconds: f64) -> Value {
    json!((seconds * 1e6).round() / 1e6)
}

fn main() -> Result<()> {
    let args = Args::parse();
    for name in &args.names {
        if name == forests::NAME {
            forests::run(&args)?;
            continue;
        }
        if name == cv::NAME {
            cv::run(&args)?;
            continue;
        }
        if name == maps::NAME {
            maps::run(&args)?;
            continue;
        }
        if let Some(file) = &args.cases {
            cases::run(&args, name, file)?;
            continue;
        }
        let workload = Workload::read(&args, name)?;
        let mut figures = workload.heading(&args);
        if args.automatic {
            automatic::run(&args, &workload, &mut figures)?;
            println!("{}", Value::Object(figures));
            continue;
        }
        if args.jobs.contains(&Job::Start) {
            training::start(&args, &workload, &mut figures)?;
        }
        let model = match &args.models {
            None => training::run(&args, &workload, &mut figures)?,
            Some(folder) => {
                if args.jobs.contains(&Job::Train) {
                    training::run(&args, &workload, &mut figures)?;
                }
                scoring::import(folder, &workload)?
            }
        };
        scoring::run(&args, &workload, &model, &mut figures)?;
        println!("{}", Value::Object(figures));
    }
    Ok(())
}
