//! Gradient-boosted trees on Arrow record batches: training, prediction and SHAP, on CUDA or the CPU.
//!
//! A [`Trainer`] takes [`Params`] and batches, and gives a [`Model`]. That predicts and explains a
//! batch itself, or makes a [`Scorer`] for streams and for the other kinds of explanation.
//! `examples/pipeline.rs` goes through all of it.
//!
//! To train several models on one input, quantise it once as a [`Dataset`], and step a [`Booster`]
//! for each. [`Model::evaluate`] and [`Trainer::cross_validate`] say how good a model is.

// Each module imports only those above it.
mod error;

mod job;

mod numeric;

mod parallel;

mod collective;

mod memory;

mod sort;

mod data;

mod objective;

mod metric;

mod model;

mod formats;

mod params;

mod labels;

mod score;

mod profile;

mod conformal;

mod backend;

mod train;

mod evaluate;

mod search;

mod cv;

mod cpu;

mod cuda;

#[cfg_attr(not(feature = "wgpu"), path = "wgpu/absent.rs")]
mod wgpu;

mod api;

#[cfg(test)]
mod testing;

#[cfg(test)]
mod stage_tests;

pub use arrow;

pub use api::booster::{Booster, Report, Trained};
pub use api::cross_validate::{CrossValidated, Fold};
pub use api::dataset::Dataset;
pub use api::device::Device;
pub use api::evaluate::EvalOptions;
pub use api::exchange::{Exported, Format, Imported};
pub use api::model::Model;
pub use api::score::Scorer;
pub use api::score::dependence::DependenceOptions;
pub use api::score::drift::DriftOptions;
pub use api::score::importance::Importance;
pub use api::score::options::{Offset, ScoreColumn, ScoreOptions};
pub use api::score::row::RowScorer;
pub use api::score::row_values::Value;
pub use api::train::{IntoBatch, Trainer};
pub use cv::rolling::TimeSpan;
pub use cv::{CrossValidation, Folds};
pub use data::bind::Unseen;
pub use data::field_metadata;
pub use error::{CallbackError, Error, Result};
pub use evaluate::calibration::{Buckets, Spacing};
pub use evaluate::eval_metric::EvalMetric;
pub use evaluate::{EvalRequest, EvalWeight, LabelColumns};
pub use formats::import::{ImportOptions, ImportRounds};
pub use job::{Cancel, Flow, IntoFlow};
pub use labels::subset::RowUse;
pub use metric::Metric;
pub use model::Curve;
pub use objective::custom::CustomObjective;
pub use objective::ranking::PairMethod;
pub use objective::{AftDistribution, Objective};
pub use params::Params;
pub use params::effort::Effort;
pub use params::parameter::Parameter;
pub use params::tree::{GradientBits, GrowPolicy, SamplingMethod};
pub use params::value::ParamValue;
pub use score::shap::method::{Direction, Method};
pub use train::report::{Progress, Score};

/// What the project's other crates need. Outside the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::cross_validate::blank_model;
    pub use crate::api::cv_table::{CvTable, fold_scoring};
    pub use crate::api::device::automatic_adapter;
    pub use crate::api::endings::format_for;
    pub use crate::api::evaluate::Evaluator;
    pub use crate::api::exchange::write_file;
    pub use crate::api::gpu_matrix::GpuMatrix;
    pub use crate::api::groups::{group_summaries, with_group_keys, with_key_columns};
    pub use crate::api::long::Entries;
    pub use crate::api::resources::{ByteLimit, thread_count};
    pub use crate::api::score::drift::{DriftMonitor, drift_schema};
    pub use crate::api::score::on_gpu::predict_on_gpu;
    pub use crate::api::score::request::result_schema;
    pub use crate::api::score::row::predict_row;
    pub use crate::api::score::table::{
        ModelNames, NamedResults, ResultColumn, ScoredRows, find_output,
    };
    pub use crate::api::score::values::feature_values;
    pub use crate::api::score::{batch_rows_in_memory, map_scores, score_pairs};
    pub use crate::api::shards::{
        Checkpoint, ShardReport, ShardRequest, ShardSummary, Shards, Transport, coordinate,
        coordinate_folds,
    };
    pub use crate::api::sources::{
        SourceKind, expression_columns, feature_sources, has_categories, key_sources,
        with_expression_columns,
    };
    pub use crate::api::train::{effective_params, peek_schema, with_budget, with_memory_pool};
    pub use crate::backend::train::Budget;
    pub use crate::collective::Peers;
    pub use crate::cuda::matrix::MatrixLayout;
    pub use crate::cuda::runtime::set_python_packages;
    pub use crate::cuda::score::predictions::Predictions;
    pub use crate::data::names::{find_column, nearest};
    pub use crate::formats::check_size as check_file_size;
    pub use crate::labels::partition_key::ShardKeys;
    pub use crate::memory::MemoryPool;
    pub use crate::parallel::PerProcess;
    pub use crate::params::foreign::FOREIGN_PARAMETERS;
    pub use crate::params::grid::combinations;
}
