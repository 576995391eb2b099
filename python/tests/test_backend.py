"""`torch.compile(backend="tileconv")`: what it fuses, and that the results stay right."""

import importlib.metadata

import pytest
import tileconv.torch
import torch
from graphs import Interpreted, assert_as_close_as_stock, randomised, results
from networks import (
    C,
    Net,
    all_activations,
    conv,
    convmixer_block,
    convnext_block,
    gated_layers,
    many_blocks,
    near_misses,
    normed,
    padded,
    residual_block,
    sequence_and_volume,
    squeeze_excite,
    two_residual_blocks,
)
from support import DEVICE, TILECONV_DEVICE, ours, random, significant_strides
from torch import nn


def prepared(model, *, training=False, dtype=torch.float32, channels_last=True):
    """The model and an input for it. The images are as wide as they have channels.

    Training takes many, since one ReLU that rounding flips would decide a small batch's error.
    """
    torch.compiler.reset()
    model = randomised(model).to(DEVICE, dtype).train(training)
    shape = 64 if training else 2, C, 4, C
    return model, random(*shape, dtype=dtype, channels_last=channels_last)


def compiler(backend="tileconv", **options):
    return lambda model: torch.compile(
        model, backend=backend, fullgraph=True, **options
    )


def served(backend="tileconv", **options):
    """Compiles a model, and runs it with tileconv on."""

    def compile(model):
        forward = compiler(backend, **options)(model)
        tileconv.torch.enable(TILECONV_DEVICE, layers="all")
        return forward

    return compile


def assert_all_served(count):
    assert tileconv.torch.stats() == {"served": count, "declined": {}}


ACTIVATIONS = [
    "relu6",
    "hardswish",
    "gelu",
    "sigmoid",
    "silu",
    "leaky_relu",
    "gelu_tanh",
]
INFERENCE = {
    residual_block: ["scale bias relu", "scale bias residual relu"],
    squeeze_excite: [
        "scale bias silu +image_sum",
        "bias sigmoid",
        "scale bias residual",
    ],
    convnext_block: ["bias", "bias gelu", "scale bias residual"],
    convmixer_block: ["bias post_scale post_bias residual relu after"],
    all_activations: ACTIVATIONS,
    near_misses: [""] * 8,
    padded: ["pad", "pad", "", ""],
    sequence_and_volume: ["scale bias leaky_relu", "scale bias"],
}


@pytest.mark.parametrize("make", INFERENCE)
def test_inference(make):
    backend = Interpreted()
    assert_as_close_as_stock(*prepared(make(), dtype=torch.bfloat16), served(backend))
    assert backend.layers() == INFERENCE[make]
    assert_all_served(len(INFERENCE[make]))


def test_inference_in_fp32_where_an_error_would_show():
    assert_as_close_as_stock(*prepared(many_blocks()), served(Interpreted()))
    assert_all_served(17)


GATES = ["silu", "gelu", "gelu_tanh"]
STATISTICS, DW = "+sum +sum_of_squares", "bwd_weight fp32"
TRAINING = {
    gated_layers: [f"bias {name} +pre_activation" for name in GATES]
    + [f"bwd_data pre_activation {name}" for name in GATES]
    + ["bias", "bwd_data"]
    + [f"{DW} +bias"] * 4,
    two_residual_blocks: [STATISTICS] * 4
    + [DW] * 4
    + ["bwd_data pre_activation relu"] * 2
    + ["bwd_data", "bwd_data"],
    convmixer_block: [f"bias relu {STATISTICS}", "bwd_data", f"{DW} +bias"],
    convnext_block: ["bias", "bias gelu +pre_activation"]
    + ["bwd_data pre_activation gelu", "bwd_data", f"{DW} +bias"],
}


@pytest.mark.parametrize("make", TRAINING)
def test_training_under_autocast(make):
    backend = Interpreted()
    model, x = prepared(make(), training=True)
    assert_as_close_as_stock(model, x, served(backend), autocast=torch.bfloat16)
    assert sorted(backend.layers()) == sorted(TRAINING[make])
    assert_all_served(len(TRAINING[make]))
    assert not backend.calls(torch.ops.aten.convolution_backward.default)


def test_all_parameters_are_prepared_in_one_operation():
    backend = Interpreted()
    model, x = prepared(two_residual_blocks(), channels_last=False)
    results(model, x, served(backend)(model), torch.bfloat16)
    (batch,) = backend.calls(torch.ops.aten._foreach_mul.Scalar)
    assert len(batch.args[0]) == 4 * len(["weight", "scale", "bias"])


def test_a_rule_can_be_switched_off():
    backend = Interpreted(unfused=["residual", "linear"])
    model, x = prepared(
        nn.Sequential(residual_block(), convnext_block()), dtype=torch.bfloat16
    )
    assert_as_close_as_stock(model, x, served(backend))
    assert backend.layers() == ["scale bias relu", "scale bias", "bias"]
    with pytest.raises(Exception, match="unfused has 'bias'; use any of affine, "):
        compiler(options={"unfused": ["bias"]})(torch.sin)(x)


@pytest.mark.parametrize(
    ("make", "training", "autocast"),
    [
        (many_blocks, False, None),
        (gated_layers, True, None),
        (two_residual_blocks, True, torch.bfloat16),
    ],
)
def test_calls_that_are_declined_after_compiling_go_through_pytorch(
    make, training, autocast
):
    """The emulator's compiled graph meets a tileconv that serves only GPUs, and the reverse."""
    model, x = prepared(make(), training=training)
    forward = served(Interpreted())(model)
    results(model, x, forward, autocast)
    tileconv.torch.enable("gpu" if TILECONV_DEVICE == "host" else "host")
    tileconv.torch.reset()
    assert_as_close_as_stock(model, x, lambda _: forward, autocast=autocast)
    assert tileconv.torch.stats()["served"] == 0


def test_a_layer_that_tileconv_leaves_to_pytorch_is_counted_and_not_fused():
    backend = Interpreted()
    model, x = prepared(nn.Sequential(conv(bias=True), nn.ReLU(), residual_block()))
    expected = results(model, x)
    with ours(layers="faster"):
        torch.testing.assert_close(
            results(model, x, compiler(backend)(model)), expected
        )
    assert backend.layers()[:2] == ["", "scale bias relu"]
    assert sum(tileconv.torch.stats()["declined"].values()) == backend.layers().count(
        ""
    )


def test_inductor_never_serves_stale_parameters():
    """It also keeps the layouts that a user, or `as_strided`, can see."""

    def forward(x, first, second):
        y = first(x)
        return second(y) + y.as_strided(y.shape, (1, 2, 3, 4))

    model, x = prepared(
        Net(forward, residual_block(), squeeze_excite()), channels_last=False
    )
    compiled = served()(model)
    for _ in range(2):
        tileconv.torch.enable(TILECONV_DEVICE, layers="all")
        y, *_ = results(randomised(model), x, compiled)
        tileconv.torch.disable()
        expected, *_ = results(model, x)
        torch.testing.assert_close(y, expected)
        assert significant_strides(y) == significant_strides(expected)
    assert_all_served(10)


@pytest.mark.parametrize(
    "options",
    [
        {"dynamic": True},
        pytest.param({}, marks=pytest.mark.gpu),
        pytest.param({"mode": "reduce-overhead"}, marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_training_with_inductor(options):
    """The model is channels-first, so saved tensors change their layout where shapes allow it."""
    model, _ = prepared(normed(nn.SiLU(), conv(1, bias=True), groups=2), training=True)
    compiled = compiler(**options)(model)
    stock = compiler("inductor") if DEVICE == "cuda" else lambda model: model
    for step in range(3):
        tileconv.torch.disable()
        x = random(
            *(
                (3 + step, C, 5 + step, 9 - step)
                if "dynamic" in options
                else (3, C, 5, 7)
            )
        )

        def enabled(_):
            tileconv.torch.enable(TILECONV_DEVICE, layers="all")
            torch.compiler.cudagraph_mark_step_begin()
            return compiled

        assert_as_close_as_stock(model, x, enabled, stock, torch.bfloat16)
    stats = tileconv.torch.stats()
    assert stats["served"] >= 6 and not stats["declined"]


def test_the_package_names_the_backend_to_pytorch():
    (entry,) = importlib.metadata.entry_points(
        group="torch_dynamo_backends", name="tileconv"
    )
    assert torch._dynamo.lookup_backend("tileconv") is entry.load()
