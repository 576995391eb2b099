//! What an architecture offers. The values live in `architectures.yaml`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::vocabulary::words;
use crate::{DType, Math, Pipeline, Scheduler, Triple};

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
        /// There is no such copy.
        Absent,
        /// To consecutive 16-byte chunks, in lane order.
        Consecutive,
        /// Anywhere.
        Scattered,
    }
}

/// One GPU architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// The compiler's name for it, such as `gfx942` or `sm_90a`.
    pub name: String,
    /// Its maker.
    pub vendor: Vendor,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// The LDS that one block may use.
    pub lds_bytes: u32,
    /// The 32-bit registers that one lane may use.
    pub registers: u32,
    /// Its copies that bypass registers.
    pub async_copy: AsyncCopy,
    /// What one compute unit shares between its resident blocks.
    pub unit: Unit,
    /// A typical card, for the cost model.
    pub card: Card,
    /// Its matrix instructions.
    pub instructions: Vec<Instruction>,
    /// The legal schedulers of each legal pipeline.
    pub pipelines: BTreeMap<Pipeline, Vec<Scheduler>>,
    /// What a declaration without a pipeline gets.
    pub default_pipeline: Pipeline,
    /// What a declaration without a scheduler gets.
    pub default_scheduler: Scheduler,
}

/// The resources of one compute unit (a CU, a WGP or an SM).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unit {
    /// Its LDS.
    pub lds_bytes: u32,
    /// Its 32-bit registers, over all lanes.
    pub registers: u32,
    /// The most resident threads.
    pub threads: u32,
}

/// The figures of a card that turn work into time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
#[serde(deny_unknown_fields)]
pub struct Instruction {
    /// The C++ type in `templates/hip/isa/instructions.hpp` that holds its lane layout.
    pub wrapper: String,
    /// The product that one wave computes.
    pub shape: Triple,
    /// The element types that it takes.
    pub dtypes: Vec<DType>,
    /// How precisely it multiplies them.
    #[serde(default)]
    pub math: Math,
    /// Multiply-adds that a compute unit sustains in a clock.
    pub rate: u32,
}

impl Architecture {
    /// The instructions that multiply `dtype` with `math`.
    pub fn instructions_for(&self, dtype: DType, math: Math) -> impl Iterator<Item = &Instruction> {
        self.instructions.iter().filter(move |i| i.dtypes.contains(&dtype) && i.math == math)
    }

    /// How many blocks of this size one compute unit holds at once.
    pub fn resident_blocks(&self, threads: u32, registers: u32, lds_bytes: u32) -> u32 {
        /// LDS that the hardware may keep for itself in each block.
        const RESERVED_LDS: u32 = 1024;
        let by_registers = self.unit.registers / (threads * registers.next_multiple_of(8));
        let by_lds = self.unit.lds_bytes / (lds_bytes + RESERVED_LDS);
        by_registers.min(by_lds).min(self.unit.threads / threads).max(1)
    }
}
