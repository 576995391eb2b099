//! The size of a problem, for floors that take a few nanoseconds.

use super::Load;
use crate::family::LaunchCosts;
use crate::{Architecture, Conv, Op};

/// A convolution as matrix products: `batches` of them, each of `pixels` by `widths[1]` by `taps`
/// times `widths[0]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Products {
    /// Groups times the phases of backward-data's stride.
    pub batches: f64,
    pub pixels: f64,
    /// See [`Conv::streamed_widths`].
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
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Those for which it occupies a unit: once, and in each step of its main loop.
    pub(crate) setup: f64,
    pub(crate) step: f64,
    /// Those that the shortest block takes with a unit to itself.
    pub(crate) alone: f64,
}

/// What every instance must do for a problem on a device.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub(crate) products: Products,
    /// The times of a plain copy for the bytes that are read, and for those that are written.
    pub(crate) read_us: f64,
    pub(crate) written_us: f64,
    /// That for the output in fp32.
    pub(crate) sums_us: f64,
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
            written_us: conv.output().elements() as f64 * element_us,
            sums_us: arch.memory_us(conv.output().elements() as f64 * 4.0),
            clock_us,
            units: arch.card.units.into(),
        }
    }

    /// The fewest clocks of the busiest unit if all together are `busy` for so many, and one block
    /// takes `alone`.
    pub(crate) fn least_clocks(&self, costs: &LaunchCosts, busy: f64, alone: f64) -> f64 {
        (busy / self.units).max(alone / costs.easing(1.0))
    }

    /// The load of those clocks, with memory at its full speed.
    pub(crate) fn floor(&self, costs: &LaunchCosts, busy: f64, alone: f64) -> Load {
        self.least_load(costs, self.least_clocks(costs, busy, alone), 1.0)
    }

    /// The least load if the busiest unit works for so many `clocks`, and memory is `slowed`.
    #[inline]
    pub(crate) fn least_load(&self, costs: &LaunchCosts, clocks: f64, slowed: f64) -> Load {
        let compute_us = clocks * self.clock_us;
        let memory_us = slowed * (costs.read * self.read_us + costs.written * self.written_us);
        let load = costs.load(costs.floor * compute_us, costs.floor * memory_us);
        load.plus((costs.floor - 1.0) * costs.start_us)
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
