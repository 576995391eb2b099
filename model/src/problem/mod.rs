//! A convolution as its caller describes it.

mod builder;
mod error;
mod operands;
mod validate;

pub use builder::ProblemBuilder;
pub use error::ProblemError;
pub use operands::{Access, MOST_OPERANDS, OperandInfo, OperandMap, ShapeKind};

use crate::{Conv, DType, DeclaredEpilogue, Op, Operand};

/// A valid convolution in one direction. Shapes are PyTorch's logical ones, whatever the layout:
/// x is N,C,(D,)(H,)W; y is N,K,(D,)(H,)W; w is K,C/G,(Z,)(Y,)X, or C,K/G,... when transposed.
///
/// ```
/// # use tileconv_model::{DType, Layout, Op, Operand, Problem};
/// let problem = Problem::builder(DType::Fp16, &[8, 64, 56, 56], &[64, 8, 3, 3])
///     .layout(Layout::Nhwc)
///     .groups(8)
///     .padding(&[1, 1])
///     .build(Op::Forward)?;
/// assert_eq!(problem.shape(Operand::Y), [8, 64, 56, 56]);
/// # Ok::<(), tileconv_model::ProblemError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    op: Op,
    dims: usize,
    conv: Conv,
}

impl Problem {
    /// The most elements that a tensor may have or span, and the largest stride, padding or
    /// dilated filter. That is 256 GiB of fp16.
    pub const MOST_ELEMENTS: u64 = 1 << 37;

    /// Starts a problem with one group, unit stride and no padding. The shapes do not say how the
    /// tensors lie in memory: state that with [`layout`](ProblemBuilder::layout).
    pub fn builder(dtype: DType, x_shape: &[u64], w_shape: &[u64]) -> ProblemBuilder {
        ProblemBuilder::new(dtype, x_shape, w_shape)
    }

    /// The direction, as the caller named it.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The element type of x or dy. The [operand table](Self::operand_table) has every tensor's.
    pub fn dtype(&self) -> DType {
        self.conv.dtype
    }

    /// The number of spatial dimensions.
    pub fn dims(&self) -> usize {
        self.dims
    }

    /// Whether the convolution is transposed.
    pub fn is_transposed(&self) -> bool {
        self.conv.x.operand != Operand::X
    }

    /// The declared epilogue, unless the problem has the standard one.
    pub fn epilogue(&self) -> Option<DeclaredEpilogue> {
        self.conv.epilogue.declared
    }

    /// The convolution as kernels see it, for buffers aligned to [`Conv::FULL_ALIGNMENT`].
    pub fn conv(&self) -> &Conv {
        &self.conv
    }
}
