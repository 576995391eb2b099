//! The options that several subcommands share.

mod instances;
mod machine;
mod problems;
mod uncompiled;

pub use instances::{Chosen, InstanceOptions, Only, most_workspace};
pub use machine::{Code, Machine};
pub use problems::Problems;
pub use uncompiled::Uncompiled;
