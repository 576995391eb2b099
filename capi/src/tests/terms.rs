//! The terms of the standard epilogue, sums and gradients, each switched on by its tensor.

use tileconv::{Activation, DType, Layout, Op, Problem, f16};

use super::*;

const X: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
/// With `X` these give the convolution 19, 31, 3, 4.
const W: [f32; 4] = [5.0, 7.0, 2.0, -1.0];

/// Plans a problem for tensors anywhere in memory, and launches it.
#[track_caller]
fn run(problem: &tileconv_problem, buffers: &[tileconv_buffer]) {
    let (dispatcher, options) = (host(null()), tileconv_plan_options { alignment: 1, ..blank() });
    let plan =
        stored(|out| unsafe { tileconv_plan_create(Some(&dispatcher), problem, &options, out) });
    launch_with_workspace(&plan.unwrap(), buffers);
}

/// Plans `described` for the `further` tensors beside those of [`layer`], and launches it on all
/// their `values`, which it returns.
fn launch<const N: usize>(
    described: tileconv_problem,
    further: &[tileconv_tensor],
    values: [&[f32]; N],
) -> [Vec<f32>; N] {
    let (tensors, mut values) = ([&layer()[..], further].concat(), values.map(<[f32]>::to_vec));
    let named = tensors.iter().zip(&mut values);
    let buffers =
        named.map(|(tensor, own)| tileconv_buffer { name: tensor.name, ..buffer(c"", own) });
    let described =
        tileconv_problem { tensors: tensors.as_ptr(), tensor_count: N, groups: 2, ..described };
    run(&described, &Vec::from_iter(buffers));
    values
}

#[test]
fn forward_computes_every_term_and_sum_in_one_plan() {
    let per_channel = [c"scale", c"bias", c"post_scale", c"post_bias", c"sum", c"sum_of_squares"];
    let like_y = [c"residual", c"pre_activation"].map(|name| tensor(name, &[1, 2, 2]));
    let further = [
        &per_channel.map(|name| tensor(name, &[2]))[..],
        &like_y,
        &[tensor(c"image_sum", &[1, 2, 1])],
    ];
    let described = tileconv_problem {
        activation: TILECONV_ACTIVATION_LEAKY_RELU,
        negative_slope: &0.5,
        residual_after: 1,
        ..blank()
    };
    let (two, four) = (&[f32::NAN; 2], &[f32::NAN; 4]);
    let [_, _, y, _, _, _, _, sum, squares, _, before, image_sum] = launch(
        described,
        &further.concat(),
        [
            &X,
            &W,
            four,
            &[1.0, -2.0],
            &[-21.0, 2.0],
            &[2.0, 3.0],
            &[0.0, 1.0],
            two,
            two,
            &[1.0, 2.0, 3.0, 4.0],
            four,
            two,
        ],
    );
    assert_eq!(before, [-2.0, 10.0, -4.0, -6.0]);
    assert_eq!(y, [-1.0, 22.0, -2.0, -4.0]);
    assert_eq!([sum, image_sum, squares], [[21.0, -6.0], [21.0, -6.0], [485.0, 20.0]]);
}

#[test]
fn backward_data_multiplies_by_the_derivative_and_adds_the_residual() {
    let further = [c"pre_activation", c"residual"].map(|name| tensor(name, &[1, 2, 3]));
    let signs = [1.0, -1.0, 1.0, -1.0, 1.0, 1.0];
    for (residual_after, expected) in
        [(0, [6.0, 0.0, 73.0, 0.0, 1905.0, -994.0]), (1, [6.0, 2.0, 73.0, 4.0, 1905.0, -994.0])]
    {
        let (op, activation_derivative) = (TILECONV_OP_BWD_DATA, TILECONV_ACTIVATION_RELU);
        let described = tileconv_problem { op, activation_derivative, residual_after, ..blank() };
        let dy = [1.0, 10.0, 100.0, 1000.0];
        assert_eq!(launch(described, &further, [&[0.0; 6], &W, &dy, &signs, &X])[0], expected);
    }
}

#[test]
fn backward_weight_gives_fp32_gradients_of_fp16_inputs() {
    let mut tensors = [layer(), vec![tensor(c"bias", &[2])]].concat();
    (tensors[0].dtype, tensors[2].dtype) = (TILECONV_DTYPE_FP16, TILECONV_DTYPE_FP16);
    let (mut x, mut dy) = (X.map(f16::from_f32), [1.0, 10.0, 2001.0, 1000.0].map(f16::from_f32));
    let (mut dw, mut bias) = ([f32::NAN; 4], [f32::NAN; 2]);
    let buffers = [
        buffer(c"x", &mut x),
        buffer(c"y", &mut dy),
        buffer(c"w", &mut dw),
        buffer(c"bias", &mut bias),
    ];
    run(&tileconv_problem { op: TILECONV_OP_BWD_WEIGHT, ..problem(&tensors) }, &buffers);
    // fp16 would round all three large values.
    assert_eq!((dw, bias), ([21.0, 32.0, 13004.0, 16005.0], [11.0, 3001.0]));
}

#[test]
fn the_later_activations_and_fp32_parameters_are_those_of_the_builder() {
    let mut tensors = [layer(), vec![tensor(c"scale", &[2]), tensor(c"bias", &[2])]].concat();
    tensors[..3].iter_mut().for_each(|tensor| tensor.dtype = TILECONV_DTYPE_BF16);
    let layer =
        Problem::builder(DType::Bf16, &[1, 2, 3], &[2, 1, 2]).layout(Layout::Nchw).groups(2);
    for (activation, function) in [
        (TILECONV_ACTIVATION_HARDSWISH, Activation::Hardswish),
        (TILECONV_ACTIVATION_LEAKY_RELU, Activation::LeakyRelu),
        (TILECONV_ACTIVATION_SIGMOID, Activation::Sigmoid),
        (TILECONV_ACTIVATION_GELU_TANH, Activation::GeluTanh),
    ] {
        let plan = plan(&tileconv_problem { activation, ..problem(&tensors) });
        let built = layer.clone().scale().bias().fp32_parameters().activation(function);
        assert_eq!(plan.plan.problem(), &built.build(Op::Forward).unwrap());
    }
}

#[test]
fn a_program_of_an_earlier_header_never_has_its_later_bytes_read() {
    let tensors = layer();
    let garbage =
        tileconv_problem { activation_derivative: 99, residual_after: 1, ..problem(&tensors) };
    let size = std::mem::offset_of!(tileconv_problem, negative_slope);
    assert_eq!(size, 176, "the earlier fields keep their places");
    let earlier = plan(&tileconv_problem { size, ..garbage });
    assert_eq!(earlier.plan.problem(), plan(&problem(&tensors)).plan.problem());
}

#[test]
fn a_term_that_the_direction_lacks_or_that_is_incomplete_is_refused() {
    type Edit = fn(&mut tileconv_problem);
    let relu: Edit = |p| p.activation_derivative = TILECONV_ACTIVATION_RELU;
    let cases: [(_, Option<&CStr>, Edit, _); 9] = [
        (TILECONV_OP_BWD_DATA, Some(c"bias"), |_| {}, "bwd_data takes no bias"),
        (TILECONV_OP_BWD_WEIGHT, Some(c"sum"), |_| {}, "bwd_weight takes no sum"),
        (TILECONV_OP_BWD_DATA, None, |p| p.activation = 1, "`activation` belongs to forward"),
        (TILECONV_OP_FORWARD, None, relu, "`activation_derivative` belongs to bwd_data"),
        (TILECONV_OP_BWD_DATA, None, relu, "lacks pre_activation"),
        (TILECONV_OP_FORWARD, Some(c"post_scale"), |_| {}, "lacks post_bias"),
        (TILECONV_OP_FORWARD, None, |p| p.residual_after = 1, "lacks residual"),
        (TILECONV_OP_FORWARD, None, |p| p.negative_slope = &0.1, "needs the activation leaky_relu"),
        (TILECONV_OP_FORWARD, Some(c"image_sum"), |_| {}, "[2], but this convolution needs [1, 2]"),
    ];
    for (op, name, edit, cause) in cases {
        let tensors =
            Vec::from_iter(layer().into_iter().chain(name.map(|name| tensor(name, &[2]))));
        let mut described = tileconv_problem { op, ..problem(&tensors) };
        edit(&mut described);
        fails(planning(&described), TILECONV_INVALID_ARGUMENT, cause);
    }
    let half = tileconv_tensor { dtype: TILECONV_DTYPE_FP16, ..tensor(c"sum", &[2]) };
    let mut tensors = [layer(), vec![half]].concat();
    tensors.iter_mut().for_each(|tensor| tensor.dtype = TILECONV_DTYPE_FP16);
    fails(
        planning(&problem(&tensors)),
        TILECONV_UNSUPPORTED,
        "sum is fp16, but this problem needs it in fp32",
    );
}
