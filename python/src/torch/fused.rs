//! The operator `tileconv::convolution`, which the backend of `torch.compile` puts into graphs: one
//! direction of a layer with the terms of the standard epilogue, and channels-last results.
//!
//! `tileconv/torch/_compile/operators.py` has its schema. It also defines `tileconv::epilogue`,
//! which applies the terms to PyTorch's own convolution when tileconv declines a call.

use std::ffi::CStr;

use tileconv::{Activation, Op, Operand};

use super::call::Call;
use super::libtorch::{Failed, Kernel, Slot, Stack, Tensor, libtorch, native};
use super::operators::{arguments, or_raise};
use crate::terms::Terms;

pub const KERNELS: [(&CStr, Kernel); 1] = [(c"convolution", convolution)];

/// The optional tensors of the schema's terms, in its order.
const READ: [&str; 6] = ["scale", "bias", "post_scale", "post_bias", "residual", "pre_activation"];

/// The arguments that both operators end with.
struct Epilogue {
    read: [Option<Tensor>; READ.len()],
    activation: String,
    negative_slope: f64,
    residual_after: bool,
    fp32: bool,
    /// The names of the operands that are written after the output, with spaces between them.
    written: String,
}

/// ```text
/// (str direction, Tensor x, Tensor w, Tensor? dy, int[] pad, ARGUMENTS, EPILOGUE) -> Tensor[]
/// ```
unsafe extern "C-unwind" fn convolution(slots: *mut u64, _: u64, _: u64) {
    let mut stack = Stack::new(slots);
    // SAFETY: the types are those of the schema.
    let (direction, x, w, dy, pad, arguments, epilogue) = unsafe {
        let (direction, x, w) = (stack.string(), stack.tensor(), stack.tensor());
        let dy = stack.optional(Stack::tensor);
        (direction, x, w, dy, stack.integers(), arguments(&mut stack), Epilogue::take(&mut stack))
    };
    let op = direction.parse().ok().filter(|&op| dy.is_none() == (op == Op::Forward));
    let op = op.unwrap_or_else(|| libtorch().raise("the direction is unknown, or does not fit dy"));
    let plain =
        Call { pad: &pad, channels_last: true, ..Call::new(op, [&x, &w], dy.as_ref(), &arguments) };
    let results = match served(&plain, &epilogue) {
        Some(results) => or_raise(results.into_slot()),
        None => declined(&plain, &direction, &epilogue),
    };
    // SAFETY: the schema's one result is a list of tensors.
    unsafe { stack.finish_with(results) }
}

/// The results, unless PyTorch is to compute them. It also reports a word that is unknown here.
fn served(plain: &Call<'_>, epilogue: &Epilogue) -> Option<Vec<Tensor>> {
    let given = READ.iter().zip(&epilogue.read).filter_map(|(name, t)| Some((name, t.as_ref()?)));
    let read = given.map(|(name, tensor)| name.parse().map(|operand| (operand, tensor)));
    let read: Vec<(Operand, _)> = read.collect::<Result<_, _>>().ok()?;
    let written = epilogue.written.split_whitespace().map(str::parse);
    let written: Vec<Operand> = written.collect::<Result<_, _>>().ok()?;

    let Epilogue { negative_slope, residual_after, fp32, .. } = *epilogue;
    let activation = epilogue.activation.parse().ok()?;
    let terms = Terms::new(activation, negative_slope as f32, residual_after, fp32);
    let terms = terms.with(read.iter().map(|&(operand, _)| operand)).with(written.iter().copied());
    let mut results = super::active_or_default().serve(&Call { terms, read: &read, ..*plain })?;
    [plain.op.output()].into_iter().chain(written).map(|operand| results.take(operand)).collect()
}

/// The list of results, from PyTorch's own convolution.
fn declined(call: &Call<'_>, direction: &str, epilogue: &Epilogue) -> u64 {
    let plain = stock(call).unwrap_or_else(|Failed| libtorch().raise("PyTorch could not pad x"));
    if epilogue.is_empty() && plain.view().is_ok_and(|view| view.is_packed(true)) {
        return or_raise(vec![plain].into_slot());
    }
    let finished = epilogue.apply(direction, plain, call.dy);
    finished.unwrap_or_else(|Failed| libtorch().raise("PyTorch could not apply an epilogue"))
}

/// PyTorch's own result of the call's direction, without any term. It may throw.
fn stock(call: &Call<'_>) -> Result<Tensor, Failed> {
    let Some(dy) = call.dy else {
        let padded = (!call.pad.is_empty()).then(|| call.x.padded(call.pad)).transpose()?;
        return native::convolution(
            [padded.as_ref().unwrap_or(call.x), call.w],
            None,
            call.arguments,
        );
    };
    let on_gpu = dy.location()?.device_type == libtorch().cuda;
    let wanted = [call.op == Op::BwdData, call.op == Op::BwdWeight, false];
    let backward = libtorch().stock_backward[usize::from(on_gpu)];
    let [dx, dw, _] = backward.call([call.x, call.w, dy], None, call.arguments, wanted)?;
    Ok(if call.op == Op::BwdData { dx } else { dw })
}

impl Epilogue {
    /// ```text
    /// Tensor? scale, Tensor? bias, Tensor? post_scale, Tensor? post_bias, Tensor? residual,
    /// Tensor? pre_activation, str activation, float negative_slope, bool residual_after, bool fp32,
    /// str written
    /// ```
    unsafe fn take(stack: &mut Stack) -> Self {
        // SAFETY: the caller is at these slots, and fields are evaluated in the order written.
        unsafe {
            Self {
                read: READ.map(|_| stack.optional(Stack::tensor)),
                activation: stack.string(),
                negative_slope: stack.float(),
                residual_after: stack.boolean(),
                fp32: stack.boolean(),
                written: stack.string(),
            }
        }
    }

    fn is_empty(&self) -> bool {
        let has_operands = self.read.iter().any(Option::is_some) || !self.written.is_empty();
        !has_operands && !self.fp32 && self.activation.parse() == Ok(Activation::Identity)
    }

    /// ```text
    /// tileconv::epilogue(str direction, Tensor plain, Tensor? dy, EPILOGUE) -> Tensor[]
    /// ```
    fn apply(&self, direction: &str, plain: Tensor, dy: Option<&Tensor>) -> Result<u64, Failed> {
        let first = [direction.into_slot(), plain.into_slot(), dy.into_slot()];
        let read = self.read.each_ref().map(|tensor| tensor.as_ref().into_slot());
        let last = [
            self.activation.as_str().into_slot(),
            Ok(self.negative_slope.to_bits()),
            Ok(self.residual_after.into()),
            Ok(self.fp32.into()),
            self.written.as_str().into_slot(),
        ];
        let mut slots = first.into_iter().chain(read).chain(last).collect::<Result<Vec<_>, _>>()?;
        // SAFETY: the slots are those of the schema.
        unsafe { libtorch().call(c"tileconv::epilogue", c"", &mut slots) }
    }
}
