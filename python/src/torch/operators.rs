//! The kernels that PyTorch's dispatcher calls.
//!
//! PyTorch's own kernel computes whatever ours does not. So it is also the one that reports bad
//! arguments and a lack of memory, in its own words and with its own exceptions.

use std::ffi::CStr;

use tileconv::{Op, Operand};

use super::active;
use super::call::Call;
use super::libtorch::native::{self, Arguments};
use super::libtorch::unboxed::Forward;
use super::libtorch::{Failed, Kernel, Stack, Tensor, libtorch};

/// The kernels for the dispatch key of GPU tensors, or for that of CPU tensors.
pub fn kernels(gpu: bool) -> [(&'static CStr, Kernel); 2] {
    let backward = if gpu { convolution_backward::<true> } else { convolution_backward::<false> };
    [(c"convolution", convolution), (c"convolution_backward", backward)]
}

/// ```text
/// (Tensor input, Tensor weight, Tensor? bias, ARGUMENTS) -> Tensor
/// ```
unsafe extern "C-unwind" fn convolution(slots: *mut u64, _: u64, _: u64) {
    let mut stack = Stack::new(slots);
    // SAFETY: the types are those of the schema.
    let (x, w, bias, arguments) = unsafe {
        (stack.tensor(), stack.tensor(), stack.optional(Stack::tensor), arguments(&mut stack))
    };
    let y = Convolution::forward(&x, &w, bias.as_ref(), &arguments);
    // SAFETY: the schema has one result.
    unsafe { stack.finish([y]) }
}

/// `aten::convolution`.
pub struct Convolution;

impl Forward for Convolution {
    fn forward(x: &Tensor, w: &Tensor, bias: Option<&Tensor>, arguments: &Arguments) -> Tensor {
        let bias = bias.filter(|bias| bias.is_defined());
        let plain = Call::new(Op::Forward, [x, w], None, arguments);
        let read = bias.map(|bias| (Operand::Bias, bias));
        let terms = plain.terms.with(bias.map(|_| Operand::Bias));
        let call = Call { terms, read: read.as_slice(), ..plain };
        let ours = active().and_then(|router| router.serve(&call)?.take(Operand::Y));
        or_raise(ours.map_or_else(|| native::convolution([x, w], bias, arguments), Ok))
    }
}

/// ```text
/// (Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, ARGUMENTS,
///  bool[3] output_mask) -> (Tensor, Tensor, Tensor)
/// ```
unsafe extern "C-unwind" fn convolution_backward<const GPU: bool>(slots: *mut u64, _: u64, _: u64) {
    let mut stack = Stack::new(slots);
    // SAFETY: the types are those of the schema.
    let ([dy, x, w], bias_sizes, arguments, mask) = unsafe {
        let tensors = [stack.tensor(), stack.tensor(), stack.tensor()];
        (tensors, stack.optional(Stack::integers), arguments(&mut stack), stack.integers())
    };
    let wanted = [0, 1, 2].map(|index| mask.get(index).is_some_and(|&flag| flag as u8 != 0));
    let gradient = |op, wanted: bool| {
        let call = Call::new(op, [&x, &w], Some(&dy), &arguments);
        active().filter(|_| wanted)?.serve(&call)?.take(op.output())
    };
    let (dx, dw) = (gradient(Op::BwdData, wanted[0]), gradient(Op::BwdWeight, wanted[1]));
    // Either gradient shows that dy has the right shape.
    let sums = wanted[2] && (dx.is_some() || dw.is_some());
    let ours = [dx, dw, sums.then(|| dy.channel_sums().ok()).flatten()];

    let missing = [0, 1, 2].map(|index| wanted[index] && ours[index].is_none());
    let mut theirs = missing.contains(&true).then(|| {
        let stock = libtorch().stock_backward[usize::from(GPU)];
        or_raise(stock.call([&x, &w, &dy], bias_sizes.as_deref(), &arguments, missing)).into_iter()
    });
    let gradients = ours.map(|ours| {
        let theirs = theirs.as_mut().and_then(Iterator::next);
        ours.or(theirs).unwrap_or_else(|| or_raise(Tensor::undefined()))
    });
    // SAFETY: the schema has three results.
    unsafe { stack.finish(gradients) }
}

/// ```text
/// SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding,
/// SymInt groups
/// ```
pub unsafe fn arguments(stack: &mut Stack) -> Arguments {
    // SAFETY: the caller is at these slots, and fields are evaluated in the order written.
    unsafe {
        Arguments {
            stride: stack.integers(),
            padding: stack.integers(),
            dilation: stack.integers(),
            transposed: stack.boolean(),
            output_padding: stack.integers(),
            groups: stack.integer(),
        }
    }
}

pub fn or_raise<T>(result: Result<T, Failed>) -> T {
    result.unwrap_or_else(|Failed| libtorch().raise("libtorch could not make a tensor handle"))
}
