"""Reading and making the nodes of inductor's graphs. Each node carries a fake tensor."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._inductor.virtualized import V
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

aten: Any = torch.ops.aten
CONVERT = torch.ops.prims.convert_element_type.default
DTYPES = {torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32"}

ORIGINAL = "tileconv_original"
"""The key, in a node's `meta`, of the fake tensor of the node that it replaced."""


def is_tensor(argument: object) -> bool:
    return isinstance(argument, Node) and isinstance(
        argument.meta.get("val"), torch.Tensor
    )


def fake(node: Any) -> torch.Tensor:
    tensor: torch.Tensor = node.meta["val"]
    return tensor


def packet(node: Node) -> Any:
    """The node's operator without its overload, or none."""
    return getattr(node.target, "overloadpacket", None)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(source(node))
    return bool(getattr(node.target, "is_view", False))


def source(node: Node) -> Node:
    """The first argument, which is a node."""
    first = node.args[0]
    assert isinstance(first, Node)
    return first


def keeps_values(node: Node, dtype: torch.dtype) -> bool:
    """Whether the node copies its input, and rounds it at most to `dtype`."""
    copies = node.target in (CONVERT, aten.clone.default, aten.alias.default)
    return copies and fake(node).dtype in (dtype, torch.float32)


def same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two lists of sizes are equal, whatever values their symbols take."""
    return len(first) == len(second) and statically_known_true(
        sym_eq(tuple(first), tuple(second))
    )


def hints(sizes: Iterable[Any]) -> list[Any]:
    """The sizes of the call that is being compiled; none for one that depends on data."""
    return [size if isinstance(size, int) else size.node.hint for size in sizes]


def evaluate(node: Node) -> None:
    """Gives a call the fake value that follows from those of its arguments."""
    target: Any = node.target
    arguments, keywords = map_arg((node.args, node.kwargs), fake)
    with V.fake_mode, enable_python_dispatcher():
        node.meta["val"] = target(*arguments, **keywords)


def call(target: Any, *arguments: Any, **keywords: Any) -> Node:
    """Adds a call at the insertion point of its arguments' graph."""
    nodes: list[Node] = []
    map_arg(arguments, nodes.append)
    node = nodes[0].graph.call_function(target, arguments, keywords)
    evaluate(node)
    return node


def converted(node: Node, dtype: torch.dtype) -> Node:
    return node if fake(node).dtype == dtype else call(CONVERT, node, dtype)


def permuted(node: Node, order: Sequence[int], *, undo: bool = False) -> Node:
    order = [axis % len(order) for axis in order]
    if undo:
        order = [order.index(axis) for axis in range(len(order))]
    return call(aten.permute.default, node, order)


def store(*nodes: Node) -> None:
    """Has inductor write each node to one buffer, and not compute it anew within each user."""
    for node in nodes:
        node.meta["inductor_realize_to_strides"] = True


def replace(old: Node, new: Node) -> None:
    """Gives all users of `old` the same values from `new`, whose strides may differ."""
    new.meta[ORIGINAL] = old.meta.get(ORIGINAL, fake(old))
    old.replace_all_uses_with(new, lambda user: user is not new)
