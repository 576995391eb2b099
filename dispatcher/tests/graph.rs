//! Graphs: what they infer, what they refuse, and that they compute what their problem does.
#![cfg(feature = "builtin")]

mod common;

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use common::{CHANNELS, ELEMENTS, Tensors, bytes, input, rotated, rotation};
use tileconv::graph::{Convolution, Graph, Tensor, TensorId, VariantPack};
use tileconv::tuning::TuneOptions;
use tileconv::{Activation, DType, DeviceSpec, Dispatcher, Layout, Op, Origin, PlanOptions};
use tileconv::{Problem, Registry, Result, Settings};

const IMAGE: [u64; 4] = [1, 32, 6, 5];

/// The graph of [`rotation`], and its x, w and y.
fn rotating() -> (Graph, [TensorId; 3]) {
    let mut graph = Graph::new("rotation", DType::Bf16);
    graph.layout = Some(Layout::Nhwc);
    let x = graph.tensor(Tensor::new("x", &IMAGE));
    let w = graph.tensor(Tensor::new("w", &[32, 32, 1, 1]).with_uid(2));
    let y = graph.conv_fprop(x, w, Convolution::default());
    graph[y].is_output = true;
    (graph, [x, w, y])
}

#[test]
fn a_graph_gets_the_plan_of_its_problem_and_executes_it() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let (graph, ids) = rotating();
    let built = graph.build(&dispatcher)?;
    assert_eq!(ids.map(|id| built.uid(id)), [1, 2, 3]);
    assert_eq!(built.plan().problem(), &rotation());
    assert_eq!(built.plan().instance(), dispatcher.plan(&rotation())?.instance());
    assert_eq!(built.bytes(ids[2]), 2 * ELEMENTS as u64);

    let tensors = Tensors::new(dispatcher.device());
    let mut pack = VariantPack::from([(1, &tensors.x), (2, &tensors.w)]);
    let error = built.execute(&pack, &tensors.workspace, None).unwrap_err().to_string();
    assert!(error.contains("\"rotation\"") && error.contains("no buffer for y"), "{error}");
    pack.insert(3, &tensors.y);
    built.execute(&pack, &tensors.workspace, Some(&dispatcher.device().create_stream()?))?;
    tensors.assert_y(rotated);
    Ok(())
}

#[test]
fn bias_add_and_activation_fuse_into_one_plan() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let (mut graph, [x, w, y]) = rotating();
    graph[y].is_output = false;
    let skip = graph.tensor(Tensor::new("skip", &IMAGE));
    let bias = graph.tensor(Tensor::new("b", &[1, 32, 1, 1]).with_strides(&[32, 1, 1, 1]));
    let sum = graph.add(skip, y);
    let biased = graph.bias(sum, bias);
    let out = graph.activation(biased, Activation::Relu);
    graph[out].is_output = true;
    let built = graph.build(&dispatcher)?;
    assert_eq!((&built.graph()[sum].dims[..], built.bytes(sum)), (&IMAGE[..], 0));

    let tensors = Tensors::new(dispatcher.device());
    let offsets = dispatcher.device().upload(&bytes(CHANNELS, |c| -(c as f32)))?;
    let buffers = [&tensors.x, &tensors.w, &tensors.x, &offsets, &tensors.y];
    let pack = [x, w, skip, bias, out].map(|id| built.uid(id)).into_iter().zip(buffers).collect();
    built.execute(&pack, &tensors.workspace, None)?;
    tensors.assert_y(|at| (rotated(at) + input(at) - (at % CHANNELS) as f32).max(0.0));
    Ok(())
}

#[test]
fn each_direction_infers_its_output_and_keeps_the_layout() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let (x, w, y) = ([2, 8, 9, 7], [12, 2, 3, 2], [2, 12, 7, 7]);
    let builder = Problem::builder(DType::Fp32, &x, &w).groups(4).layout(Layout::Nchw);
    let builder = builder.padding_sides(&[1, 0], &[1, 1]).dilation(&[2, 1]);
    let attributes = Convolution::default().padding_sides(&[1, 0], &[1, 1]).dilation(&[2, 1]);
    let packed = |[_, c, h, w]: [u64; 4]| [c * h * w, h * w, w, 1];
    for (op, inputs, output) in
        [(Op::Forward, [x, w], y), (Op::BwdData, [y, w], x), (Op::BwdWeight, [y, x], w)]
    {
        let mut graph = Graph::new("layer", DType::Fp32);
        let [a, b] =
            inputs.map(|dims| graph.tensor(Tensor::new("in", &dims).with_strides(&packed(dims))));
        let out = match op {
            Op::Forward => graph.conv_fprop(a, b, attributes.clone()),
            Op::BwdData => graph.conv_dgrad(a, b, attributes.clone().groups(4)),
            Op::BwdWeight => graph.conv_wgrad(a, b, attributes.clone().groups(4)),
        };
        graph[out].is_output = true;
        let inferred = graph.validate()?[out].clone();
        assert_eq!((inferred.dims, inferred.strides), (output.into(), packed(output).into()));
        assert_eq!(graph.build(&dispatcher)?.plan().problem(), &builder.build(op)?);
    }
    Ok(())
}

#[test]
fn a_layout_that_matters_must_be_stated() -> Result<()> {
    let (mut graph, [x, _, y]) = rotating();
    graph.layout = None;
    let error = graph.validate().unwrap_err().to_string();
    assert!(error.contains("layout of x was never stated; add `graph.layout = Some("), "{error}");

    // The 1x1 filters lie alike in both layouts, and the output follows x.
    graph[x].strides = vec![960, 30, 5, 1];
    assert_eq!(graph.validate()?[y].strides, [0, 30, 5, 1]);

    // One channel lies alike too, and so cannot say how the output lies.
    let mut graph = Graph::new("stem", DType::Fp16);
    let [x, w] = [[1, 1, 9], [4, 1, 3]].map(|dims| graph.tensor(Tensor::new("in", &dims)));
    let y = graph.conv_fprop(x, w, Convolution::default());
    graph[y].is_output = true;
    assert!(graph.validate().unwrap_err().to_string().contains("layout of y was never stated"));
    graph.layout = Some(Layout::Nchw);
    assert_eq!(graph.validate()?[y].strides, [0, 7, 1]);
    Ok(())
}

#[test]
fn the_stride_along_a_width_of_one_does_not_decide_the_layout() -> Result<()> {
    for (strides, expected) in [([960, 1, 32, 1], [0, 1, 32, 0]), ([960, 30, 1, 32], [0, 30, 1, 0])]
    {
        let (mut graph, [x, _, y]) = rotating();
        graph[x] = Tensor::new("x", &[1, 32, 30, 1]).with_strides(&strides);
        assert_eq!(graph.validate()?[y].strides, expected);
    }
    Ok(())
}

#[test]
fn a_gradient_that_a_stride_leaves_open_must_be_given() {
    for (is_data, other, dims, range) in
        [(true, [4, 4, 3], [1, 4, 56], "55 to 56"), (false, [1, 4, 56], [4, 4, 3], "3 to 4")]
    {
        let mut graph = Graph::new("strided", DType::Fp16);
        graph.layout = Some(Layout::Nhwc);
        let [dy, other] = [[1, 4, 28], other].map(|dims| graph.tensor(Tensor::new("in", &dims)));
        let node = if is_data { Graph::conv_dgrad } else { Graph::conv_wgrad };
        let out = node(&mut graph, dy, other, Convolution::default().stride(&[2]).padding(&[1]));
        graph[out].is_output = true;
        assert!(graph.validate().unwrap_err().to_string().contains(range));
        graph[out].dims = dims.into();
        graph.validate().unwrap();
        graph[out].dims[2] += 2;
        assert!(graph.validate().unwrap_err().to_string().contains("in has the dims [1, 4, 28]"));
    }
}

#[test]
fn a_graph_that_is_no_fused_convolution_is_refused() {
    type Edit = fn(&mut Graph, [TensorId; 3]);
    /// Makes `node` the output in place of `y`.
    fn end_with(graph: &mut Graph, y: TensorId, node: impl Fn(&mut Graph) -> TensorId) {
        let last = node(graph);
        (graph[y].is_output, graph[last].is_output) = (false, true);
    }
    let edits: [(Edit, &str); 16] = [
        (|g, _| *g = Graph::new("empty", DType::Fp16), "exactly one convolution"),
        (
            |g, [_, w, y]| end_with(g, y, |g| g.conv_fprop(y, w, Convolution::default())),
            "exactly one",
        ),
        (|g, [.., y]| g[y].is_output = false, "mark y as the output"),
        (|g, [x, ..]| g[x].is_output = true, "and no other"),
        (|g, _| _ = g.tensor(Tensor::new("spare", &[1])), "no node reads spare"),
        (|g, [.., y]| end_with(g, y, |g| g.add(y, rotating().1[0])), "another graph"),
        (|g, [.., y]| end_with(g, y, |g| g.add(y, y)), "sum does not fuse"),
        (
            |g, [x, _, y]| {
                let activated = g.activation(y, Activation::Silu);
                end_with(g, y, |g| g.bias(activated, x));
            },
            "biased does not fuse",
        ),
        (|g, [x, _, y]| end_with(g, y, |g| g.bias(y, x)), "the graph needs [1, 32, 1, 1]"),
        (
            |g, [x, _, y]| {
                let sum = g.add(y, x);
                (g[y].is_output, g[sum].is_output) = (false, true);
                g[sum].strides = vec![960, 30, 5, 1];
            },
            "x has the strides",
        ),
        (|g, [x, ..]| g[x].uid = Some(2), "x and w both have the UID 2"),
        (|g, _| g.compute_type = DType::Bf16, "the compute type is bf16; use fp32"),
        (|g, _| g.intermediate_type = DType::Fp16, "is fp16; use bf16 or fp32"),
        (|g, [x, ..]| g[x].dtype = Some(DType::Fp32), "the type of x is fp32; use bf16"),
        (|g, [_, w, _]| g[w].dims = vec![32], "w has 1 dims"),
        (|g, [_, w, _]| g[w].dims[2] = u64::MAX, "above the limit"),
    ];
    for (edit, cause) in edits {
        let (mut graph, ids) = rotating();
        edit(&mut graph, ids);
        let error = graph.validate().expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_plan_name_converts_to_its_id_and_back() -> Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let built = rotating().0.build(&dispatcher)?;
    let (name, id) = (built.plan_name(), built.plan_id());
    assert_eq!(dispatcher.instance(&name)?.id(), id);
    for text in [format!("{id}"), format!("{id:#X}"), format!("{}", id.cast_signed())] {
        assert_eq!(dispatcher.instance(&text)?.name(), name);
        let options = PlanOptions { instance: Some(text), ..PlanOptions::default() };
        assert_eq!(rotating().0.build_with(&dispatcher, &options)?.plan_name(), name);
    }
    assert!(dispatcher.instance(&name[1..]).is_err());
    Ok(())
}

/// Runs twice: as the process that tunes, and as a fresh one that is told what to expect.
#[test]
fn a_tuned_choice_reaches_a_fresh_graph_in_a_fresh_process() -> Result<()> {
    let builtin = common::builtin(DeviceSpec::host());
    let device = builtin.device().clone();
    if let Some(answer) = env::var_os("ANSWER_FILE") {
        let built = rotating().0.build(&Dispatcher::new(device, Registry::builtin())?)?;
        fs::write(answer, format!("{} {}", built.plan().origin(), built.plan_id())).unwrap();
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let [config, answer] = ["tuning.toml", "answer"].map(|name| folder.path().join(name));
    let settings = Settings { config_path: Some(config.clone()), ..Settings::default() };
    let mut built =
        rotating().0.build(&Dispatcher::with_settings(device, Registry::builtin(), settings)?)?;
    // An instance that the cost model would not choose.
    let last = builtin.rank(&rotation(), &PlanOptions::default()).candidates.pop().unwrap();
    assert_ne!(built.plan_name(), last.name);

    let instances = Some(vec![last.name.clone()]);
    let options = TuneOptions { instances, time_budget: Duration::ZERO, ..TuneOptions::default() };
    assert_eq!(built.autotune(&options)?.saved_to.as_ref(), Some(&config));
    std::assert_matches!(built.plan().origin(), Origin::Tuning { .. });
    assert_eq!(built.plan_name(), last.name);

    let mut fresh = Command::new(env::current_exe().unwrap());
    fresh.arg("in_a_fresh_process").env("TILECONV_CONFIG_PATH", config).env("ANSWER_FILE", &answer);
    assert!(fresh.output().unwrap().status.success());
    assert_eq!(fs::read_to_string(answer).unwrap(), format!("tuning {}", last.instance.id()));
    Ok(())
}
