//! The `tileconv` command, as a library so that tests can call its parts.

pub mod commands;
pub mod declarations;
