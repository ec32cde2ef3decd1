//! Finding the calls of our table functions in a statement's syntax.

mod table_functions;
mod unread_ctes;

pub use table_functions::TableFunctions;
pub use unread_ctes::refuse_unread_side_effects;
