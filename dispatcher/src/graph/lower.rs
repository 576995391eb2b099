//! From a graph to the problem that computes it.

use std::collections::{BTreeMap, HashMap};

use super::{Convolution, Graph, GraphError, Node, Operation, Tensor, TensorId};
use crate::{Activation, DType, Op, Operand, OperandInfo, Problem, ProblemError, ShapeKind};

type Result<T = ()> = std::result::Result<T, GraphError>;

/// A valid graph with nothing left open, and its problem.
#[derive(Clone, Debug)]
pub(super) struct Lowered {
    pub graph: Graph,
    pub problem: Problem,
    /// The tensors in memory.
    pub operands: BTreeMap<Operand, TensorId>,
}

pub(super) fn lower(graph: &Graph) -> crate::Result<Lowered> {
    let lower = || {
        let fusion = Fusion::of(graph)?;
        fusion.check_types(graph)?;
        let problem = fusion.problem(graph)?;
        let mut complete = graph.clone();
        fusion.infer(&mut complete, &problem)?;
        assign_uids(&mut complete.tensors)?;
        Ok(Lowered { graph: complete, problem, operands: fusion.operands })
    };
    lower().map_err(|reason| graph.error(reason))
}

/// The nodes of a graph, read as one launch.
struct Fusion<'a> {
    op: Op,
    attributes: &'a Convolution,
    activation: Option<Activation>,
    operands: BTreeMap<Operand, TensorId>,
    /// The convolution's first input.
    leader: TensorId,
}

impl<'a> Fusion<'a> {
    fn of(graph: &'a Graph) -> Result<Self> {
        let nodes = &graph.nodes;
        if !nodes.iter().flat_map(|node| &node.inputs).all(|&id| graph.owns(id)) {
            return Err(GraphError::ForeignTensor);
        }
        let [Node { operation: Operation::Convolution(op, attributes), inputs, .. }, ..] =
            &nodes[..]
        else {
            return Err(GraphError::OneConvolution);
        };
        let operands = op.inputs().into_iter().zip(inputs.iter().copied()).collect();
        let mut fusion =
            Self { op: *op, attributes, activation: None, operands, leader: inputs[0] };
        for pair in nodes.windows(2) {
            fusion.fuse(graph, pair[0].output, &pair[1])?;
        }
        let last = nodes[nodes.len() - 1].output;
        fusion.operands.insert(op.output(), last);

        for (index, tensor) in graph.tensors.iter().enumerate() {
            let id = TensorId { index, ..last };
            if tensor.is_output != (id == last) {
                return Err(GraphError::Output { last: graph[last].name.clone() });
            }
            if !fusion.is_stored(id) && !is_computed(graph, id) {
                return Err(GraphError::Unused(tensor.name.clone()));
            }
        }
        Ok(fusion)
    }

    /// Takes `node` into the epilogue that has so far given `result`.
    fn fuse(&mut self, graph: &Graph, result: TensorId, node: &Node) -> Result {
        let is_open = self.activation.is_none();
        let mut addend =
            |operand, id| !is_computed(graph, id) && self.operands.insert(operand, id).is_none();
        let fuses = match (&node.operation, &node.inputs[..]) {
            (Operation::Convolution(..), _) => return Err(GraphError::OneConvolution),
            (Operation::Bias, &[input, bias]) => input == result && addend(Operand::Bias, bias),
            (Operation::Add, &[input, other] | &[other, input]) if input == result => {
                addend(Operand::Residual, other)
            }
            (&Operation::Activation(function), &[input]) => {
                self.activation = Some(function);
                input == result
            }
            _ => false,
        };
        if is_open && fuses {
            Ok(())
        } else {
            Err(GraphError::NotFused(graph[node.output].name.clone()))
        }
    }

    fn is_stored(&self, id: TensorId) -> bool {
        self.operands.values().any(|&stored| stored == id)
    }

    fn check_types(&self, graph: &Graph) -> Result {
        let (stored, between) = (&[graph.io_type][..], &[graph.io_type, DType::Fp32][..]);
        let check = |what: &str, actual, allowed: &[DType]| {
            let mut words: Vec<_> = allowed.iter().map(DType::to_string).collect();
            words.dedup();
            let wrong =
                || GraphError::Type { what: what.to_owned(), actual, allowed: words.join(" or ") };
            allowed.contains(&actual).ok_or_else(wrong)
        };
        check("the compute type", graph.compute_type, &[DType::Fp32])?;
        check("the intermediate type", graph.intermediate_type, between)?;
        graph.tensors.iter().enumerate().try_for_each(|(index, Tensor { name, dtype, .. })| {
            let allowed =
                if self.is_stored(TensorId { index, ..self.leader }) { stored } else { between };
            check(&format!("the type of {name}"), dtype.unwrap_or(graph.io_type), allowed)
        })
    }

    fn problem(&self, graph: &Graph) -> Result<Problem> {
        let tensors = [Operand::X, Operand::W, Operand::Y].map(|o| (o, &graph[self.operands[&o]]));
        let (output, rank) = (self.op.output(), graph[self.leader].dims.len());
        for (operand, Tensor { name, dims, .. }) in tensors {
            let is_open = operand == output && dims.is_empty();
            if !is_open && (dims.len() != rank || !(3..=5).contains(&rank)) {
                return Err(GraphError::Rank { tensor: name.clone(), actual: dims.len() });
            }
        }
        let [x, w, y] = tensors.map(|(_, tensor)| tensor);
        let dims = |tensor: &Tensor, other: &Tensor| match tensor.dims.is_empty() {
            true => self.attributes.gradient_dims(self.op, &y.dims, &other.dims, tensor),
            false => Ok(tensor.dims.clone()),
        };
        let mut builder = self.attributes.builder(graph.io_type, &dims(x, w)?, &dims(w, x)?);
        if let Some(layout) = graph.layout {
            builder = builder.layout(layout);
        }
        if let Some(layout) = graph[self.leader].layout() {
            builder = builder.layout_of(output, layout);
        }
        for (operand, tensor) in tensors.into_iter().filter(|(_, t)| !t.strides.is_empty()) {
            builder = builder.strides_of(operand, &tensor.strides);
        }
        if self.operands.contains_key(&Operand::Bias) {
            builder = builder.bias();
        }
        if self.operands.contains_key(&Operand::Residual) {
            builder = builder.residual();
        }
        let problem = builder.activation(self.activation.unwrap_or_default()).build(self.op);
        problem.map_err(|error| match error {
            ProblemError::NoLayout(operand) | ProblemError::NoLayoutOf(operand) => {
                GraphError::NoLayout(graph[self.operands[&operand]].name.clone())
            }
            other => other.into(),
        })
    }

    /// Fills in dims, strides and types, and refuses those given that differ from the problem's.
    fn infer(&self, graph: &mut Graph, problem: &Problem) -> Result {
        let intermediate_type = graph.intermediate_type;
        for OperandInfo { operand, shape, dtype, .. } in problem.operand_table() {
            let id = self.operands[&operand];
            let (mut dims, mut strides) = (problem.shape(operand), problem.strides(operand));
            if shape == ShapeKind::Channel && graph[id].dims.len() > 1 {
                let rest = problem.dims();
                dims = [vec![1], dims, vec![1; rest]].concat();
                strides = [vec![0], strides, vec![0; rest]].concat();
            }
            let tensor = &mut graph[id];
            settle_dims(tensor, dims)?;
            if !tensor.lies_at(&strides) {
                return Err(mismatch(tensor, "strides", &tensor.strides, strides));
            }
            if tensor.strides.is_empty() {
                tensor.strides = strides;
            }
            tensor.dtype = Some(dtype);
        }
        for id in graph.nodes.iter().map(|node| node.output).collect::<Vec<_>>() {
            settle_dims(&mut graph[id], problem.shape(self.op.output()))?;
            graph[id].dtype.get_or_insert(intermediate_type);
        }
        Ok(())
    }
}

fn is_computed(graph: &Graph, id: TensorId) -> bool {
    graph.nodes.iter().any(|node| node.output == id)
}

fn settle_dims(tensor: &mut Tensor, dims: Vec<u64>) -> Result {
    if !tensor.dims.is_empty() && tensor.dims != dims {
        return Err(mismatch(tensor, "dims", &tensor.dims, dims));
    }
    tensor.dims = dims;
    Ok(())
}

fn mismatch(tensor: &Tensor, what: &'static str, actual: &[u64], expected: Vec<u64>) -> GraphError {
    GraphError::Geometry { tensor: tensor.name.clone(), what, actual: actual.to_vec(), expected }
}

fn assign_uids(tensors: &mut [Tensor]) -> Result {
    let mut owners = HashMap::new();
    for (uid, name) in tensors.iter().filter_map(|tensor| Some((tensor.uid?, &tensor.name))) {
        if let Some(first) = owners.insert(uid, name.clone()) {
            return Err(GraphError::SameUid { first, second: name.clone(), uid });
        }
    }
    let free = (1..).filter(|uid| !owners.contains_key(uid));
    for (tensor, uid) in tensors.iter_mut().filter(|tensor| tensor.uid.is_none()).zip(free) {
        tensor.uid = Some(uid);
    }
    Ok(())
}
