//! The parameter of stem's three kernels. Each ignores some members.

use tileconv_model::args::{Late, Pointer};

use super::layout::Layout;
use super::sweep::Sweeps;
use crate::prelude::*;

kernel_struct! {
    /// How boxes and taps move along one axis: a [`Sweep`](super::sweep::Sweep) and its layout.
    StemAxis {
        boxes: Divisor,
        extent: Divisor,
        window: Divisor,
        taps: Divisor,
        phases: Divisor,
        filter: i32,
        gathered_extent: i32,
        own_extent: i32,
        own_origin: i32,
        pixels: i32,
        step: i32,
        origin: i32,
        first_weight: i32,
        weight_step: i32,
    }
}

kernel_struct! {
    StemArguments {
        gathered: Tensor,
        /// Here and in `output`, weights have the gathered operand's channel second.
        dense: Tensor,
        output: Output,
        /// The partial sums of the output, or null.
        moments: Late<Pointer>,
        axes: [StemAxis; 3],
        thin: Divisor,
        /// Elements in a row of a thin window.
        row_length: Divisor,
        slices: Divisor,
        slices_n: Divisor,
        wide: i32,
        images: i32,
        position_bytes: i32,
        strip_rows: i32,
        strips: i32,
        taps: i32,
        columns: i32,
        positions: i32,
        length: i32,
        boxes: i32,
        /// Blocks in one slice.
        blocks: i32,
        /// LDS offsets. `matrix` is the weights, or the wide input of backward-weight.
        zero: i32,
        votes: i32,
        matrix: i32,
        table: i32,
        sites: i32,
        summed: i32,
        weight_pitch: i32,
        output_vector: i32,
        /// Whether a phase may lack a tap, or a weight gradient's window may overhang dy.
        has_structural_zeros: i32,
    }
}

impl StemArguments {
    pub fn new(
        sweeps: &Sweeps<'_>,
        layout: &Layout,
        blocks: u64,
        mut output: Output,
        moments: Late<Pointer>,
    ) -> Self {
        let (conv, [gathered, own]) = (sweeps.conv, sweeps.views());
        let mut dense = Tensor::from(if conv.op == Op::BwdWeight { own } else { &conv.w });
        let weights =
            if conv.op == Op::BwdWeight { &mut output.strides } else { &mut dense.strides };
        if sweeps.backward {
            weights.swap(0, 1);
        }
        let axes = std::array::from_fn(|a| {
            let sweep = sweeps.axes[a];
            StemAxis {
                boxes: Divisor::new(layout.boxes[a]),
                extent: Divisor::new(layout.extents[a]),
                window: Divisor::new(layout.window[a]),
                taps: Divisor::new(sweep.taps),
                phases: Divisor::new(sweep.phases),
                filter: conv.axes[a].filter as i32,
                gathered_extent: gathered.shape[2 + a] as i32,
                own_extent: own.shape[2 + a] as i32,
                own_origin: sweep.own_origin as i32,
                pixels: sweep.pixels as i32,
                step: sweep.step as i32,
                origin: sweep.origin as i32,
                first_weight: sweep.first_weight as i32,
                weight_step: sweep.weight_step as i32,
            }
        });
        let [zero, votes, matrix, table, sites] = layout.offsets.map(|offset| offset as i32);
        Self {
            gathered: gathered.into(),
            dense,
            output,
            moments,
            axes,
            thin: Divisor::new(sweeps.thin),
            row_length: Divisor::new(layout.window[2] * sweeps.thin),
            slices: Divisor::new(sweeps.slices()),
            slices_n: Divisor::new(sweeps.slices_thin),
            wide: sweeps.wide as i32,
            images: conv.batch() as i32,
            position_bytes: sweeps.thin as i32 * conv.dtype.bytes() as i32,
            strip_rows: layout.strip_rows as i32,
            strips: layout.strips as i32,
            taps: sweeps.taps() as i32,
            columns: sweeps.columns() as i32,
            positions: layout.positions() as i32,
            length: layout.length as i32,
            boxes: layout.all_boxes(sweeps) as i32,
            blocks: blocks as i32,
            zero,
            votes,
            matrix,
            table,
            sites,
            summed: layout.lds_bytes as i32,
            weight_pitch: layout.weight_pitch as i32,
            output_vector: conv.vector(own, own.shape[1]) as i32,
            has_structural_zeros: i32::from(match conv.op {
                Op::BwdWeight => sweeps.backward,
                _ => sweeps.columns() > sweeps.thin,
            }),
        }
    }
}
