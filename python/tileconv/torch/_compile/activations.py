"""Recognising an activation, or its derivative, in the arithmetic that it was decomposed into.

Nodes are translated into formulas, so it does not matter how a release of PyTorch, or a model's
author, orders and groups the operations.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import Node

from .nodes import aten, fake, is_tensor, keeps_values, packet, same, source

# The convolution's value, and the saved input of an activation in a backward graph.
V, AT = sympy.symbols("v at")
# These stay unevaluated, which is faster than sympy's own and enough to compare formulas.
Max, Min, Where, Above, NotAbove = map(
    sympy.Function, ["max", "min", "where", "gt", "le"]
)
# No activation has more nodes that depend on its input, or a deeper formula.
_MOST_NODES = 16


def _number(value: float) -> Any:
    """A constant, to the precision of fp32."""
    return sympy.Rational(f"{value:.8g}")


def _sigmoid(value: Any) -> Any:
    return 1 / (1 + sympy.exp(-value))


def _normal_cdf(value: Any) -> Any:
    return (1 + sympy.erf(value * _number(math.sqrt(0.5)))) / 2


_OPERATIONS: dict[Any, Callable[..., Any]] = {
    aten.add: operator.add,
    aten.sub: operator.sub,
    aten.mul: operator.mul,
    aten.div: lambda a, b: a * _number(1 / float(b)) if b.is_Number and b else a / b,
    aten.neg: operator.neg,
    aten.reciprocal: lambda a: 1 / a,
    aten.exp: sympy.exp,
    aten.erf: sympy.erf,
    aten.tanh: sympy.tanh,
    aten.sigmoid: _sigmoid,
    aten.relu: lambda a: Max(a, 0),
    aten.clamp_min: Max,
    aten.clamp_max: Min,
    aten.gt: Above,
    aten.le: NotAbove,
    aten.where: Where,
}

_CUBIC = _number(math.sqrt(2 / math.pi)) * (V + _number(0.044715) * V**3)
_GELU_TANH = V * (1 + sympy.tanh(_CUBIC)) / 2
_DENSITY = sympy.exp(-(AT**2) / 2) * _number(1 / math.sqrt(2 * math.pi))
_FORMULAS = {
    sympy.expand(formula): name
    for name, formula in [
        ("relu", Max(V, 0)),
        ("relu6", Min(Max(V, 0), 6)),
        ("silu", V * _sigmoid(V)),
        ("gelu", V * _normal_cdf(V)),
        ("hardswish", V * Min(Max(V + 3, 0), 6) * _number(1 / 6)),
        ("sigmoid", _sigmoid(V)),
        ("gelu_tanh", _GELU_TANH),
        ("relu", Where(NotAbove(AT, 0), 0, V)),
        ("silu", V * _sigmoid(AT) * (1 + AT * (1 - _sigmoid(AT)))),
        ("gelu", V * (_normal_cdf(AT) + AT * _DENSITY)),
        ("gelu_tanh", V * _GELU_TANH.diff(V).subs(V, AT)),
    ]
}


class Activation(NamedTuple):
    name: str
    negative_slope: float
    end: Node
    """The node that has the result."""
    at: Node | None
    """For a derivative, the tensor at which it is taken."""


class _Unknown(Exception):
    """A node has no formula."""


@functools.cache
def _name_and_slope(formula: Any) -> tuple[str, float] | None:
    if formula.func == Where and formula.args[:2] == (Above(V, 0), V):
        slope = formula.args[2] / V
        return ("leaky_relu", float(slope)) if slope.is_Number else None
    name = _FORMULAS.get(sympy.expand(formula))
    return None if name is None else (name, 0.01)


class _Translation:
    """The formula of one node, in `value` and in at most one other tensor of the same shape."""

    def __init__(self, value: Node, dtype: torch.dtype) -> None:
        self.value, self.dtype = value, dtype
        self.at: Node | None = None
        self.formulas = {value: V}

    def formula(self, argument: Any, depth: int = 0) -> Any:
        if isinstance(argument, int | float) and math.isfinite(argument):
            return _number(argument)
        if not is_tensor(argument) or depth > _MOST_NODES:
            raise _Unknown
        if argument not in self.formulas:
            self.formulas[argument] = self._translate(argument, depth + 1)
        return self.formulas[argument]

    def _translate(self, node: Node, depth: int) -> Any:
        if node.target is aten.full.default and node.args[0] == []:
            return self.formula(node.args[1])
        if keeps_values(node, self.dtype):
            return self.formula(source(node), depth)
        if packet(node) in _OPERATIONS and not node.kwargs:
            return _OPERATIONS[packet(node)](
                *(self.formula(a, depth) for a in node.args)
            )
        is_alike = fake(node).dtype == self.dtype and same(
            fake(node).shape, fake(self.value).shape
        )
        if self.at is not None or not is_alike:
            raise _Unknown
        self.at = node
        return AT

    def is_private(self, end: Node) -> bool:
        """Whether nothing but `end` needs what is computed from the value on the way to it."""
        between = (n for n, f in self.formulas.items() if n is not end and f.has(V))
        return all(
            user in self.formulas or (node is self.value and user.op == "output")
            for node in between
            for user in node.users
        )


def activation_of(
    value: Node, dtype: torch.dtype, *, derivative: bool
) -> Activation | None:
    """The longest activation, or derivative, that is the only use of `value` inside its graph.

    `dtype` is the layer's. The graph may also return the value.
    """
    found, reached = None, [value]
    for end in reached:
        translation = _Translation(value, dtype)
        try:
            formula = translation.formula(end)
        except _Unknown:
            continue
        if not formula.has(V) or (translation.at is not None and not derivative):
            continue
        known = _name_and_slope(formula) if translation.is_private(end) else None
        is_new = found is None or not keeps_values(end, dtype)
        if known and is_new and (translation.at is not None) == derivative:
            found = Activation(*known, end, translation.at)
        fresh = [user for user in end.users if user not in reached]
        reached += fresh[: _MOST_NODES - len(reached)]
    return found
