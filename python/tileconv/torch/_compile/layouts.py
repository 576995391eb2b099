"""Making the fused operator's inputs channels-last, and letting that layout spread from its results.

Inductor gives an operator's inputs the order of strides that their fake tensors have, so layouts
are chosen here by choosing those.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import lowering
from torch.fx import Graph, Node

from .nodes import (
    ORIGINAL,
    aten,
    call,
    evaluate,
    fake,
    hints,
    is_tensor,
    is_view,
    packet,
    permuted,
    source,
    store,
)
from .operators import CONVOLUTION, Arguments

# What these give depends on where their inputs' elements lie, though inductor generates their code.
_READ_STRIDES = {
    aten.as_strided,
    aten.as_strided_,
    aten.as_strided_copy,
    aten.as_strided_scatter,
    aten.resize,
    aten.resize_as,
    aten.sym_stride,
    aten.view_as_complex,
}


def _order(tensor: torch.Tensor) -> list[int]:
    """The axes, outermost first."""
    strides = [stride or 0 for stride in hints(tensor.stride())]
    return sorted(range(tensor.dim()), key=lambda axis: -strides[axis])


def _in_order(node: Node, order: Sequence[int]) -> Node:
    """The node if its axes lie in this order, and otherwise a copy in which they do."""
    extents = hints(fake(node).shape)
    has, needs = (
        [a for a in axes if extents[a] != 1] for axes in (_order(fake(node)), order)
    )
    if has == needs:
        return node
    packed = call(
        aten.clone.default, permuted(node, order), memory_format=torch.contiguous_format
    )
    return permuted(packed, order, undo=True)


def _takes_any_layout(node: Node) -> bool:
    if node.target in (CONVOLUTION, operator.getitem, aten.sym_size.int):
        return True
    is_generated = (
        node.target in lowering.lowerings and node.target not in lowering.fallbacks
    )
    reads_strides = packet(node) in _READ_STRIDES or node.target is aten.view.dtype
    return is_generated and packet(node) is not None and not reads_strides


def _pinned(graph: Graph) -> set[Node]:
    """The nodes that must keep the layout that they had before the layers were replaced."""
    needed = [
        argument
        for node in graph.nodes
        if node.op == "call_function" and not _takes_any_layout(node)
        for argument in node.all_input_nodes
    ]
    # Inductor itself restores the layouts of what users see. It tells the backward graph those of
    # the saved tensors, but only as numbers, and tells a subgraph's caller nothing.
    output = graph.output_node()
    is_subgraph = "user_visible_output_idxs" not in output.meta
    for node in filter(is_tensor, output.all_input_nodes):
        if is_subgraph or not all(
            isinstance(stride, int) for stride in fake(node).stride()
        ):
            needed.append(node)

    def base(node: Node) -> Node:
        return (
            base(source(node)) if is_view(node) and ORIGINAL not in node.meta else node
        )

    return set(filter(is_tensor, map(base, needed)))


def settle_layouts(graph: Graph) -> None:
    """Brings the fake tensors up to date, and adds copies where a layout is not the one needed."""
    pinned = _pinned(graph)
    changed: set[Node] = set()

    @functools.cache
    def channels_last(node: Any) -> Any:
        return node and _in_order(node, [0, *range(2, fake(node).dim()), 1])

    for node in list(graph.nodes):
        if node.target is CONVOLUTION:
            direction, x, w, dy, geometry, terms, pad = Arguments.of(node.args)
            with graph.inserting_before(node):
                tensors = x, w, dy, terms.residual, terms.pre_activation
                x, w, dy, residual, at = map(channels_last, tensors)
            terms = terms._replace(residual=residual, pre_activation=at)
            node.args = Arguments(direction, x, w, dy, geometry, terms, pad).flat()
            # Inductor pads rows for its own kernels' sake unless a user objects.
            node.meta["dislike_padding"] = True
            # Both gradients read x and dy, and each would otherwise get a buffer of its own.
            if dy:
                store(x, dy)
        elif changed.isdisjoint(node.all_input_nodes) or not _can_evaluate(node):
            continue
        original = node.meta.get(ORIGINAL, node.meta["val"])
        evaluate(node)
        changed.add(node)
        if node in pinned:
            users = list(node.users)
            with graph.inserting_before(node.next):
                restored = _in_order(node, _order(original))
            for user in users:
                user.replace_input_with(node, restored)
            changed.add(restored)


def _can_evaluate(node: Node) -> bool:
    is_operator = packet(node) is not None or node.target is operator.getitem
    has_values = all("val" in each.meta for each in (node, *node.all_input_nodes))
    return is_operator and has_values and not node.meta.get("unbacked_bindings")
