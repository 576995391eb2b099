//! tileconv as PyTorch's kernel for `aten::convolution` and `aten::convolution_backward`, and for
//! the fused operator of its `torch.compile` backend.
//!
//! ```text
//! operators -> Call -> Router -(first sight: policy, planning, check)-> Route -> launch
//!                        +-> a Reason, and PyTorch's own kernel
//! ```

mod call;
mod fused;
mod libtorch;
mod operators;
mod policy;
mod record;
mod route;
mod router;

use std::env;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libtorch::{Failed, Libtorch};
use parking_lot::{Mutex, RwLock};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
pub use record::{problems, stats};
use router::{Options, Router};
use tileconv::{DType, DeviceSpec};

use crate::layer::{self, named_list};

/// The dispatch keys that have our kernels. They keep them after `disable()`, since PyTorch's
/// dispatcher would free a kernel that another thread is still in.
static REGISTERED: Mutex<Vec<&CStr>> = Mutex::new(Vec::new());
/// One router for each set of options that was ever enabled, so that its routes survive
/// `disable()`.
static ROUTERS: Mutex<Vec<&Router>> = Mutex::new(Vec::new());
static ACTIVE: RwLock<Option<&Router>> = RwLock::new(None);
/// The router of `enable()` without arguments, which the fused operator falls back on.
static DEFAULT: OnceLock<&Router> = OnceLock::new();

fn active() -> Option<&'static Router> {
    *ACTIVE.read()
}

fn active_or_default() -> &'static Router {
    active().unwrap_or_else(|| DEFAULT.get().expect("it is set before the operator has a kernel"))
}

/// Sends convolutions to tileconv. `extension` is the file of `torch._C`, and `key_numbers` are the
/// values of the dispatch keys CPU and CUDA.
#[pyfunction]
pub fn enable(
    extension: PathBuf,
    key_numbers: (u16, u16),
    rocm: bool,
    device: &str,
    all_layers: Option<bool>,
    check: Option<bool>,
) -> PyResult<()> {
    let host = match device.parse() {
        Ok(spec @ DeviceSpec::Host(_)) => Some(spec),
        _ if ["gpu", "cuda"].iter().any(|name| device.eq_ignore_ascii_case(name)) => None,
        _ => {
            let remedy = "use \"gpu\" for all GPUs, or \"host\" or \"host:ARCH\" for the emulator";
            return Err(PyValueError::new_err(format!("the device is {device:?}; {remedy}")));
        }
    };
    let libtorch = load(&extension)?;
    let (key, mut registered) = (if host.is_some() { c"CPU" } else { c"CUDA" }, REGISTERED.lock());
    if !registered.contains(&key) {
        libtorch.register(c"aten", key, &operators::kernels(host.is_none())).map_err(refused)?;
        let number = if host.is_some() { key_numbers.0 } else { key_numbers.1 };
        // SAFETY: the boxed kernel was just registered, and Python registers under its lock too.
        unsafe { libtorch::unboxed::add::<operators::Convolution>(number) };
        registered.push(key);
    }
    *ACTIVE.write() = Some(router(host, rocm, all_layers, check));
    Ok(())
}

/// Gives `tileconv::convolution` its kernel, once Python has defined the operator.
#[pyfunction]
pub fn implement_fused(extension: PathBuf, rocm: bool) -> PyResult<()> {
    DEFAULT.get_or_init(|| router(None, rocm, None, None));
    let key = c"CompositeExplicitAutograd";
    load(&extension)?.register(c"tileconv", key, &fused::KERNELS).map_err(refused)
}

/// Whether the fused operator is expected to serve a layer on the device of this index.
#[pyfunction]
pub fn admits(
    index: i32,
    dtype: &str,
    shapes: [Vec<i64>; 2],
    options: layer::Options,
) -> PyResult<bool> {
    let dtype: DType = dtype.parse().map_err(|_| PyValueError::new_err("there is no such type"))?;
    let layer = options.layer(dtype, named_list("x", &shapes[0])?, named_list("w", &shapes[1])?)?;
    let router = active_or_default();
    let tf32 = router.options.tf32 && libtorch::native::allows_tf32();
    Ok(layer.y_shape().is_ok() && router.admits(&layer::Layer { tf32, ..layer }, index))
}

/// A text that changes with anything but the layer and the device on which [`admits`] depends.
#[pyfunction]
pub fn admission() -> String {
    format!("{:?} {}", active_or_default().options, libtorch::native::allows_tf32())
}

fn load(extension: &Path) -> PyResult<&'static Libtorch> {
    Libtorch::load(extension).map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), |e| e.to_string());
        let remedy = "it needs PyTorch 2.10 or later, and a newer one may need a newer tileconv";
        PyRuntimeError::new_err(format!("tileconv cannot use this PyTorch; {remedy}: {cause}"))
    })
}

fn refused(Failed: Failed) -> PyErr {
    PyRuntimeError::new_err("PyTorch refused tileconv's kernels")
}

/// The router for these arguments of `enable()`.
fn router(
    host: Option<DeviceSpec>,
    rocm: bool,
    all_layers: Option<bool>,
    check: Option<bool>,
) -> &'static Router {
    // The emulator is there to test the kernels, so it serves all and trusts all.
    let all_layers = all_layers.unwrap_or(host.is_some());
    let check = check.or(host.as_ref().map(|_| false));
    // cuDNN obeys this variable too. On AMD GPUs, the switch may be on while MIOpen stays exact.
    let tf32 = !rocm && env::var_os("NVIDIA_TF32_OVERRIDE").is_none_or(|value| value != "0");
    let options = Options { host, rocm, tf32, all_layers, check };
    let mut routers = ROUTERS.lock();
    let known = routers.iter().copied().find(|router| router.options == options);
    known.unwrap_or_else(|| *routers.push_mut(Box::leak(Box::new(Router::new(options)))))
}

/// Sends convolutions to PyTorch's own kernels again.
#[pyfunction]
pub fn disable() {
    *ACTIVE.write() = None;
}

/// Forgets the counts and the problems.
#[pyfunction]
pub fn reset() {
    record::clear();
    ROUTERS.lock().iter().for_each(|router| router.forget_routes());
}
