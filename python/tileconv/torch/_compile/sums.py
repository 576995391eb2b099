"""Reductions of a layer's output that its own pass can give: batch norm's statistics and pooling."""

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from .nodes import aten, call, converted, fake, keeps_values, replace, source, store
from .rules import Rule


class Reduction(NamedTuple):
    node: Node
    axes: list[int]
    sums: tuple[str, ...]
    """The names of the operands that it is computed from."""

    def replace(self, y: Node, results: Mapping[str, Node]) -> None:
        """Gives the reduction's users what follows from the `results` of the layer of `y`."""
        extents = [_extent(y, axis) for axis in self.axes]
        count = functools.reduce(_product, extents)
        means = [call(aten.div.Tensor, results[name], count) for name in self.sums]
        if self.node.target is aten.mean.dim:
            replace(self.node, self._like(self.node, means[0]))
            return
        mean, mean_square = means
        variance = call(aten.sub.Tensor, mean_square, call(aten.mul.Tensor, mean, mean))
        statistics = call(aten.clamp_min.default, variance, 0), mean
        # One kernel then gives these, the running statistics and what the backward pass keeps.
        store(*statistics)
        for item in list(self.node.users):
            index: Any = item.args[1]
            replace(item, self._like(item, statistics[index]))

    def _like(self, old: Node, values: Node) -> Node:
        """`values` with the type of `old`, and the axes that it keeps."""
        if fake(old).dim() > fake(values).dim():
            for axis in self.axes:
                values = call(aten.unsqueeze.default, values, axis)
        return converted(values, fake(old).dtype)


def _extent(tensor: Node, axis: int) -> Node | int:
    extent = fake(tensor).shape[axis]
    return extent if isinstance(extent, int) else call(aten.sym_size.int, tensor, axis)


def _product(a: Node | int, b: Node | int) -> Node | int:
    return (
        a * b if isinstance(a, int) and isinstance(b, int) else call(operator.mul, a, b)
    )


def _readers(node: Node, dtype: torch.dtype) -> Iterator[Node]:
    """The users of a node, and those of its copies."""
    for user in node.users:
        yield from _readers(user, dtype) if keeps_values(user, dtype) else [user]


def reductions_of(y: Node, rules: Rule) -> Iterator[Reduction]:
    """The reductions of `y`, which has the shape of a layer's output, that its sums can replace."""
    dtype, rank = fake(y).dtype, fake(y).dim()
    pixels = list(range(2, rank))
    # In fp32 the difference of two means would lose digits that PyTorch's own variance keeps.
    has_statistics = Rule.STATISTICS in rules and dtype != torch.float32
    for user in _readers(y, dtype):
        if user.target not in (aten.mean.dim, aten.var_mean.correction):
            continue
        given: Any = user.args[1] if len(user.args) > 1 else None
        axes = sorted(axis % rank for axis in given or ())
        if user.target is aten.mean.dim:
            if Rule.POOLING in rules and axes == pixels and "dtype" not in user.kwargs:
                yield Reduction(user, axes, ("image_sum",))
        elif (
            has_statistics
            and axes == [0, *pixels]
            and user.kwargs.get("correction") == 0
        ):
            yield Reduction(user, axes, ("sum", "sum_of_squares"))


def save_rectified(joint: Graph, rules: Rule) -> None:
    """Has the backward pass keep the output of a ReLU between a convolution and a batch norm.

    PyTorch would keep its input, and the layer could not store the one and sum the other.
    """
    for relu in joint.find_nodes(op="call_function", target=aten.relu.default):
        is_summed = any("sum" in each.sums for each in reductions_of(relu, rules))
        if is_summed and source(relu).target is aten.convolution.default:
            relu.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
