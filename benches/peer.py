"""tileconv's convolutions in PyTorch."""

import torch
from program import Problem

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


def convolve(
    problem: Problem,
    direction: str,
    x: torch.Tensor,
    w: torch.Tensor,
    dy: torch.Tensor,
    bias: torch.Tensor | None = None,
) -> torch.Tensor:
    """Computes y, dx or dw. PyTorch pads both sides alike."""
    keys = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
    geometry = [dict(problem)[key] for key in keys]
    result: torch.Tensor
    if direction == "fwd":
        result = torch.ops.aten.convolution(x, w, bias, *geometry)
    else:
        wanted = [direction == "bwd_data", direction == "bwd_weight", False]
        gradients = torch.ops.aten.convolution_backward(
            dy, x, w, None, *geometry, wanted
        )
        result = gradients[wanted.index(True)]
    return result
