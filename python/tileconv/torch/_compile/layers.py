"""Replacing convolutions, and linear layers among them, by the fused operator."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node

from ... import _native
from ..._options import Options
from .chains import Chain, Viewed, chain_from
from .nodes import (
    CONVERT,
    DTYPES,
    aten,
    call,
    converted,
    fake,
    hints,
    permuted,
    replace,
)
from .operators import CONVOLUTION, Arguments, Epilogue, Geometry
from .parameters import fold
from .rules import Rule
from .sums import reductions_of

_FORWARD, _BACKWARD = aten.convolution.default, aten.convolution_backward.default
# The fast kernels move channels in chunks of this many 16-bit values.
_CHUNK = 8


def replace_layers(graph: Graph, rules: Rule, device_type: str) -> bool:
    """Replaces the layers on devices of one type, and says whether there were any.

    It leaves the old nodes without users, and the new ones in no particular order.
    """
    pixels = {
        _pixels(node.args[0] if node.target is _BACKWARD else node)
        for node in graph.nodes
        if node.target in (_FORWARD, _BACKWARD)
    }
    for node in list(graph.nodes):
        if node.target not in (
            _FORWARD,
            _BACKWARD,
            aten.mm.default,
            aten.addmm.default,
        ):
            continue
        tensors = [
            fake(argument) for argument in node.args if isinstance(argument, Node)
        ]
        if (
            not all(_is_servable(tensor, device_type) for tensor in tensors)
            or node.kwargs
        ):
            continue
        with graph.inserting_before(node):
            if node.target is _FORWARD:
                _replace_forward(node, rules)
            elif node.target is _BACKWARD:
                _replace_backward(node, rules)
            elif Rule.LINEAR in rules and _pixels(node) in pixels:
                _replace_linear(node, rules)
    return bool(graph.find_nodes(op="call_function", target=CONVOLUTION))


def _is_servable(tensor: object, device_type: str) -> bool:
    return (
        isinstance(tensor, torch.Tensor)
        and tensor.device.type == device_type
        and tensor.dtype in DTYPES
        and all(hints(tensor.shape))
    )


def _pixels(node: Any) -> int:
    """The pixels in all images of a tensor, or the rows of a matrix; 0 if data decides."""
    images, _, *extents = (extent or 0 for extent in hints(fake(node).shape))
    return int(images * math.prod(extents))


def _admits(x: torch.Tensor, w: torch.Tensor, geometry: Geometry) -> bool:
    """Whether tileconv will serve the layer. If not, inductor fuses around PyTorch's kernel."""
    shapes, options = [hints(x.shape), hints(w.shape)], Options(**geometry._asdict())
    return _native.admits(x.device.index or 0, DTYPES[x.dtype], shapes, options)


def _rules_for(x: Node, w: Node, geometry: Geometry, rules: Rule) -> Rule | None:
    """The rules that apply to a convolution, or none if its node is to stay as it is."""
    if any(
        isinstance(value, Node) for value in torch.utils._pytree.tree_leaves(geometry)
    ):
        return None
    if _admits(fake(x), fake(w), geometry):
        return (
            rules
            if all(isinstance(extent, int) for extent in fake(w).shape)
            else Rule(0)
        )
    # The operator counts a declined call, and keeps it channels-last. PyTorch's kernel would copy
    # a channels-last sequence, though.
    return Rule(0) if fake(x).dim() > 3 else None


def _results(arguments: Arguments) -> dict[str, Node]:
    """Adds a call of the operator. The name of its first result is "output"."""
    layer = call(CONVOLUTION, *arguments.flat())
    names = ["output", *arguments.epilogue.written.split()]
    return {
        name: call(operator.getitem, layer, index) for index, name in enumerate(names)
    }


def _unchanged(node: Node) -> Node:
    return node


def _fuse(
    plain: Arguments,
    bias: Node | None,
    chain: Chain,
    to_images: Callable[[Node], Node] = _unchanged,
    from_images: Callable[[Node], Node] = _unchanged,
) -> None:
    """Replaces a layer and the chain from its result.

    The last two arguments turn a tensor like that result into one like the operator's, and back.
    """
    channels = fake(chain.end).shape[chain.axis]
    terms = Epilogue(bias=bias, residual_after=chain.residual_after)
    if chain.affine or (bias and bias.target is CONVERT and Rule.AFFINE in chain.rules):
        scale, bias = fold(chain.affine, bias, plain.w, channels)
        terms = terms._replace(scale=scale, bias=bias, fp32=True)
    if chain.post_affine:
        scale, bias = fold(chain.post_affine, None, plain.w, channels, both=True)
        terms = terms._replace(post_scale=scale, post_bias=bias)
    if chain.activation:
        name, slope, *_ = chain.activation
        terms = terms._replace(activation=name, negative_slope=slope)
    residual, at = (
        each and to_images(each.like_result()) for each in (chain.residual, chain.at)
    )

    is_images = not (chain.backward or chain.views) and to_images is _unchanged
    reductions = list(reductions_of(chain.end, chain.rules)) if is_images else []
    written = {name: None for reduction in reductions for name in reduction.sums}
    names = " ".join([*written, *(["pre_activation"] if chain.saved else [])])
    terms = terms._replace(residual=residual, pre_activation=at, written=names)
    results = _results(plain._replace(epilogue=terms))

    for reduction in reductions:
        reduction.replace(results["output"], results)
    for name, old in (
        ("pre_activation", chain.saved),
        ("output", Viewed(chain.end, chain.views)),
    ):
        if old is not None:
            replace(old.node, old.from_result(from_images(results[name])))


def _unpadded(plain: Arguments) -> Arguments:
    """Takes over the `F.pad` that makes x, as models do for "same" and for causal padding."""
    x, geometry = plain.x, plain.geometry
    if (
        x.target is not aten.constant_pad_nd.default
        or len(x.users) > 1
        or geometry.transposed
    ):
        return plain
    arguments: Any = (*x.args, 0)
    unpadded, pad, value = arguments[:3]
    axes = fake(x).dim() - 2
    is_growing = all(isinstance(zeros, int) and zeros >= 0 for zeros in pad)
    if value != 0 or x.kwargs or not is_growing or len(pad) > 2 * axes:
        return plain
    geometry = geometry._replace(padding=(list(geometry.padding) * axes)[:axes])
    pad = [*pad, *[0] * (2 * axes - len(pad))]
    return plain._replace(x=unpadded, pad=pad, geometry=geometry)


def _replace_forward(node: Node, all_rules: Rule) -> None:
    arguments: Any = node.args
    x, w, bias, *rest = arguments
    plain = Arguments("forward", x, w, None, Geometry(*rest), Epilogue())
    if (rules := _rules_for(x, w, plain.geometry, all_rules)) is None:
        return
    if rules:
        unpadded = _unpadded(plain) if Rule.PADDING in rules else plain
        _fuse(unpadded, bias, chain_from(node, rules))
        return
    y = _results(plain)["output"]
    if bias is not None:
        column = call(aten.reshape.default, bias, [-1] + [1] * (fake(y).dim() - 2))
        y = call(aten.add.Tensor, y, column)
    replace(node, y)


def _replace_backward(node: Node, all_rules: Rule) -> None:
    arguments: Any = node.args
    dy, x, w, _, *rest, _ = arguments
    plain = Arguments("bwd_data", x, w, dy, Geometry(*rest), Epilogue())
    items: dict[Any, Node] = {user.args[1]: user for user in node.users}
    rules = _rules_for(x, w, plain.geometry, all_rules)
    if rules is None or len(items) < len(node.users):
        return
    dx, dw, dbias = (items.get(index) for index in range(3))
    if dx:
        _fuse(plain, None, chain_from(dx, rules, backward=True))
    if dbias and not (dw and Rule.BIAS_GRADIENT in rules):
        axes = [0, *range(2, fake(dy).dim())]
        replace(dbias, call(aten.sum.dim_IntList, dy, axes))
        dbias = None
    if dw:
        fp32 = Rule.FP32_GRADIENT in rules and all(map(_widens, dw.users))
        terms = Epilogue(fp32=fp32, written="bias" if dbias else "")
        results = _results(plain._replace(direction="bwd_weight", epilogue=terms))
        for name, old in ("output", dw), ("bias", dbias):
            if old is not None:
                _replace_gradient(old, results[name])


def _widens(node: Node) -> bool:
    return node.target is CONVERT and fake(node).dtype == torch.float32


def _replace_gradient(old: Node, new: Node) -> None:
    """Where `new` is fp32, the users that widen `old` get it without any rounding."""
    for user in [user for user in old.users if _widens(user)]:
        replace(user, converted(new, torch.float32))
    replace(old, converted(new, fake(old).dtype))


def _as_images(matrix: Node) -> Node:
    return call(aten.unsqueeze.default, call(aten.unsqueeze.default, matrix, 2), 3)


def _as_matrix(images: Node) -> Node:
    return call(aten.squeeze.dims, images, [2, 3])


def _replace_linear(node: Node, rules: Rule) -> None:
    """Makes a matrix product a 1x1 layer, if that saves a pass over its result."""
    arguments: Any = node.args
    bias, rows, weights = arguments if len(arguments) == 3 else (None, *arguments)
    extents = fake(weights).shape
    is_aligned = all(
        isinstance(extent, int) and extent % _CHUNK == 0 for extent in extents
    )
    # Matrix products and convolutions have separate switches for TF32.
    if not is_aligned or fake(node).dtype == torch.float32:
        return
    chain = chain_from(node, rules, backward=True)
    if chain.at and bias is None:
        x, dy = _as_images(chain.at.like_result()), _as_images(rows)
        plain = Arguments(
            "bwd_data", x, _as_images(weights), dy, Geometry(), Epilogue()
        )
    else:
        chain = chain_from(node, rules)
        is_linear = fake(weights).stride(0) == 1 and (
            not bias or fake(bias).shape == extents[1:]
        )
        if not (is_linear and (chain.activation or chain.residual)):
            return
        x, w = _as_images(rows), _as_images(permuted(weights, [1, 0]))
        plain = Arguments("forward", x, w, None, Geometry(), Epilogue())
    if _admits(fake(plain.x), fake(plain.w), plain.geometry):
        _fuse(plain, bias, chain, _as_images, _as_matrix)
