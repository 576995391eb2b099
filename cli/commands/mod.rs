//! One module for each subcommand, with its `Args` and its `execute`.

pub mod bench;
pub mod build;
pub mod conform;
pub mod expand;
pub mod explain;
pub mod fit;
mod launch_json;
pub mod list;
pub mod merge;
mod options;
mod printer;
pub mod report;
pub mod run;
mod runner;
pub mod schema;
pub mod subset;
pub mod survey;
mod table;
pub mod tune;

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::OnceLock;

use clap::Parser;

/// The words that start the command again, whether it is a program or part of Python's.
static PROGRAM: OnceLock<Vec<OsString>> = OnceLock::new();

/// Generates, chooses, runs and checks grouped-convolution kernels.
#[derive(Debug, clap::Parser)]
#[command(name = "tileconv", version)]
pub enum Command {
    /// List the instances that kernel sets stand for, without compiling them
    Expand(expand::Args),
    /// Print the JSON Schema of kernel-set files or architecture files, for an editor
    Schema(schema::Args),
    /// Write the smallest kernel set that makes the same choices for some problems
    Subset(subset::Args),
    /// Compile kernel sets into a bundle
    Build(build::Args),
    /// Join the bundles of `build --shard` into one
    Merge(merge::Args),
    /// List the compiled instances of this program, or of a bundle
    List(list::Args),
    /// Show which instance serves a problem, with what launches, and why others do not
    Explain(explain::Args),
    /// Launch a problem, and check the result against the reference
    Run(run::Args),
    /// Check a problem, then time it
    Bench(bench::Args),
    /// Check and time the candidates for a problem, and save the fastest as its choice
    Tune(tune::Args),
    /// Time a sample of each problem's instances and splits quickly, without a check, for `fit`
    Survey(survey::Args),
    /// Fit a cost model to the timings that `tune`, `survey` or `bench` printed with --json
    Fit(fit::Args),
    /// Check every instance on problems made to fit its tile, and to miss it
    Conform(conform::Args),
    /// Run `conform` and the benchmark suite, and write a report to attach to an issue
    Report(report::Args),
}

impl Command {
    /// Does what the command line asks.
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Expand(args) => expand::execute(args),
            Self::Schema(args) => schema::execute(args),
            Self::Subset(args) => subset::execute(args),
            Self::Build(args) => build::execute(args),
            Self::Merge(args) => merge::execute(args),
            Self::List(args) => list::execute(args),
            Self::Explain(args) => explain::execute(args),
            Self::Run(args) => run::execute(args),
            Self::Bench(args) => bench::execute(args),
            Self::Tune(args) => tune::execute(args),
            Self::Survey(args) => survey::execute(args),
            Self::Fit(args) => fit::execute(args),
            Self::Conform(args) => conform::execute(args),
            Self::Report(args) => report::execute(args),
        }
    }
}

/// Does what `arguments` ask, and returns the exit status. The words of `program` start the command
/// again, in another process.
pub fn run(program: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    PROGRAM.get_or_init(|| program);
    let outcome = Command::parse_from(["tileconv".into()].into_iter().chain(arguments)).execute();
    match outcome.and(io::stdout().flush().map_err(Into::into)) {
        Ok(()) => 0,
        Err(error) if is_broken_pipe(&error) => 1,
        Err(error) => {
            eprintln!("error: {error:#}");
            1
        }
    }
}

/// Whether the reader of the output, `head` for one, has gone. That ends a command in silence.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
