//! What users call.

pub(crate) mod booster;
pub(crate) mod cross_validate;
pub(crate) mod cv_table;
pub(crate) mod dataset;
pub(crate) mod device;
mod early_start;
pub(crate) mod endings;
pub(crate) mod evaluate;
pub(crate) mod exchange;
pub(crate) mod gpu_matrix;
pub(crate) mod groups;
mod inspect;
pub(crate) mod long;
pub(crate) mod model;
pub(crate) mod resources;
pub(crate) mod score;
mod search;
pub(crate) mod shards;
pub(crate) mod sources;
mod targets;
pub(crate) mod train;
