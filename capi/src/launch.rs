//! Launching a plan on the caller's memory and stream.

use std::ffi::{c_char, c_void};

use tileconv::{Bindings, Buffer, Device, Operand, Role, Stream};

use crate::arguments::{Growable, list, non_null, required, sized};
use crate::plan::tileconv_plan;
use crate::status::{Result, guard, invalid, tileconv_status};
use crate::tensor::operand;

/// Room for the buffers of one launch, so that it allocates nothing.
const MOST_BUFFERS: usize = 16;

/// The memory of one of a problem's tensors.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tileconv_buffer {
    /// The name of the tensor.
    pub name: *const c_char,
    /// The buffer's address on the device. The memory of an output is written, despite the `const`.
    pub address: *const c_void,
    /// The size of the memory at `address`.
    pub bytes: usize,
}

/// The buffers, factors and stream of one launch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tileconv_bindings {
    /// `sizeof(tileconv_bindings)`.
    pub size: usize,
    /// One buffer for each of the problem's tensors, in any order. One that is written must overlap no
    /// other, except that a residual may be exactly y.
    pub buffers: *const tileconv_buffer,
    /// The length of `buffers`.
    pub buffer_count: usize,
    /// Scratch memory on the device, at a multiple of 256 bytes. Launches that may run at the same
    /// time need separate ones.
    pub workspace: *mut c_void,
    /// The size of the memory at `workspace`.
    pub workspace_bytes: usize,
    /// Points to the factor of the convolution, in the host's memory. Null means 1.
    pub alpha: *const f32,
    /// Points to the factor of the old output. Null means 0, at which the old output is never read.
    pub beta: *const f32,
    /// A `cudaStream_t`, `CUstream` or `hipStream_t` of the plan's device. Null is the default stream.
    pub stream: *mut c_void,
}

// SAFETY: the struct starts with its size, and holds only numbers and pointers that may be null.
unsafe impl Growable for tileconv_bindings {
    const FIRST_SIZE: usize = 64;
}

/// # Safety
///
/// As for [`Buffer::from_raw`], unless `address` is null.
unsafe fn wrap(
    device: &Device,
    role: Role,
    address: *const c_void,
    bytes: usize,
) -> Result<Buffer> {
    let start = address.expose_provenance();
    if bytes > 0 && address.is_null() {
        return Err(invalid(format_args!("the address of {role} is null")));
    }
    // No buffer reaches past the last address, whatever its size is said to be.
    let bytes = bytes.min(usize::MAX - start);
    // SAFETY: the caller vouches for the memory.
    Ok(unsafe { Buffer::from_raw(device, start as u64, bytes as u64) })
}

/// Queues the problem on the stream, with those of these terms that it has:
///
/// ```text
/// v  = alpha * scale * convolution + beta * output + bias + residual
/// y  = activation(v) * post_scale + post_bias
/// dx = v * activation'(pre_activation)
/// ```
///
/// With `residual_after`, the residual is added to y or dx and not to v. Alpha and beta also apply
/// to the bias's gradient, but not to sums. A declared epilogue takes neither.
///
/// The stream may be capturing a graph. It does not wait, and after a plan's first launch it allocates
/// nothing. The host computes the result before it returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tileconv_plan_launch(
    plan: Option<&tileconv_plan>,
    bindings: *const tileconv_bindings,
) -> tileconv_status {
    // SAFETY: the caller keeps the header's rules, which cover the memory and the stream.
    guard(|| unsafe {
        let plan = &required("plan", plan)?.plan;
        let (device, given) = (plan.device(), sized("bindings", non_null("bindings", bindings)?)?);
        let mut buffers: [Option<(Operand, Buffer)>; MOST_BUFFERS] = Default::default();
        for (at, buffer) in list("buffers", given.buffers, given.buffer_count)?.iter().enumerate() {
            let operand = operand(buffer.name, plan.problem().epilogue())?;
            if buffers[..at].iter().flatten().any(|(earlier, _)| *earlier == operand) {
                return Err(invalid(format_args!("`buffers` has {operand} twice")));
            }
            let wrapped = wrap(device, Role::Operand(operand), buffer.address, buffer.bytes)?;
            let too_many = || invalid("`buffers` names more tensors than any problem has");
            *buffers.get_mut(at).ok_or_else(too_many)? = Some((operand, wrapped));
        }
        let workspace = wrap(device, Role::Workspace, given.workspace, given.workspace_bytes)?;
        let stream = Stream::from_raw(device, given.stream);
        let bindings = Bindings::default()
            .workspace(&workspace)
            .stream(&stream)
            .alpha(*given.alpha.as_ref().unwrap_or(&1.0))
            .beta(*given.beta.as_ref().unwrap_or(&0.0));
        let buffers = buffers.iter().map_while(Option::as_ref);
        Ok(plan.launch(buffers.fold(bindings, |all, (operand, one)| all.buffer(*operand, one)))?)
    })
}
