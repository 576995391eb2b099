//! The closed sets of words that declarations, names and problems are written in.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Operand;

/// Declares an enum that prints, parses (in any letter case) and serialises as snake case.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($body:tt)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, strum::Display, strum::EnumString, strum::VariantArray)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema, strum::EnumMessage))]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        $(#[$meta])*
        pub enum $name { $($body)* }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(from)?;
                let unknown = |remedy| format!("unknown value `{text}`; {remedy}");
                $crate::text::word(&text).map_err(unknown).map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use words;

words! {
    /// Which of a convolution's three tensors is computed from the other two.
    ///
    /// See the example of [`Problem`](crate::Problem).
    Op {
        /// y from x and w.
        #[strum(to_string = "forward", serialize = "fwd")]
        Forward,
        /// dx from dy and w.
        BwdData,
        /// dw from x and dy.
        BwdWeight,
    }
}

impl Op {
    /// The spelling in instance names and reports: `fwd`, `bwd_data` or `bwd_weight`.
    pub fn short_name(self) -> &'static str {
        match self {
            Self::Forward => "fwd",
            Self::BwdData => "bwd_data",
            Self::BwdWeight => "bwd_weight",
        }
    }

    /// The tensors that are read: x and w, dy and w, or dy and x.
    pub fn inputs(self) -> [Operand; 2] {
        match self {
            Self::Forward => [Operand::X, Operand::W],
            Self::BwdData => [Operand::Y, Operand::W],
            Self::BwdWeight => [Operand::Y, Operand::X],
        }
    }

    /// The tensor that is written.
    pub fn output(self) -> Operand {
        match self {
            Self::Forward => Operand::Y,
            Self::BwdData => Operand::X,
            Self::BwdWeight => Operand::W,
        }
    }
}

words! {
    /// How precisely fp32 operands are multiplied.
    ///
    /// See the example of [`ProblemBuilder`](crate::problem::ProblemBuilder).
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(description = "How precisely fp32 is multiplied."))]
    Math {
        /// Multiplies with every bit of the element type.
        #[default]
        Exact,
        /// Operands may be cut to TF32's 10 fraction bits.
        Tf32,
    }
}

words! {
    /// A class of memory layouts, in any number of spatial dimensions.
    ///
    /// See the example of [`ProblemBuilder`](crate::problem::ProblemBuilder).
    Layout {
        /// Channels are adjacent in memory.
        #[strum(to_string = "nhwc", serialize = "nwc", serialize = "ndhwc")]
        #[strum(serialize = "nwgc", serialize = "nhwgc", serialize = "ndhwgc")]
        Nhwc,
        /// The pixels of a row are adjacent in memory.
        #[strum(to_string = "nchw", serialize = "ncw", serialize = "ncdhw")]
        #[strum(serialize = "ngcw", serialize = "ngchw", serialize = "ngcdhw")]
        Nchw,
        /// Any strides.
        Strided,
    }
}

words! {
    /// How a kernel's main loop overlaps loading with multiplying.
    Pipeline {
        /// One tile in registers while the previous one is multiplied.
        #[strum(to_string = "basic", serialize = "basic_v1", serialize = "compv1")]
        Basic,
        /// A ring of tiles in registers, to keep more loads in flight.
        Mem,
        /// All operands are read from LDS first, so the next tile is stored during the multiplies.
        Compv3,
        /// Two LDS buffers and one barrier a step.
        Compv4,
        /// A ring of LDS buffers, filled by copies that bypass registers.
        Async,
        /// Hopper's TMA fills rings of LDS buffers for warp groups that only multiply.
        Tma,
    }
}

impl Pipeline {
    /// Whether the pipeline multiplies with `wgmma`, four waves at a time.
    pub fn uses_warp_groups(self) -> bool {
        self == Self::Tma
    }
}

words! {
    /// Who hides a wave's memory latency.
    Scheduler {
        /// A wave hides its own latency, by the order of its instructions.
        Intrawave,
        /// Other waves hide the latency: they load while one multiplies.
        Interwave,
    }
}

words! {
    /// The function that the standard epilogue applies to each value.
    ///
    /// See the example of [`ProblemBuilder`](crate::problem::ProblemBuilder).
    #[derive(Default)]
    Activation {
        // Kernels rely on the order: first the clamps, and then the functions that most models use.
        /// No function: the value stays as it is.
        #[default]
        Identity,
        /// max(v, 0); NaN stays NaN.
        Relu,
        /// v clamped to 0..=6; NaN stays NaN.
        Relu6,
        /// v / (1 + exp(-v)).
        Silu,
        /// v (1 + erf(v / sqrt 2)) / 2.
        Gelu,
        /// v clamp(v + 3, 0, 6) / 6.
        Hardswish,
        /// v, times a [slope](crate::problem::ProblemBuilder::negative_slope) where v is negative.
        LeakyRelu,
        /// 1 / (1 + exp(-v)).
        Sigmoid,
        /// v (1 + tanh(sqrt(2 / pi) (v + 0.044715 v^3))) / 2.
        GeluTanh,
    }
}

/// Sizes along the M, N and K axes of a matrix product, written `128x128x64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
pub struct Triple {
    /// Rows of the result.
    pub m: u32,
    /// Columns of the result.
    pub n: u32,
    /// The reduction.
    pub k: u32,
}

impl Triple {
    /// The triple `m x n x k`.
    pub const fn new(m: u32, n: u32, k: u32) -> Self {
        Self { m, n, k }
    }

    /// The product of the three parts, saturating.
    pub fn volume(self) -> u32 {
        self.m.saturating_mul(self.n).saturating_mul(self.k)
    }

    /// The product part by part, saturating.
    pub fn times(self, other: Self) -> Self {
        let product = u32::saturating_mul;
        Self::new(product(self.m, other.m), product(self.n, other.n), product(self.k, other.k))
    }

    /// Whether each part of `whole` is a multiple of ours.
    pub fn divides(self, whole: Self) -> bool {
        whole.m.is_multiple_of(self.m)
            && whole.n.is_multiple_of(self.n)
            && whole.k.is_multiple_of(self.k)
    }
}

impl From<[u32; 3]> for Triple {
    fn from([m, n, k]: [u32; 3]) -> Self {
        Self { m, n, k }
    }
}

impl From<Triple> for [u32; 3] {
    fn from(triple: Triple) -> Self {
        [triple.m, triple.n, triple.k]
    }
}

impl fmt::Display for Triple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.m, self.n, self.k)
    }
}
