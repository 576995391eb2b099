//! What makes a problem valid, and what a valid one says of its tensors.

use tileconv_model::Operand::{Bias, Residual, W, X, Y};
use tileconv_model::problem::ProblemBuilder;
use tileconv_model::{Activation, DType, Layout, Math, Op, Problem, ProblemError};

fn fp16(x: &[u64], w: &[u64]) -> ProblemBuilder {
    Problem::builder(DType::Fp16, x, w).layout(Layout::Nhwc)
}

fn small() -> ProblemBuilder {
    fp16(&[2, 4, 5, 6], &[8, 4, 3, 3])
}

/// Every list of `N` values from `values`.
fn tuples<const N: usize>(values: &[u64]) -> impl Iterator<Item = [u64; N]> {
    let base = values.len();
    (0..base.pow(N as u32))
        .map(move |index| std::array::from_fn(|at| values[index / base.pow(at as u32) % base]))
}

#[test]
fn an_invalid_description_is_refused_with_its_cause() {
    let cases = [
        (fp16(&[2, 4], &[8, 4]), "x has 2 dimensions"),
        (fp16(&[1; 6], &[1; 6]), "x has 6 dimensions"),
        (fp16(&[2, 4, 5, 6], &[8, 4, 3]), "the shape of w has 3 values; this problem needs 4"),
        (fp16(&[2, 0, 5], &[8, 0, 3]), "channels of x is 0"),
        (fp16(&[2, 4, 5], &[0, 4, 3]), "channels of y is 0"),
        (fp16(&[2, 4, 0, 6], &[8, 4, 3, 3]), "extent of x along the height is 0"),
        (fp16(&[2, 4, 5], &[8, 4, 0]), "filter size along the width is 0"),
        (fp16(&[1 << 32, 4, 1 << 32], &[8, 4, 1]), "the size of x is above the limit"),
        (fp16(&[2, 4, 5], &[7, 2, 3]).groups(2), "2 groups do not divide the 7 channels of y"),
        (small().groups(0), "the number of groups is 0"),
        (small().groups(3), "3 groups do not divide the 4 channels of x"),
        (small().groups(2), "dimension 1 of w is 4; the channels of x make it 2"),
        (small().transposed(), "dimension 0 of w is 8; the channels of x make it 4"),
        (small().stride(&[1]), "the stride has 1 values; this problem needs 2"),
        (small().stride(&[1, 0]), "stride along the width is 0"),
        (small().dilation(&[0, 1]), "dilation along the height is 0"),
        (small().dilation(&[3, 1]), "covers 7 elements, but the padded input has only 5"),
        (small().padding(&[u64::MAX, 0]), "padding along the height is above the limit"),
        (small().output_padding(&[1, 0]), "belongs to transposed convolutions"),
        (small().math(Math::Tf32), "the type is fp16"),
        (small().layout(Layout::Strided), "give its strides"),
        (small().layout_of(Bias, Layout::Nchw), "bias has no layout of its own"),
        (small().strides_of(X, &[1, 1]), "the strides of x has 2 values"),
        (small().strides_of(X, &[u64::MAX, 1, 1, 1]), "the span of x is above the limit"),
        (fp16(&[1, 1, 2], &[1, 1, 2]).transposed().padding(&[2]), "leaves no output"),
        (fp16(&[1, 1, 2], &[1, 1, 2]).transposed().stride(&[2]).output_padding(&[2]), "at most 1"),
    ];
    for (builder, cause) in cases {
        let message = builder.build(Op::Forward).unwrap_err().to_string();
        assert!(message.contains(cause), "`{message}` lacks `{cause}`");
    }
}

#[test]
fn a_layout_must_be_stated_exactly_where_it_matters() {
    for [n, c, k, extent, filter] in tuples(&[1, 2]).filter(|shape| shape[4] <= shape[3]) {
        let open = Problem::builder(DType::Fp16, &[n, c, extent, 1], &[k, c, filter, 1]);
        let [first, last] =
            [Layout::Nchw, Layout::Nhwc].map(|l| open.clone().layout(l).build(Op::Forward));
        match open.build(Op::Forward) {
            Err(error) => {
                assert_ne!(first, last);
                assert!(error.to_string().contains("add `.layout(Layout::Nchw)`"), "{error}");
            }
            problem => assert_eq!([&problem; 2], [&first, &last]),
        }
    }
    let open = Problem::builder(DType::Fp16, &[2, 4, 5], &[8, 4, 1]).layout_of(X, Layout::Nchw);
    let error = open.build(Op::Forward).unwrap_err().to_string();
    assert!(error.contains("add `.layout_of(Operand::Y, Layout::Nchw)`"), "{error}");
}

#[test]
fn each_direction_takes_its_part_of_a_layer() {
    let layer = small().bias().residual().activation(Activation::Gelu).sum().fp32_weight_gradient();
    let rows = |op| {
        let problem = layer.build(op).unwrap();
        let rows = problem.operand_table().map(|row| format!("{} {}", row.name, row.dtype));
        Vec::from_iter(rows).join(", ")
    };
    assert_eq!(rows(Op::Forward), "x fp16, w fp16, y fp16, bias fp16, residual fp16, sum fp32");
    assert_eq!(layer.build(Op::BwdData), small().build(Op::BwdData));
    assert_eq!(rows(Op::BwdWeight), "x fp16, dw fp32, dy fp16, dbias fp32");
    assert_eq!(
        layer.scale().build(Op::BwdData),
        Err(ProblemError::EpilogueNotForward(Op::BwdData))
    );
}

#[test]
fn only_the_written_tensor_must_not_overlap_itself() {
    for (operand, writer) in [(X, Op::BwdData), (W, Op::BwdWeight), (Y, Op::Forward)] {
        for op in [Op::Forward, Op::BwdData, Op::BwdWeight] {
            let error = small().strides_of(operand, &[1000, 100, 1, 1]).build(op).err();
            assert_eq!(
                error,
                (op == writer).then_some(ProblemError::OutputOverlapsItself(operand))
            );
        }
    }
}

#[test]
fn no_accepted_output_has_two_elements_at_one_address() {
    for strides in tuples::<3>(&[0, 1, 2, 3, 4, 6, 12]) {
        let problem = fp16(&[2, 3, 2], &[3, 3, 1]).strides_of(Y, &strides).build(Op::Forward);
        let address = |i: u64| i / 6 * strides[0] + i / 2 % 3 * strides[1] + i % 2 * strides[2];
        let addresses: std::collections::BTreeSet<_> = (0..12).map(address).collect();
        if let Ok(problem) = problem {
            assert_eq!(addresses.len(), 12, "{strides:?}");
            assert_eq!(problem.bytes(Y), 2 * (address(11) + 1));
        }
    }
}

#[test]
fn the_output_has_one_element_for_each_window_that_fits() {
    for [input, filter, stride, dilation, before, after] in tuples(&[1, 2, 3, 5]) {
        let (before, after) = (before - 1, after - 1);
        let fits = |o: &u64| o * stride + (filter - 1) * dilation < before + input + after;
        let problem = fp16(&[1, 1, input], &[1, 1, filter])
            .stride(&[stride])
            .dilation(&[dilation])
            .padding_sides(&[before], &[after])
            .build(Op::Forward);
        let extent = problem.map_or(0, |problem| problem.shape(Y)[2]);
        assert_eq!(extent, (0..).take_while(fits).count() as u64);
    }
}

#[test]
fn extreme_values_give_an_error_or_tensors_within_the_limit() {
    let limit = Problem::MOST_ELEMENTS;
    let mut valid = 0;
    for [n, c, input, filter, stride, dilation, pad] in tuples(&[0, 1, limit, u64::MAX]) {
        let plain = fp16(&[n, c, input], &[c, c, filter])
            .stride(&[stride])
            .dilation(&[dilation])
            .padding_sides(&[pad], &[0]);
        for builder in [plain.clone(), plain.transposed()] {
            if let Ok(problem) = builder.build(Op::Forward) {
                assert!(problem.operands().all(|operand| problem.bytes(operand) <= 2 * limit));
                valid += 1;
            }
        }
    }
    assert!(valid > 0);
}

#[test]
fn a_transposed_problem_exchanges_x_and_y_for_the_kernels() -> Result<(), ProblemError> {
    let builder = fp16(&[2, 4, 5, 6], &[4, 3, 3, 3])
        .transposed()
        .groups(2)
        .stride(&[2, 2])
        .padding(&[1, 1])
        .output_padding(&[1, 0]);
    for op in [Op::Forward, Op::BwdData, Op::BwdWeight] {
        let problem = builder.build(op)?;
        assert!(problem.is_transposed());
        assert_eq!((problem.shape(X), problem.shape(Y)), (vec![2, 4, 5, 6], vec![2, 6, 10, 11]));
        assert_eq!(problem.conv().x.operand, Y);
        assert_eq!(problem.conv().output().operand, op.output());
    }
    Ok(())
}

#[test]
fn buffers_follow_layouts_gaps_and_the_epilogue() -> Result<(), ProblemError> {
    let problem = small()
        .layout_of(W, Layout::Nchw)
        .strides_of(Y, &[200, 1, 40, 10])
        .bias()
        .residual()
        .build(Op::Forward)?;
    assert_eq!(problem.view(X).strides, [120, 1, 0, 24, 4]);
    assert_eq!(problem.view(W).strides, [36, 9, 0, 3, 1]);
    assert_eq!(problem.shape(Bias), [8]);
    let y_bytes = 2 * (200 + 7 + 2 * 40 + 3 * 10 + 1);
    let bytes: Vec<_> = problem.operands().map(|o| (o, problem.bytes(o))).collect();
    assert_eq!(bytes, [(X, 480), (W, 576), (Y, y_bytes), (Bias, 16), (Residual, y_bytes)]);
    Ok(())
}

#[test]
fn an_empty_batch_is_valid_and_has_only_weights() -> Result<(), ProblemError> {
    let problem = fp16(&[0, 4, 5], &[8, 4, 3]).build(Op::BwdWeight)?;
    assert_eq!([X, W, Y].map(|operand| problem.bytes(operand)), [0, 192, 0]);
    Ok(())
}

#[test]
fn the_standard_epilogues_terms_have_their_operands_and_directions() -> Result<(), ProblemError> {
    use tileconv_model::problem::Access;
    let rows = |problem: &Problem| {
        Vec::from_iter(problem.operand_table().skip(3).map(|r| (r.name, r.access, r.dtype)))
    };
    let forward = small().scale().fp32_parameters().pre_activation().build(Op::Forward)?;
    let own = forward.dtype();
    let expected = [("scale", Access::Read, DType::Fp32), ("pre_activation", Access::Written, own)];
    assert_eq!(rows(&forward), expected);

    let backward = small().activation_derivative(Activation::Gelu).residual_after();
    let problem = backward.build(Op::BwdData)?;
    let expected = [("residual", Access::Read, own), ("pre_activation", Access::Read, own)];
    assert_eq!(rows(&problem), expected);
    assert_eq!(problem.shape(problem.operand_named("pre_activation")?), problem.shape(X));
    assert_eq!(backward.build(Op::Forward), small().residual_after().build(Op::Forward));

    let leaky = small().activation(Activation::LeakyRelu);
    for wrong in [small().negative_slope(0.2), leaky.negative_slope(f32::NAN)] {
        assert_eq!(wrong.build(Op::Forward), Err(ProblemError::NegativeSlope));
    }
    Ok(())
}
