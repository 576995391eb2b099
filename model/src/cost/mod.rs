//! The cost model: its coefficients, their file, and fitting them to timings.
//!
//! ```text
//! family formulas + Coefficients -> Load --Trim--> time
//! ```

mod coefficients;
mod file;
mod fit;
mod load;
mod normal;
mod work;

use std::collections::BTreeMap;

pub use coefficients::Coefficients;
pub(crate) use coefficients::{Values, coefficients};
pub use file::CostModelError;
pub use fit::{Observed, Timed};
pub(crate) use load::overlapped;
pub use load::{Load, Trim};
use serde::{Deserialize, Serialize};
pub(crate) use work::covering;
pub use work::{Pace, Work};

use crate::{Architecture, DType, Instance, Op};

/// What the dispatcher knows about the speed of instances on one architecture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CostModel {
    version: u32,
    arch: String,
    /// How many timings it was fitted to.
    timings: usize,
    forward: Coefficients,
    bwd_data: Coefficients,
    bwd_weight: Coefficients,
    /// By [`trim_key`].
    trims: BTreeMap<String, Trim>,
}

impl CostModel {
    /// The model of an architecture without timings, from its entry alone.
    pub fn derived(arch: &Architecture) -> Self {
        let [forward, bwd_data, bwd_weight] = [Coefficients::derived(arch); 3];
        let (version, arch, trims) = (Self::VERSION, arch.name.clone(), BTreeMap::new());
        Self { version, arch, timings: 0, forward, bwd_data, bwd_weight, trims }
    }

    /// The name of its target: `gfx942`, or `host:gfx942`.
    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// How many timings it was fitted to.
    pub fn timings(&self) -> usize {
        self.timings
    }

    /// The coefficients for one direction.
    pub fn coefficients(&self, op: Op) -> &Coefficients {
        [&self.forward, &self.bwd_data, &self.bwd_weight][op as usize]
    }

    fn coefficients_mut(&mut self, op: Op) -> &mut Coefficients {
        [&mut self.forward, &mut self.bwd_data, &mut self.bwd_weight][op as usize]
    }

    /// The correction for an instance; none for one that was not timed.
    pub fn trim(&self, instance: &Instance) -> Trim {
        let key = (!self.trims.is_empty()).then(|| trim_key(instance));
        key.and_then(|key| self.trims.get(&key).copied()).unwrap_or_default()
    }
}

/// An instance's name, or that of its fp16 twin, which runs alike.
fn trim_key(instance: &Instance) -> String {
    let dtype = if instance.dtype == DType::Bf16 { DType::Fp16 } else { instance.dtype };
    Instance { dtype, ..instance.clone() }.name()
}
