//! An installed compiler, and one run of it.

use std::ffi::OsString;
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

use crate::diagnostic::joined;
use crate::toolchain::numbers_in;
use crate::{Error, Target, Toolchain};

/// Where the headers are unpacked, below the folder in which a compiler runs.
pub(super) const INCLUDE_ROOT: &str = "hip";

/// What a command prints, if it runs and succeeds.
pub(crate) fn output_of(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A program and its arguments, from the path of one or from words such as `ccache g++`.
pub(super) fn words(line: OsString) -> Result<Vec<OsString>, Error> {
    let mut words: Vec<OsString> = match Path::new(&line).is_file() {
        true => vec![line],
        false => line.to_string_lossy().split_whitespace().map(Into::into).collect(),
    };
    // The compiler will run in another folder, where a relative path would mean something else.
    if let Some(program) = words.first_mut().filter(|p| Path::new(p).components().count() > 1) {
        *program = path::absolute(&program).map_err(Error::io("find", program.as_ref()))?.into();
    }
    Ok(words)
}

/// A new folder in `TMPDIR`, which is removed when it is dropped.
pub(super) fn scratch_folder() -> Result<TempDir, Error> {
    tempfile::tempdir().map_err(Error::no_scratch_space)
}

/// A compiler that is installed.
#[derive(Clone, Debug)]
pub(crate) struct Compiler {
    /// The program, and what follows it in its variable.
    words: Vec<OsString>,
    version: String,
}

/// What a compiler made of one file.
pub(super) enum Outcome {
    Compiled { code: Vec<u8>, warnings: String },
    Refused { command: String, output: String },
}

impl Compiler {
    /// The compiler that the command `line` starts, if it answers to `--version`.
    pub(super) fn installed(line: OsString) -> Option<Self> {
        let words = words(line).ok().filter(|words| !words.is_empty())?;
        let mut compiler = Self { words, version: String::new() };
        compiler.version = output_of(compiler.command(&[]).arg("--version"))?;
        Some(compiler)
    }

    fn command(&self, launcher: &[OsString]) -> Command {
        let words: Vec<_> = launcher.iter().chain(&self.words).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stdin(Stdio::null());
        command
    }

    /// Compiles the file called `input` in `folder`. The words of a `launcher`, such as sccache, go
    /// before the command line.
    pub(super) fn compile(
        &self,
        launcher: &[OsString],
        target: &Target,
        folder: &Path,
        input: &str,
    ) -> Result<Outcome, Error> {
        let (toolchain, scratch) = (target.toolchain(), scratch_folder()?);
        let mut product = scratch.path().join("compiled.o");
        let mut compile = self.command(launcher);
        // Launchers cache only commands with `-c`. nvcc lets the later `-fatbin` override it.
        compile.args((!launcher.is_empty() || toolchain != Toolchain::Nvidia).then_some("-c"));
        compile.args(toolchain.flags(&target.arch));
        compile.args(["-I", INCLUDE_ROOT, input, "-o"]).arg(&product);
        // A clang that crashes, as it may on an instruction that it lacks, would litter TMPDIR.
        compile.env("CLANG_CRASH_DIAGNOSTICS_DIR", ".");
        let mut commands = vec![compile];
        if toolchain == Toolchain::Host {
            let mut link = self.command(&[]);
            link.arg("-shared").arg(&product);
            product.set_extension(toolchain.extension());
            link.arg("-o").arg(&product);
            commands.push(link);
        }

        let mut printed = String::new();
        for command in &mut commands {
            let result = command.current_dir(folder).output();
            let result = result.map_err(Error::io("run", command.get_program().as_ref()))?;
            printed += &String::from_utf8_lossy(&[result.stdout, result.stderr].concat());
            if result.status.success() {
                continue;
            }
            if let Some(line) = printed.lines().find(|line| line.contains("No space left on")) {
                return Err(Error::no_scratch_space(line));
            }
            let words = [command.get_program()].into_iter().chain(command.get_args());
            let words = joined(words.map(|word| word.display()), " ");
            return Ok(Outcome::Refused {
                command: format!("in {}: {words}", folder.display()),
                output: format!("{printed}the compiler ended with {}", result.status),
            });
        }
        let code = fs::read(&product).map_err(Error::io("read", &product))?;
        Ok(Outcome::Compiled { code, warnings: printed })
    }

    /// The line of the compiler's `--version` that holds the number.
    pub fn release(&self) -> &str {
        let numbered =
            |line: &&str| line.contains('.') && line.contains(|c: char| c.is_ascii_digit());
        self.version.lines().find(numbered).unwrap_or_default()
    }

    /// The major and minor version of CUDA, if this is nvcc.
    pub(super) fn cuda_version(&self) -> Option<[u32; 2]> {
        let version = self.release().strip_prefix("Cuda compilation tools, release ")?;
        numbers_in(version).first_chunk().copied()
    }

    /// Text that changes when the compiler's output for `target` might.
    pub(super) fn identity(&self, target: &Target) -> String {
        let flags = target.toolchain().flags(&target.arch).join(" ");
        format!("{} {:?} {} {flags}", env::consts::ARCH, &self.words[1..], self.version)
    }
}
