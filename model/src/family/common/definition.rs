//! The problem as `common/repair.hpp` needs it, to compute single outputs by the definition.

use super::index::{Divisor, NARROW_COORDINATE, Tensor};
use crate::args::kernel_struct;
use crate::{Conv, Op, Rejection};

kernel_struct! {
    DefinedAxis {
        filter: Divisor,
        stride: Divisor,
        output: Divisor,
        input: i32,
        dilation: i32,
        pad: i32,
    }
}

kernel_struct! {
    Definition {
        /// x, or dy in backward-data.
        source: Tensor,
        /// w, or dy in backward-weight.
        partner: Tensor,
        axes: [DefinedAxis; 3],
        group_inputs: Divisor,
        group_outputs: Divisor,
        taps: i32,
        /// Pixels of y.
        pixels: i32,
    }
}

impl Definition {
    /// Rejects a problem whose coordinates do not fit 32 bits.
    pub fn new(conv: &Conv) -> Result<Self, Rejection> {
        check_narrow_coordinates(conv)?;
        let [source, partner] = conv.inputs();
        Ok(Self {
            source: source.into(),
            partner: partner.into(),
            axes: conv.axes.map(|axis| DefinedAxis {
                filter: Divisor::new(axis.filter),
                stride: Divisor::new(axis.stride),
                output: Divisor::new(axis.output),
                input: axis.input as i32,
                dilation: axis.dilation as i32,
                pad: axis.pad as i32,
            }),
            group_inputs: Divisor::new(conv.group_inputs()),
            group_outputs: Divisor::new(conv.group_outputs()),
            taps: conv.taps() as i32,
            pixels: conv.y.pixels() as i32,
        })
    }
}

/// Rejects a problem whose coordinates or counts a kernel with 32-bit indices cannot hold.
pub fn check_narrow_coordinates(conv: &Conv) -> Result<(), Rejection> {
    let at_most = |what, value| Rejection::at_most(what, value, NARROW_COORDINATE);
    at_most("the number of weights", conv.w.elements())?;
    at_most("the number of pixels of y", conv.y.pixels())?;
    if conv.op == Op::BwdData {
        at_most("the number of pixels of x", conv.x.pixels())?;
    }
    conv.axes.iter().try_for_each(|axis| at_most("a padded extent", axis.reach()))
}
