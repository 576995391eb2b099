//! The compiled instances that a program knows, from its own binary and from bundles.

mod bundle;
mod compiled;
mod priority;

use std::collections::HashMap;
use std::path::Path;

pub(crate) use compiled::CodeObject;
pub use compiled::Compiled;
pub use priority::{BundlePath, Priority};

use crate::model::bundle::target_name;
use crate::model::embedded::EmbeddedTarget;
use crate::{Architecture, Error, Instance, Result};

/// The instances for one architecture, either on its GPUs or emulated on the host.
///
/// See the example of [`Dispatcher::offline`](crate::Dispatcher::offline).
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
    /// Instances that were only declared, and so can be ranked but not launched. They must be legal
    /// on `arch`.
    pub fn declared(
        arch: Architecture,
        host: bool,
        instances: impl IntoIterator<Item = Instance>,
    ) -> Self {
        let instances = instances.into_iter().map(Compiled::declared);
        Self { arch, host, instances: instances.collect() }
    }

    /// The target's name as `--arch` takes it: `gfx942`, or `host:gfx942`.
    pub fn name(&self) -> String {
        target_name(&self.arch.name, self.host)
    }

    fn absorb(&mut self, newcomers: Vec<Compiled>) {
        let places: HashMap<_, _> =
            self.instances.iter().map(|c| c.instance.clone()).zip(0..).collect();
        for new in newcomers {
            match places.get(&new.instance).map(|&place: &usize| &mut self.instances[place]) {
                None => self.instances.push(new),
                Some(old) if old.priority <= new.priority => *old = new,
                Some(_) => {}
            }
        }
    }
}

/// Compiled instances for any number of targets. The default is empty.
///
/// Kernels run with the program's rights, so trust a registry's source as you would a library.
///
/// ```
/// use tileconv::{Priority, Registry};
///
/// let mut registry = Registry::builtin();
/// if let Some(folder) = std::env::var_os("MY_KERNELS") {
///     registry = registry.merge(Registry::from_bundle(folder)?.with_priority(Priority::High))?;
/// }
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Registry {
    targets: Vec<Target>,
}

/// The [`Registry`] of the kernel sets that this crate's `build.rs` compiled, with
/// `tileconv_codegen::Build::embed`. `examples/downstream` is such a crate.
///
/// ```ignore
/// let registry = tileconv::Registry::builtin().merge(tileconv::include_registry!())?;
/// ```
#[macro_export]
macro_rules! include_registry {
    () => {{
        static TARGETS: &[$crate::model::embedded::EmbeddedTarget] =
            include!(concat!(env!("OUT_DIR"), "/registry.rs"));
        $crate::Registry::from_embedded(TARGETS)
    }};
}

impl From<Target> for Registry {
    fn from(target: Target) -> Self {
        Self { targets: vec![target] }
    }
}

impl Registry {
    /// The built-in kernel sets, for the targets that `TILECONV_ARCHS` chose at build time.
    #[cfg(feature = "builtin")]
    pub fn builtin() -> Self {
        Self::from_embedded(tileconv_instances::TARGETS)
    }

    /// What [`include_registry!`](crate::include_registry) expands to.
    #[doc(hidden)]
    pub fn from_embedded(targets: &[EmbeddedTarget]) -> Self {
        let targets = targets.iter().map(|target| {
            let nvcc = target.instances.first().and_then(|entry| entry.nvcc);
            let utility = |&(dtype, code)| (dtype, CodeObject::embedded(code, nvcc));
            let utilities: HashMap<_, _> = target.utilities.iter().map(utility).collect();
            let instances = target.instances.iter().map(|entry| {
                let (instance, code) =
                    ((entry.instance)(), CodeObject::embedded(entry.code, entry.nvcc));
                let (priority, utilities) = (
                    Priority::Normal,
                    utilities[&tileconv_families::utility::dtype(&instance)].clone(),
                );
                Compiled { instance, priority, resources: entry.resources, code, utilities }
            });
            let arch = (target.architecture)();
            Target { arch, host: target.host, instances: instances.collect() }
        });
        Self { targets: targets.collect() }
    }

    /// The instances of the bundle that `tileconv build` wrote to `folder`. One that is truncated,
    /// altered or made for another kernel interface is refused with the command that rebuilds it.
    pub fn from_bundle(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        match bundle::read(folder) {
            Ok(targets) => Ok(Self { targets }),
            Err(reason) => Err(Error::Bundle { folder: folder.to_owned(), reason }),
        }
    }

    /// Gives all of the registry's instances one priority.
    #[must_use]
    pub fn with_priority(mut self, priority: Priority) -> Self {
        let instances = self.targets.iter_mut().flat_map(|target| &mut target.instances);
        instances.for_each(|compiled| compiled.priority = priority);
        self
    }

    /// Adds bundles. Of an instance that several have at one priority, the earliest bundle's is kept.
    pub fn with_bundles(self, bundles: &[BundlePath]) -> Result<Self> {
        bundles.iter().rev().try_fold(self, |registry, BundlePath { folder, priority }| {
            registry.merge(Self::from_bundle(folder)?.with_priority(*priority))
        })
    }

    /// Adds the instances of `other`. Of an instance that both have, the one with the higher
    /// priority is kept, and at equal priorities that of `other`.
    pub fn merge(mut self, other: Self) -> Result<Self> {
        for theirs in other.targets {
            match self.targets.iter_mut().find(|ours| ours.name() == theirs.name()) {
                None => self.targets.push(theirs),
                Some(ours) if ours.arch != theirs.arch => {
                    return Err(Error::ConflictingTargets(ours.name()));
                }
                Some(ours) => ours.absorb(theirs.instances),
            }
        }
        Ok(self)
    }

    /// All targets of the registry.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// The target for the architecture named `arch`, on the host or on a GPU.
    pub fn target(&self, arch: &str, host: bool) -> Option<&Target> {
        self.targets.iter().find(|target| target.host == host && target.arch.name == arch)
    }
}
