//! The parameter of `implicit_gemm::convolve`.

use super::product::{Product, Walk};
use crate::prelude::*;

kernel_struct! {
    /// Tap `t` of pixel `p` reads coordinate `p * pixel_step + t * tap_step` from an origin that
    /// the kernel derives from the padding and its phase.
    GemmAxis {
        pixels: Divisor,
        taps: Divisor,
        /// The taps of a phase whose first tap is `long_phases` or later.
        fewer_taps: Divisor,
        phases: Divisor,
        stride: Divisor,
        gathered_extent: i64,
        own_extent: i64,
        pixel_step: i64,
        tap_step: i64,
        pad: i64,
        dilation: i64,
        tap_period: i64,
        /// The taps that can be the first of a phase.
        first_taps: i64,
        long_phases: i64,
    }
}

impl GemmAxis {
    fn new(op: Op, axis: Axis, walk: Walk) -> Self {
        let (gathered_extent, own_extent, pixel_step, tap_step) = match op {
            Op::BwdData => {
                let tap_step = axis.dilation / (axis.stride / walk.tap_period);
                (axis.output, axis.input, 1, -(tap_step as i64))
            }
            _ => (axis.input, axis.output, axis.stride, axis.dilation as i64),
        };
        Self {
            pixels: Divisor::new(walk.pixels),
            taps: Divisor::new(walk.taps),
            fewer_taps: Divisor::new(walk.taps - 1),
            phases: Divisor::new(walk.phases),
            stride: Divisor::new(axis.stride),
            gathered_extent: gathered_extent as i64,
            own_extent: own_extent as i64,
            pixel_step: pixel_step as i64,
            tap_step,
            pad: axis.pad as i64,
            dilation: axis.dilation as i64,
            tap_period: walk.tap_period as i64,
            first_taps: walk.tap_period.min(axis.filter) as i64,
            long_phases: ((axis.filter - 1) % walk.tap_period + 1) as i64,
        }
    }
}

kernel_struct! {
    GemmArguments {
        /// The gathered operand: x, or dy in backward-data.
        gathered: Tensor,
        /// The dense operand. Weights have the stride of the gathered channel second.
        dense: Tensor,
        dense_group_stride: i64,
        output: Output,
        axes: [GemmAxis; 3],
        channels: Divisor,
        own_channels: i64,
        pixels: i64,
        tiles_n: Divisor,
        groups: Divisor,
        tiles_m: Divisor,
        splits: i64,
        /// The elements of k in one split.
        split_length: i64,
        /// Adjacent channels, and adjacent pixels, of the output that one access may store.
        output_vector: i32,
        pixel_vector: i32,
        /// For buffer loads: the elements from the first to the last of each input.
        gathered_span: i64,
        dense_span: i64,
        images: i64,
        image_pixels: Divisor,
        /// The size of each axis's `tap_step`.
        tap_distances: [Divisor; 3],
        chiplets: Divisor,
        /// The blocks that every chiplet gets.
        chiplet_blocks: i64,
    }
}

impl GemmArguments {
    pub fn new(product: &Product<'_>, splits: u64, output: Output) -> Self {
        let conv = product.conv;
        let [gathered, mut dense] = conv.inputs().map(Tensor::from);
        let channel_of_y = if conv.op == Op::BwdWeight { 1 } else { 0 };
        let dense_group_stride = conv.group_outputs() as i64 * dense.strides[channel_of_y];
        if conv.op == Op::BwdData {
            dense.strides.swap(0, 1);
        }
        let axes: [_; 3] =
            std::array::from_fn(|a| GemmAxis::new(conv.op, conv.axes[a], product.walks[a]));
        let tap_distances = std::array::from_fn(|a| {
            Divisor::new(if product.walks[a].taps > 1 {
                axes[a].tap_step.unsigned_abs()
            } else {
                1
            })
        });
        let [output_vector, pixel_vector] = match splits {
            1 if !product.conv.widens() => [product.output_vector(), product.pixel_vector()],
            _ => [product.partial_vector(), 1],
        };
        Self {
            gathered,
            dense,
            dense_group_stride,
            gathered_span: conv.inputs()[0].span() as i64,
            dense_span: conv.inputs()[1].span() as i64,
            output,
            axes,
            tap_distances,
            channels: Divisor::new(product.channels),
            own_channels: product.own_channels as i64,
            pixels: product.pixels as i64,
            images: conv.batch() as i64,
            image_pixels: Divisor::new(product.image_pixels()),
            chiplets: Divisor::new(1),
            chiplet_blocks: 0,
            tiles_n: Divisor::new(product.tiles_n),
            groups: Divisor::new(conv.groups),
            tiles_m: Divisor::new(product.tiles_m),
            splits: splits as i64,
            split_length: (product.steps.div_ceil(splits) * u64::from(product.tile.k)) as i64,
            output_vector: output_vector as i32,
            pixel_vector: pixel_vector as i32,
        }
    }
}
