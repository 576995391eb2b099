//! What an architecture offers. The values live in `architectures.yaml`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::vocabulary::words;
use crate::{Conv, DType, Math, Pipeline, Scheduler, Triple};

/// The text of the built-in architecture file.
pub const BUILTIN_FILE: &str = include_str!("../architectures.yaml");

words! {
    /// Who makes the GPU, which decides the compiler and the driver.
    Vendor {
        /// clang and the HIP runtime.
        Amd,
        /// nvcc and the CUDA driver.
        Nvidia,
    }
}

words! {
    /// Where the lanes of a copy from global memory straight to LDS may write.
    AsyncCopy {
        /// The architecture has no asynchronous copy to LDS.
        Absent,
        /// Lanes write consecutive 16-byte chunks, in lane order.
        Consecutive,
        /// Each lane writes wherever it likes.
        Scattered,
    }
}

/// One GPU architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// The compiler's name for the architecture, such as `gfx942` or `sm_90a`.
    pub name: String,
    /// Globs of the targets that use this entry, under their own name, for lack of one of theirs.
    #[serde(default)]
    pub also: Vec<String>,
    /// The GPU's maker.
    pub vendor: Vendor,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// The LDS that one block may use.
    pub lds_bytes: u32,
    /// The 32-bit registers that one lane may use.
    pub registers: u32,
    /// The copies that bypass registers.
    pub async_copy: AsyncCopy,
    /// Whether the architecture has AMD's buffer loads, which give zeros outside a range.
    #[serde(default)]
    pub buffer_loads: bool,
    /// The 4-byte banks of LDS that a wave's read spreads over.
    #[serde(default = "usual_banks")]
    pub lds_banks: u32,
    /// What one compute unit shares between its resident blocks.
    pub unit: Unit,
    /// A typical card, for the cost model.
    pub card: Card,
    /// The matrix instructions.
    pub instructions: Vec<Instruction>,
    /// The legal schedulers of each legal pipeline.
    pub pipelines: BTreeMap<Pipeline, Vec<Scheduler>>,
    /// What a declaration without a pipeline gets.
    pub default_pipeline: Pipeline,
    /// What a declaration without a scheduler gets.
    pub default_scheduler: Scheduler,
}

fn usual_banks() -> u32 {
    32
}

/// The resources of one compute unit (a CU, a WGP or an SM).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Unit {
    /// The unit's LDS.
    pub lds_bytes: u32,
    /// The unit's 32-bit registers, over all lanes.
    pub registers: u32,
    /// The most resident threads.
    pub threads: u32,
    /// How many units share an L2 cache, on a GPU whose chiplets take blocks in turn.
    #[serde(default)]
    pub per_chiplet: Option<u32>,
}

/// The figures of a card that turn work into time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Card {
    /// Compute units. A real device reports its own count.
    pub units: u32,
    /// The clock under load.
    pub clock_mhz: u32,
    /// Memory bandwidth in GB/s, bytes read plus bytes written.
    pub bandwidth_gbs: u32,
}

/// One matrix instruction. Plain multiply-add counts as one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Instruction {
    /// The C++ type in `templates/hip/isa/instructions.hpp` that holds its lane layout.
    pub wrapper: String,
    /// The product that one wave computes.
    pub shape: Triple,
    /// The element types that the instruction takes.
    pub dtypes: Vec<DType>,
    /// How precisely the instruction multiplies.
    #[serde(default)]
    pub math: Math,
    /// Multiply-adds that a compute unit sustains in a clock.
    pub rate: u32,
}

impl Instruction {
    /// Whether the instruction stands for plain multiply-adds.
    pub fn is_plain(&self) -> bool {
        self.wrapper.starts_with("Fma")
    }

    /// Whether each lane of a plain multiply-add owns a register tile of results, and not one.
    pub fn holds_register_tile(&self) -> bool {
        self.is_plain() && self.shape.m >= 16
    }
}

impl Architecture {
    /// Whether `word`, in a set's `arch`, means this architecture: its name, its vendor, or the
    /// wrapper of one of its instructions.
    pub fn answers_to(&self, word: &str) -> bool {
        let wrappers = self.instructions.iter().map(|instruction| &instruction.wrapper);
        word.parse() == Ok(self.vendor)
            || wrappers.chain([&self.name]).any(|name| name.eq_ignore_ascii_case(word))
    }

    /// The number of chiplets on the architecture's card.
    pub fn chiplets(&self) -> u32 {
        self.unit.per_chiplet.map_or(1, |units| self.card.units.div_ceil(units))
    }

    /// The instructions that multiply `dtype` with `math`.
    pub fn instructions_for(&self, dtype: DType, math: Math) -> impl Iterator<Item = &Instruction> {
        let dtype = dtype.multiplied();
        self.instructions.iter().filter(move |i| i.dtypes.contains(&dtype) && i.math == math)
    }

    /// Whether the architecture's instructions for `dtype` add small integers exactly. RDNA3's WMMA
    /// does not.
    pub fn adds_exactly(&self, dtype: DType) -> bool {
        self.instructions_for(dtype, Math::Exact).all(|each| each.wrapper != "WmmaRdna3")
    }

    /// The roofline floor of `conv` on the architecture's card: the longer of moving each tensor
    /// once, and of multiplying at the rate of its fastest instruction.
    pub fn floor_us(&self, conv: &Conv) -> f64 {
        let allowed = [Math::Exact, conv.math].map(|math| self.instructions_for(conv.dtype, math));
        let rates = allowed.into_iter().flatten().map(|instruction| instruction.rate);
        let rate = rates.chain(self.warp_group_rate(conv)).max().unwrap_or(1);
        let [rate, units, clock_mhz] = [rate, self.card.units, self.card.clock_mhz].map(f64::from);
        self.memory_us(conv.bytes() as f64).max(conv.multiply_adds() / (rate * units * clock_mhz))
    }

    /// A unit's multiply-adds in a clock with `wgmma`, if it has that instruction for `conv`. The
    /// architecture file lists no such instruction: it comes with the pipeline that issues it.
    fn warp_group_rate(&self, conv: &Conv) -> Option<u32> {
        const SIXTEEN_BIT_RATE: u32 = 2048;
        let is_exact_fp32 = (conv.dtype, conv.math) == (DType::Fp32, Math::Exact);
        let has_wgmma = self.pipelines.keys().any(|pipeline| pipeline.uses_warp_groups());
        (has_wgmma && !is_exact_fp32).then(|| SIXTEEN_BIT_RATE * 2 / conv.dtype.bytes())
    }

    /// The time to move `bytes` to or from memory.
    pub fn memory_us(&self, bytes: f64) -> f64 {
        bytes / (f64::from(self.card.bandwidth_gbs) * 1e3)
    }

    /// How many blocks of this size one compute unit holds at once.
    pub fn resident_blocks(&self, threads: u32, registers: u32, lds_bytes: u32) -> u32 {
        // NVIDIA's hardware keeps some LDS for itself in each block.
        let reserved = if self.vendor == Vendor::Nvidia { 1024 } else { 0 };
        let by_registers = self.unit.registers / (threads * registers.next_multiple_of(8));
        let by_lds = self.unit.lds_bytes / (lds_bytes + reserved).max(1);
        by_registers.min(by_lds).min(self.unit.threads / threads).max(1)
    }
}
