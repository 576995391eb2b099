//! The convolution that every result is checked against: one output at a time, in f64.
//!
//! A product of two elements counts as IEEE arithmetic has it. At one output some weights may be
//! idle: they lie over padding, or in backward-data over no element of dy. A kernel either
//! multiplies an idle weight by zero or leaves it out, so if one is NaN or infinite, that output
//! may be NaN in place of the sum of its real products. Backward-weight always multiplies padding.

use tileconv_model::conv::{Axis, Conv};
use tileconv_model::{DType, Math, Op};

use crate::element::least_normal;
use crate::inputs::Inputs;
use crate::tensor::{Index, Tensor};

const CHANNEL: usize = 1;
const WIDTH: usize = 4;

/// A sum of products, with what bounds its rounding error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    /// The sum of the products.
    pub value: f64,
    /// The sum of the products' magnitudes. Matrix units do not normalize a subnormal factor, so
    /// where they may serve, it counts as the least normal number.
    pub magnitudes: f64,
    /// The sum of the squares of the products' magnitudes.
    pub squares: f64,
    /// How many products [underflow](underflows).
    pub underflows: u64,
    /// The least magnitude that a factor other than zero counts with.
    least_factor: f32,
    /// The value of the first factor that stands for zero.
    zero_point: f32,
}

impl Sum {
    fn empty(conv: &Conv) -> Self {
        let least_factor = match (conv.dtype, conv.math) {
            (DType::Fp32, Math::Exact) => 0.0,
            (dtype, _) => least_normal(dtype.multiplied()),
        };
        Self { least_factor, zero_point: conv.zero_point.into(), ..Self::default() }
    }

    #[inline(always)]
    fn add(&mut self, count: u64, a: impl Iterator<Item = f32>, b: impl Iterator<Item = f32>) {
        let floored = |factor: f32| f64::from(factor.abs().max(self.least_factor));
        for (a, b) in a.zip(b).take(count as usize) {
            let a = a - self.zero_point;
            let product = f64::from(a) * f64::from(b);
            let magnitude = if product == 0.0 { 0.0 } else { floored(a) * floored(b) };
            self.value += product;
            self.magnitudes += magnitude;
            self.squares += magnitude * magnitude;
            self.underflows += u64::from(underflows(product));
        }
    }

    /// Padding is zeros that are multiplied, so it turns a NaN or an infinity into NaN.
    fn add_padding(&mut self, count: u64, other: impl Iterator<Item = f32>) {
        self.add(count, std::iter::repeat(0.0), other);
    }
}

/// Whether `product` is below fp32's normal range, and is no subnormal number either.
#[inline(always)]
pub fn underflows(product: f64) -> bool {
    product.abs() < f64::from(f32::MIN_POSITIVE) && f64::from(product as f32) != product
}

/// The convolution alone, at `index` of the written tensor. Idle weights are left out.
pub fn convolve(inputs: &Inputs, index: Index) -> Sum {
    let conv = inputs.problem.conv();
    let tensor = |operand| &inputs.tensors[&operand];
    let (x, w, y) = (conv.x.operand, conv.w.operand, conv.y.operand);
    match conv.op {
        Op::Forward => forward(conv, tensor(x), tensor(w), index),
        Op::BwdData => backward_data(conv, tensor(y), tensor(w), index),
        Op::BwdWeight => backward_weight(conv, tensor(x), tensor(y), index),
    }
}

/// Whether a weight that is idle at `index` of the written tensor is NaN or infinite.
pub fn has_idle_non_finite_weight(inputs: &Inputs, [_, channel, place @ ..]: Index) -> bool {
    let conv = inputs.problem.conv();
    let ([k, c], along, count) = match conv.op {
        Op::Forward => ([channel, 0], CHANNEL, conv.group_inputs()),
        Op::BwdData => (first_weight(conv, channel), 0, conv.group_outputs()),
        Op::BwdWeight => return false,
    };
    let element = if conv.op == Op::Forward { input } else { reader };
    let is_idle =
        |tap: &[u64; 3]| (0..3).any(|a| element(&conv.axes[a], place[a], tap[a]).is_none());
    grid(conv.axes.map(|axis| axis.filter)).filter(is_idle).any(|[td, th, tw]| {
        let weights = inputs.tensors[&conv.w.operand].walk([k, c, td, th, tw], along, 1);
        weights.take(count as usize).any(|weight| !weight.is_finite())
    })
}

fn forward(conv: &Conv, x: &Tensor, w: &Tensor, [n, k, od, oh, ow]: Index) -> Sum {
    let [depth, height, width] = &conv.axes;
    let channels = conv.group_inputs();
    let c = k / conv.group_outputs() * channels;
    let mut sum = Sum::empty(conv);
    for td in 0..depth.filter {
        for th in 0..height.filter {
            let row = input(depth, od, td).zip(input(height, oh, th));
            for tw in 0..width.filter {
                if let Some(((id, ih), iw)) = row.zip(input(width, ow, tw)) {
                    let weights = w.walk([k, 0, td, th, tw], CHANNEL, 1);
                    sum.add(channels, x.walk([n, c, id, ih, iw], CHANNEL, 1), weights);
                }
            }
        }
    }
    sum
}

fn backward_data(conv: &Conv, dy: &Tensor, w: &Tensor, [n, c, id, ih, iw]: Index) -> Sum {
    let [depth, height, width] = &conv.axes;
    let channels = conv.group_outputs();
    let [k, c] = first_weight(conv, c);
    let mut sum = Sum::empty(conv);
    for (td, od) in readers(depth, id) {
        for (th, oh) in readers(height, ih) {
            for (tw, ow) in readers(width, iw) {
                let gradients = dy.walk([n, k, od, oh, ow], CHANNEL, 1);
                sum.add(channels, gradients, w.walk([k, c, td, th, tw], 0, 1));
            }
        }
    }
    sum
}

fn backward_weight(conv: &Conv, x: &Tensor, dy: &Tensor, [k, c, td, th, tw]: Index) -> Sum {
    let [depth, height, width] = &conv.axes;
    let c = k / conv.group_outputs() * conv.group_inputs() + c;
    // In every row, outputs `first..end` read x at this tap, and the others read padding.
    let reaching = |padded: u64| {
        padded.saturating_sub(tw * width.dilation).div_ceil(width.stride).min(width.output)
    };
    let (first, end) = (reaching(width.pad), reaching(width.pad + width.input));
    let mut sum = Sum::empty(conv);
    for [n, od, oh] in grid([conv.batch(), depth.output, height.output]) {
        let gradients = |ow| dy.walk([n, k, od, oh, ow], WIDTH, 1);
        match (input(depth, od, td), input(height, oh, th), input(width, first, tw)) {
            (Some(d), Some(h), Some(w)) => {
                sum.add_padding(first, gradients(0));
                sum.add(
                    end - first,
                    x.walk([n, c, d, h, w], WIDTH, width.stride),
                    gradients(first),
                );
                sum.add_padding(width.output - end, gradients(end));
            }
            _ => sum.add_padding(width.output, gradients(0)),
        }
    }
    sum
}

/// The element of x that `tap` of `output` reads, unless that is padding.
fn input(axis: &Axis, output: u64, tap: u64) -> Option<u64> {
    let padded = output * axis.stride + tap * axis.dilation;
    padded.checked_sub(axis.pad).filter(|&input| input < axis.input)
}

/// The element of y for which `tap` reads `input`, if there is one.
fn reader(axis: &Axis, input: u64, tap: u64) -> Option<u64> {
    let start = (input + axis.pad).checked_sub(tap * axis.dilation)?;
    let output = start / axis.stride;
    (output * axis.stride == start && output < axis.output).then_some(output)
}

/// Each tap that reads `input`, with the element of y for which it does.
fn readers(axis: &Axis, input: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..axis.filter).filter_map(move |tap| Some((tap, reader(axis, input, tap)?)))
}

/// The two channel coordinates of the first weight that feeds `channel` of dx.
fn first_weight(conv: &Conv, channel: u64) -> [u64; 2] {
    [channel / conv.group_inputs() * conv.group_outputs(), channel % conv.group_inputs()]
}

fn grid([a, b, c]: [u64; 3]) -> impl Iterator<Item = [u64; 3]> {
    (0..a).flat_map(move |i| (0..b).flat_map(move |j| (0..c).map(move |k| [i, j, k])))
}
