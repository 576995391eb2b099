//! The `tileconv` command, as a library so that tests can call its parts.

pub mod case;
pub mod commands;
pub mod conform;
pub mod declarations;
pub mod driver;
mod output;
mod tensor_file;
pub mod terms;
pub mod timing;
pub mod types;

pub use commands::run;
