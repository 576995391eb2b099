//! Which instances are legal, how they lay out a block, and which problems they can address.

use super::pixel_table::{self, ENOUGH_BLOCKS};
use super::pointwise;
use super::pointwise::is_pointwise;
use super::product::Product;
use super::reading::{Reading, check_descriptors};
use super::tma::HALO;
use crate::prelude::*;

/// Adjacent channels in one load, or pixels in `nchw`. By default 16 bytes for `nhwc`, and otherwise 1.
pub const VECTOR: Key = Key { name: "vector", values: &[1, 2, 4, 8] };
/// Tiles in the ring of `mem` or `async`. By default 2 and 3.
pub const STAGES: Key = Key { name: "stages", values: &[2, 3, 4, 5, 6] };

#[derive(Clone, Copy, Debug)]
pub struct Geometry<'a> {
    pub instance: &'a Instance,
    pub mma: &'a Instruction,
    pub footprint: Footprint,
    pub vector: u32,
    /// The tiles in the ring of `mem` or `async`; 1 in other pipelines.
    pub stages: u32,
    pub reading: Reading,
    has_chiplets: bool,
    /// The bytes of all buffers, and of the table of offsets behind them, which may be absent.
    buffers_bytes: u32,
    table_bytes: u32,
}

impl<'a> Geometry<'a> {
    pub fn new(instance: &'a Instance, arch: &'a Architecture) -> Result<Self, Illegal> {
        let Instance { tile, wave, warp, pipeline, .. } = *instance;
        let dtype = instance.dtype.multiplied();
        rules::check_pipeline(instance, arch)?;
        let mma = rules::instruction(instance, arch)?;
        require!(
            wave.times(warp).divides(tile),
            "tiling" [Field::Tile, Field::Wave, Field::Warp],
            "tile {tile} is not a multiple of wave {wave} times warp {warp}, which is {}; \
             use a larger tile or fewer waves", wave.times(warp)
        );
        require!(
            !instance.options.contains_key(HALO.name),
            "key" [Field::Key(HALO.name), Field::Pipeline],
            "pipeline {pipeline} has no halo; leave the key out, or use tma"
        );
        let threads = rules::threads(instance, arch)?;
        check_rows(instance, mma, threads)?;
        let (vector, stages) = (vector(instance, arch)?, stages(instance)?);

        let tile_bytes = u64::from(operand_bytes(instance, mma).iter().sum::<u32>());
        let (buffers, tiles_in_registers) = match pipeline {
            Pipeline::Async => (stages, 0),
            Pipeline::Compv4 => (2, 1),
            _ => (1, stages),
        };
        let rows = staged_rows(instance, mma);
        let transposed = if is_pointwise(instance) { tile.n * staging_pitch(rows) } else { 0 };
        let staging = 2 * u64::from(transposed.max(rows * staging_pitch(tile.n)));
        let buffers_bytes = tile_bytes * u64::from(buffers);

        let reading = Reading::new(instance, arch, mma, vector);
        let words = |elements: u32| elements * dtype.bytes() / 4;
        let read_ahead = if pipeline == Pipeline::Compv3 { tile.k / wave.k } else { reading.slice };
        let accumulators = tile.m / wave.m * tile.n / wave.n / arch.wave_size;
        let fragments = match mma.holds_register_tile() {
            // The compiler holds the operands of about two register tiles at a time, of 16 words each.
            true => 32,
            false => words((tile.m / wave.m + tile.n / wave.n) * read_ahead) / arch.wave_size,
        };
        let staged = words((tile.m + tile.n) * tile.k) / threads;
        // A located row takes about as many registers as a chunk; so does each narrow load.
        let sites = staged + 4 * rules::chunk(dtype) / vector;
        let index_words = if instance.layout == Layout::Strided { 2 } else { 1 };
        let registers =
            accumulators + fragments + staged * tiles_in_registers + sites * index_words + 32;
        let with_table = |bytes: u32| {
            let lds_bytes = (buffers_bytes + u64::from(bytes)).max(staging);
            Footprint::new(instance, arch, lds_bytes, registers.into())
        };
        let blocks = with_table(0)?.resident_blocks.min(ENOUGH_BLOCKS);
        let has_room =
            |&bytes: &u32| with_table(bytes).is_ok_and(|it| it.resident_blocks >= blocks);
        let table = pixel_table::bytes(instance, threads).filter(|_| reading.buffer_loads);
        let table_bytes = table.filter(has_room).unwrap_or(0);
        let (footprint, buffers_bytes) = (with_table(table_bytes)?, buffers_bytes as u32);
        let has_chiplets = arch.unit.per_chiplet.is_some();
        Ok(Self {
            instance,
            mma,
            footprint,
            vector,
            stages,
            reading,
            has_chiplets,
            buffers_bytes,
            table_bytes,
        })
    }

    pub fn constants(&self) -> Vec<Constant> {
        let Instance { tile, warp, layout, scheduler, .. } = *self.instance;
        let [a_bytes, b_bytes] = operand_bytes(self.instance, self.mma);
        let index = if layout == Layout::Strided { "i64" } else { "i32" };
        let mut all = common_constants(self.instance, self.mma, self.footprint.threads);
        all.extend(constants! {
            Index: Value::Type(index.into()),
            kWarpM: warp.m,
            kWarpN: warp.n,
            kChiplets: self.has_chiplets,
            kInterwave: scheduler == Scheduler::Interwave,
            kStoresRegisterTiles: self.stores_from_registers(),
            kMayStorePlanes: layout != Layout::Nhwc && self.instance.op != Op::BwdWeight,
            kLanesAlongPixels: !self.loads_runs(),
            kVector: self.vector,
            kStages: self.stages,
            kOffsetB: a_bytes,
            kBufferBytes: a_bytes + b_bytes,
            kTableOffset: self.buffers_bytes,
            kTableBytes: self.table_bytes,
            kBandRows: band_rows(self.mma),
            kStagingPitch: staging_pitch(tile.n),
            kTransposedPitch: staging_pitch(staged_rows(self.instance, self.mma)),
        });
        all.extend(self.reading.constants(self.mma));
        if self.instance.dtype.is_byte() {
            all.extend(constants! { Stored: rules::element(self.instance.dtype), });
        }
        all
    }

    /// Whether each lane loads a run of memory, or else one element of adjacent pixels.
    pub fn loads_runs(&self) -> bool {
        self.instance.layout == Layout::Nhwc || is_pointwise(self.instance)
    }

    /// Whether accumulators with no epilogue go from registers straight to memory.
    pub fn stores_from_registers(&self) -> bool {
        self.mma.holds_register_tile() && self.instance.wave.k == 1
    }

    /// Whether the instance's loads and indices suit a problem.
    pub fn check(&self, product: &Product<'_>) -> Result<(), Rejection> {
        product.check_vectors(self.instance, self.vector)?;
        if self.reading.buffer_loads {
            check_descriptors(product)?;
        }
        if self.instance.layout == Layout::Strided { Ok(()) } else { product.check_narrow_images() }
    }
}

/// The `Config` constants that every pipeline of implicit GEMM has, `tma` included.
pub fn common_constants(instance: &Instance, mma: &Instruction, threads: u32) -> Vec<Constant> {
    let walked = Instance { dims: pointwise::walked_dims(instance), ..instance.clone() };
    let mut all = rules::common_constants(&walked, &mma.wrapper, threads);
    all.extend(constants! {
        kTileM: instance.tile.m,
        kTileN: instance.tile.n,
        kTileK: instance.tile.k,
        kPointwise: is_pointwise(instance),
    });
    all
}

/// For each of A and B: its axis other than k, that extent, and whether its rows in LDS are k.
fn operands(instance: &Instance) -> [(&'static str, u32, bool); 2] {
    let (tile, is_planar) = (instance.tile, is_pointwise(instance));
    let [a, b] = match instance.op {
        Op::Forward => [is_planar, false],
        Op::BwdData => [is_planar, true],
        Op::BwdWeight => [!is_planar, !is_planar],
    };
    [("M", tile.m, a), ("N", tile.n, b)]
}

/// The room that the tiles of A and B take in LDS. For register tiles they are padded.
fn operand_bytes(instance: &Instance, mma: &Instruction) -> [u32; 2] {
    let (tile, dtype) = (instance.tile, instance.dtype.multiplied());
    operands(instance).map(|(_, extent, rows_are_k)| {
        let bundles = if rows_are_k { tile.k } else { extent / rules::chunk(dtype) };
        let padding = if mma.holds_register_tile() { bundles * rules::CHUNK_BYTES } else { 0 };
        extent * tile.k * dtype.bytes() + padding
    })
}

/// The rows of accumulators that a wave stages at a time.
fn band_rows(mma: &Instruction) -> u32 {
    mma.shape.m.min(16)
}

/// The rows of accumulators that a block stages at a time, over all its waves.
fn staged_rows(instance: &Instance, mma: &Instruction) -> u32 {
    instance.wave.k * instance.wave.m * band_rows(mma)
}

/// The bytes of half a staged row of so many accumulators.
fn staging_pitch(accumulators: u32) -> u32 {
    rules::odd_pitch(accumulators.div_ceil(8))
}

/// The rows of a tile in LDS must suit its pattern, and a whole period of that must be loaded at once.
fn check_rows(instance: &Instance, mma: &Instruction, threads: u32) -> Result<(), Illegal> {
    let Instance { tile, wave, dtype, op, .. } = *instance;
    let rows = operands(instance)
        .map(|(axis, extent, rows_are_k)| if rows_are_k { (axis, extent) } else { ("K", tile.k) });
    let chunk = rules::chunk(dtype.multiplied());
    let period = if mma.holds_register_tile() { chunk } else { 8 };
    for (axis, extent) in rows {
        require!(
            extent.is_power_of_two() && extent >= chunk,
            "row length"[Field::Tile],
            "tile {axis} is {extent}, but {op} loads along it; use a power of two from {chunk} up"
        );
        let needed = period * extent / chunk;
        require!(
            threads.is_multiple_of(needed),
            "row length" [Field::Tile, Field::Wave],
            "tile {axis} of {extent} needs a multiple of {needed} threads, and wave {wave} makes \
             {threads}; use more waves or a smaller tile"
        );
    }
    Ok(())
}

fn vector(instance: &Instance, arch: &Architecture) -> Result<u32, Illegal> {
    let Instance { dtype, layout, .. } = *instance;
    let chunk = rules::chunk(dtype.multiplied());
    let usual = if layout == Layout::Nhwc { chunk } else { 1 };
    let most = if is_pointwise(instance) { chunk } else { usual };
    let vector = rules::option(instance, &VECTOR)?.unwrap_or(usual);
    require!(
        !is_pointwise(instance) || (instance.filter == Some([1; 3]) && vector >= pointwise::LEAST_VECTOR),
        "vector" [Field::Key(VECTOR.name), Field::Layout, Field::Filter],
        "vector is {vector}, but layout {layout} loads several pixels only with filter 1, and then at \
         least {}; change those, or leave vector out", pointwise::LEAST_VECTOR
    );
    require!(
        vector <= most,
        "vector" [Field::Key(VECTOR.name), Field::Layout, Field::Dtype],
        "vector is {vector}, but {dtype} in layout {layout} loads at most {most}; use a smaller one"
    );
    if instance.pipeline == Pipeline::Async {
        let least = if arch.async_copy == AsyncCopy::Scattered { 4 / dtype.bytes() } else { chunk };
        require!(
            vector >= least && arch.async_copy != AsyncCopy::Absent,
            "vector" [Field::Pipeline, Field::Key(VECTOR.name), Field::Layout],
            "pipeline async on {} copies at least {least} adjacent {dtype} channels, and this \
             instance loads {vector}; use another pipeline", arch.name
        );
    }
    Ok(vector)
}

fn stages(instance: &Instance) -> Result<u32, Illegal> {
    let declared = rules::option(instance, &STAGES)?;
    match instance.pipeline {
        Pipeline::Mem => Ok(declared.unwrap_or(2)),
        Pipeline::Async => Ok(declared.unwrap_or(3)),
        pipeline => {
            require!(
                declared.is_none(),
                "stages" [Field::Key(STAGES.name), Field::Pipeline],
                "pipeline {pipeline} has no ring; leave stages out, or use mem or async"
            );
            Ok(1)
        }
    }
}
