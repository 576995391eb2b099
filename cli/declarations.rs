//! The kernel sets and architectures that a command works from.

use std::path::PathBuf;

use tileconv_codegen::{Build, Source, Tier};

/// The options that `expand` and `build` share.
#[derive(Debug, Default, clap::Args)]
pub struct Declarations {
    /// Kernel-set files [default: the built-in sets]
    #[arg(value_name = "SETS.yaml")]
    pub files: Vec<PathBuf>,

    /// A file of architectures to add to the built-in ones
    #[arg(long, value_name = "FILE")]
    pub arch_file: Vec<PathBuf>,

    /// Which sets: core, sample, full, or auto (core for the host, full for a GPU)
    #[arg(long, value_name = "TIER")]
    pub sets: Option<Tier>,

    /// Keep only the instances whose name, or whose set's name, matches
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,
}

impl Declarations {
    /// A build of these sets, still without targets. The default gives all the built-in sets.
    pub fn build(&self) -> anyhow::Result<Build> {
        let mut build = Build::new().tier(self.sets.unwrap_or_default()).only(&self.only);
        if self.files.is_empty() {
            let builtin = tileconv_instances::SETS.iter();
            build = build.sources(builtin.map(|&(name, text)| Source::new(name, text)));
        }
        for path in &self.files {
            build = build.source(Source::read(path)?);
        }
        for path in &self.arch_file {
            build = build.arch_file(Source::read(path)?);
        }
        Ok(build)
    }
}
