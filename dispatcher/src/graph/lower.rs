//! From a graph to the problem that computes it.

use std::collections::{BTreeMap, HashMap};

use super::chain::{Chain, Result, no_match};
use super::fusion::Fusion;
use super::{Graph, GraphError, Tensor, TensorId};
use crate::{Access, DType, Op, Operand, OperandInfo, Problem, ProblemBuilder, ProblemError};

/// The tensors in memory.
type Operands = BTreeMap<Operand, TensorId>;

/// A valid graph with nothing left open, and its problem.
#[derive(Clone, Debug)]
pub(super) struct Lowered {
    pub graph: Graph,
    pub problem: Problem,
    pub operands: Operands,
}

pub(super) fn lower(graph: &Graph) -> crate::Result<Lowered> {
    let lower = || {
        let chain = Chain::of(graph)?;
        let (problem, operands) = fused_problem(graph, &chain)?;
        check_outputs(graph, &chain, &problem, &operands)?;
        let mut complete = graph.clone();
        infer(&mut complete, &problem, &operands)?;
        assign_uids(&mut complete.tensors)?;
        Ok(Lowered { graph: complete, problem, operands })
    };
    lower().map_err(|reason| graph.error(reason))
}

/// The problem of the whole graph. That of the bare convolution comes first, and gives the dims.
fn fused_problem(graph: &Graph, chain: &Chain<'_>) -> Result<(Problem, Operands)> {
    let inputs = chain.op.inputs().into_iter().zip(chain.convolution.inputs.iter().copied());
    let mut operands = Operands::from_iter(inputs.chain([(chain.op.output(), chain.output())]));
    let (mut op, mut builder) = (chain.op, layer(graph, chain, &operands)?);
    let typed =
        |builder: ProblemBuilder, dtype| builder.dtype_in(dtype).dtype_wei(dtype).dtype_out(dtype);
    // There are no gradients in 8 bits, so there a backward-data node is a transposed layer.
    let is_transposed = graph.io_type.is_byte() && op == Op::BwdData;
    let bare = typed(builder.clone(), if is_transposed { DType::Fp32 } else { graph.io_type });
    let bare = bare.build(op).map_err(|error| match error {
        ProblemError::NoLayout(operand) | ProblemError::NoLayoutOf(operand) => {
            GraphError::NoLayout(graph[operands[&operand]].name.clone())
        }
        other => other.into(),
    })?;

    let fusion = Fusion::of(graph, chain, &bare.shape(op.output()))?;
    if fusion.is_transposed || is_transposed {
        builder = typed(chain.attributes.transposed_builder(&bare), graph.io_type);
        let [x, y] = [Operand::X, Operand::Y].map(|operand| operands[&operand]);
        operands.extend([(Operand::X, y), (Operand::Y, x)]);
        op = match op {
            Op::Forward => Op::BwdData,
            Op::BwdData => Op::Forward,
            Op::BwdWeight => op,
        };
    }
    let w_type = graph[operands[&Operand::W]].dtype.unwrap_or(graph.io_type);
    let y_type = graph[operands[&Operand::Y]].dtype.unwrap_or(graph.io_type);
    let builder = builder.operand(Operand::W, w_type).operand(Operand::Y, y_type);
    let builder = builder.zero_point(chain.attributes.zero_point);
    let problem = fusion.describe(graph, builder).build(op)?;
    operands.extend(fusion.operands);
    Ok((problem, operands))
}

/// The convolution between `operands`, with nothing fused.
fn layer(graph: &Graph, chain: &Chain<'_>, operands: &Operands) -> Result<ProblemBuilder> {
    let (leader, output) = (&graph[chain.convolution.inputs[0]], chain.op.output());
    // Any result of the chain may state the output's dims.
    let stated = chain.results().map(|id| &graph[id]).find(|result| !result.dims.is_empty());
    let shaped =
        |operand| stated.filter(|_| operand == output).unwrap_or(&graph[operands[&operand]]);
    let tensors = [Operand::X, Operand::W, Operand::Y].map(|operand| (operand, shaped(operand)));
    let rank = leader.dims.len();
    for (operand, Tensor { name, dims, .. }) in tensors {
        let is_open = operand == output && dims.is_empty();
        if !is_open && (dims.len() != rank || !(3..=5).contains(&rank)) {
            return Err(GraphError::Rank { tensor: name.clone(), actual: dims.len() });
        }
    }
    let [x, w, y] = tensors.map(|(_, tensor)| tensor);
    let dims = |tensor: &Tensor, other: &Tensor| match tensor.dims.is_empty() {
        true => chain.attributes.gradient_dims(chain.op, &y.dims, &other.dims, tensor),
        false => Ok(tensor.dims.clone()),
    };
    let mut builder = chain.attributes.builder(graph.io_type, &dims(x, w)?, &dims(w, x)?);
    if let Some(layout) = graph.layout {
        builder = builder.layout(layout);
    }
    if let Some(layout) = leader.layout() {
        builder = builder.layout_of(output, layout);
    }
    for (&operand, &id) in operands.iter().filter(|&(_, &id)| !graph[id].strides.is_empty()) {
        builder = builder.strides_of(operand, &graph[id].strides);
    }
    Ok(builder)
}

/// Checks that the outputs are the tensors that `problem` writes, and that it reads all inputs.
fn check_outputs(
    graph: &Graph,
    chain: &Chain<'_>,
    problem: &Problem,
    operands: &Operands,
) -> Result {
    if let Some((_, &id)) = operands.iter().find(|&(&o, _)| problem.operands().all(|p| p != o)) {
        return Err(no_match(graph, id, "the identity's derivative reads no argument"));
    }
    let rows =
        Vec::from_iter(problem.operand_table().map(|row| (operands[&row.operand], row.access)));
    for (index, Tensor { name, is_output, .. }) in graph.tensors.iter().enumerate() {
        let id = TensorId { index, ..chain.output() };
        match (*is_output, rows.contains(&(id, Access::Written))) {
            (false, true) => return Err(GraphError::Output { last: name.clone() }),
            (true, false) => return Err(GraphError::NotStored(name.clone())),
            _ if graph.computes(id) || rows.contains(&(id, Access::Read)) => {}
            _ => return Err(GraphError::Unused(name.clone())),
        }
    }
    Ok(())
}

/// Fills in dims, strides and types, and refuses those given that differ from the problem's.
fn infer(graph: &mut Graph, problem: &Problem, operands: &Operands) -> Result {
    let (io_type, intermediate_type) = (graph.io_type, graph.intermediate_type);
    check_type("the compute type", graph.compute_type, &[DType::Fp32])?;
    check_type("the intermediate type", intermediate_type, &[io_type, DType::Fp32])?;
    for OperandInfo { operand, access, dtype, .. } in problem.operand_table() {
        let (tensor, is_written) = (&mut graph[operands[&operand]], access == Access::Written);
        let rank = if is_written && tensor.dims.is_empty() {
            problem.dims() + 2
        } else {
            tensor.dims.len()
        };
        let (dims, strides) = problem.geometry(operand, rank);
        settle_dims(tensor, dims)?;
        if !tensor.lies_at(&strides) {
            return Err(mismatch(tensor, "strides", &tensor.strides, strides));
        }
        if tensor.strides.is_empty() {
            tensor.strides = strides;
        }
        settle_type(tensor, if is_written { dtype } else { io_type }, &[dtype])?;
    }
    let results = graph.nodes.iter().map(|node| node.output);
    for id in Vec::from_iter(results.filter(|&id| !graph[id].is_output)) {
        settle_dims(&mut graph[id], problem.shape(problem.op().output()))?;
        settle_type(&mut graph[id], intermediate_type, &[io_type, DType::Fp32])?;
    }
    Ok(())
}

fn settle_type(tensor: &mut Tensor, default: DType, allowed: &[DType]) -> Result {
    let dtype = *tensor.dtype.get_or_insert(default);
    check_type(&format!("the type of {}", tensor.name), dtype, allowed)
}

fn check_type(what: &str, actual: DType, allowed: &[DType]) -> Result {
    let mut words = Vec::from_iter(allowed.iter().map(DType::to_string));
    words.dedup();
    let wrong = || GraphError::Type { what: what.to_owned(), actual, allowed: words.join(" or ") };
    allowed.contains(&actual).ok_or_else(wrong)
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
