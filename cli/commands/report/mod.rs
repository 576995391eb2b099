//! `tileconv report`: the conformance harness and the benchmark suite, as a file for an issue.

mod child;
mod document;
mod privacy;

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tileconv::{Device, DeviceSpec, Dispatcher, Error, Instance, Math, Registry, Settings};

use super::options::Only;
use crate::case::Case;
use crate::driver::{Line, Spec, read_file, read_lines};
use crate::output::{Output, bundle_files};
use child::Children;
use document::{COMPLETE, Document, Group, TITLE};

macro_rules! workloads {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../../benches/workloads/", $name, ".txt")))),+]
    };
}

/// The benchmark suite, by family.
const SUITE: [(&str, &str); 4] = workloads!["grouped", "depthwise", "sequence-volume", "dense"];

/// The command line of `report`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// auto, gpu, gpu:N, host or host:ARCH
    #[arg(long, default_value_t)]
    device: DeviceSpec,
    /// Use this bundle in place of the built-in instances
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    only: Only,
    /// Time these problems in place of the benchmark suite
    #[arg(long, value_name = "FILE")]
    problems: Option<PathBuf>,
    /// The longest that one instance's checks, or one timing, may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    /// The report, in Markdown
    #[arg(long, value_name = "FILE", default_value = "tileconv-report.md")]
    out: PathBuf,
}

/// Writes the report again after each step, so that it survives a crash or a kill.
pub fn execute(args: Args) -> Result<()> {
    let out = &args.out;
    let inputs =
        args.problems.iter().cloned().chain(args.bundle.iter().flat_map(|b| bundle_files(b)));
    let output = Output::new("--out", out, inputs)?;
    let earlier = match fs::read(out) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        bytes => {
            String::from_utf8_lossy(&bytes.with_context(|| format!("cannot read {out:?}"))?).into()
        }
    };
    ensure!(
        earlier.is_empty() || earlier.starts_with(TITLE),
        "{out:?} is not a report; remove it, or name another file with --out"
    );
    let own_cases = args.problems.as_deref().map(|path| commands(read_file(path)?)).transpose()?;
    let mut document = Document::new(output, args.bundle.as_deref());
    let result = gather(&args, own_cases, &mut document);
    // A mistyped option must not cost the results of a whole run.
    if !document.is_planned() && earlier.contains(COMPLETE) {
        return result.with_context(|| format!("nothing was tried, so {out:?} is kept"));
    }
    document.finish(result.as_ref().err())?;
    writeln!(io::stdout(), "wrote {}; read it, then attach it to an issue", out.display())?;
    result?;
    ensure!(document.failures() == 0, "{} failed; the report lists them", document.failures());
    Ok(())
}

/// One MIOpenDriver command for each problem and direction, without the file's comments.
fn commands(lines: Vec<Line>) -> Result<Vec<String>> {
    let command = |Case { spec, extras, .. }| {
        Spec { bias: extras.terms.bias, math: extras.tf32.then_some(Math::Tf32), ..spec }
            .to_string()
    };
    Ok(Case::of_lines(lines)?.into_iter().map(command).collect())
}

/// Runs every step. An error here is one after which nothing more can be tried.
fn gather(args: &Args, own_cases: Option<Vec<String>>, document: &mut Document) -> Result<()> {
    let device = Device::open(args.device.clone())?;
    document.describe(&device)?;
    let scratch = tempfile::tempdir()?;
    let mut children = Children {
        device: device.spec().clone(),
        bundle: args.bundle.clone(),
        timeout: Duration::from_secs(args.timeout.into()),
    };
    let open = |bundle: Option<&Path>| {
        let registry = bundle.map_or_else(|| Ok(Registry::builtin()), Registry::from_bundle)?;
        Dispatcher::with_settings(device.clone(), registry, Settings::default())
    };
    let dispatcher = match open(args.bundle.as_deref()) {
        Err(Error::NoTarget { wanted, .. }) if children.bundle.is_none() => {
            writeln!(io::stderr(), "compiling the built-in sets for {wanted}; this takes minutes")?;
            children.build(&wanted, args.only.globs(), scratch.path())?;
            open(Some(scratch.path()))?
        }
        dispatcher => dispatcher?,
    };
    let target = dispatcher.target();
    let names = Vec::from_iter(args.only.instances(target)?.into_iter().map(Instance::name));

    let mut cases: Vec<(Group, String)> = Vec::new();
    match own_cases {
        Some(own) => cases.extend(own.into_iter().map(|case| ("own", case))),
        // The suite would take days on the emulator, and its times say nothing about a GPU.
        None if device.is_host() => {}
        None => {
            for (group, text) in SUITE {
                cases.extend(commands(read_lines(text))?.into_iter().map(|case| (group, case)));
            }
        }
    }
    document.plan(target, names.len(), cases.len())?;

    for name in &names {
        document.add_conformance(name, children.conform(name))?;
    }
    for (group, case) in cases {
        document.add_timing(group, &case, children.bench(&case))?;
    }
    Ok(())
}
