"""The epilogues of `tileconv.conv` and its gradients."""

import pytest
import tileconv
import torch
import torch.nn.functional as F
from support import DEVICE, command, integers, python, random

LAYER = {"groups": 2, "padding": 1}
SHAPE = 2, 8, 5, 6


def tensors(dtype=torch.float16):
    """x, w, and their exact convolution, which has the shape of x."""
    x, w = integers(*SHAPE, dtype=dtype), integers(8, 4, 3, 3, dtype=dtype)
    x = x.to(memory_format=torch.channels_last)
    return x, w, F.conv2d(x.cpu().double(), w.cpu().double(), **LAYER)


def wide(tensor):
    """In float64 on the CPU. A vector goes along the channels."""
    tensor = tensor.cpu().double()
    return tensor.view(-1, 1, 1) if tensor.dim() == 1 else tensor


def assert_rounded(result, expected):
    rounding = torch.finfo(result.dtype).eps
    torch.testing.assert_close(
        result.cpu().double(), expected, rtol=rounding, atol=1e-4
    )


@pytest.mark.parametrize("parameters", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("after", [False, True])
def test_all_terms_of_the_forward_direction(parameters, after):
    x, w, plain = tensors()
    scale, bias = random(8, dtype=parameters), random(8, dtype=parameters)
    post_scale, post_bias, residual = random(8), random(8), torch.randn_like(x)
    out, before = torch.ones_like(x), torch.empty_like(x)
    sums = {"sum": random(8), "sum_of_squares": random(8), "image_sum": random(2, 8)}
    terms = {"scale": scale, "post_scale": post_scale, "post_bias": post_bias, **sums}
    terms |= {"residual": residual, "residual_after": after, "pre_activation": before}
    terms |= {
        "activation": "leaky_relu",
        "negative_slope": 0.25,
        "alpha": 0.5,
        "beta": 2,
    }
    y = tileconv.conv(x, w, bias, out=out, **terms, **LAYER)

    v = 0.5 * wide(scale) * plain + 2 + wide(bias) + wide(residual) * (not after)
    assert_rounded(before, v)
    late = wide(post_bias) + wide(residual) * after
    assert_rounded(y, F.leaky_relu(v, 0.25) * wide(post_scale) + late)
    expected = (
        wide(y).sum((0, 2, 3)),
        wide(y).square().sum((0, 2, 3)),
        wide(y).sum((2, 3)),
    )
    for result, right in zip(sums.values(), expected, strict=True):
        torch.testing.assert_close(result.cpu().double(), right, rtol=1e-5, atol=1e-3)


def test_the_terms_of_the_gradients():
    x, w, _ = tensors(torch.bfloat16)
    dy, residual, before = x.flip(0), torch.randn_like(x), torch.randn_like(x)
    terms = {"activation": "silu", "pre_activation": before, "residual": residual}
    dx = tileconv.conv_bwd_data(dy, w, SHAPE, **terms, **LAYER)
    plain = torch.nn.grad.conv2d_input(SHAPE, wide(w), wide(dy), **LAYER)
    assert_rounded(
        dx, torch.ops.aten.silu_backward(plain + wide(residual), wide(before))
    )

    dw, dbias = random(*w.shape), random(8)
    tileconv.conv_bwd_weight(dy, x, out=dw, dbias=dbias, **LAYER)
    assert torch.equal(
        wide(dw), torch.nn.grad.conv2d_weight(wide(x), w.shape, wide(dy), **LAYER)
    )
    assert torch.equal(dbias, dy.float().sum((0, 2, 3)))


DECLARED = """
epilogues:
  gated:
    inputs: { gate: image_channel }
    output: acc * gate
    outputs: { plain: acc }
    sums: { total: { of: output, per: channel } }
sets:
  - name: gated
    signature: { op: forward, dtype: fp32, dims: 2, epilogue: gated }
    algorithm: { family: direct }
"""
SCRIPT = """
import numpy as np, tileconv
x, w = np.ones((2, 4, 3, 3), "float32"), np.ones((4, 4, 3, 3), "float32")
gate = np.arange(8, dtype="float32").reshape(2, 4)
operands = dict(gate=gate, plain=np.zeros((2, 4, 1, 1), "float32"), total=np.zeros(4, "float32"))
y = tileconv.conv(x, w, epilogue="gated", operands=operands)
print(y.ravel().tolist(), set(operands["plain"].ravel().tolist()), operands["total"].tolist())
"""


def test_a_declared_epilogue(tmp_path):
    (sets := tmp_path / "gated.yaml").write_text(DECLARED)
    command("build", sets, "--arch", "host", "--out", tmp_path / "bundle")
    printed = python("-c", SCRIPT, TILECONV_BUNDLE_PATH=tmp_path / "bundle").stdout
    y, total = [36.0 * n for n in range(8)], [36.0 * (2 * k + 4) for k in range(4)]
    assert printed.strip() == f"{y} {{36.0}} {total}"


def vector(length=8, dtype=torch.float16):
    return torch.ones(length, dtype=dtype, device=DEVICE)


@pytest.mark.parametrize(
    ("terms", "error", "message"),
    [
        ({"activation": "swish"}, ValueError, 'is "swish"; use one of identity, relu'),
        (
            {"scale": vector(), "bias": vector(dtype=torch.float32)},
            TypeError,
            "scale is fp16, but must be fp32",
        ),
        ({"sum": vector()}, TypeError, "sum is fp16, but must be fp32"),
        ({"scale": vector(7)}, ValueError, r"scale has the shape \[7\]"),
        ({"post_scale": vector(dtype=torch.float32)}, ValueError, "post_bias"),
        (
            {"residual": vector(480).view(SHAPE)},
            ValueError,
            "residual has the strides .* the output's",
        ),
        ({"beta": 1}, TypeError, "pass that as `out`"),
        ({"dbias": vector()}, TypeError, "this direction takes no dbias"),
        ({"epilogue": "snake"}, ValueError, "snake"),
        ({"epilogue": "snake", "bias": vector()}, TypeError, "replaces bias"),
        ({"operands": {"a": vector()}}, TypeError, "name it with `epilogue`"),
    ],
)
def test_bad_terms_name_their_cause(terms, error, message):
    x, w, _ = tensors()
    with pytest.raises(error, match=message):
        tileconv.conv(x, w, **terms, **LAYER)
