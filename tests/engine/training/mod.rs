//! Training, from parameters and record batches to a model.

mod by_name;
mod callbacks;
mod cases;
mod checksums;
mod column_types;
mod constraints;
mod continuing;
mod cuts;
mod dataset;
mod determinism;
mod evaluation;
mod field_metadata;
mod folds;
mod identifiers;
mod labels;
mod memory;
mod objectives;
mod precision;
mod quantiles;
mod refusals;
mod scale;
mod shards;
mod support;
mod threads;
mod trainer;
mod validation;
