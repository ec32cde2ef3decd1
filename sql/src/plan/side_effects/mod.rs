//! The node that runs a statement's trainings, imports, exports and drops to their end, one after
//! another, and then passes on the rows of the query. The query's own copies of those tasks find
//! their results ready.

mod exec;
mod node;

pub use exec::SideEffectsExec;
pub use node::SideEffectsNode;
