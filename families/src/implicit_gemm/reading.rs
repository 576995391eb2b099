//! How a wave reads its operands from LDS, and which loader put them there.

use tileconv_model::arch::Vendor;

use super::pointwise::is_pointwise;
use super::product::Product;
use crate::prelude::*;

/// The bytes that a buffer load's descriptor can span.
pub const DESCRIPTOR_BYTES: u64 = (1 << 31) - CHUNK_BYTES as u64;
/// Taps along an axis are compared in 16 bits.
const MOST_TAPS: u64 = 1 << 15;

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The depth that a wave reads and multiplies at a time: a multiple of the warp's.
    pub slice: u32,
    /// Whether the tiles come through buffer loads.
    pub buffer_loads: bool,
    /// On AMD, the instructions whose fragments are read as one.
    joined: Option<u32>,
    /// Whether slices stay a loop. Unrolled, AMD's compiler holds all of them in registers.
    rolls_slices: bool,
    banks: u32,
}

impl Reading {
    pub fn new(instance: &Instance, arch: &Architecture, mma: &Instruction, vector: u32) -> Self {
        let Instance { tile, wave, warp, dtype, pipeline, op, .. } = *instance;
        let (chunk, shape) = (rules::chunk(dtype.multiplied()), mma.shape);
        let is_amd = arch.vendor == Vendor::Amd;
        let is_plain = mma.is_plain();

        // A read joins as many instructions as fill a chunk in each lane, where the tile is deep
        // enough.
        let most = if is_plain { 1 } else { chunk * arch.wave_size / (shape.m * shape.k) };
        let count = gcd(most.into(), (tile.k / wave.k / shape.k).into()) as u32;
        let joined = (is_amd && !is_plain).then_some(count);
        let fragment = shape.k * joined.unwrap_or(1);
        let rolls_slices = is_amd && is_plain;
        let slice = match rolls_slices {
            true => fragment,
            false => fragment / gcd(fragment.into(), warp.k.into()) as u32 * warp.k,
        };
        let in_chunks = vector == chunk
            && !dtype.is_byte()
            && pipeline != Pipeline::Async
            && !is_pointwise(instance);
        // In backward-data each wave needs a lane at every chunk of a step.
        let wave_spans_k = op != Op::BwdData || tile.k <= chunk * arch.wave_size;
        let buffer_loads =
            arch.buffer_loads && in_chunks && wave_spans_k && !mma.holds_register_tile();
        Self { slice, buffer_loads, joined, rolls_slices, banks: arch.lds_banks }
    }

    pub fn constants(self, mma: &Instruction) -> [Constant; 5] {
        let joined = |count| format!("Joined<{}, {count}>", mma.wrapper);
        constants! {
            Reading: Value::Type(self.joined.map_or(mma.wrapper.clone(), joined)),
            kWarpK: self.slice,
            kRollsSlices: self.rolls_slices,
            kBufferLoads: self.buffer_loads,
            kBanks: self.banks * 4 / CHUNK_BYTES,
        }
    }
}

/// Whether a descriptor spans the weights, and all images that the pixels of one tile touch.
pub fn check_descriptors(product: &Product<'_>) -> Result<(), Rejection> {
    let conv = product.conv;
    for walk in product.walks {
        Rejection::at_most("the filter's extent", walk.taps, MOST_TAPS)?;
    }
    let pixels = if conv.op == Op::BwdWeight { product.tile.k } else { product.tile.m };
    let further = u64::from(pixels - 1).div_ceil(product.image_pixels().max(1));
    let further = further.min(conv.batch().saturating_sub(1));
    for view in conv.inputs() {
        let elements = match view.operand == conv.w.operand {
            true => view.span(),
            false => conv.reach(view).saturating_add(further.saturating_mul(view.strides[0])),
        };
        let bytes = elements.saturating_mul(conv.dtype.bytes().into());
        Rejection::at_most("the bytes that one tile's loads spread over", bytes, DESCRIPTOR_BYTES)?;
    }
    Ok(())
}
