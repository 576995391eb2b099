//! `tileconv explain`: the dispatcher's choice for a problem, without launching it.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tileconv::{
    Architecture, Candidate, Declined, Instance, KernelLaunch, Ranking, Rejection, Target,
};

use super::options::{Choice, Machine, Problems};
use super::report::{Finding, Format, Report};
use crate::declarations::Declarations;

/// The rivals, and the instances that declined, that are listed without `--verbose`.
const LISTED: usize = 4;

/// The command line of `explain`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Choose for this architecture, from the full built-in sets or the bundle; needs no GPU
    #[arg(long, conflicts_with = "device")]
    arch: Option<String>,
    /// Also print the kernel arguments, and every instance of the right signature
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    problems: Problems,
}

/// The instances to choose from, with the files of those that have one.
struct Catalog {
    arch: Architecture,
    instances: Vec<(Instance, Option<PathBuf>)>,
}

impl From<&Target> for Catalog {
    fn from(target: &Target) -> Self {
        let instances = target.instances.iter();
        let instances = instances.map(|c| (c.instance.clone(), c.path().map(Path::to_owned)));
        Self { arch: target.arch.clone(), instances: instances.collect() }
    }
}

impl Catalog {
    fn new(Args { arch, machine, .. }: &Args) -> Result<Self> {
        let Some(arch) = arch else { return Ok(machine.dispatcher()?.target().into()) };
        if machine.code.bundle.is_none() {
            let selection = Declarations::default().build()?.target(arch).expand()?.remove(0);
            let instances = selection.expansion.instances.into_iter().map(|d| (d.instance, None));
            return Ok(Self { arch: selection.target.arch, instances: instances.collect() });
        }
        let registry = machine.code.registry()?;
        let wanted =
            if arch == "host" { tileconv::DeviceSpec::host().to_string() } else { arch.clone() };
        let found = registry.targets().iter().find(|t| t.name().eq_ignore_ascii_case(&wanted));
        found.map(Self::from).with_context(|| {
            let held: Vec<_> = registry.targets().iter().map(Target::name).collect();
            format!("the bundle has no instances for {arch}, only for {}", held.join(", "))
        })
    }
}

/// Prints the choice for each problem and direction.
pub fn execute(args: Args) -> Result<()> {
    let Catalog { arch, instances } = Catalog::new(&args)?;
    Report::new(args.format).each_case(&args.problems, |case, report| {
        let all = instances.iter().map(|(instance, _)| instance);
        let ranking = case.rank(all, &arch, args.choice.instance.as_deref());
        for chosen in args.choice.take(&ranking)? {
            let launches = chosen.candidate.launches();
            let path = |launch: &KernelLaunch| instances[launch.index].1.as_deref();
            let objects: Vec<_> =
                launches.iter().map(|launch| describe(launch, path(launch))).collect();
            let mut text = summary(chosen.candidate, &launches, args.verbose)?;
            if chosen.selected.is_none() && !args.format.json {
                text += &rivals(&ranking, chosen.candidate, args.verbose)?;
            }
            let fields = json!({ "arch": arch.name, "launches": objects });
            report.candidate(chosen, Ok(Finding { fields, text }))?;
        }
        Ok(())
    })
}

fn describe(launch: &KernelLaunch, code_object: Option<&Path>) -> Value {
    let args = launch.arguments.slots().map(|slot| {
        let (name, offset, size) = (slot.name(), slot.offset(), slot.bytes().len());
        json!({ "name": name, "offset": offset, "size": size, "hex": slot.hex() })
    });
    json!({
        "code_object": code_object.map(Path::to_string_lossy),
        "symbol": launch.symbol,
        "grid": launch.grid,
        "block": launch.block,
        "lds_bytes": launch.lds_bytes,
        "args": args.collect::<Vec<_>>(),
    })
}

fn summary(candidate: &Candidate<'_>, launches: &[KernelLaunch], verbose: bool) -> Result<String> {
    let (time, workspace) = (candidate.schedule.estimate_us, candidate.schedule.workspace.bytes());
    let mut text = format!("about {time:.1} us, {workspace} bytes of workspace");
    for (launch, scheduled) in launches.iter().zip(&candidate.schedule.launches) {
        let KernelLaunch { grid, block, lds_bytes, arguments, .. } = launch;
        let (suffix, threads) = (scheduled.suffix, block[0]);
        write!(
            text,
            "\n  launch{suffix}: grid {grid:?}, {threads} threads, {lds_bytes} bytes of LDS"
        )?;
        if verbose {
            arguments.to_string().lines().try_for_each(|line| write!(text, "\n    {line}"))?;
        }
    }
    Ok(text)
}

fn rivals(ranking: &Ranking<'_>, chosen: &Candidate<'_>, verbose: bool) -> Result<String> {
    let listed = if verbose { usize::MAX } else { LISTED };
    let (serving, declining) = (ranking.candidates.len(), ranking.declined.len());
    let mut text = format!("\n  {serving} instances apply and {declining} do not");
    for rival in ranking.candidates.iter().filter(|c| c.index != chosen.index).take(listed) {
        write!(text, "\n  {}: about {:.1} us", rival.name, rival.schedule.estimate_us)?;
    }
    let near = ranking.declined.iter().filter(|d| !matches!(d.reason, Rejection::Signature(_)));
    for Declined { instance, reason } in near.take(listed) {
        write!(text, "\n  {instance}: {reason}")?;
    }
    Ok(text)
}
