//! `tileconv build`: compiles kernel sets into a bundle.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tileconv_codegen::{Build, BundleFolder, Headers, Progress, Spills, Tier};
use tileconv_model::Shard;
use tileconv_model::text::word;

use crate::declarations::{Declarations, builtin_sets};

/// The command line of `build`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    declarations: Declarations,

    /// A target: an architecture such as gfx942 or sm_90a, host, or host:ARCH
    #[arg(long, value_name = "ARCH", value_delimiter = ',')]
    #[arg(required_unless_present = "rebuild")]
    arch: Vec<String>,

    /// The bundle's folder; a bundle that is already there is replaced
    #[arg(long, value_name = "DIR", required_unless_present = "rebuild")]
    out: Option<PathBuf>,

    /// Build this bundle again from the files and options that it carries, in place or into --out
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["files", "arch", "arch_file", "sets", "only", "shard"])]
    rebuild: Option<PathBuf>,

    /// Compilers to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,

    /// Run the compilers through this program, such as sccache or ccache [env: TILECONV_LAUNCHER]
    #[arg(long, value_name = "PROGRAM")]
    launcher: Option<OsString>,

    /// Build only part I of N, counted from 1; `tileconv merge` joins the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,

    /// What becomes of every instance that spills registers: drop, error or keep
    /// [default: as its set says]
    #[arg(long, value_name = "RULE", value_parser = word::<Spills>)]
    spills: Option<Spills>,

    /// Take the kernel headers from this copy of templates/hip
    #[arg(long, value_name = "DIR")]
    templates: Option<PathBuf>,
}

impl Args {
    /// The sets, targets and headers: those of the command line, or of the bundle to rebuild.
    fn inputs(&self) -> anyhow::Result<Build> {
        let headers = self.templates.as_deref().map(Headers::read).transpose()?;
        if let Some(folder) = &self.rebuild {
            return Ok(Build::from_bundle(folder, builtin_sets(), headers)?);
        }
        let mut build = self.declarations.build()?.targets(&self.arch);
        if self.declarations.files.is_empty() && self.declarations.sets.is_none() {
            build = build.tier(Tier::from_env()?);
        }
        Ok(build.headers(headers.unwrap_or_default()))
    }
}

/// Builds the bundle, and prints what it holds and what it cost.
pub fn execute(args: Args) -> anyhow::Result<()> {
    let start = Instant::now();
    let mut build = args.inputs()?;
    if let Some(jobs) = args.jobs {
        build = build.jobs(jobs);
    }
    if let Some(launcher) = args.launcher {
        build = build.launcher(launcher);
    }
    if let Some(shard) = args.shard {
        build = build.shard(shard);
    }
    if let Some(spills) = args.spills {
        build = build.spills(spills);
    }
    let root = args.out.or(args.rebuild).expect("the parser demands one of the two");
    let folder = BundleFolder::new(&root)?;

    let meter = Mutex::new(Meter::new()?);
    let lock = || meter.lock().unwrap_or_else(PoisonError::into_inner);
    let compiled = build.compile(|progress| lock().show(progress))?;
    folder.write(&compiled)?;

    let Meter { bar, cached, compiler_time } = &*lock();
    bar.finish_and_clear();
    let mut out = io::stdout().lock();
    for spill in compiled.spills() {
        writeln!(out, "{spill}")?;
    }
    for (target, count) in compiled.counts() {
        writeln!(out, "{target}: {count} instances")?;
        if let Some(caveat) = target.caveat() {
            writeln!(out, "{caveat}")?;
        }
    }
    write!(out, "{cached} cached, {} compiled", bar.position())?;
    if bar.position() > 0 {
        write!(out, " at {:.2} s each", compiler_time.as_secs_f64() / bar.position() as f64)?;
    }
    Ok(writeln!(out, "; wrote {} in {:.1} s", root.display(), start.elapsed().as_secs_f64())?)
}

/// Shows progress on standard error: a bar on a terminal, and a line for each instance elsewhere.
struct Meter {
    bar: ProgressBar,
    cached: usize,
    compiler_time: Duration,
}

impl Meter {
    fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("compiling {wide_bar} {pos}/{len}, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        Ok(Self { bar, cached: 0, compiler_time: Duration::ZERO })
    }

    fn show(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Started { cached, missing } => {
                self.cached = cached;
                self.bar.set_length(missing as u64);
            }
            Progress::Compiled { declared, target, time, warnings } => {
                self.compiler_time += time;
                self.bar.inc(1);
                if self.bar.is_hidden() || !warnings.is_empty() {
                    let (done, all) = (self.bar.position(), self.bar.length().unwrap_or_default());
                    let (name, seconds) = (&declared.instance, time.as_secs_f64());
                    let line = format!("[{done}/{all}] {target} {name} {seconds:.2} s\n{warnings}");
                    // A reader that has gone away is no reason to stop compiling.
                    let _ = self.bar.suspend(|| io::stderr().write_all(line.as_bytes()));
                }
            }
        }
    }
}
