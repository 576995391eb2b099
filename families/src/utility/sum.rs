//! The pass that reads a tensor of any layout once, and leaves partial sums of each channel.

use tileconv_model::args::{Late, Pointer, Source, kernel_struct};
use tileconv_model::conv::View;
use tileconv_model::kernel::Entry;
use tileconv_model::schedule::{Launch, Workspace};
use tileconv_model::sums::Sum;
use tileconv_model::{Architecture, DType, Rejection};

use super::THREADS;
use super::total::{Moments, Partials, Rows, StoredOutput};
use crate::common::index::{Divisor, NARROW_OFFSET};
use crate::common::rules::{CHUNK_BYTES, chunk};

const RESIDENT_BLOCKS: u32 = 3;
/// The fewest items of a reduction lane that are worth a block's start and end.
const FEWEST_ITEMS: u64 = 8;
/// The most items of a reduction lane. Adding up a chunk's pixels and the lanes takes the rest.
const MOST_ITEMS: u64 = Sum::MOST_ADDITIONS / 2;
/// The most adjacent threads that follow memory. These cover whole lines already.
const MOST_ADJACENT: u64 = 32;

kernel_struct! {
    /// The arguments of `utility/sum.hpp`.
    SumArguments {
        data: Late<Pointer>,
        partials: Late<Pointer>,
        /// The axes along which the items of a segment lie, from the innermost to `last_axis`.
        extents: [Divisor; 3],
        strides: [i64; 4],
        segment_stride: i64,
        channel_stride: i64,
        channels: i64,
        /// The items of a segment, and of one of its parts.
        items: i64,
        part_items: i64,
        /// The rows of partial sums: one for each part of each segment.
        rows: i64,
        parts: Divisor,
        blocks_across: Divisor,
        /// `lanes` if `lanes_are_adjacent`, and otherwise `width`.
        adjacent_threads: Divisor,
        last_axis: i32,
        lanes: i32,
        width: i32,
        column_channels: i32,
        lanes_are_adjacent: u32,
        /// Whether an item is one aligned chunk, and not an element of each channel of the column.
        loads_chunks: u32,
        /// Whether the tensor is fp32, and not of the instance's type.
        is_fp32: u32,
    }
}

pub(super) fn entry() -> Entry {
    let lds_bytes = THREADS * (chunk(DType::Fp16) + 1) * size_of::<Moments>() as u32;
    super::entry("_sum", SumArguments::layout(), RESIDENT_BLOCKS, lds_bytes)
}

/// A tensor that is summed.
#[derive(Clone, Copy, Debug)]
pub struct Summed {
    pub view: View,
    pub source: Source,
    pub dtype: DType,
    /// A power of two, in bytes, that divides the tensor's address.
    pub alignment: u64,
}

/// One launch of the kernel, with its place in the workspace.
#[derive(Debug)]
pub struct SumPass {
    arguments: SumArguments,
    pub partials: Partials,
    /// The size of the tensor.
    pub bytes: u64,
}

impl SumPass {
    /// Plans the pass, and reserves its partial sums. `per_image` keeps those of the images apart.
    pub fn new(
        Summed { view, source, dtype, alignment }: Summed,
        per_image: bool,
        arch: &Architecture,
        workspace: &mut Workspace,
    ) -> Self {
        let ([images, channels, ..], [image_stride, channel_stride, ..]) =
            (view.shape, view.strides);
        let segments = if per_image { images } else { images.min(1) };
        let mut axes = merged_axes(&view, per_image);

        let chunk = u64::from(chunk(dtype));
        let aligns = |axes: &[Axis], steps: [u64; 2]| {
            let mut all = axes.iter().map(|axis| axis.stride).chain(steps);
            alignment >= CHUNK_BYTES.into() && all.all(|step| step % chunk == 0)
        };
        let segment_stride = if per_image { image_stride } else { 0 };
        let across_channels = channel_stride == 1 && aligns(&axes, [channels, segment_stride]);
        let across_pixels = !across_channels
            && axes[0].stride == 1
            && aligns(&axes[1..], [axes[0].extent | channel_stride, segment_stride]);
        if across_pixels {
            axes[0] = Axis { extent: axes[0].extent / chunk, stride: chunk };
        }
        let is_alone = across_pixels || channel_stride > NARROW_OFFSET;
        let column_channels = if is_alone { 1 } else { chunk };

        let (items, threads) = (axes.iter().map(|axis| axis.extent).product(), u64::from(THREADS));
        let (items, columns): (u64, _) = (items, channels.div_ceil(column_channels));
        let lanes_are_adjacent = across_pixels || axes[0].stride < channel_stride;
        let useful_lanes = items.div_ceil(FEWEST_ITEMS).next_power_of_two();
        let most_width = match lanes_are_adjacent {
            true => threads / useful_lanes.clamp(FEWEST_ITEMS, MOST_ADJACENT),
            false => (threads / useful_lanes).max(MOST_ADJACENT),
        };
        let blocks_across = columns.div_ceil(most_width.max(1));
        let width = columns.div_ceil(blocks_across);
        let lanes = threads / width;

        let resident = u64::from(arch.card.units * RESIDENT_BLOCKS);
        let filling = resident / (segments * blocks_across).max(1);
        let parts = filling.min(items / (lanes * FEWEST_ITEMS));
        let parts = parts.max(items.div_ceil(lanes * MOST_ITEMS)).max(1);
        let part_items = items.div_ceil(parts).next_multiple_of(lanes).max(1);
        let parts = items.div_ceil(part_items);
        let rows = segments * parts;
        let offset = workspace.reserve::<Moments>(rows * channels);
        let partials = Partials { offset, rows: Rows::packed(rows), stored: StoredOutput::NONE };

        let axis = |a: usize| axes.get(a).copied().unwrap_or(Axis::UNIT);
        let arguments = SumArguments {
            data: Late::From(source),
            partials: Late::From(Source::Workspace(partials.offset)),
            extents: std::array::from_fn(|a| Divisor::new(axis(a).extent)),
            strides: std::array::from_fn(|a| axis(a).stride as i64),
            segment_stride: segment_stride as i64,
            channel_stride: channel_stride as i64,
            channels: channels as i64,
            items: items as i64,
            part_items: part_items as i64,
            rows: rows as i64,
            parts: Divisor::new(parts),
            blocks_across: Divisor::new(blocks_across),
            adjacent_threads: Divisor::new(if lanes_are_adjacent { lanes } else { width }),
            last_axis: axes.len() as i32 - 1,
            lanes: lanes as i32,
            width: width as i32,
            column_channels: column_channels as i32,
            lanes_are_adjacent: lanes_are_adjacent.into(),
            loads_chunks: (across_channels || across_pixels).into(),
            is_fp32: (dtype == DType::Fp32).into(),
        };
        Self { arguments, partials, bytes: view.elements() * u64::from(dtype.bytes()) }
    }

    /// The launch; none if the tensor is empty.
    pub fn launch(&self) -> Result<Option<Launch>, Rejection> {
        let blocks = self.partials.rows.count * self.arguments.blocks_across.value as u64;
        (blocks > 0).then(|| Launch::new(&entry(), blocks, self.arguments)).transpose()
    }
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    extent: u64,
    stride: u64,
}

impl Axis {
    const UNIT: Self = Self { extent: 1, stride: 0 };
}

/// The axes that are summed over, at least one, by rising stride. An axis that continues the one
/// before it is merged with that.
fn merged_axes(view: &View, per_image: bool) -> Vec<Axis> {
    let summed = [4, 3, 2].into_iter().chain((!per_image).then_some(0));
    let axes = summed.map(|a| Axis { extent: view.shape[a], stride: view.strides[a] });
    let mut axes = Vec::from_iter(axes.filter(|axis| axis.extent != 1));
    axes.sort_by_key(|axis| axis.stride);
    axes.dedup_by(|outer, inner| {
        let continues = outer.stride == inner.extent * inner.stride;
        inner.extent *= if continues { outer.extent } else { 1 };
        continues
    });
    if axes.is_empty() { vec![Axis::UNIT] } else { axes }
}
