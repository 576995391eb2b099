//! The cost model: how the work of one block becomes the time of a launch.
//!
//! It only has to order instances and their ways of splitting work. Its constants are fitted to an
//! H100; other cards enter through the figures of the architecture file.

use crate::Architecture;

/// From the end of one launch to the first useful work of the next.
pub const LAUNCH_US: f64 = 2.0;
/// A round trip to memory under load.
pub const MEMORY_LATENCY_CLOCKS: f64 = 900.0;
/// What a compute unit moves to or from LDS in a clock.
pub const LDS_BYTES_PER_CLOCK: f64 = 128.0;
/// What a compute unit moves to or from L2 in a clock.
pub const CACHE_BYTES_PER_CLOCK: f64 = 32.0;
/// Wave instructions that a compute unit issues in a clock.
pub const ISSUE_PER_CLOCK: f64 = 4.0;

/// The time to move `bytes` to or from memory.
pub fn memory_us(arch: &Architecture, bytes: f64) -> f64 {
    bytes / (f64::from(arch.card.bandwidth_gbs) * 1e3)
}

/// The time of activities that overlap well but not perfectly: a little above the longest.
pub fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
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
    /// The time of a launch of `blocks` such blocks that moves `bytes` to or from memory.
    pub fn launch_us(self, arch: &Architecture, blocks: u64, bytes: f64) -> f64 {
        let (queue, resident) = (blocks.div_ceil(arch.card.units.into()), self.resident.into());
        let round = |blocks: u64| match blocks {
            0 => 0.0,
            _ => overlapped([blocks as f64 * self.busy, self.alone]),
        };
        let clocks = (queue / resident) as f64 * round(resident) + round(queue % resident);
        LAUNCH_US + overlapped([clocks / f64::from(arch.card.clock_mhz), memory_us(arch, bytes)])
    }
}
