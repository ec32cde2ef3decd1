//! Training, from parameters and record batches to a model.

mod cases;
mod checksums;
mod constraints;
mod determinism;
mod folds;
mod labels;
mod memory;
mod objectives;
mod precision;
mod refusals;
mod shards;
mod support;
mod trainer;
mod validation;
