//! What 8-bit inputs add to the portable pipelines: their rules, and the parameter of `bytes.hpp`.
//!
//! Such an instance is one launch. It has no split-K and no copies, whose kernels know no bytes.

use super::arguments::GemmArguments;
use super::geometry::VECTOR;
use super::pointwise::is_pointwise;
use crate::prelude::*;

kernel_struct! {
    /// An element type, as `common/formats.hpp` converts it at run time.
    Format {
        bytes: u32,
        /// The bits after a float's binary point; 0 for an integer.
        fraction_bits: u32,
        /// Of an 8-bit float: its exponent's bias, and the bits of its largest finite value.
        bias: u32,
        largest: u32,
        /// Whether the bits of a negative zero mean NaN.
        is_fnuz: u32,
    }
}

impl From<DType> for Format {
    fn from(dtype: DType) -> Self {
        let (fraction_bits, bias, largest) = match dtype {
            DType::Int8 | DType::Int32 => (0, 0, 0),
            DType::Fp16 => (10, 0, 0),
            DType::Bf16 => (7, 0, 0),
            DType::Fp32 => (23, 0, 0),
            DType::Fp8 => (3, 7, 0x7e),
            DType::Bf8 => (2, 15, 0x7b),
            DType::Fp8Fnuz => (3, 8, 0x7f),
            DType::Bf8Fnuz => (2, 16, 0x7f),
        };
        let is_fnuz = matches!(dtype, DType::Fp8Fnuz | DType::Bf8Fnuz).into();
        Self { bytes: dtype.bytes(), fraction_bits, bias, largest, is_fnuz }
    }
}

kernel_struct! {
    ByteArguments {
        /// The first member, since the kernel finds the others from its address.
        gemm: GemmArguments,
        gathered: Format,
        dense: Format,
        output: Format,
        zero_point: i32,
    }
}

impl ByteArguments {
    pub fn new(conv: &Conv, gemm: GemmArguments) -> Self {
        let [gathered, dense, output] = conv.dtypes().map(Format::from);
        Self { gemm, gathered, dense, output, zero_point: conv.zero_point.into() }
    }
}

/// Refuses the keys for which an 8-bit instance has no code.
pub fn check(instance: &Instance) -> Result<(), Illegal> {
    let Instance { dtype, pipeline, wave, .. } = *instance;
    require!(
        !matches!(pipeline, Pipeline::Async | Pipeline::Tma),
        "dtype" [Field::Pipeline, Field::Dtype],
        "pipeline {pipeline} does not load {dtype}; use basic, mem, compv3 or compv4"
    );
    require!(
        wave.k == 1,
        "dtype" [Field::Wave, Field::Dtype],
        "wave {wave} shares K between waves, which {dtype} cannot; use a K of 1"
    );
    require!(
        !is_pointwise(instance) && instance.options.get(VECTOR.name) != Some(&2),
        "vector" [Field::Key(VECTOR.name), Field::Dtype],
        "{dtype} loads one element, or in layout nhwc 4 or more; change vector, or leave it out"
    );
    Ok(())
}
