//! The terms of the standard epilogue, which a problem switches on and off.

use super::{DeclaredEpilogue, InputKind};
use crate::{Activation, Op, Operand};

/// What is fused into the store: a declared epilogue, or else the standard one.
///
/// ```text
/// v  = alpha * scale * conv + beta * old + bias + residual
/// y  = activation(v) * post_scale + post_bias + residual
/// dx = v * derivative(pre_activation) + residual
/// ```
///
/// The residual is added in one of its two places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Epilogue {
    /// Whether the convolution is multiplied by a scale for each channel.
    pub scale: bool,
    /// Whether a bias is added.
    pub bias: bool,
    /// Whether the scale and the bias are fp32 beside tensors of another type.
    pub fp32_parameters: bool,
    /// Whether a residual is added.
    pub residual: bool,
    /// Whether the residual is added last, and not before the activation.
    pub residual_after: bool,
    /// Whether the value before the activation is stored too.
    pub pre_activation: bool,
    /// The function that is applied to y.
    pub activation: Activation,
    /// The function whose derivative multiplies dx.
    pub derivative: Activation,
    /// The bits of [LeakyReLU's slope](Self::slope), if the problem states one.
    pub negative_slope: Option<u32>,
    /// Whether a scale and a bias for each channel follow the activation.
    pub post_affine: bool,
    /// The declared epilogue. With one, the other fields have their defaults.
    pub declared: Option<DeclaredEpilogue>,
}

impl Epilogue {
    /// LeakyReLU's slope below zero. The default is PyTorch's.
    pub fn slope(self) -> f32 {
        self.negative_slope.map_or(0.01, f32::from_bits)
    }

    /// Whether dx is multiplied by a derivative.
    pub fn has_derivative(self) -> bool {
        self.derivative != Activation::Identity
    }

    /// The part of the epilogue that direction `op` can take.
    pub fn in_direction(self, op: Op) -> Self {
        let Self { residual, residual_after, derivative, negative_slope, declared, .. } = self;
        let bare = Self { declared, ..Self::default() };
        match op {
            Op::Forward => Self { derivative: Activation::Identity, ..self },
            Op::BwdData if self.has_derivative() => {
                Self { residual, residual_after, derivative, negative_slope, ..bare }
            }
            Op::BwdData => bare,
            Op::BwdWeight => Self::default(),
        }
    }

    /// The epilogue's operands, besides the output.
    pub fn operands(self) -> impl Iterator<Item = Operand> {
        let terms = Operand::TERMS.into_iter().filter(move |term| match term {
            Operand::Scale => self.scale,
            Operand::Bias => self.bias,
            Operand::Residual => self.residual,
            Operand::PreActivation => self.pre_activation || self.has_derivative(),
            _ => self.post_affine,
        });
        terms.chain(self.declared.into_iter().flat_map(|declared| declared.operands()))
    }

    /// Whether the epilogue reads an operand of this kind.
    pub fn reads(self, kind: InputKind) -> bool {
        match (self.declared, kind) {
            (Some(declared), _) => declared.reads(kind),
            (None, InputKind::Channel) => self.scale || self.bias || self.post_affine,
            (None, InputKind::Tensor) => self.residual || self.has_derivative(),
            (None, InputKind::Scalar | InputKind::ImageChannel) => false,
        }
    }

    /// Whether the epilogue finds an operand by the channel of the output.
    pub fn follows_channels(self) -> bool {
        self.reads(InputKind::Channel) || self.reads(InputKind::ImageChannel)
    }

    /// Whether there is a term between the bias and the activation, and one after the activation.
    /// Kernels cannot apply these to their accumulators as they lie.
    pub fn late_terms(self) -> [bool; 2] {
        let before = self.residual && !self.residual_after;
        [
            before || self.pre_activation || self.has_derivative(),
            self.residual_after || self.post_affine,
        ]
    }

    /// Whether the epilogue is at most a scale, a bias and an activation that only clamps. All
    /// kernels apply that to their accumulators, and then store those as if there were no epilogue.
    pub fn is_early(self) -> bool {
        self.declared.is_none()
            && self.activation <= Activation::Relu6
            && self.late_terms() == [false; 2]
    }
}
