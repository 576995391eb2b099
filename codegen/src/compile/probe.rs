//! Choosing a compiler: the first that can build for the target.

use std::env;
use std::ffi::OsString;

use tileconv_families::element_name;
use tileconv_model::arch::Instruction;

use super::cache::Product;
use super::compiler::{INCLUDE_ROOT, Outcome, scratch_folder};
use super::{Cache, Compiler, Headers};
use crate::diagnostic::joined;
use crate::inspect::Metadata;
use crate::{Error, Target, files};

const PROBE: &str = include_str!("probe.hip");
const PROBE_FILE: &str = "probe.hip";
const PROBE_HEADER: &str = "isa/target.hpp";

impl Target {
    /// The version line of the installed compiler that a build for this target would use.
    pub fn compiler_version(&self) -> Result<String, Error> {
        Ok(Compiler::find(self, &Cache::from_env(None)?)?.release().to_owned())
    }
}

impl Compiler {
    /// The compiler that the toolchain's [variable](crate::Toolchain::variable) names, or the first
    /// of the usual ones that compiles a small kernel for `target`, with every instruction of its
    /// entry. `cache` remembers which compilers have passed.
    pub fn find(target: &Target, cache: &Cache) -> Result<Self, Error> {
        let toolchain = target.toolchain();
        let named = env::var_os(toolchain.variable()).filter(|value| !value.is_empty());
        let usual = || toolchain.usual_programs().into_iter().map(Into::into).collect();
        let lines: Vec<OsString> = named.map_or_else(usual, |line| vec![line]);
        // The host emulates every instruction.
        let listed = if target.host { &[][..] } else { &target.arch.instructions };
        let (mut tried, mut lacks_instruction) = (Vec::new(), false);
        for line in lines {
            let program = line.display().to_string();
            let Some(compiler) = Self::installed(line) else {
                tried.push(format!("{program}: cannot be run"));
                continue;
            };
            let Some(mut why) = compiler.complaint(target, listed, cache)? else {
                return Ok(compiler);
            };
            if let Some(lacking) = compiler.lacking(target, listed, cache)? {
                (why, lacks_instruction) = (format!("it has no {lacking} there"), true);
            }
            tried.push(format!("{program} ({}): {why}", compiler.release()));
        }
        let (oldest, target) = (toolchain.oldest_release(&target.arch.name), target.to_string());
        Err(match lacks_instruction {
            true => Error::MissingInstruction { toolchain, target, tried },
            false => Error::MissingCompiler { toolchain, target, oldest, tried },
        })
    }

    /// The names of the `listed` instructions that the compiler refuses, if it builds for `target`
    /// without them.
    fn lacking(
        &self,
        target: &Target,
        listed: &[Instruction],
        cache: &Cache,
    ) -> Result<Option<String>, Error> {
        if listed.is_empty() || self.complaint(target, &[], cache)?.is_some() {
            return Ok(None);
        }
        let mut names = Vec::new();
        for instruction in listed {
            for &dtype in &instruction.dtypes {
                let alone = Instruction { dtypes: vec![dtype], ..instruction.clone() };
                if self.complaint(target, &[alone], cache)?.is_some() {
                    names.push(format!("{} for {dtype}", instruction.wrapper));
                }
            }
        }
        Ok((!names.is_empty()).then(|| names.join(" or ")))
    }

    /// The compiler's first error on a probe with these `instructions`, if any. A refusal is never
    /// cached, since it ends when a missing linker is installed.
    fn complaint(
        &self,
        target: &Target,
        instructions: &[Instruction],
        cache: &Cache,
    ) -> Result<Option<String>, Error> {
        let source = probe(instructions);
        // The built-in headers, so that a mistake in a user's is not blamed on the compiler.
        let headers = Headers::default();
        let key = files::digest([&self.identity(target), &headers.digest(PROBE_HEADER), &source]);
        if cache.get(&key).is_some() {
            return Ok(None);
        }
        let scratch = scratch_folder()?;
        files::write(&scratch.path().join(PROBE_FILE), &source)
            .and_then(|()| headers.unpack(PROBE_HEADER, &scratch.path().join(INCLUDE_ROOT)))
            .map_err(Error::no_scratch_space)?;
        match self.compile(&[], target, scratch.path(), PROBE_FILE)? {
            Outcome::Compiled { code, .. } => {
                check_wave_size(target, &code)?;
                // A cache that can only be read still serves the code objects that it holds.
                let _ = cache.put(&key, &Product::default());
                Ok(None)
            }
            Outcome::Refused { output, .. } => {
                let is_error = |line: &&str| line.contains("error") || line.contains("fatal");
                let line = output.lines().find(is_error).or(output.lines().next());
                Ok(Some(line.unwrap_or_default().trim().to_owned()))
            }
        }
    }
}

/// Refuses a probe with other waves than the entry's. A compiler that is told to use those also lacks
/// the entry's instructions, which would hide the cause.
fn check_wave_size(target: &Target, code: &[u8]) -> Result<(), Error> {
    let metadata = Metadata::read(target.toolchain(), code).ok().flatten();
    match metadata.and_then(|metadata| metadata.other_wave_size(target.arch.wave_size)) {
        None => Ok(()),
        Some(fault) => Err(Error::Mismatch {
            instance: PROBE_FILE.to_owned(),
            origin: "the test of the compiler".to_owned(),
            target: target.to_string(),
            faults: format!("it has {fault}"),
        }),
    }
}

/// The source of a small kernel that multiplies once with each instruction and each of its types.
fn probe(instructions: &[Instruction]) -> String {
    let calls = instructions.iter().flat_map(|Instruction { wrapper, dtypes, .. }| {
        let elements = dtypes.iter().map(|&dtype| element_name(dtype));
        elements.map(move |element| format!("multiply_once<{wrapper}, {element}>(data);"))
    });
    PROBE.replace("INSTRUCTIONS", &joined(calls, " "))
}
