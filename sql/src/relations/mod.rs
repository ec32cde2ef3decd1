//! The hooks through which DataFusion's SQL planner hands us the items of a `FROM` clause.

mod table_functions;

pub use table_functions::TableFunctions;
