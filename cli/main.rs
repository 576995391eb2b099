//! The `tileconv` command.

use std::process::ExitCode;

use clap::Parser;
use tileconv_cli::commands::{Command, is_broken_pipe};

fn main() -> ExitCode {
    match Command::parse().execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
