//! The boosting driver, which every back end shares.
//!
//! A [`plan::TrainPlan`] checks the parameters against the schemas, an [`input::TrainInput`] reads
//! the rows, and [`boost::Boosting`] runs the rounds, one at a time, on a back end's quantised data.

mod agreement;
pub(crate) mod boost;
mod continued;
pub(crate) mod gradient_step;
pub(crate) mod grow;
pub(crate) mod input;
pub(crate) mod intercept;
mod leaf_limit;
mod leak;
mod loss;
pub(crate) mod metrics;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod samples;
pub(crate) mod statistics;
mod warnings;
