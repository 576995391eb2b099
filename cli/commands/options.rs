//! The options that several subcommands share.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use glob::Pattern;
use tileconv::{Candidate, Device, DeviceSpec, Dispatcher, Op, Ranking, Registry};

use crate::case::{Case, Extras};
use crate::driver::{Line, read_lines};

/// Where compiled instances come from.
#[derive(Debug, clap::Args)]
pub struct Code {
    /// Use the instances of this bundle in place of the built-in ones
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
}

impl Code {
    pub fn registry(&self) -> tileconv::Result<Registry> {
        self.bundle.as_ref().map_or_else(|| Ok(Registry::builtin()), Registry::from_bundle)
    }
}

/// A device, and the instances for it.
#[derive(Debug, clap::Args)]
pub struct Machine {
    /// auto, gpu, gpu:N, host or host:ARCH
    #[arg(long, default_value_t)]
    device: DeviceSpec,

    #[command(flatten)]
    pub code: Code,
}

impl Machine {
    pub fn dispatcher(&self) -> tileconv::Result<Dispatcher> {
        Dispatcher::new(Device::open(self.device.clone())?, self.code.registry()?)
    }
}

/// A filter on the names of instances.
#[derive(Debug, clap::Args)]
pub struct Only {
    /// Keep only the instances whose name matches
    #[arg(long, value_name = "GLOB")]
    only: Vec<Pattern>,
}

impl Only {
    pub fn keeps(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|glob| glob.matches(name))
    }
}

/// Which of the instances that serve a problem to take.
#[derive(Debug, clap::Args)]
pub struct Choice {
    /// Use this instance in place of the dispatcher's choice
    #[arg(long, value_name = "NAME", conflicts_with = "all_instances")]
    pub instance: Option<String>,

    /// Use every instance that serves the problem, the dispatcher's choice first
    #[arg(long)]
    all_instances: bool,

    #[command(flatten)]
    only: Only,
}

/// A candidate that the command line asks for.
#[derive(Clone, Copy, Debug)]
pub struct Chosen<'a> {
    pub candidate: &'a Candidate<'a>,
    /// Whether the dispatcher would choose it; `None` unless all instances are taken.
    pub selected: Option<bool>,
}

impl Choice {
    /// Ranks the instances of a dispatcher.
    pub fn rank<'a>(&self, dispatcher: &'a Dispatcher, case: &Case) -> Ranking<'a> {
        let target = dispatcher.target();
        let instances = target.instances.iter().map(|compiled| &compiled.instance);
        case.rank(instances, &target.arch, self.instance.as_deref())
    }

    /// At least one candidate, or the reason why there is none.
    pub fn take<'a>(&self, ranking: &'a Ranking<'a>) -> Result<Vec<Chosen<'a>>> {
        let best = ranking.best()?.index;
        let kept = ranking.candidates.iter().filter(|candidate| self.only.keeps(&candidate.name));
        let chosen = kept.take(if self.all_instances { usize::MAX } else { 1 }).map(|candidate| {
            Chosen { candidate, selected: self.all_instances.then_some(candidate.index == best) }
        });
        let (chosen, serving) = (chosen.collect::<Vec<_>>(), ranking.candidates.len());
        ensure!(!chosen.is_empty(), "--only matches none of the {serving} instances that apply");
        Ok(chosen)
    }
}

/// The most workspace that any of `chosen` needs.
pub fn most_workspace(chosen: &[Chosen<'_>]) -> u64 {
    chosen.iter().map(|c| c.candidate.schedule.workspace.bytes()).max().unwrap_or(0)
}

/// The problems of a command line.
#[derive(Debug, clap::Args)]
pub struct Problems {
    /// Read MIOpenDriver commands, one a line, or a MIOPEN_ENABLE_LOGGING_CMD log
    #[arg(long, value_name = "FILE", conflicts_with = "problem")]
    pub problems: Option<PathBuf>,

    /// Keep only these directions: fwd, bwd_data, bwd_weight
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = direction)]
    direction: Vec<Op>,

    /// A MIOpenDriver command, such as: convfp16 -n 8 -c 64 -H 56 -W 56 -k 64 -g 8 -F 1
    #[arg(trailing_var_arg = true, required_unless_present = "problems")]
    problem: Vec<String>,

    #[command(flatten)]
    pub extras: Extras,
}

fn direction(text: &str) -> Result<Op, &'static str> {
    text.parse().map_err(|_| "use fwd, bwd_data or bwd_weight")
}

impl Problems {
    /// At least one line.
    pub fn lines(&self) -> Result<Vec<Line>> {
        let lines = match &self.problems {
            Some(path) => {
                let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
                read_lines(&String::from_utf8_lossy(&bytes))
            }
            None => read_lines(&self.problem.join(" ")),
        };
        ensure!(!lines.is_empty(), "found no problem; one starts with conv, convfp16 or convbfp16");
        Ok(lines)
    }

    pub fn keeps(&self, op: Op) -> bool {
        self.direction.is_empty() || self.direction.contains(&op)
    }
}
