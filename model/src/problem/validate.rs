//! Checking a description, and bringing it into the form that kernels see.

use super::builder::Placement;
use super::{Problem, ProblemBuilder, ProblemError};
use crate::conv::{Axis, Epilogue, View};
use crate::sums::StandardSums;
use crate::{Activation, Conv, DType, Layout, Math, Op, Operand};

const AXIS_NAMES: [&str; 3] = ["depth", "height", "width"];

impl ProblemBuilder {
    /// Checks the description and returns its problem in direction `op`.
    pub fn build(&self, op: Op) -> Result<Problem, ProblemError> {
        let rank = self.x_shape.len();
        if !(3..=5).contains(&rank) {
            return Err(ProblemError::Rank(rank));
        }
        self.check_types(op)?;
        self.check_options(op)?;
        let x_shape = self.five("the shape of x", &self.x_shape, 1)?;
        let w_shape = self.five("the shape of w", &self.w_shape, 1)?;
        let y_channels = self.y_channels(x_shape, w_shape)?;
        let axes = self.axes(x_shape, w_shape)?;
        let [d, h, w] = axes.map(|axis| if self.transposed { axis.input } else { axis.output });

        let x = self.view(Operand::X, x_shape)?;
        let y = self.view(Operand::Y, [x_shape[0], y_channels, d, h, w])?;
        let (x, y, kernel_op) = match (self.transposed, op) {
            (false, _) => (x, y, op),
            (true, Op::Forward) => (y, x, Op::BwdData),
            (true, Op::BwdData) => (y, x, Op::Forward),
            (true, Op::BwdWeight) => (y, x, op),
        };
        let widens = self.fp32_weight_gradient && op == Op::BwdWeight;
        let [dtype, dense_dtype, output_dtype] = self.dtypes;
        let conv = Conv {
            op: kernel_op,
            dtype,
            dense_dtype,
            zero_point: self.zero_point,
            output_dtype: if widens { DType::Fp32 } else { output_dtype },
            math: self.math,
            groups: self.groups,
            axes: axes.map(simplified),
            x,
            w: self.view(Operand::W, w_shape)?,
            y,
            epilogue: self.simplified_epilogue(op),
            standard_sums: self.sums(op),
            alignment: Conv::FULL_ALIGNMENT,
        };
        if conv.output().overlaps_itself() {
            return Err(ProblemError::OutputOverlapsItself(op.output()));
        }
        check_sum_fits(&conv)?;
        Ok(Problem { op, dims: rank - 2, conv })
    }

    /// The sums that direction `op` computes.
    fn sums(&self, op: Op) -> StandardSums {
        let bias_gradient = self.epilogue.bias && op == Op::BwdWeight;
        let fp32_bias = bias_gradient && self.epilogue.fp32_parameters;
        match op {
            Op::Forward => self.sums,
            _ => StandardSums { bias_gradient, fp32_bias, ..StandardSums::default() },
        }
    }

    fn check_types(&self, op: Op) -> Result<(), ProblemError> {
        let dtype = self.dtypes[0];
        DType::mismatch(self.dtypes).map(ProblemError::Types).map_or(Ok(()), Err)?;
        let has_more = self.epilogue.declared.is_some() || self.sums != StandardSums::default();
        Err(match () {
            () if self.math == Math::Tf32 && dtype != DType::Fp32 => ProblemError::Tf32(dtype),
            () if self.zero_point != 0 && dtype != DType::Int8 => ProblemError::ZeroPoint(dtype),
            () if dtype.is_byte() && op != Op::Forward => ProblemError::ByteGradient { dtype, op },
            () if dtype.is_byte() && has_more => ProblemError::ByteEpilogue(dtype),
            () => return Ok(()),
        })
    }

    fn check_options(&self, op: Op) -> Result<(), ProblemError> {
        let has_terms = Epilogue { declared: None, ..self.epilogue } != Epilogue::default()
            || self.sums != StandardSums::default();
        match (self.epilogue.declared, op) {
            (Some(declared), _) if has_terms => return Err(ProblemError::TwoEpilogues(declared)),
            (Some(declared), Op::BwdWeight) => {
                return Err(ProblemError::EpilogueOnWeights(declared));
            }
            // With a scale, dy would not be the gradient of both the convolution and the bias.
            _ if self.epilogue.scale && op != Op::Forward => {
                return Err(ProblemError::EpilogueNotForward(op));
            }
            _ => {}
        }
        let Epilogue { activation, derivative, negative_slope, .. } = self.epilogue;
        let is_leaky = [activation, derivative].contains(&Activation::LeakyRelu);
        if negative_slope.is_some() && !(is_leaky && self.epilogue.slope().is_finite()) {
            return Err(ProblemError::NegativeSlope);
        }
        if !self.transposed && self.output_padding.iter().flatten().any(|&pad| pad != 0) {
            return Err(ProblemError::OutputPaddingNotTransposed);
        }
        match self.placements.keys().find(|o| !matches!(o, Operand::X | Operand::W | Operand::Y)) {
            Some(&operand) => Err(ProblemError::FixedLayout(operand)),
            None => Ok(()),
        }
    }

    /// The terms of direction `op`. Options that have no effect there are dropped, so that equal
    /// problems compare equal.
    fn simplified_epilogue(&self, op: Op) -> Epilogue {
        let own = self.epilogue.in_direction(op);
        let Epilogue { scale, bias, fp32_parameters, activation, derivative, .. } = own;
        let dtype = self.dtypes[0];
        let fp32_parameters =
            (fp32_parameters || dtype.is_byte()) && (scale || bias) && dtype != DType::Fp32;
        let is_leaky = [activation, derivative].contains(&Activation::LeakyRelu);
        Epilogue { fp32_parameters, negative_slope: own.negative_slope.filter(|_| is_leaky), ..own }
    }

    fn y_channels(&self, x_shape: [u64; 5], w_shape: [u64; 5]) -> Result<u64, ProblemError> {
        let groups = positive(self.groups, || "the number of groups".into())?;
        let per_group = |channels: u64, operand: Operand| {
            positive(channels, || format!("the number of channels of {operand}"))?;
            match channels % groups {
                0 => Ok(channels / groups),
                _ => Err(ProblemError::Groups { groups, channels, operand }),
            }
        };
        let width = per_group(x_shape[1], Operand::X)?;
        let (dimension, expected, channels) = match self.transposed {
            false => (1, width, w_shape[0]),
            true => (0, x_shape[1], w_shape[1].saturating_mul(groups)),
        };
        if w_shape[dimension] != expected {
            let actual = w_shape[dimension];
            return Err(ProblemError::WeightShape { dimension, actual, expected });
        }
        per_group(channels, Operand::Y).map(|_| channels)
    }

    fn axes(&self, x_shape: [u64; 5], w_shape: [u64; 5]) -> Result<[Axis; 3], ProblemError> {
        let stride = self.three("the stride", &self.stride, 1)?;
        let dilation = self.three("the dilation", &self.dilation, 1)?;
        let before = self.three("the padding", &self.pad_before, 0)?;
        let after = self.three("the padding", &self.pad_after, 0)?;
        let extra = self.three("the output padding", &self.output_padding, 0)?;

        let mut axes = [Axis::UNIT; 3];
        for (a, axis) in AXIS_NAMES.into_iter().enumerate() {
            let named = |what: &'static str| move || format!("the {what} along the {axis}");
            let extent = positive(x_shape[a + 2], named("extent of x"))?;
            let filter = positive(w_shape[a + 2], named("filter size"))?;
            let stride = positive(stride[a], named("stride"))?;
            let dilation = positive(dilation[a], named("dilation"))?;
            let padding = bounded(before[a].saturating_add(after[a]), named("padding"))?;
            let window = bounded((filter - 1).saturating_mul(dilation), named("filter"))? + 1;
            let (input, output) = if self.transposed {
                let limit = stride.max(dilation) - 1;
                if extra[a] > limit {
                    return Err(ProblemError::OutputPadding { axis, value: extra[a], limit });
                }
                let start = bounded((extent - 1).saturating_mul(stride), named("extent of y"))?;
                match (start + window + extra[a]).saturating_sub(padding) {
                    0 => return Err(ProblemError::NoOutput(axis)),
                    grown => (grown, extent),
                }
            } else {
                let input = extent + padding;
                let error = ProblemError::FilterTooLarge { axis, filter: window, input };
                (extent, input.checked_sub(window).ok_or(error)? / stride + 1)
            };
            axes[a] = Axis { input, output, filter, stride, dilation, pad: before[a] };
        }
        Ok(axes)
    }

    fn view(&self, operand: Operand, shape: [u64; 5]) -> Result<View, ProblemError> {
        let elements = shape.iter().fold(1_u64, |n, &extent| n.saturating_mul(extent.max(1)));
        bounded(elements, || format!("the size of {operand}"))?;
        let [_, c, d, h, w] = shape;
        let strides = match self.placements.get(&operand) {
            // With one channel or one pixel, or with no image, both layouts mean the same.
            None if c > 1 && d * h * w > 1 && shape[0] > 0 => {
                return Err(match self.placements.is_empty() {
                    true => ProblemError::NoLayout(operand),
                    false => ProblemError::NoLayoutOf(operand),
                });
            }
            None | Some(Placement::Packed(Layout::Nhwc)) => {
                View::channels_last(operand, shape).strides
            }
            Some(Placement::Packed(Layout::Nchw)) => [c * d * h * w, d * h * w, h * w, w, 1],
            Some(Placement::Packed(Layout::Strided)) => {
                return Err(ProblemError::StridesMissing(operand));
            }
            Some(Placement::Strides(strides)) => {
                self.five(&format!("the strides of {operand}"), strides, 0)?
            }
        };
        let strides: [u64; 5] = std::array::from_fn(|a| if shape[a] > 1 { strides[a] } else { 0 });
        let reach = |a: usize| shape[a].saturating_sub(1).saturating_mul(strides[a]);
        let span = (0..5).map(reach).fold(1, u64::saturating_add);
        bounded(span, || format!("the span of {operand}"))?;
        Ok(View { operand, shape, strides })
    }

    /// Widens a list with a value for each dimension of x to five dimensions.
    fn five(&self, what: &str, values: &[u64], absent: u64) -> Result<[u64; 5], ProblemError> {
        check_length(what, values, self.x_shape.len())?;
        let [d, h, w] = right_aligned(&values[2..], absent);
        Ok([values[0], values[1], d, h, w])
    }

    /// Widens a list with a value for each spatial dimension to three.
    fn three(
        &self,
        what: &str,
        values: &Option<Vec<u64>>,
        absent: u64,
    ) -> Result<[u64; 3], ProblemError> {
        let Some(values) = values else { return Ok([absent; 3]) };
        check_length(what, values, self.x_shape.len() - 2)?;
        Ok(right_aligned(values, absent))
    }
}

/// Refuses an int8 problem whose sums could leave int32, where they would wrap around.
fn check_sum_fits(conv: &Conv) -> Result<(), ProblemError> {
    let largest =
        u64::from(conv.zero_point.abs_diff(i8::MIN).max(conv.zero_point.abs_diff(i8::MAX)));
    let limit = i32::MAX as u64 / (largest * u64::from(i8::MIN.unsigned_abs()));
    match conv.terms() {
        terms if conv.dtype == DType::Int8 && terms > limit => {
            Err(ProblemError::SumTooLong { terms, limit })
        }
        _ => Ok(()),
    }
}

/// Drops a dilation or stride that has no effect, so that more instances apply.
fn simplified(axis: Axis) -> Axis {
    let dilation = if axis.filter == 1 { 1 } else { axis.dilation };
    let stride = if axis.output == 1 && axis.input == 1 { 1 } else { axis.stride };
    Axis { dilation, stride, ..axis }
}

fn right_aligned(values: &[u64], absent: u64) -> [u64; 3] {
    let mut all = [absent; 3];
    all[3 - values.len()..].copy_from_slice(values);
    all
}

fn check_length(what: &str, values: &[u64], expected: usize) -> Result<(), ProblemError> {
    match values.len() {
        actual if actual == expected => Ok(()),
        actual => Err(ProblemError::Length { what: what.to_owned(), actual, expected }),
    }
}

fn bounded(value: u64, what: impl Fn() -> String) -> Result<u64, ProblemError> {
    if value <= Problem::MOST_ELEMENTS { Ok(value) } else { Err(ProblemError::TooLarge(what())) }
}

fn positive(value: u64, what: impl Fn() -> String) -> Result<u64, ProblemError> {
    if value == 0 { Err(ProblemError::Zero(what())) } else { bounded(value, what) }
}
