//! How an instance lays out a block.

use tileconv_model::arch::Vendor;

use super::stencil::Stencil;
use super::tiling::{check_pipeline, check_tiling, is_scalar};
use crate::prelude::*;

/// Rows in the LDS ring of `async`. By default as many as keep memory busy.
pub const STAGES: Key = Key { name: "stages", values: &[2, 3, 4, 5, 6, 8] };
/// Adjacent channels in an access: 16 bytes by default. With 1, as many as each problem allows.
pub const VECTOR: Key = Key { name: "vector", values: &[1, 4, 8] };
/// What one compute unit should have on its way from memory. Much more slows memory down.
const BYTES_IN_FLIGHT: u64 = 52 << 10;
/// The bytes that cover all banks of LDS.
const LINE_BYTES: u32 = 128;

#[derive(Clone, Copy, Debug)]
pub struct Geometry<'a> {
    pub instance: &'a Instance,
    /// The matrix instruction, unless the instance is scalar.
    pub mma: Option<&'a Instruction>,
    pub stencil: Stencil,
    pub footprint: Footprint,
    pub stages: u32,
    /// Adjacent channels in an access; 1 for as many as each problem allows.
    pub vector: u32,
    buffer_bytes: u32,
    staging_bytes: u32,
    /// Tables of weights, or of their gradient, in LDS.
    tables: u32,
    /// Whether fp32's redo of a gradient lets finite rows take the fast path. For wide groups,
    /// AMD lacks the registers to have both paths.
    screens_rows: bool,
}

impl<'a> Geometry<'a> {
    pub fn new(instance: &'a Instance, arch: &'a Architecture) -> Result<Self, Illegal> {
        let mma = check_tiling(instance, arch)?;
        let stencil = Stencil::new(instance)?;
        let weight_gradient = instance.op == Op::BwdWeight;
        let input_bytes = row_bytes(instance, stencil.input_pixels);
        let staged = u64::from(stencil.output_pixels) * u64::from(staging_pitch(instance));
        let (buffer_bytes, staging_bytes) = match weight_gradient {
            true => (input_bytes + row_bytes(instance, stencil.output_pixels), 0),
            false => (input_bytes, 2 * staged),
        };

        let threads = rules::threads(instance, arch)?;
        let registers = registers(instance, mma, &stencil, arch.wave_size);
        // AMD has too little LDS to give each wave along a row a table for its gradient.
        let own_tables = weight_gradient && arch.vendor == Vendor::Nvidia;
        let tables = if own_tables { instance.wave.m } else { 1 };
        let weight_bytes =
            u64::from(tables * instance.tile.n) * u64::from(weight_pitch(instance, &stencil));
        // A gradient's table takes the place of the ring, and the weights that of the staging.
        let lds_bytes = |stages: u32| match u64::from(stages) * buffer_bytes {
            ring if weight_gradient => ring.max(weight_bytes),
            ring => ring + (2 * staging_bytes).max(weight_bytes),
        };
        // The ring that keeps memory busy, unless its LDS would cost a resident block.
        let resident =
            |lds: u64| arch.resident_blocks(threads, registers.min(512) as u32, lds as u32);
        let blocks = resident(lds_bytes(3));
        let wanted = 1 + BYTES_IN_FLIGHT.div_ceil(u64::from(blocks) * buffer_bytes).min(5) as u32;
        let is_free = |&stages: &u32| {
            lds_bytes(stages) <= arch.lds_bytes.into() && resident(lds_bytes(stages)) == blocks
        };
        let declared = check_pipeline(instance, arch)?;
        let stages = declared.or_else(|| (4..=wanted).rev().find(is_free)).unwrap_or(3);
        let footprint = Footprint::new(instance, arch, lds_bytes(stages), registers)?;
        let (buffer_bytes, staging_bytes) = (buffer_bytes as u32, staging_bytes as u32);
        Ok(Self {
            instance,
            mma,
            stencil,
            footprint,
            stages,
            vector: vector(instance)?,
            buffer_bytes,
            staging_bytes,
            tables,
            screens_rows: arch.vendor == Vendor::Nvidia || instance.tile.k < 16,
        })
    }

    /// The bytes that one block has on their way from memory.
    pub fn bytes_in_flight(&self) -> u32 {
        (self.stages - 1) * self.buffer_bytes
    }

    /// Whether an odd last term shares its instruction with itself in the previous row. Terms are odd
    /// only where slices are 8 or 24 channels wide, so only with NVIDIA's instruction.
    fn carries(&self) -> bool {
        let Stencil { terms, stride, window, .. } = self.stencil;
        self.mma.is_some()
            && terms % 2 == 1
            && stride == [1, 1]
            && window[0] > 1
            && self.instance.wave.k == 1
    }

    /// Whether the instance's split-K reduction may go in runs. Only wide groups have weights
    /// enough for that.
    pub fn reduces_runs(&self) -> bool {
        self.instance.op == Op::BwdWeight && self.instance.tile.k > 8
    }

    /// The channels in one access to a tensor that `allows` so many.
    pub fn moved(&self, allows: u32) -> u32 {
        if self.vector > 1 { self.vector } else { allows }
    }

    /// The adjacent positions that one thread sums, in two channels, if the kernel has the loop that
    /// sums its own results. Each position takes two registers, and longer runs make the other loops
    /// spill. The `basic` pipeline spends its spare registers on the next row.
    pub fn summed_run(&self) -> Option<u32> {
        const LONGEST: u32 = 4;
        let (instance, Footprint { threads, lds_bytes, .. }) = (self.instance, self.footprint);
        let has_loop = instance.op == Op::Forward
            && instance.epilogue.is_none()
            && instance.pipeline == Pipeline::Async
            && self.mma.is_some()
            && !is_planar(instance)
            && self.vector == chunk(DType::Fp16)
            && threads * CHUNK_BYTES <= lds_bytes;
        let Triple { m: positions, n: channels, .. } = instance.tile;
        let covers = |run: &u32| positions % run == 0 && positions / run * channels <= 2 * threads;
        (1..=LONGEST).filter(|_| has_loop).find(covers)
    }

    /// Slices of channels in a block.
    pub fn slices(&self) -> u32 {
        self.instance.tile.n / self.instance.tile.k
    }

    pub fn constants(&self) -> Vec<Constant> {
        let (tile, stencil) = (self.instance.tile, &self.stencil);
        let pitch = pixel_pitch(self.instance);
        let (wave, op) = (self.instance.wave, self.instance.op);
        let mma =
            self.mma.map_or(format!("OwnColumn<{}>", tile.m / wave.m), |mma| mma.wrapper.clone());
        let is_swizzled = self.mma.is_some();
        let staging_offset = self.stages * self.buffer_bytes;
        let mut all = rules::common_constants(self.instance, &mma, self.footprint.threads);
        all.extend(constants! {
            Index: Value::Type("i32".into()),
            kSummedRun: self.summed_run().unwrap_or(0),
            kScalar: is_scalar(self.instance),
            kElementBytes: self.instance.dtype.bytes(),
            kTerm: stencil.term,
            kTermsPerTap: stencil.width / stencil.term,
            kPositions: tile.m,
            kWidth: tile.k,
            kSlices: self.slices(),
            kFilterD: stencil.filter[0],
            kFilterH: stencil.filter[1],
            kFilterW: stencil.filter[2],
            kInputStepH: stencil.input_step[0],
            kInputStepW: stencil.input_step[1],
            kOutputStepH: stencil.output_step[0],
            kOutputStepW: stencil.output_step[1],
            kRing: stencil.window[0],
            kShifts: stencil.window[1],
            kSlots: tile.m + stencil.window[1] - 1,
            kStages: self.stages,
            kCarries: self.carries(),
            kVector: self.vector,
            kChannelsFirst: is_planar(self.instance),
            kWaveSlices: if self.mma.is_some() { self.slices().div_ceil(wave.n) } else { 1 },
            kCopiesWeights: has_whole_groups(self.instance) || is_scalar(self.instance),
            kTableOffset: if op == Op::BwdWeight { 0 } else { staging_offset },
            kScreensRows: self.screens_rows,
            kTables: self.tables,
            kWeightPitch: weight_pitch(self.instance, stencil),
            kPixelPitch: pitch,
            kSwizzleShift: pitch.trailing_zeros().max(LINE_BYTES.ilog2()),
            kSwizzleChunks: if is_swizzled { (1 << pitch.trailing_zeros()).min(LINE_BYTES) / CHUNK_BYTES } else { 1 },
            kStagingPitch: staging_pitch(self.instance),
            kRoundedPitch: padded_pitch(self.instance),
            kBufferBytes: self.buffer_bytes,
            kGradientOffset: row_bytes(self.instance, stencil.input_pixels) as u32,
            kStagingOffset: staging_offset,
            kStagingBytes: self.staging_bytes,
        });

        all
    }
}

/// The bytes of a pixel's channels, as an odd number of chunks.
fn padded_pitch(instance: &Instance) -> u32 {
    rules::odd_pitch(instance.tile.n / rules::chunk(instance.dtype))
}

/// The bytes of half of a pixel's accumulators.
fn staging_pitch(instance: &Instance) -> u32 {
    rules::odd_pitch(instance.tile.n / 8)
}

fn vector(instance: &Instance) -> Result<u32, Illegal> {
    let (dtype, chunk) = (instance.dtype, rules::chunk(instance.dtype));
    let vector = rules::option(instance, &VECTOR)?.unwrap_or(chunk);
    require!(
        vector <= chunk,
        "vector" [Field::Key(VECTOR.name), Field::Dtype],
        "vector is {vector}, but an access moves at most {chunk} channels of {dtype}; use a smaller one"
    );
    Ok(vector)
}

/// The bytes of a pixel in the ring. Asynchronous copies want it swizzled, not padded.
fn pixel_pitch(instance: &Instance) -> u32 {
    if instance.pipeline == Pipeline::Async {
        instance.dtype.bytes() * instance.tile.n
    } else {
        padded_pitch(instance)
    }
}

fn row_bytes(instance: &Instance, pixels: u32) -> u64 {
    (u64::from(pixels) * u64::from(pixel_pitch(instance))).next_multiple_of(LINE_BYTES.into())
}

/// Whether the weights are copied in whole chunks, which a declared group width can promise.
pub fn has_whole_groups(instance: &Instance) -> bool {
    let whole = instance.group_width.is_some_and(|width| width.is_multiple_of(8));
    whole && !is_scalar(instance) && instance.op != Op::BwdWeight && !is_planar(instance)
}

/// Whether the instance's tensors are channels-first, and move an element at a time.
pub fn is_planar(instance: &Instance) -> bool {
    instance.layout == Layout::Nchw
}

/// The bytes of one channel's weights in LDS, if they pass through it.
fn weight_pitch(instance: &Instance, stencil: &Stencil) -> u32 {
    if is_scalar(instance) {
        let uses = stencil.window[0] * stencil.output_step[0] * stencil.output_step[1];
        return 4 * ((uses * stencil.terms * stencil.term) | 1);
    }
    if has_whole_groups(instance) { rules::odd_pitch(stencil.weighted_terms) } else { 0 }
}

/// An estimate of the registers of a lane.
fn registers(instance: &Instance, mma: Option<&Instruction>, stencil: &Stencil, lanes: u32) -> u64 {
    let Instance { tile, wave, op, pipeline, .. } = *instance;
    let per_lane = |a: u32, b: u32| u64::from(a) * u64::from(b) / u64::from(lanes);
    let (channels, positions) = (tile.n / wave.n, tile.m / wave.m);
    let at_once = (wave.volume() * lanes / (tile.n / rules::chunk(instance.dtype))).max(1);
    let [loads, stores] =
        [stencil.input_pixels, stencil.output_pixels].map(|n| n.div_ceil(at_once));
    let per_load = match pipeline {
        Pipeline::Async => 2,
        _ if is_planar(instance) => 2 + rules::chunk(instance.dtype),
        _ => 6,
    };
    let ring = stencil.window[0];
    let accumulators = per_lane(ring * stencil.output_pixels / wave.m, channels);
    let weights = per_lane(stencil.weighted_terms * stencil.term, channels);
    let held = match mma {
        None => accumulators + weights,
        Some(mma) if op == Op::BwdWeight => {
            let pairs = (stencil.weighted_terms.div_ceil(2) + ring / 2).div_ceil(wave.k);
            per_lane(pairs * mma.shape.m, channels) + per_lane(ring * positions, channels) / 2
        }
        Some(_) => accumulators + weights / 2,
    };
    held + u64::from((loads + stores) * per_load) + 36
}
