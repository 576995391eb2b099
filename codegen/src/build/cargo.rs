//! Building from a `build.rs`, into `OUT_DIR`.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use strum::VariantArray;

use super::gpus::installed_gpus;
use super::{Build, Tier, store};
use crate::code::Object;
use crate::compile::{Cache, Compiler};
use crate::{Architectures, Error, Source, Spills, Target, Toolchain, emit, files};

const ARCHS: &str = "TILECONV_ARCHS";
const ARCH_FILE: &str = "TILECONV_ARCH_FILE";
const DOCS_RS: &str = "DOCS_RS";

/// The folder below `OUT_DIR` that holds the `.hip` files and code objects.
const CODE_FOLDER: &str = "tileconv";

// SAFETY: cargo keeps the descriptors that it names in the environment open for the whole life of
// a build script, and this is the one place that adopts them.
static JOBSERVER: LazyLock<Option<jobserver::Client>> =
    LazyLock::new(|| unsafe { jobserver::Client::from_env() });

impl Build {
    /// Sets the path by which the generated registry names the model crate, for a crate that does
    /// not depend on `tileconv`. The default is `::tileconv::model`.
    pub fn model_path(mut self, path: &str) -> Self {
        self.model_path = Some(path.to_owned());
        self
    }

    /// From a `build.rs`: compiles the sets, and writes `$OUT_DIR/registry.rs`, which
    /// `tileconv::include_registry!()` takes in.
    ///
    /// A build that names no target gets those of `TILECONV_ARCHS`, or else the host and this
    /// machine's GPUs. Under `DOCS_RS` the registry is empty.
    pub fn embed(mut self) -> Result<(), Error> {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| Error::Setting {
            name: "OUT_DIR",
            value: String::new(),
            remedy: "call `embed` from a build.rs".to_owned(),
        })?);
        if let Some(path) = env::var_os(ARCH_FILE).filter(|path| !path.is_empty()) {
            self.arch_files.push(Source::read(path)?);
        }
        self.watch_inputs();
        if env::var_os(DOCS_RS).is_some() {
            self.targets.clear();
        } else if self.targets.is_empty() {
            let cache = Cache::from_env(self.options.cache.clone())?;
            self.targets = default_targets(&self.architectures()?, &cache);
        }
        self.options.jobserver = JOBSERVER.clone();
        let compiled = self.compile_selections(self.expand()?, &|_| {})?;
        compiled.spills().iter().filter(|spill| spill.outcome == Spills::Drop).for_each(warn);
        compiled.filled().filter_map(|code| code.target.caveat()).for_each(warn);
        // Several crates share `TILECONV_ARCHS`, and each may have sets for only some of its GPUs.
        for (target, _) in compiled.counts().filter(|&(target, count)| count == 0 && !target.host) {
            warn(format_args!("no instance is for {target}; see the sets' `arch`"));
        }

        let folder = out.join(CODE_FOLDER);
        if folder.exists() {
            fs::remove_dir_all(&folder).map_err(Error::io("remove", &folder))?;
        }
        let embed = |target: &Target, object: &Object| {
            store(&folder, target, object).map(|file| format!("{CODE_FOLDER}/{file}"))
        };
        let model = self.model_path.as_deref().unwrap_or("::tileconv::model");
        files::write(&out.join("registry.rs"), emit::registry(model, compiled.filled(), embed)?)
    }

    fn watch_inputs(&self) {
        let compilers = Toolchain::VARIANTS.iter().map(|toolchain| toolchain.variable());
        let settings = [ARCHS, ARCH_FILE, DOCS_RS, Tier::VARIABLE, Cache::VARIABLE];
        for variable in compilers.chain(settings) {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        let sources = self.sources.iter().chain(&self.builtin).chain(&self.arch_files);
        for source in sources.filter(|source| source.on_disk) {
            // A line end in a path would start another instruction to cargo.
            let path = source.path().to_string_lossy().replace('\n', " ");
            println!("cargo::rerun-if-changed={path}");
        }
    }
}

/// The targets that `TILECONV_ARCHS` lists, or else the host and each GPU that can be built for.
fn default_targets(known: &Architectures, cache: &Cache) -> Vec<String> {
    let listed = env::var_os(ARCHS).unwrap_or_default().to_string_lossy().into_owned();
    let names: Vec<_> = listed.split([',', ';', ' ']).filter(|name| !name.is_empty()).collect();
    match names.as_slice() {
        [] => {}
        [only] if only.eq_ignore_ascii_case("none") => return Vec::new(),
        _ => return names.into_iter().map(str::to_owned).collect(),
    }
    let mut targets = vec!["host".to_owned()];
    for gpu in installed_gpus(known) {
        let Some(name) = gpu else {
            warn(format_args!(
                "this machine has an AMD GPU whose architecture its driver does not tell; set \
                 {ARCHS} to the name that rocminfo prints"
            ));
            continue;
        };
        match known.target(&name).map(|target| Compiler::find(&target, cache)) {
            Ok(Ok(_)) => targets.push(name),
            // Cargo runs a build script again when a variable changes, not when a compiler does.
            Ok(Err(error)) => warn(format_args!(
                "no kernels for this machine's {name}: {error}\nthen build with {ARCHS}=host,{name}"
            )),
            Err(error) => warn(format_args!("no kernels for this machine's {name}: {error}")),
        }
    }
    targets
}

/// Shows a message through cargo, which takes one line at a time.
fn warn(message: impl Display) {
    message.to_string().lines().for_each(|line| println!("cargo::warning={line}"));
}
