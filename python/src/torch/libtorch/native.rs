//! The C++ functions of ATen that no stable C function replaces.
//!
//! A C function loses an exception's type and text, so PyTorch's own kernels are called directly,
//! and their exceptions unwind through ours. No C function reads cuDNN's switches, or says which
//! memory format a result gets. A mangled name spells out its parameters, so a release that changes
//! them fails to load, and is never called wrongly.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use libloading::Library;

use super::{Failed, Handle, Integers, Tensor, functions, libtorch};
use crate::layer::{Layer, List, View};

/// `c10::ArrayRef` of `int64_t`, or of `c10::SymInt`, which holds a small integer as it is.
#[repr(C)]
pub(super) struct ArrayRef(*const i64, usize);

impl ArrayRef {
    /// A copy of the values, which must still be there.
    pub(super) unsafe fn to_integers(&self) -> Integers {
        // SAFETY: the caller vouches for the values. An empty list may have no address.
        (0..self.1).map(|index| unsafe { self.0.add(index).read() }).collect()
    }
}

/// `std::optional`.
#[repr(C)]
pub(super) struct Optional<T>(pub T, pub bool);

/// Room for up to three returned `at::Tensor`s, each one pointer. At this size C returns it through
/// memory that the caller provides, as C++ does with any object that has a destructor.
#[repr(C)]
pub(super) struct Returned(pub [MaybeUninit<*mut c_void>; 3]);

/// `at::Float32Op::CONV`.
const CONVOLUTIONS: i32 = 1;
/// `c10::MemoryFormat::Contiguous`.
const CONTIGUOUS: i8 = 0;

functions!(Native {
    fn context() -> Handle = "_ZN2at13globalContextEv";
    fn allows_tf32(Handle, Optional<i32>) -> bool
        = "_ZNK2at7Context14allowTF32CuDNNESt8optionalINS_9Float32OpEE";
    fn cudnn_enabled(Handle) -> bool = "_ZNK2at7Context16userEnabledCuDNNEv";
    fn select_backend(
        Handle, Handle, &Optional<*mut c_void>, ArrayRef, ArrayRef, ArrayRef, bool, ArrayRef,
        &mut i64, Optional<ArrayRef>
    ) -> i32 = concat!(
        "_ZN2at6native19select_conv_backendERKNS_6TensorES3_RKSt8optionalIS1_EN3c108ArrayRefINS8_",
        "6SymIntEEESB_SB_bSB_SA_NS8_16OptionalArrayRefISA_EE"
    );
    fn memory_format(Handle, Handle, i32) -> i8
        = "_ZN2at6native32_determine_backend_memory_formatERKNS_6TensorES3_NS0_11ConvBackendE";
    fn convolution(
        Handle, Handle, &Optional<*mut c_void>, ArrayRef, ArrayRef, ArrayRef, bool, ArrayRef, i64
    ) -> Returned = concat!(
        "_ZN2at6native11convolutionERKNS_6TensorES3_RKSt8optionalIS1_EN3c108ArrayRefIlEESA_SA_",
        "bSA_l"
    );
});

/// `convolution_backward` of one dispatch key. CUDA's also checks and sets the device.
type Backward = unsafe extern "C-unwind" fn(
    Handle,
    Handle,
    Handle,
    Optional<ArrayRef>,
    ArrayRef,
    ArrayRef,
    ArrayRef,
    bool,
    ArrayRef,
    i64,
    Mask,
) -> Returned;

/// PyTorch's own backward kernel, which ours replaces for one dispatch key.
#[derive(Clone, Copy)]
pub struct StockBackward(Backward);

/// `std::array<bool, 3>`.
#[repr(C)]
struct Mask([bool; 3]);

/// What both operators take after their tensors, as the caller gave it.
pub struct Arguments {
    pub stride: Integers,
    pub padding: Integers,
    pub dilation: Integers,
    pub transposed: bool,
    pub output_padding: Integers,
    pub groups: i64,
}

fn array(values: &[i64]) -> ArrayRef {
    ArrayRef(values.as_ptr(), values.len())
}

fn optional_array(values: Option<&[i64]>) -> Optional<ArrayRef> {
    values.map_or(Optional(ArrayRef(null(), 0), false), |values| Optional(array(values), true))
}

/// Moves a returned `at::Tensor` into `tensor`, which is undefined and so owns nothing.
unsafe fn adopt(tensor: &Tensor, returned: MaybeUninit<*mut c_void>) {
    // SAFETY: the handle is the address of an `at::Tensor`, and the caller's is initialised.
    unsafe { tensor.0.cast::<*mut c_void>().write(returned.assume_init()) }
}

/// Whether fp32 convolutions on a GPU may use TF32 at this moment.
pub fn allows_tf32() -> bool {
    let api = &libtorch().native;
    // SAFETY: the context is a static of libtorch's.
    unsafe { (api.allows_tf32)((api.context)(), Optional(CONVOLUTIONS, true)) }
}

/// `torch.backends.cudnn.enabled`, on which the memory format of a result depends.
pub fn cudnn_enabled() -> bool {
    let api = &libtorch().native;
    // SAFETY: the context is a static of libtorch's.
    unsafe { (api.cudnn_enabled)((api.context)()) }
}

/// Whether PyTorch's own kernel would make y, dx and dw channels-last. Inductor asserts that.
pub fn gives_channels_last(layer: &Layer, x: &Tensor, w: &Tensor) -> Result<bool, Failed> {
    // PyTorch makes a sequence contiguous, and treats it as an image of one row.
    let is_sequence = layer.x_shape.len() == 3;
    let image = |tensor: &Tensor, mut view: View| {
        if is_sequence {
            view.strides.insert(2, view.shape[2] * view.strides[2]);
            view.shape.insert(2, 1);
        }
        tensor.reinterpret(&view)
    };
    let keeps = |view: &View| !is_sequence || view.is_packed(false);
    let x = image(x, Some(x.view()?).filter(keeps).unwrap_or(View::packed(layer.x_shape, false)))?;
    let w = image(w, w.view()?)?;
    let axes = |values: List, row: i64| -> Integers {
        let values = layer.along(values).into_iter().map(|value| value as i64);
        is_sequence.then_some(row).into_iter().chain(values).collect()
    };
    let (api, p) = (&libtorch().native, &layer.parameters);
    // SAFETY: the tensors and lists outlive the calls, which read no elements.
    let format = unsafe {
        let backend = (api.select_backend)(
            x.0,
            w.0,
            &Optional(null_mut(), false),
            array(&axes(p.stride, 1)),
            array(&axes(p.padding, 0)),
            array(&axes(p.dilation, 1)),
            p.transposed,
            array(&axes(p.output_padding, 0)),
            &mut (p.groups as i64),
            optional_array(None),
        );
        (api.memory_format)(x.0, w.0, backend)
    };
    Ok(format != CONTIGUOUS)
}

/// PyTorch's own forward kernel. It may throw.
pub fn convolution(
    [x, w]: [&Tensor; 2],
    bias: Option<&Tensor>,
    arguments: &Arguments,
) -> Result<Tensor, Failed> {
    let y = Tensor::undefined()?;
    // SAFETY: the arguments outlive the call, which only borrows the bias, and returns one tensor.
    unsafe {
        let bias_impl = bias.map_or(null_mut(), |bias| bias.0.cast::<*mut c_void>().read());
        let Returned([returned, ..]) = (libtorch().native.convolution)(
            x.0,
            w.0,
            &Optional(bias_impl, bias.is_some()),
            array(&arguments.stride),
            array(&arguments.padding),
            array(&arguments.dilation),
            arguments.transposed,
            array(&arguments.output_padding),
            arguments.groups,
        );
        adopt(&y, returned);
    }
    Ok(y)
}

impl StockBackward {
    /// The kernel in one of ATen's namespaces for dispatch keys.
    pub(super) fn load(library: &Library, namespace: &str) -> Result<Self, libloading::Error> {
        let symbol = format!(
            "_ZN2at{}{namespace}20convolution_backwardERKNS_6TensorES3_S3_N3c1016OptionalArrayRef\
             IlEENS4_8ArrayRefIlEES8_S8_bS8_lSt5arrayIbLm3EE",
            namespace.len()
        );
        // SAFETY: the signature is that of the header, and the library is never closed.
        unsafe { library.get(symbol.as_str()) }.map(|function| Self(*function))
    }

    /// PyTorch's own gradients of x, w and the bias, as far as `wanted` asks for them. It may throw.
    pub fn call(
        self,
        [x, w, dy]: [&Tensor; 3],
        bias_sizes: Option<&[i64]>,
        arguments: &Arguments,
        wanted: [bool; 3],
    ) -> Result<[Tensor; 3], Failed> {
        let gradients = [Tensor::undefined()?, Tensor::undefined()?, Tensor::undefined()?];
        // SAFETY: the arguments outlive the call, which returns three tensors.
        unsafe {
            let Returned(returned) = self.0(
                dy.0,
                x.0,
                w.0,
                optional_array(bias_sizes),
                array(&arguments.stride),
                array(&arguments.padding),
                array(&arguments.dilation),
                arguments.transposed,
                array(&arguments.output_padding),
                arguments.groups,
                Mask(wanted),
            );
            // libstdc++, which the `St` of the mangled names stands for, stores a tuple last item first.
            gradients.iter().zip(returned.into_iter().rev()).for_each(|(to, from)| adopt(to, from));
        }
        Ok(gradients)
    }
}
