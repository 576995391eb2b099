"""The backend of `torch.compile`: inductor, with passes of ours over its graphs.

The main pass sees the forward and the backward graph apart, after PyTorch has decomposed batch norm and
the activations into arithmetic.

    layers      replaces each convolution, and what follows it, by `tileconv::convolution`
      chains      finds what follows, with `activations`
      parameters  folds per-channel arithmetic into a scale and a bias
      sums        takes reductions from the convolution's own pass
    layouts     makes the operator's inputs channels-last
    parameters  computes all scales, biases and converted weights in a few kernels
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.fx import Graph, GraphModule

from ... import _native
from .. import _served_device_type
from .layers import replace_layers
from .layouts import settle_layouts
from .parameters import batch_parameters
from .rules import Rule, rules_without
from .sums import save_rectified


def _fuse(graph: Graph, rules: Rule) -> None:
    if replace_layers(graph, rules, _served_device_type()):
        stable_topological_sort(graph)
        graph.eliminate_dead_code()
        settle_layouts(graph)
        if Rule.BATCHING in rules:
            batch_parameters(graph)


PASSES = {"joint_custom_post_pass": save_rectified, "post_grad_custom_pre_pass": _fuse}
"""Each pass, under the setting of inductor that runs it."""


class Pass(CustomGraphPass):  # type: ignore[misc, unused-ignore]
    """One of the passes. It runs after `earlier`, which are the user's own if there are any."""

    def __init__(self, setting: str, rules: Rule, earlier: Any = None) -> None:
        self.setting, self.rules = setting, rules
        given = earlier if isinstance(earlier, Iterable) else [earlier]
        self.earlier = [each for each in given if each is not None]

    def __call__(self, graph: Graph) -> None:
        for each in self.earlier:
            each(graph)
        PASSES[self.setting](graph, self.rules)

    def uuid(self) -> str | None:
        """The key under which inductor caches this pass's graphs; none forbids caching."""
        earlier = [getattr(each, "uuid", lambda: None)() for each in self.earlier]
        if None in earlier:
            return None
        sources = [
            path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))
        ]
        state = sources, _native.VERSION, _native.admission(), self.rules, earlier
        return hashlib.sha256(repr(state).encode()).hexdigest()


def compile_graph(
    graph: GraphModule,
    inputs: Sequence[Any],
    mode: str | None,
    options: Mapping[str, Any],
) -> Callable[..., Any]:
    """Compiles as the backend "inductor" would with this mode and these options, and fuses."""
    theirs = dict(options)
    rules = rules_without(theirs.pop("unfused", ()))
    inductor: Any = torch._TorchCompileInductorWrapper
    compiler = inductor(mode, theirs, None)
    for setting in PASSES:
        earlier = compiler.config.get(setting, getattr(config, setting))
        compiler.config[setting] = Pass(setting, rules, earlier)
    return cast(Callable[..., Any], compiler(graph, inputs))
