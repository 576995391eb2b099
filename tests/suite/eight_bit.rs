//! int8 and the 8-bit floats: every code, every rounding boundary, long sums, and what is refused.

use std::collections::BTreeMap;

use tileconv::check::Data;
use tileconv::graph::{Convolution, Graph, Tensor};
use tileconv::{Bindings, DType, Dispatcher, Layout, Op, Problem, ProblemBuilder, TypedBuffer};
use tileconv_check::element::{decode, decode_exactly, encode, round};
use tileconv_cli::declarations::builtin;

use crate::folder::{Folder, assert_contains};
use crate::support::{case, check_all_instances, host};

const FLOATS: [DType; 4] = [DType::Fp8, DType::Bf8, DType::Fp8Fnuz, DType::Bf8Fnuz];

/// The values of y, from the bytes of x, w and perhaps a bias.
fn run(dispatcher: &Dispatcher, layer: ProblemBuilder, inputs: &[&[u8]]) -> Vec<f64> {
    let problem = layer.layout(Layout::Nchw).build(Op::Forward).unwrap();
    let (device, y) = (dispatcher.device(), problem.operand(Op::Forward.output()));
    let inputs = Vec::from_iter(inputs.iter().map(|bytes| device.upload(bytes).unwrap()));
    let output = device.allocate(problem.bytes(y.operand)).unwrap();
    let bindings = Bindings::new(&inputs[0], &inputs[1], &output);
    let bindings = inputs[2..].iter().fold(bindings, |bindings, bias| bindings.bias(bias));
    dispatcher.plan(&problem).unwrap().launch(bindings).unwrap();
    let bytes = output.to_vec().unwrap();
    bytes.chunks(y.dtype.bytes() as usize).map(|bytes| decode_exactly(y.dtype, bytes)).collect()
}

fn agree(a: f64, b: f64) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

#[test]
fn every_pair_of_codes_is_multiplied_exactly() {
    let (dispatcher, codes) = (host(), Vec::from_iter(0..=u8::MAX));
    for (input, weights) in
        FLOATS.into_iter().zip(FLOATS.into_iter().rev()).chain([(DType::Int8, DType::Int8)])
    {
        let layer = Problem::builder(input, &[1, 1, 256], &[256, 1, 1]).dtype_wei(weights);
        let y = run(&dispatcher, layer.dtype_out(DType::Fp32), &[&codes, &codes]);
        for (at, result) in y.into_iter().enumerate() {
            let [w, x] = (at as u16).to_be_bytes();
            let product = decode_exactly(input, &[x]) * decode_exactly(weights, &[w]);
            assert!(agree(result, product), "{input} {x:#x} times {weights} {w:#x} is {result}");
        }
    }
}

#[test]
fn outputs_round_to_nearest_even_and_saturate() {
    let dispatcher = host();
    for dtype in FLOATS.into_iter().chain([DType::Int8, DType::Int32]) {
        let grid = if dtype == DType::Int32 { DType::Int8 } else { dtype };
        let value = |code: u8| decode(grid, &[code]);
        let ties = (0..u8::MAX).map(|code| (value(code) + value(code + 1)) / 2.0);
        let far = [127.5, 464.0, 61440.0, 8388607.5, 2147483648.0, f32::INFINITY, f32::NAN];
        let points = ties.chain(far.into_iter().flat_map(|each| [each, -each]));
        let bias = Vec::from_iter(points.flat_map(|each| [each.next_down(), each, each.next_up()]));
        let layer = Problem::builder(DType::Int8, &[1, 1, 1], &[bias.len() as u64, 1, 1]);
        let inputs = [&[0][..], &vec![0; bias.len()], &encode(DType::Fp32, &bias)];
        for (result, value) in
            run(&dispatcher, layer.bias().dtype_out(dtype), &inputs).into_iter().zip(bias)
        {
            let expected =
                if dtype.is_integer() && value.is_nan() { 0.0 } else { round(dtype, value) };
            assert!(agree(result, expected), "{value} in {dtype} is {result}, not {expected}");
        }
    }
}

#[test]
fn the_longest_int8_sum_is_exact_and_a_longer_one_is_refused() {
    const TERMS: usize = 65_793;
    let layer = |terms: usize| {
        let shape = [1, terms as u64, 1];
        Problem::builder(DType::Int8, &shape, &shape).dtype_out(DType::Int32).zero_point(127)
    };
    let (x, mut w) = (vec![0x80; TERMS], vec![0x80; TERMS]);
    w[0] = 1;
    let sum = (TERMS - 1) as f64 * 255.0 * 128.0 - 255.0;
    assert_ne!(sum, f64::from(sum as f32));
    assert_eq!(run(&host(), layer(TERMS), &[&x, &w]), [sum]);
    let error = layer(TERMS + 1).build(Op::Forward).unwrap_err().to_string();
    assert_contains(&error, "sums 65794 products, and int32 is sure to hold only 65793");
}

#[test]
fn padding_counts_as_the_zero_point() {
    let layer = Problem::builder(DType::Int8, &[1, 1, 2], &[1, 1, 3]).padding(&[1]).zero_point(5);
    assert_eq!(run(&host(), layer, &[&[6, 8], &[1, 10, 20]]), [70.0, 31.0]);
}

#[test]
fn the_reference_agrees_on_large_sums_in_mixed_layouts() {
    let dispatcher = host();
    for command in ["--zero-point -128 convint8", "--dtype-wei bf8 --dtype-out bf16 convfp8"] {
        for layer in ["-I NHWC", "-m trans -u 2 -O NHWC"] {
            let case =
                case(&format!("{command} -n 1 -c 256 -k 6 -H 4 -W 3 -p 1 -q 1 -F 1 {layer}"));
            check_all_instances(&dispatcher, &case, Data::Large);
        }
    }
}

#[test]
fn wide_loads_conform_as_sm_90a() {
    let target = "host:sm_90a";
    let only = ["*_fwd_int8_nhwc_*", "*_bwd_data_fp8_nhwc_*"];
    let folder = Folder::with_bundle(builtin().target(target).only(only));
    let report = folder.succeeds(&format!("conform --device {target} --bundle out"));
    assert_eq!(report.lines().count(), only.len());
}

#[test]
fn a_graph_takes_an_output_type_and_a_zero_point_and_transposes_with_dgrad() {
    let dispatcher = host();
    for (is_transposed, zero_point, expected) in [
        (false, 0, &[1011, 1021][..]),
        (false, 2, &[1001, 1011]),
        (true, 0, &[1002, 1009, 1019, 1015]),
        (true, 2, &[998, 999, 1009, 1009]),
    ] {
        let mut graph = Graph::new("quantised", DType::Int8);
        let [x, w] = [("x", 3), ("w", 2)]
            .map(|(name, width)| graph.tensor(Tensor::new(name, &[1, 1, width])));
        let bias = graph.tensor(Tensor::new("bias", &[1]).with_dtype(DType::Fp32));
        let node = if is_transposed { Graph::conv_dgrad } else { Graph::conv_fprop };
        let sums = node(&mut graph, x, w, Convolution::default().zero_point(zero_point));
        graph[sums].dims = vec![1, 1, expected.len() as u64];
        let y = graph.bias(sums, bias);
        (graph[y].is_output, graph[y].dtype) = (true, Some(DType::Int32));

        let (built, device) = (graph.build(&dispatcher).unwrap(), dispatcher.device());
        let output = TypedBuffer::<i32>::zeros(device, expected.len()).unwrap();
        let inputs = [&[1, 3, 5][..], &[2, 3], &1000_f32.to_le_bytes()]
            .map(|bytes| device.upload(bytes).unwrap());
        let buffers = [x, w, bias].into_iter().zip(&inputs).chain([(y, &*output)]);
        let pack = BTreeMap::from_iter(buffers.map(|(id, buffer)| (built.uid(id), buffer)));
        built.execute(&pack, &device.allocate(0).unwrap(), None).unwrap();
        assert_eq!(output.to_vec().unwrap(), expected);
    }
}

#[test]
fn problems_that_no_kernel_computes_are_refused_by_name() {
    let folder = Folder::empty();
    for (command, cause) in [
        ("convint8 -F 2", "there are no gradients in int8"),
        ("convfp8 -F 4", "there are no gradients in fp8"),
        ("--dtype-wei int8 convfp8 -F 1", "the input is fp8, but the weights are int8"),
        ("--dtype-out int8 convfp16 -F 1", "the input is fp16, but the output is int8"),
        ("--zero-point 3 convfp8 -F 1", "a zero point belongs to int8 inputs"),
        ("--sum convint8 -F 1", "int8 takes the standard epilogue only"),
    ] {
        assert_contains(&folder.fails(&format!("explain --device host {command}")), cause);
    }
}

#[test]
fn a_set_gives_each_tensor_a_type() {
    let folder = |signature: &str, algorithm: &str| {
        let algorithm = format!("{{tile: 64x64x64, warp: 16x16x32, {algorithm}}}");
        Folder::with_sets(&format!(
            "sets: [{{name: a, signature: {{{signature}}}, algorithm: {algorithm}}}]"
        ))
    };
    let (expand, usual) = ("expand sets.yaml --arch sm_90a --json", "wave: 2x2x1");
    for (signature, [start, end]) in [
        ("dtype_in: bf16, dtype_wei: bf16, dtype_out: bf16", ["fwd_bf16_", "16x16x32\""]),
        ("dtype: int8, dtype_out: int32", ["fwd_int8_", "16x16x32_out_int32\""]),
        ("dtype: bf8, dtype_in: fp8, dtype_out: any", ["fwd_fp8_", "_wei_bf8_out_any\""]),
    ] {
        let listed = folder(signature, usual).succeeds(expand);
        assert_contains(&listed, start);
        assert_contains(&listed, end);
    }
    let expand = "expand sets.yaml --arch sm_90a";
    for (signature, algorithm, cause) in [
        ("dtype: int32", usual, "int32 is only for outputs"),
        ("dtype: fp8, op: bwd_weight", usual, "there are no gradients in fp8"),
        ("dtype: int8", "wave: 2x2x1, family: stem", "stem has no int8 kernels"),
        ("dtype: int8", "wave: 2x2x1, pipeline: async", "async does not load int8"),
        ("dtype: int8", "wave: 2x1x2", "shares K between waves"),
    ] {
        assert_contains(&folder(signature, algorithm).fails(expand), cause);
    }
}

#[test]
fn a_declared_epilogue_has_no_8_bit_operands() {
    let epilogue = "{inputs: {gate: {kind: channel, dtype: int8}}, output: acc * gate}";
    let folder =
        Folder::with_sets(&format!("epilogues: {{gated: {epilogue}}}\nsets: [{{name: a}}]"));
    assert_contains(&folder.fails("expand sets.yaml --arch sm_90a"), "operand cannot be int8");
}
