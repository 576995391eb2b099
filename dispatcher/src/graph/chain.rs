//! A graph's nodes, sorted by how they hang on its convolution.

use super::nodes::{Node, Operation};
use super::{Convolution, Graph, GraphError, TensorId};
use crate::Op;

pub(super) type Result<T = ()> = std::result::Result<T, GraphError>;

/// A graph's convolution, and the nodes that each take the result before them.
pub(super) struct Chain<'a> {
    pub op: Op,
    pub attributes: &'a Convolution,
    pub convolution: &'a Node,
    pub steps: Vec<&'a Node>,
    /// The nodes that branch off: sums, the squares in them, and a declared epilogue's results.
    pub branches: Vec<&'a Node>,
}

impl<'a> Chain<'a> {
    pub fn of(graph: &'a Graph) -> Result<Self> {
        if !graph.nodes.iter().flat_map(|node| &node.inputs).all(|&id| graph.owns(id)) {
            return Err(GraphError::ForeignTensor);
        }
        let mut convolutions = graph.nodes.iter().filter_map(|node| match &node.operation {
            Operation::Convolution(op, attributes) => Some((*op, attributes, node)),
            _ => None,
        });
        let (Some((op, attributes, convolution)), None) =
            (convolutions.next(), convolutions.next())
        else {
            return Err(GraphError::OneConvolution);
        };
        if let Some(&input) = convolution.inputs.iter().find(|&&id| graph.computes(id)) {
            return Err(no_match(graph, input, "a convolution reads only the graph's inputs"));
        }
        let others = graph.nodes.iter().filter(|node| node.output != convolution.output);
        let (branches, steps) = others.partition(|node| match node.operation {
            Operation::Sum(_) | Operation::Further(_) => true,
            _ => squared(node).is_some(),
        });
        Ok(Self { op, attributes, convolution, steps, branches })
    }

    /// The result of the convolution, and that of each step.
    pub fn results(&self) -> impl Iterator<Item = TensorId> {
        [self.convolution.output].into_iter().chain(self.steps.iter().map(|node| node.output))
    }

    /// The tensor that takes the place of y, dx or dw.
    pub fn output(&self) -> TensorId {
        self.steps.last().unwrap_or(&self.convolution).output
    }

    /// The activation's argument, if that is marked as an output. Without an activation, the argument
    /// of a step that could follow one will do.
    pub fn stored_argument(&self, graph: &Graph) -> Option<TensorId> {
        let steps = || self.steps.iter().map(|node| &node.operation).zip(self.results());
        let is_marked = |&(_, id): &(_, TensorId)| graph[id].is_output;
        let found = match steps().find(|(operation, _)| {
            matches!(operation, Operation::Activation(_) | Operation::ActivationBackward(_))
        }) {
            Some((Operation::ActivationBackward(_), _)) => None,
            Some(activation) => Some(activation).filter(is_marked),
            None => steps().find(is_marked),
        };
        found.map(|(_, id)| id)
    }
}

/// The tensor that `node` multiplies by itself, if it does.
pub(super) fn squared(node: &Node) -> Option<TensorId> {
    match (&node.operation, &node.inputs[..]) {
        (Operation::Mul, &[a, b]) if a == b => Some(a),
        _ => None,
    }
}

pub(super) fn no_match(graph: &Graph, id: TensorId, rule: &'static str) -> GraphError {
    GraphError::NoMatch { tensor: graph[id].name.clone(), rule }
}
