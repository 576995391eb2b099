//! What tileconv knows about convolutions, kernels and GPUs. It needs no driver.
//!
//! Programs reach what they need of it through `tileconv` and `tileconv-codegen`. The rest may
//! change in any release.
//!
//! These are the words that the other crates share. `tileconv-families` turns an [`Instance`] into a
//! [kernel](kernel::Kernel) to compile, and a [`Conv`] into a [schedule](schedule::Schedule).
#![forbid(unsafe_code)]

pub mod arch;
pub mod arch_name;
pub mod args;
pub mod bundle;
pub mod conv;
pub mod cure;
mod dtype;
pub mod embedded;
pub mod epilogue;
mod family;
pub mod hash;
pub mod instance;
pub mod kernel;
mod operand;
pub mod problem;
pub mod rejection;
pub mod schedule;
pub mod shard;
pub mod signature;
pub mod split;
pub mod sums;
pub mod text;
mod view;
mod vocabulary;

pub use arch::Architecture;
pub use conv::Conv;
pub use dtype::{DType, TensorType};
pub use epilogue::DeclaredEpilogue;
pub use family::Family;
pub use instance::Instance;
pub use operand::{DeclaredOperand, Operand};
pub use problem::{Problem, ProblemError};
pub use rejection::{Illegal, Rejection};
pub use shard::Shard;
pub use split::{Estimate, Split};
pub use vocabulary::{Activation, Layout, Math, Op, Pipeline, Scheduler, Triple};
