"""Convolutions of DLPack arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from . import _native
from ._epilogue import BwdData, BwdWeight, DLPackArray, Epilogue, Forward
from ._libraries import Library, library_of
from ._options import Layer, Options, integers

if TYPE_CHECKING:
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT", bound=DLPackArray)


def _split(
    keywords: Mapping[str, Any], kind: Any, out: object
) -> tuple[Options, dict[str, Any]]:
    """The layer that the keywords of a `kind` describe, and the rest of them."""
    if unknown := keywords.keys() - kind.__optional_keys__:
        raise TypeError(f"this direction takes no {', '.join(sorted(unknown))}")
    if out is None and keywords.get("beta"):
        raise TypeError("beta scales the old output; pass that as `out`")
    rest = dict(keywords)
    layer = {name: rest.pop(name) for name in Layer.__optional_keys__ & keywords.keys()}
    return Options(**layer), rest


def _launch(
    direction: Literal["forward", "bwd_data", "bwd_weight"],
    library: Library,
    tensors: Sequence[_native.Array],
    terms: dict[str, Any],
    options: Options,
) -> None:
    def workspace(elements: int) -> _native.Array:
        return library.view("the workspace", library.result([elements], False))

    allocate = workspace if library.empty else None
    epilogue = Epilogue(library, terms)
    _native.launch(direction, tensors, epilogue, options, library.stream, allocate)


def _gradient(
    library: Library,
    shape: Sequence[int] | None,
    out: ArrayT | None,
    like: _native.Array,
) -> ArrayT:
    if shape is not None and out is None:
        return cast(
            ArrayT, library.result(integers("shape", shape), like.channels_last)
        )
    if shape is None and out is not None:
        return out
    raise TypeError("pass either the gradient's shape or `out`")


def conv(
    x: ArrayT,
    w: DLPackArray,
    bias: DLPackArray | None = None,
    *,
    out: ArrayT | None = None,
    stream: object = None,
    **keywords: Unpack[Forward],
) -> ArrayT:
    """Queues a convolution in 1 to 3 dimensions, and returns y.

    Shapes are PyTorch's, whatever the strides: x is N,C,(D,)(H,)W, and w is K,C/G,(Z,)(Y,)X,
    or C,K/G,... when transposed. All arrays have one device and one element type: float16,
    bfloat16 or float32. x and w may also be int8 or 8-bit floats, and then `out` has any type.
    Arrays on the CPU run on the emulator, which is only for tests.

        v = alpha * scale * convolution + beta * out + bias + residual
        y = activation(v) * post_scale + post_bias

    Args:
        scale, bias: one value for each channel of y, both in the type of x or both float32.
            Beside 8-bit inputs they are float32.
        post_scale, post_bias: the same in float32; both or neither.
        residual: an array that lies like y. With `residual_after`, it is added last.
        activation: its name. "leaky_relu" takes a `negative_slope`.
        pre_activation: an array that lies like y, and receives v.
        sum, sum_of_squares: float32 arrays that receive those of each channel of y.
        image_sum: a float32 array that receives the sum of each image and channel of y.
        epilogue: the name of a declared epilogue, which replaces all of the above.
        operands: the inputs, further outputs and sums of that epilogue, by their names.
        zero_point: the value of an int8 x that stands for zero.
        stride, padding, dilation, groups, transposed: as in PyTorch.
        padding_after: the padding at the end of each axis, if it differs from `padding`.
        output_padding: what a transposed convolution adds to the end of each axis of y.
        tf32: whether float32 may be multiplied as TF32.
        out: the array to write. Without it, the library of x allocates one in the layout of x.
        stream: a stream of CuPy or PyTorch, or the driver's handle of one. The default is the
            current stream of the library of x.
    """
    options, terms = _split(keywords, Forward, out)
    with library_of(x, stream) as library:
        x_view, w_view = library.view("x", x), library.view("w", w)
        if out is None:
            shape = _native.output_shape(x_view, w_view, options)
            out = cast(ArrayT, library.result(shape, x_view.channels_last))
        tensors = x_view, w_view, library.view("out", out)
        _launch("forward", library, tensors, {"bias": bias, **terms}, options)
    return out


def conv_bwd_data(
    dy: ArrayT,
    w: DLPackArray,
    x_shape: Sequence[int] | None = None,
    *,
    out: ArrayT | None = None,
    stream: object = None,
    **keywords: Unpack[BwdData],
) -> ArrayT:
    """Queues the gradient of `conv` with respect to x, and returns it.

    It needs either `x_shape` or `out`. With an `activation`, dx is multiplied by its derivative at
    `pre_activation`, which lies like dx. A `residual` is added before that, or after it with
    `residual_after`. The layer, alpha, beta and a declared epilogue are as for `conv`.
    """
    options, terms = _split(keywords, BwdData, out)
    with library_of(dy, stream) as library:
        dy_view, w_view = library.view("dy", dy), library.view("w", w)
        dx = _gradient(library, x_shape, out, dy_view)
        tensors = library.view("out", dx), w_view, dy_view
        _launch("bwd_data", library, tensors, terms, options)
    return dx


def conv_bwd_weight(
    dy: ArrayT,
    x: DLPackArray,
    w_shape: Sequence[int] | None = None,
    *,
    out: ArrayT | None = None,
    stream: object = None,
    **keywords: Unpack[BwdWeight],
) -> ArrayT:
    """Queues the gradient of `conv` with respect to w, and returns it.

    It needs either `w_shape` or `out`, which may be float32 whatever the inputs are. `dbias` is an
    array of the same type that receives the bias's gradient. The layer, alpha and beta are as for
    `conv`.
    """
    options, terms = _split(keywords, BwdWeight, out)
    with library_of(dy, stream) as library:
        dy_view, x_view = library.view("dy", dy), library.view("x", x)
        dw = _gradient(library, w_shape, out, dy_view)
        tensors = x_view, library.view("out", dw), dy_view
        _launch("bwd_weight", library, tensors, terms, options)
    return dw
