//! Checking a launch against the f64 reference.
//!
//! ```text
//! Inputs --reference, tolerance--> Expected
//! Inputs --upload--> Arena --launch--> a result, which a Trial compares with Expected
//! ```

mod arena;
pub mod element;
mod expected;
mod inputs;
pub mod reference;
pub mod tensor;
mod tolerance;
mod trial;

pub use expected::{Expected, Mismatch};
pub use inputs::{Data, Inputs, Scalars};
pub use trial::Trial;
