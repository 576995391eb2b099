//! Turns kernel-set declarations into compiled instances, for a `build.rs` or a command.
//!
//! ```text
//! YAML or builders -> Declaration -> Instance -> .hip -> code object -> registry.rs or a bundle
//! ```
//!
//! [`Build`] drives all of it. A whole `build.rs`:
//!
//! ```no_run
//! use tileconv_codegen::{Build, Error, Source};
//!
//! fn main() -> Result<(), Error> {
//!     Build::new().source(Source::read("kernels.yaml")?).embed()
//! }
//! ```

mod architectures;
mod build;
mod code;
mod compile;
mod declare;
mod diagnostic;
mod emit;
mod epilogue;
mod error;
mod expand;
mod files;
mod inspect;
#[cfg(feature = "schema")]
pub mod schema;
mod source;
mod target;
mod toolchain;
mod yaml;

pub use architectures::Architectures;
pub use build::{Build, BundleFolder, Compiled, Spill, Tier};
pub use compile::{Headers, Progress};
pub use declare::{
    ANY, Algorithm, Choice, Declaration, KernelSet, SetRegistry, Shape, Signature, Spills, Window,
};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use epilogue::Epilogue;
pub use error::Error;
pub use expand::{Declared, Dropped, Expansion, MOST_INSTANCES, Selection, SetReport};
pub use source::{Source, Span};
pub use target::Target;
pub use tileconv_model as model;
/// See the example of [`Epilogue`].
pub use tileconv_model::{DeclaredEpilogue, epilogue::InputKind};
pub use toolchain::Toolchain;
pub use yaml::declare_exactly;
