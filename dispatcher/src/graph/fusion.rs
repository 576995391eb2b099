//! Matching a graph's nodes with what one plan computes.

use std::collections::BTreeMap;

use super::chain::{Chain, Result, no_match, squared};
use super::nodes::{Function, Node, Operation, Per};
use super::{Graph, GraphError, TensorId};
use crate::{DeclaredEpilogue, Op, Operand, ProblemBuilder};

/// The places of the standard epilogue, in the order in which it computes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Convolution,
    Scale,
    Addends,
    PreActivation,
    Activation,
    PostScale,
    PostBias,
    Last,
}

/// All that is fused into a convolution.
#[derive(Default)]
pub(super) struct Fusion {
    /// The tensors in memory, besides those of the convolution itself.
    pub operands: BTreeMap<Operand, TensorId>,
    /// Whether the nodes belong to the transposed layer, whose x is the convolution's y. Its forward
    /// pass is a backward-data convolution, and the reverse.
    pub is_transposed: bool,
    /// The result that is stored besides the last one.
    stored_argument: Option<TensorId>,
    stage: Stage,
    activation: Function,
    derivative: Option<Function>,
    residual_after: bool,
    declared: Option<DeclaredEpilogue>,
}

impl Fusion {
    /// Matches all nodes of `chain`, whose convolution gives a result with these `dims`.
    pub fn of(graph: &Graph, chain: &Chain<'_>, dims: &[u64]) -> Result<Self> {
        let mut fusion = Self { stored_argument: chain.stored_argument(graph), ..Self::default() };
        for (node, result) in chain.steps.iter().zip(chain.results()) {
            if chain.op == Op::BwdWeight {
                return Err(no_match(graph, node.output, "no pointwise node follows conv_wgrad"));
            }
            fusion.step(graph, node, result, dims)?;
        }
        if fusion.stage == Stage::PostScale {
            return Err(no_match(graph, chain.output(), NEEDS_POST_BIAS));
        }
        chain.branches.iter().try_for_each(|node| fusion.branch(graph, chain, node))?;

        let is_backward = |operand| matches!(operand, &Operand::Residual | &Operand::PreActivation);
        let forward = fusion.operands.iter().find(|(operand, _)| !is_backward(operand));
        if let (Some(_), Some((_, &id))) = (fusion.derivative, forward) {
            return Err(no_match(graph, id, "only an add goes with an activation's derivative"));
        }
        let is_bare = chain.steps.is_empty() && chain.branches.is_empty();
        if chain.op != Op::BwdWeight && !is_bare && fusion.declared.is_none() {
            fusion.is_transposed = fusion.derivative.is_some() == (chain.op == Op::Forward);
        }
        Ok(fusion)
    }

    /// Takes `node` into the epilogue that has so far given `result`.
    fn step(&mut self, graph: &Graph, node: &Node, result: TensorId, dims: &[u64]) -> Result {
        let not_fused = || GraphError::NotFused(graph[node.output].name.clone());
        let inputs = match (&node.operation, &node.inputs[..]) {
            (Operation::Add | Operation::Mul, &[other, last]) if last == result => vec![other],
            (_, [first, others @ ..]) if *first == result => others.to_vec(),
            _ => return Err(not_fused()),
        };
        if inputs.iter().any(|&id| graph.computes(id)) {
            return Err(not_fused());
        }
        if let Operation::Declared(epilogue, names) = &node.operation {
            return self.declare(graph, node, *epilogue, names.iter().zip(inputs));
        }
        if self.stored_argument == Some(result) && self.stage <= Stage::Addends {
            self.operands.insert(Operand::PreActivation, result);
            self.stage = Stage::PreActivation;
        }

        // The places that the node may take, each with the operand that its input becomes there.
        let follows_channels = |id: TensorId| graph[id].is_per_channel() && graph[id].dims != dims;
        let places: &[_] = match (&node.operation, &inputs[..]) {
            (Operation::Mul, &[id])
                if !graph[id].dims.is_empty() && !graph[id].is_per_channel() =>
            {
                return Err(no_match(graph, node.output, FACTOR_PER_CHANNEL));
            }
            (Operation::Mul, _) => {
                &[(Stage::Scale, Operand::Scale), (Stage::PostScale, Operand::PostScale)]
            }
            (Operation::Add, &[id]) if !follows_channels(id) => {
                &[(Stage::Addends, Operand::Residual), (Stage::Last, Operand::Residual)]
            }
            (Operation::Add | Operation::Bias, _) => {
                &[(Stage::Addends, Operand::Bias), (Stage::PostBias, Operand::PostBias)]
            }
            (&Operation::ActivationBackward(function), _) => {
                self.derivative = Some(function);
                &[(Stage::Activation, Operand::PreActivation)]
            }
            (&Operation::Activation(function), _) if self.stage < Stage::Activation => {
                (self.activation, self.stage) = (function, Stage::Activation);
                return Ok(());
            }
            _ => &[],
        };
        let is_free = |&&(stage, operand): &&(Stage, Operand)| {
            let is_next = stage > self.stage || [stage, self.stage] == [Stage::Addends; 2];
            is_next && !self.operands.contains_key(&operand)
        };
        let &(stage, operand) = places.iter().find(is_free).ok_or_else(not_fused)?;
        match (self.stage == Stage::PostScale, stage == Stage::PostBias) {
            (true, false) => return Err(no_match(graph, result, NEEDS_POST_BIAS)),
            (false, true) if self.stage == Stage::PreActivation => {
                return Err(GraphError::NotStored(graph[result].name.clone()));
            }
            (false, true) => return Err(not_fused()),
            _ => {}
        }
        self.operands.insert(operand, inputs[0]);
        (self.stage, self.residual_after) = (stage, stage == Stage::Last);
        Ok(())
    }

    /// Takes a declared epilogue, with the tensors that its node names.
    fn declare<'n>(
        &mut self,
        graph: &Graph,
        node: &Node,
        epilogue: DeclaredEpilogue,
        named: impl Iterator<Item = (&'n String, TensorId)>,
    ) -> Result {
        if self.stage != Stage::Convolution {
            return Err(no_match(
                graph,
                node.output,
                "a declared epilogue follows its convolution directly",
            ));
        }
        let needed = Vec::from_iter(epilogue.operands().take(epilogue.definition().inputs.len()));
        let mut given = Vec::new();
        for (name, id) in named {
            self.operands.extend(epilogue.operand(name).map(|operand| (operand, id)));
            given.push(name.clone());
        }
        if given.len() != needed.len() || !self.operands.keys().eq(&needed) {
            let needed = needed.iter().map(ToString::to_string).collect();
            return Err(GraphError::EpilogueInputs { epilogue, given, needed });
        }
        (self.declared, self.stage) = (Some(epilogue), Stage::Last);
        Ok(())
    }

    /// Takes a node that is no step of the chain.
    fn branch(&mut self, graph: &Graph, chain: &Chain<'_>, node: &Node) -> Result {
        let input = node.inputs[0];
        let producer = graph.nodes.iter().find(|other| other.output == input);
        let squares_output = producer.and_then(squared) == Some(chain.output());
        let is_output = input == chain.output();
        let operand = match (&node.operation, chain.op) {
            (&Operation::Further(operand), _) => Some(operand),
            (Operation::Sum(_), _) if self.declared.is_some() => None,
            (Operation::Sum(Per::Channel), Op::BwdWeight) => {
                // A transposed layer's dy is the convolution's x.
                self.is_transposed = input != chain.convolution.inputs[0];
                chain.convolution.inputs.contains(&input).then_some(Operand::Bias)
            }
            (Operation::Sum(_), Op::BwdWeight) => None,
            (Operation::Sum(Per::Channel), _) if squares_output => Some(Operand::SumOfSquares),
            (Operation::Sum(Per::Channel), _) => is_output.then_some(Operand::Sum),
            (Operation::Sum(Per::ImageChannel), _) => is_output.then_some(Operand::ImageSum),
            _ if chain.branches.iter().any(|sum| sum.inputs == [node.output]) => return Ok(()),
            _ => return Err(no_match(graph, node.output, "only a sum takes a tensor's squares")),
        };
        match operand.map(|operand| self.operands.insert(operand, node.output)) {
            Some(None) => Ok(()),
            _ => Err(GraphError::Sum(graph[node.output].name.clone())),
        }
    }

    /// Adds the fused terms to `builder`.
    pub fn describe(&self, graph: &Graph, builder: ProblemBuilder) -> ProblemBuilder {
        let add = |builder: ProblemBuilder, (&operand, &id): (_, &TensorId)| {
            builder.operand(operand, graph[id].dtype.unwrap_or(graph.io_type))
        };
        let mut builder = self.operands.iter().fold(builder, add);
        if self.residual_after {
            builder = builder.residual_after();
        }
        if let Some(epilogue) = self.declared {
            builder = builder.epilogue(epilogue);
        }
        if let Some(slope) = self.derivative.unwrap_or(self.activation).slope {
            builder = builder.negative_slope(slope);
        }
        match self.derivative {
            Some(function) => builder.activation_derivative(function.activation),
            None => builder.activation(self.activation.activation),
        }
    }
}

const NEEDS_POST_BIAS: &str =
    "a scale that does not follow the convolution directly needs a bias after it";
const FACTOR_PER_CHANNEL: &str =
    "a factor has one value for each channel, with the dims K or 1,K,1,...";
