//! Picks the best compiled grouped-convolution kernel for a problem, and launches it.
//!
//! ```text
//! Registry + Device -> Dispatcher;   Problem -> Ranking -> Plan -> launch
//! ```
//!
//! ```
//! use tileconv::{DType, Device, DeviceSpec, Dispatcher, Layout, Op, Problem, Registry};
//! use tileconv::{TypedBuffer, f16};
//!
//! let device = Device::open(DeviceSpec::Auto)?;
//! let dispatcher = Dispatcher::new(device.clone(), Registry::builtin())?;
//! let problem = Problem::builder(DType::Fp16, &[1, 32, 14, 14], &[32, 8, 3, 3])
//!     .layout(Layout::Nhwc)
//!     .groups(4)
//!     .padding(&[1, 1])
//!     .build(Op::Forward)?;
//!
//! let x = TypedBuffer::from_slice(&device, &[f16::ONE; 14 * 14 * 32])?;
//! let w = TypedBuffer::from_slice(&device, &[f16::ONE; 32 * 3 * 3 * 8])?;
//! let y = dispatcher.plan(&problem)?.compute(&x, &w)?.to_vec()?;
//! assert_eq!(y[0].to_f32(), 32.0); // A corner sees 4 taps of 8 channels.
//! # Ok::<(), tileconv::Error>(())
//! ```
//!
//! | to | see |
//! | --- | --- |
//! | launch in a loop, without allocating or waiting | [`Plan::launch`], [`Bindings`], [`Stream`] |
//! | use a framework's own objects | [`Buffer::from_raw`], [`Stream::from_raw`], [`Device::from_cuda_context`] |
//! | bring your own kernels | [`include_registry!`], [`Registry::from_bundle`] |
//! | write a fused layer as a graph | [`graph`] |
//! | choose by measurement, or see why a choice was made | [`tuning`], [`Dispatcher::rank`] |
//! | see what a GPU that is not at hand would choose | [`Dispatcher::offline`], [`Target`] |
//! | check a plan against the reference, or see what it launches | [`check`], [`arguments`] |
//!
//! The other examples take as given a `device`, a `dispatcher`, an fp32 `problem` whose outputs are
//! all 72, its `plan`, and `bindings` of its buffers `x`, `w`, `y` and `workspace`.
#![deny(unsafe_code)]
#![cfg_attr(
    not(all(feature = "emulator", feature = "tuning")),
    allow(dead_code, reason = "a build with both features finds what is really unused")
)]

/// The hidden first lines of an example.
macro_rules! example_setup {
    () => {
        " # use tileconv::{Bindings, DType, Device, Dispatcher, Layout, Op, Problem};
 # use tileconv::{Registry, TypedBuffer};
 # let device = Device::open(Default::default())?;
 # let dispatcher = Dispatcher::new(device.clone(), Registry::builtin())?;
 # let layer = Problem::builder(DType::Fp32, &[1, 16, 8, 8], &[16, 8, 3, 3]).groups(2);
 # let problem = layer.layout(Layout::Nhwc).build(Op::Forward)?;
 # let plan = dispatcher.plan(&problem)?;
 # let x = TypedBuffer::from_slice(&device, &[1.0_f32; 8 * 8 * 16])?;
 # let w = TypedBuffer::from_slice(&device, &[1.0_f32; 16 * 3 * 3 * 8])?;
 # let y = TypedBuffer::<f32>::zeros(&device, 6 * 6 * 16)?;
 # let workspace = device.allocate(plan.workspace_bytes())?;
 # let bindings = Bindings::new(&x, &w, &y).workspace(&workspace);"
    };
}

pub mod arguments;
#[allow(unsafe_code, reason = "drivers, native code and device memory")]
mod backend;
#[cfg(feature = "tuning")]
pub mod check;
mod error;
pub mod graph;
mod plan;
mod registry;
mod select;
mod settings;
pub mod tuning;
mod tuning_file;
mod typed;

pub use backend::{Buffer, Device, DeviceSpec, ParseDeviceError, Stream};
pub use error::{BindingError, BundleError, Error, NoInstance, Result, Role};
#[doc(no_inline)]
pub use half::{bf16, f16};
pub use model::problem::{Access, OperandInfo, ProblemBuilder, ShapeKind};
/// See the example of [`arguments`].
pub use model::schedule::Launch as KernelLaunch;
pub use model::{Activation, DType, Layout, Math, Op, Operand, Problem, ProblemError, Split};
/// See the example of [`Dispatcher::epilogue`].
pub use model::{DeclaredEpilogue, DeclaredOperand};
/// Part of a [`Ranking`]; see the example of [`Dispatcher::rank`].
pub use model::{Estimate, Instance, Rejection, cure::Cure};
pub use plan::{Bindings, Dispatcher, Plan, Recording};
pub use registry::{BundlePath, Compiled, Priority, Registry, Target};
pub use select::{Candidate, Declined, PlanOptions, Ranking};
pub use settings::Settings;
pub use tuning_file::{Origin, WarningHandler};
pub use typed::{Element, TypedBuffer};
/// See the example of [`Dispatcher::offline`].
pub use {model::Architecture, tileconv_families::CostModel};

// For the code that `include_registry!` expands to. It may change in any release.
#[doc(hidden)]
pub use tileconv_model as model;
