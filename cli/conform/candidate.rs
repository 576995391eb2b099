//! Turns drawn sizes into a whole case: layouts, transposition and epilogue.

use strum::VariantArray;
use tileconv::check::Data;
use tileconv::{Activation, DType, Layout, Math, Op, Operand};
use tileconv_model::TensorType;

use super::scenario::{Feature, Reading};
use super::shapes::{Channels, Draw};
use crate::case::{Case, Extras};
use crate::driver::{Placement, Spec};
use crate::terms::Terms;
use crate::types::Types;

const TENSORS: [Operand; 3] = [Operand::X, Operand::W, Operand::Y];

impl Draw<'_> {
    /// A valid case that matches the instance's signature, or `None` after an unlucky draw.
    pub fn candidate(mut self, reading: Reading) -> Option<Case> {
        let Channels { groups, inputs, outputs } = self.channels(reading);
        let (batch, axes) = self.space(reading);
        let mut spec = Spec {
            dtype: self.instance.dtype.class(),
            ops: vec![self.instance.op],
            batch,
            in_channels: groups * inputs,
            out_channels: groups * outputs,
            groups,
            axes,
            transposed: false,
            bias: false,
            math: None,
            placements: TENSORS.map(|operand| (operand, self.packing())).into(),
        };
        // Backward-data kernels meet an activation as the forward of a transposed convolution, and
        // a derivative as they are.
        let is_activated = self.has(Feature::Clamp)
            || self.has(Feature::Sums)
            || self.has(Feature::Epilogue) && self.rng.bool();
        let is_transposed = match self.instance.dtype.is_byte() {
            true => self.instance.op == Op::BwdData,
            false => {
                self.has(Feature::Transposed) || is_activated && self.instance.op == Op::BwdData
            }
        };
        if is_transposed {
            transpose(&mut spec);
        }
        let op = spec.ops[0];
        let extras = self.extras(op);
        let packed = Case::new(&spec, op, extras).ok()?.problem;
        for (&operand, placement) in &mut spec.placements {
            let overlaps = self.has(Feature::Overlap) && operand != op.output();
            if overlaps || self.has(Feature::Gaps) {
                *placement = self.strides(placement, &packed.shape(operand), overlaps);
            }
        }
        Case::new(&spec, op, extras).ok()
    }

    fn packing(&mut self) -> Placement {
        match self.instance.layout {
            Layout::Nhwc => Placement::ChannelsLast,
            Layout::Strided if self.rng.bool() => Placement::ChannelsLast,
            Layout::Nchw | Layout::Strided => Placement::ChannelsFirst,
        }
    }

    /// Strides in the order of `packing`, some of them longer than packed, or else shorter.
    fn strides(&mut self, packing: &Placement, shape: &[u64], overlaps: bool) -> Placement {
        let mut order: Vec<_> = (0..shape.len()).collect();
        if *packing == Placement::ChannelsLast {
            order[1..].rotate_left(1);
        }
        let mut strides = vec![0; shape.len()];
        let mut stride =
            if self.instance.layout == Layout::Strided { self.pick(&[1, 2]) } else { 1 };
        for axis in order.into_iter().rev() {
            strides[axis] = stride;
            let change = self.granule * self.rng.u64(..=2);
            let span = stride * shape[axis].max(1);
            stride = if overlaps { span.saturating_sub(change) } else { span + change };
        }
        Placement::Strides(strides)
    }

    fn extras(&mut self, op: Op) -> Extras {
        let mut extras = Extras { tf32: self.instance.math == Math::Tf32, ..Extras::default() };
        extras.epilogue = self.instance.epilogue;
        if extras.epilogue.is_none() {
            self.draw_standard_epilogue(op, &mut extras);
        }
        if self.instance.dtype.is_byte() {
            self.draw_types(&mut extras);
        }
        if self.has(Feature::NoWorkspace) {
            extras.workspace_limit = Some(0);
        }
        extras.misalign = self.has(Feature::Misaligned);
        extras
    }

    /// The types of an 8-bit problem, its zero point, and an alpha that suits them.
    fn draw_types(&mut self, extras: &mut Extras) {
        let (shared, data) = (self.instance.dtype, self.scenario.data);
        let inputs = Vec::from_iter(
            DType::VARIANTS.iter().copied().filter(|each| each.class() == shared.class()),
        );
        // A wide output hides no wrong term behind its rounding.
        let is_wide =
            self.scenario.features.is_empty() && data != Data::Random || self.rng.u8(..3) == 0;
        let wide = [if shared.is_integer() { DType::Int32 } else { DType::Fp32 }];
        let offered = [&inputs[..], &inputs[..], if is_wide { &wide } else { DType::VARIANTS }];
        let [dtype_in, dtype_wei, dtype_out] = std::array::from_fn(|i| {
            Some(match self.instance.dtypes[i] {
                TensorType::Any => self.pick(offered[i]),
                stated => stated.or(shared),
            })
        });
        let zero_point = match shared {
            DType::Int8 if data.is_exact() => self.pick(&[0, 0, 3, -3]),
            DType::Int8 => self.pick(&[0, 5, i8::MIN, i8::MAX]),
            _ => 0,
        };
        extras.types = Types { dtype_in, dtype_wei, dtype_out, zero_point };
        // Random int8 factors would saturate every narrow output.
        if shared.is_integer() && data == Data::Random {
            extras.alpha /= 4096.0;
        }
    }

    fn draw_standard_epilogue(&mut self, op: Op, extras: &mut Extras) {
        let data = self.scenario.data;
        let scalars: &[f32] = if data.is_exact() { &[2.0, -1.0, 0.5, 3.0] } else { &[0.3, -1.7] };
        if self.has(Feature::Scale) {
            extras.alpha = self.pick(scalars);
        }
        if self.has(Feature::Bilinear) {
            (extras.alpha, extras.beta) = (self.pick(&[1.0, scalars[0]]), self.pick(scalars));
        }
        if self.has(Feature::Epilogue) && op != Op::BwdWeight {
            extras.terms = self.terms(op);
        }
        if self.has(Feature::Clamp) && op == Op::Forward {
            let activation = self.pick(&[Activation::Relu, Activation::Relu6, Activation::Relu6]);
            let [scale, fp32_parameters] = [self.rng.bool(), self.rng.bool()];
            let terms =
                Terms { scale, bias: true, fp32_parameters, activation, ..Terms::default() };
            (extras.terms, extras.beta) = (terms, 0.0);
        }
        let terms = &mut extras.terms;
        if self.has(Feature::Sums) && op == Op::Forward {
            (terms.sum, terms.image_sum) =
                self.pick(&[(true, false), (true, false), (false, true), (true, true)]);
            terms.sum_of_squares = terms.sum;
        }
        terms.bias |= self.has(Feature::Sums) && op == Op::BwdWeight;
        terms.fp32_weight_gradient = self.has(Feature::Widened);
    }

    /// Terms of the standard epilogue for forward or backward-data. On integers they are exact.
    fn terms(&mut self, op: Op) -> Terms {
        use Activation::*;
        let is_bare = self.rng.u8(..4) == 0;
        let function = self.pick(match self.scenario.data {
            Data::Integers => &[Identity, Relu, Relu6, LeakyRelu],
            Data::Random => &[Silu, Gelu, Hardswish, Sigmoid, GeluTanh],
            _ if is_bare => &[Identity],
            _ => Activation::VARIANTS,
        });
        let (residual, residual_after) = self.pick(&[(true, false), (false, true), (false, false)]);
        let negative_slope = (function == LeakyRelu).then(|| self.pick(&[0.25, -2.0]));
        let shared = Terms { residual, residual_after, negative_slope, ..Terms::default() };
        match (op, function) {
            (Op::Forward, activation) => Terms {
                scale: self.rng.bool(),
                bias: self.rng.u8(..4) > 0,
                fp32_parameters: self.rng.bool(),
                pre_activation: self.rng.u8(..3) == 0,
                post_affine: self.rng.u8(..3) == 0,
                activation,
                ..shared
            },
            (_, Identity) => Terms::default(),
            (_, activation_derivative) => Terms { activation_derivative, ..shared },
        }
    }
}

/// Describes the same launch as a transposed convolution, in which x and y change places.
fn transpose(spec: &mut Spec) {
    spec.transposed = true;
    (spec.in_channels, spec.out_channels) = (spec.out_channels, spec.in_channels);
    spec.ops[0] = match spec.ops[0] {
        Op::Forward => Op::BwdData,
        Op::BwdData => Op::Forward,
        Op::BwdWeight => Op::BwdWeight,
    };
    for axis in &mut spec.axes {
        let travel =
            axis.extent + axis.pad + axis.pad_after - 1 - (axis.filter - 1) * axis.dilation;
        (axis.extent, axis.output_pad) = (travel / axis.stride + 1, travel % axis.stride);
    }
}
