//! The f64 reference that kernels are checked against, its test data, and the statistics of timing.
//! Nothing here needs a device: `tileconv::check` puts the data on one, and launches.
//!
//! ```text
//! Data --draw--> Inputs --reference, tolerance--> Expected --compare--> Mismatch
//! ```
#![forbid(unsafe_code)]

mod data;
pub mod element;
mod expected;
mod inputs;
pub mod interval;
pub mod reference;
pub mod standard;
mod sums;
pub mod tensor;
mod timing;
mod tolerance;

pub use data::Data;
pub use expected::{Expected, Mismatch};
pub use inputs::{Inputs, Scalars};
use tileconv_model::Operand;
pub use timing::{Repeats, Timing};

/// What a launch did wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum CheckError {
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("guard bands were written, from {}", .0.join(", and "))]
    Guards(Vec<String>),
    #[error("byte {offset} of {operand}, in a gap, was written")]
    Gap { operand: Operand, offset: usize },
    #[error("launch {0} gave other bits than the first")]
    Unrepeatable(u32),
}
