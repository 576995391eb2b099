//! What the tests share.

use clap::Parser;
use tileconv_cli::case::{Case, Extras};
use tileconv_cli::driver::{Spec, read_lines};

/// Reads a valid MIOpenDriver command.
pub fn spec(command: &str) -> Spec {
    read_lines(command).remove(0).spec.unwrap()
}

/// Reads problem options and a command, in its first direction.
pub fn case(text: &str) -> Case {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Options {
        #[command(flatten)]
        extras: Extras,
    }
    let (options, command) = text.split_at(text.find("conv").unwrap());
    let spec = spec(command);
    Case::new(&spec, spec.ops[0], Options::parse_from(options.split_whitespace()).extras).unwrap()
}
