//! Reading the arguments of a table function: constants, relations, and the groups of arguments
//! that several functions take.

mod call;
pub mod expressions;
pub mod grid;
pub mod lookup;
pub mod model_file;
pub mod new_model;
pub mod parameters;
pub mod resources;
pub mod value;

pub use call::Call;
