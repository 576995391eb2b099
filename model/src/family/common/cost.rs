//! What the families' cost formulas share: how the work of one block becomes the load of a launch.

use crate::cost::{Load, Work, coefficients, covering, overlapped};
use crate::{Architecture, Conv, Layout};

/// What a compute unit moves to or from LDS in a clock.
pub const LDS_BYTES_PER_CLOCK: f64 = 128.0;

coefficients! {
    /// What every family has its own values of.
    LaunchCosts {
        /// From the end of one launch to the first useful work of the next.
        start_us: f64 = 2.0,
        /// Memory time over that of a plain copy, for the bytes read and for those written.
        read: f64 = 1.0,
        written: f64 = 1.0,
        /// The shares of the compute time and of the memory time that the other does not hide.
        exposed_compute: f64 = 0.03,
        exposed_memory: f64 = 0.08,
        /// The share of their idle time that units with fewer blocks than others win back.
        slack: f64 = 0.2,
        /// The share of their neighbours' busy clocks for which blocks wait.
        contention: f64 = 0.3,
        /// The factor on the floor of all estimates. The higher it is, the more instances are ruled
        /// out quickly; a fit lowers it where it would spoil estimates.
        floor: f64 = 1.05,
        /// Folding partial sums: its launch, its passes over them, its time for each part, and its
        /// passes over the output.
        fold_us: f64 = 2.0,
        fold_passes: f64 = 1.5,
        fold_part_us: f64 = 0.002,
        fold_output: f64 = 1.0,
        /// The factor on the passes of a fold in runs, and the further passes over an output that is
        /// channels-first.
        fold_runs: f64 = 0.8,
        fold_planes: f64 = 4.0,
    }
}

impl LaunchCosts {
    /// How much faster the busiest unit is when the others are `idle` for that share of its time.
    pub fn easing(&self, idle: f64) -> f64 {
        1.0 + self.slack.min(1.0) * idle
    }

    /// The clocks of a unit for each `block`, when it holds as many as it can.
    pub fn crowded(&self, block: BlockCost) -> f64 {
        let waiting = block.alone / f64::from(block.resident) + self.contention * block.busy;
        overlapped([block.busy, waiting])
    }

    /// The least that a fold adds.
    pub fn least_fold_us(&self, work: &Work) -> f64 {
        let passes = self.fold_output + self.fold_passes;
        self.fold_us + self.fold_runs.min(1.0) * passes * work.sums_us
    }

    /// The load of one launch.
    pub fn load(&self, compute_us: f64, memory_us: f64) -> Load {
        let exposed_us = self.exposed_compute * compute_us + self.exposed_memory * memory_us;
        Load { serial_us: self.start_us + exposed_us, compute_us, memory_us }
    }
}

coefficients! {
    /// The launches that copy tensors for an instance.
    CopyCosts {
        start_us: f64 = 2.0,
        /// What a tile of a transposition occupies a compute unit for, however empty it is.
        tile_clocks: f64 = 750.0,
        /// The memory time of a transposition and of padding, over that of a plain copy.
        transposed: f64 = 1.14,
        padded: f64 = 1.3,
    }
}

/// The coefficient for accesses of `vector` elements, from those for 1, 2, 4 and 8.
pub fn by_vector(coefficients: [f64; 4], vector: u32) -> f64 {
    coefficients[vector.ilog2().min(3) as usize]
}

/// What one block costs.
#[derive(Clone, Copy, Debug)]
pub struct BlockCost {
    /// Clocks for which it occupies the unit's scarcest resource.
    pub busy: f64,
    /// Clocks that it takes with the unit to itself.
    pub alone: f64,
    /// Blocks that share a unit at one time.
    pub resident: u32,
}

impl BlockCost {
    /// This, and then `count` times `step`.
    pub fn then(self, count: f64, step: Self) -> Self {
        Self { busy: self.busy + count * step.busy, alone: self.alone + count * step.alone, ..self }
    }
}

/// One problem's launches on one device.
#[derive(Clone, Copy, Debug)]
pub struct Launcher<'a> {
    costs: &'a LaunchCosts,
    pub units: u64,
    pub clock_us: f64,
    pub byte_us: f64,
    /// The memory time of the problem's inputs, and of all its tensors.
    pub read_us: f64,
    pub tensors_us: f64,
    /// That of one copy of the output in fp32.
    sums_us: f64,
    /// A fold's passes over the output.
    output_passes: f64,
}

impl<'a> Launcher<'a> {
    pub fn new(costs: &'a LaunchCosts, arch: &Architecture, conv: &Conv) -> Self {
        let (byte_us, element) = (arch.memory_us(1.0), f64::from(conv.dtype.bytes()));
        let [first, second] = conv.inputs();
        let (read, written) =
            ((first.elements() + second.elements()) as f64, conv.output().elements() as f64);
        Self {
            costs,
            units: arch.card.units.into(),
            clock_us: 1.0 / f64::from(arch.card.clock_mhz),
            byte_us,
            read_us: read * element * byte_us,
            tensors_us: (costs.read * read + costs.written * written) * element * byte_us,
            sums_us: 4.0 * written * byte_us,
            output_passes: costs.fold_output
                + if conv.output().is(Layout::Nhwc) { 0.0 } else { costs.fold_planes },
        }
    }

    /// The same, with the fold in runs if that is `chosen`.
    pub fn folding_runs(self, chosen: bool) -> Self {
        Self { sums_us: self.sums_us * if chosen { self.costs.fold_runs } else { 1.0 }, ..self }
    }

    /// The blocks of the busiest unit.
    pub fn queue(&self, blocks: u64) -> u64 {
        covering(blocks as f64, self.units as f64) as i64 as u64
    }

    /// The clocks of the busiest unit.
    pub fn clocks(&self, block: BlockCost, blocks: u64) -> f64 {
        let (queue, resident) = (self.queue(blocks), u64::from(block.resident));
        let round = |blocks: u64| match blocks as f64 * block.busy {
            0.0 => 0.0,
            busy => overlapped([busy, block.alone + self.costs.contention * busy]),
        };
        let clocks = match queue <= resident {
            true => round(queue),
            false => (queue / resident) as f64 * round(resident) + round(queue % resident),
        };
        let idle = 1.0 - blocks as f64 / (queue as f64 * self.units as f64);
        clocks / self.costs.easing(idle)
    }

    /// The fewest clocks in which at least `blocks` blocks, each with a `setup`, take `steps` steps.
    pub fn least_clocks(&self, blocks: u64, setup: BlockCost, steps: f64, step: BlockCost) -> f64 {
        let (units, eased) = (self.units as f64, 1.0 / self.costs.easing(1.0));
        let (blocks, steps, resident) =
            (blocks as f64 / units, steps / units, f64::from(step.resident));
        let busy = blocks.max(eased) * setup.busy + steps * step.busy;
        let alone = (blocks / resident).max(eased) * setup.alone + steps / resident * step.alone;
        overlapped([busy, alone + self.costs.contention * busy])
    }

    /// The load of a launch whose busiest unit works for `clocks`.
    pub fn load(&self, clocks: f64, memory_us: f64) -> Load {
        self.costs.load(clocks * self.clock_us, memory_us)
    }

    /// The time that writing and folding so many `parts` adds.
    pub fn fold_us(&self, parts: u64) -> f64 {
        let LaunchCosts { fold_us, fold_passes, fold_part_us, .. } = *self.costs;
        let part_us = fold_part_us + fold_passes * self.sums_us;
        fold_us + self.output_passes * self.sums_us + parts as f64 * part_us
    }
}
