//! Our analyser and optimiser rules. They run in this order: [`BeginStatement`] once; then, in each
//! pass of the optimiser, [`SettleNodes`], [`LiftScalars`], DataFusion's own, and [`PruneScoring`].

mod finalize;
mod lift;
mod prune;
mod statement;

pub use finalize::SettleNodes;
pub use lift::LiftScalars;
pub use prune::PruneScoring;
pub use statement::BeginStatement;
