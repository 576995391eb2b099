//! The terms of the standard epilogue that a call asks for.

use tileconv::{Activation, Op, Operand, ProblemBuilder};

/// A method that adds one term to a description.
type Switch = fn(ProblemBuilder) -> ProblemBuilder;

/// What a call computes besides the plain convolution. It is small, and part of a route's key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    /// One bit for the index of each operand that is read or written besides x, w and y.
    operands: u32,
    /// In backward-data, the activation whose derivative multiplies dx.
    activation: Activation,
    /// The bits of LeakyReLU's factor for negative values.
    negative_slope: u32,
    /// Whether the residual is added after the activation.
    residual_after: bool,
    /// Whether the scale and the bias are fp32 whatever the layer's type; in backward-weight,
    /// whether the gradients are.
    fp32: bool,
}

impl Terms {
    /// The terms that have no operand.
    pub fn new(activation: Activation, slope: f32, residual_after: bool, fp32: bool) -> Self {
        Self { operands: 0, activation, negative_slope: slope.to_bits(), residual_after, fp32 }
    }

    pub fn with(self, operands: impl IntoIterator<Item = Operand>) -> Self {
        let add = |bits, operand: Operand| bits | 1 << operand.index();
        Self { operands: operands.into_iter().fold(self.operands, add), ..self }
    }

    pub fn has(&self, operand: Operand) -> bool {
        self.operands & 1 << operand.index() != 0
    }

    /// Adds the terms to the description of a layer, for the direction `op`.
    pub fn describe(&self, builder: ProblemBuilder, op: Op) -> ProblemBuilder {
        use {Operand::*, ProblemBuilder as B};
        let builder = match op {
            Op::BwdData => builder.activation_derivative(self.activation),
            _ => builder.activation(self.activation),
        };
        let builder = match self.activation {
            Activation::LeakyRelu => builder.negative_slope(f32::from_bits(self.negative_slope)),
            _ => builder,
        };
        let switches: [(bool, Switch); _] = [
            (self.has(Scale), B::scale),
            (self.has(Bias), B::bias),
            (self.has(PostScale) || self.has(PostBias), B::post_affine),
            (self.has(Residual), if self.residual_after { B::residual_after } else { B::residual }),
            (self.has(PreActivation) && op == Op::Forward, B::pre_activation),
            (self.has(Sum), B::sum),
            (self.has(SumOfSquares), B::sum_of_squares),
            (self.has(ImageSum), B::image_sum),
            (self.fp32, B::fp32_parameters),
            (self.fp32, B::fp32_weight_gradient),
        ];
        switches
            .into_iter()
            .fold(builder, |builder, (on, add)| if on { add(builder) } else { builder })
    }
}
