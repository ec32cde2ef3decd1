//! Gradient-boosted trees in DataFusion SQL: `gbdt_train`, `gbdt_predict`, `gbdt_explain` and more.
//!
//! [`Gbdt::register`] adds them to a session.

// A module imports only those that are declared before it, which a test checks.
mod as_trained;
mod bridge;
mod error;
mod expr;
mod files;

mod catalog;
mod settings;

mod memory;
mod scoring;

mod scalar;

mod plan;

#[cfg(feature = "distributed")]
pub mod distributed;

mod arguments;
mod calls;
mod functions;
mod reference;
mod relations;

mod register;

pub use arrow_gbdt;
pub use datafusion;

#[doc(hidden)]
pub use as_trained::TextReader;
#[doc(hidden)]
pub use plan::using_keys::without_repeated_keys;
#[doc(hidden)]
pub use reference::{argument_names, function_names, reference, reference_entry};
pub use register::Gbdt;
#[doc(hidden)]
pub use relations::refuse_unread_side_effects;
#[doc(hidden)]
pub use settings::warn;

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingGuide;

#[cfg(all(doctest, feature = "distributed"))]
#[doc = include_str!("../../docs/workers.md")]
struct WorkersGuide;
