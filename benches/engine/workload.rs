//! A workload's rows and parameters.

use std::fs::File;

use arrow::array::{ArrayRef, RecordBatch};
use arrow_gbdt::internal::Budget;
use arrow_gbdt::{Objective, ParamValue, Params};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::{Args, Figures, Result};

pub const LABEL: &str = "y";

/// DataFusion's default, which is how batches reach the engine from SQL.
pub const BATCH_ROWS: usize = 8192;

/// The pages of a run that keeps only a `resident` share of them on the GPU.
const PAGES: usize = 16;

pub struct Workload {
    pub name: String,
    pub train: Vec<RecordBatch>,
    pub test: Vec<RecordBatch>,
    pub params: Params,
    pub budget: Budget,
    pub threads: usize,
    overrides: Figures,
}

impl Workload {
    pub fn read(args: &Args, name: &str) -> Result<Self> {
        let params = if args.automatic { Params::new(LABEL) } else { Self::params(args, name)? };
        let (train, test) = (read_part(args, name, "train")?, read_part(args, name, "test")?);
        let mut workload = Self {
            name: name.into(),
            train,
            test,
            params,
            budget: Budget::default(),
            threads: 0,
            overrides: Figures::new(),
        };
        for setting in &args.set {
            let (key, text) = setting.split_once('=').ok_or("--set takes KEY=VALUE")?;
            workload.set(key, text).map_err(|error| format!("--set {setting}: {error}"))?;
            workload.overrides.insert(key.into(), text.parse().unwrap_or_else(|_| json!(text)));
        }
        Ok(workload)
    }

    fn params(args: &Args, name: &str) -> Result<Params> {
        let (objective, rounds) = match name {
            "tall" | "flights" | "aircraft" | "mortgages" => (Objective::Logistic, 500),
            "long" | "wide" | "sparse" | "military" => (Objective::Logistic, 100),
            "multi" => (Objective::Softmax, 100),
            _ => return Err(format!("no workload is named {name}").into()),
        };
        let mut params = Params::new(LABEL);
        (params.objective, params.rounds) = (Some(objective), Some(args.rounds.unwrap_or(rounds)));
        (params.max_depth, params.eta) = (Some(8), Some(0.1));
        Ok(params)
    }

    /// Takes XGBoost's names and spellings, so that one command line serves both sides.
    fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let params = &mut self.params;
        match key {
            "nthread" => self.threads = text.parse()?,
            "memory_limit" => self.budget.memory_bytes = Some(text.parse()?),
            "resident" => {
                let rows: usize = self.train.iter().map(RecordBatch::num_rows).sum();
                self.budget.page_rows = Some(rows.div_ceil(PAGES));
                self.budget.resident_pages = Some((text.parse::<f64>()? * PAGES as f64) as usize);
            }
            "monotone_constraints" => {
                let schema = self.train[0].schema();
                for (field, way) in
                    schema.fields().iter().zip(text.trim_matches(['(', ')']).split(','))
                {
                    params.monotone_constraints.push((field.name().clone(), way.trim().parse()?));
                }
            }
            _ => params.set(key, text.parse().map_or(text.into(), ParamValue::Float))?,
        }
        Ok(())
    }

    /// The keys that say what was run.
    pub fn heading(&self, args: &Args) -> Figures {
        let device = args.device.to_string();
        let rows: usize = self.train.iter().map(RecordBatch::num_rows).sum();
        let heading = [
            ("workload", json!(self.name)),
            ("peer", json!("gbdt")),
            ("device", json!(device.split(':').next())),
            ("rows", json!(rows)),
            ("rounds", json!(self.params.rounds)),
        ];
        let overrides = (!self.overrides.is_empty())
            .then(|| ("overrides", Value::Object(self.overrides.clone())));
        heading.into_iter().chain(overrides).map(|(key, value)| (key.into(), value)).collect()
    }
}

/// Reads the columns of NAME.PART.parquet in parallel.
pub fn read_part(args: &Args, name: &str, part: &str) -> Result<Vec<RecordBatch>> {
    let path = args.data.join(format!("{name}.{part}.parquet"));
    let open = || File::open(&path).map_err(|error| format!("{}: {error}", path.display()));
    let metadata = ArrowReaderMetadata::load(&open()?, Default::default())?;
    let read = |column| -> Result<Vec<ArrayRef>> {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(open()?, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [column]))
            .with_batch_size(BATCH_ROWS);
        reader.build()?.map(|batch| Ok(batch?.column(0).clone())).collect()
    };
    let schema = metadata.schema();
    let columns: Vec<_> =
        (0..schema.fields().len()).into_par_iter().map(read).collect::<Result<_>>()?;
    let batch = |index: usize| {
        RecordBatch::try_new(
            schema.clone(),
            columns.iter().map(|column| column[index].clone()).collect(),
        )
    };
    Ok((0..columns[0].len()).map(batch).collect::<std::result::Result<_, _>>()?)
}
