//! The libtorch that the process has loaded, reached without its headers.
//!
//! Nearly all goes through its stable C functions, of `torch/csrc/stable/c/shim.h` and
//! `torch/csrc/inductor/aoti_torch/c/shim.h`. [`native`] has the few C++ functions that they lack.

pub mod native;
mod stack;
mod tensor;
pub mod unboxed;

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;
use native::StockBackward;
use once_cell::sync::OnceCell;
pub use stack::{Integers, Slot, Stack};
pub use tensor::{Location, Tensor};
use tileconv::DType;

/// The release to whose conventions all later ones keep.
const ABI_VERSION: u64 = release(2, 10);

/// A release of PyTorch, as `TORCH_VERSION_2_10_0` and the like encode it.
const fn release(major: u64, minor: u64) -> u64 {
    major << 56 | minor << 48
}

/// The element types that PyTorch's convolutions may meet, as libtorch's functions name them.
const SERVED: [(&str, DType); 3] =
    [("float16", DType::Fp16), ("bfloat16", DType::Bf16), ("float32", DType::Fp32)];
const OTHERS: [&str; 9] =
    ["float64", "complex32", "complex64", "complex128", "uint8", "int8", "int16", "int32", "int64"];

/// An object of libtorch's.
type Handle = *mut c_void;

/// An operator's kernel. It owns the arguments on the stack, and overwrites them with its results.
pub type Kernel = unsafe extern "C-unwind" fn(stack: *mut u64, arguments: u64, results: u64);

/// A C function reported a failure, which libtorch has logged.
#[derive(Clone, Copy, Debug)]
pub struct Failed;

/// What a C function returns: zero on success.
#[repr(transparent)]
#[must_use]
struct Status(i32);

impl Status {
    fn check(self) -> Result<(), Failed> {
        if self.0 == 0 { Ok(()) } else { Err(Failed) }
    }
}

/// What `call` writes through its last parameter.
fn output<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Result<T, Failed> {
    let mut value = T::default();
    call(&mut value).check().map(|()| value)
}

/// Declares a table of functions, each looked up by its name or by the symbol that follows it.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($parameter:ty),*) $(-> $result:ty)? $(= $symbol:expr)?;)* }) => {
        pub(super) struct $table {
            $($name: unsafe extern "C-unwind" fn($($parameter),*) $(-> $result)?,)*
        }

        impl $table {
            pub(super) fn load(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: each signature is that of the header, and the library is never closed.
                Ok(Self { $($name: *unsafe { library.get([$($symbol,)? stringify!($name)][0]) }?,)* })
            }
        }
    };
}
use functions;

functions!(Stable {
    fn aoti_torch_library_init_impl(*const c_char, *const c_char, *const c_char, u32, &mut Handle) -> Status;
    fn torch_library_impl(Handle, *const c_char, Kernel, u64) -> Status;
    fn torch_call_dispatcher(*const c_char, *const c_char, *mut u64, u64) -> Status;
    fn aoti_torch_check(bool, *const c_char, *const c_char, u32, *const c_char);
    fn aoti_torch_warn(*const c_char, *const c_char, u32, *const c_char);

    fn torch_new_list_reserve_size(usize, &mut Handle) -> Status;
    fn torch_list_push_back(Handle, u64) -> Status;
    fn torch_list_size(Handle, &mut usize) -> Status;
    fn torch_list_get_item(Handle, usize, &mut u64) -> Status;
    fn torch_delete_list(Handle) -> Status;
    fn torch_new_string_handle(*const u8, usize, &mut Handle) -> Status;
    fn torch_string_c_str(Handle, &mut *const c_char) -> Status;
    fn torch_delete_string(Handle) -> Status;
    // The cell of an optional value comes from C++'s `new`.
    fn operator_new(usize) -> *mut u64 = "_Znwm";
    fn operator_delete(*mut u64) = "_ZdlPv";

    fn aoti_torch_is_defined(Handle, &mut bool) -> Status;
    fn aoti_torch_get_dim(Handle, &mut i64) -> Status;
    fn aoti_torch_get_sizes(Handle, &mut *const i64) -> Status;
    fn aoti_torch_get_strides(Handle, &mut *const i64) -> Status;
    fn aoti_torch_get_dtype(Handle, &mut i32) -> Status;
    fn aoti_torch_get_device_type(Handle, &mut i32) -> Status;
    fn aoti_torch_get_device_index(Handle, &mut i32) -> Status;
    fn torch_get_const_data_ptr(Handle, &mut *const c_void) -> Status;
    fn aoti_torch_empty_strided(i64, *const u64, *const u64, i32, i32, i32, &mut Handle) -> Status;
    fn reinterpret_tensor(Handle, i64, *const u64, *const u64, i64, &mut Handle) -> Status
        = "aoti_torch__reinterpret_tensor";
    fn aoti_torch_new_uninitialized_tensor(&mut Handle) -> Status;
    fn aoti_torch_new_tensor_handle(Handle, &mut Handle) -> Status;
    fn aoti_torch_delete_tensor_object(Handle) -> Status;
    fn aoti_torch_aten_pad(Handle, *const i64, i64, *const c_char, *const f64, &mut Handle) -> Status;
    fn aoti_torch_copy_(Handle, Handle, i32) -> Status;
});

functions!(Gpu {
    fn aoti_torch_get_current_cuda_stream(i32, &mut *mut c_void) -> Status;
});

/// The functions of libtorch, and the numbers by which it names things.
pub struct Libtorch {
    stable: Stable,
    native: native::Native,
    /// Absent from a CPU build.
    gpu: Option<Gpu>,
    /// The backward kernels that ours replace, for CPU tensors and for GPU tensors.
    pub stock_backward: [StockBackward; 2],
    dtypes: Vec<(i32, Result<DType, &'static str>)>,
    /// The device type of CPU tensors.
    pub cpu: i32,
    /// The device type of GPU tensors, with ROCm too.
    pub cuda: i32,
    library: Library,
}

static LIBTORCH: OnceCell<Libtorch> = OnceCell::new();

/// The library that [`Libtorch::load`] found, which happens before any kernel is registered.
pub fn libtorch() -> &'static Libtorch {
    LIBTORCH.get().expect("libtorch is loaded before it is used")
}

impl Libtorch {
    /// Finds the functions among the libraries that `extension`, the file of `torch._C`, needs.
    pub fn load(extension: &Path) -> Result<&'static Self, libloading::Error> {
        LIBTORCH.get_or_try_init(|| {
            // SAFETY: Python has loaded this library, so no initialiser runs.
            let library = unsafe { Library::new(extension) }?;
            let constant = |name: String| {
                // SAFETY: the functions of types and devices take nothing, and return a number.
                unsafe { library.get::<extern "C" fn() -> i32>(name.as_str()) }.map(|get| get())
            };
            let served = SERVED.map(|(name, dtype)| (name, Ok(dtype)));
            let all = served.into_iter().chain(OTHERS.map(|name| (name, Err(name))));
            let code = |(name, dtype)| Ok((constant(format!("aoti_torch_dtype_{name}"))?, dtype));
            let (gpu, composite) = (Gpu::load(&library).ok(), "compositeexplicitautograd");
            let cuda = if gpu.is_some() { "cuda" } else { composite };
            let backward = |namespace| StockBackward::load(&library, namespace);
            Ok(Self {
                stock_backward: [backward(composite)?, backward(cuda)?],
                stable: Stable::load(&library)?,
                native: native::Native::load(&library)?,
                gpu,
                dtypes: all.map(code).collect::<Result<_, libloading::Error>>()?,
                cpu: constant("aoti_torch_device_type_cpu".into())?,
                cuda: constant("aoti_torch_device_type_cuda".into())?,
                library,
            })
        })
    }

    /// Makes `kernels` those of their operators for a dispatch key, as long as the process lives.
    pub fn register(
        &self,
        namespace: &CStr,
        key: &CStr,
        kernels: &[(&CStr, Kernel)],
    ) -> Result<(), Failed> {
        let Stable { aoti_torch_library_init_impl: create, torch_library_impl: add, .. } =
            self.stable;
        let (namespace, file) = (namespace.as_ptr(), c"tileconv".as_ptr());
        // SAFETY: libtorch copies the strings but for the file's name, which is static.
        let library = output(|out| unsafe { create(namespace, key.as_ptr(), file, 0, out) })?;
        kernels.iter().try_for_each(|&(name, kernel)| {
            // SAFETY: the library is never deleted, and an extension module is never unloaded.
            unsafe { add(library, name.as_ptr(), kernel, ABI_VERSION) }.check()
        })
    }

    /// The element type of a code, or else its name.
    pub fn dtype(&self, code: i32) -> Result<DType, &'static str> {
        self.dtypes.iter().find(|&&(known, _)| known == code).map_or(Err("other"), |found| found.1)
    }

    /// The code of an element type.
    pub fn dtype_code(&self, dtype: DType) -> i32 {
        let found = self.dtypes.iter().find(|(_, known)| *known == Ok(dtype));
        found.expect("PyTorch has the type of every operand").0
    }

    /// Calls an operator that has one result, and gives the slot of that.
    ///
    /// # Safety
    ///
    /// `slots` holds the arguments of the operator's schema, which the operator takes over.
    pub unsafe fn call(
        &self,
        name: &CStr,
        overload: &CStr,
        slots: &mut [u64],
    ) -> Result<u64, Failed> {
        let call = self.stable.torch_call_dispatcher;
        // SAFETY: as the caller promises.
        unsafe { call(name.as_ptr(), overload.as_ptr(), slots.as_mut_ptr(), ABI_VERSION) }
            .check()?;
        Ok(slots[0])
    }

    /// This thread's current stream of a device; null for the CPU.
    pub fn stream(&self, location: Location) -> Result<*mut c_void, Failed> {
        if location.device_type == self.cpu {
            return Ok(null_mut());
        }
        let current = self.gpu.as_ref().ok_or(Failed)?.aoti_torch_get_current_cuda_stream;
        // SAFETY: the function checks the index.
        output(|out| unsafe { current(location.index, out) })
    }

    /// Gives Python a `UserWarning`.
    pub fn warn(&self, message: &str) {
        let (origin, message) = (c"tileconv".as_ptr(), c_string(message));
        // SAFETY: libtorch copies the message, and the origin is static.
        unsafe { (self.stable.aoti_torch_warn)(origin, origin, 0, message.as_ptr()) }
    }

    /// Throws the C++ exception that Python sees as a `RuntimeError`.
    pub fn raise(&self, message: &str) -> ! {
        let (origin, message) = (c"tileconv".as_ptr(), c_string(message));
        // SAFETY: as in `warn`. Kernels are declared to unwind.
        unsafe { (self.stable.aoti_torch_check)(false, origin, origin, 0, message.as_ptr()) };
        unreachable!("a failed check throws")
    }
}

fn c_string(message: &str) -> CString {
    CString::new(format!("tileconv: {}", message.replace('\0', " "))).unwrap_or_default()
}
