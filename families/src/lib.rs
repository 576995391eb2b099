//! tileconv's kernel families: which instances are legal, how each computes a problem, and how long
//! that takes. It needs no driver, and may change in any release.
//!
//! ```text
//! build time:  Instance --kernel--> Kernel
//! run time:    Conv --rewrites--> Passes --Prepared::estimate--> split --Prepared::schedule--> launches
//! ```
#![forbid(unsafe_code)]

mod common;
pub mod cost;
pub mod cost_model;
pub mod epilogue;
pub mod family;
pub mod interface;
mod list;
pub mod passes;
pub mod prelude;
mod prepared;
pub mod search;
mod sums;
pub mod utility;

// The families. `tileconv_model::with_families` lists them.
mod direct;
mod implicit_gemm;
mod row_stream;
mod stem;
mod toeplitz;

pub use common::rules::element_name;
pub use cost_model::CostModel;
pub use list::{kernel, rules};
pub use passes::Passes;
pub use prepared::Prepared;
