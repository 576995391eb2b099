//! 8-bit inputs, with an output of another type.

use super::*;

#[test]
fn int8_with_a_zero_point_gives_int32() {
    let mut tensors = layer();
    let dtypes = [TILECONV_DTYPE_INT8, TILECONV_DTYPE_INT8, TILECONV_DTYPE_INT32];
    tensors.iter_mut().zip(dtypes).for_each(|(tensor, dtype)| tensor.dtype = dtype);
    let with = |zero_point| tileconv_problem { zero_point, ..problem(&tensors) };

    let (mut x, mut w, mut y) = ([1_i8, 2, 3, 4, 5, 6], [5_i8, 7, 2, -1], [0_i32; 4]);
    let buffers = [buffer(c"x", &mut x), buffer(c"w", &mut w), buffer(c"y", &mut y)];
    launch_with_workspace(&plan(&with(-100)), &buffers);
    assert_eq!(y, [1219, 1231, 103, 104]);

    fails(planning(&with(128)), TILECONV_INVALID_ARGUMENT, "`zero_point` is 128");
}
