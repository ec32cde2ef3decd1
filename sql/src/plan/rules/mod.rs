//! Our analyser and optimiser rules. They run in this order: [`BeginStatement`] once; then, in each
//! pass of the optimiser, [`FinalizeNodes`], [`LiftScalars`], DataFusion's own, and [`PruneScoring`].

mod finalize;
mod lift;
mod prune;
mod statement;

pub use finalize::FinalizeNodes;
pub use lift::LiftScalars;
pub use prune::PruneScoring;
pub use statement::BeginStatement;
