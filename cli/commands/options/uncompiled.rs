//! Kernel sets that a command chooses from without compiling them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tileconv::Target;

use crate::declarations::{Declarations, declared};

/// The group of the options that take the place of the built-in instances.
pub(super) const OWN_INSTANCES: &str = "own_instances";

/// The options of `explain` and `subset` that name declarations.
#[derive(Debug, Default, clap::Args)]
pub struct Uncompiled {
    /// Choose from the sets of this file in place of the built-in ones, without compiling them; may
    /// be repeated
    #[arg(long, value_name = "SETS.yaml", group = OWN_INSTANCES)]
    from: Vec<PathBuf>,

    /// A file of architectures to add to the built-in ones
    #[arg(long, value_name = "FILE")]
    arch_file: Vec<PathBuf>,
}

impl Uncompiled {
    /// The files that are read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.from.iter().chain(&self.arch_file).map(PathBuf::as_path)
    }

    /// Whether `--from` names any sets.
    pub(super) fn has_sets(&self) -> bool {
        !self.from.is_empty()
    }

    /// What the full built-in sets declare for `target`.
    pub(super) fn builtin(&self, target: &str) -> Result<Target> {
        self.expand(Vec::new(), target)
    }

    /// What the sets of `--from` declare for `target`: at least one instance.
    pub(super) fn own(&self, target: &str) -> Result<Target> {
        let target = self.expand(self.from.clone(), target)?;
        let name = target.name();
        ensure!(
            !target.instances.is_empty(),
            "no set of --from is for {name}; see the sets' `arch`"
        );
        Ok(target)
    }

    fn expand(&self, files: Vec<PathBuf>, target: &str) -> Result<Target> {
        let arch_file = self.arch_file.clone();
        declared(Declarations { files, arch_file, sets: None, only: Vec::new() }.build()?, target)
    }
}
