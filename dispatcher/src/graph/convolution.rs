//! The attributes of a convolution node, and the dims that they imply.

use super::{GraphError, Tensor};
use crate::{DType, Math, Op, Operand, Problem, ProblemBuilder};

/// The attributes of a convolution node. Lists hold one value for each spatial dimension, outermost
/// first. The default has no padding, and a stride and a dilation of 1.
///
/// See the example of [`Graph`](super::Graph).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Convolution {
    before: Option<Vec<u64>>,
    after: Option<Vec<u64>>,
    stride: Option<Vec<u64>>,
    dilation: Option<Vec<u64>>,
    groups: Option<u64>,
    math: Math,
    pub(super) zero_point: i8,
}

impl Convolution {
    /// Pads both sides of each axis alike.
    pub fn padding(self, padding: &[u64]) -> Self {
        self.padding_sides(padding, padding)
    }

    /// Pads the two sides of each axis separately.
    pub fn padding_sides(self, before: &[u64], after: &[u64]) -> Self {
        Self { before: Some(before.to_vec()), after: Some(after.to_vec()), ..self }
    }

    /// Sets the step between outputs.
    pub fn stride(self, stride: &[u64]) -> Self {
        Self { stride: Some(stride.to_vec()), ..self }
    }

    /// Sets the step between taps.
    pub fn dilation(self, dilation: &[u64]) -> Self {
        Self { dilation: Some(dilation.to_vec()), ..self }
    }

    /// Sets the number of groups. By default it follows from the channels of x and w, and is 1 if
    /// the dims of one of them are to be inferred.
    pub fn groups(self, groups: u64) -> Self {
        Self { groups: Some(groups), ..self }
    }

    /// Allows TF32 in an fp32 graph.
    pub fn math(self, math: Math) -> Self {
        Self { math, ..self }
    }

    /// Sets the value that stands for zero in the first input of an int8 graph, and in its padding.
    pub fn zero_point(self, zero_point: i8) -> Self {
        Self { zero_point, ..self }
    }

    /// The problem between tensors of these dims, which are as many for both and at least 3.
    pub(super) fn builder(&self, dtype: DType, x: &[u64], w: &[u64]) -> ProblemBuilder {
        let list = |given: &Option<Vec<u64>>, or| given.clone().unwrap_or(vec![or; x.len() - 2]);
        Problem::builder(dtype, x, w)
            .groups(self.groups.unwrap_or((x[1] / w[1].max(1)).max(1)))
            .padding_sides(&list(&self.before, 0), &list(&self.after, 0))
            .stride(&list(&self.stride, 1))
            .dilation(&list(&self.dilation, 1))
            .math(self.math)
    }

    /// The transposed layer that joins the tensors of `bare`, with x and y in each other's place.
    pub(super) fn transposed_builder(&self, bare: &Problem) -> ProblemBuilder {
        let [x, w, y] = [Operand::X, Operand::W, Operand::Y].map(|operand| bare.shape(operand));
        let at = |list: &Option<Vec<u64>>, axis: usize, or| list.as_ref().map_or(or, |l| l[axis]);
        // What the last window leaves of the padded x.
        let left_over = |axis: usize| {
            let padded = x[2 + axis] + at(&self.before, axis, 0) + at(&self.after, axis, 0);
            let window = (w[2 + axis] - 1) * at(&self.dilation, axis, 1) + 1;
            (padded - window) % at(&self.stride, axis, 1)
        };
        self.builder(bare.dtype(), &y, &w)
            .transposed()
            .groups(x[1] / w[1])
            .output_padding(&Vec::from_iter((0..bare.dims()).map(left_over)))
            .strides_of(Operand::X, &bare.strides(Operand::Y))
            .strides_of(Operand::W, &bare.strides(Operand::W))
            .strides_of(Operand::Y, &bare.strides(Operand::X))
    }

    /// The dims of `gradient`, from those of dy and of the `other` input. Attributes that make no
    /// convolution give dims that make none either, for the problem's builder to refuse.
    pub(super) fn gradient_dims(
        &self,
        op: Op,
        dy: &[u64],
        other: &[u64],
        gradient: &Tensor,
    ) -> Result<Vec<u64>, GraphError> {
        let groups = self.groups.unwrap_or(1).max(1);
        let mut dims = match op {
            Op::BwdData => vec![dy[0], other[1].saturating_mul(groups)],
            _ => vec![dy[1], other[1] / groups],
        };
        for dimension in 2..dy.len() {
            let at = |list: &Option<Vec<u64>>, least: u64| {
                let given = list.as_ref().and_then(|list| list.get(dimension - 2));
                given.map_or(least, |&value| value.max(least))
            };
            let (stride, dilation) = (at(&self.stride, 1), at(&self.dilation, 1));
            let padding = at(&self.before, 0).saturating_add(at(&self.after, 0));
            // The last window starts here, and ends within one stride of the padded input's end.
            let start = dy[dimension].saturating_sub(1).saturating_mul(stride);
            let (least, most) = if op == Op::BwdData {
                let window = other[dimension].saturating_sub(1).saturating_mul(dilation);
                let end = start.saturating_add(window);
                let unpadded = |slack| end.saturating_add(slack).saturating_sub(padding).max(1);
                (unpadded(1), unpadded(stride))
            } else {
                let room = other[dimension].saturating_add(padding).saturating_sub(start);
                (
                    room.saturating_sub(stride).div_ceil(dilation) + 1,
                    room.saturating_sub(1) / dilation + 1,
                )
            };
            if least < most {
                return Err(GraphError::Ambiguous {
                    tensor: gradient.name.clone(),
                    dimension,
                    least,
                    most,
                });
            }
            dims.push(most);
        }
        Ok(dims)
    }
}
