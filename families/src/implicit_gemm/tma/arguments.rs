//! The parameter of `implicit_gemm::tma::convolve`.

use tileconv_model::args::{Late, LateMap, Pointer};

use super::Plan;
use super::rings::RingLayout;
use crate::implicit_gemm::arguments::GemmArguments;
use crate::prelude::*;

kernel_struct! {
    TmaArguments {
        gathered: LateMap,
        dense: LateMap,
        /// The product with its padded channels, pixels and taps.
        gemm: GemmArguments,
        gathered_ring: RingLayout,
        dense_ring: RingLayout,
        /// Where the gathered operand's windows start.
        lower: [i32; 3],
        filter: [i32; 3],
        window_axes: i32,
        /// A group's channels in the gathered operand.
        channels: i32,
        /// The channels from a group to the next, or 0 if the group is an axis of the tensor map.
        group_pitch: i32,
        halo: i32,
        resident: i32,
        /// Tiles times splits, the blocks that share them, and the most that one block takes.
        items: i32,
        blocks: i32,
        rounds: i32,
        phases: i32,
        /// Blocks times phases.
        round_items: Divisor,
        /// Tiles along n over all groups.
        columns: Divisor,
        /// The partial sums of the output, or null, and the channels in a row of them.
        moments: Late<Pointer>,
        output_channels: i32,
    }
}

impl TmaArguments {
    pub(super) fn new(plan: &Plan<'_>, output: Output, moments: Late<Pointer>) -> Self {
        let Plan { gather, rings, splits, blocks } = *plan;
        let (product, conv) = (gather.product, gather.product.conv);
        let channels = conv.streamed_widths()[0] as i32;
        Self {
            gathered: gather.gathered_map(),
            dense: gather.dense_map(),
            gemm: GemmArguments::new(&product, splits, output),
            gathered_ring: rings.gathered,
            dense_ring: rings.dense,
            lower: gather.sweeps.map(|sweep| sweep.lower as i32),
            filter: conv.axes.map(|axis| axis.filter as i32),
            window_axes: gather.window_axes as i32,
            channels,
            group_pitch: if gather.group_axis { 0 } else { channels },
            halo: gather.halo.into(),
            resident: rings.resident.into(),
            items: plan.items() as i32,
            blocks: blocks as i32,
            rounds: plan.items().div_ceil(blocks) as i32,
            phases: product.phases() as i32,
            round_items: Divisor::new(blocks * product.phases()),
            columns: Divisor::new(product.tiles_n * conv.groups),
            moments,
            output_channels: conv.output().shape[1] as i32,
        }
    }
}
