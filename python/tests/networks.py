"""Tiny networks with the patterns that the backend of `torch.compile` fuses."""

import torch
import torch.nn.functional as F
from torch import nn

C = 8


class Net(nn.Module):
    """A function of a list of layers and an input."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class LayerScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(C))

    def forward(self, x):
        return x * self.gain.view(1, -1, 1, 1)


def conv(taps=3, groups=1, bias=False):
    return nn.Conv2d(C, C, taps, padding=taps // 2, groups=groups, bias=bias)


def normed(*after, **options):
    return nn.Sequential(conv(**options), nn.BatchNorm2d(C), *after)


def residual_block():
    layers = normed(nn.ReLU(), groups=2), normed(taps=1)
    return Net(lambda x, a, b: F.relu(b(a(x)) + x), *layers)


def squeeze_excite():
    def forward(x, expand, gate, project):
        y = expand(x)
        return project(y * gate(y.mean((2, 3), keepdim=True)).sigmoid()) + x

    return Net(forward, normed(nn.SiLU(), groups=C), conv(1, bias=True), normed(taps=1))


def convnext_block():
    def forward(x, depthwise, mlp, scale):
        return scale(mlp(depthwise(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)) + x

    mlp = nn.LayerNorm(C), nn.Linear(C, 2 * C), nn.GELU(), nn.Linear(2 * C, C)
    return Net(forward, conv(groups=C, bias=True), nn.Sequential(*mlp), LayerScale())


def convmixer_block():
    layer = nn.Sequential(conv(groups=C, bias=True), nn.ReLU(), nn.BatchNorm2d(C))
    return Net(lambda x, layer: x + layer(x), layer)


def all_activations():
    functions = [F.relu6, F.hardswish, F.gelu, torch.sigmoid, lambda v: v * v.sigmoid()]
    functions += [
        lambda v: F.leaky_relu(v, 0.2),
        lambda v: F.gelu(v, approximate="tanh"),
    ]
    return Net(lambda x, layer: torch.cat([f(layer(x)) for f in functions]), conv(1))


def near_misses():
    """Each looks like a fusion, and is none."""

    def forward(x, layer):
        shared = layer(x)
        return torch.cat(
            [
                F.relu(shared) + shared,
                F.hardtanh(layer(x), 0.5, 6),
                F.mish(layer(x)),
                torch.add(layer(x), x, alpha=2),
                x - layer(x),
                layer(x) * x[:1, :1, :1].detach().flatten(),
                layer(x) + x[:, :1],
                layer(x).half().to(x.dtype).round(),
            ]
        )

    return Net(forward, conv(1))


def padded():
    """Only the first two pads are zeros that the layer can add."""

    def forward(x, layer):
        inputs = (
            F.pad(x, (0, 3, 2, 0)),
            F.pad(x, (1, 0)),
            F.pad(x, (1, 1), value=2),
            F.pad(x, (-1, 1)),
        )
        return torch.cat([layer(each).flatten() for each in inputs])

    return Net(
        forward, nn.Conv2d(C, C, 3, stride=2, padding=(1, 0), groups=C, bias=False)
    )


def sequence_and_volume():
    def forward(x, sequence, norm, volume):
        y = F.leaky_relu(norm(sequence(x.flatten(2))))
        return 0.5 * volume(y.view(2, C, 4, 4, -1)) - 1

    sequence = nn.ConvTranspose1d(C, C, 4, stride=2, padding=1, groups=2)
    return Net(forward, sequence, nn.BatchNorm1d(C), nn.Conv3d(C, C, 2, groups=C))


def two_residual_blocks():
    return nn.Sequential(residual_block(), residual_block())


def gated_layers():
    """The backward pass needs the input of each activation."""
    gates = nn.SiLU(), nn.GELU(), nn.GELU("tanh"), nn.Identity()
    return nn.Sequential(*(nn.Sequential(conv(1, bias=True), gate) for gate in gates))


def many_blocks():
    blocks = residual_block, squeeze_excite, convmixer_block, all_activations, padded
    return nn.Sequential(*(make() for make in blocks))
