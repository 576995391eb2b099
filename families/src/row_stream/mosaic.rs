//! Lays the batch out as one large image. `mosaic.hpp` describes the picture.

use super::geometry::{Geometry, has_whole_groups, is_planar};
use crate::prelude::*;

/// One image along the height or the width of the mosaic. Position `j` of dilation phase `p` holds
/// the pixels from `j * step * dilation + p + origin` on.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub dilation: u64,
    pub input_origin: i64,
    pub output_origin: i64,
    /// The last shift that has taps, from which backward-data counts them down.
    pub last_shift: u64,
    /// Positions that hold outputs.
    pub outputs: u64,
    /// Positions from one image to the next.
    pub pitch: u64,
}

impl Span {
    fn new(op: Op, axis: Axis, compiled_window: u32) -> Self {
        let Axis { stride, dilation, .. } = axis;
        let pad = axis.pad as i64;
        // With a stride, backward-data's pattern of absent taps is compiled in, and with it the window.
        let fixed = op == Op::BwdData && stride > 1;
        let window = if fixed { compiled_window.into() } else { pieces(axis.filter, stride) };
        let ((input, input_step, input_origin), (output, output_step, output_origin)) = match op {
            Op::BwdData => {
                let origin = pad / stride as i64 - ((window - 1) * dilation) as i64;
                ((axis.output, 1, origin), (axis.input, stride, -(pad % stride as i64)))
            }
            _ => ((axis.input, stride, -pad), (axis.output, 1, 0)),
        };
        let positions = |extent: u64, origin: i64, step: u64| {
            pieces(extent.saturating_add_signed(-origin), step * dilation)
        };
        let outputs = positions(output, output_origin, output_step);
        let read = outputs + window - 1;
        // Reads past the data may fall into the zeros that start the next image.
        let leading_zeros = (-input_origin).max(0) as u64 / (input_step * dilation);
        let kept =
            positions(input, input_origin, input_step).max(read.saturating_sub(leading_zeros));
        let pitch = kept.clamp(outputs, read);
        Self { dilation, input_origin, output_origin, last_shift: window - 1, outputs, pitch }
    }
}

/// A problem as one instance sees it, before the batch is arranged.
#[derive(Clone, Copy, Debug)]
pub struct Images<'a> {
    pub geometry: &'a Geometry<'a>,
    pub conv: &'a Conv,
    /// The streamed tensors: x and y, exchanged in backward-data.
    pub views: [&'a View; 2],
    /// Each view's channels in one bundle: the groups that are merged to fill a slice.
    pub bundle_channels: [u64; 2],
    /// Adjacent channels of each view that one access may move; if channels-first, that share one check.
    pub vectors: [u32; 2],
    /// Slices of output channels in one bundle, and in all.
    pub slices_in_bundle: u64,
    pub slices: u64,
    /// Height and width.
    pub spans: [Span; 2],
}

/// How the batch is arranged and cut into blocks.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Members of the batch in one band.
    pub across: u64,
    pub bands: u64,
    pub tiles: u64,
    pub blocks_across: u64,
    /// Rows of the mosaic that hold outputs, and of one strip.
    pub rows: u64,
    pub strip_rows: u64,
}

impl Layout {
    /// The layout cut into up to `strips` strips.
    pub fn in_strips(self, strips: u64) -> Self {
        Self { strip_rows: self.rows.div_ceil(strips.max(1)), ..self }
    }

    pub fn strips(&self) -> u64 {
        self.rows.div_ceil(self.strip_rows)
    }

    pub fn blocks(&self) -> u64 {
        self.blocks_across * self.strips()
    }

    /// The splits of a weight gradient, or the rows of partial sums of an output.
    pub fn splits(&self) -> u64 {
        self.tiles * self.strips()
    }
}

/// Whether the instance has the stride, the taps and the width for a problem.
pub fn check_shape(geometry: &Geometry<'_>, conv: &Conv) -> Result<(), Rejection> {
    let stencil = &geometry.stencil;
    if (0..2).any(|a| conv.axes[1 + a].stride != u64::from(stencil.stride[a])) {
        return Err(Rejection::Signature(Field::Stride));
    }
    for (axis, most) in conv.axes.iter().zip(stencil.filter) {
        Rejection::at_most("the filter size", axis.filter, most.into())?;
    }
    Rejection::at_most("the group width", conv.streamed_widths()[0], stencil.width.into())
}

/// The longest offset within a row, and to an image of its band. Their sum in bytes has 32 bits.
fn most_elements(conv: &Conv) -> u64 {
    NARROW_OFFSET / u64::from(2 * conv.dtype.bytes())
}

impl<'a> Images<'a> {
    pub fn new(geometry: &'a Geometry<'a>, conv: &'a Conv) -> Result<Self, Rejection> {
        let (stencil, width) = (&geometry.stencil, u64::from(geometry.instance.tile.k));
        let plane = &conv.axes[1..];
        check_shape(geometry, conv)?;
        let [inputs, outputs] = conv.streamed_widths();
        if plane.iter().any(|axis| axis.stride > 1 && axis.dilation > 1) {
            return Err(Rejection::Unsupported("stride and dilation on one axis"));
        }
        if conv.batch() == 0 {
            return Err(Rejection::Unsupported("an empty batch"));
        }
        let views = conv.streamed_views();
        // The cursor that walks down the rows has 64 bits.
        let [depth, height, across] = conv.axes;
        let row = [depth.reach(), height.stride * height.dilation, across.reach()];
        for view in views {
            Rejection::at_most(
                "the largest offset in a row",
                view.reach(row),
                most_elements(conv),
            )?;
        }
        check_narrow_coordinates(conv)?;
        Rejection::at_most("the span of w", conv.w.span(), NARROW_OFFSET)?;

        let merged = (width / inputs).min(conv.groups);
        let slices_in_bundle = pieces(merged * outputs, width);
        let bundle_channels = [merged * inputs, merged * outputs];
        let vector = |side: usize| match is_planar(geometry.instance) {
            true => {
                1 << (u64::from(chunk(conv.dtype)) | bundle_channels[side] | views[side].shape[1])
                    .trailing_zeros()
            }
            false => conv.vector(views[side], bundle_channels[side]),
        };
        let vectors = [vector(0), vector(1)];
        let streamed = (0..2).map(|side| (views[side], geometry.vector, vectors[side]));
        let weights = has_whole_groups(geometry.instance)
            .then(|| (&conv.w, chunk(conv.dtype), conv.vector(&conv.w, conv.group_inputs())));
        for (view, needed, allowed) in streamed.chain(weights) {
            Rejection::check_vector(view, needed, allowed)?;
        }
        let span = |a: usize| Span::new(conv.op, plane[a], stencil.window[a]);
        Ok(Self {
            geometry,
            vectors,
            conv,
            views,
            bundle_channels,
            slices_in_bundle,
            slices: pieces(conv.groups, merged) * slices_in_bundle,
            spans: [span(0), span(1)],
        })
    }

    /// Whether any weight that forward or backward-data multiplies stands for no product.
    pub fn has_structural_zeros(&self) -> bool {
        let (conv, stencil) = (self.conv, &self.geometry.stencil);
        // Each phase of a stride lacks some columns, which may share an instruction with real ones.
        let mixes_columns = self.geometry.mma.is_some()
            && stencil.output_step[1] > 1
            && (stencil.width / stencil.term) % 2 == 1;
        mixes_columns
            || conv.streamed_widths()[0] < stencil.width.into()
            || conv.axes.map(|axis| axis.filter) != stencil.filter.map(u64::from)
    }

    /// The layout with `across` members of the batch in a band, as one strip.
    pub fn arrange(&self, across: u64) -> Result<Layout, Rejection> {
        let [height, width] = self.spans;
        for view in self.views {
            let band = (across - 1) * view.strides[0];
            Rejection::at_most("the span of a band of images", band, most_elements(self.conv))?;
        }
        let images = [across, self.views[1].shape[2], height.dilation, width.dilation];
        let extent = |images: &[u64], span: Span| {
            let positions = images.iter().fold(span.pitch, |n, &factor| n.saturating_mul(factor));
            Rejection::at_most("an extent of the mosaic", positions, NARROW_COORDINATE)
                .map(|()| positions - span.pitch + span.outputs)
        };
        let bands = self.conv.batch() / across;
        let tiles = pieces(extent(&images, width)?, self.geometry.instance.tile.m.into());
        let rows = extent(&[bands], height)?;
        // A kernel counts rows from as many bands above the first as its ring is long.
        extent(&[self.geometry.stencil.window[0].into()], height)?;
        Rejection::at_most("the number of tiles", tiles * self.slices, NARROW_COORDINATE)?;
        let blocks_across = pieces(tiles * self.slices, self.geometry.slices().into());
        Ok(Layout { across, bands, tiles, blocks_across, rows, strip_rows: rows })
    }
}
