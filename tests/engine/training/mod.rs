//! Training, from parameters and record batches to a model.

mod by_name;
mod callbacks;
mod cases;
mod checksums;
mod constraints;
mod continuing;
mod dataset;
mod determinism;
mod evaluation;
mod folds;
mod labels;
mod memory;
mod objectives;
mod precision;
mod refusals;
mod scale;
mod shards;
mod support;
mod threads;
mod trainer;
mod validation;
