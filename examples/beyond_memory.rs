//! Trains on a generated stream that is larger than the memory limit, and reports the peak memory.
//!
//! `cargo run -p arrow-gbdt --example beyond_memory -- --input-mib 2560 --limit-mib 512`
//!
//! Without `--limit-mib` the limit is what the process may take, and the model's checksum is the same.

use std::sync::Arc;
use std::time::Instant;

use arrow_gbdt::arrow::array::{ArrayRef, BooleanArray, Float32Array, Int32Array, RecordBatch};
use arrow_gbdt::arrow::error::ArrowError;
use arrow_gbdt::{Device, Metric, Objective, Params, Trainer};
use clap::Parser;

const FEATURES: usize = 28;
const BATCH_ROWS: usize = 8192;
const GROUP_ROWS: usize = 64;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 100)]
    input_mib: usize,
    #[arg(long)]
    limit_mib: Option<usize>,
    #[arg(long, default_value_t = 10)]
    rounds: usize,
    /// Such as rank:ndcg, for which each 64 rows are a group.
    #[arg(long)]
    objective: Option<Objective>,
    /// Such as auc.
    #[arg(long)]
    metric: Option<Metric>,
}

fn batch(seed: usize) -> Result<RecordBatch, ArrowError> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut column = || (0..BATCH_ROWS).map(|_| random.f32()).collect::<Vec<_>>();
    let (x, noise): (Vec<_>, _) = ((0..FEATURES).map(|_| column()).collect(), column());
    let label = |row: usize| x[0][row] * x[1][row] + x[2][row] > 2.0 * noise[row];
    let label: ArrayRef = Arc::new(BooleanArray::from_iter((0..BATCH_ROWS).map(label)));
    let features = x.into_iter().enumerate().map(|(position, values)| {
        (format!("x{position}"), Arc::new(Float32Array::from(values)) as ArrayRef)
    });
    let queries = (0..BATCH_ROWS).map(|row| ((seed * BATCH_ROWS + row) / GROUP_ROWS) as i32);
    let queries: ArrayRef = Arc::new(Int32Array::from_iter_values(queries));
    RecordBatch::try_from_iter(features.chain([("y".into(), label), ("query".into(), queries)]))
}

fn main() -> arrow_gbdt::Result<()> {
    let args = Args::parse();
    let mut params = Params::new("y");
    (params.rounds, params.max_depth) = (Some(args.rounds), Some(8));
    match args.objective.as_ref().is_some_and(|it| it.to_string().starts_with("rank:")) {
        true => params.group = Some("query".into()),
        false => params.exclude = vec!["query".into()],
    }
    (params.objective, params.eval_metric) = (args.objective, Vec::from_iter(args.metric));
    let mut trainer = Trainer::new(params).device(Device::Cpu);
    if let Some(limit) = args.limit_mib {
        trainer = trainer.memory_limit(limit << 20);
    }

    let start = Instant::now();
    let batches = (args.input_mib << 20).div_ceil(BATCH_ROWS * FEATURES * size_of::<f32>());
    let trained = trainer.train((0..batches).map(batch))?;
    let (report, seconds) = (trained.report, start.elapsed().as_secs_f64());
    println!(
        "{} rows in {seconds:.1} s, of which boosting {:.1} s",
        report.rows, report.boost_seconds
    );
    println!("model checksum: {}", trained.model.checksum());
    // Linux reports the peak; elsewhere, run this under `time`.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        println!("peak resident memory: {}", peak.trim());
    }
    Ok(())
}
