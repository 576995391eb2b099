//! Everything that can stop a build.

use std::path::{Path, PathBuf};
use std::{env, fmt, io};

use tileconv_model::Shard;

use crate::diagnostic::joined;
use crate::{Diagnostics, Source, Toolchain};

/// Why declarations could not be read, expanded, compiled or stored.
///
/// See the example of [`Source`](crate::Source).
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error(transparent)]
    Declarations(#[from] Diagnostics),

    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    #[error("{} is larger than {} bytes; split it into several files", .0.display(), Source::MOST_BYTES)]
    FileTooLarge(PathBuf),

    #[error("{0}")]
    UnknownArchitecture(String),

    #[error("{name} is {value:?}; {remedy}")]
    Setting { name: &'static str, value: String, remedy: String },

    #[error("found no {toolchain} that builds for {target}, which needs {oldest} or later; {}, or \
        name one in {}{}", toolchain.remedy(), toolchain.variable(), indented(tried))]
    MissingCompiler {
        toolchain: Toolchain,
        target: String,
        oldest: &'static str,
        tried: Vec<String>,
    },

    #[error("the entry for {target} lists an instruction that no {toolchain} here has for it; take \
        that out of the entry's `instructions`, or name a later compiler in {}{}",
        toolchain.variable(), indented(tried))]
    MissingInstruction { toolchain: Toolchain, target: String, tried: Vec<String> },

    #[error("cannot compile {instance}, of {origin}, for {target}:\n{command}\n{output}")]
    Compile { instance: String, origin: String, target: String, command: String, output: String },

    #[error(
        "the code object of {instance}, of {origin}, for {target} cannot be launched: {faults}; \
        check the architecture's entry, the compiler's flags and any edits to the templates"
    )]
    Mismatch { instance: String, origin: String, target: String, faults: String },

    #[error("cannot rebuild {}: {reason}", folder.display())]
    Rebuild { folder: PathBuf, reason: String },

    #[error("cannot merge: {0}")]
    Merge(String),

    #[error("{} holds shard {held}; give each shard a folder of its own, then run `tileconv merge`",
        folder.display())]
    OtherShard { folder: PathBuf, held: Shard },

    #[error("nothing to build: {0}")]
    NothingToBuild(String),

    #[error("{} is not the manifest of a bundle; remove it or choose another folder", .0.display())]
    ForeignManifest(PathBuf),

    #[error("cannot generate {what}: {cause}")]
    Generate { what: &'static str, cause: String },
}

/// Each of `lines` on a line of its own, below a message.
fn indented(lines: &[String]) -> String {
    joined(lines.iter().map(|line| format!("\n    {line}")), "")
}

impl Error {
    /// Turns the failure of an operation on `path` into an error, for `map_err`.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    /// The error for a failed write to the folder for temporary files.
    pub(crate) fn no_scratch_space(cause: impl fmt::Display) -> Self {
        Self::Setting {
            name: "TMPDIR",
            value: env::temp_dir().display().to_string(),
            remedy: format!("set it to a folder that can be written and has room ({cause})"),
        }
    }

    /// Turns the failure of a library that generates `what` into an error, for `map_err`.
    pub(crate) fn generate<E: fmt::Display>(what: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Generate { what, cause: cause.to_string() }
    }
}

/// The message itself, since this is what Rust prints when the `main` of a `build.rs` fails.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
