//! Pointwise and reduction nodes: whatever a graph accepts, it computes as its nodes say.
#![cfg(feature = "builtin")]

mod common;

use std::collections::HashMap;

use tileconv::graph::{Convolution, Graph, Per, Tensor, TensorId};
use tileconv::{Activation, DType, DeviceSpec, Dispatcher, Layout, Op, Problem, TypedBuffer};

/// A strided layer whose last window leaves one input over. x and y have 4 and 6 channels.
const X: [u64; 3] = [2, 4, 8];
const W: [u64; 3] = [6, 2, 3];
const Y: [u64; 3] = [2, 6, 3];

type Values = HashMap<TensorId, Vec<f32>>;

/// A channels-last graph that has only the layer's convolution, with its two inputs and its result.
fn layer(dtype: DType, op: Op) -> (Graph, [TensorId; 3]) {
    let mut graph = Graph::new("layer", dtype);
    graph.layout = Some(Layout::Nhwc);
    let (node, dims): (fn(&mut _, _, _, _) -> _, _) = match op {
        Op::Forward => (Graph::conv_fprop, [X, W, Y]),
        Op::BwdData => (Graph::conv_dgrad, [Y, W, X]),
        Op::BwdWeight => (Graph::conv_wgrad, [Y, X, W]),
    };
    let [a, b] = [0, 1].map(|at| graph.tensor(Tensor::new("input", &dims[at])));
    let result = node(&mut graph, a, b, Convolution::default().stride(&[2]));
    graph[result].dims = dims[2].into();
    (graph, [a, b, result])
}

/// Small integers of both signs, so that every result is exact.
fn integers(count: u64, seed: u64) -> Vec<f32> {
    (0..count).map(|at| ((at * 5 + at / 3 + seed * 3) % 7) as f32 - 3.0).collect()
}

/// Executes an fp32 graph on `inputs`, and returns the values of `outputs`.
fn execute(
    dispatcher: &Dispatcher,
    graph: &Graph,
    inputs: &Values,
    outputs: &[TensorId],
) -> Values {
    let (built, device) = (graph.build(dispatcher).unwrap(), dispatcher.device());
    let unwritten = outputs.iter().map(|&id| (id, vec![f32::NAN; built.bytes(id) as usize / 4]));
    let upload =
        |(id, values): (_, Vec<f32>)| (id, TypedBuffer::from_slice(device, &values).unwrap());
    let buffers: HashMap<_, _> = inputs.clone().into_iter().chain(unwritten).map(upload).collect();
    let pack = buffers.iter().map(|(&id, buffer)| (built.uid(id), &**buffer)).collect();
    built.execute(&pack, &device.allocate(built.workspace_bytes()).unwrap(), None).unwrap();
    outputs.iter().map(|id| (*id, buffers[id].to_vec().unwrap())).collect()
}

/// A graph under construction, with the value that each tensor has by the definition of its node.
#[derive(Clone)]
struct Model {
    graph: Graph,
    inputs: Values,
    results: Values,
    last: TensorId,
    dims: Vec<u64>,
}

impl Model {
    /// The bare convolution, whose values come from a graph with nothing fused.
    fn new(dispatcher: &Dispatcher, op: Op) -> Self {
        let (graph, [a, b, last]) = layer(DType::Fp32, op);
        let filled =
            |(id, seed): (TensorId, _)| (id, integers(graph[id].dims.iter().product(), seed));
        let inputs = Values::from([(a, 1), (b, 2)].map(filled));
        let mut bare = graph.clone();
        bare[last].is_output = true;
        let (results, dims) =
            (execute(dispatcher, &bare, &inputs, &[last]), graph[last].dims.clone());
        Self { graph, inputs, results, last, dims }
    }

    /// Adds the node that a letter stands for: `s` scale, `b` bias, `r` residual, `a` activation or
    /// `d` derivative.
    fn then(mut self, letter: char) -> Self {
        let (graph, last) = (&mut self.graph, self.last);
        let dims = if "sb".contains(letter) { vec![1, self.dims[1], 1] } else { self.dims.clone() };
        let others = integers(dims.iter().product(), self.inputs.len() as u64 + 1);
        let mut input = |graph: &mut Graph| {
            let id = graph.tensor(Tensor::new(letter, &dims));
            self.inputs.insert(id, others.clone());
            id
        };
        let other = (letter != 'a').then(|| input(graph));
        let (id, function): (_, fn(f32, f32) -> f32) = match (letter, other) {
            ('s', Some(other)) => (graph.mul(other, last), |v, o| v * o),
            ('d', Some(other)) => {
                (
                    graph.leaky_relu_backward(last, other, 0.5),
                    |v, o| {
                        if o > 0.0 { v } else { v / 2.0 }
                    },
                )
            }
            (_, Some(other)) => (graph.add(last, other), |v, o| v + o),
            (_, None) => (graph.leaky_relu(last, 0.5), |v, _| v.max(v / 2.0)),
        };
        let pairs = self.results[&last].iter().zip(others.iter().cycle());
        self.results.insert(id, pairs.map(|(&v, &o)| function(v, o)).collect());
        Self { last: id, ..self }
    }

    /// Adds a sum of `input`, which has these `dims` and `values`.
    fn sum(&mut self, input: TensorId, per: Per, dims: &[u64], values: &[f32]) -> TensorId {
        let (channels, image) = (dims[1] as usize, values.len() / dims[0] as usize);
        let images = if per == Per::Channel { 1 } else { dims[0] as usize };
        let mut sums = vec![0.0; images * channels];
        for (at, value) in values.iter().enumerate() {
            sums[at / image % images * channels + at % channels] += value;
        }
        let id = self.graph.sum(input, per);
        self.results.insert(id, sums);
        id
    }

    /// Whether the graph is accepted with these `outputs`. If it is, they must have their values.
    fn check(&self, dispatcher: &Dispatcher, outputs: &[TensorId], what: &str) -> bool {
        let mut graph = self.graph.clone();
        outputs.iter().for_each(|&id| graph[id].is_output = true);
        let is_accepted = graph.validate().is_ok();
        if is_accepted {
            for (id, values) in execute(dispatcher, &graph, &self.inputs, outputs) {
                assert_eq!(values, self.results[&id], "{what}: {}", graph[id].name);
            }
        }
        is_accepted
    }
}

/// Tries every chain of up to `longest` nodes, also with each result on the way as a second output,
/// which a `!` follows. Returns those that were accepted.
fn accepted_chains(dispatcher: &Dispatcher, op: Op, longest: usize) -> Vec<String> {
    let start = Model::new(dispatcher, op);
    let (mut open, mut accepted) = (vec![(String::new(), vec![start.last], start)], Vec::new());
    while let Some((word, results, model)) = open.pop() {
        // A chain that is refused stays so when it grows, unless it ends in a scale that needs a bias.
        let mut whole = model.graph.clone();
        whole[model.last].is_output = true;
        if whole.validate().is_err_and(|error| {
            !(word.ends_with('s') && error.to_string().contains("needs a bias"))
        }) {
            continue;
        }
        for (at, &second) in results.iter().enumerate() {
            let (before, after) = word.split_at(at);
            let name = if after.is_empty() { word.clone() } else { format!("{before}!{after}") };
            if model.check(dispatcher, &[second, model.last], &name) {
                accepted.push(name);
            }
        }
        for letter in "sbrad".chars().filter(|_| word.len() < longest) {
            let longer = model.clone().then(letter);
            open.push((format!("{word}{letter}"), [&results[..], &[longer.last]].concat(), longer));
        }
    }
    accepted
}

#[test]
fn every_chain_that_is_accepted_computes_what_its_nodes_say() {
    let dispatcher = common::builtin(DeviceSpec::host());
    let accepted = accepted_chains(&dispatcher, Op::Forward, 6);
    for word in ["sbrasb", "sb!asbr", "rb!a", "ar", "bsb", "!r", "d", "rd", "dr"] {
        assert!(accepted.iter().any(|each| each == word), "{word} is not among {accepted:?}");
    }
    for word in ["aa", "ab", "as", "rar", "bd", "da", "!ba", "!b", "a!r", "!d"] {
        assert!(accepted.iter().all(|each| each != word), "{word} is accepted");
    }
}

#[test]
fn backward_data_takes_a_derivative_or_is_a_transposed_layer() {
    let accepted = accepted_chains(&common::builtin(DeviceSpec::host()), Op::BwdData, 2);
    for word in ["b", "b!a", "sb", "r", "d", "rd", "dr"] {
        assert!(accepted.iter().any(|each| each == word), "{word} is not among {accepted:?}");
    }
}

#[test]
fn sums_are_those_of_the_stored_output() {
    let dispatcher = common::builtin(DeviceSpec::host());
    for op in [Op::Forward, Op::BwdData] {
        let mut model = Model::new(&dispatcher, op).then('b').then('a');
        let (y, dims, values) =
            (model.last, model.dims.clone(), model.results[&model.last].clone());
        let squares = model.graph.mul(y, y);
        let outputs = [
            y,
            model.sum(y, Per::Channel, &dims, &values),
            model.sum(y, Per::ImageChannel, &dims, &values),
            model.sum(squares, Per::Channel, &dims, &Vec::from_iter(values.iter().map(|v| v * v))),
        ];
        assert!(model.check(&dispatcher, &outputs, "sums"));
    }
}

#[test]
fn the_bias_gradient_is_the_sum_of_either_input() {
    let dispatcher = common::builtin(DeviceSpec::host());
    let start = Model::new(&dispatcher, Op::BwdWeight);
    for (&input, values) in &start.inputs {
        let mut model = start.clone();
        let bias = model.sum(input, Per::Channel, &start.graph[input].dims, values);
        assert!(model.check(&dispatcher, &[model.last, bias], "dbias"));
    }
}

#[test]
fn fp32_tensors_beside_16_bit_ones_reach_the_problem() -> tileconv::Result<()> {
    let dispatcher = common::builtin(DeviceSpec::host());
    let builder = Problem::builder(DType::Bf16, &X, &W).groups(2).stride(&[2]).layout(Layout::Nhwc);

    let (mut graph, [.., conv]) = layer(DType::Bf16, Op::Forward);
    let [scale, bias] =
        ["s", "b"].map(|name| graph.tensor(Tensor::new(name, &[6]).with_dtype(DType::Fp32)));
    let scaled = graph.mul(conv, scale);
    let y = graph.bias(scaled, bias);
    graph[y].is_output = true;
    let [sum, _] = graph.statistics(y);
    let built = graph.build(&dispatcher)?;
    let fused = builder.clone().scale().bias().fp32_parameters().statistics();
    assert_eq!(built.plan().problem(), &fused.build(Op::Forward)?);
    let sum = &built.graph()[sum];
    assert_eq!((&sum.dims[..], sum.dtype), (&[1, 6, 1][..], Some(DType::Fp32)));

    let (mut graph, [dy, _, dw]) = layer(DType::Bf16, Op::BwdWeight);
    (graph[dw].is_output, graph[dw].dtype) = (true, Some(DType::Fp32));
    let bias = graph.sum(dy, Per::Channel);
    let built = graph.build(&dispatcher)?;
    let fused = builder.bias().fp32_weight_gradient();
    assert_eq!(built.plan().problem(), &fused.build(Op::BwdWeight)?);
    assert_eq!([dw, bias].map(|id| built.bytes(id)), [4 * 36, 4 * 6]);
    Ok(())
}

#[test]
fn a_graph_that_matches_nothing_is_told_which_node_and_why() {
    /// Adds nodes after the convolution, and returns the last pointwise result.
    type Edit = fn(&mut Graph, [TensorId; 3]) -> TensorId;
    fn input(graph: &mut Graph, dims: &[u64]) -> TensorId {
        graph.tensor(Tensor::new("p", dims))
    }
    fn with(
        graph: &mut Graph,
        node: fn(&mut Graph, TensorId, TensorId) -> TensorId,
        a: TensorId,
        dims: &[u64],
    ) -> TensorId {
        let b = input(graph, dims);
        node(graph, a, b)
    }
    let cases: [(Op, Edit, &str); 12] = [
        (
            Op::Forward,
            |g, [.., y]| with(g, Graph::mul, y, &Y),
            "product does not fuse: a factor has one value",
        ),
        (
            Op::Forward,
            |g, [.., y]| with(g, Graph::mul, y, &[5]),
            "p has the dims [5], but the graph needs [6]",
        ),
        (
            Op::Forward,
            |g, [.., y]| {
                g.mul(y, y);
                y
            },
            "only a sum takes a tensor's squares",
        ),
        (
            Op::Forward,
            |g, [x, _, y]| {
                g.sum(x, Per::Channel);
                y
            },
            "reduced does not fuse: a graph sums",
        ),
        (
            Op::Forward,
            |g, [.., y]| {
                g.statistics(y);
                g.statistics(y);
                y
            },
            "at most once",
        ),
        (
            Op::Forward,
            |g, [.., y]| {
                g.sum(y, Per::Channel);
                g.activation(y, Activation::Relu)
            },
            "its stored output",
        ),
        (
            Op::Forward,
            |g, [.., y]| {
                g[y].is_output = true;
                with(g, Graph::bias, y, &[6])
            },
            "y cannot be an output",
        ),
        (
            Op::Forward,
            |g, [.., y]| {
                let biased = with(g, Graph::bias, y, &[6]);
                with(g, Graph::mul, biased, &[6])
            },
            "needs a bias after it",
        ),
        (
            Op::Forward,
            |g, [.., y]| {
                let activated = g.activation(y, Activation::Gelu);
                let scaled = with(g, Graph::mul, activated, &[6]);
                with(g, Graph::bias, scaled, &[6])
            },
            "the type of p is bf16; use fp32",
        ),
        (
            Op::BwdData,
            |g, [.., dx]| {
                let argument = input(g, &X);
                g.activation_backward(dx, argument, Activation::Identity)
            },
            "the identity's derivative",
        ),
        (
            Op::BwdWeight,
            |g, [.., dw]| g.activation(dw, Activation::Relu),
            "no pointwise node follows conv_wgrad",
        ),
        (
            Op::BwdWeight,
            |g, [dy, _, dw]| {
                g.sum(dy, Per::ImageChannel);
                dw
            },
            "beside conv_wgrad",
        ),
    ];
    for (op, edit, cause) in cases {
        let (mut graph, ids) = layer(DType::Bf16, op);
        let last = edit(&mut graph, ids);
        graph[last].is_output = true;
        let error = graph.validate().expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}
