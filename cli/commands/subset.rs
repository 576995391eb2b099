//! `tileconv subset`: the smallest kernel set that makes the same choices for some problems.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use tileconv::tuning::TuningFile;
use tileconv_codegen::declare_exactly;

use super::options::{Machine, Problems, Uncompiled};
use super::printer::{Finding, Format, Printer};

/// The command line of `subset`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Choose for these architectures, from the full built-in sets or your own; needs no GPU
    #[arg(long, value_delimiter = ',', conflicts_with = "device")]
    arch: Vec<String>,
    /// The kernel-set file to write
    #[arg(long, value_name = "SETS.yaml")]
    out: PathBuf,
    #[command(flatten)]
    uncompiled: Uncompiled,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    problems: Problems,
}

/// Prints the choice for each problem, and writes the set if all of them have one.
pub fn execute(Args { arch, out, uncompiled, machine, format, problems }: Args) -> Result<()> {
    let read = Vec::from_iter(uncompiled.files().map(Some).chain([problems.problems.as_deref()]));
    let output = machine.output("--out", &out, &read)?;
    let chooser = |arch| machine.chooser(arch, &uncompiled);
    let dispatchers = match arch.is_empty() {
        true => vec![chooser(None)?],
        false => arch.iter().map(|arch| chooser(Some(arch))).collect::<Result<_>>()?,
    };
    // A damaged tuning file is only a warning to a dispatcher, but the set would lack its choices.
    if let Some(path) = machine.settings().config_path {
        TuningFile::new(path).check().with_context(|| format!("{out:?} is not written"))?;
    }
    let mut kept = BTreeSet::new();
    let printed = Printer::new(format).each_case(&problems, &dispatchers[0], |case, printer| {
        dispatchers.iter().try_for_each(|dispatcher| {
            let (target, arch) = (dispatcher.target(), dispatcher.target().name());
            let choice = dispatcher.select(&case.problem, &case.options(None));
            let finding = choice.map_err(Into::into).map(|(chosen, _)| {
                kept.insert((target.arch.name.as_str(), chosen.instance));
                chosen.name
            });
            let finding = finding.map(|text| Finding { fields: json!({ "instance": text }), text });
            printer.record(json!({ "arch": arch }), &format!("{arch}: "), finding)
        })
    });
    printed.with_context(|| format!("{out:?} is not written"))?;

    output.write(declare_exactly(kept.iter().copied()).as_bytes())?;
    Ok(writeln!(io::stderr(), "wrote {} instances to {}", kept.len(), out.display())?)
}
