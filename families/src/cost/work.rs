//! The size of a problem, for pruning bounds that take a few nanoseconds.

use tileconv_model::{Architecture, Conv, Op};

/// A convolution as matrix products: `batches` of them, each of `pixels` by `widths[1]` by `taps`
/// times `widths[0]`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Products {
    /// Groups times the phases of backward-data's stride.
    pub batches: f64,
    pub pixels: f64,
    /// A group's channels in the gathered operand, and on the other side.
    pub widths: [f64; 2],
    pub taps: f64,
}

impl Products {
    fn new(conv: &Conv) -> Self {
        let (phases, view) = match conv.op {
            Op::BwdData => {
                (conv.axes.iter().map(|a| a.stride.min(a.input) as f64).product(), &conv.x)
            }
            _ => (1.0, &conv.y),
        };
        Self {
            batches: conv.groups as f64 * phases,
            pixels: view.pixels() as f64 / phases,
            widths: conv.streamed_widths().map(|width| width as f64),
            taps: conv.taps() as f64 / phases,
        }
    }

    pub fn multiply_adds(&self) -> f64 {
        self.batches * self.pixels * self.widths[0] * self.widths[1] * self.taps
    }
}

/// The clocks of an instance's block that no problem lowers.
#[derive(Clone, Copy, Debug, Default)]
pub struct InstanceConstants {
    /// The clocks for which a block occupies a unit: once, and in each step of its main loop.
    pub(crate) setup: f64,
    pub(crate) step: f64,
    /// The clocks that the shortest block takes with a unit to itself.
    pub(crate) alone: f64,
}

/// What every instance must do for a problem on a device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub(crate) products: Products,
    /// The times of a plain copy for the bytes that are read, and for those that are written.
    /// The epilogue's tensors move with the output, so they count as written.
    pub(crate) read_us: f64,
    pub(crate) written_us: f64,
    /// The time of a plain copy for the output in fp32.
    pub(crate) partials_us: f64,
    /// The time to move one byte, and the time of one clock.
    pub(crate) byte_us: f64,
    pub(crate) clock_us: f64,
    pub(crate) units: f64,
}

impl Work {
    pub(crate) fn new(conv: &Conv, arch: &Architecture) -> Self {
        let element_us = arch.memory_us(conv.dtype.bytes().into());
        let ([first, second], products) = (conv.inputs(), Products::new(conv));
        let clock_us = 1.0 / f64::from(arch.card.clock_mhz);
        Self {
            products,
            read_us: (first.elements() + second.elements()) as f64 * element_us,
            written_us: arch.memory_us(conv.stored_bytes() as f64)
                + arch.memory_us(conv.epilogue_bytes() as f64),
            partials_us: arch.memory_us(conv.output().elements() as f64 * 4.0),
            byte_us: arch.memory_us(1.0),
            clock_us,
            units: arch.card.units.into(),
        }
    }
}

/// The tiles of `side` that cover `extent`, for whole numbers. `ceil` would be a call of
/// the C library.
#[inline]
pub(crate) fn covering(extent: f64, side: impl Into<f64>) -> f64 {
    /// Adding this leaves no room for a fraction.
    const ROUNDER: f64 = 3.0 * (1_u64 << 51) as f64;
    let side = side.into();
    ((extent + 0.5 * side - 0.5) / side + ROUNDER) - ROUNDER
}
