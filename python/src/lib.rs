//! The module `tileconv._native`, behind the Python package.
//!
//! ```text
//! tileconv.conv  -> arrays -+
//!                           +-> Layer -> Problem -> the Dispatcher of a Place
//! tileconv.torch -> torch  -+
//! ```

mod arrays;
mod devices;
mod layer;
mod terms;
mod torch;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::arrays::{Array, launch, output_shape};
    #[pymodule_export]
    use crate::torch::{
        admission, admits, disable, enable, implement_fused, problems, reset, stats,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `tileconv` command, which the words of `program` start again.
    #[pyfunction]
    fn command(py: Python<'_>, program: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tileconv_cli::run(program, arguments))
    }
}
