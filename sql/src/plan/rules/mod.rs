//! Our analyser and optimiser rules, which run in this order:
//!
//! 1. Once, in the analyser: [`MergeUsingKeys`], [`BeginStatement`], [`RereadArguments`], and then
//!    DataFusion's own.
//! 2. In each pass of the optimiser: [`MergeUsingKeys`], [`FinalizeNodes`], [`RunSideEffectsFirst`],
//!    [`LiftScalars`], DataFusion's own with [`KeepVolatileFilters`] among them, and [`PruneScoring`].

mod finalize;
mod lift;
mod merge_keys;
mod prune;
mod reread;
mod side_effects;
mod statement;
mod volatile_filters;

pub use finalize::FinalizeNodes;
pub use lift::LiftScalars;
pub use merge_keys::MergeUsingKeys;
pub use prune::PruneScoring;
pub use reread::RereadArguments;
pub use side_effects::RunSideEffectsFirst;
pub use statement::BeginStatement;
pub use volatile_filters::KeepVolatileFilters;
