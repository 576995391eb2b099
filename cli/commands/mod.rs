//! One module for each subcommand, with its `Args` and its `execute`.

/// Generates, chooses, runs and checks grouped-convolution kernels.
#[derive(Debug, clap::Parser)]
#[command(name = "tileconv", version)]
pub enum Command {}

impl Command {
    /// Does what the command line asks.
    pub fn execute(self) -> anyhow::Result<()> {
        match self {}
    }
}
