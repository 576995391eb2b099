//! `tileconv explain`: the dispatcher's choice for a problem, without launching it.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use serde_json::{Value, json};
use tileconv::{Candidate, Declined, KernelLaunch, Origin, Ranking};
use tileconv::{Rejection, Target};
use tileconv_model::cure::with_cure;

use super::launch_json;
use super::options::{InstanceOptions, Machine, Problems, Uncompiled};
use super::printer::{Finding, Format, Printer, merged};

/// The rivals, and the instances that declined, that are listed without `--verbose`.
const LISTED: usize = 4;

/// The command line of `explain`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Choose for this architecture, from the full built-in sets or your own; needs no GPU
    #[arg(long, conflicts_with = "device")]
    arch: Option<String>,
    /// Also print the kernel arguments, and every instance's answer
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    uncompiled: Uncompiled,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    instances: InstanceOptions,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    problems: Problems,
}

/// Prints the choice for each problem and direction.
pub fn execute(args: Args) -> Result<()> {
    let dispatcher = args.machine.chooser(args.arch.as_deref(), &args.uncompiled)?;
    let target = dispatcher.target();
    Printer::new(args.format).each_case(&args.problems, &dispatcher, |case, printer| {
        let ranked = args.instances.rank(&dispatcher, case)?;
        for chosen in args.instances.take(&ranked)? {
            let compiled = &target.instances[chosen.candidate.index];
            let describe = |each| launch_json::launch(each, compiled.path(each), &case.problem);
            let launches = Vec::from_iter(chosen.candidate.launches().iter().map(describe));
            let buffers = launch_json::buffers(&case.problem);
            let id = format!("{:#018x}", chosen.candidate.instance.id());
            let (arch, bundle) = (&target.arch.name, bundle(target, chosen.candidate));
            let mut fields =
                json!({ "arch": arch, "id": id, "bundle": bundle, "launches": launches, "buffers": buffers });
            let mut text = summary(chosen.candidate, args.verbose)?;
            if let Some(bundle) = &bundle {
                write!(text, "\n  from the bundle {bundle}")?;
            }
            if chosen.selected != Some(false) {
                write!(
                    text,
                    "\n  id {id}, split {}, {}",
                    chosen.candidate.estimate().split,
                    source(chosen.origin)
                )?;
            }
            match (chosen.selected, args.format.json) {
                (None, false) => {
                    text += &rivals(&ranked.ranking, target, chosen.candidate, args.verbose)?
                }
                (None, true) => {
                    fields = merged(fields, answers(&ranked.ranking, target, args.verbose))
                }
                (Some(_), _) => {}
            }
            printer.candidate(chosen, Ok(Finding { fields, text }))?;
        }
        Ok(())
    })
}

/// The folder of a candidate's bundle, unless it is built in.
fn bundle(target: &Target, candidate: &Candidate<'_>) -> Option<String> {
    Some(target.instances[candidate.index].bundle()?.display().to_string())
}

fn source(origin: Origin) -> String {
    match origin {
        Origin::Caller => "chosen by the command line".to_owned(),
        Origin::Rule { line } => format!("chosen by the rule on line {line} of the tuning file"),
        Origin::Tuning { time_us } => format!("chosen by tuning, which measured {time_us:.1} us"),
        Origin::Model => "chosen by the cost model".to_owned(),
    }
}

fn summary(candidate: &Candidate<'_>, verbose: bool) -> Result<String> {
    let (time, workspace) = (candidate.estimate().time_us, candidate.workspace_bytes());
    let mut text = format!("about {time:.1} us, {workspace} bytes of workspace");
    for KernelLaunch { suffix, grid, block: [threads, ..], lds_bytes, arguments, .. } in
        candidate.launches()
    {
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

/// Whether an instance declined although it was declared for such a problem.
fn is_near(declined: &&Declined<'_>) -> bool {
    !matches!(declined.reason, Rejection::Signature(_))
}

fn rivals(
    ranking: &Ranking<'_>,
    target: &Target,
    chosen: &Candidate<'_>,
    verbose: bool,
) -> Result<String> {
    let listed = if verbose { usize::MAX } else { LISTED };
    let (serving, declining) = (ranking.candidates.len(), ranking.declined.len());
    let mut text = format!("\n  {serving} instances apply and {declining} do not");
    for rival in ranking.candidates.iter().filter(|c| c.index != chosen.index).take(listed) {
        write!(text, "\n  {}: about {:.1} us", rival.name, rival.estimate().time_us)?;
        match bundle(target, rival) {
            theirs if theirs == bundle(target, chosen) => {}
            Some(bundle) => write!(text, ", from the bundle {bundle}")?,
            None => text += ", built in",
        }
        let [priority, ours] = [rival, chosen].map(|c| target.instances[c.index].priority);
        if priority != ours {
            write!(text, ", at {priority} priority and not {ours}")?;
        }
    }
    let named = ranking.declined.iter().take_while(|d| verbose || is_near(d)).take(listed);
    for declined @ Declined { instance, reason } in named.clone() {
        write!(text, "\n  {instance}: {}", with_cure(reason, ranking.cure(declined).as_ref()))?;
    }
    let mut others = BTreeMap::<_, usize>::new();
    for declined in &ranking.declined[named.count()..] {
        let reason = if is_near(&declined) {
            "see --verbose".to_owned()
        } else {
            declined.reason.to_string()
        };
        *others.entry(reason).or_default() += 1;
    }
    others.iter().try_for_each(|(reason, count)| write!(text, "\n  {count} more: {reason}"))?;
    Ok(text)
}

/// The ranking and the reasons of the instances that declined, for JSON.
fn answers(ranking: &Ranking<'_>, target: &Target, verbose: bool) -> Value {
    let candidates = ranking.candidates.iter().map(|candidate| {
        json!({
            "instance": candidate.name,
            "split": candidate.estimate().split,
            "estimate_us": candidate.estimate().time_us,
            "priority": target.instances[candidate.index].priority.to_string(),
            "bundle": bundle(target, candidate),
        })
    });
    let declined = ranking.declined.iter().filter(|d| verbose || is_near(d));
    let declined = declined.map(|declined @ Declined { instance, reason }| {
        let cure = ranking.cure(declined).map(|cure| BTreeMap::from_iter(cure.changes));
        json!({ "instance": instance.name(), "reason": reason.to_string(), "cure": cure })
    });
    json!({ "ranking": Vec::from_iter(candidates), "declined": Vec::from_iter(declined) })
}
