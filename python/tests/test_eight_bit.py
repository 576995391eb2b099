"""`tileconv.conv` in 8 bits, against PyTorch's own casts and integer arithmetic."""

import pytest
import tileconv
import torch
import torch.nn.functional as F
from support import DEVICE

FLOATS = [
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2fnuz,
]


def conv(x, w, bias, shape, dtype, **options):
    out = torch.empty(shape, dtype=dtype, device=DEVICE)
    arrays = (each if each is None else each.to(DEVICE) for each in (x, w, bias))
    return tileconv.conv(*arrays, out=out, **options).cpu()


def codes(dtype):
    return torch.arange(256, dtype=torch.uint8).view(dtype)


def assert_same(result, expected):
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_code_has_the_value_that_pytorch_gives_it(dtype):
    x, w = codes(dtype).reshape(1, 1, -1), torch.ones(1, 1, 1).to(torch.float8_e5m2)
    assert_same(conv(x, w, None, x.shape, torch.float32), x.float())


@pytest.mark.parametrize("dtype", FLOATS)
def test_outputs_round_as_pytorch_casts_after_a_clamp(dtype):
    grid, largest = codes(dtype).float(), torch.finfo(dtype).max
    ties = (grid[1:] + grid[:-1]) / 2
    near = [ties.nextafter(torch.tensor(end)) for end in (-torch.inf, torch.inf)]
    bias = torch.cat([grid, ties, *near, grid * 4])
    x, w = (torch.zeros(count, 1, 1, dtype=torch.int8) for count in (1, len(bias)))
    result = conv(x, w, bias, (1, len(bias), 1), dtype).flatten()
    assert_same(result.float(), bias.clamp(-largest, largest).to(dtype).float())


@pytest.mark.parametrize("transposed", [False, True])
def test_int8_is_pytorchs_integer_arithmetic(transposed):
    x = torch.randint(64, 128, (1, 512, 5, 4), dtype=torch.int8)
    w_shape = (512, 3, 3, 3) if transposed else (6, 256, 3, 3)
    w = torch.randint(64, 128, w_shape, dtype=torch.int8)
    options = {"groups": 2, "padding": 1, "stride": (1, 2)}
    reference = F.conv_transpose2d if transposed else F.conv2d
    expected = reference(x.long() + 128, w.long(), **options)
    assert expected.max() > 2**24
    options |= {"transposed": transposed, "zero_point": -128}
    assert_same(
        conv(x, w, None, expected.shape, torch.int32, **options).long(), expected
    )


def test_gradients_are_refused():
    dy = torch.ones(1, 1, 1, dtype=torch.int8, device=DEVICE)
    with pytest.raises(ValueError, match="there are no gradients in int8"):
        tileconv.conv_bwd_data(dy, dy, dy.shape)
