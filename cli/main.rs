//! The `tileconv` command.

use std::process::ExitCode;

use clap::Parser;
use tileconv_cli::commands::Command;

fn main() -> ExitCode {
    match Command::parse().execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
