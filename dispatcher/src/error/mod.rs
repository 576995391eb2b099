//! What can go wrong.

mod binding;
mod graph;
mod instances;

use std::path::PathBuf;

pub use binding::{BindingError, Role};
pub use graph::GraphError;
pub use instances::{BundleError, NoInstance};

use crate::model::Illegal;
use crate::model::arch_name::unsupported;
use crate::model::args::ArgumentError;
use crate::model::cure::with_cure;
use crate::{Cure, ProblemError, Rejection};

/// The result of anything in this crate.
///
/// See the example of [`enum@Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, whose message gives the cause and, where there is one, the remedy.
///
/// ```
#[doc = example_setup!()]
/// let error = Dispatcher::new(device, Registry::default()).unwrap_err();
/// assert!(matches!(error, tileconv::Error::NoTarget { .. }));
/// assert!(error.to_string().contains("TILECONV_ARCHS="));
/// # Ok::<(), tileconv::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Problem(#[from] ProblemError),
    #[error(transparent)]
    Binding(#[from] BindingError),
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[cfg(feature = "tuning")]
    #[error(transparent)]
    Check(#[from] tileconv_check::CheckError),
    #[error(transparent)]
    Illegal(#[from] Illegal),
    #[error(transparent)]
    NoInstance(#[from] NoInstance),
    #[error("there is no instance named `{}` for {arch}; `tileconv list` prints the names", name.escape_debug())]
    UnknownInstance { name: String, arch: String },
    #[error(
        "no instance for {arch} has the epilogue `{}`, only [{}]; build a set that names it, and \
         load that", name.escape_debug(), known.join(", ")
    )]
    UnknownEpilogue { name: String, arch: String, known: Vec<String> },
    #[error("the instances have different epilogues called `{0}`; rename one, or load only one")]
    AmbiguousEpilogue(String),
    #[error("{instance} does not serve this problem: {}", with_cure(reason, cure.as_ref()))]
    Declined { instance: String, reason: Rejection, cure: Option<Cure> },
    #[error("in the graph {name:?}: {reason}")]
    Graph { name: String, reason: GraphError },

    #[error("cannot load the cost model {}: {reason}", path.display())]
    CostModel { path: PathBuf, reason: String },
    #[error("cannot load the bundle {}: {reason}", folder.display())]
    Bundle { folder: PathBuf, reason: BundleError },
    #[error(
        "the registries were built from different architecture entries for {0}; build both from \
         the same one"
    )]
    ConflictingTargets(String),
    #[error("there are no instances for {device}, only for [{}]; {}", available.join(", "), how_to_get(wanted))]
    NoTarget { device: String, wanted: String, available: Vec<String> },
    #[error("cannot load the code object of {instance}: {reason}")]
    CodeObject { instance: String, reason: String },

    #[error(
        "there is no gpu:{index}, since the CUDA and HIP drivers report {count} GPUs; the device \
         `host` runs on the CPU"
    )]
    NoGpu { index: u32, count: u32 },
    #[error(
        "the device `host`, which `auto` takes where there is no GPU, is not in this program; add \
         `features = [\"emulator\"]` to its dependency on tileconv"
    )]
    NoEmulator,
    #[error("the {driver} driver cannot be used: {reason}")]
    DriverUnusable { driver: &'static str, reason: String },
    #[error("{call} failed with error {code}: {message}")]
    Driver { call: &'static str, code: u32, message: String },
    #[error("the host cannot provide {bytes} bytes of memory; use a smaller problem")]
    HostMemory { bytes: u64 },
    #[error("the host cannot start a kernel's threads: {0}")]
    HostThreads(std::io::Error),
    #[error("{symbol} failed in block ({}, {}): {reason}", block[0], block[1])]
    Kernel { symbol: String, block: [u32; 2], reason: String },
    #[error("{length} bytes at offset {offset} do not fit in a buffer of {size} bytes")]
    OutOfBounds { offset: u64, length: u64, size: u64 },
    #[error(
        "the {bytes} bytes at {from:#x} overlap their destination at {to:#x}; copy them through \
         another buffer"
    )]
    OverlappingCopy { to: u64, from: u64, bytes: usize },
}

/// How to get instances for `target`, or why there can be none.
fn how_to_get(target: &str) -> String {
    unsupported(target).unwrap_or_else(|| {
        format!(
            "build the program with TILECONV_ARCHS={target}, or load the bundle of `tileconv build \
             --arch {target} --out DIR`"
        )
    })
}
