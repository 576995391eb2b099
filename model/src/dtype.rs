//! Element types, and which of them the three tensors of a convolution may have together.

use serde::{Deserialize, Serialize};

use crate::vocabulary::words;

words! {
    /// The element type of a tensor. Products of int8 are summed in int32, and all others in fp32.
    ///
    /// See the example of [`Problem`](crate::Problem).
    #[cfg_attr(feature = "schema", schemars(description = "An element type."))]
    DType {
        /// IEEE binary16.
        Fp16,
        /// bfloat16.
        Bf16,
        /// IEEE binary32.
        Fp32,
        /// A signed 8-bit integer.
        Int8,
        /// A signed 32-bit integer, which only an output can be.
        Int32,
        /// OCP's E4M3, which reaches 448 and has no infinity.
        Fp8,
        /// OCP's E5M2, which reaches 57,344.
        Bf8,
        /// gfx942's E4M3, which reaches 240 and has no infinity and no negative zero.
        Fp8Fnuz,
        /// gfx942's E5M2, which reaches 57,344 and has no infinity and no negative zero.
        Bf8Fnuz,
    }
}

impl DType {
    /// The types that every direction and every family takes, and that a wildcard stands for.
    pub const WIDE: [Self; 3] = [Self::Fp16, Self::Bf16, Self::Fp32];

    /// The size of one element.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Int8 | Self::Fp8 | Self::Bf8 | Self::Fp8Fnuz | Self::Bf8Fnuz => 1,
            Self::Fp16 | Self::Bf16 => 2,
            Self::Fp32 | Self::Int32 => 4,
        }
    }

    /// Whether an element has 8 bits.
    pub fn is_byte(self) -> bool {
        self.bytes() == 1
    }

    /// Whether the type is int8 or int32.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int8 | Self::Int32)
    }

    /// fp8 for each 8-bit float, and otherwise the type itself. x and w must agree in this.
    pub fn class(self) -> Self {
        if self.is_byte() && !self.is_integer() { Self::Fp8 } else { self }
    }

    /// The type in which kernels multiply. bf16 holds every 8-bit float, as a normal number.
    pub fn multiplied(self) -> Self {
        if self.class() == Self::Fp8 { Self::Bf16 } else { self }
    }

    /// Says why a convolution cannot have these types of input, weights and output, if so.
    pub fn mismatch([input, weights, output]: [Self; 3]) -> Option<String> {
        Some(match () {
            () if input == Self::Int32 => {
                "int32 is only for outputs; use int8 for the input and the weights".to_owned()
            }
            () if input.class() != weights.class() => format!(
                "the input is {input}, but the weights are {weights}; use one type, or two 8-bit \
                 floats"
            ),
            () if !input.is_byte() && output != input => format!(
                "the input is {input}, but the output is {output}; use one type, or 8-bit inputs"
            ),
            () => return None,
        })
    }
}

/// Which types an instance serves in one of its input, its weights and its output.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum TensorType {
    /// The instance's `dtype`.
    #[default]
    Shared,
    /// Any that may go with the instance's `dtype`, decided at run time.
    Any,
    /// A type of the tensor's own.
    Own(DType),
}

impl TensorType {
    /// The one spelling of a `dtype` with types for the input, the weights and the output: `dtype`
    /// is that of the input, and only what differs from it is stated.
    pub fn normalized(dtype: DType, tensors: [Self; 3]) -> (DType, [Self; 3]) {
        let lead = tensors[0].or(dtype);
        let has_choice = [lead.class() == DType::Fp8, lead.class() == DType::Fp8, lead.is_byte()];
        let tensors = std::array::from_fn(|i| match tensors[i] {
            Self::Any if has_choice[i] => Self::Any,
            Self::Any => Self::Shared,
            stated if stated.or(dtype) == lead => Self::Shared,
            stated => Self::Own(stated.or(dtype)),
        });
        (lead, tensors)
    }

    /// The tensor's own type, or else `shared`.
    pub fn or(self, shared: DType) -> DType {
        if let Self::Own(dtype) = self { dtype } else { shared }
    }

    /// Whether all three tensors have the instance's `dtype`.
    pub fn are_shared(tensors: &[Self; 3]) -> bool {
        *tensors == [Self::Shared; 3]
    }
}
