//! Parameters, and the boosting driver.
//!
//! A [`plan::TrainPlan`] checks the parameters against the schemas, a [`input::TrainInput`] reads the
//! rows, and a [`boost::Booster`] runs the rounds on a back end.

pub(crate) mod boost;
pub(crate) mod gradient_step;
pub(crate) mod grow;
pub(crate) mod input;
mod intercept;
mod leaf_limit;
mod leak;
mod loss;
pub(crate) mod metrics;
pub(crate) mod plan;
pub(crate) mod report;
pub(crate) mod sharding;
mod warnings;
