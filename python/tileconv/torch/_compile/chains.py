"""Following a layer's result through the operations that its epilogue can take over."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .activations import Activation, activation_of
from .nodes import (
    CONVERT,
    DTYPES,
    aten,
    call,
    fake,
    is_tensor,
    is_view,
    keeps_values,
    packet,
    permuted,
    same,
    source,
)
from .rules import Rule


class Step(NamedTuple):
    """Adds, subtracts, multiplies or divides by a number, or by one value for each channel."""

    operation: Any
    operand: Node | float


class Viewed(NamedTuple):
    """A tensor with the shape that the layer's result has after `views`."""

    node: Node
    views: tuple[Node, ...]

    def like_result(self) -> Node:
        """The tensor in the shape of the layer's result."""
        node = self.node
        for view in reversed(self.views):
            if view.target is aten.permute.default:
                order: Any = view.args[1]
                node = permuted(node, order, undo=True)
            else:
                node = call(aten.reshape.default, node, [-1, fake(view).shape[-1]])
        return node

    def from_result(self, result: Node) -> Node:
        """`result`, which has the shape of the layer's, in the shape of this tensor."""
        for view in self.views:
            result = call(view.target, result, *view.args[1:])
        return result


@dataclass(frozen=True)
class Chain:
    """What is computed from a layer's result up to `end`. Nothing else needs a value before that."""

    end: Node
    dtype: torch.dtype
    rules: Rule
    backward: bool
    views: tuple[Node, ...] = ()
    axis: int = 1
    """The axis of `end` that has the channels."""
    affine: tuple[Step, ...] = ()
    activation: Activation | None = None
    at: Viewed | None = None
    """Where the derivative is taken, in backward-data."""
    saved: Viewed | None = None
    """The activation's input, if the graph returns it for the backward pass."""
    post_affine: tuple[Step, ...] = ()
    residual: Viewed | None = None
    residual_after: bool = False

    def _is_whole(self) -> bool:
        """Whether an epilogue can store what `end` has."""
        if self.saved and not (self.activation and _must_be_stored(self.end)):
            return False
        is_bare_residual = self.backward and self.residual and not self.activation
        return fake(self.end).dtype == self.dtype and not is_bare_residual

    def _extended(self) -> Chain | None:
        """The chain with one more operation. The graph may return only an activation's input."""
        if all(user.op != "output" for user in self.end.users):
            return self._next()
        is_free = not (
            self.backward or self.activation or self.saved or self.post_affine
        )
        if (
            is_free
            and Rule.PRE_ACTIVATION in self.rules
            and fake(self.end).dtype == self.dtype
        ):
            return replace(self, saved=Viewed(self.end, self.views))._next()
        return None

    def _next(self) -> Chain | None:
        if activated := self._activated():
            return activated
        users = [user for user in self.end.users if user.op != "output"]
        if len(users) != 1 or not is_tensor(users[0]):
            return None
        if keeps_values(users[0], self.dtype):
            return replace(self, end=users[0])
        return self._viewed(users[0]) or self._combined(users[0])

    def _activated(self) -> Chain | None:
        rule = Rule.DERIVATIVE if self.backward else Rule.ACTIVATION
        if rule not in self.rules or self.activation or self.post_affine:
            return None
        found = activation_of(self.end, self.dtype, derivative=self.backward)
        if found is None:
            return None
        at = found.at and Viewed(found.at, self.views)
        return replace(self, end=found.end, activation=found, at=at)

    def _viewed(self, user: Node) -> Chain | None:
        """Takes a permutation, or the reshaping of a matrix's rows."""
        before, after = fake(self.end).shape, fake(user).shape
        if user.target is aten.permute.default:
            order: Any = user.args[1]
            axis = [each % len(order) for each in order].index(self.axis)
        elif (
            user.target is aten.reshape.default and len(before) == 2 and self.axis == 1
        ):
            if not same(before[-1:], after[-1:]):
                return None
            axis = len(after) - 1
        else:
            return None
        return replace(self, end=user, views=(*self.views, user), axis=axis)

    def _combined(self, user: Node) -> Chain | None:
        """Takes arithmetic with a second operand."""
        operation, result = packet(user), fake(user)
        if operation not in (aten.add, aten.sub, aten.mul, aten.div) or user.kwargs:
            return None
        if len(user.args) != 2 or not same(result.shape, fake(self.end).shape):
            return None
        if result.dtype not in (self.dtype, torch.float32) or self.residual_after:
            return None
        first, other = user.args
        if other is self.end and operation in (aten.add, aten.mul):
            first, other = other, first
        if (
            first is not self.end
            or other is self.end
            or (self.saved and not self.activation)
        ):
            return None
        if self._is_per_channel(other) and not self.backward:
            operand: Any = other
            return self._with_step(user, Step(operation, operand))
        if operation is aten.add and isinstance(other, Node) and is_tensor(other):
            return self._with_residual(user, other)
        return None

    def _is_per_channel(self, operand: Any) -> bool:
        if not is_tensor(operand):
            return isinstance(operand, int | float) and operand != 0
        tensor, value = fake(operand), fake(self.end)
        extents = enumerate(tensor.shape, value.dim() - tensor.dim())
        is_vector = all(
            axis == self.axis or same([extent], [1]) for axis, extent in extents
        )
        return is_vector and tensor.dtype in DTYPES and tensor.device == value.device

    def _with_step(self, user: Node, step: Step) -> Chain | None:
        if self.activation or self.residual:
            chain = replace(self, end=user, post_affine=(*self.post_affine, step))
            return chain if Rule.POST_AFFINE in self.rules else None
        chain = replace(self, end=user, affine=(*self.affine, step))
        return chain if Rule.AFFINE in self.rules else None

    def _with_residual(self, user: Node, residual: Node) -> Chain | None:
        if residual.target is CONVERT and fake(residual).dtype == torch.float32:
            residual = source(residual)
        tensor = fake(residual)
        is_alike = tensor.dtype == self.dtype and same(
            tensor.shape, fake(self.end).shape
        )
        if not is_alike or self.residual or Rule.RESIDUAL not in self.rules:
            return None
        viewed, after = Viewed(residual, self.views), self.activation is not None
        return replace(self, end=user, residual=viewed, residual_after=after)


def _must_be_stored(node: Node) -> bool:
    """Whether inductor would write the node to memory, rather than compute it within its users.

    If not, storing it beside the activation's input would add a pass.
    """
    return any(
        user.op == "output"
        or packet(user) in (aten.convolution, aten.mm, aten.addmm)
        or (is_view(user) and _must_be_stored(user))
        for user in node.users
    )


def chain_from(result: Node, rules: Rule, *, backward: bool = False) -> Chain:
    """The longest chain from a result whose second axis has the channels."""
    longest = Chain(result, fake(result).dtype, rules, backward)
    chain = longest._extended()
    while chain is not None:
        if chain._is_whole() and chain.end not in chain.views:
            longest = chain
        chain = chain._extended()
    return longest
