"""The keyword arguments that describe an epilogue."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ._options import Layer

if TYPE_CHECKING:
    from . import _native
    from ._libraries import Library


class DLPackArray(Protocol):
    """An array of NumPy, CuPy, PyTorch, or any other library that speaks DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


Activation = Literal[
    "identity",
    "relu",
    "relu6",
    "silu",
    "gelu",
    "hardswish",
    "leaky_relu",
    "sigmoid",
    "gelu_tanh",
]


class Scaled(Layer, total=False):
    """The keywords of every direction, for type checkers."""

    alpha: float
    beta: float


class BwdWeight(Scaled, total=False):
    """The keywords of `conv_bwd_weight`."""

    dbias: DLPackArray | None


class BwdData(Scaled, total=False):
    """The keywords of `conv_bwd_data`."""

    activation: Activation
    negative_slope: float
    pre_activation: DLPackArray | None
    residual: DLPackArray | None
    residual_after: bool
    epilogue: str | None
    operands: Mapping[str, DLPackArray] | None


class Forward(BwdData, total=False):
    """The keywords of `conv`."""

    zero_point: int
    scale: DLPackArray | None
    post_scale: DLPackArray | None
    post_bias: DLPackArray | None
    sum: DLPackArray | None
    sum_of_squares: DLPackArray | None
    image_sum: DLPackArray | None


class Epilogue:
    """An epilogue, as the native module reads it."""

    def __init__(self, library: Library, keywords: dict[str, Any]) -> None:
        """`keywords` are those of a call that do not describe its layer."""
        self.alpha = float(keywords.pop("alpha", 1))
        self.beta = float(keywords.pop("beta", 0))
        self.zero_point = operator.index(keywords.pop("zero_point", 0))
        if not -128 <= self.zero_point <= 127:
            raise ValueError(f"zero_point is {self.zero_point}; use -128 to 127")
        self.activation = str(keywords.pop("activation", "identity"))
        self.negative_slope = float(keywords.pop("negative_slope", 0.01))
        self.residual_after = bool(keywords.pop("residual_after", False))
        self.declared: str | None = keywords.pop("epilogue", None)
        operands = keywords.pop("operands", None) or {}
        standard = {
            name: array for name, array in keywords.items() if array is not None
        }
        if self.declared is None and operands:
            raise TypeError(
                "`operands` are those of a declared epilogue; name it with `epilogue`"
            )
        if self.declared is not None and standard:
            names = ", ".join(standard)
            raise TypeError(
                f"a declared epilogue replaces {names}; pass its own `operands`"
            )
        arrays = standard or operands
        self.arrays: list[_native.Array] = [
            library.view(*named) for named in arrays.items()
        ]
