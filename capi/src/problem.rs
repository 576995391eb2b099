//! A convolution as C describes it.

use std::ffi::c_char;

use crate::arguments::Growable;
use crate::tensor::tileconv_tensor;

/// A direction: one of `TILECONV_OP_*`.
pub type tileconv_op = u32;
/// y from x and w.
pub const TILECONV_OP_FORWARD: tileconv_op = 0;
/// dx from dy and w.
pub const TILECONV_OP_BWD_DATA: tileconv_op = 1;
/// dw from dy and x.
pub const TILECONV_OP_BWD_WEIGHT: tileconv_op = 2;

/// How precisely fp32 is multiplied: one of `TILECONV_MATH_*`. Sums are always fp32.
pub type tileconv_math = u32;
/// Multiplies with every bit of the element type.
pub const TILECONV_MATH_EXACT: tileconv_math = 0;
/// fp32 operands may be cut to TF32's 10 fraction bits.
pub const TILECONV_MATH_TF32: tileconv_math = 1;

/// An activation: one of `TILECONV_ACTIVATION_*`.
pub type tileconv_activation = u32;
/// No activation.
pub const TILECONV_ACTIVATION_IDENTITY: tileconv_activation = 0;
/// max(v, 0).
pub const TILECONV_ACTIVATION_RELU: tileconv_activation = 1;
/// v clamped to the range from 0 to 6.
pub const TILECONV_ACTIVATION_RELU6: tileconv_activation = 2;
/// v / (1 + exp(-v)).
pub const TILECONV_ACTIVATION_SILU: tileconv_activation = 3;
/// v (1 + erf(v / sqrt 2)) / 2.
pub const TILECONV_ACTIVATION_GELU: tileconv_activation = 4;
/// v clamp(v + 3, 0, 6) / 6.
pub const TILECONV_ACTIVATION_HARDSWISH: tileconv_activation = 5;
/// v above zero, and else v times the problem's `negative_slope`.
pub const TILECONV_ACTIVATION_LEAKY_RELU: tileconv_activation = 6;
/// 1 / (1 + exp(-v)).
pub const TILECONV_ACTIVATION_SIGMOID: tileconv_activation = 7;
/// GELU's approximation by tanh.
pub const TILECONV_ACTIVATION_GELU_TANH: tileconv_activation = 8;

/// A convolution in one direction. The arrays hold one value for each spatial dimension, outermost
/// first, and the rest of them is not read.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tileconv_problem {
    /// `sizeof(tileconv_problem)`.
    pub size: usize,
    /// x, w, y and any further operands, in any order.
    pub tensors: *const tileconv_tensor,
    /// The length of `tensors`.
    pub tensor_count: usize,
    /// The direction.
    pub op: tileconv_op,
    /// Whether TF32 is allowed.
    pub math: tileconv_math,
    /// The activation, in the forward direction only.
    pub activation: tileconv_activation,
    /// Nonzero for a transposed convolution.
    pub transposed: u32,
    /// The number of groups. 0 means 1.
    pub groups: u64,
    /// The step between outputs. 0 means 1.
    pub stride: [u64; 3],
    /// The step between taps. 0 means 1.
    pub dilation: [u64; 3],
    /// The zeros before the first input.
    pub padding_before: [u64; 3],
    /// The zeros after the last input. Most layers have as many as before the first.
    pub padding_after: [u64; 3],
    /// What a transposed convolution adds to the end of y.
    pub output_padding: [u64; 3],
    /// The name of a declared epilogue that the dispatcher's instances have, or null for the standard
    /// one. `tensors` then lists all its inputs, further outputs and sums.
    pub epilogue: *const c_char,
    /// Points to LeakyReLU's slope below zero, for `activation` or `activation_derivative`. Null
    /// means 0.01.
    pub negative_slope: *const f32,
    /// In backward-data only: the activation that made x. dx is multiplied by its derivative at the
    /// tensor `"pre_activation"`.
    pub activation_derivative: tileconv_activation,
    /// Nonzero to add the tensor `"residual"` last, and not before the activation or its derivative.
    pub residual_after: u32,
    /// The value of an int8 x that stands for zero, from -128 to 127. Padding counts as that zero.
    pub zero_point: i64,
}

// SAFETY: the struct starts with its size, and holds only numbers and pointers that may be null.
unsafe impl Growable for tileconv_problem {
    const FIRST_SIZE: usize = 168;
}
