//! The description of one operand.

use std::ffi::c_char;

use tileconv::{DType, DeclaredEpilogue, Layout, Operand, ProblemBuilder};

use crate::arguments::{constant, required, string};
use crate::status::{Result, invalid};

/// An element type: one of `TILECONV_DTYPE_*`.
pub type tileconv_dtype = u32;
/// IEEE binary16.
pub const TILECONV_DTYPE_FP16: tileconv_dtype = 1;
/// bfloat16.
pub const TILECONV_DTYPE_BF16: tileconv_dtype = 2;
/// IEEE binary32.
pub const TILECONV_DTYPE_FP32: tileconv_dtype = 3;
/// A signed 8-bit integer.
pub const TILECONV_DTYPE_INT8: tileconv_dtype = 4;
/// A signed 32-bit integer, which only an output can be.
pub const TILECONV_DTYPE_INT32: tileconv_dtype = 5;
/// OCP's E4M3.
pub const TILECONV_DTYPE_FP8: tileconv_dtype = 6;
/// OCP's E5M2.
pub const TILECONV_DTYPE_BF8: tileconv_dtype = 7;
/// gfx942's E4M3.
pub const TILECONV_DTYPE_FP8_FNUZ: tileconv_dtype = 8;
/// gfx942's E5M2.
pub const TILECONV_DTYPE_BF8_FNUZ: tileconv_dtype = 9;

/// A short way to give a tensor's strides: one of `TILECONV_LAYOUT_*`.
pub type tileconv_layout = u32;
/// Packed and channels-first, as a contiguous PyTorch tensor is, in any number of dimensions.
pub const TILECONV_LAYOUT_NCHW: tileconv_layout = 1;
/// Packed and channels-last, in any number of dimensions.
pub const TILECONV_LAYOUT_NHWC: tileconv_layout = 2;
/// The elements lie as `strides` says, even if they are all 0.
pub const TILECONV_LAYOUT_STRIDED: tileconv_layout = 3;

/// The most dimensions of a tensor.
pub const TILECONV_MAX_RANK: usize = 5;

/// One operand of a problem. A gradient takes the place and the name of its tensor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tileconv_tensor {
    /// `"x"`, `"w"` or `"y"`; an operand of the problem's declared epilogue; or one of these, which
    /// switches its term on:
    ///
    /// - forward reads `"scale"`, `"bias"`, `"residual"`, `"post_scale"` and `"post_bias"`, and writes
    ///   `"pre_activation"`, `"sum"`, `"sum_of_squares"` and `"image_sum"`;
    /// - backward-data with an `activation_derivative` reads `"pre_activation"` and `"residual"`;
    /// - backward-weight writes `"bias"`, its gradient.
    pub name: *const c_char,
    /// The type of the tensor's elements. It is that of x, with these exceptions. Sums, `"post_scale"`
    /// and `"post_bias"` are fp32. `"scale"` and `"bias"` may be fp32 together. In backward-weight
    /// `"bias"` may be fp32, or both it and `"w"`. A declared epilogue may state other types.
    pub dtype: tileconv_dtype,
    /// Give either this or `strides`. A further tensor with the output's extents must lie like the
    /// output. The smaller operands are packed, and need neither.
    pub layout: tileconv_layout,
    /// The number of `extents` and `strides` that count.
    pub rank: usize,
    /// PyTorch's logical shape, whatever the layout: N,C,(D,)(H,)W for x, and K,C/G,(Z,)(Y,)X for w,
    /// or C,K/G,... when transposed. One value for each channel is K, or 1,K,1,... One for each
    /// image and channel is N,K, or N,K,1,... A `scalar` is 1.
    pub extents: [u64; TILECONV_MAX_RANK],
    /// The step along each extent, in elements.
    pub strides: [u64; TILECONV_MAX_RANK],
}

/// The operand called `name` in a problem with this `epilogue`.
///
/// # Safety
///
/// `name` must be null or a C string.
pub(crate) unsafe fn operand(
    name: *const c_char,
    epilogue: Option<DeclaredEpilogue>,
) -> Result<Operand> {
    // SAFETY: the caller vouches for the string.
    let name = required("name", unsafe { string(name) })?;
    let operand = name.to_str().and_then(|name| {
        epilogue.and_then(|epilogue| epilogue.operand(name)).or_else(|| name.parse().ok())
    });
    operand.ok_or_else(|| invalid(format_args!("no operand is called {name:?}; see tileconv.h")))
}

/// A [`tileconv_tensor`] that has been read.
#[derive(Clone, Copy)]
pub(crate) struct Tensor<'a> {
    pub operand: Operand,
    pub dtype: DType,
    pub extents: &'a [u64],
    pub strides: &'a [u64],
    /// The tensor's layout, or `None` if the caller stated none.
    pub layout: Option<Layout>,
}

impl<'a> Tensor<'a> {
    /// # Safety
    ///
    /// The tensor's name must be null or a C string.
    pub unsafe fn read(
        tensor: &'a tileconv_tensor,
        epilogue: Option<DeclaredEpilogue>,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the name.
        let (operand, rank) = (unsafe { operand(tensor.name, epilogue) }?, tensor.rank);
        if !(1..=TILECONV_MAX_RANK).contains(&rank) {
            return Err(invalid(format_args!(
                "the rank of {operand} is {rank}; it must be 1 to {TILECONV_MAX_RANK}"
            )));
        }
        let (extents, strides) = (&tensor.extents[..rank], &tensor.strides[..rank]);
        let has_strides = strides.iter().any(|&stride| stride != 0);
        let layouts = [
            (0, has_strides.then_some(Layout::Strided)),
            (TILECONV_LAYOUT_NCHW, Some(Layout::Nchw)),
            (TILECONV_LAYOUT_NHWC, Some(Layout::Nhwc)),
            (TILECONV_LAYOUT_STRIDED, Some(Layout::Strided)),
        ];
        let layout = constant("layout", tensor.layout, &layouts)?;
        if has_strides && layout != Some(Layout::Strided) {
            return Err(invalid(format_args!("{operand} has a layout and strides; give only one")));
        }
        let dtypes = [
            (TILECONV_DTYPE_FP16, DType::Fp16),
            (TILECONV_DTYPE_BF16, DType::Bf16),
            (TILECONV_DTYPE_FP32, DType::Fp32),
            (TILECONV_DTYPE_INT8, DType::Int8),
            (TILECONV_DTYPE_INT32, DType::Int32),
            (TILECONV_DTYPE_FP8, DType::Fp8),
            (TILECONV_DTYPE_BF8, DType::Bf8),
            (TILECONV_DTYPE_FP8_FNUZ, DType::Fp8Fnuz),
            (TILECONV_DTYPE_BF8_FNUZ, DType::Bf8Fnuz),
        ];
        let dtype = constant("dtype", tensor.dtype, &dtypes)?;
        Ok(Self { operand, dtype, extents, strides, layout })
    }

    /// Tells `builder` that `operand` lies as this tensor does.
    pub fn place(&self, builder: ProblemBuilder, operand: Operand) -> Result<ProblemBuilder> {
        match self.layout {
            Some(Layout::Strided) => Ok(builder.strides_of(operand, self.strides)),
            Some(packed) => Ok(builder.layout_of(operand, packed)),
            None => Err(invalid(format_args!(
                "the layout of {} was never stated; set its `strides`, or its `layout` to \
                 TILECONV_LAYOUT_NCHW for channels-first memory or TILECONV_LAYOUT_NHWC for \
                 channels-last",
                self.operand
            ))),
        }
    }
}
