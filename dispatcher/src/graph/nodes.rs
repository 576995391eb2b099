//! Adding nodes to a graph.

use std::collections::BTreeMap;

use super::{Convolution, Graph, Tensor, TensorId};
use crate::{Activation, DeclaredEpilogue, Op, Operand};

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub operation: Operation,
    pub inputs: Vec<TensorId>,
    pub output: TensorId,
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Convolution(Op, Convolution),
    Bias,
    Add,
    Mul,
    Activation(Function),
    ActivationBackward(Function),
    Sum(Per),
    /// A declared epilogue, with the names of its inputs after the first.
    Declared(DeclaredEpilogue, Vec<String>),
    /// A further output or a sum of the declared epilogue whose output is the node's input.
    Further(Operand),
}

/// An activation, with LeakyReLU's slope if that is stated.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Function {
    pub activation: Activation,
    pub slope: Option<f32>,
}

/// What a [sum](Graph::sum) keeps apart. It adds over everything else.
///
/// See the example of [`Graph::sum`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    /// One sum for each channel, with the dims 1,K,1,... or K.
    Channel,
    /// One sum for each image and channel, with the dims N,K,1,... or N,K.
    ImageChannel,
}

impl Graph {
    /// Adds a forward convolution, and returns y.
    pub fn conv_fprop(&mut self, x: TensorId, w: TensorId, attributes: Convolution) -> TensorId {
        self.node("y", Operation::Convolution(Op::Forward, attributes), &[x, w])
    }

    /// Adds a backward-data convolution, and returns dx. With a stride above 1 several extents of dx
    /// give the same dy, so set its dims. It is also a transposed layer's forward pass, and takes
    /// all the nodes that a forward convolution does.
    pub fn conv_dgrad(&mut self, dy: TensorId, w: TensorId, attributes: Convolution) -> TensorId {
        self.node("dx", Operation::Convolution(Op::BwdData, attributes), &[dy, w])
    }

    /// Adds a backward-weight convolution, and returns dw. Where a stride lets several filters give
    /// the same dy, set its dims.
    pub fn conv_wgrad(&mut self, dy: TensorId, x: TensorId, attributes: Convolution) -> TensorId {
        self.node("dw", Operation::Convolution(Op::BwdWeight, attributes), &[dy, x])
    }

    /// Adds `bias`, whose dims are K or 1,K,1,..., to each channel of `input`.
    pub fn bias(&mut self, input: TensorId, bias: TensorId) -> TensorId {
        self.node("biased", Operation::Bias, &[input, bias])
    }

    /// Adds two tensors. The one that is an input has the dims and strides of the output, or those
    /// of a bias.
    pub fn add(&mut self, a: TensorId, b: TensorId) -> TensorId {
        self.node("sum", Operation::Add, &[a, b])
    }

    /// Multiplies a result by an input with one value for each channel, or by itself for a
    /// [sum](Self::sum) of squares.
    pub fn mul(&mut self, a: TensorId, b: TensorId) -> TensorId {
        self.node("product", Operation::Mul, &[a, b])
    }

    /// Applies a function to each element.
    pub fn activation(&mut self, input: TensorId, function: Activation) -> TensorId {
        let function = Function { activation: function, slope: None };
        self.node("activated", Operation::Activation(function), &[input])
    }

    /// Applies LeakyReLU with this slope below zero.
    pub fn leaky_relu(&mut self, input: TensorId, slope: f32) -> TensorId {
        let function = Function { activation: Activation::LeakyRelu, slope: Some(slope) };
        self.node("activated", Operation::Activation(function), &[input])
    }

    /// Multiplies `gradient` by the derivative of `function` at `argument`, which is an input.
    pub fn activation_backward(
        &mut self,
        gradient: TensorId,
        argument: TensorId,
        function: Activation,
    ) -> TensorId {
        let function = Function { activation: function, slope: None };
        self.node("gradient", Operation::ActivationBackward(function), &[gradient, argument])
    }

    /// As [`activation_backward`](Self::activation_backward), for LeakyReLU with this slope.
    pub fn leaky_relu_backward(
        &mut self,
        gradient: TensorId,
        argument: TensorId,
        slope: f32,
    ) -> TensorId {
        let function = Function { activation: Activation::LeakyRelu, slope: Some(slope) };
        self.node("gradient", Operation::ActivationBackward(function), &[gradient, argument])
    }

    /// Adds a sum of the stored output or of its squares, in fp32. Beside a backward-weight
    /// convolution, the sum of dy is the bias's gradient. A sum is always an output.
    ///
    /// ```
    /// use tileconv::graph::{Convolution, Graph, Per, Tensor};
    /// use tileconv::{DType, Layout};
    ///
    /// let mut graph = Graph::new("pooled", DType::Bf16);
    /// graph.layout = Some(Layout::Nhwc);
    /// let x = graph.tensor(Tensor::new("x", &[8, 64, 56, 56]));
    /// let w = graph.tensor(Tensor::new("w", &[128, 64, 1, 1]));
    /// let y = graph.conv_fprop(x, w, Convolution::default());
    /// graph[y].is_output = true;
    /// let pooled = graph.sum(y, Per::ImageChannel);
    /// assert_eq!(graph.validate()?[pooled].dims, [8, 128, 1, 1]);
    /// # Ok::<(), tileconv::Error>(())
    /// ```
    pub fn sum(&mut self, input: TensorId, per: Per) -> TensorId {
        self.stored_node("reduced", Operation::Sum(per), input)
    }

    /// Adds the nodes that batch norm needs, and returns the sum of `input` and that of its squares,
    /// for each channel.
    pub fn statistics(&mut self, input: TensorId) -> [TensorId; 2] {
        let squares = self.mul(input, input);
        [input, squares].map(|each| self.sum(each, Per::Channel))
    }

    /// Applies a declared epilogue to a convolution's result, with its `inputs` by name. Returns
    /// all that it stores, as outputs: `"output"`, and its further outputs and sums by their names.
    pub fn epilogue(
        &mut self,
        result: TensorId,
        epilogue: DeclaredEpilogue,
        inputs: &[(&str, TensorId)],
    ) -> BTreeMap<&'static str, TensorId> {
        let names = inputs.iter().map(|&(name, _)| name.to_owned()).collect();
        let ids = Vec::from_iter([result].into_iter().chain(inputs.iter().map(|&(_, id)| id)));
        let output = self.node(epilogue.name(), Operation::Declared(epilogue, names), &ids);
        self[output].is_output = true;
        let further = epilogue.operands().skip(epilogue.definition().inputs.len()).map(|operand| {
            (operand.name(), self.stored_node(operand.name(), Operation::Further(operand), output))
        });
        further.chain([("output", output)]).collect()
    }

    fn node(&mut self, name: &str, operation: Operation, inputs: &[TensorId]) -> TensorId {
        let output = self.tensor(Tensor::new(name, &[]));
        self.nodes.push(Node { operation, inputs: inputs.to_vec(), output });
        output
    }

    fn stored_node(&mut self, name: &str, operation: Operation, input: TensorId) -> TensorId {
        let output = self.node(name, operation, &[input]);
        self[output].is_output = true;
        output
    }
}
