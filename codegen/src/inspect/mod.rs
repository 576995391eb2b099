//! What a code object says about itself, held against what its launches will assume.

mod amd;
mod nvidia;

use std::fmt::Debug;

use serde::{Deserialize, Serialize};
use tileconv_model::kernel::{Kernel, Resources};

use crate::Toolchain;

/// Why metadata could not be read, in the words of whoever refused it.
type Unreadable = Box<dyn std::error::Error>;

/// One entry point, as the compiler describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct EntryPoint {
    symbol: String,
    /// The offset and the size of each parameter.
    parameters: Vec<(u32, u32)>,
    /// LDS that the entry point takes besides what a launch asks for.
    static_lds_bytes: u32,
    wave_size: u32,
    threads: u32,
    resources: Resources,
}

/// The entry points of a code object for a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Metadata(Vec<EntryPoint>);

impl Metadata {
    /// Reads what `toolchain` wrote. A host library has no metadata.
    pub fn read(toolchain: Toolchain, code: &[u8]) -> Result<Option<Self>, Unreadable> {
        Ok(match toolchain {
            Toolchain::Host => None,
            Toolchain::Amd => Some(Self(amd::entry_points(code)?)),
            Toolchain::Nvidia => Some(Self(nvidia::entry_points(code)?)),
        })
    }

    /// How the waves of an entry point differ from `wave_size`, if they do.
    pub fn other_wave_size(&self, wave_size: u32) -> Option<String> {
        self.0.iter().find_map(|found| difference("wave size", &found.wave_size, &wave_size))
    }

    /// What the instance called `name` uses, or every way in which its code is not `kernel`.
    /// Offsets inside a parameter are not in any metadata; the generated file asserts them.
    pub fn check(&self, name: &str, kernel: &Kernel, wave_size: u32) -> Result<Resources, String> {
        let (mut faults, mut used) = (Vec::new(), Resources::default());
        for entry in &kernel.entries {
            let symbol = format!("{name}{}", entry.suffix);
            let Some(found) = self.0.iter().find(|found| found.symbol == symbol) else {
                faults.push(format!("it has no entry point {symbol}"));
                continue;
            };
            let parameter = (0, entry.arguments.size as u32);
            let differences = [
                difference("parameters (offset, size)", &found.parameters[..], &[parameter]),
                difference("static LDS", &found.static_lds_bytes, &0),
                difference("wave size", &found.wave_size, &wave_size),
                difference("block size", &found.threads, &entry.threads),
            ];
            let function = entry.function;
            faults
                .extend(differences.iter().flatten().map(|text| format!("{function} has {text}")));
            used.scratch_bytes = used.scratch_bytes.max(found.resources.scratch_bytes);
            if entry.suffix.is_empty() {
                used.registers = found.resources.registers;
            }
        }
        if faults.is_empty() { Ok(used) } else { Err(faults.join("; ")) }
    }
}

fn difference<T: PartialEq + Debug + ?Sized>(what: &str, found: &T, wanted: &T) -> Option<String> {
    (found != wanted).then(|| format!("{what} {found:?}, but launches assume {wanted:?}"))
}
