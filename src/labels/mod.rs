//! The columns that are not features: labels, weights, offsets and groups, and the validation rows.

pub(crate) mod classes;
pub(crate) mod exposure;
pub(crate) mod fold_keys;
pub(crate) mod grouped_rows;
pub(crate) mod holdout;
pub(crate) mod host;
pub(crate) mod partition_key;
pub(crate) mod ranks;
pub(crate) mod repeats;
pub(crate) mod roles;
pub(crate) mod row_keys;
pub(crate) mod sample;
pub(crate) mod scale;
pub(crate) mod scan;
pub(crate) mod subset;
pub(crate) mod targets;
mod warnings;
