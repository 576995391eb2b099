//! `tileconv fit`: a cost model from timing records, and how well it chooses.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tileconv::{Architecture, CostModel, Settings};
use tileconv_families::Prepared;
use tileconv_families::cost_model::fit::{Observed, Timed};

use super::options::Code;
use crate::output::Output;
use crate::timing::{Record, Records};

/// The command line of `fit`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files of timings to fit to
    #[arg(required_unless_present = "test", requires = "out")]
    records: Vec<PathBuf>,
    /// Where the model goes
    #[arg(long, value_name = "FILE", requires = "records")]
    out: Option<PathBuf>,
    /// A file of timings that only judge the model; may be repeated
    #[arg(long, value_name = "FILE")]
    test: Vec<PathBuf>,
    /// Start from this model [default: the built-in one]
    #[arg(long, value_name = "FILE")]
    cost_model: Option<PathBuf>,
    /// Start from the architecture's entry alone
    #[arg(long, conflicts_with = "cost_model")]
    fresh: bool,
    #[command(flatten)]
    code: Code,
}

/// Writes the model, and prints how it and the one that it started from choose.
pub fn execute(args: Args) -> Result<()> {
    let inputs = || args.records.iter().chain(&args.test).cloned().chain(args.code.files());
    let out = args.out.as_ref().map(|out| Output::new("--out", out, inputs())).transpose()?;
    let (training, test) = (Records::read(&args.records)?, Records::read(&args.test)?);
    let name = if args.records.is_empty() { &test.arch } else { &training.arch };
    let name = name.as_ref().context("found no timing; `tileconv tune --json` prints them")?;
    ensure!(args.test.is_empty() || test.arch.is_some(), "the files of --test hold no timing");
    if let Some(other) = test.arch.as_ref() {
        ensure!(other == name, "the timings of --test are from {other}, not from {name}");
    }
    let target = args.code.declared(name, &Default::default())?;
    let settings = Settings { cost_model_path: args.cost_model, ..Settings::default() };
    let start = if args.fresh {
        CostModel::derived(&target.arch).into()
    } else {
        settings.cost_model(&target)?
    };

    let units: BTreeSet<_> = training.problems.iter().chain(&test.problems).map(|p| p.1).collect();
    let mut archs =
        BTreeMap::from_iter(units.into_iter().map(|units| (units, target.arch.clone())));
    archs.iter_mut().for_each(|(&units, arch)| arch.card.units = units);
    let instances = target.instances.iter().filter_map(|compiled| {
        let prepared = start.prepare(&compiled.instance, &target.arch).ok()?;
        Some((compiled.instance.name(), prepared))
    });
    let instances = instances.collect();
    let training = observe(&training, &instances, &archs, &start)?;
    let test = observe(&test, &instances, &archs, &start)?;

    let mut models = vec![("before", start.as_ref().clone())];
    if let Some(out) = out {
        let fitted = start.fit(name, &training);
        out.write(fitted.to_json().as_bytes())?;
        models.push(("after", fitted));
    }
    for (label, problems) in [("training", training), ("test", test)] {
        judge(label, &problems, &models)?;
    }
    Ok(())
}

/// The timings whose instance is known, and still serves their problem with their split.
fn observe<'a>(
    records: &Records,
    instances: &'a HashMap<String, Prepared<'a>>,
    archs: &'a BTreeMap<u32, Architecture>,
    model: &CostModel,
) -> Result<Vec<Observed<'a>>> {
    let (mut problems, mut skipped) = (Vec::new(), Vec::new());
    for (problem, units, records) in &records.problems {
        let mut observed =
            Observed { conv: problem.conv().clone(), arch: &archs[units], timings: Vec::new() };
        for &Record { instance: ref name, split, time_us, .. } in records {
            let timed = instances.get(name).map(|instance| Timed { instance, split, time_us });
            match timed.filter(|timed| observed.estimate_us(timed, model).is_some()) {
                Some(timed) => observed.timings.push(timed),
                None => skipped.push((name, split)),
            }
        }
        problems.extend((!observed.timings.is_empty()).then_some(observed));
    }
    if let Some((name, split)) = skipped.first() {
        let reason = format!(
            "{} timings are of instances or splits that are not at hand, such as {name} as {split}; \
             name the bundle that was timed with --bundle",
            skipped.len()
        );
        ensure!(!problems.is_empty(), "all {reason}");
        writeln!(io::stderr(), "warning: {reason}")?;
    }
    Ok(problems)
}

/// Prints the speed of each model's choice among the timed candidates, as a share of the best's.
fn judge(label: &str, problems: &[Observed<'_>], models: &[(&str, CostModel)]) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }
    let timings: usize = problems.iter().map(|problem| problem.timings.len()).sum();
    writeln!(io::stdout(), "{label}: {timings} timings of {} problems", problems.len())?;
    for (when, model) in models {
        let rivals = problems.iter().filter(|problem| problem.timings.len() > 1);
        let mut shares: Vec<_> =
            rivals.filter_map(|problem| problem.share_of_best(model)).collect();
        shares.sort_by(f64::total_cmp);
        let Some(least) = shares.first() else { continue };
        let (mean, low) =
            (shares.iter().sum::<f64>() / shares.len() as f64, shares[shares.len() / 10]);
        let [mean, low, least] = [mean, low, *least].map(|share| 100.0 * share);
        writeln!(
            io::stdout(),
            "  {when}: {mean:.1}% of the best speed on average, {low:.1}% at the 10th percentile, \
             {least:.1}% at worst"
        )?;
    }
    Ok(())
}
