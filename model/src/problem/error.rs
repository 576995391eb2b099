//! Why a description is not a convolution.

use super::Problem;
use crate::{DType, DeclaredEpilogue, Op, Operand};

/// A reason why a problem is invalid on every device.
///
/// See the example of [`ProblemBuilder`](crate::problem::ProblemBuilder).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ProblemError {
    #[error("x has {0} dimensions; it needs batch, channels and 1 to 3 spatial ones")]
    Rank(usize),
    #[error("{what} has {actual} values; this problem needs {expected}")]
    Length { what: String, actual: usize, expected: usize },
    #[error("{0} is 0; it must be at least 1")]
    Zero(String),
    #[error("{0} is above the limit of {limit} elements", limit = Problem::MOST_ELEMENTS)]
    TooLarge(String),
    #[error("{groups} groups do not divide the {channels} channels of {operand}")]
    Groups { groups: u64, channels: u64, operand: Operand },
    #[error("dimension {dimension} of w is {actual}; the channels of x make it {expected}")]
    WeightShape { dimension: usize, actual: u64, expected: u64 },
    #[error(
        "along the {axis} the dilated filter covers {filter} elements, but the padded input has \
         only {input}; add padding or use a smaller filter"
    )]
    FilterTooLarge { axis: &'static str, filter: u64, input: u64 },
    #[error("along the {0} the padding leaves no output; use less padding")]
    NoOutput(&'static str),
    #[error(
        "the output padding along the {axis} is {value}; it must be below the stride or the \
         dilation, so at most {limit}"
    )]
    OutputPadding { axis: &'static str, value: u64, limit: u64 },
    #[error("output padding belongs to transposed convolutions; leave it at 0")]
    OutputPaddingNotTransposed,
    #[error("{0} is written, but its strides make it overlap itself")]
    OutputOverlapsItself(Operand),
    #[error(
        "a part of this epilogue is fused into forward only, not {0}; bwd_data takes an activation's \
         derivative and with that a residual, and bwd_weight a bias"
    )]
    EpilogueNotForward(Op),
    #[error("an activation's derivative is fused into bwd_data only, not {0}")]
    DerivativeNotBwdData(Op),
    #[error("the negative slope must be finite, and needs the activation leaky_relu")]
    NegativeSlope,
    #[error("the epilogue `{0}` can follow forward and bwd_data, but not bwd_weight")]
    EpilogueOnWeights(DeclaredEpilogue),
    #[error(
        "the epilogue `{0}` replaces the standard one; leave out bias, residual, activation and sums, \
         or declare them in it"
    )]
    TwoEpilogues(DeclaredEpilogue),
    #[error("the problem has no operand `{name}`; it has {known}")]
    UnknownOperand { name: String, known: String },
    #[error("TF32 is a way of multiplying fp32, but the type is {0}")]
    Tf32(DType),
    #[error("{0}")]
    Types(String),
    #[error("there are no gradients in {dtype}, so no {op}; use forward, which may be transposed")]
    ByteGradient { dtype: DType, op: Op },
    #[error("{0} takes the standard epilogue only; leave out sums and declared epilogues")]
    ByteEpilogue(DType),
    #[error("a zero point belongs to int8 inputs, but x is {0}")]
    ZeroPoint(DType),
    #[error(
        "an output sums {terms} products, and int32 is sure to hold only {limit}; use fewer \
         channels in a group, or fewer taps"
    )]
    SumTooLong { terms: u64, limit: u64 },
    #[error(
        "the layout of {0} was never stated; add `.layout(Layout::Nchw)` for channels-first \
         memory, as in a contiguous PyTorch tensor, or `.layout(Layout::Nhwc)` for channels-last"
    )]
    NoLayout(Operand),
    #[error(
        "the layout of {0} was never stated; add `.layout_of(Operand::{0:?}, Layout::Nchw)` for \
         channels-first memory, or the same with `Layout::Nhwc` for channels-last"
    )]
    NoLayoutOf(Operand),
    #[error("`strided` does not say where the elements of {0} lie; give its strides")]
    StridesMissing(Operand),
    #[error(
        "{0} has no layout of its own: an epilogue's tensors lie like the output, and its other inputs are packed"
    )]
    FixedLayout(Operand),
}
