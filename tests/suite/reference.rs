//! The reference and the comparison with it, without any kernel.

use std::sync::LazyLock;

use strum::VariantArray;
use tileconv::{Activation, DType, Operand};
use tileconv_check::element::{encode, least_normal};
use tileconv_check::reference::convolve;
use tileconv_check::standard::{activate, differentiate};
use tileconv_check::tensor::{Tensor, index_at, offset};
use tileconv_check::{Data, Expected, Inputs, Mismatch};
use tileconv_codegen::Architectures;
use tileconv_model::conv::Epilogue;

use crate::support::case;

fn generate(command: &str, data: Data) -> Inputs {
    let case = case(command);
    Inputs::generate(&case.problem, case.scalars(), data, 0)
}

/// The whole convolution, in row-major order.
pub fn convolution(inputs: &Inputs) -> Vec<f64> {
    let view = inputs.problem.conv().output();
    (0..view.elements()).map(|position| convolve(inputs, index_at(view, position)).value).collect()
}

/// Inputs as from a file, with `values` in row-major order.
fn with_values(command: &str, values: [(Operand, &[f32]); 2]) -> Inputs {
    let mut inputs = Inputs { data: None, ..generate(command, Data::Integers) };
    for (operand, values) in values {
        let tensor = Tensor::from_values(inputs.problem.view(operand), values.iter().copied());
        inputs.tensors.insert(operand, tensor);
    }
    inputs
}

fn convolution_of(command: &str, values: [(Operand, &[f32]); 2]) -> Vec<f64> {
    convolution(&with_values(command, values))
}

fn expected_on(arch: &str, inputs: &Inputs) -> Expected {
    static TABLE: LazyLock<Architectures> = LazyLock::new(Architectures::builtin);
    Expected::new(inputs.problem.op().output(), inputs, TABLE.get(arch).unwrap())
}

fn judge(inputs: &Inputs, result: &[f64]) -> Result<(), Mismatch> {
    judge_on("gfx942", inputs, result)
}

/// Compares what a kernel with this `result`, in row-major order, would have written.
fn judge_on(arch: &str, inputs: &Inputs, result: &[f64]) -> Result<(), Mismatch> {
    let view = *inputs.problem.conv().output();
    let tensor = Tensor::from_values(view, result.iter().map(|&value| value as f32));
    let bytes = encode(inputs.problem.dtype(), &tensor.block);
    let expected = expected_on(arch, inputs);
    let windows = expected.windows().map(|w| bytes[w.start as usize..w.end as usize].to_vec());
    expected.compare(&windows.collect::<Vec<_>>())
}

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;
const ROW: &str = "conv -n 1 -c 1 -k 1 --spatial_dim 1";

#[test]
fn it_gives_the_sums_worked_out_on_paper() {
    let (x, w) = ((Operand::X, &[1., 2., 3., 4.][..]), (Operand::W, &[10., 1.][..]));
    let dy = (Operand::Y, &[1., 2., 3.][..]);
    let strided = format!("{ROW} -W 4 -x 2 -q 1 -v 2");
    assert_eq!(convolution_of(&format!("{strided} -F 1"), [x, w]), [1., 23., 40.]);
    assert_eq!(convolution_of(&format!("{strided} -F 2"), [dy, w]), [1., 20., 2., 30.]);
    assert_eq!(convolution_of(&format!("{strided} -F 4"), [x, dy]), [16., 7.]);
    let transposed = format!("{ROW} -W 4 -x 2 -q 1 -v 2 -X 1 -m trans -F 1");
    assert_eq!(convolution_of(&transposed, [x, w]), [1., 20., 2., 30., 3., 40., 4.]);
}

#[test]
fn backward_weight_multiplies_padding() {
    let (x, dy) = ((Operand::X, &[1., 1.][..]), (Operand::Y, &[INF as f32, 1.][..]));
    let result = convolution_of(&format!("{ROW} -W 2 -x 2 -q 1 --pad_after_w 0 -F 4"), [x, dy]);
    assert!(result[0].is_nan() && result[1] == INF, "{result:?}");
}

/// Asserts that each output passes with just those of a few values that `allowed` lists for it.
#[track_caller]
fn assert_allows(inputs: &Inputs, allowed: &[&[f64]]) {
    let right = Vec::from_iter(allowed.iter().map(|values| values[0]));
    for (output, values) in allowed.iter().enumerate() {
        for value in [NAN, INF, -INF, 0., 1., 2., 3., 6.] {
            let mut result = right.clone();
            result[output] = value;
            let is_allowed = values.iter().any(|other| other.total_cmp(&value).is_eq());
            assert_eq!(judge(inputs, &result).is_ok(), is_allowed, "{result:?}");
        }
    }
}

#[test]
fn only_an_idle_weight_that_is_not_finite_may_give_nan() {
    // The second channel's weights are finite. The first one's infinite weight is idle only once.
    let (x, w) = ((Operand::X, &[1.; 3][..]), (Operand::W, &[INF as f32, 1., 1., 1.][..]));
    let layer = format!("{ROW} -k 2 -W 3 -x 2 -q 1 -F 1");
    let finite: [&[f64]; 4] = [&[1.], &[2.], &[2.], &[1.]];
    for (options, top) in [("", INF), ("--activation relu6", 6.)] {
        let fed: [&[f64]; 4] = [&[1., NAN], &[top], &[top], &[top]];
        assert_allows(&with_values(&format!("{options} {layer}"), [x, w]), &[fed, finite].concat());
    }

    // Between strides it is idle too, and no tap at all reaches the third element of dx.
    let (dy, layer) = ((Operand::Y, &[1.; 2][..]), format!("{ROW} -c 2 -W 4 -x 2 -v 3 -q 1 -F 2"));
    let fed: [&[f64]; 4] = [&[1., NAN], &[0., NAN], &[INF], &[1., NAN]];
    assert_allows(&with_values(&layer, [dy, w]), &[fed, [&[1.], &[0.], &[1.], &[1.]]].concat());
}

#[test]
fn an_underflow_may_cost_half_a_subnormal_step_and_no_more() {
    let step = f32::from_bits(1);
    let passing = |options: &str, weights: [f32; 4]| {
        let values = [(Operand::X, &[5. * step; 4][..]), (Operand::W, &weights[..])];
        let inputs = with_values(&format!("{options} {ROW} -W 4 -x 4 -F 1"), values);
        let passes = |&steps: &i32| judge(&inputs, &[f64::from(steps) * f64::from(step)]).is_ok();
        Vec::from_iter((0..30).filter(passes))
    };
    assert_eq!(passing("", [1.; 4]), [20]);
    assert_eq!(passing("", [0.5; 4]), [8, 9, 10, 11, 12]);
    // 6.25 steps become 6, which GELU halves.
    assert_eq!(passing("--alpha 0.25 --activation gelu", [2., 1., 1., 1.]), [3, 4]);
}

#[test]
fn each_kind_of_special_values_gives_the_outputs_that_it_is_for() {
    for (direction, seed) in [1, 2, 4].into_iter().flat_map(|f| [(f, 0), (f, 1)]) {
        let case = case(&format!("convfp16 -n 2 -c 32 -k 32 -g 4 -H 9 -W 9 -F {direction}"));
        let outputs =
            |data| convolution(&Inputs::generate(&case.problem, case.scalars(), data, seed));
        let kinds = |data| {
            let outputs = outputs(data);
            let has = |test: fn(&f64) -> bool| outputs.iter().any(test);
            [has(|v| v.is_finite()), has(|v| v.is_nan()), has(|&v| v == INF), has(|&v| v == -INF)]
        };
        assert_eq!(kinds(Data::Masked), [true, true, false, false], "{case}");
        assert_eq!(kinds(Data::Infinities), [true; 4], "{case}");
        assert_eq!(kinds(Data::SignedInfinities)[1..3], [false, true], "{case}");
        assert!(outputs(Data::OneNonFinite).iter().any(|output| !output.is_finite()), "{case}");
    }
}

#[test]
fn flushing_the_subnormals_of_either_factor_fails() {
    for (direction, seed) in [1, 2, 4].into_iter().flat_map(|f| (0..4).map(move |seed| (f, seed))) {
        let case = case(&format!("{} -F {direction}", LAYER.replace("convbfp16", "convfp16")));
        let inputs = Inputs::generate(&case.problem, case.scalars(), Data::Subnormal, seed);
        judge(&inputs, &convolution(&inputs)).unwrap();
        let mut flushed = inputs.clone();
        let values = flushed.tensors.values_mut().flat_map(|tensor| &mut tensor.block);
        values
            .filter(|value| value.abs() < least_normal(DType::Fp16))
            .for_each(|value| *value = 0.);
        judge(&inputs, &convolution(&flushed)).unwrap_err();
    }
}

#[test]
fn activations_match_their_tables_and_keep_nan() {
    use Activation::*;
    for (activation, argument, value) in [
        (Relu, -1., 0.),
        (Relu6, 7., 6.),
        (Silu, 1., 0.731_058_578_6),
        (Gelu, 1., 0.841_344_746_1),
        (Hardswish, -1.5, -0.375),
        (LeakyRelu, -0.25, -0.0025),
        (Sigmoid, 2., 0.880_797_078_0),
        (GeluTanh, 1., 0.841_191_990_6),
    ] {
        let epilogue = Epilogue { activation, ..Epilogue::default() };
        assert!((activate(epilogue, argument) - value).abs() < 1e-10, "{activation}");
        assert!(activate(epilogue, f64::NAN).is_nan());
    }
}

#[test]
fn derivatives_are_the_slopes_of_their_activations() {
    const STEP: f64 = 1e-6;
    for &activation in Activation::VARIANTS {
        let epilogue = Epilogue { activation, derivative: activation, ..Epilogue::default() };
        for x in [-40.0, -3.5, -2.5, -0.3, 0.7, 2.9, 4.0, 6.5, 40.0] {
            let rise = activate(epilogue, x + STEP) - activate(epilogue, x - STEP);
            let error = differentiate(epilogue, x) - rise / (2.0 * STEP);
            assert!(error.abs() < 1e-7, "{activation} at {x}");
        }
    }
}

/// bf16 has the fewest bits to show a fault in.
const LAYER: &str = "convbfp16 -n 2 -c 64 -k 8 -H 6 -W 6 -p 1 -q 1 -F 1";

#[test]
fn one_dropped_product_fails_in_every_direction() {
    for (direction, dropped) in [(1, Operand::W), (2, Operand::W), (4, Operand::Y)] {
        let inputs = generate(&format!("{LAYER} -F {direction}"), Data::Integers);
        judge(&inputs, &convolution(&inputs)).unwrap();
        let mut faulty = inputs.clone();
        faulty.tensors.get_mut(&dropped).unwrap().block[100] = 0.0;
        judge(&inputs, &convolution(&faulty)).unwrap_err();
    }
}

#[test]
fn only_rdna3_may_miss_an_integer_and_by_far_less_than_one_product() {
    for (terms, too_much) in [(2, 1e-5), (100_000, 0.005)] {
        let ones = vec![1.; terms];
        let signs = Vec::from_iter([1., -1.].into_iter().cycle().take(terms));
        let layer = format!("convfp16 -n 1 -c {terms} -k 1 --spatial_dim 1 -W 1 -x 1 -F 1");
        let values = [(Operand::X, &ones[..]), (Operand::W, &signs[..])];
        let inputs = Inputs { data: Some(Data::Integers), ..with_values(&layer, values) };
        for (arch, is_inexact) in [("gfx1100", true), ("gfx1151", true), ("gfx1201", false)] {
            assert_eq!(judge_on(arch, &inputs, &[2e-7]).is_ok(), is_inexact, "{arch}");
            judge_on(arch, &inputs, &[too_much]).unwrap_err();
        }
    }
}

#[test]
fn one_wrong_border_pixel_fails_and_is_named() {
    let inputs = generate(LAYER, Data::Integers);
    let mut result = convolution(&inputs);
    // The last output reads the corner of the image in place of the padding beyond it.
    let value = |operand, index| f64::from(inputs.tensors[&operand].at(index));
    *result.last_mut().unwrap() +=
        value(Operand::X, [1, 0, 0, 5, 5]) * value(Operand::W, [7, 0, 0, 2, 2]);
    let message = judge(&inputs, &result).unwrap_err().to_string();
    assert!(
        message.starts_with("1 of 576 checked outputs are wrong; [1, 7, 5, 5] is"),
        "{message}"
    );
}

#[test]
fn tf32_passes_only_on_request() {
    let layer = LAYER.replace("convbfp16", "conv");
    for (option, passes) in [("", false), ("--tf32", true)] {
        let inputs = generate(&format!("{option} {layer}"), Data::Random);
        let mut cut = inputs.clone();
        for value in cut.tensors.values_mut().flat_map(|tensor| &mut tensor.block) {
            *value = f32::from_bits(value.to_bits() & !0x1FFF);
        }
        assert_eq!(judge(&inputs, &convolution(&cut)).is_ok(), passes);
    }
}

#[test]
fn truncating_the_result_fails() {
    let inputs = generate(LAYER, Data::Random);
    let truncate = |&value: &f64| f64::from(f32::from_bits((value as f32).to_bits() & !0xFFFF));
    judge(&inputs, &convolution(&inputs).iter().map(truncate).collect::<Vec<_>>()).unwrap_err();
}

#[test]
fn a_nan_that_spreads_or_vanishes_fails() {
    let inputs = generate(LAYER, Data::NonFinite);
    let right = convolution(&inputs);
    judge(&inputs, &right).unwrap();
    for (finite, replacement) in [(true, f64::NAN), (false, 0.0)] {
        let mut wrong = right.clone();
        *wrong.iter_mut().find(|value| value.is_finite() == finite).unwrap() = replacement;
        judge(&inputs, &wrong).unwrap_err();
    }
}

#[test]
fn a_huge_problem_is_sampled_from_its_first_output_to_its_last() {
    let inputs = generate("conv -n 1 -c 2 -k 2 -H 60000 -W 60000 -p 1 -q 1 -F 1", Data::Integers);
    assert!(inputs.tensors[&Operand::X].block.len() < 1 << 20);
    let expected = expected_on("gfx942", &inputs);
    assert!((4096..=8192).contains(&expected.count()));
    let windows: Vec<_> = expected.windows().collect();
    assert_eq!(windows[0].start, 0);
    assert_eq!(windows[windows.len() - 1].end, inputs.problem.bytes(Operand::Y));
    let corner = 4 * offset(&inputs.problem.view(Operand::Y), [0, 0, 0, 59999, 0]);
    assert!(windows.iter().any(|window| window.contains(&corner)));
}
