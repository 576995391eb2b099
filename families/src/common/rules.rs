//! The legality rules and constants that every family has.

use tileconv_model::arch::{Instruction, Vendor};
use tileconv_model::args::StructType;
use tileconv_model::kernel::{Constant, Entry, Value};
use tileconv_model::rejection::{Field, require};
use tileconv_model::schedule::Launch;
use tileconv_model::{Architecture, DType, Illegal, Instance, Math, Op, Scheduler, Triple};

use crate::cost::LDS_BYTES_PER_CLOCK;
use crate::family::Key;

/// The widest access to memory, and the unit in which LDS is laid out.
pub const CHUNK_BYTES: u32 = 16;
const MOST_THREADS: u32 = 512;
/// The warp of kernels that use plain multiply-adds directly.
pub const NO_INSTRUCTION: Triple = Triple::new(1, 1, 1);

/// Builds the members of a `Config` struct from `name: value` pairs.
macro_rules! constants {
    ($($name:ident: $value:expr,)+) => {
        [$(tileconv_model::kernel::Constant { name: stringify!($name), value: $value.into() }),+]
    };
}
pub(crate) use constants;

/// Elements in a chunk.
pub fn chunk(dtype: DType) -> u32 {
    CHUNK_BYTES / dtype.bytes()
}

/// The bytes of `chunks` chunks, padded to an odd number so that eight rows cover all LDS banks.
pub fn odd_pitch(chunks: u32) -> u32 {
    (chunks | 1) * CHUNK_BYTES
}

/// Joins values for a message.
pub fn listed<T: ToString>(values: impl IntoIterator<Item = T>) -> String {
    let words: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if words.is_empty() { "none".into() } else { words.join(", ") }
}

/// The largest matrix instruction of which the warp tile is a whole number.
pub fn instruction<'a>(
    instance: &Instance,
    arch: &'a Architecture,
) -> Result<&'a Instruction, Illegal> {
    let Instance { dtype, math, warp, .. } = *instance;
    let offered = || arch.instructions_for(dtype, math);
    require!(
        offered().next().is_some(),
        "instruction" [Field::Math, Field::Dtype],
        "{} has no instruction for {dtype} with {math} math; leave it out of the set", arch.name
    );
    let fitting = offered().filter(|instruction| instruction.shape.divides(warp));
    fitting.max_by_key(|instruction| instruction.shape.volume()).ok_or_else(|| Illegal {
        rule: "warp",
        fields: vec![Field::Warp],
        message: format!(
            "warp {warp} is not a whole number of {}'s {dtype} instructions; use a multiple of {}",
            arch.name,
            listed(offered().map(|instruction| instruction.shape)),
        ),
    })
}

/// Refuses a warp or a math that would mean a matrix instruction.
pub fn check_no_instruction(instance: &Instance) -> Result<(), Illegal> {
    let Instance { family, dtype, math, warp, .. } = *instance;
    require!(
        math == Math::Exact,
        "instruction"[Field::Math],
        "{family} has no {math} math; leave `math` out, since exact instances serve those problems"
    );
    require!(
        warp == NO_INSTRUCTION,
        "warp"[Field::Warp],
        "warp is {warp}, but {family} has no matrix instruction for {dtype}; use {NO_INSTRUCTION}"
    );
    Ok(())
}

/// Checks the pipeline and the scheduler against the architecture's table.
pub fn check_pipeline(instance: &Instance, arch: &Architecture) -> Result<(), Illegal> {
    let Instance { pipeline, scheduler, .. } = instance;
    let schedulers = arch.pipelines.get(pipeline).map_or(&[][..], Vec::as_slice);
    require!(
        !schedulers.is_empty(),
        "pipeline"[Field::Pipeline],
        "{} has no pipeline {pipeline}; use one of {}",
        arch.name,
        listed(arch.pipelines.keys())
    );
    require!(
        schedulers.contains(scheduler),
        "scheduler" [Field::Scheduler, Field::Pipeline],
        "pipeline {pipeline} has no scheduler {scheduler} on {}; use {}", arch.name, listed(schedulers)
    );
    Ok(())
}

/// Refuses other schedulers, for a family whose main loop has only one order.
pub fn check_intrawave(&Instance { family, scheduler, .. }: &Instance) -> Result<(), Illegal> {
    require!(
        scheduler == Scheduler::Intrawave,
        "scheduler" [Field::Scheduler, Field::Family],
        "{family} has no scheduler {scheduler}; use intrawave"
    );
    Ok(())
}

/// The declared filter, or else `size` taps along each of the instance's dimensions.
pub fn filter_or(instance: &Instance, size: u32) -> [u32; 3] {
    let present = |axis: usize| if axis + instance.dims as usize >= 3 { size } else { 1 };
    instance.filter.unwrap_or(std::array::from_fn(present))
}

/// The threads of a block.
pub fn threads(instance: &Instance, arch: &Architecture) -> Result<u32, Illegal> {
    let threads = instance.wave.volume().saturating_mul(arch.wave_size);
    require!(
        threads <= MOST_THREADS,
        "threads"[Field::Wave],
        "wave {} makes {threads} threads on {}, above the limit of {MOST_THREADS}; use fewer waves",
        instance.wave,
        arch.name
    );
    Ok(threads)
}

/// What a block holds while it runs.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub threads: u32,
    pub lds_bytes: u32,
    /// Blocks that fit a compute unit; the compiler is told to leave registers for as many.
    pub resident_blocks: u32,
    /// Registers of a lane that are expected to live in memory.
    spilled: u32,
}

impl Footprint {
    /// Checks the block against the architecture; `registers` is the family's estimate for a lane.
    /// A few spills are legal, since the estimate is rough; the cost model charges for them.
    pub fn new(
        instance: &Instance,
        arch: &Architecture,
        lds_bytes: u64,
        registers: u64,
    ) -> Result<Self, Illegal> {
        let Instance { tile, wave, pipeline, .. } = instance;
        let threads = threads(instance, arch)?;
        require!(
            lds_bytes <= arch.lds_bytes.into(),
            "lds" [Field::Tile, Field::Pipeline],
            "tile {tile} with pipeline {pipeline} needs {lds_bytes} bytes of LDS, above {}'s {}; \
             use a smaller tile or fewer buffers", arch.name, arch.lds_bytes
        );
        let limit = arch.registers.min(arch.unit.registers / threads);
        require!(
            registers <= (limit + limit / 2).into(),
            "registers" [Field::Tile, Field::Wave],
            "tile {tile} with wave {wave} needs about {registers} registers a lane, far above {}'s \
             {limit}; use a smaller tile or more waves", arch.name
        );
        let lds_bytes = lds_bytes as u32;
        let resident_blocks = arch.resident_blocks(threads, registers as u32, lds_bytes);
        let spilled = (registers as u32).saturating_sub(limit);
        Ok(Self { threads, lds_bytes, resident_blocks, spilled })
    }

    /// What spills add to each step of a block's main loop: a store and a load of each.
    pub fn spill_clocks(self) -> f64 {
        f64::from(8 * self.spilled * self.threads) / LDS_BYTES_PER_CLOCK
    }

    /// An entry point whose blocks spread over the GPU. The blocks of a dependent launch take any
    /// free place, so `blocks` too few to fill the GPU would crowd onto some units. They ask for
    /// enough LDS to rule that out; 0 blocks gives the most that any launch asks for.
    pub fn spread_entry(
        self,
        function: &'static str,
        arguments: StructType,
        arch: &Architecture,
        blocks: u64,
    ) -> Entry {
        let share = blocks.div_ceil(arch.card.units.into()).max(1);
        let crowds = arch.vendor == Vendor::Nvidia && share < self.resident_blocks.into();
        let claim = if crowds { arch.unit.lds_bytes / (share as u32 + 1) } else { 0 };
        let lds_bytes = claim.min(arch.lds_bytes).max(self.lds_bytes);
        let idle_lds_bytes = lds_bytes - self.lds_bytes;
        Entry { lds_bytes, idle_lds_bytes, ..self.entry(function, arguments) }
    }

    /// The kernel's entry point, with programmatic dependent launch.
    pub fn entry(self, function: &'static str, arguments: StructType) -> Entry {
        let Self { threads, lds_bytes, resident_blocks, .. } = self;
        Entry { resident_blocks, lds_bytes, ..Entry::new(function, arguments, threads) }
    }
}

/// The C++ type of an element.
pub fn element(dtype: DType) -> Value {
    Value::Type(element_name(dtype).into())
}

/// The name of an element's C++ type.
pub fn element_name(dtype: DType) -> &'static str {
    match dtype {
        DType::Fp16 => "Half",
        DType::Bf16 => "BFloat",
        DType::Fp32 => "f32",
        DType::Int8 => "i8",
        DType::Int32 => "i32",
        DType::Fp8 | DType::Bf8 | DType::Fp8Fnuz | DType::Bf8Fnuz => "u8",
    }
}

/// The constants that every `Config` starts with.
pub fn common_constants(instance: &Instance, wrapper: &str, threads: u32) -> Vec<Constant> {
    constants! {
        T: element(instance.dtype.multiplied()),
        Mma: Value::Type(wrapper.into()),
        Pipeline: Value::Type(format!("pipeline::{:?}", instance.pipeline)),
        kBackwardData: instance.op == Op::BwdData,
        kBackwardWeight: instance.op == Op::BwdWeight,
        kDims: instance.dims,
        kGridRow: Launch::GRID_ROW,
        kThreads: threads,
        kWavesM: instance.wave.m,
        kWavesN: instance.wave.n,
        kWavesK: instance.wave.k,
    }
    .into()
}

/// The value of one of the family's keys, if it was declared and is legal.
pub fn option(instance: &Instance, key: &Key) -> Result<Option<u32>, Illegal> {
    let value = instance.options.get(key.name).copied();
    if let Some(value) = value {
        require!(
            key.values.contains(&value),
            "range"[Field::Key(key.name)],
            "{} is {value}; use one of {}",
            key.name,
            listed(key.values)
        );
    }
    Ok(value)
}
