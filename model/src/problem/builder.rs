//! Describing a problem.

use std::collections::BTreeMap;

use crate::conv::Epilogue;
use crate::sums::StandardSums;
use crate::{Activation, DType, DeclaredEpilogue, Layout, Math, Operand};

#[derive(Clone, Debug)]
pub(super) enum Placement {
    Packed(Layout),
    Strides(Vec<u64>),
}

/// The description of a [`Problem`](super::Problem). Lists hold one value for each spatial
/// dimension, outermost first. Nothing is checked until [`build`](Self::build).
///
/// One description serves all three directions, and each takes the parts that concern it. The dy of
/// the backward directions is the gradient of the activation's argument.
///
/// ```
/// # use tileconv_model::{Activation, DType, Layout, Math, Op, Operand, Problem, ProblemError};
/// let causal = Problem::builder(DType::Fp32, &[2, 512, 100], &[512, 1, 4])
///     .groups(512)
///     .padding_sides(&[3], &[0])
///     .math(Math::Tf32)
///     .layout(Layout::Nchw);
/// let (forward, backward) = (causal.build(Op::Forward)?, causal.build(Op::BwdData)?);
/// assert_eq!(forward.shape(Operand::Y), [2, 512, 100]);
/// assert_eq!(backward.strides(Operand::X), [51200, 100, 1]);
///
/// let fused = causal.bias().activation(Activation::Silu);
/// assert_eq!(fused.build(Op::Forward)?.shape(Operand::Bias), [512]);
/// assert_eq!(fused.build(Op::BwdData)?, backward);
/// assert_eq!(fused.build(Op::BwdWeight)?.operand(Operand::Bias).name, "dbias");
/// # Ok::<(), ProblemError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ProblemBuilder {
    /// The types of x, w and y.
    pub(super) dtypes: [DType; 3],
    pub(super) zero_point: i8,
    pub(super) math: Math,
    pub(super) x_shape: Vec<u64>,
    pub(super) w_shape: Vec<u64>,
    pub(super) groups: u64,
    pub(super) stride: Option<Vec<u64>>,
    pub(super) dilation: Option<Vec<u64>>,
    pub(super) pad_before: Option<Vec<u64>>,
    pub(super) pad_after: Option<Vec<u64>>,
    pub(super) output_padding: Option<Vec<u64>>,
    pub(super) transposed: bool,
    pub(super) placements: BTreeMap<Operand, Placement>,
    pub(super) epilogue: Epilogue,
    pub(super) sums: StandardSums,
    pub(super) fp32_weight_gradient: bool,
}

impl ProblemBuilder {
    pub(super) fn new(dtype: DType, x_shape: &[u64], w_shape: &[u64]) -> Self {
        Self {
            dtypes: [dtype; 3],
            zero_point: 0,
            math: Math::Exact,
            x_shape: x_shape.to_vec(),
            w_shape: w_shape.to_vec(),
            groups: 1,
            stride: None,
            dilation: None,
            pad_before: None,
            pad_after: None,
            output_padding: None,
            transposed: false,
            placements: BTreeMap::new(),
            epilogue: Epilogue::default(),
            sums: StandardSums::default(),
            fp32_weight_gradient: false,
        }
    }

    /// Sets the number of groups.
    pub fn groups(self, groups: u64) -> Self {
        Self { groups, ..self }
    }

    /// Sets the step between outputs.
    pub fn stride(self, stride: &[u64]) -> Self {
        Self { stride: Some(stride.to_vec()), ..self }
    }

    /// Sets the step between taps.
    pub fn dilation(self, dilation: &[u64]) -> Self {
        Self { dilation: Some(dilation.to_vec()), ..self }
    }

    /// Pads both sides of each axis alike.
    pub fn padding(self, padding: &[u64]) -> Self {
        self.padding_sides(padding, padding)
    }

    /// Pads the two sides of each axis separately, as a causal convolution does.
    pub fn padding_sides(self, before: &[u64], after: &[u64]) -> Self {
        Self { pad_before: Some(before.to_vec()), pad_after: Some(after.to_vec()), ..self }
    }

    /// Makes the convolution transposed; w is then C,K/G,...
    pub fn transposed(self) -> Self {
        Self { transposed: true, ..self }
    }

    /// Extends the end of each axis of a transposed convolution's y.
    pub fn output_padding(self, padding: &[u64]) -> Self {
        Self { output_padding: Some(padding.to_vec()), ..self }
    }

    /// Gives x a type of its own. One 8-bit float may meet another in w.
    pub fn dtype_in(mut self, dtype: DType) -> Self {
        self.dtypes[0] = dtype;
        self
    }

    /// Gives w a type of its own. One 8-bit float may meet another in x.
    pub fn dtype_wei(mut self, dtype: DType) -> Self {
        self.dtypes[1] = dtype;
        self
    }

    /// Gives y, and the epilogue's tensors that lie like it, any type, if x and w have 8 bits.
    pub fn dtype_out(mut self, dtype: DType) -> Self {
        self.dtypes[2] = dtype;
        self
    }

    /// Sets the value of an int8 x that stands for zero. Padding counts as that zero.
    pub fn zero_point(self, zero_point: i8) -> Self {
        Self { zero_point, ..self }
    }

    /// Allows TF32 for an fp32 problem.
    pub fn math(self, math: Math) -> Self {
        Self { math, ..self }
    }

    /// Packs x, w and y in one layout. There is no default: every tensor with more than one channel
    /// and more than one pixel or tap needs a layout or strides.
    pub fn layout(self, layout: Layout) -> Self {
        let tensors = [Operand::X, Operand::W, Operand::Y];
        tensors.into_iter().fold(self, |builder, operand| builder.layout_of(operand, layout))
    }

    /// Packs one of x, w and y in a layout of its own.
    pub fn layout_of(mut self, operand: Operand, layout: Layout) -> Self {
        self.placements.insert(operand, Placement::Packed(layout));
        self
    }

    /// Gives one of x, w and y element strides, in the order of its logical shape.
    pub fn strides_of(mut self, operand: Operand, strides: &[u64]) -> Self {
        self.placements.insert(operand, Placement::Strides(strides.to_vec()));
        self
    }

    /// Multiplies the convolution by one value for each channel of y.
    pub fn scale(self) -> Self {
        Self { epilogue: Epilogue { scale: true, ..self.epilogue }, ..self }
    }

    /// Adds one value for each channel of y. Backward-weight writes its gradient, the sum of dy.
    pub fn bias(self) -> Self {
        Self { epilogue: Epilogue { bias: true, ..self.epilogue }, ..self }
    }

    /// Makes the scale and the bias fp32, whatever the type of the other tensors.
    pub fn fp32_parameters(self) -> Self {
        Self { epilogue: Epilogue { fp32_parameters: true, ..self.epilogue }, ..self }
    }

    /// Adds a tensor that lies like the output, before the activation or its derivative.
    pub fn residual(self) -> Self {
        Self {
            epilogue: Epilogue { residual: true, residual_after: false, ..self.epilogue },
            ..self
        }
    }

    /// Adds the residual last, and not before the activation or its derivative.
    pub fn residual_after(self) -> Self {
        Self {
            epilogue: Epilogue { residual: true, residual_after: true, ..self.epilogue },
            ..self
        }
    }

    /// Applies a function to y.
    pub fn activation(self, activation: Activation) -> Self {
        Self { epilogue: Epilogue { activation, ..self.epilogue }, ..self }
    }

    /// Sets the slope of [`Activation::LeakyRelu`] below zero, which is 0.01 by default.
    pub fn negative_slope(self, slope: f32) -> Self {
        Self {
            epilogue: Epilogue { negative_slope: Some(slope.to_bits()), ..self.epilogue },
            ..self
        }
    }

    /// Also stores the argument of the activation, in [`Operand::PreActivation`].
    pub fn pre_activation(self) -> Self {
        Self { epilogue: Epilogue { pre_activation: true, ..self.epilogue }, ..self }
    }

    /// Follows the activation with [`Operand::PostScale`] and [`Operand::PostBias`], as a batch norm
    /// there needs.
    pub fn post_affine(self) -> Self {
        Self { epilogue: Epilogue { post_affine: true, ..self.epilogue }, ..self }
    }

    /// Multiplies dx by the derivative of the activation that made x. Backward-data then reads that
    /// activation's argument from [`Operand::PreActivation`].
    pub fn activation_derivative(self, derivative: Activation) -> Self {
        Self { epilogue: Epilogue { derivative, ..self.epilogue }, ..self }
    }

    /// Also writes the sum of y, as it is stored, for each channel.
    pub fn sum(self) -> Self {
        Self { sums: StandardSums { sum: true, ..self.sums }, ..self }
    }

    /// Also writes the sum of the squares of y, as it is stored, for each channel.
    pub fn sum_of_squares(self) -> Self {
        Self { sums: StandardSums { sum_of_squares: true, ..self.sums }, ..self }
    }

    /// Also writes what batch norm needs: the [sum](Self::sum) and the
    /// [sum of squares](Self::sum_of_squares).
    pub fn statistics(self) -> Self {
        self.sum().sum_of_squares()
    }

    /// Also writes the sum of y, as it is stored, for each image and channel.
    pub fn image_sum(self) -> Self {
        Self { sums: StandardSums { image_sum: true, ..self.sums }, ..self }
    }

    /// Makes backward-weight write dw, and the bias's gradient, in fp32 whatever the inputs' type.
    pub fn fp32_weight_gradient(self) -> Self {
        Self { fp32_weight_gradient: true, ..self }
    }

    /// Switches on whatever reads or writes `operand`, for a caller that lists its tensors. With a
    /// `dtype` of fp32, the parameters or the weight gradient become that too, and beside an 8-bit x,
    /// w and y take any type. No other type has an effect, so compare each with the
    /// [operand table](super::Problem::operand_table).
    pub fn operand(self, operand: Operand, dtype: DType) -> Self {
        let builder = match (operand, dtype) {
            (Operand::W, _) if self.dtypes[0].is_byte() => self.dtype_wei(dtype),
            (Operand::Y, _) if self.dtypes[0].is_byte() => self.dtype_out(dtype),
            (Operand::W, DType::Fp32) => self.fp32_weight_gradient(),
            (Operand::Scale | Operand::Bias, DType::Fp32) => self.fp32_parameters(),
            _ => self,
        };
        match operand {
            Operand::X | Operand::W | Operand::Y | Operand::Declared(_) => builder,
            Operand::Scale => builder.scale(),
            Operand::Bias => builder.bias(),
            Operand::Residual => builder.residual(),
            Operand::PreActivation => builder.pre_activation(),
            Operand::PostScale | Operand::PostBias => builder.post_affine(),
            Operand::Sum => builder.sum(),
            Operand::SumOfSquares => builder.sum_of_squares(),
            Operand::ImageSum => builder.image_sum(),
        }
    }

    /// Computes y, or dx, with a declared epilogue in place of the standard one. A dispatcher finds
    /// those of its instances by name.
    pub fn epilogue(self, epilogue: DeclaredEpilogue) -> Self {
        Self { epilogue: Epilogue { declared: Some(epilogue), ..self.epilogue }, ..self }
    }
}
