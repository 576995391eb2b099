//! The table of a problem's operands, which bindings, checks, the reference and tensor files walk.

use std::ops::{Index, IndexMut};

use strum::VariantArray;

use super::{Problem, ProblemError};
use crate::conv::{Epilogue, View};
use crate::epilogue::InputKind;
use crate::text::joined;
use crate::{Conv, DType, DeclaredOperand, Op, Operand};

/// What a launch does with an operand.
///
/// See the example of [`OperandInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The launch only reads the operand.
    Read,
    /// The launch writes the operand. With a beta other than 0 it first reads the old values.
    Written,
}

/// Which extents and strides of a problem an operand has.
///
/// See the example of [`OperandInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShapeKind {
    /// The shape of x.
    Input,
    /// The shape of w.
    Filter,
    /// The shape of y.
    Output,
    /// One value for each channel of the output, adjacent in memory.
    Channel,
    /// One value for each image and channel of the output, packed with the channels adjacent.
    ImageChannel,
    /// One value.
    Scalar,
}

/// One row of a problem's [operand table](Problem::operand_table).
///
/// ```
/// # use tileconv_model::problem::{Access, ShapeKind};
/// # use tileconv_model::{DType, Layout, Op, Operand, Problem};
/// let layer = Problem::builder(DType::Fp16, &[1, 8, 14, 14], &[8, 8, 3, 3]).layout(Layout::Nhwc);
/// let problem = layer.build(Op::BwdData)?;
/// assert!(problem.operand_table().map(|row| row.name).eq(["dx", "w", "dy"]));
/// let dx = problem.operand(Operand::X);
/// assert_eq!((dx.access, dx.shape, dx.dtype), (Access::Written, ShapeKind::Input, DType::Fp16));
/// # Ok::<(), tileconv_model::ProblemError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OperandInfo {
    /// The key under which a buffer is bound.
    pub operand: Operand,
    /// The name in this direction, as tensor files have it: `dx` for x in backward-data.
    pub name: &'static str,
    /// Whether a launch reads or writes the operand.
    pub access: Access,
    /// The kind of shape.
    pub shape: ShapeKind,
    /// The element type.
    pub dtype: DType,
}

impl Problem {
    /// The buffers that a launch needs, the written ones among them.
    pub fn operands(&self) -> impl Iterator<Item = Operand> + use<> {
        let sums = self.conv.sums().map(|sum| sum.operand);
        let standard_sums = sums.filter(|operand| !matches!(operand, Operand::Declared(_)));
        let tensors = [Operand::X, Operand::W, Operand::Y].into_iter();
        tensors.chain(self.conv.epilogue.operands()).chain(standard_sums)
    }

    /// The operand called `name`: x, w, y, or one of the epilogue's.
    pub fn operand_named(&self, name: &str) -> Result<Operand, ProblemError> {
        let is_named = |row: &OperandInfo| row.name == name || row.operand.name() == name;
        self.operand_table().find(is_named).map(|row| row.operand).ok_or_else(|| {
            let known = joined(self.operand_table().map(|row| row.name), ", ");
            ProblemError::UnknownOperand { name: name.to_owned(), known }
        })
    }

    /// A row for each of the [operands](Self::operands).
    pub fn operand_table(&self) -> impl Iterator<Item = OperandInfo> {
        self.operands().map(|operand| self.operand(operand))
    }

    /// The row of one operand.
    ///
    /// # Panics
    ///
    /// If `operand` belongs to a declared epilogue that the problem does not have.
    pub fn operand(&self, operand: Operand) -> OperandInfo {
        let (name_if_read, name_if_written, shape) = match operand {
            Operand::X => ("x", "dx", ShapeKind::Input),
            Operand::W => ("w", "dw", ShapeKind::Filter),
            Operand::Y => ("dy", "y", ShapeKind::Output),
            Operand::Bias if self.op == Op::BwdWeight => ("bias", "dbias", ShapeKind::Channel),
            _ => return self.epilogue_operand(operand),
        };
        let (name, access, dtype) = match self.is_result(operand) {
            true if operand == Operand::Bias => {
                (name_if_written, Access::Written, self.conv.bias_gradient_dtype())
            }
            true => (name_if_written, Access::Written, self.conv.output_dtype),
            false if operand == Operand::W => (name_if_read, Access::Read, self.conv.dense_dtype),
            false => (name_if_read, Access::Read, self.conv.dtype),
        };
        OperandInfo { operand, name, access, shape, dtype }
    }

    /// Whether `operand` is the output or the bias's gradient, to which alpha and beta apply.
    pub fn is_result(&self, operand: Operand) -> bool {
        operand == self.op.output() || operand == Operand::Bias && self.op == Op::BwdWeight
    }

    fn epilogue_operand(&self, operand: Operand) -> OperandInfo {
        let (access, kind, dtype) = self.conv.epilogue.describe(operand);
        let shape = match kind {
            InputKind::Scalar => ShapeKind::Scalar,
            InputKind::Channel => ShapeKind::Channel,
            InputKind::ImageChannel => ShapeKind::ImageChannel,
            InputKind::Tensor if self.op == Op::Forward => ShapeKind::Output,
            InputKind::Tensor => ShapeKind::Input,
        };
        let dtype = dtype.unwrap_or(self.conv.output_dtype);
        OperandInfo { operand, name: operand.name(), access, shape, dtype }
    }

    /// Where the elements of `operand` lie, in five dimensions whatever the problem has.
    pub fn view(&self, operand: Operand) -> View {
        let Conv { x, w, y, .. } = self.conv;
        let (x, y) = if self.is_transposed() { (y, x) } else { (x, y) };
        let [images, channels, ..] = if self.op == Op::BwdData { x.shape } else { y.shape };
        let (shape, strides) = match self.operand(operand).shape {
            ShapeKind::Input => (x.shape, x.strides),
            ShapeKind::Filter => (w.shape, w.strides),
            ShapeKind::Output => (y.shape, y.strides),
            ShapeKind::Channel => ([1, channels, 1, 1, 1], [0, 1, 0, 0, 0]),
            ShapeKind::ImageChannel => {
                return View::channels_last(operand, [images, channels, 1, 1, 1]);
            }
            ShapeKind::Scalar => ([1; 5], [0; 5]),
        };
        View { operand, shape, strides }
    }

    /// The logical shape of `operand`.
    pub fn shape(&self, operand: Operand) -> Vec<u64> {
        self.logical(operand, self.view(operand).shape)
    }

    /// The element strides of `operand` in the order of its shape, with 0 along an extent of 1.
    pub fn strides(&self, operand: Operand) -> Vec<u64> {
        self.logical(operand, self.view(operand).strides)
    }

    /// The shape and the strides of `operand`, for a caller that gives it `rank` dimensions. With as
    /// many as x has, a smaller operand broadcasts against the output: a bias is 1,K,1,... and not K.
    pub fn geometry(&self, operand: Operand, rank: usize) -> (Vec<u64>, Vec<u64>) {
        let View { shape, strides, .. } = self.view(operand);
        match rank == self.dims + 2 {
            true => (self.own_axes(shape), self.own_axes(strides)),
            false => (self.logical(operand, shape), self.logical(operand, strides)),
        }
    }

    /// Drops the spatial axes that the problem lacks.
    fn own_axes(&self, five: [u64; 5]) -> Vec<u64> {
        [&five[..2], &five[5 - self.dims..]].concat()
    }

    fn logical(&self, operand: Operand, five: [u64; 5]) -> Vec<u64> {
        match self.operand(operand).shape {
            ShapeKind::Channel | ShapeKind::Scalar => vec![five[1]],
            ShapeKind::ImageChannel => five[..2].to_vec(),
            _ => self.own_axes(five),
        }
    }

    /// The least size of the buffer for `operand`.
    pub fn bytes(&self, operand: Operand) -> u64 {
        self.view(operand).span() * u64::from(self.operand(operand).dtype.bytes())
    }
}

impl Epilogue {
    /// How one of the [operands](Self::operands) is used, its kind, and the type that it states.
    pub fn describe(self, operand: Operand) -> (Access, InputKind, Option<DType>) {
        let sum = |kind| (Access::Written, kind, Some(DType::Fp32));
        let position = match operand {
            Operand::Declared(declared) => declared.position(),
            Operand::Scale | Operand::Bias => {
                let dtype = self.fp32_parameters.then_some(DType::Fp32);
                return (Access::Read, InputKind::Channel, dtype);
            }
            Operand::PostScale | Operand::PostBias => {
                return (Access::Read, InputKind::Channel, Some(DType::Fp32));
            }
            Operand::PreActivation if self.pre_activation => {
                return (Access::Written, InputKind::Tensor, None);
            }
            Operand::Sum | Operand::SumOfSquares => return sum(InputKind::Channel),
            Operand::ImageSum => return sum(InputKind::ImageChannel),
            _ => return (Access::Read, InputKind::Tensor, None),
        };
        let owner = self.declared.filter(|owner| owner.operands().nth(position) == Some(operand));
        let definition = owner.expect("the operand belongs to the problem's epilogue").definition();
        match definition.inputs.get(position) {
            Some(input) => (Access::Read, input.kind, input.dtype),
            None if position >= definition.first_sum() => {
                sum(definition.sums[position - definition.first_sum()].per)
            }
            None => {
                let output = &definition.outputs[position - definition.inputs.len()];
                (Access::Written, InputKind::Tensor, output.dtype)
            }
        }
    }
}

/// A bound on the [index](Operand::index) of an operand.
pub const MOST_OPERANDS: usize = Operand::VARIANTS.len() + DeclaredOperand::MOST;

/// A value at the [index](Operand::index) of every operand, stored inline so that a launch
/// neither allocates nor searches.
#[derive(Clone, Copy, Debug, Default)]
pub struct OperandMap<T>(pub [T; MOST_OPERANDS]);

impl<T> Index<Operand> for OperandMap<T> {
    type Output = T;

    #[inline]
    fn index(&self, operand: Operand) -> &T {
        &self.0[operand.index()]
    }
}

impl<T> IndexMut<Operand> for OperandMap<T> {
    #[inline]
    fn index_mut(&mut self, operand: Operand) -> &mut T {
        &mut self.0[operand.index()]
    }
}
