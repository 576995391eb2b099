//! From instances to code objects: in parallel, and only those that the cache lacks.

mod cache;
mod compiler;
mod headers;
mod parallel;

use std::collections::HashMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::diagnostic::joined;
use crate::emit::HipTemplate;
use crate::{Declared, Error, Selection, Target, files};
pub(crate) use cache::Cache;
pub use compiler::{Compiler, Toolchain};
pub(crate) use compiler::{output_of, rocm_program};
pub use headers::Headers;

/// News from a running compilation. It may come from any thread.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// The cache has been searched.
    Started {
        /// Instances that it held.
        cached: usize,
        /// Instances that will be compiled.
        missing: usize,
    },
    /// One instance was compiled.
    Compiled {
        /// The instance.
        declared: &'a Declared,
        /// What it was compiled for.
        target: &'a Target,
        /// How long the compiler ran.
        time: Duration,
        /// What the compiler printed.
        warnings: &'a str,
    },
}

/// One compiled instance.
#[derive(Debug)]
pub(crate) struct Object {
    pub declared: Declared,
    pub source: String,
    pub code: Vec<u8>,
}

/// How to compile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub headers: Headers,
    pub cache: Option<PathBuf>,
    pub jobs: Option<NonZero<usize>>,
    pub jobserver: Option<jobserver::Client>,
}

struct Job<'a> {
    target: &'a Target,
    compiler: Compiler,
    declared: &'a Declared,
    source: String,
    key: String,
    code: OnceLock<Vec<u8>>,
}

/// The objects of each selection.
pub(crate) fn compile(
    selections: &[Selection],
    options: &Options,
    progress: &(dyn Fn(Progress<'_>) + Sync),
) -> Result<Vec<Vec<Object>>, Error> {
    let cache = options.cache.clone().map(Cache::new).map_or_else(Cache::from_env, Ok)?;
    let template = HipTemplate::new()?;
    let plan = |selection| jobs(selection, &template, &options.headers, &cache);
    let jobs: Vec<Vec<Job<'_>>> = selections.iter().map(plan).collect::<Result<_, _>>()?;
    let (cached, missing): (Vec<_>, Vec<_>) =
        jobs.iter().flatten().partition(|job| job.code.get().is_some());
    progress(Progress::Started { cached: cached.len(), missing: missing.len() });

    if !missing.is_empty() {
        let scratch = tempfile::tempdir().map_err(Error::io("write to", &env::temp_dir()))?;
        options.headers.unpack(&scratch.path().join(INCLUDE_ROOT))?;
        let cores = || thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
        let threads = options.jobs.unwrap_or_else(cores);
        parallel::try_for_each(&missing, threads, options.jobserver.clone(), |job| {
            let start = Instant::now();
            let (code, warnings) = job.run(scratch.path())?;
            let (declared, target, time) = (job.declared, job.target, start.elapsed());
            cache.put(&job.key, job.code.get_or_init(|| code))?;
            progress(Progress::Compiled { declared, target, time, warnings: &warnings });
            Ok(())
        })?;
    }

    let object = |Job { declared, source, code, .. }: Job<'_>| {
        let code = code.into_inner().expect("every job was cached or has succeeded");
        Object { declared: declared.clone(), source, code }
    };
    Ok(jobs.into_iter().map(|jobs| jobs.into_iter().map(object).collect()).collect())
}

/// Renders the instances of one target, and looks each up in the cache.
fn jobs<'a>(
    Selection { target, expansion }: &'a Selection,
    template: &HipTemplate,
    headers: &Headers,
    cache: &Cache,
) -> Result<Vec<Job<'a>>, Error> {
    if expansion.instances.is_empty() {
        return Ok(Vec::new());
    }
    let compiler = Compiler::find(target.toolchain())?;
    let setup = [compiler.identity(), target.toolchain().flags(&target.arch).join(" ")];
    let mut header_digests = HashMap::new();
    let job = |declared: &'a Declared| {
        let kernel = declared.instance.kernel(&target.arch).map_err(Error::generate("a kernel"))?;
        let source = template.render(declared, &target.arch, &kernel)?;
        let included =
            header_digests.entry(kernel.header).or_insert_with(|| headers.digest(kernel.header));
        // Comments say where the set is written. Moving it must not recompile it.
        let code_lines = source.lines().filter(|line| !line.starts_with("//"));
        let key =
            files::digest(setup.iter().chain([&*included]).map(String::as_str).chain(code_lines));
        let code = cache.get(&key).map_or_else(OnceLock::new, OnceLock::from);
        Ok(Job { target, compiler: compiler.clone(), declared, source, key, code })
    };
    expansion.instances.iter().map(job).collect()
}

/// Where the headers are unpacked, below the scratch folder.
const INCLUDE_ROOT: &str = "hip";

impl Job<'_> {
    /// The code and the compiler's warnings. All paths are relative to `scratch`, so that its
    /// random name gets into neither.
    fn run(&self, scratch: &Path) -> Result<(Vec<u8>, String), Error> {
        let (target, toolchain) = (self.target, self.target.toolchain());
        let input = Path::new(&target.folder()).join(format!("{}.hip", self.declared.instance));
        let output = input.with_extension(toolchain.extension());
        files::write(&scratch.join(&input), &self.source)?;

        let mut command = self.compiler.command();
        command.current_dir(scratch).args(toolchain.flags(&target.arch));
        command.args(["-I", INCLUDE_ROOT]).arg(&input).arg("-o").arg(&output);
        let result = command.output().map_err(Error::io("run", command.get_program().as_ref()))?;
        let printed =
            String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
        if !result.status.success() {
            let words = [command.get_program()].into_iter().chain(command.get_args());
            return Err(Error::Compile {
                instance: self.declared.instance.name(),
                origin: self.declared.origin(),
                target: target.to_string(),
                command: joined(words.map(|word| word.display()), " "),
                output: format!("{printed}the compiler ended with {}", result.status),
            });
        }
        let output = scratch.join(output);
        Ok((fs::read(&output).map_err(Error::io("read", &output))?, printed))
    }
}
