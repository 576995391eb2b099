//! One module for each subcommand, with its `Args` and its `execute`.

pub mod build;
pub mod expand;

/// Generates, chooses, runs and checks grouped-convolution kernels.
#[derive(Debug, clap::Parser)]
#[command(name = "tileconv", version)]
pub enum Command {
    /// List the instances that kernel sets stand for, without compiling them
    Expand(expand::Args),
    /// Compile kernel sets into a bundle
    Build(build::Args),
}

impl Command {
    /// Does what the command line asks.
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Expand(args) => expand::execute(args),
            Self::Build(args) => build::execute(args),
        }
    }
}
