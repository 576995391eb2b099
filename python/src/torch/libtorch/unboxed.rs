//! An unboxed entry to a kernel that the stable C functions have registered.
//!
//! Such a kernel is boxed: for each call, the dispatcher copies every argument to the heap twice.
//! That is a fifth of a small convolution's time on the CPU. A `c10::KernelFunction` also has a slot
//! for a plain function, which C++ callers prefer, and which no exported function fills. So this
//! module knows the class's layout and calling convention, and does nothing for a release or a
//! processor on which it has not been tested.

use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;

use libloading::Library;

use super::native::{Arguments, ArrayRef, Optional, Returned};
use super::{Handle, Tensor, functions, libtorch, release};

/// The first release that has not been tested.
const UNTESTED: u64 = release(2, 17);

/// The start of `c10::KernelFunction`.
#[repr(C)]
struct KernelFunction {
    functor: Handle,
    boxed: Handle,
    unboxed: Option<Convolution>,
}

/// `aten::convolution` as the dispatcher calls it: after the place for the result, the functor and
/// the dispatch keys come the arguments of the schema.
type Convolution = unsafe extern "C-unwind" fn(
    Handle,
    Handle,
    u64,
    Handle,
    Handle,
    &Optional<*mut c_void>,
    ArrayRef,
    ArrayRef,
    ArrayRef,
    bool,
    ArrayRef,
    i64,
) -> Handle;

/// What computes `aten::convolution`, whichever way it was called.
pub trait Forward {
    fn forward(x: &Tensor, w: &Tensor, bias: Option<&Tensor>, arguments: &Arguments) -> Tensor;
}

functions!(Dispatch {
    fn aoti_torch_abi_version() -> u64;
    fn dispatcher() -> Handle = "_ZN3c1010Dispatcher13realSingletonEv";
    // An `OperatorHandle` starts with the address of the operator's `OperatorEntry`.
    fn find(Handle, *const c_char, *const c_char) -> Returned
        = "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_";
    fn kernel(Handle, u16) -> *mut KernelFunction
        = "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE";
    fn update_table(Handle, Handle, u16)
        = "_ZN3c104impl13OperatorEntry14updateFallbackERKNS_10DispatcherENS_11DispatchKeyE";
});

/// Lets C++ callers of `aten::convolution` reach `F` without boxing.
///
/// # Safety
///
/// The latest kernel for the dispatch key with the number `key` must be a boxed one that calls `F`,
/// and no other thread may be registering kernels.
pub unsafe fn add<F: Forward>(key: u16) {
    const NAME: &CStr = c"aten::convolution";
    let Ok(api) = Dispatch::load(&libtorch().library) else { return };
    // SAFETY: the layouts are those of every release that gets past the first test.
    unsafe {
        if !cfg!(target_arch = "x86_64") || (api.aoti_torch_abi_version)() >= UNTESTED {
            return;
        }
        let dispatcher = (api.dispatcher)();
        let entry = (api.find)(dispatcher, NAME.as_ptr(), c"".as_ptr()).0[0].assume_init();
        (*(api.kernel)(entry, key)).unboxed = Some(convolution::<F>);
        (api.update_table)(entry, dispatcher, key);
    }
}

unsafe extern "C-unwind" fn convolution<F: Forward>(
    result: Handle,
    _functor: Handle,
    _keys: u64,
    x: Handle,
    w: Handle,
    bias: &Optional<*mut c_void>,
    stride: ArrayRef,
    padding: ArrayRef,
    dilation: ArrayRef,
    transposed: bool,
    output_padding: ArrayRef,
    groups: i64,
) -> Handle {
    let borrowed = |tensor: Handle| ManuallyDrop::new(Tensor(tensor));
    let bias = bias.1.then(|| borrowed((&raw const bias.0).cast_mut().cast()));
    // SAFETY: the caller's lists outlive the call, and it gives room for one `at::Tensor`.
    unsafe {
        let [stride, padding, dilation, output_padding] =
            [stride, padding, dilation, output_padding].map(|list| list.to_integers());
        let arguments = Arguments { stride, padding, dilation, transposed, output_padding, groups };
        F::forward(&borrowed(x), &borrowed(w), bias.as_deref(), &arguments).move_to(result);
    }
    result
}
