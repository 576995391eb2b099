//! Values as they lie in memory.

use half::{bf16, f16};
use microfloat::{f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz};
use tileconv_model::DType;

/// A byte that makes a NaN of fp32 partial sums and of most floats, and no zero of any type.
pub const POISON: u8 = 0xFF;

/// Evaluates `$body` with `$name` as the Rust type of `$dtype`, which is an 8-bit float.
macro_rules! with_byte_float {
    ($dtype:expr, $name:ident => $body:expr) => {
        with_byte_float!($dtype, $name, $body; Fp8 f8e4m3fn, Bf8 f8e5m2, Fp8Fnuz f8e4m3fnuz, Bf8Fnuz f8e5m2fnuz)
    };
    ($dtype:expr, $name:ident, $body:expr; $($variant:ident $type:ty),+) => {
        match $dtype {
            $(DType::$variant => {
                type $name = $type;
                $body
            })+
            other => unreachable!("{other} is no 8-bit float"),
        }
    };
}

/// The bytes that fill an output before its first and its second launch, so that an element which
/// is never written shows. One NaN does that. An integer may be right once, but not twice.
pub fn poisons(dtype: DType) -> [u8; 2] {
    match dtype {
        DType::Fp16 | DType::Bf16 | DType::Fp32 | DType::Fp8 | DType::Bf8 => [POISON; 2],
        DType::Fp8Fnuz | DType::Bf8Fnuz => [0x80; 2],
        DType::Int8 | DType::Int32 => [0x55, 0xAA],
    }
}

/// The largest finite value of an 8-bit type.
pub fn largest(dtype: DType) -> f32 {
    match dtype {
        DType::Int8 => i8::MAX.into(),
        _ => with_byte_float!(dtype, F => F::MAX.to_f32()),
    }
}

/// The nearest value of `dtype`, ties to even. Integers and 8-bit floats saturate. NaN stays NaN.
pub fn round(dtype: DType, value: f32) -> f64 {
    let whole =
        |low: i32, high: i32| f64::from(value).round_ties_even().clamp(low.into(), high.into());
    match dtype {
        DType::Fp16 => f16::from_f32(value).to_f64(),
        DType::Bf16 => bf16::from_f32(value).to_f64(),
        DType::Fp32 => value.into(),
        DType::Int8 => whole(i8::MIN.into(), i8::MAX.into()),
        DType::Int32 => whole(i32::MIN, i32::MAX),
        _ => {
            let value = value.clamp(-largest(dtype), largest(dtype));
            with_byte_float!(dtype, F => F::from_f32(value).to_f32().into())
        }
    }
}

/// The least positive value of `dtype` that is not subnormal.
pub fn least_normal(dtype: DType) -> f32 {
    match dtype {
        DType::Fp16 => f16::MIN_POSITIVE.to_f32(),
        DType::Bf16 | DType::Fp32 => f32::MIN_POSITIVE,
        DType::Int8 | DType::Int32 => 1.0,
        _ => with_byte_float!(dtype, F => F::MIN_POSITIVE.to_f32()),
    }
}

/// The bytes of `values`, each rounded to `dtype`. An infinity that the type lacks becomes NaN, and
/// an integer that is not finite becomes [`POISON`].
pub fn encode(dtype: DType, values: &[f32]) -> Vec<u8> {
    let values = values.iter().copied();
    let whole = |v: f32| {
        if v.is_finite() { round(dtype, v) as i32 } else { i32::from_le_bytes([POISON; 4]) }
    };
    let saturated = |v: f32| if v.is_finite() { round(dtype, v) as f32 } else { v };
    match dtype {
        DType::Fp16 => values.flat_map(|v| f16::from_f32(v).to_le_bytes()).collect(),
        DType::Bf16 => values.flat_map(|v| bf16::from_f32(v).to_le_bytes()).collect(),
        DType::Fp32 => values.flat_map(f32::to_le_bytes).collect(),
        DType::Int8 => values.map(|v| whole(v) as u8).collect(),
        DType::Int32 => values.flat_map(|v| whole(v).to_le_bytes()).collect(),
        _ => {
            with_byte_float!(dtype, F => values.map(|v| F::from_f32(saturated(v)).to_bits()).collect())
        }
    }
}

/// The element at the start of `bytes`, in fp32 as an epilogue reads it.
pub fn decode(dtype: DType, bytes: &[u8]) -> f32 {
    decode_exactly(dtype, bytes) as f32
}

/// The element at the start of `bytes`, with all the digits of an int32.
pub fn decode_exactly(dtype: DType, bytes: &[u8]) -> f64 {
    let word = || [bytes[0], bytes[1], bytes[2], bytes[3]];
    match dtype {
        DType::Fp16 => f16::from_le_bytes([bytes[0], bytes[1]]).to_f64(),
        DType::Bf16 => bf16::from_le_bytes([bytes[0], bytes[1]]).to_f64(),
        DType::Fp32 => f32::from_le_bytes(word()).into(),
        DType::Int8 => bytes[0].cast_signed().into(),
        DType::Int32 => i32::from_le_bytes(word()).into(),
        _ => with_byte_float!(dtype, F => F::from_bits(bytes[0]).to_f32().into()),
    }
}
