//! Channels-first layers with a 1x1 filter, whose loads and stores take adjacent pixels.

use super::VECTOR;
use crate::conv::View;
use crate::{Conv, Instance, Layout, Op, Rejection};

/// The fewest pixels in one access.
pub const LEAST_VECTOR: u32 = 4;

/// Whether an instance is declared for such layers.
pub fn is_pointwise(instance: &Instance) -> bool {
    instance.layout == Layout::Nchw && instance.options.get(VECTOR.name).is_some_and(|&n| n > 1)
}

/// Whether the pixels of x and y, and the weights that are read, can move `needed` at a time.
pub fn check(conv: &Conv, needed: u32) -> Result<(), Rejection> {
    if conv.axes.iter().any(|a| a.filter > 1 || a.stride > 1 || a.pad > 0 || a.input != a.output) {
        return Err(Rejection::Unsupported("a filter, a stride or padding"));
    }
    let weights = (conv.op != Op::BwdWeight)
        .then(|| (conv.w.operand, conv.vector(&conv.w, conv.group_inputs())));
    let planes = [&conv.x, &conv.y].map(|view| (view.operand, adjacent_pixels(conv, view)));
    match planes.into_iter().chain(weights).find(|&(_, allowed)| needed > allowed) {
        Some((operand, allowed)) => Err(Rejection::Vector { operand, needed, allowed }),
        None => Ok(()),
    }
}

/// The most pixels of `view` that one aligned access can move. They may span the rows of a plane.
fn adjacent_pixels(conv: &Conv, view: &View) -> u32 {
    let (mut run, mut gaps) = (1, view.strides[0] | view.strides[1]);
    for axis in (2..5).rev() {
        match view.strides[axis] {
            stride if stride == run && axis_follows(view, axis, run) => run *= view.shape[axis],
            stride => gaps |= stride,
        }
    }
    1 << (conv.aligned_elements() | run | gaps).trailing_zeros()
}

/// Whether the `run` holds all pixels of the axes after `axis`.
fn axis_follows(view: &View, axis: usize, run: u64) -> bool {
    view.shape[axis + 1..].iter().product::<u64>() == run
}
