"""The operator `tileconv::convolution`, whose kernel is in `python/src/torch/fused.rs`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ... import _native


class Geometry(NamedTuple):
    """The arguments that follow the tensors of `aten::convolution`."""

    stride: Sequence[int] = (1, 1)
    padding: Sequence[int] = (0, 0)
    dilation: Sequence[int] = (1, 1)
    transposed: bool = False
    output_padding: Sequence[int] = (0, 0)
    groups: int = 1


class Epilogue(NamedTuple):
    """The terms of the standard epilogue, with a tensor or a graph's node for each operand."""

    scale: Any = None
    bias: Any = None
    post_scale: Any = None
    post_bias: Any = None
    residual: Any = None
    pre_activation: Any = None
    activation: str = "identity"
    negative_slope: float = 0.01
    residual_after: bool = False
    fp32: bool = False
    """Whether the scale and the bias are fp32; in backward-weight, whether the results are."""
    written: str = ""
    """The names of the results after the first, with spaces between them."""


class Arguments(NamedTuple):
    """Those of the operator. As in aten, each gradient takes both x and w."""

    direction: str
    x: Any
    w: Any
    dy: Any
    geometry: Geometry
    epilogue: Epilogue
    pad: Sequence[int] = ()
    """Further zeros around x, as `F.pad` takes them: none, or a pair for each spatial axis."""

    def flat(self) -> tuple[Any, ...]:
        return *self[:4], list(self.pad), *self.geometry, *self.epilogue

    @classmethod
    def of(cls, flat: Sequence[Any]) -> "Arguments":
        direction, x, w, dy, pad, *rest = flat
        count = len(Geometry._fields)
        geometry, epilogue = Geometry(*rest[:count]), Epilogue(*rest[count:])
        return cls(direction, x, w, dy, geometry, epilogue, pad)


_GEOMETRY = (
    "int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, "
    "int groups"
)
_EPILOGUE = (
    "Tensor? scale, Tensor? bias, Tensor? post_scale, Tensor? post_bias, Tensor? residual, "
    "Tensor? pre_activation, str activation, float negative_slope, bool residual_after, "
    "bool fp32, str written"
)

_ACTIVATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "identity": lambda v, _: v,
    "relu": lambda v, _: F.relu(v),
    "relu6": lambda v, _: F.relu6(v),
    "silu": lambda v, _: F.silu(v),
    "gelu": lambda v, _: F.gelu(v),
    "hardswish": lambda v, _: F.hardswish(v),
    "leaky_relu": F.leaky_relu,
    "sigmoid": lambda v, _: F.sigmoid(v),
    "gelu_tanh": lambda v, _: F.gelu(v, approximate="tanh"),
}
_DERIVATIVES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda v, at: v.masked_fill(at <= 0, 0),
    "silu": torch.ops.aten.silu_backward,
    "gelu": torch.ops.aten.gelu_backward,
    "gelu_tanh": lambda v, at: torch.ops.aten.gelu_backward(v, at, approximate="tanh"),
}


def _channels_last(like: Tensor, shape: Sequence[Any], dtype: torch.dtype) -> Tensor:
    """An empty tensor on the device of `like`."""
    strides, stride = list(shape), 1
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        strides[axis] = stride
        stride = stride * torch.sym_max(shape[axis], 1)
    return like.new_empty_strided(shape, strides, dtype=dtype)


def _y_shape(x: Tensor, w: Tensor, geometry: Geometry, pad: Sequence[int]) -> list[Any]:
    channels = w.shape[1] * geometry.groups if geometry.transposed else w.shape[0]
    shape = [x.shape[0], channels]
    for axis, (extent, taps) in enumerate(zip(x.shape[2:], w.shape[2:], strict=True)):
        # A list of one value stands for every axis.
        stride, padding, dilation, output_pad = (
            values[axis % len(values)]
            for values in (*geometry[:3], geometry.output_padding)
        )
        reach = dilation * (taps - 1) + 1 - 2 * padding
        extent += sum(pad[::-1][2 * axis : 2 * axis + 2])
        if geometry.transposed:
            shape.append((extent - 1) * stride + reach + output_pad)
        else:
            shape.append((extent - reach) // stride + 1)
    return shape


def _fake(*flat: Any) -> list[Tensor]:
    direction, x, w, _, geometry, epilogue, pad = Arguments.of(flat)
    y_shape = _y_shape(x, w, geometry, pad)
    shape = {"forward": y_shape, "bwd_data": x.shape, "bwd_weight": w.shape}[direction]
    dtype = torch.float32 if direction == "bwd_weight" and epilogue.fp32 else x.dtype

    def further(name: str) -> Tensor:
        if name == "pre_activation":
            return _channels_last(x, shape, dtype)
        extents = y_shape[:2] if name == "image_sum" else y_shape[1:2]
        sums: Tensor = x.new_empty(
            extents, dtype=dtype if name == "bias" else torch.float32
        )
        return sums

    return [_channels_last(x, shape, dtype), *map(further, epilogue.written.split())]


def _apply(
    direction: str, plain: Tensor, dy: Tensor | None, *flat: Any
) -> list[Tensor]:
    """The results of a call that tileconv declined, given PyTorch's plain convolution."""
    terms = Epilogue(*flat)
    dtype = torch.float32 if direction == "bwd_weight" and terms.fp32 else plain.dtype
    pixels = list(range(2, plain.dim()))

    def stored(value: Tensor) -> Tensor:
        return _channels_last(plain, plain.shape, dtype).copy_(value)

    def affine(value: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
        shape = [-1] + [1] * len(pixels)
        value = value if scale is None else value * scale.reshape(shape)
        return value if bias is None else value + bias.reshape(shape)

    before = affine(plain.float(), terms.scale, terms.bias)
    if terms.residual is not None and not terms.residual_after:
        before = before + terms.residual
    if terms.pre_activation is None:
        after = _ACTIVATIONS[terms.activation](before, terms.negative_slope)
    else:
        after = _DERIVATIVES[terms.activation](before, terms.pre_activation.float())
    after = affine(after, terms.post_scale, terms.post_bias)
    output = stored(after + terms.residual if terms.residual_after else after)
    further: dict[str, Callable[[], Tensor]] = {
        "pre_activation": lambda: stored(before),
        "sum": lambda: output.float().sum([0, *pixels]),
        "sum_of_squares": lambda: output.float().square().sum([0, *pixels]),
        "image_sum": lambda: output.float().sum(pixels).contiguous(),
    }
    if dy is not None:
        further["bias"] = lambda: dy.sum([0, *pixels], dtype=dtype)
    return [output, *(further[name]() for name in terms.written.split())]


_library: Any = torch.library.Library("tileconv", "DEF")
_library.define(
    f"convolution(str direction, Tensor x, Tensor w, Tensor? dy, int[] pad, "
    f"{_GEOMETRY}, {_EPILOGUE}) -> Tensor[]",
    tags=[torch.Tag.needs_fixed_stride_order],
)
_library.define(
    f"epilogue(str direction, Tensor plain, Tensor? dy, {_EPILOGUE}) -> Tensor[]"
)
_library.impl("epilogue", _apply, "CompositeExplicitAutograd")
# Graphs get the operator after they were differentiated.
_library.impl("convolution", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("tileconv::convolution", _fake, lib=_library)
_native.implement_fused(torch._C.__file__, torch.version.hip is not None)

CONVOLUTION = torch.ops.tileconv.convolution.default
