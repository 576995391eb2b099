"""The two operators: values, gradients, strides and errors."""

import itertools
import platform
import resource

import pytest
import tileconv.torch
import torch
import torch.nn.functional as F
from support import (
    DEVICE,
    DTYPES,
    ON_GPU,
    assert_right,
    integers,
    ours,
    random,
    with_gradients,
)
from torch.testing._internal.common_methods_invocations import op_db

NAMES = {
    f"nn.functional.conv{kind}{dims}d"
    for kind in ("", "_transpose")
    for dims in (1, 2, 3)
}
OPERATORS = [info for info in op_db if info.name in NAMES]
assert len(OPERATORS) == len(NAMES)
each_operator = pytest.mark.parametrize("info", OPERATORS, ids=lambda info: info.name)


@each_operator
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pytorchs_samples(info, dtype):
    samples = list(info.sample_inputs(DEVICE, dtype))
    assert samples
    for sample in samples:
        for variant in (sample, sample.noncontiguous()):
            tensors = [variant.input, *(arg for arg in variant.args if arg is not None)]
            assert_right(lambda *t, v=variant: info.op(*t, **v.kwargs), tensors)


@pytest.mark.parametrize(
    "info", [i for i in OPERATORS if i.error_inputs_func], ids=lambda i: i.name
)
def test_pytorchs_bad_samples_get_pytorchs_errors(info):
    for error in info.error_inputs(DEVICE):
        sample = error.sample_input
        assert_same_error(lambda s=sample: info.op(s.input, *s.args, **s.kwargs))


def assert_same_error(call):
    with pytest.raises(RuntimeError) as stock:
        call()
    with ours(), pytest.raises(RuntimeError) as raised:
        call()
    assert (raised.type, str(raised.value)) == (stock.type, str(stock.value))


def test_unchecked_arguments_get_pytorchs_errors():
    x, w, dy = random(2, 4, 6, 6), random(8, 4, 3, 3), random(2, 8, 4, 4)

    def forward(x=x, w=w, bias=None, stride=(1,), padding=(0,), groups=1):
        return torch.convolution(x, w, bias, stride, padding, [1], False, [0], groups)

    def backward(dy):
        rest = [8], [1], [0], [1], False, [0], 1, [True] * 3
        return torch.ops.aten.convolution_backward(dy, x, w, *rest)

    for call in [
        lambda: forward(stride=[1] * 9),
        lambda: forward(stride=[]),
        lambda: forward(padding=[-1]),
        lambda: forward(groups=0),
        lambda: forward(bias=random(7)),
        lambda: forward(bias=random(8, 1)),
        lambda: forward(x=x[0, 0]),
        lambda: forward(x=x.sum()),
        lambda: forward(x=x[None, None]),
        lambda: forward(w=w.half()),
        lambda: forward(w=w.cpu() if ON_GPU else w.double()),
        lambda: backward(dy[0]),
        lambda: backward(dy.cpu() if ON_GPU else dy[0]),
    ]:
        assert_same_error(call)
    assert tileconv.torch.stats() == {
        "served": 0,
        "declined": {"invalid arguments": 15},
    }


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("cudnn", [True, False] if ON_GPU else [True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_every_mix_of_layouts(dims, cudnn, dtype):
    torch.backends.cudnn.enabled = cudnn
    kinds = [(1, 3, False), (1, 1, False), (8, 3, False), (2, 3, True)]
    mixes = itertools.product([False, True], repeat=3)
    for (groups, taps, transposed), (x_last, w_last, dy_last) in itertools.product(
        kinds, mixes
    ):
        x = random(2, 8, *[4] * dims, dtype=dtype, channels_last=x_last)
        w = random(8, 8 // groups, *[taps] * dims, dtype=dtype, channels_last=w_last)

        def layer(x, w, bias, groups=groups, transposed=transposed):
            return torch.convolution(x, w, bias, [1], [1], [1], transposed, [0], groups)

        bias = random(8, dtype=dtype)
        dy = random(*layer(x, w, bias).shape, dtype=dtype, channels_last=dy_last)
        assert_right(layer, [x, w, bias], dy)


@pytest.mark.parametrize("channels_last", [False, True])
def test_views(channels_last):
    def tensor(*shape):
        return random(
            *shape, dtype=torch.float16, channels_last=channels_last and len(shape) > 1
        )

    def misaligned(like):
        flat = random(like.numel() + 1, dtype=like.dtype)
        return flat[1:].as_strided(like.shape, like.stride())

    x, w, bias, dy = (
        tensor(2, 16, 6, 6),
        tensor(16, 8, 3, 3),
        tensor(16),
        tensor(2, 16, 6, 6),
    )
    for tensors in [
        [tensor(2, 32, 6, 6)[:, 16:], w, bias, dy],
        [tensor(2, 16, 12, 8)[:, :, ::2, 1:7], w.transpose(2, 3), tensor(32)[::2], dy],
        [x[:1].expand_as(x), w, tensor(1).expand(16), tensor(1).expand_as(dy)],
        [misaligned(t) for t in (x, w, bias, dy)],
    ]:
        assert_right(
            lambda *t: F.conv2d(*t, padding=1, groups=2), tensors[:3], tensors[3]
        )


@pytest.mark.parametrize("mask", list(itertools.product([False, True], repeat=3)))
def test_only_the_wanted_gradients(mask):
    tensors = integers(2, 8, 4, 4), integers(2, 4, 6, 6), integers(8, 4, 3, 3)
    arguments = *tensors, [8], [1], [0], [1], False, [0], 1
    expected = torch.ops.aten.convolution_backward(*arguments, [True] * 3)
    with ours():
        gradients = torch.ops.aten.convolution_backward(*arguments, mask)
    assert tileconv.torch.stats()["served"] == sum(mask[:2])
    for wanted, gradient, right in zip(mask, gradients, expected, strict=True):
        if wanted:
            torch.testing.assert_close(gradient, right)
        elif any(mask[:2]):
            assert gradient is None


@pytest.mark.parametrize("function", [F.conv2d, F.conv_transpose2d])
def test_double_backward(function):
    def penalty_gradients(*tensors):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        y = function(*leaves, stride=2, padding=1, groups=2)
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
        return torch.autograd.grad(sum(g.square().sum() for g in first), leaves)

    tensors = random(2, 4, 5, 5), random(4, 2, 3, 3), random(4)
    expected = penalty_gradients(*(tensor.cpu().double() for tensor in tensors))
    with ours():
        results = penalty_gradients(*tensors)
    assert tileconv.torch.stats()["served"] > 6
    assert tileconv.torch.stats()["declined"] == {}
    for result, right in zip(results, expected, strict=True):
        assert (result.cpu() - right).norm() < 1e-5 * right.norm()


def test_vmap_and_forward_mode(all_served):
    x, w, tangent = integers(3, 1, 4, 5, 5), integers(6, 4, 3, 3), integers(1, 4, 5, 5)
    batched = torch.vmap(F.conv2d, (0, None))(x, w)
    assert torch.equal(batched[:, 0], F.conv2d(x[:, 0], w))
    _, derivative = torch.func.jvp(lambda x: F.conv2d(x, w), (x[0],), (tangent,))
    assert torch.equal(derivative, F.conv2d(tangent, w))


def test_what_is_not_served_goes_to_pytorch_with_a_reason():
    doubles = [
        integers(*shape, dtype=torch.float64) for shape in [(2, 4, 6), (8, 4, 3), (8,)]
    ]
    dy = integers(2, 8, 4, dtype=torch.float64)
    expected = with_gradients(F.conv1d, doubles, dy)
    with ours():
        torch.testing.assert_close(with_gradients(F.conv1d, doubles, dy), expected)
        assert F.conv1d(random(0, 4, 6), random(8, 4, 3)).shape == (0, 8, 4)
    declined = {"dtype float64": 3, "empty tensor": 1}
    assert tileconv.torch.stats() == {"served": 0, "declined": declined}


def test_complex_layers_stay_right():
    x, w = random(2, 4, 6).to(torch.complex64) * (1 + 2j), random(8, 4, 3) * (2 - 1j)
    expected = F.conv1d(x, w.conj())
    with ours():
        torch.testing.assert_close(
            F.conv1d(x, w.conj()), expected, rtol=1e-4, atol=1e-4
        )


@pytest.mark.parametrize("switch", ["allow_tf32", "fp32_precision"])
def test_the_tf32_switch_acts_on_the_next_call(switch, all_served):
    # TF32 drops the last term, and fp32 keeps it.
    x = torch.full(
        (8, 64, 16, 16) if ON_GPU else (1, 64, 4, 4), 1 + 2**-14, device=DEVICE
    )
    x = x.contiguous(memory_format=torch.channels_last)
    w = torch.ones(64, 64, 3, 3, device=DEVICE)
    for allowed in (True, False, True, False):
        if switch == "allow_tf32":
            torch.backends.cudnn.allow_tf32 = allowed
        else:
            torch.backends.cudnn.conv.fp32_precision = "tf32" if allowed else "ieee"
        y = F.conv2d(x, w)
        assert allowed or torch.all(y == 576 * (1 + 2**-14))
        assert not (allowed and ON_GPU) or torch.all(y == 576)
    assert [line.split(" -M ")[1][0] for line in tileconv.torch.problems()] == [
        "0",
        "1",
    ]


@pytest.fixture
def limited_address_space():
    """Whether a huge allocation on the CPU fails would otherwise depend on the kernel's settings."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    if not ON_GPU:
        resource.setrlimit(resource.RLIMIT_AS, (128 << 30, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def test_a_lack_of_memory_is_pytorchs_own_error(limited_address_space):
    x, w = random(1, 1, 1, 1), random(100_000, 1, 1, 1)
    with ours():
        with pytest.raises(
            torch.OutOfMemoryError if ON_GPU else RuntimeError, match="memory"
        ):
            F.conv2d(x, w, padding=512)  # 420 GB.
        assert torch.equal(F.conv2d(x, w).flatten(), (x * w).flatten())
    assert tileconv.torch.stats() == {"served": 1, "declined": {"out of memory": 1}}


def test_no_tensor_is_leaked():
    tensors = [random(1, 4, 5), random(4, 4, 3), random(4)]
    for dtype in (torch.float32, torch.float64):
        leaves = [tensor.to(dtype) for tensor in tensors]
        counts = [leaf._use_count() for leaf in leaves]
        with ours():
            y = F.conv1d(*leaves)
            rest = [4], [1], [0], [1], False, [0], 1, [True] * 3
            gradients = torch.ops.aten.convolution_backward(y, *leaves[:2], *rest)
            with pytest.raises(RuntimeError):
                F.conv1d(*leaves, groups=3)
        assert [leaf._use_count() for leaf in leaves] == counts
        assert [result._use_count() for result in (y, *gradients)] == [1] * 4


def test_the_boxed_and_the_unboxed_entry_agree(all_served):
    x, w, bias = random(2, 8, 6, 7), random(8, 4, 3, 2), random(8)
    with torch.inference_mode():
        rest = [2, 1], [1], [1, 2], False, [0], 2
        boxed = torch.ops.aten.convolution(x, w, bias, *rest)
        assert torch.equal(torch.convolution(x, w, bias, *rest), boxed)
    assert tileconv.torch.stats()["served"] == 2
    table = torch._C._dispatch_dump("aten::convolution").splitlines()
    (kernel,) = (line for line in table if line.startswith(f"{DEVICE.upper()}: "))
    is_tested = platform.machine() == "x86_64" and torch.__version__ < (2, 17)
    assert kernel.endswith("[ boxed unboxed ]" if is_tested else "[ boxed ]")
