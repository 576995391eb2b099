//! The compiled instances that a program knows, from its own binary and from bundles.

mod bundle;

use std::collections::HashSet;
use std::path::Path;

pub use bundle::BundleError;

use crate::backend::Code;
use crate::{Architecture, EmbeddedTarget, Error, Instance, Result};

/// An instance with its code.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// What was compiled.
    pub instance: Instance,
    pub(crate) code: Code,
}

impl Compiled {
    /// The file of its code object, if it comes from a bundle.
    pub fn path(&self) -> Option<&Path> {
        match &self.code {
            Code::File(path) => Some(path),
            Code::Embedded(_) => None,
        }
    }
}

/// The instances for one architecture, either on its GPUs or emulated on the host.
#[derive(Clone, Debug)]
pub struct Target {
    /// The architecture entry that the instances were built against.
    pub arch: Architecture,
    /// Whether the code runs on the CPU.
    pub host: bool,
    /// The instances; no two have the same name.
    pub instances: Vec<Compiled>,
}

impl Target {
    /// Its name as `--arch` takes it: `gfx942`, or `host:gfx942`.
    pub fn name(&self) -> String {
        Self::name_of(&self.arch.name, self.host)
    }

    pub(crate) fn name_of(arch: &str, host: bool) -> String {
        if host { format!("host:{arch}") } else { arch.to_owned() }
    }
}

/// Compiled instances for any number of targets. The default is empty.
///
/// Their code runs with the program's rights, so trust a registry's source as you would a library.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    targets: Vec<Target>,
}

impl Registry {
    /// The built-in kernel sets, for the targets that `TILECONV_ARCHS` chose at build time.
    #[cfg(feature = "builtin")]
    pub fn builtin() -> Self {
        Self::from_embedded(tileconv_instances::TARGETS)
    }

    /// The instances of a `registry.rs` that a build script generated.
    pub fn from_embedded(targets: &[EmbeddedTarget]) -> Self {
        let targets = targets.iter().map(|target| {
            let instances = target.instances.iter().map(|embedded| Compiled {
                instance: (embedded.instance)(),
                code: Code::Embedded(embedded.code),
            });
            let arch = (target.architecture)();
            Target { arch, host: target.host, instances: instances.collect() }
        });
        Self { targets: targets.collect() }
    }

    /// The instances of the bundle that `tileconv build` wrote to `folder`. A bundle made for
    /// another kernel interface is refused with the command that rebuilds it.
    pub fn from_bundle(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        match bundle::read(folder) {
            Ok(targets) => Ok(Self { targets }),
            Err(reason) => Err(Error::Bundle { folder: folder.to_owned(), reason }),
        }
    }

    /// Adds the instances of `other`, whose code wins where both have the same instance.
    pub fn merge(mut self, other: Self) -> Result<Self> {
        for theirs in other.targets {
            match self.targets.iter_mut().find(|ours| ours.name() == theirs.name()) {
                None => self.targets.push(theirs),
                Some(ours) if ours.arch != theirs.arch => {
                    return Err(Error::ConflictingTargets(ours.name()));
                }
                Some(ours) => {
                    let new: HashSet<_> = theirs.instances.iter().map(|c| &c.instance).collect();
                    ours.instances.retain(|compiled| !new.contains(&compiled.instance));
                    ours.instances.extend(theirs.instances);
                }
            }
        }
        Ok(self)
    }

    /// All its targets.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// The target for the architecture named `arch`, on the host or on a GPU.
    pub fn target(&self, arch: &str, host: bool) -> Option<&Target> {
        self.targets.iter().find(|target| target.host == host && target.arch.name == arch)
    }
}
