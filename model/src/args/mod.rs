//! Kernel arguments: one Rust definition gives the packed bytes and the C++ struct.

mod packed;
mod types;

pub use packed::{ArgumentError, KernelArguments, Scalar, Slot, Source};
pub(crate) use types::kernel_struct;
pub use types::{Argument, KernelStruct, Late, Member, Pointer, ScalarType, StructType, Type};
