//! Each field of the header reaches the library.

use std::ffi::{CString, c_char, c_void};

use tileconv::{Activation, DType, Layout, Math, Op, Operand, Origin, Problem};

use super::*;
use crate::arguments::{Growable, sized};
use crate::tuning::*;

#[test]
fn all_three_directions_compute_with_their_factors() {
    let expected: [&[f32]; 3] = [
        &[39.0, 72.0, 106.0, 1008.0],
        &[11.0, 116.0, 143.0, 404.0, 3805.0, -1994.0],
        &[47.0, 71.0, 10802.0, 12999.0],
    ];
    let ops = [(TILECONV_OP_FORWARD, 2), (TILECONV_OP_BWD_DATA, 0), (TILECONV_OP_BWD_WEIGHT, 1)];
    for ((op, output), expected) in ops.into_iter().zip(expected) {
        let mut values: [Vec<f32>; 3] = [
            vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
            vec![5.0, 7.0, 2.0, -1.0],
            vec![1.0, 10.0, 100.0, 1000.0],
        ];
        let [x, w, y] = &mut values;
        let buffers = [buffer(c"y", y), buffer(c"x", x), buffer(c"w", w)];
        let plan = plan(&tileconv_problem { op, ..problem(&layer()) });
        let bindings = tileconv_bindings { alpha: &2.0, beta: &1.0, ..bindings(&buffers) };
        ok(unsafe { tileconv_plan_launch(Some(&plan), &bindings) });
        assert_eq!(values[output], expected);
        ok(tileconv_plan_destroy(Some(plan)));
    }
}

#[test]
fn a_description_is_the_problem_that_the_builder_makes() {
    let mut tensors = [tensor(c"x", &[2, 4, 5, 6]), tensor(c"w", &[4, 3, 3, 2]), tensor(c"y", &[])];
    (tensors[0].layout, tensors[0].strides) = (0, [500, 1, 50, 5, 0]);
    tensors[2].layout = TILECONV_LAYOUT_NHWC;
    let start = tensors.as_mut_ptr();
    let described = tileconv_problem {
        tensors: start,
        tensor_count: 3,
        op: TILECONV_OP_BWD_DATA,
        math: TILECONV_MATH_TF32,
        transposed: 1,
        groups: 2,
        stride: [2, 3, 99],
        dilation: [0, 2, 99],
        padding_before: [1, 0, 99],
        padding_after: [2, 1, 99],
        output_padding: [1, 2, 99],
        ..blank()
    };
    ok(unsafe { tileconv_infer_y(&described, start.add(2)) });
    let built = Problem::builder(DType::Fp32, &[2, 4, 5, 6], &[4, 3, 3, 2])
        .strides_of(Operand::X, &[500, 1, 50, 5])
        .layout_of(Operand::W, Layout::Nchw)
        .layout_of(Operand::Y, Layout::Nhwc)
        .math(Math::Tf32)
        .transposed()
        .groups(2)
        .stride(&[2, 3])
        .dilation(&[1, 2])
        .padding_sides(&[1, 0], &[2, 1])
        .output_padding(&[1, 2]);
    assert_eq!(plan(&described).plan.problem(), &built.build(Op::BwdData).unwrap());
    assert_eq!((tensors[2].rank, tensors[2].extents), (4, [2, 6, 9, 19, 0]));
}

#[test]
fn types_activations_and_fused_operands_are_those_of_the_builder() {
    let cases = [
        (TILECONV_DTYPE_FP16, DType::Fp16, TILECONV_ACTIVATION_RELU, Activation::Relu),
        (TILECONV_DTYPE_BF16, DType::Bf16, TILECONV_ACTIVATION_RELU6, Activation::Relu6),
        (TILECONV_DTYPE_FP32, DType::Fp32, TILECONV_ACTIVATION_SILU, Activation::Silu),
        (TILECONV_DTYPE_FP32, DType::Fp32, TILECONV_ACTIVATION_GELU, Activation::Gelu),
    ];
    for (dtype, element, activation, function) in cases {
        let residual = tensor(c"residual", &[1, 2, 2]);
        let residual = tileconv_tensor { layout: 0, strides: [4, 2, 1, 0, 0], ..residual };
        let mut tensors = [layer(), vec![tensor(c"bias", &[1, 2, 1]), residual]].concat();
        tensors.iter_mut().for_each(|tensor| tensor.dtype = dtype);
        let plan = plan(&tileconv_problem { activation, ..problem(&tensors) });
        let built = Problem::builder(element, &[1, 2, 3], &[2, 1, 2]).layout(Layout::Nchw);
        let built = built.groups(2).bias().residual().activation(function);
        assert_eq!(plan.plan.problem(), &built.build(Op::Forward).unwrap());
        let name = c"bias".as_ptr();
        let bytes = stored(|out| unsafe { tileconv_plan_tensor_bytes(Some(&plan), name, out) });
        assert_eq!(bytes, 2 * element.bytes() as usize);
    }
}

#[test]
fn a_launch_allocates_nothing_on_its_way_to_the_device() {
    // The emulator's threads allocate, so the batch is empty and no kernel runs.
    let tensors = [tensor(c"x", &[0, 2, 3]), tensor(c"w", &[2, 1, 2]), tensor(c"y", &[0, 2, 2])];
    let (plan, mut w) = (plan(&problem(&tensors)), [1.0_f32; 4]);
    let empty = |name: &CStr| tileconv_buffer { name: name.as_ptr(), address: null(), bytes: 0 };
    let buffers = [empty(c"x"), buffer(c"w", &mut w), empty(c"y")];
    ok(tileconv_plan_load(Some(&plan)));
    let launch = || ok(unsafe { tileconv_plan_launch(Some(&plan), &bindings(&buffers)) });
    assert_eq!(allocation_counter::measure(launch).count_total, 0);
}

#[test]
fn a_tuned_choice_reaches_the_next_dispatcher_through_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = c_string(folder.path().join("tuning.toml").display());
    let settings = tileconv_settings { config_path: path.as_ptr(), ..blank() };
    let (tensors, options) = (layer(), tileconv_tune_options { milliseconds: 1, ..blank() });
    let (problem, tuner) = (problem(&tensors), host(&settings));
    let time_us = stored(|out| unsafe { tileconv_tune(Some(&tuner), &problem, &options, out) });
    assert!(time_us > 0.0);

    let next = host(&settings);
    let plan = |options: *const _| {
        stored(|out| unsafe { tileconv_plan_create(Some(&next), &problem, options, out) }).unwrap()
    };
    let tuned = plan(null());
    std::assert_matches!(tuned.plan.origin(), Origin::Tuning { .. });
    let instance = stored(|out| tileconv_plan_instance(Some(&tuned), out));
    let named = plan(&tileconv_plan_options { instance, ..blank() }).plan;
    assert_eq!((named.origin(), named.instance()), (Origin::Caller, tuned.plan.instance()));
}

#[test]
fn a_struct_of_an_earlier_header_gets_zeros_for_what_it_lacks() {
    #[repr(C)]
    struct Grown([usize; 3]);
    unsafe impl Growable for Grown {
        const FIRST_SIZE: usize = 16;
    }
    let read = |size| unsafe { sized("grown", &Grown([size, 5, 7])) }.ok().map(|grown| grown.0);
    assert_eq!([8, 16, 24].map(read), [None, Some([16, 5, 0]), Some([24, 5, 7])]);
}

#[test]
fn a_warning_goes_to_the_callers_function() {
    unsafe extern "C" fn keep(message: *const c_char, kept: *mut c_void) {
        unsafe { (*kept.cast::<Vec<CString>>()).push(CStr::from_ptr(message).to_owned()) };
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "not a tuning file").unwrap();
    let (path, mut kept) = (c_string(file.path().display()), Vec::<CString>::new());
    let (config_path, user_data) = (path.as_ptr(), (&raw mut kept).cast());
    host(&tileconv_settings { config_path, on_warning: Some(keep), user_data, ..blank() });
    let [warning] = &kept[..] else { panic!("{kept:?}") };
    assert!(warning.to_str().unwrap().contains(path.to_str().unwrap()));
}
