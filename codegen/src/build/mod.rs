//! One build from end to end: what to read, what to build it for, and where the result goes.

mod bundle;
mod cargo;
mod compiled;
mod gpus;
mod merge;
mod rebuild;
mod recipe;
mod stored;
mod tier;
mod version_2;

use std::collections::HashSet;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use glob::Pattern;
use tileconv_model::{Instance, Shard};

use crate::code::Object;
use crate::diagnostic::joined;
use crate::expand::Expander;
use crate::{
    Architectures, Diagnostics, Error, Expansion, Headers, KernelSet, Progress, Selection,
    SetRegistry, SetReport, Source, Spills, Target, compile, files, yaml,
};
pub use bundle::BundleFolder;
pub use compiled::{Compiled, Spill};
pub use tier::Tier;

/// Kernel sets and the targets to build them for.
///
/// ```
/// use tileconv_codegen::{Build, Source, Tier};
///
/// let yaml = "sets: [{name: small, algorithm: {tile: 64x64x32, wave: 2x2x1, warp: 32x32x16}}]";
/// let build = Build::new().source(Source::new("small.yaml", yaml)).target("gfx942");
/// let expansion = build.tier(Tier::Full).expand()?.remove(0).expansion;
/// assert!(expansion.instances[0].instance.name().starts_with("grouped_conv_fwd_fp16_nhwc_2d_"));
/// assert_eq!((expansion.sets[0].candidates, expansion.sets[0].dropped.len()), (1, 0));
/// # Ok::<(), tileconv_codegen::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Build {
    sources: Vec<Source>,
    builtin: Vec<Source>,
    sets: SetRegistry,
    arch_files: Vec<Source>,
    targets: Vec<String>,
    tier: Tier,
    only: Vec<String>,
    spills: Option<Spills>,
    /// The instances of the bundle that is being rebuilt, with their architectures' names. They stay
    /// even if the present kernels or compiler make them spill.
    held: HashSet<(String, Instance)>,
    shard: Option<Shard>,
    options: compile::Options,
    model_path: Option<String>,
}

impl Build {
    /// A build without sets or targets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the sets of a YAML file.
    pub fn source(self, source: Source) -> Self {
        self.sources([source])
    }

    /// Adds the sets of several YAML files.
    pub fn sources(mut self, sources: impl IntoIterator<Item = Source>) -> Self {
        self.sources.extend(sources);
        self
    }

    /// Adds the files of tileconv's own sets. A bundle carries no copy of them, and is
    /// [rebuilt](Self::from_bundle) from those of the version that rebuilds it.
    pub fn builtin_sets(mut self, sources: impl IntoIterator<Item = Source>) -> Self {
        self.builtin.extend(sources);
        self
    }

    /// Adds a set made with the builders, in place of an earlier one of that name.
    pub fn set(mut self, name: &str, set: KernelSet) -> Self {
        self.sets.register(name, set);
        self
    }

    /// Adds every set of a registry.
    pub fn registry(self, registry: &SetRegistry) -> Self {
        registry.iter().fold(self, |build, (name, set)| build.set(name, set.clone()))
    }

    /// Adds the entries of an architecture file to the built-in ones.
    pub fn arch_file(mut self, source: Source) -> Self {
        self.arch_files.push(source);
        self
    }

    /// Adds a target: `gfx942`, `sm_90a`, `host` or `host:ARCH`.
    pub fn target(self, target: &str) -> Self {
        self.targets([target])
    }

    /// Adds several targets.
    pub fn targets(mut self, targets: impl IntoIterator<Item: Into<String>>) -> Self {
        self.targets.extend(targets.into_iter().map(Into::into));
        self
    }

    /// Builds only this tier.
    pub fn tier(mut self, tier: Tier) -> Self {
        self.tier = tier;
        self
    }

    /// Keeps only the instances whose name, or whose set's name, matches one of these globs.
    pub fn only(mut self, globs: impl IntoIterator<Item: Into<String>>) -> Self {
        self.only.extend(globs.into_iter().map(Into::into));
        self
    }

    /// Treats every instance that spills in this way, whatever its set says.
    pub fn spills(mut self, spills: Spills) -> Self {
        self.spills = Some(spills);
        self
    }

    /// Compiles only this share of each target's instances. [`BundleFolder::merge`] joins them.
    pub fn shard(mut self, shard: Shard) -> Self {
        self.shard = Some(shard);
        self
    }

    /// Runs the compilers through this program, such as `sccache`, and not `TILECONV_LAUNCHER`.
    pub fn launcher(mut self, program: impl Into<OsString>) -> Self {
        self.options.launcher = Some(program.into());
        self
    }

    /// Compiles against other headers than the built-in ones.
    pub fn headers(mut self, headers: Headers) -> Self {
        self.options.headers = headers;
        self
    }

    /// Caches code objects here, and not in `TILECONV_CACHE_DIR`.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.cache = Some(folder.into());
        self
    }

    /// Runs at most this many compilers at once, and not one for each core.
    pub fn jobs(mut self, jobs: NonZero<usize>) -> Self {
        self.options.jobs = Some(jobs);
        self
    }

    /// The built-in architectures and those of the architecture files.
    pub fn architectures(&self) -> Result<Architectures, Error> {
        let mut architectures = Architectures::builtin();
        self.arch_files.iter().try_for_each(|source| architectures.load(source))?;
        Ok(architectures)
    }

    /// The instances of each target, or every mistake in the sets. Compiles nothing.
    pub fn expand(&self) -> Result<Vec<Selection>, Error> {
        let known = self.architectures()?;
        let mut targets = Vec::new();
        for text in &self.targets {
            let target = known.target(text)?;
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        let globs = self.only.iter().map(|glob| pattern(glob)).collect::<Result<Vec<_>, _>>()?;

        let (mut registry, mut found) = (self.sets.clone(), Vec::new());
        for source in self.sources.iter().chain(&self.builtin) {
            yaml::read_sets(source, &mut registry, &mut found);
        }
        let (core, rest): (Vec<_>, Vec<_>) =
            registry.iter().partition(|(_, set)| Tier::is_core(set));
        let needs_rest = targets.iter().any(|target| self.tier.on(target) != Tier::Core);
        let mut expander = Expander::new(&known, targets.iter().map(|target| &target.arch));
        for (name, set) in core.iter().chain(rest.iter().filter(|_| needs_rest)) {
            found.extend(expander.add(name, set));
        }
        Diagnostics::check(found)?;

        let core = core.iter().map(|&(name, _)| name).collect();
        let is_kept = |instance: &Instance, set: &str| {
            let matches = |glob: &Pattern| glob.matches(&instance.name()) || glob.matches(set);
            globs.is_empty() || globs.iter().any(matches)
        };
        let select = |target: &Target| {
            let mut expansion = expander.expansion(&target.arch);
            self.tier.on(target).restrict(&mut expansion, &core);
            expansion.instances.retain(|declared| is_kept(&declared.instance, &declared.set));
            for SetReport { name, dropped, .. } in &mut expansion.sets {
                dropped.retain(|each| is_kept(&each.instance, name));
            }
            Selection { target: target.clone(), expansion }
        };
        Ok(targets.iter().map(select).collect())
    }

    /// Expands and compiles. It is an error if a target has no instance.
    pub fn compile(&self, progress: impl Fn(Progress<'_>) + Sync) -> Result<Compiled<'_>, Error> {
        let selections = self.expand()?;
        let empty = selections.iter().filter(|selection| selection.expansion.instances.is_empty());
        let (tier, targets) = (self.tier, joined(empty.map(|selection| &selection.target), " or "));
        if selections.is_empty() || !targets.is_empty() {
            return Err(Error::NothingToBuild(match self.only.as_slice() {
                _ if targets.is_empty() => "no target is named".to_owned(),
                [] => format!("no set of the {tier} tier is for {targets}; see the sets' `arch`"),
                globs => format!(
                    "no instance or set of the {tier} tier for {targets} matches `{}`; a glob must \
                     match a whole name, as `*_fwd_*` does",
                    globs.join("` or `")
                ),
            }));
        }
        self.compile_selections(selections, &progress)
    }

    fn compile_selections(
        &self,
        mut selections: Vec<Selection>,
        progress: &(dyn Fn(Progress<'_>) + Sync),
    ) -> Result<Compiled<'_>, Error> {
        for Selection { expansion: Expansion { instances, .. }, .. } in &mut selections {
            *instances = self.shard.unwrap_or_default().take(instances.drain(..)).collect();
        }
        Compiled::new(self, compile::compile(&selections, &self.options, progress)?)
    }
}

fn pattern(glob: &str) -> Result<Pattern, Error> {
    Pattern::new(glob).map_err(|error| Error::Setting {
        name: "the glob",
        value: glob.to_owned(),
        remedy: format!("{}; use `*`, `?` and `[abc]`", error.msg),
    })
}

/// Writes a code object and its `.hip` file below `root`, and returns the former's relative path.
/// The name holds a digest, so a file never changes under a process that is about to load it.
fn store(root: &Path, target: &Target, object: &Object) -> Result<String, Error> {
    let (name, digest) = (&object.name, files::short_digest(&object.code));
    let folder = target.to_string().replace(':', "-");
    let file = format!("{folder}/{name}-{digest}.{}", target.toolchain().extension());
    files::write(&root.join(&file), &object.code)?;
    files::write(&root.join(&file).with_extension("hip"), &object.source)?;
    Ok(file)
}
