//! `tileconv list`: the instances that are compiled.

use std::io::{self, BufWriter, Write};

use serde_json::{Value, json};
use tileconv::Instance;

use super::options::Code;
use super::report::Format;

/// The command line of `list`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    format: Format,
}

/// Prints each target's instances.
pub fn execute(args: Args) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for target in args.code.registry()?.targets() {
        for instance in target.instances.iter().map(|compiled| &compiled.instance) {
            match args.format.json {
                true => writeln!(out, "{}", describe(instance, &target.name())?)?,
                false => writeln!(out, "{} {instance}", target.name())?,
            }
        }
    }
    Ok(out.flush()?)
}

/// The JSON object of an instance for a target.
pub(super) fn describe(instance: &Instance, target: &str) -> serde_json::Result<Value> {
    let mut object = serde_json::to_value(instance)?;
    object["name"] = json!(instance.name());
    object["arch"] = json!(target);
    Ok(object)
}
