//! The room in LDS for backward-weight's table of offsets, which `pixel_table.hpp` lays out.

use crate::prelude::*;

/// A tile with up to this many taps has room for as many pixels as the block has threads.
const USUAL_TAPS: u32 = 5;
/// With this many resident blocks, one multiplies while another waits.
pub const ENOUGH_BLOCKS: u32 = 2;

/// The bytes of the table, if the threads can share out the pixels of whole steps.
pub fn bytes(instance: &Instance, threads: u32) -> Option<u32> {
    let Instance { tile, dtype, op, .. } = *instance;
    if op != Op::BwdWeight || !threads.is_power_of_two() || !threads.is_multiple_of(tile.k) {
        return None;
    }
    let room = |taps: u32, pixels: u32| (1 + taps) * (rules::CHUNK_BYTES + 4 * pixels);
    let most_taps = tile.n / rules::chunk(dtype);
    let one_step = room(most_taps.max(threads / tile.k), tile.k);
    Some(one_step.max(room(most_taps.min(USUAL_TAPS), threads)))
}
