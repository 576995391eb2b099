"""The scale and the bias of an epilogue, computed from the live parameters at every call."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import torch
from torch.fx import Graph, Node

from .chains import Step
from .nodes import CONVERT, aten, call, converted, fake, is_tensor, is_view, source
from .operators import CONVOLUTION, Arguments

# One value for each channel, or one for all.
Factor: TypeAlias = Node | float

_ARITHMETIC = {
    aten.add: operator.add,
    aten.sub: operator.sub,
    aten.mul: operator.mul,
    aten.div: operator.truediv,
}


def _vector(factor: Factor) -> Factor:
    """The factor in fp32, with one axis. A parameter that autocast narrows is taken as it is."""
    if not isinstance(factor, Node):
        return factor
    if factor.target is CONVERT and fake(source(factor)).dtype == torch.float32:
        factor = source(factor)
    factor = converted(factor, torch.float32)
    return (
        factor if fake(factor).dim() == 1 else call(aten.reshape.default, factor, [-1])
    )


def _combined(operation: Any, first: Factor, second: Factor) -> Factor:
    if isinstance(first, Node):
        return call(operation.Tensor, first, second)
    if not isinstance(second, Node):
        return _ARITHMETIC[operation](first, second)
    if (operation, first) in ((aten.mul, 1), (aten.add, 0)):
        return second
    return call(operation.Tensor, _filled(first, second, 1), second)


def _filled(factor: Factor, like: Node, channels: int) -> Node:
    """The factor as a vector of this many values, on the device of `like`."""
    if not isinstance(factor, Node):
        options = {"dtype": torch.float32, "device": fake(like).device}
        node = like.graph.call_function(
            aten.full.default, ([channels], factor), options
        )
        node.meta["val"] = fake(like).new_empty([channels], dtype=torch.float32)
        return node
    if fake(factor).shape[0] == channels:
        return factor
    return call(aten.clone.default, call(aten.expand.default, factor, [channels]))


def fold(
    steps: Sequence[Step],
    bias: Node | None,
    like: Node,
    channels: int,
    *,
    both: bool = False,
) -> tuple[Node | None, Node | None]:
    """The fp32 scale and bias that equal adding `bias` and then taking the steps.

    One that would change nothing is none, unless `both` are needed.
    """
    scale: Factor | None = None
    shift: Factor | None = bias and _vector(bias)
    for operation, operand in steps:
        operand = _vector(operand)
        if operation in (aten.add, aten.sub):
            shift = _combined(operation, 0.0 if shift is None else shift, operand)
        else:
            scale = _combined(operation, 1.0 if scale is None else scale, operand)
            shift = None if shift is None else _combined(operation, shift, operand)
    if both:
        scale, shift = 1.0 if scale is None else scale, 0.0 if shift is None else shift
    scales, shifts = (
        None if f is None else _filled(f, like, channels) for f in (scale, shift)
    )
    return scales, shifts


def _from_inputs_alone(graph: Graph) -> set[Node]:
    """The nodes that take nothing but views and pointwise operations of the graph's inputs."""
    found: set[Node] = set()
    for node in graph.nodes:
        is_simple = (
            node.op in ("placeholder", "get_attr")
            or node.target in (CONVERT, aten.full.default)
            or torch.Tag.pointwise in getattr(node.target, "tags", ())
            or is_view(node)
        )
        if is_simple and is_tensor(node) and found.issuperset(node.all_input_nodes):
            found.add(node)
    return found


def _base(node: Node) -> Node:
    return _base(source(node)) if is_view(node) else node


def _with_ancestors(nodes: Iterable[Node]) -> set[Node]:
    found, unseen = set(), list(nodes)
    while unseen:
        if (node := unseen.pop()) not in found:
            found.add(node)
            unseen += node.all_input_nodes
    return found


def batch_parameters(graph: Graph) -> None:
    """Computes the scales, biases and converted weights of all layers at the start of the graph.

    Each would be a kernel of its own. As items of one `_foreach` operation, inductor packs dozens
    into a kernel.
    """
    simple = _from_inputs_alone(graph)
    computed: dict[Node, None] = {}
    for layer in graph.find_nodes(op="call_function", target=CONVOLUTION):
        _, _, w, _, _, terms, _ = Arguments.of(layer.args)
        vectors = terms.scale, terms.bias, terms.post_scale, terms.post_bias
        # A training graph also returns the converted weights, of which w may be a view.
        for node in filter(None, [_base(w), *vectors]):
            if node in simple and _base(node).op == "call_function":
                computed[node] = None
    if len(computed) < 2:
        return
    needed = _with_ancestors(computed)
    start = next(
        node for node in graph.nodes if node.op != "placeholder" and node not in needed
    )
    for node in [
        node for node in graph.nodes if node in needed and node.op != "placeholder"
    ]:
        start.prepend(node)
    with graph.inserting_before(start):
        batch = call(aten._foreach_mul.Scalar, list(computed), 1)
        for index, node in enumerate(computed):
            item = call(operator.getitem, batch, index)
            node.replace_all_uses_with(
                item, lambda user: user is not batch and user not in needed
            )
