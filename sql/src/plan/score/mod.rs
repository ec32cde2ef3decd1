//! The scoring node, which streams, adding a model's results to each row of its input.

mod exec;
mod gather;
mod node;
mod stream;

pub use exec::ScoreExec;
pub use node::ScoreNode;
#[cfg(feature = "distributed")]
pub use stream::read_background;
