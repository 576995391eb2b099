//! What code is compiled for.

use std::fmt;

use tileconv_model::Architecture;
use tileconv_model::arch::{Instruction, Vendor};
use tileconv_model::bundle::target_name;

use crate::Toolchain;

/// A GPU architecture, or the CPU emulating one. It displays as `gfx942` or `host:gfx942`.
///
/// See the example of [`Architectures`](crate::Architectures).
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// The architecture whose rules and lane layouts apply.
    pub arch: Architecture,
    /// Whether the code runs on the CPU.
    pub host: bool,
}

impl Target {
    /// The architecture that plain `host` emulates.
    pub(crate) const DEFAULT_HOST: &str = "gfx942";

    /// What whoever builds for this target should know: that it gets no matrix instructions.
    pub fn caveat(&self) -> Option<String> {
        let is_plain = self.arch.instructions.iter().all(Instruction::is_plain);
        (is_plain && !self.host).then(|| {
            format!(
                "{self} gets no matrix instructions: its kernels use plain multiply-adds, and leave \
                 any matrix units of the GPU idle"
            )
        })
    }

    /// The kind of compiler that the target needs.
    pub(crate) fn toolchain(&self) -> Toolchain {
        match (self.host, self.arch.vendor) {
            (true, _) => Toolchain::Host,
            (false, Vendor::Amd) => Toolchain::Amd,
            (false, Vendor::Nvidia) => Toolchain::Nvidia,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&target_name(&self.arch.name, self.host))
    }
}
