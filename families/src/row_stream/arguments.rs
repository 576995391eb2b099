//! The parameter of `row_stream::convolve` and `row_stream::wgrad`.

use tileconv_model::args::{Late, Pointer};

use super::mosaic::{Images, Layout};
use crate::prelude::*;

kernel_struct! {
    /// The batch laid out as one large image. Pairs are height and width.
    Mosaic {
        blocks_across: Divisor,
        slices: Divisor,
        slices_in_bundle: Divisor,
        pitch: [Divisor; 2],
        dilation: [Divisor; 2],
        /// Depth slices of the output.
        depth: Divisor,
        across: i32,
        /// Rows in all bands, and those of them that hold outputs.
        band_rows: i32,
        rows: i32,
        tiles: i32,
        strip_rows: i32,
    }
}

kernel_struct! {
    /// How a streamed tensor lies in the mosaic. Triples are depth, height and width. Depth tap `z`
    /// of slice `d` is at `(d * depth_step + z * depth_tap_step + origin) / depth_divisor`.
    Side {
        data: Late<Pointer>,
        /// Bytes to the first row of the mosaic, and from a band to the next.
        first_bytes: i64,
        band_bytes: i64,
        /// Bytes from a row to the next, within a band and from its last.
        row_bytes: i64,
        wrap_bytes: i64,
        depth_divisor: Divisor,
        image_stride: i32,
        channel_stride: i32,
        strides: [i32; 3],
        extent: [i32; 3],
        origin: [i32; 3],
        /// Rows of the tensor in one row of the mosaic.
        row_step: i32,
        last_height: i32,
        depth_step: i32,
        depth_tap_step: i32,
        depth_taps: i32,
        channels: i32,
        bundle_channels: i32,
        vector: i32,
    }
}

impl Side {
    fn inputs(images: &Images<'_>, layout: &Layout) -> Self {
        let depth = images.conv.axes[0];
        let [height, width] = images.spans.map(|span| span.input_origin as i32);
        let (pad, dilation) = (depth.pad as i32, depth.dilation as i32);
        let (first, depth_step, depth_tap_step, divisor) = match images.conv.op {
            Op::BwdData => (pad, 1, -dilation, depth.stride),
            _ => (-pad, depth.stride as i32, dilation, 1),
        };
        Self {
            depth_step,
            depth_tap_step,
            depth_taps: depth.filter as i32,
            depth_divisor: Divisor::new(divisor),
            ..Self::new(images, layout, 0, [first, height, width])
        }
    }

    fn outputs(images: &Images<'_>, layout: &Layout) -> Self {
        let [height, width] = images.spans.map(|span| span.output_origin as i32);
        Self::new(images, layout, 1, [0, height, width])
    }

    fn new(images: &Images<'_>, layout: &Layout, side: usize, origin: [i32; 3]) -> Self {
        let (view, stencil, height) =
            (images.views[side], &images.geometry.stencil, images.spans[0]);
        let [image_stride, channel_stride, strides @ ..] = view.strides;
        let [_, channels, extent @ ..] = view.shape.map(|extent| extent as i32);
        let row_step =
            [stencil.input_step, stencil.output_step][side][0] as i32 * height.dilation as i32;
        let last_height = (height.pitch as i32 - 1) * row_step;
        let bytes = |elements: u64| (elements * u64::from(images.conv.dtype.bytes())) as i64;
        let (band_bytes, line_bytes) = (bytes(layout.across * image_stride), bytes(strides[1]));
        Self {
            data: buffer(view),
            first_bytes: i64::from(origin[1]) * line_bytes,
            band_bytes,
            row_bytes: i64::from(row_step) * line_bytes,
            wrap_bytes: band_bytes - i64::from(last_height) * line_bytes,
            depth_divisor: Divisor::new(1),
            image_stride: if layout.across > 1 { image_stride as i32 } else { 0 },
            channel_stride: channel_stride as i32,
            strides: strides.map(|stride| stride as i32),
            extent,
            origin,
            row_step,
            last_height,
            depth_step: 1,
            depth_tap_step: 0,
            depth_taps: 1,
            channels,
            bundle_channels: images.bundle_channels[side] as i32,
            vector: images.vectors[side] as i32,
        }
    }
}

kernel_struct! {
    /// The weights, or one split of their gradient. Input and output are the streamed sides.
    Filter {
        data: Late<Pointer>,
        span: i32,
        group_stride: i32,
        output_stride: i32,
        input_stride: i32,
        strides: [i32; 3],
        extent: [i32; 3],
        last_shift: [i32; 2],
    }
}

impl Filter {
    fn new(images: &Images<'_>, output: &Output) -> Self {
        let conv = images.conv;
        let [of_y, of_x, strides @ ..] = match conv.op {
            Op::BwdWeight => output.strides.map(|stride| stride as i32),
            _ => conv.w.strides.map(|stride| stride as i32),
        };
        let (output_stride, input_stride) =
            if conv.op == Op::BwdData { (of_x, of_y) } else { (of_y, of_x) };
        Self {
            data: buffer(&conv.w),
            span: conv.w.span() as i32,
            group_stride: if conv.groups > 1 { conv.group_outputs() as i32 * of_y } else { 0 },
            output_stride,
            input_stride,
            strides,
            extent: conv.axes.map(|axis| axis.filter as i32),
            last_shift: images.spans.map(|span| span.last_shift as i32),
        }
    }
}

kernel_struct! {
    RowStreamArguments {
        mosaic: Mosaic,
        /// x, or dy in backward-data.
        inputs: Side,
        /// y or dx, or dy in backward-weight.
        outputs: Side,
        filter: Filter,
        /// A group's channels on the two sides.
        group_outputs: Divisor,
        group_inputs: i32,
        /// Whether the weights of forward or backward-data are filled up with zeros.
        has_structural_zeros: i32,
        output: Output,
        /// The partial sums of the output, or null.
        moments: Late<Pointer>,
        /// Whether those are kept apart for each image.
        sums_images: u32,
    }
}

impl RowStreamArguments {
    pub fn new(
        images: &Images<'_>,
        layout: &Layout,
        output: Output,
        moments: Late<Pointer>,
    ) -> Self {
        let [group_inputs, group_outputs] = images.conv.streamed_widths();
        Self {
            mosaic: Mosaic {
                blocks_across: Divisor::new(layout.blocks_across),
                slices: Divisor::new(images.slices),
                slices_in_bundle: Divisor::new(images.slices_in_bundle),
                pitch: images.spans.map(|span| Divisor::new(span.pitch)),
                dilation: images.spans.map(|span| Divisor::new(span.dilation)),
                depth: Divisor::new(images.views[1].shape[2]),
                across: layout.across as i32,
                band_rows: (layout.bands * images.spans[0].pitch) as i32,
                tiles: layout.tiles as i32,
                rows: layout.rows as i32,
                strip_rows: layout.strip_rows as i32,
            },
            inputs: Side::inputs(images, layout),
            outputs: Side::outputs(images, layout),
            filter: Filter::new(images, &output),
            group_outputs: Divisor::new(group_outputs),
            group_inputs: group_inputs as i32,
            has_structural_zeros: images.has_structural_zeros().into(),
            output,
            moments,
            sums_images: images.conv.standard_sums.image_sum.into(),
        }
    }
}
