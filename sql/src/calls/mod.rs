//! The planning and the work that several table functions share.

pub mod cross_validation;
pub mod evaluate;
pub mod model_table;
pub mod result_names;
pub mod score;
pub mod summary;
