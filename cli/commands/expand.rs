//! `tileconv expand`: the instances that kernel sets stand for.

use std::io::{self, BufWriter, Write};

use serde_json::json;
use tileconv_codegen::{Declared, Dropped, Selection, SetReport};

use super::list::describe;
use super::printer::merged;
use crate::declarations::Declarations;

/// The command line of `expand`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    declarations: Declarations,

    /// An architecture to expand for [default: every known one]
    #[arg(long, value_name = "ARCH", value_delimiter = ',')]
    arch: Vec<String>,

    /// List the candidates that went, each with its rule and reason, in place of the instances
    #[arg(long)]
    dropped: bool,

    /// Print one JSON object for each instance, and the counts on standard error
    #[arg(long)]
    json: bool,
}

/// Prints each architecture's instances, and what became of each set's candidates.
pub fn execute(args: Args) -> anyhow::Result<()> {
    let build = args.declarations.build()?;
    let archs = match args.arch.is_empty() {
        true => build.architectures()?.iter().map(|arch| arch.name.clone()).collect(),
        false => args.arch,
    };
    let mut out = BufWriter::new(io::stdout().lock());
    for selection in build.targets(archs).expand()? {
        match args.dropped {
            true => print_dropped(&selection, args.json, &mut out)?,
            false => print_instances(&selection, args.json, &mut out)?,
        }
        match args.json {
            true => summarise(&selection, &mut io::stderr())?,
            false => summarise(&selection, &mut out)?,
        }
    }
    Ok(out.flush()?)
}

fn print_instances(selection: &Selection, json: bool, out: &mut impl Write) -> io::Result<()> {
    for Declared { instance, set, tag, .. } in &selection.expansion.instances {
        if json {
            let object = describe(instance, &selection.target.to_string())?;
            writeln!(out, "{}", merged(object, json!({ "set": set, "tag": tag })))?;
        } else {
            writeln!(out, "{instance}")?;
        }
    }
    Ok(())
}

fn print_dropped(selection: &Selection, json: bool, out: &mut impl Write) -> io::Result<()> {
    for SetReport { name, dropped, .. } in &selection.expansion.sets {
        for Dropped { instance, reason } in dropped {
            let rule = reason.rule;
            if json {
                let object = describe(instance, &selection.target.to_string())?;
                let keys = Vec::from_iter(reason.fields.iter().map(ToString::to_string));
                let why =
                    json!({ "set": name, "rule": rule, "keys": keys, "reason": reason.message });
                writeln!(out, "{}", merged(object, why))?;
            } else {
                writeln!(out, "{instance}: rule `{rule}`: {reason}")?;
            }
        }
    }
    Ok(())
}

fn summarise(Selection { target, expansion }: &Selection, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{target}: {} instances", expansion.instances.len())?;
    if let Some(caveat) = target.caveat() {
        writeln!(out, "  {caveat}")?;
    }
    for SetReport { name, candidates, removed, duplicates, instances, .. } in &expansion.sets {
        write!(out, "  set `{}`: ", name.replace(char::is_control, " "))?;
        if *candidates == 0 {
            writeln!(out, "skipped, since it is for other architectures")?;
            continue;
        }
        write!(out, "{instances} of {candidates} candidates")?;
        for (rule, count) in removed {
            write!(out, "; rule `{rule}` removed {count}")?;
        }
        if *duplicates > 0 {
            write!(out, "; {duplicates} already declared")?;
        }
        writeln!(out)?;
    }
    Ok(())
}
