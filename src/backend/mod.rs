//! What a back end must do, to train and to score, and the rules that every back end obeys.

pub(crate) mod cost;
pub(crate) mod floats;
pub(crate) mod host;
pub(crate) mod rules;
pub(crate) mod score;
pub(crate) mod train;
